//! Whether the Prometheus operator has a monitor and rules for the exporter, and a Prometheus that selects them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use super::{Finding, fail, ok, unread, warn};
use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::resource::Resource;
use crate::plugin::installs::{self, Install, each, text, title};

const GROUP: &str = "/apis/monitoring.coreos.com/v1";
const MONITORS: Resource = Resource::namespaced(GROUP, "servicemonitors", "ServiceMonitor");
const RULES: Resource = Resource::namespaced(GROUP, "prometheusrules", "PrometheusRule");
const SERVERS: Resource = Resource::namespaced(GROUP, "prometheuses", "Prometheus");

pub(super) async fn check(api: &Api, install: &Install) -> [(&'static str, Finding); 2] {
    let explain = |error: ApiError| match error.code() {
        Some(404) => warn(
            "The cluster has no Prometheus operator.",
            "Give your Prometheus scrape.yaml and rules.yaml of deploy/prometheus, and check it with --prometheus-url.",
        ),
        _ => unread("the Prometheus operator's objects", error),
    };
    [
        ("monitor", monitor(api, install).await.unwrap_or_else(explain)),
        ("rules", rules(api).await.unwrap_or_else(explain)),
    ]
}

async fn monitor(api: &Api, install: &Install) -> Result<Finding, ApiError> {
    let all = installs::labelled(api, MONITORS, Some(install.namespace())).await?;
    let Some(monitor) = all.first() else {
        return Ok(fail(
            "There is no ServiceMonitor for the exporter.",
            "Set the chart's serviceMonitor.enabled to true.",
        ));
    };
    if each(&monitor["spec"]["endpoints"]).any(|endpoint| endpoint["honorLabels"] != true) {
        return Ok(fail(
            format!("{} would put every stuck pod in the exporter's namespace.", title(monitor)),
            "Set honorLabels to true.",
        ));
    }
    selected(api, monitor, "serviceMonitor").await
}

/// One release may install the rules for several.
async fn rules(api: &Api) -> Result<Finding, ApiError> {
    let pages = |object: &&Value| {
        each(&object["spec"]["groups"])
            .flat_map(|group| each(&group["rules"]))
            .any(|rule| rule["alert"] == "StuckGpuPod")
    };
    match installs::labelled(api, RULES, None).await?.iter().find(pages) {
        Some(rules) => selected(api, rules, "rule").await,
        None => {
            Ok(fail("No PrometheusRule has the alert StuckGpuPod.", "Set the chart's prometheusRule.enabled to true."))
        }
    }
}

/// `kind` begins the names of a Prometheus' two selectors.
async fn selected(api: &Api, object: &Value, kind: &str) -> Result<Finding, ApiError> {
    let home = text(&object["metadata"]["namespace"]);
    let namespace = api.read(Resource::NAMESPACES, &Resource::NAMESPACES.object_path("", home)).await?;
    let takes_it = |server: &&Value| {
        let is_in_reach = match &server["spec"][format!("{kind}NamespaceSelector")] {
            Value::Null => server["metadata"]["namespace"] == home,
            selector => selects(selector, &namespace),
        };
        is_in_reach && selects(&server["spec"][format!("{kind}Selector")], object)
    };
    let servers = installs::list(api, SERVERS, None, "").await?;
    Ok(match (servers.iter().find(takes_it), title(object)) {
        (Some(server), name) => ok(format!("Prometheus {} selects {name}.", title(server))),
        (None, name) if servers.is_empty() => {
            warn(format!("{name} is there, but no Prometheus object is."), "Check it with --prometheus-url.")
        }
        (None, name) => fail(
            format!("No Prometheus selects {name}."),
            format!(
                "Set the chart's monitoringLabels to match its {kind}Selector, and let its {kind}NamespaceSelector take {home}."
            ),
        ),
    })
}

/// An absent selector selects nothing.
fn selects(selector: &Value, object: &Value) -> bool {
    let labels = BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
    let selector = LabelSelector::deserialize(selector).ok().and_then(|selector| Selector::try_from(selector).ok());
    selector.is_some_and(|selector| selector.matches(&labels))
}
