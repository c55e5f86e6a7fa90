//! Whether a pod's process could still be alive.

use super::deadline::Deadline;
use super::facts::{Evidence, NodeState, Phase, Pod};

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

/// Releasing the node lock moves the deadline to now, so a later failure shows that a force delete released it.
fn fails_to_die(pod: &Pod, evidence: &Evidence) -> bool {
    let failure = evidence.latest_kill_failure.found();
    matches!((&pod.deadline, failure), (Deadline::At(deadline), Some(failure)) if failure.second > deadline.as_second())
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
    } else if containers.any_maybe_lost && (pod.node_lock_holds() || fails_to_die(pod, evidence)) {
        // A runtime whose shim has died reports an exit, though a process in state D lives on.
        Liveness::ContainerMaybeLost
    } else if containers.any_maybe_shimless {
        // If the shim dies first, the pod has failed by the time of its deletion, and so never gets the node lock.
        Liveness::ShimMayHaveDied
    } else if containers.all_terminated && cannot_have_restarted_unseen {
        Liveness::ContainersTerminated
    } else if pod.phase.is_terminal() && kubelet_wrote_phase {
        Liveness::KubeletReportedEnd
    } else {
        Liveness::NothingSaysItStopped
    }
}
