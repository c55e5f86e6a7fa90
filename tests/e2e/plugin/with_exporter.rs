//! What the exporter makes of a real recovery, and what the plugin makes of the page's commands.

use harness::daemon::Daemon;
use harness::objects::KILL_CONTAINER;

use super::recovering::{recover, wedged};
use super::*;
use crate::exporter;

/// Runs the first command on the page that starts with `start`.
fn paste(plane: &Plane, exporter: &Daemon, start: &str) -> String {
    let opening = format!("<code>{start}");
    let page = wait::until(
        || exporter.get("/").text().replace("<span>", "").replace("</span>", ""),
        |page| page.contains(&opening),
    );
    let line = format!("{start}{}", page.split_once(&opening).unwrap().1.split_once('<').unwrap().0);
    run(with_plugin(plane, "sh").env("KUBECONFIG", &plane.kubeconfig).args(["-c", &line])).ok()
}

#[test]
fn a_recovery_with_proof_leaves_no_removal_and_no_ghost_and_a_bare_force_delete_leaves_both() {
    let (plane, _) = wedged();
    plane.make_unreachable("node-1");
    plane.node("node-2");
    let careless = plane.plant(Pod::new("careless").node("node-2").gpus(8), 600);
    let exporter = exporter(&plane, &["--cluster-name", CONTEXT]);
    stuck(&plane, "recover wedged --approve cordon").failed();
    assert_has(&paste(&plane, &exporter, "kubectl stuck recoveries"), &["node-1"]);
    recover(&plane, "--machine-off T-1").ok();
    plane.patch(&harness::objects::node_path("node-1"), json!({"metadata": {"annotations": null}}));

    plane.force_delete(&careless.path());
    plane.event(&careless, "FailedKillPod", KILL_CONTAINER);
    let left = || {
        let metrics = exporter.metrics();
        let recoveries = metrics.label_values("stuck_pod_recovery_started_timestamp_seconds", "node");
        let pods = |name| metrics.label_values(name, "pod");
        json!([recoveries, pods("stuck_pod_unconfirmed_removal_gpus"), pods("stuck_pod_ghost_gpus")])
    };
    wait::equal(left, json!([[], ["careless"], ["careless"]]));
    assert_has(&paste(&plane, &exporter, "kubectl stuck explain --node"), &["Nodes: node-2", "cwic node reboot"]);
}
