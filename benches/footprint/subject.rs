//! A program under measurement.

use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::http::{self, Client, Reply};
use harness::process::{Process, command, free_port};

use crate::usage::{cpu_seconds, peak_mib, wait_until_idle};
use crate::workload::{SERVER_IDLE, Workload};

/// The least that finds a stuck pod and tells whether nodes are up.
const LEAN: [&str; 2] =
    ["--resources=pods,nodes", "--metric-allowlist=kube_pod_deletion_timestamp,kube_node_status_condition"];

pub enum Program {
    Exporter,
    Peer { binary: String },
}

impl Program {
    pub fn all(peer: Option<&str>) -> Vec<Self> {
        std::iter::once(Self::Exporter).chain(peer.map(|binary| Self::Peer { binary: binary.into() })).collect()
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Exporter => "exporter",
            Self::Peer { .. } => "KSM",
        }
    }
}

pub struct StartUp {
    pub seconds: f64,
    pub cpu_seconds: f64,
}

pub struct Subject {
    pub process: Process,
    port: u16,
    /// Begins the line of each stuck pod.
    marker: &'static str,
}

impl Subject {
    /// Returns once it serves every stuck pod.
    pub fn start(program: &Program, workload: &Workload) -> (Self, StartUp) {
        let port = free_port();
        let (mut launch, marker) = match program {
            Program::Exporter => (command(env!("CARGO_BIN_EXE_stuck-pod-exporter")), "\nstuck_pod_info{"),
            Program::Peer { binary } => (command(binary), "\nkube_pod_deletion_timestamp{"),
        };
        launch.arg("--kubeconfig").arg(&workload.uncompressed);
        if let Program::Peer { .. } = program {
            launch.args(["--host=127.0.0.1", "--telemetry-host=127.0.0.1", "--enable-gzip-encoding"]);
            launch.args([format!("--port={port}"), format!("--telemetry-port={}", free_port())]);
            launch.args(LEAN);
        } else {
            launch.args(["--threshold=0", &format!("--listen-address=127.0.0.1:{port}")]);
        }

        let start = Instant::now();
        let subject = Self { process: Process::start(&mut launch), port, marker };
        loop {
            // The peer is ready before it has listed, and polling its metrics would add to its CPU.
            let busy_until =
                if matches!(program, Program::Exporter) { subject.until_ready() } else { subject.settle(workload) };
            let start_up =
                StartUp { seconds: (busy_until - start).as_secs_f64(), cpu_seconds: cpu_seconds(&subject.process) };
            if subject.is_complete(program, workload) {
                return (subject, start_up);
            }
            assert!(start.elapsed() < Duration::from_mins(10), "{}", subject.process.log());
        }
    }

    fn until_ready(&self) -> Instant {
        let start = Instant::now();
        while self.get("/readyz").status != 200 && start.elapsed() < Duration::from_mins(1) {
            sleep(Duration::from_millis(10));
        }
        Instant::now()
    }

    fn is_complete(&self, program: &Program, workload: &Workload) -> bool {
        let text = self.get("/metrics").text();
        let count = |marker: &str| text.matches(marker).count();
        let has_nodes =
            matches!(program, Program::Exporter) || count("\nkube_node_status_condition{") == 3 * workload.nodes;
        count(self.marker) == workload.stuck && has_nodes
    }

    /// Waits until it and the server are idle, since it also idles while it waits for the server. Returns when it was
    /// last busy.
    pub fn settle(&self, workload: &Workload) -> Instant {
        wait_until_idle(&[(&self.process, 0.02), (&workload.plane.api_server, SERVER_IDLE)])
    }

    pub fn get(&self, path: &str) -> Reply {
        http::get(&format!("http://127.0.0.1:{}{path}", self.port))
    }

    pub fn stuck_pods(&self) -> usize {
        self.get("/metrics").text().matches(self.marker).count()
    }

    /// The median time, and the bytes, of a scrape with gzip as Prometheus makes it.
    pub fn scrape(&self) -> (f64, usize) {
        let mut scrapes = [(); 5].map(|()| self.scrape_once());
        scrapes.sort();
        (scrapes[2].0.as_secs_f64(), scrapes[2].1)
    }

    pub fn scrape_once(&self) -> (Duration, usize) {
        let (client, url) = (Client::new(None), format!("http://127.0.0.1:{}/metrics", self.port));
        let start = Instant::now();
        let reply = client.send("GET", &url, &[("accept-encoding", "gzip")], &[]);
        assert_eq!(reply.headers["content-encoding"], "gzip");
        (start.elapsed(), reply.body.len())
    }
}

/// The time, the peak RSS and the output of one command of the plugin.
pub fn run_plugin(workload: &Workload, arguments: &[&str]) -> (f64, f64, String) {
    let mut launch = command(env!("CARGO_BIN_EXE_kubectl-stuck"));
    launch.args(arguments).args(["--threshold=0", "--kubeconfig"]).arg(&workload.plane.kubeconfig);
    let (start, mut process, mut peak) = (Instant::now(), Process::start(&mut launch), 0.0);
    while let Some(mib) = peak_mib(&process) {
        peak = mib;
        sleep(Duration::from_millis(5));
    }
    let seconds = start.elapsed().as_secs_f64();
    assert!(process.exit_status().success(), "{}", process.log());
    (seconds, peak, process.log())
}
