//! Whether the exporter runs, and whether it can see.

use serde_json::Value;

use super::{Finding, fail, ok, unread, warn};
use crate::api::client::Api;
use crate::api::resource::Resource;
use crate::plugin::installs::{self, Install, each, text, title};
use crate::plugin::session::Session;

pub(super) async fn check(session: &Session, api: &Api, install: &Install) -> Vec<(&'static str, Finding)> {
    let mut pods = match installs::labelled(api, Resource::PODS, Some(install.namespace())).await {
        Ok(pods) => pods,
        Err(error) => return vec![("exporter", unread("the exporter's pods", error))],
    };
    let selector = install.0["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    pods.retain(|pod| {
        let metadata = &pod["metadata"];
        metadata["deletionTimestamp"].is_null()
            && selector.clone().all(|(key, value)| metadata["labels"][key] == *value)
    });
    let kubectl = |verb: &str| {
        session
            .kubectl
            .line(install.namespace(), &[verb, &format!("deployment/{}", text(&install.0["metadata"]["name"]))])
    };
    let mut checks = vec![("exporter", replicas(install, &pods, kubectl))];
    for pod in pods.iter().filter(|pod| pod["status"]["phase"] == "Running" && waiting(pod).is_none()) {
        checks.push(("view", view(api, install, pod, &kubectl("logs")).await));
    }
    checks
}

fn waiting(pod: &Value) -> Option<&str> {
    each(&pod["status"]["containerStatuses"]).find_map(|container| container["state"]["waiting"]["reason"].as_str())
}

fn replicas(install: &Install, pods: &[Value], kubectl: impl Fn(&str) -> String) -> Finding {
    let is_ready =
        |pod: &&Value| each(&pod["status"]["conditions"]).any(|one| one["type"] == "Ready" && one["status"] == "True");
    let (name, ready) = (title(&install.0), pods.iter().filter(is_ready).count() as u64);
    let (wanted, image) = (
        install.0["spec"]["replicas"].as_u64().unwrap_or(1),
        text(&install.0["spec"]["template"]["spec"]["containers"][0]["image"]),
    );
    let counts = format!("{name} has {ready} of {wanted} replicas ready");
    match pods.iter().find_map(waiting) {
        Some(reason) if reason.contains("Image") => fail(
            format!("{counts}: {reason} for {image}."),
            "Push the image where the nodes can pull it, and set image.repository.",
        ),
        Some(reason @ "CrashLoopBackOff") => {
            fail(format!("{counts}: {reason}."), format!("Read its log: {}", kubectl("logs")))
        }
        _ if ready == 0 => fail(counts + ".", format!("See why: {}", kubectl("describe"))),
        _ if ready < wanted => warn(counts + ".", format!("See why: {}", kubectl("describe"))),
        _ => ok(format!("{counts}, from {image}.")),
    }
}

async fn view(api: &Api, install: &Install, pod: &Value, logs: &str) -> Finding {
    let scheme = if install.flag("tls-cert-file").is_some() { "https" } else { "http" };
    let pods = Resource::PODS.within(Some(install.namespace())).path();
    let url = format!("{pods}/{scheme}:{}:8080/proxy/api/v1/stuck-pods", text(&pod["metadata"]["name"]));
    let (name, read_the_log) = (title(pod), format!("Its log names the missing permission or the fault: {logs}"));
    match api.once().read(Resource::PODS, &url).await {
        Err(error) if error.code() == Some(401) => {
            warn(format!("{name} wants a token, so its view was not checked."), "Pass --prometheus-url.")
        }
        Err(error) if error.code() == Some(403) => unread("the exporter through the pod proxy", error),
        Err(error) => fail(
            format!("{name} has no view of the pods yet, or cannot be reached: {error}."),
            format!("A NetworkPolicy must let the API server in. {read_the_log}"),
        ),
        Ok(view) => {
            let problems = Vec::from_iter(each(&view["problems"]).map(text)).join("; ");
            // Under namespaced Roles it may not read nodes and namespaces, by design.
            let lacks: fn(String, String) -> Finding = if install.flag("namespaces").is_some() { warn } else { fail };
            match view["synced"] == true {
                false => fail(format!("{name} is blind: {problems}."), read_the_log),
                true if !problems.is_empty() => {
                    lacks(format!("{name} sees the pods, but its causes are less exact: {problems}."), read_the_log)
                }
                true => ok(format!("{name} has a current view. Stuck pods: {}.", each(&view["items"]).count())),
            }
        }
    }
}
