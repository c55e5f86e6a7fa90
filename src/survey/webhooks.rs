//! The admission webhooks that a write to the pod would pass through.

use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, ValidatingWebhook};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::api::resource::{Collection, Resource};
use crate::api::wire::{Encoding, Typed, model};
use crate::diagnosis::facts::PodWrite;
use crate::diagnosis::suspects::clues::DeadWebhook;
use crate::survey::reader::Reader;

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
const MUTATING: Resource =
    Resource::cluster_wide(ADMISSION, "mutatingwebhookconfigurations", "MutatingWebhookConfiguration");
const VALIDATING: Resource =
    Resource::cluster_wide(ADMISSION, "validatingwebhookconfigurations", "ValidatingWebhookConfiguration");
const ENDPOINT_SLICES: Resource = Resource::namespaced("/apis/discovery.k8s.io/v1", "endpointslices", "EndpointSlice");
const SERVICE_LABEL: &str = "kubernetes.io/service-name";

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

/// Of either kind: a mutating webhook has every field of a validating one.
#[derive(Default, Deserialize)]
struct Configuration {
    metadata: ObjectMeta,
    webhooks: Option<Vec<ValidatingWebhook>>,
}

/// Whether `selector` selects `labels`. `None` if that depends on labels that are unknown.
pub(crate) fn selects(selector: Option<&LabelSelector>, labels: Option<&model::Labels>) -> Option<bool> {
    let selector = Selector::try_from(selector.cloned().unwrap_or_default()).ok()?;
    if selector.selects_all() { Some(true) } else { labels.map(|labels| selector.matches(labels)) }
}

fn covers(rule: &RuleWithOperations, write: PodWrite) -> bool {
    let has = |list: &Option<Vec<String>>, wanted: &[&str]| list.iter().flatten().any(|one| wanted.contains(&&**one));
    // `*` stands for every resource and for no subresource.
    let resources = match write {
        PodWrite::Update | PodWrite::Delete => ["pods", "*", "pods/*", "*/*"],
        PodWrite::Status => ["pods/status", "*/status", "pods/*", "*/*"],
    };
    has(&rule.operations, &[if write == PodWrite::Delete { "DELETE" } else { "UPDATE" }, "*"])
        && has(&rule.api_groups, &["", "*"])
        && has(&rule.api_versions, &["v1", "*"])
        && has(&rule.resources, &resources)
        && rule.scope.as_deref() != Some("Cluster")
}

/// `None` if neither kind of configuration can be read.
pub(crate) async fn matching(reader: &Reader, pod: &model::Pod) -> Option<Vec<Webhook>> {
    let list = async |resource: Resource| {
        reader.list(&resource.within(None), Encoding::Json, |_: &Typed<Configuration>| true).await
    };
    let (namespace, mutating, validating) = tokio::join!(
        reader.get::<model::Object>(Resource::NAMESPACES, "", &pod.metadata.namespace),
        list(MUTATING),
        list(VALIDATING),
    );
    let namespace_labels = namespace.found().map(|namespace| &namespace.metadata.labels);
    let mut found = (mutating.is_some() || validating.is_some()).then(Vec::new)?;
    for (configurations, mutating) in [(mutating, true), (validating, false)] {
        for Typed(Configuration { metadata, webhooks }) in configurations.into_iter().flatten() {
            for hook in webhooks.into_iter().flatten() {
                let selected = [
                    selects(hook.namespace_selector.as_ref(), namespace_labels),
                    selects(hook.object_selector.as_ref(), Some(&pod.metadata.labels)),
                ];
                let is_covered = |write: &PodWrite| hook.rules.iter().flatten().any(|rule| covers(rule, *write));
                let writes: Vec<PodWrite> = PodWrite::VARIANTS.iter().copied().filter(is_covered).collect();
                if selected.contains(&Some(false)) || writes.is_empty() {
                    continue;
                }
                let service = hook.client_config.service;
                found.push(Webhook {
                    name: hook.name,
                    configuration: metadata.name.clone().unwrap_or_default(),
                    mutating,
                    failure_policy: hook.failure_policy.unwrap_or("Fail".into()),
                    writes,
                    certain: !selected.contains(&None) && hook.match_conditions.unwrap_or_default().is_empty(),
                    service: service.as_ref().map(|service| format!("{}/{}", service.namespace, service.name)),
                    ready_endpoints: match &service {
                        Some(service) => ready_endpoints(reader, &service.namespace, &service.name).await,
                        None => None,
                    },
                });
            }
        }
    }
    Some(found)
}

async fn ready_endpoints(reader: &Reader, namespace: &str, service: &str) -> Option<usize> {
    let slices =
        Collection { label_selector: format!("{SERVICE_LABEL}={service}"), ..ENDPOINT_SLICES.within(Some(namespace)) };
    let serves = |Typed(slice): &Typed<EndpointSlice>| {
        slice.metadata.labels.as_ref().and_then(|labels| labels.get(SERVICE_LABEL)).is_some_and(|name| name == service)
    };
    let slices = reader.list(&slices, Encoding::Json, serves).await?;
    let endpoints = slices.into_iter().flat_map(|Typed(slice)| slice.endpoints);
    // An endpoint that does not say is ready.
    Some(endpoints.filter(|endpoint| endpoint.conditions.as_ref().and_then(|state| state.ready) != Some(false)).count())
}
