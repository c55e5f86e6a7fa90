//! The procedure as a pure function from what is known to the one next action.
//!
//! It keeps no position, so it resumes anywhere, and a step that someone did by hand is simply no longer needed.

use super::action::{Action, Wait};
use super::note::{self, Note};
use super::proof::{Clearance, shows_a_reboot};
use super::world::{LiveNode, LivePod, Machine, Progress, World};
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::route::Route;

/// The first that applies. Each stage covers every node before the next begins, as a gang needs.
pub(super) fn next(world: &World, progress: &Progress) -> Action {
    let plan = Plan { world, progress };
    let stages = [
        Plan::refuse,
        Plan::namespace,
        Plan::cordon,
        Plan::save_notes,
        Plan::quiesce,
        Plan::delete,
        Plan::prove,
        Plan::remove,
        Plan::close,
    ];
    stages.iter().find_map(|stage| stage(plan)).unwrap_or(Action::Finish)
}

#[derive(Clone, Copy)]
struct Plan<'a> {
    world: &'a World,
    progress: &'a Progress,
}

impl<'a> Plan<'a> {
    fn clearance(self, pod: &LivePod) -> Option<Clearance> {
        Clearance::of(pod, self.world, self.progress)
    }

    fn is_proven_dead(self, pod: &LivePod) -> bool {
        self.clearance(pod).is_some_and(|clearance| clearance.rests_on_the_provider())
    }

