//! What the agent says of stuck pods and of ghosts.

use harness::daemon::Daemon;
use harness::machine::Machine;
use harness::objects::{Pod, read_only};
use harness::process::{command, run_with_input};
use harness::wait;
use serde_json::json;

use super::{AGENT, agent, report, unknown_uid};
use crate::cluster;

const GHOSTS: &str = "stuck_pod_ghost_processes";

fn ghosts(agent: &Daemon) -> Vec<String> {
    agent.metrics().label_values(GHOSTS, "uid")
}

#[test]
fn a_stuck_pods_processes_mounts_and_devices_are_counted_and_reported() {
    let (plane, machine, hash) = (cluster(), Machine::default(), "ab".repeat(16));
    let [wedged, empty] = ["wedged", "empty"].map(|name| plane.plant(Pod::new(name), 600));
    plane.plant(Pod::new("mirror").mirror_of(&hash), 600);
    plane.plant(Pod::new("elsewhere").node("node-2"), 600);
    machine.process(plane.create(Pod::new("healthy")).uid(), 5, "healthy", 'D');
    machine.process(&hash, 6, "etcd", 'S');
    let uid = wedged.uid();
    machine.process(uid, 10, "python \"\x1b[2J", 'Z');
    machine.thread(uid, 10, 11, "cuda", 'D');
    machine.process(uid, 20, "done", 'Z');
    // The kernel lists only the thread of a process that is wedged on its way out.
    machine.thread(uid, 30, 30, "exiting", 'Z');
    machine.thread(uid, 30, 31, "last", 'D');
    for (descriptor, file) in (0..).zip(["/dev/nvidia0", "/dev/nvidia1", "/dev/nvidia0", "/dev/null", "/secret"]) {
        machine.open(11, descriptor, file);
    }
    machine.mount(uid, r"data\040set");

    let agent = agent(&plane, &machine);
    let metrics = agent.metrics();
    let states = |pod| {
        ["uninterruptible", "zombie", "other"].map(|state| {
            metrics.sum("stuck_pod_processes", &[("pod", pod), ("state", state), ("node", "node-1")]).unwrap()
        })
    };
    assert_eq!(["wedged", "empty", "mirror"].map(states), [[2.0, 1.0, 0.0], [0.0; 3], [0.0, 0.0, 1.0]]);
    assert_eq!(metrics.label_values("stuck_pod_mounts", "pod"), ["empty", "mirror", "wedged"]);
    assert_eq!(
        ["stuck_pod_mounts", "stuck_pod_open_devices"].map(|name| metrics.sum(name, &[("uid", uid)])),
        [Some(1.0), Some(2.0)]
    );
    run_with_input(command("promtool").args(["check", "metrics"]), &metrics.text).ok();

    let seen = report(&agent, uid);
    let first = json!({
        "pid": 10, "name": "python \"\x1b[2J", "state": "uninterruptible", "wait_channel": "nvidia_close",
        "devices": ["/dev/nvidia0", "/dev/nvidia1"],
    });
    assert_eq!((&seen["processes"][0], &seen["processes"][2]["name"]), (&first, &json!("exiting")));
    assert_eq!((&seen["boot_id"], &seen["partial"]), (&json!("boot-1"), &json!(false)));
    assert!(
        seen["mounts"][0]["path"].as_str().unwrap().ends_with("/data set") && seen["mounts"][0]["filesystem"] == "nfs4"
    );
    let nothing = report(&agent, empty.uid());
    assert_eq!(
        [&nothing["processes"], &nothing["mounts"], &nothing["partial"]],
        [&json!([]), &json!([]), &json!(false)]
    );
    assert_eq!(agent.get("/api/v1/pods/..%2F1").status, 400);
}

#[test]
fn only_a_process_that_outlives_its_pod_is_a_ghost_and_a_restart_finds_it_again() {
    let (plane, machine) = (cluster(), Machine::default());
    let pods = [("wedged", 1), ("patient", 3600), ("ordinary", 1), ("alive", 1)];
    let [wedged, patient, ordinary, alive] = pods.map(|(name, grace)| plane.create(Pod::new(name).grace(grace)));
    for (pid, uid) in (10..).zip([wedged.uid(), patient.uid(), ordinary.uid(), alive.uid(), &"ab".repeat(16)]) {
        machine.process(uid, pid, "train", 'S');
    }
    machine.open(10, 3, "/dev/nvidia7");
    machine.write(&format!("{}/cgroup.procs", Machine::cgroup(&unknown_uid(1))), "");
    let mut expected = [wedged.uid(), patient.uid()];
    expected.sort_unstable();

    let first = agent(&plane, &machine);
    [&wedged, &patient, &ordinary].into_iter().for_each(|pod| drop(plane.force_delete(&pod.path())));
    machine.remove_cgroup(ordinary.uid());
    wait::equal(|| ghosts(&first), expected);
    let metrics = first.metrics();
    assert_eq!(metrics.label_values("stuck_pod_ghost_in_grace_period", "uid"), [patient.uid()]);
    assert_eq!(metrics.sum("stuck_pod_open_devices", &[("uid", wedged.uid())]), Some(1.0));
    assert_eq!(
        metrics.value("stuck_pod_agent_api_requests_total"),
        Some(1.0),
        "one list, and a watch that is still open"
    );

    let second = agent(&plane, &machine);
    wait::equal(|| ghosts(&second), expected);
    machine.remove_cgroup(wedged.uid());
    assert_eq!(ghosts(&second), [patient.uid()]);
}

