//! What waits for a terminating pod.

mod claims;
mod owner;
mod quota;

use serde::Serialize;

use crate::api::resource::Resource;
use crate::api::wire::{Time, model};
use crate::diagnosis::facts::Pod;
use crate::snapshot::Snapshot;

const UNNAMED: &str = "(unnamed)";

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

    pub fn title(&self) -> String {
        if self.name == UNNAMED { format!("its {}", self.kind) } else { format!("{} {}", self.kind, self.name) }
    }
}

impl std::fmt::Display for Blocked {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} {}", self.title(), self.detail)
    }
}

/// Asks only for the objects that the pod names, and for a single-attach volume the pending pods of its namespace.
pub(crate) fn of(snapshot: &Snapshot, object: &model::Pod, pod: &Pod) -> Vec<Blocked> {
    let mut blocked = Vec::from_iter(owner::stateful_set(snapshot, pod));
    let job = snapshot.once_read(|| owner::read_job(snapshot, pod));
    blocked.extend(job.as_ref().and_then(|job| owner::job(pod, job)));
    blocked.extend(claims::volumes(snapshot, object, pod));
    blocked.extend(claims::devices(snapshot, pod));
    blocked.extend(job.and_then(|job| quota::held(snapshot, object, job.found().map(|job| &job.0))));
    blocked.extend(deletion(snapshot, Resource::NAMESPACES, Some(&pod.namespace)));
    blocked.extend(deletion(snapshot, Resource::NODES, pod.node.as_deref()));
    blocked
}

fn deletion(snapshot: &Snapshot, resource: Resource, name: Option<&str>) -> Option<Blocked> {
    let object = snapshot.get::<model::Object>(resource, "", name?);
    let metadata = &object.found()?.metadata;
    (metadata.deleted != Time::Absent)
        .then(|| Blocked::new(resource.kind, &metadata.name, "is being deleted, and waits for this pod."))
}
