//! Which procedure fits a stuck pod.

use super::cause::{Cause, may_be_left_on_node, node_cause};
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

/// The first that applies. A suspect [with a repair](super::suspects::Suspect::has_a_repair) can still turn
/// [`Route::Node`] into [`Route::Elsewhere`].
pub(crate) fn route(pod: &Pod, evidence: &Evidence) -> Route {
    let may_be_running = liveness(pod, evidence).may_be_running();
    let is_down = evidence.node.is_missing() || evidence.node.found().is_some_and(|node| node.is_silent());
    let has_no_events = evidence.latest_kill_failure == Lookup::Unknown;
    if pod.node.is_none() {
        return Route::Object;
    }
    if !may_be_running && !may_be_left_on_node(pod, evidence) {
        // The grace period may be 0 by a force delete, which only a failed kill would show.
        return if has_no_events { Route::Unread("its events") } else { Route::Object };
    }
    match node_cause(pod, evidence) {
        _ if evidence.node == Lookup::Unknown => Route::Unread("its Node"),
        _ if evidence.node.is_missing() => Route::Node,
        Some(_) if is_down => Route::Node,
        _ if has_no_events => Route::Unread("its events"),
        None => Route::Doubt,
        Some(_) if pod.deadline.is_invalid() => Route::Elsewhere(Cause::BadTimestamp),
        Some(Cause::ContainerKillFailed | Cause::ContainersRunning | Cause::NodeNotReady) if may_be_running => {
            Route::Node
        }
        Some(cause) => Route::Elsewhere(cause),
    }
}
