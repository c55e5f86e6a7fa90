//! The first screen quotes the cluster, and no rule contradicts it.

use harness::objects::*;
use serde_json::{Value, json};

use super::state::*;

fn warning(about: Value, reason: &str, message: &str, seconds_ago: i64) -> Value {
    json!({
        "kind": "Event", "metadata": {"namespace": "default", "name": reason.to_lowercase()}, "type": "Warning",
        "involvedObject": about, "reason": reason, "message": message, "lastTimestamp": ago(seconds_ago),
    })
}

/// As one line.
fn first_screen(state: &Scene) -> String {
    let text = anstream::adapter::strip_str(&state.explain().summary()).to_string();
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[track_caller]
fn assert_says(state: &Scene, has: &[&str], lacks: &[&str]) {
    let (screen, all) = (first_screen(state), json!(state.explain()).to_string());
    has.iter().for_each(|words| assert!(screen.contains(words), "no {words:?} in {screen}"));
    lacks.iter().for_each(|words| assert!(!all.contains(words), "{words:?} in {all}"));
}

#[test]
fn a_warning_that_no_rule_knows_is_quoted_with_its_end() {
    let message = format!("Frobnicator errored: {}: the widget is jammed", "in layer, ".repeat(300));
    let state = state(|pod| pod).and([warning(json!({"uid": "u"}), "Frobnicating", &message, 60)]);
    let has = ["Frobnicating (", "Frobnicator errored", "the widget is jammed", "The cause is not known"];
    assert_says(&state, &has, &["state D"]);
}

#[test]
fn a_warning_about_another_node_or_pod_is_not_quoted() {
    let elsewhere = [("node-2", "Node", "Rebooted"), ("other", "Pod", "Unhealthy")];
    let events = elsewhere.map(|(uid, kind, reason)| warning(json!({"kind": kind, "uid": uid}), reason, "far", 9));
    assert_eq!(state(|pod| pod).and(events).explain().cluster_says, [""; 0]);
}

#[test]
fn a_container_that_a_reboot_ended_is_no_sign_against_its_runtime() {
    let lost = json!({"terminated": {"exitCode": 255, "reason": "Unknown", "finishedAt": ago(300)}});
    let state = state(|pod| pod.state("Failed", lost).with(volume(json!({"nfs": {"server": "filer"}}))));
    let rebooted = |seconds_ago| {
        let node = json!({"kind": "Node", "uid": "node-1"});
        state.clone().and([warning(node, "Rebooted", "Node node-1 has been rebooted", seconds_ago)])
    };
    assert_says(&rebooted(280), &["Suspect: volume", "has been rebooted", "NOT safe"], &["state D", "lost track"]);
    assert_says(&rebooted(900), &["Suspect: sandbox_runtime"], &[]);
}

#[test]
fn a_fake_node_is_not_rebooted() {
    let state = state(|pod| pod).node(json!({"metadata": {"labels": {"vcluster.loft.sh/fake-node": "true"}}}));
    assert_says(&state, &["Suspect: virtual_node", "vcluster"], &[r#""id":"reboot""#]);
}

#[test]
fn the_network_plugin_that_failed_is_the_last_one_named() {
    let outer = r#"failed to destroy network for sandbox: plugin type="multus" failed (delete)"#;
    for (inner, advice) in [
        (r#"error invoking DelegateDel - "sriov": no such VF"#, "restart the network plugin sriov on"),
        (r#"plugin type="macvlan" failed (delete): busy"#, "restart the network plugin macvlan on"),
        (r#"failed to find plugin "whereabouts" in path"#, "Reinstall the network plugin whereabouts on node-1."),
    ] {
        assert_says(&state(ended).kill_error("PodSandbox", &format!("{outer}: {inner}")), &[advice], &[]);
    }
}

#[test]
fn a_mount_can_be_left_in_an_empty_dir_that_propagates_to_the_host() {
    let with = |propagation: &str| {
        let mounts = task(json!({"volumeMounts": [{"name": "data", "mountPropagation": propagation}]}));
        state(|pod| pod.with(mounts).finished().with(volume(json!({"emptyDir": {}}))))
    };
    assert_says(&with("Bidirectional"), &["Suspect: volume", "Volume data", "unmount"], &[]);
    assert!(with("HostToContainer").explain().suspects.is_empty());
}

#[test]
fn the_runtime_s_removal_error_is_shown_and_a_container_s_last_words_are_not() {
    let ending = |message: &str| {
        let end = json!({"terminated": {"exitCode": 0, "reason": "Completed", "message": message}});
        state(|pod| pod.state("Running", end))
    };
    let locked = ending("unable to remove filesystem for 4f2a: open app.log: the file is in use");
    assert_says(&locked, &["Suspect: sandbox_runtime", "the file is in use"], &["cgroup"]);
    assert_says(&ending(&format!("unable to log in with {SECRET}")), &[], &[SECRET]);
}

#[test]
fn a_disk_that_goes_with_the_pod_comes_first_and_pushes_out_no_repair() {
    let claim = |metadata: Value| {
        let mut claim = json!({"kind": "PersistentVolumeClaim", "metadata": {"namespace": "default", "name": "p-data"}, "spec": {"volumeName": "disk"}});
        merge(&mut claim, json!({"metadata": metadata}));
        claim
    };
    let disk = json!({"kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {"persistentVolumeReclaimPolicy": "Delete"}});
    let with = |source: Value, metadata: Value| {
        state(|pod| pod.with(volume(source.clone()))).and([claim(metadata), disk.clone()])
    };
    let (named, owned) = (
        json!({"persistentVolumeClaim": {"claimName": "p-data"}}),
        json!({"ownerReferences": [{"kind": "Pod", "uid": "u"}]}),
    );
    for doomed in [with(named.clone(), owned), with(json!({"ephemeral": {}}), json!({"deletionTimestamp": ago(9)}))] {
        assert_says(&doomed, &["1. The disk of volume disk will be DELETED", "Retain", "The cause is not known"], &[]);
    }
    assert_says(&with(named, json!({})), &[], &["DELETED"]);
}

#[test]
fn a_routine_warning_hides_no_other_and_a_node_s_warning_no_secret_of_the_pod() {
    let own = |reason: &str, message: &str, age| warning(json!({"uid": "u"}), reason, message, age);
    let events = [
        own("DNSConfigForming", "too many nameservers", 1),
        own("Unhealthy", "Readiness probe failed: no", 2),
        own("DeviceBusy", "/dev/nvidia3 is busy", 60),
        warning(json!({"kind": "Node", "uid": "node-1"}), "Oops", &format!("killed {SECRET}"), 5),
    ];
    assert_says(&state(|pod| pod.env("KEY", SECRET)).and(events), &["/dev/nvidia3 is busy"], &[SECRET]);
}

#[test]
fn a_machine_that_its_provider_reports_as_shut_down_is_named_so() {
    let taint = "node.cloudprovider.kubernetes.io/shutdown";
    let state = state(|pod| pod).node(json!({"spec": {"taints": [{"key": taint, "effect": "NoSchedule"}]}}));
    assert_says(&state, &["the shutdown of node-1", taint], &[]);
}

#[test]
fn the_errors_of_a_silent_runtime_a_missing_secret_and_a_lost_process_reach_the_first_screen() {
    let refused = "transport: Error while dialing: dial unix /run/crio/crio.sock: connect: connection refused";
    let silent = state(|pod| pod).kill_error("Container", refused);
    assert_says(&silent, &["Suspect: sandbox_runtime", "Restart the container runtime", "connection refused"], &[]);
    let own = |reason, message| [warning(json!({"uid": "u"}), reason, message, 60)];
    let lost = own("Unhealthy", "Liveness probe errored: checking PID: container process not found");
    assert_says(&state(|pod| pod).and(lost), &["container process not found"], &[]);
    let waiting = |pod: Pod| pod.state("Pending", json!({"waiting": {"reason": "ContainerCreating"}}));
    let unmounted = own("FailedMount", r#"MountVolume.SetUp failed for volume "keys" : secret "job-keys" not found"#);
    assert_says(&state(waiting).and(unmounted), &["job-keys", "Create the Secret"], &["its driver"]);
}
