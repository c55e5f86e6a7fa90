//! The terminating pods, and the evidence about each that the exporter gets from its watches.

use std::sync::Arc;

use anyhow::Context;
use kube::core::{Selector, SelectorExt};

use super::{Cluster, claims, node};
use crate::api::extract::{self, FAILED_KILL_POD};
use crate::api::resource::{Resource, is_object_name};
use crate::api::wire::model;
use crate::diagnosis::cause::depends_on_job;
use crate::diagnosis::facts::{Evidence, KillFailure, Lookup, Node, Pod, Surroundings};
use crate::diagnosis::item::Item;
use crate::snapshot::{Key, List, Query, Snapshot};

pub(crate) fn terminating(cluster: Cluster, namespace: Option<&str>, selector: &Selector) -> anyhow::Result<List<Pod>> {
    let query = Query::all(Resource::PODS, namespace).terminating().narrowed_by_labels(selector);
    let List { items, gaps } = cluster.snapshot.try_list::<model::Pod>(&query).with_context(|| query.to_string())?;
    let selected = items.iter().filter(|pod| selector.matches(&pod.metadata.labels));
    Ok(List { items: selected.filter_map(|pod| cluster.extractor.pod(pod)).collect(), gaps })
}

impl Surroundings for Cluster<'_> {
    fn node(&self, name: &str) -> Lookup<Arc<Node>> {
        node::facts(self.snapshot, name)
    }

    fn namespace(&self, name: &str) -> Lookup<()> {
        self.snapshot.get::<()>(Resource::NAMESPACES, "", name).map(|_| ())
    }

    /// It costs a request for each Job, so [`about`] adds it where it matters.
    fn owning_job(&self, _: &Pod) -> Lookup<()> {
        Lookup::Unknown
    }

    fn latest_kill_failure(&self, pod: &Pod) -> Lookup<KillFailure> {
        let (events, is_complete) = self.snapshot.list_part::<model::Event>(&kill_failures_of(pod));
        match events.iter().filter_map(|event| extract::kill_failure(event)).max() {
            None if !is_complete => Lookup::Unknown,
            latest => latest.into(),
        }
    }

    fn claimed_gpus(&self, namespace: &str, claim: &str) -> Option<u32> {
        Some(self.extractor.claimed_gpus(&*claims::read(self.snapshot, namespace, claim)?))
    }
}

pub(super) fn kill_failures(namespace: Option<&str>) -> Query {
    Query::all(Resource::EVENTS, namespace).narrowed_by_field("reason", FAILED_KILL_POD)
}

/// One request for the namespace: a request by UID would read all its events just the same.
pub(super) fn kill_failures_of(pod: &Pod) -> Query {
    kill_failures(Some(&pod.namespace)).by(Key::Subject, &pod.uid)
}

/// All that the pod's verdict rests on.
pub(crate) fn about(cluster: Cluster, pod: &Pod) -> Evidence {
    match cluster.snapshot.once_read(|| Evidence::about(pod, &cluster)) {
        Some(evidence) if depends_on_job(pod, &evidence) => {
            Evidence { job: owning_job(cluster.snapshot, pod), ..evidence }
        }
        evidence => evidence.unwrap_or_default(),
    }
}

pub(crate) fn item(cluster: Cluster, pod: Pod) -> Item {
    let evidence = about(cluster, &pod);
    Item::new(pod.into(), &evidence, cluster.now)
}

/// As much of the evidence as a route depends on, for a caller that has read the node.
pub(super) fn for_route(cluster: Cluster, pod: &Pod, node: Lookup<Arc<Node>>) -> Evidence {
    let mut evidence = Evidence { node, ..Evidence::default() };
    if !pod.finalizers.is_empty() {
        evidence.namespace = cluster.namespace(&pod.namespace);
    }
    if pod.node.is_some() {
        evidence.latest_kill_failure = kill_failure_for_route(cluster, pod);
    }
    evidence
}

/// What files lack is taken to be absent, so that their steps can be shown.
pub(crate) fn kill_failure_for_route(cluster: Cluster, pod: &Pod) -> Lookup<KillFailure> {
    match cluster.latest_kill_failure(pod) {
        Lookup::Unknown if cluster.snapshot.is_excerpt() => Lookup::Missing,
        failure => failure,
    }
}

pub(crate) fn owning_job(snapshot: &Snapshot, pod: &Pod) -> Lookup<()> {
    let Some(job) = pod.owning_job.as_ref().filter(|job| is_object_name(&job.name)) else { return Lookup::Missing };
    let found = snapshot.get::<model::Object>(Resource::JOBS, &pod.namespace, &job.name);
    extract::by_uid(found, job)
}
