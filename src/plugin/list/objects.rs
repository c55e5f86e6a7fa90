//! `kubectl stuck list --kind` and `--orphans`.

use std::process::ExitCode;

use anyhow::ensure;
use serde::Serialize;
use strum::VariantArray;

use super::listing::Listing;
use super::table::{Cell, render, shown};
use super::{ListFlags, ListFormat, kinds, orphans};
use crate::diagnosis::objects::chain::Remnant;
use crate::diagnosis::objects::item::ObjectItem;
use crate::diagnosis::objects::kind::{ObjectKind, spells_pod};
use crate::flags;
use crate::plugin::output;
use crate::plugin::session::SessionFlags;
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
#[derive(Serialize)]
pub(super) struct Row {
    /// Only with several contexts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    #[serde(flatten)]
    pub object: Object,
    /// Only with `--kind` and `--all`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stuck: Option<bool>,
    /// As `kubectl get -o name` has it.
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub cells: Vec<Cell>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Object {
    Terminating(ObjectItem),
    Orphan(Remnant),
}

pub(super) async fn run(
    common: &SessionFlags,
    flags: &ListFlags,
    contexts: &[Option<&str>],
) -> anyhow::Result<ExitCode> {
    let is_for_pods = flags.has_pod_filters() || flags.group_by.is_some() || !flags.label_columns.is_empty();
    ensure!(!is_for_pods, "--kind and --orphans do not take the filters, groups and columns of pods");
    let (of_orphans, several) = (flags.objects.orphans, contexts.len() > 1);
    ensure!(of_orphans || !flags.objects.has_pods(), "pods have a list of their own: leave them out of --kind");

    let search = async |context| {
        let session = common.open(&flags.files, context).await?;
        let lists_namespaces = of_orphans || flags.objects.kinds().contains(&ObjectKind::Namespace);
        if let Some(name) = session.scope(flags.all_namespaces).filter(|_| !lists_namespaces) {
            kinds::hint_if_stuck(&session, name).await;
        }
        let of_kinds = |cluster: Cluster| {
            let (found, unseen) = cluster.snapshot.with_unseen(|| kinds::search(common, &session, cluster, flags));
            found.map(|found| found.without(&unseen))
        };
        let mut found = match of_orphans {
            true => orphans::search(common, &session, flags).await?,
            false => session.read(of_kinds).await?,
        };
        found.items.iter_mut().for_each(|row| row.context = context.filter(|_| several).map(Into::into));
        Ok((found, ()))
    };
    let (answer, ()) = Listing::gather(contexts, search).await?;

    let line = |row: &Row| {
        let context = shown([("CONTEXT", several, row.context.clone().unwrap_or_default())]);
        (context.chain(row.cells.clone()).collect(), false)
    };
    output::print(&match flags.output {
        ListFormat::Json => output::json(&answer)?,
        ListFormat::Yaml => output::yaml(&answer)?,
        ListFormat::Name => answer.items.iter().map(|row| format!("{}\n", printable(&row.name))).collect(),
        ListFormat::Table | ListFormat::Wide => flags.headed(render(answer.items.iter().map(line).collect())),
    })?;
    if answer.items.is_empty() {
        let what = if of_orphans { "orphans" } else { "stuck objects of these kinds" };
        let place = if answer.errors.is_empty() { "" } else { " in what could be read" };
        output::notice(&format!("No {what} found{place}."));
    }
    answer.notes.iter().for_each(|note| output::notice(note));
    Ok(answer.exit_code(flags.exit_code, |row| row.stuck != Some(false)))
}
