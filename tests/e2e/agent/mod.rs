//! `stuck-pod-agent` on made-up trees. `make test-node` runs it against a real kernel.

mod chart;
pub mod deployed;
mod limits;
mod series;
mod trust;

use harness::daemon::Daemon;
use harness::machine::Machine;
use harness::plane::Plane;
use serde_json::Value;

const AGENT: &str = env!("CARGO_BIN_EXE_stuck-pod-agent");

/// The agent of `node-1`, with a threshold of 2 s.
fn agent(plane: &Plane, machine: &Machine) -> Daemon {
    machine.start_agent(AGENT, &plane.kubeconfig, "node-1", &["--threshold=2s"]).ready()
}

fn report(agent: &Daemon, uid: &str) -> Value {
    agent.get(&format!("/api/v1/pods/{uid}")).json()
}

/// The UID of a pod that the API never had.
fn unknown_uid(serial: u32) -> String {
    format!("0a1b2c3d-0000-4000-8000-{serial:012}")
}
