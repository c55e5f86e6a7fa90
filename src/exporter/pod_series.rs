//! The series of each stuck pod. They are nearly all of a large scrape.

use std::io;

use super::cache::{self, Kept, PODS_PER_PIECE};
use super::entries::{Entries, Entry, Group};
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
        let all = Vec::from_iter(pods.all());
        let overdue = all.chunks(PODS_PER_PIECE).map(|run| {
            cache::fresh(OVERDUE, cluster, |lines| {
                let mut timed = run.iter().filter_map(|pod| Some((pod, pod.item.overdue_seconds?)));
                timed.try_for_each(|(pod, seconds)| lines.kept(&pod.identity).value(seconds))
            })
        });
        cache::write_family(out, OVERDUE, overdue.collect::<io::Result<Vec<_>>>()?)?;

        let each = (pods, Group::Pod);
        for (kept, (family, value)) in self.gauges.iter_mut().zip(GAUGES) {
            let pieces = kept.refresh(family, cluster, each, |lines, pods| {
                in_order(pods).try_for_each(|pod| lines.kept(&pod.identity).value(value(&pod.item)))
            })?;
            cache::write_family(out, family, pieces)?;
        }
        let pieces = self
            .info
            .refresh(INFO, cluster, each, |lines, pods| in_order(pods).try_for_each(|pod| info(lines, pod, copied)))?;
        cache::write_family(out, INFO, pieces)
    }
}

fn in_order(mut pods: Vec<&Entry>) -> impl Iterator<Item = &Entry> {
    pods.sort_by(Entry::most_overdue_first);
    pods.into_iter()
}

fn info(lines: &mut Lines, Entry { item, identity, .. }: &Entry, copied: &[PodLabel]) -> io::Result<()> {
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
    lines.kept(identity).labels(details).labels(PodLabel::of(copied, item));
    lines.labels([("finalizers", &*fields.finalizers.join(","))]).value(1)
}
