//! The admission webhooks that a write to the pod would pass through.

use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde::Serialize;
use strum::VariantArray;

use super::admission::{self, Applies, MUTATING, VALIDATING, Write};
use crate::api::resource::Resource;
use crate::api::wire::{Typed, model};
use crate::diagnosis::facts::PodWrite;
use crate::diagnosis::suspects::clues::DeadWebhook;
use crate::snapshot::{Key, Query, SERVICE_LABEL, Snapshot};

const ENDPOINT_SLICES: Resource = Resource::namespaced("/apis/discovery.k8s.io/v1", "endpointslices", "EndpointSlice");

#[derive(Debug, Serialize)]
pub(crate) struct Webhook {
    pub name: String,
    pub configuration: String,
    pub mutating: bool,
    pub failure_policy: String,
    /// Never empty.
    pub writes: Vec<PodWrite>,
    /// False if it has match conditions, or selects on namespace labels that could not be read.
    pub certain: bool,
    /// `namespace/name`, or `None` for a webhook that is called by URL.
    pub service: Option<String>,
    pub ready_endpoints: Option<usize>,
}

impl Webhook {
    /// `None` unless it refuses whatever it is asked.
    pub(super) fn as_dead(&self) -> Option<DeadWebhook> {
        let service =
            self.service.clone().filter(|_| self.ready_endpoints == Some(0) && self.failure_policy == "Fail")?;
        let kind = if self.mutating { MUTATING } else { VALIDATING }.plural;
        Some(DeadWebhook {
            name: self.name.clone(),
            service,
            configuration: format!("{kind}/{}", self.configuration),
            writes: self.writes.clone(),
            certain: self.certain,
        })
    }
}

impl std::fmt::Display for Webhook {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { name, configuration, failure_policy, .. } = self;
        let kind = if self.mutating { "mutating" } else { "validating" };
        write!(out, "{name} ({kind}, in {configuration}, failure policy {failure_policy}): ")?;
        match (&self.service, self.ready_endpoints) {
            (None, _) => write!(out, "called by URL"),
            (Some(service), None) => write!(out, "the endpoints of Service {service} are unknown"),
            (Some(service), Some(0)) => write!(out, "Service {service} has NO ready endpoints"),
            (Some(service), Some(count)) => write!(out, "Service {service} has ready endpoints ({count})"),
        }?;
        write!(
            out,
            "; it sees the pod's {}",
            self.writes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        )?;
        if self.certain { Ok(()) } else { write!(out, "; it may not apply, as its conditions were not evaluated") }
    }
}

/// `None` if neither kind of configuration can be read.
pub(crate) fn matching(snapshot: &Snapshot, pod: &model::Pod) -> Option<Vec<Webhook>> {
    let hooks = admission::hooks(snapshot);
    let namespace =
        snapshot.once_read(|| snapshot.get::<model::Object>(Resource::NAMESPACES, "", &pod.metadata.namespace))?;
    let (namespace_labels, labels) =
        (namespace.found().map(|namespace| &namespace.metadata.labels), &pod.metadata.labels);
    let mut found = Vec::new();
    for hook in hooks? {
        let applies = |write: PodWrite| {
            let operation = if write == PodWrite::Delete { "DELETE" } else { "UPDATE" };
            let resource = if write == PodWrite::Status { "pods/status" } else { "pods" };
            hook.applies_to(&Write { operation, group: "", resource, namespaced: true, namespace_labels, labels })
        };
        let writes: Vec<PodWrite> =
            PodWrite::VARIANTS.iter().copied().filter(|&write| applies(write) != Applies::No).collect();
        let Some(&first) = writes.first() else { continue };
        found.push(Webhook {
            certain: applies(first) == Applies::Yes,
            writes,
            service: hook.service().map(|(namespace, name)| format!("{namespace}/{name}")),
            ready_endpoints: hook.service().and_then(|(namespace, name)| ready_endpoints(snapshot, namespace, name)),
            name: hook.spec.name,
            configuration: hook.configuration,
            mutating: hook.mutating,
            failure_policy: hook.spec.failure_policy.unwrap_or("Fail".into()),
        });
    }
    Some(found)
}

pub(super) fn ready_endpoints(snapshot: &Snapshot, namespace: &str, service: &str) -> Option<usize> {
    let query = Query::all(ENDPOINT_SLICES, Some(namespace)).by(Key::Service, service);
    let slices =
        snapshot.list::<Typed<EndpointSlice>>(&query.narrowed_by_labels(format!("{SERVICE_LABEL}={service}")))?;
    let endpoints = slices.items.iter().flat_map(|slice| &slice.endpoints);
    // An endpoint that does not say is ready.
    Some(endpoints.filter(|endpoint| endpoint.conditions.as_ref().and_then(|state| state.ready) != Some(false)).count())
}
