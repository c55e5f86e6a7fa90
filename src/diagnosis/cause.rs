//! What exactly a stuck pod is waiting for.

use serde::Serialize;
use strum::{Display, IntoStaticStr, VariantArray};

use super::facts::{Evidence, NodeState, Phase, Pod};
use super::liveness::{Liveness, liveness, open_failure};

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr, VariantArray, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    BadTimestamp,
    NamespaceMissing,
    NodeMissing,
    NodeUnreachable,
    NodeNotReady,
    ContainerKillFailed,
    SandboxTeardownFailed,
    StartupPending,
    ContainersRunning,
    KubeletCleanupPending,
    JobMissing,
    GarbageCollectorPending,
    FinalizerPending,
    ApiCleanupPending,
}

/// The kubelet has not confirmed its tear-down, so a sandbox, a mount or a device may be left.
pub(crate) fn may_be_left_on_node(pod: &Pod, evidence: &Evidence) -> bool {
    pod.node.is_some() && (pod.node_lock_holds() || open_failure(pod, evidence.latest_kill_failure).is_some())
}

pub(crate) fn waits_on_node(pod: &Pod, evidence: &Evidence) -> bool {
    let is_unfinished = match liveness(pod, evidence) {
        // The kubelet takes such a pod for finished, unless it has tried to stop it and failed.
        Liveness::ShimMayHaveDied => evidence.latest_kill_failure.found().is_some(),
        rule => rule.may_be_running(),
    };
    pod.node.is_some() && !evidence.node.is_missing() && (may_be_left_on_node(pod, evidence) || is_unfinished)
}

/// The first that applies.
pub(crate) fn cause(pod: &Pod, evidence: &Evidence) -> Cause {
    if pod.deadline.is_invalid() {
        Cause::BadTimestamp
    } else if evidence.namespace.is_missing() {
        Cause::NamespaceMissing
    } else {
        node_cause(pod, evidence).or_else(|| finalizer_cause(pod, evidence)).unwrap_or(Cause::ApiCleanupPending)
    }
}

/// What holds the pod on the side of its node, if anything does.
pub(crate) fn node_cause(pod: &Pod, evidence: &Evidence) -> Option<Cause> {
    if !waits_on_node(pod, evidence) {
        let gone = pod.node.is_some() && evidence.node.is_missing() && pod.node_lock_holds();
        return gone.then_some(Cause::NodeMissing);
    }
    let may_be_running = liveness(pod, evidence).may_be_running();
    let failure = evidence.latest_kill_failure.found();
    Some(if evidence.node_state() == NodeState::Unreachable {
        Cause::NodeUnreachable
    } else if evidence.node_state() == NodeState::NotReady {
        Cause::NodeNotReady
    } else if may_be_running && failure.is_some_and(|failure| !failure.sandbox_only) {
        Cause::ContainerKillFailed
    } else if failure.is_some_and(|failure| failure.sandbox) {
        // After a failed kill the kubelet stops updating the status, so the event is the better witness.
        Cause::SandboxTeardownFailed
    } else if pod.phase == Phase::Pending && !pod.containers.work_running {
        Cause::StartupPending
    } else if may_be_running {
        Cause::ContainersRunning
    } else {
        Cause::KubeletCleanupPending
    })
}

/// Why the finalizer lock holds, if it does.
pub(crate) fn finalizer_cause(pod: &Pod, evidence: &Evidence) -> Option<Cause> {
    if pod.finalizers.job_tracking && (pod.owning_job.is_none() || evidence.job.is_missing()) {
        Some(Cause::JobMissing)
    } else if pod.finalizers.only_garbage_collector {
        Some(Cause::GarbageCollectorPending)
    } else if !pod.finalizers.is_empty() {
        Some(Cause::FinalizerPending)
    } else {
        None
    }
}

/// Whether looking up the owning Job could change the cause.
pub(crate) fn depends_on_job(pod: &Pod, evidence: &Evidence) -> bool {
    pod.finalizers.job_tracking
        && pod.owning_job.is_some()
        && matches!(cause(pod, evidence), Cause::JobMissing | Cause::FinalizerPending)
}
