//! One consistent copy of the view, to be rendered without holding its lock.

use std::sync::Arc;

use jiff::Timestamp;
use prometheus_client::metrics::histogram::Histogram;
use strum::VariantArray;

use super::ghosts::{Ghost, Judged};
use super::gpu_time::GpuTime;
use super::objects::ObjectSnapshot;
use super::outages::Outages;
use super::removals::Removal;
use super::removed::{self, Removed};
use super::sources::{Coverage, Sources};
use super::view::{SharedView, View};
use crate::diagnosis::classification::Classification;
use crate::diagnosis::facts::LastRecovery;
use crate::diagnosis::item::Item;

/// Label text that any pod may put in a scrape. An ordinary pod needs about half.
const BYTES_PER_POD: usize = 2 << 10;
/// What all pods together may use beyond that.
const SHARED_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub taken: Timestamp,
    pub sources: Sources,
    /// In no order.
    pub items: Vec<Item>,
    pub omitted: usize,
    /// Never capped. Has no zero that could be false: none before the first view, and none in a partial one.
    pub totals: Vec<(Classification, usize)>,
    /// Never capped.
    pub gpus_held: u64,
    pub gpu_time: Arc<GpuTime>,
    pub outages: Outages,
    pub removed: Vec<Removed>,
    pub has_a_drill: bool,
    pub removals: Vec<Removal>,
    pub ghosts: Vec<Ghost>,
    /// Oldest first.
    pub recoveries: Vec<OpenRecovery>,
    /// Each node that is held, and that in words, by name.
    pub quarantines: Vec<(String, String)>,
    /// By node, in order.
    pub last_recoveries: Vec<(String, LastRecovery)>,
    pub objects: ObjectSnapshot,
    pub lateness: Histogram,
}

/// A Node that carries the note of a recovery.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OpenRecovery {
    /// The epoch if the note does not say.
    pub started_at: Timestamp,
    pub node: String,
}

impl Snapshot {
    pub fn most_overdue_first(mut self) -> Self {
        self.items.sort_unstable_by(Item::most_overdue_first);
        self
    }

    /// With at most `--max-pods` items.
    pub fn take(view: &SharedView) -> Self {
        let (mut snapshot, max_pods) = (Self::take_all(view), view.lock().max_pods);
        let total = snapshot.items.len();
        cap(&mut snapshot.items, max_pods);
        Self { omitted: total - snapshot.items.len(), ..snapshot }
    }

    pub fn take_all(view: &SharedView) -> Self {
        let mut view = view.lock();
        let (taken, sources) = (Timestamp::now(), view.sources.clone());
        let coverage = sources.coverage();
        let (stuck, left_behind) = view.judge(taken);
        let items = if coverage == Coverage::None { Vec::new() } else { stuck };
        if sources.is_ready() {
            view.note_outages(&items);
        }
        let (gpu_time, outages, lateness) = (view.gpu_time.clone(), view.outages.clone(), view.lateness.clone());
        let (removals, recoveries) = (view.removals(taken), open_recoveries(&view));
        let Judged { ghosts, unchecked } = view.ghosts(taken);
        let removed = removed::all(&view, ghosts.iter().chain(&unchecked), &left_behind, taken);
        let (objects, last_recoveries) = (ObjectSnapshot::take(&view, taken), last_recoveries(&view));
        let held =
            view.quarantines().filter_map(|(name, node)| Some((name.into(), node.quarantine.as_ref()?.on(name)?)));
        let (mut quarantines, has_a_drill) = (Vec::from_iter(held), !view.drills.is_empty());
        drop(view);
        quarantines.sort_unstable();

        let count = |&class| (class, items.iter().filter(|item| item.verdict.classification == class).count());
        let totals = Classification::VARIANTS.iter().map(count);
        let totals = totals.filter(|(_, count)| *count > 0 || coverage == Coverage::Complete).collect();
        let gpus_held = items.iter().map(Item::gpus_held).sum();
        Self {
            taken,
            sources,
            items,
            omitted: 0,
            totals,
            gpus_held,
            gpu_time,
            outages,
            removed,
            has_a_drill,
            removals,
            ghosts,
            recoveries,
            quarantines,
            last_recoveries,
            objects,
            lateness,
        }
    }
}

/// From what was last read of the nodes, however old: a note does not go by itself.
fn open_recoveries(view: &View) -> Vec<OpenRecovery> {
    let open = view.nodes.entries.iter().filter_map(|(name, node)| {
        let started_at = Timestamp::from_second(node.found()?.recovery_started?).ok()?;
        Some(OpenRecovery { started_at, node: name.to_string() })
    });
    let mut open = Vec::from_iter(open);
    open.sort_unstable();
    open
}

fn last_recoveries(view: &View) -> Vec<(String, LastRecovery)> {
    let last =
        view.nodes.entries.iter().filter_map(|(name, node)| Some((name, node.found()?.last_recovery.as_deref()?)));
    let mut last = Vec::from_iter(last.map(|(name, recovery)| (name.to_string(), *recovery)));
    last.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    last
}

/// Keeps the pods that hold GPUs first, then the most overdue. Oversized pods cannot displace ordinary ones.
fn cap(items: &mut Vec<Item>, max_pods: usize) {
    let excess = |item: &Item| item.label_bytes.saturating_sub(BYTES_PER_POD);
    let rank = |a: &Item, b: &Item| b.may_hold_gpus().cmp(&a.may_hold_gpus()).then_with(|| a.most_overdue_first(b));
    if items.iter().map(excess).sum::<usize>() > SHARED_BYTES {
        items.sort_unstable_by(rank);
        let mut room = SHARED_BYTES;
        items.retain(|item| room.checked_sub(excess(item)).inspect(|left| room = *left).is_some());
    }
    if items.len() > max_pods {
        let first_omitted = Item::clone(Vec::from_iter(&*items).select_nth_unstable_by(max_pods, |a, b| rank(a, b)).1);
        items.retain(|item| rank(item, &first_omitted).is_lt());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::facts::Pod;
    use crate::diagnosis::samples::item;
    use crate::diagnosis::workload::task::{self, Task};

    #[test]
    fn oversized_pods_share_a_budget_and_displace_no_ordinary_pod() {
        let task = Some(Task { scheduler: task::scheduler_of("/u/j/0").unwrap(), id: "x".repeat(1024).into() });
        let oversized = item(Pod { task, gpus: 8, node: Some("n".into()), ..Pod::default() });
        let mut items = [vec![oversized; 20_000], vec![item(Pod::default()); 5000]].concat();
        cap(&mut items, 10_000);
        assert_eq!(items.iter().filter(|item| item.gpus == 0).count(), 5000);
        assert!((6600..6700).contains(&items.len()), "{}", items.len());
    }
}
