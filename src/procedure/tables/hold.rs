//! The hold on a node, and the other controllers that may be at work on it.

use super::*;
use crate::diagnosis::controllers::Mark;
use crate::procedure::action::Step;

impl Situation {
    fn marked(&mut self, removes_node: bool) -> &mut Self {
        self.node(|node| {
            node.marks.push(Mark { controller: "kured", mark: "taint x".into(), removes_node, ..Mark::default() })
        })
    }

    fn taken_over(&mut self) -> &mut Self {
        self.and(|situation| situation.world.taken_over = situation.world.all_marks())
    }

    fn uncordoned(&mut self) -> &mut Self {
        self.node(|node| node.cordoned = false)
    }

    fn degraded(&mut self, accepted: &str) -> &mut Self {
        self.progress.accepted.insert("n".into(), vec![accepted.into()]);
        self.rebooted().gone().node(|node| node.unhealthy.push("hot".into()))
    }

    fn verifying(&mut self) -> &mut Self {
        self.rebooted().gone().and(|situation| situation.progress.verifies = true)
    }
}

#[test]
fn the_taint_goes_after_the_proof_and_under_the_cordon_and_the_checks_come_last() {
    check(&[
        (|s| s.asked_to_reboot().uncordoned(), "take: Restore the cordon and the taint of n"),
        (|s| s.asked_to_reboot().tainted(false), "take: Restore the cordon and the taint of n"),
        (|s| s.rebooted().tainted(true).passed(), "take: Get the provider's word"),
        (|s| s.rebooted().gone().tainted(true).uncordoned(), "take: Restore the cordon"),
        (|s| s.rebooted().gone().tainted(true), "take: Lift the taint from n"),
        (|s| s.rebooted().gone().uncordoned(), "ask: Start the recovery"),
        (|s| s.degraded("cold"), "wait: n to be healthy: hot. To free it all the same, pass --accept-degraded"),
        (|s| s.degraded("hot"), "ask: Uncordon n, though hot"),
        (|s| s.degraded("hot").node(|n| n.leftovers.push("hot".into())), "wait: n to be healthy: hot"),
        (|s| s.rebooted().gone().tainted(true).node(|n| n.leftovers.push("hot".into())), "wait: n to be healthy: hot"),
        (|s| s.verifying().uncordoned().and(|s| s.progress.checks.insert("n".into())), "take: Restore the cordon"),
        (|s| s.cordoned().gone().uncordoned().note(|n| n.check_failed = true), "ask: Start the recovery"),
        (|s| s.verifying(), "take: Run your check on n"),
        (|s| s.verifying().passed(), "ask: Uncordon n"),
        (|s| s.verifying().and(|s| s.progress.failed_checks.insert("n".into(), "no".into())), "take: Update the note"),
        (
            |s| s.rebooted().gone().note(|n| n.check_failed = true),
            "wait: n to be healthy: a --verify-command has failed",
        ),
    ]);
}

#[test]
fn a_node_that_another_controller_works_on_gets_no_step_unless_it_is_taken_over() {
    check(&[
        (|s| s.marked(false), "halt: kured is at work on n (taint x)"),
        (|s| s.due_a_reboot().marked(false), "halt: kured is at work on n"),
        (|s| s.with_a_ghost().marked(false), "halt: kured is at work on n"),
        (|s| s.marked(false).taken_over(), "ask: Start the recovery"),
        (|s| s.marked(false).taken_over().due_a_reboot(), "ask: Reboot n"),
        (|s| s.marked(false).held_by_a_finalizer(Route::Object), "take: Try the removal of a finalizer"),
        (|s| s.marked(false).reported("--"), "ask: Force-delete ml/a"),
        (|s| s.marked(true).passed().passed(), "wait: the machine to go, which needs no reboot"),
        (|s| s.marked(true).silent(), "take: Ask the provider whether n is off"),
        (|s| s.rebooted().gone().tainted(true).marked(false), "wait: n to be healthy: kured is at work"),
        (|s| s.rebooted().gone().marked(true), "finish"),
        (|s| s.cordoned().gone().tainted(true).marked(false), "wait: n to be healthy: kured is at work"),
        (
            |s| s.rebooted().gone().tainted(true).marked(false).node(|n| n.marks[0].needs_daemon_sets = true),
            "take: Lift",
        ),
        (|s| s.taken_over().due_a_reboot().marked(false), "halt: kured is at work on n"),
        (|s| s.marked(false).taken_over().rebooted().gone(), "finish"),
        (|s| s.marked(false).taken_over().rebooted().gone().node(|n| n.marks.clear()), "ask: Uncordon n"),
    ]);
}

#[test]
fn a_job_is_not_stopped_while_its_retry_could_land_on_a_node_that_is_left_to_another() {
    fn beside(situation: &mut Situation) -> &mut Situation {
        situation.with_node("m").with_pod("b", "m", Role::Gang).in_a_job().pod(|pod| pod.node_lock = false)
    }
    for (removes_node, mark, is_stopped) in
        [(false, "label x", false), (true, "label x", false), (true, "taint x", true)]
    {
        let mut gang = situation(|s| beside(s.in_a_job()));
        gang.marked(removes_node).node(|node| {
            (node.marks[0].mark, node.other_taints) = (mark.into(), vec![serde_json::json!({"key": "nvidia.com/gpu"})])
        });
        for _ in 0..4 {
            if let Move::Ask(Step::Cordon, _) = agenda::next(&gang.world, &gang.progress) {
                let other = gang.world.node("m").unwrap();
                let node =
                    LiveNode { cordoned: true, note: Some(noting::covering(&gang.world, other)), ..other.clone() };
                gang.world.nodes.insert("m".into(), Lookup::Found(node));
            } else if gang.next().starts_with("halt") {
                gang.passed();
            }
        }
        assert_eq!(gang.next().starts_with("ask: Stop attempt"), is_stopped, "{mark}: {}", gang.next());
    }
}
