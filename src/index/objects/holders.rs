//! Counts the pods that hold a stuck object. The view has only terminating pods, and any pod can hold one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::list::{Freshness, list};
use crate::api::objects;
use crate::api::resource::Collection;
use crate::api::wire::{Encoding, Raw};
use crate::diagnosis::objects::facts::{ObjectFacts, PodsOf};
use crate::index::view::SharedView;

const REFRESH: Duration = Duration::from_secs(10);
/// A large namespace is read less often: once in 250 s for 50,000 pods.
const REFRESH_PER_POD: Duration = Duration::from_millis(5);
/// Between any two lists.
const PAUSE: Duration = Duration::from_millis(100);
const IDLE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PodCount {
    /// `None` if none was seen and not all could be read.
    pub holding: Option<usize>,
    /// Those of them that are stuck themselves.
    pub stuck: usize,
}

impl PodCount {
    pub const NONE: Self = Self { holding: Some(0), stuck: 0 };
}

/// Never returns, and asks nothing while no object is stuck or about to be. `namespaces` is empty for all.
pub(super) async fn follow(api: Api, view: SharedView, namespaces: Vec<String>) {
    let (added, mut due) = (view.lock().objects.added.clone(), HashMap::new());
    loop {
        let Some((place, objects)) = next(&view, &mut due) else {
            _ = timeout(IDLE, added.notified()).await;
            continue;
        };
        let (counts, wait) = match count(&api, &view, &place, &namespaces, &objects).await {
            Ok((counts, read)) => (Some(counts), REFRESH.max(REFRESH_PER_POD * read)),
            Err(error) => {
                tracing::debug!("cannot tell which pods hold {}: {error}; retrying", objects[0].title());
                sleep(error.retry_after()).await;
                (None, REFRESH)
            }
        };
        for (index, object) in objects.iter().enumerate() {
            if let Some(tracked) = view.lock().objects.by_uid.get_mut(&object.uid) {
                // A failure keeps the last count, so that the cause does not flap.
                tracked.pods = Some(counts.as_ref().map(|counts| counts[index]).or(tracked.pods).unwrap_or_default());
            }
        }
        due.insert(place, Instant::now() + wait);
        sleep(PAUSE).await;
    }
}

/// The place to read now, with its objects. One with an object that was never looked at comes first.
fn next(view: &SharedView, due: &mut HashMap<PodsOf, Instant>) -> Option<(PodsOf, Vec<Arc<ObjectFacts>>)> {
    let view = view.lock();
    let soon = Timestamp::now() + REFRESH;
    let mut places: HashMap<PodsOf, (bool, Vec<Arc<ObjectFacts>>)> = HashMap::new();
    for tracked in view.objects.by_uid.values().filter(|tracked| tracked.object.is_stuck(soon, view.objects.threshold))
    {
        if let Some(place) = tracked.object.possible_holders() {
            let (has_new, objects) = places.entry(place).or_default();
            *has_new |= tracked.pods.is_none();
            objects.push(tracked.object.clone());
        }
    }
    due.retain(|place, _| places.contains_key(place));
    let timed =
        places.into_iter().map(|(place, (has_new, objects))| (due.get(&place).filter(|_| !has_new), place, objects));
    let (at, place, objects) = timed.min_by_key(|(at, ..)| *at)?;
    at.is_none_or(|at| *at <= Instant::now()).then_some((place, objects))
}

/// Also returns how many pods were read.
async fn count(
    api: &Api,
    view: &SharedView,
    place: &PodsOf,
    namespaces: &[String],
    objects: &[Arc<ObjectFacts>],
) -> Result<(Vec<PodCount>, u32), ApiError> {
    let all = objects::pods(place);
    let mut complete = all.namespace.is_some() || namespaces.is_empty();
    let part = |name: &String| Collection { namespace: Some(name.clone()), ..all.clone() };
    let parts = if complete { vec![all.clone()] } else { namespaces.iter().map(part).collect() };

    let (mut counts, mut read, now) = (vec![(0, 0); objects.len()], 0, Timestamp::now());
    let mut each = |pod: Raw| {
        read += 1;
        let Ok(pod) = objects::ties(pod) else { return complete = false };
        let is_stuck = pod.terminating && view.lock().pods.has_stuck(&pod.uid, now);
        for (_, (holding, stuck)) in objects.iter().zip(&mut counts).filter(|(object, _)| object.is_held_by(&pod)) {
            (*holding, *stuck) = (*holding + 1, *stuck + usize::from(is_stuck));
        }
    };
    for (index, part) in parts.iter().enumerate() {
        if index > 0 {
            sleep(PAUSE).await;
        }
        list(api, part, Freshness::NotOlderThan("0"), Encoding::Protobuf, &mut each).await?;
    }
    let count = |(holding, stuck)| PodCount { holding: (complete || holding > 0).then_some(holding), stuck };
    Ok((counts.into_iter().map(count).collect(), read))
}
