//! The pods that the API has on this node, and since when each other cgroup has had none.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::api::extract;
use crate::api::wire::model;
use crate::diagnosis::deadline::Deadline;
use crate::diagnosis::ghost::is_static_pod;

/// What is kept of a pod.
#[derive(Clone, Debug, Default)]
pub(super) struct Pod {
    namespace: String,
    name: String,
    static_id: Option<String>,
    deadline: Option<Deadline>,
    /// The grace period that the kubelet gives it even after a force delete.
    grace: SignedDuration,
    grace_end: Option<Timestamp>,
}

impl Pod {
    pub fn of(pod: &model::Pod) -> Self {
        let metadata = &pod.metadata;
        Self {
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            static_id: metadata.static_pod_id().filter(|id| super::cgroups::is_pod_id(id)).cloned(),
            deadline: extract::deadline(metadata),
            grace: SignedDuration::from_secs(pod.spec.termination_grace_seconds),
            grace_end: metadata.deleted.timestamp().filter(|_| metadata.grace_seconds.is_some_and(|grace| grace > 0)),
        }
    }
}

/// A pod to look for in the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Target {
    pub uid: String,
    pub static_id: Option<String>,
    pub state: ApiState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum ApiState {
    InApi { namespace: String, name: String },
    Removed { in_grace_period: bool },
}

impl Target {
    /// Both, since a tenant can write the annotation that gives the second.
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        [&self.uid].into_iter().chain(&self.static_id)
    }
}

#[derive(Clone, Copy, Debug)]
struct Removal {
    at: Timestamp,
    grace_end: Timestamp,
    /// The API had it, so it is no static pod, whatever a mirror pod says.
    was_seen: bool,
}

#[derive(Debug, Default)]
pub(super) struct PodCache {
    pub is_current: bool,
    threshold: Duration,
    in_api: HashMap<String, Pod>,
    removed: HashMap<String, Removal>,
}

impl PodCache {
    pub fn new(threshold: Duration) -> Self {
        Self { threshold, ..Self::default() }
    }

    pub fn update(&mut self, uid: &str, mut pod: Pod, now: Timestamp) {
        if let Some(known) = self.in_api.get(uid).filter(|_| pod.deadline.is_some()) {
            pod.grace_end = pod.grace_end.or(known.grace_end);
            // A force delete moves the deadline to now, which must not make a stuck pod look healthy.
            if self.is_stuck(known, now) {
                pod.deadline.clone_from(&known.deadline);
            }
        }
        pod.static_id
            .take_if(|id| self.in_api.contains_key(id) || self.removed.get(id).is_some_and(|gone| gone.was_seen));
        self.in_api.values_mut().for_each(|other| _ = other.static_id.take_if(|id| id == uid));
        self.removed.retain(|id, _| id != uid && Some(id) != pod.static_id.as_ref());
        self.in_api.insert(uid.into(), pod);
    }

    pub fn remove(&mut self, uid: &str, now: Timestamp) {
        if let Some(pod) = self.in_api.remove(uid) {
            let grace_end = pod.grace_end.unwrap_or(now.checked_add(pod.grace).unwrap_or(Timestamp::MAX));
            self.removed.insert(uid.into(), Removal { at: now, grace_end, was_seen: true });
        }
    }

    pub fn replace(&mut self, pods: HashMap<String, Pod>, now: Timestamp) {
        let gone: Vec<String> = self.in_api.keys().filter(|uid| !pods.contains_key(*uid)).cloned().collect();
        gone.iter().for_each(|uid| self.remove(uid, now));
        pods.into_iter().for_each(|(uid, pod)| self.update(&uid, pod, now));
    }

    pub fn note_cgroups(&mut self, in_kernel: &HashSet<&String>, now: Timestamp) {
        self.removed.retain(|id, _| in_kernel.contains(id));
        if !self.is_current {
            return;
        }
        let mirrored: HashSet<&String> = self.in_api.values().filter_map(|pod| pod.static_id.as_ref()).collect();
        // A static pod needs no mirror pod, so its absence from the API means nothing.
        let is_stray = |id: &&String| !self.in_api.contains_key(*id) && !mirrored.contains(id) && !is_static_pod(id);
        for id in in_kernel.iter().copied().filter(is_stray) {
            self.removed.entry(id.clone()).or_insert(Removal { at: now, grace_end: now, was_seen: false });
        }
    }

    fn is_stuck(&self, pod: &Pod, now: Timestamp) -> bool {
        pod.deadline.as_ref().is_some_and(|deadline| deadline.is_stuck(now, self.threshold))
    }

    /// Whether the pod is terminating or gone. `None` if that is not known.
    pub fn is_leaving(&self, uid: &str) -> Option<bool> {
        let mirror = || self.in_api.values().find(|pod| pod.static_id.as_deref() == Some(uid));
        match self.in_api.get(uid).or_else(mirror) {
            Some(pod) if pod.deadline.is_some() => Some(true),
            _ if self.removed.contains_key(uid) => Some(true),
            known => self.is_current.then_some(known.is_none() && !is_static_pod(uid)),
        }
    }

