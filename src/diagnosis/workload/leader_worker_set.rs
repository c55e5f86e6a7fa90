//! LeaderWorkerSet, in which each leader and its workers are one replica.

use super::{Marks, Scheduler};

const NAME: &str = "leaderworkerset.sigs.k8s.io/name";
const GROUP: &str = "leaderworkerset.sigs.k8s.io/group-index";

pub(super) struct LeaderWorkerSet;

impl Scheduler for LeaderWorkerSet {
    fn owner<'a>(&self, pod: &Marks<'a>) -> Option<(&'a str, &'a str)> {
        Some(("LeaderWorkerSet", pod.label(NAME)?))
    }

    fn gang(&self, pod: &Marks) -> Option<String> {
        Some(format!("LeaderWorkerSet/{}/{}", pod.label(NAME)?, pod.label(GROUP)?))
    }

    fn shared_labels(&self) -> &'static [&'static str] {
        &[NAME]
    }
}
