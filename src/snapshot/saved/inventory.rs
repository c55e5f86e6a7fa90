//! Which lists saved files hold in full, and so can show that an object is missing.

use std::collections::HashMap;

use crate::api::resource::Resource;
use crate::snapshot::{Failure, Query, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Completeness {
    /// The output of `kubectl get`, which looks the same if the objects were named or filtered.
    Presumed,
    /// The API server's own list.
    Whole,
    /// The same, in a bundle that says which namespace it is of.
    Collected,
}

/// A kind in one namespace, or with `None` in all.
type Extent = (&'static str, Option<String>);

#[derive(Default)]
pub(in crate::snapshot) struct Inventory {
    listed: HashMap<Extent, Completeness>,
    /// Why a bundle or a folder lacks objects that it should have.
    gaps: Vec<(Extent, String)>,
}

impl Inventory {
    pub(super) fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.gaps.is_empty()
    }

    pub(super) fn merge(&mut self, other: Self) {
        for ((kind, namespace), completeness) in other.listed {
            self.cover(kind, namespace.as_deref(), completeness);
        }
        self.gaps.extend(other.gaps);
    }

    pub(super) fn cover(&mut self, kind: &'static str, namespace: Option<&str>, completeness: Completeness) {
        let known = self.listed.entry((kind, namespace.map(Into::into))).or_insert(completeness);
        *known = completeness.max(*known);
    }

    pub(super) fn note_gap(&mut self, kind: &'static str, namespace: Option<&str>, reason: String) {
        self.gaps.push(((kind, namespace.map(Into::into)), reason));
    }

    /// Why objects of this collection may be missing.
    pub(super) fn gaps(&self, resource: Resource, namespace: Option<&str>) -> Vec<String> {
        let overlaps = |(kind, place): &Extent| {
            *kind == resource.kind && place.as_deref().zip(namespace).is_none_or(|(a, b)| a == b)
        };
        self.gaps.iter().filter(|(extent, _)| overlaps(extent)).map(|(_, reason)| reason.clone()).collect()
    }

    /// The gaps of the list, if the files can answer for it.
    pub fn coverage(&self, snapshot: &Snapshot, query: &Query) -> Result<Vec<String>, Failure> {
        let (resource, namespace) = (query.resource, query.filter.namespace.as_deref());
        if self.can_list(snapshot, resource, namespace) {
            Ok(self.gaps(resource, namespace))
        } else {
            Err(self.lack(resource, namespace))
        }
    }

    /// For an object that the files do not hold. Fails unless they show that it does not exist.
    pub fn absence(&self, snapshot: &Snapshot, resource: Resource, namespace: &str, name: &str) -> Result<(), Failure> {
        match self.completeness(resource, namespace) {
            Some(Completeness::Whole | Completeness::Collected) => Ok(()),
            Some(Completeness::Presumed) => {
                let plural = resource.plural;
                snapshot.note_unseen(format!("{plural}: {name} is not in the saved list, and is taken to be gone"));
                Ok(())
            }
            None if self.can_list(snapshot, resource, None) => Err(Failure::new(format!("{name} is not in the files"))),
            None => Err(self.lack(resource, Some(namespace))),
        }
    }

    fn lack(&self, resource: Resource, namespace: Option<&str>) -> Failure {
        Failure::new(self.gaps(resource, namespace).first().map_or("none are in the files", String::as_str))
    }

    fn completeness(&self, resource: Resource, namespace: &str) -> Option<Completeness> {
        let extents = [None, Some(namespace.into())].into_iter();
        extents.filter_map(|extent| self.listed.get(&(resource.kind, extent))).max().copied()
    }

    /// An empty list of pods says nothing outside a bundle: it may be of another namespace, and kubectl also writes
    /// one when its request fails.
    fn can_list(&self, snapshot: &Snapshot, resource: Resource, namespace: Option<&str>) -> bool {
        let needed = if resource == Resource::PODS { Completeness::Collected } else { Completeness::Presumed };
        let somewhere = || self.listed.iter().any(|((kind, _), listed)| *kind == resource.kind && *listed >= needed);
        snapshot.objects.within(resource.kind, namespace).next().is_some()
            || namespace.map_or_else(somewhere, |name| self.completeness(resource, name) >= Some(needed))
    }
}
