//! Collects the facts of each pod that may be a ghost, from events and from the watch of pods.

pub(super) mod lookup;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::removals::boot_id;
use crate::diagnosis::facts::{KillFailure, Lookup, Node, Pod};
use crate::diagnosis::ghost::{self, EventSubject, Facts};
use crate::diagnosis::item::Item;

/// Two of the slowest kubelet's retries: a pod's first failure can come half an hour after it left.
const MEMORY_SECONDS: i64 = 3600;
/// Any tenant can write events, and must not crowd out another's.
const MAX_PER_NAMESPACE: usize = 1000;
const MAX_ENTRIES: usize = 5000;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Ghost {
    pub namespace: String,
    pub pod: String,
    pub uid: String,
    /// Empty if the event names none.
    pub node: String,
    /// `None` if the pod was not seen to leave.
    pub gpus: Option<u32>,
    /// Claims are read only while a pod is terminating, so a force delete leaves them all unresolved.
    pub unresolved_claims: u32,
    pub kill_failed_at: Timestamp,
    pub confirmed: bool,
    pub active: bool,
    /// Its kill has failed more than once.
    pub repeated: bool,
    /// As it was when it left, if that was seen.
    #[serde(skip)]
    pub last: Option<Arc<Pod>>,
}

#[derive(Debug, Default)]
pub(super) struct Judged {
    /// Those with the most GPUs first.
    pub ghosts: Vec<Ghost>,
    /// These are ghosts if they turn out to have left the API.
    pub unchecked: Vec<Ghost>,
}

#[derive(Debug, Default)]
struct Entry {
    pod: EventSubject,
    failure: Option<KillFailure>,
    /// The node's boot at that failure.
    boot_id: Option<Arc<str>>,
    /// Only terminating pods are watched, so any other must be looked up.
    in_api: Lookup<()>,
    departure: Option<Departure>,
}

#[derive(Debug)]
struct Departure {
    /// Failures up to this second came before it.
    second: i64,
    may_be_running: bool,
    gpus: u32,
    unresolved_claims: u32,
    last: Arc<Pod>,
}

impl Entry {
    /// Without those of the node.
    fn facts(&self, had_proof: bool) -> Option<Facts<'_>> {
        let stopped = self.departure.as_ref().filter(|left| !left.may_be_running || had_proof);
        Some(Facts {
            failure: self.failure?,
            uid: &self.pod.uid,
            in_api: self.in_api,
            boot_id: self.boot_id.as_deref(),
            stopped_at: stopped.map(|left| left.second),
            ..Facts::default()
        })
    }

    /// Takes a pod that has not been looked for as gone.
    fn as_ghost(&self, node: Lookup<&Node>, had_proof: bool, now: Timestamp) -> Option<Ghost> {
        let in_api = self.in_api.found().copied().into();
        let facts = Facts { node, in_api, ..self.facts(had_proof)? };
        let status = ghost::status(&facts, now)?;
        let EventSubject { namespace, name, uid, node } = self.pod.clone();
        Some(Ghost {
            namespace,
            pod: name,
            uid,
            node,
            gpus: self.departure.as_ref().map(|left| left.gpus),
            unresolved_claims: self.departure.as_ref().map_or(0, |left| left.unresolved_claims),
            kill_failed_at: Timestamp::from_second(facts.failure.second).unwrap_or(now),
            confirmed: status.is_confirmed(),
            active: status.is_active(),
            repeated: facts.failure.repeated,
            last: self.departure.as_ref().map(|left| left.last.clone()),
        })
    }
}

/// A list also delivers old events, which may be from an earlier boot.
fn boot_at(failure: KillFailure, node: &Lookup<Arc<Node>>) -> Option<Arc<str>> {
    boot_id(node).filter(|_| node.found().is_some_and(|node| node.kept_readiness_since(failure.second)))
}

/// By namespace, then UID.
#[derive(Debug, Default)]
pub(super) struct Ghosts(BTreeMap<String, BTreeMap<String, Entry>>);

impl Ghosts {
    /// `None` if it would be new, and there is no room.
    fn entry(&mut self, namespace: &str, uid: &str) -> Option<&mut Entry> {
        let has_room = self.0.values().map(BTreeMap::len).sum::<usize>() < MAX_ENTRIES;
        if !has_room && !self.0.contains_key(namespace) {
            return None;
        }
        let entries = self.0.entry(namespace.into()).or_default();
        let fits = entries.contains_key(uid) || (has_room && entries.len() < MAX_PER_NAMESPACE);
        fits.then(|| entries.entry(uid.into()).or_default())
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.values().flat_map(BTreeMap::values)
    }

