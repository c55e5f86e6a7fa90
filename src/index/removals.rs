//! Stuck pods that left the API while they may have been running, and without proof that they had stopped.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::diagnosis::facts::{Lookup, Node, Pod};
use crate::diagnosis::item::Item;

const LIFETIME: SignedDuration = SignedDuration::from_hours(1);
const MAX_REMOVALS: usize = 2000;
/// The watch of nodes may deliver a recovery's proof after the watch of pods has delivered the removal.
const PROOF_DELAY: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Removal {
    #[serde(flatten)]
    pub item: Item,
    #[serde(rename = "removed_at")]
    pub at: Timestamp,
    #[serde(skip)]
    boot_id: Option<Arc<str>>,
}

#[derive(Debug)]
pub(super) struct Removals {
    /// Oldest first.
    kept: VecDeque<Removal>,
    limit: usize,
    /// Node and UID of each pod for which `recover` had proof, and when its note last said so. Only a Node's note is
    /// believed, since a tenant can write to a pod.
    proven: HashMap<(String, String), Timestamp>,
}

impl Removals {
    pub fn new(max_pods: usize) -> Self {
        Self { kept: VecDeque::new(), limit: max_pods.min(MAX_REMOVALS), proven: HashMap::new() }
    }

    pub fn record(&mut self, item: Item, boot_id: Option<Arc<str>>, now: Timestamp) {
        if self.had_proof(item.node_name(), &item.pod.uid) {
            return;
        }
        self.kept.push_back(Removal { item, at: now, boot_id });
        if self.kept.len() > self.limit {
            let without_gpus = self.kept.iter().position(|removal| !removal.item.may_hold_gpus());
            self.kept.remove(without_gpus.unwrap_or(0));
        }
    }

    /// Outlasts the note, which may be gone before the watch of pods delivers the removal.
    pub fn record_proof(&mut self, node: &str, uid: &str, now: Timestamp) {
        self.proven.insert((node.into(), uid.into()), now);
        self.kept.retain(|removal| (removal.item.node_name(), &*removal.item.pod.uid) != (node, uid));
    }

    pub fn had_proof(&self, node: &str, uid: &str) -> bool {
        self.proven.contains_key(&(node.into(), uid.into()))
    }

    /// Also those that are not shown.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.kept.iter().map(|removal| &removal.item.pod)
    }

    /// Nothing can be scheduled onto a Node that is gone. If it returns in the same boot, so does its removal.
    pub fn open(&self, node: impl Fn(&str) -> Lookup<Arc<Node>>, now: Timestamp) -> impl Iterator<Item = &Removal> {
        self.kept.iter().filter(move |removal| {
            let node = node(removal.item.node_name());
            !removal.is_over(&node, now) && !node.is_missing()
        })
    }

    /// Without those whose proof may be on its way.
    pub fn unconfirmed(&self, node: impl Fn(&str) -> Lookup<Arc<Node>>, now: Timestamp) -> Vec<Removal> {
        let awaits_proof = |removal: &Removal| {
            let in_recovery = node(removal.item.node_name()).found().is_some_and(|one| one.recovery_started.is_some());
            in_recovery && now.duration_since(removal.at) < PROOF_DELAY
        };
        self.open(&node, now).filter(|removal| !awaits_proof(removal)).cloned().collect()
    }

    pub fn tick(&mut self, node: impl Fn(&str) -> Lookup<Arc<Node>>, now: Timestamp) {
        self.proven.retain(|_, seen| now.duration_since(*seen) < LIFETIME);
        self.kept.retain_mut(|removal| {
            let node = node(removal.item.node_name());
            removal.boot_id = removal.boot_id.take().or_else(|| boot_id(&node));
            !removal.is_over(&node, now)
        });
    }
}

