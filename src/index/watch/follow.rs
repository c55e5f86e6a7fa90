//! One watch request, from its start to its end.

use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::{Failure, State, Store, Watcher};
use crate::api::client::{Stream, within};
use crate::api::error::ApiError;
use crate::api::wire::{DecodeError, Encoding, Frame, Shape, model};
use crate::index::sources::Health;

/// The server is asked to end each watch this soon. It sends its version in a bookmark 2 s before the end.
const WATCH_SECONDS: RangeInclusive<u64> = 20..=25;
/// For when that bookmark is urgent.
const SHORT_WATCH_SECONDS: u64 = 5;
/// A watch that has not ended this long past its time is dead.
const WATCH_SLACK: Duration = Duration::from_secs(10);
/// After a failure, a watch must last this long to count: an expired version is reported inside one that opened well.
const SETTLE: Duration = Duration::from_secs(1);
/// Watches that last this long need no pause between them.
const STEADY: Duration = Duration::from_secs(10);
/// Changes gather in the socket, since waking for each costs several times as much as reading it.
const LONGEST_GATHERING: Duration = Duration::from_millis(500);
const FIRST_GATHERING: Duration = Duration::from_millis(20);
/// About this many gather at most, so that they do not back up into the server.
const BATCH: u32 = 25;

impl<S: Store> Watcher<S> {
    pub(super) async fn watch(&mut self) -> Result<State, Failure> {
        let urgent = self.progress.misses > 0 || self.view.lock().sources.get(self.source).awaits_evidence();
        let seconds = if urgent { SHORT_WATCH_SECONDS } else { fastrand::u64(WATCH_SECONDS) };
        let outcome = self.follow(seconds).await;
        self.api.account(self.collection.resource, outcome).await.map(|()| State::Probe).map_err(|error| {
            let next = if can_resume_after(&error) { State::Probe } else { self.relist() };
            (error, next)
        })
    }

    async fn follow(&mut self, seconds: u64) -> Result<(), ApiError> {
        let url = self.collection.url(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", self.progress.version()),
            ("timeoutSeconds", &seconds.to_string()),
        ]);
        let (asked, length) = (Instant::now(), Duration::from_secs(seconds));
        let stream = self.api.open(&url, Encoding::Protobuf, Shape::Watch, length + WATCH_SLACK).await;
        // A refusal says nothing about what a watch would deliver, and a list is no answer to overload.
        let stream =
            stream.inspect_err(|error| self.progress.misses += u32::from(matches!(error, ApiError::Silent(_))))?;

        let opened = Instant::now();
        let ended = within(length + WATCH_SLACK, self.read_and_settle(stream)).await.flatten();
        let ran_in_full = ended.is_ok() && asked.elapsed() >= length;
        if ran_in_full && !self.is_cached() {
            self.presume_caught_up(seconds);
        }
        self.progress.misses += u32::from(!self.progress.is_caught_up());
        let went_well = opened.elapsed() >= STEADY || (ran_in_full && self.progress.is_caught_up());
        if went_well {
            self.backoff.reset_retries();
        }
        ended?;
        if opened.elapsed() < SETTLE {
            return Err(ApiError::Transport("the watch was closed as soon as it opened".into()));
        }
        if !went_well {
            sleep_until(asked + self.backoff.next_retry()).await;
        }
        Ok(())
    }

    /// Without a cache there are no bookmarks, and a watch that ran its full time is the only evidence to be had.
    fn presume_caught_up(&mut self, seconds: u64) {
        // Moving on spares etcd from replaying ever more history, but loses whatever a short watch had no time for.
        let reached = if WATCH_SECONDS.contains(&seconds) {
            let latest = self.progress.latest().to_owned();
            self.progress.advance(&latest)
        } else {
            self.progress.presume_caught_up()
        };
        self.confirm(reached);
    }

    async fn read_and_settle(&mut self, stream: Stream) -> Result<(), ApiError> {
        let (view, source) = (self.view.clone(), self.source);
        let settle = async move {
            if view.lock().sources.get(source).health != Health::Starting {
                sleep(SETTLE).await;
            }
            view.lock().sources.following(source);
            std::future::pending().await
        };
        tokio::select! {
            biased;
            ended = self.read(stream) => ended,
            never = settle => never,
        }
    }

    async fn read(&mut self, mut stream: Stream) -> Result<(), ApiError> {
        let (mut last_batch, mut gathering) = (Instant::now(), Duration::ZERO);
        loop {
            let mut changes = 0;
            let mut count_and_apply = |frame: Frame| {
                changes += 1;
                self.apply(frame)
            };
            if !stream.catch_up(&mut count_and_apply).await? {
                return Ok(());
            }
            // It grows step by step, since the first chunk of a burst looks like a lone change.
            let time_for_a_batch = last_batch.elapsed() * BATCH / changes.max(1);
            gathering = (2 * gathering).clamp(FIRST_GATHERING, LONGEST_GATHERING).min(time_for_a_batch);
            last_batch = Instant::now();
            sleep(gathering).await;
        }
    }

    fn apply(&mut self, frame: Frame) -> Result<(), ApiError> {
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
        if matches!(frame, Frame::Object(_) | Frame::Deleted(_)) {
            self.cache_lag.saw_change(&header.resource_version);
        }
        if !header.resource_version.is_empty() {
            let reached = self.progress.advance(&header.resource_version);
            self.confirm(reached);
        }
        Ok(())
    }
}

fn can_resume_after(error: &ApiError) -> bool {
    match error {
        // A whole frame that cannot be read would come again.
        ApiError::Decode(error) => *error == DecodeError::TRUNCATED,
        // The server has not got as far as the view, as after a restore. Any other 504 is a timeout.
        ApiError::Status { code: 504, message, .. } => !message.contains("Too large resource version"),
        _ => error.code() != Some(410),
    }
}
