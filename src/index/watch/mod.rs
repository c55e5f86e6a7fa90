//! The list-and-watch state machine, the same for every resource and both encodings.
//!
//! 1. **List** from the server's watch cache. A relist asks for data no older than the last version seen, so the view never
//!    steps back. If the cache cannot answer, it reads pages of 500 from etcd. A list replaces the view in one step.
//! 2. **Probe** with a consistent read of one key. This exposes a cache that answers while etcd does not, and an etcd that
//!    was restored to an earlier revision. If etcd is ahead of the view, a second read asks for the cache's version, since a
//!    watch gets no further than that. The answer is the goal.
//! 3. **Watch** for 20 to 25 s, then go to step 2. Reaching the goal, by a change or the closing bookmark, is what
//!    `synced` rests on. After a failure or a missed goal the watch lasts 5 s, so that
//!    the bookmark comes soon. One that has not ended 10 s late is dead. Two missed goals in a row lead back to step 1.
//!    Changes are read in batches of about 25, at most 0.5 s apart.
//!
//! Any failure marks the source as down and is retried with back-off. Lists have a back-off of their own.
//! Streaming lists are not used. The cached list is already decoded as a stream, works on every supported version, and does
//! not fail on an older etcd as they do.

mod backoff;
mod cache_lag;
#[cfg(test)]
mod fake;
mod follow;
mod progress;
#[cfg(test)]
mod tests;

use tokio::time::{Instant, sleep};

use super::sources::SourceId;
use super::view::SharedView;
use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::list::{ANY_VERSION, Freshness, has_reached, is_older, list, version};
use crate::api::resource::{Collection, Resource};
use crate::api::wire::{DecodeError, Encoding, Header, Raw};
use backoff::Backoff;
use cache_lag::CacheLag;
use progress::Progress;

const PAGE_SIZE: u32 = 500;

/// Where one watch puts what it reads.
pub(super) trait Store: Send + Sync + 'static {
    /// What a list has brought so far. It is dropped if the list does not finish.
    type List: Default + Send;

    fn listed(&self, list: &mut Self::List, header: &Header, object: Raw) -> Result<(), DecodeError>;
    /// Replaces the view with the listed objects in one step. `all_named` is false if one could not be identified.
    fn commit_list(&self, _list: Self::List, _all_named: bool) {}
    fn changed(&self, header: &Header, object: Raw) -> Result<(), DecodeError>;
    fn deleted(&self, header: &Header, object: Raw) -> Result<(), DecodeError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    ListFromCache,
    /// When the cache is behind the last version seen, too slow, or absent.
    ListInPages,
    Probe,
    Watch,
}

/// What went wrong, and where to go on after the back-off.
type Failure = (ApiError, State);

pub(super) struct Watcher<S> {
    api: Api,
    view: SharedView,
    collection: Collection,
    source: SourceId,
    store: S,
    progress: Progress,
    cache_lag: CacheLag,
    backoff: Backoff,
    /// When the last whole list began.
    listed_at: Instant,
}

impl<S: Store> Watcher<S> {
    pub fn new(api: &Api, view: &SharedView, collection: Collection, store: S) -> Self {
        let source = view.lock().sources.add_watch(collection.clone());
        Self {
            api: api.clone(),
            view: view.clone(),
            collection,
            source,
            store,
            progress: Progress::listed(ANY_VERSION.into()),
            cache_lag: CacheLag::default(),
            backoff: Backoff::new(),
            listed_at: Instant::now(),
        }
    }

    /// Never returns. The source is down after any failure, and whenever its last evidence has grown too old.
    pub async fn run(self) {
        let (view, source) = (self.view.clone(), self.source);
        let expire = async move {
            loop {
                let left = view.lock().sources.expire(source);
                sleep(left).await;
            }
        };
        tokio::join!(self.step_forever(), expire);
    }

    async fn step_forever(mut self) {
        let mut state = self.relist();
        loop {
            let attempt = match state {
                State::ListFromCache | State::ListInPages => self.list(state).await,
                State::Probe => self.probe().await,
                State::Watch => self.watch().await,
            };
            state = match attempt {
                Ok(next) => next,
                Err((error, next)) => {
                    self.view.lock().sources.failed(self.source, &error);
                    sleep(self.backoff.next_retry().max(error.retry_after())).await;
                    next
                }
            };
        }
    }

