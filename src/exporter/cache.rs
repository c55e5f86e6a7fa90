//! Keeps series compressed from one scrape to the next. The pods are split into shards, so that a change to one pod costs
//! a small part of a whole rendering.

use std::io;
use std::sync::Arc;

use super::entries::{Entries, Entry, Group};
use super::text_format::{self, Family, Lines};
use crate::daemon::server::gzip::{Gzip, Piece};

/// Fewer would compress badly, and more would make deflate slide its window, which is slow.
pub(super) const PODS_PER_PIECE: usize = 256;

/// The kept series of one family, or of a part of one.
#[derive(Default)]
pub(super) struct Kept {
    fingerprint: u64,
    /// Each with the sum of its pods' fingerprints.
    shards: Vec<(u64, Arc<Piece>)>,
}

impl Kept {
    /// `write` gets the pods of each shard that has changed, in no order. A shard has whole groups.
    pub fn refresh(
        &mut self,
        family: Family,
        cluster: Option<&str>,
        (pods, group): (&Entries, Group),
        write: impl Fn(&mut Lines, Vec<&Entry>) -> io::Result<()>,
    ) -> io::Result<impl Iterator<Item = Arc<Piece>>> {
        if self.fingerprint != pods.fingerprint {
            let count = (pods.all().len() / PODS_PER_PIECE).next_power_of_two();
            let mut shards = vec![(0, Vec::new()); count];
            for (pod, hash) in pods.all().filter_map(|pod| Some((pod, pod.hash_of(group)?))) {
                let (fingerprint, pods) = &mut shards[hash % count];
                *fingerprint = pod.fingerprint.wrapping_add(*fingerprint);
                pods.push(pod);
            }
            self.shards.resize_with(count, Default::default);
            for (kept, (fingerprint, pods)) in self.shards.iter_mut().zip(shards).filter(|(old, new)| old.0 != new.0) {
                *kept = (fingerprint, fresh(family, cluster, |lines| write(lines, pods))?);
            }
            self.fingerprint = pods.fingerprint;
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

/// Series that are written now.
pub(super) fn fresh(
    family: Family,
    cluster: Option<&str>,
    write: impl FnOnce(&mut Lines) -> io::Result<()>,
) -> io::Result<Arc<Piece>> {
    Piece::new(|out| write(&mut Lines::new(out, family, cluster))).map(Arc::new)
}
