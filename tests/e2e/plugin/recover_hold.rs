//! The cordon and the taint that hold a node, and the checks that free it.

use harness::objects::*;

use super::recovering::*;
use super::*;

const TO_THE_REBOOT: &str = "recover wedged --approve cordon,reboot --by-hand reboot --timeout 0.2s";

/// A pod has left `node-1` with its process, and the node has since rebooted as `recover` asked.
fn after_a_reboot(plane: Plane) -> Plane {
    let pod = plane.plant(Pod::new("wedged").gpus(8).grace(0), 600);
    stuck(&plane, TO_THE_REBOOT).failed();
    plane.set_boot_id("node-1", "boot-2");
    run(plane.tool("kubectl").args(["uncordon", "node-1"])).ok();
    plane.force_delete(&pod.path());
    plane
}

fn finish(plane: &Plane, flags: &str) -> Output {
    stuck(plane, format!("recover wedged --approve uncordon {flags}").trim())
}

#[test]
fn no_pod_lands_though_the_cordon_is_lifted_at_boot_and_the_device_plugin_comes_back() {
    let plane = rack(0);
    let _controllers = (plane.start_scheduler(), plane.start_controller_manager("daemonset"));
    let (labels, containers) = (json!({"app": "devices"}), json!([{"name": "task", "image": "plugin"}]));
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}}});
    plane.post("/apis/apps/v1/namespaces/default/daemonsets", json!({"metadata": {"name": "devices"}, "spec": spec}));
    let bound = || plane.get("/api/v1/pods?labelSelector=app&fieldSelector=spec.nodeName%3Dnode-1")["items"][0].clone();
    let first = Pod(wait::until(bound, Value::is_object));
    let wedged = plane.plant(Pod::new("wedged").gpus(8).grace(0), 600);
    stuck(&plane, TO_THE_REBOOT).failed();
    let next = plane.post_pod(&Pod::new("next").unbound());
    wait::eventually(|| plane.placement(&next).contains("unschedulable"));

    // The boot, while no `recover` runs.
    plane.force_delete(&first.path());
    offer_gpus(&plane, 0);
    plane.set_boot_id("node-1", "boot-2");
    run(plane.tool("kubectl").args(["uncordon", "node-1"])).ok();
    wait::eventually(|| plane.placement(&next).contains("untolerated taint"));

    let arguments = "wedged --approve force-delete,uncordon --rebooted OP-1 --timeout 2m";
    let mut recovery = recover_until(&plane, arguments, "0 of 8 GPUs are allocatable");
    let second = Pod(wait::until(bound, Value::is_object));
    assert_eq!((hold(&plane), plane.exists(&wedged.path())), ((true, false), false));
    assert_ne!(plane.placement(&next), "node-1");

    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    plane.set_status(&second.with(ready));
    offer_gpus(&plane, 8);
    assert!(recovery.exit_status().success(), "{}", recovery.log());
    wait::equal(|| plane.placement(&next), "node-1");
}

#[test]
fn the_printed_commands_set_and_lift_the_same_hold() {
    let plane = rack(0);
    plane.plant(Pod::new("wedged").gpus(8), 600);
    let explained = parse(stuck(&plane, "explain wedged -o json").ok());
    let take = |id| {
        printed(&explained, id).iter().for_each(|line| drop(run(with_plugin(&plane, "sh").args(["-c", line])).ok()))
    };
    let spec = || plane.get(&node_path("node-1"))["spec"].take();
    take("cordon");
    let by_hand = spec();
    run(plane.tool("kubectl").args(["uncordon", "node-1"])).ok();
    take("lift-taint");
    assert_eq!(hold(&plane), (true, false));
    take("uncordon");
    assert_eq!(hold(&plane), (false, false));

    stuck(&plane, "recover wedged --approve cordon").failed();
    assert_eq!((spec(), hold(&plane)), (by_hand, (true, true)));
}

#[test]
fn a_degraded_node_is_freed_only_for_the_checks_that_were_shown() {
    let plane = after_a_reboot(rack(0));
    offer_gpus(&plane, 7);
    assert_has(&finish(&plane, "--timeout 0.2s").failed(), &["7 of 8 GPUs are allocatable", "pass --accept-degraded"]);
    assert_eq!((hold(&plane), marks(&plane, "node-1").1), ((true, false), true));

    stand_ins::install(
        &plane,
        "burn",
        r#"kubectl patch node $1 --subresource=status -p '{"status":{"allocatable":{"nvidia.com/gpu":"6"}}}'"#,
    );
    let mut worse = recover_until(
        &plane,
        "wedged --approve uncordon --accept-degraded --verify-command burn\t{node}",
        "healthy: 6 of 8",
    );
    worse.kill();
    assert_eq!(hold(&plane), (true, false));
    assert_has(
        &finish(&plane, "--accept-degraded --full").ok(),
        &["(accepted)", "Uncordon node-1, though 6 of 8 GPUs"],
    );
    assert!(marked(&plane).is_empty());
}

#[test]
fn a_tainted_device_holds_its_node() {
    let flags = Vec::leak(vec!["--feature-gates=DRADeviceTaints=true".to_owned()]);
    let plane = Plane::start_new(harness::servers::Programs { flags, ..Default::default() });
    plane.node("node-1");
    let plane = after_a_reboot(plane);
    let devices = json!([{"name": "gpu-0", "taints": [{"key": "example.com/xid", "effect": "NoSchedule"}]}]);
    let pool = json!({"name": "node-1", "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": "gpu.nvidia.com", "nodeName": "node-1", "pool": pool, "devices": devices});
    plane.post("/apis/resource.k8s.io/v1/resourceslices", json!({"metadata": {"name": "gpus"}, "spec": spec}));
    assert_has(&finish(&plane, "--timeout 0.2s").failed(), &["device gpu-0 has the taint example.com/xid"]);
    plane.patch("/apis/resource.k8s.io/v1/resourceslices/gpus", json!({"spec": {"devices": [{"name": "gpu-0"}]}}));
    finish(&plane, "").ok();
    assert!(marked(&plane).is_empty());
}

#[test]
fn a_cluster_without_resource_slices_has_no_tainted_device() {
    let plane = Plane::start_with("kube-apiserver-oldest");
    plane.node("node-1");
    let plane = after_a_reboot(plane);
    finish(&plane, "--timeout 2s").ok();
    assert!(marked(&plane).is_empty());
}

#[test]
fn the_operators_own_check_must_pass_and_its_failure_outlasts_the_run() {
    let plane = after_a_reboot(rack(0));
    let check = "--verify-command burn\t{node}\t{zone}";
    assert_has(&finish(&plane, check).failed(), &["burn is not installed", "nothing was changed"]);
    stand_ins::install(&plane, "burn", "exit 3");
    assert_has(&finish(&plane, check).failed(), &["node-1 stays cordoned, since your check failed", "exit status: 3"]);
    assert_has(&finish(&plane, "--timeout 0.2s").failed(), &["a --verify-command has failed on it"]);
    assert_eq!(hold(&plane), (true, true));
    let events = plane.get("/api/v1/events?fieldSelector=reason%3DStuckPodRecoveryVerifyFailed");
    assert_eq!(events["items"][0]["type"], "Warning");

    stand_ins::install(&plane, "burn", "kubectl get node $1 -o 'jsonpath={.spec.unschedulable}' | grep -q true");
    finish(&plane, check).ok();
    assert_eq!((stand_ins::lines(&plane), marked(&plane).len()), (vec!["burn node-1 zone-a".into(); 2], 0));
}
