//! What the plugin says about a snapshot. Each report is a plain function, and asks the snapshot for what it needs.

pub(crate) mod admission;
pub(crate) mod agent;
pub(crate) mod blocks;
mod claims;
pub(crate) mod events;
pub(crate) mod evidence;
pub(crate) mod finalizers;
pub(crate) mod gang;
pub(crate) mod impact;
mod node;
pub(crate) mod objects;
pub(crate) mod recovery;
pub(crate) mod suspects;
pub(crate) mod webhooks;

use std::time::Duration;

use jiff::Timestamp;

use crate::api::extract::Extractor;
use crate::api::wire::model;
use crate::diagnosis::facts::{Phase, Pod};
use crate::snapshot::Snapshot;

/// A snapshot, and how to judge it.
#[derive(Clone, Copy)]
pub(crate) struct Cluster<'a> {
    pub snapshot: &'a Snapshot,
    pub extractor: &'a Extractor,
    pub threshold: Duration,
    pub now: Timestamp,
    pub agent_namespace: Option<&'a str>,
}

impl Cluster<'_> {
    pub fn is_stuck(self, pod: &Pod) -> bool {
        pod.deadline.is_stuck(self.now, self.threshold)
    }

    /// The pod's facts, if it is stuck.
    fn stuck(self, object: &model::Pod) -> Option<Pod> {
        self.extractor.pod(object).filter(|pod| self.is_stuck(pod))
    }
}

fn has_finished(pod: &model::Pod) -> bool {
    pod.status.phase.parse().is_ok_and(Phase::is_terminal)
}
