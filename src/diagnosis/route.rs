//! Which procedure fits a stuck pod.

use super::cause::{Cause, node_cause};
use super::facts::{Evidence, Lookup, Pod};
use super::liveness::liveness;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Route {
    /// The kubelet has confirmed its tear-down or never had the pod, so only the API object is left.
    Object,
    /// This evidence could not be read, and it decides between the rest.
    Unread(&'static str),
    /// The cause calls for a repair on the node, or for patience, and not for a reboot.
    Elsewhere(Cause),
    /// The kubelet is done with it, yet its exit code could hide a process. That calls for proof, and not for a reboot.
    Doubt,
    /// Cordon, stop the work, and get proof.
    #[default]
    Node,
}

/// The first that applies.
pub(crate) fn route(pod: &Pod, evidence: &Evidence) -> Route {
    if pod.node.is_none() || !pod.node_lock_holds() && !liveness(pod, evidence).may_be_running() {
        return Route::Object;
    }
    match node_cause(pod, evidence) {
        _ if evidence.node == Lookup::Unknown => Route::Unread("its Node"),
        _ if evidence.node.is_missing() => Route::Node,
        Some(Cause::NodeUnreachable | Cause::NodeNotReady) => Route::Node,
        _ if evidence.latest_kill_failure == Lookup::Unknown => Route::Unread("its events"),
        Some(cause @ (Cause::StartupPending | Cause::SandboxTeardownFailed)) => Route::Elsewhere(cause),
        Some(_) => Route::Node,
        None => Route::Doubt,
    }
}