    fn node_level_pods(self) -> impl Iterator<Item = &'a LivePod> {
        self.world.pods.iter().filter(|pod| pod.route == Route::Node)
    }

    /// Waits for something without which the procedure cannot go on.
    fn require(self, wait: Wait, what: String) -> Option<Action> {
        let expired = self.progress.expired.contains(&wait);
        Some(if expired { Action::Stop(format!("timed out waiting for {what}")) } else { Action::Wait(wait, what) })
    }

    fn give_time(self, wait: Wait, what: &str) -> Option<Action> {
        (!self.progress.expired.contains(&wait)).then(|| Action::Wait(wait, what.into()))
    }

    fn refuse(self) -> Option<Action> {
        let contradicted = self.world.nodes().find(|node| node.ready && self.progress.off.contains_key(&node.name));
        let contradicted =
            contradicted.map(|node| format!("{} is Ready, so it is not off: that reference is no proof", node.name));
        let for_pod = |pod: &LivePod| match (pod.route, self.world.machine_of(pod).map(|machine| &machine.node)) {
            (Route::Elsewhere(cause), _) if !self.is_proven_dead(pod) => Some(format!(
                "{} needs neither a reboot nor a force delete. {} {}",
                pod.id,
                cause.meaning(),
                cause.next_step()
            )),
            (Route::Node, Some(Lookup::Unknown) | None) => Some(format!("Node {} cannot be read", pod.id.node)),
            _ => None,
        };
        contradicted.or_else(|| self.world.pods.iter().find_map(for_pod)).map(Action::Stop)
    }

    fn namespace(self) -> Option<Action> {
        let name =
            &self.world.pods.iter().find(|pod| pod.namespace_missing && !pod.finalizers.is_empty())?.id.namespace;
        self.require(
            Wait::Namespace(name.clone()),
            format!("you to recreate namespace {name}, without which no finalizer can be removed"),
        )
    }

    fn cordon(self) -> Option<Action> {
        let unprepared = |node: &&LiveNode| {
            let prepared = |pod: &LivePod| node.cordoned && node.note.as_ref().is_some_and(|note| note.covers(&pod.id));
            self.node_level_pods().any(|pod| pod.id.node == node.name && !prepared(pod))
        };
        let node = self.world.nodes().find(unprepared)?;
        Some(Action::Cordon { node: node.clone(), note: self.note_for(node) })
    }

    fn note_for(self, node: &LiveNode) -> Note {
        let pods = || self.world.pods_on(&node.name);
        let World { target, operator, now, .. } = self.world;
        let mut note = node.note.clone().unwrap_or_else(|| Note {
            operator: operator.clone(),
            started: now.clone(),
            ..Note::default()
        });
        let newcomers: Vec<_> = pods().filter(|pod| !note.covers(&pod.id)).map(|pod| pod.id.clone()).collect();
        if !newcomers.is_empty() {
            // Whatever showed an earlier reboot says nothing about a pod that is stuck in this boot.
            (note.boot_id, note.reboot_requested, note.reboot_reference, note.off_reference) =
                (node.boot_id.clone(), None, None, None);
            note.pods.extend(newcomers);
            note.target = target.clone();
        }
        // A broken node may already advertise fewer GPUs than its stuck pods hold.
        let held = pods().map(|pod| pod.gpus).fold(0, u32::saturating_add);
        Note {
            version: note::VERSION,
            cordoned: !node.cordoned || node.cordon_is_ours(),
            allocatable_gpus: note.allocatable_gpus.max(if node.allocatable_gpus == 0 {
                held
            } else {
                node.allocatable_gpus
            }),
            ..note
        }
    }

    /// Moves what this run has learnt into the notes.
    fn save_notes(self) -> Option<Action> {
        self.world.nodes().find_map(|node| {
            let mut note = self.own_note(node)?.clone();
            let attempts = note.pods.iter().filter_map(|pod| pod.attempt.clone());
            let fresh: Vec<String> =
                attempts.filter(|a| self.progress.quiesced.contains(a) && !note.quiesced.contains(a)).collect();
            note.quiesced.extend(fresh);
            let reference = self.progress.rebooted.get(&node.name).filter(|_| shows_a_reboot(node));
            note.reboot_reference = note.reboot_reference.or(reference.cloned());
            note.off_reference = self.progress.off.get(&node.name).cloned().or(note.off_reference);
            (node.note.as_ref() != Some(&note)).then(|| Action::SaveNote { node: node.clone(), note: Some(note) })
        })
    }

    /// A node can hold the note of another recovery, which this one must leave alone.
    fn own_note(self, node: &LiveNode) -> Option<&Note> {
        let ours = |note: &&Note| {
            note.target.uid == self.world.target.uid || self.world.pods.iter().any(|pod| note.covers(&pod.id))
        };
        node.note.as_ref().filter(ours)
    }

    fn quiesce(self) -> Option<Action> {
        let noted = |attempt: &String| {
            self.world.nodes().flat_map(|node| &node.note).any(|note| note.quiesced.contains(attempt))
        };
        let mut attempts = self.node_level_pods().filter_map(|pod| pod.id.attempt.clone());
        attempts
            .find(|attempt| !self.progress.quiesced.contains(attempt) && !noted(attempt))
            .map(|attempt| Action::Quiesce { attempt })
    }

    fn delete(self) -> Option<Action> {
        // Without the node lock an ordinary delete removes the pod at once, which makes it a force delete.
        let harmless = |pod: &&LivePod| pod.node_lock || pod.finalizers.is_empty() && !pod.may_be_running;
        let rebooting = |pod: &LivePod| {
            let node = self.world.machine_of(pod).and_then(|machine| machine.node.found());
            node.is_some_and(|node| {
                shows_a_reboot(node) || node.note.as_ref().is_some_and(|note| note.reboot_requested.is_some())
            })
        };
        let mut pods = self
            .world
            .pods
            .iter()
            .filter(harmless)
            .filter(|pod| !rebooting(pod) && !self.is_proven_dead(pod))
            .peekable();
        pods.peek()?;
        match pods.find(|pod| !self.progress.deleted.contains(&pod.id.uid)) {
            Some(pod) => Some(Action::Delete(pod.clone())),
            None => self.give_time(Wait::Deletion, "the pods to go"),
        }
    }

    fn prove(self) -> Option<Action> {
        let pod = self.world.pods.iter().find(|pod| self.clearance(pod).is_none())?;
        let Some(Machine { name, node }) = self.world.machine_of(pod) else {
            return Some(Action::Stop(format!("{} has no proof", pod.id)));
        };
        let may_ask = !self.progress.asked_if_off.contains(name);
        let Some((node, note)) = node.found().and_then(|node| Some((node, node.note.as_ref()?))) else {
            let reason = format!(
                "Node {name} is gone, which is no proof; give the provider's word with --machine-off {name}=REFERENCE"
            );
            return Some(if may_ask { Action::AskIfOff { node: name.clone() } } else { Action::Stop(reason) });
        };
        if shows_a_reboot(node) {
            Some(Action::AskForRebootReference { node: name.clone() })
        } else if let Some(requested) = &note.reboot_requested {
            let what = format!("{name} to report a boot ID other than {} (reboot requested {requested})", note.boot_id);
            self.require(Wait::Boot(name.clone()), format!("{what}; NotReady followed by Ready is no proof"))
        } else if !node.ready && may_ask {
            Some(Action::AskIfOff { node: name.clone() })
        } else {
            let reboot_requested = Some(format!("at {} by {}", self.world.now, self.world.operator));
            Some(Action::Reboot { node: node.clone(), note: Note { reboot_requested, ..note.clone() } })
        }
    }

    fn remove(self) -> Option<Action> {
        let pods = &self.world.pods;
        let needs_force = |pod: &&LivePod| {
            (pod.node_lock || pod.finalizers.is_empty()) && !self.progress.forced.contains(&pod.id.uid)
        };
        if let Some(pod) = pods.iter().find(needs_force) {
            return self.clearance(pod).map(Action::ForceDelete);
        }
        let pod = pods.first()?;
        if pod.finalizers.is_empty() {
            Some(Action::Stop(format!("{} is still there after a force delete; check the API server", pod.id)))
        } else if !self.progress.probed.contains(&pod.id.uid) {
            Some(Action::Probe(pod.clone()))
        } else {
            self.give_time(Wait::Controllers, "the finalizers' controllers")
                .or_else(|| self.clearance(pod).map(Action::RemoveFinalizer))
        }
    }

    fn close(self) -> Option<Action> {
        let stays_cordoned = |node: &LiveNode, note: &Note| !node.ready && note.off_reference.is_some();
        let open = |node: &&LiveNode| self.own_note(node).is_some_and(|note| !stays_cordoned(node, note));
        let node = self.world.nodes().filter(open).min_by_key(|node| !node.unhealthy.is_empty())?;
        if !node.unhealthy.is_empty() {
            self.require(
                Wait::Health(node.name.clone()),
                format!("{} to be healthy: {}", node.name, node.unhealthy.join("; ")),
            )
        } else if node.cordon_is_ours() {
            Some(Action::Uncordon(node.clone()))
        } else {
            Some(Action::SaveNote { node: node.clone(), note: None })
        }
    }
}
