//! Reads what the procedure decides on: which pods and nodes a selection covers, and their state.
//!
//! In a cluster, a read that fails is an error, since it could shrink the scope. Files hold only a part of a cluster,
//! so there the rest is taken to be absent.

mod batches;
mod ghosts;
mod health;
mod jobs;
mod nodes;
pub(crate) mod notes;
pub(crate) mod observer;
pub(crate) mod scope;
pub(crate) mod selection;

use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;

use super::agent::Agents;
use super::reader::{Reader, Unlisted};
use crate::api::error::ApiError;
use crate::api::extract::Extractor;
use crate::api::resource::{Collection, Resource};
use crate::api::wire::{Encoding, Field, Raw, model};
use crate::diagnosis::facts::{Lookup, Pod};
use crate::diagnosis::node_report::NoReport;
use crate::diagnosis::workload::task::Task;
use crate::procedure::note::PodRef;

/// Where to read, and how to judge what is read.
#[derive(Clone, Copy)]
pub(crate) struct Vantage<'a> {
    pub reader: &'a Reader,
    pub extractor: &'a Extractor,
    pub threshold: Duration,
    pub frozen_time: Option<Timestamp>,
    pub agent_namespace: Option<&'a str>,
}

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

impl Vantage<'_> {
    pub fn now(self) -> Timestamp {
        self.frozen_time.unwrap_or_else(Timestamp::now)
    }

    fn is_live(self) -> bool {
        self.reader.api().is_some()
    }

    /// `None` if there is no agent, or no right to ask it. A failure to find out is an error, since the agent has a veto.
    async fn agents(self) -> anyhow::Result<Option<Agents>> {
        match self.reader.agents(self.agent_namespace).await {
            Some(Err(NoReport::Silent(reason))) => {
                bail!("cannot find out whether stuck-pod-agent is installed: {reason}")
            }
            found => Ok(found.and_then(Result::ok)),
        }
    }

    /// The pod's facts, if it is stuck.
    fn stuck(self, object: &model::Pod) -> Option<Pod> {
        self.extractor.pod(object).filter(|pod| pod.deadline.is_stuck(self.now(), self.threshold))
    }

    /// `Unknown` only for files that do not tell.
    async fn get<T: Field>(self, resource: Resource, namespace: &str, name: &str) -> anyhow::Result<Lookup<T>> {
        match self.reader.api() {
            Some(api) => api.get(resource, namespace, name).await.map_err(|error| {
                let kind = resource.kind;
                anyhow::Error::new(error).context(format!("cannot read {kind} {name}"))
            }),
            None => Ok(self.reader.get(resource, namespace, name).await),
        }
    }

    /// All that `pick` keeps, or an error.
    async fn list<T>(
        self,
        collection: &Collection,
        encoding: Encoding,
        pick: impl Fn(Raw) -> Result<Option<T>, crate::api::wire::DecodeError>,
    ) -> anyhow::Result<Vec<T>> {
        match self.reader.scan(collection, encoding, pick).await {
            Ok(listing) if self.is_live() && !listing.skipped.is_empty() => bail!("cannot read {}", listing.skipped[0]),
            Ok(listing) => Ok(listing.items),
            Err(reason) if self.is_live() => Err(ListFailure(reason).into()),
            Err(_) => Ok(Vec::new()),
        }
    }

    async fn pods(
        self,
        collection: &Collection,
        keep: impl Fn(&model::Pod) -> bool,
    ) -> anyhow::Result<Vec<model::Pod>> {
        self.list(collection, Encoding::Protobuf, |object| Ok(Some(object.decode()?).filter(&keep))).await
    }

    /// Cheaper than [`Self::pods`], as it decodes only those that are terminating.
    async fn stuck_pods(
        self,
        collection: &Collection,
        keep: impl Fn(&model::Pod) -> bool,
    ) -> anyhow::Result<Vec<model::Pod>> {
        let pick = |object: Raw| {
            let pod: Option<model::Pod> = object.header()?.terminating.then(|| object.decode()).transpose()?;
            Ok(pod.filter(|pod| keep(pod) && self.stuck(pod).is_some()))
        };
        self.list(&self.reader.narrowed_to_terminating(collection.clone()), Encoding::Protobuf, pick).await
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot list {0}")]
struct ListFailure(Unlisted);

fn has_status(error: &anyhow::Error, code: u16) -> bool {
    let of_list = error.downcast_ref().and_then(|ListFailure(list)| list.code);
    of_list.or(error.downcast_ref().and_then(ApiError::code)) == Some(code)
}

fn on_node(name: &str) -> Collection {
    Resource::PODS.within(None).with_field("spec.nodeName", name)
}
