//! What waits for a pod.

use harness::objects::{KUEUE, Pod, node_path};
use harness::plane::Plane;
use serde_json::{Value, json};

use super::super::assert_has;
use super::{HOLD, define, device_claim, explain, explain_text, mounting, record, save, volume_claim};
use crate::cluster;

/// Each as `kind/name`.
fn blocks(explanation: &Value) -> Vec<String> {
    let name = |one: &Value| format!("{}/{}", one["kind"].as_str().unwrap(), one["name"].as_str().unwrap());
    explanation["blocks"].as_array().unwrap().iter().map(name).collect()
}

fn stateful_set(plane: &Plane) -> String {
    let (labels, containers) = (json!({"app": "db"}), json!([{"name": "c", "image": "i"}]));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let set = json!({"metadata": {"name": "db"}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    plane.post("/apis/apps/v1/namespaces/default/statefulsets", set)["metadata"]["uid"].as_str().unwrap().into()
}

fn admitted_workload(plane: &Plane, name: &str, job_uid: &str, conditions: Value) {
    let workload = json!({
        "apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "Workload",
        "metadata": {"name": name, "labels": {"kueue.x-k8s.io/job-uid": job_uid}},
        "status": {"admission": {"clusterQueue": "h100"}, "conditions": conditions},
    });
    plane.post("/apis/kueue.x-k8s.io/v1beta1/namespaces/default/workloads", workload);
}

#[test]
fn a_pod_blocks_only_what_really_waits_for_it() {
    let plane = cluster();
    let set = stateful_set(&plane);
    volume_claim(&plane, "default", "disk", "ReadWriteOnce");
    volume_claim(&plane, "default", "shared", "ReadWriteMany");
    plane.delete(&volume_claim(&plane, "default", "deleted", "ReadWriteMany"));
    plane.plant(Pod::new("db-0").owner("StatefulSet", "db", &set).with(mounting("disk")), 600);
    for (name, node) in [("waiter", "node-2"), ("same-node", "node-1")] {
        plane.create(Pod::new(name).node(node).with(mounting("disk")).state("Pending", json!({"waiting": {}})));
    }
    plane.plant(Pod::new("unmounting").finished().with(mounting("disk")), 600);
    let released = json!({"spec": {"terminationGracePeriodSeconds": 0}});
    plane.plant(Pod::new("unmounted").finished().finalizers(&[HOLD]).with(mounting("disk")).with(released), 600);
    plane.plant(Pod::new("reader").with(mounting("shared")), 600);
    plane.plant(Pod::new("holder").with(mounting("deleted")), 600);
    let claimed = json!({"spec": {"resourceClaims": [{"name": "g", "resourceClaimName": "gpus"}]}});
    device_claim(&plane, &plane.plant(Pod::new("claimant").with(claimed), 600));

    define(&plane, "Workload", "kueue.x-k8s.io", &["v1beta1"]);
    let (patient, eager) = (plane.job("patient", &Pod::new("")), plane.job("eager", &Pod::new("")));
    plane.patch(
        "/apis/batch/v1/namespaces/default/jobs/eager",
        json!({"spec": {"podReplacementPolicy": "TerminatingOrFailed"}}),
    );
    plane.patch(
        "/apis/batch/v1/namespaces/default/jobs/patient",
        json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "q"}}}),
    );
    plane.plant(Pod::new("patient-a").owner("Job", "patient", &patient), 600);
    plane.plant(Pod::new("eager-a").owner("Job", "eager", &eager), 600);
    admitted_workload(&plane, "job-patient", &patient, json!([]));
    admitted_workload(&plane, "done", "none", json!([{"type": "Finished", "status": "True"}]));
    plane.plant(Pod::new("member").finalizers(&[KUEUE]).label("kueue.x-k8s.io/pod-group-name", "done"), 600);

    plane.node("leaving");
    plane.patch(&node_path("leaving"), json!({"metadata": {"finalizers": [HOLD]}}));
    plane.delete(&node_path("leaving"));
    plane.plant(Pod::new("last").node("leaving"), 600);

    let file = save(&plane, "pods,nodes,ns,jobs,statefulsets,pvc,resourceclaims,workloads");
    let recorded = record(&plane);
    for (pod, expected) in [
        ("db-0", &["StatefulSet/db", "PersistentVolumeClaim/disk"][..]),
        ("unmounting", &["PersistentVolumeClaim/disk"]),
        ("unmounted", &[]),
        ("reader", &[]),
        ("holder", &["PersistentVolumeClaim/deleted"]),
        ("claimant", &["ResourceClaim/gpus"]),
        ("patient-a", &["Job/patient", "Workload/job-patient"]),
        ("eager-a", &[]),
        ("member", &[]),
        ("last", &["Node/leaving"]),
    ] {
        for source in [String::new(), format!(" -f {file}"), format!(" -f {recorded}")] {
            assert_eq!(blocks(&explain(&plane, &format!("{pod}{source}"))), expected, "{pod}{source}");
        }
    }
    assert_eq!(explain(&plane, "db-0")["blocks"][1]["waiting_pods"], json!(["waiter"]));
    assert_has(&explain_text(&plane, "patient-a"), &["Job patient starts no replacement", "ClusterQueue h100"]);
}
