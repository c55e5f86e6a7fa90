//! What the procedure decides on: which pods and nodes a selection covers, and their state.
//!
//! A read that fails is an error here, since it could shrink the scope. Files hold only a part of a cluster, so there
//! the rest is taken to be absent.

mod findings;
pub(crate) mod ghosts;
mod health;
mod jobs;
mod nodes;
pub(crate) mod notes;
pub(crate) mod observer;
pub(crate) mod scope;
pub(crate) mod seen;
pub(crate) mod selection;
mod surroundings;
pub(crate) mod witness;

use std::rc::Rc;

use anyhow::{Context, bail};

use super::Cluster;
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::workload::task::Task;
use crate::procedure::note::PodRef;
use crate::snapshot::{Decode, Failure, Query, Snapshot};

pub(crate) fn reference(pod: &model::Pod) -> PodRef {
    let model::Metadata { namespace, name, uid, .. } = &pod.metadata;
    PodRef {
        namespace: namespace.clone(),
        name: name.clone(),
        uid: uid.clone(),
        node: pod.spec.node.clone(),
        attempt: Task::of(pod).and_then(|task| task.attempt()),
    }
}

pub(crate) fn references(pods: &[Rc<model::Pod>]) -> impl Iterator<Item = PodRef> {
    pods.iter().map(|pod| reference(pod))
}

/// `Unknown` only for files that do not tell.
fn get<T: Decode>(
    snapshot: &Snapshot,
    resource: Resource,
    namespace: &str,
    name: &str,
) -> anyhow::Result<Lookup<Rc<T>>> {
    if snapshot.is_excerpt() && snapshot.get::<()>(resource, namespace, name) == Lookup::Unknown {
        return Ok(Lookup::Unknown);
    }
    let object = snapshot.try_get(resource, namespace, name);
    Ok(object.with_context(|| format!("cannot read {} {name}", resource.kind))?.into())
}

/// All of the list, or an error.
fn list<T: Decode>(snapshot: &Snapshot, query: &Query) -> anyhow::Result<Vec<Rc<T>>> {
    let list = snapshot.try_list(query);
    if snapshot.is_excerpt() {
        return Ok(list.map(|list| list.items).unwrap_or_default());
    }
    let list = list.with_context(|| format!("cannot list {query}"))?;
    match list.gaps.first() {
        Some(gap) => bail!("cannot read {gap}"),
        None => Ok(list.items),
    }
}

fn stuck_pods(cluster: Cluster, query: Query) -> anyhow::Result<Vec<Rc<model::Pod>>> {
    let mut pods = list::<model::Pod>(cluster.snapshot, &query.terminating())?;
    pods.retain(|pod| cluster.stuck(pod).is_some());
    Ok(pods)
}

/// Makes every lookup before it fails for one, so that those which are pending are fetched in one round.
fn all<T>(lookups: impl IntoIterator<Item = anyhow::Result<T>>) -> anyhow::Result<Vec<T>> {
    Vec::from_iter(lookups).into_iter().collect()
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(Failure::is_forbidden)
}
