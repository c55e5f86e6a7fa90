//! When a pod should have been gone.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

/// How far a deadline may precede the pod's creation, for API servers whose clocks disagree.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_mins(5);

/// A pod's `metadata.deletionTimestamp`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Deadline {
    At(Timestamp),
    /// A force delete has overwritten it, and a kill had failed by this time. The pod is stuck whatever the threshold.
    Missed(Timestamp),
    /// Holds the timestamp as it was written.
    Invalid(String),
}

impl Default for Deadline {
    fn default() -> Self {
        Self::Invalid(String::new())
    }
}

impl Deadline {
    pub fn new(deletion: Timestamp, creation: Option<Timestamp>) -> Self {
        match creation {
            Some(creation) if creation.duration_since(deletion) > CLOCK_TOLERANCE => {
                Self::Invalid(deletion.to_string())
            }
            _ => Self::At(deletion),
        }
    }

    pub fn is_invalid(&self) -> bool {
        matches!(self, Self::Invalid(_))
    }

    /// Negative while the grace period runs, and `None` for an invalid timestamp.
    pub fn overdue(&self, now: Timestamp) -> Option<SignedDuration> {
        match self {
            // The deadline already includes the grace period.
            Self::At(deadline) | Self::Missed(deadline) => Some(now.duration_since(*deadline)),
            Self::Invalid(_) => None,
        }
    }

    pub fn is_stuck(&self, now: Timestamp, threshold: Duration) -> bool {
        let is_past = |overdue: SignedDuration| !overdue.is_negative() && overdue.unsigned_abs() >= threshold;
        matches!(self, Self::Missed(_)) || self.overdue(now).is_none_or(is_past)
    }

    /// Sorts the most overdue first, and invalid timestamps last.
    pub fn sort_key(&self) -> Timestamp {
        match self {
            Self::At(deadline) | Self::Missed(deadline) => *deadline,
            Self::Invalid(_) => Timestamp::MAX,
        }
    }
}

impl std::fmt::Display for Deadline {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::At(deadline) | Self::Missed(deadline) => deadline.fmt(out),
            Self::Invalid(text) => text.fmt(out),
        }
    }
}

/// Parses RFC 3339 with a zone, whose colon `strftime` leaves out. The shape is checked first because jiff takes much more of ISO 8601.
pub(crate) fn parse_rfc3339(text: &str) -> Option<Timestamp> {
    let shape: String = text.chars().map(|c| if c.is_ascii_digit() { '0' } else { c.to_ascii_uppercase() }).collect();
    let rest = shape.strip_prefix("0000-00-00")?.strip_prefix(['T', ' '])?.strip_prefix("00:00:00")?;
    let zone = rest.strip_prefix(".0").map_or(rest, |fraction| fraction.trim_start_matches('0'));
    matches!(zone, "Z" | "+00:00" | "-00:00" | "+0000" | "-0000").then(|| text.parse().ok()).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    #[test]
    fn a_pod_is_stuck_from_the_threshold_on() {
        let deadline = Deadline::At(at("2030-01-01T12:00:00Z"));
        for (now, stuck) in
            [("11:00:00", false), ("12:00:00", false), ("12:01:59.999", false), ("12:02:00", true), ("23:00:00", true)]
        {
            assert_eq!(deadline.is_stuck(at(&format!("2030-01-01T{now}Z")), Duration::from_secs(120)), stuck, "{now}");
        }
    }

    #[test]
    fn a_deadline_over_five_minutes_before_creation_is_invalid_and_stuck_at_once() {
        let created = at("2030-01-01T12:00:00Z");
        assert!(!Deadline::new(at("2030-01-01T11:55:00Z"), Some(created)).is_invalid());
        let early = Deadline::new(at("2030-01-01T11:54:59Z"), Some(created));
        assert!(early.is_invalid() && early.is_stuck(created, Duration::MAX));
    }

    #[test]
    fn only_rfc_3339_with_a_zone_parses() {
        for text in [
            "2030-01-01T12:00:00Z",
            "2030-01-01t12:00:00.000z",
            "2030-01-01 14:00:00+02:00",
            "2030-01-01T10:00:00-0200",
        ] {
            assert_eq!(parse_rfc3339(text), Some(at("2030-01-01T12:00:00Z")), "{text}");
        }
        let malformed = ["", "soon", "2030-01-01", "2030-01-01T12:00:00", "2030-01-01T12:00Z", "20300101T120000Z"];
        for text in malformed.into_iter().chain(["2030-13-01T12:00:00Z", "2030-01-01T12:00:00Z[UTC]"]) {
            assert_eq!(parse_rfc3339(text), None, "{text}");
        }
    }
}
