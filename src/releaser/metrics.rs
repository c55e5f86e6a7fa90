//! What the releaser did, and what it declined.

use std::collections::HashMap;

use strum::{Display, IntoStaticStr, VariantArray};

use super::guards::Decline;
use crate::daemon::report::Series;
use crate::daemon::server::metrics::Families;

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

impl Series for Report {
    const PREFIX: &str = "stuck_pod_releaser";

    fn encode(&self, out: &mut Families, is_ready: bool) -> std::fmt::Result {
        let Report { writes, declined } = self;
        let actions = Action::VARIANTS.iter().flat_map(|&action| {
            let count = move |outcome| writes.get(&(action, outcome)).copied().unwrap_or(0);
            ["success", "conflict", "error"]
                .map(|outcome| ([("action", action.into()), ("outcome", outcome)], count(outcome)))
        });
        out.counters("stuck_pod_releaser_actions", "Writes to release a pod.", actions)?;

        let reasons = Decline::VARIANTS.iter().filter(|_| is_ready);
        let counts = reasons
            .map(|reason| ([("reason", <&str>::from(reason))], declined.iter().filter(|one| *one == reason).count()));
        out.gauges(
            "stuck_pod_releaser_declined_pods",
            "Opted-in pods past the delay that are being left alone.",
            counts,
        )
    }
}
