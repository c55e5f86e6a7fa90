//! Each state with its cause and its suspects.

use harness::objects::*;
use serde_json::{Value, json};

use super::state::*;

/// A state, its cause, its suspects in order, and words of the first one's evidence.
pub type FieldCase = (Scene, &'static str, &'static str, &'static [&'static str]);

fn left_on_the_node() -> Vec<FieldCase> {
    let csi_node =
        |drivers: Value| json!({"kind": "CSINode", "metadata": {"name": "node-1"}, "spec": {"drivers": drivers}});
    let bound = [
        json!({"kind": "PersistentVolumeClaim", "metadata": {"namespace": "default", "name": "ckpt"}, "spec": {"volumeName": "pv"}}),
        json!({"kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": {"csi": {"driver": "disk.example.com"}}}),
        csi_node(json!([{"name": "disk.example.com"}])),
    ];
    let class = json!({"kind": "RuntimeClass", "metadata": {"name": "secure"}, "handler": "runsc"});
    let mut lost = container_status("task", json!({"waiting": {}}));
    lost["lastState"] = terminated(137, "ContainerStatusUnknown");
    let with_class = |name: &str| state(|pod| ended(pod).with(spec(json!({"runtimeClassName": name}))));
    let cleanup = "kubelet_cleanup_pending";
    vec![
        (
            state(|pod| ended(pod).with(volume(json!({"nfs": {"server": "filer"}})))),
            cleanup,
            "volume",
            &["data", "filer"],
        ),
        (
            state(|pod| pod.finished().with(volume(json!({"csi": {"driver": "fuse.example.com"}}))))
                .and([csi_node(Value::Null)]),
            cleanup,
            "volume",
            &["fuse.example.com, which is NOT registered"],
        ),
        (
            state(|pod| ended(pod).with(volume(json!({"persistentVolumeClaim": {"claimName": "ckpt"}})))).and(bound),
            cleanup,
            "volume",
            &["ckpt", "disk.example.com, which is registered"],
        ),
        (state(|pod| ended(pod).with(volume(json!({"emptyDir": {}})))), cleanup, "", &[]),
        (state(|pod| pod.with(volume(json!({"nfs": {"server": "filer"}})))), "containers_running", "", &[]),
        (
            state(|pod| claiming(ended(pod), &["a"])).and([claim("a", "gpu.amd.com", 1)]),
            cleanup,
            "device_claim",
            &["gpu.amd.com"],
        ),
        (with_class("kata-clh"), cleanup, "sandbox_runtime", &["kata-clh"]),
        (with_class("secure").and([class]), cleanup, "sandbox_runtime", &["secure"]),
        (with_class("nvidia-nvme"), cleanup, "", &[]),
        (
            state(|pod| pod.state("Failed", terminated(137, "Error"))),
            "containers_running",
            "sandbox_runtime",
            &["shim"],
        ),
        (
            state(|pod| pod.state("Failed", terminated(255, "Unknown"))),
            "containers_running",
            "sandbox_runtime",
            &["lost"],
        ),
        (state(|pod| pod.state("Failed", terminated(137, "OOMKilled"))), cleanup, "", &[]),
        (
            state(|pod| pod.with(json!({"status": {"containerStatuses": [lost]}}))),
            "containers_running",
            "sandbox_runtime",
            &["lost track of container task"],
        ),
    ]
}

