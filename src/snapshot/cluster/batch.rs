//! Turns the queries of one round into few requests.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::resource::{Collection, Resource};
use crate::api::wire::model;
use crate::snapshot::objects::Objects;
use crate::snapshot::query::{Filter, Query};

/// For more requests than this, one wider list is cheaper. That of the pods is the largest by far.
const MAX_REQUESTS: usize = 16;
const MAX_POD_REQUESTS: usize = 64;
/// The same for a list that labels keep small.
const MAX_REQUESTS_BESIDE_LABELS: usize = 2;
/// Proxies refuse long URLs.
const MAX_SELECTOR_BYTES: usize = 2000;

/// One request, and the queries that it is for.
pub(super) struct Batch {
    pub collection: Collection,
    pub queries: Vec<Query>,
    /// It selects by labels that the objects may no longer have, so it cannot show that one is gone.
    pub is_a_guess: bool,
}

/// The ways to ask. Each gets the queries that those before it have left unanswered.
#[derive(Clone, Copy, strum::VariantArray)]
pub(super) enum Strategy {
    /// Objects that an earlier snapshot held, by the labels that they had. A recovery reads them again and again.
    KnownLabels,
    /// Many requests that differ in their namespace.
    WholeCluster,
    /// Many requests that differ only in a name or a selector's value.
    WholeNamespace,
    OneByOne,
}

impl Strategy {
    pub fn batches(self, queries: &[Query], earlier: &Objects) -> Vec<Batch> {
        let mut groups: BTreeMap<Collection, Vec<Query>> = BTreeMap::new();
        for query in queries {
            let group = match self {
                Self::KnownLabels if query.name().is_none() => continue,
                Self::KnownLabels | Self::WholeNamespace => without_values(query),
                Self::WholeCluster => Collection { namespace: None, ..without_values(query) },
                Self::OneByOne => query.collection(),
            };
            groups.entry(group).or_default().push(query.clone());
        }
        groups.into_iter().filter_map(|(collection, queries)| self.batch(collection, queries, earlier)).collect()
    }

    /// `None` if it is not worth it.
    fn batch(self, mut collection: Collection, queries: Vec<Query>, earlier: &Objects) -> Option<Batch> {
        let requests = BTreeSet::from_iter(queries.iter().map(Query::collection));
        let limit = if collection.resource == Resource::PODS { MAX_POD_REQUESTS } else { MAX_REQUESTS };
        let namespaces = BTreeSet::from_iter(requests.iter().map(|request| &request.namespace));
        match self {
            Self::KnownLabels if requests.len() > MAX_REQUESTS_BESIDE_LABELS => {
                collection.label_selector = known_labels(&queries, earlier)?;
                let is_a_guess = !collection.label_selector.is_empty();
                return Some(Batch { collection, queries, is_a_guess });
            }
            Self::WholeCluster if requests.len() > limit && namespaces.len() > 1 => {}
            Self::WholeNamespace if requests.len() > limit => {}
            Self::OneByOne => {}
            _ => return None,
        }
        // A selector that they all share stays as it is.
        if let Some(fields) = shared(requests.iter().map(|request| &request.field_selector)) {
            collection.field_selector = fields;
        }
        if let Some(labels) = shared(requests.iter().map(|request| &request.label_selector)) {
            collection.label_selector = labels;
        }
        Some(Batch { collection, queries, is_a_guess: false })
    }
}

impl Batch {
    /// The name, if it is a request for one object.
    pub fn name(&self) -> Option<&str> {
        let query = self.queries.first()?;
        query.name().filter(|_| query.collection() == self.collection)
    }

    /// Whether its failure is that of `query` too. Someone who may not list may still get, or list one namespace.
    pub fn is_last_resort_for(&self, query: &Query) -> bool {
        query.filter.namespace == self.collection.namespace && query.name() == self.name()
    }

    /// What to keep of its objects. That is a little more than was asked for, so that the same request is not needed
    /// again: the healthy ones too that have the key, and all that a query's own selector has let through.
    pub fn filters(&self) -> BTreeSet<Filter> {
        let Collection { namespace, field_selector, label_selector, .. } = &self.collection;
        let is_narrowed = !field_selector.is_empty() || !label_selector.is_empty();
        let widened = |query: &Query| {
            let mut filter = query.filter.clone();
            if filter.key.is_some() {
                filter.only = None;
            }
            if is_narrowed && filter.field_selector == *field_selector && filter.label_selector == *label_selector {
                (filter.key, filter.namespace) = (None, namespace.clone());
            }
            filter
        };
        self.queries.iter().map(widened).collect()
    }
}

fn shared<'a>(mut selectors: impl Iterator<Item = &'a String>) -> Option<String> {
    let first = selectors.next()?;
    selectors.all(|other| other == first).then(|| first.clone())
}

/// The list that has the query's objects whichever name or value it asks for.
fn without_values(query: &Query) -> Collection {
    fn key_of(selector: &str) -> Option<&str> {
        let (key, value) = selector.split_once('=').filter(|_| !selector.contains([',', '!', ' ']))?;
        (!value.is_empty()).then_some(key)
    }
    let collection = query.collection();
    let field = key_of(&collection.field_selector).filter(|_| query.name().is_none());
    Collection {
        field_selector: field.map(|field| format!("{field}!=")).unwrap_or_default(),
        label_selector: key_of(&collection.label_selector).unwrap_or_default().into(),
        ..collection
    }
}

/// A label selector that the objects matched, and few others. `None` unless all were seen before.
fn known_labels(queries: &[Query], earlier: &Objects) -> Option<String> {
    let seen = |query: &Query| {
        let namespace = query.filter.namespace.as_deref().unwrap_or_default();
        earlier.get(&query.table(), namespace, query.name()?)?.decode::<model::Object>().ok()
    };
    let objects: Vec<_> = queries.iter().map(seen).collect::<Option<_>>()?;
    let term = |key: &String| {
        let values = objects.iter().map(|object| object.metadata.labels.get(key).map(String::as_str));
        let values: BTreeSet<&str> = values.collect::<Option<_>>()?;
        (!values.contains("")).then(|| (values.len(), format!("{key} in ({})", Vec::from_iter(values).join(","))))
    };
    let mut terms = Vec::from_iter(objects.first()?.metadata.labels.keys().filter_map(term));
    // The label with the most values tells them best from the rest.
    terms.sort_by_key(|(values, _)| std::cmp::Reverse(*values));
    let mut selector = String::new();
    for (_, term) in terms {
        if selector.len() + term.len() <= MAX_SELECTOR_BYTES {
            selector += &format!(",{term}");
        }
    }
    Some(selector.trim_start_matches(',').into())
}
