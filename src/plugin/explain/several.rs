//! `explain` for a selection of pods: a line for each, and one plan for all.

use anyhow::ensure;
use serde::Serialize;

use super::ghost::ShownGhost;
use super::steps::{self, Advice, Question};
use super::{Explanation, diagnose};
use crate::plugin::document::Document;
use crate::plugin::outside::Outside;
use crate::plugin::session::Session;
use crate::report::Cluster;
use crate::report::gang::Gangs;
use crate::report::recovery::selection::Selection;
use crate::report::recovery::{reference, scope};

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Serialize)]
pub(super) struct Several {
    items: Vec<Explanation>,
    /// Pods that were named, and are not stuck.
    not_stuck: Vec<String>,
    /// Pods that have left the API, and may still run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ghosts: Vec<ShownGhost>,
    #[serde(flatten)]
    advice: Advice,
}

impl Several {
    pub async fn of(
        session: &Session,
        outside: &Outside,
        selection: &Selection,
        arguments: Vec<String>,
        probe: bool,
    ) -> anyhow::Result<Self> {
        let selected = session.read(|cluster| selection.read(cluster)).await?;
        for named in &selection.arguments.names {
            let mut found = selected.stuck.iter().chain(&selected.not_stuck);
            ensure!(
                found.any(|pod| selection.arguments.means(named, &reference(pod))),
                "there is no pod {} that matches",
                named.1
            );
        }
        let diagnoses = |cluster: Cluster| {
            // The plan needs the notes on all Nodes, and one list can serve it and the diagnoses.
            let _ = scope::find(cluster, selection, &selected, &Default::default());
            let gangs = Gangs::default();
            Vec::from_iter(selected.stuck.iter().filter_map(|pod| diagnose(session, cluster, &gangs, pod.clone())))
        };
        let mut explained = session.read(diagnoses).await;
        for explanation in explained.iter_mut().filter(|_| probe) {
            explanation.probe(session).await;
        }
        // An argument that holds its namespace must not meet another in -n.
        let namespace = if selection.arguments.are_qualified() { "" } else { session.namespace_for_commands() };
        let question =
            Question { session, outside, selection, selected: &selected, explained: &explained, arguments, namespace };
        let advice = match selected.stuck.is_empty() && !selection.arguments.names.is_empty() {
            true => Advice::default(),
            false => steps::advise(&question).await,
        };
        let not_stuck = selected.not_stuck.iter().map(|pod| reference(pod).to_string()).collect();
        // What cannot be read here stops the plan too, which says so.
        let ghosts = session.read(|cluster| ShownGhost::selected(session, cluster, selection, &selected)).await;
        Ok(Self { items: explained, not_stuck, ghosts: ghosts.unwrap_or_default(), advice })
    }

    /// With `full`, each pod's whole diagnosis comes first.
    pub fn documents(&self, full: bool) -> Vec<Document> {
        let ghosts = if self.ghosts.is_empty() { String::new() } else { format!(". Ghosts: {}", self.ghosts.len()) };
        let mut document = Document::new(format!("Stuck pods selected: {}{ghosts}", self.items.len()));
        document.section("Pods", self.items.iter().map(line));
        ShownGhost::write(&self.ghosts, &mut document);
        document.section("Not stuck", &self.not_stuck);
        self.advice.write(&mut document, !full);
        self.items.iter().filter(|_| full).map(Explanation::diagnosis).chain([document]).collect()
    }
}

fn line(explanation: &Explanation) -> String {
    let pod = explanation.item.fields();
    let node = if pod.node.is_empty() { "no node" } else { pod.node };
    let runs = if pod.may_be_running { ", MAY BE RUNNING" } else { "" };
    let suspect = explanation.suspects.first().map(|suspect| format!(", suspect {}", suspect.id)).unwrap_or_default();
    let unread = if explanation.unseen.is_empty() { "" } else { ", not all could be read" };
    format!("{}/{} on {node}: {}{runs}{suspect}{unread}", pod.namespace, pod.pod, pod.cause)
}
