//! Recoveries that the release with notes of version 2 began are finished as it finished them.
//!
//! Each file in `tests/fixtures/notes-v2` has the cluster's state after each step of that release, and what the
//! release then did when another operator resumed from there.

use std::collections::BTreeMap;

use harness::objects::*;
use harness::process::repository;
use serde::{Deserialize, Serialize};

use super::recovering::*;
use super::*;

const NODES: [&str; 4] = ["node-1", "node-2", "node-3", "node-4"];

#[derive(Serialize, Deserialize)]
struct Interruption {
    after: String,
    nodes: BTreeMap<String, NodeState>,
    /// Those that were left.
    pods: BTreeMap<String, PodState>,
    outcome: Outcome,
}

#[derive(Serialize, Deserialize)]
struct NodeState {
    uid: String,
    boot_id: String,
    cordoned: bool,
    note: Value,
}

#[derive(Serialize, Deserialize)]
struct PodState {
    uid: String,
    grace: i64,
    finalizers: Value,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Outcome {
    /// For each run: each node's state in `recoveries`, and the pods of the command that it gives.
    runs: Vec<String>,
    /// Of the scheduler and the provider, sorted.
    calls: Vec<String>,
    remaining: Vec<String>,
    marked: Vec<String>,
}

/// A gang on three nodes. One member has a neighbour, whose own gang goes on to `node-4`.
fn gang() -> Vec<Pod> {
    vec![member("train", 1), member("train", 2), member("train", 3), member("other", 2), member("other", 4)]
}

/// Two jobs of one team, and a pod that only a finalizer holds.
fn team() -> Vec<Pod> {
    let held = Pod::new("held").node("node-3").grace(0).finalizers(&[KUEUE]).finished();
    [member("first", 1), member("second", 2), held].map(|pod| pod.label("team", "x")).into()
}

/// `node-1` has a ghost, and `node-2` this pod.
fn beside_a_ghost() -> Vec<Pod> {
    vec![Pod::new("wedged").node("node-2")]
}

fn empty_rack() -> Plane {
    let plane = Plane::start();
    NODES.iter().for_each(|name| plane.node(name));
    // The provider takes the request, and the test plays the machines.
    ["iris", "cwic"].iter().for_each(|name| stand_ins::install(&plane, name, ""));
    plane
}

/// The API server gives each object a new UID, which takes the place of the stored one in the notes.
fn restore(pods: Vec<Pod>, state: &Interruption) -> Plane {
    let plane = empty_rack();
    let mut new_uids = BTreeMap::new();
    for pod in pods {
        let Some(stored) = state.pods.get(pod.field("name")) else { continue };
        let pod = pod.grace(stored.grace).with(json!({"metadata": {"finalizers": stored.finalizers}}));
        new_uids.insert(&stored.uid, plane.plant(pod, 600).uid().to_owned());
    }
    for (name, stored) in &state.nodes {
        let node = plane.get(&node_path(name));
        new_uids.insert(&stored.uid, node["metadata"]["uid"].as_str().unwrap().into());
        plane.set_boot_id(name, &stored.boot_id);
    }
    for (name, stored) in state.nodes.iter().filter(|(_, stored)| !stored.note.is_null()) {
        let note = new_uids.iter().fold(stored.note.to_string(), |note, (old, new)| note.replace(*old, new));
        let patch = json!({"metadata": {"annotations": {NOTE: note}}, "spec": {"unschedulable": stored.cordoned}});
        plane.patch(&format!("{}?fieldManager=kubectl-stuck", node_path(name)), patch);
    }
    // That release rebooted for a ghost in its note whatever the evidence had become. Here the kill still fails.
    for (name, _) in state.nodes.iter().filter(|(_, stored)| stored.note["ghost"].is_string()) {
        let ghost = Pod::new("ghost").node(name).with(json!({"metadata": {"uid": "uid-of-a-ghost"}}));
        plane.event(&ghost, "FailedKillPod", KILL_CONTAINER);
    }
    // It got stuck after the recovery began.
    plane.plant(member("train", 4), 600);
    plane
}

/// Runs the command that `recoveries` gives, until it gives none.
fn finish(plane: &Plane, program: &str) -> Outcome {
    let plugin = |arguments: &str| {
        let mut plugin = with_plugin(plane, program);
        plugin.args(arguments.split_whitespace()).args(["--context", CONTEXT, "--kubeconfig"]);
        run(plugin.arg(&plane.kubeconfig))
    };
    let uids = regex::Regex::new(r" --uid[ =]\S+| --whole-recovery").unwrap();
    let mut runs = Vec::new();
    while let Some(recovery) = parse(plugin("recoveries -o json").ok())["items"].get(0) {
        assert!(runs.len() < 4, "{runs:?}");
        let command = recovery["resume"].as_str().unwrap().trim_start_matches("kubectl stuck ");
        let command = command.split(" --kubeconfig").next().unwrap();
        let (mut states, mut references) = (String::new(), String::new());
        for node in recovery["nodes"].as_array().unwrap() {
            let [name, state] = ["node", "state"].map(|field| node[field].as_str().unwrap());
            states += &format!("{name} {state}; ");
            if state == "reboot requested" {
                plane.set_boot_id(name, "boot-2");
                references += &format!(" --rebooted {name}=OP-1");
            }
        }
        plugin(&format!("{command} {} {references}", EVERYTHING.replace("8s", "1s")));
        runs.push(states + &uids.replace_all(command, ""));
    }
    let mut calls = stand_ins::lines(plane);
    calls.sort();
    Outcome { runs, calls, remaining: remaining(plane), marked: marked(plane) }
}

fn assert_each_is_finished_alike(name: &str, pods: fn() -> Vec<Pod>) {
    let stored = std::fs::read(repository(&format!("tests/fixtures/notes-v2/{name}.json"))).unwrap();
    let interruptions: Vec<Interruption> = serde_json::from_slice(&stored).unwrap();
    assert!(!interruptions.is_empty());
    for state in interruptions {
        let plane = restore(pods(), &state);
        assert_eq!(finish(&plane, PLUGIN), state.outcome, "after {}", state.after);
    }
}

#[test]
fn a_gang_with_a_neighbour_resumes_after_each_step() {
    assert_each_is_finished_alike("gang", gang);
}

#[test]
fn a_run_by_selector_resumes_after_each_step() {
    assert_each_is_finished_alike("selector", team);
}

#[test]
fn a_run_with_a_ghost_resumes_after_each_step() {
    assert_each_is_finished_alike("ghost", beside_a_ghost);
}
