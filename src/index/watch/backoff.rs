//! How soon a watcher may ask again, so that it adds little to the load of a sick control plane.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::Instant;

/// Jitter adds up to as much again.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(8)];
const LIST_PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(30)];
/// Lists that are closer than this belong to one streak.
const STREAK_GAP: Duration = Duration::from_mins(3);
/// Twice this still leaves time for a list before the view is too old to count as current.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(30);

/// Lists have a back-off of their own, which a watch that opens well does not reset.
pub(super) struct Backoff {
    retries: ExponentialBackoff,
    list_streak: u32,
    last_list: Option<Instant>,
}

fn retries() -> ExponentialBackoff {
    let [shortest, longest] = RETRY_PAUSES;
    ExponentialBuilder::new().with_min_delay(shortest).with_max_delay(longest).with_jitter().without_max_times().build()
}

impl Backoff {
    pub fn new() -> Self {
        Self { retries: retries(), list_streak: 0, last_list: None }
    }

    pub fn next_retry(&mut self) -> Duration {
        self.retries.next().unwrap_or_default()
    }

    pub fn reset_retries(&mut self) {
        self.retries = retries();
    }

    /// A list has ended, well or not.
    pub fn count_list(&mut self) {
        self.list_streak = self.recent_lists().saturating_add(1);
        self.last_list = Some(Instant::now());
    }

    /// How long to wait before a list that the watch cannot do without.
    pub fn list_pause(&self) -> Duration {
        let ([shortest, longest], Some(last)) = (LIST_PAUSES, self.last_list) else { return Duration::ZERO };
        let pause = shortest.saturating_mul(2_u32.saturating_pow(self.list_streak - 1)).min(longest);
        pause.saturating_sub(last.elapsed())
    }

    /// How long watches may fail to catch up before a list does it for them.
    pub fn catch_up_timeout(&self) -> Duration {
        CATCH_UP_TIMEOUT * self.recent_lists().clamp(1, 2)
    }

    fn recent_lists(&self) -> u32 {
        if self.last_list.is_some_and(|last| last.elapsed() < STREAK_GAP) { self.list_streak } else { 0 }
    }
}
