//! Finds the terminating pods once, and gathers the evidence that the exporter gets from its watches.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::StreamExt;
use kube::core::{Selector, SelectorExt};

use super::claims;
use super::reader::{Listing, Reader, Unlisted};
use crate::api::extract::{self, Extractor, FAILED_KILL_POD};
use crate::api::resource::{Collection, Resource, is_object_name};
use crate::api::wire::{Encoding, Field, Raw, model};
use crate::diagnosis::cause::depends_on_job;
use crate::diagnosis::facts::{Evidence, KillFailure, Lookup, Node, Owner, Pod, Surroundings};
use crate::diagnosis::route::{Route, route};

/// For more objects than this, one list is cheaper than a read of each.
const MAX_SINGLE_READS: usize = 16;
const CONCURRENCY: usize = 8;

pub(crate) async fn terminating(
    reader: &Reader,
    extractor: &Extractor,
    pods: Collection,
    selector: &Selector,
) -> Result<Listing<Pod>, Unlisted> {
    let pick = |object: Raw| {
        if !object.header()?.terminating {
            return Ok(None);
        }
        let pod: model::Pod = object.decode()?;
        Ok(extractor.pod(&pod).filter(|_| selector.matches(&pod.metadata.labels)))
    };
    let pods = reader.narrowed_to_terminating(Collection { label_selector: selector.to_string(), ..pods });
    reader.scan(&pods, Encoding::Protobuf, pick).await
}

/// What one read found around some pods.
struct Findings<'a> {
    nodes: HashMap<&'a str, Lookup<Arc<Node>>>,
    namespaces: HashMap<&'a str, Lookup<()>>,
    kill_failures: HashMap<&'a str, ListedKillFailures>,
    claims: HashMap<(&'a str, &'a str), u32>,
    jobs: HashMap<(&'a str, Option<&'a Owner>), Lookup<()>>,
}

impl Surroundings for Findings<'_> {
    fn node(&self, name: &str) -> Lookup<Arc<Node>> {
        self.nodes.get(name).cloned().unwrap_or_default()
    }

    fn namespace(&self, name: &str) -> Lookup<()> {
        self.namespaces.get(name).copied().unwrap_or_default()
    }

    fn owning_job(&self, pod: &Pod) -> Lookup<()> {
        self.jobs.get(&(&*pod.namespace, pod.owning_job.as_ref())).copied().unwrap_or_default()
    }

    fn latest_kill_failure(&self, pod: &Pod) -> Lookup<KillFailure> {
        match self.kill_failures.get(&*pod.namespace) {
            Some(read) if read.complete || read.latest.contains_key(&pod.uid) => {
                read.latest.get(&pod.uid).copied().into()
            }
            _ => Lookup::Unknown,
        }
    }

    fn claimed_gpus(&self, namespace: &str, claim: &str) -> Option<u32> {
        self.claims.get(&(namespace, claim)).copied()
    }
}

/// The evidence for each of `pods`, in their order.
pub(crate) async fn gather(reader: &Reader, extractor: &Extractor, pods: &[Pod]) -> Vec<Evidence> {
    let namespace_names: BTreeSet<&str> = pods.iter().map(|pod| &*pod.namespace).collect();
    let node_names = pods.iter().filter_map(|pod| pod.node.as_deref()).collect();
    let claim_names = pods.iter().flat_map(|pod| pod.claims.iter().map(|claim| (&*pod.namespace, &*claim.name)));
    let (nodes, namespaces, kill_failures, claims) = tokio::join!(
        by_name(reader, Resource::NODES, &node_names, |node: &model::Node| Arc::new(extract::node(node))),
        by_name(reader, Resource::NAMESPACES, &namespace_names, |_: &model::Object| ()),
        each(namespace_names.iter().copied(), async |namespace| (namespace, kill_failures(reader, namespace).await)),
        claims::gpus(reader, extractor, claim_names),
    );
    let mut findings = Findings { nodes, namespaces, kill_failures, claims, jobs: HashMap::new() };

    let asking = pods.iter().filter(|pod| depends_on_job(pod, &Evidence::about(pod, &findings)));
    let asking: HashMap<_, &Pod> = asking.map(|pod| ((&*pod.namespace, pod.owning_job.as_ref()), pod)).collect();
    findings.jobs = each(asking, async |(job, pod)| (job, owning_job(reader, pod).await)).await;
    pods.iter().map(|pod| Evidence::about(pod, &findings)).collect()
}

