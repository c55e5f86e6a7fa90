//! The finished recoveries of a Node, in an annotation of their own. One operator's proof thus holds for the next.
//!
//! This is stored data: later releases must read every version that was ever written.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const ANNOTATION: &str = "stuck-pod-exporter/history";
const VERSION: u32 = 1;
const MAX_RECOVERIES: usize = 5;
const MAX_BYTES: usize = 16 << 10;
const MAX_CLEARED: usize = 64;
const MAX_WORKLOADS: usize = 4;
const MAX_TEXT_BYTES: usize = 128;

/// What a node's recovery was about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Incident {
    /// The earliest of its pods.
    pub deadline: Option<Timestamp>,
    /// That of its first pod, or `ghost`.
    pub cause: String,
    /// Each as `KIND/NAME`.
    pub workloads: BTreeSet<String>,
    pub gpus: u32,
    /// What those lost since their pods' deadlines: in a note up to its start, and in a history up to the end.
    #[serde(skip_serializing_if = "is_zero")]
    pub gpu_seconds: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Proof {
    /// `rebooted`, `off`, `inspected`, `observed`, `replaced`, `ended`, or `none` if no pod has gone.
    pub kind: String,
    pub reference: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Recovery {
    pub started: String,
    pub finished: Timestamp,
    /// Who began it.
    pub operator: String,
    #[serde(flatten)]
    pub incident: Incident,
    pub proof: Proof,
    /// The UIDs of the pods of which nothing was left.
    pub cleared: Vec<String>,
}

/// Entries stay as they were written, with any field that a later release has added.
#[derive(Serialize, Deserialize)]
struct History {
    version: u32,
    /// The latest comes last.
    #[serde(default)]
    recoveries: Vec<Value>,
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].into()
}

impl Incident {
    pub fn add(&mut self, other: &Self) {
        self.deadline = self.deadline.into_iter().chain(other.deadline).min();
        if self.cause.is_empty() {
            self.cause = cut(&other.cause);
        }
        let room = MAX_WORKLOADS.saturating_sub(self.workloads.len());
        self.workloads.extend(other.workloads.iter().take(room).map(|name| cut(name)));
        self.gpus = self.gpus.saturating_add(other.gpus);
        self.gpu_seconds = self.gpu_seconds.saturating_add(other.gpu_seconds);
    }

    /// With the GPU time that has been lost since it was counted.
    pub fn carried(&self, from: Timestamp, to: Timestamp) -> Self {
        let more = u64::from(self.gpus).saturating_mul(to.duration_since(from).as_secs().try_into().unwrap_or(0));
        Self { gpu_seconds: self.gpu_seconds.saturating_add(more), ..self.clone() }
    }
}

impl Proof {
    pub fn new(kind: &str, reference: Option<&String>) -> Self {
        Self { kind: kind.into(), reference: reference.map(|text| cut(text)) }
    }
}

/// The annotation with one more recovery. `None` if a later release wrote it, which must not be written over.
pub(crate) fn with(stored: &str, recovery: &Recovery) -> Option<String> {
    let version = serde_json::from_str::<Value>(stored).ok().and_then(|stored| stored["version"].as_u64());
    if version > Some(VERSION.into()) {
        return None;
    }
    let mut recoveries = serde_json::from_str::<History>(stored).map(|stored| stored.recoveries).unwrap_or_default();
    let cleared = recovery.cleared.iter().take(MAX_CLEARED).map(|uid| cut(uid)).collect();
    let (started, operator) = (cut(&recovery.started), cut(&recovery.operator));
    recoveries.push(serde_json::to_value(Recovery { started, operator, cleared, ..recovery.clone() }).ok()?);
    let latest = |count: usize| {
        let recoveries = recoveries[recoveries.len().saturating_sub(count)..].to_vec();
        serde_json::to_string(&History { version: VERSION, recoveries }).ok().filter(|text| text.len() <= MAX_BYTES)
    };
    (1..=MAX_RECOVERIES).rev().find_map(latest)
}

/// The latest comes last. What cannot be read is left out, and so proves nothing.
pub(crate) fn read(stored: &str) -> Vec<Recovery> {
    let history = Some(stored).filter(|text| text.len() <= MAX_BYTES).and_then(|text| serde_json::from_str(text).ok());
    let entries = history.into_iter().filter(|one: &History| one.version == VERSION).flat_map(|one| one.recoveries);
    entries.filter_map(|entry| serde_json::from_value(entry).ok()).collect()
}

/// Each cleared UID, with the end of its recovery in Unix seconds.
pub(crate) fn proven(recoveries: &[Recovery]) -> Box<[(Box<str>, i64)]> {
    let cleared = recoveries.iter().flat_map(|one| one.cleared.iter().map(|uid| (uid, one.finished.as_second())));
    cleared.map(|(uid, second)| (uid.as_str().into(), second)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::samples::at;

    const VERSION_1: &str = include_str!("../../tests/fixtures/node-history-v1.json");

    fn proven(text: &str) -> Box<[(Box<str>, i64)]> {
        super::proven(&read(text))
    }

    fn recoveries(text: &str) -> Vec<Value> {
        serde_json::from_str::<History>(text).unwrap().recoveries
    }

    #[test]
    fn a_history_of_version_1_opens_whole_and_is_kept_by_the_next_recovery() {
        let stored = recoveries(VERSION_1);
        for entry in &stored {
            assert_eq!(serde_json::json!(Recovery::deserialize(entry).unwrap()), *entry);
        }
        assert_eq!(proven(VERSION_1).len(), 1);
        assert_eq!(recoveries(&with(VERSION_1, &Recovery::default()).unwrap())[..stored.len()], stored);
    }

    #[test]
    fn it_keeps_the_last_five_and_stays_small() {
        let small = |second| Recovery { finished: at(second), cleared: vec!["u".into()], ..Recovery::default() };
        let five = (0..9).fold("not JSON".to_owned(), |stored, second| with(&stored, &small(second)).unwrap());
        assert_eq!(Vec::from_iter(proven(&five).iter().map(|(_, second)| *second)), [4, 5, 6, 7, 8]);

        let huge = Recovery { operator: "o".repeat(9000), cleared: vec!["u".repeat(9000); 900], ..small(9) };
        let stored = (0..5).fold(five, |stored, _| with(&stored, &huge).unwrap());
        assert!(stored.len() <= 16 << 10 && !proven(&stored).is_empty());
    }

    #[test]
    fn one_from_a_later_release_is_neither_believed_nor_written_over() {
        let later = VERSION_1.replace("\"version\": 1", "\"version\": 2");
        assert_eq!((proven(&later).len(), with(&later, &Recovery::default())), (0, None));
    }
}
