//! A StatefulSet or Job that waits for the pod.

use std::rc::Rc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::{Job, JobSpec};

use super::Blocked;
use crate::api::resource::{Resource, is_object_name};
use crate::api::wire::Typed;
use crate::diagnosis::facts::{Lookup, Pod};
use crate::snapshot::Snapshot;

const STATEFUL_SETS: Resource = Resource::namespaced("/apis/apps/v1", "statefulsets", "StatefulSet");

/// The UID does not matter: a namesake of the owner needs the pod's name just as much.
pub(super) fn stateful_set(snapshot: &Snapshot, pod: &Pod) -> Option<Blocked> {
    let owner = pod.owner.as_ref().filter(|owner| owner.kind == "StatefulSet" && is_object_name(&owner.name))?;
    let ordinal = pod.name.rsplit('-').next().and_then(|digits| digits.parse::<i32>().ok());
    let is_surplus = |set: &StatefulSet| {
        let Some((spec, ordinal)) = set.spec.as_ref().zip(ordinal) else { return false };
        let first = spec.ordinals.as_ref().and_then(|ordinals| ordinals.start).unwrap_or(0);
        !(first..first.saturating_add(spec.replicas.unwrap_or(1))).contains(&ordinal)
    };
    let detail = match snapshot.get::<Typed<StatefulSet>>(STATEFUL_SETS, &pod.namespace, &owner.name) {
        Lookup::Missing => return None,
        Lookup::Found(set) if set.metadata.deletion_timestamp.is_some() => "is being deleted, and waits for this pod.",
        Lookup::Found(set) if is_surplus(&set) => "cannot finish scaling down until this pod is gone.",
        Lookup::Found(_) | Lookup::Unknown => "cannot create the replacement, which needs this pod's name.",
    };
    Some(Blocked::new("StatefulSet", &owner.name, detail))
}

pub(super) fn read_job(snapshot: &Snapshot, pod: &Pod) -> Lookup<Rc<Typed<Job>>> {
    let Some(owner) = pod.owning_job.as_ref().filter(|job| is_object_name(&job.name)) else { return Lookup::Missing };
    match snapshot.get::<Typed<Job>>(Resource::JOBS, &pod.namespace, &owner.name) {
        Lookup::Found(job) => Some(job).filter(|job| job.metadata.uid.as_ref() == Some(&owner.uid)).into(),
        Lookup::Missing => Lookup::Missing,
        Lookup::Unknown => Lookup::Unknown,
    }
}

pub(super) fn job(pod: &Pod, job: &Lookup<Rc<Typed<Job>>>) -> Option<Blocked> {
    let detail = match job {
        Lookup::Found(job) if job.metadata.deletion_timestamp.is_some() => "is being deleted, and waits for this pod.",
        _ if pod.phase.is_terminal() => return None,
        Lookup::Found(job) if has_condition(job, ["Complete", "Failed"]) => return None,
        Lookup::Found(job) if has_condition(job, ["SuccessCriteriaMet", "FailureTarget"]) => {
            "cannot finish until this pod has."
        }
        Lookup::Found(job) if replaces_only_failed_pods(job) => "starts no replacement until this pod has failed.",
        Lookup::Found(_) | Lookup::Missing => return None,
        Lookup::Unknown => "may wait with the replacement; its podReplacementPolicy could not be read.",
    };
    Some(Blocked::new("Job", &pod.owning_job.as_ref()?.name, detail))
}

fn has_condition(job: &Job, kinds: [&str; 2]) -> bool {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.status == "True" && kinds.contains(&&*condition.type_))
}

fn replaces_only_failed_pods(job: &Job) -> bool {
    let waits =
        |spec: &JobSpec| spec.pod_replacement_policy.as_deref() == Some("Failed") || spec.pod_failure_policy.is_some();
    job.spec.as_ref().is_some_and(waits)
}
