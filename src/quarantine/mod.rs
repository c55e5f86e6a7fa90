//! The `stuck-pod-quarantine` program: keeps new work off a node whose GPUs a wedged process may hold.

mod controller;
mod limit;
mod metrics;
mod rule;
#[cfg(test)]
mod tests;
mod write;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::daemon::DaemonFlags;
use crate::daemon::lease::LeaseFlags;
use crate::flags;
use crate::index::view::View;
use controller::Controller;
use limit::MaxNodes;
use metrics::Report;

/// Taints each node on which a GPU pod cannot be killed, until its process is known to be gone.
#[derive(Debug, clap::Parser)]
#[command(name = "stuck-pod-quarantine", version)]
struct QuarantineFlags {
    #[command(flatten)]
    lease: LeaseFlags,
    /// How long after its deletion deadline a pod counts as stuck: 90s, 2m, 1h30m, or seconds
    #[arg(long, env = "STUCK_POD_THRESHOLD", value_name = "DURATION", value_parser = flags::duration, default_value = flags::DEFAULT_THRESHOLD)]
    threshold: Duration,
    /// Most nodes to hold at once: a count, or a share of all nodes that comes to at least 3
    #[arg(long, env = "STUCK_POD_MAX_NODES", value_name = "COUNT|PERCENT%", default_value = "10%")]
    max_nodes: MaxNodes,
    #[command(flatten)]
    daemon: DaemonFlags,
}

/// Runs `stuck-pod-quarantine` with the process's arguments, until SIGTERM or SIGINT.
///
/// Fails on a bad flag, kubeconfig or address. An API server that cannot be reached is retried.
pub fn run_quarantine() -> ExitCode {
    let QuarantineFlags { lease, threshold, max_nodes, daemon } = flags::parse();
    daemon.run(async |tasks| {
        let (scope, api, view) = (daemon.scope(Vec::new())?, daemon.connect().await?, View::shared(threshold, 0));
        view.lock().remember_departures();
        scope.watch_pods_and_nodes(&api, &view, tasks);
        scope.watch_kill_failures_and_claims(&api, &view, tasks);
        let leadership = lease.contend("stuck-pod-quarantine", &api, tasks);
        let report = Arc::new(Mutex::new(Report::default()));
        let controller = Controller {
            api: api.clone(),
            view: view.clone(),
            threshold,
            max_nodes,
            leadership: leadership.clone(),
            report: report.clone(),
        };
        tasks.spawn(controller.run());
        daemon.serve_report(report, leadership, &api, view, tasks)
    })
}
