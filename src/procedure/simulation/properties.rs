//! What holds for every fleet.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::Simulation;
use super::truth::{Host, Left, TruePod};
use crate::diagnosis::samples::seeded;
use crate::procedure::action::{Stage, Topic};
use crate::procedure::proof::Claim;
use crate::procedure::scope::Role;

/// A gang of wedged pods on ordinary machines, each beside a healthy pod.
fn rack(nodes: u32) -> Simulation {
    let mut rack = Simulation::default();
    for index in 0..nodes {
        let host = Host {
            has_boot_id: true,
            has_agent: false,
            is_virtual: false,
            is_control_plane: false,
            disruptions_allowed: 9,
            cordon: None,
            ..Host::any(index, &mut rack.random)
        };
        let name = host.name.clone();
        rack.hosts.insert(name.clone(), host);
        rack.add_pod(&name, if index == 0 { Role::Selected } else { Role::Gang });
        let pod = rack.pods.last_mut().unwrap();
        let finalizers = vec!["example.com/a".into(), "example.com/b".into()];
        *pod = TruePod { id: pod.id.clone(), role: pod.role, hardware: index, finalizers, ..TruePod::wedged() };
        rack.schedule(&name);
        rack.bystanders.last_mut().unwrap().wedges = false;
    }
    rack
}

impl Simulation {
    fn recover(&mut self, attended: bool, parallel: usize) {
        self.start(attended, parallel);
        self.show();
        self.finish();
    }

    fn remaining(&self) -> Vec<&str> {
        self.pods.iter().filter(|pod| pod.in_the_api).map(|pod| &*pod.id.node).collect()
    }

    fn cordoned(&self) -> Vec<&str> {
        self.hosts
            .values()
            .filter(|host| host.cordon.is_some() || host.is_tainted || host.note.is_some())
            .map(|host| &*host.name)
            .collect()
    }

    fn count(&self, stage: Stage) -> usize {
        self.taken.iter().filter(|(taken, _)| *taken == stage).count()
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_steps_printed_are_the_steps_taken(seed: u64, attended: bool, parallel in 1..4_usize) {
        let mut simulation = Simulation::new(seed);
        // Only the operator can clear these, and the forecast assumes that they do.
        let to_inspect = simulation.pods.iter_mut().filter(|pod| simulation.hosts[&pod.id.node].is_virtual || pod.reads_killed && !pod.node_lock);
        to_inspect.for_each(|pod| pod.left = Left::Nothing);
        // The forecast also assumes that every eviction works.
        simulation.bystanders.iter_mut().for_each(|pod| (pod.wedges, pod.is_guarded) = (false, false));
        let cordons = |simulation: &Simulation| Vec::from_iter(simulation.hosts.values().map(|host| host.cordon.is_some()));
        let before = cordons(&simulation);
        simulation.recover(attended, parallel);

        // Where the plan said that it would stop, an operator can be asked to go further.
        prop_assume!(!attended || simulation.run.shown.iter().all(|one| one.stage != Stage::Halt));
        let printed = simulation.run.shown.iter().filter(|one| one.stage.step().is_some());
        let printed: BTreeSet<(Stage, Topic)> = printed.map(|one| (one.stage, one.topic.clone())).collect();
        prop_assert_eq!(&BTreeSet::from_iter(simulation.taken.clone()), &printed);
        prop_assert_eq!(simulation.taken.len(), printed.len());
        if simulation.run.progress.halted.is_empty() {
            prop_assert!(simulation.pods.iter().all(|pod| !pod.in_the_api || pod.sandbox_fails || !pod.looks_alive() || pod.role == Role::Neighbour));
            prop_assert!(simulation.hosts.values().all(|host| host.note.is_none() && !host.is_tainted));
            prop_assert_eq!(cordons(&simulation), before);
        }
    }
}

#[test]
fn the_chaos_does_reach_the_dangerous_steps() {
    let runs = Vec::from_iter((0..50).map(|seed| Simulation::new(seed).play_in_chaos(120)));
    for stage in
        [Stage::Quiesce, Stage::Drain, Stage::Reboot, Stage::ForceDelete, Stage::RemoveFinalizer, Stage::Uncordon]
    {
        assert!(runs.iter().filter(|run| run.count(stage) > 0).count() > 10, "{stage:?}");
    }
}

#[test]
fn a_rack_takes_one_question_for_each_step_however_its_reboots_are_spread() {
    for parallel in [1, 4, 20] {
        let mut rack = rack(16);
        rack.recover(true, parallel);
        assert_eq!((rack.remaining().len(), rack.cordoned().len(), rack.questions), (0, 0, 9));
    }
}

#[test]
fn a_node_that_never_returns_and_a_member_that_needs_no_reboot_hold_up_no_other() {
    for attended in [true, false] {
        let mut rack = rack(5);
        rack.never_return.insert("node-0".into());
        (rack.pods[2].sandbox_fails, rack.pods[2].kill_has_failed) = (true, false);
        rack.recover(attended, 1);
        assert_eq!((rack.remaining(), rack.cordoned()), (vec!["node-0", "node-2"], vec!["node-0"]));
    }
}

#[test]
fn a_node_that_stays_off_gives_up_its_place_among_the_reboots() {
    let mut rack = rack(2);
    rack.start(false, 1);
    rack.show();
    while rack.count(Stage::Reboot) == 0 {
        rack.advance();
    }
    rack.power_off("node-0");
    rack.start(false, 1);
    rack.vouch(Claim::Off, "node-0");
    rack.show();
    rack.finish();
    assert_eq!((rack.remaining().len(), rack.cordoned()), (0, vec!["node-0"]));
}

#[test]
fn a_run_that_dies_after_any_move_resumes_and_reboots_each_node_once() {
    for moves in 0.. {
        let mut rack = rack(3);
        rack.start(false, 2);
        rack.show();
        (0..moves).for_each(|_| rack.advance());
        if rack.run.has_ended {
            return assert!(moves > 10);
        }
        rack.recover(false, 2);
        assert_eq!((rack.remaining().len(), rack.cordoned().len(), rack.count(Stage::Reboot)), (0, 0, 3), "{moves}");
    }
}

#[test]
fn an_evicted_pod_that_wedges_too_is_cleared_under_the_same_proof() {
    let mut rack = rack(1);
    (rack.bystanders[0].wedges, rack.bystanders[0].is_a_daemon) = (true, false);
    rack.recover(true, 1);
    assert_eq!(
        (rack.pods.len(), rack.remaining().len(), rack.cordoned().len(), rack.count(Stage::Reboot)),
        (2, 0, 0, 1)
    );
}

#[test]
fn the_control_plane_is_rebooted_one_node_at_a_time_and_only_on_request() {
    for (escalate, reboots) in [(false, 1), (true, 4)] {
        let mut rack = rack(4);
        rack.hosts.values_mut().skip(1).for_each(|host| host.is_control_plane = true);
        rack.start(false, 20);
        rack.run.escalate = escalate;
        rack.show();
        rack.finish();
        assert_eq!((rack.count(Stage::Reboot), rack.remaining().len()), (reboots, 4 - reboots));
    }
}
