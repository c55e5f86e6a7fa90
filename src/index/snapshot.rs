//! One consistent copy of the view, to be rendered without holding its lock.

use jiff::Timestamp;
use prometheus_client::metrics::histogram::Histogram;
use strum::VariantArray;

use super::sources::{Coverage, Sources};
use super::view::{Removal, SharedView};
use crate::diagnosis::classification::Classification;
use crate::diagnosis::item::Item;

/// Label text that any pod may put in a scrape. An ordinary pod needs about half.
const BYTES_PER_POD: usize = 2 << 10;
/// What all pods together may use beyond that.
const SHARED_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub taken: Timestamp,
    pub sources: Sources,
    /// Most overdue first, and at most `--max-pods`.
    pub items: Vec<Item>,
    pub omitted: usize,
    /// Never capped. Has no zero that could be false: none before the first view, and none in a partial one.
    pub totals: Vec<(Classification, usize)>,
    /// Of the pods that may be running. Never capped.
    pub gpus_held: u64,
    pub removals: Vec<Removal>,
    pub lateness: Histogram,
}

impl Snapshot {
    pub fn take(view: &SharedView) -> Self {
        let view = view.lock();
        let (taken, sources, max_pods) = (Timestamp::now(), view.sources.clone(), view.max_pods);
        let coverage = sources.coverage();
        let mut items = if coverage == Coverage::None { Vec::new() } else { view.stuck(taken) };
        let (removals, lateness) = (view.removals(taken).cloned().collect(), view.lateness.clone());
        drop(view);

        let count = |&class| (class, items.iter().filter(|item| item.verdict.classification == class).count());
        let totals = Classification::VARIANTS.iter().map(count);
        let totals = totals.filter(|(_, count)| *count > 0 || coverage == Coverage::Complete).collect();
        let gpus_held = items.iter().filter(|item| item.may_hold_gpus()).map(|item| u64::from(item.gpus)).sum();

        let total = items.len();
        cap(&mut items, max_pods);
        let omitted = total - items.len();
        items.sort_unstable_by(Item::most_overdue_first);
        Self { taken, sources, items, omitted, totals, gpus_held, removals, lateness }
    }
}

/// Keeps GPU pods that may be running first, then the most overdue. Oversized pods cannot displace ordinary ones.
fn cap(items: &mut Vec<Item>, max_pods: usize) {
    let excess = |item: &Item| {
        let pod = &item.pod;
        let on_every_series = [&*pod.namespace, &pod.name, &pod.uid, item.node_name(), &pod.iris_task_id];
        let owner = pod.owner.iter().flat_map(|owner| [&owner.kind, &owner.name]);
        let once = pod.finalizers.names().iter().chain(owner).chain([&pod.iris_task_id]);
        let bytes = 5 * on_every_series.map(str::len).iter().sum::<usize>() + once.map(String::len).sum::<usize>();
        bytes.saturating_sub(BYTES_PER_POD)
    };
    if items.len() <= max_pods && items.iter().map(excess).sum::<usize>() <= SHARED_BYTES {
        return;
    }
    items.sort_unstable_by(|a, b| b.may_hold_gpus().cmp(&a.may_hold_gpus()).then(a.most_overdue_first(b)));
    let mut room = SHARED_BYTES;
    items.retain(|item| room.checked_sub(excess(item)).inspect(|left| room = *left).is_some());
    items.truncate(max_pods);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::facts::{Evidence, Pod};

    #[test]
    fn oversized_pods_share_a_budget_and_displace_no_ordinary_pod() {
        let item = |pod: Pod| Item::new(pod.into(), &Evidence::default(), Timestamp::UNIX_EPOCH);
        let oversized = item(Pod { iris_task_id: "x".repeat(1024), gpus: 8, node: Some("n".into()), ..Pod::default() });
        let mut items = [vec![oversized; 20_000], vec![item(Pod::default()); 5000]].concat();
        cap(&mut items, 10_000);
        assert_eq!(items.iter().filter(|item| item.gpus == 0).count(), 5000);
        assert!((7000..7100).contains(&items.len()), "{}", items.len());
    }
}
