//! Objects from the files that people hand over: kubectl's output, pastes, bundles, and archives of them.

mod add;
mod bundle;
mod compact;
mod document;
mod folder;
mod memory;
mod parse;
mod sources;
#[cfg(test)]
mod tests;
mod text;
mod traces;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::kinds::{Kind, group_of};
use super::recording::Recording;
use crate::api::resource::Resource;
use crate::api::wire::Raw;
pub(crate) use document::SavedObject;
pub(crate) use parse::documents;
use sources::{Allowance, Input};

/// Each costs memory beyond its text.
const MAX_OBJECTS: usize = 1_000_000;
const TOO_MANY: &str = "there are over a million objects; save one namespace, or use kubectl stuck dump";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Completeness {
    /// The output of `kubectl get`, which looks the same if the objects were named or filtered.
    Presumed,
    /// The API server's own list.
    Whole,
    /// The same, in a bundle that says which namespace it is of.
    Collected,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Provenance {
    group: String,
    kind: String,
    namespace: String,
}

impl Provenance {
    fn new(group: &str, kind: &str, namespace: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into() }
    }
}

struct Stored {
    object: SavedObject,
    file: Rc<str>,
}

/// A kind in one namespace, or with `None` in all.
type Extent = (&'static str, Option<String>);

#[derive(Default)]
pub(crate) struct Dump {
    objects: BTreeMap<Provenance, BTreeMap<Box<str>, Stored>>,
    /// What was listed, and so can show that an object is missing.
    listed: HashMap<Extent, Completeness>,
    /// Why a bundle or a folder lacks objects that it should have.
    gaps: Vec<(Extent, String)>,
    count: usize,
    /// Where the files say.
    pub saved_at: Option<Timestamp>,
    /// The output of `kubectl stuck dump`, which stands in place of all the rest.
    pub recording: Option<Recording>,
}

impl Dump {
    /// Each path is a file, a folder, an archive, or `-` for standard input.
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let (mut all, allowance) = (Self::default(), &Allowance::new());
        for path in paths {
            let piped = path == Path::new("-");
            let name = if piped { "standard input".into() } else { path.display().to_string() };
            let source = Input { name: &name, allowance, nesting: 0 };
            let read = if piped { source.stream(&mut std::io::stdin(), 0) } else { source.path(path) };
            read.and_then(|dump| all.merge(dump)).with_context(|| format!("cannot read {name}"))?;
        }
        Ok(all)
    }

    fn merge(&mut self, other: Self) -> anyhow::Result<()> {
        if self.objects.is_empty() && self.listed.is_empty() && self.gaps.is_empty() && self.recording.is_none() {
            *self = other;
            return Ok(());
        }
        ensure!(
            self.recording.is_none() && other.recording.is_none(),
            "the output of kubectl stuck dump is read alone"
        );
        for (place, objects) in other.objects {
            objects.into_iter().try_for_each(|(name, stored)| self.keep(place.clone(), name, stored, false))?;
        }
        other.listed.into_iter().for_each(|((kind, name), coverage)| self.cover(kind, name.as_deref(), coverage));
        self.gaps.extend(other.gaps);
        // Files of an unknown time may be later, and an earlier time would hide their stuck pods.
        self.saved_at = self.saved_at.zip(other.saved_at).map(|(ours, theirs)| ours.max(theirs));
        Ok(())
    }

    /// Of two copies, the newer stays. Within one bundle a pod can have been replaced between two reads.
    fn keep(&mut self, place: Provenance, name: Box<str>, new: Stored, same_bundle: bool) -> anyhow::Result<()> {
        let unique =
            Kind::named(&format!("{}/", place.group), &place.kind).filter(|kind| ["Pod", "Node"].contains(&kind.name));
        let mut known = match self.objects.entry(place).or_default().entry(name) {
            Entry::Occupied(known) => known,
            Entry::Vacant(free) => {
                free.insert(new);
                self.count += 1;
                ensure!(self.count <= MAX_OBJECTS, TOO_MANY);
                return Ok(());
            }
        };
        let [ours, theirs] = [known.get(), &new].map(|stored| stored.object.label().metadata);
        let namesakes = ours.uid != theirs.uid;
        if let Some(kind) = unique.filter(|_| namesakes && !same_bundle) {
            // A healthy namesake would hide a stuck pod.
            let (kind, name, file) = (kind.name, known.key(), &known.get().file);
            anyhow::bail!(
                "{kind} {name} has another UID in {file}; read the dumps of different clusters or times one by one"
            );
        }
        let [ours, theirs] = [ours, theirs].map(|it| {
            (
                namesakes && unique.is_some() && !it.deletion_timestamp.is_null(),
                it.resource_version.parse::<u128>().ok(),
            )
        });
        if theirs >= ours {
            known.insert(new);
        }
        Ok(())
    }

    fn cover(&mut self, kind: &'static str, namespace: Option<&str>, coverage: Completeness) {
        let known = self.listed.entry((kind, namespace.map(Into::into))).or_insert(coverage);
        *known = coverage.max(*known);
    }

    fn note_gap(&mut self, kind: &Kind, namespace: Option<&str>, reason: String) {
        self.gaps.push(((kind.name, namespace.map(Into::into)), reason));
    }

    /// Why objects of this collection may be missing.
    pub fn gaps(&self, resource: Resource, namespace: Option<&str>) -> impl Iterator<Item = String> {
        let overlaps = move |(kind, place): &Extent| {
            *kind == resource.kind && place.as_deref().zip(namespace).is_none_or(|(a, b)| a == b)
        };
        self.gaps.iter().filter(move |(extent, _)| overlaps(extent)).map(|(_, reason)| reason.clone())
    }

    fn places(
        &self,
        resource: Resource,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = (&Provenance, &BTreeMap<Box<str>, Stored>)> {
        let first = Provenance::new(group_of(resource.api), resource.kind, namespace.unwrap_or_default());
        self.objects.range(first.clone()..).take_while(move |(place, _)| {
            place.group == first.group
                && place.kind == first.kind
                && namespace.is_none_or(|name| name == place.namespace)
        })
    }

    /// The objects in one namespace or in all, each with its place for error messages.
    pub fn objects(
        &self,
        resource: Resource,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = (Raw<'_>, impl Fn() -> String)> {
        let objects = self.places(resource, namespace).flat_map(|(_, objects)| objects);
        objects.map(move |(name, Stored { object, file })| {
            (Raw::Json(&object.0), move || format!("{} {name} in {file}", resource.kind))
        })
    }

    pub fn object(&self, resource: Resource, namespace: &str, name: &str) -> Option<Raw<'_>> {
        Some(Raw::Json(&self.places(resource, Some(namespace)).next()?.1.get(name)?.object.0))
    }

    /// The group, kind and at least the metadata of every object in one namespace, or in any.
    pub fn content(&self, namespace: Option<&str>) -> impl Iterator<Item = (&str, &str, Raw<'_>)> {
        let wanted = move |place: &Provenance| {
            !place.namespace.is_empty() && namespace.is_none_or(|name| name == place.namespace)
        };
        let places = self.objects.iter().filter(move |(place, _)| wanted(place));
        places.flat_map(|(place, objects)| {
            objects.values().map(|stored| (&*place.group, &*place.kind, Raw::Json(&stored.object.0)))
        })
    }

    /// `None` unless the files hold a list in which an object of this kind and namespace would be.
    pub fn coverage(&self, resource: Resource, namespace: &str) -> Option<Completeness> {
        let extents = [None, Some(namespace.into())].into_iter();
        extents.filter_map(|extent| self.listed.get(&(resource.kind, extent))).max().copied()
    }

    /// Whether the files can answer for this collection. For pods an empty list cannot, outside a bundle: it may be of
    /// another namespace, and kubectl also writes one when its request fails.
    pub fn can_list(&self, resource: Resource, namespace: Option<&str>) -> bool {
        let needed = if resource == Resource::PODS { Completeness::Collected } else { Completeness::Presumed };
        let somewhere =
            || self.listed.iter().any(|((kind, _), coverage)| *kind == resource.kind && *coverage >= needed);
        self.objects(resource, namespace).next().is_some()
            || namespace.map_or_else(somewhere, |name| self.coverage(resource, name) >= Some(needed))
    }

    /// The namespaces that have a pod in the files.
    pub fn pod_namespaces(&self) -> BTreeSet<&str> {
        self.places(Resource::PODS, None).map(|(place, _)| &*place.namespace).collect()
    }
}
