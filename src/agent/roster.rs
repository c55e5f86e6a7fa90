//! The pods that the API has on this node, and since when each other cgroup has had none.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::cgroups::{PodCgroups, is_static_pod};
use crate::api::wire::{Time, model};
use crate::diagnosis::deadline::Deadline;

/// Holds the ID under which the kubelet runs the static pod that a mirror pod stands for.
const MIRROR_ANNOTATIONS: [&str; 2] = ["kubernetes.io/config.mirror", "kubernetes.io/config.hash"];

/// What is kept of a pod.
#[derive(Clone, Debug, Default)]
pub(super) struct Resident {
    namespace: String,
    name: String,
    static_id: Option<String>,
    deadline: Option<Deadline>,
    /// The grace period that the kubelet gives it even after a force delete.
    grace: SignedDuration,
    grace_end: Option<Timestamp>,
}

impl Resident {
    pub fn of(pod: &model::Pod) -> Self {
        let metadata = &pod.metadata;
        let deadline = match &metadata.deleted {
            Time::Absent => None,
            Time::At(deletion) => Some(Deadline::new(*deletion, metadata.created.timestamp())),
            Time::Malformed(_) => Some(Deadline::default()),
        };
        let static_id = MIRROR_ANNOTATIONS.iter().find_map(|key| metadata.annotations.get(*key));
        Self {
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            static_id: static_id.filter(|id| super::cgroups::is_pod_id(id)).cloned(),
            deadline,
            grace: SignedDuration::from_secs(pod.spec.termination_grace_seconds),
            grace_end: metadata.deleted.timestamp().filter(|_| metadata.grace_seconds.is_some_and(|grace| grace > 0)),
        }
    }
}

/// A pod to look for in the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct KernelSubject {
    pub uid: String,
    pub static_id: Option<String>,
    pub standing: ApiStanding,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum ApiStanding {
    InApi { namespace: String, name: String },
    Departed { in_grace_period: bool },
}

impl KernelSubject {
    /// Both, since a tenant can write the annotation that gives the second.
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        [&self.uid].into_iter().chain(&self.static_id)
    }
}

#[derive(Clone, Copy, Debug)]
struct Vacancy {
    at: Timestamp,
    grace_end: Timestamp,
}

#[derive(Debug, Default)]
pub(super) struct Roster {
    pub is_current: bool,
    threshold: Duration,
    residents: HashMap<String, Resident>,
    departed: HashMap<String, Vacancy>,
}

impl Roster {
    pub fn new(threshold: Duration) -> Self {
        Self { threshold, ..Self::default() }
    }

    pub fn update(&mut self, uid: &str, mut pod: Resident, now: Timestamp) {
        if let Some(known) = self.residents.get(uid).filter(|_| pod.deadline.is_some()) {
            pod.grace_end = pod.grace_end.or(known.grace_end);
            // A force delete moves the deadline to now, which must not make a stuck pod look healthy.
            if self.is_stuck(known, now) {
                pod.deadline.clone_from(&known.deadline);
            }
        }
        self.departed.retain(|id, _| id != uid && Some(id) != pod.static_id.as_ref());
        self.residents.insert(uid.into(), pod);
    }

    pub fn remove(&mut self, uid: &str, now: Timestamp) {
        if let Some(pod) = self.residents.remove(uid) {
            let grace_end = pod.grace_end.unwrap_or(now.checked_add(pod.grace).unwrap_or(Timestamp::MAX));
            self.departed.insert(uid.into(), Vacancy { at: now, grace_end });
        }
    }

    pub fn replace(&mut self, pods: HashMap<String, Resident>, now: Timestamp) {
        let gone: Vec<String> = self.residents.keys().filter(|uid| !pods.contains_key(*uid)).cloned().collect();
        gone.iter().for_each(|uid| self.remove(uid, now));
        pods.into_iter().for_each(|(uid, pod)| self.update(&uid, pod, now));
    }

    pub fn note_cgroups(&mut self, cgroups: &PodCgroups, now: Timestamp) {
        self.departed.retain(|id, _| cgroups.contains_key(id));
        if !self.is_current {
            return;
        }
        let mirrored: HashSet<&String> = self.residents.values().filter_map(|pod| pod.static_id.as_ref()).collect();
        // A static pod needs no mirror pod, so its absence from the API means nothing.
        let is_stray = |id: &&String| !self.residents.contains_key(*id) && !mirrored.contains(id) && !is_static_pod(id);
        for id in cgroups.keys().filter(is_stray) {
            self.departed.entry(id.clone()).or_insert(Vacancy { at: now, grace_end: now });
        }
    }

