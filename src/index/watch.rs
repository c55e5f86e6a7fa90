//! The list-and-watch state machine, the same for every resource and both encodings.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::{Instant, timeout_at};

use super::sources::{Health, SourceId};
use super::view::SharedView;
use crate::api::client::{Api, Stream, within};
use crate::api::error::ApiError;
use crate::api::list::{Freshness, list};
use crate::api::resource::{Collection, Resource};
use crate::api::wire::{DecodeError, Encoding, Frame, Header, Raw, Shape, model};

/// The server is asked to end each watch this soon. Its clean end is the heartbeat of a quiet cluster.
const WATCH_SECONDS: std::ops::RangeInclusive<u64> = 20..=25;
/// A watch that has not ended this long past its time is dead, and one that delivers a change this late is behind.
const WATCH_SLACK: Duration = Duration::from_secs(10);
/// A resumed watch must last this long before the view counts as current: an expired version is reported inside a
/// stream that opened well, and missed changes have to arrive first.
const SETTLE: Duration = Duration::from_secs(1);
/// Changes gather in the socket for this long, since waking for each costs several times as much as reading it.
const BATCH_INTERVAL: Duration = Duration::from_millis(50);
/// After this many changes at once there is no pause, so that a burst does not back up into the server.
const FULL_BATCH: usize = 50;
const PAGE_SIZE: u32 = 500;

/// No object has this name, so asking for it costs the server one key.
pub(super) const PROBE_NAME: &str = "stuck-pod-exporter-probe";

/// Where one watch puts what it reads.
pub(super) trait Store: Send + 'static {
    /// Forgets the objects of a list that did not finish.
    fn discard_list(&mut self) {}
    fn listed(&mut self, header: &Header, object: Raw) -> Result<(), DecodeError>;
    /// Replaces the view with the listed objects in one step. `all_named` is false if one could not be identified.
    fn commit_list(&mut self, _all_named: bool) {}
    fn changed(&mut self, header: &Header, object: Raw) -> Result<(), DecodeError>;
    fn deleted(&mut self, header: &Header, object: Raw) -> Result<(), DecodeError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    ListFromCache,
    /// When the cache is behind the last version seen, too slow, or absent.
    ListInPages,
    /// The view counts as current once the watch has lasted this long.
    Watch(Duration),
}

/// What went wrong, and where to go on after the back-off.
type Failure = (ApiError, State);

/// When a watch opened, and the server's version just before. Any older change has waited at least since then.
#[derive(Clone, Copy)]
struct Start<'a> {
    at: Instant,
    version: &'a str,
}

pub(super) struct Watcher<S> {
    api: Api,
    view: SharedView,
    collection: Collection,
    source: SourceId,
    store: S,
    /// The last version applied. The view never goes back before it.
    version: String,
    /// The last watch did not end in time.
    overran: bool,
    backoff: ExponentialBackoff,
}

fn backoff() -> ExponentialBackoff {
    // Jitter adds up to as much again.
    let delays =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_delay(Duration::from_secs(4));
    delays.with_jitter().without_max_times().build()
}

impl<S: Store> Watcher<S> {
    pub fn new(api: &Api, view: &SharedView, collection: Collection, store: S) -> Self {
        let source = view.lock().sources.add(collection.clone());
        Self {
            api: api.clone(),
            view: view.clone(),
            collection,
            source,
            store,
            version: "0".into(),
            overran: false,
            backoff: backoff(),
        }
    }

