//! `list --kind`, `list --orphans` and the exporter, which must agree.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use harness::daemon::Daemon;
use harness::objects::{Pod, SECRET, node_path, read_only};
use harness::plane::Plane;
use harness::process::run;
use harness::proxy::{Fault, Proxy};
use harness::wait;
use serde_json::{Value, json};

use super::super::{assert_has, parse, plugin_as, stuck};
use super::storage::{ATTACHMENT, VOLUME, attached_volume};
use super::{AT_ONCE, HOLD, define, device_claim, mounting, save, volume_claim};
use crate::deployment::{as_deployed, helm_install};
use crate::{cluster, exporter, start_exporter};

/// Each as `kind namespace/name cause`, sorted.
fn lines(answer: &Value) -> Vec<String> {
    let line = |item: &Value| {
        let [kind, namespace, name, cause] =
            ["kind", "namespace", "name", "cause"].map(|key| item[key].as_str().unwrap_or(""));
        format!("{kind} {namespace}/{name} {cause}").trim().to_owned()
    };
    let mut lines: Vec<String> = answer["items"].as_array().into_iter().flatten().map(line).collect();
    lines.sort();
    lines
}

fn served(exporter: &Daemon) -> Vec<String> {
    lines(&parse(exporter.get("/api/v1/stuck-objects").text()))
}

/// With no controller, it stays for good.
fn delete_namespace(plane: &Plane, name: &str, condition: Option<&str>) {
    let path = format!("/api/v1/namespaces/{name}");
    plane.delete(&path);
    let conditions: Vec<Value> = condition.iter().map(|kind| json!({"type": kind, "status": "True"})).collect();
    plane.patch(&format!("{path}/status"), json!({"status": {"conditions": conditions}}));
}

const EVERYTHING: [&str; 9] = [
    "Namespace /busy pods_remaining",
    "Namespace /full content_remaining",
    "Namespace /undiscovered discovery_failed",
    "Node /node-1 pods_remaining",
    "PersistentVolume /data finalizer_pending",
    "PersistentVolumeClaim default/data pods_remaining",
    "PersistentVolumeClaim default/unused finalizer_pending",
    "ResourceClaim default/gpus pods_remaining",
    "VolumeAttachment /csi-1 detach_failed",
];

/// Returns the healthy pod that holds the claim `data`.
fn strand_everything(plane: &Plane) -> Pod {
    ["busy", "full", "undiscovered"].iter().for_each(|name| plane.namespace(name));
    plane.plant(Pod::new("wedged").namespace("busy"), 600);
    delete_namespace(plane, "busy", None);
    delete_namespace(plane, "full", Some("NamespaceContentRemaining"));
    delete_namespace(plane, "undiscovered", Some("NamespaceDeletionDiscoveryFailure"));
    let (claim, unused) = (attached_volume(plane), volume_claim(plane, "default", "unused", "ReadWriteOnce"));
    let user = plane.create(Pod::new("user").with(mounting("data")));
    let devices = device_claim(plane, &plane.plant(Pod::new("claimant"), 600));
    plane.patch(&node_path("node-1"), json!({"metadata": {"finalizers": [HOLD]}}));
    for path in [&claim, &unused, VOLUME, ATTACHMENT, &devices, &node_path("node-1")] {
        plane.delete(path);
    }
    user
}

