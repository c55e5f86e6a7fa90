//! Whether the exporter and the controllers run, and whether the exporter can see.

use serde_json::Value;

use super::{Finding, fail, ok, unread, warn};
use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::resource::Resource;
use crate::plugin::installs::{self, Install, each, selects, text, title};
use crate::plugin::session::Session;

/// If Prometheus is asked too, it can tell what the exporter will not.
pub(super) async fn check(
    session: &Session,
    api: &Api,
    install: &Install,
    asks_prometheus: bool,
) -> Vec<(&'static str, Finding)> {
    let pods = match pods(api, "exporter", install).await {
        Ok(pods) => pods,
        Err(error) => return vec![("exporter", unread("the exporter's pods", error))],
    };
    let mut checks = vec![("exporter", replicas(session, install, &pods))];
    for pod in pods.iter().filter(|pod| pod["status"]["phase"] == "Running" && waiting(pod).is_none()) {
        checks.push(("view", view(api, install, pod, &kubectl(session, install, "logs"), asks_prometheus).await));
    }
    checks
}

/// Those that are installed in `namespace`.
pub(super) async fn check_controllers(session: &Session, api: &Api, namespace: &str) -> Vec<(&'static str, Finding)> {
    let mut checks = Vec::new();
    for program in ["quarantine", "releaser"] {
        let check = async {
            for install in installs::find(api, program, Some(namespace)).await? {
                checks.push((program, replicas(session, &install, &pods(api, program, &install).await?)));
            }
            Ok::<_, ApiError>(())
        };
        if let Err(error) = check.await {
            checks.push((program, unread(&format!("the {program}"), error)));
        }
    }
    checks
}

async fn pods(api: &Api, program: &str, install: &Install) -> Result<Vec<Value>, ApiError> {
    let mut pods = installs::labelled(api, program, Resource::PODS, Some(install.namespace())).await?;
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null() && selects(&install.0["spec"]["selector"], pod));
    Ok(pods)
}

/// The chart's roles do not allow it.
fn kubectl(session: &Session, install: &Install, verb: &str) -> String {
    let line = session.kubectl.line(install.namespace(), &[verb, &format!("deployment/{}", install.name())]);
    format!("as an administrator, run {line}")
}

fn waiting(pod: &Value) -> Option<&str> {
    each(&pod["status"]["containerStatuses"]).find_map(|container| container["state"]["waiting"]["reason"].as_str())
}

fn replicas(session: &Session, install: &Install, pods: &[Value]) -> Finding {
    let kubectl = |verb: &str| kubectl(session, install, verb);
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

async fn view(api: &Api, install: &Install, pod: &Value, logs: &str, asks_prometheus: bool) -> Finding {
    let scheme = if install.flag("tls-cert-file").is_some() { "https" } else { "http" };
    let pods = Resource::PODS.within(Some(install.namespace())).path();
    let url = format!("{pods}/{scheme}:{}:8080/proxy/api/v1/stuck-pods", text(&pod["metadata"]["name"]));
    let (name, read_the_log) = (title(pod), format!("Its log names the missing permission or the fault: {logs}"));
    match api.once().read(Resource::PODS, &url).await {
        Err(error) if matches!(error.code(), Some(401 | 403)) => {
            let report: fn(String, String) -> Finding = if asks_prometheus { warn } else { fail };
            let fix = "Pass --prometheus-url. Without authFilter, the role stuck-pod-recoverer may also ask the pod.";
            report(format!("You may not ask {name} for its view: {error}."), fix.into())
        }
        Err(error) => fail(
            format!("{name} has no view of the pods yet, or cannot be reached: {error}."),
            format!("A NetworkPolicy must let the API server in. {read_the_log}"),
        ),
        Ok(view) => {
            let problems = Vec::from_iter(each(&view["problems"]).map(|one| text(&one["message"]))).join("; ");
            // Under namespaced Roles it may not read nodes and namespaces, by design.
            let is_by_design = install.flag("namespaces").is_some()
                && each(&view["problems"]).all(|one| matches!(text(&one["resource"]), "nodes" | "namespaces"));
            let lacks: fn(String, String) -> Finding = if is_by_design { warn } else { fail };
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
