//! What `explain` reads around a pod, and how much of it a terminal gets.

use harness::objects::*;
use harness::proxy::{Fault, Proxy};
use serde_json::json;

use super::*;
use crate::cluster;

fn names(pods: &Value) -> Vec<&str> {
    pods.as_array().unwrap().iter().map(|pod| pod["pod"].as_str().unwrap()).collect()
}

#[test]
fn a_gang_is_found_by_selector_with_its_healthy_members_and_a_failed_read_is_not_an_empty_gang() {
    let plane = cluster();
    let member = |name: &str, workload: &str| {
        let pod = Pod::new(name).gpus(4).owner("Job", name, name).label("jobset.sigs.k8s.io/jobset-name", "run");
        pod.with(json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload": workload}}}))
    };
    for name in ["p", "also-stuck"] {
        plane.plant(member(name, "jobset-run-1"), 600);
    }
    plane.plant(member("earlier-run", "jobset-run-0"), 600);
    plane.create(member("waiting", "jobset-run-1"));
    plane.create(member("unscheduled", "jobset-run-1").node("").state("Pending", json!({"waiting": {}})));
    plane.create(member("done", "jobset-run-1").finished());
    let proxy = Proxy::start(&plane);
    let explain = |format: &str| run(&mut plugin_as(&plane, &proxy.kubeconfig, &format!("explain p -o {format}"))).ok();

    let whole = parse(explain("json"));
    assert_eq!([&whole["workload_kind"], &whole["workload_name"]], ["JobSet", "run"]);
    assert_eq!(
        (names(&whole["gang"]), names(&whole["gang_healthy"])),
        (vec!["also-stuck"], vec!["unscheduled", "waiting"])
    );
    assert_eq!(json!([whole["gang_idle_gpus"], whole["gang_complete"]]), json!([4, true]));
    assert_has(&explain("text"), &["GPUs that idle while they wait: 4", "waiting on node-1, Running, 4 GPUs"]);
    assert!(proxy.requests(|request| request.is_pod_list() && !request.url.contains("Selector=")).is_empty());

    proxy.set(|request| if request.url.contains("labelSelector") { Fault::Status(403, "x: y") } else { Fault::None });
    assert_eq!(parse(explain("json"))["gang_complete"], false);
    assert_has(&explain("text"), &["Not all of its gang or job could be read"]);
}

#[test]
fn a_volume_is_followed_to_its_driver_and_a_neighbours_volumes_come_through_protobuf() {
    let plane = cluster();
    let size = json!({"storage": "1Gi"});
    let csi = json!({"driver": "disk.example.com", "volumeHandle": "h"});
    plane.post(
        "/api/v1/persistentvolumes",
        json!({"metadata": {"name": "pv"}, "spec": {"capacity": size, "accessModes": ["ReadWriteOnce"], "csi": csi}}),
    );
    plane.post(
        "/api/v1/namespaces/default/persistentvolumeclaims",
        json!({"metadata": {"name": "p-data"}, "spec": {"volumeName": "pv", "accessModes": ["ReadWriteOnce"], "resources": {"requests": size}}}),
    );
    plane.post("/apis/storage.k8s.io/v1/csinodes", json!({"metadata": {"name": "node-1"}, "spec": {"drivers": []}}));
    let template = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": size}}});
    let volumes = json!({"spec": {"volumes": [{"name": "data", "ephemeral": {"volumeClaimTemplate": template}}]}});
    plane.plant(Pod::new("p").finished().with(volumes.clone()), 600);
    plane.create(Pod::new("neighbour").with(volumes));
    assert_has(
        &stuck(&plane, "explain p").ok(),
        &[
            "(claim p-data) uses the CSI driver disk.example.com, which is NOT registered",
            "volume claims neighbour-data",
        ],
    );
}

#[test]
fn a_terminal_gets_one_screen_unless_it_asks_for_all() {
    let plane = cluster();
    plane.event(&plane.plant(Pod::new("p").gpus(8).iris("/u/job/0:1"), 600), "FailedKillPod", KILL_CONTAINER);
    let lines = |arguments: &str| on_terminal(&plane, arguments, "").ok().lines().count();
    assert!(lines("explain p") < 24);
    for (on_terminal, piped) in [("explain p --full", "explain p"), ("explain p -o markdown", "explain p -o markdown")]
    {
        assert_eq!(lines(on_terminal), stuck(&plane, piped).ok().lines().count());
    }
}
