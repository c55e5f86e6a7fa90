//! LeaderWorkerSet, in which each leader and its workers are one replica.

use super::Scheduler;

const NAME: &str = "leaderworkerset.sigs.k8s.io/name";
const GROUP: &str = "leaderworkerset.sigs.k8s.io/group-index";

pub(super) const SCHEDULER: Scheduler = Scheduler {
    owner: |pod| Some(("LeaderWorkerSet", pod.label(NAME)?)),
    gang: |pod| Some(format!("LeaderWorkerSet/{}/{}", pod.label(NAME)?, pod.label(GROUP)?)),
    shared_labels: &[NAME],
    ..Scheduler::DEFAULT
};
