//! `kubectl stuck dump`: saves the snapshot from which `list` and `explain` can tell of all that is being deleted.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, ensure};
use strum::VariantArray;

use super::session::{FileFlags, Session, SessionFlags};
use super::{explain, output};
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::procedure::arguments::Arguments;
use crate::report::disks::Disks;
use crate::report::gang::Gangs;
use crate::report::recovery::observer::Observer;
use crate::report::recovery::selection::{Selected, Selection};
use crate::report::recovery::{ghosts, references, scope};
use crate::report::{self, Cluster};
use crate::snapshot::Query;

#[derive(Debug, clap::Args)]
pub(crate) struct DumpFlags {
    /// Save all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

pub(crate) async fn run(session: &SessionFlags, flags: &DumpFlags) -> anyhow::Result<()> {
    let mut session = session.open_one(&FileFlags::default()).await?;
    // A dump is JSON, and is cut from JSON.
    session.source.use_protobuf_for(&[]);
    // Whoever reads the dump may have a lower threshold.
    session.threshold = Duration::ZERO;
    let namespace = session.scope(flags.all_namespaces);

    let pods = session.read(|cluster| terminating_pods(cluster, namespace)).await?;
    session.read(|cluster| around_pods(&session, cluster, namespace, &pods)).await;
    let objects = session.read(|cluster| around_objects(&session, cluster, namespace)).await;
    let context = session.kubectl.context.as_deref();
    let save =
        |cluster: Cluster| (cluster.snapshot.to_dump(context, namespace, cluster.now), cluster.snapshot.failures());
    let (dump, failures) = session.read(save).await;
    output::print(&output::escape_json(&dump?))?;

    failures.iter().for_each(|what| output::notice(&format!("warning: the dump lacks {what}")));
    let place = namespace.map_or("all namespaces".into(), |name| format!("the {name} namespace; -A saves all"));
    output::notice(&format!(
        "Saved what is being deleted (pods: {}, other objects: {objects}) in {place}.",
        pods.len()
    ));
    Ok(())
}

fn terminating_pods(cluster: Cluster, namespace: Option<&str>) -> anyhow::Result<Vec<Rc<model::Pod>>> {
    let query = Query::all(Resource::PODS, namespace).terminating();
    let pods = cluster.snapshot.try_list(&query).with_context(|| format!("cannot list {query}"))?.items;
    if let Some(name) = namespace {
        let found = cluster.snapshot.get::<()>(Resource::NAMESPACES, "", name);
        ensure!(!found.is_missing() || !pods.is_empty(), "there is no namespace {name}");
    }
    Ok(pods)
}

/// Asks for all that `explain` would. A read that fails is saved as such, so it is no error here.
fn around_pods(session: &Session, cluster: Cluster, namespace: Option<&str>, pods: &[Rc<model::Pod>]) {
    // Whoever reads the dump may select nodes by their labels.
    cluster.snapshot.list::<()>(&Query::all(Resource::NODES, None));
    let gangs = Gangs::default();
    for pod in pods {
        explain::diagnose(session, cluster, &gangs, pod.clone());
    }
    Disks::behind(cluster.snapshot, &Vec::from_iter(references(pods)));
    ghosts::by_events(cluster, namespace, |_| true).ok();
    let nodes = pods.iter().map(|pod| pod.spec.node.clone()).filter(|node| !node.is_empty()).collect();
    let arguments = Arguments { namespace: namespace.map(Into::into), ..Arguments::default() };
    let by_node = Selection { arguments, nodes, ..Selection::default() };
    // What stops the plan for all, such as one unreadable node, need not stop that for each.
    if cluster.snapshot.once_read(|| plan(cluster, &by_node, pods)).is_some_and(|plan| plan.is_err()) {
        for pod in pods {
            let _ = plan(cluster, &Selection::of_pod(pod), std::slice::from_ref(pod));
        }
    }
}

fn plan(cluster: Cluster, selection: &Selection, pods: &[Rc<model::Pod>]) -> anyhow::Result<()> {
    let selected = Selected { stuck: pods.into(), ..Selected::default() };
    let found = scope::find(cluster, selection, &selected, &Default::default())?;
    let (world, _) = Observer::new(cluster, &found.scope, None)?.world(cluster, true)?;
    let others = world.found_nodes().flat_map(|node| &node.occupancy.pods).map(|pod| &pod.id);
    report::failing_jobs::with_loss_of(cluster, world.pods.iter().map(|pod| &pod.id).chain(others));
    Ok(())
}

/// Returns how many there are.
fn around_objects(session: &Session, cluster: Cluster, namespace: Option<&str>) -> usize {
    let mut count = 0;
    for &kind in ObjectKind::VARIANTS {
        let list = report::objects::terminating(cluster.snapshot, kind, namespace, &Default::default());
        for object in list.into_iter().flat_map(|list| list.items) {
            let _ = explain::object::explain(session, cluster, kind, Some(&object.namespace), &object.name);
            count += 1;
        }
    }
    count
}
