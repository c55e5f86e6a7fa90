//! The series that the alerts read: one for each node, workload and namespace, with the words for its alert.

use std::collections::BTreeMap;
use std::io;

use super::cache::{self, Entries, Entry, Kept};
use super::metrics::PodLabel;
use super::outage::Outage;
use super::text_format::{Family, Lines};
use crate::daemon::server::gzip::Gzip;
use crate::diagnosis::classification::Classification;
use crate::diagnosis::item::Item;
use crate::index::outages::Availability;
use crate::index::removed::Removed;
use crate::text::counted;

const GPUS: Family = ("stuck_pod_summary_gpus", "GPUs that the stuck pods of a node, a workload or the cluster hold.");
const PODS: Family = ("stuck_pod_summary_pods", "Stuck pods that no outage stands for.");
const OUTAGE: Family = ("stuck_pod_outage_nodes", "Nodes with stuck GPU pods that went down together.");
/// The kind of workload under which a team's pods in an outage are counted as one.
const IN_AN_OUTAGE: &str = "NodeOutage";
/// After the first pod.
const MAX_OTHERS: usize = 3;

#[derive(Default)]
pub(super) struct Summaries {
    nodes: Kept,
    workloads: Kept,
    namespaces: Kept,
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
        let nodes = &pods.shards(node_of);
        let nodes = self.nodes.refresh(GPUS, nodes, write_nodes)?;
        let workloads = &pods.shards(workload_of);
        let workloads = self.workloads.refresh(GPUS, workloads, |lines, pods| write_workloads(lines, pods, copied))?;
        let rest = cache::fresh(GPUS, cluster, |lines| {
            write_removed(lines, removed)?;
            lines.labels([("of", "cluster")]).value(pods.iter().map(|pod| pod.item.gpus_held()).sum::<u64>())
        })?;
        cache::write_family(out, GPUS, nodes.chain(workloads).chain([rest]))?;
        cache::write_family(out, PODS, self.namespaces.refresh(PODS, &pods.shards(kind_of), write_namespaces)?)?;

        let in_outage = pods.iter().filter(|pod| pod.node == Availability::Outage).map(|pod| pod.item);
        let Some(outage) = Outage::of(in_outage) else { return Ok(()) };
        let labels = [("zone", outage.zone.unwrap_or_default()), ("text", &outage.lines().join("\n"))];
        cache::write_family(
            out,
            OUTAGE,
            [cache::fresh(OUTAGE, cluster, |lines| lines.labels(labels).value(outage.nodes))?],
        )
    }
}

fn groups<'a, K: Ord>(
    pods: &[&'a Entry<'a>],
    key: impl Fn(&'a Entry<'a>) -> Option<K>,
) -> BTreeMap<K, Vec<&'a Entry<'a>>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    pods.iter()
        .filter_map(|pod| Some((key(pod)?, *pod)))
        .for_each(|(key, pod)| groups.entry(key).or_default().push(pod));
    groups
}

/// By namespace too, since one of `--namespaces` may be blind alone.
fn node_of<'a>(pod: &'a Entry) -> Option<[&'a str; 2]> {
    pod.item.may_hold_gpus().then(|| [pod.item.node_name(), &pod.item.pod.namespace])
}

fn write_nodes(lines: &mut Lines, pods: &[&Entry]) -> io::Result<()> {
    groups(pods, node_of).into_iter().try_for_each(|([node, namespace], pods)| {
        lines.labels([("of", "node"), ("namespace", namespace), ("node", node), ("state", pods[0].node.into())]);
        finish(lines, &pods, |item| {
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

fn workload_of<'a>(pod: &'a Entry) -> Option<([&'a str; 4], &'a [String])> {
    let (facts, workload) = (&*pod.item.pod, &pod.item.pod.workload);
    let (kind, name) =
        if pod.node == Availability::Outage { (IN_AN_OUTAGE, "") } else { (&*workload.kind, &*workload.name) };
    pod.item.may_hold_gpus().then_some(([&facts.namespace, kind, name, &workload.queue], &facts.labels))
}

fn write_workloads(lines: &mut Lines, pods: &[&Entry], copied: &[PodLabel]) -> io::Result<()> {
    groups(pods, workload_of).into_iter().try_for_each(|((values, _), pods)| {
        lines.labels([("of", "workload"), ("node", "")]);
        lines.labels(["namespace", "workload_kind", "workload_name", "queue"].into_iter().zip(values));
        lines.labels(PodLabel::of(copied, pods[0].item));
        finish(lines, &pods, |item| format!("{} on {}: {}", item.pod.name, item.node_name(), item.verdict.cause))
    })
}

/// Adds the most overdue pod with its deadline, a few others, and the GPUs of all.
fn finish(lines: &mut Lines, pods: &[&Entry], describe: impl Fn(&Item) -> String) -> io::Result<()> {
    let first = pods[0].item;
    let deadline = first.overdue_seconds.map(|_| first.pod.deadline.sort_key().as_second().to_string());
    lines.labels([("pod", &*first.pod.name), ("first", &describe(first)), ("deadline", &deadline.unwrap_or_default())]);
    lines.labels([("others", &*others(pods[1..].iter().map(|pod| describe(pod.item))))]);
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

/// Only a pod with GPUs keeps its node, since that node's page may cover it.
fn kind_of<'a>(pod: &'a Entry) -> Option<([&'a str; 3], &'a [String])> {
    let (item, classification) = (pod.item, pod.item.verdict.classification);
    let node = if item.may_hold_gpus() { item.node_name() } else { "" };
    let is_counted = pod.node != Availability::Outage || classification == Classification::InvalidTimestamp;
    is_counted.then(|| ([&*item.pod.namespace, classification.into(), node], item.pod.finalizers.names()))
}

fn write_namespaces(lines: &mut Lines, pods: &[&Entry]) -> io::Result<()> {
    groups(pods, kind_of).into_iter().try_for_each(|((values, finalizers), pods)| {
        lines.labels(["namespace", "classification", "node"].into_iter().zip(values));
        lines.labels([("finalizers", &*finalizers.join(","))]).value(pods.len())
    })
}
