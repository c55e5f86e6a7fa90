//! What a reboot takes, and what holds a node whose pod has left the API.

use super::*;
use crate::procedure::occupancy::{Occupant, State};

impl Situation {
    fn beside(&mut self, name: &str, state: State) -> &mut Self {
        self.node(|node| node.occupancy.pods.push(Occupant { id: id(name, "n"), state, ..Occupant::default() }))
    }

    fn guarded(&mut self, is_spent: bool) -> &mut Self {
        self.node(|node| node.occupancy.pods[0].budgets = vec![("b".into(), is_spent)])
    }

    fn escalated(&mut self) -> &mut Self {
        self.and(|situation| situation.world.escalate = true)
    }

    fn undrained(&mut self) -> &mut Self {
        self.due_a_reboot().beside("web", State::Evictable).and(|situation| situation.progress.skips_drain = true)
    }

    fn in_the_control_plane(&mut self, other: fn(&mut LiveNode)) -> &mut Self {
        let mut peer = LiveNode { is_control_plane: true, ..ready_node("peer") };
        other(&mut peer);
        self.world.control_plane.push(peer);
        self.due_a_reboot().node(|node| node.is_control_plane = true)
    }

    /// Someone force-deletes the pod after the cordon.
    fn forced(&mut self, change: fn(&mut Departed)) -> &mut Self {
        let observation = self.world.pods[0].observation.clone();
        let mut pod = Departed { uid: "uid-a".into(), words: "ml/a".into(), observation, ..Departed::default() };
        change(&mut pod);
        self.cordoned().gone().node(|node| node.departed.push(pod))
    }
}

#[test]
fn a_node_is_drained_first_unless_that_cannot_or_need_not_be() {
    check(&[
        (|s| s.due_a_reboot().beside("web", State::Evictable), "ask: Evict from n: ml/web"),
        (
            |s| s.due_a_reboot().beside("web", State::Evictable).passed(),
            "halt: ml/web is still there after its eviction",
        ),
        (|s| s.due_a_reboot().beside("web", State::InGracePeriod), "wait: the evicted pods of n to end"),
        (|s| s.due_a_reboot().beside("web", State::InGracePeriod).passed(), "halt: timed out waiting for the evicted"),
        (|s| s.due_a_reboot().beside("web", State::Overdue), "wait: the evicted pods to go"),
        (|s| s.due_a_reboot().beside("web", State::Overdue).passed(), "ask: Reboot n"),
        (|s| s.due_a_reboot().beside("logs", State::Stays).beside("old", State::Stuck), "ask: Reboot n"),
        (|s| s.due_a_reboot().beside("web", State::Evictable).silent().passed(), "ask: Reboot n"),
        (
            |s| s.due_a_reboot().beside("web", State::Evictable).silent().node(|n| n.lease_is_fresh = Some(true)),
            "ask: Evict from n",
        ),
        (
            |s| s.due_a_reboot().beside("web", State::Evictable).silent().node(|n| n.lease_is_fresh = None),
            "halt: the Lease of n cannot be read",
        ),
        (|s| s.undrained(), "ask: Reboot n"),
        (|s| s.undrained().node(|n| n.occupancy.is_whole = false), "halt: what a reboot of n would hit is not known"),
    ]);
}

#[test]
fn an_approval_covers_the_pods_and_budgets_that_were_shown() {
    check(&[
        (|s| s.undrained().guarded(true).approved(), "take: Reboot n"),
        (|s| s.undrained().guarded(true).approved().guarded(false), "take: Reboot n"),
        (|s| s.undrained().guarded(false).approved().guarded(true), "ask: Reboot n"),
        (|s| s.undrained().approved().guarded(false), "ask: Reboot n"),
        (|s| s.undrained().approved().beside("late", State::Stays), "ask: Reboot n"),
    ]);
}

#[test]
fn a_node_of_the_control_plane_takes_an_escalation_and_its_turn() {
    fn rebooting(node: &mut LiveNode) {
        node.note = Some(Note { boot_id: "boot-1".into(), reboot_requested: Some("earlier".into()), ..Note::default() })
    }
    check(&[
        (|s| s.in_the_control_plane(|_| ()), "halt: n is part of the control plane"),
        (|s| s.in_the_control_plane(|_| ()).escalated(), "ask: Reboot n"),
        (|s| s.in_the_control_plane(|peer| peer.ready = Some(Ready::False)).escalated(), "wait: peer to be up"),
        (|s| s.in_the_control_plane(rebooting).escalated(), "wait: peer to be up"),
        (|s| s.in_the_control_plane(rebooting).escalated().passed(), "halt: timed out waiting for peer"),
        (|s| s.in_the_control_plane(|peer| peer.ready = None).escalated().silent().passed(), "ask: Reboot n"),
    ]);
}

#[test]
fn a_pod_that_leaves_without_proof_holds_its_node() {
    check(&[
        (|s| s.forced(|_| ()), "halt: n stays cordoned for ml/a. Nothing proves it gone"),
        (|s| s.forced(|_| ()).node(|n| n.cordoned = false), "ask: Start the recovery"),
        (|s| s.forced(|_| ()).escalated(), "ask: Reboot n"),
        (|s| s.forced(|pod| pod.needs_reboot = true), "ask: Reboot n"),
        (|s| s.forced(|_| ()).vouched(Claim::Inspected), "ask: Uncordon n"),
        (|s| s.reported("p").forced(|_| ()).vouched(Claim::Inspected), "halt: n stays cordoned for ml/a, and of which"),
        (|s| s.reported("-").forced(|_| ()), "ask: Uncordon n"),
        (|s| s.pod(|p| p.is_observable = false).reported("-").forced(|_| ()), "halt: n stays cordoned"),
        (|s| s.forced(|pod| pod.ended_in_order = true), "take: Update the note on n"),
        (|s| s.forced(|_| ()).note(|note| note.traces.get_mut("uid-a").unwrap().ended = true), "ask: Uncordon n"),
        (|s| s.forced(|_| ()).node(|n| n.boot_id = "boot-2".into()), "ask: Uncordon n"),
    ]);
}
