//! What a recovery leaves for those who come after it.

use harness::objects::*;
use jiff::Timestamp;

use super::recovering::*;
use super::*;

#[test]
fn a_recovery_leaves_events_series_a_summary_and_a_warning_for_the_next() {
    let plane = rack(0);
    let pod = plane.plant(Pod::new("wedged").gpus(8).grace(30).iris("/user/job/0:3"), 5400);
    plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
    stuck(&plane, &format!("recover wedged {}", EVERYTHING.replace("8s", "4s"))).failed();
    stuck(&plane, "recover wedged --approve force-delete --rebooted OP-1").failed();
    let gone_by = Timestamp::now().as_second();
    wait::eventually(|| Timestamp::now().as_second() > gone_by + 1);
    let summary = recover(&plane, "").ok();
    assert_has(
        &summary,
        &[
            "Cause: container_kill_failed",
            "Workloads: IrisJob/user/job",
            "8 GPUs out of use, for 12.",
            "node-1 had boot-1, then boot-2",
        ],
    );
    let gone = Vec::from_iter(summary.lines().filter(|line| line.contains("Every pod is gone")));
    let time: Timestamp = gone[0].split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(gone.len() == 1 && time.as_second() <= gone_by, "{summary}");

    let described = run(plane.tool("kubectl").args(["describe", "node", "node-1"])).ok();
    let steps = ["Cordon", "Quiesce", "Delete", "Reboot", "ForceDelete", "LiftTaint", "Uncordon"];
    steps
        .iter()
        .for_each(|step| assert_eq!(described.matches(&format!("StuckPodRecovery{step} ")).count(), 1, "{described}"));

    let metrics = crate::exporter(&plane, &[]).metrics();
    let of_node = |name| metrics.sum(name, &[("node", "node-1")]).unwrap() as i64;
    let (finished, deadline) =
        (of_node("stuck_pod_recovery_finished_timestamp_seconds"), pod.field("deletionTimestamp"));
    assert!((gone_by..=Timestamp::now().as_second() + 1).contains(&finished));
    assert_eq!(
        of_node("stuck_pod_recovery_duration_seconds"),
        finished - deadline.parse::<Timestamp>().unwrap().as_second()
    );

    plane.plant(Pod::new("again").gpus(8), 600);
    let plan = || stuck(&plane, "recover again --dry-run").ok();
    assert_has(&plan(), &["node-1 was recovered 1 time in the last week", "by first-shift, for container_kill_failed"]);
    let key = "stuck-pod-exporter/history";
    let mut history = parse(plane.get(&node_path("node-1"))["metadata"]["annotations"][key].as_str().unwrap().into());
    history["recoveries"][0]["finished"] = ago(8 * 86400).into();
    plane.patch(&node_path("node-1"), json!({"metadata": {"annotations": {key: history.to_string()}}}));
    assert!(!plan().contains("was recovered"));
}

#[test]
fn an_operator_who_may_not_write_events_is_told_once_and_goes_on() {
    let plane = rack(0);
    plane.plant(Pod::new("wedged").gpus(8).grace(0), 600);
    let kubeconfig = plane.kubeconfig_with_token(&plane.user("earlier-role"));
    let rule = |resources, verbs| json!({"apiGroups": ["*"], "resources": resources, "verbs": verbs});
    plane.grant(
        "earlier-role",
        None,
        json!([rule(["*"], vec!["get", "list", "watch"]), rule(["nodes"], vec!["patch"])]),
    );
    wait::equal(|| run(&mut plugin_as(&plane, &kubeconfig, "list")).code, Some(0));
    let arguments = "recover wedged --approve cordon,reboot --by-hand reboot --timeout 0.2s";
    let output = run(&mut plugin_as(&plane, &kubeconfig, arguments)).failed();
    assert_eq!(output.matches("Cannot leave an Event").count(), 1, "{output}");
    assert_eq!(steps(&plane, "done"), ["cordon", "reboot"]);
}
