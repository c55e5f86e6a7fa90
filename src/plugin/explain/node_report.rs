//! What the agent on the pod's node says, or why it says nothing.

use serde::Serialize;

use crate::diagnosis::facts::Pod;
use crate::diagnosis::node_report::{NodeReport, Process};
use crate::report::Cluster;
use crate::report::agent::Agents;

/// In text. The JSON has all.
const MAX_LISTED: usize = 20;

/// Both are `None` if no agent was asked, as for an unbound pod.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct OnTheNode {
    pub node_report: Option<NodeReport>,
    node_report_missing: Option<Missing>,
}

#[derive(Clone, Debug, Serialize)]
struct Missing {
    reason: &'static str,
    message: String,
}

impl OnTheNode {
    pub fn of(cluster: Cluster, pod: &Pod) -> Self {
        let Some((node, agents)) = pod.node.as_deref().and_then(|node| Some((node, Agents::find(cluster)?))) else {
            return Self::default();
        };
        let answer = agents.and_then(|agents| agents.report(cluster.snapshot, node, &pod.uid));
        let missing = answer.as_ref().err().map(|why| Missing { reason: why.into(), message: why.to_string() });
        Self { node_report: answer.ok().map(|(report, _)| report), node_report_missing: missing }
    }

    pub fn line(&self) -> Option<String> {
        let found = self.node_report.as_ref().map(|report| format!("On the node: {}.", report.summary()));
        found.or(self.node_report_missing.as_ref().map(|why| format!("No report from the node; {}.", why.message)))
    }

    pub fn details(&self) -> Vec<String> {
        let Some(report) = &self.node_report else { return Vec::new() };
        let mut processes = Vec::from_iter(&report.processes);
        processes.sort_by_key(|process| process.state);
        let mounts = report.mounts.iter().map(|mount| format!("Mounted: {} ({})", mount.path, mount.filesystem));
        let mut lines = vec![format!("As of {:.0}, in boot {}", report.observed_at, report.boot_id)];
        lines.extend(first_few(processes.into_iter().map(describe)));
        lines.extend(first_few(mounts));
        lines
    }
}

fn first_few(lines: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let rest = lines.len().saturating_sub(MAX_LISTED);
    lines.take(MAX_LISTED).chain((rest > 0).then(|| format!("And {rest} more; -o json lists all.")))
}

fn describe(process: &Process) -> String {
    let mut parts = vec![format!("PID {} {:?}: {}", process.pid, process.name, <&str>::from(process.state))];
    parts.extend(process.wait_channel.as_ref().map(|channel| format!("in {channel}")));
    let devices = Vec::from_iter(process.devices.iter().flatten().map(String::as_str));
    parts.extend((!devices.is_empty()).then(|| format!("holds {}", devices.join(" "))));
    parts.join(", ")
}
