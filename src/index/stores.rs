//! Connects each watched resource to its part of the view.

use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use foldhash::HashMap;
use globset::GlobSet;
use jiff::Timestamp;

use super::directory::Directory;
use super::objects::ObjectStore;
use super::view::{SharedView, View};
use super::watch::{Store, Watcher};
use super::{claims, ghosts, jobs};
use crate::api::client::Api;
use crate::api::extract::{self, Extractor, FAILED_KILL_POD};
use crate::api::resource::Resource;
use crate::api::wire::{DecodeError, Header, Raw, model};
use crate::diagnosis::facts::{Lookup, Node, Pod};
use crate::diagnosis::objects::kind::ObjectKind;
use crate::index::Tasks;
use crate::procedure::note::{self, Note};

const TICK: Duration = Duration::from_millis(500);

/// Which pods are watched, and what is kept of them.
#[derive(Clone, Debug)]
pub(crate) struct Scope {
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub denylist: GlobSet,
    pub extractor: Extractor,
}

impl Scope {
    pub(super) fn parts(&self) -> Vec<Option<&str>> {
        if self.namespaces.is_empty() { vec![None] } else { self.namespaces.iter().map(|name| Some(&**name)).collect() }
    }

    pub fn watch_pods_and_nodes(&self, api: &Api, view: &SharedView, tasks: &mut Tasks) {
        for namespace in self.parts() {
            let store = PodStore { view: view.clone(), scope: self.clone(), namespace: namespace.map(Into::into) };
            tasks.spawn(Watcher::new(api, view, Resource::PODS.within(namespace), store).run());
        }
        let objects = ObjectStore::new(self, view, ObjectKind::Node, None);
        let nodes =
            DirectoryStore { view: view.clone(), directory: |view| &mut view.nodes, decode: read_node, objects };
        tasks.spawn(Watcher::new(api, view, Resource::NODES.within(None), nodes).run());

        let view = view.clone();
        tasks.spawn(async move {
            loop {
                tokio::time::sleep(TICK).await;
                let mut view = view.lock();
                view.sources.age(TICK);
                view.tick(Timestamp::now());
            }
        });
    }

    /// Starts the sources that only refine a cause.
    pub fn watch_evidence(&self, api: &Api, view: &SharedView, tasks: &mut Tasks) {
        let objects = ObjectStore::new(self, view, ObjectKind::Namespace, None);
        let namespaces = DirectoryStore {
            view: view.clone(),
            directory: |view| &mut view.namespaces,
            decode: |_, _| Ok(()),
            objects,
        };
        tasks.spawn(Watcher::new(api, view, Resource::NAMESPACES.within(None), namespaces).run());
        for namespace in self.parts() {
            let source = view.lock().sources.add(Resource::JOBS.within(namespace));
            tasks.spawn(jobs::follow(api.clone(), view.clone(), source, namespace.map(Into::into)));
        }
        tasks.spawn(ghosts::lookup::follow(api.clone(), view.clone()));
        self.watch_kill_failures_and_claims(api, view, tasks);
    }

    pub fn watch_kill_failures_and_claims(&self, api: &Api, view: &SharedView, tasks: &mut Tasks) {
        for namespace in self.parts() {
            let events = Resource::EVENTS.within(namespace).with_field("reason", FAILED_KILL_POD);
            let store = EventStore { view: view.clone(), denylist: self.denylist.clone() };
            tasks.spawn(Watcher::new(api, view, events, store).run());
        }
        tasks.spawn(claims::follow(api.clone(), view.clone(), self.extractor.clone()));
    }
}

struct PodStore {
    view: SharedView,
    scope: Scope,
    namespace: Option<String>,
}

impl PodStore {
    fn decode(&self, header: &Header, object: Raw) -> Result<Option<Arc<Pod>>, DecodeError> {
        if !header.terminating {
            return Ok(None);
        }
        let pod = self.scope.extractor.pod(&object.decode()?);
        Ok(pod.filter(|pod| !self.scope.denylist.is_match(&*pod.namespace)).map(|pod| self.view.lock().pods.share(pod)))
    }
}

impl Store for PodStore {
    /// The terminating pods, and the UIDs of those that did not decode.
    type List = (Vec<Arc<Pod>>, Vec<String>);

    fn listed(&self, (pods, unread): &mut Self::List, header: &Header, object: Raw) -> Result<(), DecodeError> {
        self.decode(header, object).map(|pod| pods.extend(pod)).inspect_err(|_| unread.push(header.uid.to_string()))
    }

    fn commit_list(&self, (pods, unread): Self::List, _all_named: bool) {
        self.view.lock().replace_pods(self.namespace.as_deref(), pods, &unread, Timestamp::now());
    }

