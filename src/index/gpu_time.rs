//! The GPU time that stuck pods have held since the program started.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::diagnosis::item::Item;

/// Each count judges every stuck pod, and is off by at most this for one that comes or goes.
const INTERVAL: Duration = Duration::from_secs(5);
/// Namespaces come and go, and their series must not pile up.
const IDLE_LIFETIME: Duration = Duration::from_hours(24);

#[derive(Debug)]
pub(super) struct GpuTime {
    /// GPU-seconds, and when they last grew.
    by_namespace: BTreeMap<String, (f64, Instant)>,
    counted: Instant,
    threshold: Duration,
}

impl GpuTime {
    pub fn new(threshold: Duration) -> Self {
        Self { by_namespace: BTreeMap::new(), counted: Instant::now(), threshold }
    }

    pub fn is_due(&self) -> bool {
        self.counted.elapsed() >= INTERVAL
    }

    /// Adds the time since the last count.
    pub fn count<'a>(&mut self, stuck: impl Iterator<Item = &'a Item>) {
        let now = Instant::now();
        let elapsed = now - std::mem::replace(&mut self.counted, now);
        for item in stuck.filter(|item| item.gpus_held() > 0) {
            let stuck_for = item.overdue_seconds.map_or(f64::MAX, |s| s as f64 + 1. - self.threshold.as_secs_f64());
            let added = item.gpus_held() as f64 * elapsed.as_secs_f64().min(stuck_for);
            let total = self.by_namespace.entry(item.pod.namespace.clone()).or_insert((0., now));
            *total = (total.0 + added, now);
        }
        self.by_namespace.retain(|_, (_, grown)| now - *grown < IDLE_LIFETIME);
    }

    pub fn seconds(&self) -> Vec<(String, f64)> {
        self.by_namespace.iter().map(|(namespace, (seconds, _))| (namespace.clone(), *seconds)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::facts::Pod;
    use crate::diagnosis::samples;

    #[tokio::test(start_paused = true)]
    async fn time_counts_from_when_a_pod_is_stuck_and_stays_for_a_day_after_it_goes() {
        let item = |namespace: &str, gpus, overdue| {
            let pod = Pod { namespace: namespace.into(), node: Some("n".into()), gpus, ..Pod::default() };
            Item { overdue_seconds: Some(overdue), ..samples::item(pod) }
        };
        let mut time = GpuTime::new(Duration::from_mins(2));
        tokio::time::advance(Duration::from_secs(10)).await;
        time.count([item("a", 8, 9000), item("a", 1, 9000), item("b", 4, 121), item("cpu", 0, 9000)].iter());
        for expected in [vec![("a".into(), 90.), ("b".into(), 8.)], vec![]] {
            tokio::time::advance(Duration::from_hours(23)).await;
            time.count([].iter());
            assert_eq!(time.seconds(), expected);
        }
    }
}
