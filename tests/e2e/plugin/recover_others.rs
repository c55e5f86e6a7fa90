//! What other people do to a pod is no proof. What another operator has proven is.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use harness::objects::*;
use harness::proxy::{Fault, Proxy};

use super::recovering::*;
use super::*;
use crate::start_exporter;

#[test]
fn a_force_delete_behind_a_finalizer_neither_clears_a_pod_nor_hides_it() {
    let plane = rack(0);
    let pods = [("killed", "Error"), ("out-of-memory", "OOMKilled")].map(|(name, why)| left_behind(&plane, name, why));
    assert_eq!(stuck(&plane, "list -o name").ok(), "pod/killed\npod/out-of-memory\n");
    let exporter = start_exporter(&plane.kubeconfig, &["--threshold", "2m"]).ready();
    wait::equal_within(20, || exporter.pods(), ["killed", "out-of-memory"]);

    let without_events = plane.kubeconfig_with_token(&plane.user("tenant"));
    plane.grant("tenant", None, json!([{"apiGroups": [""], "resources": ["pods", "nodes"], "verbs": ["*"]}]));
    wait::equal(|| run(&mut plugin_as(&plane, &without_events, "list")).code, Some(0));
    for pod in &pods {
        let name = pod.field("name");
        assert_eq!(exporter.item(name)["may_be_running"], true);
        let removal = format!("recover {name} --approve force-delete,remove-finalizer --timeout 0.2s --threshold 0");
        assert_has(&stuck(&plane, &removal).failed(), &["may still be running", "step cordon is not approved"]);
        assert_has(
            &run(&mut plugin_as(&plane, &without_events, &removal)).failed(),
            &["its events could not be read", "go on with: kubectl stuck recover"],
        );
        assert!(plane.exists(&pod.path()));
    }

    let end = json!({"terminated": {"exitCode": 137, "reason": "Error", "finishedAt": ago(0)}});
    plane.set_status(&pods[0].clone().state("Failed", end));
    stuck(&plane, "recover killed --approve remove-finalizer --timeout 0.2s --threshold 0").ok();
    assert!(!plane.exists(&pods[0].path()), "the kubelet has confirmed its end since");
}

#[test]
fn a_pod_that_is_force_deleted_after_the_cordon_holds_its_node() {
    let plane = rack(0);
    let pod = plane.plant(Pod::new("wedged").gpus(8), 600);
    stuck(&plane, "recover wedged --approve cordon").failed();
    plane.force_delete(&pod.path());
    assert_has(
        &recover(&plane, "").failed(),
        &["node-1 stays cordoned for default/wedged", "pass --inspected node-1="],
    );
    run(plane.tool("kubectl").args(["uncordon", "node-1"])).ok();
    recover(&plane, "").failed();
    assert_eq!((marks(&plane, "node-1"), reboots(&plane)), ((true, true), 0));

    plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
    recover(&plane, "").ok();
    assert_eq!((marks(&plane, "node-1"), reboots(&plane)), ((false, false), 1));
}

#[test]
fn the_node_of_a_ghost_needs_all_its_gpus_back() {
    let (plane, pod) = wedged();
    plane.force_delete(&pod.path());
    plane.patch("/api/v1/nodes/node-1/status", json!({"status": {"allocatable": {"nvidia.com/gpu": "7"}}}));
    let output = stuck(&plane, &format!("recover --node node-1 {}", EVERYTHING.replace("8s", "3s"))).failed();
    assert_has(&output, &["7 of 8 GPUs are allocatable"]);
    assert_eq!((marks(&plane, "node-1"), reboots(&plane)), ((true, true), 1));
}

#[test]
fn one_operators_proof_holds_for_the_next_and_for_the_exporter() {
    let (plane, pod) = wedged();
    reboot_and_recover(&plane).ok();
    let stored = plane.get(&node_path("node-1"))["metadata"]["annotations"]["stuck-pod-exporter/history"].take();
    let history = parse(stored.as_str().unwrap().into());
    let entry = &history["recoveries"][0];
    for (field, value) in [
        ("operator", json!("first-shift")),
        ("cause", json!("container_kill_failed")),
        ("workloads", json!(["IrisJob/user/job"])),
        ("gpus", json!(8)),
        ("deadline", pod.0["metadata"]["deletionTimestamp"].clone()),
        ("proof", json!({"kind": "rebooted", "reference": "OP-1"})),
        ("cleared", json!([pod.uid()])),
    ] {
        assert_eq!(entry[field], value, "{field}");
    }

    let by_the_next = format!("recover --node node-1 {EVERYTHING} --journal {}", plane.path("another").display());
    assert_has(&stuck(&plane, &by_the_next).stderr, &["Nothing was changed"]);
    assert_eq!(reboots(&plane), 1);

    // The exporter looks pods up in the order of their UIDs, so it has judged the first when it shows this one.
    let other = Pod::new("other").with(json!({"metadata": {"uid": "zz-uid"}}));
    plane.event(&other, "FailedKillPod", KILL_CONTAINER);
    let exporter = crate::exporter(&plane, &[]);
    wait::equal(|| exporter.metrics().label_values("stuck_pod_ghost_active", "pod"), ["other"]);
}

#[test]
fn a_pod_that_goes_before_its_cordon_holds_its_node_unless_its_kubelet_ended_it() {
    for is_forced in [true, false] {
        let plane = Arc::new(rack(0));
        let pod = plane.plant(Pod::new("wedged").gpus(8), 600);
        let (proxy, cluster, has_gone) = (Proxy::start(&plane), Arc::downgrade(&plane), AtomicBool::new(false));
        proxy.set(move |request| {
            if request.method == "PATCH" && !has_gone.swap(true, Ordering::SeqCst) {
                let plane = cluster.upgrade().unwrap();
                (!is_forced).then(|| plane.set_status(&pod.clone().finished()));
                plane.force_delete(&pod.path());
                // The cordon then meets a conflict, and the run reads again.
                plane.patch(&node_path("node-1"), json!({"metadata": {"labels": {"changed": "yes"}}}));
            }
            Fault::None
        });
        let output = run(&mut plugin_as(&plane, &proxy.kubeconfig, &format!("recover wedged {EVERYTHING}")));
        assert_eq!(
            (output.code, marks(&plane, "node-1")),
            (Some(is_forced.into()), (is_forced, is_forced)),
            "{output:?}"
        );
        if is_forced {
            recover(&plane, "--inspected T-1").ok();
        }
        assert!(marked(&plane).is_empty() && reboots(&plane) == 0);
    }
}
