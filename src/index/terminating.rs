//! The terminating pods of one collection, kept current by a watch, for a command that gathers its own evidence.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Tasks;
use super::sources::Health;
use super::view::{SharedView, View};
use super::watch::{Store, Watcher};
use crate::api::client::Api;
use crate::api::extract::Extractor;
use crate::api::resource::Collection;
use crate::api::wire::{DecodeError, Header, Raw};
use crate::diagnosis::facts::Pod;

/// By UID, each pod or why it did not decode.
type PodsByUid = HashMap<String, Result<Pod, String>>;

pub(crate) struct TerminatingPods {
    /// Only for the health of the watch.
    view: SharedView,
    pods: Arc<Mutex<PodsByUid>>,
    _watch: Tasks,
}

pub(crate) enum WatchState {
    Starting,
    Blind(String),
    Current(Vec<Result<Pod, String>>),
}

impl TerminatingPods {
    pub fn follow(api: &Api, collection: Collection, extractor: Extractor) -> Self {
        let (view, pods, mut watch) =
            (View::shared(Duration::ZERO, 0), Arc::<Mutex<PodsByUid>>::default(), Tasks::new());
        let store = TerminatingStore { extractor, listed: PodsByUid::new(), current: pods.clone() };
        watch.spawn(Watcher::new(&api.once(), &view, collection, store).run());
        Self { view, pods, _watch: watch }
    }

    pub fn state(&self) -> WatchState {
        match &self.view.lock().sources.all()[0] {
            source if source.is_up() => WatchState::Current(self.pods.lock().values().cloned().collect()),
            source if source.health == Health::Down => WatchState::Blind(source.problem.clone()),
            _ => WatchState::Starting,
        }
    }
}

struct TerminatingStore {
    extractor: Extractor,
    listed: PodsByUid,
    current: Arc<Mutex<PodsByUid>>,
}

impl TerminatingStore {
    fn entry(&self, header: &Header, object: Raw) -> Option<(String, Result<Pod, String>)> {
        let pod = header.terminating.then(|| object.decode())?.map(|pod| self.extractor.pod(&pod)).transpose()?;
        Some((header.uid.to_string(), pod.map_err(|error| format!("Pod {}: {error}", header.name))))
    }
}

impl Store for TerminatingStore {
    fn discard_list(&mut self) {
        self.listed.clear();
    }

    fn listed(&mut self, header: &Header, object: Raw) -> Result<(), DecodeError> {
        self.listed.extend(self.entry(header, object));
        Ok(())
    }

    fn commit_list(&mut self, _all_named: bool) {
        *self.current.lock() = std::mem::take(&mut self.listed);
    }

    fn changed(&mut self, header: &Header, object: Raw) -> Result<(), DecodeError> {
        self.current.lock().extend(self.entry(header, object));
        Ok(())
    }

    fn deleted(&mut self, header: &Header, _: Raw) -> Result<(), DecodeError> {
        self.current.lock().remove(&*header.uid);
        Ok(())
    }
}
