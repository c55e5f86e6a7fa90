//! The real binaries against a real kube-apiserver and Prometheus. `make test` installs those and runs this.

mod agent;
mod causes;
mod chart;
mod dashboard;
mod deployment;
mod detection;
mod devices;
mod endpoint;
mod faults;
mod guard;
mod input;
mod kubelet;
mod manual;
mod model;
mod permissions;
mod plugin;
mod quarantine;
mod releaser;
mod removals;
mod startup;
mod summaries;
mod wire;

use std::path::Path;

use harness::daemon::Daemon;
use harness::plane::Plane;

const EXPORTER: &str = env!("CARGO_BIN_EXE_stuck-pod-exporter");

/// A control plane with the Ready node `node-1`.
fn cluster() -> Plane {
    let plane = Plane::start();
    plane.node("node-1");
    plane
}

/// An exporter for which a pod is stuck from its deadline on, unless `flags` has a threshold.
fn start_exporter(kubeconfig: &Path, flags: &[&str]) -> Daemon {
    let threshold: &[&str] = if flags.contains(&"--threshold") { &[] } else { &["--threshold", "0"] };
    Daemon::start(EXPORTER, kubeconfig, &[threshold, flags].concat())
}

fn exporter(plane: &Plane, flags: &[&str]) -> Daemon {
    start_exporter(&plane.kubeconfig, flags).ready()
}
