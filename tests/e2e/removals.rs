//! Force deletes, unconfirmed removals and lateness.

use harness::objects::*;
use harness::wait;
use serde_json::json;

use crate::{cluster, exporter};

const UNCONFIRMED: &str = "stuck_pod_unconfirmed_removal_timestamp_seconds";

#[test]
fn a_force_delete_does_not_reset_a_stuck_pods_deadline() {
    let plane = cluster();
    let pod = plane.plant(Pod::new("held").grace(30).finalizers(&[KUEUE]), 600);
    let exporter = exporter(&plane, &["--threshold", "2m"]);
    assert_ne!(Pod(plane.force_delete(&pod.path())).field("deletionTimestamp"), pod.field("deletionTimestamp"));
    let item = wait::until(|| exporter.item("held"), |item| item["deletion_grace_period_seconds"] != 30);
    assert_eq!(item["deletion_timestamp"], pod.field("deletionTimestamp"));

    plane.patch(&pod.path(), json!({"metadata": {"finalizers": null}}));
    wait::equal(|| exporter.metrics().label_values(UNCONFIRMED, "pod"), ["held"]);
}

#[test]
fn an_unconfirmed_removal_lasts_until_its_node_reboots_or_goes() {
    let plane = cluster();
    ["node-2", "node-3"].iter().for_each(|name| plane.node(name));
    let names = [("a", "node-1"), ("b", "node-2"), ("after-reboot", "node-3"), ("confirmed", "node-1")];
    let pods = names.map(|(name, node)| plane.plant(Pod::new(name).node(node).gpus(8), 600));
    let exporter = exporter(&plane, &[]);
    let removed = || exporter.metrics().label_values(UNCONFIRMED, "pod");
    wait::eventually(|| exporter.process.log().contains("pod is stuck"));

    plane.set_boot_id("node-3", "boot-2");
    plane.set_status(&pods[3].clone().finished());
    pods.iter().for_each(|pod| drop(plane.force_delete(&pod.path())));
    wait::until(|| exporter.pods(), Vec::is_empty);
    wait::equal_within(2, removed, ["a", "b"]);
    assert_eq!(exporter.metrics().value("stuck_pod_unconfirmed_removal_gpus"), Some(16.0));

    plane.set_ready("node-1", "False");
    plane.set_ready("node-1", "True");
    plane.delete(&node_path("node-2"));
    wait::equal_within(2, removed, ["a"]);
    plane.set_boot_id("node-1", "boot-2");
    wait::within(2, removed, Vec::is_empty);
}

#[test]
fn lateness_is_measured_from_the_deadline_before_the_final_delete() {
    let plane = cluster();
    let late_but_not_stuck = plane.plant(Pod::new("late").grace(30), 310);
    let exporter = exporter(&plane, &["--threshold", "1h"]);
    let on_time = plane.strand(Pod::new("on-time").grace(600));
    for pod in [late_but_not_stuck, on_time] {
        plane.force_delete(&pod.path());
    }
    let name = "stuck_pod_deletion_lateness_seconds";
    let metrics = wait::until(|| exporter.metrics(), |metrics| metrics.value(&format!("{name}_count")) == Some(2.0));
    let buckets = ["0", "300", "900"].map(|le| metrics.sum(&format!("{name}_bucket"), &[("le", le)]));
    assert_eq!(buckets, [1.0, 1.0, 2.0].map(Some), "{metrics:?}");
    assert_eq!(metrics.value(UNCONFIRMED), None, "neither was stuck");
}

#[test]
fn a_long_healthy_shutdown_is_not_stuck_where_the_final_delete_moves_the_timestamp_back() {
    let plane = harness::plane::Plane::start_with("kube-apiserver-oldest");
    let pod = plane.plant(Pod::new("checkpointing").grace(1800).finalizers(&[KUEUE]), -600);
    let exporter = exporter(&plane, &["--threshold", "2m"]);
    assert!(Pod(plane.force_delete(&pod.path())).field("deletionTimestamp") < ago(1000).as_str());
    plane.set_status(&pod.finished());
    plane.plant(Pod::new("marker"), 600);
    wait::equal(|| exporter.pods(), ["marker"]);
    assert!(!exporter.process.log().contains("checkpointing"));
}
