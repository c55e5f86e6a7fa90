//! The output of `kubectl stuck dump`: each read that `list` and `explain` made, with its answer.
//!
//! It stands in for the API server, so the same code gives the same verdicts from it, and a read that was not made is
//! unknown.

mod query;
mod recorder;
mod reduce;
mod replay;

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::dump::SavedObject;
use query::Query;
pub(crate) use query::TERMINATING;
pub(crate) use recorder::Recorder;

pub(crate) const KIND: &str = "StuckPodDump";
/// Raise it only for a change that an older program would misread.
const VERSION: u64 = 1;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Recording {
    kind: String,
    version: u64,
    /// The program's version.
    saved_by: String,
    pub saved_at: Timestamp,
    pub context: Option<String>,
    /// `None` for all.
    pub namespace: Option<String>,
    #[serde(skip_serializing)]
    reads: Vec<Read>,
    #[serde(skip)]
    items: Vec<Box<RawValue>>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Read {
    #[serde(flatten)]
    query: Query,
    read_at: Timestamp,
    /// False if it failed, and so says nothing about the cluster.
    complete: bool,
    #[serde(flatten)]
    answer: RecordedAnswer,
}

/// A number is a place in `items`.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
enum RecordedAnswer {
    List(Vec<usize>),
    Object(usize),
    /// What is no object: discovery, or an agent's report.
    Document(Value),
    Error(RecordedFailure),
}

#[derive(Clone, Deserialize, Serialize)]
struct RecordedFailure {
    /// `None` if the server did not answer.
    code: Option<u16>,
    reason: String,
    message: String,
}

impl Recording {
    pub(super) fn parse(without_items: &[u8], items: Vec<SavedObject>) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct DumpVersion {
            version: u64,
        }
        const DAMAGED: &str = "it is a damaged dump; save it again";
        let DumpVersion { version } = serde_json::from_slice(without_items).context(DAMAGED)?;
        ensure!(
            version == VERSION,
            "it is a dump of version {version}, and this program reads version {VERSION}; upgrade it"
        );
        let mut recording: Self = serde_json::from_slice(without_items).context(DAMAGED)?;
        let raw = |object: SavedObject| anyhow::Ok(RawValue::from_string(String::from_utf8(object.0.into())?)?);
        recording.items = items.into_iter().map(raw).collect::<Result<_, _>>()?;
        let mut places = recording.reads.iter().flat_map(|read| read.answer.places());
        ensure!(places.all(|place| *place < recording.items.len()), DAMAGED);
        Ok(recording)
    }

    /// With a line for each read and each object, so that it can be looked through before it is sent.
    pub fn to_json(&self) -> serde_json::Result<String> {
        let head = serde_json::to_string_pretty(self)?;
        let reads: Vec<String> = self.reads.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
        let items: Vec<&str> = self.items.iter().map(|object| object.get()).collect();
        let (head, reads, items) = (head.trim_end_matches(['}', '\n']), reads.join(",\n    "), items.join(",\n    "));
        Ok(format!("{head},\n  \"reads\": [\n    {reads}\n  ],\n  \"items\": [\n    {items}\n  ]\n}}\n"))
    }

    /// One line for each resource that could not be read. A version of an API that the server lacks is no failure.
    pub fn failures(&self) -> Vec<String> {
        let failed = self.reads.iter().filter_map(|read| match &read.answer {
            RecordedAnswer::Error(failure) if failure.code != Some(404) => {
                Some((read.query.address().map_or(&*read.query.path, |address| address.plural), &failure.message))
            }
            _ => None,
        });
        BTreeMap::from_iter(failed).iter().map(|(what, why)| format!("{what}: {why}")).collect()
    }
}

impl RecordedAnswer {
    fn places(&self) -> &[usize] {
        match self {
            Self::List(places) => places,
            Self::Object(place) => std::slice::from_ref(place),
            Self::Document(_) | Self::Error(_) => &[],
        }
    }
}