    /// Never returns. Every failure marks the source as down and is retried.
    pub async fn run(mut self) {
        let mut state = self.relist();
        loop {
            let attempt = match state {
                State::ListFromCache | State::ListInPages => self.list(state).await,
                State::Watch(settle) => self.watch(settle).await,
            };
            state = match attempt {
                Ok(next) => next,
                Err((error, next)) => {
                    self.view.lock().sources.failed(self.source, &error);
                    tokio::time::sleep(self.backoff.next().unwrap_or_default() + error.retry_after()).await;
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

    fn after_list_failure(&self, state: State, error: ApiError) -> Failure {
        // If pages expired, or the whole list was too much for the server, the other way may work.
        let next = match (&error, error.code()) {
            (_, Some(410)) if state == State::ListInPages => self.relist(),
            (ApiError::Silent(_) | ApiError::Decode(_), _) | (_, Some(410 | 504)) => State::ListInPages,
            _ => state,
        };
        (error, next)
    }

    fn after_watch_failure(&self, error: ApiError) -> Failure {
        // A frame that cannot be read would come again if the watch were resumed.
        let lost_its_place =
            matches!(error, ApiError::Decode(_) | ApiError::Behind) || matches!(error.code(), Some(410 | 504));
        (error, if lost_its_place { self.relist() } else { State::Watch(SETTLE) })
    }

    async fn list(&mut self, state: State) -> Result<State, Failure> {
        let freshness = if state == State::ListFromCache {
            Freshness::NotOlderThan(&self.version)
        } else {
            Freshness::Latest(PAGE_SIZE)
        };
        let mut all_named = true;
        self.store.discard_list();
        let version = list(&self.api, &self.collection, freshness, Encoding::Protobuf, |object| {
            let header = object.header().inspect_err(|_| all_named = false);
            if let Err(error) = header.and_then(|header| self.store.listed(&header, object)) {
                self.view.lock().sources.undecodable(self.source, &error);
            }
        });
        self.version = version.await.map_err(|error| self.after_list_failure(state, error))?;
        self.store.commit_list(all_named);
        self.view.lock().sources.listed(self.source);
        Ok(State::Watch(Duration::ZERO))
    }

    /// Reads etcd's current version first. That proves that the server is more than a frozen cache, and shows a restore
    /// from backup, after which a watch from a later version would stay silent for good.
    async fn watch(&mut self, settle: Duration) -> Result<State, Failure> {
        let namespace = self.collection.namespace.as_deref().unwrap_or("default");
        let nothing = self.collection.resource.within(Some(namespace)).with_field("metadata.name", PROBE_NAME);
        let current = list(&self.api, &nothing, Freshness::Latest(1), Encoding::Protobuf, |_| {}).await;
        let current = current.map_err(|error| (error, State::Watch(SETTLE)))?;
        if is_older(&current, &self.version) {
            let error = ApiError::Transport("the server's data is older than the view, as after a restore".into());
            return Err((error, State::ListInPages));
        }

        let started = Instant::now();
        let outcome = self.follow(settle, &current).await;
        self.api.account(self.collection.resource, outcome).await.map_err(|error| self.after_watch_failure(error))?;
        // Without a cache there are no bookmarks, and etcd would replay ever more history. A watch that ran its full
        // time has delivered everything from before it began.
        let ran_in_full = started.elapsed().as_secs() >= *WATCH_SECONDS.start();
        if !self.is_cached() && ran_in_full && is_older(&self.version, &current) {
            self.version = current;
        }
        Ok(State::Watch(SETTLE))
    }

    /// `current` is the server's version from just before.
    async fn follow(&mut self, settle: Duration, current: &str) -> Result<(), ApiError> {
        let seconds = fastrand::u64(WATCH_SECONDS);
        let url = self.collection.url(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &self.version),
            ("timeoutSeconds", &seconds.to_string()),
        ]);
        let patience = Duration::from_secs(seconds) + WATCH_SLACK;
        let stream = self.api.open(&url, Encoding::Protobuf, Shape::Watch, patience).await?;

        let start = Start { at: Instant::now(), version: current };
        let ended = within(patience, self.read(stream, start, settle)).await.flatten();
        let lasted = start.at.elapsed();
        if lasted >= 5 * SETTLE {
            self.backoff = backoff();
        }
        let overran_before = std::mem::replace(&mut self.overran, matches!(ended, Err(ApiError::Silent(_))));
        match ended {
            // Watches open and deliver nothing, as behind a proxy that buffers them. Only a list can catch up.
            Err(_) if self.overran && overran_before => Err(ApiError::Behind),
            Ok(()) if lasted < SETTLE => Err(ApiError::Transport("the watch was closed as soon as it opened".into())),
            ended => ended,
        }
    }

    async fn read(&mut self, mut stream: Stream, start: Start<'_>, settle: Duration) -> Result<(), ApiError> {
        let mut settled = start.at + settle;
        while let Ok(open) = timeout_at(settled, stream.next(&mut |frame| self.apply(frame, start))).await {
            if !open? {
                return Ok(());
            }
            if is_older(&self.version, start.version) {
                settled = Instant::now() + settle;
            } else if Instant::now() >= settled {
                break;
            }
        }
        self.view.lock().sources.set(self.source, Health::Up);

        loop {
            let mut batch = 0;
            let mut count_and_apply = |frame: Frame| {
                batch += 1;
                self.apply(frame, start)
            };
            if !stream.catch_up(&mut count_and_apply).await? {
                return Ok(());
            }
            if batch < FULL_BATCH {
                tokio::time::sleep(BATCH_INTERVAL).await;
            }
        }
    }

    fn apply(&mut self, frame: Frame, start: Start) -> Result<(), ApiError> {
        let object = match frame {
            Frame::Object(object) | Frame::Deleted(object) | Frame::Bookmark(object) | Frame::ListMeta(object) => {
                object
            }
            Frame::Error(status) => return Err(status.decode::<model::Status>()?.into()),
        };
        // Without a header there is no telling which object changed, so this fails the watch and forces a list.
        let header = object.header()?;
        let stored = match frame {
            Frame::Object(_) => self.store.changed(&header, object),
            Frame::Deleted(_) => self.store.deleted(&header, object),
            _ => Ok(()),
        };
        if let Err(error) = stored {
            self.view.lock().sources.undecodable(self.source, &error);
        }
        if !header.resource_version.is_empty() {
            header.resource_version.as_ref().clone_into(&mut self.version);
        }
        let predates_watch = !matches!(frame, Frame::Bookmark(_)) && is_older(&self.version, start.version);
        if predates_watch && start.at.elapsed() > WATCH_SLACK { Err(ApiError::Behind) } else { Ok(()) }
    }
}

/// Versions that are not numbers cannot be compared.
fn is_older(version: &str, than: &str) -> bool {
    matches!((version.parse::<u128>(), than.parse::<u128>()), (Ok(version), Ok(than)) if version < than)
}
