//! Which admission webhooks a write would pass through.

use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, ValidatingWebhook};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use crate::api::resource::Resource;
use crate::api::wire::{Typed, model};
use crate::snapshot::{Query, Snapshot};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
pub(crate) const MUTATING: Resource =
    Resource::cluster_wide(ADMISSION, "mutatingwebhookconfigurations", "MutatingWebhookConfiguration");
pub(crate) const VALIDATING: Resource =
    Resource::cluster_wide(ADMISSION, "validatingwebhookconfigurations", "ValidatingWebhookConfiguration");

#[derive(Clone, Copy, Debug)]
pub(crate) struct Write<'a> {
    /// `UPDATE` or `DELETE`.
    pub operation: &'static str,
    pub group: &'a str,
    /// Such as `pods` or `pods/status`.
    pub resource: &'a str,
    pub namespaced: bool,
    /// Of the object's namespace, or of the object if it is one. `None` if they could not be read.
    pub namespace_labels: Option<&'a model::Labels>,
    pub labels: &'a model::Labels,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Applies {
    No,
    /// It has match conditions, or selects on labels that are unknown.
    Perhaps,
    Yes,
}

#[derive(Debug)]
pub(crate) struct Hook {
    pub configuration: String,
    pub mutating: bool,
    /// A mutating webhook has these fields too.
    pub spec: ValidatingWebhook,
}

/// Of either kind.
#[derive(Default, Deserialize)]
struct Configuration {
    metadata: ObjectMeta,
    webhooks: Option<Vec<ValidatingWebhook>>,
}

/// `None` if neither kind of configuration can be read.
pub(super) fn hooks(snapshot: &Snapshot) -> Option<Vec<Hook>> {
    let mut hooks: Option<Vec<Hook>> = None;
    for resource in [MUTATING, VALIDATING] {
        let Some(configurations) = snapshot.list::<Typed<Configuration>>(&Query::all(resource, None)) else { continue };
        let hooks = hooks.get_or_insert_default();
        for configuration in configurations.items {
            hooks.extend(configuration.webhooks.iter().flatten().map(|spec| Hook {
                configuration: configuration.metadata.name.clone().unwrap_or_default(),
                mutating: resource == MUTATING,
                spec: spec.clone(),
            }));
        }
    }
    hooks
}

impl Hook {
    pub fn fails_closed(&self) -> bool {
        self.spec.failure_policy.as_deref() != Some("Ignore")
    }

    /// Its namespace and name, or `None` for a webhook that is called by URL.
    pub fn service(&self) -> Option<(&str, &str)> {
        self.spec.client_config.service.as_ref().map(|service| (&*service.namespace, &*service.name))
    }

    pub fn applies_to(&self, write: &Write) -> Applies {
        if !self.spec.rules.iter().flatten().any(|rule| covers(rule, write)) {
            return Applies::No;
        }
        let in_a_namespace = write.namespaced || write.resource.split('/').next() == Some("namespaces");
        let by_namespace =
            selects(self.spec.namespace_selector.as_ref().filter(|_| in_a_namespace), write.namespace_labels);
        let conditional = self.spec.match_conditions.iter().flatten().next().is_some();
        by_namespace.min(selects(self.spec.object_selector.as_ref(), Some(write.labels))).min(if conditional {
            Applies::Perhaps
        } else {
            Applies::Yes
        })
    }
}

/// The version is left out: by default a rule for one version of a resource covers the others.
fn covers(rule: &RuleWithOperations, write: &Write) -> bool {
    let is = |pattern: &str, wanted: &str| pattern == "*" || pattern == wanted;
    let has = |list: &Option<Vec<String>>, wanted| list.iter().flatten().any(|pattern| is(pattern, wanted));
    let (resource, subresource) = write.resource.split_once('/').unwrap_or((write.resource, ""));
    let names_it = |pattern: &String| {
        let (first, second) = pattern.split_once('/').unwrap_or((pattern, ""));
        is(first, resource) && is(second, subresource)
    };
    has(&rule.operations, write.operation)
        && has(&rule.api_groups, write.group)
        && rule.resources.iter().flatten().any(names_it)
        && is(rule.scope.as_deref().unwrap_or("*"), if write.namespaced { "Namespaced" } else { "Cluster" })
}

pub(super) fn selects(selector: Option<&LabelSelector>, labels: Option<&model::Labels>) -> Applies {
    match (Selector::try_from(selector.cloned().unwrap_or_default()), labels) {
        (Ok(selector), _) if selector.selects_all() => Applies::Yes,
        (Ok(selector), Some(labels)) if selector.matches(labels) => Applies::Yes,
        (Ok(_), Some(_)) => Applies::No,
        _ => Applies::Perhaps,
    }
}
