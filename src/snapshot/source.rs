//! Where a snapshot comes from, and the rounds in which it loads.

use std::cell::RefCell;
use std::path::PathBuf;

use jiff::Timestamp;

use super::cluster::Loader;
use super::saved::Saved;
use super::{Origin, Snapshot};
use crate::api::client::Api;
use crate::api::resource::Resource;

pub(crate) struct Source {
    snapshot: RefCell<Snapshot>,
    /// `None` for what was saved.
    loader: Option<Loader>,
    /// If the files say.
    pub saved_at: Option<Timestamp>,
}

impl Source {
    pub fn cluster(api: Api) -> Self {
        Self { snapshot: RefCell::default(), loader: Some(Loader::new(api)), saved_at: None }
    }

    /// Each path is a file, a folder, an archive, or `-` for standard input.
    pub fn files(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let saved = Saved::read(paths)?;
        Ok(Self { saved_at: saved.saved_at, snapshot: saved.into_snapshot().into(), loader: None })
    }

    /// For what a snapshot cannot do: watches and writes.
    pub fn api(&self) -> Option<&Api> {
        self.loader.as_ref().map(|loader| &loader.api)
    }

    /// The one namespace that a dump is of.
    pub fn saved_namespace(&self) -> Option<String> {
        if let Origin::Dump(namespace) = &self.snapshot.borrow().origin { namespace.clone() } else { None }
    }

    /// Protobuf costs the server less, and can be decoded only into the wire model.
    pub fn use_protobuf_for(&mut self, resources: &'static [Resource]) {
        self.loader.iter_mut().for_each(|loader| loader.protobuf = resources);
    }

    /// Runs `report` until all that it asks for has been read or has failed, and returns what the last run gave.
    pub async fn read<T>(&self, report: impl Fn(&Snapshot) -> T) -> T {
        loop {
            let answer = report(&self.snapshot.borrow());
            let wanted = self.snapshot.borrow().wanted.take();
            match &self.loader {
                Some(loader) if wanted.count() > 0 => {
                    drop(answer);
                    self.snapshot.borrow_mut().begun.get_or_insert_with(Timestamp::now);
                    loader.load(wanted, &self.snapshot).await;
                }
                _ => return answer,
            }
        }
    }

    /// Starts a new snapshot of a cluster.
    pub fn refresh(&self) {
        if let Some(loader) = &self.loader {
            loader.remember(&self.snapshot.take().objects);
        }
    }
}
