//! Breaks the node in each way, and has the verdict judged.

use harness::objects::Pod;
use serde_json::json;

use crate::cluster::{Cluster, progress, until};
use crate::guest::Thread;
use crate::pods::Pods;
use crate::verdicts::Judge;

const WRITERS: [&str; 5] = ["state-d", "killed-shim", "failed-then-deleted", "ghost", "cni-and-state-d"];

/// Makes each CNI `DEL` of this pod fail. An earlier try at starting it is torn down as usual.
fn break_network(cluster: &Cluster, pod: &Pod) {
    cluster.shell.run(&format!("echo {} >>/var/lib/broken-networks", pod.uid()));
}

/// Sets off every fault that leaves the node Ready. A kill then takes the kubelet two minutes to give up on.
pub fn wedge(cluster: &Cluster, pods: &Pods) {
    let (plane, shell) = (&cluster.plane, cluster.shell);
    let kill = |name: &str, chosen: fn(&Thread) -> bool| {
        let pids = cluster.threads_of(&pods[name]).into_iter().filter(chosen).map(|thread| thread.pid.to_string());
        shell.run(&format!("kill -KILL {}", Vec::from_iter(pids).join(" ")));
    };
    let until_a_process_shows = |name: &str, file: &str, text: &str| {
        let read = |thread: &Thread| shell.try_run(&format!("cat /proc/{}/{file}", thread.pid)).unwrap_or_default();
        until(|| String::from_iter(cluster.threads_of(&pods[name]).iter().map(read)), |all| all.contains(text));
    };
    pods.start(&[&WRITERS[..], &["last-thread", "missed-exit"]].concat());
    break_network(cluster, &pods["cni-and-state-d"]);
    // Its leader exits once the file is open and deleted.
    until_a_process_shows("last-thread", "status", "(zombie)");
    shell.run("fsfreeze --freeze /run/frozen");
    // State D alone could be a passing read of the disk.
    WRITERS.into_iter().for_each(|name| until_a_process_shows(name, "wchan", "percpu_rwsem_wait"));
    kill("last-thread", |thread| thread.is_workload());
    // A shim that does not run reaps nothing, so the runtime never learns of these exits.
    cluster.signal_shim(&pods["missed-exit"], "STOP");
    kill("missed-exit", |_| true);

    let ghost = pods["ghost"].path();
    assert_eq!(plane.request("DELETE", &ghost, &json!({"gracePeriodSeconds": 0})).status, 403, "the guard");
    plane.patch(&ghost, json!({"metadata": {"annotations": {"stuck-pod-exporter/force-delete": "careless"}}}));
    plane.force_delete(&ghost);
    for name in ["state-d", "last-thread", "killed-shim", "cni-and-state-d", "missed-exit"] {
        plane.delete(&pods[name].path());
    }
    cluster.signal_shim(&pods["killed-shim"], "KILL");
    cluster.signal_shim(&pods["failed-then-deleted"], "KILL");
    progress("the faults are in place");
}

pub fn ordinary_deletions(cluster: &Cluster, pods: &Pods, judge: &Judge) {
    let plane = &cluster.plane;
    pods.start(&["normal", "ordinary-force-delete", "prestop-hook", "finalizer"]);
    plane.delete(&pods["normal"].path());
    plane.delete(&pods["finalizer"].path());
    plane.force_delete(&pods["ordinary-force-delete"].path());
    plane.delete(&pods["prestop-hook"].path());
    judge.check(&pods["prestop-hook"]);

    cluster.wait_until_gone(&pods["normal"]);
    assert!(!cluster.exporter.process.log().contains(pods["normal"].uid()), "a normal deletion is never stuck");
    until(|| cluster.threads_of(&pods["ordinary-force-delete"]), Vec::is_empty);
    cluster.wait_for(&pods["finalizer"], "/metadata/deletionGracePeriodSeconds", json!(0));
    judge.check(&pods["finalizer"]);
}

pub fn failed_teardowns(cluster: &Cluster, pods: &Pods, judge: &Judge) {
    pods.start(&["busy-mount", "cni-del"]);
    break_network(cluster, &pods["cni-del"]);
    let scratch = format!("/var/lib/kubelet/pods/{}/volumes/kubernetes.io~empty-dir/scratch", pods["busy-mount"].uid());
    cluster.shell.run(&format!("cd {scratch}; setsid sleep 86400 >/dev/null 2>&1 &"));
    cluster.plane.delete(&pods["busy-mount"].path());
    cluster.plane.delete(&pods["cni-del"].path());

    // The API server gives a pod that has ended no grace period, so the node lock never holds.
    cluster.wait_for_phase(&pods["failed-then-deleted"], "Failed");
    cluster.plane.delete(&pods["failed-then-deleted"].path());
    cluster.wait_for_phase(&pods["killed-shim"], "Failed");
    cluster.wait_for_phase(&pods["busy-mount"], "Succeeded");
    cluster.wait_for(&pods["cni-del"], "/status/containerStatuses/0/state/terminated/exitCode", json!(0));
    cluster.wait_for_failed_kill(&pods["cni-del"]);
    ["failed-then-deleted", "killed-shim", "busy-mount", "cni-del"]
        .into_iter()
        .for_each(|name| judge.check(&pods[name]));
}

pub fn failed_kills(cluster: &Cluster, pods: &Pods, judge: &Judge) {
    for name in ["state-d", "last-thread", "missed-exit"] {
        cluster.wait_for_failed_kill(&pods[name]);
        judge.check(&pods[name]);
    }
    // The kubelet kills a container whose hook hangs once the grace period is over.
    cluster.wait_until_gone(&pods["prestop-hook"]);
    let ghosts = || cluster.exporter.metrics().label_values("stuck_pod_ghost_timestamp_seconds", "pod");
    until(ghosts, |names| names == &["ghost"]);
}

/// Each pod starts just before its fault, so that no earlier restart can end it.
pub fn silent_node(cluster: &Cluster, pods: &Pods, judge: &Judge) {
    let delete_running = |pod: &Pod| {
        let status = cluster.plane.delete(&pod.path())["status"].take();
        assert!(status["phase"] == "Running", "{} ended before its fault: {status}", pod.field("name"));
    };
    for (name, service, ready) in
        [("runtime-stopped", "containerd", "False"), ("kubelet-stopped", "kubelet", "Unknown")]
    {
        pods.start(&[name]);
        cluster.shell.run(&format!("systemctl stop {service}"));
        delete_running(&pods[name]);
        cluster.wait_for_ready(ready);
        judge.check(&pods[name]);
        cluster.shell.run(&format!("systemctl start {service}"));
        cluster.wait_for_ready("True");
        cluster.wait_until_gone(&pods[name]);
    }

    pods.start(&["guest-paused"]);
    let (pod, truth) = (&pods["guest-paused"], cluster.threads_of(&pods["guest-paused"]));
    cluster.guest.control("stop");
    until(|| cluster.guest.is_paused(), |paused| *paused);
    delete_running(pod);
    cluster.wait_for_ready("Unknown");
    judge.check_against(pod, || truth);
    cluster.guest.control("cont");
    cluster.wait_for_ready("True");
    cluster.wait_until_gone(pod);
}

pub fn after_the_reset(cluster: &Cluster, pods: &Pods, judge: &Judge) {
    cluster.wait_for_phase(&pods["guest-reset"], "Failed");
    cluster.plane.delete(&pods["guest-reset"].path());
    judge.check(&pods["guest-reset"]);
    until(|| cluster.agent_metrics(), |metrics| metrics.value("stuck_pod_agent_synced") == Some(1.0));
}
