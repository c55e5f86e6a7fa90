//! Nodes on which another controller is at work.

use harness::objects::*;

use super::recovering::*;
use super::*;
use crate::exporter;

fn label(key: &str, value: &str) -> Value {
    json!({"metadata": {"labels": {key: value}}})
}

fn annotation(key: &str) -> Value {
    json!({"metadata": {"annotations": {key: SECRET}}})
}

fn taint(key: &str) -> Value {
    json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}})
}

fn condition(kind: &str, status: &str) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "True"}, {"type": kind, "status": status}]}})
}

#[test]
fn each_mark_names_its_controller_and_no_node_step_is_taken_there() {
    let (pending, sentinel) = ("node.coreweave.cloud/pending-state", "dgxc.nvidia.com/nvsentinel-state");
    let upgrade = "nvidia.com/gpu-driver-upgrade-state";
    let cases = [
        ("CoreWeave is at work on", label(PROVIDERS_STATE, "production-reboot")),
        ("CoreWeave is removing", label(PROVIDERS_STATE, "triage")),
        ("CoreWeave is at work on", label(pending, "production-reboot")),
        ("NVSentinel is at work on", label(sentinel, "quarantined")),
        ("NVSentinel is at work on", label(sentinel, "remediating")),
        ("medik8s is at work on", taint("remediation.medik8s.io/self-node-remediation")),
        ("medik8s is at work on", taint("remediation.medik8s.io/fence-agents-remediation")),
        ("medik8s is at work on", taint("medik8s.io/remediation")),
        ("medik8s is at work on", taint("medik8s.io/drain")),
        ("Karpenter is removing", taint("karpenter.sh/disrupted")),
        ("Karpenter is at work on", taint("karpenter.sh/rebooting")),
        ("cluster-autoscaler is removing", taint("ToBeDeletedByClusterAutoscaler")),
        ("kured is at work on", annotation("weave.works/kured-reboot-in-progress")),
        ("NVIDIA GPU operator is at work on", label(upgrade, "drain-required")),
        ("Iris is at work on", annotation("iris.marin.community/storage-health-cordon")),
        ("GKE is at work on", label("cloud.google.com/perform-reboot", "true")),
        ("GKE is removing", taint("cloud.google.com/impending-node-termination")),
        ("Kubernetes is at work on", taint("node.kubernetes.io/out-of-service")),
        ("The cloud provider reports the shutdown of", taint("node.cloudprovider.kubernetes.io/shutdown")),
        ("Kubernetes is at work on", condition("MaintenanceInProgress", "True")),
        ("Kubernetes is at work on", condition("DrainInProgress", "True")),
        ("Kubernetes is removing", json!({"metadata": {"finalizers": ["example.com/machine"]}})),
        ("", label(pending, "none")),
        ("", label(sentinel, "remediation-failed")),
        ("", label(upgrade, "upgrade-done")),
        ("", label(upgrade, "upgrade-required")),
        ("", condition("DrainInProgress", "False")),
    ];
    let plane = rack(0);
    let cases = Vec::from_iter(cases.into_iter().enumerate().map(|(index, case)| (format!("n{index:02}"), case)));
    for (node, (_, patch)) in &cases {
        plane.node(node);
        plane.patch(&(node_path(node) + if patch["status"].is_null() { "" } else { "/status" }), patch.clone());
        patch["metadata"]["finalizers"].is_array().then(|| plane.delete(&node_path(node)));
        plane.plant(Pod::new(node).node(node).gpus(8).grace(0), 600);
    }
    let exporter = exporter(&plane, &[]);
    let dump = plane.write_file("dump", stuck(&plane, "dump -A").ok());
    assert!(!std::fs::read_to_string(&dump).unwrap().contains(SECRET));
    let recovery = stuck(&plane, "recover -A --approve cordon,reboot --timeout 0.2s --full").failed();
    let page = harness::http::get(&exporter.url("/")).text();
    for (node, (words, _)) in &cases {
        let explained = run(with_plugin(&plane, PLUGIN).args(["explain", node, "-f", &dump])).ok();
        for text in [&explained, &page, &recovery] {
            let is_named = ["at work on", "removing"].iter().any(|verb| text.contains(&format!(" is {verb} {node} (")));
            assert!(
                if words.is_empty() { !is_named } else { text.contains(&format!("{words} {node} (")) },
                "{node}: {text}"
            );
        }
    }
    let free = Vec::from_iter(cases.iter().filter(|(_, (words, _))| words.is_empty()).map(|(node, _)| node.clone()));
    assert_eq!((reboots(&plane), marked(&plane)), (free.len(), free));
}

