//! Pods, nodes, events and users, written as a kubelet or a controller would write them.

use std::sync::atomic::{AtomicU32, Ordering};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::plane::Plane;

/// Every pod carries this in its environment and annotations. It must never be seen again.
pub const SECRET: &str = "hunter2-do-not-print";
pub const RECOVERY_NOTE: &str = "stuck-pod-exporter/recovery";
pub const PROVIDERS_STATE: &str = "node.coreweave.cloud/state";
pub const KUEUE: &str = "kueue.x-k8s.io/managed";
pub const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
/// As a real kubelet writes it for a process in state D: the sandbox cannot be stopped either.
pub const KILL_CONTAINER: &str = r#"error killing pod: [failed to "KillContainer" for "task" with KillContainerError: "rpc error: code = DeadlineExceeded desc = context deadline exceeded", failed to "KillPodSandbox" for "uid" with KillPodSandboxError: "rpc error: code = DeadlineExceeded desc = context deadline exceeded"]"#;
pub const KILL_SANDBOX: &str = r#"error killing pod: failed to "KillPodSandbox" for "uid" with KillPodSandboxError: "rpc error: code = Unknown desc = failed to destroy network for sandbox \"id\": plugin type=\"calico\" failed (delete): Unauthorized""#;

/// Applies a JSON merge patch.
pub fn merge(target: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) if target.is_object() => {
            fields.into_iter().for_each(|(key, value)| merge(&mut target[key], value))
        }
        other => *target = other,
    }
}

/// A whole-second timestamp.
pub fn ago(seconds: i64) -> String {
    Timestamp::from_second((Timestamp::now() - SignedDuration::from_secs(seconds)).as_second()).unwrap().to_string()
}

pub fn running() -> Value {
    json!({"running": {}})
}

pub fn terminated(exit_code: i32, reason: &str) -> Value {
    json!({"terminated": {"exitCode": exit_code, "reason": reason}})
}

pub fn container_status(name: &str, state: Value) -> Value {
    json!({"name": name, "state": state, "image": "trainer", "imageID": "", "ready": false, "restartCount": 0})
}

/// Unless changed: in `default`, on `node-1`, running, never restarting, with a grace period of 1 s.
#[derive(Clone, Debug)]
pub struct Pod(pub Value);