    fn changed(&self, header: &Header, object: Raw) -> Result<(), DecodeError> {
        match self.decode(header, object)? {
            Some(pod) => self.view.lock().update_pod(pod, Timestamp::now()),
            // A repair in etcd can take the timestamp away.
            None => drop(self.view.lock().pods.remove(&header.uid)),
        }
        Ok(())
    }

    fn deleted(&self, header: &Header, object: Raw) -> Result<(), DecodeError> {
        let last = self.decode(header, object);
        let outcome = last.as_ref().map(|_| ()).map_err(Clone::clone);
        self.view.lock().pod_deleted(&header.uid, last.unwrap_or(None), Timestamp::now());
        outcome
    }
}

/// A recovery's proof is taken from each version of the Node, since its note may be gone a moment later.
fn read_node(view: &SharedView, object: Raw) -> Result<Arc<Node>, DecodeError> {
    let node: model::Node = object.decode()?;
    let note = node.metadata.annotations.get(note::ANNOTATION).and_then(|text| Note::parse(text).ok());
    for uid in note.iter().flat_map(|note| &note.cleared) {
        view.lock().removals.record_proof(&node.metadata.name, uid, Timestamp::now());
    }
    Ok(Arc::new(extract::node(&node)))
}

struct DirectoryStore<T> {
    view: SharedView,
    directory: fn(&mut View) -> &mut Directory<T>,
    decode: fn(&SharedView, Raw) -> Result<T, DecodeError>,
    /// The same watch feeds the stuck objects of its kind.
    objects: Option<ObjectStore>,
}

/// An object that does not decode exists, and nothing else is known about it.
fn insert<T>(
    entries: &mut HashMap<CompactString, Lookup<T>>,
    header: &Header,
    decoded: Result<T, DecodeError>,
) -> Result<(), DecodeError> {
    let entry = entries.entry(CompactString::new(&header.name)).insert_entry(Lookup::Unknown).into_mut();
    decoded.map(|value| *entry = Lookup::Found(value))
}

impl<T: Clone + PartialEq + Send + 'static> Store for DirectoryStore<T> {
    type List = (HashMap<CompactString, Lookup<T>>, <ObjectStore as Store>::List);

    fn listed(&self, (entries, objects): &mut Self::List, header: &Header, object: Raw) -> Result<(), DecodeError> {
        // A relist shares the entries that have not changed, and so does not hold each of them twice.
        let known = (self.directory)(&mut self.view.lock()).entries.get(&*header.name).and_then(Lookup::found).cloned();
        let decoded =
            (self.decode)(&self.view, object).map(|fresh| known.filter(|known| *known == fresh).unwrap_or(fresh));
        let stored = insert(entries, header, decoded);
        stored.and(self.objects.iter().try_for_each(|store| store.listed(objects, header, object)))
    }

    fn commit_list(&self, (entries, objects): Self::List, all_named: bool) {
        (self.directory)(&mut self.view.lock()).replace(entries, all_named);
        if let Some(store) = &self.objects {
            store.commit_list(objects, all_named);
        }
    }

    fn changed(&self, header: &Header, object: Raw) -> Result<(), DecodeError> {
        let decoded = (self.decode)(&self.view, object);
        let stored = insert(&mut (self.directory)(&mut self.view.lock()).entries, header, decoded);
        stored.and(self.objects.iter().try_for_each(|store| store.changed(header, object)))
    }

    fn deleted(&self, header: &Header, object: Raw) -> Result<(), DecodeError> {
        (self.directory)(&mut self.view.lock()).entries.remove(&*header.name);
        self.objects.iter().try_for_each(|store| store.deleted(header, object))
    }
}

/// An event stays true after it expires, so a list only adds and a deletion changes nothing.
struct EventStore {
    view: SharedView,
    denylist: GlobSet,
}

impl Store for EventStore {
    type List = ();

    fn listed(&self, (): &mut (), header: &Header, object: Raw) -> Result<(), DecodeError> {
        self.changed(header, object)
    }

    fn changed(&self, _: &Header, object: Raw) -> Result<(), DecodeError> {
        let event: model::Event = object.decode()?;
        if let Some(failure) = extract::kill_failure(&event) {
            let subject = extract::event_subject(&event).filter(|pod| !self.denylist.is_match(&pod.namespace));
            self.view.lock().record_kill_failure(&event.metadata.namespace, event.pod_uid(), failure, subject);
        }
        Ok(())
    }

    fn deleted(&self, _: &Header, _: Raw) -> Result<(), DecodeError> {
        Ok(())
    }
}
