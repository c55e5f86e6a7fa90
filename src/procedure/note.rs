//! The note that a recovery leaves on each Node, from which any operator can resume it.
//!
//! This is stored data: later releases must read every version that was ever written.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use crate::diagnosis::workload::task;

pub(crate) const ANNOTATION: &str = "stuck-pod-exporter/recovery";
pub(crate) const VERSION: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PodRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// Empty for an unbound pod.
    pub node: String,
    /// The exact attempt, for a scheduler that retries by itself.
    pub attempt: Option<String>,
}

impl PodRef {
    pub fn job(&self) -> Option<&str> {
        task::job_of(self.attempt.as_ref()?)
    }

    pub fn scheduler_name(&self) -> &'static str {
        task::scheduler_name(self.attempt.as_deref().unwrap_or_default())
    }

    /// Stands for a node whose pod has left the API.
    pub fn of_node(node: &str) -> Self {
        Self { uid: format!("node/{node}"), node: node.into(), ..Self::default() }
    }

    /// What the provider is told, for a recovery with this target.
    pub fn reboot_message(&self) -> String {
        if self.name.is_empty() { "process of a deleted pod".into() } else { format!("stuck pod {self}") }
    }

    pub fn with_attempt(&self) -> String {
        self.attempt.as_ref().map_or_else(|| self.to_string(), |attempt| format!("{self} (attempt {attempt})"))
    }
}

impl std::fmt::Display for PodRef {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.name.is_empty() {
            write!(out, "node {}", self.node)
        } else {
            write!(out, "{}/{}", self.namespace, self.name)
        }
    }
}

/// What tells a machine from another that takes its name. A field that the Node does not report is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub node_uid: String,
    pub provider_id: String,
    pub system_uuid: String,
    pub machine_id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub version: u32,
    /// The first pod that was selected. The notes of one recovery share it.
    pub target: PodRef,
    /// Who began, and when.
    pub operator: String,
    pub started: String,
    /// This procedure cordoned the node, and did not find it cordoned.
    pub cordoned: bool,
    /// The boot in which `pods` were seen stuck. A reboot proves nothing about any other pod.
    pub boot_id: String,
    pub pods: Vec<PodRef>,
    pub allocatable_gpus: u32,
    /// Attempts that have been stopped or preempted.
    pub quiesced: Vec<String>,
    /// Written before the provider is called, so that a resumed run does not reboot twice.
    pub reboot_requested: Option<String>,
    pub reboot_reference: Option<String>,
    /// For the record only: a machine can come back, so each run needs the provider's word afresh.
    pub off_reference: Option<String>,

    // Version 1 lacks the rest.
    #[serde(default)]
    pub machine: Identity,
    /// The UIDs of the whole recovery's pods, by node.
    #[serde(default)]
    pub scope: BTreeMap<String, BTreeSet<String>>,
    /// Those among them that only share a node with the others.
    #[serde(default)]
    pub neighbours: BTreeSet<String>,
    /// The selectors with which it began, if it began with no pod's name.
    #[serde(default)]
    pub selection: Option<String>,
    /// One selected pod for each job, which together resume the recovery as it was meant.
    #[serde(default)]
    pub selected: Vec<PodRef>,
    /// Why the node needs a reboot though no pod of it is left in the API.
    #[serde(default)]
    pub ghost: Option<String>,
    /// Those of `pods`, which tell them from the attempts of a resubmitted job.
    #[serde(default)]
    pub attempt_uids: BTreeSet<String>,
    /// By resource name.
    #[serde(default)]
    pub devices: BTreeMap<String, Devices>,
    /// The UIDs of the pods that had proof when they were removed. For the record only, as proof can expire.
    #[serde(default)]
    pub cleared: BTreeSet<String>,
}

/// How many GPUs of one kind the node must offer again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Devices {
    pub count: u32,
    /// A pod of the recovery held some.
    pub held: bool,
}

impl Note {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_str(text).context("it is no JSON object with a version")?;
        ensure!((1..=VERSION).contains(&version), "it has version {version}, which needs a newer kubectl-stuck");
        Ok(serde_json::from_str(text)?)
    }

    pub fn covers(&self, pod: &PodRef) -> bool {
        self.pods.iter().any(|noted| noted.uid == pod.uid)
    }

    /// Never empty.
    pub fn selected_pods(&self) -> &[PodRef] {
        if self.selected.is_empty() { std::slice::from_ref(&self.target) } else { &self.selected }
    }

    /// Whether the pod is part of this note's recovery, on any node.
    pub fn lists(&self, pod: &PodRef) -> bool {
        self.covers(pod) || self.scope.get(&pod.node).is_some_and(|uids| uids.contains(&pod.uid))
    }

    /// A note of version 1 lists only its own pods, and is tied to the others by its target. So is one without pods.
    pub fn is_tied_to(&self, other: &Self) -> bool {
        self.target.uid == other.target.uid && (self.scope.is_empty() || other.scope.is_empty() || self.pods.is_empty())
    }

    pub(super) fn clear(&mut self, pod: &PodRef) {
        self.version = VERSION;
        self.cleared.insert(pod.uid.clone());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const VERSION_1: &str = include_str!("../../tests/fixtures/node-note-v1.json");
    const VERSION_2: &str = include_str!("../../tests/fixtures/node-note-v2.json");

    #[test]
    fn a_note_of_every_version_opens_whole() {
        for stored in [VERSION_1, VERSION_2] {
            let opened = serde_json::to_value(Note::parse(stored).unwrap()).unwrap();
            for (field, value) in serde_json::from_str::<BTreeMap<String, Value>>(stored).unwrap() {
                assert_eq!(opened[&field], value, "{field}");
            }
        }
    }

    #[test]
    fn a_note_from_a_later_release_is_refused() {
        let error = Note::parse(&VERSION_1.replace("\"version\": 1", "\"version\": 3")).unwrap_err();
        assert!(error.to_string().contains("newer kubectl-stuck"));
    }
}
