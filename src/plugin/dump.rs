//! `kubectl stuck dump`: runs `list` and `explain` for all that is being deleted, and saves what they read.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::{StreamExt, stream};
use strum::VariantArray;

use super::outside::Outside;
use super::session::{FileFlags, Session, SessionFlags};
use super::{explain, output};
use crate::api::resource::Resource;
use crate::api::wire::{Encoding, Raw, model};
use crate::diagnosis::objects::kind::ObjectKind;
use crate::survey;
use crate::survey::reader::{Origin, Reader};
use crate::survey::recording::Recorder;
use crate::survey::recovery::scope;
use crate::survey::recovery::selection::Selection;

const CONCURRENCY: usize = 8;

#[derive(Debug, clap::Args)]
pub(crate) struct DumpFlags {
    /// Save all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

pub(crate) async fn run(session: &SessionFlags, flags: &DumpFlags) -> anyhow::Result<()> {
    let mut session = session.open_one(&FileFlags::default()).await?;
    let recorder = Recorder::new(session.reader.api().context("dump needs a cluster")?.clone());
    session.reader = Reader::new(Origin::Cluster(recorder.api()));
    // Whoever reads the dump may have a lower threshold.
    session.threshold = Duration::ZERO;
    let namespace = session.scope(flags.all_namespaces);

    let pods = pods(&session, namespace).await?;
    let objects = stream::iter(ObjectKind::VARIANTS).then(|&kind| objects(&session, kind, namespace));
    let objects: usize = objects.collect::<Vec<_>>().await.iter().sum();
    let recording = recorder.finish(session.kubectl.context.clone(), namespace.map(Into::into));
    output::print(&output::escape_json(&recording.to_json()?))?;

    recording.failures().iter().for_each(|what| output::notice(&format!("warning: the dump lacks {what}")));
    let place = namespace.map_or("all namespaces".into(), |name| format!("the {name} namespace; -A saves all"));
    output::notice(&format!("Saved what is being deleted (pods: {pods}, other objects: {objects}) in {place}."));
    Ok(())
}

/// Returns how many there are.
async fn pods(session: &Session, namespace: Option<&str>) -> anyhow::Result<usize> {
    let pods = session.reader.narrowed_to_terminating(Resource::PODS.within(namespace));
    let listing = session.reader.scan(&pods, Encoding::Json, |object: Raw| object.decode().map(Some)).await;
    let pods = listing.map_err(|reason| anyhow!("cannot list {reason}"))?.items;
    if let Some(name) = namespace {
        let found = session.reader.get::<()>(Resource::NAMESPACES, "", name).await;
        anyhow::ensure!(!found.is_missing() || !pods.is_empty(), "there is no namespace {name}");
    }
    let nodes = pods.iter().map(|pod: &model::Pod| pod.spec.node.clone()).filter(|node| !node.is_empty()).collect();
    let by_node = Selection { namespace: namespace.map(Into::into), nodes, ..Selection::default() };
    let (total, outside) = (pods.len(), defaults::<Outside>()?);
    let mut done = stream::iter(pods)
        .map(|pod| explain::pod(session, pod, &outside, false))
        .buffer_unordered(CONCURRENCY)
        .enumerate();
    while let Some((count, _)) = done.next().await {
        if std::io::stderr().is_terminal() {
            eprint!("Read around {} of {total} pods...\r", count + 1);
        }
    }
    // What `explain --node` reads besides: the notes of recoveries, and the signs of pods that have left the API.
    if let Ok(selected) = by_node.read(session.vantage()).await {
        let _ = scope::find(session.vantage(), &by_node, &selected, &Default::default()).await;
    }
    Ok(total)
}

/// A read that fails is saved as such, so it is no error here.
async fn objects(session: &Session, kind: ObjectKind, namespace: Option<&str>) -> usize {
    let listing = survey::objects::terminating(&session.reader, kind, namespace, &Default::default()).await;
    let objects = listing.map(|listing| listing.items).unwrap_or_default();
    for object in &objects {
        let _ = explain::object::explain(session, kind, Some(&object.namespace), &object.name).await;
    }
    survey::objects::judge(&session.reader, objects, session.now()).await.len()
}

/// The flags of `explain` that only shape its commands have no place here.
fn defaults<T: clap::Args>() -> Result<T, clap::Error> {
    T::from_arg_matches(&T::augment_args(clap::Command::new("dump")).try_get_matches_from(["dump"])?)
}
