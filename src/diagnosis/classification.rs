//! Which runbook branch a stuck pod belongs to.

use serde::Serialize;
use strum::{Display, IntoStaticStr, VariantArray};

use super::facts::Pod;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr, VariantArray, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub(crate) enum Classification {
    InvalidTimestamp,
    Finalizer,
    Terminal,
    Unbound,
    NodeCleanup,
}

/// The first that applies.
pub(crate) fn classify(pod: &Pod) -> Classification {
    if pod.deadline.is_invalid() {
        Classification::InvalidTimestamp
    } else if !pod.finalizers.is_empty() {
        Classification::Finalizer
    } else if pod.phase.is_terminal() {
        Classification::Terminal
    } else if pod.node.is_none() {
        Classification::Unbound
    } else {
        Classification::NodeCleanup
    }
}
