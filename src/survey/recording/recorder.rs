//! Passes each read on to the cluster once, and keeps the answer.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use http::Request;
use jiff::Timestamp;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::OnceCell;

use super::query::{Address, Query, TERMINATING};
use super::reduce::Reducer;
use super::replay::{derive, respond};
use super::{KIND, Read, RecordedAnswer, RecordedFailure, Recording, VERSION};
use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::list::{Freshness, list};
use crate::api::resource::{Collection, Resource};
use crate::api::wire::{DecodeError, Encoding, Raw};

const PAGE_SIZE: u32 = 2000;

#[derive(Clone)]
pub(crate) struct Recorder {
    cluster: Api,
    tape: Arc<Mutex<Tape>>,
}

#[derive(Default)]
struct Tape {
    asked: BTreeMap<Query, Arc<OnceCell<RecordedAnswer>>>,
    reads: Vec<Read>,
    items: Vec<Box<RawValue>>,
    /// By its text, so that an object that several reads gave is saved once.
    places: HashMap<String, usize>,
    reducer: Reducer,
}

impl Recorder {
    pub fn new(cluster: Api) -> Self {
        Self { cluster, tape: Arc::default() }
    }

    /// Its callers get the answers as they are saved, and so make the reads that they will make of the dump.
    pub fn api(&self) -> Api {
        let recorder = self.clone();
        Api::in_process(tower::service_fn(move |request: Request<Body>| {
            let (recorder, query) = (recorder.clone(), Query::of(&request));
            async move {
                let cell = recorder.tape.lock().asked.entry(query.clone()).or_default().clone();
                let answer = cell.get_or_init(|| recorder.record(query)).await.clone();
                respond(answer, &recorder.tape.lock().items)
            }
        }))
        .recorded()
    }

    async fn record(&self, query: Query) -> RecordedAnswer {
        let derived = |tape: &Tape| derive(&query, &tape.reads, &tape.items);
        if let Some(answer) = (query.field_selector == TERMINATING).then(|| derived(&self.tape.lock())).flatten() {
            return answer;
        }
        let read_at = Timestamp::now();
        let answer = self.fetch(&query).await.unwrap_or_else(|error| RecordedAnswer::Error(error.into()));
        self.tape.lock().reads.push(Read::new(query, read_at, answer.clone()));
        answer
    }

    async fn fetch(&self, query: &Query) -> Result<RecordedAnswer, ApiError> {
        // The path is all that the requests need, and a command makes few enough to keep their names for good.
        let (api, last) = query.path.clone().leak().rsplit_once('/').unwrap_or_default();
        let resource = Resource::cluster_wide(api, last, "");
        let Some(address) = query.address() else {
            return Ok(RecordedAnswer::Document(self.cluster.read(resource, &query.path).await?));
        };
        if address.name.is_some() {
            let object = self.cluster.read(resource, &query.path).await?;
            return Ok(RecordedAnswer::Object(self.tape.lock().keep(query, address, object)?));
        }
        let only_terminating = query.field_selector == TERMINATING;
        let field_selector = if only_terminating { String::new() } else { query.field_selector.clone() };
        let collection =
            Collection { field_selector, label_selector: query.label_selector.clone(), ..resource.within(None) };
        let (mut places, mut decoded) = (Vec::new(), Ok(()));
        let mut take = |object: Raw| -> Result<(), DecodeError> {
            if !only_terminating || object.header()?.terminating {
                places.push(self.tape.lock().keep(query, address, object.decode()?)?);
            }
            Ok(())
        };
        let each = |object: Raw| decoded = decoded.clone().and(take(object));
        let cluster = if query.metadata_only { self.cluster.clone().metadata_only() } else { self.cluster.clone() };
        list(&cluster, &collection, Freshness::Latest(PAGE_SIZE), Encoding::Json, each).await?;
        Ok(decoded.map(|()| RecordedAnswer::List(places))?)
    }

    pub fn finish(self, context: Option<String>, namespace: Option<String>) -> Recording {
        let (Tape { asked, mut reads, items, .. }, saved_at) =
            (std::mem::take(&mut *self.tape.lock()), Timestamp::now());
        let abandoned = asked.into_iter().filter(|(_, cell)| !cell.initialized());
        let silence = RecordedAnswer::Error(ApiError::Transport("no answer in time".into()).into());
        reads.extend(abandoned.map(|(query, _)| Read::new(query, saved_at, silence.clone())));
        reads.sort_by(|a, b| a.query.cmp(&b.query));
        let saved_by = env!("CARGO_PKG_VERSION").into();
        Recording { kind: KIND.into(), version: VERSION, saved_by, saved_at, context, namespace, reads, items }
    }
}

impl Tape {
    /// Returns the object's place.
    fn keep(&mut self, query: &Query, address: Address, object: Value) -> Result<usize, DecodeError> {
        let text = to_raw_value(&self.reducer.reduce(query, address, object)?)?;
        Ok(*self.places.entry(text.get().into()).or_insert_with(|| {
            self.items.push(text);
            self.items.len() - 1
        }))
    }
}

impl Read {
    fn new(query: Query, read_at: Timestamp, answer: RecordedAnswer) -> Self {
        let complete = !matches!(&answer, RecordedAnswer::Error(failure) if failure.reason != "NotFound");
        Self { query, read_at, complete, answer }
    }
}

impl From<ApiError> for RecordedFailure {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Status { code, reason, message, .. } => Self { code: Some(code), reason, message },
            other => Self { code: None, reason: String::new(), message: other.to_string() },
        }
    }
}
