//! What the plan knows: the cluster as it was just read, and what has happened in this run.

use std::collections::{HashMap, HashSet};

use super::action::{Action, Wait};
use super::note::{Note, PodRef};
use super::proof::shows_a_reboot;
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::route::Route;

#[derive(Clone, Debug, Default)]
pub(crate) struct World {
    pub target: PodRef,
    pub operator: String,
    pub now: String,
    /// Every pod of this recovery, gone or not.
    pub covered: Vec<PodRef>,
    /// Those that still exist under their UID.
    pub pods: Vec<LivePod>,
    pub machines: Vec<Machine>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LivePod {
    pub id: PodRef,
    pub version: String,
    pub route: Route,
    pub may_be_running: bool,
    pub node_lock: bool,
    pub finalizers: Vec<String>,
    pub namespace_missing: bool,
    pub gpus: u32,
}

impl LivePod {
    /// Without the node lock an ordinary delete removes the pod at once, which makes it a force delete.
    pub fn is_safe_to_delete(&self) -> bool {
        self.node_lock || self.finalizers.is_empty() && !self.may_be_running
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub name: String,
    pub node: Lookup<LiveNode>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct LiveNode {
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

    pub fn has_noted(&self, pod: &LivePod) -> bool {
        self.note.as_ref().is_some_and(|note| note.covers(&pod.id))
    }

    pub fn reboot_requested(&self) -> Option<&String> {
        self.note.as_ref()?.reboot_requested.as_ref()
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

    pub fn node_of(&self, pod: &LivePod) -> Option<&LiveNode> {
        self.machine_of(pod)?.node.found()
    }

    /// Whether its node has rebooted since the pod was noted there.
    pub fn has_rebooted(&self, pod: &LivePod) -> bool {
        self.node_of(pod).is_some_and(|node| node.has_noted(pod) && shows_a_reboot(node))
    }

    /// Whether a reboot that ends the pod has been requested, or has happened.
    pub fn is_rebooting(&self, pod: &LivePod) -> bool {
        self.has_rebooted(pod) || self.node_of(pod).is_some_and(|node| node.reboot_requested().is_some())
    }

    pub fn needs_cordon(&self, pod: &LivePod) -> bool {
        pod.route == Route::Node && self.node_of(pod).is_some_and(|node| !node.cordoned || !node.has_noted(pod))
    }

    /// The pod's attempt, unless a note says that it has been stopped.
    pub fn attempt_to_quiesce<'a>(&self, pod: &'a LivePod) -> Option<&'a String> {
        let noted = |attempt| self.nodes().flat_map(|node| &node.note).any(|note| note.quiesced.contains(attempt));
        pod.id.attempt.as_ref().filter(|attempt| pod.route == Route::Node && !noted(*attempt))
    }
}

/// Lost when the run ends. What must outlive it goes in the [`Note`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    /// The provider's references, by node.
    pub rebooted: HashMap<String, String>,
    pub off: HashMap<String, String>,
    pub asked_if_off: HashSet<String>,
    /// The operator has already done the reboot step.
    pub rebooted_by_hand: bool,
    /// The note of each node that this run has rebooted. A Node that registers anew has lost its own.
    pub reboots: HashMap<String, Note>,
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
            Action::Quiesce { attempt, .. } => _ = self.quiesced.insert(attempt.clone()),
            Action::Delete(pod) => _ = self.deleted.insert(pod.id.uid.clone()),
            Action::ForceDelete(clearance) => _ = self.forced.insert(clearance.pod().id.uid.clone()),
            Action::Probe(pod) => _ = self.probed.insert(pod.id.uid.clone()),
            Action::AskIfOff { node } => _ = self.asked_if_off.insert(node.clone()),
            Action::Reboot { node, note } => _ = self.reboots.insert(node.name.clone(), note.clone()),
            _ => {}
        }
    }
}
