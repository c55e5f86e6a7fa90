//! Where the agent's word counts in a recovery, and where it does not.

use harness::machine::Machine;
use harness::objects::*;

use super::recover_unread::assert_no_failed_read_adds_a_step;
use super::recovering::*;
use super::*;
use crate::agent::deployed::Network;

fn with_the_chart() -> Network {
    let network = Network::start();
    stand_ins::install_working(&network.plane);
    network.install_chart();
    network
}

#[test]
fn an_empty_report_is_no_proof_for_a_pod_that_can_be_elsewhere_or_can_still_start() {
    let (network, machine) = (with_the_chart(), Machine::default());
    let plane = &network.plane;
    let mut privileged = Pod::new("privileged");
    privileged.0["spec"]["containers"][0]["securityContext"] = json!({"privileged": true});
    let host_pid = Pod::new("host-pid").with(json!({"spec": {"hostPID": true}}));
    let starting = Pod::new("starting").state("Pending", json!({"waiting": {}}));
    for pod in [privileged, host_pid, starting, Pod::new("plain")] {
        plane.plant(pod, 600);
    }
    let _agent = network.start_agent("node-1", &machine);
    let output = stuck(plane, "recover --node node-1 --escalate --approve cordon,force-delete --timeout 1s").failed();
    assert_eq!(remaining(plane), ["host-pid", "privileged", "starting", "agent-node-1"], "{output}");
}

#[test]
fn the_agent_refutes_a_reference_and_decides_about_a_ghost() {
    let (network, machine) = (with_the_chart(), Machine::default());
    let plane = &network.plane;
    let pod = plane.plant(Pod::new("wedged").gpus(8), 600);
    plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
    machine.process(pod.uid(), 7, "python", 'D');
    let _agent = network.start_agent("node-1", &machine);

    plane.make_unreachable("node-1");
    assert_has(&recover(plane, "--machine-off T-1").failed(), &["has an agent that still answers"]);
    std::fs::rename(machine.path("cgroup"), machine.path("hidden")).unwrap();
    let without_memory = format!("--machine-off T-1 --journal {}", plane.path("another").display());
    assert_has(&recover(plane, &without_memory).failed(), &["has an agent that still answers"]);
    std::fs::rename(machine.path("hidden"), machine.path("cgroup")).unwrap();
    assert!(plane.exists(&pod.path()));
    plane.set_ready("node-1", "True");
    plane.set_taints("node-1", &[]);

    plane.force_delete(&pod.path());
    let by_node = |flags: &str| stuck(plane, &format!("recover --node node-1 --timeout 1s {flags}"));
    assert_has(&by_node("--approve cordon").failed(), &["step reboot is not approved"]);
    assert_has(&by_node("--approve uncordon --inspected T-2").failed(), &["so the inspection is no proof"]);
    assert_no_failed_read_adds_a_step(plane, "--node node-1 --inspected T-2");
    assert_eq!(marks(plane, "node-1"), (true, true));

    machine.remove_cgroup(pod.uid());
    assert!(!by_node("--dry-run").ok().contains(". reboot:"));
    plane.patch(&node_path("node-1"), json!({"metadata": {"annotations": {NOTE: null}}}));
    assert_has(&by_node("--approve cordon,reboot").stderr, &["Nothing was changed"]);
    assert_eq!(reboots(plane), 0);
}

#[test]
fn an_agent_that_cannot_be_heard_is_not_taken_for_one_that_sees_nothing() {
    let (network, machine) = (with_the_chart(), Machine::default());
    let plane = &network.plane;
    let pod = plane.plant(Pod::new("hidden").grace(0).finalizers(&[KUEUE]).finished(), 600);
    machine.process(pod.uid(), 7, "python", 'D');
    let _agent = network.start_agent("node-1", &machine);
    plane.create(healthy("web", "node-1"));
    budget(plane, 1);
    assert_no_failed_read_adds_a_step(plane, "hidden");
}