impl Pod {
    pub fn new(name: &str) -> Self {
        Self(json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "namespace": "default", "annotations": {"example.com/token": SECRET}},
            "spec": {
                "nodeName": "node-1", "restartPolicy": "Never", "terminationGracePeriodSeconds": 1,
                "containers": [{"name": "task", "image": "trainer", "env": [{"name": "API_KEY", "value": SECRET}]}],
            },
            "status": {"phase": "Running", "containerStatuses": [container_status("task", running())]},
        }))
    }

    pub fn with(mut self, patch: Value) -> Self {
        merge(&mut self.0, patch);
        self
    }

    pub fn namespace(self, name: &str) -> Self {
        self.with(json!({"metadata": {"namespace": name}}))
    }

    pub fn node(self, name: &str) -> Self {
        self.with(json!({"spec": {"nodeName": name}}))
    }

    /// For the scheduler to place.
    pub fn unbound(self) -> Self {
        self.with(json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "containerStatuses": null}}))
    }

    pub fn grace(self, seconds: i64) -> Self {
        self.with(json!({"spec": {"terminationGracePeriodSeconds": seconds}}))
    }

    pub fn finalizers(self, names: &[&str]) -> Self {
        self.with(json!({"metadata": {"finalizers": names}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn owner(self, kind: &str, name: &str, uid: &str) -> Self {
        let api = if kind == "Job" { "batch/v1" } else { "apps/v1" };
        let owner = json!({"apiVersion": api, "kind": kind, "name": name, "uid": uid, "controller": true});
        self.with(json!({"metadata": {"ownerReferences": [owner]}}))
    }

    /// As a kubelet writes it for the static pod that it knows by `id`.
    pub fn mirror_of(self, id: &str) -> Self {
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": self.0["spec"]["nodeName"], "uid": "uid", "controller": true});
        let annotations = json!({"kubernetes.io/config.mirror": id, "kubernetes.io/config.hash": id});
        self.with(json!({"metadata": {"annotations": annotations, "ownerReferences": [owner]}}))
    }

    pub fn state(self, phase: &str, state: Value) -> Self {
        self.with(json!({"status": {"phase": phase, "containerStatuses": [container_status("task", state)]}}))
    }

    pub fn finished(self) -> Self {
        self.state("Succeeded", terminated(0, "Completed"))
    }

    pub fn gpus(mut self, count: u32) -> Self {
        self.0["spec"]["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": count.to_string()}});
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.0["spec"]["containers"][0]["env"].as_array_mut().unwrap().push(json!({"name": name, "value": value}));
        self
    }

    pub fn iris(self, task_id: &str) -> Self {
        self.env("IRIS_TASK_ID", task_id)
    }

    pub fn field(&self, name: &str) -> &str {
        self.0["metadata"][name].as_str().unwrap()
    }

    pub fn uid(&self) -> &str {
        self.field("uid")
    }

    pub fn path(&self) -> String {
        format!("/api/v1/namespaces/{}/pods/{}", self.field("namespace"), self.field("name"))
    }

    pub fn etcd_key(&self) -> String {
        format!("/registry/pods/{}/{}", self.field("namespace"), self.field("name"))
    }
}

pub fn node_path(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}

impl Plane {
    pub fn namespace(&self, name: &str) {
        self.post("/api/v1/namespaces", json!({"metadata": {"name": name}}));
    }

    /// Removes a namespace the way a forced finalization does, leaving its pods behind.
    pub fn force_finalize_namespace(&self, name: &str) {
        let mut namespace = self.delete(&format!("/api/v1/namespaces/{name}"));
        namespace["spec"]["finalizers"] = json!([]);
        self.request("PUT", &format!("/api/v1/namespaces/{name}/finalize"), &namespace).json();
    }

    /// A Ready node of CoreWeave with 8 GPUs, whose boot ID is `boot-1`.
    pub fn node(&self, name: &str) {
        let resources = json!({"nvidia.com/gpu": "8", "pods": "110"});
        let node = json!({
            "metadata": {"name": name, "labels": {"topology.kubernetes.io/zone": "zone-a", PROVIDERS_STATE: "production"}},
            "status": {"capacity": resources, "allocatable": resources, "nodeInfo": {"bootID": "boot-1"}},
        });
        self.post("/api/v1/nodes", node);
        self.set_ready(name, "True");
    }

    pub fn set_ready(&self, node: &str, status: &str) {
        let condition = json!({"type": "Ready", "status": status, "lastHeartbeatTime": ago(0)});
        self.patch(&format!("{}/status", node_path(node)), json!({"status": {"conditions": [condition]}}));
    }

    pub fn set_boot_id(&self, node: &str, boot_id: &str) {
        self.patch(&format!("{}/status", node_path(node)), json!({"status": {"nodeInfo": {"bootID": boot_id}}}));
    }

    /// Replaces the taints with `node.kubernetes.io/<name>`.
    pub fn set_taints(&self, node: &str, names: &[&str]) {
        let taint = |name| json!({"key": format!("node.kubernetes.io/{name}"), "effect": "NoExecute"});
        self.patch(&node_path(node), json!({"spec": {"taints": names.iter().map(taint).collect::<Vec<_>>()}}));
    }

    /// Leaves the note of a recovery that began `seconds` ago, and that had proof for the pods `cleared`.
    pub fn note_recovery(&self, node: &str, seconds: i64, cleared: &[&str]) {
        let mut note: Value = serde_json::from_str(include_str!("../../fixtures/node-note-v1.json")).unwrap();
        merge(&mut note, json!({"version": 2, "started": ago(seconds), "cleared": cleared}));
        self.patch(&node_path(node), json!({"metadata": {"annotations": {RECOVERY_NOTE: note.to_string()}}}));
    }

    pub fn make_unreachable(&self, node: &str) {
        self.set_ready(node, "Unknown");
        self.set_taints(node, &["unreachable"]);
    }

    /// The node to which the scheduler has bound the pod, or else why it has not.
    pub fn placement(&self, pod: &Pod) -> String {
        let pod = self.get(&pod.path());
        let refusal = pod["status"]["conditions"][0]["message"].as_str();
        pod["spec"]["nodeName"].as_str().or(refusal).unwrap_or_default().into()
    }

    pub fn post_pod(&self, pod: &Pod) -> Pod {
        Pod(self.post(&format!("/api/v1/namespaces/{}/pods", pod.field("namespace")), pod.0.clone()))
    }

    pub fn set_status(&self, pod: &Pod) -> Pod {
        Pod(self.patch(&format!("{}/status", pod.path()), json!({"status": pod.0["status"]})))
    }

    pub fn create(&self, pod: Pod) -> Pod {
        self.post_pod(&pod);
        self.set_status(&pod)
    }

    /// Creates and deletes a pod. The status comes last, because deleting a terminal pod removes it at once.
    pub fn strand(&self, pod: Pod) -> Pod {
        self.post_pod(&pod);
        self.delete(&pod.path());
        self.set_status(&pod)
    }

    /// Writes a pod to etcd as if its deadline had passed `overdue` seconds ago, which the API cannot do.
    pub fn plant(&self, pod: Pod, overdue: i64) -> Pod {
        let grace = &pod.0["spec"]["terminationGracePeriodSeconds"];
        let times = json!({"creationTimestamp": ago(overdue + 86400), "deletionTimestamp": ago(overdue), "deletionGracePeriodSeconds": grace});
        let url = format!("/api/v1/namespaces/{}/pods?dryRun=All", pod.field("namespace"));
        let admitted = Pod(self.post(&url, pod.0.clone())).with(json!({"metadata": times, "status": pod.0["status"]}));
        self.etcd_put(&[(pod.etcd_key(), admitted.0.to_string().into())]);
        admitted
    }

    /// Returns the event's path.
    pub fn event(&self, pod: &Pod, reason: &str, message: &str) -> String {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let (namespace, name) = (pod.field("namespace"), format!("event-{}", SERIAL.fetch_add(1, Ordering::Relaxed)));
        let path = format!("/api/v1/namespaces/{namespace}/events");
        let event = json!({
            "metadata": {"name": name}, "type": "Warning", "reason": reason, "message": message, "count": 3, "lastTimestamp": ago(0),
            "involvedObject": {"kind": "Pod", "namespace": namespace, "name": pod.field("name"), "uid": pod.uid()},
            "source": {"component": "kubelet", "host": pod.0["spec"]["nodeName"]},
        });
        self.post(&path, event);
        format!("{path}/{name}")
    }

    /// Returns the UID of a new Job in `default`, whose pods are like `template`.
    pub fn job(&self, name: &str, template: &Pod) -> String {
        let template =
            json!({"metadata": {"annotations": template.0["metadata"]["annotations"]}, "spec": template.0["spec"]});
        let job = json!({"metadata": {"name": name}, "spec": {"podReplacementPolicy": "Failed", "template": template}});
        self.post("/apis/batch/v1/namespaces/default/jobs", job)["metadata"]["uid"].as_str().unwrap().into()
    }

    pub fn token_of(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        self.post(&path, json!({"spec": {}}))["status"]["token"].as_str().unwrap().into()
    }

    /// Returns the token of a new service account that may do nothing.
    pub fn user(&self, name: &str) -> String {
        self.post("/api/v1/namespaces/default/serviceaccounts", json!({"metadata": {"name": name}}));
        self.token_of("default", name)
    }

    /// Replaces what `user` may do in a namespace, or in the whole cluster.
    pub fn grant(&self, user: &str, namespace: Option<&str>, rules: Value) {
        let base = "/apis/rbac.authorization.k8s.io/v1";
        let (prefix, kind) = namespace
            .map_or((format!("{base}/cluster"), "ClusterRole"), |name| (format!("{base}/namespaces/{name}/"), "Role"));
        let binding = json!({
            "metadata": {"name": user},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": user},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": user}],
        });
        self.request("PUT", &format!("{prefix}roles/{user}"), &json!({"metadata": {"name": user}, "rules": rules}))
            .json();
        self.request("PUT", &format!("{prefix}rolebindings/{user}"), &binding).json();
    }
}

/// Rules that allow reading `resources`.
pub fn read_only(resources: &[&str]) -> Value {
    json!([{"apiGroups": ["", "batch"], "resources": resources, "verbs": ["get", "list", "watch"]}])
}
