//! ResourceClaims, on a server that has them and on one that has not.

use harness::daemon::Daemon;
use harness::objects::*;
use harness::plane::Plane;
use harness::process::{command, run};
use harness::proxy::{Fault, Proxy};
use harness::wait;
use serde_json::{Value, json};

use crate::deployment::{as_deployed, helm_install};
use crate::{cluster, exporter, start_exporter};

const CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";

fn allocate(plane: &Plane, name: &str, driver: &str, count: u32) {
    let request = json!({"name": "r", "exactly": {"deviceClassName": driver, "count": count}});
    plane.post(CLAIMS, json!({"metadata": {"name": name}, "spec": {"devices": {"requests": [request]}}}));
    let device = |n| json!({"request": "r", "driver": driver, "pool": "node-1", "device": format!("d{n}")});
    let results: Vec<Value> = (0..count).map(device).collect();
    plane.patch(
        &format!("{CLAIMS}/{name}/status"),
        json!({"status": {"allocation": {"devices": {"results": results}}}}),
    );
}

/// The stuck pod `p`, with four GPUs and a channel by claim, beside a healthy pod with a claim.
fn claiming_cluster() -> Plane {
    let plane = cluster();
    allocate(&plane, "p-gpus", "gpu.nvidia.com", 4);
    allocate(&plane, "channel", "compute-domain.nvidia.com", 1);
    let claims =
        json!([{"name": "a", "resourceClaimTemplateName": "t"}, {"name": "b", "resourceClaimName": "channel"}]);
    let made = json!([{"name": "a", "resourceClaimName": "p-gpus"}]);
    plane.plant(
        Pod::new("p").with(json!({"spec": {"resourceClaims": claims}, "status": {"resourceClaimStatuses": made}})),
        600,
    );
    plane.create(
        Pod::new("healthy").with(json!({"spec": {"resourceClaims": [{"name": "a", "resourceClaimName": "in-use"}]}})),
    );
    plane
}

fn counts(exporter: &Daemon) -> [Option<f64>; 2] {
    let metrics = exporter.metrics();
    ["stuck_pod_gpus", "stuck_pod_unresolved_claims"].map(|name| metrics.value(name))
}

#[test]
fn the_claims_of_terminating_pods_are_counted_by_driver_with_the_charts_role() {
    let plane = claiming_cluster();
    helm_install(&plane, "stuck-pod-exporter", json!({}));
    let deployed = start_exporter(&as_deployed(&plane, "monitoring", "stuck-pod-exporter").0, &[]).ready();
    wait::equal(|| counts(&deployed), [Some(4.), Some(0.)]);

    let proxy = Proxy::start(&plane);
    let by_flag = start_exporter(&proxy.kubeconfig, &["--gpu-drivers", "*.nvidia.com"]).ready();
    wait::equal(|| counts(&by_flag), [Some(5.), Some(0.)]);
    assert_eq!(proxy.requests(|request| request.url.contains("resourceclaims")).len(), 2);

    let mut list = command(env!("CARGO_BIN_EXE_kubectl-stuck"));
    let list: Value =
        serde_json::from_str(&run(list.args(["list", "-o", "json", "--kubeconfig"]).arg(&plane.kubeconfig)).ok())
            .unwrap();
    assert_eq!([&list["items"][0]["gpus"], &list["items"][0]["unresolved_claims"]], [4, 0]);
}

#[test]
fn without_the_permission_claims_are_unresolved_until_it_is_granted() {
    let plane = claiming_cluster();
    let kubeconfig = plane.kubeconfig_with_token(&plane.user("old"));
    let mut rules = read_only(&["pods", "nodes", "events", "namespaces", "jobs"]);
    plane.grant("old", None, rules.clone());
    let exporter = start_exporter(&kubeconfig, &[]).ready();
    wait::eventually(|| exporter.process.log().contains("forbidden; grant get on resourceclaims"));
    assert_eq!(
        (counts(&exporter), exporter.synced(), exporter.source_up("resourceclaims")),
        ([Some(0.), Some(2.)], true, false)
    );

    rules
        .as_array_mut()
        .unwrap()
        .push(json!({"apiGroups": ["resource.k8s.io"], "resources": ["resourceclaims"], "verbs": ["get"]}));
    plane.grant("old", None, rules);
    wait::equal(|| (counts(&exporter), exporter.source_up("resourceclaims")), ([Some(4.), Some(0.)], true));
}

#[test]
fn a_version_that_is_not_served_is_passed_over_quietly() {
    let plane = claiming_cluster();
    let proxy = Proxy::start(&plane);
    proxy.set(|request| if request.url.starts_with(CLAIMS) { Fault::Status(404, "x: y") } else { Fault::None });
    let exporter = start_exporter(&proxy.kubeconfig, &[]).ready();
    wait::eventually(|| proxy.requests(|request| request.url.contains("/v1alpha3/")).len() >= 2);
    assert_eq!((counts(&exporter), exporter.source_up("resourceclaims")), ([Some(0.), Some(2.)], true));
}

#[test]
fn a_kubernetes_without_claims_is_never_asked_for_one() {
    let plane = Plane::start_with("kube-apiserver-oldest");
    plane.plant(Pod::new("p").gpus(8), 600);
    let exporter = exporter(&plane, &[]);
    assert_eq!(counts(&exporter), [Some(8.), Some(0.)]);
    wait::throughout(1, || {
        let seen = exporter.metrics().text + &exporter.process.log();
        assert!(!seen.contains("resourceclaims") && !seen.contains("WARN"), "{seen}");
    });
}
