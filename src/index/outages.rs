//! Which of the nodes with stuck GPU pods went down together.

use std::time::Duration;

use compact_str::CompactString;
use foldhash::HashMap;
use strum::IntoStaticStr;
use tokio::time::Instant;

use crate::diagnosis::facts::NodeState;

/// This many nodes within `WINDOW` are an outage.
pub(crate) const MIN_NODES: usize = 5;
const WINDOW: Duration = Duration::from_mins(15);
/// A node must stay Ready this long to leave an outage.
const CALM: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Availability {
    #[default]
    Ready,
    Down,
    Outage,
}

#[derive(Clone, Debug)]
struct Entry {
    /// Since when, if it is down.
    down: Option<Instant>,
    /// `None` if it has only been taken for down.
    last_down: Option<Instant>,
    in_outage: bool,
    is_current: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Outages(HashMap<CompactString, Entry>);

impl Outages {
    /// `nodes` has the node of each stuck pod that may hold GPUs. One that cannot be read keeps its last state. One that
    /// never could be is down, so that an outage is one page also under namespaced Roles.
    pub(super) fn update<'a>(&mut self, nodes: impl Iterator<Item = (&'a str, NodeState)>) {
        let now = Instant::now();
        for (name, state) in nodes {
            let entry = match self.0.get_mut(name) {
                Some(entry) => entry,
                None => {
                    let new = Entry { down: Some(now), last_down: None, in_outage: false, is_current: true };
                    self.0.entry(name.into()).or_insert(new)
                }
            };
            entry.is_current = true;
            entry.down = match state {
                NodeState::Ready => None,
                NodeState::Unknown => entry.down,
                _ => entry.down.or(Some(now)),
            };
            if entry.down.is_some() && (state != NodeState::Unknown || entry.last_down.is_some()) {
                entry.last_down = Some(now);
            }
        }
        self.0.retain(|_, entry| std::mem::take(&mut entry.is_current));
        let is_recent = |entry: &Entry| entry.down.is_some_and(|since| now - since < WINDOW);
        let is_an_outage = self.0.values().filter(|entry| is_recent(entry)).count() >= MIN_NODES;
        for entry in self.0.values_mut() {
            let stays = entry.down.is_some() || entry.last_down.is_some_and(|last| now - last < CALM);
            entry.in_outage = entry.in_outage && stays || is_an_outage && is_recent(entry);
        }
    }

    pub fn of(&self, node: &str) -> Availability {
        match self.0.get(node) {
            Some(entry) if entry.in_outage => Availability::Outage,
            Some(entry) if entry.down.is_some() => Availability::Down,
            _ => Availability::Ready,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step has its minutes since the last, and a letter for each node's state and for what it must then count as.
    async fn play(steps: &[(u64, &str, &str)]) {
        let (mut outages, names) = (Outages::default(), ["a", "b", "c", "d", "e", "f", "g"]);
        for (minutes, states, expected) in steps {
            tokio::time::advance(Duration::from_mins(*minutes)).await;
            let state = |letter| match letter {
                'r' => Some(NodeState::Ready),
                'd' => Some(NodeState::Unreachable),
                '?' => Some(NodeState::Unknown),
                _ => None,
            };
            outages.update(names.into_iter().zip(states.chars()).filter_map(|(name, one)| Some((name, state(one)?))));
            let found = names[..states.len()].iter().map(|name| &<&str>::from(outages.of(name))[..1]);
            assert_eq!(String::from_iter(found), *expected, "{states}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_hides_no_earlier_or_later_node_and_lasts_until_its_last_one_clears() {
        play(&[(0, "d", "d"), (20, "ddddd", "ddddd"), (1, "dddddd", "dooooo"), (20, "d----dd", "drrrrod")]).await;
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_that_cannot_be_read_keeps_its_state() {
        play(&[(0, "rrrrr", "rrrrr"), (1, "?????", "rrrrr"), (1, "ddddd", "ooooo"), (30, "?????", "ooooo")]).await;
        play(&[(0, "?????", "ooooo"), (20, "?????", "ooooo"), (0, "rrrrd", "rrrro")]).await;
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_must_stay_ready_to_leave_an_outage() {
        play(&[(0, "ddddd", "ooooo"), (4, "rrrrr", "ooooo"), (0, "drrrr", "ooooo"), (2, "rrrrr", "orrrr")]).await;
    }
}
