//! Fetches what a report has asked for into a snapshot.

mod batch;
mod sieve;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use strum::VariantArray;

use super::objects::Objects;
use super::query::{METADATA, Query};
use super::reads::{Answer, Document, Read};
use super::{Failure, Snapshot, Wanted};
use crate::api::client::Api;
use crate::api::discovery::DISCOVERY;
use crate::api::error::ApiError;
use crate::api::list::list_current;
use crate::api::resource::{Collection, Resource};
use crate::api::wire::{Encoding, Raw};
use crate::diagnosis::facts::Lookup;
use batch::{Batch, Strategy};
use sieve::Sieve;

const CONCURRENCY: usize = 8;
const DOCUMENT_CONCURRENCY: usize = 16;
const PAGE_SIZE: u32 = 2000;
/// The server gives up on a back end that does not answer only after half a minute, and an agent on a look well
/// before this.
const BACK_END_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Loader {
    pub api: Api,
    pub protobuf: &'static [Resource],
    /// The objects of earlier snapshots. They shape requests, and are never an answer.
    earlier: RefCell<Objects>,
    /// The wider lists that have failed, which are not tried again.
    failed: RefCell<BTreeSet<Collection>>,
}

impl Loader {
    pub fn new(api: Api) -> Self {
        let protobuf = &[Resource::PODS, Resource::EVENTS];
        Self { api, protobuf, earlier: RefCell::default(), failed: RefCell::default() }
    }

    pub fn remember(&self, objects: &Objects) {
        let mut earlier = self.earlier.borrow_mut();
        for (table, namespace, name, object) in objects.all() {
            earlier.insert(table, namespace, name, object.clone());
        }
    }

    /// Afterwards the snapshot has an answer or a failure for all that is `wanted`.
    pub async fn load(&self, wanted: Wanted, snapshot: &RefCell<Snapshot>) {
        let documents = stream::iter(BTreeSet::from_iter(wanted.documents));
        let documents = documents.for_each_concurrent(DOCUMENT_CONCURRENCY, async |document| {
            let answer = self.document(document).await;
            snapshot.borrow_mut().documents.insert(answer.path.clone(), answer);
        });
        tokio::join!(documents, self.objects(wanted.queries, snapshot));
        let skew = self.api.stats().clock_skew_seconds.unwrap_or_default();
        snapshot.borrow_mut().clock_skew = SignedDuration::from_secs(skew as i64);
    }

    async fn objects(&self, mut queries: Vec<Query>, snapshot: &RefCell<Snapshot>) {
        queries.sort_unstable();
        queries.dedup();
        for &strategy in Strategy::VARIANTS {
            let mut batches = strategy.batches(&queries, &self.earlier.borrow());
            if !matches!(strategy, Strategy::OneByOne) {
                batches.retain(|batch| !self.failed.borrow().contains(&batch.collection));
            }
            stream::iter(batches).for_each_concurrent(CONCURRENCY, |batch| self.batch(batch, snapshot)).await;
            queries.retain(|query| !is_answered(query, &snapshot.borrow()));
        }
    }

    async fn batch(&self, batch: Batch, snapshot: &RefCell<Snapshot>) {
        let (kind, filters) = (batch.queries[0].table(), batch.filters());
        let mut sieve = Sieve::new(batch.collection.resource, &filters);
        let outcome = self.request(&batch, |object| sieve.take(object, &snapshot.borrow())).await;

        let Snapshot { objects, reads, .. } = &mut *snapshot.borrow_mut();
        if let Err(error) = outcome {
            let (ended, open): (Vec<_>, Vec<_>) =
                batch.queries.iter().partition(|query| batch.is_last_resort_for(query));
            for query in ended {
                let error = Some(Failure::from(error.clone()));
                reads.add(Read { kind: kind.clone(), filter: query.filter.clone(), gaps: Vec::new(), error });
            }
            if !open.is_empty() {
                self.failed.borrow_mut().insert(batch.collection.clone());
            }
            return;
        }
        for object in std::mem::take(&mut sieve.kept) {
            sieve.gaps.extend(objects.add(&kind, object).err().map(|error| format!("a {kind}: {error}")));
        }
        for filter in filters.iter().filter(|_| !batch.is_a_guess) {
            reads.add(Read { kind: kind.clone(), filter: filter.clone(), gaps: sieve.gaps.clone(), error: None });
        }
    }

    async fn request(&self, batch: &Batch, mut each: impl FnMut(Raw)) -> Result<(), ApiError> {
        let collection @ Collection { resource, namespace, .. } = &batch.collection;
        if let Some(name) = batch.name() {
            let namespace = namespace.as_deref().unwrap_or_default();
            if let Lookup::Found(object) = self.api.get::<Value>(*resource, namespace, name).await? {
                each(Raw::Parsed(&object));
            }
            return Ok(());
        }
        let encoding = if self.protobuf.contains(resource) { Encoding::Protobuf } else { Encoding::Json };
        let mut list = async |api: Api| list_current(&api, collection, PAGE_SIZE, encoding, &mut each).await.map(drop);
        match resource.kind {
            METADATA => self.unless_broken(async |api| list(api.metadata_only()).await).await,
            _ => list(self.api.clone()).await,
        }
    }

    async fn document(&self, document: Document) -> Answer {
        let (path, read_at) = (document.path(), Timestamp::now());
        let promptly = async |api: Api| api.within(BACK_END_TIMEOUT, api.read(DISCOVERY, path)).await;
        let outcome = match document {
            Document::Groups => self.api.read(DISCOVERY, path).await,
            Document::Resources(_) => self.unless_broken(promptly).await,
            Document::Report(_) => promptly(self.api.clone()).await,
        };
        let error = outcome.as_ref().err().cloned().map(Failure::from);
        Answer { path: path.into(), read_at, document: outcome.unwrap_or_default(), error }
    }

    /// For a request whose failure is a finding, so that it is repeated only if it was throttled.
    async fn unless_broken<T>(&self, mut request: impl AsyncFnMut(Api) -> Result<T, ApiError>) -> Result<T, ApiError> {
        match request(self.api.once()).await {
            // A cache that cannot convert its objects answers 429 for good.
            Err(error) if error.code() == Some(429) && !error.to_string().contains("initializing") => {
                request(self.api.clone()).await
            }
            other => other,
        }
    }
}

fn is_answered(query: &Query, snapshot: &Snapshot) -> bool {
    let namespace = query.filter.namespace.as_deref().unwrap_or_default();
    let is_held = query.name().is_some_and(|name| snapshot.objects.get(&query.table(), namespace, name).is_some());
    is_held || snapshot.reads.answering(query).is_some()
}
