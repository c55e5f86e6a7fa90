//! The series that the alerts read, and those that a scrape keeps from the one before.

use harness::load::{SERIAL, Template};
use harness::objects::*;
use harness::wait;
use serde_json::json;

use crate::{cluster, exporter};

#[test]
fn a_node_s_summary_names_four_pods_and_counts_the_rest() {
    let plane = cluster();
    (0..6).for_each(|age| drop(plane.plant(Pod::new(&format!("p{age}")).gpus(1), 600 + 60 * age)));
    plane.plant(Pod::new("no-gpus"), 6000);
    let metrics = exporter(&plane, &[]).metrics();
    let [node] = metrics.find("stuck_pod_summary_gpus", &[("of", "node")])[..] else { panic!("{metrics:?}") };
    assert_eq!((node.value, &*node.labels["first"]), (6., "default/p5: containers_running, 1 GPU"));
    assert_eq!(
        Vec::from_iter(node.labels["others"].lines().map(|line| &line[..10])),
        ["default/p4", "default/p3", "default/p2", "and 2 more"]
    );
    assert_eq!(metrics.label_values("stuck_pod_summary_pods", "node"), ["", "node-1"]);
}

#[test]
fn finished_pods_on_nodes_that_were_scaled_away_are_no_outage() {
    let plane = cluster();
    let pod = |name: String| Pod::new(&name).node(&name).gpus(8).grace(0).finalizers(&[KUEUE]).finished();
    (0..6).for_each(|index| drop(plane.plant(pod(format!("gone-{index}")), 600)));
    let metrics = exporter(&plane, &[]).metrics();
    assert_eq!(["stuck_pod_outage_nodes", "stuck_pod_summary_pods"].map(|name| metrics.value(name)), [None, Some(6.)]);
}

#[test]
fn after_each_kind_of_change_a_scrape_equals_that_of_a_new_exporter() {
    let plane = cluster();
    let many = Template::pod(&plane, Pod::new(&format!("p-{SERIAL}")).gpus(1), true);
    many.fill(&plane, 600, 3);
    let pod = plane.plant(Pod::new("changing").gpus(8), 600);
    let rack = [0, 1, 2, 3, 4].map(|number| format!("rack-{number}"));
    rack.iter().for_each(|node| plane.node(node));
    let plant_on = |node: &str, name: &str| drop(plane.plant(Pod::new(name).node(node).gpus(1), 600));
    rack.iter().for_each(|node| plant_on(node, node));
    let old = exporter(&plane, &[]);
    let kept = |exporter: &harness::daemon::Daemon| {
        let is_kept = |line: &&str| {
            ["stuck_pod_info", "stuck_pod_gpus", "stuck_pod_may", "stuck_pod_summary", "stuck_pod_outage"]
                .iter()
                .any(|name| line.starts_with(name))
        };
        let mut lines = Vec::from_iter(exporter.metrics().text.lines().filter(is_kept).map(String::from));
        lines.sort();
        lines
    };
    let zone = json!({"metadata": {"labels": {"topology.kubernetes.io/zone": "other"}}});
    let changes: [&dyn Fn(); 7] = [
        &|| drop(plane.event(&pod, "FailedKillPod", KILL_CONTAINER)),
        &|| drop(plane.patch(&node_path("node-1"), zone.clone())),
        &|| plane.make_unreachable("node-1"),
        &|| drop(plane.set_status(&pod.clone().finished())),
        &|| (0..200).for_each(|number| plane.etcd_delete(&many.key(number))),
        &|| rack.iter().for_each(|node| plane.make_unreachable(node)),
        &|| plant_on("rack-0", "latecomer"),
    ];
    for change in changes {
        let before = kept(&old);
        change();
        let new = exporter(&plane, &[]);
        let is_of_stuck_pods = |line: &String| !line.contains("of=\"removed\"");
        let of = |exporter| Vec::from_iter(kept(exporter).into_iter().filter(is_of_stuck_pods));
        wait::eventually(|| kept(&old) != before && of(&old) == of(&new));
    }
    assert_eq!(old.metrics().value("stuck_pod_outage_nodes"), Some(8.), "the rack, and the three missing nodes");
}
