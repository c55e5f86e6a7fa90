//! A quarantine, as it stands on a Node.
//!
//! The note is stored data: later releases must read every version that was ever written.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Of the taint, of the annotation with the note, and of the label that exempts a node.
pub(crate) const KEY: &str = "stuck-pod-exporter/quarantine";
pub(crate) const CONDITION: &str = "UnkillablePod";
pub(crate) const VERSION: u32 = 1;
pub(crate) const DAY: SignedDuration = SignedDuration::from_hours(24);
const MAX_NAMED: usize = 3;

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Quarantine {
    pub tainted: bool,
    /// It has the condition.
    pub unkillable: bool,
    pub exempt: bool,
    /// There is a note that this release cannot read, and `note` is empty.
    pub unreadable: bool,
    pub note: Note,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Note {
    pub version: u32,
    /// The boot in which `pods` were seen.
    pub boot_id: String,
    pub pods: Vec<HeldPod>,
    /// There were more than fit, so only a reboot accounts for all.
    pub more: bool,
    /// The UIDs of pods that a reboot has ended or an operator has let go, though they may still look wedged.
    pub released: Vec<String>,
    /// When each quarantine began, in the day up to the latest.
    pub recent: Vec<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct HeldPod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub gpus: u32,
    /// When it joined the note. An earlier proof does not count.
    pub added: Timestamp,
    /// The latest deadline that its kubelet may be keeping to, though a delete has cut the grace period.
    pub due: Timestamp,
    pub kill_failed: bool,
}

impl Note {
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|note: &Self| note.version == VERSION)
    }

    pub fn holds(&self) -> bool {
        !self.pods.is_empty() || self.more
    }

    pub fn since(&self) -> Timestamp {
        self.recent.last().copied().unwrap_or_default()
    }

    /// From the third in a day on, a reboot has evidently not helped.
    pub fn is_repeated(&self) -> bool {
        self.holds() && self.recent.len() >= 3
    }

    pub fn names(&self) -> String {
        let named = self.pods.iter().take(MAX_NAMED).map(|pod| format!("{}/{}", pod.namespace, pod.name));
        let rest = if self.pods.len() > MAX_NAMED || self.more { " and more" } else { "" };
        Vec::from_iter(named).join(", ") + rest
    }
}

impl Quarantine {
    pub fn holds(&self) -> bool {
        self.tainted || self.note.holds()
    }

    /// `None` unless it holds the node.
    pub fn on(&self, node: &str) -> Option<String> {
        let why = match self.note.holds() {
            true => format!(" since {:.0}, for {}", self.note.since(), self.note.names()),
            false => String::new(),
        };
        let condition = if self.unkillable { format!(", and has the condition {CONDITION}") } else { String::new() };
        self.holds().then(|| format!("{node} is quarantined{why}{condition}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const VERSION_1: &str = include_str!("../../tests/fixtures/quarantine-note-v1.json");

    #[test]
    fn a_note_of_version_1_opens_whole_and_a_later_one_is_not_believed() {
        assert_eq!(json!(Note::parse(VERSION_1).unwrap()), serde_json::from_str::<Value>(VERSION_1).unwrap());
        assert_eq!(Note::parse(&VERSION_1.replace("\"version\": 1", "\"version\": 2")), None);
    }
}
