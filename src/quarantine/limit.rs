//! How many nodes may be held at once.

use std::str::FromStr;

/// A share of a small cluster would be no node at all.
const FLOOR: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) enum MaxNodes {
    Count(usize),
    Percent(usize),
}

impl MaxNodes {
    pub fn of(self, nodes: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (nodes * percent / 100).max(FLOOR),
        }
    }
}

impl FromStr for MaxNodes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.trim().strip_suffix('%') {
            Some(percent) => {
                percent.trim().parse().ok().filter(|percent| (1..=100).contains(percent)).map(Self::Percent)
            }
            None => text.trim().parse().ok().map(Self::Count),
        };
        parsed.ok_or("expected a whole number of nodes, or a share from 1% to 100%")
    }
}
