//! Nothing that one tenant can create may break a scrape.

use harness::load::{SERIAL, Template};
use harness::objects::*;
use harness::process::{command, run_with_input};
use harness::prometheus::Prometheus;
use harness::wait;
use serde_json::{Value, json};

use crate::{cluster, exporter};

#[test]
fn huge_and_hostile_pods_give_small_valid_series() {
    let plane = cluster();
    let exporter = exporter(&plane, &[]);
    plane.strand(Pod::new("huge").env("BLOB", &"x".repeat(1_500_000)).iris("/u/huge/0:0"));
    let finalizers: Vec<String> = (0..5000).map(|n| format!("example.com/f{n}")).collect();
    plane.strand(Pod::new("finalizers").with(json!({"metadata": {"finalizers": finalizers}})));
    plane.strand((0..5000).fold(Pod::new("variables"), |pod, n| pod.env(&format!("V{n}"), SECRET)).iris("/u/last/0:0"));
    plane.strand(Pod::new("long-id").iris(&format!("/u/{}/0:0", "j".repeat(1024))));
    plane.strand(Pod::new("controls").iris("/u/\u{1b}[2J\u{9b}\0\u{202e}/0:0").owner(
        "K\n\"",
        &"é".repeat(50_000),
        "uid",
    ));
    let limits = json!({"nvidia.com/gpu": "9e15", "amd.com/gpu": "9e15"});
    plane.strand(
        Pod::new("quantity")
            .with(json!({"spec": {"containers": [{"name": "a", "image": "i", "resources": {"limits": limits}}]}})),
    );
    let bound = plane.plant(Pod::new("long-node"), -600).node(&"n".repeat(100_000));
    let bound = bound.with(json!({"metadata": {"deletionTimestamp": ago(600)}}));
    plane.etcd_put(&[(bound.etcd_key(), bound.0.to_string().into())]);
    plane.strand(Pod::new("longest-grace").grace(i64::MAX));
    plane.strand(Pod::new("far-future").grace(9_000_000_000));
    let year_one = plane
        .plant(Pod::new("year-one"), -600)
        .with(json!({"metadata": {"deletionTimestamp": "0001-01-01T00:00:01Z"}}));
    plane.etcd_put(&[(year_one.etcd_key(), year_one.0.to_string().into())]);

    let stuck = [
        "controls",
        "finalizers",
        "huge",
        "long-id",
        "long-node",
        "longest-grace",
        "quantity",
        "variables",
        "year-one",
    ];
    wait::equal(|| exporter.pods(), stuck);
    let field = |pod: &str, name: &str| exporter.item(pod)[name].clone();
    assert_eq!(
        ["huge", "variables", "long-id"].map(|pod| field(pod, "iris_task_id")),
        ["/u/huge/0:0", "/u/last/0:0", ""]
    );
    assert_eq!(field("finalizers", "finalizers")[32], "+4968 more");
    assert_eq!((field("quantity", "gpus"), field("year-one", "cause")), (json!(u32::MAX), json!("bad_timestamp")));

    let text = exporter.metrics().text;
    assert!(text.len() < 24_000, "{} bytes", text.len());
    run_with_input(command("promtool").args(["check", "metrics"]), text).ok();
    let prometheus = Prometheus::start("prometheus", &[&exporter]);
    wait::equal(|| prometheus.query("stuck_pod_info").len(), stuck.len());
    wait::eventually(|| exporter.process.log().matches("pod is stuck").count() == stuck.len());
    assert!(!exporter.process.log().contains(|c: char| c.is_control() && c != '\n'));
}

#[test]
fn a_value_that_is_not_utf_8_does_not_hide_its_pod() {
    let plane = cluster();
    let pod = plane.strand(Pod::new("binary").env("BLOB", "????").gpus(8));
    let mut record = plane.etcd_get(&pod.etcd_key());
    let at = record.windows(4).position(|window| window == b"????").unwrap();
    record[at..][..4].copy_from_slice(b"\xff\xfe\xc0\x80");
    plane.etcd_put(&[(pod.etcd_key(), record)]);
    wait::eventually(|| plane.get(&pod.path()).to_string().contains('\u{fffd}'));
    let exporter = exporter(&plane, &[]);
    wait::equal(|| exporter.item("binary")["gpus"].clone(), 8);
}

#[test]
fn twenty_thousand_stuck_pods_respect_the_cap_with_exact_totals_and_gpu_pods_kept() {
    let plane = cluster();
    plane.plant(Pod::new("oldest"), 86400);
    Template::pod(&plane, Pod::new(&format!("cpu-{SERIAL}")), true).fill(&plane, 19_949, 2000);
    Template::pod(&plane, Pod::new(&format!("gpu-{SERIAL}")).gpus(8), true).fill(&plane, 50, 50);
    let exporter = exporter(&plane, &[]);
    let metrics = wait::until(|| exporter.metrics(), |metrics| metrics.value("stuck_pods") == Some(20_000.0));
    assert_eq!(metrics.value("stuck_pod_info"), Some(10_000.0));
    assert_eq!(metrics.value("stuck_pod_exporter_omitted_pods"), Some(10_000.0));
    assert_eq!(metrics.value("stuck_pod_gpus"), Some(400.0));
    let answer: Value = exporter.get("/api/v1/stuck-pods").json();
    assert_eq!((&answer["items"][0]["pod"], &answer["omitted"]), (&json!("oldest"), &json!(10_000)));
}
