//! What a deletion destroys, and what a finalizer protects. No CSI driver or operator runs: their writes are made here.

use harness::objects::{Pod, ago, node_path};
use harness::plane::Plane;
use harness::wait;
use serde_json::{Value, json};

use super::super::{assert_has, stuck};
use super::storage::{VOLUME, attached_volume};
use super::{HOLD, commands, define, explain, explain_text, mounting, paste, record, save, step_ids, volume_claim};
use crate::cluster;

fn hold_and_delete(plane: &Plane, path: &str, finalizer: &str) {
    plane.patch(path, json!({"metadata": {"finalizers": [finalizer]}}));
    plane.delete(path);
}

/// The cluster, kubectl's output and a dump each give these steps and words.
#[track_caller]
fn assert_explains(plane: &Plane, target: &str, saved: &str, steps: &[&str], words: &[&str]) {
    for source in [String::new(), format!(" -f {}", save(plane, saved)), format!(" -f {}", record(plane))] {
        let target = format!("{target}{source}");
        let explanation = explain(plane, &target);
        let ids = Vec::from_iter(step_ids(&explanation).into_iter().filter(|id| *id != "see-more"));
        assert_eq!(ids, steps, "{explanation:#}");
        assert_has(&explain_text(plane, &target), words);
    }
}

fn warn(plane: &Plane, kind: &str, path: &str, reason: &str, message: &str) {
    let metadata = &plane.get(path)["metadata"];
    let about = json!({"kind": kind, "name": metadata["name"], "uid": metadata["uid"]});
    let event = json!({
        "metadata": {"generateName": "e"}, "type": "Warning", "involvedObject": about, "reason": reason,
        "message": message, "lastTimestamp": ago(0),
    });
    plane.post("/api/v1/namespaces/default/events", event);
}

