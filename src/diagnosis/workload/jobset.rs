//! JobSet, whose Jobs restart together.

use super::{Marks, Scheduler};

pub(super) const NAME: &str = "jobset.sigs.k8s.io/jobset-name";
/// Absent in older releases.
const UID: &str = "jobset.sigs.k8s.io/jobset-uid";

pub(super) struct JobSet;

impl Scheduler for JobSet {
    fn owner<'a>(&self, pod: &Marks<'a>) -> Option<(&'a str, &'a str)> {
        Some(("JobSet", pod.label(NAME)?))
    }

    fn gang(&self, pod: &Marks) -> Option<String> {
        Some(format!("JobSet/{}/{}", pod.label(NAME)?, pod.label(UID).unwrap_or_default()))
    }

    fn shared_labels(&self) -> &'static [&'static str] {
        &[NAME]
    }
}
