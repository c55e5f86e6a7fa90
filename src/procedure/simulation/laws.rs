//! The three laws of docs/recovery.md. The second and the third rest on the judge, which sees every change.

use std::collections::BTreeSet;

use proptest::prelude::*;
use strum::VariantArray;

use super::Simulation;
use super::chaos::Interference;
use super::truth::{Left, TruePod};
use super::view::Read;
use crate::diagnosis::samples::seeded;
use crate::procedure::action::{Stage, Topic};
use crate::procedure::scope::Role;

/// The steps that a script takes from this state with every step approved, but for the cordons.
fn steps(state: &Simulation, flags: [bool; 2], unreadable: Option<Read>) -> BTreeSet<(Stage, Topic)> {
    let mut simulation = Simulation { unreadable, taken: Vec::new(), ..state.clone() };
    // The control plane takes turns, so a node that never returns would keep back whichever comes second.
    simulation.never_return.clear();
    simulation.start(false, 20);
    [simulation.run.escalate, simulation.run.progress.skips_drain] = flags;
    simulation.run.is_terse = true;
    simulation.show();
    simulation.finish();
    simulation.taken.into_iter().filter(|(stage, _)| *stage != Stage::Cordon).collect()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn less_evidence_never_allows_more(seed: u64, moves in 0..25_usize, flags: [bool; 2]) {
        let state = Simulation::new(seed).play_in_chaos(moves);
        let with_all = steps(&state, flags, None);
        // To escalate is to say that a silent agent shall not hold up a reboot.
        for &read in Read::VARIANTS.iter().filter(|read| **read != Read::Agents || !flags[0]) {
            let added = &steps(&state, flags, Some(read)) - &with_all;
            prop_assert!(added.is_empty(), "without {:?}: {:?}\n{:?}\n{:?}", read, added, state.pods, state.hosts);
        }
    }

    #[test]
    fn nothing_is_harmed_that_was_not_shown_and_approved(seed: u64) {
        Simulation::new(seed).play_in_chaos(120);
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn what_others_do_between_any_two_steps_is_no_proof_and_ends_no_recovery(seed: u64, attended: bool, escalate: bool) {
        let mut undisturbed = Simulation::new(seed);
        undisturbed.start(attended, 2);
        undisturbed.run.escalate = escalate;
        undisturbed.show();
        while !undisturbed.run.has_ended {
            for &what in Interference::VARIANTS {
                let mut simulation = undisturbed.clone();
                let name = simulation.any_host();
                simulation.interfere(what, &name);
                simulation.finish();

                let plan = &undisturbed.run.shown;
                let was_to_go = |pod: &&TruePod| plan.iter().any(|one| one.topic.pod() == Some(&pod.id));
                let was_to_reboot = plan.iter().any(|one| one.stage == Stage::Reboot && one.topic.node() == Some(&name));
                let mut pods = simulation.pods.iter().filter(|pod| pod.id.node == name && pod.role != Role::Neighbour);
                let hides_a_process = pods.any(|pod| was_to_go(&pod) && !pod.in_the_api && pod.left == Left::Process);
                let is_held = simulation.hosts[&name].note.is_some();
                prop_assert!(!was_to_reboot || !hides_a_process || is_held, "{:?} ended it", what);
            }
            undisturbed.advance();
        }
    }
}