#[test]
fn a_blind_agent_claims_no_ghost_and_no_absence() {
    let (mut plane, machine, ghost) = (cluster(), Machine::default(), unknown_uid(1));
    let stuck = plane.plant(Pod::new("stuck"), 600);
    machine.process(&ghost, 10, "train", 'D');
    let kubeconfig = plane.kubeconfig_with_token(&plane.user("agent"));
    let agent = machine.start_agent(AGENT, &kubeconfig, "node-1", &["--threshold=0"]);
    let claims = || {
        let metrics = agent.metrics();
        ["stuck_pod_agent_synced", GHOSTS, "stuck_pod_processes", "stuck_pod_mounts"].map(|name| metrics.value(name))
    };
    let (blind, seeing) = ([Some(0.0), None, None, None], [1.0, 1.0, 0.0, 0.0].map(Some));

    wait::eventually(|| agent.process.log().contains("grant list and watch on pods"));
    assert_eq!((claims(), agent.get("/readyz").status), (blind, 503));
    plane.grant("agent", None, read_only(&["pods"]));
    wait::equal(claims, seeing);

    std::fs::rename(machine.path("cgroup/kubepods.slice"), machine.path("hidden")).unwrap();
    assert_eq!((claims(), agent.get(&format!("/api/v1/pods/{}", stuck.uid())).status), (blind, 503));
    std::fs::rename(machine.path("hidden"), machine.path("cgroup/kubepods.slice")).unwrap();
    assert_eq!(claims(), seeing);

    plane.api_server.kill();
    wait::equal(claims, blind);
    assert_eq!(report(&agent, stuck.uid())["partial"], true);
    assert_eq!(report(&agent, &ghost)["processes"][0]["pid"], 10);
}

#[test]
fn a_thread_that_is_in_no_cgroups_list_is_found_by_its_own_cgroup() {
    let (plane, machine, ghost) = (cluster(), Machine::default(), unknown_uid(1));
    let stuck = plane.plant(Pod::new("stuck"), 600);
    machine.exiting_thread(stuck.uid(), 10, 11);
    machine.exiting_thread(&ghost, 20, 21);
    let agent = agent(&plane, &machine);
    let process = report(&agent, stuck.uid())["processes"][0].take();
    assert_eq!((&process["pid"], &process["state"]), (&json!(10), &json!("uninterruptible")));
    wait::equal(|| ghosts(&agent), [ghost]);
}

#[test]
fn a_pod_neither_hides_a_ghost_nor_borrows_processes_by_an_annotation() {
    let (plane, machine, ghost) = (cluster(), Machine::default(), unknown_uid(1));
    let healthy = plane.create(Pod::new("healthy"));
    machine.process(&ghost, 10, "train", 'D');
    machine.process(healthy.uid(), 20, "private", 'S');
    let claims = |name: &str, key: &str, uid: &str| {
        plane.plant(Pod::new(name).with(json!({"metadata": {"annotations": {key: uid}}})), 600)
    };
    let liars = [
        claims("hides", "kubernetes.io/config.hash", &ghost),
        claims("borrows", "kubernetes.io/config.hash", healthy.uid()),
        claims("unowned", "kubernetes.io/config.mirror", &ghost),
        plane.plant(Pod::new("forged").mirror_of(healthy.uid()), 600),
    ];
    let agent = agent(&plane, &machine);
    wait::equal(|| ghosts(&agent), [ghost]);
    liars.iter().for_each(|pod| assert_eq!(report(&agent, pod.uid())["processes"], json!([]), "{}", pod.field("name")));

    let refusal = agent.get(&format!("/api/v1/pods/{}", healthy.uid()));
    assert!(refusal.status == 409 && !refusal.text().contains("private"));
    plane.delete(&healthy.path());
    wait::equal(|| agent.get(&format!("/api/v1/pods/{}", healthy.uid())).status, 200);
}
