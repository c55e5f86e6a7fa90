//! Objects from the files that people hand over: kubectl's output, pastes, bundles, and archives of them.

mod add;
mod bundle;
mod compact;
mod document;
mod folder;
mod inventory;
mod memory;
mod parse;
mod sources;
#[cfg(test)]
mod tests;
mod text;
mod traces;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::objects::{Object, Objects};
use super::{Origin, Snapshot};
use document::Label;
pub(crate) use document::SavedObject;
pub(super) use inventory::Inventory;
pub(crate) use parse::documents;
use sources::{Allowance, Input};

#[derive(Default)]
pub(super) struct Saved {
    objects: Objects,
    inventory: Inventory,
    /// Where the files say.
    pub saved_at: Option<Timestamp>,
    /// The output of `kubectl stuck dump`, which stands in place of all the rest.
    dump: Option<Snapshot>,
}

impl Saved {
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

    pub fn into_snapshot(self) -> Snapshot {
        let Self { objects, inventory, dump, .. } = self;
        dump.unwrap_or_else(|| Snapshot { origin: Origin::Files(inventory), objects, ..Snapshot::default() })
    }

    fn merge(&mut self, other: Self) -> anyhow::Result<()> {
        if self.objects.is_empty() && self.inventory.is_empty() && self.dump.is_none() {
            *self = other;
            return Ok(());
        }
        ensure!(self.dump.is_none() && other.dump.is_none(), "the output of kubectl stuck dump is read alone");
        for (table, namespace, name, object) in other.objects.all() {
            self.keep(table, namespace, name, object.clone(), false)?;
        }
        self.inventory.merge(other.inventory);
        // Files of an unknown time may be later, and an earlier time would hide their stuck pods.
        self.saved_at = self.saved_at.zip(other.saved_at).map(|(ours, theirs)| ours.max(theirs));
        Ok(())
    }

    /// Of two copies, the newer stays. Within one bundle a pod can have been replaced between two reads.
    fn keep(
        &mut self,
        table: &str,
        namespace: &str,
        name: &str,
        new: Rc<Object>,
        same_bundle: bool,
    ) -> anyhow::Result<()> {
        let Some(known) = self.objects.get(table, namespace, name) else {
            self.objects.insert(table, namespace, name, new);
            return Ok(());
        };
        let [ours, theirs] = [known, &new].map(|object| Label::of(&object.bytes).metadata);
        // A healthy namesake would hide a stuck pod.
        let is_replaced = ours.uid != theirs.uid && ["Pod", "Node"].contains(&table);
        ensure!(
            !is_replaced || same_bundle,
            "{table} {name} has another UID in {}; read the dumps of different clusters or times one by one",
            known.file.as_deref().unwrap_or_default()
        );
        let [ours, theirs] = [ours, theirs]
            .map(|it| (is_replaced && !it.deletion_timestamp.is_null(), it.resource_version.parse::<u128>().ok()));
        if theirs >= ours {
            self.objects.insert(table, namespace, name, new);
        }
        Ok(())
    }
}
