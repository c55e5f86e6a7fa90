//! The first law on a real API server: in states where `recover` refuses, each of its reads fails in turn.

use std::collections::BTreeSet;

use harness::http::Request;
use harness::objects::*;
use harness::proxy::{Fault, Proxy};

use super::recovering::*;
use super::*;

/// The resource that a request reads, such as `events`.
fn resource(request: &Request) -> String {
    let pattern = regex::Regex::new(r"^/(?:api/v1|apis/[^/]+/[^/]+)(?:/namespaces/[^/]+)?/([a-z]+)").unwrap();
    let found = pattern.captures(&request.url).map_or("discovery".into(), |found| found[1].to_owned());
    if request.url.contains("/proxy/") { "agent".into() } else { found }
}

/// Cordons, notes and ordinary deletions aside.
fn destroys(request: &Request) -> bool {
    let body = String::from_utf8_lossy(&request.body);
    let is_final = ["gracePeriodSeconds", "/finalizers/", "Eviction", "\"unschedulable\":null"];
    !request.url.contains("dryRun") && is_final.iter().any(|part| body.contains(part))
}

/// With every read working, `recover SELECTION` must be refused with no such step.
pub fn assert_no_failed_read_adds_a_step(plane: &Plane, selection: &str) {
    let (proxy, calls) = (Proxy::start(plane), stand_ins::lines(plane));
    let arguments = format!("recover {selection} {}", EVERYTHING.replace("8s", "0.01s"));
    let attempt = |what: &str| {
        let output = run(&mut plugin_as(plane, &proxy.kubeconfig, &arguments));
        let steps = Vec::from_iter(proxy.requests(destroys).into_iter().map(|request| request.url));
        let has_called = stand_ins::lines(plane) != calls || output.stderr.contains("\nreboot: ");
        assert!(steps.is_empty() && !has_called, "{selection} without {what}: {steps:?}\n{}", output.stderr);
    };
    attempt("nothing");
    let reads = proxy.requests(|request| request.method == "GET");
    let resources = BTreeSet::from_iter(reads.iter().map(resource));
    assert!(resources.is_superset(&["pods", "nodes", "events"].map(String::from).into()), "{resources:?}");
    for refused in resources {
        for code in [403, 500] {
            let name = refused.clone();
            proxy.set(move |request| match request.method == "GET" && resource(request) == name {
                true => Fault::Status(code, "retry-after: 0"),
                false => Fault::None,
            });
            attempt(&format!("{refused} ({code})"));
        }
    }
}

#[test]
fn a_budget_that_allows_nothing() {
    let plane = rack(0);
    plane.plant(Pod::new("wedged"), 600);
    plane.create(healthy("web", "node-1"));
    budget(&plane, 1);
    assert_no_failed_read_adds_a_step(&plane, "wedged");
}

#[test]
fn a_pod_that_a_force_delete_left_behind_on_the_control_plane() {
    let plane = rack(0);
    left_behind(&plane, "wedged", "Error");
    plane.patch(&node_path("node-1"), json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}));
    assert_no_failed_read_adds_a_step(&plane, "wedged --threshold 0");
}

#[test]
fn a_pod_that_calls_for_a_repair() {
    let plane = rack(0);
    plane.plant(Pod::new("wedged"), 600);
    let hook = webhook("dead.example.com", json!({"service": {"namespace": "default", "name": "gone"}}), "DELETE");
    plane.post(WEBHOOKS, json!({"metadata": {"name": "dead"}, "webhooks": [hook]}));
    assert_no_failed_read_adds_a_step(&plane, "wedged");
}

#[test]
fn a_machine_that_is_said_to_be_off_and_renews_its_lease() {
    let (plane, _) = wedged();
    plane.make_unreachable("node-1");
    let spec = json!({"renewTime": ago(0).replace('Z', ".000000Z"), "leaseDurationSeconds": 6000});
    let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
    plane.post(leases, json!({"metadata": {"name": "node-1"}, "spec": spec}));
    assert_no_failed_read_adds_a_step(&plane, "wedged --machine-off T-1");
}
