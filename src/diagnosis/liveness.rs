//! Whether a pod's process could still be alive.

use jiff::Timestamp;

use super::deadline::Deadline;
use super::facts::{Evidence, KillFailure, Lookup, NodeState, Phase, Pod};

/// The rule that decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Liveness {
    Unbound,
    ProcessSeen,
    ContainerRunning,
    ContainerMaybeLost,
    ShimMayHaveDied,
    ContainersTerminated,
    KubeletReportedEnd,
    NothingSaysItStopped,
}

impl Liveness {
    pub fn may_be_running(self) -> bool {
        matches!(
            self,
            Self::ProcessSeen
                | Self::ContainerRunning
                | Self::ContainerMaybeLost
                | Self::ShimMayHaveDied
                | Self::NothingSaysItStopped
        )
    }
}

/// The failed kill that the kubelet has not taken back. A grace period of 0 does not: a force delete sets that too.
pub(crate) fn open_failure(pod: &Pod, failure: Lookup<KillFailure>) -> Option<KillFailure> {
    let is_past = |failure: &KillFailure| {
        let has_ended_since = failure.sandbox_only || pod.containers.last_end.is_some_and(|end| end >= failure.second);
        pod.has_ended_by_its_kubelet() && has_ended_since
    };
    failure.found().copied().filter(|failure| !is_past(failure))
}

/// For a pod that a force delete left behind, with its timestamp moved to that moment: the deadline as far as it is known.
pub(crate) fn missed_deadline(pod: &Pod, failure: impl FnOnce() -> Lookup<KillFailure>) -> Option<Deadline> {
    let is_left_behind = pod.node.is_some() && !pod.node_lock_holds() && !pod.finalizers.is_empty();
    let Deadline::At(moved) = *Some(&pod.deadline).filter(|_| is_left_behind)? else { return None };
    let failure = open_failure(pod, failure())?;
    let failed = Timestamp::from_second(failure.previous_second.unwrap_or(failure.second)).ok()?;
    Some(Deadline::Missed(failed.max(pod.created.unwrap_or(failed)).min(moved)))
}

/// Whether a container may have survived a kill, though the status has it as ended.
fn may_have_survived(pod: &Pod, evidence: &Evidence) -> bool {
    let was_killed = pod.containers.any_maybe_lost || pod.containers.any_oom_killed;
    let has_failed = match evidence.latest_kill_failure {
        Lookup::Unknown => was_killed && !pod.has_ended_by_its_kubelet(),
        failure => open_failure(pod, failure).is_some_and(|failure| !failure.sandbox_only),
    };
    has_failed && (was_killed || !pod.node_lock_holds())
}

/// The first that applies.
pub(crate) fn liveness(pod: &Pod, evidence: &Evidence) -> Liveness {
    let containers = pod.containers;
    let cannot_have_restarted_unseen =
        containers.never_restart || pod.phase == Phase::Succeeded || evidence.node_state() == NodeState::Ready;
    let kubelet_wrote_phase = (pod.has_status_reason || containers.any_nonzero_exit) && !pod.phase_set_by_controller;

    if pod.node.is_none() {
        Liveness::Unbound
    } else if evidence.process_seen {
        Liveness::ProcessSeen
    } else if containers.any_running {
        Liveness::ContainerRunning
    } else if containers.any_maybe_lost && pod.node_lock_holds() || may_have_survived(pod, evidence) {
        // A runtime whose shim has died reports an exit, though a process in state D lives on.
        Liveness::ContainerMaybeLost
    } else if containers.any_maybe_shimless || containers.any_maybe_lost && !pod.has_ended_by_its_kubelet() {
        // If the shim dies first, the pod has failed by the time of its deletion, and so never gets the node lock.
        // Without a terminal phase, it may be a force delete that released the lock.
        Liveness::ShimMayHaveDied
    } else if containers.all_terminated && cannot_have_restarted_unseen {
        Liveness::ContainersTerminated
    } else if pod.phase.is_terminal() && kubelet_wrote_phase {
        Liveness::KubeletReportedEnd
    } else {
        Liveness::NothingSaysItStopped
    }
}
