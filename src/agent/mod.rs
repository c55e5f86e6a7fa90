//! The `stuck-pod-agent` program: what the kernel of one node has of its stuck and departed pods. It only reads.

mod cgroups;
mod details;
mod kernel;
mod metrics;
mod mounts;
mod pods;
mod processes;
mod threads;
mod view;
mod watch;
mod watchdog;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use serde::Serialize;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::api::resource::is_object_name;
use crate::daemon::{DaemonFlags, server};
use crate::diagnosis::node_report::REFUSAL;
use crate::flags;
use kernel::{Kernel, KernelFlags};
use metrics::Scrape;
use view::View;

/// Bounds the memory that clients can make the agent use.
static CONCURRENT_REPORTS: Semaphore = Semaphore::const_new(4);

/// Serves the processes and mounts that one node still has of stuck pods, and of pods that have left the API.
#[derive(Debug, clap::Parser)]
#[command(name = "stuck-pod-agent", version)]
struct AgentFlags {
    /// How long after its deletion deadline a pod counts as stuck, and after leaving the API as a ghost
    #[arg(long, env = "STUCK_POD_THRESHOLD", value_name = "DURATION", value_parser = flags::duration, default_value = flags::DEFAULT_THRESHOLD)]
    threshold: Duration,
    /// Wait a random time up to this before the first request, so that a fleet does not start at once
    #[arg(long, env = "STUCK_POD_START_SPREAD", value_name = "DURATION", value_parser = flags::duration, default_value = "1s")]
    start_spread: Duration,
    /// With --auth-filter, serve a pod's report to whoever knows its UID, since the pod proxy passes no token
    #[arg(long, env = "STUCK_POD_OPEN_REPORTS", value_parser = clap::builder::BoolishValueParser::new())]
    open_reports: bool,
    #[command(flatten)]
    kernel: KernelFlags,
    #[command(flatten)]
    daemon: DaemonFlags<NodeFlag>,
}

#[derive(Debug, clap::Args)]
struct NodeFlag {
    /// The Node on which this runs
    #[arg(long, env = "STUCK_POD_NODE_NAME", value_name = "NAME", value_parser = node_name)]
    node_name: String,
}

fn node_name(text: &str) -> Result<String, &'static str> {
    Some(text.trim()).filter(|name| is_object_name(name)).map(Into::into).ok_or("that is not a Node's name")
}

/// Runs `stuck-pod-agent` with the process's arguments, until SIGTERM or SIGINT.
///
/// Fails on a bad flag, kubeconfig or address. An API server or a cgroup tree that cannot be read is retried.
pub fn run_agent() -> ExitCode {
    let AgentFlags { threshold, start_spread, open_reports, kernel, daemon } = flags::parse();
    daemon.run(async |tasks| {
        let api = daemon.connect().await?;
        let view = Arc::new(View::new(daemon.pods.node_name.clone(), threshold, Kernel::new(kernel)));
        tasks.spawn(watch::follow(api.clone(), view.clone(), start_spread.mul_f64(fastrand::f64())));

        let interval = (threshold / 2).clamp(Duration::from_secs(1), Duration::from_mins(1));
        tasks.spawn(view.clone().keep_scanning(interval));

        let scrape = {
            let (api, view) = (api.clone(), view.clone());
            move || Scrape::take(&view, api.stats())
        };
        // Both list UIDs, which are all that guards an open report.
        let lists = Router::new().route("/api/v1/ghosts", get(ghosts)).with_state(view.clone());
        let lists = lists.route("/metrics", server::metrics::route(daemon.cluster_name(), scrape));
        let reports = Router::new().route("/api/v1/pods/{uid}", get(report)).with_state(view.clone());
        let (guarded, open) = if open_reports { (lists, reports) } else { (lists.merge(reports), Router::new()) };
        daemon.server.serve(guarded, open, &api, move || view.is_ready(), tasks)
    })
}

async fn report(State(view): State<Arc<View>>, Path(uid): Path<String>) -> Response {
    let uid = uid.to_ascii_lowercase();
    if !cgroups::is_pod_id(&uid) {
        return (StatusCode::BAD_REQUEST, "expected a pod's UID\n").into_response();
    }
    answer(move || view.report(&uid)).await
}

async fn ghosts(State(view): State<Arc<View>>) -> Response {
    answer(move || view.ghosts().map(Some)).await
}

async fn answer<T: Serialize>(look: impl FnOnce() -> anyhow::Result<Option<T>> + Send + 'static) -> Response {
    let turn = CONCURRENT_REPORTS.acquire().await;
    let look = move || {
        let _turn = turn;
        anyhow::Ok(look()?.map(|found| serde_json::to_vec(&found)).transpose()?)
    };
    match tokio::task::spawn_blocking(look).await.unwrap_or_else(|error| Err(error.into())) {
        Ok(Some(json)) => {
            let headers =
                [(CONTENT_TYPE, "application/json"), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
            (headers, json).into_response()
        }
        Ok(None) => refusal(StatusCode::CONFLICT, "that pod is neither terminating nor gone"),
        Err(blind) => refusal(StatusCode::SERVICE_UNAVAILABLE, &format!("{blind:#}")),
    }
}

/// A `Status` whose message tells it from those of the pod proxy, since even a refusal shows that the machine is on.
fn refusal(code: StatusCode, why: &str) -> Response {
    let status =
        json!({"apiVersion": "v1", "kind": "Status", "code": code.as_u16(), "message": format!("{REFUSAL}{why}")});
    (code, [(CONTENT_TYPE, "application/json")], status.to_string()).into_response()
}
