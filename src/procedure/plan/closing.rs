//! The end of a node's recovery, once nothing of its pods is left: lift the taint, check its health, and uncordon it.

use super::node::halt;
use super::{Need, Plan};
use crate::diagnosis::cause::Cause;
use crate::diagnosis::route::Route;
use crate::procedure::action::{Action, Stage, Topic, Wait};
use crate::procedure::note::{ANNOTATION, Note};
use crate::procedure::proof::{Claim, is_same_machine};
use crate::procedure::scope::Role;
use crate::procedure::world::{LiveNode, LivePod};
use crate::procedure::{health, noting};

impl<'a> Plan<'a> {
    /// The first that applies.
    pub(super) fn close(self, node: &'a LiveNode, note: &Note) -> Option<Need> {
        let name = node.name();
        // The pods can go by themselves while a reboot is queued, which would then hit new work.
        if let Some(requested) = node.reboot_requested().filter(|_| node.awaits_a_reboot()) {
            let cancelled =
                format!("if it was cancelled, remove the annotation and the taint {ANNOTATION}, and uncordon");
            Some(self.await_boot(name, format!("the reboot of {name} that was requested {requested}; {cancelled}")))
        } else if note.reboot_requested.is_some() && note.boot_id.is_empty() && note.reboot_reference.is_none() {
            Some(self.ask(
                Claim::Rebooted,
                name,
                &format!("{name} had no boot ID to show that its reboot has finished"),
            ))
        } else if let Some(pod) = self.left_running(node) {
            let way_on = "to reboot it, pass --escalate";
            Some(halt(name, format!("{name} stays cordoned while {} may be running; {way_on}", pod.id)))
        } else if node.open_marks().any(|mark| mark.removes_node) && node.is_held() {
            // The hold goes with the Node. If its removal is called off, the next run goes on from here.
            None
        } else if node.cordoned {
            self.check(node, note)
        } else if (node.shows_a_reboot() || note.check_failed) && is_same_machine(&note.machine, &node.identity) {
            // The checks follow every reboot, whoever has lifted the cordon.
            self.cordon(name).filter(|_| node.open_marks().all(|mark| !mark.removes_node))
        } else {
            Some(self.finish(node, note, Vec::new()))
        }
    }

    /// A pod that the cordon was for, that may be running, and for which no step is taken now.
    fn left_running(self, node: &'a LiveNode) -> Option<&'a LivePod> {
        self.world.pods_on(node.name()).find(|pod| {
            let is_in_doubt = match pod.route {
                Route::Elsewhere(Cause::StartupPending | Cause::SandboxTeardownFailed) => false,
                Route::Elsewhere(_) => pod.role != Role::Neighbour,
                _ => self.world.missing_report(pod).is_some(),
            };
            is_in_doubt && pod.may_be_running && node.has_noted(pod)
        })
    }

    fn check(self, node: &LiveNode, note: &Note) -> Option<Need> {
        let (name, progress) = (node.name(), self.progress);
        let is_accepted = |check: &String| progress.accepted.get(name).is_some_and(|all| all.contains(check));
        let (accepted, failing): (Vec<_>, Vec<_>) = health::failing(node, progress).into_iter().partition(is_accepted);
        let marks = node.open_marks().map(|mark| format!("{}, and that must come off", mark.on(name)));
        let firm = Vec::from_iter(node.leftovers.iter().cloned().chain(marks));
        // Another controller may lift the cordon when it has finished.
        let keeps_the_taint = !node.leftovers.is_empty()
            || node.open_marks().any(|mark| !mark.needs_daemon_sets)
            || failing.iter().any(|check| check == health::FAILED_BEFORE);
        Some(if let Some(why) = progress.failed_checks.get(name) {
            halt(name, format!("{name} stays cordoned, since your check failed: {why}"))
        } else if node.is_tainted && !keeps_the_taint {
            Action::LiftTaint(node.clone()).into()
        } else if !failing.is_empty() || !firm.is_empty() {
            let way_on = if firm.is_empty() { ". To free it all the same, pass --accept-degraded" } else { "" };
            let what = format!("{name} to be healthy: {}{way_on}", [firm, failing].concat().join("; "));
            self.require(Topic::Node(name.into()), Stage::Uncordon, Wait::Health(name.into()), what)
        } else if progress.verifies && !progress.did_to_node(Stage::Verify, name) {
            Action::Verify(node.clone()).into()
        } else if node.cordon_is_ours() && !node.marks.is_empty() {
            // The controller that was taken over may rely on the cordon. The note stays, so that a later run lifts it.
            return None;
        } else {
            self.finish(node, note, accepted)
        })
    }

    fn finish(self, node: &LiveNode, note: &Note, despite: Vec<String>) -> Need {
        let recovery = noting::finished(note, self.world, self.progress, node);
        Action::Close { node: node.clone(), recovery, despite }.into()
    }
}
