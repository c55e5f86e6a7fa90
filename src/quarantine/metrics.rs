//! Which nodes are held, and which are not though they should be.

use std::collections::{BTreeMap, HashMap};

use strum::{Display, IntoStaticStr, VariantArray};

use crate::daemon::report::Series;
use crate::daemon::server::metrics::Families;
use crate::diagnosis::quarantine::Quarantine;

/// Why a node does not get the quarantine that its pods call for: the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Decline {
    Exempt,
    ViewNotCurrent,
    MaxNodes,
    ReportOnly,
    NotLeader,
    WriteFailed,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Report {
    /// By node.
    pub held: BTreeMap<String, Quarantine>,
    /// One for each node.
    pub declined: Vec<Decline>,
    pub max_nodes: usize,
    /// By outcome.
    pub writes: HashMap<&'static str, u64>,
}

impl Series for Report {
    const PREFIX: &str = "stuck_pod_quarantine";

    fn encode(&self, out: &mut Families, is_ready: bool) -> std::fmt::Result {
        let Report { held, declined, max_nodes, writes } = self;
        let by_node =
            |value: fn(&Quarantine) -> i64| held.iter().map(move |(node, one)| ([("node", node)], value(one)));
        let since = by_node(|one| one.note.since().as_second());
        out.gauges("stuck_pod_quarantine_started_timestamp_seconds", "When the node's quarantine began.", since)?;
        let unkillable = by_node(|one| one.unkillable.into());
        out.gauges("stuck_pod_quarantine_unkillable", "1 if the node has the condition UnkillablePod.", unkillable)?;
        let repeated = by_node(|one| one.note.is_repeated().into());
        out.gauges("stuck_pod_quarantine_repeated", "1 from the node's third quarantine in a day on.", repeated)?;

        let count = |reason: &Decline| {
            ([("reason", <&str>::from(reason))], declined.iter().filter(|one| *one == reason).count())
        };
        let help = "Nodes whose quarantine is not as their pods call for.";
        out.gauges(
            "stuck_pod_quarantine_declined_nodes",
            help,
            Decline::VARIANTS.iter().filter(|_| is_ready).map(count),
        )?;
        out.gauge("stuck_pod_quarantine_max_nodes", "The most nodes that it holds.", is_ready.then_some(*max_nodes))?;
        let outcomes =
            ["success", "conflict", "error"].map(|one| ([("outcome", one)], writes.get(one).copied().unwrap_or(0)));
        out.counters("stuck_pod_quarantine_changes", "Attempts to change a node's quarantine.", outcomes)
    }
}
