//! The latest `FailedKillPod` event of each pod. Events expire after an hour, and pods stay stuck for days.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use indexmap::IndexMap;

use crate::diagnosis::facts::{KillFailure, Pod};

/// Any tenant can write events about pods that do not exist, so there is a limit beyond the terminating pods.
const MAX_UNCLAIMED: usize = 50_000;
const UNCLAIMED_LIFETIME: Duration = Duration::from_hours(1);
const PRUNE_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Debug)]
pub(super) struct KillFailures {
    /// Keyed by a hash of namespace and UID: an event cannot speak for another namespace, or be of any size.
    /// In order of arrival, like the pods.
    latest: IndexMap<u64, (KillFailure, Instant), foldhash::fast::RandomState>,
    hasher: RandomState,
    pruned: (Instant, usize),
}

impl KillFailures {
    pub fn new() -> Self {
        Self { latest: IndexMap::default(), hasher: RandomState::new(), pruned: (Instant::now(), 0) }
    }

    fn key(&self, namespace: &str, uid: &str) -> u64 {
        self.hasher.hash_one((namespace, uid))
    }

    pub fn record(&mut self, namespace: &str, uid: &str, failure: KillFailure) {
        let entry = self.latest.entry(self.key(namespace, uid)).or_insert((failure, Instant::now()));
        *entry = (entry.0.merge(failure), Instant::now());
    }

    pub fn of(&self, pod: &Pod) -> Option<KillFailure> {
        self.latest.get(&self.key(&pod.namespace, &pod.uid)).map(|(failure, _)| *failure)
    }

    /// From time to time, forgets events that belong to none of `pods` and are old or too many.
    pub fn prune<'a>(&mut self, pods: impl Iterator<Item = &'a Pod>) {
        let (at, size) = self.pruned;
        if at.elapsed() < PRUNE_INTERVAL && self.latest.len() < size + MAX_UNCLAIMED {
            return;
        }
        let claimed: HashSet<u64> = pods.map(|pod| self.key(&pod.namespace, &pod.uid)).collect();
        if self.latest.len() > MAX_UNCLAIMED {
            // The keys are random, so a flood gains nothing by coming first or last.
            self.latest.sort_unstable_keys();
        }
        let mut room = MAX_UNCLAIMED;
        self.latest.retain(|key, (_, seen)| {
            claimed.contains(key)
                || (seen.elapsed() < UNCLAIMED_LIFETIME && room.checked_sub(1).inspect(|left| room = *left).is_some())
        });
        self.pruned = (Instant::now(), self.latest.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAILURE: KillFailure = KillFailure {
        second: 10,
        revision: 1,
        sandbox: false,
        sandbox_only: false,
        previous_second: None,
        repeated: false,
    };

    fn pod() -> Pod {
        Pod { namespace: "ml".into(), uid: "u".into(), ..Pod::default() }
    }

    #[test]
    fn the_latest_event_wins_in_any_order_and_only_in_its_namespace() {
        let mut failures = KillFailures::new();
        failures.record("ml", "u", FAILURE);
        failures.record("ml", "u", KillFailure { second: 9, revision: 2, ..FAILURE });
        failures.record("other", "u", KillFailure { second: 11, revision: 3, ..FAILURE });
        assert_eq!(failures.of(&pod()), Some(KillFailure { previous_second: Some(9), repeated: true, ..FAILURE }));
    }

    #[test]
    fn a_flood_of_events_is_bounded_and_spares_terminating_pods() {
        let (mut failures, pod) = (KillFailures::new(), pod());
        failures.record("ml", "u", FAILURE);
        for n in 0..4 * MAX_UNCLAIMED {
            failures.record("flood", &n.to_string(), FAILURE);
            failures.prune([&pod].into_iter());
        }
        assert!(failures.latest.len() <= 2 * MAX_UNCLAIMED + 1);
        assert_eq!(failures.of(&pod), Some(FAILURE));
    }

    #[test]
    fn a_flood_that_came_first_does_not_shut_out_later_failures() {
        let mut failures = KillFailures::new();
        (0..MAX_UNCLAIMED).for_each(|n| failures.record("flood", &n.to_string(), FAILURE));
        let later = Vec::from_iter((0..100).map(|n| Pod { uid: n.to_string(), ..pod() }));
        later.iter().for_each(|pod| failures.record("ml", &pod.uid, FAILURE));
        failures.prune([].into_iter());
        assert_eq!(failures.latest.len(), MAX_UNCLAIMED);
        assert!(later.iter().filter_map(|pod| failures.of(pod)).count() > 80);
    }
}
