//! The terminating pods, and what must be remembered about them from one change to the next.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use indexmap::set::MutableValues;
use jiff::{SignedDuration, Timestamp};

use crate::diagnosis::cause::Cause;
use crate::diagnosis::deadline::Deadline;
use crate::diagnosis::facts::{KillFailure, Pod};
use crate::diagnosis::item::Item;
use crate::diagnosis::liveness::missed_deadline;

/// A kubelet releases the node lock within seconds of reporting a pod's end, if nothing of the pod is left.
const TEAR_DOWN: SignedDuration = SignedDuration::from_mins(1);

/// How the node lock went. For a pod that reads as killed, only this tells its kubelet from a force delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Release {
    NotSeen,
    Prompt,
    /// A while after its end was reported.
    Late,
}

#[derive(Debug)]
pub(super) struct Tracked {
    pub pod: Arc<Pod>,
    /// The deadline from before the final delete, which moves the timestamp to now.
    pub promised: Deadline,
    /// The node's boot while the pod was terminating. No process of the pod survives into a later one.
    pub boot_id: Option<Arc<str>>,
    /// Why it got stuck, and with how many GPUs, once the log has said that it is.
    pub incident: Option<(Cause, u32)>,
    /// A later delete has cut its grace period.
    shortened: bool,
    /// The latest deadline that its kubelet may be keeping to: the first that was seen, or that of its own grace period.
    pub due: Timestamp,
    /// When its kubelet reported its end.
    ended: Option<Timestamp>,
    pub release: Release,
}

/// It is known by its pod's UID, which is so kept once.
impl Borrow<str> for Tracked {
    fn borrow(&self) -> &str {
        &self.pod.uid
    }
}

impl Hash for Tracked {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.pod.uid.hash(state);
    }
}

impl PartialEq for Tracked {
    fn eq(&self, other: &Self) -> bool {
        self.pod.uid == other.pod.uid
    }
}

impl Eq for Tracked {}

#[derive(Debug)]
pub(super) struct Pods {
    threshold: Duration,
    /// In order of arrival, which is about that of their addresses. In any other, a pass mostly waits for memory.
    by_uid: IndexSet<Tracked>,
}

impl Pods {
    pub fn new(threshold: Duration) -> Self {
        Self { threshold, by_uid: IndexSet::new() }
    }

    pub fn is_stuck(&self, pod: &Pod, now: Timestamp) -> bool {
        pod.deadline.is_stuck(now, self.threshold)
    }

    /// The known copy if nothing has changed, so that a relist does not hold each pod twice.
    pub fn share(&self, pod: Pod) -> Arc<Pod> {
        let known = self.by_uid.get(&*pod.uid).map(|tracked| &tracked.pod);
        known.filter(|known| ***known == pod).cloned().unwrap_or_else(|| pod.into())
    }

    pub fn update(&mut self, mut pod: Arc<Pod>, now: Timestamp) {
        let Some((_, tracked)) = self.by_uid.get_full_mut2(&*pod.uid) else {
            let cut =
                SignedDuration::from_secs(pod.own_grace_seconds.saturating_sub(pod.grace_seconds.unwrap_or(0)).max(0));
            let (promised, due) =
                (pod.deadline.clone(), pod.deadline.sort_key().checked_add(cut).unwrap_or(Timestamp::MAX));
            let last_end = pod.containers.last_end.and_then(|second| Timestamp::from_second(second).ok());
            let ended = pod.has_ended_by_its_kubelet().then(|| last_end.unwrap_or(now));
            let tracked = Tracked {
                pod,
                promised,
                boot_id: None,
                incident: None,
                shortened: false,
                due,
                ended,
                release: Release::NotSeen,
            };
            self.by_uid.insert(tracked);
            return;
        };
        tracked.shortened |= pod.grace_seconds < tracked.pod.grace_seconds;
        tracked.ended = tracked.ended.or(pod.has_ended_by_its_kubelet().then_some(now));
        if tracked.pod.node_lock_holds() && !pod.node_lock_holds() {
            let is_late = tracked.ended.is_some_and(|ended| now.duration_since(ended) > TEAR_DOWN);
            tracked.release = if is_late { Release::Late } else { Release::Prompt };
        }
        // A force delete moves the timestamp to now, which must not make a stuck pod look healthy.
        let was_stuck = tracked.pod.deadline.is_stuck(now, self.threshold);
        let mut deadline = pod.deadline.clone();
        if was_stuck {
            deadline = tracked.pod.deadline.clone();
        } else if let (Deadline::At(old), Deadline::At(new)) = (&tracked.pod.deadline, &pod.deadline)
            && tracked.shortened
        {
            // Older servers move it back to the first delete, which would make a long, healthy shutdown look stuck.
            deadline = Deadline::At(Timestamp::from_second(now.as_second()).unwrap_or(now).min(*old).max(*new));
        }
        if was_stuck || pod.node_lock_holds() {
            tracked.promised = deadline.clone();
        }
        if deadline != pod.deadline {
            Arc::make_mut(&mut pod).deadline = deadline;
        }
        tracked.pod = pod;
    }

