//! A dump of version 1 has each request that was made, with its answer.

use std::rc::Rc;

use anyhow::Context;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;

use crate::snapshot::kinds::{AGENT_LABEL, AGENT_PODS, Kind};
use crate::snapshot::objects::Object;
use crate::snapshot::query::{Filter, Key, Only};
use crate::snapshot::reads::{Answer, Read};
use crate::snapshot::{Failure, Snapshot};

/// It marked a list from which all but the terminating objects were left out.
const TERMINATING: &str = "metadata.deletionTimestamp!=";

#[derive(Deserialize)]
struct Transcript {
    reads: Vec<Request>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    path: String,
    field_selector: String,
    label_selector: String,
    metadata_only: bool,
    read_at: Timestamp,
    /// True for an error too, if it says that the object does not exist.
    complete: bool,
    /// Places in `items`.
    list: Option<Vec<usize>>,
    object: Option<usize>,
    document: Value,
    error: Option<Failure>,
}

pub(super) fn migrate(without_items: &[u8], items: Vec<Rc<Object>>) -> anyhow::Result<Snapshot> {
    let Transcript { mut reads } = serde_json::from_slice(without_items)?;
    // Of two copies of an object, the later stays.
    reads.sort_by_key(|request| request.read_at);
    let mut snapshot = Snapshot::default();
    for request in reads {
        let Some(read) = request.as_read() else {
            let Request { path, read_at, document, error, .. } = request;
            snapshot.documents.insert(path.clone(), Answer { path, read_at, document, error });
            continue;
        };
        let has_answer = request.list.is_some() || request.object.is_some() || request.error.is_some();
        anyhow::ensure!(has_answer, "a read has no answer");
        for place in request.list.iter().flatten().chain(&request.object) {
            snapshot.objects.add(&read.kind, items.get(*place).context("an item is missing")?.clone())?;
        }
        snapshot.reads.add(read);
    }
    Ok(snapshot)
}

impl Request {
    /// `None` if it was for a document.
    fn as_read(&self) -> Option<Read> {
        let parts: Vec<&str> = self.path.split('/').collect();
        let (api, rest) = parts.split_at_checked(if parts.get(1) == Some(&"api") { 3 } else { 4 })?;
        let (namespace, plural, name) = match *rest {
            [plural] => (None, plural, None),
            [plural, name] => (None, plural, Some(name)),
            ["namespaces", namespace, plural] => (Some(namespace), plural, None),
            ["namespaces", namespace, plural, name] => (Some(namespace), plural, Some(name)),
            _ => return None,
        };
        let kind = match Kind::with_plural(plural).filter(|_| !self.metadata_only) {
            Some(_) if plural == "pods" && self.label_selector == AGENT_LABEL => AGENT_PODS.kind.into(),
            Some(kind) => kind.name.into(),
            None => format!("{}/{plural}", api.join("/")),
        };
        let mut filter = self.filter();
        filter.namespace = namespace.map(Into::into);
        if let Some(name) = name {
            filter.key = Some((Key::Name, percent_decode_str(name).decode_utf8_lossy().into()));
        }
        let is_absent = name.is_some() && self.complete;
        Some(Read { kind, filter, gaps: Vec::new(), error: self.error.clone().filter(|_| !is_absent) })
    }

    fn filter(&self) -> Filter {
        let filter = Filter { label_selector: self.label_selector.clone(), ..Filter::default() };
        let (field, value) = self.field_selector.split_once('=').unwrap_or_default();
        match Key::FIELDS.iter().find(|(_, known)| *known == field) {
            Some((key, _)) => Filter { key: Some((*key, value.into())), ..filter },
            None if self.field_selector == TERMINATING => Filter { only: Some(Only::Terminating), ..filter },
            None => Filter { field_selector: self.field_selector.clone(), ..filter },
        }
    }
}
