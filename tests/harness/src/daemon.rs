//! One of the long-running programs.

use std::path::Path;

use serde_json::Value;

use crate::http::{self, Reply};
use crate::metrics::Metrics;
use crate::process::{Process, command, free_port};

pub struct Daemon {
    pub process: Process,
    pub address: String,
}

impl Daemon {
    /// Returns once it listens.
    pub fn start(program: impl AsRef<Path>, kubeconfig: &Path, flags: &[&str]) -> Self {
        Self::start_at(format!("127.0.0.1:{}", free_port()), program, kubeconfig, flags)
    }

    /// Such as on the address of one that was killed.
    pub fn start_at(address: String, program: impl AsRef<Path>, kubeconfig: &Path, flags: &[&str]) -> Self {
        let mut daemon = command(program.as_ref());
        let mut process =
            Process::start(daemon.arg("--kubeconfig").arg(kubeconfig).args(["--listen-address", &address]).args(flags));
        process.wait_until(60, || std::net::TcpStream::connect(&address).is_ok());
        Self { process, address }
    }

    pub fn ready(self) -> Self {
        crate::wait::until(|| (self.get("/readyz").status, self.process.log()), |(status, _)| *status == 200);
        self
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn get(&self, path: &str) -> Reply {
        http::get(&self.url(path))
    }

    pub fn metrics(&self) -> Metrics {
        let reply = self.get("/metrics");
        assert_eq!(reply.status, 200, "{}", self.process.log());
        Metrics::parse(reply.text())
    }

    pub fn synced(&self) -> bool {
        self.metrics().value("stuck_pod_exporter_synced").unwrap() == 1.0
    }

    pub fn source_up(&self, resource: &str) -> bool {
        self.metrics().sum("stuck_pod_exporter_source_up", &[("resource", resource)]).unwrap() == 1.0
    }

    /// The names of the stuck pods, sorted.
    pub fn pods(&self) -> Vec<String> {
        self.metrics().label_values("stuck_pod_info", "pod")
    }

    pub fn items(&self) -> Vec<Value> {
        self.get("/api/v1/stuck-pods").json()["items"].as_array().unwrap().clone()
    }

    /// Null if the pod is not stuck.
    pub fn item(&self, pod: &str) -> Value {
        self.items().into_iter().find(|item| item["pod"] == pod).unwrap_or_default()
    }
}
