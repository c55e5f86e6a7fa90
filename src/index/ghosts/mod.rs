//! Pods that have left the API, and that their kubelet still fails to kill.

pub(super) mod lookup;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::removals::{boot_id, has_rebooted};
use crate::diagnosis::facts::{KillFailure, Lookup, Node};
use crate::diagnosis::item::Item;

/// A kubelet repeats the event every 4 minutes, and its rate limit can drop every second one.
const LIFETIME_SECONDS: i64 = 600;
/// What is known of a pod outlasts a few lost events.
const MEMORY_SECONDS: i64 = 1800;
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
}

/// The pod that an event is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct EventSubject {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub node: String,
}

#[derive(Debug, Default)]
struct GhostEntry {
    name: String,
    node: String,
    failure: Option<KillFailure>,
    /// The node's boot at that failure.
    boot_id: Option<String>,
    /// Only terminating pods are watched, so for any other this must be asked.
    in_api: Lookup<()>,
    departure: Option<Departure>,
}

#[derive(Debug)]
struct Departure {
    second: i64,
    last_failure: Option<KillFailure>,
    may_be_running: bool,
    gpus: u32,
    unresolved_claims: u32,
}

/// By namespace, then UID.
#[derive(Debug, Default)]
pub(super) struct Ghosts(BTreeMap<String, BTreeMap<String, GhostEntry>>);

impl Ghosts {
    fn entry(&mut self, namespace: &str, uid: &str) -> Option<&mut GhostEntry> {
        let has_room = self.0.values().map(BTreeMap::len).sum::<usize>() < MAX_ENTRIES;
        if !has_room && !self.0.contains_key(namespace) {
            return None;
        }
        let entries = self.0.entry(namespace.into()).or_default();
        let fits = entries.contains_key(uid) || (has_room && entries.len() < MAX_PER_NAMESPACE);
        fits.then(|| entries.entry(uid.into()).or_default())
    }

    /// For a pod that is not known to be terminating.
    pub fn kill_failed(&mut self, pod: EventSubject, failure: KillFailure, node: &Lookup<Arc<Node>>, now: Timestamp) {
        if !is_recent(failure, now) {
            return;
        }
        let Some(entry) = self.entry(&pod.namespace, &pod.uid).filter(|entry| entry.failure < Some(failure)) else {
            return;
        };
        (entry.failure, entry.boot_id) = (Some(failure), boot_id(node));
        if entry.departure.is_none() {
            (entry.name, entry.node) = (pod.name, pod.node);
        }
        if entry.in_api.found().is_some() {
            entry.in_api = Lookup::Unknown;
        }
    }

    /// A watch saw the pod leave. `boot_id` is from while it was terminating.
    pub fn pod_left(&mut self, item: &Item, failure: Option<KillFailure>, boot_id: Option<String>, now: Timestamp) {
        let may_be_running = item.verdict.may_be_running;
        if failure.is_none() && !(may_be_running && item.may_hold_gpus()) {
            return;
        }
        let Some(entry) = self.entry(&item.pod.namespace, &item.pod.uid) else { return };
        let (gpus, unresolved_claims) = if may_be_running { (item.gpus, item.unresolved_claims) } else { (0, 0) };
        *entry = GhostEntry {
            name: item.pod.name.clone(),
            node: item.node_name().into(),
            failure,
            boot_id,
            in_api: Lookup::Missing,
            departure: Some(Departure {
                second: now.as_second(),
                last_failure: failure,
                may_be_running,
                gpus,
                unresolved_claims,
            }),
        };
    }

    fn all(&self) -> impl Iterator<Item = (&String, &String, &GhostEntry)> {
        self.0.iter().flat_map(|(namespace, entries)| entries.iter().map(move |(uid, entry)| (namespace, uid, entry)))
    }

    /// The pods of which it is not known whether they are in the API.
    fn open_questions(&self) -> impl Iterator<Item = EventSubject> {
        self.all().filter(|(_, _, entry)| entry.in_api == Lookup::Unknown).map(|(namespace, uid, entry)| EventSubject {
            namespace: namespace.clone(),
            name: entry.name.clone(),
            uid: uid.clone(),
            node: entry.node.clone(),
        })
    }

    fn answer(&mut self, pod: &EventSubject, in_api: Lookup<()>) {
        if let Some(entry) = self.entry(&pod.namespace, &pod.uid).filter(|entry| entry.in_api == Lookup::Unknown) {
            entry.in_api = in_api;
        }
    }

    /// Forgets what is old, and the pods that turned out to be terminating.
    fn prune(&mut self, is_terminating: impl Fn(&str, &str) -> bool, now: Timestamp) {
        self.0.retain(|namespace, entries| {
            entries.retain(|uid, entry| {
                let times = entry.failure.map(|failure| failure.second).max(entry.departure.as_ref().map(|d| d.second));
                times > Some(now.as_second() - MEMORY_SECONDS) && !is_terminating(namespace, uid)
            });
            !entries.is_empty()
        });
    }

    /// Those with the most GPUs first. `had_proof` takes a node and a UID.
    pub fn haunting(
        &self,
        node: impl Fn(&str) -> Lookup<Arc<Node>>,
        had_proof: impl Fn(&str, &str) -> bool,
        now: Timestamp,
    ) -> Vec<Ghost> {
        let ghost = |(namespace, uid, entry): (&String, &String, &GhostEntry)| {
            let failure = entry.failure.filter(|failure| is_recent(*failure, now) && entry.in_api.is_missing())?;
            let ended_since = entry.departure.as_ref().is_some_and(|left| {
                let failed_before = failure.second < left.second || Some(failure) <= left.last_failure;
                failed_before && (!left.may_be_running || had_proof(&entry.node, uid))
            });
            (!ended_since && !has_rebooted(&node(&entry.node), entry.boot_id.as_deref())).then(|| Ghost {
                namespace: namespace.clone(),
                pod: entry.name.clone(),
                uid: uid.clone(),
                node: entry.node.clone(),
                gpus: entry.departure.as_ref().map(|left| left.gpus),
                unresolved_claims: entry.departure.as_ref().map_or(0, |left| left.unresolved_claims),
                kill_failed_at: Timestamp::from_second(failure.second).unwrap_or(now),
            })
        };
        let mut ghosts: Vec<Ghost> = self.all().filter_map(ghost).collect();
        ghosts.sort_by_key(|ghost| std::cmp::Reverse((ghost.gpus, ghost.unresolved_claims)));
        ghosts
    }
}

/// An event from far in the future would never age.
fn is_recent(failure: KillFailure, now: Timestamp) -> bool {
    failure.second.abs_diff(now.as_second()) < LIFETIME_SECONDS.unsigned_abs()
}