#[test]
fn the_plugin_a_dump_and_the_exporter_with_the_charts_roles_agree_on_every_kind() {
    let plane = cluster();
    let kinds =
        ["namespaces", "nodes", "persistentvolumeclaims", "persistentvolumes", "volumeattachments", "resourceclaims"];
    helm_install(&plane, "all", json!({"kinds": kinds, "objectThreshold": "0s"}));
    let (kubeconfig, arguments) = as_deployed(&plane, "monitoring", "all-stuck-pod-exporter");
    let watching =
        Daemon::start(crate::EXPORTER, &kubeconfig, &arguments.iter().map(|word| &**word).collect::<Vec<_>>()).ready();
    wait::equal(|| watching.metrics().find("stuck_objects", &[]).len(), 6);
    let user = strand_everything(&plane);

    let list = |flags: &str| stuck(&plane, &format!("list --kind all -A {AT_ONCE} {flags}"));
    assert_eq!(lines(&parse(list("-o json").ok())), EVERYTHING);
    let file = save(&plane, "pods,nodes,ns,pvc,pv,volumeattachments,resourceclaims");
    assert_eq!(lines(&parse(list(&format!("-o json -f {file}")).ok())), EVERYTHING);
    assert_eq!(list("--exit-code").code, Some(3));
    assert_has(&list("-o name").ok(), &["namespace/busy\n", "volumeattachment.storage.k8s.io/csi-1\n"]);
    assert_has(&stuck(&plane, "list --kind NS,pv").stderr, &["No stuck objects"]);
    assert_has(&stuck(&plane, "list --kind NS,pv --all").ok(), &["STUCK", "undiscovered", "PersistentVolume "]);

    let too_young = stuck(&plane, "list --kind all --exit-code -o json");
    assert_eq!((too_young.code, parse(too_young.stdout)), (Some(3), json!({"items": [], "stuck_pods": 1})));
    assert_has(&too_young.stderr, &["1 stuck pod,", "only in the default namespace"]);
    assert_has(&stuck(&plane, "list --kind pvc -n typo").failed(), &["there is no namespace typo"]);
    assert_has(&stuck(&plane, &format!("list --kind pvc -n busy {AT_ONCE}")).stderr, &["itself stuck"]);

    let mut config = parse(std::fs::read_to_string(&plane.kubeconfig).unwrap());
    config["contexts"].as_array_mut().unwrap().push(json!({"name": "twin", "context": {"cluster": "c", "user": "u"}}));
    let kubeconfig = plane.write_file("two", config.to_string());
    let question = format!("list --kind all -A {AT_ONCE} -o json --context twin --context absent");
    let several = run(&mut plugin_as(&plane, kubeconfig.as_ref(), &question));
    let answer = parse(several.stdout);
    assert_eq!((several.code, lines(&answer).len(), &answer["stuck_pods"]), (Some(1), 18, &json!(4)));
    assert_eq!([0, 17].map(|index| answer["items"][index]["context"].clone()), ["loopback", "twin"]);
    assert_has(&several.stderr, &["error: context absent: "]);

    wait::equal(|| served(&watching), EVERYTHING);
    let metrics = watching.metrics();
    assert_eq!(metrics.find("stuck_object_overdue_seconds", &[]).len(), 9);
    assert_eq!(metrics.sum("stuck_objects", &[("kind", "Namespace")]), Some(3.));
    wait::equal(|| watching.metrics().label_values("stuck_object_stuck_pods", "name"), ["busy", "gpus", "node-1"]);
    assert_has(
        &watching.get("/").text(),
        &["Namespace undiscovered", "kubectl stuck explain persistentvolumeclaim/data -n default"],
    );

    let by_default = exporter(&plane, &["--object-threshold", "0", "--namespaces-denylist", "full"]);
    wait::equal(|| served(&by_default), [EVERYTHING[0], EVERYTHING[2], EVERYTHING[3]]);
    let scoped = exporter(&plane, &["--object-threshold", "0", "--kinds", "ns,no,pvc", "--namespaces", "busy,default"]);
    wait::equal(|| served(&scoped), [0, 3, 5, 6].map(|index| EVERYTHING[index]));
    let capped = exporter(&plane, &["--object-threshold", "0", "--kinds", "pv,ns", "--max-pods", "3"]);
    wait::equal(|| served(&capped), &EVERYTHING[..3]);
    assert_eq!(capped.metrics().value("stuck_pod_exporter_omitted_objects"), Some(1.));
    assert_eq!(served(&exporter(&plane, &[])), [""; 0], "nothing is ten minutes old");

    plane.force_delete(&user.path());
    plane.patch(VOLUME, json!({"metadata": {"finalizers": []}}));
    wait::until(
        || served(&watching),
        |seen| seen.len() == 8 && seen.contains(&"PersistentVolumeClaim default/data finalizer_pending".into()),
    );
}

