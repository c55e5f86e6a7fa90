//! Keeps of a list only what was asked for, so that memory follows the question and not the cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::IsTerminal;
use std::rc::Rc;

use super::PAGE_SIZE;
use crate::api::resource::Resource;
use crate::api::wire::{DecodeError, Header, Raw};
use crate::snapshot::Snapshot;
use crate::snapshot::dump::redact;
use crate::snapshot::objects::Object;
use crate::snapshot::query::{Filter, Key, METADATA, Only};

pub(super) struct Sieve<'a> {
    resource: Resource,
    without_key: Vec<&'a Filter>,
    by_key: BTreeMap<Key, HashMap<&'a str, Vec<&'a Filter>>>,
    seen: u32,
    pub kept: Vec<Rc<Object>>,
    pub gaps: Vec<String>,
}

impl<'a> Sieve<'a> {
    pub fn new(resource: Resource, filters: &'a BTreeSet<Filter>) -> Self {
        let (without_key, by_key, seen, kept, gaps) = Default::default();
        let mut sieve = Self { resource, without_key, by_key, seen, kept, gaps };
        for filter in filters {
            match &filter.key {
                Some((key, value)) => sieve.by_key.entry(*key).or_default().entry(value).or_default().push(filter),
                None => sieve.without_key.push(filter),
            }
        }
        sieve
    }

    pub fn take(&mut self, raw: Raw, snapshot: &Snapshot) {
        self.seen += 1;
        if self.seen.is_multiple_of(PAGE_SIZE) && std::io::stderr().is_terminal() {
            eprint!("\rRead {} {}...", self.seen, self.resource.plural);
        }
        match self.sift(raw, snapshot) {
            Ok(object) => self.kept.extend(object.map(Rc::new)),
            Err(error) => self.gaps.push(Object::copy_of(raw).gap(self.resource.kind, &error)),
        }
    }

    fn sift(&self, raw: Raw, snapshot: &Snapshot) -> Result<Option<Object>, DecodeError> {
        let header = raw.header()?;
        let passes = |filter: &&Filter| passes(filter, &header, snapshot);
        if self.without_key.iter().any(passes) {
            return Ok(Some(match self.resource.kind {
                METADATA => Object::copy_of(Raw::Parsed(&redact::only_metadata(&raw.decode()?))),
                _ => Object::copy_of(raw),
            }));
        }
        for (key, filters) in &self.by_key {
            let object = Object::copy_of(raw);
            if key.values(&object)?.iter().filter_map(|value| filters.get(&**value)).flatten().any(passes) {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }
}

/// Apart from its key, and from the selectors, which the server has applied.
fn passes(filter: &Filter, object: &Header, snapshot: &Snapshot) -> bool {
    filter.namespace.as_ref().is_none_or(|namespace| *namespace == object.namespace)
        && match filter.only {
            None => true,
            Some(Only::Terminating) => object.terminating,
            Some(Only::Orphans) => snapshot.objects.get(Resource::NAMESPACES.kind, "", &object.namespace).is_none(),
        }
}

impl Drop for Sieve<'_> {
    fn drop(&mut self) {
        if self.seen >= PAGE_SIZE && std::io::stderr().is_terminal() {
            eprint!("\r\x1b[K");
        }
    }
}
