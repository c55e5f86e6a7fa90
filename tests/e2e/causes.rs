//! Causes and liveness, and how they follow the evidence.

use harness::daemon::Daemon;
use harness::objects::*;
use harness::plane::Plane;
use harness::proxy::Proxy;
use harness::{cases, wait};
use serde_json::{Value, json};

use crate::{cluster, exporter, start_exporter};

/// Fails unless `items` are exactly the `expected` pods with their verdicts.
pub fn assert_verdicts(items: impl Fn() -> Vec<Value>, expected: &[(String, cases::Verdict)]) {
    let verdicts = || {
        let verdict =
            |item: &Value| json!([item["pod"], [item["classification"], item["cause"], item["may_be_running"]]]);
        let mut all: Vec<Value> = items().iter().map(verdict).collect();
        all.sort_by_key(|verdict| verdict[0].as_str().unwrap().to_owned());
        json!(all)
    };
    wait::equal_within(10, verdicts, json!(expected));
}

fn every_case_gets_its_verdict(plane: &Plane) {
    let expected = cases::strand_all(plane);
    let exporter = exporter(plane, &[]);
    assert_verdicts(|| exporter.items(), &expected);
    let metrics = exporter.metrics();
    for class in ["invalid_timestamp", "finalizer", "terminal", "unbound", "node_cleanup"] {
        let count = expected.iter().filter(|(_, verdict)| verdict.0 == class).count();
        assert_eq!(metrics.sum("stuck_pods", &[("classification", class)]), Some(count as f64), "{class}");
    }
    assert!(metrics.find("stuck_pod_overdue_seconds", &[("classification", "invalid_timestamp")]).is_empty());
}

#[test]
fn every_case_gets_its_verdict_on_the_newest_kubernetes() {
    every_case_gets_its_verdict(&Plane::start());
}

#[test]
fn every_case_gets_its_verdict_on_the_oldest_kubernetes() {
    let plane = Plane::start_with("kube-apiserver-oldest");
    assert_eq!(plane.get("/version")["minor"], "25");
    every_case_gets_its_verdict(&plane);
}

fn shows(exporter: &Daemon, pod: &str, cause: &str, node_state: &str) {
    let seen = || ["cause", "node_state"].map(|field| exporter.item(pod)[field].clone());
    wait::equal_within(2, seen, [cause, node_state]);
}

#[test]
fn a_change_in_any_source_shows_within_two_seconds() {
    let plane = cluster();
    plane.namespace("ml");
    let pod = plane.plant(Pod::new("p").namespace("ml"), 600);
    let exporter = exporter(&plane, &[]);
    shows(&exporter, "p", "containers_running", "ready");

    let namesake = pod.clone().with(json!({"metadata": {"uid": "an-earlier-pod"}}));
    plane.event(&namesake, "FailedKillPod", KILL_CONTAINER);
    plane.event(&pod, "Killing", "Stopping container task");
    wait::throughout(1, || assert_eq!(exporter.item("p")["cause"], "containers_running"));
    let event = plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
    shows(&exporter, "p", "container_kill_failed", "ready");
    plane.delete(&event);
    wait::throughout(1, || {
        assert_eq!(exporter.item("p")["cause"], "container_kill_failed", "an expired event is remembered")
    });

    plane.event(&pod, "FailedKillPod", KILL_SANDBOX);
    shows(&exporter, "p", "sandbox_teardown_failed", "ready");
    plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
    shows(&exporter, "p", "container_kill_failed", "ready");
    plane.set_status(&pod.clone().state("Running", terminated(143, "Error")));
    shows(&exporter, "p", "sandbox_teardown_failed", "ready");
    plane.set_ready("node-1", "False");
    shows(&exporter, "p", "node_not_ready", "not_ready");
    plane.set_taints("node-1", &["unreachable"]);
    shows(&exporter, "p", "node_unreachable", "unreachable");
    plane.delete(&node_path("node-1"));
    shows(&exporter, "p", "node_missing", "missing");
    plane.force_finalize_namespace("ml");
    shows(&exporter, "p", "namespace_missing", "missing");
}

