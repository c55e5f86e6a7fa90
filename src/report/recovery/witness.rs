//! Tells a node that has no agent from one whose agent could not be heard. Only the second leaves a doubt.

use anyhow::bail;
use jiff::Timestamp;

use crate::api::wire::model;
use crate::diagnosis::node_report::{NoReport, NodeReport};
use crate::report::Cluster;
use crate::report::agent::Agents;
use crate::snapshot::kinds::AGENT_LABEL;
use crate::snapshot::{Query, Snapshot};

/// The agents, or why they were not found. Files hold none.
#[derive(Clone, Debug)]
pub(crate) struct Witness(Result<Agents, NoReport>);

#[derive(Default)]
pub(crate) struct Testimony {
    /// With when it was asked for, unless it was saved.
    pub report: Option<(NodeReport, Option<Timestamp>)>,
    /// The agent replied, if only to decline.
    pub is_up: bool,
    /// Why there is no report.
    pub why_not: Option<String>,
    /// Why it is not known whether the pod has a process, though an agent may be there to tell.
    pub unanswered: Option<String>,
}

impl Witness {
    pub fn find(cluster: Cluster) -> Self {
        Self(Agents::find(cluster).unwrap_or(Err(NoReport::Absent(String::new()))))
    }

    /// A search that failed, and was not merely forbidden, may work the next time.
    pub(super) fn ensure_found(&self) -> anyhow::Result<()> {
        if let Err(NoReport::Silent(reason)) = &self.0 {
            bail!("cannot find out whether stuck-pod-agent is installed: {reason}");
        }
        Ok(())
    }

    pub(super) fn agents(&self) -> Option<&Agents> {
        self.0.as_ref().ok()
    }

    pub fn about(&self, snapshot: &Snapshot, node: &str, uid: &str) -> Testimony {
        match self.0.as_ref().map(|agents| agents.report(snapshot, node, uid)) {
            Ok(Ok((report, asked_at))) => {
                let unanswered = (report.partial && !report.sees_a_process()).then(|| report.summary());
                Testimony { report: Some((report, asked_at)), is_up: true, why_not: None, unanswered }
            }
            Ok(Err(why)) => {
                let unanswered = (!matches!(why, NoReport::Absent(_))).then(|| why.to_string());
                let is_up = matches!(why, NoReport::Declined(_) | NoReport::WantsToken);
                Testimony { report: None, is_up, why_not: Some(why.to_string()), unanswered }
            }
            Err(NoReport::Absent(_)) => Testimony::default(),
            Err(_) if has_no_agent(snapshot, node) => Testimony::default(),
            Err(why) => {
                let unanswered = Some(format!("{why}; if no agent is installed, set --agent-namespace=none"));
                Testimony { report: None, is_up: false, why_not: unanswered.clone(), unanswered }
            }
        }
    }
}

/// Whoever may not look for the agent's DaemonSet may still see that the node has no pod of it.
fn has_no_agent(snapshot: &Snapshot, node: &str) -> bool {
    let is_labelled =
        |pod: &model::Pod| pod.metadata.labels.iter().any(|(key, value)| AGENT_LABEL == format!("{key}={value}"));
    let pods = snapshot.try_list::<model::Pod>(&Query::pods_on(node));
    pods.is_ok_and(|pods| pods.gaps.is_empty() && !pods.items.iter().any(|pod| is_labelled(pod)))
}
