//! Answers requests from a recording.

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{Request, Response};
use kube::client::Body;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tower::BoxError;

use super::query::{Query, TERMINATING};
use super::{Read, RecordedAnswer, RecordedFailure, Recording};
use crate::api::client::Api;

impl Recording {
    pub fn into_api(mut self) -> Api {
        self.reads.sort_by(|a, b| a.query.cmp(&b.query));
        let recording = Arc::new(self);
        Api::in_process(tower::service_fn(move |request: Request<Body>| {
            let answer = recording.answer(&Query::of(&request)).ok_or_else(|| recording.lacks());
            std::future::ready(answer.and_then(|answer| respond(answer, &recording.items)))
        }))
        .recorded()
    }

    fn lacks(&self) -> BoxError {
        let scope = self.namespace.as_ref().map(|name| format!(" in the {name} namespace")).unwrap_or_default();
        format!("not in the dump, which holds only what was being deleted{scope}, and its surroundings").into()
    }

    fn answer(&self, query: &Query) -> Option<RecordedAnswer> {
        match self.reads.binary_search_by(|read| read.query.cmp(query)) {
            Ok(place) => Some(self.reads[place].answer.clone()),
            Err(_) => derive(query, &self.reads, &self.items),
        }
    }
}

/// The answer to a read that was not made, if that of a wider one has it. Callers apply label selectors again.
pub(super) fn derive(query: &Query, reads: &[Read], items: &[Box<RawValue>]) -> Option<RecordedAnswer> {
    let wanted = query.address().filter(|_| !query.metadata_only)?;
    let name = wanted.name.or(query.field_selector.strip_prefix("metadata.name="));
    let is_wanted = |place: &usize| {
        let Named { metadata } = serde_json::from_str(items[*place].get()).unwrap_or_default();
        wanted.namespace.is_none_or(|namespace| namespace == metadata.namespace)
            && name.is_none_or(|name| name == metadata.name)
    };
    let mut wider = reads
        .iter()
        .filter(|read| !read.query.metadata_only && read.query.address().is_some_and(|read| read.spans(&wanted)));
    if wanted.name.is_some() {
        return wider.flat_map(|read| read.answer.places()).copied().find(is_wanted).map(RecordedAnswer::Object);
    }
    let fields = if name.is_some() { TERMINATING } else { &query.field_selector };
    match &wider.find(|read| read.query.field_selector == fields && read.query.label_selector.is_empty())?.answer {
        RecordedAnswer::List(places) => {
            let found: Vec<usize> = places.iter().copied().filter(is_wanted).collect();
            // An object that was not being deleted may still exist.
            (name.is_none() || !found.is_empty()).then_some(RecordedAnswer::List(found))
        }
        failure => Some(failure.clone()),
    }
}

#[derive(Default, Deserialize)]
struct Named<'a> {
    #[serde(borrow)]
    metadata: Names<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Names<'a> {
    name: &'a str,
    namespace: &'a str,
}

pub(super) fn respond(answer: RecordedAnswer, items: &[Box<RawValue>]) -> Result<Response<Body>, BoxError> {
    let (code, body) = match answer {
        RecordedAnswer::List(places) => {
            let objects: Vec<&str> = places.iter().map(|place| items[*place].get()).collect();
            (200, format!(r#"{{"metadata":{{"resourceVersion":"1"}},"items":[{}]}}"#, objects.join(",")))
        }
        RecordedAnswer::Object(place) => (200, items[place].get().into()),
        RecordedAnswer::Document(document) => (200, document.to_string()),
        RecordedAnswer::Error(RecordedFailure { code: None, message, .. }) => return Err(message.into()),
        RecordedAnswer::Error(failure @ RecordedFailure { code: Some(code), .. }) => (code, json!(failure).to_string()),
    };
    Ok(Response::builder().status(code).header(CONTENT_TYPE, "application/json").body(body.into_bytes().into())?)
}
