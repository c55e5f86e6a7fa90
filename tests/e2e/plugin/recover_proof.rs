//! What `recover` takes as proof, and what it takes as a healthy node.

use harness::machine::Machine;
use harness::objects::*;
use harness::proxy::{Fault, Proxy};

use super::recovering::*;
use super::*;
use crate::agent::deployed::Network;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

fn set_status(plane: &Plane, status: Value) {
    plane.patch("/api/v1/nodes/node-1/status", json!({"status": status}));
}

#[test]
fn a_machine_is_not_off_while_its_kubelet_reports_or_renews_its_lease() {
    let (plane, pod) = wedged();
    plane.set_ready("node-1", "False");
    assert_has(&recover(&plane, "--machine-off T-1").failed(), &["Ready=False, which a live kubelet writes"]);
    plane.make_unreachable("node-1");
    let renewed = |seconds| json!({"renewTime": ago(seconds).replace('Z', ".000000Z"), "leaseDurationSeconds": 600});
    plane.post(LEASE, json!({"metadata": {"name": "node-1"}, "spec": renewed(0)}));
    assert_has(&recover(&plane, "--machine-off T-1").failed(), &["has just renewed its Lease"]);
    assert!(plane.exists(&pod.path()) && marked(&plane).is_empty() && stand_ins::calls(&plane).is_empty());

    plane.patch(&format!("{LEASE}/node-1"), json!({"spec": renewed(700)}));
    recover(&plane, "--machine-off T-1").ok();
    assert!(!plane.exists(&pod.path()));
}

#[test]
fn slow_reads_do_not_make_a_lease_look_stale() {
    let (plane, pod) = wedged();
    plane.make_unreachable("node-1");
    let renewed = || json!({"renewTime": ago(0).replace('Z', ".000000Z"), "leaseDurationSeconds": 4});
    plane.post(LEASE, json!({"metadata": {"name": "node-1"}, "spec": renewed()}));
    let proxy = Proxy::start(&plane);
    proxy.set(|request| if request.url.contains("FailedKillPod") { Fault::Delay(7000) } else { Fault::None });

    let arguments = format!("recover wedged {EVERYTHING} --machine-off T-1");
    let output = std::thread::scope(|scope| {
        let recovery = scope.spawn(|| run(&mut plugin_as(&plane, &proxy.kubeconfig, &arguments)));
        while !recovery.is_finished() {
            plane.patch(&format!("{LEASE}/node-1"), json!({"spec": renewed()}));
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        recovery.join().unwrap()
    });
    assert_has(&output.failed(), &["has just renewed its Lease"]);
    assert!(plane.exists(&pod.path()));
}

#[test]
fn a_pod_whose_kubelet_still_cleans_up_needs_proof_and_an_inspection_spares_the_reboot() {
    let (plane, running) = wedged();
    assert_has(&recover(&plane, "--inspected T-1").failed(), &["default/wedged still reads running"]);
    assert!(plane.exists(&running.path()) && marked(&plane).is_empty() && stand_ins::calls(&plane).is_empty());

    let volumes =
        json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "checkpoints"}}]}});
    let ended = plane.plant(Pod::new("ended").finished().with(volumes), 600);
    let removals = "recover ended --approve delete,force-delete,remove-finalizer --timeout 1s";
    assert_has(&stuck(&plane, removals).failed(), &["still mounted: checkpoints", "Repair comes first"]);
    assert!(plane.exists(&ended.path()));
    assert_has(
        &stuck(&plane, &format!("{removals} --inspected T-2 --full")).ok(),
        &["found nothing of it (reference: T-2)"],
    );
    assert_eq!((remaining(&plane), marked(&plane).len(), reboots(&plane)), (vec!["wedged".into()], 0, 0));
}

