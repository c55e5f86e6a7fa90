//! What a plan costs the Jobs of its pods: some fail and end their other pods, and some lose count.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use k8s_openapi::api::batch::v1::Job;

use super::{Cluster, has_finished};
use crate::api::extract;
use crate::api::resource::{Resource, is_object_name};
use crate::api::wire::{Time, Typed, model};
use crate::diagnosis::facts::{JOB_TRACKING, Lookup};
use crate::procedure::action::Topic;
use crate::procedure::forecast::{self, Planned};
use crate::procedure::note::PodRef;
use crate::snapshot::{Key, Query};
use crate::text::first_names;

const DEFAULT_BACKOFF_LIMIT: i32 = 6;
const UID_LABELS: [&str; 2] = ["batch.kubernetes.io/controller-uid", "controller-uid"];

/// Its namespace, name and UID.
type JobId = (String, String, String);

/// A sentence for each cost.
pub(crate) fn costs(cluster: Cluster, forecast: &[Planned]) -> Vec<String> {
    let untracked = forecast.iter().filter_map(|one| match &one.topic {
        Topic::Finalizer(pod, name) if name == JOB_TRACKING => Some(pod),
        _ => None,
    });
    let uncounted = by_job(cluster, untracked).into_iter().filter_map(|(job, pods)| uncounted(cluster, &job, &pods));
    with_loss_of(cluster, forecast::lost_pods(forecast)).into_iter().chain(uncounted).collect()
}

/// A sentence for each Job that would fail.
pub(crate) fn with_loss_of<'a>(cluster: Cluster, lost: impl IntoIterator<Item = &'a PodRef>) -> Vec<String> {
    let failure = |((namespace, name, uid), mut lost): (JobId, Vec<Rc<model::Pod>>)| {
        lost.retain(|pod| pod.status.phase != "Succeeded");
        failure(cluster, &namespace, &name, &uid, Some(&lost).filter(|lost| !lost.is_empty())?)
    };
    by_job(cluster, lost).into_iter().filter_map(failure).collect()
}

fn by_job<'a>(cluster: Cluster, pods: impl IntoIterator<Item = &'a PodRef>) -> BTreeMap<JobId, Vec<Rc<model::Pod>>> {
    let mut by_job: BTreeMap<JobId, Vec<Rc<model::Pod>>> = BTreeMap::new();
    for id in BTreeSet::from_iter(pods) {
        let pod = cluster.snapshot.try_get::<model::Pod>(Resource::PODS, &id.namespace, &id.name).ok().flatten();
        let Some(pod) = pod.filter(|pod| pod.metadata.uid == id.uid) else {
            continue;
        };
        if let Some(job) = extract::owning_job(&pod.metadata).filter(|job| is_object_name(&job.name)) {
            by_job.entry((id.namespace.clone(), job.name.into(), job.uid)).or_default().push(pod);
        }
    }
    by_job
}

/// The Job controller counts a pod when it takes off its finalizer, so it never counts one that has lost it.
fn uncounted(cluster: Cluster, (namespace, name, uid): &JobId, pods: &[Rc<model::Pod>]) -> Option<String> {
    let job = cluster.snapshot.get::<Typed<Job>>(Resource::JOBS, namespace, name);
    let spec = job.found().filter(|job| job.metadata.uid.as_ref() == Some(uid))?.spec.as_ref()?;
    let awaits_an_end = spec.pod_replacement_policy.as_deref() == Some("Failed") || spec.pod_failure_policy.is_some();
    let why = match awaits_an_end && !pods.iter().all(|pod| has_finished(pod)) {
        true => " counts a pod only once its kubelet reports its end, which a machine that is off never does. It",
        false => "",
    };
    Some(format!(
        "Job {namespace}/{name}{why} never counts a pod that loses its job-tracking finalizer, as up to {} will: no such \
         failure meets its backoffLimit or podFailurePolicy, and a success is run again.",
        pods.len()
    ))
}

fn failure(cluster: Cluster, namespace: &str, name: &str, uid: &str, lost: &[Rc<model::Pod>]) -> Option<String> {
    let names = |pods: &[Rc<model::Pod>]| first_names(pods.iter().map(|pod| &pod.metadata.name));
    let job = match cluster.snapshot.get::<Typed<Job>>(Resource::JOBS, namespace, name) {
        Lookup::Found(job) if job.metadata.uid.as_deref() == Some(uid) => job,
        Lookup::Unknown if !cluster.snapshot.is_excerpt() => {
            let risk = "If it allows no more failures, that ends its other pods too";
            return Some(format!("Job {namespace}/{name} loses {}, and could not be read. {risk}.", names(lost)));
        }
        _ => return None,
    };
    let (spec, status) = (job.spec.as_ref()?, job.status.clone().unwrap_or_default());
    let (limit, failed) = (spec.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT), status.failed.unwrap_or(0));
    let rules = spec.pod_failure_policy.iter().flat_map(|policy| &policy.rules);
    let may_fail_at_once = { rules }.any(|rule| rule.action == "FailJob") || spec.max_failed_indexes.is_some();
    let is_spent = spec.backoff_limit_per_index.is_none() && i64::from(failed) + lost.len() as i64 > limit.into();
    if !is_spent && !may_fail_at_once {
        return None;
    }
    let label = UID_LABELS.into_iter().find(|key| lost[0].metadata.labels.get(*key).is_some_and(|value| value == uid));
    let members = Query::all(Resource::PODS, Some(namespace)).by(Key::Owner, uid);
    let members = members.narrowed_by_labels(label.map(|key| format!("{key}={uid}")).unwrap_or_default());
    let others = match cluster.snapshot.try_list::<model::Pod>(&members) {
        Ok(mut list) if list.gaps.is_empty() => {
            let lost = BTreeSet::from_iter(lost.iter().map(|pod| &pod.metadata.uid));
            list.items.retain(|pod| {
                !has_finished(pod) && pod.metadata.deleted == Time::Absent && !lost.contains(&pod.metadata.uid)
            });
            format!("its healthy pods too: {}", names(Some(&list.items).filter(|pods| !pods.is_empty())?))
        }
        _ => "its other pods too, which could not be read".into(),
    };
    let why = match is_spent {
        true => format!("has a backoffLimit of {limit}, so it fails"),
        false => "has rules for failed pods, so it may fail".into(),
    };
    Some(format!("Job {namespace}/{name} {why} with the loss of {}. Kubernetes then ends {others}.", names(lost)))
}
