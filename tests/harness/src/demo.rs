//! The cluster of `make demo` and of the tutorial.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::daemon::Daemon;
use crate::objects::*;
use crate::plane::{CONTEXT, Plane};
use crate::process::{repository, run, run_with_input};
use crate::prometheus::Prometheus;
use crate::{cases, wait};

/// Stands in for a provider: the node gets a new boot ID, and nothing is rebooted.
const REBOOT: &str = r#"#!/bin/sh
kubectl patch node "$1" --subresource=status -p "{\"status\":{\"nodeInfo\":{\"bootID\":\"boot-$$\"}}}" >/dev/null
echo "Rebooted $1. Your reference is DEMO-1."
"#;

pub struct Demo {
    pub exporter: Daemon,
    pub prometheus: Prometheus,
    _quarantine: Daemon,
    /// What a shell runs to reach this cluster, and no other.
    pub environment: String,
    pub plane: Plane,
}

impl Demo {
    /// `programs` is the directory of the project's own.
    pub fn start(programs: &Path) -> Self {
        let plane = Plane::start();
        cases::strand_realistic(&plane);
        plane.node("gpu-04");
        let pod = Pod::new("llama-0")
            .namespace("training")
            .node("gpu-04")
            .gpus(8)
            .grace(30)
            .label("jobset.sigs.k8s.io/jobset-name", "llama");
        let pod = plane.plant(pod, 1800);
        plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
        install_guard(&plane, &pod);

        let start = |name: &str, flags: &[&str]| Daemon::start(programs.join(name), &plane.kubeconfig, flags).ready();
        let exporter = start("stuck-pod-exporter", &["--cluster-name", CONTEXT]);
        let _quarantine = start("stuck-pod-quarantine", &["--apply", "--max-nodes=5"]);
        let prometheus = Prometheus::start("prometheus", &[&exporter]);
        wait::eventually(|| {
            !prometheus.query("stuck_pod_info").is_empty()
                && plane.get(&node_path("gpu-04"))["spec"]["taints"].is_array()
        });

        std::fs::set_permissions(plane.write_file("demo-reboot", REBOOT), PermissionsExt::from_mode(0o755)).unwrap();
        let quoted = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
        let [own, tools, programs] = [&plane.path(""), &repository("target/tools/bin"), programs].map(quoted);
        let environment = format!(
            "unset KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT\n\
             export KUBECONFIG={} PATH={own}:{programs}:{tools}:\"$PATH\" XDG_STATE_HOME={own}\n\
             export STUCK_POD_REBOOT_COMMAND='demo-reboot {{node}}' STUCK_POD_DESCRIBE_COMMAND='kubectl get node {{node}}'\n",
            quoted(&plane.kubeconfig)
        );
        Self { exporter, prometheus, _quarantine, environment, plane }
    }
}

fn install_guard(plane: &Plane, guarded: &Pod) {
    let arguments = ["template", "--show-only", "templates/guard.yaml", "--set", "forceDeleteGuard.mode=deny"];
    let policy = run(plane.tool("helm").args(arguments).arg(repository("deploy/chart"))).ok();
    run_with_input(plane.tool("kubectl").args(["apply", "-f", "-"]), policy).ok();
    let trial = serde_json::json!({"gracePeriodSeconds": 0, "dryRun": ["All"]});
    wait::equal(|| plane.request("DELETE", &guarded.path(), &trial).status, 403);
}