    fn is_stuck(&self, pod: &Resident, now: Timestamp) -> bool {
        pod.deadline.as_ref().is_some_and(|deadline| deadline.is_stuck(now, self.threshold))
    }

    pub fn subject(&self, uid: &str) -> KernelSubject {
        let pod = self.residents.get(uid);
        let in_api = |pod: &Resident| ApiStanding::InApi { namespace: pod.namespace.clone(), name: pod.name.clone() };
        KernelSubject {
            uid: uid.into(),
            static_id: pod.and_then(|pod| pod.static_id.clone()),
            standing: pod.map_or(ApiStanding::Departed { in_grace_period: false }, in_api),
        }
    }

    /// The stuck pods and, while the roster is current, those that have been out of the API for the threshold.
    pub fn subjects(&self, now: Timestamp) -> Vec<KernelSubject> {
        let stuck = self.residents.iter().filter(|(_, pod)| self.is_stuck(pod, now)).map(|(uid, _)| self.subject(uid));
        let long_gone = |departure: &Vacancy| Deadline::At(departure.at).is_stuck(now, self.threshold);
        let ghosts = self.departed.iter().filter(|(_, departure)| self.is_current && long_gone(departure));
        let ghosts = ghosts.map(|(uid, departure)| KernelSubject {
            standing: ApiStanding::Departed { in_grace_period: now < departure.grace_end },
            ..self.subject(uid)
        });
        let mut subjects: Vec<KernelSubject> = stuck.chain(ghosts).collect();
        subjects.sort_by(|a, b| a.uid.cmp(&b.uid));
        subjects
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "0a1b2c3d-0000-4000-8000-000000000001";

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// With a threshold of 120 s, and a cgroup for `id` that is first seen at second 0.
    fn roster_with_cgroup(id: &str, pod: Option<(&str, Resident)>) -> Roster {
        let mut roster = Roster { is_current: true, ..Roster::new(Duration::from_mins(2)) };
        roster.replace(pod.map(|(uid, pod)| (uid.to_owned(), pod)).into_iter().collect(), at(0));
        roster.note_cgroups(&[(id.to_owned(), Vec::new())].into(), at(0));
        roster
    }

    fn standings(roster: &Roster, second: i64) -> Vec<ApiStanding> {
        roster.subjects(at(second)).into_iter().map(|subject| subject.standing).collect()
    }

    #[test]
    fn a_cgroup_with_no_pod_is_a_ghost_from_the_threshold_on_and_only_while_the_pods_are_current() {
        let mut roster = roster_with_cgroup(UID, None);
        assert_eq!(standings(&roster, 119), []);
        assert_eq!(standings(&roster, 120), [ApiStanding::Departed { in_grace_period: false }]);
        roster.is_current = false;
        assert_eq!(standings(&roster, 120), []);
    }

    #[test]
    fn a_pod_that_the_kubelet_saw_first_is_no_ghost() {
        let mut roster = roster_with_cgroup(UID, None);
        roster.update(UID, Resident::default(), at(1));
        assert_eq!(standings(&roster, 999), []);
    }

    #[test]
    fn a_static_pod_is_no_ghost_with_or_without_its_mirror() {
        assert_eq!(standings(&roster_with_cgroup(&"ab".repeat(16), None), 999), []);
        let mirror = Resident { static_id: Some(UID.into()), ..Resident::default() };
        assert_eq!(standings(&roster_with_cgroup(UID, Some(("mirror", mirror))), 999), []);
    }

    #[test]
    fn a_force_deleted_pod_keeps_its_grace_period() {
        let pod = Resident { grace: SignedDuration::from_secs(600), ..Resident::default() };
        let mut roster = roster_with_cgroup(UID, Some((UID, pod)));
        roster.remove(UID, at(100));
        assert_eq!(standings(&roster, 219), []);
        assert_eq!(standings(&roster, 699), [ApiStanding::Departed { in_grace_period: true }]);
        assert_eq!(standings(&roster, 700), [ApiStanding::Departed { in_grace_period: false }]);
    }

    #[test]
    fn a_force_delete_does_not_make_a_stuck_pod_look_healthy() {
        let due = |second| Resident { deadline: Some(Deadline::At(at(second))), ..Resident::default() };
        let mut roster = roster_with_cgroup(UID, Some((UID, due(0))));
        roster.update(UID, due(500), at(500));
        assert_eq!(standings(&roster, 501).len(), 1);
    }
}
