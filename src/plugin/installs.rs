//! Finds the chart's Deployments, for `doctor` and `drill`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::resource::{Collection, Resource};
use crate::flags;

const DEPLOYMENTS: Resource = Resource::namespaced("/apis/apps/v1", "deployments", "Deployment");

pub(super) struct Install(pub Value);

pub(super) async fn list(
    api: &Api,
    resource: Resource,
    namespace: Option<&str>,
    labels: &str,
) -> Result<Vec<Value>, ApiError> {
    let collection = Collection { label_selector: labels.into(), ..resource.within(namespace) };
    let mut list = api.read(resource, &collection.url(&[])).await?;
    Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
}

/// Those of a `program`, such as `exporter`.
pub(super) async fn labelled(
    api: &Api,
    program: &str,
    resource: Resource,
    namespace: Option<&str>,
) -> Result<Vec<Value>, ApiError> {
    list(api, resource, namespace, &format!("app.kubernetes.io/name=stuck-pod-{program}")).await
}

/// In `namespace`, or in all.
pub(super) async fn find(api: &Api, program: &str, namespace: Option<&str>) -> Result<Vec<Install>, ApiError> {
    Ok(labelled(api, program, DEPLOYMENTS, namespace).await?.into_iter().map(Install).collect())
}

/// Empty unless it is a string.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn each(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn title(object: &Value) -> String {
    format!("{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

/// An absent selector selects nothing.
pub(super) fn selects(selector: &Value, object: &Value) -> bool {
    let labels = BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
    let selector = LabelSelector::deserialize(selector).ok().and_then(|selector| Selector::try_from(selector).ok());
    selector.is_some_and(|selector| selector.matches(&labels))
}

impl Install {
    pub fn namespace(&self) -> &str {
        text(&self.0["metadata"]["namespace"])
    }

    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    /// As `--NAME=VALUE`, `--NAME VALUE` or its variable.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let container = &self.0["spec"]["template"]["spec"]["containers"][0];
        let (flag, words) = (format!("--{name}"), Vec::from_iter(each(&container["args"]).map(text)));
        let given = words.iter().enumerate().rev().find_map(|(at, word)| match word.strip_prefix(&flag)? {
            "" => Some(words.get(at + 1).copied().unwrap_or_default()),
            rest => rest.strip_prefix('='),
        });
        let variable = format!("STUCK_POD_{}", name.to_uppercase().replace('-', "_"));
        given.or_else(|| each(&container["env"]).find(|entry| entry["name"] == variable)?["value"].as_str())
    }

    pub fn drill_namespace(&self) -> &str {
        self.flag("drill-namespace").unwrap_or(flags::DEFAULT_DRILL_NAMESPACE)
    }

    pub fn watches(&self, namespace: &str) -> bool {
        let denied = self.flag("namespaces-denylist").and_then(|globs| flags::globs(globs).ok());
        self.flag("namespaces").is_none_or(|names| flags::entries(names).iter().any(|name| name == namespace))
            && denied.is_none_or(|globs| !globs.is_match(namespace))
    }
}
