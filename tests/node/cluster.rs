//! A cluster of one real node, with the exporter beside it and the chart's agent on it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Instant;

use base64::prelude::*;
use harness::daemon::Daemon;
use harness::http::{Identity, serve_json};
use harness::metrics::Metrics;
use harness::objects::{Pod, node_path};
use harness::plane::{CONTEXT, Plane};
use harness::process::{Process, command, repository, run};
use harness::servers::Programs;
use harness::{tunnel, wait};
use serde_json::{Value, json};

use crate::guest::{Guest, Shell, Thread};

pub const NODE: &str = "guest";
const AGENTS: &str = "/api/v1/namespaces/stuck-pod-exporter/pods";
/// An emulated machine on a busy host is slow.
const PATIENCE: u64 = 300;

pub struct Cluster {
    pub guest: Guest,
    pub shell: Shell,
    pub exporter: Daemon,
    /// The kubeconfig of a user whom only the plugin acts as.
    operator: PathBuf,
    _controllers: Process,
    pub plane: Plane,
}

pub fn progress(text: &str) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    println!("{:>4} s  {text}", START.elapsed().as_secs());
}

/// As `wait::until`, but seldom enough to leave the guest its processor.
#[track_caller]
pub fn until<T: std::fmt::Debug>(mut observe: impl FnMut() -> T, accept: impl Fn(&T) -> bool) -> T {
    let paced = || {
        let seen = observe();
        if !accept(&seen) {
            std::thread::sleep(std::time::Duration::from_secs(2));
        }
        seen
    };
    wait::within(PATIENCE, paced, &accept)
}

