//! What the kernel of a node has of one pod, as `stuck-pod-agent` saw it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

/// The answer of `/api/v1/pods/UID`. Fields may be added, and never renamed or removed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NodeReport {
    pub uid: String,
    pub node: String,
    pub boot_id: String,
    /// When the look began, by the node's clock.
    pub observed_at: Timestamp,
    /// Something was not seen, so what is listed is there, but more may be.
    pub partial: bool,
    pub partial_reasons: BTreeSet<String>,
    pub processes: Vec<Process>,
    pub mounts: Vec<Mount>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Process {
    pub pid: u32,
    /// Chosen by the tenant.
    pub name: String,
    pub state: ProcessState,
    /// The kernel function in which it sleeps, where that may be read.
    pub wait_channel: Option<String>,
    /// The accelerator device files that it holds open. `None` where that may not be read.
    pub devices: Option<BTreeSet<String>>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum ProcessState {
    /// One of its threads is in state D.
    Uninterruptible,
    /// All of its threads have exited.
    Zombie,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mount {
    pub path: String,
    pub filesystem: String,
}

/// Begins the message with which the agent itself declines.
pub(crate) const REFUSAL: &str = "stuck-pod-agent: ";

/// Why there is no report. Each holds the detail, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, IntoStaticStr)]
pub(crate) enum NoReport {
    #[error("no agent: {0}")]
    #[strum(serialize = "no_agent")]
    Absent(String),
    #[error("no permission to ask the agent: {0}")]
    #[strum(serialize = "no_permission")]
    Forbidden(String),
    #[error("no answer from the agent: {0}")]
    #[strum(serialize = "no_answer")]
    Silent(String),
    /// This and the next come from the agent itself.
    #[error("no answer from the agent: {0}")]
    #[strum(serialize = "no_answer")]
    Declined(String),
    #[error(
        "no permission to ask the agent: it wants a token, and the pod proxy passes none; set the chart's \
         agent.openReports"
    )]
    #[strum(serialize = "no_permission")]
    WantsToken,
}

impl NodeReport {
    /// Holds for a partial report too.
    pub fn sees_a_process(&self) -> bool {
        !self.processes.is_empty()
    }

    /// Only a whole report can show absence.
    pub fn shows_nothing_left(&self) -> bool {
        !self.partial && self.processes.is_empty() && self.mounts.is_empty()
    }

    pub fn in_state(&self, state: ProcessState) -> impl Iterator<Item = &Process> {
        self.processes.iter().filter(move |process| process.state == state)
    }

    /// Such as "2 processes in state D, waiting in `nvidia_close`, holding /dev/nvidia0-7".
    pub fn summary(&self) -> String {
        if self.shows_nothing_left() {
            return "no process and no mount".into();
        }
        let mut parts: Vec<String> = ProcessState::VARIANTS.iter().filter_map(|&state| self.describe(state)).collect();
        if parts.is_empty() {
            parts.push(if self.partial { "no process seen" } else { "no process" }.into());
        }
        parts.extend((!self.mounts.is_empty()).then(|| counted(self.mounts.len(), "mount", "mounts") + " left"));
        let reasons: Vec<&str> = self.partial_reasons.iter().map(|reason| &**reason).collect();
        parts.extend(self.partial.then(|| format!("the report is partial ({})", reasons.join(", "))));
        parts.join("; ")
    }

    fn describe(&self, state: ProcessState) -> Option<String> {
        let count = Some(self.in_state(state).count()).filter(|count| *count > 0)?;
        let mut text = match state {
            ProcessState::Uninterruptible => counted(count, "process in state D", "processes in state D"),
            ProcessState::Zombie => counted(count, "zombie", "zombies"),
            ProcessState::Other => counted(count, "live process", "live processes"),
        };
        let channels: BTreeSet<_> = self.in_state(state).filter_map(|process| process.wait_channel.as_ref()).collect();
        if state == ProcessState::Uninterruptible && !channels.is_empty() {
            text += &format!(", waiting in {}", first_few(channels.iter().map(|name| format!("`{name}`")).collect()));
        }
        let devices = ranges(self.in_state(state).flat_map(|process| process.devices.iter().flatten()));
        if !devices.is_empty() {
            text += &format!(", holding {}", first_few(devices));
        }
        Some(text)
    }
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn first_few(mut names: Vec<String>) -> String {
    const SHOWN: usize = 4;
    let rest = names.split_off(SHOWN.min(names.len()));
    names.extend((!rest.is_empty()).then(|| format!("{} more", rest.len())));
    names.join(", ")
}

/// Joins paths that end in consecutive numbers.
fn ranges<'a>(paths: impl Iterator<Item = &'a String>) -> Vec<String> {
    let split = |path: &'a String| {
        let stem = path.trim_end_matches(|c: char| c.is_ascii_digit());
        path[stem.len()..].parse::<u32>().map_or((&**path, None), |number| (stem, Some(u64::from(number))))
    };
    let sorted = Vec::from_iter(paths.map(split).collect::<BTreeSet<_>>());
    let runs = sorted.chunk_by(|a, b| a.0 == b.0 && a.1.is_some_and(|number| Some(number + 1) == b.1));
    runs.map(|run| match (run[0], run[run.len() - 1].1) {
        ((stem, Some(first)), Some(last)) if first < last => format!("{stem}{first}-{last}"),
        ((stem, Some(only)), _) => format!("{stem}{only}"),
        ((path, None), _) => path.into(),
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wedged(devices: impl Iterator<Item = u32>) -> Process {
        Process {
            state: ProcessState::Uninterruptible,
            wait_channel: Some("nvidia_close".into()),
            devices: Some(devices.map(|number| format!("/dev/nvidia{number}")).collect()),
            ..Default::default()
        }
    }

    #[test]
    fn the_summary_says_what_is_left() {
        let with = |processes| NodeReport { processes, ..Default::default() };
        let partial = NodeReport { partial: true, partial_reasons: ["too slow".into()].into(), ..Default::default() };
        for (report, expected) in [
            (with(vec![]), "no process and no mount"),
            (
                with(vec![wedged(0..4), wedged(3..8)]),
                "2 processes in state D, waiting in `nvidia_close`, holding /dev/nvidia0-7",
            ),
            (
                with(vec![Process::default(), wedged([1, 9, 10].into_iter())]),
                "1 process in state D, waiting in `nvidia_close`, holding /dev/nvidia1, /dev/nvidia9-10; 1 live process",
            ),
            (NodeReport { mounts: vec![Mount::default()], ..Default::default() }, "no process; 1 mount left"),
            (with(vec![Process { state: ProcessState::Other, ..wedged(0..0) }]), "1 live process"),
            (with(vec![Process { wait_channel: None, ..wedged(0..0) }]), "1 process in state D"),
            (
                with(vec![Process { wait_channel: None, ..wedged((0..12).step_by(2)) }]),
                "1 process in state D, holding /dev/nvidia0, /dev/nvidia2, /dev/nvidia4, /dev/nvidia6, 2 more",
            ),
            (partial, "no process seen; the report is partial (too slow)"),
        ] {
            assert_eq!(report.summary(), expected);
            assert_eq!(report.sees_a_process(), !expected.starts_with("no process"));
        }
    }

    #[test]
    fn an_answer_that_leaves_out_its_processes_is_no_report() {
        let mut answer = serde_json::to_value(NodeReport::default()).unwrap();
        assert!(serde_json::from_value::<NodeReport>(answer.clone()).unwrap().shows_nothing_left());
        answer.as_object_mut().unwrap().remove("processes");
        assert!(serde_json::from_value::<NodeReport>(answer).is_err());
    }
}
