//! The flags of `explain`, and the pod that they name.

use std::io::IsTerminal;
use std::rc::Rc;

use anyhow::{Context, bail};
use serde_json::json;

use super::diagnose;
use super::several::Several;
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::plugin::document::Document;
use crate::plugin::output;
use crate::plugin::outside::Outside;
use crate::plugin::selecting::{SELECTORS, SelectionFlags};
use crate::plugin::session::{FileFlags, SessionFlags};
use crate::plugin::target::Target;
use crate::report::gang::Gangs;
use crate::snapshot::{Key, Query, Snapshot};

#[derive(Debug, clap::Args)]
pub(crate) struct ExplainFlags {
    /// POD, NAMESPACE/POD, or KIND/NAME for a pod, namespace, node, pvc, pv, volumeattachment or resourceclaim
    #[arg(value_name = "POD", value_parser = Target::parse, required_unless_present_any = SELECTORS)]
    targets: Vec<Target>,
    #[command(flatten)]
    selection: SelectionFlags,
    /// Try each finalizer's removal as a server-side dry run, which changes nothing
    #[arg(long, conflicts_with = "files")]
    probe: bool,
    /// Print everything on a terminal too, and not only what fits one screen
    #[arg(long)]
    full: bool,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: ExplainFormat,
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    outside: Outside,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum ExplainFormat {
    Text,
    #[value(alias = "md")]
    Markdown,
    Json,
}

pub(crate) async fn run(session: &SessionFlags, flags: &ExplainFlags) -> anyhow::Result<()> {
    match &flags.targets[..] {
        [target] if !flags.selection.has_filters() => one(session, flags, target).await,
        targets if targets.iter().any(|target| target.kind.is_some()) => bail!("only pods can be explained together"),
        _ => several(session, flags).await,
    }
}

impl ExplainFlags {
    fn is_brief(&self) -> bool {
        self.output == ExplainFormat::Text && !self.full && std::io::stdout().is_terminal()
    }
}

async fn several(session_flags: &SessionFlags, flags: &ExplainFlags) -> anyhow::Result<()> {
    let session = session_flags.open_one(&flags.files).await?;
    let selection = flags.selection.selection(session_flags, &session, &flags.targets)?;
    let (outside, arguments) = (&flags.outside, flags.selection.spelled(&selection));
    let several = Several::of(&session, outside, &selection, arguments, flags.probe).await?;
    let render = |render: fn(&Document) -> String| {
        Vec::from_iter(several.documents(!flags.is_brief()).iter().map(render)).join("\n")
    };
    output::print(&match flags.output {
        ExplainFormat::Text => render(Document::text),
        ExplainFormat::Markdown => render(Document::markdown),
        ExplainFormat::Json => output::json(&several)?,
    })
}

async fn one(session: &SessionFlags, flags: &ExplainFlags, target: &Target) -> anyhow::Result<()> {
    let session = session.open_for(&flags.files, target).await?;
    let namespace = session.scope(flags.selection.all_namespaces && target.namespace.is_none());
    if let Some(kind) = target.kind {
        let explanation =
            session.read(|cluster| super::object::explain(&session, cluster, kind, namespace, &target.name)).await?;
        return output::print(&match flags.output {
            ExplainFormat::Text => explanation.document().text(),
            ExplainFormat::Markdown => explanation.document().markdown(),
            ExplainFormat::Json => output::json(&explanation)?,
        });
    }
    let object = session.read(|cluster| find(cluster.snapshot, namespace, &target.name)).await?;
    let explanation = session.read(|cluster| diagnose(&session, cluster, &Gangs::default(), object.clone())).await;
    let Some(mut explanation) = explanation else {
        let model::Metadata { namespace, name, uid, .. } = &object.metadata;
        return output::print(&match flags.output {
            ExplainFormat::Json => output::json(
                &json!({"namespace": namespace, "pod": name, "uid": uid, "stuck": false, "deletion_timestamp": null}),
            )?,
            ExplainFormat::Text | ExplainFormat::Markdown => {
                format!("Pod {name} is not being deleted, so it is not stuck.\n")
            }
        });
    };
    if flags.probe {
        explanation.probe(&session).await;
    }
    explanation.advise(&session, &flags.outside).await;
    output::print(&match flags.output {
        ExplainFormat::Text if flags.is_brief() => explanation.summary(),
        ExplainFormat::Text => explanation.document().text(),
        ExplainFormat::Markdown => explanation.document().markdown(),
        ExplainFormat::Json => output::json(&explanation)?,
    })
}

fn find(snapshot: &Snapshot, namespace: Option<&str>, name: &str) -> anyhow::Result<Rc<model::Pod>> {
    if let Some(namespace) = namespace.filter(|_| !snapshot.is_excerpt()) {
        let pod =
            snapshot.try_get(Resource::PODS, namespace, name).with_context(|| format!("cannot read pod {name}"))?;
        return pod.with_context(|| format!("there is no pod {name} in the {namespace} namespace; -A looks in all"));
    }
    let named = Query::all(Resource::PODS, namespace).by(Key::Name, name);
    let mut list = snapshot.try_list::<model::Pod>(&named).with_context(|| format!("cannot list {named}"))?;
    let namespaces: Vec<&String> = list.items.iter().map(|pod| &pod.metadata.namespace).collect();
    match (&namespaces[..], list.gaps.first()) {
        ([], Some(reason)) => bail!("cannot read {reason}"),
        ([], None) => bail!("there is no pod {name} among the {named}"),
        ([_], _) => Ok(list.items.remove(0)),
        _ => bail!("there is a pod {name} in each of {namespaces:?}; choose with -n"),
    }
}
