//! Other stuck objects, made by the real kube-controller-manager, in the plugin and the exporter.

mod blocks;
mod listing;
mod namespaces;
mod protection;
mod storage;

use harness::plane::Plane;
use harness::process::run;
use serde_json::{Value, json};

use super::{parse, stuck, with_plugin};

const AT_ONCE: &str = "--threshold 0 --object-threshold 0";
const HOLD: &str = "example.com/hold";

fn explain(plane: &Plane, target: &str) -> Value {
    parse(stuck(plane, &format!("explain {target} {AT_ONCE} -o json")).ok())
}

fn explain_text(plane: &Plane, target: &str) -> String {
    stuck(plane, &format!("explain {target} {AT_ONCE}")).ok()
}

/// Saves what `kubectl get -A` prints.
fn save(plane: &Plane, resources: &str) -> String {
    plane.write_file("saved.json", run(plane.tool("kubectl").args(["get", resources, "-A", "-o", "json"])).ok())
}

/// Saves what `kubectl stuck dump -A` prints.
fn record(plane: &Plane) -> String {
    plane.write_file("recorded.json", stuck(plane, "dump -A").ok())
}

/// The links of one type, at any depth.
fn links<'a>(tree: &'a Value, kind: &str) -> Vec<&'a Value> {
    let below = tree["children"].as_array().unwrap().iter().flat_map(|child| links(child, kind));
    (tree["type"] == kind).then_some(tree).into_iter().chain(below).collect()
}

fn step_ids(explanation: &Value) -> Vec<&str> {
    let steps = explanation["next_steps"].as_array().unwrap().iter();
    let mut ids: Vec<&str> = steps.map(|step| step["id"].as_str().unwrap()).collect();
    ids.dedup();
    ids
}

fn commands<'a>(explanation: &'a Value, id: &str) -> Vec<&'a str> {
    let steps = explanation["next_steps"].as_array().unwrap().iter().filter(|step| step["id"] == id);
    steps.flat_map(|step| step["commands"].as_array().unwrap()).map(|command| command.as_str().unwrap()).collect()
}

/// Whether a printed command succeeds in a real shell.
fn paste(plane: &Plane, command: &str) -> bool {
    run(with_plugin(plane, "sh").args(["-c", command])).code == Some(0)
}

/// Returns its path.
fn volume_claim(plane: &Plane, namespace: &str, name: &str, mode: &str) -> String {
    let claims = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims");
    let spec = json!({"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": name});
    plane.post(&claims, json!({"metadata": {"name": name}, "spec": spec}));
    format!("{claims}/{name}")
}

fn mounting(claim: &str) -> Value {
    json!({"spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]}})
}

/// Creates the claim `gpus` in `default`, allocated and reserved for `pod`, and returns its path.
fn device_claim(plane: &Plane, pod: &harness::objects::Pod) -> String {
    let claims = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
    let spec = json!({"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu"}}]}});
    let metadata = json!({"name": "gpus", "finalizers": ["resource.kubernetes.io/delete-protection"]});
    plane.post(claims, json!({"metadata": metadata, "spec": spec}));
    let device = json!({"request": "r", "driver": "gpu.nvidia.com", "pool": "node-1", "device": "gpu-0"});
    let consumer = json!({"resource": "pods", "name": pod.field("name"), "uid": pod.uid()});
    let status = json!({"allocation": {"devices": {"results": [device]}}, "reservedFor": [consumer]});
    plane.patch(&format!("{claims}/gpus/status"), json!({"status": status}));
    format!("{claims}/gpus")
}

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// Defines a namespaced kind that is stored in the first of `versions`, and waits until it is served.
fn define(plane: &Plane, kind: &str, group: &str, versions: &[&str]) {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        |name: &&str| json!({"name": name, "served": true, "storage": *name == versions[0], "schema": schema});
    let spec = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
        "versions": versions.iter().map(version).collect::<Vec<_>>(),
    });
    let annotations = json!({"api-approved.kubernetes.io": "unapproved, for a test"});
    let metadata = json!({"name": format!("{plural}.{group}"), "annotations": annotations});
    plane.post(DEFINITIONS, json!({"metadata": metadata, "spec": spec}));
    harness::wait::eventually(|| plane.exists(&format!("/apis/{group}/{}/{plural}", versions[0])));
}
