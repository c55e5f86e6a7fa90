//! A program under measurement. Figures come from `/proc`, so the benchmark needs Linux.

use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::http::{self, Client, Reply};
use harness::process::{Process, command, free_port};

use crate::workload::Workload;

/// What it takes to find a stuck pod and tell its node, phase and GPUs, and whether that node is up.
const LEAN: &str = "kube_pod_deletion_timestamp,kube_pod_info,kube_pod_status_phase,kube_pod_container_resource_requests,kube_node_status_condition";
/// Finds a stuck pod, and says nothing about it.
const MINIMAL: &str = "kube_pod_deletion_timestamp,kube_node_status_condition";

pub enum Program {
    Exporter,
    Peer { name: &'static str, binary: String, allowlist: Option<&'static str> },
}

impl Program {
    pub fn all(peer: Option<&str>) -> Vec<Self> {
        let set_ups = [("KSM minimal", Some(MINIMAL)), ("KSM lean", Some(LEAN)), ("KSM default", None)];
        let peers = peer
            .into_iter()
            .flat_map(|binary| set_ups.map(|(name, allowlist)| Self::Peer { name, binary: binary.into(), allowlist }));
        std::iter::once(Self::Exporter).chain(peers).collect()
    }

    pub fn name(&self) -> &'static str {
        if let Self::Peer { name, .. } = self { name } else { "exporter" }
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
            Program::Peer { binary, .. } => (command(binary), "\nkube_pod_deletion_timestamp{"),
        };
        launch.arg("--kubeconfig").arg(&workload.plane.kubeconfig);
        if let Program::Peer { allowlist, .. } = program {
            launch.args(["--host=127.0.0.1", "--telemetry-host=127.0.0.1", "--enable-gzip-encoding"]);
            launch.args([format!("--port={port}"), format!("--telemetry-port={}", free_port())]);
            launch.args(allowlist.iter().flat_map(|list| ["--resources=pods,nodes", "--metric-allowlist", list]));
        } else {
            launch.args(["--threshold=0", &format!("--listen-address=127.0.0.1:{port}")]);
        }

        let start = Instant::now();
        let subject = Self { process: Process::start(&mut launch), port, marker };
        loop {
            // The peer is ready before it has listed, and polling its metrics would add to its CPU.
            let busy_until =
                if matches!(program, Program::Exporter) { subject.until_ready() } else { subject.settle() };
            let start_up =
                StartUp { seconds: (busy_until - start).as_secs_f64(), cpu_seconds: cpu_seconds(&subject.process) };
            if subject.stuck_pods() == workload.stuck && subject.is_complete(workload) {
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

    /// The peer fills its stores in the list's order, in which the stuck pods come first.
    fn is_complete(&self, workload: &Workload) -> bool {
        let text = self.get("/metrics").text();
        let has_all = |marker: &str, count: usize| [0, count].contains(&text.matches(marker).count());
        has_all("\nkube_pod_info{", workload.size.pods) && has_all("\nkube_node_status_condition{", 3 * workload.nodes)
    }

    /// Returns when it was last busy.
    pub fn settle(&self) -> Instant {
        wait_until_idle(&self.process, 0.02)
    }

    pub fn get(&self, path: &str) -> Reply {
        http::get(&format!("http://127.0.0.1:{}{path}", self.port))
    }

    pub fn stuck_pods(&self) -> usize {
        self.get("/metrics").text().matches(self.marker).count()
    }

    /// The median time, and the bytes, of a scrape with gzip as Prometheus makes it.
    pub fn scrape(&self) -> (f64, usize) {
        let (client, url) = (Client::new(None), format!("http://127.0.0.1:{}/metrics", self.port));
        let mut scrapes = [(); 3].map(|()| {
            let start = Instant::now();
            let reply = client.send("GET", &url, &[("accept-encoding", "gzip")], &[]);
            assert_eq!(reply.headers["content-encoding"], "gzip");
            (start.elapsed(), reply.body.len())
        });
        scrapes.sort();
        (scrapes[1].0.as_secs_f64(), scrapes[1].1)
    }
}

/// The time and the peak RSS of one listing.
pub fn list_with_plugin(workload: &Workload) -> (f64, f64) {
    let mut launch = command(env!("CARGO_BIN_EXE_kubectl-stuck"));
    launch.args(["list", "-A", "--threshold=0", "-o", "name", "--kubeconfig"]).arg(&workload.plane.kubeconfig);
    let (start, process, mut peak) = (Instant::now(), Process::start(&mut launch), 0.0);
    while let Some(mib) = peak_mib(&process) {
        peak = mib;
        sleep(Duration::from_millis(5));
    }
    assert_eq!(process.log().matches("pod/").count(), workload.stuck, "{}", process.log());
    (start.elapsed().as_secs_f64(), peak)
}

/// `None` once the process has ended.
pub fn peak_mib(process: &Process) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.child.id())).ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

/// From the scheduler's nanosecond counters, since clock ticks are too coarse for the exporter.
pub fn cpu_seconds(process: &Process) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", process.child.id())).unwrap();
    let counters = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    counters.map(|counters| counters.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

/// Waits until the process has used less than `share` of a core for half a second. Returns when it was last busy.
pub fn wait_until_idle(process: &Process, share: f64) -> Instant {
    const SAMPLE: Duration = Duration::from_millis(100);
    let (start, mut busy) = (Instant::now(), Instant::now());
    while busy.elapsed() < 5 * SAMPLE && start.elapsed() < Duration::from_mins(2) {
        let before = cpu_seconds(process);
        sleep(SAMPLE);
        if cpu_seconds(process) - before > share * SAMPLE.as_secs_f64() {
            busy = Instant::now();
        }
    }
    busy
}
