//! What a running Prometheus has of the exporter. It gets no credential of the cluster.

use std::collections::BTreeSet;

use anyhow::Context;
use http::{Request, Uri};
use serde_json::Value;

use super::{Finding, fail, ok, warn};
use crate::api::client::TIMEOUT;
use crate::plugin::installs::{each, text};

/// The way from a stuck pod to its page, and the drill's.
const RULES: [&str; 4] = ["stuck:gpus", "stuck:node", "StuckGpuPod", "StuckPodDrill"];

/// As it is typed, or copied from a browser.
pub(super) fn url(typed: &str) -> Result<Uri, String> {
    let base = typed.trim().split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    let base =
        ["/graph", "/query", "/alerts", "/targets"].iter().find_map(|page| base.strip_suffix(page)).unwrap_or(base);
    let full = if base.contains("://") { base.into() } else { format!("http://{base}") };
    let url = full.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    match url {
        Some(url) if url.authority().is_some_and(|host| host.as_str().contains('@')) => {
            Err("a login is not supported; use kubectl port-forward".into())
        }
        url => url.ok_or("expected an address such as http://localhost:9090".into()),
    }
}

async fn ask(url: &Uri, path: &str) -> anyhow::Result<Value> {
    let client = kube::Client::try_from(kube::Config::new(url.clone()))?;
    let answer = client.send(Request::get(format!("/api/v1/{path}")).body(Vec::new().into())?);
    let read = async {
        let response = answer.await?;
        anyhow::ensure!(response.status().is_success(), "HTTP {}", response.status());
        let mut answer: Value = serde_json::from_slice(&response.into_body().collect_bytes().await?)?;
        Ok(answer.get_mut("data").context("the answer is not that of Prometheus")?.take())
    };
    tokio::time::timeout(TIMEOUT, read).await.context("no answer")?
}

/// `clusters` has each exporter's `--cluster-name`.
pub(super) async fn check(url: &Uri, clusters: BTreeSet<Option<&str>>) -> Vec<(&'static str, Finding)> {
    let unanswered = |error: anyhow::Error| {
        fail(format!("Cannot ask {url}: {}.", error.root_cause()), "Check the address, or use kubectl port-forward.")
    };
    let mut checks = Vec::new();
    for cluster in clusters {
        match series(url, cluster).await {
            Ok(found) => checks.extend(found),
            Err(error) => return vec![("scrape", unanswered(error))],
        }
    }
    checks.push(("loaded_rules", ask(url, "rules").await.map_or_else(unanswered, |data| rules(&data))));
    let has_alertmanager =
        ask(url, "alertmanagers").await.is_ok_and(|data| each(&data["activeAlertmanagers"]).next().is_some());
    checks.push(match has_alertmanager {
        true => ("alertmanager", ok("Prometheus has an Alertmanager. kubectl stuck drill tests the rest of the way.")),
        false => (
            "alertmanager",
            warn("Prometheus names no Alertmanager, so it may page nobody.", "Add one to its configuration."),
        ),
    });
    checks
}

async fn series(url: &Uri, cluster: Option<&str>) -> anyhow::Result<Vec<(&'static str, Finding)>> {
    let cluster = cluster.map(|name| format!("cluster={}", Value::from(name))).unwrap_or_default();
    let query = async |name: &str, labels: &str| {
        let query =
            String::from_iter(form_urlencoded::byte_serialize(format!("{name}{{{labels}{cluster}}}").as_bytes()));
        ask(url, &format!("query?query={query}")).await.map(|mut data| data["result"].take())
    };
    let synced = query("stuck_pod_exporter_synced", "").await?;
    let mut checks = vec![("scrape", scrape(&synced, &query("stuck_pod_summary_gpus", r#"of="cluster","#).await?))];
    if each(&synced).next().is_some() {
        checks.push(("honor_labels", labels(&query("stuck_pod_exporter_label_probe", "").await?)));
    }
    Ok(checks)
}

fn scrape(synced: &Value, summaries: &Value) -> Finding {
    match (each(synced).count(), each(synced).filter(|series| series["value"][1] == "1").count()) {
        (0, _) => fail(
            "Prometheus has no series of the exporter.",
            "Look for the job stuck-pod-exporter on its page of targets.",
        ),
        (_, 0) => fail("Every replica that Prometheus scrapes is blind.", "Read the exporter's log."),
        _ if each(summaries).next().is_none() => fail(
            "Prometheus lacks the summaries that the alerts read.",
            "Upgrade the exporter, or let stuck_pod_summary_* through your filter.",
        ),
        (all, sighted) => {
            ok(format!("Prometheus scrapes the exporter. Replicas with a current view: {sighted} of {all}."))
        }
    }
}

fn labels(probes: &Value) -> Finding {
    let is_kept = |series: &Value| ["namespace", "pod", "node"].iter().all(|name| series["metric"][name] == "probe");
    match each(probes).next().is_some() && each(probes).all(is_kept) {
        true => ok("The stuck pods keep their own labels."),
        false => fail(
            "Prometheus replaces the labels of the stuck pods with the exporter's own.",
            "Set honor_labels to true for this job.",
        ),
    }
}

fn rules(data: &Value) -> Finding {
    let all = Vec::from_iter(each(&data["groups"]).flat_map(|group| each(&group["rules"])));
    let broken =
        all.iter().find(|rule| text(&rule["name"]).to_lowercase().starts_with("stuck") && rule["health"] == "err");
    match (RULES.iter().find(|name| all.iter().all(|rule| rule["name"] != **name)), broken) {
        (Some(name), _) => fail(format!("Prometheus has not loaded the rule {name}."), "Give it this release's rules."),
        (_, Some(rule)) => fail(
            format!("{} fails: {}.", text(&rule["name"]), text(&rule["lastError"])),
            "Give it this release's rules.",
        ),
        _ => ok("Prometheus has loaded the rules."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_taken_as_people_type_or_copy_it() {
        for typed in ["host:9090", " http://host:9090/ ", "http://host:9090/graph?g0.expr=up#x"] {
            assert_eq!(url(typed).unwrap(), "http://host:9090/");
        }
        assert_eq!(url("https://host/prometheus/").unwrap(), "https://host/prometheus");
        assert!(["", "ftp://host", "http://me:secret@host"].iter().all(|typed| url(typed).is_err()));
    }
}
