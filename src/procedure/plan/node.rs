//! The steps that are taken once for a node, whichever of its pods calls for them.

use super::{Need, Plan};
use crate::diagnosis::cause::Cause;
use crate::diagnosis::route::Route;
use crate::procedure::action::{Action, Stage, Topic, Wait};
use crate::procedure::departed::Departed;
use crate::procedure::note::{ANNOTATION, Note};
use crate::procedure::permit::{Obstacle, Permit};
use crate::procedure::proof::{Claim, not_off};
use crate::procedure::scope::Role;
use crate::procedure::world::{LiveNode, LivePod};
use crate::procedure::{departed, noting};

fn halt(node: &str, reason: String) -> Need {
    Action::Halt(Topic::Node(node.into()), reason).into()
}

impl<'a> Plan<'a> {
    /// What comes before the steps of the node's pods.
    pub(super) fn first_on_node(self, name: &str) -> Option<Need> {
        if self.progress.commands.contains(name) {
            let what = format!("the provider's command for {name}");
            return Some(Need::Wait(Stage::Reboot, Wait::Command(name.into()), what));
        }
        if let Some(reason) = self.progress.reference(Claim::Off, name).and_then(|_| not_off(self.world, name)) {
            return Some(halt(name, format!("{reason}: that reference is no proof")));
        }
        let node = self.world.node(name)?;
        let note = noting::updated(self.world, self.progress, node)?;
        Some(Action::SaveNote { node: node.clone(), note }.into())
    }

    pub(super) fn cordon(self, name: &str) -> Option<Need> {
        self.cordon.get_or_init(|| self.note_and_cordon(name)).clone()
    }

    fn note_and_cordon(self, name: &str) -> Option<Need> {
        let node = self.world.node(name)?;
        if node.note.is_none() && self.progress.did_to_node(Stage::Reboot, name) {
            return Some(halt(name, format!("the note on {name} was removed after this run requested its reboot")));
        }
        let note = noting::covering(self.world, node);
        Some(
            Action::Cordon { node: node.clone(), note: Note { cordoned: note.cordoned || !node.cordoned, ..note } }
                .into(),
        )
    }

    /// Asks once for a reference without which the node cannot go on.
    pub(super) fn ask(self, claim: Claim, name: &str, why: &str) -> Need {
        if self.progress.did_to_node(Stage::AskForProof(claim), name) {
            halt(name, format!("{why}: pass {} {name}=REFERENCE", claim.flag()))
        } else {
            Action::AskForProof { claim, node: name.into() }.into()
        }
    }

    /// For a node that shows no reboot since `reason` was noted on it.
    pub(super) fn reboot(self, node: &LiveNode, reason: &str) -> Need {
        self.reboot.get_or_init(|| self.towards_a_reboot(node, reason)).clone()
    }

    fn towards_a_reboot(self, node: &LiveNode, reason: &str) -> Need {
        let (name, progress) = (node.name(), self.progress);
        if let Some((note, requested)) = node.note.as_ref().zip(node.reboot_requested()) {
            let what = format!(
                "{name} to report a boot ID other than {} (reboot requested {requested}); NotReady followed by Ready \
                 is no proof, and a machine that stays off needs --machine-off",
                note.boot_id
            );
            self.await_boot(name, what)
        } else if progress.did_to_node(Stage::Reboot, name) {
            halt(name, format!("{reason} needs another reboot of {name}, and one run never reboots twice"))
        } else if progress.reference(Claim::Rebooted, name).is_some() && !progress.reboots_by_hand {
            // The reference would later pass for the provider's word about a reboot that began after it was given.
            let why = format!("{name} shows no reboot since {reason} was noted on it, so the reference is no proof");
            halt(name, format!("{why}; to reboot it, leave out --rebooted"))
        } else if not_off(self.world, name).is_none() && !progress.did_to_node(Stage::AskIfOff, name) {
            Action::AskIfOff { node: name.into() }.into()
        } else {
            match Permit::of(node, reason, self.world, progress) {
                Ok(permit) => Action::Reboot(permit).into(),
                Err(Obstacle::Refused(why)) => halt(name, why),
                Err(Obstacle::Undrained(pods)) => Action::Drain { node: name.into(), pods }.into(),
                Err(Obstacle::Awaits(wait, what)) => self.require(Topic::Node(name.into()), Stage::Drain, wait, what),
                Err(Obstacle::Lingers(wait)) => Need::Wait(Stage::Drain, wait, "the evicted pods to go".into()),
            }
        }
    }

