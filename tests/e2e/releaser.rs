//! `stuck-pod-releaser`.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use harness::daemon::Daemon;
use harness::objects::*;
use harness::plane::Plane;
use harness::process::{command, run_with_input};
use harness::proxy::{Fault, Proxy};
use harness::wait;
use serde_json::{Value, json};

use crate::cluster;
use crate::deployment::{as_deployed, helm_install};

const RELEASER: &str = env!("CARGO_BIN_EXE_stuck-pod-releaser");
const DELETE: &str = "kueue.x-k8s.io/safe-to-forcefully-delete";
const TERMINATE: &str = "kueue.x-k8s.io/safe-to-forcefully-terminate";

fn opted_in(name: &str, annotation: &str) -> Pod {
    Pod::new(name).with(json!({"metadata": {"annotations": {annotation: "true"}}}))
}

fn releaser(kubeconfig: &Path, flags: &[&str]) -> Daemon {
    Daemon::start(RELEASER, kubeconfig, flags).ready()
}

fn unreachable_cluster() -> Plane {
    let plane = cluster();
    plane.make_unreachable("node-1");
    plane
}

fn declined(releaser: &Daemon, reason: &str) -> f64 {
    releaser.metrics().sum("stuck_pod_releaser_declined_pods", &[("reason", reason)]).unwrap()
}

fn actions(releaser: &Daemon, action: &str, outcome: &str) -> f64 {
    releaser.metrics().sum("stuck_pod_releaser_actions_total", &[("action", action), ("outcome", outcome)]).unwrap()
}

fn phase(plane: &Plane, pod: &Pod) -> Value {
    plane.get(&pod.path())["status"]["phase"].clone()
}

fn release_events(plane: &Plane) -> Vec<Value> {
    plane.get("/api/v1/events?fieldSelector=reason=StuckPodReleased,type=Warning")["items"].as_array().unwrap().clone()
}

#[test]
fn a_real_job_gets_its_replacement_pod_only_if_it_has_opted_in() {
    let plane = cluster();
    helm_install(&plane, "stuck-pod-exporter", json!({"releaser": {"enabled": true, "apply": true, "delay": "1s"}}));
    let _controllers = plane.start_controller_manager("job");
    plane.job("new", &opted_in("template", DELETE));
    plane.job("old", &opted_in("template", TERMINATE));
    plane.job("silent", &Pod::new("template"));
    let pods = |job: &str| -> Vec<Pod> {
        let list = plane.get(&format!("/api/v1/pods?labelSelector=job-name={job}"));
        list["items"].as_array().unwrap().iter().cloned().map(Pod).collect()
    };
    let first = ["new", "old", "silent"].map(|job| wait::until(|| pods(job), |pods| pods.len() == 1).remove(0));
    for pod in &first {
        plane.set_status(&pod.clone().state("Running", running()));
        plane.delete(&pod.path());
    }
    plane.make_unreachable("node-1");
    let replaced = || {
        first.each_ref().map(|old| {
            pods(old.0["metadata"]["labels"]["job-name"].as_str().unwrap()).iter().any(|pod| pod.uid() != old.uid())
        })
    };
    wait::throughout(3, || assert_eq!(replaced(), [false; 3]));

    let (kubeconfig, arguments) = as_deployed(&plane, "monitoring", "stuck-pod-releaser");
    let _releaser = releaser(&kubeconfig, &arguments.iter().map(|argument| &**argument).collect::<Vec<_>>());
    wait::equal(replaced, [true, true, false]);
    wait::equal(|| first.each_ref().map(|pod| plane.exists(&pod.path())), [false, true, true]);
    assert_eq!([phase(&plane, &first[1]), phase(&plane, &first[2])], ["Failed", "Running"]);
    assert_eq!(release_events(&plane).len(), 2);
    let marked = crate::exporter(&plane, &[]).item(first[1].field("name"));
    assert_eq!(marked["may_be_running"], true, "the releaser's phase is no evidence");
}

