//! From a real stuck pod, through Prometheus and Alertmanager, to a webhook.

use std::sync::{Arc, Mutex};

use harness::daemon::Daemon;
use harness::objects::*;
use harness::plane::Plane;
use harness::process::{Process, command, free_port, repository, run};
use harness::prometheus::Prometheus;
use harness::{http, wait};
use serde_json::{Value, json};

const ROUTE: &str = "deploy/prometheus/alertmanager.yaml";

fn shipped(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

/// Runs the example route, with a webhook as the pager. Returns its address and the alerts that the pager got.
fn alertmanager(directory: &std::path::Path) -> (Process, String, Arc<Mutex<Vec<Value>>>) {
    let pages = Arc::new(Mutex::new(Vec::new()));
    let received = pages.clone();
    let webhook = http::serve_json(None, move |message| {
        received.lock().unwrap().extend(message["alerts"].as_array().unwrap().clone());
        json!({})
    });
    let config = shipped(ROUTE)
        .replace("- name: pager", &format!("- name: pager\n    webhook_configs: [{{url: '{webhook}'}}]"))
        .replace("route:\n", "route:\n  group_wait: 1s\n  group_interval: 1s\n");
    std::fs::write(directory.join("alertmanager.yml"), config).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let flags = [
        "--config.file=alertmanager.yml",
        "--storage.path=data",
        "--cluster.listen-address=",
        "--web.listen-address",
        &address,
    ];
    let mut process = Process::start(command("prometheus-alertmanager").current_dir(directory).args(flags));
    process.wait_until(60, || http::get(&format!("http://{address}/-/ready")).status == 200);
    (process, address, pages)
}

#[test]
fn a_wedged_kueue_gpu_pod_pages_once_through_a_restart_and_resolves_when_it_goes() {
    let plane = Plane::start();
    plane.node("node-1");
    let (_alertmanager, address, pages) = alertmanager(&plane.path(""));
    let start = || Daemon::start(crate::EXPORTER, &plane.kubeconfig, &["--threshold", "1s"]).ready();
    let (mut first, mut second) = (start(), start());
    // Only the waits are shortened.
    let rules = shipped("deploy/prometheus/rules.yaml")
        .replace("interval: 30s", "interval: 1s")
        .replacen("for: 5m", "for: 3s", 1);
    let config = json!({
        "rule_files": [plane.write_file("rules.yaml", rules)],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]},
    });
    let prometheus = Prometheus::start_with("prometheus", &[&first, &second], config);
    let statuses = || pages.lock().unwrap().iter().map(|alert| alert["status"].clone()).collect::<Vec<_>>();

    let pod = plane.strand(Pod::new("wedged").gpus(8).iris("/user/job/0:3").finalizers(&[KUEUE]));
    wait::equal(statuses, ["firing"]);
    let page = pages.lock().unwrap()[0].clone();
    assert_eq!(page["labels"], json!({"alertname": "StuckGpuPod", "node": "node-1", "severity": "critical"}));
    assert!(
        page["annotations"]["description"].as_str().unwrap().ends_with("default/wedged (Iris \"/user/job/0:3\")"),
        "{page}"
    );

    first.process.kill();
    second.process.kill();
    wait::until(|| prometheus.query("stuck:sighted"), Vec::is_empty);
    wait::throughout(6, || assert_eq!(statuses(), ["firing"]));
    let mut restarted = command(crate::EXPORTER);
    let _restarted = Process::start(
        restarted.args(["--threshold=1s", "--listen-address", &first.address, "--kubeconfig"]).arg(&plane.kubeconfig),
    );
    wait::equal(|| prometheus.query("stuck:sighted").len(), 1);

    plane.set_status(&pod.clone().finished());
    wait::equal(statuses, ["firing", "resolved"]);
}

#[test]
fn the_example_route_pages_for_critical_alerts_and_inhibits_only_lesser_ones() {
    let config = repository(ROUTE);
    run(command("amtool").arg("check-config").arg(&config)).ok();
    for (severity, receiver) in [("severity=critical", "pager\n"), ("severity=warning", "tickets\n")] {
        assert_eq!(
            run(command("amtool").args(["config", "routes", "test", severity, "--config.file"]).arg(&config)).ok(),
            receiver
        );
    }

    let directory = tempfile::tempdir().unwrap();
    let (_alertmanager, address, _) = alertmanager(directory.path());
    let amtool = |arguments: &str| {
        run(command("amtool").arg(format!("--alertmanager.url=http://{address}")).args(arguments.split(' '))).ok()
    };
    amtool("alert add StuckPodExporterBlind cluster=east severity=critical");
    amtool("alert add StuckPodExporterDown cluster=east severity=warning");
    amtool("alert add StuckPodExporterDown cluster=west severity=warning");
    amtool("alert add StuckGpuPod cluster=east severity=critical node=a");
    let inhibited = || {
        let alerts: Vec<Value> = serde_json::from_str(&amtool("alert query --inhibited -o json")).unwrap();
        alerts.iter().map(|alert| alert["labels"].clone()).collect::<Vec<_>>()
    };
    wait::equal(inhibited, [json!({"alertname": "StuckPodExporterDown", "cluster": "east", "severity": "warning"})]);
}
