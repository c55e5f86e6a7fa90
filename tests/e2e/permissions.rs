//! RBAC and credentials.

use harness::objects::*;
use harness::proxy::Proxy;
use harness::wait;
use serde_json::json;

use crate::{cluster, start_exporter};

const SOURCES: [&str; 5] = ["pods", "nodes", "events", "namespaces", "jobs"];

#[test]
fn each_resource_can_be_revoked_and_restored() {
    let plane = cluster();
    plane.namespace("finalized");
    plane.plant(Pod::new("a").node("gone"), 600);
    plane.plant(Pod::new("b").namespace("finalized"), 600);
    plane.force_finalize_namespace("finalized");
    let proxy = Proxy::start(&plane);
    let kubeconfig = plane.kubeconfig_for(&proxy.url, json!({"token": plane.user("reader")}));
    plane.grant("reader", None, read_only(&SOURCES));
    let exporter = start_exporter(&kubeconfig, &[]).ready();
    let state = || {
        (SOURCES.map(|source| exporter.source_up(source)), ["a", "b"].map(|pod| exporter.item(pod)["cause"].clone()))
    };

    for revoked in SOURCES {
        let kept: Vec<&str> = SOURCES.into_iter().filter(|source| *source != revoked).collect();
        plane.grant("reader", None, read_only(&kept));
        // An open watch keeps its permission until it ends, at most 25 s later.
        if revoked != "pods" {
            proxy.cut();
        }
        let unless = |source: &str, cause| if revoked == source { "containers_running" } else { cause };
        let causes = [unless("nodes", "node_missing"), unless("namespaces", "namespace_missing")];
        wait::until(state, |(up, seen)| *up == SOURCES.map(|source| source != revoked) && *seen == causes);
        assert_eq!(exporter.synced(), revoked != "pods");
        wait::eventually(|| exporter.process.log().contains(&format!("cannot read {revoked}: forbidden; grant")));
    }
    plane.grant("reader", None, read_only(&SOURCES));
    wait::within(60, state, |(up, causes)| *up == [true; 5] && *causes == ["node_missing", "namespace_missing"]);
}

#[test]
fn a_forbidden_list_is_not_zero_stuck_pods() {
    let plane = cluster();
    let exporter = start_exporter(&plane.kubeconfig_with_token(&plane.user("nobody")), &[]);
    wait::eventually(|| exporter.process.log().matches("forbidden").count() == SOURCES.len());
    assert_eq!(
        (exporter.metrics().value("stuck_pods"), exporter.synced(), exporter.get("/readyz").status),
        (None, false, 503)
    );
}

#[test]
fn namespaced_roles_suffice_and_a_forbidden_namespace_hides_no_other() {
    let plane = cluster();
    for name in ["open", "closed", "unwatched"] {
        plane.namespace(name);
        plane.plant(Pod::new(name).namespace(name), 600);
    }
    let kubeconfig = plane.kubeconfig_with_token(&plane.user("reader"));
    plane.grant("reader", Some("open"), read_only(&["pods", "events", "jobs"]));
    let exporter = start_exporter(&kubeconfig, &["--namespaces", "open, closed"]).ready();
    let metrics = exporter.metrics();
    let synced = |name| metrics.sum("stuck_pod_exporter_namespace_synced", &[("namespace", name)]);
    assert_eq!(exporter.pods(), ["open"]);
    assert_eq!((synced("open"), synced("closed"), exporter.synced()), (Some(1.0), Some(0.0), false));
    assert_eq!(metrics.label_values("stuck_pods", "classification"), ["node_cleanup"], "a zero could be false");
    assert!(exporter.get("/").text().contains("Partly blind"));

    plane.grant("reader", Some("closed"), read_only(&["pods", "events", "jobs"]));
    wait::equal_within(60, || exporter.synced(), true);
    assert_eq!(exporter.pods(), ["closed", "open"]);
    assert_eq!(exporter.item("open")["node_state"], "unknown");
}

#[test]
fn a_rotated_token_file_is_picked_up() {
    let plane = cluster();
    let file = plane.write_file("token", plane.user("old") + "\n");
    plane.grant("old", None, read_only(&SOURCES));
    let exporter = start_exporter(&plane.kubeconfig_for(&plane.url, json!({"tokenFile": file})), &[]).ready();
    plane.delete("/api/v1/namespaces/default/serviceaccounts/old");
    wait::eventually(|| !exporter.synced());

    plane.write_file("token", plane.user("new") + "\r\n");
    plane.grant("new", None, read_only(&SOURCES));
    plane.plant(Pod::new("p"), 600);
    wait::within(60, || (exporter.synced(), exporter.pods()), |(synced, pods)| *synced && *pods == ["p"]);
}

#[test]
fn a_mistyped_namespace_shows() {
    let plane = cluster();
    let exporter = crate::exporter(&plane, &["--namespaces", "default,defualt"]);
    wait::equal(|| exporter.metrics().label_values("stuck_pod_exporter_namespace_missing", "namespace"), ["defualt"]);
    assert!(
        exporter.process.log().contains("\"defualt\" does not exist") && exporter.get("/").text().contains("defualt")
    );
}
