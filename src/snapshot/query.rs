//! Which objects a report asks for.

use serde::{Deserialize, Serialize};

use super::objects::Object;
use crate::api::resource::{Collection, Resource};
use crate::api::wire::{DecodeError, model};
use crate::api::{extract, objects};
use crate::diagnosis::workload::kueue;
use crate::diagnosis::workload::task::{self, Task};

/// The kind of a resource of which only the metadata is read.
pub(super) const METADATA: &str = "PartialObjectMetadata";
pub(crate) const SERVICE_LABEL: &str = "kubernetes.io/service-name";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Query {
    pub(super) resource: Resource,
    pub(super) filter: Filter,
}

/// A dump stores this with each read. What is empty does not narrow.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Filter {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<Only>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<(Key, String)>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field_selector: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub label_selector: String,
}

/// Kubernetes has no selector for these, so the rest of a list is dropped as it arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Only {
    Terminating,
    /// In none of the namespaces that the snapshot holds.
    Orphans,
}

/// What objects are looked up by. Dumps store these keys with their values, so their meaning is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Key {
    Name,
    Uid,
    /// The key of any of its annotations.
    Annotation,
    /// The UID of any of its owners.
    Owner,
    /// The node of a pod or a ResourceSlice.
    Node,
    /// A pod's gang.
    Gang,
    /// Any of the scheduler's jobs that a pod is within, as [`Task::job_keys`] has them.
    Job,
    /// Any of the claims that a pod keeps in use.
    VolumeClaim,
    /// The UID of the pod that an event is about.
    Subject,
    /// The Service of an EndpointSlice.
    Service,
}

impl Key {
    /// Those that an API server can select by.
    pub(super) const FIELDS: [(Self, &str); 3] =
        [(Self::Name, "metadata.name"), (Self::Node, "spec.nodeName"), (Self::Subject, "involvedObject.uid")];

    pub(super) fn values(self, object: &Object) -> Result<Vec<String>, DecodeError> {
        let (pod, any) = (|| object.decode::<model::Pod>(), || object.decode::<model::Object>());
        let label = |key: &str| Ok::<_, DecodeError>(any()?.metadata.labels.get(key).cloned());
        Ok(match self {
            Self::Name => vec![object.raw().header()?.name.into()],
            Self::Uid => vec![object.raw().header()?.uid.into()],
            Self::Annotation => any()?.metadata.annotations.keys().cloned().collect(),
            Self::Owner => {
                let mut owners = Vec::from_iter(label(kueue::JOB_UID)?);
                owners.extend(any()?.metadata.owners.iter().map(|owner| owner.uid.clone()));
                owners
            }
            Self::Node => vec![pod()?.spec.node.clone()],
            Self::Gang => Vec::from_iter(extract::workload(&*pod()?).gang.map(|gang| gang.0.into())),
            Self::Job => Task::of(&*pod()?).iter().flat_map(Task::job_keys).map(Into::into).collect(),
            Self::VolumeClaim => objects::ties(object.raw())?.volume_claims,
            Self::Subject => vec![object.decode::<model::Event>()?.pod_uid().into()],
            Self::Service => Vec::from_iter(label(SERVICE_LABEL)?),
        })
    }
}

impl Query {
    /// The objects in one namespace, or in all.
    pub fn all(resource: Resource, namespace: Option<&str>) -> Self {
        let namespace = namespace.filter(|_| resource.namespaced).map(Into::into);
        Self { resource, filter: Filter { namespace, ..Filter::default() } }
    }

    pub fn pods_on(node: &str) -> Self {
        Self::all(Resource::PODS, None).by(Key::Node, node)
    }

    /// The pods of a scheduler's job and of its child jobs.
    pub fn tasks_of(namespace: &str, job: &str) -> Self {
        Self::all(Resource::PODS, Some(namespace)).by(Key::Job, task::key(job))
    }

    pub fn within(mut self, namespace: &str) -> Self {
        self.filter.namespace = Some(namespace.into());
        self
    }

    pub fn terminating(mut self) -> Self {
        self.filter.only = Some(Only::Terminating);
        self
    }

    pub fn by(mut self, key: Key, value: &str) -> Self {
        self.filter.key = Some((key, value.into()));
        self
    }

    /// Spares the server the rest. The answer may still hold objects that do not match.
    pub fn narrowed_by_field(mut self, field: &str, value: &str) -> Self {
        self.filter.field_selector = format!("{field}={value}");
        self
    }

    /// Likewise.
    pub fn narrowed_by_labels(mut self, selector: impl ToString) -> Self {
        self.filter.label_selector = selector.to_string();
        self
    }

    /// The name, if it asks for one object.
    pub(super) fn name(&self) -> Option<&str> {
        let (key, name) = self.filter.key.as_ref()?;
        let is_placed = self.filter.namespace.is_some() || !self.resource.namespaced;
        (*key == Key::Name && is_placed).then_some(name)
    }

    /// The list that a server is asked for.
    pub(super) fn collection(&self) -> Collection {
        let Filter { namespace, key, field_selector, label_selector, .. } = self.filter.clone();
        let by_key = key.filter(|_| field_selector.is_empty()).and_then(|(key, value)| {
            let (_, field) = Key::FIELDS.iter().find(|(known, _)| *known == key)?;
            Some(format!("{field}={value}"))
        });
        let field_selector = by_key.unwrap_or(field_selector);
        Collection { resource: self.resource, namespace, field_selector, label_selector }
    }

    /// The name under which its objects are kept. It is the same for each version of a kind.
    pub(super) fn table(&self) -> String {
        match self.resource.kind {
            METADATA => self.resource.within(None).path(),
            kind => kind.into(),
        }
    }
}

impl std::fmt::Display for Query {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.collection().fmt(out)
    }
}

impl Filter {
    /// Whether everything that passes `other` passes this.
    pub fn covers(&self, other: &Self) -> bool {
        (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.only.is_none() || self.only == other.only)
            && (self.key.is_none() || self.key == other.key)
            && (self.field_selector.is_empty() || self.field_selector == other.field_selector)
            && (self.label_selector.is_empty() || self.label_selector == other.label_selector)
    }
}
