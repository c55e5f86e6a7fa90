//! The Jobs that fail with the loss of some of their pods, and then end the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use k8s_openapi::api::batch::v1::Job;

use super::{Cluster, has_finished};
use crate::api::extract;
use crate::api::resource::{Resource, is_object_name};
use crate::api::wire::{Time, Typed, model};
use crate::diagnosis::facts::Lookup;
use crate::procedure::note::PodRef;
use crate::snapshot::{Key, Query};

const DEFAULT_BACKOFF_LIMIT: i32 = 6;
const UID_LABELS: [&str; 2] = ["batch.kubernetes.io/controller-uid", "controller-uid"];
const MAX_NAMED: usize = 5;

/// A sentence for each.
pub(crate) fn with_loss_of<'a>(cluster: Cluster, lost: impl IntoIterator<Item = &'a PodRef>) -> Vec<String> {
    let mut by_job: BTreeMap<(String, String, String), Vec<Rc<model::Pod>>> = BTreeMap::new();
    for id in BTreeSet::from_iter(lost) {
        let pod = cluster.snapshot.try_get::<model::Pod>(Resource::PODS, &id.namespace, &id.name).ok().flatten();
        let Some(pod) = pod.filter(|pod| pod.metadata.uid == id.uid && pod.status.phase != "Succeeded") else {
            continue;
        };
        if let Some(job) = extract::owning_job(&pod.metadata).filter(|job| is_object_name(&job.name)) {
            by_job.entry((id.namespace.clone(), job.name, job.uid)).or_default().push(pod);
        }
    }
    by_job.iter().filter_map(|((namespace, name, uid), lost)| failure(cluster, namespace, name, uid, lost)).collect()
}

fn failure(cluster: Cluster, namespace: &str, name: &str, uid: &str, lost: &[Rc<model::Pod>]) -> Option<String> {
    let names = |pods: &[Rc<model::Pod>]| {
        let more = (pods.len() > MAX_NAMED).then(|| format!("{} more", pods.len() - MAX_NAMED));
        Vec::from_iter(pods.iter().take(MAX_NAMED).map(|pod| pod.metadata.name.clone()).chain(more)).join(", ")
    };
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
