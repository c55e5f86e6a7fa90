//! Connects the watches of `--kinds` to the view.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::join_all;

use super::holders;
use crate::api::client::Api;
use crate::api::resource::Resource;
use crate::api::wire::{DecodeError, Header, Raw};
use crate::api::{discovery, objects};
use crate::diagnosis::objects::facts::ObjectFacts;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::index::Tasks;
use crate::index::stores::Scope;
use crate::index::view::SharedView;
use crate::index::watch::{Store, Watcher};

const DISCOVERY_RETRY: Duration = Duration::from_secs(8);

impl Scope {
    /// Namespaces and Nodes come from the watches that are there anyway.
    pub fn watch_objects(&self, api: &Api, view: &SharedView, tasks: &mut Tasks) {
        let kinds = view.lock().objects.kinds.clone();
        for kind in kinds.into_iter().filter(|kind| !matches!(kind, ObjectKind::Namespace | ObjectKind::Node)) {
            tasks.spawn(self.clone().watch_kind(api.clone(), view.clone(), kind));
        }
        tasks.spawn(holders::follow(api.clone(), view.clone(), self.namespaces.clone()));
    }

    async fn watch_kind(self, api: Api, view: SharedView, kind: ObjectKind) {
        let resource = version(&api, kind).await;
        let watch = |namespace: Option<&str>| {
            let store = ObjectStore::new(&self, &view, kind, namespace)?;
            Some(Watcher::new(&api, &view, resource.within(namespace), store).run())
        };
        join_all(if resource.namespaced { self.parts() } else { vec![None] }.into_iter().filter_map(watch)).await;
    }

    fn covers(&self, object: &ObjectFacts) -> bool {
        let namespace = if object.kind == ObjectKind::Namespace { &object.name } else { &object.namespace };
        let is_named = self.namespaces.is_empty() || self.namespaces.contains(namespace);
        namespace.is_empty() || is_named && !self.denylist.is_match(namespace)
    }
}

/// If the server has none or will not say, the newest, whose watch then reports the fault.
async fn version(api: &Api, kind: ObjectKind) -> Resource {
    let versions = objects::versions(kind);
    loop {
        match discovery::first_served(api, versions).await {
            Err(error) if error.code() != Some(403) => tokio::time::sleep(DISCOVERY_RETRY + error.retry_after()).await,
            answer => return answer.ok().flatten().unwrap_or(versions[0]),
        }
    }
}

pub(in crate::index) struct ObjectStore {
    view: SharedView,
    scope: Scope,
    kind: ObjectKind,
    namespace: Option<String>,
}

impl ObjectStore {
    /// `None` unless the kind is among `--kinds`.
    pub fn new(scope: &Scope, view: &SharedView, kind: ObjectKind, namespace: Option<&str>) -> Option<Self> {
        let is_wanted = view.lock().objects.kinds.contains(&kind);
        is_wanted.then(|| Self { view: view.clone(), scope: scope.clone(), kind, namespace: namespace.map(Into::into) })
    }

    fn decode(&self, header: &Header, object: Raw) -> Result<Option<ObjectFacts>, DecodeError> {
        let facts = header.terminating.then(|| objects::facts(self.kind, object)).transpose()?;
        Ok(facts.filter(|facts| self.scope.covers(facts)))
    }
}

impl Store for ObjectStore {
    /// The terminating objects, and their UIDs with those of the ones that did not decode.
    type List = (Vec<ObjectFacts>, HashSet<String>);

    fn listed(&self, (listed, present): &mut Self::List, header: &Header, object: Raw) -> Result<(), DecodeError> {
        present.extend(header.terminating.then(|| header.uid.to_string()));
        self.decode(header, object).map(|facts| listed.extend(facts))
    }

    fn commit_list(&self, (listed, present): Self::List, _all_named: bool) {
        let objects = &mut self.view.lock().objects;
        let is_mine = |object: &ObjectFacts| {
            object.kind == self.kind && self.namespace.as_ref().is_none_or(|name| *name == object.namespace)
        };
        objects.by_uid.retain(|uid, tracked| !is_mine(&tracked.object) || present.contains(uid));
        listed.into_iter().for_each(|object| objects.update(object));
    }

    fn changed(&self, header: &Header, object: Raw) -> Result<(), DecodeError> {
        match self.decode(header, object)? {
            Some(facts) => self.view.lock().objects.update(facts),
            None => self.deleted(header, object)?,
        }
        Ok(())
    }

    fn deleted(&self, header: &Header, _: Raw) -> Result<(), DecodeError> {
        self.view.lock().objects.by_uid.remove(&*header.uid);
        Ok(())
    }
}
