//! Whether each part of the view is current, and the log lines that say so.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::api::error::ApiError;
use crate::api::resource::{Collection, Resource};
use crate::api::wire::DecodeError;

/// A view that cannot be shown to have been complete this recently is not current.
pub(super) const MAX_LAG: Duration = Duration::from_secs(85);
/// Listed pods wait this long after the start for the other sources, so that their first causes are usually exact.
const START_UP_GRACE: Duration = Duration::from_secs(3);
/// How long the facts of a source that is down are kept, counting only time in which the pods are current.
const MEMORY: Duration = Duration::from_mins(5);
/// A server that is starting forbids everything for a moment. Any longer refusal is meant.
const MEMORY_IF_FORBIDDEN: Duration = Duration::from_secs(10);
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
    /// No pod list has finished, or the other sources are still within their grace.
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
    /// If not, its objects are read one by one.
    pub(super) watched: bool,
    listed: bool,
    /// Whether it was added before the view was first served, which a later one must not undo.
    early: bool,
    /// The view is known to hold every change from before this.
    complete_as_of: Option<Instant>,
    failed_at: Option<Instant>,
    forbidden: bool,
    /// Changes are being followed, and nothing has failed since that began.
    following: bool,
    /// How far the pods have moved on while this was down.
    left_behind: Duration,
    /// The kinds of problem that were logged lately, and when.
    logged: Vec<(&'static str, Instant)>,
    recovery_unlogged: bool,
}

impl Source {
    /// When the source was last shown to be current.
    pub fn current_as_of(&self) -> Option<Timestamp> {
        Timestamp::now().checked_sub(self.complete_as_of?.elapsed()).ok()
    }

    /// Judges the age of the evidence itself, so that it holds even if the watch's thread hangs.
    pub fn is_up(&self) -> bool {
        self.health == Health::Up && self.lag() < MAX_LAG
    }

    pub(super) fn lag(&self) -> Duration {
        self.complete_as_of.map_or(Duration::MAX, |time| time.elapsed())
    }

    pub(super) fn awaits_evidence(&self) -> bool {
        self.complete_as_of <= self.failed_at || self.lag() >= MAX_LAG
    }

    fn rise_if_current(&mut self) {
        if self.following && !self.awaits_evidence() {
            (self.health, self.left_behind) = (Health::Up, Duration::ZERO);
            if std::mem::take(&mut self.recovery_unlogged) {
                tracing::info!("reading {} again", self.collection);
            }
        }
    }

    fn fall(&mut self, error: &ApiError) {
        (self.health, self.forbidden) = (Health::Down, error.code() == Some(403));
        let Resource { plural, .. } = self.collection.resource;
        let verbs = if self.watched { "list and watch" } else { "get" };
        let problem = if self.forbidden {
            format!("cannot read {}: forbidden; grant {verbs} on {plural}", self.collection)
        } else {
            format!("cannot read {}: {error}", self.collection)
        };
        self.problem = crate::text::printable(&problem).into();
        if self.should_log(error.outcome()) {
            self.recovery_unlogged = true;
            tracing::warn!("{}; retrying", self.problem);
        } else {
            tracing::debug!("{}; retrying", self.problem);
        }
    }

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
    /// When the first was added.
    started: Option<Instant>,
    pub undecodable_objects: u64,
    /// When a list last found changes that watches had failed to deliver.
    changes_lost_at: Option<Instant>,
    /// Those of `--namespaces` that do not exist. A typo there would otherwise read as nothing stuck.
    pub missing_namespaces: Vec<String>,
}

impl Sources {
    pub(super) fn add(&mut self, collection: Collection) -> SourceId {
        let (problem, logged) = Default::default();
        self.started.get_or_insert_with(Instant::now);
        let early = !self.is_ready();
        self.sources.push(Source {
            collection,
            health: Health::Starting,
            problem,
            watched: false,
            listed: false,
            early,
            complete_as_of: None,
            failed_at: None,
            forbidden: false,
            following: false,
            left_behind: Duration::ZERO,
            logged,
            recovery_unlogged: false,
        });
        SourceId(self.sources.len() - 1)
    }

    pub(super) fn add_watch(&mut self, collection: Collection) -> SourceId {
        let id = self.add(collection);
        self.sources[id.0].watched = true;
        id
    }

    /// A whole list has arrived, which was `asked` for then.
    pub(super) fn listed(&mut self, id: SourceId, asked: Instant) {
        self.sources[id.0].listed = true;
        self.confirm(id, asked);
    }

    /// The view holds every change from before `time`.
    pub(super) fn confirm(&mut self, id: SourceId, time: Instant) {
        let source = &mut self.sources[id.0];
        source.complete_as_of = source.complete_as_of.max(Some(time));
        source.rise_if_current();
    }

