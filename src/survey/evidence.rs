//! Finds the terminating pods once, and gathers the evidence that the exporter gets from its watches.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::StreamExt;
use kube::core::{Selector, SelectorExt};

use super::reader::{Listing, Reader};
use crate::api::extract::{self, Extractor, FAILED_KILL_POD};
use crate::api::resource::{Collection, Resource, is_object_name};
use crate::api::wire::{Encoding, Field, Raw, model};
use crate::diagnosis::cause::depends_on_job;
use crate::diagnosis::facts::{Evidence, KillFailure, Lookup, Pod};

/// For more objects than this, one list is cheaper than a read of each.
const MAX_SINGLE_READS: usize = 16;
const CONCURRENCY: usize = 8;

pub(crate) async fn terminating(
    reader: &Reader,
    extractor: &Extractor,
    pods: Collection,
    selector: &Selector,
) -> Result<Listing<Pod>, String> {
    let pick = |object: Raw| {
        if !object.header()?.terminating {
            return Ok(None);
        }
        let pod: model::Pod = object.decode()?;
        Ok(extractor.pod(&pod).filter(|_| selector.matches(&pod.metadata.labels)))
    };
    reader.scan(&Collection { label_selector: selector.to_string(), ..pods }, Encoding::Protobuf, pick).await
}

/// The evidence for each of `pods`, in their order.
pub(crate) async fn gather(reader: &Reader, pods: &[Pod]) -> Vec<Evidence> {
    let namespace_names: BTreeSet<&str> = pods.iter().map(|pod| &*pod.namespace).collect();
    let node_names = pods.iter().filter_map(|pod| pod.node.as_deref()).collect();
    let (nodes, namespaces, failures) = tokio::join!(
        by_name(reader, Resource::NODES, &node_names, |node: &model::Node| Arc::new(extract::node(node))),
        by_name(reader, Resource::NAMESPACES, &namespace_names, |_: &model::Object| ()),
        kill_failures(reader, &namespace_names),
    );
    let mut all: Vec<Evidence> = pods
        .iter()
        .map(|pod| Evidence {
            node: pod.node.as_deref().map_or(Lookup::Unknown, |name| nodes[name].clone()),
            namespace: namespaces[&*pod.namespace],
            job: Lookup::Unknown,
            latest_kill_failure: failures.get(&(pod.namespace.clone(), pod.uid.clone())).copied(),
        })
        .collect();

    let mut asking: HashMap<_, Vec<(&Pod, &mut Evidence)>> = HashMap::new();
    for (pod, evidence) in pods.iter().zip(&mut all).filter(|(pod, evidence)| depends_on_job(pod, evidence)) {
        asking
            .entry((&pod.namespace, pod.owning_job.as_ref().map(|job| (&job.name, &job.uid))))
            .or_default()
            .push((pod, evidence));
    }
    let ask = async |siblings: Vec<(&Pod, &mut Evidence)>| {
        let answer = owning_job(reader, siblings[0].0).await;
        siblings.into_iter().for_each(|(_, evidence)| evidence.job = answer);
    };
    futures::stream::iter(asking.into_values()).for_each_concurrent(CONCURRENCY, ask).await;
    all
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
    let read = |&name: &&'a str| {
        let reduce = &reduce;
        async move { (name, reader.get(resource, "", name).await.map(reduce)) }
    };
    futures::stream::iter(names).map(read).buffer_unordered(CONCURRENCY).collect().await
}

/// By namespace and pod UID. One query for each namespace: a query by UID would read all its events just the same.
async fn kill_failures(reader: &Reader, namespaces: &BTreeSet<&str>) -> HashMap<(String, String), KillFailure> {
    let read = |&namespace: &&str| {
        let events = Resource::EVENTS.within(Some(namespace)).with_field("reason", FAILED_KILL_POD);
        async move { reader.list(&events, Encoding::Protobuf, |event: &model::Event| event.reason == FAILED_KILL_POD).await }
    };
    let lists: Vec<_> = futures::stream::iter(namespaces).map(read).buffer_unordered(CONCURRENCY).collect().await;
    let mut latest = HashMap::new();
    for event in lists.iter().flatten().flatten() {
        if let Some(failure) = extract::kill_failure(event) {
            let known = latest.entry((event.metadata.namespace.clone(), event.pod_uid().to_owned())).or_insert(failure);
            *known = failure.max(*known);
        }
    }
    latest
}
