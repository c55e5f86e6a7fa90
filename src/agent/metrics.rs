//! The agent's series.

use std::collections::BTreeSet;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use strum::VariantArray;

use super::pods::{ApiState, Target};
use super::view::View;
use crate::api::client::ClientStats;
use crate::daemon::server::metrics::Families;
use crate::diagnosis::node_report::{NodeReport, ProcessState};

type Series = Vec<(Vec<(&'static str, String)>, usize)>;

#[derive(Debug, Default)]
pub(super) struct Scrape {
    synced: bool,
    stats: ClientStats,
    processes: Series,
    mounts: Series,
    ghosts: Series,
    ghosts_in_grace: Series,
    devices: Series,
    partial: Series,
}

impl Scrape {
    pub fn take(view: &View, stats: ClientStats) -> Self {
        let Ok(scan) = view.scan() else { return Self { stats, ..Self::default() } };
        let (targets, synced) = view.targets();
        let mut scrape = Self { synced, stats, ..Self::default() };
        for (target, report) in targets.iter().zip(view.kernel.look(&scan, &view.node, &targets)) {
            scrape.add(target, &report);
        }
        scrape
    }

    fn add(&mut self, target: &Target, report: &NodeReport) {
        let identity = vec![("uid", report.uid.clone()), ("node", report.node.clone())];
        // A zero claims absence, which takes a whole look.
        let is_whole = self.synced && !report.partial;
        let count =
            |series: &mut Series, labels, count| series.extend((count > 0 || is_whole).then_some((labels, count)));
        self.partial.extend(report.partial.then(|| (identity.clone(), 1)));
        match &target.state {
            ApiState::InApi { namespace, name } => {
                let pod = [vec![("namespace", namespace.clone()), ("pod", name.clone())], identity.clone()].concat();
                for &state in ProcessState::VARIANTS {
                    let labels = [pod.clone(), vec![("state", <&str>::from(state).into())]].concat();
                    count(&mut self.processes, labels, report.in_state(state).count());
                }
                count(&mut self.mounts, pod, report.mounts.len());
            }
            ApiState::Removed { .. } if !report.sees_a_process() => return,
            ApiState::Removed { in_grace_period } => {
                self.ghosts.push((identity.clone(), report.processes.len()));
                self.ghosts_in_grace.extend(in_grace_period.then(|| (identity.clone(), 1)));
            }
        }
        let open: BTreeSet<&String> = report.processes.iter().flat_map(|process| &process.devices).flatten().collect();
        if !open.is_empty() || report.processes.iter().all(|process| process.devices.is_some()) {
            count(&mut self.devices, identity, open.len());
        }
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut out = Families(encoder);
        for (name, help, series) in [
            ("stuck_pod_processes", "Processes of a stuck pod, by state.", &self.processes),
            ("stuck_pod_mounts", "Volumes of a stuck pod that are still mounted on the host.", &self.mounts),
            (
                "stuck_pod_ghost_processes",
                "Processes of a pod that has been out of the API for the threshold.",
                &self.ghosts,
            ),
            (
                "stuck_pod_ghost_in_grace_period",
                "1 while a ghost's own grace period still runs.",
                &self.ghosts_in_grace,
            ),
            ("stuck_pod_open_devices", "Accelerator device files that a stuck or ghost pod holds open.", &self.devices),
            ("stuck_pod_agent_partial", "1 if the pod's counts may be too low.", &self.partial),
        ] {
            out.gauges(name, help, series.iter().cloned())?;
        }
        let help = "1 while the agent can see both its pods and the cgroups.";
        out.gauge("stuck_pod_agent_synced", help, Some(u32::from(self.synced)))?;
        out.program("stuck_pod_agent", &self.stats)
    }
}
