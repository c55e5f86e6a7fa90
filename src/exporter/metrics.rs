//! The exporter's series.

use std::fmt;

use axum::routing::MethodRouter;
use heck::ToSnakeCase;
use http::StatusCode;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;

use super::entries::{Entries, identity};
use super::pod_series::PodSeries;
use super::summaries::Summaries;
use crate::api::client::{Api, ClientStats};
use crate::daemon::server::metrics::{self, Families};
use crate::daemon::server::rendering;
use crate::diagnosis::item::Item;
use crate::flags;
use crate::index::ghosts::Ghost;
use crate::index::gpu_time::Totals;
use crate::index::snapshot::Snapshot;
use crate::index::view::SharedView;

/// One entry of `--pod-labels`.
#[derive(Clone, Debug)]
pub(super) struct PodLabel {
    pub key: String,
    pub name: String,
}

impl PodLabel {
    pub fn parse_all(text: &str) -> Result<Vec<Self>, String> {
        let mut labels: Vec<Self> = Vec::new();
        for key in flags::entries(text) {
            if !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
                return Err(format!("{key:?} is not a label key"));
            }
            let name = format!("label_{}", key.to_snake_case());
            if let Some(other) = labels.iter().find(|label| label.name == name) {
                return Err(format!("{:?} and {key:?} would both become {name}", other.key));
            }
            labels.push(Self { key, name });
        }
        Ok(labels)
    }

    pub fn of<'a>(all: &'a [Self], item: &'a Item) -> impl Iterator<Item = (&'a str, &'a str)> {
        all.iter().zip(&item.pod.labels).map(|(label, value)| (&*label.name, &**value))
    }
}

pub(super) fn route(api: Api, view: SharedView, cluster: Option<String>, labels: Vec<PodLabel>) -> MethodRouter {
    let kept = Mutex::<(Entries, PodSeries, Summaries)>::default();
    rendering::route_in_pieces(metrics::CONTENT_TYPE, move |out| {
        let (pods, series, summaries) = &mut *kept.lock();
        let mut snapshot = Snapshot::take(&view);
        pods.replace(std::mem::take(&mut snapshot.items), &snapshot.outages);
        series.write(out, pods, cluster.as_deref(), &labels)?;
        summaries.write(out, pods, &snapshot.removed, cluster.as_deref(), &labels)?;
        out.write(|out| metrics::encode(out, cluster.clone(), Scrape { snapshot, stats: api.stats() }))?;
        Ok(StatusCode::OK)
    })
}

#[derive(Debug)]
struct Scrape {
    snapshot: Snapshot,
    stats: ClientStats,
}