/// As much of the evidence as a route depends on, for a caller that has read the nodes.
pub(super) async fn for_routes(
    reader: &Reader,
    pods: &[Pod],
    nodes: &HashMap<String, Lookup<Arc<Node>>>,
) -> Vec<Evidence> {
    let namespaces = |of: fn(&&Pod) -> bool| pods.iter().filter(of).map(|pod| &*pod.namespace).collect::<BTreeSet<_>>();
    let held = namespaces(|pod| !pod.finalizers.is_empty());
    let bound = namespaces(|pod| pod.containers.any_maybe_lost || route(pod, &Evidence::default()) != Route::Object);
    let (namespaces, kill_failures) = tokio::join!(
        by_name(reader, Resource::NAMESPACES, &held, |_: &model::Object| ()),
        each(bound, async |namespace| (namespace, kill_failures(reader, namespace).await)),
    );
    let nodes = nodes.iter().map(|(name, node)| (&**name, node.clone())).collect();
    let findings = Findings { nodes, namespaces, kill_failures, claims: HashMap::new(), jobs: HashMap::new() };
    pods.iter().map(|pod| Evidence::about(pod, &findings)).collect()
}

/// Runs a few reads at a time.
pub(super) async fn each<T, U, All: Default + Extend<U>>(
    questions: impl IntoIterator<Item = T>,
    read: impl AsyncFn(T) -> U,
) -> All {
    futures::stream::iter(questions).map(|question| read(question)).buffer_unordered(CONCURRENCY).collect().await
}

pub(crate) async fn owning_job(reader: &Reader, pod: &Pod) -> Lookup<()> {
    let Some(job) = pod.owning_job.as_ref().filter(|job| is_object_name(&job.name)) else { return Lookup::Missing };
    extract::by_uid(reader.get(Resource::JOBS, &pod.namespace, &job.name).await, job)
}

async fn by_name<'a, T: Field, U: Clone>(
    reader: &Reader,
    resource: Resource,
    names: &BTreeSet<&'a str>,
    reduce: impl Fn(&T) -> U,
) -> HashMap<&'a str, Lookup<U>> {
    if names.len() > MAX_SINGLE_READS && reader.api().is_some() {
        let pick = |object: Raw| {
            names.get(&*object.header()?.name).map(|&name| Ok((name, reduce(&object.decode()?)))).transpose()
        };
        // Someone who may not list may still be allowed to get.
        if let Ok(listing) = reader.scan(&resource.within(None), Encoding::Protobuf, pick).await
            && listing.skipped.is_empty()
        {
            let found: HashMap<&str, U> = listing.items.into_iter().collect();
            return names.iter().map(|&name| (name, found.get(name).cloned().into())).collect();
        }
    }
    each(names, async |&name| (name, reader.get(resource, "", name).await.map(&reduce))).await
}

/// Those of one namespace.
#[derive(Default)]
struct ListedKillFailures {
    /// By pod UID.
    latest: HashMap<String, KillFailure>,
    /// Every event could be read.
    complete: bool,
}

/// One query for the namespace: a query by UID would read all its events just the same.
async fn kill_failures(reader: &Reader, namespace: &str) -> ListedKillFailures {
    let events = Resource::EVENTS.within(Some(namespace)).with_field("reason", FAILED_KILL_POD);
    let pick = |object: Raw| {
        let event: model::Event = object.decode()?;
        Ok(extract::kill_failure(&event).map(|failure| (event.involved.uid, failure)))
    };
    let listing = reader.scan(&events, Encoding::Protobuf, pick).await;
    let Ok(mut listing) = listing.map_err(|reason| reader.note_unseen(reason)) else {
        return ListedKillFailures::default();
    };
    let complete = listing.skipped.is_empty();
    listing.skipped.into_iter().for_each(|reason| reader.note_unseen(reason));
    // Of two for one pod, the later goes into the map last.
    listing.items.sort_unstable();
    ListedKillFailures { latest: listing.items.into_iter().collect(), complete }
}
