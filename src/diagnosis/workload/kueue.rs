//! Kueue, which admits the pods of one Workload together.

use super::{Marks, Scheduler, builtin};
use crate::diagnosis::facts::OptIn;
use crate::text::bounded;

pub(crate) const FINALIZER: &str = "kueue.x-k8s.io/managed";
pub(crate) const CONTROLLER: &str = "Kueue's controller manager";
/// Kueue adds this condition when it marks a pod as failed in the kubelet's place.
pub(crate) const RECOVERY_CONDITION: &str = "KueueFailureRecovery";

/// A label, or in newer releases an annotation.
const POD_GROUP: &str = "kueue.x-k8s.io/pod-group-name";
/// An annotation, written only while topology-aware scheduling is enabled.
const WORKLOAD: &str = "kueue.x-k8s.io/workload";
/// The user writes the first on a plain pod, and Kueue the second on the pods of a job.
const QUEUES: [&str; 2] = ["kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/local-queue-name"];
const POD_SET: &str = "kueue.x-k8s.io/podset";

pub(super) struct Kueue;

impl Scheduler for Kueue {
    fn queue<'a>(&self, pod: &Marks<'a>) -> Option<&'a str> {
        QUEUES.iter().find_map(|key| pod.label(key))
    }

    fn gang(&self, pod: &Marks) -> Option<String> {
        let has_finalizer = pod.finalizers.iter().any(|name| name == FINALIZER);
        // A pod group's Workload has the group's name.
        match (pod_group(pod), pod.annotation(WORKLOAD)) {
            // A plain pod outside any group has a Workload to itself.
            (None, Some(workload)) if has_finalizer && workload.starts_with("pod-") => None,
            (Some(workload), _) | (None, Some(workload)) => Some(format!("Workload/{}", bounded(workload))),
            (None, None) if has_finalizer || self.queue(pod).or(pod.label(POD_SET)).is_some() => {
                builtin::top_job(pod).map(|job| format!("Job/{}", job.uid))
            }
            (None, None) => None,
        }
    }
}

fn pod_group<'a>(pod: &Marks<'a>) -> Option<&'a str> {
    pod.annotation(POD_GROUP).or(pod.label(POD_GROUP))
}

/// The labels that all of the pod's gang share, narrowest first. `None` if the gang is its owner's pods.
pub(super) fn gang_labels(pod: &Marks, owner_kind: &str) -> Option<&'static [&'static str]> {
    // A job's Workload is named `<kind>-<name>-<hash>`.
    let is_the_owners = |workload: &str| workload.starts_with(&format!("{}-", owner_kind.to_lowercase()));
    let is_wider = pod_group(pod).is_some() || pod.annotation(WORKLOAD).is_some_and(|name| !is_the_owners(name));
    is_wider.then_some(&[POD_GROUP, QUEUES[0], QUEUES[1]])
}

pub(crate) fn opt_in(pod: &Marks) -> Option<OptIn> {
    let grants = |key: &str| pod.annotation(key) == Some("true");
    if grants("kueue.x-k8s.io/safe-to-forcefully-delete") {
        Some(OptIn::MarkFailedAndDelete)
    } else {
        grants("kueue.x-k8s.io/safe-to-forcefully-terminate").then_some(OptIn::MarkFailed)
    }
}
