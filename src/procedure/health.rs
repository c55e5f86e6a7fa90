//! Whether a node is fit for new work.

use std::collections::BTreeMap;

use super::note::Note;
use super::progress::Progress;
use super::world::{LiveNode, LivePod};

pub(super) const FAILED_BEFORE: &str = "a --verify-command has failed on it, and none has passed since";

/// The checks that fail, and that the operator may waive.
pub(crate) fn failing(node: &LiveNode, progress: &Progress) -> Vec<String> {
    let is_unchecked = node.note.as_ref().is_some_and(|note| note.check_failed) && !progress.verifies;
    node.unhealthy.iter().cloned().chain(is_unchecked.then(|| FAILED_BEFORE.into())).collect()
}

/// Raises the note's expectations to what the node offers, and to what its pods show that it had.
pub(super) fn expect<'a>(note: &mut Note, node: &LiveNode, pods: impl Iterator<Item = &'a LivePod>) {
    for (name, supply) in node.gpus.iter().filter(|(_, supply)| supply.allocatable > 0) {
        let expected = note.devices.entry(name.clone()).or_default();
        expected.count = expected.count.max(supply.allocatable);
    }
    // A broken node may already offer fewer than it has. Pods are not added up: a dead one's GPUs are handed out again.
    for (name, held) in pods.flat_map(|pod| &pod.gpus) {
        let Some(supply) = node.gpus.get(name) else { continue };
        let expected = note.devices.entry(name.clone()).or_default();
        (expected.count, expected.held) = (expected.count.max(supply.capacity).max(*held), true);
    }
    note.allocatable_gpus = note.allocatable_gpus.max(node.allocatable_gpus());
}

/// Each name is judged alone, as one GPU can be offered under two. One that no pod held may go away with the reboot,
/// as a MIG layout does, if another is whole.
pub(crate) fn missing_gpus(note: &Note, node: &LiveNode) -> Vec<String> {
    let offered = |name: &String| node.gpus.get(name).map_or(0, |supply| supply.allocatable);
    let one_is_whole = note.devices.iter().any(|(name, expected)| offered(name) >= expected.count);
    let is_withdrawn = |name: &String, held: bool| offered(name) == 0 && !held && one_is_whole;
    let noted = note.devices.iter().filter(|(name, expected)| !is_withdrawn(name, expected.held));
    let mut expected = BTreeMap::from_iter(noted.map(|(name, expected)| (name, expected.count)));
    // A device that is unhealthy counts in the capacity, whether or not it was so before.
    for (name, supply) in &node.gpus {
        let count = expected.entry(name).or_default();
        *count = supply.capacity.max(*count);
    }
    let (now, before) = (node.allocatable_gpus(), note.allocatable_gpus);
    if note.devices.is_empty() && now < before {
        return vec![format!("{now} of {before} GPUs are allocatable")];
    }
    let short = expected.into_iter().filter(|(name, count)| offered(name) < *count);
    short.map(|(name, count)| format!("{} of {count} GPUs are allocatable as {name}", offered(name))).collect()
}

#[cfg(test)]
mod tests {
    use super::super::world::Supply;
    use super::*;

    type Offer<'a> = &'a [(&'a str, u32, u32)];
    type Held<'a> = &'a [(&'a str, u32)];

    fn node(offer: Offer) -> LiveNode {
        let gpus = offer.iter().map(|&(name, allocatable, capacity)| (name.into(), Supply { allocatable, capacity }));
        LiveNode { gpus: gpus.collect(), ..LiveNode::default() }
    }

    #[test]
    fn every_gpu_must_come_back_and_none_is_counted_twice() {
        let whole: Offer = &[("gpu", 8, 8)];
        let two_names: Offer = &[("gpu", 8, 8), ("mig", 8, 8)];
        let cases: [(Offer, Held, Offer, bool); 14] = [
            (whole, &[("gpu", 8)], whole, true),
            (whole, &[("gpu", 8), ("gpu", 8)], whole, true),
            (whole, &[("gpu", 8), ("driver", 8)], whole, true),
            (&[], &[("driver", 8)], &[], true),
            (two_names, &[("gpu", 8)], whole, true),
            (&[("gpu", 8, 8), ("mig", 0, 8)], &[], &[("gpu", 8, 8), ("mig", 1, 1)], true),
            (&[("gpu", 7, 8)], &[], &[("gpu", 7, 8)], false),
            (&[("gpu", 0, 8)], &[], &[("gpu", 0, 8)], false),
            (two_names, &[("mig", 1)], whole, false),
            (two_names, &[("gpu", 8)], &[("gpu", 8, 8), ("mig", 7, 8)], false),
            (whole, &[], &[], false),
            (whole, &[], &[("gpu", 7, 8)], false),
            (&[("gpu", 7, 8)], &[("gpu", 1)], &[("gpu", 7, 8)], false),
            (&[("gpu", 7, 7)], &[("gpu", 8)], &[("gpu", 7, 7)], false),
        ];
        for (before, held, after, healthy) in cases {
            let pod =
                |&(name, count): &(&str, u32)| LivePod { gpus: [(name.into(), count)].into(), ..Default::default() };
            let mut note = Note::default();
            expect(&mut note, &node(before), Vec::from_iter(held.iter().map(pod)).iter());
            assert_eq!(missing_gpus(&note, &node(after)).is_empty(), healthy, "{before:?} {held:?} {after:?}");
        }
    }

    #[test]
    fn a_note_of_version_1_has_only_the_total() {
        let mut note = Note::default();
        expect(&mut note, &node(&[("gpu", 4, 4), ("mig", 4, 4)]), [].into_iter());
        note.devices.clear();
        assert_eq!(missing_gpus(&note, &node(&[("gpu", 7, 8)])), ["7 of 8 GPUs are allocatable"]);
        assert!(missing_gpus(&note, &node(&[("gpu", 8, 8)])).is_empty());
    }
}
