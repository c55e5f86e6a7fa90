//! Which pods, nodes and Iris jobs a run of `recover` reaches.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use harness::objects::*;
use harness::proxy::{Fault, Proxy};

use super::recovering::*;
use super::*;

#[test]
fn a_neighbour_is_cleared_under_the_same_proof_and_brings_in_neither_its_gang_nor_its_job() {
    let plane = rack(2);
    plane.node("node-3");
    plane.namespace("another");
    [2, 3].into_iter().for_each(|index| drop(plane.plant(member("other", index), 600)));
    plane.plant(member("foreign", 1).namespace("another"), 600);

    let explained = parse(stuck(&plane, "explain train-1 -o json").ok());
    let pods = ["another/foreign-1", "default/other-2", "default/train-1", "default/train-2"];
    assert_eq!(explained["scope"], json!({"nodes": ["node-1", "node-2"], "pods": pods, "jobs": ["/user/train"]}));
    let plan = stuck(&plane, &format!("recover train-1 {EVERYTHING} --dry-run")).ok();
    assert_has(&plan, &["a taint: node-1, node-2\n", "attempts: /user/train\n", "default/other-2 is not selected"]);
    assert_has(&plan, &pods);

    stuck(&plane, &format!("recover train-1 {EVERYTHING}")).failed();
    assert_eq!(marked(&plane), ["node-1", "node-2"]);
    stuck(&plane, &format!("recover train-2 {EVERYTHING} {}", rebooted(1..=2))).ok();
    assert_eq!((remaining(&plane), marked(&plane).len()), (vec!["other-3".into()], 0));
    assert_eq!((iris_calls(&plane), reboots(&plane)), (vec!["job cancel /user/train".into()], 2));
}

#[test]
fn quiescing_by_hand_vouches_for_the_selected_job_only() {
    let plane = rack(1);
    plane.plant(member("other", 1), 600);
    stuck(&plane, "recover train-1 --approve cordon --by-hand quiesce").failed();
    let note = parse(plane.get(&node_path("node-1"))["metadata"]["annotations"][NOTE].as_str().unwrap().into());
    assert_eq!(note["quiesced"], json!(["/user/train/1:0"]));
}

#[test]
fn a_read_that_keeps_failing_stops_the_run_and_one_that_fails_once_changes_nothing() {
    let plane = rack(2);
    plane.event(&plane.plant(Pod::new("sandbox").node("node-2"), 600), "FailedKillPod", KILL_SANDBOX);
    let proxy = Proxy::start(&plane);
    let through_proxy = |arguments: &str| run(&mut plugin_as(&plane, &proxy.kubeconfig, arguments));
    for (part, pod) in [
        ("labelSelector=kueue", "train-1"),
        ("spec.nodeName", "train-1"),
        ("/events", "sandbox"),
        ("/nodes", "train-1"),
        ("/daemonsets", "train-1"),
    ] {
        let throttled =
            move |url: &str| if url.contains(part) { Fault::Status(429, "retry-after: 0") } else { Fault::None };
        proxy.set(move |request| throttled(&request.url));
        assert_has(&through_proxy(&format!("recover {pod} {EVERYTHING}")).failed(), &["HTTP 429"]);
        if part == "/daemonsets" {
            continue;
        }
        let explained = through_proxy(&format!("explain {pod}")).ok();
        assert!(
            explained.contains("until the rest can be read") && !explained.contains("cwic node reboot"),
            "{explained}"
        );

        let (whole, failed) = (parse(stuck(&plane, &format!("explain {pod} -o json")).ok()), AtomicBool::new(false));
        proxy.set(move |request| {
            if request.url.contains(part) && !failed.swap(true, Ordering::SeqCst) {
                throttled(&request.url)
            } else {
                Fault::None
            }
        });
        assert_eq!(parse(through_proxy(&format!("explain {pod} -o json")).ok())["scope"], whole["scope"]);
    }
    assert!(proxy.requests(|request| request.method != "GET").is_empty() && stand_ins::calls(&plane).is_empty());
}

#[test]
fn a_member_that_turns_out_to_need_a_repair_is_left_out_until_it_is_escalated() {
    let plane = rack(2);
    stuck(&plane, "recover train-1 --approve cordon").failed();
    plane.event(&Pod(plane.get(&member("train", 2).path())), "FailedKillPod", KILL_SANDBOX);
    let first = stuck(&plane, &format!("recover train-1 {EVERYTHING}")).failed();
    assert_has(&first, &["default/train-2 needs neither a reboot nor a force delete"]);
    stuck(&plane, &format!("recover train-1 {EVERYTHING} {}", rebooted([1]))).ok();
    assert_eq!((remaining(&plane), marked(&plane).len(), reboots(&plane)), (vec!["train-2".into()], 0, 1));

    assert_has(&stuck(&plane, &format!("recover train-2 {EVERYTHING}")).failed(), &["--escalate"]);
    stuck(&plane, &format!("recover train-2 {EVERYTHING} --escalate")).failed();
    stuck(&plane, &format!("recover train-2 {EVERYTHING} --rebooted OP-2")).ok();
    assert_eq!((remaining(&plane).len(), marked(&plane).len(), reboots(&plane)), (0, 0, 2));
}

#[test]
fn an_approval_in_advance_does_not_cover_a_node_that_comes_into_play_later() {
    let plane = Arc::new(rack(1));
    let pod = Pod::new("ended").grace(0).finalizers(&[KUEUE]).with(json!({"spec": {"restartPolicy": "Always"}}));
    let pod = plane.plant(pod.state("Running", terminated(1, "Error")), 600);
    let (proxy, cluster) = (Proxy::start(&plane), Arc::downgrade(&plane));
    proxy.set(move |request| {
        if request.url.contains("dryRun") {
            cluster.upgrade().unwrap().set_status(&pod.clone().state("Running", running()));
        }
        Fault::None
    });
    let output = run(&mut plugin_as(&plane, &proxy.kubeconfig, &format!("recover ended {EVERYTHING}"))).failed();
    assert_has(&output, &["step cordon is not approved for this, which the plan did not show"]);
    assert_eq!((remaining(&plane).len(), marked(&plane).len()), (2, 0));
}

#[test]
fn a_job_is_stopped_neither_on_a_neighbours_word_nor_skipped_with_a_node_that_is_left_out() {
    let plane = rack(2);
    plane.plant(Pod::new("neighbour").node("node-2"), 600);
    stuck(&plane, "recover train-1 --leave-out node-1 --approve cordon").failed();
    let by_neighbour = stuck(&plane, &format!("recover neighbour {EVERYTHING}")).failed();
    assert_has(&by_neighbour, &["job /user/train is not stopped, since the run that began this recovery selected it"]);
    assert!(stand_ins::calls(&plane).is_empty());

    let resume = parse(stuck(&plane, "recoveries -o json").ok())["items"][0]["resume"].clone();
    run(with_plugin(&plane, "sh").args(["-c", &format!("{} {EVERYTHING}", resume.as_str().unwrap())])).failed();
    assert_eq!((iris_calls(&plane), marked(&plane)), (vec!["job cancel /user/train".into()], vec!["node-2".into()]));
}
