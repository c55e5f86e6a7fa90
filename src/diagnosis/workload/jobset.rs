//! JobSet, whose Jobs restart together.

use super::Scheduler;

pub(super) const NAME: &str = "jobset.sigs.k8s.io/jobset-name";
/// Absent in older releases.
const UID: &str = "jobset.sigs.k8s.io/jobset-uid";

pub(super) const SCHEDULER: Scheduler = Scheduler {
    owner: |pod| Some(("JobSet", pod.label(NAME)?)),
    gang: |pod| Some(format!("JobSet/{}/{}", pod.label(NAME)?, pod.label(UID).unwrap_or_default())),
    shared_labels: &[NAME],
    ..Scheduler::DEFAULT
};
