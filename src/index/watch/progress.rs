//! The evidence that a view has caught up: it has reached a version that the server had at a known time.

use std::collections::VecDeque;

use tokio::time::Instant;

use crate::api::list::has_reached;
use crate::index::sources::MAX_LAG;

#[derive(Debug)]
pub(super) struct Progress {
    /// The last version applied. The view never goes back before it, unless the server does.
    version: String,
    /// The server's versions that the view has yet to reach, oldest first, and when each was asked for.
    goals: VecDeque<(String, Instant)>,
    /// How many watches in a row ended short of their goal.
    pub misses: u32,
}

impl Progress {
    /// A list replaces the view, so whatever the view had missed no longer counts.
    pub fn listed(version: String) -> Self {
        Self { version, goals: VecDeque::new(), misses: 0 }
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    /// The latest version that the server is known to have had.
    pub fn latest(&self) -> &str {
        self.goals.back().map_or(&self.version, |(goal, _)| goal)
    }

    pub fn is_caught_up(&self) -> bool {
        self.goals.is_empty()
    }

    /// The server had `goal` at `asked` or later. Returns that time if the view has reached it already.
    pub fn aim_at(&mut self, goal: String, asked: Instant) -> Option<Instant> {
        self.goals.retain(|(_, asked)| asked.elapsed() < MAX_LAG);
        self.goals.push_back((goal, asked));
        self.take_reached()
    }

    /// Returns the time up to which this proves the view complete, if it reaches a goal.
    pub fn advance(&mut self, version: &str) -> Option<Instant> {
        version.clone_into(&mut self.version);
        self.take_reached()
    }

    /// Takes every goal as reached.
    pub fn presume_caught_up(&mut self) -> Option<Instant> {
        self.take_first(self.goals.len())
    }

    fn take_reached(&mut self) -> Option<Instant> {
        let last = self.goals.iter().rposition(|(goal, _)| has_reached(&self.version, goal))?;
        self.take_first(last + 1)
    }

    fn take_first(&mut self, goals: usize) -> Option<Instant> {
        self.misses = 0;
        self.goals.drain(..goals).next_back().map(|(_, asked)| asked)
    }
}
