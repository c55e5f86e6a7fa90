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
        let store = TerminatingStore { extractor, current: pods.clone() };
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
    current: Arc<Mutex<PodsByUid>>,
}

impl Store for TerminatingStore {
    type List = PodsByUid;

    fn listed(&self, list: &mut PodsByUid, header: &Header, object: Raw) -> Result<(), DecodeError> {
        if header.terminating
            && let Some(pod) = object.decode().map(|pod| self.extractor.pod(&pod)).transpose()
        {
            list.insert(header.uid.to_string(), pod.map_err(|error| format!("Pod {}: {error}", header.name)));
        }
        Ok(())
    }

    fn commit_list(&self, list: PodsByUid, _all_named: bool) {
        *self.current.lock() = list;
    }

    fn changed(&self, header: &Header, object: Raw) -> Result<(), DecodeError> {
        self.listed(&mut self.current.lock(), header, object)
    }

    fn deleted(&self, header: &Header, _: Raw) -> Result<(), DecodeError> {
        self.current.lock().remove(&*header.uid);
        Ok(())
    }
}
