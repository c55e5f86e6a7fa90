//! The quota that the pod's queue has not got back.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

use super::Blocked;
use crate::api::extract;
use crate::api::resource::{Collection, Resource, is_object_name};
use crate::api::wire::{Encoding, Typed, model};
use crate::diagnosis::workload::kueue::{self, QuotaStatus};
use crate::survey;
use crate::survey::reader::Reader;

const fn version(index: usize) -> Resource {
    Resource::namespaced(kueue::APIS[index], "workloads", "Workload")
}
const VERSIONS: [Resource; 2] = [version(0), version(1)];

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct QueuedWork {
    metadata: ObjectMeta,
    status: QuotaStatus,
}

pub(super) async fn held(reader: &Reader, pod: &model::Pod, job: Option<&Job>) -> Option<Blocked> {
    let job_labels = job.and_then(|job| job.metadata.labels.as_ref());
    let (queue, name) = extract::with_marks(pod, |marks| kueue::queued_as(marks, job_labels))?;
    let Some(work) = find(reader, pod, job, name).await else {
        let detail = format!("may not have its {} quota back; the pod's Workload was not seen.", kueue::NAME);
        return Some(Blocked::new("LocalQueue", if queue.is_empty() { "(unnamed)" } else { &queue }, detail));
    };
    let detail = format!("still holds its {} quota in ClusterQueue {}.", kueue::NAME, work.status.held_in()?);
    Some(Blocked::new("Workload", work.metadata.name.as_ref()?, detail))
}

async fn find(reader: &Reader, pod: &model::Pod, job: Option<&Job>, name: Option<String>) -> Option<QueuedWork> {
    let (resource, namespace) = (survey::objects::served(reader, &VERSIONS).await?, &pod.metadata.namespace);
    if let Some(name) = name.filter(|name| is_object_name(name)) {
        return reader.get::<Typed<QueuedWork>>(resource, namespace, &name).await.found().map(|work| work.0.clone());
    }
    let above_job = job.iter().flat_map(|job| job.metadata.owner_references.iter().flatten()).map(|owner| &owner.uid);
    let uids = pod.metadata.owners.iter().map(|owner| &owner.uid).chain(above_job).chain([&pod.metadata.uid]);
    let uids: Vec<&str> = uids.map(String::as_str).filter(|uid| is_object_name(uid)).collect();
    let label_selector = format!("{} in ({})", kueue::JOB_UID, uids.join(","));
    let is_owned = |Typed(work): &Typed<QueuedWork>| {
        let label = work.metadata.labels.as_ref().and_then(|labels| labels.get(kueue::JOB_UID));
        let mut owners = work.metadata.owner_references.iter().flatten().map(|owner| &owner.uid).chain(label);
        owners.any(|uid| uids.contains(&&**uid))
    };
    let found = reader
        .list(&Collection { label_selector, ..resource.within(Some(namespace)) }, Encoding::Json, is_owned)
        .await?;
    found.into_iter().map(|Typed(work)| work).max_by_key(|work| work.status.held_in().is_some())
}