/// Pods with the Job finalizer, of which only `owned` has a Job that exists.
fn pods_of_jobs() -> (Plane, Proxy, Daemon) {
    let plane = cluster();
    let uid = plane.job("train", &Pod::new("template"));
    let tracked = |name: &str| Pod::new(name).grace(0).finalizers(&[JOB_TRACKING]);
    plane.plant(tracked("owned").owner("Job", "train", &uid).finished(), 600);
    plane.plant(tracked("earlier").owner("Job", "train", "an-earlier-job").finished(), 600);
    plane.plant(tracked("odd-owner").owner("Job", "../../secrets?x", "uid").finished(), 600);
    plane.plant(tracked("wedged").owner("Job", "unneeded", "uid"), 600);
    let proxy = Proxy::start(&plane);
    let exporter = start_exporter(&proxy.kubeconfig, &[]).ready();
    (plane, proxy, exporter)
}

#[test]
fn a_job_is_looked_up_only_when_needed_and_matched_by_uid() {
    let (_plane, proxy, exporter) = pods_of_jobs();
    shows(&exporter, "earlier", "job_missing", "ready");
    shows(&exporter, "odd-owner", "job_missing", "ready");
    shows(&exporter, "owned", "finalizer_pending", "ready");
    assert!(proxy.requests(|request| request.url.contains("unneeded") || request.url.contains("secrets")).is_empty());
}

#[test]
#[ignore = "waits out real time; make test-slow runs it"]
fn a_job_is_looked_up_again_and_its_deletion_shows() {
    let (plane, proxy, exporter) = pods_of_jobs();
    shows(&exporter, "owned", "finalizer_pending", "ready");

    plane
        .request("DELETE", "/apis/batch/v1/namespaces/default/jobs/train", &json!({"propagationPolicy": "Background"}))
        .json();
    wait::equal_within(60, || exporter.item("owned")["cause"].clone(), "job_missing");
    assert!(proxy.requests(|request| request.url.contains("unneeded") || request.url.contains("secrets")).is_empty());
}

#[test]
fn a_terminal_phase_counts_only_if_the_kubelet_wrote_it() {
    let plane = cluster();
    let failed = |name: &str, status: Value| {
        plane.plant(Pod::new(name).state("Failed", json!({"waiting": {}})).with(json!({"status": status})), 600);
    };
    let condition = |kind: &str, reason: &str| json!({"reason": "Evicted", "conditions": [{"type": kind, "status": "True", "reason": reason}]});
    failed("stopped-evicted", json!({"reason": "Evicted"}));
    failed("stopped-init", json!({"initContainerStatuses": [container_status("init", terminated(1, "Error"))]}));
    failed("stopped-preempted", condition("DisruptionTarget", "PreemptionByScheduler"));
    failed("unsure-bare", json!({}));
    failed(
        "unsure-debugger",
        json!({"reason": "Evicted", "ephemeralContainerStatuses": [container_status("debug", running())]}),
    );
    failed("unsure-gc", condition("DisruptionTarget", "DeletionByPodGC"));
    failed("unsure-kueue", condition("KueueFailureRecovery", ""));
    failed("unsure-released", condition("StuckPodReleased", ""));
    let items = exporter(&plane, &[]).items();
    assert_eq!(items.len(), 8);
    for item in items {
        assert_eq!(item["may_be_running"], item["pod"].as_str().unwrap().starts_with("unsure"), "{item}");
    }
}

#[test]
#[ignore = "waits out real time; make test-slow runs it"]
fn the_real_node_controller_taints_and_the_real_pod_gc_removes() {
    let plane = cluster();
    plane.node("node-2");
    let pod = plane.strand(Pod::new("p").gpus(8));
    let exporter = exporter(&plane, &[]);
    let _controllers = plane.start_controller_manager("nodelifecycle,podgc");
    // The controller taints nothing while every node is down.
    wait::eventually(|| {
        plane.set_ready("node-2", "True");
        plane.get(&node_path("node-1"))["spec"]["taints"].to_string().contains("node.kubernetes.io/unreachable")
    });
    shows(&exporter, "p", "node_unreachable", "unreachable");

    plane.delete(&node_path("node-1"));
    shows(&exporter, "p", "node_missing", "missing");
    wait::equal_within(150, || plane.exists(&pod.path()), false);
    let metrics = wait::within(1, || exporter.metrics(), |metrics| metrics.value("stuck_pods") == Some(0.0));
    assert_eq!(metrics.value("stuck_pod_unconfirmed_removal_timestamp_seconds"), None, "its Node has gone");
}
