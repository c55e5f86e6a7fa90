//! Whether the Prometheus operator has a monitor and rules for the exporter, and a Prometheus that selects them.

use serde_json::Value;

use super::{Finding, fail, ok, unread, warn};
use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::resource::Resource;
use crate::plugin::installs::{self, Install, each, selects, text, title};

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
    let mut scrapers = Vec::new();
    let monitor = monitor(api, install, &mut scrapers).await.unwrap_or_else(explain);
    [("monitor", monitor), ("rules", rules(api, &scrapers).await.unwrap_or_else(explain))]
}

/// `scrapers` gets each Prometheus that selects it.
async fn monitor(api: &Api, install: &Install, scrapers: &mut Vec<String>) -> Result<Finding, ApiError> {
    let all = installs::labelled(api, "exporter", MONITORS, Some(install.namespace())).await?;
    let service = match api
        .read(Resource::SERVICES, &Resource::SERVICES.object_path(install.namespace(), install.name()))
        .await
    {
        Err(error) if error.code() == Some(404) => {
            return Ok(fail(format!("There is no Service {}.", title(&install.0)), "Install the chart again."));
        }
        service => service?,
    };
    let Some(monitor) = all.iter().find(|monitor| selects(&monitor["spec"]["selector"], &service)) else {
        return Ok(fail(
            "No ServiceMonitor selects the exporter's Service.",
            "Set the chart's serviceMonitor.enabled to true.",
        ));
    };
    if each(&monitor["spec"]["endpoints"]).any(|endpoint| endpoint["honorLabels"] != true) {
        return Ok(fail(
            format!("{} would put every stuck pod in the exporter's namespace.", title(monitor)),
            "Set honorLabels to true.",
        ));
    }
    let finding;
    (finding, *scrapers) = selected(api, monitor, "serviceMonitor").await?;
    Ok(finding)
}

/// One release may install the rules for several.
async fn rules(api: &Api, scrapers: &[String]) -> Result<Finding, ApiError> {
    let pages = |object: &&Value| {
        each(&object["spec"]["groups"])
            .flat_map(|group| each(&group["rules"]))
            .any(|rule| rule["alert"] == "StuckGpuPod")
    };
    let mut best =
        fail("No PrometheusRule has the alert StuckGpuPod.", "Set the chart's prometheusRule.enabled to true.");
    for rules in installs::labelled(api, "exporter", RULES, None).await?.iter().filter(pages) {
        let (finding, servers) = selected(api, rules, "rule").await?;
        if servers.iter().any(|server| scrapers.is_empty() || scrapers.contains(server)) {
            return Ok(finding);
        }
        best = match servers.is_empty() {
            true => finding,
            false => warn(
                format!("{} has the rules, but {} scrapes the exporter.", servers[0], scrapers[0]),
                "Let one Prometheus select both, unless the first gets the other's series.",
            ),
        };
    }
    Ok(best)
}

/// With each Prometheus that selects it and is not scaled to 0. `kind` begins the names of their two selectors.
async fn selected(api: &Api, object: &Value, kind: &str) -> Result<(Finding, Vec<String>), ApiError> {
    let home = text(&object["metadata"]["namespace"]);
    let namespace = api.read(Resource::NAMESPACES, &Resource::NAMESPACES.object_path("", home)).await?;
    let takes_it = |server: &&Value| {
        let is_in_reach = match &server["spec"][format!("{kind}NamespaceSelector")] {
            Value::Null => server["metadata"]["namespace"] == home,
            selector => selects(selector, &namespace),
        };
        server["spec"]["replicas"] != 0 && is_in_reach && selects(&server["spec"][format!("{kind}Selector")], object)
    };
    let servers = installs::list(api, SERVERS, None, "").await?;
    let takers = Vec::from_iter(servers.iter().filter(takes_it).map(title));
    let finding = match (takers.first(), title(object)) {
        (Some(server), name) => ok(format!("Prometheus {server} selects {name}.")),
        (None, name) if servers.is_empty() => {
            warn(format!("{name} is there, but no Prometheus object is."), "Check it with --prometheus-url.")
        }
        (None, name) => fail(
            format!("No running Prometheus selects {name}."),
            format!(
                "Set the chart's monitoringLabels to match its {kind}Selector, and let its {kind}NamespaceSelector take {home}."
            ),
        ),
    };
    Ok((finding, takers))
}