#[test]
fn without_apply_it_reports_and_writes_nothing() {
    let plane = unreachable_cluster();
    plane.plant(opted_in("p", DELETE), 600);
    let proxy = Proxy::start(&plane);
    let releaser = releaser(&proxy.kubeconfig, &[]);
    wait::equal(|| declined(&releaser, "report_only"), 1.0);
    wait::throughout(3, || assert!(proxy.requests(|request| request.method != "GET").is_empty()));
    run_with_input(command("promtool").args(["check", "metrics"]), releaser.metrics().text).ok();
    assert!(!releaser.metrics().text.contains("stuck_pod_exporter_"), "it must not pass for an exporter in the rules");
}

#[test]
fn each_guard_holds_until_its_condition_is_met() {
    let plane = cluster();
    plane.namespace("other");
    let claim = json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "claim"}]}});
    let [plain, gpu, claims] =
        [opted_in("plain", TERMINATE), opted_in("gpu", TERMINATE).gpus(1), opted_in("claims", TERMINATE).with(claim)]
            .map(|pod| plane.plant(pod, 600));
    let held = plane.plant(opted_in("succeeded", DELETE).finalizers(&[KUEUE]).finished(), 600);
    let untouched = [
        plane.plant(opted_in("within-delay", DELETE).grace(3000), 30),
        plane.plant(opted_in("other-namespace", DELETE).namespace("other"), 600),
        plane.plant(opted_in("node-gone", DELETE).node("gone"), 600),
        plane.plant(Pod::new("said-no").with(json!({"metadata": {"annotations": {DELETE: "false"}}})), 600),
        plane.strand(opted_in("overflowed", DELETE).grace(9_999_999_999)),
    ];
    let before = untouched.each_ref().map(|pod| plane.get(&pod.path()));
    plane.set_ready("node-1", "Unknown");
    let releaser = releaser(&plane.kubeconfig, &["--apply", "--namespaces", "default", "--delay", "5m"]);
    wait::equal(|| declined(&releaser, "node_not_unreachable"), 5.0);

    plane.set_ready("node-1", "True");
    plane.set_taints("node-1", &["unreachable"]);
    wait::throughout(3, || assert_eq!(declined(&releaser, "node_not_unreachable"), 5.0, "it is Ready again"));

    let others = ["node-2", "node-3", "node-4"];
    for name in others {
        plane.node(name);
        plane.make_unreachable(name);
    }
    plane.make_unreachable("node-1");
    wait::equal(
        || ["too_many_unreachable", "holds_devices", "invalid_timestamp"].map(|reason| declined(&releaser, reason)),
        [2.0, 2.0, 1.0],
    );
    assert!(release_events(&plane).is_empty());

    plane.delete(&node_path(others[0]));
    wait::equal(
        || (phase(&plane, &plain), plane.get(&held.path())["metadata"]["deletionGracePeriodSeconds"].clone()),
        (json!("Failed"), json!(0)),
    );
    assert_eq!([&held, &gpu, &claims].map(|pod| phase(&plane, pod)), ["Succeeded", "Running", "Running"]);
    assert_eq!(plane.get(&held.path())["metadata"]["finalizers"], json!([KUEUE]));

    plane.set_taints("node-1", &["unreachable", "out-of-service"]);
    wait::equal(|| [&gpu, &claims].map(|pod| phase(&plane, pod)), ["Failed", "Failed"]);
    assert_eq!(untouched.each_ref().map(|pod| plane.get(&pod.path())), before);
}

#[test]
fn any_extended_resource_holds_its_pod() {
    let plane = unreachable_cluster();
    let names = ["google.com/tpu", "amd.com/cpx_nps4", "example.com/fpga", "deviceclass.resource.kubernetes.io/accel"];
    for (index, name) in names.into_iter().enumerate() {
        let mut pod = opted_in(&format!("p{index}"), DELETE);
        pod.0["spec"]["containers"][0]["resources"] = json!({"limits": {name: "1"}});
        plane.plant(pod, 600);
    }
    let releaser = releaser(&plane.kubeconfig, &["--apply"]);
    wait::equal(|| declined(&releaser, "holds_devices"), 4.0);
}

