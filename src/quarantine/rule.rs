//! What a Node's quarantine should be, as a pure function.

use std::time::Duration;

use jiff::Timestamp;

use crate::diagnosis::cause::Cause;
use crate::diagnosis::deadline::Deadline;
use crate::diagnosis::facts::{Node, NodeState};
use crate::diagnosis::quarantine::{DAY, HeldPod, Note, Quarantine, VERSION};
use crate::index::watched::{Release, Watched};

const MAX_PODS: usize = 64;
const MAX_RECENT: usize = 10;

/// One Node, with its watched pods.
pub(super) struct Case<'a> {
    pub node: &'a Node,
    pub pods: &'a [Watched],
    pub threshold: Duration,
}

/// Its kubelet has reported its end and then released it. A tenant can stage neither.
fn is_torn_down(Watched { item, release, .. }: &Watched) -> bool {
    let may_be_forced = item.pod.containers.any_maybe_lost && *release == Release::Late;
    !item.pod.node_lock_holds() && item.pod.has_ended_by_its_kubelet() && !may_be_forced
}

/// It was held, and seemed to end, and then a kill failed.
fn has_returned(one: &Watched) -> bool {
    one.left_held && one.failure.is_some_and(|last| !last.sandbox_only && last.second > one.at.as_second())
}

fn has_ended_in_order(one: &Watched) -> bool {
    let was_seen = one.had_events && (one.release == Release::Prompt || !one.item.pod.containers.any_maybe_lost);
    is_torn_down(one) && was_seen && !one.item.verdict.may_be_running && !has_returned(one)
}

impl Case<'_> {
    pub fn current(&self) -> Quarantine {
        self.node.quarantine.as_deref().cloned().unwrap_or_default()
    }

    pub fn wanted(&self, now: Timestamp) -> Quarantine {
        let current = self.current();
        if current.unreadable {
            // It may name a pod that is still there.
            let tainted = !current.exempt && (current.tainted || self.wedged(&current.note).next().is_some());
            return Quarantine { tainted, unkillable: !current.exempt && current.unkillable, ..current };
        }
        let mut note = current.note;
        self.release(&mut note, current.exempt);
        let (was_held, now) = (note.holds(), Timestamp::from_second(now.as_second()).unwrap_or(now));
        note.pods.retain(|pod| {
            let has_ended = self.pods.iter().any(|one| one.item.pod.uid == pod.uid && has_ended_in_order(one));
            !has_ended && !self.node.has_proof_of(pod)
        });
        for one in Vec::from_iter(self.wedged(&note).filter(|_| !current.exempt)) {
            self.add(&mut note, one, now);
        }
        if note.holds() && !was_held {
            note.recent.retain(|began| now.duration_since(*began) < DAY);
            note.recent.push(now);
            keep_the_last(&mut note.recent, MAX_RECENT);
        }
        if note.holds() && (!was_held || note.boot_id.is_empty()) {
            (note.version, note.boot_id) = (VERSION, self.node.boot_id.to_string());
        }
        let unkillable = note.pods.iter().any(|pod| pod.kill_failed) && !note.is_repeated();
        Quarantine { tainted: note.holds(), unkillable, note, ..current }
    }

    fn is_ready(&self) -> bool {
        self.node.state() == NodeState::Ready
    }

    /// After a reboot, or for an exempt node. There a pod that is still in the API counts again once the label is off.
    fn release(&self, note: &mut Note, is_exempt: bool) {
        let has_rebooted =
            self.is_ready() && !note.boot_id.is_empty() && self.node.is_in_boot(&note.boot_id) == Some(false);
        if has_rebooted || is_exempt {
            let is_in_the_api = |uid: &String| self.pods.iter().any(|one| one.item.pod.uid == *uid && !one.has_left);
            note.released
                .extend(note.pods.drain(..).map(|pod| pod.uid).filter(|uid| has_rebooted || !is_in_the_api(uid)));
            keep_the_last(&mut note.released, MAX_PODS);
            note.more = false;
        }
    }

    /// The pods that call for the taint.
    pub fn wedged<'a>(&'a self, note: &Note) -> impl Iterator<Item = &'a Watched> {
        self.pods.iter().filter(|one| {
            let (uid, failure) = (&one.item.pod.uid, one.failure.filter(|failure| !failure.sandbox_only));
            let is_proven =
                self.node.proven_gone_at(uid).is_some_and(|at| failure.is_none_or(|last| last.second <= at));
            let has_rebooted = one.boot_id.as_ref().and_then(|boot_id| self.node.is_in_boot(boot_id)) == Some(false);
            let is_a_ghost = one.has_left && one.item.verdict.may_be_running && failure.is_some();
            let is_open = !(is_proven || has_rebooted || note.released.contains(uid));
            let is_wedged = !is_torn_down(one) && (self.is_stuck_running(one) || is_a_ghost) || has_returned(one);
            self.is_ready() && (one.item.gpus > 0 || one.item.unresolved_claims > 0) && is_open && is_wedged
        })
    }

    fn is_stuck_running(&self, one: &Watched) -> bool {
        let deadline = match one.item.pod.deadline {
            Deadline::At(deadline) => deadline,
            // That rests on the time in an event, which a tenant can write.
            Deadline::Missed(_) => one.due,
            Deadline::Invalid(_) => return false,
        };
        matches!(one.item.verdict.cause, Cause::ContainerKillFailed | Cause::ContainersRunning)
            && self.was_past(deadline, one)
    }

    fn was_past(&self, deadline: Timestamp, one: &Watched) -> bool {
        Deadline::At(deadline).is_stuck(one.at, self.threshold)
    }

    fn add(&self, note: &mut Note, one: &Watched, added: Timestamp) {
        let pod = &one.item.pod;
        let known = note.pods.iter().position(|held| held.uid == pod.uid);
        if known.is_none() && note.pods.len() >= MAX_PODS {
            note.more = true;
            return;
        }
        let index = known.unwrap_or_else(|| {
            let (namespace, name, uid) = (pod.namespace.to_string(), pod.name.to_string(), pod.uid.clone());
            note.pods.push(HeldPod {
                namespace,
                name,
                uid,
                gpus: one.item.gpus,
                added,
                due: one.due,
                kill_failed: false,
            });
            note.pods.len() - 1
        });
        let held = &mut note.pods[index];
        // The proof's clock may be ahead of ours, and the pod would then leave and join the note for ever.
        let after_proof = self.node.proven_gone_at(&pod.uid).and_then(|at| Timestamp::from_second(at + 1).ok());
        held.added = held.added.max(after_proof.unwrap_or_default());
        // A pod may just be starting, or ignoring SIGTERM until it is due, beside an event of its tenant's own.
        held.kill_failed |= one.item.verdict.cause == Cause::ContainerKillFailed
            && (pod.containers.work_running || pod.containers.any_maybe_lost)
            && self.is_stuck_running(one)
            && self.was_past(held.due, one)
            && one.failure.is_some_and(|failure| self.node.kept_readiness_since(failure.second));
    }
}

fn keep_the_last<T>(list: &mut Vec<T>, count: usize) {
    list.drain(..list.len().saturating_sub(count));
}
