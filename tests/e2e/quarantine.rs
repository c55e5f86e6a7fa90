//! `stuck-pod-quarantine`.

use std::path::Path;

use harness::daemon::Daemon;
use harness::objects::*;
use harness::plane::Plane;
use harness::process::{Signal, command, run_with_input};
use harness::prometheus::Prometheus;
use harness::proxy::{Fault, Proxy};
use harness::wait;
use serde_json::{Value, json};

use crate::cluster;
use crate::deployment::{as_deployed, helm_install};
use crate::plugin::{assert_has, stuck};

const QUARANTINE: &str = env!("CARGO_BIN_EXE_stuck-pod-quarantine");
const KEY: &str = "stuck-pod-exporter/quarantine";
const OPEN: (bool, bool) = (false, false);
const TAINTED: (bool, bool) = (true, false);
const UNKILLABLE: (bool, bool) = (true, true);

fn start(kubeconfig: &Path, flags: &[&str]) -> Daemon {
    Daemon::start(QUARANTINE, kubeconfig, &[&["--apply"], flags].concat()).ready()
}

fn condition(node: &Value, kind: &str) -> Value {
    let mut conditions = node["status"]["conditions"].as_array().unwrap().iter();
    conditions.find(|one| one["type"] == kind).cloned().unwrap_or_default()
}

/// Whether it has the taint, and whether it has the condition.
fn state(plane: &Plane, node: &str) -> (bool, bool) {
    let node = plane.get(&node_path(node));
    let own = json!({"key": KEY, "effect": "NoSchedule"});
    let is_tainted = node["spec"]["taints"].as_array().is_some_and(|all| all.contains(&own));
    (is_tainted, condition(&node, "UnkillablePod")["status"] == "True")
}

/// As a kubelet writes it, which leaves the other conditions.
fn report(plane: &Plane, node: &str, ready: &str, boot_id: &str) {
    let status =
        json!({"status": {"conditions": [{"type": "Ready", "status": ready}], "nodeInfo": {"bootID": boot_id}}});
    let headers = [("content-type", "application/strategic-merge-patch+json")];
    plane.send("PATCH", &format!("{}/status", node_path(node)), &headers, status.to_string().as_bytes()).json();
}

/// A GPU pod on a new node of the same name.
fn on_its_own_node(plane: &Plane, name: &str) -> Pod {
    plane.node(name);
    Pod::new(name).node(name).gpus(8).grace(30)
}

fn wedge(plane: &Plane, pod: Pod) -> Pod {
    let pod = plane.plant(pod, 600);
    plane.patch(&plane.event(&pod, "FailedKillPod", KILL_CONTAINER), json!({"lastTimestamp": ago(5)}));
    pod
}

fn killed(seconds_ago: i64) -> Value {
    json!({"terminated": {"exitCode": 137, "reason": "Error", "finishedAt": ago(seconds_ago)}})
}

/// As its kubelet would.
fn end(plane: &Plane, pod: &Pod) {
    plane.set_status(&pod.clone().state("Failed", killed(0)));
    plane.force_delete(&pod.path());
}

/// Returns once the controller has acted on all that came before.
fn catch_up(plane: &Plane, name: &str) {
    let pod = wedge(plane, on_its_own_node(plane, name));
    wait::equal(|| state(plane, name), UNKILLABLE);
    end(plane, &pod);
    wait::equal(|| state(plane, name), OPEN);
}

fn declined(controller: &Daemon, reason: &str) -> Option<f64> {
    controller.metrics().sum("stuck_pod_quarantine_declined_nodes", &[("reason", reason)])
}

fn leads(controller: &Daemon) -> bool {
    controller.metrics().value("stuck_pod_quarantine_leader") == Some(1.0)
}

