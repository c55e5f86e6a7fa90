//! The quota that the pod's queue has not got back.

use std::rc::Rc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

use super::{Blocked, UNNAMED};
use crate::api::extract;
use crate::api::resource::{Resource, is_object_name};
use crate::api::wire::{Typed, model};
use crate::diagnosis::workload::kueue::{self, QuotaStatus};
use crate::snapshot::{Key, Query, Snapshot};

const WORKLOADS: Resource = Resource::namespaced(kueue::APIS[0], "workloads", "Workload");

#[derive(Default, Deserialize)]
#[serde(default)]
struct Workload {
    metadata: ObjectMeta,
    status: QuotaStatus,
}

pub(super) fn held(snapshot: &Snapshot, pod: &model::Pod, job: Option<&Job>) -> Option<Blocked> {
    let job_labels = job.and_then(|job| job.metadata.labels.as_ref());
    let (queue, name) = extract::with_marks(pod, |marks| kueue::queued_as(marks, job_labels))?;
    let Some(work) = find(snapshot, pod, job, name) else {
        let detail = format!("may not have its {} quota back; the pod's Workload was not seen.", kueue::NAME);
        return Some(Blocked::new("LocalQueue", if queue.is_empty() { UNNAMED } else { &queue }, detail));
    };
    let detail = format!("still holds its {} quota in ClusterQueue {}.", kueue::NAME, work.status.held_in()?);
    Some(Blocked::new("Workload", work.metadata.name.as_ref()?, detail))
}

fn find(snapshot: &Snapshot, pod: &model::Pod, job: Option<&Job>, name: Option<String>) -> Option<Rc<Typed<Workload>>> {
    let namespace = &pod.metadata.namespace;
    if let Some(name) = name.filter(|name| is_object_name(name)) {
        return snapshot.get(WORKLOADS, namespace, &name).found().cloned();
    }
    let above_job = job.iter().flat_map(|job| job.metadata.owner_references.iter().flatten()).map(|owner| &owner.uid);
    let uids = pod.metadata.owners.iter().map(|owner| &owner.uid).chain(above_job).chain([&pod.metadata.uid]);
    let uids: Vec<&str> = uids.map(String::as_str).filter(|uid| is_object_name(uid)).collect();
    let query = Query::all(WORKLOADS, Some(namespace));
    let query = query.narrowed_by_labels(format!("{} in ({})", kueue::JOB_UID, uids.join(",")));
    let owned = uids.iter().flat_map(|uid| snapshot.list_part::<Typed<Workload>>(&query.clone().by(Key::Owner, uid)).0);
    owned.max_by_key(|work| (work.status.held_in().is_some(), work.metadata.name.clone()))
}