    /// For a pod that is not known to be terminating.
    pub fn kill_failed(&mut self, pod: EventSubject, failure: KillFailure, node: &Lookup<Arc<Node>>, now: Timestamp) {
        if ghost::is_in_the_future(failure, now) || !is_remembered(failure.second, now) {
            return;
        }
        let Some(entry) = self.entry(&pod.namespace, &pod.uid) else { return };
        let known = entry.failure;
        entry.failure = Some(failure.merge(known.unwrap_or(failure)));
        if known.is_some_and(|known| (known.second, known.revision) >= (failure.second, failure.revision)) {
            return;
        }
        entry.boot_id = boot_at(failure, node);
        if entry.departure.is_none() {
            entry.pod = pod;
        }
        if entry.in_api.found().is_some() {
            entry.in_api = Lookup::Unknown;
        }
    }

    /// After a restart, the events may be listed before the nodes.
    pub fn note_boots(&mut self, node: impl Fn(&str) -> Lookup<Arc<Node>>) {
        for entry in self.0.values_mut().flat_map(BTreeMap::values_mut).filter(|entry| entry.boot_id.is_none()) {
            entry.boot_id = entry.failure.and_then(|failure| boot_at(failure, &node(&entry.pod.node)));
        }
    }

    /// The pod has left. `boot_id` is from while it was terminating.
    pub fn pod_left(&mut self, item: &Item, failure: Option<KillFailure>, boot_id: Option<Arc<str>>, now: Timestamp) {
        let may_be_running = item.verdict.may_be_running;
        if failure.is_none() && !(may_be_running && item.may_hold_gpus()) {
            return;
        }
        let Some(entry) = self.entry(&item.pod.namespace, &item.pod.uid) else { return };
        let failure = failure.filter(|&failure| !ghost::is_in_the_future(failure, now));
        let (gpus, unresolved_claims) = if may_be_running { (item.gpus, item.unresolved_claims) } else { (0, 0) };
        // A failure that is already on record came first, whatever its node's clock says.
        let second = (now.as_second() - 1).max(failure.map_or(0, |failure| failure.second));
        let pod = EventSubject {
            namespace: item.pod.namespace.to_string(),
            name: item.pod.name.to_string(),
            uid: item.pod.uid.clone(),
            node: item.node_name().into(),
        };
        let departure = Some(Departure { second, may_be_running, gpus, unresolved_claims, last: item.pod.clone() });
        *entry = Entry { pod, failure, boot_id, in_api: Lookup::Missing, departure };
    }

    /// The pods that are ghosts if they turn out to have left the API.
    fn to_look_up(&self, now: Timestamp) -> impl Iterator<Item = EventSubject> {
        let matters = move |facts: Facts| ghost::status(&Facts { in_api: Lookup::Missing, ..facts }, now).is_some();
        self.entries()
            .filter(move |entry| entry.in_api == Lookup::Unknown && entry.facts(false).is_some_and(matters))
            .map(|entry| entry.pod.clone())
    }

    fn looked_up(&mut self, pod: &EventSubject, in_api: Lookup<()>) {
        if let Some(entry) = self.entry(&pod.namespace, &pod.uid).filter(|entry| entry.in_api == Lookup::Unknown) {
            entry.in_api = in_api;
        }
    }

    /// Forgets what is old, and the pods that turned out to be terminating.
    fn prune(&mut self, is_terminating: impl Fn(&str, &str) -> bool, now: Timestamp) {
        self.0.retain(|namespace, entries| {
            entries.retain(|uid, entry| {
                let failed = entry.failure.map(|failure| failure.second);
                let left = entry.departure.as_ref().map(|left| left.second);
                failed.max(left).is_some_and(|second| is_remembered(second, now)) && !is_terminating(namespace, uid)
            });
            !entries.is_empty()
        });
    }

    /// `had_proof` takes a node and a UID.
    pub fn judge(
        &self,
        node: impl Fn(&str) -> Lookup<Arc<Node>>,
        had_proof: impl Fn(&str, &str) -> bool,
        now: Timestamp,
    ) -> Judged {
        let mut judged = Judged::default();
        for entry @ Entry { pod, in_api, .. } in self.entries() {
            let list = if *in_api == Lookup::Unknown { &mut judged.unchecked } else { &mut judged.ghosts };
            list.extend(entry.as_ghost(node(&pod.node).as_deref(), had_proof(&pod.node, &pod.uid), now));
        }
        judged.ghosts.sort_by_key(|ghost| std::cmp::Reverse((ghost.gpus, ghost.unresolved_claims)));
        judged
    }
}

fn is_remembered(second: i64, now: Timestamp) -> bool {
    now.as_second() - second < MEMORY_SECONDS
}
