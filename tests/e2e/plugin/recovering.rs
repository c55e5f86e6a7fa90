//! What the tests of `recover` share.

use std::sync::atomic::{AtomicBool, Ordering};

use harness::objects::*;
use harness::process::Process;

use super::*;
use crate::cluster;

/// The timeout also bounds the stand-ins, whose kubectl takes seconds on a busy machine.
pub const EVERYTHING: &str = "--approve cordon,quiesce,delete,drain,reboot,force-delete,remove-finalizer,uncordon --retry-policy stop-job --iris-cluster prod --timeout 8s";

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

pub fn is_tainted(node: &Value) -> bool {
    node["spec"]["taints"].as_array().is_some_and(|all| all.iter().any(|taint| taint["key"] == NOTE))
}

/// Whether `node-1` is cordoned, and whether it has the recovery's taint.
pub fn hold(plane: &Plane) -> (bool, bool) {
    let node = plane.get(&node_path("node-1"));
    (node["spec"]["unschedulable"] == true, is_tainted(&node))
}

pub fn offer_gpus(plane: &Plane, count: u32) {
    plane.patch(
        "/api/v1/nodes/node-1/status",
        json!({"status": {"allocatable": {"nvidia.com/gpu": count.to_string()}}}),
    );
}

/// The commands of each step with that ID, as `explain` prints them.
pub fn printed(explanation: &Value, id: &str) -> Vec<String> {
    let steps = explanation["next_steps"].as_array().unwrap().iter().filter(|step| step["id"] == id);
    steps.flat_map(|step| step["commands"].as_array().unwrap()).map(|line| line.as_str().unwrap().into()).collect()
}

/// The nodes that are cordoned, or have the recovery's taint or a note.
pub fn marked(plane: &Plane) -> Vec<String> {
    names(plane, "/api/v1/nodes", |node| {
        node["spec"]["unschedulable"] == true || is_tainted(node) || node["metadata"]["annotations"][NOTE].is_string()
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

pub fn journal(plane: &Plane) -> Vec<Value> {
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

/// A ready pod with the label `app=web`, which is no part of any recovery.
pub fn healthy(name: &str, node: &str) -> Pod {
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    Pod::new(name).node(node).grace(30).label("app", "web").with(ready)
}

/// Meanwhile a stand-in for the kubelets ends each [`healthy`] pod that is being deleted.
pub fn with_kubelets<T>(plane: &Plane, work: impl FnOnce() -> T) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::SeqCst);
        }
    }
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::SeqCst) {
                let is_leaving = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
                for name in names(plane, "/api/v1/pods?labelSelector=app%3Dweb", is_leaving) {
                    plane.force_delete(&Pod::new(&name).path());
                }
                std::thread::sleep(std::time::Duration::from_millis(300));
            }
        });
        let _stop = Stop(&is_done);
        work()
    })
}

pub fn is_terminating(plane: &Plane, pod: &Pod) -> bool {
    plane.get(&pod.path())["metadata"]["deletionTimestamp"].is_string()
}

pub const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

/// For the [`healthy`] pods. It allows no disruption until its controller has counted them.
pub fn budget(plane: &Plane, min_available: u32) {
    let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": "web"}}});
    let budget = plane.post(BUDGETS, json!({"metadata": {"name": "web"}, "spec": spec}));
    let status = json!({"status": {"observedGeneration": budget["metadata"]["generation"]}});
    plane.patch(&format!("{BUDGETS}/web/status"), status);
}

/// Failed to be killed, then reported as ended with 137, and then force-deleted, which its finalizer held back.
pub fn left_behind(plane: &Plane, name: &str, reason: &str) -> Pod {
    let end = json!({"terminated": {"exitCode": 137, "reason": reason, "finishedAt": ago(500)}});
    let pod = plane.plant(Pod::new(name).gpus(8).grace(30).finalizers(&[KUEUE]).state("Running", end), 600);
    plane.patch(&plane.event(&pod, "FailedKillPod", KILL_CONTAINER), json!({"lastTimestamp": ago(200)}));
    plane.force_delete(&pod.path());
    pod
}

/// It has ended, and only the finalizer `orphan` keeps its claim `data` from the garbage collector.
pub fn owner_of_a_claim(plane: &Plane, name: &str) -> String {
    let pod = plane.plant(Pod::new(name).grace(0).finalizers(&["orphan"]).finished(), 600);
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": pod.uid()});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claims = "/api/v1/namespaces/default/persistentvolumeclaims";
    plane.post(claims, json!({"metadata": {"name": "data", "ownerReferences": [owner]}, "spec": spec}));
    format!("{claims}/data")
}
