//! The stuck pods of a scrape, each with what is worked out only when the pod or its verdict changes.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::RandomState;
use indexmap::IndexMap;

use super::text_format::Labels;
use crate::diagnosis::classification::Classification;
use crate::diagnosis::item::Item;
use crate::index::outages::{Availability, Outages};

/// The kind of workload under which a team's pods in an outage are counted as one.
const IN_AN_OUTAGE: &str = "NodeOutage";

/// What one series stands for.
#[derive(Clone, Copy)]
pub(super) enum Group {
    Pod,
    Node,
    Workload,
    Kind,
    Outage,
}

pub(super) struct Entry {
    pub item: Item,
    pub node: Availability,
    /// Of all that its series may depend on, but for the time.
    pub fingerprint: u64,
    pub identity: Labels,
    /// For each `Group` that it has, a hash of which it is.
    groups: [Option<u16>; 5],
    is_current: bool,
}

#[derive(Default)]
pub(super) struct Entries {
    by_fingerprint: IndexMap<u64, Entry, RandomState>,
    /// The sum of theirs.
    pub fingerprint: u64,
}

pub(super) fn identity(item: &Item) -> [(&'static str, &str); 6] {
    [
        ("namespace", &item.pod.namespace),
        ("pod", &item.pod.name),
        ("uid", &item.pod.uid),
        ("node", item.node_name()),
        ("classification", item.verdict.classification.into()),
        ("iris_task_id", item.iris_task_id()),
    ]
}

impl Entries {
    /// A pod is known by its address, since a change makes a new one. No address has come back for another pod, because
    /// `items` were made while the last entries were alive.
    pub fn replace(&mut self, items: Vec<Item>, outages: &Outages) {
        let hasher = self.by_fingerprint.hasher().clone();
        for item in items {
            let (verdict, zone) = (item.verdict, item.node.as_ref().map(|node| &node.zone));
            let node = outages.of(item.node_name());
            let states = [
                verdict.cause as u8,
                verdict.may_be_running.into(),
                verdict.node_state.map_or(9, |one| one as u8),
                node as u8,
            ];
            let fingerprint =
                hasher.hash_one((Arc::as_ptr(&item.pod), states, [item.gpus, item.unresolved_claims], zone));
            match self.by_fingerprint.get_mut(&fingerprint) {
                Some(known) => (known.item, known.is_current) = (item, true),
                None => _ = self.by_fingerprint.insert(fingerprint, Entry::new(item, node, fingerprint, &hasher)),
            }
        }
        self.by_fingerprint.retain(|_, entry| std::mem::take(&mut entry.is_current));
        self.by_fingerprint.shrink_to(2 * self.by_fingerprint.len());
        self.fingerprint = self.by_fingerprint.keys().fold(0, |sum, one| one.wrapping_add(sum));
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.by_fingerprint.values()
    }
}

impl Entry {
    fn new(item: Item, node: Availability, fingerprint: u64, hasher: &RandomState) -> Self {
        let entry = Self {
            identity: Labels::new(identity(&item)),
            item,
            node,
            fingerprint,
            groups: [None; 5],
            is_current: true,
        };
        let groups = [
            Some(hasher.hash_one(&entry.item.pod.uid)),
            entry.node_group().map(|key| hasher.hash_one(key)),
            entry.workload_group().map(|key| hasher.hash_one(key)),
            entry.kind_group().map(|key| hasher.hash_one(key)),
            (node == Availability::Outage).then_some(0),
        ];
        Self { groups: groups.map(|hash| Some(hash? as u16)), ..entry }
    }

    pub fn most_overdue_first(a: &&Self, b: &&Self) -> Ordering {
        a.item.most_overdue_first(&b.item)
    }

    /// Equal for the pods of one group.
    pub fn hash_of(&self, group: Group) -> Option<usize> {
        self.groups[group as usize].map(Into::into)
    }

    /// By namespace too, since one of `--namespaces` may be blind alone.
    pub fn node_group(&self) -> Option<[&str; 2]> {
        self.item.may_hold_gpus().then(|| [self.item.node_name(), &self.item.pod.namespace])
    }

    pub fn workload_group(&self) -> Option<([&str; 4], &[String])> {
        let (pod, workload) = (&*self.item.pod, &self.item.pod.workload);
        let (kind, name) =
            if self.node == Availability::Outage { (IN_AN_OUTAGE, "") } else { (&*workload.kind, &*workload.name) };
        self.item.may_hold_gpus().then_some(([&pod.namespace, kind, name, &workload.queue], &pod.labels))
    }

    /// Only a pod with GPUs keeps its node, since that node's page may cover it.
    pub fn kind_group(&self) -> Option<([&str; 3], &[String])> {
        let (item, classification) = (&self.item, self.item.verdict.classification);
        let node = if item.may_hold_gpus() { item.node_name() } else { "" };
        let is_counted = self.node != Availability::Outage || classification == Classification::InvalidTimestamp;
        is_counted.then(|| ([&*item.pod.namespace, classification.into(), node], item.pod.finalizers.names()))
    }
}