fn failed_to_stop() -> Vec<FieldCase> {
    let (wedged, sandbox, container) = (|| state(|pod| pod), "sandbox_teardown_failed", "container_kill_failed");
    let daemon = |name: &str| Pod::new(name).namespace("kube-system").owner("DaemonSet", "net", "d").0;
    let network =
        |plugin: &str| format!("failed to destroy network for sandbox: plugin type=\"{plugin}\" failed (delete)");
    let hooked = || state(|pod| pod.with(task(json!({"lifecycle": {"preStop": {"sleep": {"seconds": 9}}}}))));
    vec![
        (wedged().kill_error("PodSandbox", &network("multus")), sandbox, "network_plugin", &["plugin multus"]),
        (
            state(Pod::finished)
                .kill_error("PodSandbox", &network("cilium-cni"))
                .and(["cilium-envoy-b2", "cilium-b2"].map(daemon)),
            sandbox,
            "network_plugin",
            &["kube-system/cilium-b2"],
        ),
        (
            wedged().kill_error("PodSandbox", "networkPlugin cni failed: permission denied"),
            sandbox,
            "network_plugin",
            &[],
        ),
        (state(ended).kill_error("PodSandbox", "context deadline exceeded"), sandbox, "sandbox_runtime", &["deadline"]),
        (wedged().kill_error("PodSandbox", "failed to stop sandbox container \"4f\""), sandbox, "sandbox_runtime", &[]),
        (wedged().kill_error("PodSandbox", "failed to stop container \"4f\": timeout"), container, "", &[]),
        (wedged().event("FailedKillPod", "error killing pod: timeout"), container, "", &[]),
        (
            wedged().kill_error("Container", "timeout").kill_error("PodSandbox", "timeout"),
            sandbox,
            "sandbox_runtime",
            &[],
        ),
        (
            wedged().kill_error("Container", "unable to signal init: permission denied"),
            container,
            "security_profile",
            &["AppArmor"],
        ),
        (
            wedged().kill_error(
                "PodSandbox",
                "failed to stop infra container for pod sandbox a: failed to stop container a",
            ),
            sandbox,
            "sandbox_runtime",
            &[],
        ),
        (
            wedged().kill_error("PodSandbox", "failed to stop sandbox: failed to unmount x: operation not permitted"),
            sandbox,
            "sandbox_runtime",
            &[],
        ),
        (
            hooked().event("FailedMount", "MountVolume.SetUp failed for volume \"token\": not registered"),
            "containers_running",
            "prestop_hook",
            &[],
        ),
        (
            state(|pod| ended(pod).with(volume(json!({"nfs": {"server": "filer"}}))))
                .event("FailedPreStopHook", "exited with 137"),
            "kubelet_cleanup_pending",
            "volume prestop_hook",
            &["filer"],
        ),
        (hooked(), "containers_running", "prestop_hook", &["task"]),
        (hooked().kill_error("Container", "timeout"), container, "", &[]),
        (
            hooked().event("FailedPreStopHook", &format!("login {SECRET}")),
            "containers_running",
            "prestop_hook",
            &["task", "[redacted]"],
        ),
    ]
}

fn deleted_while_starting() -> Vec<FieldCase> {
    let cause = "startup_pending";
    let pulling = || state(starting).event("Pulling", "Pulling image \"big:1\"");
    let sidecar = json!({
        "spec": {"initContainers": [{"name": "logs", "restartPolicy": "Always"}]},
        "status": {"initContainerStatuses": [container_status("logs", running())]},
    });
    let mounting = state(|pod| starting(pod).with(volume(json!({"persistentVolumeClaim": {"claimName": "ckpt"}}))))
        .event("FailedMount", "MountVolume.SetUp failed for volume \"data\": timed out");
    vec![
        (state(starting), cause, "", &[]),
        (state(|pod| starting(pod).with(sidecar)), cause, "", &[]),
        (pulling(), cause, "image_pull", &["big:1"]),
        (pulling().event("Pulled", "Successfully pulled image \"big:1\""), cause, "", &[]),
        (pulling().event("Pulled", "Successfully pulled image \"small:1\""), cause, "image_pull", &["big:1"]),
        (
            state(|pod| pod.state("Pending", json!({"waiting": {"reason": "ErrImagePull"}}))),
            cause,
            "image_pull",
            &["trainer"],
        ),
        (mounting.clone(), cause, "volume", &["ckpt", "timed out"]),
        (mounting.event("Pulling", "Pulling image \"big:1\""), cause, "image_pull", &[]),
        (
            state(|pod| claiming(starting(pod), &["a"]))
                .event("FailedPrepareDynamicResources", "no plugin")
                .and([claim("a", "gpu.nvidia.com", 1)]),
            cause,
            "device_claim",
            &["gpu.nvidia.com", "no plugin"],
        ),
    ]
}

