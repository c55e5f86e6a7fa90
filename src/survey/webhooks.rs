//! The admission webhooks that an update of the pod would pass through.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::resource::{Collection, Resource};
use crate::api::wire::{Encoding, model};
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
    failure_policy: String,
    /// False if it has match conditions, or selects on namespace labels that could not be read.
    certain: bool,
    /// `namespace/name`, or `None` for a webhook that is called by URL.
    service: Option<String>,
    ready_endpoints: Option<usize>,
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
        if self.certain { Ok(()) } else { write!(out, "; it may not apply, as its conditions were not evaluated") }
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// Whether a label selector in JSON selects `labels`. `None` if that depends on labels that are unknown.
pub(crate) fn selects(selector: &Value, labels: Option<&model::Labels>) -> Option<bool> {
    let selector = Selector::try_from(Option::<LabelSelector>::deserialize(selector).ok()?.unwrap_or_default()).ok()?;
    if selector.selects_all() { Some(true) } else { labels.map(|labels| selector.matches(labels)) }
}

fn covers_pod_updates(rule: &Value) -> bool {
    let has = |field: &str, wanted: &[&str]| {
        items(&rule[field]).iter().any(|entry| entry == "*" || wanted.iter().any(|w| entry == w))
    };
    has("operations", &["UPDATE"])
        && has("apiGroups", &[""])
        && has("apiVersions", &["v1"])
        && has("resources", &["pods", "pods/*", "*/*"])
        && rule["scope"] != "Cluster"
}

/// `None` if neither kind of configuration can be read.
pub(crate) async fn matching(reader: &Reader, pod: &model::Pod) -> Option<Vec<Webhook>> {
    let namespace = reader.get::<model::Object>(Resource::NAMESPACES, "", &pod.metadata.namespace).await;
    let namespace_labels = namespace.found().map(|namespace| &namespace.metadata.labels);
    let mut found = None;
    for resource in [MUTATING, VALIDATING] {
        let Some(configurations) = reader.list(&resource.within(None), Encoding::Json, |_: &Value| true).await else {
            continue;
        };
        let found: &mut Vec<Webhook> = found.get_or_insert_default();
        for (configuration, hook) in
            configurations.iter().flat_map(|all| items(&all["webhooks"]).iter().map(move |hook| (all, hook)))
        {
            let selected = [
                selects(&hook["namespaceSelector"], namespace_labels),
                selects(&hook["objectSelector"], Some(&pod.metadata.labels)),
            ];
            if selected.contains(&Some(false)) || !items(&hook["rules"]).iter().any(covers_pod_updates) {
                continue;
            }
            let service = &hook["clientConfig"]["service"];
            let service = service.is_object().then(|| (text(&service["namespace"]), text(&service["name"])));
            found.push(Webhook {
                name: text(&hook["name"]),
                configuration: text(&configuration["metadata"]["name"]),
                mutating: resource == MUTATING,
                failure_policy: hook["failurePolicy"].as_str().unwrap_or("Fail").into(),
                certain: !selected.contains(&None) && items(&hook["matchConditions"]).is_empty(),
                service: service.as_ref().map(|(namespace, name)| format!("{namespace}/{name}")),
                ready_endpoints: match &service {
                    Some((namespace, name)) => ready_endpoints(reader, namespace, name).await,
                    None => None,
                },
            });
        }
    }
    found
}

async fn ready_endpoints(reader: &Reader, namespace: &str, service: &str) -> Option<usize> {
    let slices =
        Collection { label_selector: format!("{SERVICE_LABEL}={service}"), ..ENDPOINT_SLICES.within(Some(namespace)) };
    let slices = reader
        .list(&slices, Encoding::Json, |slice: &Value| slice["metadata"]["labels"][SERVICE_LABEL] == service)
        .await?;
    // An endpoint that does not say is ready.
    Some(
        slices
            .iter()
            .flat_map(|slice| items(&slice["endpoints"]))
            .filter(|endpoint| endpoint["conditions"]["ready"] != false)
            .count(),
    )
}