#[test]
fn a_node_is_taken_over_on_request_and_its_cordon_stays_for_the_other_controller() {
    let plane = rack(0);
    plane.plant(Pod::new("wedged").gpus(8).grace(0), 600);
    plane.patch(&node_path("node-1"), taint("medik8s.io/drain"));
    let explained = parse(stuck(&plane, "explain wedged -o json").ok());
    assert_eq!(
        explained["other_controllers"],
        json!([{"controller": "medik8s", "mark": "taint medik8s.io/drain", "removes_node": false}])
    );
    assert_eq!(["cordon", "reboot", "take-over"].map(|id| printed(&explained, id).len()), [0, 0, 1]);
    assert_has(&recover(&plane, "").failed(), &["waiting for the stuck pod", "--take-over"]);
    assert!(marked(&plane).is_empty());

    recover(&plane, "--take-over").failed();
    assert_has(&recover(&plane, "--rebooted OP-1").ok(), &["(taint medik8s.io/drain), so it stays cordoned"]);
    let spec = plane.get(&node_path("node-1"))["spec"].take();
    assert_eq!(spec, json!({"unschedulable": true, "taints": taint("medik8s.io/drain")["spec"]["taints"]}));
    plane.set_taints("node-1", &[]);
    recover(&plane, "").ok();
    assert_eq!((remaining(&plane).len(), marked(&plane).len(), reboots(&plane)), (0, 0, 1));
}

#[test]
fn a_mark_that_follows_our_reboot_is_that_reboot_and_is_waited_out() {
    let plane = rack(0);
    plane.plant(Pod::new("wedged").gpus(8).grace(0), 600);
    stuck(&plane, "recover wedged --approve cordon,reboot --by-hand reboot --timeout 0.2s").failed();
    plane.patch(&node_path("node-1"), label(PROVIDERS_STATE, "production-reboot"));
    plane.set_boot_id("node-1", "boot-2");
    let arguments = "wedged --approve force-delete,uncordon --rebooted OP-1";
    let mut recovery = recover_until(&plane, arguments, "to be healthy: CoreWeave is at work on node-1");
    assert_eq!((hold(&plane), remaining(&plane).len()), ((true, true), 0));
    let mut back = label(PROVIDERS_STATE, "production");
    merge(&mut back, json!({"spec": {"unschedulable": null}}));
    plane.patch(&node_path("node-1"), back);
    assert!(recovery.exit_status().success(), "{}", recovery.log());
    assert!(marked(&plane).is_empty());
}

#[test]
fn a_machine_that_is_being_removed_is_let_go_with_no_reboot_and_no_uncordon() {
    let plane = rack(0);
    plane.plant(Pod::new("wedged").gpus(8).grace(0).finalizers(&[KUEUE]), 600);
    plane.patch(&node_path("node-1"), taint("karpenter.sh/disrupted"));
    let explained = parse(stuck(&plane, "explain wedged -o json").ok());
    assert_eq!(["cordon", "reboot", "uncordon"].map(|id| printed(&explained, id).len()), [0; 3]);
    let output = stuck(&plane, &format!("recover wedged {}", EVERYTHING.replace("8s", "0.2s"))).failed();
    assert_has(&output, &["The plan is to let the machine go", "timed out waiting for the machine to go"]);
    assert_eq!((marked(&plane).len(), remaining(&plane).len()), (0, 1));

    plane.delete(&node_path("node-1"));
    stuck(&plane, &format!("recover wedged {} --machine-off i-0abc-terminated", EVERYTHING.replace("8s", "0.2s"))).ok();
    assert_eq!((remaining(&plane).len(), reboots(&plane)), (0, 0));
}

#[test]
fn a_pod_that_kubernetes_removes_from_a_fenced_node_is_no_unconfirmed_removal() {
    let plane = rack(0);
    plane.node("node-2");
    ["node-1", "node-2"].iter().for_each(|node| plane.make_unreachable(node));
    plane.set_taints("node-1", &["unreachable", "out-of-service"]);
    plane.plant(Pod::new("fenced").gpus(8), 600);
    let careless = plane.plant(Pod::new("careless").node("node-2").gpus(8), 600);
    let exporter = exporter(&plane, &[]);
    let _collector = plane.start_controller_manager("podgc");
    wait::equal(|| exporter.pods(), ["careless"]);
    plane.force_delete(&careless.path());
    wait::equal(
        || exporter.metrics().label_values("stuck_pod_unconfirmed_removal_timestamp_seconds", "pod"),
        ["careless"],
    );
}
