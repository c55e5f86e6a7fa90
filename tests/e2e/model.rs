//! Thousands of seeded random changes and disconnects, after which the view must equal a fresh list.

use harness::objects::*;
use harness::proxy::{Fault, Proxy};
use harness::wait;
use serde_json::{Value, json};

use crate::{cluster, exporter, start_exporter};

/// Without the fields that a long-running exporter rightly remembers differently.
fn comparable(mut items: Vec<Value>) -> Vec<Value> {
    for item in &mut items {
        item["overdue_seconds"].take();
        item["deletion_timestamp"].take();
    }
    items.sort_by_key(|item| item["uid"].to_string());
    items
}

#[test]
fn the_view_equals_a_fresh_list_after_random_changes_and_disconnects() {
    let plane = cluster();
    plane.node("node-2");
    let proxy = Proxy::start(&plane);
    let survivor = start_exporter(&proxy.kubeconfig, &[]).ready();
    let mut random = fastrand::Rng::with_seed(5);

    for _round in 0..3 {
        for _ in 0..1000 {
            let node = ["node-1", "node-2", "gone"][random.usize(..3)];
            let pod = Pod::new(&format!("p{}", random.u32(..80))).node(node).gpus(random.u32(..9));
            let pod = if random.u8(..3) == 0 { pod.finalizers(&[KUEUE]) } else { pod };
            let (path, status_path) = (pod.path(), format!("{}/status", pod.path()));
            let states =
                [("Running", running()), ("Pending", json!({"waiting": {}})), ("Failed", terminated(1, "Error"))];
            let (phase, state) = random.choice(states).unwrap();
            // Many of these are refused, as a create of a name that exists. That is part of the randomness.
            match random.u8(..100) {
                0..28 => drop(plane.request("POST", "/api/v1/namespaces/default/pods", &pod.0)),
                28..52 => drop(plane.request("DELETE", &path, &json!({}))),
                52..62 => drop(plane.request("DELETE", &path, &json!({"gracePeriodSeconds": 0}))),
                62..68 => drop(plane.request("PATCH", &path, &json!({"metadata": {"finalizers": null}}))),
                68..92 => {
                    drop(plane.request("PATCH", &status_path, &json!({"status": pod.state(phase, state).0["status"]})))
                }
                92..96 => plane.set_ready("node-2", random.choice(["True", "False", "Unknown"]).unwrap()),
                96 => {
                    let fault =
                        if random.bool() { Fault::Status(410, "x: y") } else { Fault::Truncate(random.usize(..5000)) };
                    proxy.set(move |request| if request.is_watch() { fault.clone() } else { Fault::None });
                    proxy.cut();
                }
                97 => proxy.cut(),
                _ => proxy.heal(),
            }
        }
        proxy.heal();
        let listed = plane.get("/api/v1/pods")["items"].as_array().unwrap().clone();
        let terminating = listed.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_string());
        let mut uids: Vec<&str> = terminating.map(|pod| pod["metadata"]["uid"].as_str().unwrap()).collect();
        uids.sort_unstable();
        assert!(uids.len() > 10);

        let fresh = exporter(&plane, &[]);
        wait::equal(|| fresh.metrics().label_values("stuck_pod_info", "uid"), uids);
        wait::equal_within(60, || comparable(survivor.items()), comparable(fresh.items()));
    }
}
