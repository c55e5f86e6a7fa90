//! The note that a recovery leaves on each Node, from which any operator can resume it.
//!
//! This is stored data: later releases must read every version that was ever written.

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

pub(crate) const ANNOTATION: &str = "stuck-pod-exporter/recovery";
pub(crate) const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PodRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// Empty for an unbound pod.
    pub node: String,
    /// The exact Iris attempt.
    pub attempt: Option<String>,
}

impl std::fmt::Display for PodRef {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub version: u32,
    /// The pod for which the recovery was started. The notes of a gang's nodes share it.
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
}

impl Note {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let value: serde_json::Value = serde_json::from_str(text).context("it is not JSON")?;
        ensure!(value["version"] == VERSION, "it has version {}, which needs a newer kubectl-stuck", value["version"]);
        Ok(serde_json::from_value(value)?)
    }

    pub fn covers(&self, pod: &PodRef) -> bool {
        self.pods.iter().any(|noted| noted.uid == pod.uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../tests/fixtures/node-note-v1.json");

    #[test]
    fn a_version_1_note_opens_whole() {
        let stored: serde_json::Value = serde_json::from_str(STORED).unwrap();
        assert_eq!(serde_json::to_value(Note::parse(STORED).unwrap()).unwrap(), stored);
    }

    #[test]
    fn a_note_from_a_later_release_is_refused() {
        let error = Note::parse(&STORED.replace("\"version\": 1", "\"version\": 2")).unwrap_err();
        assert!(error.to_string().contains("newer kubectl-stuck"));
    }
}
