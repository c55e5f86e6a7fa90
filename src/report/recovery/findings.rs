//! The evidence about one pod that is too costly to read before every move.

use crate::api::wire::model;
use crate::diagnosis::facts::{Evidence, Pod};
use crate::report::{Cluster, events, suspects, webhooks};
use crate::snapshot::Snapshot;

/// Of the dependents, and of what could not be read, this many are named.
const MAX_NAMED: usize = 3;

/// The first suspect that has a repair, or what could not be read and might have shown one.
pub(super) fn repair(cluster: Cluster, object: &model::Pod, pod: &Pod, evidence: &Evidence) -> Option<String> {
    let snapshot = cluster.snapshot;
    let read = || (events::of(snapshot, object), webhooks::matching(snapshot, object).unwrap_or_default());
    let ((events, webhooks), unseen) = snapshot.with_unseen(read);
    let known = suspects::Known { object, pod, evidence, events: &events, webhooks: &webhooks };
    let found = suspects::without_details(known).into_iter().find(|suspect| suspect.has_a_repair());
    let unread = || {
        let what = Some(unseen.join("; ")).filter(|what| !what.is_empty() && !snapshot.is_excerpt())?;
        Some(format!("It may only need a repair, which cannot be told without {what}. Make that readable."))
    };
    found.map(|suspect| format!("{} {}", suspect.evidence, suspect.advice)).or_else(unread)
}

/// The objects that name the pod as an owner, or why they cannot be known. `None` if there are none.
pub(super) fn dependents(snapshot: &Snapshot, pod: &Pod) -> Option<String> {
    if snapshot.is_excerpt() {
        return Some("the files cannot show that it has none".into());
    }
    let content = snapshot.content(Some(&pod.namespace));
    let owned = content.resources.iter().flat_map(|listed| {
        let owned = listed.metadata().filter(|object| object.owners.iter().any(|owner| owner.uid == pod.uid));
        owned.map(|object| format!("{} {}", listed.served.kind, object.name))
    });
    let owned = Vec::from_iter(owned.take(MAX_NAMED));
    let unread = Vec::from_iter(content.gaps.into_iter().take(MAX_NAMED));
    match (owned.is_empty(), unread.is_empty()) {
        (false, _) => Some(format!("it owns {}", owned.join(", "))),
        (true, false) => Some(format!("they cannot all be read ({})", unread.join("; "))),
        (true, true) => None,
    }
}
