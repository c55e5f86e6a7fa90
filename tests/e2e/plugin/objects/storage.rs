//! Claims, volumes, attachments and Nodes.

use harness::objects::{Pod, node_path};
use harness::plane::Plane;
use harness::wait;
use serde_json::{Value, json};

use super::super::{assert_has, stuck};
use super::{
    HOLD, commands, device_claim, explain, explain_text, links, mounting, paste, record, save, step_ids, volume_claim,
};
use crate::cluster;

pub const VOLUME: &str = "/api/v1/persistentvolumes/data";
pub const ATTACHMENT: &str = "/apis/storage.k8s.io/v1/volumeattachments/csi-1";

/// A bound volume that is attached to `node-1`, where it fails to detach. Returns the path of its claim.
pub fn attached_volume(plane: &Plane) -> String {
    let claim = volume_claim(plane, "default", "data", "ReadWriteOnce");
    let spec = json!({
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
        "csi": {"driver": "disk.example.com", "volumeHandle": "disk-1"},
        "claimRef": {"namespace": "default", "name": "data", "uid": plane.get(&claim)["metadata"]["uid"]},
    });
    plane.post("/api/v1/persistentvolumes", json!({"metadata": {"name": "data"}, "spec": spec}));
    plane.patch(&format!("{VOLUME}/status"), json!({"status": {"phase": "Bound"}}));
    let spec =
        json!({"attacher": "disk.example.com", "nodeName": "node-1", "source": {"persistentVolumeName": "data"}});
    let metadata = json!({"name": "csi-1", "finalizers": ["external-attacher/disk-example-com"]});
    plane.post("/apis/storage.k8s.io/v1/volumeattachments", json!({"metadata": metadata, "spec": spec}));
    plane.patch(
        &format!("{ATTACHMENT}/status"),
        json!({"status": {"attached": true, "detachError": {"message": "disk is busy"}}}),
    );
    claim
}

fn pods(explanation: &Value) -> Vec<&str> {
    let mut names: Vec<&str> =
        links(&explanation["tree"], "pod").iter().map(|pod| pod["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    names.dedup();
    names
}

#[test]
fn each_kind_is_followed_to_its_pods_and_loses_no_finalizer_while_they_remain() {
    let plane = cluster();
    let _controllers = plane.start_controller_manager("pvc-protection,pv-protection");
    let claim = attached_volume(&plane);
    let user = plane.create(Pod::new("user").with(mounting("data")));
    plane.create(Pod::new("unscheduled").with(mounting("data")).node(""));
    plane.create(Pod::new("logs").owner("DaemonSet", "logs", "daemon-set-uid"));
    let wedged = plane.plant(Pod::new("wedged"), 600);
    let devices = device_claim(&plane, &wedged);

    assert_has(&explain_text(&plane, "node/node-1"), &["is not being deleted", "Pod default/wedged on node-1: stuck"]);
    plane.patch(&node_path("node-1"), json!({"metadata": {"finalizers": [HOLD]}}));
    for path in [&claim, VOLUME, ATTACHMENT, &devices, &node_path("node-1")] {
        plane.delete(path);
    }

    let file = save(&plane, "pods,nodes,ns,pvc,pv,volumeattachments,resourceclaims");
    let recorded = record(&plane);
    for (target, cause, holders) in [
        ("pvc/data", "pods_remaining", &["user"][..]),
        ("pv/data", "finalizer_pending", &["user"]),
        ("volumeattachment/csi-1", "detach_failed", &["user"]),
        ("resourceclaim/gpus", "pods_remaining", &["wedged"]),
        ("node/node-1", "pods_remaining", &["user", "wedged"]),
    ] {
        for source in [String::new(), format!(" -f {file}"), format!(" -f {recorded}")] {
            let explanation = explain(&plane, &format!("{target}{source}"));
            assert_eq!((explanation["cause"].as_str().unwrap(), &pods(&explanation)[..]), (cause, holders), "{target}");
            assert!(!step_ids(&explanation).contains(&"remove-finalizer"), "{explanation:#}");
        }
    }
    assert_has(&explain_text(&plane, "no/node-1"), &[HOLD, "VolumeAttachment csi-1", "disk is busy"]);

    let only_claims = save(&plane, "pvc");
    let blind = explain(&plane, &format!("pvc/data -f {only_claims}"));
    assert_eq!((&blind["cause"], step_ids(&blind)), (&json!("pods_remaining"), vec!["keep-data", "see-more"]));

    plane.force_delete(&user.path());
    wait::eventually(|| !plane.exists(&claim));
    assert_has(&stuck(&plane, "explain pvc/data").failed(), &["there is no PersistentVolumeClaim data"]);
    let attachment = explain(&plane, "volumeattachments.storage.k8s.io/csi-1");
    assert_eq!(step_ids(&attachment), ["repair-detach", "repair-controller", "remove-finalizer"]);
    assert!(paste(&plane, commands(&attachment, "remove-finalizer")[0]));
    assert!(!plane.exists(ATTACHMENT));

    assert_eq!(step_ids(&explain(&plane, "pv/data")), ["repair-controller", "remove-finalizer"]);
    plane.create(Pod::new("outlived-its-claim").with(mounting("data")));
    let volume = explain(&plane, "pv/data");
    assert_eq!((pods(&volume), step_ids(&volume)), (vec!["outlived-its-claim"], vec!["stop-pod"]));
}
