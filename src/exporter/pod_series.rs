//! The series of each stuck pod. They are nearly all of a large scrape.

use std::io;

use super::cache::{self, Entries, Kept};
use super::metrics::PodLabel;
use super::text_format::{Family, Lines};
use crate::daemon::server::gzip::Gzip;
use crate::diagnosis::item::Item;

type Gauge = (Family, fn(&Item) -> i64);

const OVERDUE: Family = ("stuck_pod_overdue_seconds", "Time since the pod's deletion deadline.");
const INFO: Family = ("stuck_pod_info", "Why the pod is stuck, and what owns it.");
const GAUGES: [Gauge; 4] = [
    (("stuck_pod_gpus", "GPUs allocated to the pod."), |item| item.gpus.into()),
    (("stuck_pod_unresolved_claims", "The pod's ResourceClaims that cannot be read, and so may hold GPUs."), |item| {
        item.unresolved_claims.into()
    }),
    (("stuck_pod_may_be_running", "1 unless something shows that the pod's processes have stopped."), |item| {
        item.verdict.may_be_running.into()
    }),
    (
        (
            "stuck_pod_deletion_grace_period_seconds",
            "The grace period of the pod's deletion; 0 once the node lock is released.",
        ),
        |item| item.pod.grace_seconds.unwrap_or(0),
    ),
];

pub(super) fn identity(item: &Item) -> [(&'static str, &str); 6] {
    [
        ("namespace", &item.pod.namespace),
        ("pod", &item.pod.name),
        ("uid", &item.pod.uid),
        ("node", item.node_name()),
        ("classification", item.verdict.classification.into()),
        ("iris_task_id", item.iris_task_id()),
    ]
}

#[derive(Default)]
pub(super) struct PodSeries {
    gauges: [Kept; GAUGES.len()],
    info: Kept,
}

impl PodSeries {
    pub fn write(
        &mut self,
        out: &mut Gzip,
        pods: &Entries,
        cluster: Option<&str>,
        copied: &[PodLabel],
    ) -> io::Result<()> {
        let overdue = pods.runs().map(|run| {
            cache::fresh(OVERDUE, cluster, |lines| {
                let mut timed = run.iter().filter_map(|pod| Some((pod.item, pod.item.overdue_seconds?)));
                timed.try_for_each(|(item, seconds)| lines.labels(identity(item)).value(seconds))
            })
        });
        cache::write_family(out, OVERDUE, overdue.collect::<io::Result<Vec<_>>>()?)?;

        let shards = &pods.shards(|pod| Some(&pod.item.pod.uid));
        for (kept, (family, value)) in self.gauges.iter_mut().zip(GAUGES) {
            let pieces = kept.refresh(family, shards, |lines, pods| {
                pods.iter().try_for_each(|pod| lines.labels(identity(pod.item)).value(value(pod.item)))
            })?;
            cache::write_family(out, family, pieces)?;
        }
        let pieces = self
            .info
            .refresh(INFO, shards, |lines, pods| pods.iter().try_for_each(|pod| info(lines, pod.item, copied)))?;
        cache::write_family(out, INFO, pieces)
    }
}

fn info(lines: &mut Lines, item: &Item, copied: &[PodLabel]) -> io::Result<()> {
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
    lines.labels(identity(item)).labels(details).labels(PodLabel::of(copied, item));
    lines.labels([("finalizers", &*fields.finalizers.join(","))]).value(1)
}
