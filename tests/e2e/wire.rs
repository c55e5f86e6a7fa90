//! Protobuf and JSON, as the real API server writes them.

use harness::cases;
use harness::daemon::Daemon;
use harness::objects::*;
use harness::plane::Plane;
use harness::proxy::{Fault, Proxy};
use harness::wait;
use serde_json::{Value, json};

use crate::causes::assert_verdicts;
use crate::start_exporter;

#[test]
fn a_proxy_that_refuses_protobuf_changes_nothing() {
    let plane = Plane::start();
    let proxy = Proxy::start(&plane);
    proxy.set(
        |request| if request.headers["accept"].contains("protobuf") { Fault::Status(406, "x: y") } else { Fault::None },
    );
    let watching = start_exporter(&proxy.kubeconfig, &[]).ready();
    let expected = cases::strand_all(&plane);
    let listing = start_exporter(&proxy.kubeconfig, &[]).ready();
    assert_verdicts(|| watching.items(), &expected);
    assert_verdicts(|| listing.items(), &expected);
}

#[test]
fn the_first_list_is_protobuf_from_the_watch_cache() {
    let plane = Plane::start();
    let proxy = Proxy::start(&plane);
    let exporter = start_exporter(&proxy.kubeconfig, &[]).ready();
    plane.plant(Pod::new("p"), 600);
    wait::equal(|| exporter.pods(), ["p"]);
    let list = &proxy.requests(|request| request.is_pod_list())[0];
    assert!(list.url.contains("resourceVersion=0") && !list.url.contains("limit"), "{}", list.url);
    let answer = plane.send("GET", &list.url, &[("accept", &list.headers["accept"])], &[]);
    assert_eq!(answer.headers["content-type"], "application/vnd.kubernetes.protobuf");
}

fn random_pod(random: &mut fastrand::Rng, name: &str) -> Pod {
    let mut pick = |choices: Value| choices[random.usize(..choices.as_array().unwrap().len())].clone();
    let mut container = |name: &str, policies: Value| {
        let gpus =
            json!({"nvidia.com/gpu": pick(json!(["0", "1", "8", "1k"])), "amd.com/gpu": pick(json!(["0", "2"]))});
        let id = pick(
            json!([{"value": "/u/a \"b\"/1:2"}, {"value": "/ü/j/0"}, {}, {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]),
        );
        let mut variable = json!({"name": "IRIS_TASK_ID"});
        merge(&mut variable, id);
        json!({"name": name, "image": "i", "env": [variable], "resources": {"limits": gpus}, "restartPolicy": pick(policies)})
    };
    let (task, side) = (container("task", json!([null])), container("side", json!([null])));
    let inits = [container("first", json!([null, "Always"])), container("second", json!([null, "Always"]))];
    let states = json!([terminated(0, "Completed"), terminated(-1, "Error"), terminated(137, "ContainerStatusUnknown"), {"waiting": {}}, running()]);
    let mut status = |name: &str| container_status(name, pick(states.clone()));
    let (regular, init, ephemeral) = ([status("task"), status("side")], [status("first")], [status("debug")]);
    let condition = pick(json!(["Ready", "KueueFailureRecovery", "DisruptionTarget"]));
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "uid", "controller": true});
    Pod::new(name).with(json!({
        "metadata": {
            "finalizers": pick(json!([[], [], [KUEUE], ["orphan"], [KUEUE, "a.example/b"]])),
            "labels": {"team": pick(json!(["", "a"]))},
            "ownerReferences": pick(json!([[], [{"apiVersion": "v1", "kind": "Node", "name": "n", "uid": "n"}, owner]])),
        },
        "spec": {
            "nodeName": pick(json!(["", "node-1", "node-1", "unreachable", "gone"])),
            "restartPolicy": pick(json!(["Never", "Always", "OnFailure"])),
            "terminationGracePeriodSeconds": pick(json!([0, 30])),
            "priorityClassName": pick(json!(["", "system-node-critical"])),
            "containers": [task, side], "initContainers": inits,
        },
        "status": {
            "phase": pick(json!(["Pending", "Running", "Succeeded", "Failed", "Unknown"])),
            "reason": pick(json!(["", "Evicted"])),
            "conditions": [{"type": condition, "status": "True", "reason": pick(json!(["", "DeletionByPodGC"]))}],
            "containerStatuses": regular, "initContainerStatuses": init, "ephemeralContainerStatuses": pick(json!([[], [], ephemeral])),
        },
    }))
}

#[test]
fn both_decoders_give_the_same_facts_for_random_pods() {
    let plane = crate::cluster();
    plane.node("unreachable");
    plane.make_unreachable("unreachable");
    let proxy = Proxy::start(&plane);
    proxy.set(|_| Fault::Replace("\0", "\0"));
    let start = |kubeconfig| start_exporter(kubeconfig, &["--pod-labels", "team"]).ready();
    let watching = [start(&plane.kubeconfig), start(&proxy.kubeconfig)];
    let mut random = fastrand::Rng::with_seed(6);
    (0..300).for_each(|number| drop(plane.plant(random_pod(&mut random, &format!("p{number}")), 600 + number)));

    let facts = |exporter: &Daemon| {
        let mut items = exporter.items();
        items.iter_mut().for_each(|item| drop(item["overdue_seconds"].take()));
        (items, exporter.metrics().label_values("stuck_pod_info", "label_team"))
    };
    let reference = wait::until(|| facts(&watching[0]), |(items, _)| items.len() == 300);
    let causes: std::collections::HashSet<_> = reference.0.iter().map(|item| item["cause"].to_string()).collect();
    assert!(causes.len() >= 7, "{causes:?}");
    for other in [&watching[1], &start(&plane.kubeconfig), &start(&proxy.kubeconfig)] {
        wait::equal_within(10, || facts(other), reference.clone());
    }
}
