//! Kueue, which admits the pods of one Workload together.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Marks, Scheduler, builtin};
use crate::diagnosis::facts::OptIn;
use crate::text::bounded;

pub(crate) const NAME: &str = "Kueue";
/// Where its Workloads are, the newest version first.
pub(crate) const APIS: [&str; 2] = ["/apis/kueue.x-k8s.io/v1beta2", "/apis/kueue.x-k8s.io/v1beta1"];
/// A label of a Workload: the UID of the job or pod for which it was made.
pub(crate) const JOB_UID: &str = "kueue.x-k8s.io/job-uid";
pub(crate) const GROUP: &str = "kueue.x-k8s.io";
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
const MAY_DELETE: &str = "kueue.x-k8s.io/safe-to-forcefully-delete";
const MAY_TERMINATE: &str = "kueue.x-k8s.io/safe-to-forcefully-terminate";

pub(super) const SCHEDULER: Scheduler =
    Scheduler { queue, gang, annotations: &[POD_GROUP, WORKLOAD, MAY_DELETE, MAY_TERMINATE], ..Scheduler::DEFAULT };

fn queue<'a>(pod: &Marks<'a>) -> Option<&'a str> {
    QUEUES.iter().find_map(|key| pod.label(key))
}

fn gang(pod: &Marks) -> Option<String> {
    let has_finalizer = pod.finalizers.iter().any(|name| name == FINALIZER);
    // A pod group's Workload has the group's name.
    match (pod_group(pod), pod.annotation(WORKLOAD)) {
        // A plain pod outside any group has a Workload to itself.
        (None, Some(workload)) if has_finalizer && workload.starts_with("pod-") => None,
        (Some(workload), _) | (None, Some(workload)) => Some(format!("Workload/{}", bounded(workload))),
        (None, None) if has_finalizer || queue(pod).or(pod.label(POD_SET)).is_some() => {
            builtin::top_job(pod).map(|job| format!("Job/{}", job.uid))
        }
        (None, None) => None,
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

/// For a pod that Kueue admitted: its queue, which may be empty, and the name of its Workload if the pod tells.
pub(crate) fn queued_as(
    pod: &Marks,
    job_labels: Option<&BTreeMap<String, String>>,
) -> Option<(String, Option<String>)> {
    let queue = queue(pod).or(job_labels.and_then(|labels| labels.get(QUEUES[0])).map(String::as_str));
    let workload = pod_group(pod).or(pod.annotation(WORKLOAD));
    let admitted =
        queue.or(workload).or(pod.label(POD_SET)).is_some() || pod.finalizers.iter().any(|name| name == FINALIZER);
    admitted.then(|| (queue.unwrap_or_default().into(), workload.map(Into::into)))
}

/// The status of a Workload.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct QuotaStatus {
    admission: Option<Admission>,
    conditions: Vec<QuotaCondition>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Admission {
    cluster_queue: String,
}

#[derive(Clone, Deserialize)]
struct QuotaCondition {
    r#type: String,
    status: String,
}

impl QuotaStatus {
    /// The ClusterQueue whose quota it still has.
    pub fn held_in(&self) -> Option<&str> {
        let finished =
            self.conditions.iter().any(|condition| condition.r#type == "Finished" && condition.status == "True");
        self.admission.as_ref().filter(|_| !finished).map(|admission| &*admission.cluster_queue)
    }
}

pub(crate) fn opt_in(pod: &Marks) -> Option<OptIn> {
    let grants = |key: &str| pod.annotation(key) == Some("true");
    if grants(MAY_DELETE) {
        Some(OptIn::MarkFailedAndDelete)
    } else {
        grants(MAY_TERMINATE).then_some(OptIn::MarkFailed)
    }
}
