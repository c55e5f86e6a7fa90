//! One consistent copy of the view, to be rendered without holding its lock.

use jiff::Timestamp;
use prometheus_client::metrics::histogram::Histogram;
use strum::VariantArray;

use super::sources::{Coverage, Sources};
use super::view::{Removal, SharedView};
use crate::diagnosis::classification::Classification;
use crate::diagnosis::item::Item;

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
        let gpus_held = items.iter().filter(|item| item.may_hold_gpus()).map(|item| u64::from(item.pod.gpus)).sum();

        let omitted = items.len().saturating_sub(max_pods);
        if omitted > 0 {
            items.select_nth_unstable_by(max_pods, |a, b| {
                b.may_hold_gpus().cmp(&a.may_hold_gpus()).then(a.most_overdue_first(b))
            });
            items.truncate(max_pods);
        }
        items.sort_unstable_by(Item::most_overdue_first);
        Self { taken, sources, items, omitted, totals, gpus_held, removals, lateness }
    }
}