#[test]
fn an_exit_code_that_can_hide_a_process_needs_proof_and_is_no_reason_to_reboot() {
    let plane = rack(0);
    let pod =
        plane.plant(Pod::new("wedged").grace(0).finalizers(&[KUEUE]).state("Failed", terminated(255, "Error")), 600);
    assert_has(&recover(&plane, "").failed(), &["exit code of 255", "pass --inspected node-1="]);
    assert!(plane.exists(&pod.path()) && marked(&plane).is_empty());
    assert_has(&recover(&plane, "--escalate --dry-run").ok(), &["reboot (approved)"]);
    recover(&plane, "--inspected T-1").ok();
    assert!(!plane.exists(&pod.path()) && marked(&plane).is_empty() && reboots(&plane) == 0);
}

#[test]
fn a_virtual_node_is_neither_cordoned_nor_rebooted() {
    let (plane, pod) = wedged();
    plane.patch(&node_path("node-1"), json!({"metadata": {"labels": {"type": "virtual-kubelet"}}}));
    assert_has(&recover(&plane, "").failed(), &["at its back end: pass --inspected node-1="]);
    recover(&plane, "--inspected T-1").ok();
    assert!(!plane.exists(&pod.path()) && marked(&plane).is_empty() && reboots(&plane) == 0);
}

#[test]
fn a_reboot_without_a_boot_id_is_no_proof() {
    let (plane, pod) = wedged();
    plane.set_boot_id("node-1", "");
    stand_ins::install(&plane, "cwic", "");
    recover(&plane, "").failed();
    assert_has(&recover(&plane, "--rebooted OP-1").failed(), &["had no boot ID to compare"]);
    assert!(plane.exists(&pod.path()));
    plane.set_status(&pod.clone().state("Failed", terminated(255, "Unknown")));
    recover(&plane, "--inspected T-1").ok();
    assert!(!plane.exists(&pod.path()) && marked(&plane).is_empty() && reboots(&plane) == 1);
}

#[test]
fn another_machine_under_the_same_name_is_neither_proof_nor_rebooted() {
    for replacement in ["same Node", "copied Node", "new Node"] {
        let (plane, pod) = wedged();
        set_status(&plane, json!({"nodeInfo": {"systemUUID": "first"}}));
        stuck(&plane, "recover wedged --approve cordon").failed();
        let annotations = plane.get(&node_path("node-1"))["metadata"]["annotations"].clone();
        if replacement == "same Node" {
            set_status(&plane, json!({"nodeInfo": {"systemUUID": "second"}}));
        } else {
            plane.delete(&node_path("node-1"));
            plane.node("node-1");
        }
        if replacement == "copied Node" {
            plane.patch(&node_path("node-1"), json!({"metadata": {"annotations": annotations}}));
        }
        plane.set_boot_id("node-1", "boot-2");
        // Without the note, only this operator's journal knows of the first machine.
        let journal = if replacement == "new Node" { ".local/state/kubectl-stuck/journal.jsonl" } else { "another" };
        for flags in ["", "--rebooted OP-1"] {
            let output = recover(&plane, &format!("--journal {} {flags}", plane.path(journal).display())).failed();
            assert_has(&output, &["Node node-1 is not the machine on which default/wedged was stuck"]);
        }
        assert!(plane.exists(&pod.path()) && reboots(&plane) == 0, "{replacement}");
    }
}

#[test]
fn a_node_that_is_younger_than_the_kubelets_last_word_is_another_machine() {
    for manager in ["kubelet", "k3s"] {
        let plane = rack(0);
        let write = json!({"manager": manager, "operation": "Update", "apiVersion": "v1", "time": ago(900), "subresource": "status"});
        let pod = plane.plant(Pod::new("wedged"), 600).with(json!({"metadata": {"managedFields": [write]}}));
        plane.etcd_put(&[(pod.etcd_key(), pod.0.to_string().into())]);
        assert_has(
            &recover(&plane, "").failed(),
            &["Node node-1 is not the machine on which default/wedged was stuck"],
        );
        assert!(plane.exists(&pod.path()) && marked(&plane).is_empty() && reboots(&plane) == 0);
    }
}

