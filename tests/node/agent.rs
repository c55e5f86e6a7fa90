//! The chart's agent against real processes.

use std::collections::BTreeSet;

use harness::objects::Pod;
use harness::plane::ADMIN_TOKEN;
use harness::prometheus::Prometheus;
use serde_json::{Value, json};

use crate::cluster::{Cluster, progress, until};
use crate::pods::Pods;

fn report(cluster: &Cluster, pod: &Pod) -> Value {
    let ask = || cluster.explain(pod, &[]);
    until(ask, |explanation| explanation["node_report"]["partial"] == false)["node_report"].take()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub fn reports_match_the_kernel(cluster: &Cluster, pods: &Pods) {
    let boot_id = cluster.shell.run("cat /proc/sys/kernel/random/boot_id");
    let gpu = json!(["/dev/nvidia0"]);
    // A thread that is on its way out has let go of its descriptors, though the driver may still hold the device.
    for (name, wedged_with) in [
        ("state-d", Some(&gpu)),
        ("killed-shim", Some(&gpu)),
        ("last-thread", Some(&json!([]))),
        ("missed-exit", None),
        ("busy-mount", None),
    ] {
        let (report, truth) = (report(cluster, &pods[name]), cluster.threads_of(&pods[name]));
        let processes = list(&report["processes"]);
        let seen = BTreeSet::from_iter(
            processes.iter().map(|one| (one["pid"].as_u64().unwrap(), one["state"] == "uninterruptible")),
        );
        assert_eq!(seen, BTreeSet::from_iter(truth.iter().map(|one| (one.pid.into(), one.state == "D"))), "{name}");
        let wedged = processes.iter().find(|one| one["state"] == "uninterruptible");
        assert_eq!(wedged.map(|one| &one["devices"]), wedged_with, "{name}");
        assert!(wedged.is_none_or(|one| one["wait_channel"] == "percpu_rwsem_wait"), "{report}");
        assert_eq!(report["boot_id"], boot_id.trim());

        let table = cluster.shell.run("cut -d' ' -f2 /proc/mounts");
        let mounted = Vec::from_iter(table.lines().filter(|path| path.contains(pods[name].uid())));
        assert_eq!(Vec::from_iter(list(&report["mounts"]).iter().map(|one| &one["path"])), mounted, "{name}");
        assert!(name != "busy-mount" || mounted.len() == 1);
    }
    let series =
        |name| cluster.agent_metrics().sum("stuck_pod_processes", &[("pod", name), ("state", "uninterruptible")]);
    until(|| ["state-d", "last-thread", "missed-exit"].map(series), |counts| *counts == [1.0, 1.0, 0.0].map(Some));
    progress("the agent's reports match the kernel");
}

/// The static pod and the ordinary force delete are on the node too, and must raise nothing.
pub fn ghosts_alert_and_outlast_a_restart(cluster: &Cluster, pods: &Pods) {
    let (agent, ghost) = (cluster.agent(), pods["ghost"].uid());
    assert!(cluster.plane.exists("/api/v1/namespaces/default/pods/static-guest"));
    let start_time = || cluster.agent_metrics().value("process_start_time_seconds");
    let (before, pid) =
        (start_time(), cluster.threads_of(&agent).into_iter().find(|one| one.is_workload()).unwrap().pid);
    until(|| cluster.agent_metrics().label_values("stuck_pod_ghost_processes", "uid"), |uids| uids == &[ghost]);
    cluster.shell.run(&format!("kill -KILL {pid}"));
    until(start_time, |now| *now != before);

    let job = json!({
        "job_name": "stuck-pod-agent", "honor_labels": true, "scrape_interval": "10s", "scrape_timeout": "10s", "scheme": "https",
        "metrics_path": format!("{}:8080/proxy/metrics", agent.path()), "bearer_token": ADMIN_TOKEN,
        "tls_config": {"ca_file": cluster.plane.path("tls.crt")},
        "static_configs": [{"targets": [cluster.plane.url.trim_start_matches("https://")]}],
    });
    let prometheus = Prometheus::start_with("prometheus", &[], json!({"scrape_configs": [job]}));
    let labels =
        |query, label: &str| Vec::from_iter(prometheus.query(query).iter().map(|one| one["metric"][label].clone()));
    until(|| labels(r#"ALERTS{alertname="StuckPodGhost", node="guest"}"#, "severity"), |found| found == &["critical"]);
    assert_eq!(labels("stuck:ghost", "uid"), [ghost]);
    progress("the ghost alerts, after a restart of the agent");
}
