//! What the tests of `recover` share.

use harness::objects::*;
use harness::process::Process;

use super::*;
use crate::cluster;

pub const EVERYTHING: &str = "--approve cordon,quiesce,delete,reboot,force-delete,remove-finalizer,uncordon --retry-policy stop-job --iris-cluster prod --timeout 2s";

pub fn wedged() -> (Plane, Pod) {
    let plane = cluster();
    stand_ins::install_working(&plane);
    let pod = plane.plant(Pod::new("wedged").gpus(8).grace(30).iris("/user/job/0:3"), 600);
    plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
    (plane, pod)
}

pub fn recover(plane: &Plane, flags: &str) -> Output {
    stuck(plane, format!("recover wedged {EVERYTHING} {flags}").trim())
}

/// Leaves `recover` running once it has printed `text`.
pub fn recover_until(plane: &Plane, arguments: &str, text: &str) -> Process {
    let recovery = Process::start(&mut plugin_as(plane, &plane.kubeconfig, &format!("recover {arguments}")));
    wait::eventually(|| recovery.log().contains(text));
    recovery
}

/// Runs up to the reboot, and again with the provider's reference for it.
pub fn reboot_and_recover(plane: &Plane) -> Output {
    assert_has(&recover(plane, "").failed(), &["proof also needs the provider's word"]);
    recover(plane, "--rebooted OP-1")
}

pub fn reboots(plane: &Plane) -> usize {
    stand_ins::lines(plane).iter().filter(|call| call.starts_with("cwic node reboot")).count()
}

/// Whether the node is cordoned, and whether it has a note.
pub fn marks(plane: &Plane, name: &str) -> (bool, bool) {
    let node = plane.get(&node_path(name));
    (node["spec"]["unschedulable"] == true, node["metadata"]["annotations"]["stuck-pod-exporter/recovery"].is_string())
}

fn journal(plane: &Plane) -> Vec<Value> {
    let text = std::fs::read_to_string(plane.path(".local/state/kubectl-stuck/journal.jsonl")).unwrap();
    assert!(!text.contains(SECRET));
    text.lines().map(|line| parse(line.into())).collect()
}

pub fn steps(plane: &Plane, event: &str) -> Vec<Value> {
    journal(plane)
        .iter()
        .filter(|entry| entry["event"] == event && entry["step"].is_string())
        .map(|entry| entry["step"].clone())
        .collect()
}
