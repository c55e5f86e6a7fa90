//! The exporter and the plugin judge the same ghosts alike.

use std::collections::BTreeMap;

use harness::objects::{KILL_CONTAINER, KILL_SANDBOX, ago, node_path};

use super::*;
use crate::{cluster, exporter};

const STATIC_UID: &str = "0123456789abcdef0123456789abcdef";

/// A pod that is not in the API, on a new node of the same name.
fn gone(plane: &Plane, name: &str) -> Pod {
    plane.node(name);
    Pod::new(name).node(name).with(json!({"metadata": {"uid": format!("uid-{name}")}}))
}

/// One event, for kills that failed so many minutes ago, the earliest first.
fn fail(plane: &Plane, pod: &Pod, message: &str, minutes: &[i64]) {
    let (first, last) = (ago(minutes[0] * 60), ago(minutes[minutes.len() - 1] * 60));
    let event =
        json!({"reason": "FailedKillPod", "firstTimestamp": first, "lastTimestamp": last, "count": minutes.len()});
    plane.patch(&plane.event(pod, "Killing", message), event);
}

fn become_ready(plane: &Plane, node: &str, minutes: i64) {
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": ago(minutes * 60)});
    plane.patch(&format!("{}/status", node_path(node)), json!({"status": {"conditions": [ready]}}));
}

#[test]
fn the_exporter_and_the_plugin_agree_on_ghosts() {
    let plane = cluster();
    let failed = |name: &str, minutes: &[i64]| fail(&plane, &gone(&plane, name), KILL_CONTAINER, minutes);
    failed("once-just-now", &[1]);
    failed("once-a-while-ago", &[12]);
    failed("once-long-ago", &[36]);
    failed("fast-retries", &[13, 9, 5]);
    failed("fast-retries-stopped", &[20, 16, 12]);
    failed("slow-retries", &[85, 55, 25]);
    failed("slow-retries-stopped", &[66, 36]);
    failed("in-the-future", &[-60]);
    failed("ready-before", &[2]);
    become_ready(&plane, "ready-before", 3);
    failed("ready-since", &[2]);
    become_ready(&plane, "ready-since", 1);

    let pod = gone(&plane, "slow-separate-events");
    [20, 50, -60].iter().for_each(|&minutes| fail(&plane, &pod, KILL_CONTAINER, &[minutes]));
    let pod = gone(&plane, "only-sandbox-left");
    fail(&plane, &pod, KILL_CONTAINER, &[5]);
    fail(&plane, &pod, KILL_SANDBOX, &[1]);
    let pod = gone(&plane, "static").with(json!({"metadata": {"uid": STATIC_UID}}));
    fail(&plane, &pod, KILL_CONTAINER, &[1]);
    let pod = gone(&plane, "mirrored");
    plane.create(Pod::new("mirrored").node("mirrored").mirror_of(pod.uid()));
    fail(&plane, &pod, KILL_CONTAINER, &[1]);
    plane.node("live");
    fail(&plane, &plane.create(Pod::new("live").node("live")), KILL_CONTAINER, &[1]);
    // The exporter looks pods up in the order of their UIDs, so it has judged all when it shows this one.
    failed("zz-replaced", &[1]);
    plane.create(Pod::new("zz-replaced").node("zz-replaced"));

    let is_confirmed = BTreeMap::from([
        ("fast-retries", true),
        ("fast-retries-stopped", false),
        ("once-a-while-ago", false),
        ("once-just-now", true),
        ("only-sandbox-left", true),
        ("ready-before", true),
        ("ready-since", false),
        ("slow-retries", true),
        ("slow-separate-events", true),
        ("zz-replaced", true),
    ]);
    let exporter = exporter(&plane, &[]);
    let served = || {
        let ghosts = exporter.get("/api/v1/stuck-pods").json()["ghosts"].take();
        let entry = |ghost: &Value| (ghost["node"].as_str().unwrap().to_owned(), ghost["confirmed"].clone());
        Value::from_iter(ghosts.as_array().unwrap().iter().map(entry))
    };
    wait::equal(served, json!(is_confirmed));
    let metrics = exporter.metrics();
    for (node, &confirmed) in &is_confirmed {
        assert_eq!(metrics.sum("stuck_pod_ghost_active", &[("node", node)]), Some(confirmed.into()), "{node}");
    }

    let would_reboot =
        |node: &str| stuck(&plane, &format!("recover --node {node} --dry-run")).ok().contains(". reboot:");
    for node in plane.get("/api/v1/nodes")["items"].as_array().unwrap() {
        let node = node["metadata"]["name"].as_str().unwrap();
        let needs_reboot = is_confirmed.get(node) == Some(&true) && node != "only-sandbox-left";
        assert_eq!(would_reboot(node), needs_reboot, "{node}");
        for command in ["recover --dry-run", "explain"].iter().filter(|_| !needs_reboot) {
            let Output { stdout, stderr, .. } = stuck(&plane, &format!("{command} --node {node}"));
            let is_named = (stdout + &stderr).contains(&format!("(UID uid-{node}), which has left the API"));
            assert_eq!(is_named, is_confirmed.contains_key(node), "{command} {node}");
        }
    }

    plane.set_boot_id("slow-retries", "boot-2");
    become_ready(&plane, "slow-retries", 0);
    wait::eventually(|| served()["slow-retries"] != true);
    assert!(!would_reboot("slow-retries"));
}

#[test]
fn list_and_explain_name_a_ghost_and_the_pods_that_share_its_node() {
    let plane = cluster();
    let ghost = gone(&plane, "haunted");
    plane.create(Pod::new("newcomer").node("haunted").gpus(8));
    assert_eq!(stuck(&plane, "list --exit-code").code, Some(0));
    fail(&plane, &ghost, KILL_CONTAINER, &[5, 1]);

    let listed = stuck(&plane, "list --exit-code -o json");
    let json = parse(listed.stdout);
    assert_eq!((listed.code, &json["items"], &json["ghosts"][0]["uid"]), (Some(3), &json!([]), &json!("uid-haunted")));
    assert_has(&on_terminal(&plane, "list", "").stdout, &["default/haunted", "MAY BE RUNNING"]);
    for elsewhere in ["--node node-1", "-n kube-system", "-l app=web"] {
        assert_eq!(stuck(&plane, &format!("list --exit-code {elsewhere}")).code, Some(0), "{elsewhere}");
    }

    for question in ["--node haunted -A", "haunted", "-A"] {
        let text = stuck(&plane, &format!("explain {question}")).ok();
        assert_has(&text, &["default/haunted (UID uid-haunted)", "default/newcomer", "8 GPUs"]);
        assert!(!text.contains("If the pod stays"), "{text}");
    }
    let saved = run(plane.tool("kubectl").args(["get", "pods,nodes,events", "-o", "json"])).ok();
    let listed = run(harness::process::command(PLUGIN).args(["list", "-f", &plane.write_file("saved.json", saved)]));
    assert_has(&listed.stderr, &["default/haunted", "is not in the files"]);
    plane.create(Pod::new("haunted"));
    assert_has(&stuck(&plane, "explain haunted").ok(), &["is not being deleted", "uid-haunted"]);
}
