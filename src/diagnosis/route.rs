//! Which procedure fits a stuck pod. `explain` prints it and `recover` walks it.

use super::cause::{Cause, node_cause};
use super::classification::{Classification, classify};
use super::facts::{Evidence, Pod};
use super::liveness::liveness;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// The cause points away from both procedures: wait, or repair something on the node.
    Elsewhere(Cause),
    /// Cordon, stop the work, and get proof if the pod may be running.
    Node,
    /// Nothing runs, so only the API object is left.
    Object,
}

pub(crate) fn route(pod: &Pod, evidence: &Evidence) -> Route {
    match node_cause(pod, evidence) {
        Some(cause @ (Cause::StartupPending | Cause::SandboxTeardownFailed)) => Route::Elsewhere(cause),
        _ if liveness(pod, evidence).may_be_running() => Route::Node,
        Some(_) if classify(pod) == Classification::NodeCleanup => Route::Node,
        _ => Route::Object,
    }
}