    fn await_boot(self, name: &str, what: String) -> Need {
        self.require(Topic::Node(name.into()), Stage::AskForProof(Claim::Rebooted), Wait::Boot(name.into()), what)
    }

    /// For a node on which no pod has a step left.
    pub(super) fn without_pods(self, name: &str) -> Option<Need> {
        let node = self.world.node(name).filter(|_| !self.progress.did_to_node(Stage::Uncordon, name))?;
        let note = self.world.own_note(node);
        let has_a_ghost = note.is_some_and(|note| note.ghost.is_some());
        // Someone may have force-deleted a pod before its cordon.
        let went_early = |pod: &Departed| {
            let is_noted = note.is_some_and(|note| note.pods.iter().any(|noted| noted.uid == pod.uid));
            self.world.scope.covers(&pod.uid) && !is_noted && !pod.ended_in_order
        };
        if self.world.scope.ghosts.contains_key(name) && !has_a_ghost || node.departed.iter().any(went_early) {
            return self.cordon(name);
        }
        let note = note.filter(|note| node.is_ready() || note.off_reference.is_none())?;
        match departed::unaccounted_for(node, note, self.world, self.progress) {
            Some(_) if !node.cordoned => self.cordon(name),
            Some(_) if node.awaits_a_reboot() => Some(self.close(node, note)),
            // An inspection that the agent contradicts must not slide into a reboot.
            Some(what) if self.progress.reference(Claim::Inspected, name).is_some() => Some(halt(
                name,
                format!("{name} stays cordoned for {what}, so the inspection is no proof; leave it out"),
            )),
            Some(what) => Some(self.reboot(node, &what)),
            None => Some(self.close(node, note)),
        }
    }

    /// A pod that the cordon was for, that may be running, and for which no step is taken now.
    fn left_running(self, node: &'a LiveNode) -> Option<&'a LivePod> {
        self.world.pods_on(node.name()).find(|pod| {
            let is_in_doubt = match pod.route {
                Route::Elsewhere(cause) => !matches!(cause, Cause::StartupPending | Cause::SandboxTeardownFailed),
                _ => self.world.missing_report(pod).is_some(),
            };
            is_in_doubt && pod.may_be_running && pod.role != Role::Neighbour && node.has_noted(pod)
        })
    }

    fn close(self, node: &'a LiveNode, note: &Note) -> Need {
        let name = node.name();
        // The pods can go by themselves while a reboot is queued, which would then hit new work.
        if let Some(requested) = node.reboot_requested().filter(|_| node.awaits_a_reboot()) {
            let cancelled =
                format!("if it was cancelled, remove the node's annotation {ANNOTATION} and uncordon by hand");
            self.await_boot(name, format!("the reboot of {name} that was requested {requested}; {cancelled}"))
        } else if note.reboot_requested.is_some() && note.boot_id.is_empty() && note.reboot_reference.is_none() {
            self.ask(Claim::Rebooted, name, &format!("{name} had no boot ID to show that its reboot has finished"))
        } else if let Some(pod) = self.left_running(node) {
            halt(name, format!("{name} stays cordoned while {} may be running; to reboot it, pass --escalate", pod.id))
        } else if node.cordoned && !node.unhealthy.is_empty() {
            let what = format!("{name} to be healthy: {}", node.unhealthy.join("; "));
            self.require(Topic::Node(name.into()), Stage::Uncordon, Wait::Health(name.into()), what)
        } else {
            Action::Close { node: node.clone(), recovery: noting::finished(note, self.world, self.progress, node) }
                .into()
        }
    }
}
