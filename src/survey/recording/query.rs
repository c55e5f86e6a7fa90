//! What a request asks for.

use http::Request;
use http::header::ACCEPT;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

/// A field selector that Kubernetes lacks and a recording has, so that it need not hold a cluster's healthy pods.
pub(crate) const TERMINATING: &str = "metadata.deletionTimestamp!=";

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Query {
    pub path: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub field_selector: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub label_selector: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub metadata_only: bool,
}

/// The parts of the path of a collection or an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub plural: &'a str,
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
}

impl Query {
    pub fn of<B>(request: &Request<B>) -> Self {
        let parameter = |name: &str| {
            let mut pairs = request.uri().query().unwrap_or_default().split('&');
            let value = pairs.find_map(|pair| pair.strip_prefix(name)).unwrap_or_default();
            percent_decode_str(value).decode_utf8_lossy().into_owned()
        };
        let accept = request.headers().get(ACCEPT).and_then(|accept| accept.to_str().ok());
        Self {
            path: request.uri().path().into(),
            field_selector: parameter("fieldSelector="),
            label_selector: parameter("labelSelector="),
            metadata_only: accept.is_some_and(|accept| accept.contains("as=PartialObjectMetadata")),
        }
    }

    /// `None` for any other path.
    pub fn address(&self) -> Option<Address<'_>> {
        let parts: Vec<&str> = self.path.split('/').skip(1).collect();
        let (group, version, rest) = match &parts[..] {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            _ => (None, rest),
        };
        let (plural, name) = (rest.first().filter(|_| rest.len() <= 2)?, rest.get(1).copied());
        Some(Address { group, version, plural, namespace, name })
    }
}

impl Address<'_> {
    /// Whether the objects at `other` are among those that this one could give.
    pub fn spans(&self, other: &Address) -> bool {
        (self.group, self.version, self.plural) == (other.group, other.version, other.plural)
            && (self.namespace.is_none() || self.namespace == other.namespace)
    }
}