impl Removal {
    fn is_over(&self, node: &Lookup<Arc<Node>>, now: Timestamp) -> bool {
        let machine_is_lost = node.is_missing() && self.boot_id.is_none();
        let same_boot = node.found().and_then(|node| node.is_in_boot(self.boot_id.as_ref()?));
        let has_proof =
            node.found().is_some_and(|node| node.is_fenced() || node.proven_gone_at(&self.item.pod.uid).is_some());
        machine_is_lost || has_proof || same_boot == Some(false) || now.duration_since(self.at) >= LIFETIME
    }
}

pub(super) fn boot_id(node: &Lookup<Arc<Node>>) -> Option<Arc<str>> {
    node.found().map(|node| node.boot_id.clone()).filter(|id| !id.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::error::ApiError;
    use crate::api::resource::Resource;
    use crate::diagnosis::samples::{at, item};
    use crate::index::view::View;

    fn remove(removals: &mut Removals, uid: &str, gpus: u32) {
        let pod = Pod { uid: uid.into(), gpus, node: Some("n".into()), ..Pod::default() };
        removals.record(item(pod), Some("boot".into()), at(100));
    }

    fn shown(removals: &Removals, node: Lookup<Node>, second: i64) -> Vec<String> {
        let shown = removals.unconfirmed(|_| node.map(|node| node.clone().into()), at(second));
        shown.iter().map(|removal| removal.item.pod.uid.clone()).collect()
    }

    #[test]
    fn an_unconfirmed_removal_is_kept_for_an_hour() {
        let mut removals = Removals::new(10);
        remove(&mut removals, "a", 8);
        assert_eq!([3699, 3700].map(|second| shown(&removals, Lookup::Unknown, second).len()), [1, 0]);
    }

    #[test]
    fn unconfirmed_removals_are_capped_and_those_with_gpus_stay() {
        let mut removals = Removals::new(2);
        for (uid, gpus) in [("a", 8), ("b", 0), ("c", 0), ("d", 0)] {
            remove(&mut removals, uid, gpus);
        }
        assert_eq!(shown(&removals, Lookup::Unknown, 100), ["a", "d"]);
    }

    #[test]
    fn proof_from_the_pods_own_node_confirms_its_removal_in_either_order() {
        let in_recovery = || Lookup::Found(Node { recovery_started: Some(0), ..Node::default() });
        let mut removals = Removals::new(10);
        removals.record_proof("n", "proof-first", at(99));
        removals.record_proof("other", "unproven", at(99));
        ["proof-first", "proof-later", "unproven"].iter().for_each(|uid| remove(&mut removals, uid, 8));
        assert_eq!(shown(&removals, in_recovery(), 101), [""; 0]);
        removals.record_proof("n", "proof-later", at(102));
        assert_eq!(shown(&removals, in_recovery(), 110), ["unproven"]);
    }

    #[test]
    fn a_removal_on_a_deleted_node_stays_hidden_while_nodes_briefly_fail() {
        let view = View::shared(std::time::Duration::ZERO, 10);
        let view = &mut *view.lock();
        let nodes = view.sources.add(Resource::NODES.within(None));
        view.sources.answered(nodes);
        view.nodes.complete = true;
        remove(&mut view.removals, "a", 8);
        view.tick(at(101));
        view.sources.failed(nodes, &ApiError::Behind);
        view.tick(at(102));
        assert_eq!((view.removals.kept.len(), view.removals(at(102)).len()), (1, 0));
    }

    #[test]
    fn a_removal_returns_with_a_node_that_was_deleted_but_not_rebooted() {
        let mut removals = Removals::new(10);
        remove(&mut removals, "a", 8);
        removals.tick(|_| Lookup::Missing, at(101));
        let booted = |id: &str| Lookup::Found(Node { boot_id: id.into(), ..Node::default() });
        let nodes = [Lookup::Missing, booted("boot"), booted("later")];
        assert_eq!(nodes.map(|node| shown(&removals, node, 102).len()), [0, 1, 0]);
    }
}
