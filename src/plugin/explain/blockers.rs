//! Everything that keeps the pod in the API, where the cause names only the first.

use serde::Serialize;

use crate::diagnosis::cause::{Cause, finalizer_cause, node_cause};
use crate::diagnosis::facts::{Evidence, Lookup, Pod};

#[derive(Debug, Serialize)]
pub(super) struct Blocker {
    /// `timestamp`, `namespace`, `node_lock`, `node`, `finalizer_lock` or `owner`.
    pub kind: &'static str,
    pub cause: Option<Cause>,
    pub detail: String,
}

pub(super) fn all(pod: &Pod, evidence: &Evidence) -> Vec<Blocker> {
    let with_cause = |kind, cause: Cause| Blocker { kind, cause: Some(cause), detail: cause.meaning().into() };
    let node_lock = pod.grace_seconds.filter(|_| pod.node_lock_holds() && pod.node.is_some()).map(|seconds| Blocker {
        kind: "node_lock",
        cause: None,
        detail: format!("The grace period is {seconds} s, not 0: the kubelet has not confirmed tear-down."),
    });
    let finalizer_lock = finalizer_cause(pod, evidence).map(|cause| {
        let symptom =
            if node_cause(pod, evidence).is_some() { " It may only be waiting for the pod to stop." } else { "" };
        Blocker { detail: format!("{}{symptom}", cause.meaning()), ..with_cause("finalizer_lock", cause) }
    });
    let owner = pod.owning_job.as_ref().filter(|_| evidence.job == Lookup::Missing).map(|job| Blocker {
        kind: "owner",
        cause: None,
        detail: format!("Job {} with UID {} no longer exists.", job.name, job.uid),
    });
    let node_gone = pod.node.as_ref().filter(|_| evidence.node.is_missing()).map(|name| Blocker {
        kind: "node",
        cause: None,
        detail: format!("Node {name} no longer exists, so no kubelet will update the pod's status."),
    });
    let blockers = [
        pod.deadline.is_invalid().then(|| with_cause("timestamp", Cause::BadTimestamp)),
        evidence.namespace.is_missing().then(|| with_cause("namespace", Cause::NamespaceMissing)),
        node_lock,
        node_cause(pod, evidence).map(|cause| with_cause("node", cause)).or(node_gone),
        finalizer_lock,
        owner,
    ];
    blockers.into_iter().flatten().collect()
}
