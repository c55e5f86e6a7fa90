//! The series that the alerts read: one for each node, workload and namespace, with the words for its alert.

use std::collections::BTreeMap;
use std::io;

use super::cache::{self, Kept};
use super::entries::{Entries, Entry, Group};
use super::metrics::PodLabel;
use super::outage::Outage;
use super::text_format::{Family, Lines};
use crate::daemon::server::gzip::Gzip;
use crate::diagnosis::item::Item;
use crate::index::removed::Removed;
use crate::text::counted;

const GPUS: Family = ("stuck_pod_summary_gpus", "GPUs that the stuck pods of a node, a workload or the cluster hold.");
const PODS: Family = ("stuck_pod_summary_pods", "Stuck pods that no outage stands for.");
const OUTAGE: Family = ("stuck_pod_outage_nodes", "Nodes with stuck GPU pods that went down together.");
/// After the first pod.
const MAX_OTHERS: usize = 3;

#[derive(Default)]
pub(super) struct Summaries {
    nodes: Kept,
    workloads: Kept,
    namespaces: Kept,
    outage: Kept,
}

impl Summaries {
    pub fn write(
        &mut self,
        out: &mut Gzip,
        pods: &Entries,
        removed: &[Removed],
        cluster: Option<&str>,
        copied: &[PodLabel],
    ) -> io::Result<()> {
        let nodes = self.nodes.refresh(GPUS, cluster, (pods, Group::Node), write_nodes)?;
        let workloads = self
            .workloads
            .refresh(GPUS, cluster, (pods, Group::Workload), |lines, pods| write_workloads(lines, pods, copied))?;
        let rest = cache::fresh(GPUS, cluster, |lines| {
            write_removed(lines, removed)?;
            lines.labels([("of", "cluster")]).value(pods.all().map(|pod| pod.item.gpus_held()).sum::<u64>())
        })?;
        cache::write_family(out, GPUS, nodes.chain(workloads).chain([rest]))?;
        cache::write_family(out, PODS, self.namespaces.refresh(PODS, cluster, (pods, Group::Kind), write_namespaces)?)?;
        cache::write_family(out, OUTAGE, self.outage.refresh(OUTAGE, cluster, (pods, Group::Outage), write_outage)?)
    }
}

fn write_outage(lines: &mut Lines, pods: Vec<&Entry>) -> io::Result<()> {
    let Some(outage) = Outage::of(pods.into_iter().map(|pod| &pod.item)) else { return Ok(()) };
    lines.labels([("zone", outage.zone.unwrap_or_default()), ("text", &outage.lines().join("\n"))]).value(outage.nodes)
}

fn groups<'a, K: Ord>(pods: Vec<&'a Entry>, key: impl Fn(&'a Entry) -> Option<K>) -> BTreeMap<K, Vec<&'a Entry>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    for (key, pod) in pods.into_iter().filter_map(|pod| Some((key(pod)?, pod))) {
        groups.entry(key).or_default().push(pod);
    }
    groups
}

fn write_nodes(lines: &mut Lines, pods: Vec<&Entry>) -> io::Result<()> {
    groups(pods, Entry::node_group).into_iter().try_for_each(|([node, namespace], pods)| {
        lines.labels([("of", "node"), ("namespace", namespace), ("node", node), ("state", pods[0].node.into())]);
        finish(lines, pods, |item| {
            let pod = item.fields();
            let workload = format!("{} {}", pod.workload_kind, pod.workload_name);
            let workload = if pod.workload_name.is_empty() { String::new() } else { format!(" of {workload:?}") };
            let task =
                item.pod.task.as_ref().map(|task| format!(" ({} {:?})", task.scheduler.name(), task.for_pasting()));
            let gpus = if pod.gpus > 0 { counted(pod.gpus, "GPU") } else { "unresolved claims".into() };
            format!("{namespace}/{}{workload}{}: {}, {gpus}", pod.pod, task.unwrap_or_default(), pod.cause)
        })
    })
}

fn write_workloads(lines: &mut Lines, pods: Vec<&Entry>, copied: &[PodLabel]) -> io::Result<()> {
    groups(pods, Entry::workload_group).into_iter().try_for_each(|((values, _), pods)| {
        lines.labels([("of", "workload"), ("node", "")]);
        lines.labels(["namespace", "workload_kind", "workload_name", "queue"].into_iter().zip(values));
        lines.labels(PodLabel::of(copied, &pods[0].item));
        finish(lines, pods, |item| format!("{} on {}: {}", item.pod.name, item.node_name(), item.verdict.cause))
    })
}

/// Adds the most overdue pod with its deadline, a few others, and the GPUs of all.
fn finish(lines: &mut Lines, mut pods: Vec<&Entry>, describe: impl Fn(&Item) -> String) -> io::Result<()> {
    let last_named = MAX_OTHERS.min(pods.len() - 1);
    pods.select_nth_unstable_by(last_named, Entry::most_overdue_first).0.sort_by(Entry::most_overdue_first);
    let first = &pods[0].item;
    let deadline = first.overdue_seconds.map(|_| first.pod.deadline.sort_key().as_second().to_string());
    lines.labels([("pod", &*first.pod.name), ("first", &describe(first)), ("deadline", &deadline.unwrap_or_default())]);
    lines.labels([("others", &*others(pods[1..].iter().map(|pod| describe(&pod.item))))]);
    lines.value(pods.iter().map(|pod| pod.item.gpus_held()).sum::<u64>())
}

fn others(pods: impl ExactSizeIterator<Item = String>) -> String {
    let more = (pods.len() > MAX_OTHERS).then(|| format!("and {} more", pods.len() - MAX_OTHERS));
    Vec::from_iter(pods.take(MAX_OTHERS).chain(more)).join("\n")
}

fn write_removed(lines: &mut Lines, removed: &[Removed]) -> io::Result<()> {
    let describe = |one: &Removed| format!("{}/{} was force-deleted, and may still run", one.namespace, one.pod);
    removed.chunk_by(|a, b| (&a.node, &a.namespace) == (&b.node, &b.namespace)).try_for_each(|pods| {
        let Removed { node, namespace, pod, .. } = &pods[0];
        lines.labels([("of", "removed"), ("namespace", namespace), ("node", node), ("pod", pod)]);
        lines.labels([("first", &*describe(&pods[0])), ("others", &others(pods[1..].iter().map(describe)))]);
        lines.value(pods.iter().map(|one| u64::from(one.gpus)).sum::<u64>())
    })
}

fn write_namespaces(lines: &mut Lines, pods: Vec<&Entry>) -> io::Result<()> {
    groups(pods, Entry::kind_group).into_iter().try_for_each(|((values, finalizers), pods)| {
        lines.labels(["namespace", "classification", "node"].into_iter().zip(values));
        lines.labels([("finalizers", &*finalizers.join(","))]).value(pods.len())
    })
}