#[test]
fn no_pod_lands_through_a_force_delete_a_restart_or_a_change_of_leader_until_the_reboot() {
    let plane = cluster();
    helm_install(&plane, "ops", json!({"quarantine": {"enabled": true, "apply": true}}));
    let (kubeconfig, arguments) = as_deployed(&plane, "monitoring", "ops-stuck-pod-quarantine");
    let deployed = || Daemon::start(QUARANTINE, &kubeconfig, &Vec::from_iter(arguments.iter().map(|a| &**a))).ready();
    let (_scheduler, mut first) = (plane.start_scheduler(), deployed());
    let theirs = json!({"key": "example.com/theirs", "effect": "PreferNoSchedule", "timeAdded": ago(9)});
    plane.patch(&node_path("node-1"), json!({"spec": {"taints": [theirs]}}));
    let pod = wedge(&plane, Pod::new("wedged").gpus(8));
    wait::equal(|| state(&plane, "node-1"), UNKILLABLE);
    let held = plane.get(&node_path("node-1"));
    assert_eq!((&held["spec"]["taints"][0], &condition(&held, "Ready")["status"]), (&theirs, &json!("True")));

    plane.force_delete(&pod.path());
    let next = plane.post_pod(&Pod::new("next").gpus(8).unbound());
    wait::eventually(|| plane.placement(&next).contains("untolerated taint"));
    let restarted = deployed();
    first.process.kill();
    wait::eventually(|| leads(&restarted));
    catch_up(&plane, "other");
    plane.delete(&node_path("other"));
    assert_eq!(plane.get(&node_path("node-1")), held, "no write while nothing has changed");

    report(&plane, "node-1", "False", "boot-2");
    wait::throughout(2, || assert_eq!(state(&plane, "node-1"), UNKILLABLE));
    assert_ne!(plane.get(&next.path())["spec"]["nodeName"], "node-1");
    report(&plane, "node-1", "True", "boot-2");
    wait::equal(|| state(&plane, "node-1"), OPEN);
    let after = plane.post_pod(&Pod::new("after").unbound());
    wait::equal(|| plane.placement(&after), "node-1");
    run_with_input(command("promtool").args(["check", "metrics"]), restarted.get("/metrics").text()).ok();
}

#[test]
fn each_kind_of_pod_gets_its_row_of_the_table() {
    let plane = Plane::start();
    let controller = start(&plane.kubeconfig, &["--max-nodes=100%"]);
    let pod = |name| on_its_own_node(&plane, name);
    let claims = json!({"spec": {"resourceClaims": [{"name": "a", "resourceClaimName": "unreadable"}]}});
    let running = plane.plant(pod("running"), 600);
    wedge(&plane, pod("claimed").gpus(0).with(claims));
    wedge(&plane, pod("no-gpus").gpus(0));
    plane.plant(pod("early"), 10);
    plane.event(&plane.plant(pod("sandbox"), 600), "FailedKillPod", KILL_SANDBOX);
    let (ended, held, forced) = (
        wedge(&plane, pod("ended")),
        wedge(&plane, pod("held").finalizers(&[KUEUE])),
        wedge(&plane, pod("forced").finalizers(&[KUEUE])),
    );
    let lost = plane.plant(pod("lost").state("Failed", killed(500)), 600);
    let (ghost, careless) = (plane.create(pod("ghost")), plane.create(pod("careless")));
    let unreachable = pod("unreachable");
    plane.make_unreachable("unreachable");
    wedge(&plane, unreachable);
    wait::equal(
        || ["ended", "held", "forced", "lost"].map(|node| state(&plane, node)),
        [UNKILLABLE, UNKILLABLE, UNKILLABLE, TAINTED],
    );

    [&ended, &held].into_iter().for_each(|pod| end(&plane, pod));
    [&running, &forced, &lost, &ghost, &careless].into_iter().for_each(|pod| drop(plane.force_delete(&pod.path())));
    plane.event(&ghost, "FailedKillPod", KILL_CONTAINER);
    let returned = wedge(&plane, pod("returned"));
    wait::equal(|| controller.metrics().sum("stuck_pod_quarantine_unkillable", &[("node", "returned")]), Some(1.0));
    end(&plane, &returned);
    wait::equal(|| state(&plane, "returned"), OPEN);
    plane.patch(&plane.event(&returned, "FailedKillPod", KILL_CONTAINER), json!({"lastTimestamp": ago(-2)}));
    catch_up(&plane, "last");
    for (expected, nodes) in [
        (UNKILLABLE, &["claimed", "forced"][..]),
        (TAINTED, &["running", "lost", "ghost", "returned"]),
        (OPEN, &["no-gpus", "early", "sandbox", "ended", "held", "careless", "unreachable"]),
    ] {
        nodes.iter().for_each(|node| assert_eq!(state(&plane, node), expected, "{node}: {}", controller.process.log()));
    }
}

