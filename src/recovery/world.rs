//! What the plan knows: the cluster as it was just read, and what has happened in this run.

use std::collections::{HashMap, HashSet};

use super::action::{Action, Wait};
use super::note::{Note, PodRef};
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::route::Route;

#[derive(Clone, Debug, Default)]
pub(super) struct World {
    pub target: PodRef,
    pub operator: String,
    pub now: String,
    /// The pods of this recovery that still exist under their UID.
    pub pods: Vec<LivePod>,
    pub machines: Vec<Machine>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct LivePod {
    pub id: PodRef,
    pub version: String,
    pub route: Route,
    pub may_be_running: bool,
    pub node_lock: bool,
    pub finalizers: Vec<String>,
    pub namespace_missing: bool,
    pub gpus: u32,
}

#[derive(Clone, Debug)]
pub(super) struct Machine {
    pub name: String,
    pub node: Lookup<LiveNode>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct LiveNode {
    pub name: String,
    pub version: String,
    pub ready: bool,
    pub boot_id: String,
    pub cordoned: bool,
    /// The API server records this program as the last to have set the cordon.
    pub cordon_written_by_us: bool,
    pub allocatable_gpus: u32,
    pub note: Option<Note>,
    /// The health checks that fail. They run only once the node's pods are gone.
    pub unhealthy: Vec<String>,
}

impl LiveNode {
    /// The note alone is not enough: someone may have uncordoned the node, and cordoned it again for their own reasons.
    pub fn cordon_is_ours(&self) -> bool {
        self.cordoned && self.cordon_written_by_us && self.note.as_ref().is_some_and(|note| note.cordoned)
    }
}

impl World {
    pub fn pods_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a LivePod> {
        self.pods.iter().filter(move |pod| pod.id.node == node)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &LiveNode> {
        self.machines.iter().filter_map(|machine| machine.node.found())
    }

    pub fn machine_of(&self, pod: &LivePod) -> Option<&Machine> {
        self.machines.iter().find(|machine| machine.name == pod.id.node)
    }
}

/// Lost when the run ends. What must outlive it goes in the [`Note`].
#[derive(Clone, Debug, Default)]
pub(super) struct Progress {
    /// The provider's references, by node.
    pub rebooted: HashMap<String, String>,
    pub off: HashMap<String, String>,
    pub asked_if_off: HashSet<String>,
    pub quiesced: HashSet<String>,
    /// By UID.
    pub deleted: HashSet<String>,
    pub forced: HashSet<String>,
    pub probed: HashSet<String>,
    pub expired: HashSet<Wait>,
}

impl Progress {
    /// Takes note of an action that succeeded.
    pub fn record(&mut self, action: &Action) {
        match action {
            Action::Quiesce { attempt } => _ = self.quiesced.insert(attempt.clone()),
            Action::Delete(pod) => _ = self.deleted.insert(pod.id.uid.clone()),
            Action::ForceDelete(clearance) => _ = self.forced.insert(clearance.pod().id.uid.clone()),
            Action::Probe(pod) => _ = self.probed.insert(pod.id.uid.clone()),
            Action::AskIfOff { node } => _ = self.asked_if_off.insert(node.clone()),
            // With no boot ID to check, a reference given before the reboot would be all the proof there is.
            Action::Reboot { node, note } if note.boot_id.is_empty() => _ = self.rebooted.remove(&node.name),
            _ => {}
        }
    }
}
