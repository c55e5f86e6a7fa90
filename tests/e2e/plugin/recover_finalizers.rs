//! The finalizer steps of `recover`, and the pods for which it does nothing.

use harness::objects::*;
use harness::proxy::{Fault, Proxy};
use harness::wait;
use serde_json::json;

use super::recovering::recover_until;
use super::*;
use crate::cluster;

const EVERYTHING: &str = "--approve cordon,quiesce,delete,reboot,force-delete,remove-finalizer,uncordon --timeout 8s";

#[test]
fn a_rejecting_webhook_is_named_and_the_finalizer_goes_only_once_it_is_out_of_the_way() {
    let plane = cluster();
    stand_ins::install_working(&plane);
    let (pod, node) = (job_pod_behind_injector(&plane), plane.get(&node_path("node-1")));
    assert_has(
        &stuck(&plane, &format!("recover tracked {EVERYTHING}")).failed(),
        &["would be refused", "Webhooks that match: inject.example.com"],
    );

    plane.delete(&format!("{WEBHOOKS}/injector"));
    wait::until(
        || stuck(&plane, "recover tracked --timeout 1s").failed(),
        |output| output.contains("step remove-finalizer is not approved"),
    );
    stuck(&plane, "recover tracked --timeout 1s --approve remove-finalizer").ok();
    assert!(!plane.exists(&pod.path()));
    assert!(
        plane.get(&node_path("node-1")) == node && stand_ins::calls(&plane).is_empty(),
        "a finalizer is no reason to touch the node"
    );
}

#[test]
fn a_missing_namespace_must_be_recreated_first() {
    let plane = cluster();
    plane.namespace("gone");
    let pod = plane.plant(
        Pod::new("p").namespace("gone").grace(0).finalizers(&["example.com/a", "example.com/b"]).finished(),
        600,
    );
    plane.force_finalize_namespace("gone");
    assert_has(
        &stuck(&plane, &format!("recover p -n gone {EVERYTHING}")).failed(),
        &["create namespace gone", "timed out"],
    );

    let mut recovery = recover_until(&plane, "p -n gone --approve remove-finalizer --timeout 8s", "Waiting up to");
    plane.namespace("gone");
    assert!(recovery.exit_status().success() && !plane.exists(&pod.path()), "{}", recovery.log());
}

#[test]
fn the_last_finalizer_of_a_pod_that_may_be_running_needs_proof() {
    let plane = cluster();
    stand_ins::install_working(&plane);
    let pod = plane.plant(Pod::new("p").grace(0).finalizers(&[KUEUE]), 600);
    let refused =
        stuck(&plane, "recover p --approve cordon,delete,force-delete,remove-finalizer --timeout 1s").failed();
    assert!(refused.contains("step reboot is not approved") && plane.exists(&pod.path()));
    assert_has(&stuck(&plane, &format!("recover p {EVERYTHING}")).failed(), &["pass --rebooted"]);
    stuck(&plane, &format!("recover p {EVERYTHING} --rebooted OP-1")).ok();
    assert!(!plane.exists(&pod.path()));
}

#[test]
fn an_ordinary_deletion_never_removes_a_pod_that_may_be_running() {
    let plane = cluster();
    let pods = [Pod::new("marked-failed").state("Failed", running()), Pod::new("no-lock").grace(0)]
        .map(|pod| plane.plant(pod, 600));
    assert_has(
        &stuck(&plane, "recover marked-failed --approve cordon,delete --timeout 1s").failed(),
        &["step reboot is not approved"],
    );
    assert!(pods.iter().all(|pod| plane.exists(&pod.path())));
}

#[test]
fn stopped_pods_are_removed_and_those_whose_cause_points_elsewhere_are_left() {
    let plane = cluster();
    plane.plant(Pod::new("pulling").state("Pending", json!({"waiting": {}})), 600);
    plane.event(
        &plane.plant(Pod::new("sandbox").state("Running", terminated(0, "Completed")), 600),
        "FailedKillPod",
        KILL_SANDBOX,
    );
    plane.plant(Pod::new("terminal").grace(0).finished(), 600);
    plane.plant(Pod::new("unbound").node(""), 600);
    for (name, removed) in [("pulling", false), ("sandbox", false), ("terminal", true), ("unbound", true)] {
        let output = stuck(&plane, &format!("recover {name} {EVERYTHING}"));
        assert_eq!(
            (output.code == Some(0), plane.exists(&Pod::new(name).path())),
            (removed, !removed),
            "{name}: {output:?}"
        );
    }
    assert!(plane.get(&node_path("node-1"))["metadata"]["annotations"].is_null());
}

#[test]
fn the_finalizer_orphan_stays_while_the_pod_has_dependents_or_they_cannot_be_read() {
    let plane = cluster();
    let claim = super::recovering::owner_of_a_claim(&plane, "owner");
    let arguments = "recover owner --approve remove-finalizer --timeout 0.2s";
    assert_has(&stuck(&plane, arguments).failed(), &["orphan stays", "it owns PersistentVolumeClaim data"]);
    assert!(!stuck(&plane, "explain owner").ok().contains("/metadata/finalizers"));

    let proxy = Proxy::start(&plane);
    proxy.set(|request| if request.url.contains("volumeclaims") { Fault::Status(403, "x: y") } else { Fault::None });
    assert_has(&run(&mut plugin_as(&plane, &proxy.kubeconfig, arguments)).failed(), &["they cannot all be read"]);
    assert_eq!(plane.get(&Pod::new("owner").path())["metadata"]["finalizers"], json!(["orphan"]));

    plane.patch(&claim, json!({"metadata": {"ownerReferences": null}}));
    stuck(&plane, arguments).ok();
    assert!(!plane.exists(&Pod::new("owner").path()));
}
