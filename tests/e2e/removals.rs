//! Force deletes, unconfirmed removals, ghosts and lateness.

use harness::objects::*;
use harness::wait;
use serde_json::json;

use crate::{cluster, exporter};

const UNCONFIRMED: &str = "stuck_pod_unconfirmed_removal_timestamp_seconds";
const GHOST: &str = "stuck_pod_ghost_timestamp_seconds";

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
fn a_removal_that_followed_proof_is_confirmed_and_a_pods_own_word_is_no_proof() {
    let plane = cluster();
    let claim = json!({"metadata": {"annotations": {"stuck-pod-exporter/proof": "off"}}});
    let pods = [Pod::new("proven"), Pod::new("forged").with(claim)].map(|pod| plane.plant(pod.gpus(8), 600));
    let exporter = exporter(&plane, &[]);
    let started = || exporter.metrics().value("stuck_pod_recovery_started_timestamp_seconds");
    plane.note_recovery("node-1", 60, &[]);
    let age = jiff::Timestamp::now().as_second() as f64 - wait::until(started, Option::is_some).unwrap();
    assert!((60.0..150.0).contains(&age), "{age}");

    // Frozen, the exporter gets the proof, the removals and the note's end all at once.
    exporter.process.signal(harness::process::Signal::STOP);
    plane.note_recovery("node-1", 60, &[pods[0].uid()]);
    pods.iter().for_each(|pod| drop(plane.force_delete(&pod.path())));
    plane.patch(&node_path("node-1"), json!({"metadata": {"annotations": {RECOVERY_NOTE: null}}}));
    exporter.process.signal(harness::process::Signal::CONT);
    let removed = wait::until(|| exporter.metrics().label_values(UNCONFIRMED, "pod"), |pods| !pods.is_empty());
    assert_eq!((removed, started()), (vec!["forged".into()], None));
    let removal = &exporter.get("/api/v1/stuck-pods").json()["removals"][0];
    assert!(removal["pod"] == "forged" && removal["gpus"] == 8 && removal["removed_at"].is_string(), "{removal}");
}

#[test]
fn only_a_failed_kill_of_a_pod_that_left_the_api_is_a_ghost_and_it_survives_a_restart() {
    let plane = cluster();
    plane.namespace("ignored");
    let flags = ["--threshold", "2m", "--namespaces-denylist", "ignored"];
    let first = exporter(&plane, &flags);
    let fail = |pod: &Pod| plane.event(pod, "FailedKillPod", KILL_CONTAINER);
    let force_deleted = |pod: Pod| Pod(plane.force_delete(&plane.create(pod).path()));
    let with_uid = |pod: Pod, uid: &str| pod.with(json!({"metadata": {"uid": uid}}));

    force_deleted(Pod::new("died").gpus(8));
    fail(&plane.create(Pod::new("live")));
    fail(&plane.plant(Pod::new("stuck"), 600));
    fail(&with_uid(Pod::new("static-node-1"), "0123456789abcdef0123456789abcdef"));
    fail(&with_uid(Pod::new("p; reboot"), "forged"));
    fail(&force_deleted(Pod::new("unwatched").namespace("ignored")));
    let old = plane.event(&force_deleted(Pod::new("long-ago")), "Killing", KILL_CONTAINER);
    plane.patch(&old, json!({"reason": "FailedKillPod", "lastTimestamp": ago(2200)}));
    let replaced = force_deleted(Pod::new("replaced").gpus(8));
    plane.create(Pod::new("replaced"));
    fail(&replaced);

    let ghosts = |exporter: &harness::daemon::Daemon| {
        let served = wait::until(|| exporter.get("/api/v1/stuck-pods").json(), |json| json["ghosts"] != json!([]));
        wait::throughout(2, || assert_eq!(exporter.metrics().label_values(GHOST, "uid"), [replaced.uid()]));
        served["ghosts"][0].clone()
    };
    assert_eq!(ghosts(&first)["pod"], "replaced");
    assert_eq!(first.metrics().sum("stuck_pod_ghost_gpus", &[("node", "node-1")]), Some(8.0));
    assert!(first.get("/").text().contains("default/replaced on node-1, with 8 GPUs"));
    let restarted = exporter(&plane, &flags);
    let ghost = ghosts(&restarted);
    assert_eq!([&ghost["node"], &ghost["gpus"]], [&json!("node-1"), &json!(null)]);

    plane.set_boot_id("node-1", "boot-2");
    wait::equal(|| first.metrics().value(GHOST), None);
}

#[test]
fn gpu_time_grows_with_the_gpus_that_are_held() {
    let plane = cluster();
    plane.plant(Pod::new("running").gpus(8), 600);
    plane.plant(Pod::new("still-counted").gpus(2).state("Running", terminated(143, "Error")), 600);
    plane.plant(Pod::new("released").gpus(4).grace(0).finalizers(&[KUEUE]).finished(), 600);
    let ghost = plane.plant(Pod::new("ghost").namespace("kube-system").gpus(100), 0);
    let exporter = exporter(&plane, &["--threshold", "5m"]);
    plane.event(&Pod(plane.force_delete(&ghost.path())), "FailedKillPod", KILL_CONTAINER);
    let sample = || {
        let metrics = exporter.metrics();
        let overdue = metrics.sum("stuck_pod_overdue_seconds", &[("pod", "running")]).unwrap();
        let total = |name: &str| metrics.value(&format!("stuck_pod_{name}gpu_seconds_total")).unwrap_or(0.);
        (overdue, ["", "node_", "workload_"].map(total))
    };
    let next = |last: [f64; 3]| wait::until(sample, |(_, totals)| *totals != last);
    let start = next(wait::until(sample, |(_, totals)| totals[1] > totals[0]).1);
    let end = next(next(start.1).1);
    // Overdue times are whole seconds, and a sample may come late.
    for (index, gpus) in [10., 110., 110.].into_iter().enumerate() {
        assert!(((end.1[index] - start.1[index]) / gpus - (end.0 - start.0)).abs() <= 3., "{start:?} {end:?}");
    }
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

#[test]
fn the_log_tells_of_a_whole_incident_when_its_pod_goes() {
    let plane = cluster();
    let pod = plane.plant(Pod::new("wedged").gpus(8).iris("/u/job/0:1"), 600);
    let exporter = exporter(&plane, &["--log-format", "json"]);
    wait::eventually(|| exporter.process.log().contains("pod is stuck"));
    plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
    wait::equal(|| exporter.item("wedged")["cause"].clone(), "container_kill_failed");
    plane.make_unreachable("node-1");
    wait::equal(|| exporter.item("wedged")["cause"].clone(), "node_unreachable");
    plane.force_delete(&pod.path());
    let gone = || exporter.process.log().lines().find(|line| line.contains("stuck pod is gone")).map(String::from);
    let line: serde_json::Value = serde_json::from_str(&wait::until(gone, Option::is_some).unwrap()).unwrap();
    assert_eq!(
        json!([line["cause"], line["workload"], line["gpus"]]),
        json!(["container_kill_failed", "IrisJob/u/job", 8])
    );
    assert!(line["duration_seconds"].as_i64() >= Some(600), "{line}");
}
