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
pub(crate) fn next(world: &World, progress: &Progress) -> Action {
    let world = &without_latecomers(world);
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

/// Noting a pod after a reboot would discard the proof for those noted before it, so it waits until they are gone.
fn without_latecomers(world: &World) -> World {
    let is_late =
        |pod: &LivePod| !world.has_rebooted(pod) && world.pods_on(&pod.id.node).any(|other| world.has_rebooted(other));
    World { pods: world.pods.iter().filter(|pod| !is_late(pod)).cloned().collect(), ..world.clone() }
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

    /// The note of a node that this run rebooted, and that came back as a new object.
    fn lost_note(self, node: &LiveNode) -> Option<&'a Note> {
        let is_other_boot = |note: &&Note| ![&note.boot_id, ""].contains(&&*node.boot_id) && !note.boot_id.is_empty();
        self.progress.reboots.get(&node.name).filter(is_other_boot)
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
        let is_abandoned = |node: &LiveNode| {
            node.note.is_none() && self.progress.reboots.contains_key(&node.name) && self.lost_note(node).is_none()
        };
        let for_pod = |pod: &LivePod| match (pod.route, self.world.machine_of(pod).map(|machine| &machine.node)) {
            (Route::Elsewhere(cause), _) if !self.is_proven_dead(pod) && !self.world.has_rebooted(pod) => {
                Some(format!(
                    "{} needs neither a reboot nor a force delete. {} {}",
                    pod.id,
                    cause.meaning(),
                    cause.next_step()
                ))
            }
            (Route::Node, Some(Lookup::Unknown) | None) => Some(format!("Node {} cannot be read", pod.id.node)),
            (Route::Node, Some(Lookup::Found(node))) if is_abandoned(node) => {
                Some(format!("the note on {} was removed after this run requested its reboot", node.name))
            }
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
        let unprepared = |node: &&LiveNode| self.world.pods_on(&node.name).any(|pod| self.world.needs_cordon(pod));
        let node = self.world.nodes().find(unprepared)?;
        Some(Action::Cordon { node: node.clone(), note: self.note_for(node) })
    }

    fn note_for(self, node: &LiveNode) -> Note {
        let pods = || self.world.pods_on(&node.name);
        let World { target, operator, now, .. } = self.world;
        let mut note = node.note.as_ref().or(self.lost_note(node)).cloned().unwrap_or_else(|| Note {
            operator: operator.clone(),
            started: now.clone(),
            ..Note::default()
        });
        let newcomers: Vec<_> = pods().filter(|pod| !note.covers(&pod.id)).map(|pod| pod.id.clone()).collect();
        if !newcomers.is_empty() {
            // A reboot that is still to come ends them too. An earlier one says nothing about them.
            if node.boot_id.is_empty() || node.boot_id != note.boot_id {
                (note.boot_id, note.reboot_requested) = (node.boot_id.clone(), None);
            }
            (note.reboot_reference, note.off_reference) = (None, None);
            note.pods.extend(newcomers);
            note.target = target.clone();
        }
        // A broken node may already advertise fewer GPUs than its stuck pods hold.
        let held = pods().map(|pod| pod.gpus).fold(0, u32::saturating_add);
        Note {
            version: note::VERSION,
            cordoned: !node.cordoned || node.cordon_is_ours(),
            allocatable_gpus: note.allocatable_gpus.max(node.allocatable_gpus).max(held),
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
            if note.boot_id.is_empty() && note.reboot_requested.is_none() {
                note.boot_id.clone_from(&node.boot_id);
            }
            let reference = self.progress.rebooted.get(&node.name).filter(|_| shows_a_reboot(node));
            note.reboot_reference = note.reboot_reference.or(reference.cloned());
            note.off_reference = self.progress.off.get(&node.name).cloned().or(note.off_reference);
            (node.note.as_ref() != Some(&note)).then(|| Action::SaveNote { node: node.clone(), note: Some(note) })
        })
    }

    /// A node can hold the note of another recovery, which this one must leave alone.
    fn own_note(self, node: &LiveNode) -> Option<&Note> {
        let ours = |note: &&Note| {
            note.target.uid == self.world.target.uid || self.world.covered.iter().any(|pod| note.covers(pod))
        };
        node.note.as_ref().filter(ours)
    }

    fn quiesce(self) -> Option<Action> {
        let open = self.world.pods.iter().filter_map(|pod| Some((self.world.attempt_to_quiesce(pod)?, &pod.id)));
        // Those of other namespaces are done by hand, and so come last.
        let (attempt, pod) = open
            .filter(|(attempt, _)| !self.progress.quiesced.contains(*attempt))
            .min_by_key(|(_, pod)| pod.namespace != self.world.target.namespace)?;
        Some(Action::Quiesce { attempt: attempt.clone(), namespace: pod.namespace.clone() })
    }

    fn delete(self) -> Option<Action> {
        let mut pods = self
            .world
            .pods
            .iter()
            .filter(|pod| pod.is_safe_to_delete() && !self.world.is_rebooting(pod) && !self.is_proven_dead(pod))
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
        let (may_ask, rebooted_in_this_run) =
            (!self.progress.asked_if_off.contains(name), self.progress.reboots.contains_key(name));
        let Some((node, note)) = node.found().and_then(|node| Some((node, node.note.as_ref()?))) else {
            if rebooted_in_this_run {
                return self.require(Wait::Boot(name.clone()), format!("Node {name} to register again"));
            }
            let reason = format!(
                "Node {name} is gone, which is no proof; give the provider's word with --machine-off {name}=REFERENCE"
            );
            return Some(if may_ask { Action::AskIfOff { node: name.clone() } } else { Action::Stop(reason) });
        };
        if shows_a_reboot(node) {
            Some(Action::AskForRebootReference { node: name.clone() })
        } else if let Some(requested) = &note.reboot_requested {
            let what = format!("{name} to report a boot ID other than {} (reboot requested {requested})", note.boot_id);
            let otherwise = "NotReady followed by Ready is no proof, and a machine that stays off needs --machine-off";
            self.require(Wait::Boot(name.clone()), format!("{what}; {otherwise}"))
        } else if rebooted_in_this_run {
            Some(Action::Stop(format!("{} needs another reboot of {name}, and one run never reboots twice", pod.id)))
        } else if self.progress.rebooted.contains_key(name) && !self.progress.rebooted_by_hand {
            // The reference would later pass for the provider's word about a reboot that began after it was given.
            Some(Action::Stop(format!(
                "{name} shows no reboot since {} was noted on it, so the reference is no proof; to reboot it, leave out --rebooted",
                pod.id
            )))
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
        let referenced = node.note.as_ref().is_some_and(|note| note.reboot_reference.is_some());
        // The pods can go by themselves while a reboot is queued, which would then hit new work.
        if let Some(requested) = node.reboot_requested().filter(|_| !shows_a_reboot(node)) {
            let cancelled = format!("if it was cancelled, remove the node's annotation {}", note::ANNOTATION);
            self.require(
                Wait::Boot(node.name.clone()),
                format!("the reboot of {} that was requested {requested}; {cancelled} and uncordon by hand", node.name),
            )
        } else if node.reboot_requested().is_some() && node.boot_id.is_empty() && !referenced {
            Some(Action::AskForRebootReference { node: node.name.clone() })
        } else if !node.unhealthy.is_empty() {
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
