//! An upgrade from the release before, in the middle of a recovery.

use harness::daemon::Daemon;
use harness::objects::*;
use harness::plane::{CONTEXT, Plane};
use harness::process::{command, repository, run};
use harness::wait;
use serde_json::{Value, json};

use crate::{VERSION, dist};

const NAME: &str = "stuck-pod-exporter";

#[test]
fn a_recovery_that_the_last_release_began_is_finished_after_its_chart_is_upgraded() {
    let plane = Plane::start();
    plane.node("node-1");
    let pod = plane.plant(Pod::new("wedged").gpus(8).grace(30), 600);
    plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
    let operator = json!({"kind": "ServiceAccount", "namespace": "default", "name": "operator"});
    let values = json!({"threshold": "3m", "image": {"repository": "example.com/image"}, "pluginRoles": {"recoverers": [operator]}});
    let (values, kubeconfig) =
        (plane.write_file("values.json", values.to_string()), plane.kubeconfig_with_token(&plane.user("operator")));
    let helm =
        |arguments: &[&str], chart| run(plane.tool("helm").args(arguments).args(["-n", NAME, NAME]).arg(chart)).ok();
    let plugin = |program: &std::path::Path, arguments: &str| {
        let mut plugin = command(program);
        plugin
            .args(arguments.split(' '))
            .args(["--context", CONTEXT])
            .env("KUBECONFIG", &kubeconfig)
            .env("HOME", plane.path(""));
        run(&mut plugin)
    };
    let node = || plane.get(&node_path("node-1"));
    let note = || {
        serde_json::from_str::<Value>(node()["metadata"]["annotations"][RECOVERY_NOTE].as_str().unwrap_or("null"))
            .unwrap()
    };

    helm(&["install", "--create-namespace", "--values", &values], repository("target/previous/deploy/chart"));
    let begin = "recover wedged --approve cordon,delete --by-hand reboot --timeout 1s";
    let stopped = plugin(&repository("target/previous/bin/kubectl-stuck"), begin).failed();
    assert!(note()["version"] == 2 && note()["reboot_requested"].is_string(), "{}\n{stopped}", note());

    helm(&["upgrade", "--reset-then-reuse-values"], dist(&format!("{NAME}-{VERSION}.tgz")));
    let deployment = plane.get(&format!("/apis/apps/v1/namespaces/{NAME}/deployments/{NAME}"));
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], format!("example.com/image:{VERSION}"));
    let arguments = Vec::from_iter(container["args"].as_array().unwrap().iter().filter_map(Value::as_str));
    assert!(arguments.contains(&"--threshold=3m"));
    let account = plane.kubeconfig_with_token(&plane.token_of(NAME, NAME));
    let exporter = Daemon::start(env!("CARGO_BIN_EXE_stuck-pod-exporter"), &account, &arguments).ready();
    wait::eventually(|| exporter.metrics().value("stuck_pod_recovery_started_timestamp_seconds").is_some());

    run(command("sh")
        .current_dir(plane.path(""))
        .args(["-c", &format!("tar -xzf {}", dist("kubectl-stuck_*.tar.gz").display())]))
    .ok();
    plane.set_boot_id("node-1", "boot-2");
    plugin(&plane.path("kubectl-stuck"), "recover wedged --approve force-delete,uncordon --rebooted OP-1 --timeout 5s")
        .ok();
    assert!(!plane.exists(&pod.path()) && note().is_null() && node()["spec"] == json!({}), "{}", node());
    let metrics = wait::until(
        || exporter.metrics(),
        |metrics| metrics.value("stuck_pod_recovery_finished_timestamp_seconds").is_some(),
    );
    assert_eq!(metrics.value("stuck_pod_unconfirmed_removal_gpus"), None);
}
