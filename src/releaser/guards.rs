//! Whether a pod may be released, as a pure function.

use strum::{Display, IntoStaticStr, VariantArray};

use crate::diagnosis::facts::{Node, OptIn, Pod};

#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct Limits {
    /// Most pods to release in any minute
    #[arg(long, env = "STUCK_POD_MAX_RELEASES_PER_MINUTE", value_name = "COUNT", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    pub max_releases_per_minute: u16,
    /// Stop while more than this share of the nodes is unreachable
    #[arg(long, env = "STUCK_POD_MAX_UNREACHABLE_PERCENT", value_name = "PERCENT", default_value_t = 20, value_parser = clap::value_parser!(u8).range(..=100))]
    max_unreachable_percent: u8,
    /// This many unreachable nodes never stop it, whatever their share
    #[arg(long, env = "STUCK_POD_UNREACHABLE_NODES_FLOOR", value_name = "COUNT", default_value_t = 3)]
    unreachable_nodes_floor: usize,
}

/// Why an opted-in pod past its delay is left alone: the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Decline {
    ViewNotCurrent,
    InvalidTimestamp,
    NodeNotUnreachable,
    HoldsDevices,
    TooManyUnreachable,
    ReportOnly,
    NotLeader,
    RateLimited,
    WriteFailed,
}

/// The state of the cluster as a whole.
#[derive(Clone, Copy, Debug)]
pub(super) struct Conditions {
    pub view_is_current: bool,
    pub unreachable_nodes: usize,
    pub nodes: usize,
}

/// Whether the pod has opted in, and something is left to do for it.
pub(super) fn is_candidate(pod: &Pod) -> bool {
    match pod.opt_in {
        None => false,
        Some(OptIn::MarkFailed) => !pod.phase.is_terminal(),
        Some(OptIn::MarkFailedAndDelete) => {
            !pod.phase.is_terminal() || pod.node_lock_holds() || pod.finalizers.is_empty()
        }
    }
}

/// `node` is `None` if it is gone, which is no error: pod garbage collection handles those pods.
pub(super) fn check(pod: &Pod, node: Option<&Node>, conditions: Conditions, limits: Limits) -> Result<(), Decline> {
    let Conditions { view_is_current, unreachable_nodes, nodes } = conditions;
    let looks_like_a_partition = unreachable_nodes > limits.unreachable_nodes_floor
        && unreachable_nodes * 100 > nodes * usize::from(limits.max_unreachable_percent);
    if !view_is_current {
        Err(Decline::ViewNotCurrent)
    } else if pod.deadline.is_invalid() {
        Err(Decline::InvalidTimestamp)
    } else if !node.is_some_and(|node| node.unreachable_taint && node.is_silent()) {
        Err(Decline::NodeNotUnreachable)
    } else if (pod.gpus > 0 || pod.has_devices) && !node.is_some_and(|node| node.out_of_service_taint) {
        Err(Decline::HoldsDevices)
    } else if looks_like_a_partition {
        Err(Decline::TooManyUnreachable)
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::deadline::Deadline;

    #[test]
    fn the_share_of_unreachable_nodes_counts_only_above_the_floor() {
        let pod = Pod { deadline: Deadline::At(jiff::Timestamp::UNIX_EPOCH), ..Pod::default() };
        let node = Node { unreachable_taint: true, ..Node::default() };
        let limits = Limits { max_releases_per_minute: 1, max_unreachable_percent: 20, unreachable_nodes_floor: 3 };
        for (unreachable_nodes, nodes, allowed) in
            [(3, 3, true), (4, 4, false), (4, 19, false), (4, 20, true), (201, 1000, false)]
        {
            let conditions = Conditions { view_is_current: true, unreachable_nodes, nodes };
            assert_eq!(check(&pod, Some(&node), conditions, limits).is_ok(), allowed, "{unreachable_nodes} of {nodes}");
        }
    }
}
