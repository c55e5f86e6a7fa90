//! Kubernetes' own controllers, and any other that is its pods' direct owner.

use std::ops::Range;

use super::{Marks, SCHEDULERS, Scheduler};
use crate::diagnosis::facts::Owner;

const JOB_NAMES: [&str; 2] = ["batch.kubernetes.io/job-name", "job-name"];
/// A CronJob's Jobs end in their time, in minutes since 1970. These are 2017 to 2046, above any date as `20301231`.
const SCHEDULED_MINUTES: Range<u32> = 25_000_000..40_000_000;

pub(super) const SCHEDULER: Scheduler = Scheduler { owner, shared_labels: &JOB_NAMES, ..Scheduler::DEFAULT };

fn owner<'a>(pod: &Marks<'a>) -> Option<(&'a str, &'a str)> {
    let orphan = || Some(("Job", JOB_NAMES.iter().find_map(|key| pod.label(key))?));
    let (kind, name) = pod.owner.map(|owner| (&*owner.kind, &*owner.name)).or_else(orphan)?;
    Some(match (kind, name.rsplit_once('-')) {
        ("ReplicaSet", Some((parent, hash))) if pod.label("pod-template-hash") == Some(hash) => ("Deployment", parent),
        ("Job", Some((parent, time))) if time.parse().is_ok_and(|time| SCHEDULED_MINUTES.contains(&time)) => {
            ("CronJob", parent)
        }
        _ => (kind, name),
    })
}

/// The Job that owns the pod, unless that is one part of something larger.
pub(super) fn top_job<'a>(pod: &Marks<'a>) -> Option<&'a Owner> {
    let (scheduler, (top, _)) = SCHEDULERS.iter().find_map(|scheduler| Some((scheduler, (scheduler.owner)(pod)?)))?;
    let is_whole = matches!(top, "Job" | "CronJob") || scheduler.tasks.is_some();
    pod.owner.filter(|owner| owner.kind == "Job" && is_whole)
}