    pub fn target(&self, uid: &str) -> Target {
        let pod = self.in_api.get(uid);
        let in_api = |pod: &Pod| ApiState::InApi { namespace: pod.namespace.clone(), name: pod.name.clone() };
        Target {
            uid: uid.into(),
            static_id: pod.and_then(|pod| pod.static_id.clone()),
            state: pod.map_or(ApiState::Removed { in_grace_period: false }, in_api),
        }
    }

    /// The stuck pods and, while the cache is current, those that have been out of the API for the threshold.
    pub fn targets(&self, now: Timestamp) -> Vec<Target> {
        let stuck = self.in_api.iter().filter(|(_, pod)| self.is_stuck(pod, now)).map(|(uid, _)| self.target(uid));
        let long_gone = |removal: &Removal| Deadline::At(removal.at).is_stuck(now, self.threshold);
        let ghosts = self.removed.iter().filter(|(_, removal)| self.is_current && long_gone(removal));
        let ghosts = ghosts.map(|(uid, removal)| Target {
            state: ApiState::Removed { in_grace_period: now < removal.grace_end },
            ..self.target(uid)
        });
        let mut targets: Vec<Target> = stuck.chain(ghosts).collect();
        targets.sort_by(|a, b| a.uid.cmp(&b.uid));
        targets
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::samples::at;

    const UID: &str = "0a1b2c3d-0000-4000-8000-000000000001";

    /// With a threshold of 120 s, and a cgroup for `id` that is first seen at second 0.
    fn cache_with_cgroup(id: &str, pod: Option<(&str, Pod)>) -> PodCache {
        let mut cache = PodCache { is_current: true, ..PodCache::new(Duration::from_mins(2)) };
        cache.replace(pod.map(|(uid, pod)| (uid.to_owned(), pod)).into_iter().collect(), at(0));
        cache.note_cgroups(&[&id.to_owned()].into(), at(0));
        cache
    }

    fn states(cache: &PodCache, second: i64) -> Vec<ApiState> {
        cache.targets(at(second)).into_iter().map(|target| target.state).collect()
    }

    #[test]
    fn a_cgroup_with_no_pod_is_a_ghost_from_the_threshold_on_and_only_while_the_pods_are_current() {
        let mut cache = cache_with_cgroup(UID, None);
        assert_eq!(states(&cache, 119), []);
        assert_eq!(states(&cache, 120), [ApiState::Removed { in_grace_period: false }]);
        cache.is_current = false;
        assert_eq!(states(&cache, 120), []);
    }

    #[test]
    fn a_pod_that_the_kubelet_saw_first_is_no_ghost() {
        let mut cache = cache_with_cgroup(UID, None);
        cache.update(UID, Pod::default(), at(1));
        assert_eq!(states(&cache, 999), []);
    }

    #[test]
    fn a_static_pod_is_no_ghost_with_or_without_its_mirror() {
        assert_eq!(states(&cache_with_cgroup(&"ab".repeat(16), None), 999), []);
        let mirror = Pod { static_id: Some(UID.into()), ..Pod::default() };
        assert_eq!(states(&cache_with_cgroup(UID, Some(("mirror", mirror))), 999), []);
    }

    #[test]
    fn a_mirror_pod_cannot_claim_a_pod_that_the_api_had() {
        let mirror = || Pod { static_id: Some(UID.into()), ..Pod::default() };
        let mut cache = cache_with_cgroup(UID, Some((UID, Pod::default())));
        cache.update("early", mirror(), at(1));
        cache.remove(UID, at(2));
        cache.update("late", mirror(), at(3));
        assert_eq!(states(&cache, 999), [ApiState::Removed { in_grace_period: false }]);
        assert_eq!(["early", "late"].map(|uid| cache.target(uid).static_id), [None, None]);
    }

    #[test]
    fn a_force_deleted_pod_keeps_its_grace_period() {
        let pod = Pod { grace: SignedDuration::from_secs(600), ..Pod::default() };
        let mut cache = cache_with_cgroup(UID, Some((UID, pod)));
        cache.remove(UID, at(100));
        assert_eq!(states(&cache, 219), []);
        assert_eq!(states(&cache, 699), [ApiState::Removed { in_grace_period: true }]);
        assert_eq!(states(&cache, 700), [ApiState::Removed { in_grace_period: false }]);
    }

    #[test]
    fn a_force_delete_does_not_make_a_stuck_pod_look_healthy() {
        let due = |second| Pod { deadline: Some(Deadline::At(at(second))), ..Pod::default() };
        let mut cache = cache_with_cgroup(UID, Some((UID, due(0))));
        cache.update(UID, due(500), at(500));
        assert_eq!(states(&cache, 501).len(), 1);
    }
}
