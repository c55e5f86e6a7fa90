//! The pod of each scenario.

use std::cell::OnceCell;
use std::collections::HashMap;

use harness::objects::Pod;
use serde_json::{Value, json};

use crate::cluster::{Cluster, NODE, until};

pub const FINALIZER: &str = "example.com/held";

/// A container's first process ignores SIGTERM unless it traps it.
const IGNORES_SIGTERM: &str = "exec sleep 86400";
const OBEYS_SIGTERM: &str = "trap 'exit 0' TERM; sleep 86400 & wait";
const SAVES_ON_SIGTERM: &str =
    "trap 'cat /proc/sys/kernel/random/boot_id >/out/boot; sync /out/boot /out; exit 0' TERM; sleep 86400 & wait";
const WRITES: &str = "exec 3</dev/nvidia0; while echo >>/frozen/file; do sleep 5; done";

fn pod(name: &str, script: &str) -> Pod {
    Pod(json!({
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "nodeName": NODE, "restartPolicy": "Never", "terminationGracePeriodSeconds": 2, "hostNetwork": true,
            "automountServiceAccountToken": false,
            "containers": [{"name": "task", "image": "localhost/busybox:1", "command": ["sh", "-c", script]}],
        },
    }))
}

fn with_container(mut pod: Pod, field: &str, value: Value) -> Pod {
    pod.0["spec"]["containers"][0][field] = value;
    pod
}

/// Holds a GPU and the stand-in for its device file, and mounts the file system that will be frozen.
fn on_gpu(name: &str, script: &str) -> Pod {
    let volumes = json!([{"name": "frozen", "hostPath": {"path": "/run/frozen"}}, {"name": "gpu", "hostPath": {"path": "/dev/nvidia0"}}]);
    let mounts = json!([{"name": "frozen", "mountPath": "/frozen"}, {"name": "gpu", "mountPath": "/dev/nvidia0"}]);
    with_container(pod(name, script).gpus(1).with(json!({"spec": {"volumes": volumes}})), "volumeMounts", mounts)
}

fn all() -> Vec<Pod> {
    let with_network = |pod: Pod| pod.with(json!({"spec": {"hostNetwork": false}}));
    let scratch = json!({"spec": {"volumes": [{"name": "scratch", "emptyDir": {"medium": "Memory"}}]}});
    let folder = json!({"path": "/var/lib/last-words", "type": "DirectoryOrCreate"});
    let on_disk = json!({"spec": {"volumes": [{"name": "out", "hostPath": folder}]}});
    let hook = json!({"preStop": {"exec": {"command": ["sleep", "86400"]}}});
    vec![
        on_gpu("state-d", WRITES).with(json!({"spec": {"automountServiceAccountToken": true}})),
        on_gpu("last-thread", "exec last-thread"),
        on_gpu("killed-shim", WRITES),
        on_gpu("failed-then-deleted", WRITES).finalizers(&[FINALIZER]),
        on_gpu("ghost", WRITES),
        // Its network plugin fails after the reset too, so the kubelet never finishes and `recover` has to.
        with_network(on_gpu("cni-and-state-d", WRITES)).finalizers(&[FINALIZER]),
        pod("missed-exit", IGNORES_SIGTERM),
        with_container(
            pod("busy-mount", OBEYS_SIGTERM).grace(20).with(scratch),
            "volumeMounts",
            json!([{"name": "scratch", "mountPath": "/scratch"}]),
        ),
        with_network(pod("cni-del", OBEYS_SIGTERM).grace(20)),
        with_container(pod("prestop-hook", IGNORES_SIGTERM).grace(60), "lifecycle", hook),
        pod("finalizer", IGNORES_SIGTERM).finalizers(&[FINALIZER]),
        // With a GPU, so that the kubelet's own delete meets the guard.
        pod("normal", OBEYS_SIGTERM).gpus(1).grace(300),
        pod("ordinary-force-delete", OBEYS_SIGTERM).grace(300),
        pod("runtime-stopped", IGNORES_SIGTERM),
        pod("kubelet-stopped", IGNORES_SIGTERM),
        pod("guest-paused", IGNORES_SIGTERM),
        // The drain leaves a DaemonSet's pod, so this one runs until the reset.
        pod("guest-reset", IGNORES_SIGTERM).finalizers(&[FINALIZER]).owner("DaemonSet", "none", "uid"),
        with_container(
            pod("neighbour", SAVES_ON_SIGTERM).grace(60).with(on_disk),
            "volumeMounts",
            json!([{"name": "out", "mountPath": "/out"}]),
        ),
    ]
}

/// Each is started only when its scenario needs it, since even an idle pod costs emulated time.
pub struct Pods<'a> {
    cluster: &'a Cluster,
    by_name: HashMap<String, (Pod, OnceCell<Pod>)>,
}

impl<'a> Pods<'a> {
    pub fn on(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            by_name: all().into_iter().map(|pod| (pod.field("name").into(), (pod, OnceCell::new()))).collect(),
        }
    }

    pub fn start(&self, names: &[&str]) {
        // More at once could take an emulated runtime past the kubelet's timeout.
        for batch in names.chunks(4) {
            let created = Vec::from_iter(batch.iter().map(|name| self.cluster.create(self.by_name[*name].0.clone())));
            for (name, pod) in batch.iter().zip(created) {
                let (template, started) = &self.by_name[*name];
                let pod = self.running(template, pod);
                self.cluster.shim_of(&pod);
                started.set(pod).unwrap();
            }
        }
    }

    /// On a busy host a start can time out, and these pods never restart, so it gets one more try.
    fn running(&self, template: &Pod, pod: Pod) -> Pod {
        let phase = || self.cluster.plane.get(&pod.path())["status"]["phase"].clone();
        if until(phase, |phase| phase != "Pending") == "Running" {
            return pod;
        }
        self.cluster.plane.patch(&pod.path(), json!({"metadata": {"finalizers": null}}));
        self.cluster.plane.force_delete(&pod.path());
        let second = self.cluster.create(template.clone());
        self.cluster.wait_for_phase(&second, "Running");
        second
    }
}

impl std::ops::Index<&str> for Pods<'_> {
    type Output = Pod;

    fn index(&self, name: &str) -> &Pod {
        self.by_name[name].1.get().expect("the pod has been started")
    }
}
