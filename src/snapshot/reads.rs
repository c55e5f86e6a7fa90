//! What was read, and what failed. Whatever is not here was not read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::query::{Filter, Query};
use crate::api::error::ApiError;

/// Why a snapshot has no answer.
#[derive(Clone, Debug, Default, Deserialize, Serialize, thiserror::Error)]
#[error("{message}{}", code.map(|code| format!(" (HTTP {code})")).unwrap_or_default())]
pub(crate) struct Failure {
    /// The HTTP status, if a server answered.
    pub code: Option<u16>,
    pub(super) message: String,
    /// It is about to be read. A report that meets this is run again, so it should not look for another way.
    #[serde(skip)]
    pub is_pending: bool,
}

impl Failure {
    pub(super) fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Status { code, message, .. } => Self { code: Some(code), ..Self::new(message) },
            other => Self::new(other),
        }
    }
}

/// Unless it has an error or gaps, the snapshot holds every object of the kind that passes the filter.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Read {
    /// As [`Query::table`] has it.
    pub kind: String,
    #[serde(flatten)]
    pub filter: Filter,
    /// Why some of its objects were left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

/// By table, and then by the value of the key, which is empty for a read without one.
#[derive(Default)]
pub(super) struct Reads(BTreeMap<String, BTreeMap<String, Vec<Read>>>);

impl Reads {
    pub fn add(&mut self, read: Read) {
        let value = read.filter.key.clone().map(|(_, value)| value).unwrap_or_default();
        self.0.entry(read.kind.clone()).or_default().entry(value).or_default().push(read);
    }

    pub fn all(&self) -> impl Iterator<Item = &Read> {
        self.0.values().flat_map(BTreeMap::values).flatten()
    }

    /// Those that asked for all that `query` does.
    pub fn covering<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = &'a Read> {
        let by_value = self.0.get(&query.table());
        let values = query.filter.key.iter().map(|(_, value)| &**value).chain([""]);
        let candidates = values.filter_map(move |value| by_value?.get(value)).flatten();
        candidates.filter(|read| read.filter.covers(&query.filter))
    }

    /// A failure speaks only for itself: someone who may not list all namespaces may list one.
    pub fn answering<'a>(&'a self, query: &'a Query) -> Option<&'a Read> {
        let succeeded = self.covering(query).find(|read| read.error.is_none());
        succeeded.or_else(|| self.covering(query).find(|read| read.filter == query.filter))
    }
}

/// What the server serves that is no object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Document {
    /// The API groups.
    Groups,
    /// The resources of one version of a group, by its path.
    Resources(String),
    /// What an agent says, by its path through the pod proxy.
    Report(String),
}

impl Document {
    pub fn path(&self) -> &str {
        match self {
            Self::Groups => "/apis",
            Self::Resources(path) | Self::Report(path) => path,
        }
    }
}

/// The answer to a request for a [`Document`].
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Answer {
    pub path: String,
    /// When the request was sent.
    pub read_at: Timestamp,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub document: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}
