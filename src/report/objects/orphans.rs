//! Objects whose namespace no longer exists.

use std::collections::{BTreeMap, HashSet};

use anyhow::Context;

use super::chain::remnant;
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::objects::chain::Remnant;
use crate::snapshot::content::ResourceType;
use crate::snapshot::{Query, Snapshot};

/// Of one resource. The rest are counted.
const MAX_KEPT: usize = 2000;

#[derive(Default)]
pub(crate) struct Orphans {
    pub items: Vec<Remnant>,
    pub omitted: usize,
    /// Why orphans may be missing.
    pub gaps: Vec<String>,
}

/// The objects of namespaces that were missing before the objects were listed.
#[derive(Default)]
pub(crate) struct Candidates {
    /// Each with the number that were left out.
    by_namespace: BTreeMap<String, (Vec<Remnant>, usize)>,
    gaps: Vec<String>,
}

/// In `namespace`, or in all.
pub(crate) fn find(
    snapshot: &Snapshot,
    namespace: Option<&str>,
    wanted: impl Fn(&ResourceType, &model::Metadata) -> bool,
) -> anyhow::Result<Candidates> {
    let mut existing = HashSet::new();
    if let Some(name) = namespace {
        let lookup = snapshot.once_read(|| snapshot.get::<()>(Resource::NAMESPACES, "", name));
        if lookup.is_none_or(|lookup| lookup.found().is_some()) {
            return Ok(Candidates::default());
        }
    } else {
        let all = Query::all(Resource::NAMESPACES, None);
        let all = snapshot.try_list::<model::Object>(&all).with_context(|| all.to_string())?;
        existing.extend(all.items.iter().map(|one| one.metadata.name.clone()));
    }
    let content = snapshot.content(namespace);
    let mut by_namespace: BTreeMap<String, (Vec<Remnant>, usize)> = BTreeMap::new();
    for listed in &content.resources {
        let served = &listed.served;
        let orphans =
            listed.metadata().filter(|object| !existing.contains(&object.namespace) && wanted(served, object));
        for (count, object) in orphans.enumerate() {
            let (kept, omitted) = by_namespace.entry(object.namespace.clone()).or_default();
            match count < MAX_KEPT {
                true => kept.push(remnant(&served.kind, &served.name(), &object)),
                false => *omitted += 1,
            }
        }
    }
    Ok(Candidates { by_namespace, gaps: content.gaps })
}

impl Candidates {
    /// Takes a later snapshot, since a namespace can have been made while the objects were listed.
    pub fn confirm(&self, later: &Snapshot) -> Orphans {
        let mut orphans = Orphans { gaps: self.gaps.clone(), ..Orphans::default() };
        for (name, (items, omitted)) in &self.by_namespace {
            match later.get::<()>(Resource::NAMESPACES, "", name) {
                Lookup::Found(_) => {}
                Lookup::Missing => {
                    orphans.items.extend_from_slice(items);
                    orphans.omitted += omitted;
                }
                Lookup::Unknown => orphans.gaps.push(format!("whether the namespace {name} exists")),
            }
        }
        orphans
    }
}
