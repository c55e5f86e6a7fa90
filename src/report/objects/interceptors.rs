//! The admission webhooks that would refuse the writes for which a deletion waits.

use std::collections::{BTreeMap, BTreeSet};

use super::backends;
use crate::api::wire::model;
use crate::diagnosis::objects::chain::{Finding, Link};
use crate::report::admission::{Applies, Hook, Write};
use crate::snapshot::Snapshot;

pub(super) struct Interceptors<'a> {
    hooks: &'a [Hook],
    namespace_labels: Option<&'a model::Labels>,
    /// By index in `hooks`: the writes, and whether it applies to one for certain.
    met: BTreeMap<usize, (BTreeSet<String>, bool)>,
}

impl<'a> Interceptors<'a> {
    pub fn new(hooks: &'a [Hook], namespace_labels: Option<&'a model::Labels>) -> Self {
        Self { hooks, namespace_labels, met: BTreeMap::new() }
    }

    pub fn note(&mut self, operation: &'static str, group: &str, resource: &str, object: &model::Metadata) {
        let (namespaced, namespace_labels) = (!object.namespace.is_empty(), self.namespace_labels);
        let write = Write { operation, group, resource, namespaced, namespace_labels, labels: &object.labels };
        for (index, hook) in self.hooks.iter().enumerate() {
            let applies = hook.applies_to(&write);
            if applies != Applies::No {
                let (writes, certain) = self.met.entry(index).or_default();
                writes.insert(format!("{operation} {resource}"));
                *certain |= applies == Applies::Yes;
            }
        }
    }

    /// Those that `complaints` name, and those that fail closed and are not seen to have an endpoint.
    pub fn links(mut self, snapshot: &Snapshot, complaints: &str) -> Vec<Link> {
        let mut links = Vec::new();
        for (index, hook) in self.hooks.iter().enumerate() {
            let named = complaints.contains(&format!("webhook {:?}", hook.spec.name));
            let met = self.met.remove(&index).filter(|_| named || hook.fails_closed());
            let Some((writes, applies)) = met.or(named.then(Default::default)) else { continue };
            let service = backends::service(snapshot, hook.service());
            let answers = service.as_ref().and_then(backends::has_endpoints);
            if named || answers != Some(true) {
                let finding = Finding::Webhook {
                    name: hook.spec.name.clone(),
                    configuration: hook.configuration.clone(),
                    mutating: hook.mutating,
                    intercepts: writes.into_iter().collect(),
                    certain: named || applies && answers == Some(false),
                };
                links.push(Link { finding, children: service.into_iter().collect() });
            }
        }
        links
    }
}
