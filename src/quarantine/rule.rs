//! What a Node's quarantine should be, as a pure function.

use std::time::Duration;

use jiff::Timestamp;

use crate::diagnosis::cause::Cause;
use crate::diagnosis::deadline::Deadline;
use crate::diagnosis::facts::{Node, NodeState};
use crate::diagnosis::quarantine::{DAY, HeldPod, Note, Quarantine, VERSION};
use crate::index::watched::Watched;

const MAX_PODS: usize = 64;
const MAX_RECENT: usize = 10;

/// One Node, with its watched pods.
pub(super) struct Case<'a> {
    pub node: &'a Node,
    pub pods: &'a [Watched],
    pub threshold: Duration,
}

/// Its kubelet has reported its end and then released it. A tenant can stage neither.
fn is_torn_down(one: &Watched) -> bool {
    !one.item.pod.node_lock_holds() && one.item.pod.has_ended_by_its_kubelet() && !one.lingered
}

fn has_ended_in_order(one: &Watched) -> bool {
    is_torn_down(one) && one.had_events && !one.item.verdict.may_be_running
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
        let (was_held, since) = (note.holds(), note.since().as_second());
        note.pods.retain(|pod| {
            let has_ended = self.pods.iter().any(|one| one.item.pod.uid == pod.uid && has_ended_in_order(one));
            !has_ended && self.node.proven_gone_at(&pod.uid) < Some(since)
        });
        for one in Vec::from_iter(self.wedged(&note).filter(|_| !current.exempt)) {
            self.add(&mut note, one);
        }
        if note.holds() && !was_held {
            note.recent.retain(|began| now.duration_since(*began) < DAY);
            note.recent.push(Timestamp::from_second(now.as_second()).unwrap_or(now));
            keep_the_last(&mut note.recent, MAX_RECENT);
        }
        if note.holds() && (!was_held || note.boot_id.is_empty()) {
            (note.version, note.boot_id) = (VERSION, self.node.boot_id.clone());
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
            let is_open = !(is_torn_down(one) || is_proven || has_rebooted || note.released.contains(uid));
            self.is_ready() && one.item.may_hold_gpus() && is_open && (self.is_stuck_running(one) || is_a_ghost)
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

    fn add(&self, note: &mut Note, one: &Watched) {
        let pod = &one.item.pod;
        let known = note.pods.iter().position(|held| held.uid == pod.uid);
        if known.is_none() && note.pods.len() >= MAX_PODS {
            note.more = true;
            return;
        }
        let index = known.unwrap_or_else(|| {
            let (namespace, name, uid) = (pod.namespace.clone(), pod.name.clone(), pod.uid.clone());
            note.pods.push(HeldPod { namespace, name, uid, gpus: one.item.gpus, due: one.due, kill_failed: false });
            note.pods.len() - 1
        });
        let held = &mut note.pods[index];
        // Until its first deadline the pod may just be ignoring SIGTERM, beside an event of its tenant's own.
        held.kill_failed |= one.item.verdict.cause == Cause::ContainerKillFailed
            && self.is_stuck_running(one)
            && self.was_past(held.due, one)
            && one.failure.is_some_and(|failure| self.node.kept_readiness_since(failure.second));
    }
}

fn keep_the_last<T>(list: &mut Vec<T>, count: usize) {
    list.drain(..list.len().saturating_sub(count));
}
