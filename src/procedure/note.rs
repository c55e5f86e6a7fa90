//! The note that a recovery leaves on each Node, from which any operator can resume it.
//!
//! This is stored data: later releases must read every version that was ever written.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Not;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::history::{Incident, Proof};
use crate::diagnosis::workload::task;

pub(crate) const ANNOTATION: &str = "stuck-pod-exporter/recovery";
/// The key of a `NoSchedule` taint. Unlike a cordon, no other controller lifts it.
pub(crate) const TAINT: &str = "stuck-pod-exporter/recovery";
pub(crate) const VERSION: u32 = 3;
const MAX_SELECTION_BYTES: usize = 512;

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

/// A job's namespace and ID.
pub(crate) type JobKey = Option<(String, String)>;

impl PodRef {
    pub fn job(&self) -> Option<&str> {
        task::job_of(self.attempt.as_ref()?)
    }

    pub fn scheduler_name(&self) -> &'static str {
        task::scheduler_name(self.attempt.as_deref().unwrap_or_default())
    }

    /// Equal for the pods of one job, and for all pods that have none.
    pub fn job_key(&self) -> JobKey {
        self.job().map(|job| (self.namespace.clone(), job.to_owned()))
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
    /// The notes of one recovery share it. Versions 1 and 2 lack it, and `size`.
    #[serde(default)]
    pub id: String,
    /// How many bound pods the recovery covered, on all its nodes.
    #[serde(default)]
    pub size: usize,
    /// The first pod that was selected.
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
    /// The UIDs of a bounded number of the recovery's other pods, by node. They keep a pod in the recovery while its
    /// node has no note: before its cordon, or after its Node was deleted. Version 2 has them all, as `scope`.
    #[serde(default, alias = "scope")]
    pub others: BTreeMap<String, BTreeSet<String>>,
    /// Those of `pods` and `others` that only share a node with the rest.
    #[serde(default)]
    pub neighbours: BTreeSet<String>,
    /// The selectors with which it began, unless it began with one pod's name.
    #[serde(default)]
    pub selection: Option<String>,
    /// One selected pod for each selected job of `pods` and `others`.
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
    /// By UID, for `pods` and for the ghosts.
    #[serde(default)]
    pub traces: BTreeMap<String, Trace>,
    /// For the history, as is the next.
    #[serde(default)]
    pub incident: Incident,
    /// What `cleared` last rested on.
    #[serde(default)]
    pub proof: Option<Proof>,
    /// The marks of other controllers, in spite of which the operator went on.
    #[serde(default)]
    pub taken_over: BTreeSet<String>,
    /// The operator's own check has failed, and none has passed since.
    #[serde(default)]
    pub check_failed: bool,
}

/// What was last known of a pod in the note's boot. The pod cannot tell once it has left the API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Trace {
    /// Its kubelet has confirmed its end.
    #[serde(skip_serializing_if = "Not::not")]
    pub ended: bool,
    /// The agent's latest word was that it has a process.
    #[serde(skip_serializing_if = "Not::not")]
    pub seen: bool,
    /// The agent would see any process of it.
    #[serde(skip_serializing_if = "Not::not")]
    pub observable: bool,
}

/// How many GPUs of one kind the node must offer again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Devices {
    pub count: u32,
    /// A pod of the recovery held some.
    pub held: bool,
}

