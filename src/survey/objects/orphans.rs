//! Objects whose namespace no longer exists.

use std::collections::{BTreeMap, HashSet};

use super::census;
use super::chain::remnant;
use crate::api::discovery::Served;
use crate::api::resource::Resource;
use crate::api::wire::{Encoding, Raw, model};
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::objects::chain::Remnant;
use crate::survey::reader::Reader;

/// Of one resource. The rest are counted.
const MAX_KEPT: usize = 2000;

#[derive(Default)]
pub(crate) struct Orphans {
    pub items: Vec<Remnant>,
    pub omitted: usize,
    /// Why orphans may be missing.
    pub gaps: Vec<String>,
}

/// In `namespace`, or in all.
pub(crate) async fn find(
    reader: &Reader,
    namespace: Option<&str>,
    wanted: impl Fn(&Served, &model::Metadata) -> bool,
) -> Result<Orphans, String> {
    let existing: HashSet<String> = match namespace {
        Some(name) if reader.get::<()>(Resource::NAMESPACES, "", name).await.found().is_some() => {
            return Ok(Orphans::default());
        }
        Some(_) => HashSet::new(),
        None => {
            let name = |object: Raw| Ok(Some(object.header()?.name.into_owned()));
            reader
                .scan(&Resource::NAMESPACES.within(None), Encoding::Protobuf, name)
                .await
                .map_err(|error| error.to_string())?
                .items
                .into_iter()
                .collect()
        }
    };
    let keep =
        |(kept, counts): &mut (Vec<Remnant>, BTreeMap<String, usize>), served: &Served, object: model::Metadata| {
            if !existing.contains(&object.namespace) && wanted(served, &object) {
                match kept.len() < MAX_KEPT {
                    true => kept.push(remnant(&served.kind, &served.name(), &object)),
                    false => *counts.entry(object.namespace).or_default() += 1,
                }
            }
        };
    let census = census::take(reader, namespace, keep).await;

    let mut orphans = Orphans { gaps: census.gaps, ..Orphans::default() };
    let mut by_namespace: BTreeMap<String, (Vec<Remnant>, usize)> = BTreeMap::new();
    for (kept, counts) in census.resources.into_iter().map(|counted| counted.tally) {
        kept.into_iter().for_each(|object| by_namespace.entry(object.namespace.clone()).or_default().0.push(object));
        counts.into_iter().for_each(|(name, count)| by_namespace.entry(name).or_default().1 += count);
    }
    // A namespace can have been made since they were listed.
    for (name, (items, omitted)) in by_namespace {
        match reader.get::<()>(Resource::NAMESPACES, "", &name).await {
            Lookup::Found(()) => {}
            Lookup::Missing => {
                orphans.items.extend(items);
                orphans.omitted += omitted;
            }
            Lookup::Unknown => orphans.gaps.push(format!("whether the namespace {name} exists")),
        }
    }
    Ok(orphans)
}
