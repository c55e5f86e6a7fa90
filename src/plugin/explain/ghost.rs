//! Ghosts in `explain`: each with the pods that now share its node.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::plugin::document::{Document, Entry};
use crate::plugin::session::Session;
use crate::report::Cluster;
use crate::report::impact::{self, Impact};
use crate::report::recovery::ghosts::{self, Ghost};
use crate::report::recovery::selection::{Selected, Selection};
use crate::report::recovery::witness::Witness;

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Serialize)]
pub(super) struct ShownGhost {
    #[serde(flatten)]
    ghost: Ghost,
    reboot_impact: Impact,
    /// Prints the steps for its node, unless they follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
}

impl ShownGhost {
    /// A ghost has no labels and no cause, so only a selection by node or namespace has any.
    pub fn selected(
        session: &Session,
        cluster: Cluster,
        selection: &Selection,
        selected: &Selected,
    ) -> anyhow::Result<Vec<Self>> {
        if !selection.is_by_node_alone() {
            return Ok(Vec::new());
        }
        let found = match &selected.nodes {
            Some(nodes) => ghosts::on(cluster, &nodes.iter().collect(), &Witness::find(cluster))?,
            None => ghosts::by_events(cluster, selection.arguments.namespace.as_deref(), |_| true)?,
        };
        let has_steps = |ghost: &Ghost| selection.nodes.contains(&ghost.node);
        Ok(found.into_iter().map(|ghost| Self::new(session, cluster, has_steps(&ghost), ghost)).collect())
    }

    /// Those that had this name.
    pub fn named(
        session: &Session,
        cluster: Cluster,
        namespace: Option<&str>,
        name: &str,
    ) -> anyhow::Result<Vec<Self>> {
        let found = ghosts::by_events(cluster, namespace, |pod| pod.name == name)?;
        Ok(found.into_iter().map(|ghost| Self::new(session, cluster, false, ghost)).collect())
    }

    fn new(session: &Session, cluster: Cluster, has_steps: bool, ghost: Ghost) -> Self {
        let arguments = ["explain", "--node", &ghost.node, "-A"].map(String::from);
        let command = (!has_steps).then(|| session.plugin_line("", &arguments));
        let namespace = if ghost.namespace.is_empty() { session.namespace_for_commands() } else { &ghost.namespace };
        Self { reboot_impact: impact::of(cluster, &ghost.node, namespace, |_| false), command, ghost }
    }

    pub fn write(all: &[Self], document: &mut Document) {
        let entry = |one: &Self| Entry {
            text: one.ghost.line() + if one.command.is_some() { " For the steps, run:" } else { "" },
            commands: Vec::from_iter(one.command.clone()),
        };
        document.section("Ghosts: pods that have left the API, and that nobody saw stop", all.iter().map(entry));
        let mut nodes = BTreeSet::new();
        for one in all.iter().filter(|one| nodes.insert(&one.ghost.node)) {
            document.section(&format!("What now shares {} with a ghost", one.ghost.node), one.reboot_impact.lines());
        }
    }
}
