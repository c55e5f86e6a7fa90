//! The terminating pods that may hold GPUs, and those that were seen to leave, with all that the watch knows of each.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

pub(crate) use super::pods::Release;
use super::pods::Tracked;
use super::view::View;
use crate::api::resource::Resource;
use crate::diagnosis::facts::{KillFailure, Node, Surroundings};
use crate::diagnosis::item::Item;

/// Two of the slowest kubelet's retries.
const MEMORY_SECONDS: i64 = 3600;
const MAX_DEPARTURES: usize = 2000;

#[derive(Clone, Debug)]
pub(crate) struct Watched {
    /// Its verdict `at` this time, which is now or when it left.
    pub item: Item,
    pub at: Timestamp,
    pub has_left: bool,
    /// It was in its node's quarantine when it left.
    pub left_held: bool,
    /// The events were current then.
    pub had_events: bool,
    /// The latest, even from after it left.
    pub failure: Option<KillFailure>,
    /// These three are as in `Tracked`.
    pub boot_id: Option<Arc<str>>,
    pub due: Timestamp,
    pub release: Release,
}

/// Oldest first.
pub(super) type Departures = VecDeque<Watched>;

impl View {
    /// From now on, [`Self::watched`] also has the pods that leave.
    pub fn remember_departures(&mut self) {
        self.departures = Some(Departures::new());
    }

    /// With each Node that has a trace of a quarantine, by name.
    pub fn quarantines(&self) -> impl Iterator<Item = (&str, &Arc<Node>)> {
        let nodes = self.nodes.entries.iter().filter_map(|(name, node)| Some((&**name, node.found()?)));
        nodes.filter(|(_, node)| node.quarantine.is_some())
    }

    pub fn watched(&mut self, now: Timestamp) -> Vec<Watched> {
        let mut departed = self.departures.take().unwrap_or_default();
        departed.retain_mut(|one| {
            one.failure = self.latest_kill_failure(&one.item.pod).found().copied().or(one.failure);
            now.as_second() - one.at.as_second().max(one.failure.map_or(0, |last| last.second)) < MEMORY_SECONDS
        });
        let all = self
            .pods
            .tracked()
            .filter_map(|tracked| self.watch(tracked, now))
            .chain(departed.iter().cloned())
            .collect();
        self.departures = Some(departed);
        all
    }

    fn watch(&self, tracked: &Tracked, at: Timestamp) -> Option<Watched> {
        let Tracked { pod, boot_id, due, release, .. } = tracked;
        (pod.node.is_some() && (pod.gpus > 0 || !pod.claims.is_empty())).then(|| Watched {
            item: self.item(pod, at),
            at,
            has_left: false,
            left_held: false,
            had_events: self.sources.is_up(Resource::EVENTS),
            failure: self.latest_kill_failure(pod).found().copied(),
            boot_id: boot_id.clone(),
            due: *due,
            release: *release,
        })
    }

    /// An ordinary end is of no interest, unless a quarantine may be waiting for it.
    pub(super) fn record_departure(&mut self, tracked: &Tracked, boot_id: Option<Arc<str>>, now: Timestamp) {
        let Some(one) = self.departures.as_ref().and_then(|_| self.watch(tracked, now)) else { return };
        let node = self.node(one.item.node_name());
        let left_held =
            node.found().is_some_and(|node| node.quarantined_pods().any(|held| held.uid == tracked.pod.uid));
        let matters = left_held || self.pods.is_stuck(&tracked.pod, now) || !tracked.pod.has_ended_by_its_kubelet();
        let Some(all) = self.departures.as_mut().filter(|_| matters) else { return };
        all.push_back(Watched { has_left: true, left_held, boot_id, ..one });
        if all.len() > MAX_DEPARTURES {
            drop_one_of_the_most(all);
        }
    }
}

/// One tenant's force deletes must not push out another's.
fn drop_one_of_the_most(all: &mut Departures) {
    let mut by_namespace = HashMap::<&str, (usize, usize)>::new();
    for (index, one) in all.iter().enumerate() {
        by_namespace.entry(&one.item.pod.namespace).or_insert((0, index)).0 += 1;
    }
    let (_, oldest) = by_namespace.into_values().max().unwrap_or_default();
    all.remove(oldest);
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::diagnosis::facts::Pod;
    use crate::diagnosis::samples::at;

    fn force_delete(view: &mut View, namespace: &str, uid: &str, now: Timestamp) {
        let pod =
            Pod { namespace: namespace.into(), uid: uid.into(), node: Some("n".into()), gpus: 8, ..Pod::default() };
        view.pod_deleted(uid, Some(pod.into()), now);
    }

    #[test]
    fn a_departure_outlasts_another_tenants_flood_and_an_hour_while_its_kills_fail() {
        let (view, now) = (View::shared(Duration::ZERO, 0), Timestamp::now());
        let view = &mut *view.lock();
        view.remember_departures();
        (0..MAX_DEPARTURES).for_each(|uid| force_delete(view, "flood", &uid.to_string(), at(0)));
        ["a", "b", "c"].iter().for_each(|uid| force_delete(view, "ml", uid, at(0)));
        let of_ml = view.watched(at(1)).iter().filter(|one| one.item.pod.namespace == "ml").count();
        assert_eq!((of_ml, view.watched(at(1)).len()), (3, MAX_DEPARTURES));

        for (uid, second) in [("a", now.as_second()), ("b", now.as_second() + 86400)] {
            view.record_kill_failure("ml", uid, KillFailure { second, ..KillFailure::default() }, None);
        }
        assert_eq!(Vec::from_iter(view.watched(now).iter().map(|one| one.item.pod.uid.clone())), ["a"]);
    }
}
