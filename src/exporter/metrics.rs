//! The exporter's series.

use std::borrow::Cow;
use std::fmt;

use heck::ToSnakeCase;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;

use crate::api::client::Contact;
use crate::daemon::server::metrics::Families;
use crate::diagnosis::item::Item;
use crate::flags;
use crate::index::snapshot::Snapshot;

/// One entry of `--pod-labels`.
#[derive(Clone, Debug)]
pub(super) struct PodLabel {
    pub key: String,
    name: String,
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
}

#[derive(Debug)]
pub(super) struct Scrape {
    pub snapshot: Snapshot,
    pub contact: Contact,
    pub labels: Vec<PodLabel>,
}

/// Empty values are written too: an omitted label would inherit the exporter's own.
fn identity(item: &Item) -> [(&'static str, &str); 6] {
    [
        ("namespace", &item.pod.namespace),
        ("pod", &item.pod.name),
        ("uid", &item.pod.uid),
        ("node", item.node_name()),
        ("classification", item.verdict.classification.into()),
        ("iris_task_id", &item.pod.iris_task_id),
    ]
}

impl Scrape {
    fn info<'a>(&'a self, item: &'a Item) -> Vec<(&'a str, Cow<'a, str>)> {
        let fields = item.fields();
        let details = [
            ("cause", fields.cause.into()),
            ("phase", fields.phase),
            ("owner_kind", fields.owner_kind),
            ("owner_name", fields.owner_name),
            ("workload_kind", fields.workload_kind),
            ("workload_name", fields.workload_name),
            ("queue", fields.queue),
            ("priority_class", fields.priority_class),
            ("iris_job", fields.iris_job),
            ("zone", fields.zone),
            ("node_state", fields.node_state),
        ];
        let copied = self.labels.iter().zip(&item.pod.labels).map(|(label, value)| (&*label.name, &**value));
        let plain = identity(item).into_iter().chain(details).chain(copied).map(|(name, value)| (name, value.into()));
        plain.chain([("finalizers", fields.finalizers.join(",").into())]).collect()
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let Snapshot { sources, items, omitted, totals, removals, lateness, .. } = &self.snapshot;
        let per_pod =
            |value: fn(&Item) -> Option<i64>| items.iter().filter_map(move |item| Some((identity(item), value(item)?)));
        let mut out = Families(encoder);

        let totals = totals.iter().map(|(class, count)| ([("classification", <&str>::from(class))], *count));
        out.gauges("stuck_pods", "Stuck pods by runbook branch.", totals)?;
        out.gauges(
            "stuck_pod_overdue_seconds",
            "Time since the pod's deletion deadline.",
            per_pod(|item| item.overdue_seconds),
        )?;
        out.gauges("stuck_pod_gpus", "GPUs allocated to the pod.", per_pod(|item| Some(item.gpus.into())))?;
        out.gauges(
            "stuck_pod_unresolved_claims",
            "The pod's ResourceClaims that cannot be read, and so may hold GPUs.",
            per_pod(|item| Some(item.unresolved_claims.into())),
        )?;
        out.gauges(
            "stuck_pod_may_be_running",
            "1 unless something shows that the pod's processes have stopped.",
            per_pod(|item| Some(item.verdict.may_be_running.into())),
        )?;
        out.gauges(
            "stuck_pod_deletion_grace_period_seconds",
            "The grace period of the pod's deletion; 0 once the node lock is released.",
            per_pod(|item| item.pod.grace_seconds.or(Some(0))),
        )?;
        out.gauges(
            "stuck_pod_info",
            "Why the pod is stuck, and what owns it.",
            items.iter().map(|item| (self.info(item), 1)),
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
        let help = "How long after their deadline deletions finished; 0 if on time.";
        lateness.encode(out.0.encode_descriptor(
            "stuck_pod_deletion_lateness_seconds",
            help,
            None,
            MetricType::Histogram,
        )?)?;
        out.gauge("stuck_pod_exporter_omitted_pods", "Stuck pods beyond --max-pods.", Some(*omitted))?;
        out.health("stuck_pod_exporter", sources, &self.contact)
    }
}