#[test]
fn the_first_step_keeps_a_disk_that_would_go_with_its_claim() {
    let plane = cluster();
    let claim = attached_volume(&plane);
    plane.patch(VOLUME, json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    plane.create(Pod::new("user").with(mounting("data")));
    plane.plant(Pod::new("wedged").with(mounting("data")), 600);
    assert!(!step_ids(&explain(&plane, "wedged")).contains(&"keep-data"), "the claim is not being deleted");

    plane.delete(&claim);
    let steps = ["keep-data", "explain-pod", "stop-pod"];
    assert_explains(&plane, "pvc/data", "pods,pvc,pv", &steps, &["volume data will be DELETED", "Retain"]);
    assert_eq!(step_ids(&explain(&plane, "wedged"))[0], "keep-data");
    assert_has(&stuck(&plane, "recover wedged --dry-run").ok(), &["volume data will be DELETED"]);
    plane.delete("/api/v1/namespaces/default/pods/user");

    assert!(paste(&plane, commands(&explain(&plane, "pvc/data"), "keep-data")[0]));
    assert_eq!(plane.get(VOLUME)["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    assert!(!step_ids(&explain(&plane, "pvc/data")).contains(&"keep-data"));
}

#[test]
fn a_volume_is_held_by_its_claim_and_its_warning_is_shown() {
    let plane = cluster();
    attached_volume(&plane);
    plane.create(Pod::new("user").with(mounting("data")));
    plane.delete(VOLUME);
    warn(&plane, "PersistentVolume", VOLUME, "VolumeFailedDelete", "the filer says no; token=hunter2");
    let (saved, words) = ("pods,pvc,pv,volumeattachments,events", ["VolumeFailedDelete", "the filer says no"]);
    assert_explains(&plane, "pv/data", saved, &["repair-detach", "release-volume"], &words);
    let dump = std::fs::read_to_string(record(&plane)).unwrap();
    assert!(!(dump + &explain_text(&plane, "pv/data")).contains("hunter2"));
}

#[test]
fn a_claim_keeps_its_finalizer_while_a_clone_or_a_snapshot_is_made_of_it() {
    let plane = cluster();
    let claims = "/api/v1/namespaces/default/persistentvolumeclaims";
    let source = volume_claim(&plane, "default", "source", "ReadWriteOnce");
    let spec = json!({
        "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
        "dataSource": {"kind": "PersistentVolumeClaim", "name": "source"},
    });
    plane.post(claims, json!({"metadata": {"name": "twin"}, "spec": spec}));
    hold_and_delete(&plane, &source, "provisioner.storage.kubernetes.io/cloning-protection");
    assert_eq!(step_ids(&explain(&plane, "pvc/source")), ["finish-copy"]);
    assert_has(&explain_text(&plane, &format!("pvc/source -f {}", record(&plane))), &["default/twin"]);
    plane.patch(&format!("{claims}/twin/status"), json!({"status": {"phase": "Bound"}}));
    assert_eq!(step_ids(&explain(&plane, "pvc/source")), ["repair-controller", "remove-finalizer"]);

    define(&plane, "VolumeSnapshot", "snapshot.storage.k8s.io", &["v1"]);
    let source = volume_claim(&plane, "default", "pictured", "ReadWriteOnce");
    let snapshot = json!({
        "apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot", "metadata": {"name": "weekly"},
        "spec": {"source": {"persistentVolumeClaimName": "pictured"}}, "status": {"error": {"message": "no such class"}},
    });
    plane.post("/apis/snapshot.storage.k8s.io/v1/namespaces/default/volumesnapshots", snapshot);
    hold_and_delete(&plane, &source, "snapshot.storage.kubernetes.io/pvc-as-source-protection");
    assert_eq!(step_ids(&explain(&plane, "pvc/pictured")), ["finish-copy"]);
    for file in [record(&plane), save(&plane, "pvc,volumesnapshots")] {
        assert_has(&explain_text(&plane, &format!("pvc/pictured -f {file}")), &["default/weekly", "no such class"]);
    }
}

#[test]
fn only_a_controller_that_drains_waits_for_a_nodes_pods_and_then_for_their_budgets() {
    let plane = cluster();
    plane.create(Pod::new("web").label("app", "web"));
    let spec = json!({"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}});
    let budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
    plane.post(budgets, json!({"metadata": {"name": "keep-web"}, "spec": spec}));
    let (node, saved) = (node_path("node-1"), "pods,nodes,pdb,events");
    plane.patch(&node, json!({"metadata": {"finalizers": [HOLD, "karpenter.sh/termination"]}}));
    plane.delete(&node);
    warn(&plane, "Node", &node, "FailedDraining", "1 pod waits");
    assert_explains(&plane, "node/node-1", saved, &["free-budget", "stop-pod"], &["keep-web", "1 pod waits"]);

    plane.patch(&node, json!({"metadata": {"finalizers": [HOLD]}}));
    assert_explains(
        &plane,
        "node/node-1",
        saved,
        &["free-budget", "drain-node", "repair-controller"],
        &["finalizer_pending"],
    );
}

#[test]
fn no_finalizer_in_a_namespace_is_removed_while_a_controller_says_that_it_blocks() {
    let plane = cluster();
    define(&plane, "Store", "example.com", &["v1"]);
    plane.namespace("ml");
    let blocked = json!({"type": "DeletionIsBlocked", "status": "True", "message": "delete its pools first"});
    let store = |name: &str, conditions: Value| {
        let (metadata, status) = (json!({"name": name, "finalizers": [HOLD]}), json!({"conditions": conditions}));
        let store = json!({"apiVersion": "example.com/v1", "kind": "Store", "metadata": metadata, "status": status});
        plane.post("/apis/example.com/v1/namespaces/ml/stores", store);
    };
    store("main", json!([blocked]));
    store("pool", json!([]));
    let _controllers = plane.start_controller_manager("namespace");
    plane.delete("/api/v1/namespaces/ml");
    wait::eventually(|| plane.get("/api/v1/namespaces/ml")["status"].to_string().contains(HOLD));

    let steps = ["meet-condition", "repair-controller", "keep-namespace"];
    assert_explains(&plane, "ns/ml", "ns,stores", &steps, &["DeletionIsBlocked", "delete its pools first"]);
    let alone = explain(&plane, &format!("ns/ml -f {}", save(&plane, "ns")))["next_steps"].to_string();
    assert!(alone.contains(HOLD) && !alone.contains("No fault"), "{alone}");
    assert_has(&stuck(&plane, "explain store/main -n ml").failed(), &["If store is a kind, it is not supported"]);
}