impl Cluster {
    pub fn start() -> Self {
        progress("starting the control plane");
        let shell = Shell::new();
        let plane = Plane::start_new(Programs { tunnel: true, admits_service_accounts: true, ..Programs::default() });
        tunnel::serve(&plane, move |address| shell.dial(address));
        let administrator = |name| {
            plane.grant(name, None, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
            plane.user(name)
        };
        let mut guest = Guest::boot(&plane, shell, &administrator("kubelet"));
        let operator = plane.kubeconfig_with_token(&administrator("operator"));
        let controllers = Process::start(
            plane.tool("kube-controller-manager").arg("--root-ca-file").arg(plane.path("tls.crt")).args([
                "--controllers=daemonset,nodelifecycle,serviceaccount,root-ca-cert-publisher",
                "--secure-port=0",
                "--leader-elect=false",
                "--node-monitor-grace-period=25s",
            ]),
        );
        let exporter =
            Daemon::start(env!("CARGO_BIN_EXE_stuck-pod-exporter"), &plane.kubeconfig, &["--threshold=15s"]).ready();
        // An unoptimised agent on one emulated processor needs a larger share of it.
        let values = "agent.enabled=true,agent.startSpread=0s,agent.resources.requests.cpu=500m,threshold=20s,\
                      image.repository=localhost/agent,image.tag=v1,forceDeleteGuard.mode=deny";
        let install =
            ["install", "stuck-pod-exporter", "--namespace=stuck-pod-exporter", "--create-namespace", "--set", values];
        run(plane.tool("helm").args(install).arg(repository("deploy/chart"))).ok();

        guest.qemu.wait_until(PATIENCE, || plane.exists(&node_path(NODE)));
        let cluster = Self { guest, shell, exporter, operator, _controllers: controllers, plane };
        cluster
            .plane
            .patch(&format!("{}/status", node_path(NODE)), json!({"status": {"capacity": {"nvidia.com/gpu": "8"}}}));
        until(|| cluster.node()["status"]["allocatable"]["nvidia.com/gpu"].clone(), |gpus| gpus == "8");
        cluster.wait_for_ready("True");
        cluster.agent();
        progress(&format!("the node and its agent are ready, on Linux {}", cluster.shell.run("uname -r").trim()));
        cluster
    }

    pub fn node(&self) -> Value {
        self.plane.get(&node_path(NODE))
    }

    pub fn wait_for_ready(&self, status: &str) {
        let conditions = || self.node()["status"]["conditions"].as_array().cloned().unwrap_or_default();
        until(conditions, |all| all.iter().any(|one| one["type"] == "Ready" && one["status"] == status));
    }

    /// An admission webhook holds each update or deletion that meets `condition` while `look` runs.
    pub fn hold_requests(
        &self,
        name: &str,
        resource: &str,
        condition: &str,
        look: impl Fn(&Value) + Send + Sync + 'static,
    ) {
        let identity = Identity::generate();
        let url = serve_json(Some(&identity), move |review| {
            look(&review["request"]);
            let response = json!({"uid": review["request"]["uid"], "allowed": true});
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
        });
        let webhook = json!({
            "name": "truth.example.com", "sideEffects": "NoneOnDryRun", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(identity.certificate())},
            "rules": [{"operations": ["DELETE", "UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}],
            "matchConditions": [{"name": name, "expression": condition}],
        });
        let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
        self.plane.post(path, json!({"metadata": {"name": name}, "webhooks": [webhook]}));
    }

    pub fn create(&self, pod: Pod) -> Pod {
        Pod(self.plane.post("/api/v1/namespaces/default/pods", pod.0))
    }

    #[track_caller]
    pub fn wait_for(&self, pod: &Pod, pointer: &str, value: Value) {
        // A failure prints what was seen, and a whole pod would be cut off before its containers' states.
        let observe = || {
            let pod = self.plane.get(&pod.path());
            (pod.pointer(pointer).cloned(), pod["status"].to_string())
        };
        until(observe, |(found, _)| found.as_ref() == Some(&value));
    }

    #[track_caller]
    pub fn wait_for_phase(&self, pod: &Pod, phase: &str) {
        self.wait_for(pod, "/status/phase", phase.into());
    }

    pub fn wait_for_failed_kill(&self, pod: &Pod) {
        let events = format!("/api/v1/events?fieldSelector=reason=FailedKillPod,involvedObject.uid={}", pod.uid());
        until(|| self.plane.get(&events)["items"][0].clone(), Value::is_object);
    }

    pub fn wait_until_gone(&self, pod: &Pod) {
        until(|| self.plane.request("GET", &pod.path(), &json!({})).text(), |answer| answer.contains("\"NotFound\""));
    }

    pub fn threads_of(&self, pod: &Pod) -> Vec<Thread> {
        self.shell.threads(pod.uid()).unwrap()
    }

    /// The PID of the containerd shim, which is the parent of the sandbox's process and of the container's.
    pub fn shim_of(&self, pod: &Pod) -> String {
        let shims = self.shell.run(&format!("shims {}", pod.uid()));
        assert_eq!(shims.lines().count(), 1, "the faults assume that {} has one shim: {shims}", pod.field("name"));
        shims.trim().into()
    }

    pub fn signal_shim(&self, pod: &Pod, signal: &str) {
        let shim = self.shim_of(pod);
        self.shell.run(&format!("kill -{signal} {shim}"));
    }

    /// The DaemonSet's ready pod. No scheduler runs, so it is bound here.
    pub fn agent(&self) -> Pod {
        let observe = || {
            let pods = self.plane.get(AGENTS)["items"].as_array().cloned().unwrap();
            let pod = Pod(pods.into_iter().find(|pod| pod["metadata"]["deletionTimestamp"].is_null())?);
            if pod.0["spec"]["nodeName"].is_null() {
                let binding = json!({"metadata": {"name": pod.field("name")}, "target": {"name": NODE}});
                self.plane.post(&format!("{}/binding", pod.path()), binding);
            }
            Some(pod)
        };
        until(observe, |pod| pod.as_ref().is_some_and(|pod| pod.0["status"]["containerStatuses"][0]["ready"] == true))
            .unwrap()
    }

    pub fn agent_metrics(&self) -> Metrics {
        let scrape = || self.plane.send("GET", &format!("{}:8080/proxy/metrics", self.agent().path()), &[], &[]);
        Metrics::parse(until(scrape, |reply| reply.status == 200).text())
    }

    pub fn plugin(&self, arguments: &[&str]) -> Command {
        let mut plugin = command(env!("CARGO_BIN_EXE_kubectl-stuck"));
        plugin.args(arguments).args(["--threshold=0", "--context", CONTEXT, "--kubeconfig"]).arg(&self.operator);
        plugin.env("HOME", self.plane.path(""));
        plugin
    }

    pub fn explain(&self, pod: &Pod, flags: &[&str]) -> Value {
        serde_json::from_str(&run(self.plugin(&["explain", pod.field("name"), "-o", "json"]).args(flags)).ok()).unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.guest.control("cont");
            let journal = self.shell.try_run("journalctl --no-pager --lines=20 | cut -c -300");
            println!("The guest's console:\n{}\nIts journal:\n{}", self.guest.qemu.log(), journal.unwrap_or_default());
        }
    }
}
