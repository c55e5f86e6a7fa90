//! Objects other than pods: those that are stuck, the chain behind one, and orphans.

pub(crate) mod backends;
pub(crate) mod chain;
mod content;
mod copies;
mod holders;
mod interceptors;
mod namespace;
pub(crate) mod orphans;
mod reports;

use anyhow::Context;
use jiff::Timestamp;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

use crate::api::objects;
use crate::api::wire::{Raw, Time, model};
use crate::diagnosis::objects::facts::ObjectFacts;
use crate::diagnosis::objects::item::ObjectItem;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::snapshot::{List, Query, Snapshot};

pub(crate) fn terminating(
    snapshot: &Snapshot,
    kind: ObjectKind,
    namespace: Option<&str>,
    selector: &Selector,
) -> anyhow::Result<List<ObjectFacts>> {
    let query = Query::all(objects::versions(kind)[0], namespace).terminating().narrowed_by_labels(selector);
    let List { items, gaps } = snapshot.try_list::<Value>(&query).with_context(|| query.to_string())?;
    let facts = |object: Raw| {
        let metadata = object.decode::<model::Object>()?.metadata;
        let is_wanted = metadata.deleted != Time::Absent && selector.matches(&metadata.labels);
        is_wanted.then(|| objects::facts(kind, object)).transpose()
    };
    let mut list = List { items: Vec::new(), gaps };
    for object in items {
        match facts(Raw::Parsed(&object)) {
            Ok(facts) => list.items.extend(facts),
            Err(error) => {
                list.gaps.push(format!("{kind} {}: {error}", object["metadata"]["name"].as_str().unwrap_or("")))
            }
        }
    }
    Ok(list)
}

/// Gives the object its cause.
pub(crate) fn item(snapshot: &Snapshot, object: ObjectFacts, now: Timestamp) -> ObjectItem {
    let count = holders::find(snapshot, &holders::queries(&object), |pod| object.is_held_by(pod)).count();
    ObjectItem::new(object.into(), count, now)
}