#[test]
fn a_node_comes_back_with_gpus_under_two_names_or_in_claims_and_not_with_a_fault() {
    let (plane, _) = wedged();
    let slices = "/apis/resource.k8s.io/v1/resourceslices";
    let slice = |devices: usize| {
        let devices = Vec::from_iter((0..devices).map(|index| json!({"name": format!("gpu-{index}")})));
        let pool = json!({"name": "node-1", "generation": 1, "resourceSliceCount": 1});
        json!({"metadata": {"name": "gpus"}, "spec": {"driver": "gpu.nvidia.com", "nodeName": "node-1", "pool": pool, "devices": devices}})
    };
    plane.post(slices, slice(4));
    plane.plant(
        Pod::new("claims").with(json!({"spec": {"resourceClaims": [{"name": "gpus", "resourceClaimName": "gpus"}]}})),
        600,
    );
    plane.plant(Pod::new("second").gpus(8), 600);
    set_status(&plane, json!({"allocatable": {"nvidia.com/gpu.shared": "8"}}));
    let proxy = Proxy::start(&plane);
    proxy.set(|request| if request.url.contains("resourceslices") { Fault::Status(403, "x: y") } else { Fault::None });
    let unread = run(&mut plugin_as(&plane, &proxy.kubeconfig, &format!("recover wedged {EVERYTHING}"))).failed();
    assert!(unread.contains("cannot list resourceslices") && marked(&plane).is_empty(), "{unread}");
    recover(&plane, "").failed();

    let conditions =
        |deadlock| json!([{"type": "Ready", "status": "True"}, {"type": "KernelDeadlock", "status": deadlock}]);
    set_status(&plane, json!({"allocatable": {"nvidia.com/gpu.shared": "0"}, "conditions": conditions("True")}));
    plane.patch(&format!("{slices}/gpus"), slice(3));
    assert_has(&recover(&plane, "--rebooted OP-1").failed(), &["KernelDeadlock reports a fault", "3 of 4 GPUs"]);
    assert_eq!((remaining(&plane).len(), marks(&plane, "node-1")), (0, (true, true)));
    set_status(&plane, json!({"conditions": conditions("False")}));
    plane.patch(&format!("{slices}/gpus"), slice(4));
    recover(&plane, "").ok();
    assert_eq!(marks(&plane, "node-1"), (false, false));
}

#[test]
fn the_agent_overrides_any_word_while_it_sees_a_process_and_spares_the_reboot_once_it_sees_none() {
    let network = Network::start();
    let plane = &network.plane;
    stand_ins::install_working(plane);
    network.install_chart();
    let missed = plane.plant(Pod::new("wedged"), 600);
    let hidden = plane.plant(Pod::new("hidden").grace(0).finalizers(&[KUEUE]).finished(), 600);
    let machine = Machine::default();
    machine.process(hidden.uid(), 7, "python", 'D');
    let _agent = network.start_agent("node-1", &machine);

    let removals = "--approve delete,force-delete,remove-finalizer --timeout 1s";
    assert_has(
        &stuck(plane, &format!("recover hidden {removals}")).failed(),
        &["sees 1 process in state D", "step cordon"],
    );
    assert_has(
        &stuck(plane, &format!("recover hidden {removals} --inspected T-1")).failed(),
        &["the agent on node-1 disagrees"],
    );
    let mounted = plane.plant(Pod::new("mounted").grace(0).finalizers(&[KUEUE]).finished(), 600);
    machine.mount(mounted.uid(), "data");
    assert_has(&stuck(plane, &format!("recover mounted {removals}")).failed(), &["1 mount left of default/mounted"]);
    assert_has(&recover(plane, "--full").ok(), &["has twice seen no process and no mount"]);
    assert!(!plane.exists(&missed.path()) && plane.exists(&hidden.path()));
    assert!(marked(plane).is_empty() && stand_ins::calls(plane).is_empty());
}