    /// The API server keeps no watch cache for events.
    fn is_cached(&self) -> bool {
        self.collection.resource != Resource::EVENTS
    }

    fn relist(&self) -> State {
        if self.is_cached() { State::ListFromCache } else { State::ListInPages }
    }

    fn confirm(&self, complete_as_of: Option<Instant>) {
        if let Some(time) = complete_as_of {
            self.view.lock().sources.confirm(self.source, time);
        }
    }

    async fn list(&mut self, state: State) -> Result<State, Failure> {
        sleep(self.backoff.list_pause()).await;
        let freshness = if state == State::ListFromCache {
            Freshness::NotOlderThan(self.progress.latest())
        } else {
            Freshness::Latest(PAGE_SIZE)
        };
        let (asked, suspect) = (Instant::now(), self.progress.misses > 0);
        let (mut all_named, mut lost_changes) = (true, false);
        let mut objects = S::List::default();
        let version = list(&self.api, &self.collection, freshness, Encoding::Protobuf, |object| {
            let stored = object.header().inspect_err(|_| all_named = false).and_then(|header| {
                lost_changes |= suspect && is_older(self.progress.version(), &header.resource_version);
                self.cache_lag.saw_change(&header.resource_version);
                self.store.listed(&mut objects, &header, object)
            });
            if let Err(error) = stored {
                self.view.lock().sources.undecodable(self.source, &error);
            }
        });
        let version = version.await;
        self.backoff.count_list();
        self.progress = Progress::listed(version.map_err(|error| self.after_list_failure(state, error))?);
        self.listed_at = asked;
        self.store.commit_list(objects, all_named);
        let sources = &mut self.view.lock().sources;
        sources.listed(self.source, asked);
        if lost_changes {
            sources.watch_lost_changes(self.source, asked);
        }
        Ok(State::Probe)
    }

    fn after_list_failure(&self, state: State, error: ApiError) -> Failure {
        // If the pages failed, or the whole list was too much for the server, the other way may work.
        let next = match (&error, error.code()) {
            _ if state == State::ListInPages => self.relist(),
            (ApiError::Silent(_) | ApiError::Decode(_), _) | (_, Some(410 | 504)) => State::ListInPages,
            _ => state,
        };
        (error, next)
    }

    /// Finds the version that the next watch has to reach.
    ///
    /// Reading etcd's proves that the server is more than a frozen cache, and shows a restore from backup, after which a
    /// watch from a later version would stay silent for good.
    async fn probe(&mut self) -> Result<State, Failure> {
        let (mut goal, mut asked) = self.server_version(Freshness::Latest(1)).await?;
        if is_older(&goal, self.progress.version()) {
            let error = ApiError::Transport("the server's data is older than the view, as after a restore".into());
            self.cache_lag.forget();
            return Err((error, State::ListInPages));
        }
        // etcd's version counts every resource. A watch gets no further than the cache, which may count only its own.
        if self.is_cached() && !has_reached(self.progress.version(), &goal) {
            let (cached, cache_asked) = self.server_version(Freshness::NotOlderThan(ANY_VERSION)).await?;
            self.cache_lag.compare(&goal, &cached, cache_asked);
            if !self.cache_lag.is_proven() {
                (goal, asked) = (cached, cache_asked);
            }
        }
        let reached = self.progress.aim_at(goal, asked);
        self.confirm(reached);
        Ok(if self.watches_fall_short() { self.relist() } else { State::Watch })
    }

    /// Also returns when it was asked for.
    async fn server_version(&mut self, freshness: Freshness<'_>) -> Result<(String, Instant), Failure> {
        let asked = Instant::now();
        let version = version(&self.api, &self.collection, freshness).await;
        version.map(|version| (version, asked)).map_err(|error| (error, State::Probe))
    }

    fn watches_fall_short(&self) -> bool {
        let sources = &self.view.lock().sources;
        // One miss can be a lost bookmark.
        let own_watches_miss =
            self.progress.misses >= 2 && sources.get(self.source).lag() >= self.backoff.catch_up_timeout();
        // A watch without a cache cannot show that it is whole, so it shares the fate of those that can.
        own_watches_miss || (!self.is_cached() && sources.changes_were_lost_since(self.listed_at))
    }
}
