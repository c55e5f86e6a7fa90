//! What the tests of `recover` share.

use harness::objects::*;
use harness::process::Process;

use super::*;
use crate::cluster;

/// The timeout also bounds the stand-ins, whose kubectl takes seconds on a busy machine.
pub const EVERYTHING: &str = "--approve cordon,quiesce,delete,reboot,force-delete,remove-finalizer,uncordon --retry-policy stop-job --iris-cluster prod --timeout 8s";

pub fn wedged() -> (Plane, Pod) {
    let plane = cluster();
    stand_ins::install_working(&plane);
    let pod = plane.plant(Pod::new("wedged").gpus(8).grace(30).iris("/user/job/0:3"), 600);
    plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
    (plane, pod)
}

pub const NOTE: &str = "stuck-pod-exporter/recovery";

/// Pod `NAME-INDEX` of Iris job `/user/NAME` and of the pod group `NAME`, on `node-INDEX`.
pub fn member(name: &str, index: usize) -> Pod {
    let pod =
        Pod::new(&format!("{name}-{index}")).node(&format!("node-{index}")).iris(&format!("/user/{name}/{index}:0"));
    pod.gpus(8).finalizers(&[KUEUE]).label("kueue.x-k8s.io/pod-group-name", name)
}

/// Nodes `node-1` to `node-SIZE` in one rack, each with a wedged member of the gang `train`.
pub fn rack(size: usize) -> Plane {
    let plane = cluster();
    stand_ins::install_working(&plane);
    for index in 1..=size {
        let name = format!("node-{index}");
        (index > 1).then(|| plane.node(&name));
        plane.patch(&node_path(&name), json!({"metadata": {"labels": {"rack": "a"}}}));
        plane.plant(member("train", index), 600);
    }
    plane
}

/// The flag that vouches for the reboots of `nodes` of a rack.
pub fn rebooted(nodes: impl IntoIterator<Item = usize>) -> String {
    format!("--rebooted {}=OP-1", Vec::from_iter(nodes.into_iter().map(|index| format!("node-{index}"))).join(","))
}

fn names(plane: &Plane, path: &str, keep: impl Fn(&Value) -> bool) -> Vec<String> {
    let list = plane.get(path);
    let items = list["items"].as_array().unwrap().iter().filter(|item| keep(item));
    items.map(|item| item["metadata"]["name"].as_str().unwrap().into()).collect()
}

pub fn remaining(plane: &Plane) -> Vec<String> {
    names(plane, "/api/v1/pods", |_| true)
}

/// The nodes that are cordoned or have a note.
pub fn marked(plane: &Plane) -> Vec<String> {
    names(plane, "/api/v1/nodes", |node| {
        node["spec"]["unschedulable"] == true || node["metadata"]["annotations"][NOTE].is_string()
    })
}

pub fn iris_calls(plane: &Plane) -> Vec<String> {
    stand_ins::lines(plane).iter().filter_map(|call| Some(call.strip_prefix("iris --cluster=prod ")?.into())).collect()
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
    (node["spec"]["unschedulable"] == true, node["metadata"]["annotations"][NOTE].is_string())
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