#[test]
fn nothing_that_a_tenant_can_stage_asks_for_a_reboot() {
    let plane = Plane::start();
    let _controller = start(&plane.kubeconfig, &["--threshold=3s", "--max-nodes=100%"]);
    let pod = |name| on_its_own_node(&plane, name);
    let held = |name, state| pod(name).grace(0).finalizers(&["example.com/mine"]).state("Failed", state);
    let mut staged = vec![
        plane.plant(held("finalizer", killed(900)), 600),
        plane.plant(held("exit-code", terminated(255, "Error")), 600),
        plane.strand(pod("huge-grace").grace(9_999_999_999)),
        plane.create(pod("healthy")),
        pod("made-up").with(json!({"metadata": {"uid": "no-such-uid"}})),
        plane.create(pod("ordinary-end")),
    ];
    plane.delete(&staged[5].path());
    end(&plane, &staged[5]);
    // A kubelet keeps to the first grace period, so this pod runs on, and looks stuck.
    staged.push(plane.strand(pod("cut-short").grace(86400)));
    // Nor does it kill a pod that is still starting.
    staged.push(plane.plant(pod("starting").state("Pending", json!({"waiting": {}})), 600));
    catch_up(&plane, "first");
    plane.request("DELETE", &staged[6].path(), &json!({"gracePeriodSeconds": 1})).json();
    staged.iter().for_each(|pod| drop(plane.event(pod, "FailedKillPod", KILL_CONTAINER)));
    wait::equal(|| state(&plane, "cut-short"), TAINTED);
    catch_up(&plane, "last");
    let states = Vec::from_iter(staged.iter().map(|pod| state(&plane, pod.field("name"))));
    assert_eq!(states, [OPEN, OPEN, OPEN, OPEN, OPEN, OPEN, TAINTED, TAINTED]);
}

#[test]
fn a_cause_that_wedges_every_node_holds_only_the_limit_and_the_label_makes_room() {
    let plane = Plane::start();
    let nodes = Vec::from_iter((0..12).map(|index| format!("node-{index}")));
    nodes.iter().for_each(|name| drop(wedge(&plane, on_its_own_node(&plane, name))));
    let held = || Vec::from_iter(nodes.iter().filter(|node| state(&plane, node).0));
    let reporter = Daemon::start(QUARANTINE, &plane.kubeconfig, &[]).ready();
    wait::equal(|| ["report_only", "max_nodes"].map(|reason| declined(&reporter, reason)), [Some(3.0), Some(9.0)]);
    assert!(held().is_empty());

    let replicas = [(); 2].map(|()| start(&plane.kubeconfig, &[]));
    let first = wait::until(held, |nodes| nodes.len() >= 3);
    wait::throughout(2, || assert_eq!(held().len(), 3));
    plane.patch(&node_path(first[0]), json!({"metadata": {"labels": {KEY: "off"}}}));
    wait::until(held, |nodes| nodes.len() == 3 && !nodes.contains(&first[0]));
    assert_eq!(state(&plane, first[0]), OPEN);
    wait::equal(|| ["exempt", "max_nodes"].map(|reason| declined(&replicas[0], reason)), [Some(1.0), Some(8.0)]);
}

#[test]
fn a_blind_controller_adds_none_and_a_pod_that_left_meanwhile_keeps_its_node_held() {
    let plane = cluster();
    let (proxy, pod) = (Proxy::start(&plane), wedge(&plane, Pod::new("wedged").gpus(8)));
    let controller = start(&proxy.kubeconfig, &["--threshold=4s"]);
    wait::equal(|| state(&plane, "node-1"), UNKILLABLE);
    let lost = on_its_own_node(&plane, "lost").finalizers(&[KUEUE]).state("Failed", killed(500));
    let lost = plane.plant(lost, 600);
    wait::equal(|| state(&plane, "lost"), TAINTED);
    let late = plane.create(on_its_own_node(&plane, "late").grace(1));
    controller.process.signal(Signal::STOP);
    end(&plane, &pod);
    plane.force_delete(&lost.path());
    drop(controller);

    plane.delete(&late.path());
    let controller = start(&proxy.kubeconfig, &["--threshold=4s", "--lease-name=another"]);
    proxy.set(|request| if request.url.contains("/pods") { Fault::Status(503, "retry-after: 1") } else { Fault::None });
    proxy.cut();
    wait::equal(|| (leads(&controller), declined(&controller, "view_not_current") >= Some(1.0)), (true, true));
    assert_eq!(state(&plane, "late"), OPEN);
    proxy.heal();
    wait::equal(|| state(&plane, "late"), TAINTED);
    assert_eq!([state(&plane, "node-1"), state(&plane, "lost")], [UNKILLABLE, TAINTED]);
}

