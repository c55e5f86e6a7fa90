//! The terminating objects of `--kinds`. Nothing is kept of any other.

mod holders;
mod store;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::sources::Sources;
use super::view::View;
use crate::api::objects;
use crate::diagnosis::objects::facts::ObjectFacts;
use crate::diagnosis::objects::item::ObjectItem;
use crate::diagnosis::objects::kind::ObjectKind;
pub(super) use store::ObjectStore;

/// A new object waits this long for the first look at its pods, so that its first cause is usually exact.
const FIRST_LOOK: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(crate) struct Objects {
    kinds: Vec<ObjectKind>,
    threshold: Duration,
    by_uid: HashMap<String, TrackedObject>,
    /// An object has begun to terminate.
    added: Arc<Notify>,
}

#[derive(Debug)]
struct TrackedObject {
    object: Arc<ObjectFacts>,
    added: Instant,
    /// `None` until its pods have been looked for.
    pods: Option<holders::PodCount>,
}

#[derive(Debug)]
pub(crate) struct ObjectSnapshot {
    /// Most overdue first, each with how many of the pods that hold it are stuck.
    pub items: Vec<(ObjectItem, usize)>,
    pub omitted: usize,
    /// Never capped. A kind that cannot be read has no zero.
    pub totals: Vec<(ObjectKind, usize)>,
    /// Whose view is not current.
    pub unread: Vec<ObjectKind>,
}

impl Objects {
    pub fn new(kinds: Vec<ObjectKind>, threshold: Duration) -> Self {
        Self { kinds, threshold, ..Self::default() }
    }

    fn update(&mut self, object: ObjectFacts) {
        let object = Arc::new(object);
        match self.by_uid.get_mut(&object.uid) {
            Some(tracked) => tracked.object = object,
            None => {
                let pods = object.possible_holders().is_none().then_some(holders::PodCount::NONE);
                self.by_uid.insert(object.uid.clone(), TrackedObject { object, added: Instant::now(), pods });
                self.added.notify_one();
            }
        }
    }
}

fn is_current(sources: &Sources, kind: ObjectKind) -> bool {
    let mut watches = sources.of(objects::versions(kind)[0]).filter(|source| source.watched).peekable();
    watches.peek().is_some() && watches.all(|source| source.is_up())
}

impl ObjectSnapshot {
    /// With at most `--max-pods` items.
    pub fn take(view: &View, now: Timestamp) -> Self {
        let Objects { kinds, threshold, by_uid, .. } = &view.objects;
        let stuck = || by_uid.values().filter(|tracked| tracked.object.is_stuck(now, *threshold));
        let is_served = |tracked: &&TrackedObject| tracked.pods.is_some() || tracked.added.elapsed() >= FIRST_LOOK;
        let item = |tracked: &TrackedObject| {
            let pods = tracked.pods.unwrap_or_default();
            (ObjectItem::new(tracked.object.clone(), pods.holding, now), pods.stuck)
        };
        let mut items: Vec<(ObjectItem, usize)> = stuck().filter(is_served).map(item).collect();

        let unread: Vec<ObjectKind> = kinds.iter().copied().filter(|&kind| !is_current(&view.sources, kind)).collect();
        let count = |&kind| (kind, stuck().filter(|tracked| tracked.object.kind == kind).count());
        let totals = kinds.iter().map(count).filter(|(kind, count)| *count > 0 || !unread.contains(kind)).collect();
        let omitted = items.len().saturating_sub(view.max_pods);
        // Thousands of claims must not displace the namespace that they hold.
        items.sort_unstable_by(|(a, _), (b, _)| a.object.kind.cmp(&b.object.kind).then(a.most_overdue_first(b)));
        items.truncate(view.max_pods);
        items.sort_unstable_by(|(a, _), (b, _)| a.most_overdue_first(b));
        Self { items, omitted, totals, unread }
    }
}
