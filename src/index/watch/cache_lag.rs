//! Whether the server's watch cache has been caught lagging behind etcd.
//!
//! The two versions alone cannot tell: the cache of a quiet resource may stay at its last change while etcd moves on.
//! Only a change that etcd had, and the cache had not, is proof.
//!
//! The version asked for is the watch cache's, because a watch of a quiet resource may never reach etcd's. It is etcd's
//! while the cache is known to lag: it lacks the newest change that the exporter has seen, or lacked it at two questions of
//! the last 85 s that were at least 10 s apart.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::index::sources::MAX_LAG;

/// A healthy cache is a moment behind etcd too.
const TOLERANCE: Duration = Duration::from_secs(10);

struct Comparison {
    etcd: u64,
    cache: u64,
    /// After etcd answered, and before the cache was asked.
    at: Instant,
}

/// Versions that are not numbers cannot be ordered, and prove nothing.
#[derive(Default)]
pub(super) struct CacheLag {
    /// The version of the newest change that was listed or watched. A bookmark is none.
    newest_change: u64,
    /// Oldest first.
    recent: VecDeque<Comparison>,
}

impl CacheLag {
    pub fn saw_change(&mut self, version: &str) {
        self.newest_change = self.newest_change.max(version.parse().unwrap_or(0));
    }

    /// After a restore, the versions that were seen mean nothing.
    pub fn forget(&mut self) {
        *self = Self::default();
    }

    pub fn compare(&mut self, etcd: &str, cache: &str, at: Instant) {
        self.recent.retain(|comparison| comparison.at.elapsed() < MAX_LAG);
        if let (Ok(etcd), Ok(cache)) = (etcd.parse(), cache.parse()) {
            self.recent.push_back(Comparison { etcd, cache, at });
        }
    }

    /// Whether the cache lacks the newest change now, or lately lacked it for a while.
    pub fn is_proven(&self) -> bool {
        let lacks = |seen: &&Comparison| seen.cache < self.newest_change && self.newest_change <= seen.etcd;
        let span = self.recent.iter().find(lacks).zip(self.recent.iter().rfind(lacks));
        self.recent.back().filter(lacks).is_some() || span.is_some_and(|(first, last)| last.at - first.at >= TOLERANCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_that_the_cache_lacks_or_long_lacked_is_proof() {
        for (case, etcd_and_cache, change, expected) in [
            ("a quiet resource", [(20, 10), (30, 10), (40, 10)], 10, false),
            ("replicas whose caches were last told at different times", [(20, 10), (30, 10), (40, 15)], 10, false),
            ("a change just before a probe", [(20, 10), (30, 10), (40, 29)], 29, false),
            ("a change that came two probes late", [(20, 10), (30, 10), (40, 19)], 19, true),
            ("a change that only etcd has", [(20, 10), (30, 10), (40, 10)], 35, true),
        ] {
            let (mut lag, start) = (CacheLag::default(), Instant::now());
            for ((etcd, cache), second) in etcd_and_cache.into_iter().zip([0, 25, 50]) {
                lag.compare(&etcd.to_string(), &cache.to_string(), start + Duration::from_secs(second));
            }
            lag.saw_change(&change.to_string());
            assert_eq!(lag.is_proven(), expected, "{case}");
        }
    }
}