#[test]
fn with_the_chart_only_those_who_could_set_the_condition_may_report_a_failed_kill() {
    let plane = cluster();
    helm_install(&plane, "ops", json!({"quarantine": {"enabled": true, "apply": true}}));
    let real = plane.event(&Pod::new("p").with(json!({"metadata": {"uid": "u"}})), "FailedKillPod", KILL_CONTAINER);
    plane.user("tenant");
    plane.grant("tenant", Some("default"), json!([{"apiGroups": ["*"], "resources": ["events"], "verbs": ["*"]}]));
    let write = |user: &[(&str, &str)], method, path: &str, body: &Value| {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        plane.send(method, path, &[user, &[("content-type", kind)]].concat(), body.to_string().as_bytes()).status
    };
    let tenant = [("impersonate-user", "system:serviceaccount:default:tenant")];
    let kubelet = [tenant[0], ("impersonate-group", "system:nodes")];
    let pod = json!({"kind": "Pod", "namespace": "default", "name": "p"});
    let core = |reason| json!({"metadata": {"generateName": "e"}, "reason": reason, "involvedObject": pod});
    let newer = json!({
        "metadata": {"generateName": "e"}, "reason": "FailedKillPod", "regarding": pod, "type": "Warning", "action": "Kill",
        "eventTime": "2026-01-01T00:00:00.000000Z", "reportingController": "kubelet", "reportingInstance": "node-1",
    });
    let path = "/api/v1/namespaces/default/events";
    let statuses = || {
        [
            write(&tenant, "POST", path, &core("Mine")),
            write(&kubelet, "POST", path, &core("FailedKillPod")),
            write(&[], "POST", path, &core("FailedKillPod")),
            write(&tenant, "POST", path, &core("FailedKillPod")),
            write(&tenant, "POST", "/apis/events.k8s.io/v1/namespaces/default/events", &newer),
            write(&tenant, "PATCH", &format!("{real}?dryRun=All"), &json!({"reason": "Harmless"})),
        ]
    };
    wait::equal(statuses, [201, 201, 201, 403, 403, 403]);
}

#[test]
fn the_third_in_a_day_gets_no_condition_and_a_note_that_cannot_be_read_lifts_nothing() {
    let plane = cluster();
    let controller = start(&plane.kubeconfig, &[]);
    for (boot, expected) in [(2, UNKILLABLE), (3, UNKILLABLE), (4, TAINTED)] {
        wedge(&plane, Pod::new(&format!("before-boot-{boot}")).gpus(8));
        wait::equal(|| state(&plane, "node-1"), expected);
        if expected == UNKILLABLE {
            report(&plane, "node-1", "True", &format!("boot-{boot}"));
            wait::equal(|| state(&plane, "node-1"), OPEN);
        }
    }
    wait::equal(|| controller.metrics().value("stuck_pod_quarantine_repeated"), Some(1.0));
    assert_eq!(state(&plane, "node-1"), TAINTED);

    let later = json!({"metadata": {"annotations": {KEY: r#"{"version": 2}"#}}});
    plane.patch(&node_path("node-1"), later.clone());
    report(&plane, "node-1", "True", "boot-4");
    catch_up(&plane, "other");
    let annotations = plane.get(&node_path("node-1"))["metadata"]["annotations"].take();
    assert_eq!((state(&plane, "node-1"), &annotations), (TAINTED, &later["metadata"]["annotations"]));
}

#[test]
fn every_output_shows_a_quarantine_and_a_finished_recovery_ends_it() {
    let plane = cluster();
    let (controller, exporter) = (start(&plane.kubeconfig, &[]), crate::exporter(&plane, &[]));
    let pod = wedge(&plane, Pod::new("wedged").gpus(8));
    wait::equal(|| state(&plane, "node-1"), UNKILLABLE);
    let words = ["node-1 is quarantined since", "for default/wedged, and has the condition UnkillablePod"];
    let dump = plane.write_file("dump", stuck(&plane, "dump").ok());
    for arguments in ["explain wedged", &format!("explain wedged -f {dump}"), "recover wedged --dry-run"] {
        assert_has(&stuck(&plane, arguments).ok(), &words);
    }
    wait::eventually(|| words.iter().all(|part| exporter.get("/").text().contains(part)));
    let prometheus = Prometheus::start("prometheus", &[&controller]);
    let dashboard = crate::dashboard::open_dashboard(&prometheus);
    wait::equal(|| dashboard.ask(&[])["Quarantined nodes"]["rows"][0]["Node"].clone(), json!("node-1"));

    plane.force_delete(&pod.path());
    plane.delete("/api/v1/namespaces/default/events");
    assert_has(&stuck(&plane, "explain --node node-1 -A").ok(), &words);
    let recover = |flags| stuck(&plane, &format!("recover --node node-1 -A --approve cordon,reboot,uncordon {flags}"));
    assert_has(&recover("--by-hand reboot").failed(), &["holds the node's quarantine", "pass --inspected node-1="]);
    assert_eq!(state(&plane, "node-1"), UNKILLABLE);
    assert!(!recover("--inspected T-1").ok().contains("To end that"));
    wait::equal(|| plane.get(&node_path("node-1"))["spec"].take(), json!({}));
    assert_eq!(state(&plane, "node-1"), OPEN);
}
