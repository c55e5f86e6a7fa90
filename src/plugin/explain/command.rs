//! The flags of `explain`, and the pod that they name.

use std::io::IsTerminal;
use std::rc::Rc;

use anyhow::{Context, bail};
use serde_json::json;

use super::diagnose;
use super::ghost::ShownGhost;
use super::several::Several;
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::plugin::document::Document;
use crate::plugin::output;
use crate::plugin::outside::Outside;
use crate::plugin::selecting::{SELECTORS, SelectionFlags};
use crate::plugin::session::{FileFlags, Session, SessionFlags};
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
    let object = session.read(|cluster| find(cluster.snapshot, namespace, &target.name)).await;
    let explanation = match &object {
        Ok(pod) => session.read(|cluster| diagnose(&session, cluster, &Gangs::default(), pod.clone())).await,
        Err(_) => None,
    };
    let Some(mut explanation) = explanation else {
        return not_terminating(&session, flags, target, namespace, object).await;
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

/// No pod of that name is being deleted. One may still have left a ghost, and a healthy namesake would hide that.
async fn not_terminating(
    session: &Session,
    flags: &ExplainFlags,
    target: &Target,
    namespace: Option<&str>,
    object: anyhow::Result<Rc<model::Pod>>,
) -> anyhow::Result<()> {
    let name = &target.name;
    let ghosts = session.read(|cluster| ShownGhost::named(session, cluster, namespace, name)).await;
    let ghosts = ghosts.unwrap_or_else(|error| {
        output::notice(&format!("warning: a ghost of that name would not show: {error:#}"));
        Vec::new()
    });
    let (namespace, uid, state) = match &object {
        Ok(pod) => {
            (Some(&*pod.metadata.namespace), Some(&pod.metadata.uid), "is not being deleted, so it is not stuck")
        }
        Err(error) if ghosts.is_empty() => bail!("{error:#}{}", target.if_it_was_a_kind()),
        Err(_) => (namespace, None, "is not there"),
    };
    let mut fields =
        json!({"namespace": namespace, "pod": name, "uid": uid, "stuck": false, "deletion_timestamp": null});
    if ghosts.is_empty() && flags.output != ExplainFormat::Json {
        return output::print(&format!("Pod {name} {state}.\n"));
    } else if !ghosts.is_empty() {
        fields["ghosts"] = json!(ghosts);
    }
    let mut document = Document::new(format!("Pod {name} {state}, but a deleted pod of that name may still run"));
    ShownGhost::write(&ghosts, &mut document);
    output::print(&match flags.output {
        ExplainFormat::Text => document.text(),
        ExplainFormat::Markdown => document.markdown(),
        ExplainFormat::Json => output::json(&fields)?,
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