    /// A watch is open. The source is up once it also has evidence from after its last failure.
    pub(super) fn following(&mut self, id: SourceId) {
        self.sources[id.0].following = true;
        self.sources[id.0].rise_if_current();
    }

    /// For a source that is asked and not watched: it has just answered.
    pub(super) fn answered(&mut self, id: SourceId) {
        self.sources[id.0].failed_at = None;
        self.listed(id, Instant::now());
        self.following(id);
    }

    pub(super) fn failed(&mut self, id: SourceId, error: &ApiError) {
        let source = &mut self.sources[id.0];
        (source.failed_at, source.following) = (Some(Instant::now()), false);
        source.fall(error);
    }

    /// Marks the source as down if its evidence is too old. Returns how soon to call again.
    pub(super) fn expire(&mut self, id: SourceId) -> Duration {
        let source = &mut self.sources[id.0];
        if source.health == Health::Up && !source.is_up() {
            source.fall(&ApiError::Behind);
        }
        MAX_LAG.saturating_sub(source.lag()).max(Duration::from_secs(1))
    }

    pub(super) fn get(&self, id: SourceId) -> &Source {
        &self.sources[id.0]
    }

    pub(super) fn watch_lost_changes(&mut self, id: SourceId, noticed: Instant) {
        self.changes_lost_at = Some(noticed);
        let source = &mut self.sources[id.0];
        if source.should_log("lost changes") {
            tracing::warn!("watches of {} did not deliver every change; caught up by a list", source.collection);
        }
    }

    pub(super) fn changes_were_lost_since(&self, time: Instant) -> bool {
        self.changes_lost_at > Some(time)
    }

    /// While the pods are blind too, nothing ages, so the last verdicts stay for the whole of an outage.
    pub(super) fn age(&mut self, by: Duration) {
        if self.of(Resource::PODS).any(Source::is_up) {
            self.sources.iter_mut().filter(|source| !source.is_up()).for_each(|source| source.left_behind += by);
        }
    }

    /// Whether what was last read of the resource may still be used.
    pub(super) fn remembers(&self, resource: Resource) -> bool {
        let memory = |source: &Source| if source.forbidden { MEMORY_IF_FORBIDDEN } else { MEMORY };
        self.holds_for_all(resource, |source| source.listed && source.left_behind < memory(source))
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

    /// In any version.
    pub fn of(&self, resource: Resource) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(move |source| source.collection.resource.plural == resource.plural)
    }

    /// False for a resource that is not watched.
    pub fn is_up(&self, resource: Resource) -> bool {
        self.holds_for_all(resource, Source::is_up)
    }

    fn holds_for_all(&self, resource: Resource, holds: impl Fn(&Source) -> bool) -> bool {
        self.of(resource).next().is_some() && self.of(resource).all(holds)
    }

    pub(super) fn has_current_pods(&self, namespace: &str) -> bool {
        let covers = |source: &&Source| source.collection.namespace.as_ref().is_none_or(|own| own == namespace);
        self.of(Resource::PODS).find(covers).is_some_and(Source::is_up)
    }

    pub fn coverage(&self) -> Coverage {
        let listed = || self.of(Resource::PODS).map(|source| source.listed);
        let in_grace = self.started.is_some_and(|started| started.elapsed() < START_UP_GRACE);
        let is_awaited = |source: &Source| in_grace && source.early && source.health == Health::Starting;
        if self.sources.iter().any(is_awaited) || !listed().any(|listed| listed) {
            Coverage::None
        } else if listed().all(|listed| listed) {
            Coverage::Complete
        } else {
            Coverage::Partial
        }
    }

    /// Whether there is a view of the pods to serve, current or not.
    pub fn is_ready(&self) -> bool {
        self.coverage() != Coverage::None
    }

    /// Those that cannot be read.
    pub fn down(&self) -> Vec<&Source> {
        self.all().iter().filter(|source| source.health == Health::Down).collect()
    }

    /// Whether the pod view is complete and current.
    pub fn is_synced(&self) -> bool {
        self.coverage() == Coverage::Complete && self.is_up(Resource::PODS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_late_source_neither_prolongs_the_grace_nor_withdraws_the_view() {
        let mut sources = Sources::default();
        let [pods, nodes] = [Resource::PODS, Resource::NODES].map(|resource| sources.add(resource.within(None)));
        sources.answered(pods);
        let mut served = sources.clone();
        served.answered(nodes);
        for (seconds, while_nodes_are_awaited) in [(2, false), (1, true), (60, true)] {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            sources.add(Resource::EVENTS.within(None));
            served.add(Resource::EVENTS.within(None));
            assert_eq!((sources.is_synced(), served.is_synced()), (while_nodes_are_awaited, true));
        }
    }
}
