//! API services and conversion webhooks that do not answer, and the Services behind them.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;

use crate::api::resource::Resource;
use crate::api::wire::Typed;
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::objects::chain::{Finding, Link};
use crate::report::events::shortened;
use crate::report::webhooks::ready_endpoints;
use crate::snapshot::content::ResourceType;
use crate::snapshot::{Failure, Query, Snapshot};

pub(crate) const API_SERVICES: Resource =
    Resource::cluster_wide("/apis/apiregistration.k8s.io/v1", "apiservices", "APIService");
const DEFINITIONS: Resource =
    Resource::cluster_wide("/apis/apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition");

/// `reference` is its namespace and name. Something that is called by URL has none.
pub(super) fn service(snapshot: &Snapshot, reference: Option<(&str, &str)>) -> Option<Link> {
    let (namespace, name) = reference?;
    let found = snapshot.get::<()>(Resource::SERVICES, namespace, name);
    let ready_endpoints = ready_endpoints(snapshot, namespace, name);
    let exists = (found != Lookup::Unknown).then(|| !found.is_missing());
    Some(Finding::Service { namespace: namespace.into(), name: name.into(), exists, ready_endpoints }.into())
}

/// `None` if that is unknown.
pub(super) fn has_endpoints(service: &Link) -> Option<bool> {
    match service.finding {
        Finding::Service { ready_endpoints: Some(count), .. } => Some(count > 0),
        Finding::Service { exists: Some(false), .. } => Some(false),
        _ => None,
    }
}

/// Those that say that they are unavailable, and those whose `group/version` is among `silent`, with its error.
pub(super) fn api_services(snapshot: &Snapshot, silent: &[(String, String)]) -> Vec<Link> {
    let name_of = |version: &str| version.rsplit('/').collect::<Vec<_>>().join(".");
    let pick = |api: &APIService| {
        let mut conditions = api.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let fault = conditions.find(|condition| condition.type_ == "Available" && condition.status != "True");
        let stated =
            fault.map(|fault| [&fault.reason, &fault.message].map(|text| text.clone().unwrap_or_default()).join(": "));
        let seen = silent.iter().find(|(version, _)| api.metadata.name == Some(name_of(version)));
        stated.or(seen.map(|(_, error)| error.clone())).map(|message| (api.clone(), message))
    };
    let (all, _) = snapshot.list_part::<Typed<APIService>>(&Query::all(API_SERVICES, None));
    let unavailable: Vec<(APIService, String)> = all.iter().filter_map(|api| pick(api)).collect();
    let is_listed = |name: &String| unavailable.iter().any(|(api, _)| api.metadata.name.as_ref() == Some(name));
    let unlisted = silent.iter().map(|(version, error)| (name_of(version), error)).filter(|(name, _)| !is_listed(name));
    let mut links: Vec<Link> = unlisted
        .map(|(name, error)| Finding::ApiService { name, uid: None, message: shortened(error) }.into())
        .collect();
    for (APIService { metadata, spec, .. }, message) in unavailable {
        let backend = spec.and_then(|spec| spec.service).unwrap_or_default();
        let backend = service(snapshot, backend.namespace.as_deref().zip(backend.name.as_deref()));
        // One without a Service is the API server's own, and one with an endpoint is installed. Neither may be deleted.
        let may_be_uninstalled = backend.as_ref().is_some_and(|service| has_endpoints(service) != Some(true));
        let (name, uid) = (metadata.name.unwrap_or_default(), metadata.uid.filter(|_| may_be_uninstalled));
        let finding = Finding::ApiService { name, uid, message: shortened(&message) };
        links.push(Link { finding, children: backend.into_iter().collect() });
    }
    links
}

/// For a resource that has objects in the namespace, or whose list failed with `error`.
pub(super) fn conversion_webhook(snapshot: &Snapshot, served: &ResourceType, error: Option<&Failure>) -> Option<Link> {
    let several_versions = served.versions.len() != 1;
    if !served.group.contains('.') || !several_versions && error.is_none() {
        return None;
    }
    let definition = snapshot.get::<Typed<CustomResourceDefinition>>(DEFINITIONS, "", &served.name());
    let client =
        definition.found().and_then(|found| found.spec.conversion.as_ref()?.webhook.as_ref()?.client_config.as_ref());
    let reference =
        client.and_then(|client| client.service.as_ref()).map(|service| (&*service.namespace, &*service.name));
    let backend = service(snapshot, reference);
    let error = error.map(|error| shortened(&error.to_string()));
    let failed = error.as_ref().is_some_and(|error| client.is_some() || error.contains("conversion webhook"));
    (failed || backend.as_ref().and_then(has_endpoints) == Some(false)).then(|| Link {
        finding: Finding::ConversionWebhook { resource: served.name(), error },
        children: backend.into_iter().collect(),
    })
}