#[test]
fn the_rate_limit_holds_also_for_running_pods_that_have_the_condition() {
    let plane = unreachable_cluster();
    let condition = json!({"status": {"conditions": [{"type": "StuckPodReleased", "status": "False"}]}});
    (0..5).for_each(|n| drop(plane.plant(opted_in(&format!("p{n}"), DELETE).with(condition.clone()), 600)));
    let releaser = releaser(&plane.kubeconfig, &["--apply", "--max-releases-per-minute", "2"]);
    wait::equal(|| declined(&releaser, "rate_limited"), 3.0);
    wait::throughout(4, || assert_eq!(actions(&releaser, "delete", "success"), 2.0));
}

#[test]
fn it_stops_while_its_view_is_not_current() {
    let plane = cluster();
    let pod = plane.plant(opted_in("p", DELETE), 600);
    let proxy = Proxy::start(&plane);
    let releaser = releaser(&proxy.kubeconfig, &["--apply"]);
    proxy.set(|request| if request.url.starts_with("/api/v1/pods") { Fault::Status(500, "x: y") } else { Fault::None });
    proxy.cut();
    wait::equal(|| declined(&releaser, "view_not_current"), 1.0);
    plane.make_unreachable("node-1");
    wait::throughout(4, || assert_eq!(phase(&plane, &pod), "Running"));
    proxy.heal();
    wait::eventually(|| !plane.exists(&pod.path()));
}

#[test]
fn a_conflicting_status_write_wins() {
    let plane = Arc::new(unreachable_cluster());
    let pod = plane.plant(opted_in("p", TERMINATE), 600);
    let (proxy, raced, cluster) = (Proxy::start(&plane), AtomicBool::new(false), Arc::downgrade(&plane));
    proxy.set(move |request| {
        if request.url.ends_with("/status") && !raced.swap(true, Ordering::SeqCst) {
            cluster.upgrade().unwrap().set_status(&Pod::new("p").finished());
        }
        Fault::None
    });
    let releaser = releaser(&proxy.kubeconfig, &["--apply"]);
    wait::equal(|| actions(&releaser, "mark_failed", "conflict"), 1.0);
    wait::throughout(3, || assert_eq!(phase(&plane, &pod), "Succeeded"));
    assert!(release_events(&plane).is_empty());
}

#[test]
fn two_replicas_act_once_and_the_second_takes_over() {
    let plane = unreachable_cluster();
    let mut replicas = [(); 2].map(|()| releaser(&plane.kubeconfig, &["--apply"]));
    (0..4).for_each(|n| drop(plane.plant(opted_in(&format!("p{n}"), TERMINATE), 600)));
    wait::equal(|| release_events(&plane).len(), 4);
    replicas.sort_by_key(|replica| replica.metrics().value("stuck_pod_releaser_leader") != Some(1.0));
    wait::equal_within(
        2,
        || replicas.each_ref().map(|replica| replica.metrics().value("stuck_pod_releaser_actions_total")),
        [Some(8.0), Some(0.0)],
    );

    replicas[0].process.kill();
    let late = plane.plant(opted_in("late", TERMINATE), 600);
    wait::equal(|| declined(&replicas[1], "not_leader"), 1.0);
    wait::equal(|| phase(&plane, &late), "Failed");
    wait::equal(|| release_events(&plane).len(), 5);
}

#[test]
fn it_acts_through_seconds_of_latency_and_says_when_the_lease_is_out_of_reach() {
    let plane = unreachable_cluster();
    let pod = plane.plant(opted_in("p", TERMINATE), 600);
    let proxy = Proxy::start(&plane);
    proxy.set(|_| Fault::Delay(4000));
    let releaser = releaser(&proxy.kubeconfig, &["--apply"]);
    let health = || {
        let metrics = releaser.metrics();
        ["lease_up", "synced"].map(|name| metrics.value(&format!("stuck_pod_releaser_{name}")).unwrap())
    };
    wait::equal(|| phase(&plane, &pod), "Failed");
    wait::equal(health, [1.0, 1.0]);

    proxy.set(|request| if request.url.contains("/leases") { Fault::Delay(6000) } else { Fault::None });
    wait::equal(health, [0.0, 1.0]);
}
