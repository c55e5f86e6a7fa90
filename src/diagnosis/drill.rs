//! The pod with which `kubectl stuck drill` tests that a page arrives.

use super::facts::Pod;

pub(crate) const FINALIZER: &str = "stuck-pod-exporter/drill";

/// Anyone can copy the finalizer, so it counts only in a namespace that no tenant writes to. A pod on a node may hold
/// something, and is never a drill.
pub(crate) fn is_a_drill(pod: &Pod, namespace: &str) -> bool {
    pod.namespace == namespace && pod.node.is_none() && pod.finalizers.names().iter().any(|name| name == FINALIZER)
}