impl Note {
    /// Reads a note of any version, as one of the current version.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_str(text).context("it is no JSON object with a version")?;
        ensure!((1..=VERSION).contains(&version), "it has version {version}, which needs a newer kubectl-stuck");
        let note: Self = serde_json::from_str(text)?;
        Ok(if version < 3 { note.migrated() } else { note })
    }

    /// The notes of a recovery of version 2 have the same target and the same list of pods. Version 1 has no list.
    fn migrated(mut self) -> Self {
        let uids = Vec::from_iter(self.other_pods().map(|(_, uid)| &**uid));
        (self.id, self.size) = (format!("{}/{}", checksum(&uids.join(",")), self.target.uid), uids.len());
        for pod in &self.pods {
            self.others.entry(pod.node.clone()).or_default().remove(&pod.uid);
        }
        self.others.retain(|_, uids| !uids.is_empty());
        Self { version: VERSION, ..self }
    }

    pub fn covers(&self, pod: &PodRef) -> bool {
        self.pods.iter().any(|noted| noted.uid == pod.uid)
    }

    pub fn incident_at(&self, now: Timestamp) -> Incident {
        self.incident.carried(self.started.parse().unwrap_or(now), now)
    }

    pub fn ghost_uids(&self) -> impl Iterator<Item = &String> {
        self.traces.keys().filter(|uid| self.pods.iter().all(|pod| pod.uid != **uid))
    }

    /// Whether the pod is in `pods` or `others`.
    pub fn lists(&self, pod: &PodRef) -> bool {
        self.covers(pod) || self.others.get(&pod.node).is_some_and(|uids| uids.contains(&pod.uid))
    }

    /// The node and the UID of each of `others`.
    pub fn other_pods(&self) -> impl Iterator<Item = (&String, &String)> {
        self.others.iter().flat_map(|(node, uids)| uids.iter().map(move |uid| (node, uid)))
    }

    /// The UIDs of `pods` and `others`.
    pub fn listed(&self) -> impl Iterator<Item = &String> {
        self.pods.iter().map(|pod| &pod.uid).chain(self.others.values().flatten())
    }

    /// Whether the recovery has pods that this note does not list.
    pub fn is_partial(&self) -> bool {
        self.listed().count() < self.size
    }

    /// Whether it records no step after the cordon.
    pub fn is_at_cordon(&self) -> bool {
        self.quiesced.is_empty()
            && self.cleared.is_empty()
            && [&self.reboot_requested, &self.reboot_reference, &self.off_reference].iter().all(|text| text.is_none())
    }

    /// A note of version 1 knows nothing of the others, and is tied to them by its target. So is one without pods.
    pub fn is_tied_to(&self, other: &Self) -> bool {
        (self.size == 0 || other.size == 0 || self.pods.is_empty()) && self.target.uid == other.target.uid
    }
}

/// How many pods no note lists, in recoveries that may have been interrupted between two cordons.
pub(crate) fn unlisted<'a>(notes: impl IntoIterator<Item = &'a Note>) -> usize {
    let mut by_id: BTreeMap<&str, Vec<&Note>> = BTreeMap::new();
    notes.into_iter().for_each(|note| by_id.entry(&note.id).or_default().push(note));
    let count = |notes: &Vec<&Note>| {
        let listed: HashSet<&String> = notes.iter().flat_map(|note| note.listed()).collect();
        let size = notes.iter().map(|note| note.size).max().unwrap_or(0);
        size.saturating_sub(listed.len())
    };
    by_id.values().filter(|notes| notes.iter().any(|note| note.is_at_cordon())).map(count).sum()
}

/// Selectors as a note keeps them. Long ones are cut, and end in a checksum that tells them apart.
pub(super) fn shortened(selectors: &str) -> String {
    if selectors.len() <= MAX_SELECTION_BYTES {
        return selectors.into();
    }
    let start = &selectors[..selectors.floor_char_boundary(MAX_SELECTION_BYTES / 2)];
    format!("{start}... ({} bytes, CRC-32 {})", selectors.len(), checksum(selectors))
}

fn checksum(text: &str) -> String {
    let mut crc = flate2::Crc::new();
    crc.update(text.as_bytes());
    format!("{:08x}", crc.sum())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const VERSION_1: &str = include_str!("../../tests/fixtures/node-note-v1.json");
    const VERSION_2: &str = include_str!("../../tests/fixtures/node-note-v2.json");
    const VERSION_3: &str = include_str!("../../tests/fixtures/node-note-v3.json");

    #[test]
    fn a_note_of_every_version_opens_whole_as_the_current_one() {
        for stored in [VERSION_1, VERSION_2, VERSION_3] {
            let note = Note::parse(stored).unwrap();
            let opened = json!(note);
            for (field, value) in serde_json::from_str::<BTreeMap<String, Value>>(stored).unwrap() {
                match &*field {
                    "version" => assert_eq!(note.version, 3),
                    "scope" => {
                        let mut whole = note.others.clone();
                        whole.insert("node-1".into(), note.pods.iter().map(|pod| pod.uid.clone()).collect());
                        assert_eq!((json!(whole), note.size), (value, 2));
                    }
                    _ => assert_eq!(opened[&field], value, "{field}"),
                }
            }
            assert_eq!(Note::parse(&opened.to_string()).unwrap(), note);
        }
    }

    #[test]
    fn a_note_from_a_later_release_is_refused() {
        let error = Note::parse(&VERSION_1.replace("\"version\": 1", "\"version\": 4")).unwrap_err();
        assert!(error.to_string().contains("newer kubectl-stuck"));
    }
}