fn beyond_the_kubelet() -> Vec<FieldCase> {
    let (wedged, cause) = (|| state(|pod| pod), "containers_running");
    let condition = |kind: &str, status: &str| {
        wedged().node(json!({"status": {"conditions": [ready("True"), {"type": kind, "status": status}]}}))
    };
    let held = json!({
        "metadata": {"deletionTimestamp": ago(900), "finalizers": ["karpenter.sh/termination"]},
        "status": {"conditions": [ready("Unknown")]},
    });
    let taint = |key: &str| json!({"spec": {"taints": [{"key": key, "value": "azure"}]}});
    let grace = |seconds: i64| json!({"metadata": {"deletionGracePeriodSeconds": seconds}});
    let finalized = || state(|pod| pod.finished().with(grace(0)).finalizers(&[KUEUE]));
    let failed =
        |code, reason| state(|pod| pod.state("Failed", terminated(code, reason)).with(grace(0)).finalizers(&[KUEUE]));
    let (finished, cleanup) = (|| state(Pod::finished), "kubelet_cleanup_pending");
    vec![
        (condition("KernelDeadlock", "True"), cause, "node_problem", &["KernelDeadlock"]),
        (condition("GpuXidError", "True"), cause, "node_problem", &["GpuXidError"]),
        (condition("AcceleratedHardwareReady", "False"), cause, "node_problem", &[]),
        (condition("KernelDeadlock", "False"), cause, "", &[]),
        (condition("EtcdIsVoter", "True"), cause, "", &[]),
        (
            condition("KernelDeadlock", "True").kill_error("PodSandbox", "timeout"),
            "sandbox_teardown_failed",
            "sandbox_runtime node_problem",
            &[],
        ),
        (
            wedged().kill_error("PodSandbox", "timeout").node(held),
            "node_unreachable",
            "node_deletion",
            &["karpenter.sh/termination"],
        ),
        (
            wedged().node(taint("ToBeDeletedByClusterAutoscaler")),
            cause,
            "node_deletion",
            &["ToBeDeletedByClusterAutoscaler"],
        ),
        (wedged().node(json!({"metadata": {"labels": {"type": "virtual-kubelet"}}})), cause, "virtual_node", &[]),
        (wedged().node(taint("virtual-kubelet.io/provider")), cause, "virtual_node", &["azure"]),
        (
            finished().and(dead_webhook("DELETE", "pods")),
            cleanup,
            "admission_webhook",
            &["gate.example.com", "final delete"],
        ),
        (wedged().and(dead_webhook("UPDATE", "pods/status")), cause, "admission_webhook", &["status update"]),
        (finalized().and(dead_webhook("*", "*")), "finalizer_pending", "admission_webhook", &["finalizer"]),
        (failed(255, "Error"), "finalizer_pending", "sandbox_runtime", &["shim"]),
        (failed(255, "Unknown"), "finalizer_pending", "", &[]),
        (failed(137, "Error"), "finalizer_pending", "", &[]),
        (finalized().and(dead_webhook("DELETE", "pods")), "finalizer_pending", "", &[]),
        (wedged().and(dead_webhook("UPDATE", "*")), cause, "", &[]),
        (finished().and(webhook("DELETE", "pods", "Ignore", Value::Null)), cleanup, "", &[]),
        (finished().and(webhook("DELETE", "pods", "Fail", json!([{"addresses": ["10.0.0.1"]}]))), cleanup, "", &[]),
        (state(|pod| pod.with(grace(-1))), cause, "grace_period", &["-1"]),
    ]
}

pub fn all() -> impl Iterator<Item = FieldCase> {
    [left_on_the_node(), failed_to_stop(), deleted_while_starting(), beyond_the_kubelet()].into_iter().flatten()
}
