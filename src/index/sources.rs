//! Whether each part of the view is current, and the log lines that say so.

use std::time::{Duration, Instant};

use crate::api::claims;
use crate::api::error::ApiError;
use crate::api::resource::{Collection, Resource};
use crate::api::wire::DecodeError;

/// A lasting fault is logged again only this often.
const REMINDER: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Starting,
    Up,
    Down,
}

/// How much of the pods has ever been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coverage {
    /// No pod list has finished, or a source has neither synced nor failed yet.
    None,
    /// Some of `--namespaces` have never been listed.
    Partial,
    Complete,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct SourceId(usize);

/// One resource, in one namespace or in all.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub collection: Collection,
    pub health: Health,
    /// Why it was last down.
    pub problem: String,
    listed: bool,
    /// The kinds of problem that were logged lately, and when.
    logged: Vec<(&'static str, Instant)>,
    recovery_unlogged: bool,
}

impl Source {
    fn should_log(&mut self, kind: &'static str) -> bool {
        self.logged.retain(|(_, at)| at.elapsed() < REMINDER);
        let fresh = self.logged.iter().all(|(logged, _)| *logged != kind);
        self.logged.extend(fresh.then(|| (kind, Instant::now())));
        fresh
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    sources: Vec<Source>,
    pub undecodable_objects: u64,
    /// Those of `--namespaces` that do not exist. A typo there would otherwise read as nothing stuck.
    pub missing_namespaces: Vec<String>,
}

impl Sources {
    pub(super) fn add(&mut self, collection: Collection) -> SourceId {
        let (problem, logged) = Default::default();
        self.sources.push(Source {
            collection,
            health: Health::Starting,
            problem,
            listed: false,
            logged,
            recovery_unlogged: false,
        });
        SourceId(self.sources.len() - 1)
    }

    pub(super) fn listed(&mut self, id: SourceId) {
        self.sources[id.0].listed = true;
    }

    pub(super) fn set(&mut self, id: SourceId, health: Health) {
        let source = &mut self.sources[id.0];
        source.health = health;
        if health == Health::Up && std::mem::take(&mut source.recovery_unlogged) {
            tracing::info!("reading {} again", source.collection);
        }
    }

    pub(super) fn failed(&mut self, id: SourceId, error: &ApiError) {
        self.set(id, Health::Down);
        let source = &mut self.sources[id.0];
        let Resource { plural, .. } = source.collection.resource;
        let verbs = if [Resource::JOBS, claims::NEWEST].contains(&source.collection.resource) {
            "get"
        } else {
            "list and watch"
        };
        let problem = match error.code() {
            Some(403) => format!("cannot read {}: forbidden; grant {verbs} on {plural}", source.collection),
            _ => format!("cannot read {}: {error}", source.collection),
        };
        source.problem = crate::text::printable(&problem).into();
        if source.should_log(error.outcome()) {
            source.recovery_unlogged = true;
            tracing::warn!("{}; retrying", source.problem);
        } else {
            tracing::debug!("{}; retrying", source.problem);
        }
    }

    pub(super) fn undecodable(&mut self, id: SourceId, error: &DecodeError) {
        self.undecodable_objects += 1;
        let source = &mut self.sources[id.0];
        if source.should_log("undecodable") {
            tracing::warn!("skipped one of the {} that did not decode: {error}", source.collection);
        }
    }

    pub(super) fn note_missing_namespaces(&mut self, is_missing: impl Fn(&str) -> bool) {
        let named = self.of(Resource::PODS).filter_map(|source| source.collection.namespace.clone());
        let missing: Vec<String> = named.filter(|name| is_missing(name)).collect();
        for name in missing.iter().filter(|name| !self.missing_namespaces.contains(name)) {
            tracing::warn!("namespace {name:?} does not exist; check --namespaces");
        }
        self.missing_namespaces = missing;
    }

    pub fn all(&self) -> &[Source] {
        &self.sources
    }

    pub fn of(&self, resource: Resource) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(move |source| source.collection.resource == resource)
    }

    /// False for a resource that is not watched.
    pub fn is_up(&self, resource: Resource) -> bool {
        self.of(resource).next().is_some() && self.of(resource).all(|source| source.health == Health::Up)
    }

    pub fn coverage(&self) -> Coverage {
        let listed = || self.of(Resource::PODS).map(|source| source.listed);
        if self.sources.iter().any(|source| source.health == Health::Starting) || !listed().any(|listed| listed) {
            Coverage::None
        } else if listed().all(|listed| listed) {
            Coverage::Complete
        } else {
            Coverage::Partial
        }
    }

    /// Whether the pod view is complete and current.
    pub fn is_synced(&self) -> bool {
        self.coverage() == Coverage::Complete && self.is_up(Resource::PODS)
    }
}
