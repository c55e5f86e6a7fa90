//! Tests that need programs from the system's packages: Alertmanager and Chromium. `make test-system` runs them.

mod alerting;
mod incidents;
mod status_page;
mod tab;

const EXPORTER: &str = env!("CARGO_BIN_EXE_stuck-pod-exporter");
const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-stuck");
