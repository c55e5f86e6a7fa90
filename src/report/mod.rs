//! What the plugin says about a snapshot. Each report is a plain function, and asks the snapshot for what it needs.

pub(crate) mod admission;
pub(crate) mod agent;
pub(crate) mod blocks;
mod claims;
pub(crate) mod disks;
pub(crate) mod events;
pub(crate) mod evidence;
pub(crate) mod failing_jobs;
pub(crate) mod finalizers;
pub(crate) mod fleet;
pub(crate) mod gang;
pub(crate) mod impact;
mod node;
pub(crate) mod objects;
pub(crate) mod quotes;
pub(crate) mod recovery;
pub(crate) mod suspects;
pub(crate) mod webhooks;

use std::time::Duration;

use jiff::Timestamp;

use crate::api::extract::Extractor;
use crate::api::wire::model;
use crate::diagnosis::facts::{Phase, Pod, Surroundings};
use crate::diagnosis::liveness::missed_deadline;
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

    /// With the deadline that a force delete has overwritten, where a failed kill tells of it.
    pub fn with_true_deadline(self, pod: Pod) -> Pod {
        let missed = missed_deadline(&pod, || self.latest_kill_failure(&pod));
        Pod { deadline: missed.unwrap_or(pod.deadline), ..pod }
    }

    /// The pod's facts, if it is terminating.
    pub fn pod(self, object: &model::Pod) -> Option<Pod> {
        self.extractor.pod(object).map(|pod| self.with_true_deadline(pod))
    }

    /// The pod's facts, if it is stuck.
    fn stuck(self, object: &model::Pod) -> Option<Pod> {
        self.pod(object).filter(|pod| self.is_stuck(pod))
    }
}

fn has_finished(pod: &model::Pod) -> bool {
    pod.status.phase.parse().is_ok_and(Phase::is_terminal)
}
