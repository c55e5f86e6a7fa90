//! The GPU pods that were force-deleted, and are not known to have stopped. Each keeps its node's page going.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::view::View;
use crate::diagnosis::facts::Surroundings;
use crate::diagnosis::ghost::LIFETIME_SECONDS;
use crate::diagnosis::item::Item;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Removed {
    pub node: String,
    pub namespace: String,
    pub pod: String,
    /// 0 if they are not known.
    pub gpus: u32,
}

/// By node and namespace. It includes what is about to be a ghost, a removal or a stuck pod, so that it has no gap.
pub(super) fn all(view: &View, now: Timestamp) -> Vec<Removed> {
    let removed = |node: &str, namespace: &str, pod: &str, gpus| Removed {
        node: node.into(),
        namespace: namespace.into(),
        pod: pod.into(),
        gpus,
    };
    let of_item = |item: &Item| {
        let found = || removed(item.node_name(), &item.pod.namespace, &item.pod.name, item.gpus);
        item.may_hold_gpus().then(|| (item.pod.uid.clone(), found()))
    };
    let ghosts =
        view.ghosts.list_with_unchecked(|name| view.node(name), |node, uid| view.removals.had_proof(node, uid), now);
    let ghosts =
        ghosts.into_iter().filter(|one| !one.node.is_empty() && (one.gpus != Some(0) || one.unresolved_claims > 0));
    let ghosts = ghosts.map(|one| (one.uid, removed(&one.node, &one.namespace, &one.pod, one.gpus.unwrap_or(0))));

    // With no failed kill it is no ghost, and lasts as long as one would.
    let removals = view.removals.open(|name| view.node(name), now);
    let removals = removals.filter(|one| now.duration_since(one.at) < SignedDuration::from_secs(LIFETIME_SECONDS));

    // A force delete moved the deadline of these, and only a program that saw it knows the old one.
    let left_behind = view.pods.all().filter(|pod| !pod.node_lock_holds() && !view.pods.is_stuck(pod, now));
    let left_behind = left_behind.filter_map(|pod| of_item(&view.item(pod, now)));

    let by_uid = BTreeMap::from_iter(ghosts.chain(removals.filter_map(|one| of_item(&one.item))).chain(left_behind));
    let mut all = Vec::from_iter(by_uid.into_values());
    all.sort_unstable();
    all
}
