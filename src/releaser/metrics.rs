//! What the releaser did, and what it declined.

use std::collections::HashMap;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use strum::{Display, IntoStaticStr, VariantArray};

use super::guards::Decline;
use crate::api::client::ClientStats;
use crate::daemon::lease::Leadership;
use crate::daemon::server::metrics::Families;
use crate::index::sources::Sources;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Action {
    MarkFailed,
    Event,
    Delete,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Report {
    /// By outcome.
    pub writes: HashMap<(Action, &'static str), u64>,
    /// One for each pod.
    pub declined: Vec<Decline>,
}

#[derive(Debug)]
pub(super) struct Scrape {
    pub report: Report,
    /// `None` without `--apply`.
    pub leadership: Option<Leadership>,
    pub sources: Sources,
    pub stats: ClientStats,
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> std::fmt::Result {
        let (mut out, Report { writes, declined }) = (Families(encoder), &self.report);
        let actions = Action::VARIANTS.iter().flat_map(|&action| {
            let count = move |outcome| writes.get(&(action, outcome)).copied().unwrap_or(0);
            ["success", "conflict", "error"]
                .map(|outcome| ([("action", action.into()), ("outcome", outcome)], count(outcome)))
        });
        out.counters("stuck_pod_releaser_actions", "Writes to release a pod.", actions)?;

        let reasons = Decline::VARIANTS.iter().filter(|_| self.sources.is_ready());
        let counts = reasons
            .map(|reason| ([("reason", <&str>::from(reason))], declined.iter().filter(|one| *one == reason).count()));
        out.gauges(
            "stuck_pod_releaser_declined_pods",
            "Opted-in pods past the delay that are being left alone.",
            counts,
        )?;
        out.lease("stuck_pod_releaser", self.leadership.as_ref())?;
        out.health("stuck_pod_releaser", &self.sources, &self.stats)
    }
}
