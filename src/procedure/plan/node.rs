//! The steps that are taken once for a node, whichever of its pods calls for them.

use super::{Need, Plan};
use crate::procedure::action::{Action, Stage, Topic, Wait};
use crate::procedure::departed::Departed;
use crate::procedure::note::Note;
use crate::procedure::permit::{Obstacle, Permit, about_another_repair};
use crate::procedure::proof::{Claim, is_same_machine, not_off};
use crate::procedure::world::LiveNode;
use crate::procedure::{departed, noting};

pub(super) fn halt(node: &str, reason: String) -> Need {
    Action::Halt(Topic::Node(node.into()), reason).into()
}

impl Plan<'_> {
    /// What comes before the steps of the node's pods.
    pub(super) fn first_on_node(self, name: &str) -> Option<Need> {
        if self.progress.commands.contains(name) {
            let what = format!("the provider's command for {name}");
            return Some(Need::Wait(Stage::Reboot, Wait::Command(name.into()), what));
        }
        if self.progress.checks.contains(name) {
            let wait = Need::Wait(Stage::Verify, Wait::Command(name.into()), format!("your check on {name}"));
            return self.world.node(name).and_then(|node| self.restore(node)).or(Some(wait));
        }
        if let Some(reason) = self.progress.reference(Claim::Off, name).and_then(|_| not_off(self.world, name)) {
            return Some(halt(name, format!("{reason}: that reference is no proof")));
        }
        let node = self.world.node(name)?;
        match noting::updated(self.world, self.progress, node) {
            Some(note) => Some(Action::SaveNote { node: node.clone(), note }.into()),
            None => self.restore(node),
        }
    }

    /// The taint shows that the hold still stands, whoever has lifted the cordon.
    fn restore(self, node: &LiveNode) -> Option<Need> {
        let note = self.world.own_note(node).filter(|note| is_same_machine(&note.machine, &node.identity))?;
        let did = |stage| self.progress.did_to_node(stage, node.name());
        let is_ours = node.is_tainted || did(Stage::LiftTaint) || self.progress.checks.contains(node.name());
        let needs_the_taint = node.awaits_a_reboot() || self.progress.failed_checks.contains_key(node.name());
        let is_partly_lifted = if node.cordoned { needs_the_taint && !node.is_tainted } else { is_ours };
        // A cordon that went with the reboot still belongs to whoever set it, unless that controller has finished.
        let has_no_owner = !node.is_past_the_permit() || !note.taken_over.is_empty() && node.marks.is_empty();
        let cordoned = note.cordoned || !node.cordoned && has_no_owner;
        is_partly_lifted.then(|| Action::Hold { node: node.clone(), note: Note { cordoned, ..note.clone() } }.into())
    }

    /// In place of the node's steps, if another controller is at work on it.
    pub(super) fn leave_to_others(self, topic: Topic, node: &LiveNode) -> Option<Need> {
        let (name, mark) = (node.name(), self.world.left_to(node)?);
        let may_be_off = self.world.may_be_off(name);
        let off = format!("; if the machine is off, pass --machine-off {name}=REFERENCE");
        let why = about_another_repair(mark, name) + if may_be_off { &off } else { "" };
        Some(if may_be_off && !self.progress.did_to_node(Stage::AskIfOff, name) {
            Action::AskIfOff { node: name.into() }.into()
        } else if mark.removes_node {
            let what = format!("the machine to go, which needs no reboot: {why}");
            self.require(topic, Stage::AskForProof(Claim::Off), Wait::Removal(name.into()), what)
        } else {
            Action::Halt(topic, why).into()
        })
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

    pub(super) fn await_boot(self, name: &str, what: String) -> Need {
        self.require(Topic::Node(name.into()), Stage::AskForProof(Claim::Rebooted), Wait::Boot(name.into()), what)
    }

    /// For a node on which no pod has a step left.
    pub(super) fn without_pods(self, name: &str) -> Option<Need> {
        let node = self.world.node(name).filter(|_| !self.progress.did_to_node(Stage::Uncordon, name))?;
        let note = self.world.own_note(node);
        let has_a_ghost = note.is_some_and(|note| note.ghost.is_some());
        let others = || self.leave_to_others(Topic::Node(name.into()), node);
        // Someone may have force-deleted a pod before its cordon.
        let went_early = |pod: &Departed| {
            let is_noted = note.is_some_and(|note| note.pods.iter().any(|noted| noted.uid == pod.uid));
            self.world.scope.covers(&pod.uid) && !is_noted && !pod.ended_in_order
        };
        if self.world.scope.ghosts.contains_key(name) && !has_a_ghost || node.departed.iter().any(went_early) {
            return others().or_else(|| self.cordon(name));
        }
        let note = note.filter(|note| node.is_ready() || note.off_reference.is_none())?;
        match departed::unaccounted_for(node, note, self.world, self.progress) {
            Some(_)
                if !node.is_past_the_permit()
                    && let Some(need) = others() =>
            {
                Some(need)
            }
            Some(_) if !node.cordoned => self.cordon(name),
            Some(_) if node.awaits_a_reboot() => self.close(node, note),
            // An inspection that the agent contradicts must not slide into a reboot.
            Some(what) if self.progress.reference(Claim::Inspected, name).is_some() => Some(halt(
                name,
                format!("{name} stays cordoned for {what}, so the inspection is no proof; leave it out"),
            )),
            Some(what) => Some(self.reboot(node, &what)),
            None => self.close(node, note),
        }
    }
}