#[test]
fn a_kind_that_cannot_be_read_is_never_taken_for_empty() {
    let plane = cluster();
    plane.namespace("ml");
    plane.plant(Pod::new("p").namespace("ml"), 600);
    delete_namespace(&plane, "ml", None);
    let kubeconfig = plane.kubeconfig_with_token(&plane.user("reader"));
    plane.grant("reader", None, read_only(&["pods", "namespaces", "nodes", "events", "jobs"]));

    let partly = start_exporter(&kubeconfig, &["--object-threshold", "0", "--kinds", "ns,pvc"]).ready();
    wait::equal(|| served(&partly), ["Namespace /ml pods_remaining"]);
    let answer = partly.get("/api/v1/stuck-objects").json();
    assert_eq!((&answer["synced"], &answer["unread_kinds"]), (&json!(false), &json!(["PersistentVolumeClaim"])));
    assert_eq!(partly.metrics().label_values("stuck_objects", "kind"), ["Namespace"]);
    wait::until(|| partly.process.log(), |log| log.contains("grant list and watch on persistentvolumeclaims"));
    let blind = start_exporter(&kubeconfig, &["--kinds", "pv"]).ready().get("/api/v1/stuck-objects");
    assert!(blind.status == 503 && !blind.text().contains("items"));

    let listed = run(&mut plugin_as(&plane, &kubeconfig, &format!("list --kind all -A {AT_ONCE}")));
    assert_has(&listed.failed(), &["pods_remaining", "cannot list persistentvolumes", "forbidden"]);

    let (quiet, hinted) =
        (stuck(&plane, "list -n ml -o name"), stuck(&plane, "list -n ml -o name --object-threshold 0"));
    assert_eq!((&quiet.stdout, quiet.code, &*quiet.stderr), (&hinted.stdout, hinted.code, ""));
    assert_has(&hinted.stderr, &["ml namespace is itself stuck", "explain namespace/ml"]);
}

#[test]
fn orphans_of_any_kind_are_found_from_their_metadata_alone() {
    let plane = cluster();
    define(&plane, "Widget", "example.com", &["v1"]);
    for namespace in ["gone", "kept"] {
        plane.namespace(namespace);
        plane.create(Pod::new("p").namespace(namespace));
        plane.post(
            &format!("/api/v1/namespaces/{namespace}/secrets"),
            json!({"metadata": {"name": "s"}, "stringData": {"k": SECRET}}),
        );
        let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}});
        plane.post(&format!("/apis/example.com/v1/namespaces/{namespace}/widgets"), widget);
    }
    assert_has(&stuck(&plane, "list --orphans").stderr, &["No orphans found."]);
    plane.force_finalize_namespace("gone");

    let (proxy, file) = (Proxy::start(&plane), save(&plane, "ns,pods,secrets,widgets"));
    for flags in ["-A", "-n gone", &format!("-f {file}")] {
        let found = run(&mut plugin_as(&plane, &proxy.kubeconfig, &format!("list --orphans -o json {flags}"))).ok();
        assert_eq!(lines(&parse(found)), ["Pod gone/p", "Secret gone/s", "Widget gone/w"], "{flags}");
    }
    let of_secrets = proxy.requests(|request| request.url.contains("/secrets") || request.url.contains("/configmaps"));
    assert!(
        !of_secrets.is_empty()
            && of_secrets.iter().all(|request| request.headers["accept"].contains("as=PartialObjectMetadataList"))
    );
    assert_eq!(stuck(&plane, "list --orphans --kind pods -o name").ok(), "pod/p\n");
    assert_has(&stuck(&plane, "explain ns/gone").failed(), &["--orphans"]);
}

#[test]
fn a_namespace_that_is_made_during_the_search_has_no_orphans() {
    let plane = cluster();
    for (namespace, flags) in [("new-1", "-A"), ("new-2", "-n new-2")] {
        let (proxy, is_made) = (Proxy::start(&plane), Arc::new(AtomicBool::new(false)));
        let is_released = is_made.clone();
        proxy.set(move |request| {
            if request.url.contains("/configmaps") {
                wait::eventually(|| is_released.load(Ordering::SeqCst));
            }
            Fault::None
        });
        let output = std::thread::scope(|scope| {
            let search = || run(&mut plugin_as(&plane, &proxy.kubeconfig, &format!("list --orphans {flags}")));
            let search = scope.spawn(search);
            wait::eventually(|| !proxy.requests(|request| request.url.contains("/configmaps")).is_empty());
            plane.namespace(namespace);
            plane.post(&format!("/api/v1/namespaces/{namespace}/configmaps"), json!({"metadata": {"name": "live"}}));
            is_made.store(true, Ordering::SeqCst);
            search.join().unwrap()
        });
        assert_has(&output.stderr, &["No orphans found."]);
    }
}
