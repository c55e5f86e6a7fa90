//! The reasons for a reboot, and the nodes that it may reach.

use harness::objects::*;

use super::recovering::*;
use super::*;

const REBOOT: &str = "--approve cordon,delete,drain,reboot --by-hand quiesce --timeout 0.2s";

#[test]
fn a_pod_that_calls_for_a_repair_is_rebooted_for_only_on_an_escalation() {
    let plane = rack(0);
    let on_own_node = |pod: Pod| {
        let name = pod.field("name").to_owned();
        plane.node(&name);
        pod.node(&name)
    };
    let nfs = json!({"spec": {"volumes": [{"name": "data", "nfs": {"server": "files.example", "path": "/"}}]}});
    plane.plant(on_own_node(Pod::new("volume").finished().with(nfs)), 600);
    plane.strand(on_own_node(Pod::new("overflow").grace(9_999_999_999)));
    let denied = r#"error killing pod: failed to "KillContainer" for "task" with KillContainerError: "unable to signal init: permission denied""#;
    for (name, message) in [("profile", denied), ("network", KILL_SANDBOX)] {
        plane.event(&plane.plant(on_own_node(Pod::new(name)), 600), "FailedKillPod", message);
    }
    plane.plant(on_own_node(Pod::new("runtime")), 600);
    let down = json!({"type": "Ready", "status": "False", "message": "container runtime is down"});
    plane.patch("/api/v1/nodes/runtime/status", json!({"status": {"conditions": [down]}}));
    plane.plant(on_own_node(Pod::new("webhook").label("hooked", "yes")), 600);
    let mut hook = webhook("dead.example.com", json!({"service": {"namespace": "default", "name": "gone"}}), "DELETE");
    hook["objectSelector"] = json!({"matchLabels": {"hooked": "yes"}});
    plane.post(WEBHOOKS, json!({"metadata": {"name": "dead"}, "webhooks": [hook]}));

    for name in ["volume", "overflow", "profile", "network", "runtime", "webhook"] {
        assert_has(&stuck(&plane, &format!("recover {name} {REBOOT}")).failed(), &["pass --escalate"]);
        assert!(!stuck(&plane, &format!("explain {name}")).ok().contains("cwic node reboot"), "{name}");
        assert_has(&stuck(&plane, &format!("recover {name} --escalate --dry-run")).ok(), &[". reboot:"]);
    }
    assert_eq!((reboots(&plane), marked(&plane).len()), (0, 0));
}

#[test]
fn the_control_plane_takes_an_escalation_and_each_node_waits_until_the_last_is_ready() {
    let plane = rack(3);
    for node in ["node-1", "node-2", "node-3"] {
        plane.patch(&node_path(node), json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}));
    }
    stand_ins::install(&plane, "cwic", "");
    let recover =
        |flags: &str| stuck(&plane, format!("recover --node-selector rack=a {REBOOT} {flags}").trim()).failed();
    assert_has(&recover(""), &["node-2 is part of the control plane"]);
    assert_eq!(reboots(&plane), 0);

    let escalate = || {
        stuck(&plane, &format!("recover --node-selector rack=a {} --escalate", REBOOT.replace("0.2s", "2s"))).failed();
        reboots(&plane)
    };
    assert_eq!(escalate(), 1);
    plane.set_boot_id("node-1", "boot-2");
    plane.set_ready("node-1", "False");
    assert_eq!(escalate(), 1);
    assert_has(&stuck(&plane, &format!("recover --node node-3 {REBOOT} --escalate")).failed(), &["node-1 to be up"]);
    plane.set_ready("node-1", "True");
    assert_eq!(escalate(), 2);
}

#[test]
fn a_resumed_run_keeps_to_its_selection_and_its_gangs() {
    let plane = rack(2);
    for node in ["node-3", "node-4"] {
        plane.node(node);
        plane.patch(&node_path(node), json!({"metadata": {"labels": {"rack": "a"}}}));
        plane.plant(Pod::new(node).node(node), 600);
    }
    stuck(&plane, "recover --node-selector rack=a --approve cordon").failed();
    let rebooted_by = |selection: &str| {
        let before = stand_ins::calls(&plane).len();
        let output = stuck(&plane, &format!("recover {selection} {}", REBOOT.replace("0.2s", "4s"))).failed();
        let mut nodes = Vec::from_iter(stand_ins::calls(&plane).drain(before..).filter_map(|mut call| call.pop()));
        nodes.sort();
        (nodes.join(" "), output.contains("pass --whole-recovery"))
    };
    assert_eq!(rebooted_by("--node node-3"), ("node-3".into(), true));
    assert_eq!(rebooted_by("--node node-1"), ("node-1 node-2".into(), true));
    assert_eq!(rebooted_by("--node node-1 --whole-recovery"), ("node-4".into(), false));
}
