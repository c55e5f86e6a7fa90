//! Verdicts in plain words.

use super::cause::Cause;
use super::liveness::Liveness;

impl Cause {
    /// What the pod is waiting for.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::BadTimestamp => "The deletion timestamp is malformed or lies before the pod's creation.",
            Self::NamespaceMissing => "The pod's namespace no longer exists, so every update to the pod is refused.",
            Self::NodeMissing => "The Node object is gone, and pod garbage collection has not removed the pod.",
            Self::NodeUnreachable => "The node has stopped reporting. It may be off, or cut off and still running.",
            Self::NodeNotReady => "The node reports that it is not ready, so tear-down cannot finish.",
            Self::ContainerKillFailed => "The kubelet tried to stop the pod and failed.",
            Self::SandboxTeardownFailed => "The pod's sandbox or its network cannot be removed.",
            Self::StartupPending => "The pod was deleted while starting, and the kubelet is still busy with the start.",
            Self::ContainersRunning => "Nothing shows that the containers have stopped.",
            Self::KubeletCleanupPending => "The containers have stopped, and the kubelet is still cleaning up.",
            Self::JobMissing => "The Job is gone, but its tracking finalizer was never removed.",
            Self::GarbageCollectorPending => "The garbage collector has not finished with the pod's dependents.",
            Self::FinalizerPending => "A controller has not removed its finalizer.",
            Self::ApiCleanupPending => "Nothing holds the pod, yet the control plane has not removed it.",
        }
    }

    /// The first thing to do. None of these destroys anything.
    pub fn next_step(self) -> &'static str {
        match self {
            Self::BadTimestamp => "Check terminationGracePeriodSeconds and the API servers' clocks.",
            Self::NamespaceMissing => "Recreate the namespace, so that the pod can be updated again.",
            Self::NodeMissing => "Check kube-controller-manager, and ask the provider whether the machine is off.",
            Self::NodeUnreachable => "Ask the provider whether the machine is off, or bring the node back.",
            Self::NodeNotReady => "Repair the kubelet or the container runtime on the node.",
            Self::ContainerKillFailed => "Read the FailedKillPod event, and look for the pod's processes on the node.",
            Self::SandboxTeardownFailed => "Read the FailedKillPod event, and repair what it names on the node.",
            Self::StartupPending => "Read the pod's events to see which part of the start has not ended.",
            Self::ContainersRunning => {
                "The cause is not known. Inspect the node: read the kubelet's log, and look for the pod's processes."
            }
            Self::KubeletCleanupPending => {
                "The cause is not known. Read the kubelet log to see what it cannot clean up."
            }
            Self::JobMissing => "Look for an admission webhook that rejects the Job controller's update.",
            Self::GarbageCollectorPending => "Look for dependents, or a webhook that blocks the collector.",
            Self::FinalizerPending => "Repair the finalizer's controller. A finalizer is no reason to reboot.",
            Self::ApiCleanupPending => "Check the API server and kube-controller-manager.",
        }
    }
}

impl Liveness {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Unbound => "it was never bound to a node",
            Self::ProcessSeen => "the agent on its node sees a process of it",
            Self::ContainerRunning => "a container is still reported as running",
            Self::ContainerMaybeLost => "a container was killed or lost, and the kubelet has not confirmed tear-down",
            Self::ShimMayHaveDied => {
                "a container ended with 137 or 255, as one does whose shim has died while its process lives"
            }
            Self::ContainersTerminated => "every container has terminated and cannot have restarted unseen",
            Self::KubeletReportedEnd => "the kubelet reported a terminal phase",
            Self::NothingSaysItStopped => "nothing from the kubelet says that it stopped",
        }
    }
}
