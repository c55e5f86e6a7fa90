//! Which pods are reported, when, and with which series.

use harness::http::Client;
use harness::metrics::Metrics;
use harness::objects::*;
use harness::process::{Signal, command, run_with_input};
use harness::prometheus::Prometheus;
use harness::proxy::Proxy;
use harness::{cases, wait};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{cluster, exporter, start_exporter};

#[test]
fn time_alone_makes_a_pod_stuck_exactly_at_the_threshold() {
    let plane = cluster();
    let exporter = exporter(&plane, &["--threshold", "4s"]);
    let pod = plane.strand(Pod::new("slow"));
    let due = pod.field("deletionTimestamp").parse::<Timestamp>().unwrap() + SignedDuration::from_secs(4);
    wait::eventually(|| {
        let (before, stuck, after) = (Timestamp::now(), exporter.pods() == ["slow"], Timestamp::now());
        assert!(
            if stuck { after >= due } else { before < due },
            "stuck is {stuck} between {before} and {after}, due {due}"
        );
        stuck
    });
    assert_eq!(plane.get(&pod.path()), pod.0, "no event announced it");
}

#[test]
fn a_long_grace_period_is_neither_reported_early_nor_counted_twice() {
    let plane = cluster();
    plane.strand(Pod::new("just-deleted").grace(1800));
    plane.plant(Pod::new("deleted-29-minutes-ago").grace(1800), -60);
    plane.plant(Pod::new("deleted-33-minutes-ago").grace(1800), 180);
    let metrics = exporter(&plane, &["--threshold", "2m"]).metrics();
    assert_eq!(metrics.label_values("stuck_pod_info", "pod"), ["deleted-33-minutes-ago"]);
    assert!((180.0..300.0).contains(&metrics.value("stuck_pod_overdue_seconds").unwrap()));
    assert_eq!(metrics.value("stuck_pod_deletion_grace_period_seconds"), Some(1800.0));
}

#[test]
fn a_series_goes_with_its_pod_and_a_reused_name_is_a_new_pod() {
    let plane = cluster();
    let exporter = exporter(&plane, &["--log-format", "json"]);
    let uids = || exporter.metrics().label_values("stuck_pod_gpus", "uid");
    let first = plane.strand(Pod::new("worker"));
    wait::equal(uids, [first.uid()]);

    plane.force_delete(&first.path());
    let second = plane.create(Pod::new("worker"));
    wait::within(1, uids, Vec::is_empty);
    plane.delete(&second.path());
    wait::equal(uids, [second.uid()]);

    let lines = exporter.process.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    let about_first: Vec<_> =
        lines.iter().filter(|line| line["uid"] == first.uid()).map(|line| &line["message"]).collect();
    assert_eq!(about_first, ["pod is stuck", "stuck pod is gone"]);
}

