//! The `stuck-pod-exporter` program.

mod cache;
mod entries;
mod filter;
mod leftovers;
mod listing;
mod metrics;
mod objects;
mod outage;
mod page;
mod pod_series;
mod runbook;
mod summaries;
mod text_format;

use std::process::ExitCode;
use std::time::Duration;

use axum::Router;
use http::StatusCode;
use serde::Serialize;

use crate::daemon::server;
use crate::daemon::server::rendering;
use crate::daemon::{CommaSeparated, DaemonFlags};
use crate::diagnosis::item::Item;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::flags;
use crate::index::ghosts::Ghost;
use crate::index::objects::Objects;
use crate::index::removals::Removal;
use crate::index::snapshot::Snapshot;
use crate::index::view::{SharedView, View};
use metrics::PodLabel;

/// Serves the pods that have outlived their deletion deadline, and why, to Prometheus.
#[derive(Debug, clap::Parser)]
#[command(name = "stuck-pod-exporter", version)]
struct ExporterFlags {
    /// How long after its deletion deadline a pod counts as stuck: 90s, 2m, 1h30m, or seconds
    #[arg(long, env = "STUCK_POD_THRESHOLD", value_name = "DURATION", value_parser = flags::duration, default_value = flags::DEFAULT_THRESHOLD)]
    threshold: Duration,
    /// Pod labels to copy to stuck_pod_info as label_<name>, comma-separated
    #[arg(long, env = "STUCK_POD_POD_LABELS", value_name = "KEYS", value_parser = PodLabel::parse_all)]
    pod_labels: Option<CommaSeparated<PodLabel>>,
    /// Most pods to serve one by one; the totals count all
    #[arg(long, env = "STUCK_POD_MAX_PODS", value_name = "COUNT", default_value_t = 10_000)]
    max_pods: usize,
    /// Other kinds to report: namespaces, nodes, persistentvolumeclaims, persistentvolumes, volumeattachments,
    /// resourceclaims; or all, or none
    #[arg(long, env = "STUCK_POD_KINDS", value_name = "KINDS", value_parser = flags::object_kinds, default_value = "namespaces,nodes")]
    kinds: CommaSeparated<ObjectKind>,
    /// How long after its deletion such an object counts as stuck
    #[arg(long, env = "STUCK_POD_OBJECT_THRESHOLD", value_name = "DURATION", value_parser = flags::duration, default_value = flags::DEFAULT_OBJECT_THRESHOLD)]
    object_threshold: Duration,
    /// The one namespace in which the pod of `kubectl stuck drill` counts, and pages
    #[arg(long, env = "STUCK_POD_DRILL_NAMESPACE", value_name = "NAME", value_parser = flags::namespace, default_value = flags::DEFAULT_DRILL_NAMESPACE)]
    drill_namespace: String,
    #[command(flatten)]
    daemon: DaemonFlags,
}

/// Runs `stuck-pod-exporter` with the process's arguments, until SIGTERM or SIGINT.
///
/// Fails on a bad flag, kubeconfig or address. An API server that cannot be reached is retried.
pub fn run_exporter() -> ExitCode {
    let ExporterFlags { threshold, pod_labels, max_pods, kinds, object_threshold, drill_namespace, daemon } =
        flags::parse();
    daemon.run(async |tasks| {
        let labels = pod_labels.unwrap_or_default();
        let scope = daemon.scope(labels.iter().map(|label| label.key.clone()).collect())?;
        let (api, view) = (daemon.connect().await?, View::shared(threshold, max_pods));
        view.lock().objects = Objects::new(kinds, object_threshold);
        view.lock().drill_namespace = drill_namespace;

        let routes = Router::new()
            .route("/metrics", metrics::route(api.clone(), view.clone(), daemon.cluster_name(), labels))
            .route("/api/v1/stuck-pods", json_route(view.clone()))
            .route("/api/v1/stuck-objects", objects::json_route(view.clone()))
            .route("/", page::route(view.clone(), daemon.cluster_name(), threshold));
        scope.watch_pods_and_nodes(&api, &view, tasks);
        scope.watch_evidence(&api, &view, tasks);
        scope.watch_objects(&api, &view, tasks);
        let open = Router::new().route("/runbook", runbook::route());
        daemon.server.serve(routes, open, &api, move || view.lock().sources.is_ready(), tasks)
    })
}

fn json_route(view: SharedView) -> axum::routing::MethodRouter {
    #[derive(Serialize)]
    struct StuckPods<'a> {
        synced: bool,
        problems: Vec<serde_json::Value>,
        omitted: usize,
        items: &'a [Item],
        removals: &'a [Removal],
        ghosts: &'a [Ghost],
    }
    rendering::route("application/json", move |out| {
        let Snapshot { sources, items, omitted, removals, ghosts, .. } = &Snapshot::take(&view).most_overdue_first();
        if !sources.is_ready() {
            // No `items`, so that a script that ignores the status cannot read this as "nothing is stuck".
            let (status, reason) = server::NO_VIEW_YET;
            serde_json::to_writer(out, &serde_json::json!({"synced": false, "error": reason.trim()}))?;
            return Ok(status);
        }
        serde_json::to_writer(
            out,
            &StuckPods {
                synced: sources.is_synced(),
                problems: Vec::from_iter(sources.down().iter().map(
                    |one| serde_json::json!({"resource": one.collection.resource.plural, "message": one.problem}),
                )),
                omitted: *omitted,
                items,
                removals,
                ghosts,
            },
        )?;
        Ok(StatusCode::OK)
    })
}
