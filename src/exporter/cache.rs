//! Keeps series compressed from one scrape to the next. The pods are split into shards, so that a change to one pod costs
//! a small part of a whole rendering.

use std::cell::LazyCell;
use std::hash::{BuildHasher, Hash};
use std::io;
use std::sync::Arc;

use foldhash::quality::RandomState;

use super::text_format::{self, Family, Lines};
use crate::daemon::server::gzip::{Gzip, Piece};
use crate::diagnosis::item::Item;
use crate::index::outages::{Availability, Outages};

/// Fewer would compress badly.
const PODS_PER_SHARD: usize = 256;

/// A stuck pod with all that its kept series may depend on.
pub(super) struct Entry<'a> {
    pub item: &'a Item,
    pub node: Availability,
    fingerprint: u64,
}

/// The pods of one scrape.
pub(super) struct Entries<'a> {
    all: Vec<Entry<'a>>,
    /// The sum of theirs.
    fingerprint: u64,
    hasher: &'a RandomState,
    cluster: Option<&'a str>,
}

impl<'a> Entries<'a> {
    /// A pod is known by its address, since a change makes a new one. So the items of the last scrape must still be
    /// alive, and `hasher` must be the same.
    pub fn new(items: &'a [Item], outages: &Outages, hasher: &'a RandomState, cluster: Option<&'a str>) -> Self {
        let entry = |item: &'a Item| {
            let (verdict, zone) = (item.verdict, item.node.as_ref().map(|node| &node.zone));
            let node = outages.of(item.node_name());
            let states = [
                verdict.cause as u8,
                verdict.may_be_running.into(),
                verdict.node_state.map_or(9, |one| one as u8),
                node as u8,
            ];
            let facts = (Arc::as_ptr(&item.pod), states, [item.gpus, item.unresolved_claims], zone);
            Entry { item, node, fingerprint: hasher.hash_one(facts) }
        };
        let all = Vec::from_iter(items.iter().map(entry));
        let fingerprint = all.iter().fold(0, |sum, entry| entry.fingerprint.wrapping_add(sum));
        Self { all, fingerprint, hasher, cluster }
    }

    /// Pods with the same key share a shard. They are split only if they have changed.
    pub fn shards<K: Hash>(&'a self, key: impl Fn(&'a Entry<'a>) -> Option<K> + 'a) -> Shards<'a> {
        let split = move || {
            let count = (self.all.len() / PODS_PER_SHARD).next_power_of_two();
            let mut shards = vec![(0, Vec::new()); count];
            for (entry, key) in self.all.iter().filter_map(|entry| Some((entry, key(entry)?))) {
                let (fingerprint, entries) = &mut shards[self.hasher.hash_one(key) as usize % count];
                *fingerprint = entry.fingerprint.wrapping_add(*fingerprint);
                entries.push(entry);
            }
            shards
        };
        Shards { of: self, shards: LazyCell::new(Box::new(split)) }
    }

    /// For series that are not kept. Short pieces are compressed faster, since deflate need not slide its window.
    pub fn runs(&self) -> impl Iterator<Item = &[Entry<'a>]> {
        self.all.chunks(PODS_PER_SHARD)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.all.iter()
    }
}

/// Each with the sum of its pods' fingerprints.
type Split<'a> = Vec<(u64, Vec<&'a Entry<'a>>)>;

pub(super) struct Shards<'a> {
    of: &'a Entries<'a>,
    shards: LazyCell<Split<'a>, Box<dyn FnOnce() -> Split<'a> + 'a>>,
}

/// The kept series of one family, or of a part of one.
#[derive(Default)]
pub(super) struct Kept {
    fingerprint: u64,
    shards: Vec<(u64, Arc<Piece>)>,
}

impl Kept {
    /// `write` gets the pods of each shard that has changed, the most overdue first.
    pub fn refresh(
        &mut self,
        family: Family,
        Shards { of, shards }: &Shards,
        write: impl Fn(&mut Lines, &[&Entry]) -> io::Result<()>,
    ) -> io::Result<impl Iterator<Item = Arc<Piece>>> {
        if self.fingerprint != of.fingerprint {
            self.shards.resize_with(shards.len(), Default::default);
            for (kept, (fingerprint, entries)) in
                self.shards.iter_mut().zip(&**shards).filter(|(old, new)| old.0 != new.0)
            {
                let mut entries = entries.clone();
                entries.sort_by(|a, b| a.item.most_overdue_first(b.item));
                *kept =
                    (*fingerprint, Piece::new(|out| write(&mut Lines::new(out, family, of.cluster), &entries))?.into());
            }
            self.fingerprint = of.fingerprint;
        }
        Ok(self.shards.iter().map(|(_, piece)| piece.clone()))
    }
}

/// A family without series is left out altogether.
pub(super) fn write_family(
    out: &mut Gzip,
    family: Family,
    pieces: impl IntoIterator<Item = Arc<Piece>>,
) -> io::Result<()> {
    for (index, piece) in pieces.into_iter().filter(|piece| !piece.is_empty()).enumerate() {
        if index == 0 {
            out.write(|out| text_format::header(out, family))?;
        }
        out.push(piece);
    }
    Ok(())
}

/// Series that change with every scrape.
pub(super) fn fresh(
    family: Family,
    cluster: Option<&str>,
    write: impl FnOnce(&mut Lines) -> io::Result<()>,
) -> io::Result<Arc<Piece>> {
    Piece::new(|out| write(&mut Lines::new(out, family, cluster))).map(Arc::new)
}
