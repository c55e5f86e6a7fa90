//! What the agent's reports on one pod add up to.

use jiff::{SignedDuration, Timestamp};

use crate::diagnosis::node_report::NodeReport;

/// One look can fall between an exit and a restart.
pub(crate) const SPAN: SignedDuration = SignedDuration::from_secs(10);
const LIFETIME: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Observation {
    #[default]
    Unseen,
    /// `stale` if the agent has given no whole report since.
    Something { process: bool, summary: String, boot_id: String, stale: bool },
    /// An unbroken run of whole reports that show nothing.
    Nothing { boot_id: String, first: ReportTime, last: ReportTime },
}

/// When a report was made, by the node's clock and by ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ReportTime {
    theirs: Timestamp,
    ours: Timestamp,
}

impl Observation {
    /// `report` is the answer to a request that was sent at `now`.
    pub fn followed_by(self, report: Option<&NodeReport>, now: Timestamp) -> Self {
        let is_fresh = |report: &NodeReport| now.duration_since(report.observed_at).abs() < LIFETIME;
        match (self, report) {
            (_, Some(report)) if report.sees_a_process() => Self::something(report),
            (before, Some(report)) if report.shows_nothing_left() && is_fresh(report) => {
                let last = ReportTime { theirs: report.observed_at, ours: now };
                let first = match before {
                    Self::Nothing { boot_id, first, .. } if boot_id == report.boot_id => first,
                    _ => last,
                };
                Self::Nothing { boot_id: report.boot_id.clone(), first, last }
            }
            (_, Some(report)) if !report.partial && !report.mounts.is_empty() => Self::something(report),
            (Self::Something { process, summary, boot_id, .. }, _) => {
                Self::Something { process, summary, boot_id, stale: true }
            }
            (_, Some(report)) if !report.mounts.is_empty() => Self::something(report),
            _ => Self::Unseen,
        }
    }

    /// A process that an earlier run saw in this boot.
    pub fn recalled(boot_id: &str) -> Self {
        let summary = "a process, in an earlier run".into();
        Self::Something { process: true, summary, boot_id: boot_id.into(), stale: true }
    }

    /// The boot in which the agent's latest word was that there is a process.
    pub fn sighting(&self) -> Option<&str> {
        if let Self::Something { process: true, boot_id, .. } = self { Some(boot_id) } else { None }
    }

    /// By the agent's latest answer, and not from memory.
    pub fn has_a_process_now(&self) -> bool {
        matches!(self, Self::Something { process: true, stale: false, .. })
    }

    fn something(report: &NodeReport) -> Self {
        let (process, summary, boot_id) = (report.sees_a_process(), report.summary(), report.boot_id.clone());
        Self::Something { process, summary, boot_id, stale: false }
    }

    /// What is left of the pod. An agent that falls silent takes nothing back; only another boot does.
    pub fn remains(&self, current_boot: Option<&str>) -> Option<&str> {
        let Self::Something { summary, boot_id, stale, .. } = self else { return None };
        (!stale || current_boot.is_none_or(|current| current.is_empty() || current == boot_id)).then_some(summary)
    }

    pub fn process(&self, current_boot: Option<&str>) -> Option<&str> {
        self.remains(current_boot).filter(|_| matches!(self, Self::Something { process: true, .. }))
    }

    /// For how long the pod has been seen absent in this boot, if the latest look is recent.
    pub fn absence(&self, current_boot: &str, now: Timestamp) -> Option<SignedDuration> {
        let Self::Nothing { boot_id, first, last } = self else { return None };
        let span = last.theirs.duration_since(first.theirs).min(last.ours.duration_since(first.ours));
        (boot_id == current_boot && now.duration_since(last.ours) < LIFETIME).then_some(span)
    }

    /// As it will be if the next report shows nothing either.
    pub(super) fn confirmed(mut self) -> Self {
        if let Self::Nothing { first, last, .. } = &mut self {
            *first = ReportTime { theirs: last.theirs - SPAN, ours: last.ours - SPAN };
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::node_report::{Mount, Process};
    use crate::diagnosis::samples::at;

    /// Each is our time, the node's time, and a letter: clean, other boot, process, mount, incomplete or silent.
    fn after(reports: &[(i64, i64, char)]) -> Observation {
        reports.iter().fold(Observation::Unseen, |observation, &(ours, theirs, kind)| {
            let report = NodeReport {
                boot_id: if kind == 'o' { "other" } else { "boot" }.into(),
                observed_at: at(theirs),
                partial: "iM".contains(kind),
                processes: Vec::from_iter((kind == 'p').then(Process::default)),
                mounts: Vec::from_iter("mM".contains(kind).then(Mount::default)),
                ..NodeReport::default()
            };
            observation.followed_by((kind != 's').then_some(&report), at(ours))
        })
    }

    #[test]
    fn absence_takes_an_unbroken_run_of_fresh_whole_reports() {
        for (reports, now, expected) in [
            (&[(0, 0, 'c')][..], 0, Some(0)),
            (&[(0, 0, 'c'), (5, 5, 'c'), (11, 11, 'c')], 11, Some(11)),
            (&[(0, 0, 'c'), (11, 0, 'c')], 11, Some(0)),
            (&[(0, 0, 'c'), (1, 30, 'c')], 1, Some(1)),
            (&[(0, 0, 'c'), (11, 11, 'c')], 70, Some(11)),
            (&[(0, 0, 'c'), (11, 11, 'c')], 71, None),
            (&[(60, 0, 'c')], 60, None),
            (&[(0, 60, 'c')], 0, None),
            (&[(0, 0, 'c'), (5, 5, 'i'), (11, 11, 'c')], 11, Some(0)),
            (&[(0, 0, 'c'), (5, 5, 'm'), (11, 11, 'c')], 11, Some(0)),
            (&[(0, 0, 'o'), (11, 11, 'c')], 11, Some(0)),
            (&[(0, 0, 'o'), (11, 11, 'o')], 11, None),
            (&[(0, 0, 'c'), (11, 11, 'c'), (12, 12, 's')], 12, None),
        ] {
            assert_eq!(after(reports).absence("boot", at(now)).map(|span| span.as_secs()), expected, "{reports:?}");
        }
    }

    #[test]
    fn only_a_whole_report_or_another_boot_takes_back_what_was_seen() {
        for (kinds, boot, process, remains) in [
            ("p", Some("boot"), true, true),
            ("p", Some("later"), true, true),
            ("ps", Some("boot"), true, true),
            ("ps", Some(""), true, true),
            ("ps", None, true, true),
            ("pi", Some("boot"), true, true),
            ("pM", Some("boot"), true, true),
            ("ps", Some("later"), false, false),
            ("pc", Some("boot"), false, false),
            ("pm", Some("boot"), false, true),
            ("M", Some("boot"), false, true),
            ("i", Some("boot"), false, false),
        ] {
            let observation = after(&Vec::from_iter(kinds.chars().map(|kind| (0, 0, kind))));
            let found = (observation.process(boot).is_some(), observation.remains(boot).is_some());
            assert_eq!(found, (process, remains), "{kinds} in {boot:?}");
        }
    }
}
