//! `kubectl stuck list --kind` and `--orphans`.

use std::process::ExitCode;

use anyhow::ensure;
use serde::Serialize;
use strum::VariantArray;

use super::table::{Cell, render, shown};
use super::{FOUND_STUCK_PODS, ListFlags, ListFormat};
use crate::diagnosis::objects::kind::{ObjectKind, spells_pod};
use crate::flags;
use crate::plugin::output;
use crate::plugin::session::{Session, SessionFlags};
use crate::report::Cluster;
use crate::text::printable;

#[derive(Debug, clap::Args)]
pub(super) struct KindFlags {
    /// List other kinds than pods: all, or some of namespace, node, pvc, pv, volumeattachment and resourceclaim
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = kinds)]
    kind: Vec<Kinds>,
    /// List objects of any kind whose namespace no longer exists
    #[arg(long)]
    orphans: bool,
}

/// What one word names. Empty for pods.
type Kinds = Vec<ObjectKind>;

fn kinds(word: &str) -> Result<Kinds, String> {
    if spells_pod(word) { Ok(Vec::new()) } else { flags::object_kinds(word) }
}

impl KindFlags {
    pub fn are_given(&self) -> bool {
        self.orphans || self.kind.iter().any(|kinds| !kinds.is_empty())
    }

    pub fn kinds(&self) -> Vec<ObjectKind> {
        ObjectKind::VARIANTS.iter().copied().filter(|kind| self.kind.iter().any(|kinds| kinds.contains(kind))).collect()
    }

    pub fn are_all(&self) -> bool {
        self.kinds() == ObjectKind::VARIANTS
    }

    pub fn has_pods(&self) -> bool {
        self.kind.iter().any(Vec::is_empty)
    }
}

/// A line of either list.
pub(super) trait Listed: Serialize + Sized {
    /// Ends "No ...".
    const NONE_FOUND: &str;

    fn search(
        common: &SessionFlags,
        session: &Session,
        cluster: Cluster,
        flags: &ListFlags,
    ) -> anyhow::Result<ObjectListing<Self>>;
    fn cells(&self, wide: bool) -> impl Iterator<Item = Cell>;
    /// As `kubectl get -o name` has it.
    fn name(&self) -> String;
    fn is_stuck(&self) -> bool;
}

#[derive(Serialize)]
pub(super) struct ObjectListing<T> {
    pub items: Vec<T>,
    /// Why objects may be missing from `items`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// Only with `--kind all`, which counts them without listing them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stuck_pods: Option<usize>,
    /// For standard error.
    #[serde(skip)]
    pub notes: Vec<String>,
}

impl<T> ObjectListing<T> {
    pub fn new(items: Vec<T>, errors: Vec<String>) -> Self {
        Self { items, errors, stuck_pods: None, notes: Vec::new() }
    }
}

#[derive(Serialize)]
struct InContext<'a, T> {
    /// Only with several contexts.
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<&'a str>,
    #[serde(flatten)]
    object: T,
}

pub(super) async fn run(session: &SessionFlags, flags: &ListFlags) -> anyhow::Result<ExitCode> {
    ensure!(!flags.is_only_for_pods(), "--kind and --orphans do not take the filters, groups and columns of pods");
    if flags.objects.orphans {
        return list::<super::orphans::Orphan>(session, flags).await;
    }
    ensure!(!flags.objects.has_pods(), "pods have a list of their own: leave them out of --kind");
    list::<super::kinds::StuckObject>(session, flags).await
}

async fn list<T: Listed>(common: &SessionFlags, flags: &ListFlags) -> anyhow::Result<ExitCode> {
    let contexts = common.contexts(&flags.files)?;
    let several = contexts.len() > 1;
    let searches = contexts.iter().map(async |&context| {
        let session = common.open(&flags.files, context).await?;
        let namespace = session.scope(flags.all_namespaces);
        let lists_namespaces = flags.objects.orphans || flags.objects.kinds().contains(&ObjectKind::Namespace);
        if let Some(name) = namespace.filter(|_| !lists_namespaces) {
            super::kinds::hint_if_stuck(&session, name).await;
        }
        let search = |cluster: Cluster| cluster.snapshot.with_unseen(|| T::search(common, &session, cluster, flags));
        let (found, unseen) = session.read(search).await;
        anyhow::Ok((found?, unseen))
    });
    let (mut answer, mut read) = (ObjectListing::new(Vec::new(), Vec::new()), false);
    for (context, found) in contexts.iter().zip(futures::future::join_all(searches).await) {
        let context = context.filter(|_| several);
        let prefix = context.map(|name| format!("context {name}: ")).unwrap_or_default();
        match found {
            Ok((found, unseen)) => {
                read = true;
                unseen.iter().for_each(|what| output::notice(&format!("warning: {prefix}could not see {what}")));
                answer.notes.extend(found.notes.iter().map(|note| format!("{prefix}{note}")));
                answer.stuck_pods = answer.stuck_pods.into_iter().chain(found.stuck_pods).reduce(|a, b| a + b);
                answer.items.extend(found.items.into_iter().map(|object| InContext { context, object }));
                answer.errors.extend(found.errors.iter().map(|error| format!("{prefix}{error}")));
            }
            Err(error) if several => answer.errors.push(format!("{prefix}{error:#}")),
            Err(error) => return Err(error),
        }
    }
    answer.errors.iter().for_each(|error| output::notice(&format!("error: {error}")));
    // An empty list would read as "nothing is stuck".
    ensure!(read, "no cluster could be read");

    let line = |row: &InContext<T>| {
        let context = shown([("CONTEXT", several, row.context.unwrap_or_default().into())]);
        (context.chain(row.object.cells(flags.output == ListFormat::Wide)).collect(), false)
    };
    output::print(&match flags.output {
        ListFormat::Json => output::json(&answer)?,
        ListFormat::Yaml => output::yaml(&answer)?,
        ListFormat::Name => answer.items.iter().map(|row| format!("{}\n", printable(&row.object.name()))).collect(),
        ListFormat::Table | ListFormat::Wide => flags.headed(render(answer.items.iter().map(line).collect())),
    })?;
    if answer.items.is_empty() {
        let place = if answer.errors.is_empty() { "" } else { " in what could be read" };
        output::notice(&format!("No {} found{place}.", T::NONE_FOUND));
    }
    answer.notes.iter().for_each(|note| output::notice(note));
    let any_stuck = answer.stuck_pods > Some(0) || answer.items.iter().any(|row| row.object.is_stuck());
    Ok(if !answer.errors.is_empty() {
        ExitCode::FAILURE
    } else if flags.exit_code && any_stuck {
        FOUND_STUCK_PODS.into()
    } else {
        ExitCode::SUCCESS
    })
}
