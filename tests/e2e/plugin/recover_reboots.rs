//! `recover` reboots a node once, and takes only a true reference for it.

use harness::objects::*;

use super::recovering::*;
use super::*;

#[test]
fn a_reference_from_before_the_reboot_or_a_nodes_name_is_refused() {
    let (plane, pod) = wedged();
    assert_has(&recover(&plane, "--rebooted AN-HOUR-AGO").failed(), &["the reference is no proof"]);
    plane.node("node-2");
    plane.make_unreachable("node-1");
    for name in ["node-1", "NODE-2", "node/node-2", "node-1=node-1"] {
        assert_has(&recover(&plane, &format!("--machine-off {name}")).failed(), &["a node's name is no reference"]);
    }
    assert_has(&recover(&plane, "--machine-off NODE-2=T-1").failed(), &["this recovery covers"]);
    assert!(plane.exists(&pod.path()) && reboots(&plane) == 0);
}

#[test]
fn a_pod_that_gets_stuck_while_the_reboot_is_pending_shares_it() {
    let (plane, first) = wedged();
    stand_ins::install(&plane, "cwic", "");
    assert_has(&recover(&plane, "").failed(), &["boot ID other than boot-1"]);
    let second = plane.plant(Pod::new("second"), 600);
    assert_has(&stuck(&plane, &format!("recover second {EVERYTHING}")).failed(), &["boot ID other than boot-1"]);
    plane.set_boot_id("node-1", "boot-2");

    let plan = recover(&plane, "--dry-run").ok();
    assert!(plan.contains("A reboot was requested") && !plan.contains("reboot (approved)"), "{plan}");
    recover(&plane, "--rebooted OP-1").ok();
    assert!(!plane.exists(&first.path()) && !plane.exists(&second.path()) && reboots(&plane) == 1);
}

#[test]
fn a_pod_found_after_the_reboot_neither_shares_nor_destroys_the_proof() {
    let (plane, first) = wedged();
    stuck(&plane, "recover wedged --approve cordon").failed();
    let late = plane.plant(Pod::new("late"), 600);
    plane.set_boot_id("node-1", "boot-from-console");
    assert_has(
        &recover(&plane, "--rebooted CONSOLE-1").failed(),
        &["default/late became stuck after this recovery began", "is stuck and may be running"],
    );
    assert!(!plane.exists(&first.path()) && plane.exists(&late.path()) && reboots(&plane) == 0);
}

#[test]
fn a_node_that_registers_anew_or_loses_its_note_is_not_rebooted_again() {
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-1"}, "status": {"nodeInfo": {"bootID": "boot-2"}}});
    for (script, stops_with) in [
        (format!("kubectl delete node node-1; echo '{node}' | kubectl create -f -"), "is not the machine"),
        ("kubectl annotate node node-1 stuck-pod-exporter/recovery-".into(), "was removed after this run"),
    ] {
        let (plane, _) = wedged();
        stand_ins::install(&plane, "cwic", &script);
        assert_has(&recover(&plane, "").failed(), &[stops_with]);
        assert_eq!(reboots(&plane), 1);
    }
}

#[test]
fn a_command_that_fails_after_the_node_went_down_is_not_run_again() {
    let (plane, _) = wedged();
    let down = r#"'{"status":{"conditions":[{"type":"Ready","status":"False"}]}}'"#;
    stand_ins::install(&plane, "cwic", &format!("kubectl patch node node-1 --subresource=status -p {down}; exit 255"));
    assert_has(&recover(&plane, "").failed(), &["the next run waits for it"]);
    assert_has(&recover(&plane, "").failed(), &["boot ID other than boot-1"]);
    assert_eq!(reboots(&plane), 1);
}

#[test]
fn a_node_stays_cordoned_while_its_reboot_is_pending_though_the_pod_has_gone() {
    let (plane, pod) = wedged();
    stand_ins::install(&plane, "cwic", "");
    recover(&plane, "").failed();
    plane.force_delete(&pod.path());
    assert_has(&recover(&plane, "").failed(), &["waiting for the reboot of node-1"]);
    assert_eq!(marks(&plane, "node-1"), (true, true));
    plane.set_boot_id("node-1", "boot-2");
    recover(&plane, "").ok();
    assert_eq!(marks(&plane, "node-1"), (false, false));
}

#[test]
fn a_pending_pod_does_not_block_the_recovery_once_its_node_is_back() {
    let (plane, _) = wedged();
    let pending = plane.plant(Pod::new("pending").state("Pending", json!({"waiting": {}})), 600);
    plane.set_ready("node-1", "False");
    recover(&plane, "").failed();
    plane.set_ready("node-1", "True");
    recover(&plane, "--rebooted OP-1").ok();
    assert!(!plane.exists(&pending.path()));
}

#[test]
fn gpus_that_were_already_missing_must_come_back_too() {
    let (plane, _) = wedged();
    plane.patch("/api/v1/nodes/node-1/status", json!({"status": {"allocatable": {"nvidia.com/gpu": "7"}}}));
    assert_has(&reboot_and_recover(&plane).failed(), &["7 of 8 GPUs are allocatable"]);
}
