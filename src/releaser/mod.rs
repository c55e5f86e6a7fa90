//! The `stuck-pod-releaser` program: the one exception to the rule of proof, for pods whose owners have granted it.

mod controller;
mod guards;
mod metrics;
mod release;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::daemon::DaemonFlags;
use crate::daemon::lease::LeaseFlags;
use crate::flags;
use crate::index::view::View;
use controller::Controller;
use guards::Limits;
use metrics::Report;

/// Marks opted-in pods on unreachable nodes as Failed, so that their Jobs can replace them.
#[derive(Debug, clap::Parser)]
#[command(name = "stuck-pod-releaser", version)]
struct ReleaserFlags {
    #[command(flatten)]
    lease: LeaseFlags,
    /// How long after its deletion deadline a pod is released
    #[arg(long, env = "STUCK_POD_DELAY", value_name = "DURATION", value_parser = flags::duration, default_value = "60s")]
    delay: Duration,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    daemon: DaemonFlags,
}

/// Runs `stuck-pod-releaser` with the process's arguments, until SIGTERM or SIGINT.
///
/// Fails on a bad flag, kubeconfig or address. An API server that cannot be reached is retried.
pub fn run_releaser() -> ExitCode {
    let ReleaserFlags { lease, delay, limits, daemon } = flags::parse();
    daemon.run(async |tasks| {
        let (scope, api, view) = (daemon.scope(Vec::new())?, daemon.connect().await?, View::shared(delay, 0));
        scope.watch_pods_and_nodes(&api, &view, tasks);
        let leadership = lease.contend("stuck-pod-releaser", &api, tasks);
        let report = Arc::new(Mutex::new(Report::default()));
        tasks.spawn(Controller::new(api.clone(), view.clone(), limits, leadership.clone(), report.clone()).run());
        daemon.serve_report(report, leadership, &api, view, tasks)
    })
}