    /// A pod that a force delete left behind stays stuck for the kill that had failed before it.
    pub fn note_failure(&mut self, namespace: &str, uid: &str, failure: impl FnOnce(&Pod) -> Option<KillFailure>) {
        let Some((_, tracked)) =
            self.by_uid.get_full_mut2(uid).filter(|(_, tracked)| tracked.pod.namespace == namespace)
        else {
            return;
        };
        if let Some(missed) = missed_deadline(&tracked.pod, || failure(&tracked.pod).into()) {
            Arc::make_mut(&mut tracked.pod).deadline = missed;
        }
    }

    pub fn has(&self, namespace: &str, uid: &str) -> bool {
        self.by_uid.get(uid).is_some_and(|tracked| tracked.pod.namespace == namespace)
    }

    pub fn has_stuck(&self, uid: &str, now: Timestamp) -> bool {
        self.by_uid.get(uid).is_some_and(|tracked| self.is_stuck(&tracked.pod, now))
    }

    pub fn remove(&mut self, uid: &str) -> Option<Tracked> {
        self.by_uid.swap_take(uid)
    }

    /// Removes and returns the pods of `namespace`, or of all, that are not in `present`.
    pub fn remove_absent(&mut self, namespace: Option<&str>, present: &HashSet<&str>) -> Vec<Tracked> {
        let absent = |tracked: &Tracked| {
            namespace.is_none_or(|namespace| namespace == tracked.pod.namespace) && !present.contains(&*tracked.pod.uid)
        };
        self.by_uid.extract_if(.., absent).collect()
    }

    pub fn tracked(&self) -> impl Iterator<Item = &Tracked> {
        self.by_uid.iter()
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.by_uid.iter().map(|tracked| &tracked.pod)
    }

    pub fn stuck(&self, now: Timestamp) -> impl Iterator<Item = &Arc<Pod>> {
        self.all().filter(move |pod| self.is_stuck(pod, now))
    }

    /// The stuck pods that have no incident yet.
    pub fn newly_stuck(&self, now: Timestamp) -> Vec<Arc<Pod>> {
        let fresh = self.by_uid.iter().filter(|tracked| tracked.incident.is_none() && self.is_stuck(&tracked.pod, now));
        fresh.map(|tracked| tracked.pod.clone()).collect()
    }

    /// The first cause stays, since the later ones tell of the recovery. Only a failed kill explains more.
    pub fn note_incident(&mut self, item: &Item) {
        let Some((_, tracked)) = self.by_uid.get_full_mut2(&*item.pod.uid) else { return };
        let (cause, gpus) = tracked.incident.get_or_insert((item.verdict.cause, 0));
        *gpus = item.gpus.max(*gpus);
        let is_a_failed_kill = matches!(item.verdict.cause, Cause::ContainerKillFailed | Cause::SandboxTeardownFailed);
        if is_a_failed_kill && *cause != Cause::ContainerKillFailed {
            *cause = item.verdict.cause;
        }
    }

    pub fn with_incident(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.by_uid.get(uid).filter(|tracked| tracked.incident.is_some()).map(|tracked| &tracked.pod)
    }

    /// `None` for an invalid timestamp.
    pub fn seconds_stuck(&self, item: &Item) -> Option<f64> {
        item.overdue_seconds.map(|overdue| (overdue as f64 + 1. - self.threshold.as_secs_f64()).max(1.))
    }

    /// Notes the boot ID for each pod that has none yet.
    pub fn note_boots(&mut self, boot_id: impl Fn(&Pod) -> Option<Arc<str>>) {
        self.by_uid.retain2(|tracked| {
            tracked.boot_id = tracked.boot_id.take().or_else(|| boot_id(&tracked.pod));
            true
        });
    }
}
