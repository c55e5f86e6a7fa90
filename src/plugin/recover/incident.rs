//! What a recovery was about and what it cost, gathered while it runs: its pods and notes do not last.

use std::collections::{BTreeMap, BTreeSet};

use crate::procedure::history::Incident;
use crate::procedure::world::World;
use crate::text::counted;

#[derive(Default)]
pub(super) struct Findings {
    /// By node, as are the boot IDs before and after.
    incidents: BTreeMap<String, Incident>,
    boots: BTreeMap<String, (String, String)>,
    has_seen_pods_gone: bool,
}

impl Findings {
    /// Returns what is new, in words.
    pub fn update(&mut self, world: &World) -> Vec<String> {
        let mut news = Vec::new();
        let mut of_pods = BTreeMap::<&String, Incident>::new();
        world.pods.iter().for_each(|pod| of_pods.entry(&pod.id.node).or_default().add(&pod.incident));
        for (node, incident) in of_pods {
            self.incidents.entry(node.clone()).or_insert(incident);
        }
        for (node, note) in world.found_nodes().filter_map(|node| Some((node, world.own_note(node)?))) {
            if !note.incident.cause.is_empty() {
                self.incidents.insert(node.name().into(), note.incident_at(world.now));
            }
            let boots = (note.boot_id.clone(), node.boot_id.clone());
            if node.shows_a_reboot()
                && !note.boot_id.is_empty()
                && self.boots.insert(node.name().into(), boots).is_none()
            {
                news.push(format!("{} has rebooted, and reports boot ID {}", node.name(), node.boot_id));
            }
        }
        if world.pods.is_empty() && !self.has_seen_pods_gone && !world.scope.members().is_empty() {
            self.has_seen_pods_gone = true;
            news.push("Every pod is gone".into());
        }
        news
    }

    /// The facts of the incident, and the boot IDs of each node.
    pub fn lines(&self) -> (Vec<String>, Vec<String>) {
        let all = || self.incidents.values();
        let list = |label: &str, names: BTreeSet<&str>| {
            (!names.is_empty()).then(|| format!("{label}: {}", Vec::from_iter(names).join(", ")))
        };
        let gpus: u64 = all().map(|incident| u64::from(incident.gpus)).sum();
        let hours = all().map(|incident| incident.gpu_seconds as f64).sum::<f64>() / 3600.;
        let facts = [
            list("Cause", all().map(|incident| &*incident.cause).collect()),
            list("Workloads", all().flat_map(|incident| &incident.workloads).map(|name| &**name).collect()),
            all().filter_map(|incident| incident.deadline).min().map(|time| format!("First deadline: {time:.0}")),
            (gpus > 0)
                .then(|| format!("{} out of use, for {hours:.1} GPU-hours since the deadlines", counted(gpus, "GPU"))),
        ];
        let boots = self.boots.iter().map(|(node, (before, after))| format!("{node} had {before}, then {after}"));
        (facts.into_iter().flatten().collect(), boots.collect())
    }
}