fn ghost_identity(ghost: &Ghost) -> [(&'static str, &str); 4] {
    [("namespace", &ghost.namespace), ("pod", &ghost.pod), ("uid", &ghost.uid), ("node", &ghost.node)]
}

fn labelled<'a, const N: usize>(
    names: [&'static str; N],
    totals: &'a Totals<N>,
) -> impl Iterator<Item = ([(&'static str, &'a str); N], u64)> {
    totals.iter().map(move |(values, total)| (std::array::from_fn(|at| (names[at], &*values[at])), total.0 as u64))
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let Snapshot { sources, omitted, totals, gpu_time, removals, ghosts, recoveries, lateness, .. } =
            &self.snapshot;
        let mut out = Families(encoder);

        let totals = totals.iter().map(|(class, count)| ([("classification", <&str>::from(class))], *count));
        out.gauges("stuck_pods", "Stuck pods by runbook branch.", totals)?;
        let by_namespace = labelled(["namespace"], &gpu_time.by_namespace);
        out.counters("stuck_pod_gpu_seconds", "GPU time held by stuck pods.", by_namespace)?;
        let by_node = labelled(["node"], &gpu_time.by_node);
        out.counters("stuck_pod_node_gpu_seconds", "GPU time held by a node's stuck pods and ghosts.", by_node)?;
        let by_workload = labelled(["namespace", "workload_kind", "workload_name"], &gpu_time.by_workload);
        out.counters(
            "stuck_pod_workload_gpu_seconds",
            "GPU time held by a workload's stuck pods and ghosts.",
            by_workload,
        )?;
        out.gauges(
            "stuck_pod_unconfirmed_removal_timestamp_seconds",
            "When a stuck pod left the API while it may have been running.",
            removals.iter().map(|removal| (identity(&removal.item), removal.at.as_second())),
        )?;
        out.gauges(
            "stuck_pod_unconfirmed_removal_gpus",
            "GPUs that the process of such a pod may still hold.",
            removals.iter().map(|removal| (identity(&removal.item), removal.item.gpus)),
        )?;
        out.gauges(
            "stuck_pod_unconfirmed_removal_unresolved_claims",
            "Such a pod's ResourceClaims that could not be read, and so may hold GPUs.",
            removals.iter().map(|removal| (identity(&removal.item), removal.item.unresolved_claims)),
        )?;
        out.gauges(
            "stuck_pod_ghost_timestamp_seconds",
            "The kubelet's latest failure to kill a pod that has left the API.",
            ghosts.iter().map(|ghost| (ghost_identity(ghost), ghost.kill_failed_at.as_second())),
        )?;
        out.gauges(
            "stuck_pod_ghost_active",
            "1 while that failure is recent, and from the node's current boot.",
            ghosts.iter().map(|ghost| (ghost_identity(ghost), u32::from(ghost.active))),
        )?;
        out.gauges(
            "stuck_pod_ghost_repeated",
            "1 once its kill has failed more than once.",
            ghosts.iter().map(|ghost| (ghost_identity(ghost), u32::from(ghost.repeated))),
        )?;
        out.gauges(
            "stuck_pod_ghost_gpus",
            "GPUs that such a pod may still hold, if it was seen to leave.",
            ghosts.iter().filter_map(|ghost| Some((ghost_identity(ghost), ghost.gpus?))),
        )?;
        out.gauges(
            "stuck_pod_ghost_unresolved_claims",
            "Such a pod's ResourceClaims that were not read, if it was seen to leave.",
            ghosts
                .iter()
                .filter(|ghost| ghost.gpus.is_some())
                .map(|ghost| (ghost_identity(ghost), ghost.unresolved_claims)),
        )?;
        out.gauges(
            "stuck_pod_recovery_started_timestamp_seconds",
            "When the recovery began whose note is on the Node.",
            recoveries.iter().map(|recovery| ([("node", &recovery.node)], recovery.started_at.as_second())),
        )?;
        let last = || self.snapshot.last_recoveries.iter().map(|(node, recovery)| ([("node", node)], recovery));
        out.gauges(
            "stuck_pod_recovery_finished_timestamp_seconds",
            "When the latest recovery in the Node's history ended.",
            last().map(|(node, recovery)| (node, recovery.finished)),
        )?;
        out.gauges(
            "stuck_pod_recovery_duration_seconds",
            "From the deadline of its first pod to the end of that recovery.",
            last().filter_map(|(node, recovery)| Some((node, (recovery.finished - recovery.deadline?).max(0)))),
        )?;
        let drill = sources.is_ready().then_some(u32::from(self.snapshot.has_a_drill));
        out.gauge("stuck_pod_drill", "1 while the pod of `kubectl stuck drill` exists.", drill)?;
        super::objects::encode(&mut out, &self.snapshot.objects)?;
        let help = "How long after their deadline deletions finished; 0 if on time.";
        lateness.encode(out.0.encode_descriptor(
            "stuck_pod_deletion_lateness_seconds",
            help,
            None,
            MetricType::Histogram,
        )?)?;
        out.gauge("stuck_pod_exporter_omitted_pods", "Stuck pods beyond --max-pods.", Some(*omitted))?;
        out.gauges(
            "stuck_pod_exporter_label_probe",
            "Always 1. A scrape without honor_labels renames its labels, and so shows before any pod is stuck.",
            [(["namespace", "pod", "node"].map(|name| (name, "probe")), 1)],
        )?;
        out.health("stuck_pod_exporter", sources, &self.stats)
    }
}
