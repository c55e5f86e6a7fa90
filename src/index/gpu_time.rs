//! The GPU time that stuck pods and ghosts have held since the program started.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::diagnosis::facts::Pod;

/// Each count judges every stuck pod, and is off by at most this for one that comes or goes.
const INTERVAL: Duration = Duration::from_secs(5);
/// Namespaces, nodes and workloads come and go, and their series must not pile up.
const IDLE_LIFETIME: Duration = Duration::from_hours(24);
/// Any further workload counts under its namespace, with no name.
const MAX_WORKLOADS: usize = 1000;

pub(super) struct Holder<'a> {
    pub pod: &'a Pod,
    pub gpus: u64,
    /// For how long it has been stuck. `None` for a ghost, or if that is not known.
    pub seconds: Option<f64>,
    pub is_a_ghost: bool,
}

/// GPU-seconds by the values of their labels, and when they last grew.
pub(crate) type Totals<const LABELS: usize> = BTreeMap<[Box<str>; LABELS], (f64, Instant)>;

#[derive(Clone, Debug)]
pub(crate) struct GpuTime {
    /// Without ghosts.
    pub by_namespace: Totals<1>,
    pub by_node: Totals<1>,
    /// By namespace, kind and name.
    pub by_workload: Totals<3>,
    counted: Instant,
}

impl GpuTime {
    pub(super) fn new() -> Self {
        let (by_namespace, by_node, by_workload) = Default::default();
        Self { by_namespace, by_node, by_workload, counted: Instant::now() }
    }

    pub(super) fn is_due(&self) -> bool {
        self.counted.elapsed() >= INTERVAL
    }

    /// Adds the time since the last count.
    pub(super) fn count<'a>(&mut self, holders: impl Iterator<Item = Holder<'a>>) {
        let now = Instant::now();
        let elapsed = (now - std::mem::replace(&mut self.counted, now)).as_secs_f64();
        for Holder { pod, gpus, seconds, is_a_ghost } in holders.filter(|holder| holder.gpus > 0) {
            let added = gpus as f64 * elapsed.min(seconds.unwrap_or(elapsed));
            let mut workload = [&*pod.namespace, &pod.workload.kind, &pod.workload.name].map(Box::from);
            if self.by_workload.len() >= MAX_WORKLOADS && !self.by_workload.contains_key(&workload) {
                workload[1..].fill(Box::default());
            }
            add(&mut self.by_workload, workload, added, now);
            add(&mut self.by_node, [pod.node.as_deref().unwrap_or_default().into()], added, now);
            if !is_a_ghost {
                add(&mut self.by_namespace, [pod.namespace.as_str().into()], added, now);
            }
        }
        let is_live = |(_, grown): &(f64, Instant)| now - *grown < IDLE_LIFETIME;
        self.by_namespace.retain(|_, total| is_live(total));
        self.by_node.retain(|_, total| is_live(total));
        self.by_workload.retain(|_, total| is_live(total));
    }
}

fn add<const LABELS: usize>(totals: &mut Totals<LABELS>, key: [Box<str>; LABELS], seconds: f64, now: Instant) {
    let total = totals.entry(key).or_insert((0., now));
    *total = (total.0 + seconds, now);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown<const LABELS: usize>(totals: &Totals<LABELS>) -> String {
        Vec::from_iter(totals.iter().map(|(key, (seconds, _))| format!("{} {seconds}", key.concat()))).join(", ")
    }

    #[tokio::test(start_paused = true)]
    async fn time_counts_from_when_a_pod_is_stuck_and_stays_for_a_day_after_it_goes() {
        let pod = |namespace: &str| Pod { namespace: namespace.into(), node: Some("n".into()), ..Pod::default() };
        let (pods, mut time) = (["a", "a", "b", "cpu", "ghost"].map(pod), GpuTime::new());
        tokio::time::advance(Duration::from_secs(10)).await;
        let holders = pods.iter().zip([(8, Some(9000.)), (1, Some(9000.)), (4, Some(2.)), (0, Some(9000.)), (2, None)]);
        time.count(holders.map(|(pod, (gpus, seconds))| Holder { pod, gpus, seconds, is_a_ghost: seconds.is_none() }));
        for expected in [["a 90, b 8", "n 118", "a 90, b 8, ghost 20"], [""; 3]] {
            tokio::time::advance(Duration::from_hours(23)).await;
            time.count([].into_iter());
            assert_eq!([shown(&time.by_namespace), shown(&time.by_node), shown(&time.by_workload)], expected);
        }
    }
}