#[test]
fn prometheus_2_and_3_store_an_awkward_iris_id_intact_and_empty_labels_empty() {
    let plane = cluster();
    let id = "/zoë/say \"hi\" \\n\\ 訓練\nnext\r\t\u{1}\0{a=\"b\"},/0:3";
    plane.plant(Pod::new("awkward").gpus(8).iris(id), 600);
    plane.plant(Pod::new("unbound").node(""), 600);
    let exporter = exporter(&plane, &[]);
    for program in ["prometheus", "prometheus-3"] {
        let prometheus = Prometheus::start(program, &[&exporter]);
        let series = wait::until(|| prometheus.query("sort_desc(stuck_pod_gpus)"), |series| series.len() == 2);
        let labels = |index: usize| {
            ["namespace", "pod", "node", "classification", "iris_task_id"]
                .map(|name| series[index]["metric"][name].clone())
        };
        assert_eq!(labels(0), ["default", "awkward", "node-1", "node_cleanup", id], "{program}");
        assert_eq!(json!(labels(1)), json!(["default", "unbound", null, "unbound", null]), "{program}");
        wait::equal(|| prometheus.query(r#"stuck:gpus{of="node"}"#).len(), 1);
    }
}

#[test]
fn the_metrics_match_the_golden_file_and_pass_promtool() {
    let plane = cluster();
    let pod = Pod::new("trainer").gpus(8).grace(30).iris("/u/parent/child/0:3").finalizers(&["z.example/b", KUEUE]);
    let pod = pod.owner("Job", "train", "job-uid").label("app.kubernetes.io/partOf", "llm").label("other", "unasked");
    let pod = plane.plant(pod, 600);
    let exporter = exporter(&plane, &["--cluster-name", "east", "--pod-labels", "app.kubernetes.io/partOf, team"]);
    let metrics = wait::until(|| exporter.metrics(), |metrics| metrics.value("stuck_pod_gpu_seconds_total").is_some());
    assert_eq!(run_with_input(command("promtool").args(["check", "metrics"]), &metrics.text).ok(), "");

    let varies = ["overdue_seconds{", "gpu_seconds_total{", "process_", "last_contact", "clock_skew"];
    let line = |line: &str| match line.rsplit_once(' ') {
        _ if line.starts_with('#') => format!("{line}\n"),
        _ if line.contains("api_requests") || line.contains("build_info") => String::new(),
        Some((series, _)) if varies.iter().any(|name| series.contains(name)) => format!("{series} VARIES\n"),
        _ => format!("{line}\n"),
    };
    let deadline = pod.field("deletionTimestamp").parse::<jiff::Timestamp>().unwrap().as_second().to_string();
    let stable: String =
        metrics.text.replace(pod.uid(), "UID").replace(&deadline, "DEADLINE").lines().map(line).collect();
    std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/metrics.txt"), &stable).unwrap();
    assert_eq!(stable, include_str!("../fixtures/metrics.txt"), "the output is in target/tmp/metrics.txt");

    let zipped = Client::new(None).send("GET", &exporter.url("/metrics"), &[("accept-encoding", "gzip")], &[]);
    assert_eq!(zipped.headers["content-encoding"], "gzip");
    assert_eq!(zipped.headers["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    let unzipped = Metrics::parse(run_with_input(command("gzip").arg("-d"), zipped.body).ok());
    assert_eq!(unzipped.value("stuck_pod_gpus"), Some(8.0));
}

#[test]
fn the_json_route_lists_the_most_overdue_first() {
    let plane = cluster();
    plane.strand(Pod::new("invalid").grace(9_999_999_999));
    plane.plant(Pod::new("recent"), 60);
    let old = plane.plant(Pod::new("old").gpus(2).grace(30).iris("/u/job/1").finalizers(&[KUEUE]), 6000);
    let mut answer = exporter(&plane, &[]).get("/api/v1/stuck-pods").json();
    assert_eq!(answer["synced"], true);
    assert_eq!([1, 2].map(|index| answer["items"][index]["pod"].clone()), ["recent", "invalid"]);
    assert!(answer["items"][2]["overdue_seconds"].is_null());
    assert!(answer["items"][0]["overdue_seconds"].take().as_i64().unwrap() >= 6000);
    let expected = json!({
        "namespace": "default", "pod": "old", "uid": old.uid(), "node": "node-1", "classification": "finalizer",
        "cause": "containers_running", "may_be_running": true, "overdue_seconds": null, "gpus": 2,
        "deletion_timestamp": old.field("deletionTimestamp"), "deletion_grace_period_seconds": 30,
        "iris_task_id": "/u/job/1", "iris_job": "/u/job", "phase": "Running", "finalizers": [KUEUE],
        "owner_kind": "", "owner_name": "", "priority_class": "", "zone": "zone-a", "node_state": "ready",
        "unresolved_claims": 0, "workload_kind": "IrisJob", "workload_name": "/u/job", "queue": "",
    });
    assert_eq!(answer["items"][0], expected);
}

#[test]
fn the_denylist_and_gpu_resources_take_globs() {
    let plane = cluster();
    plane.namespace("cw-system");
    plane.plant(Pod::new("denied").namespace("cw-system"), 600);
    let limits =
        json!({"nvidia.com/gpu": "1", "nvidia.com/mig-1g.5gb": "2", "amd.com/gpu": "4", "google.com/tpu": "8"});
    plane.plant(
        Pod::new("mixed")
            .with(json!({"spec": {"containers": [{"name": "a", "image": "i", "resources": {"limits": limits}}]}})),
        600,
    );
    let denying = exporter(&plane, &["--namespaces-denylist", "cw-*,kube-*"]);
    assert_eq!(denying.pods(), ["mixed"]);
    assert_eq!(denying.item("mixed")["gpus"], 15);
    assert_eq!(exporter(&plane, &["--gpu-resources", "*/tpu"]).item("mixed")["gpus"], 8);
}

#[test]
fn no_secret_or_token_reaches_any_output_or_the_most_detailed_log() {
    let plane = harness::plane::Plane::start();
    cases::strand_all(&plane);
    let mut exporter = exporter(&plane, &["--log-level", "trace"]);
    wait::eventually(|| exporter.process.log().contains("/user/job/0:3"));
    let outputs = ["/metrics", "/api/v1/stuck-pods", "/"].map(|path| exporter.get(path).text());
    exporter.process.signal(Signal::TERM);
    assert!(exporter.process.exit_status().success());
    for output in outputs.into_iter().chain([exporter.process.log()]) {
        assert!(output.contains("wedged") && !output.contains(SECRET) && !output.contains(harness::plane::ADMIN_TOKEN));
    }
}

#[test]
fn the_exporter_only_reads_and_lists_pods_once_however_often_it_is_scraped() {
    let plane = cluster();
    let proxy = Proxy::start(&plane);
    let exporter = start_exporter(&proxy.kubeconfig, &[]).ready();
    let before = proxy.requests(|_| true).len();
    (0..100).for_each(|_| assert!(exporter.synced()));
    assert!(proxy.requests(|_| true).len() < before + 20, "only watches are renewed");
    assert_eq!(proxy.requests(|request| request.is_pod_list()).len(), 1);
    assert!(proxy.requests(|request| request.method != "GET").is_empty());
}
