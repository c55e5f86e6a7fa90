//! The terminating pods that may hold GPUs, and those that were seen to leave, with all that the watch knows of each.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::pods::Tracked;
use super::view::View;
use crate::api::resource::Resource;
use crate::diagnosis::facts::{KillFailure, Lookup, Node, Surroundings};
use crate::diagnosis::item::Item;

/// Two of the slowest kubelet's retries.
const MEMORY: SignedDuration = SignedDuration::from_hours(1);
const MAX_DEPARTURES: usize = 2000;

#[derive(Clone, Debug)]
pub(crate) struct Watched {
    /// Its verdict `at` this time, which is now or when it left.
    pub item: Item,
    pub at: Timestamp,
    pub has_left: bool,
    /// The events were current then.
    pub had_events: bool,
    /// The latest, even from after it left.
    pub failure: Option<KillFailure>,
    /// These three are as in `Tracked`.
    pub boot_id: Option<String>,
    pub due: Timestamp,
    pub lingered: bool,
}

/// Oldest first.
pub(super) type Departures = VecDeque<Watched>;

impl View {
    /// From now on, [`Self::watched`] also has the pods that leave.
    pub fn remember_departures(&mut self) {
        self.departures = Some(Departures::new());
    }

    /// With each Node that has a trace of a quarantine, by name.
    pub fn quarantines(&self) -> impl Iterator<Item = (&String, &Arc<Node>)> {
        let nodes = self.nodes.entries.iter().filter_map(|(name, node)| Some((name, node.found()?)));
        nodes.filter(|(_, node)| node.quarantine.is_some())
    }

    pub fn watched(&mut self, now: Timestamp) -> Vec<Watched> {
        self.departures.iter_mut().for_each(|all| all.retain(|one| now.duration_since(one.at) < MEMORY));
        let departed = self.departures.iter().flatten().map(|one| Watched {
            failure: self.latest_kill_failure(&one.item.pod).found().copied().or(one.failure),
            ..one.clone()
        });
        self.pods.tracked().filter_map(|tracked| self.watch(tracked, now)).chain(departed).collect()
    }

    fn watch(&self, tracked: &Tracked, at: Timestamp) -> Option<Watched> {
        let Tracked { pod, boot_id, due, lingered, .. } = tracked;
        (pod.node.is_some() && (pod.gpus > 0 || !pod.claims.is_empty())).then(|| Watched {
            item: self.item(pod, at),
            at,
            has_left: false,
            had_events: self.sources.is_up(Resource::EVENTS),
            failure: self.latest_kill_failure(pod).found().copied(),
            boot_id: boot_id.clone(),
            due: *due,
            lingered: *lingered,
        })
    }

    /// An ordinary end is of no interest, unless a quarantine may be waiting for it.
    pub(super) fn record_departure(&mut self, tracked: &Tracked, boot_id: Option<String>, now: Timestamp) {
        let Some(one) = self.departures.as_ref().and_then(|_| self.watch(tracked, now)) else { return };
        let is_held = matches!(self.node(one.item.node_name()), Lookup::Found(node) if node.quarantine.is_some());
        let matters = is_held || self.pods.is_stuck(&tracked.pod, now) || !tracked.pod.has_ended_by_its_kubelet();
        let Some(all) = self.departures.as_mut().filter(|_| matters) else { return };
        all.push_back(Watched { has_left: true, boot_id, ..one });
        if all.len() > MAX_DEPARTURES {
            // One tenant's force deletes must not push out another's.
            let namespace = &tracked.pod.namespace;
            all.remove(
                all.iter()
                    .position(|one| one.item.pod.namespace == *namespace)
                    .filter(|at| *at < MAX_DEPARTURES)
                    .unwrap_or(0),
            );
        }
    }
}
