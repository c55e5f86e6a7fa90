//! What waits for a terminating pod.

mod claims;
mod owner;
mod quota;

use serde::Serialize;

use super::reader::Reader;
use crate::api::resource::Resource;
use crate::api::wire::{Time, model};
use crate::diagnosis::facts::Pod;

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Debug, Serialize)]
pub(crate) struct Blocked {
    pub kind: &'static str,
    pub name: String,
    /// Follows the kind and name to make a sentence.
    pub detail: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    waiting_pods: Vec<String>,
}

impl Blocked {
    fn new(kind: &'static str, name: &str, detail: impl Into<String>) -> Self {
        Self { kind, name: name.into(), detail: detail.into(), waiting_pods: Vec::new() }
    }
}

impl std::fmt::Display for Blocked {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} {} {}", self.kind, self.name, self.detail)
    }
}

/// Reads only the objects that the pod names, and for a single-attach volume the pending pods of its namespace.
pub(crate) async fn of(reader: &Reader, object: &model::Pod, pod: &Pod) -> Vec<Blocked> {
    let by_job = async {
        let job = owner::read_job(reader, pod).await;
        [owner::job(pod, &job), quota::held(reader, object, job.found()).await]
    };
    let (set, [job, quota], volumes, devices, namespace, node) = tokio::join!(
        owner::stateful_set(reader, pod),
        by_job,
        claims::volumes(reader, object, pod),
        claims::devices(reader, pod),
        deletion(reader, Resource::NAMESPACES, Some(&pod.namespace)),
        deletion(reader, Resource::NODES, pod.node.as_ref()),
    );
    set.into_iter().chain(job).chain(volumes).chain(devices).chain(quota).chain(namespace).chain(node).collect()
}

async fn deletion(reader: &Reader, resource: Resource, name: Option<&String>) -> Option<Blocked> {
    let object = reader.get::<model::Object>(resource, "", name?).await;
    let metadata = &object.found()?.metadata;
    (metadata.deleted != Time::Absent)
        .then(|| Blocked::new(resource.kind, &metadata.name, "is being deleted, and waits for this pod."))
}
