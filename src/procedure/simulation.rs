//! Plays the plan against a simulated cluster, with random answers, failures, restarts and outside changes.
//!
//! The cluster keeps its own account of what happened, so the checks do not rest on the plan's notes.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;

use super::action::{Action, Wait};
use super::note::PodRef;
use super::plan;
use super::world::{LiveNode, LivePod, Machine, Progress, World};
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::route::Route;
use crate::diagnosis::samples::seeded;

const NODES: [&str; 2] = ["a", "b"];

#[derive(Default)]
struct Simulation {
    world: World,
    progress: Progress,
    random: fastrand::Rng,
    /// By UID: pods whose machine has really rebooted since they became stuck.
    rebooted_since: HashSet<String>,
    /// By UID: pods on a node without boot IDs for which a reboot was requested.
    reboot_requested: HashSet<String>,
    /// Nodes for which an operator has ever given a reboot's reference.
    referenced: HashSet<String>,
    /// Nodes with a boot ID whose requested reboot has not happened, for as long as their note says so.
    reboot_pending: HashSet<String>,
    cordoned_by_us: HashMap<String, bool>,
    removed_with_proof: usize,
    uncordoned: usize,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut this = Self { random: fastrand::Rng::with_seed(seed), ..Self::default() };
        for name in NODES {
            let boot_id = if this.random.u8(..5) == 0 { "" } else { "boot" }.into();
            let node = LiveNode {
                name: name.into(),
                ready: true,
                boot_id,
                cordoned: this.random.u8(..4) == 0,
                ..LiveNode::default()
            };
            this.world.machines.push(Machine { name: name.into(), node: Lookup::Found(node) });
        }
        (0..this.random.u8(1..4)).for_each(|_| this.add_pod());
        this.world.target = this.world.pods[0].id.clone();
        this
    }

    fn add_pod(&mut self) {
        let random = &mut self.random;
        let (uid, may_be_running) = (random.u64(..).to_string(), random.u8(..4) > 0);
        self.world.pods.push(LivePod {
            id: PodRef {
                node: NODES[random.usize(..2)].into(),
                attempt: random.bool().then(|| format!("/u/j/{uid}:0")),
                uid,
                ..PodRef::default()
            },
            version: String::new(),
            route: if may_be_running || random.bool() { Route::Node } else { Route::Object },
            may_be_running,
            node_lock: random.u8(..4) > 0,
            finalizers: (0..random.u8(..3)).map(|n| n.to_string()).collect(),
            namespace_missing: false,
            gpus: 0,
        });
        self.world.covered.extend(self.world.pods.last().map(|pod| pod.id.clone()));
    }

    fn node(&mut self, name: &str) -> Option<&mut LiveNode> {
        let machine = self.world.machines.iter_mut().find(|machine| machine.name == name)?;
        if let Lookup::Found(node) = &mut machine.node { Some(node) } else { None }
    }

    fn uids_on(&self, name: &str) -> Vec<String> {
        self.world.pods_on(name).map(|pod| pod.id.uid.clone()).collect()
    }

    fn reboot(&mut self, name: &str) {
        self.rebooted_since.extend(self.uids_on(name));
        self.reboot_pending.remove(name);
        self.node(name).filter(|node| !node.boot_id.is_empty()).into_iter().for_each(|node| node.boot_id.push('+'));
    }

    fn give_reboot_reference(&mut self, name: &str) {
        self.referenced.insert(name.into());
        self.progress.rebooted.insert(name.into(), "reference".into());
    }

    fn disturb(&mut self) {
        let (index, roll, flag) = (self.random.usize(..2), self.random.u8(..60), self.random.bool());
        let name = NODES[index];
        match roll {
            0..4 => self.node(name).into_iter().for_each(|node| node.ready = flag),
            4..6 => self.reboot(name),
            6..8 => {
                self.cordoned_by_us.insert(name.into(), false);
                self.node(name).into_iter().for_each(|node| (node.cordoned, node.cordon_written_by_us) = (flag, false));
            }
            8 if flag => {
                self.world.machines[index].node = if self.random.bool() { Lookup::Missing } else { Lookup::Unknown }
            }
            9 => {
                self.reboot_pending.remove(name);
                self.node(name).into_iter().for_each(|node| node.note = None);
            }
            10 => self.add_pod(),
            11 => self.world.pods.iter_mut().take(1).for_each(|pod| pod.node_lock = false),
            12 => {
                self.world.pods.iter_mut().take(1).for_each(|pod| (pod.may_be_running, pod.route) = (true, Route::Node))
            }
            13..15 => self.progress = Progress::default(),
            15..17 => self.give_reboot_reference(name),
            17 => _ = self.progress.off.insert(name.into(), "reference".into()),
            18..20 => self
                .node(name)
                .into_iter()
                .for_each(|node| node.unhealthy = flag.then(String::new).into_iter().collect()),
            20 => _ = self.world.pods.pop(),
            21 => self.progress.rebooted_by_hand = flag,
            _ => {}
        }
    }

    fn assert_proof(&mut self, pod: &LivePod) {
        let PodRef { uid, node: name, .. } = &pod.id;
        let node = self.world.machine_of(pod).unwrap().node.clone();
        let off =
            self.progress.off.contains_key(name) && (node.is_missing() || node.found().is_some_and(|node| !node.ready));
        let has_boot_id = node.found().is_some_and(|node| !node.boot_id.is_empty());
        let shown = if has_boot_id { &self.rebooted_since } else { &self.reboot_requested };
        assert!(
            !pod.may_be_running || off || shown.contains(uid) && self.referenced.contains(name),
            "{pod:?} on {node:?}"
        );
        self.removed_with_proof += usize::from(pod.may_be_running);
    }

    /// Checks an action as it is proposed, whether or not it then goes through.
    fn check(&mut self, action: &Action) {
        match action {
            Action::ForceDelete(clearance) | Action::RemoveFinalizer(clearance) => self.assert_proof(clearance.pod()),
            Action::Delete(pod) => assert!(pod.node_lock || !pod.may_be_running, "this would be a force delete"),
            Action::Uncordon(node) => {
                assert_eq!(self.cordoned_by_us.get(&node.name), Some(&true));
                assert!(node.unhealthy.is_empty() && self.world.pods.is_empty());
                assert!(!self.reboot_pending.contains(&node.name), "the reboot would hit new work");
            }
            Action::Reboot { node, .. } => {
                assert!(!self.reboot_pending.contains(&node.name), "this would be a second request");
                assert!(self.progress.rebooted_by_hand || !self.progress.rebooted.contains_key(&node.name));
                assert!(node.cordoned && self.world.pods_on(&node.name).any(|pod| pod.may_be_running))
            }
            Action::Quiesce { .. } => {
                let held = |node: &&LiveNode| self.world.pods_on(&node.name).any(|pod| pod.route == Route::Node);
                assert!(
                    self.world.nodes().filter(held).all(|node| node.cordoned),
                    "a retry could land beside a stuck pod"
                );
            }
            _ => {}
        }
    }

    fn change_pod(&mut self, uid: &str, change: fn(&mut LivePod)) {
        self.world.pods.iter_mut().filter(|pod| pod.id.uid == uid).for_each(change);
        self.world.pods.retain(|pod| pod.id.uid != uid || pod.node_lock || !pod.finalizers.is_empty());
    }

    fn apply(&mut self, action: &Action, provider_works: bool) {
        match action {
            Action::Cordon { node, note } => {
                self.cordoned_by_us.extend((!node.cordoned).then(|| (node.name.clone(), true)));
                let cordon_written_by_us = node.cordon_written_by_us || !node.cordoned;
                *self.node(&node.name).unwrap() =
                    LiveNode { cordoned: true, cordon_written_by_us, note: Some(note.clone()), ..node.clone() };
            }
            Action::SaveNote { node, note } => self.node(&node.name).unwrap().note = note.clone(),
            Action::Reboot { node, note } => {
                self.node(&node.name).unwrap().note = Some(note.clone());
                self.reboot_requested.extend(self.uids_on(&node.name));
                self.reboot_pending.extend((!node.boot_id.is_empty()).then(|| node.name.clone()));
                provider_works.then(|| self.reboot(&node.name));
            }
            Action::Uncordon(node) => {
                self.uncordoned += 1;
                *self.node(&node.name).unwrap() = LiveNode { cordoned: false, note: None, ..node.clone() };
            }
            Action::AskForRebootReference { node } => self.give_reboot_reference(node),
            Action::Delete(pod) => self.change_pod(&pod.id.uid, |_| {}),
            Action::ForceDelete(clearance) => self.change_pod(&clearance.pod().id.uid, |pod| pod.node_lock = false),
            Action::RemoveFinalizer(clearance) => {
                self.change_pod(&clearance.pod().id.uid, |pod| _ = pod.finalizers.remove(0))
            }
            Action::Wait(Wait::Boot(name), _) if provider_works && self.random.bool() => self.reboot(name),
            Action::Wait(wait, _) => _ = self.progress.expired.insert(wait.clone()),
            Action::Stop(_) => self.progress = Progress::default(),
            _ => {}
        }
        self.progress.record(action);
    }

    fn play_in_chaos(mut self) -> Self {
        for _ in 0..150 {
            self.disturb();
            let action = plan::next(&self.world, &self.progress);
            self.check(&action);
            match self.random.u8(..12) {
                // Declined or failed; the operator starts again.
                0 => self.progress = Progress::default(),
                // It went through, and the program died before it could take note.
                1 => {
                    self.apply(&action, true);
                    self.progress = Progress::default();
                }
                roll => self.apply(&action, roll > 4),
            }
        }
        self
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn nothing_leads_to_a_removal_without_proof_or_to_lifting_anothers_cordon(seed: u64) {
        Simulation::new(seed).play_in_chaos();
    }

    #[test]
    fn an_undisturbed_recovery_ends_with_no_pods_and_the_cordons_as_they_were(seed: u64) {
        let mut simulation = Simulation::new(seed);
        let cordons = |world: &World| world.nodes().map(|node| (node.cordoned, node.note.is_some())).collect::<Vec<_>>();
        let before = cordons(&simulation.world);
        for _ in 0..60 {
            let action = plan::next(&simulation.world, &simulation.progress);
            simulation.check(&action);
            simulation.apply(&action, true);
        }
        prop_assert_eq!(plan::next(&simulation.world, &simulation.progress), Action::Finish);
        prop_assert!(simulation.world.pods.is_empty());
        prop_assert_eq!(cordons(&simulation.world), before);
    }
}

#[test]
fn the_chaos_does_reach_the_dangerous_steps() {
    let runs: Vec<Simulation> = (0..200).map(|seed| Simulation::new(seed).play_in_chaos()).collect();
    assert!(runs.iter().filter(|run| run.removed_with_proof > 0).count() > 100);
    assert!(runs.iter().filter(|run| run.uncordoned > 0).count() > 30);
}
