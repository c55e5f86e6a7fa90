//! The GPU pods that were force-deleted, and are not known to have stopped. Each keeps its node's page going.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::ghosts::Ghost;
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
pub(super) fn all<'a>(
    view: &View,
    ghosts: impl Iterator<Item = &'a Ghost>,
    left_behind: &[Item],
    now: Timestamp,
) -> Vec<Removed> {
    // Any tenant can write an event with another's UID, so that alone is no key.
    let entry = |namespace: &str, uid: &str, node: &str, pod: &str, gpus| {
        let removed = Removed { node: node.into(), namespace: namespace.into(), pod: pod.into(), gpus };
        ([namespace, uid].map(String::from), removed)
    };
    let of_item = |item: &Item| {
        let pod = &item.pod;
        item.may_hold_gpus().then(|| entry(&pod.namespace, &pod.uid, item.node_name(), &pod.name, item.gpus))
    };
    let ghosts = ghosts.filter(|one| !one.node.is_empty() && (one.gpus != Some(0) || one.unresolved_claims > 0));
    let ghosts = ghosts.map(|one| entry(&one.namespace, &one.uid, &one.node, &one.pod, one.gpus.unwrap_or(0)));

    // With no failed kill it is no ghost, and lasts as long as one would.
    let removals = view.removals.open(|name| view.node(name), now);
    let removals = removals.filter(|one| now.duration_since(one.at) < SignedDuration::from_secs(LIFETIME_SECONDS));

    let left_behind = left_behind.iter().filter_map(of_item);
    let by_uid = BTreeMap::from_iter(ghosts.chain(removals.filter_map(|one| of_item(&one.item))).chain(left_behind));
    let mut all = Vec::from_iter(by_uid.into_values());
    all.sort_unstable();
    all
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::diagnosis::facts::KillFailure;
    use crate::diagnosis::ghost::EventSubject;
    use crate::index::snapshot::Snapshot;

    #[test]
    fn an_event_with_the_uid_of_another_namespaces_pod_does_not_displace_that_pod() {
        let view = View::shared(Duration::ZERO, 10);
        for (namespace, node) in [("a", "wedged"), ("b", "other")] {
            let failure = KillFailure { second: Timestamp::now().as_second(), ..KillFailure::default() };
            let pod =
                EventSubject { namespace: namespace.into(), name: "p".into(), uid: "u".into(), node: node.into() };
            view.lock().record_kill_failure(namespace, "u", failure, Some(pod));
        }
        let nodes = Snapshot::take(&view).removed.into_iter().map(|one| one.node);
        assert_eq!(Vec::from_iter(nodes), ["other", "wedged"]);
    }
}
