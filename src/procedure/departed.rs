//! Pods that have left the API, and may not have left their node: ghosts, and those that went during a recovery.

use super::note::Note;
use super::observation::Observation;
use super::progress::Progress;
use super::proof::{Claim, is_same_machine};
use super::world::{LiveNode, World};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Departed {
    pub uid: String,
    /// Names it, with the evidence.
    pub words: String,
    /// It is a confirmed ghost, and not for its sandbox alone.
    pub needs_reboot: bool,
    /// Its kubelet was seen to end it before it went.
    pub ended_in_order: bool,
    /// It could not leave its cgroup, as far as is known.
    pub is_observable: bool,
    pub observation: Observation,
}

/// In words, the first that may still be on the node. A force delete by someone else proves nothing.
pub(super) fn unaccounted_for(node: &LiveNode, note: &Note, world: &World, progress: &Progress) -> Option<String> {
    if node.shows_a_reboot() || !is_same_machine(&note.machine, &node.identity) {
        return None;
    }
    let is_inspected = progress.reference(Claim::Inspected, node.name()).is_some();
    let doubt = |pod: &Departed| {
        let trace = note.traces.get(&pod.uid).copied().unwrap_or_default();
        if let Some(seen) = pod.observation.process(Some(&node.boot_id)) {
            return Some(format!("{}, and of which the agent has seen {seen}", pod.words));
        }
        let is_seen_gone = trace.observable && pod.observation.absence(&node.boot_id, world.now).is_some();
        let has_proof = trace.ended || note.cleared.contains(&pod.uid) || is_seen_gone || is_inspected;
        (!has_proof).then(|| pod.words.clone())
    };
    // Only the operator knows of it, or the note is from before ghosts had their UIDs in it.
    let nameless = note.ghost.clone().filter(|_| !is_inspected && note.ghost_uids().next().is_none());
    node.departed.iter().find_map(doubt).or(nameless)
}
