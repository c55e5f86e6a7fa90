//! Machines and processes as they really are, and the part of that which the API and the agent show.

use fastrand::Rng;
use jiff::Timestamp;

use crate::diagnosis::cause::Cause;
use crate::diagnosis::facts::{Lookup, Ready};
use crate::diagnosis::node_report::{Mount, NodeReport, Process};
use crate::diagnosis::route::Route;
use crate::procedure::note::{Identity, Note, PodRef};
use crate::procedure::provider::Instance;
use crate::procedure::scope::Role;
use crate::procedure::world::{LiveNode, LivePod};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kubelet {
    Healthy,
    /// It runs, and reports `Ready=False`.
    Sick,
    /// It has just come back, and has renewed its Lease and not yet its status.
    Returning,
    /// The machine is cut off, or off.
    Silent,
}

/// The machine that holds a name, and its Node.
#[derive(Clone, Debug)]
pub struct Host {
    pub name: String,
    pub hardware: u32,
    pub boots: u32,
    pub kubelet: Kubelet,
    pub has_boot_id: bool,
    pub has_agent: bool,
    pub is_virtual: bool,
    pub is_faulty: bool,
    pub reboot_is_queued: bool,
    /// `None` once the Node is deleted.
    pub node_uid: Option<u32>,
    pub reported_boots: u32,
    /// Whether the recovery set it.
    pub cordon: Option<bool>,
    pub note: Option<Note>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Left {
    Process,
    Mount,
    Nothing,
}

#[derive(Clone, Debug)]
pub struct TruePod {
    pub id: PodRef,
    pub role: Role,
    pub hardware: u32,
    pub left: Left,
    /// Its process is in a VM, where no agent sees it.
    pub in_a_vm: bool,
    pub reads_running: bool,
    /// The runtime lost it, and reports exit code 255.
    pub reads_killed: bool,
    pub sandbox_fails: bool,
    pub node_lock: bool,
    pub finalizers: Vec<String>,
    pub in_the_api: bool,
}

impl Host {
    pub fn any(index: u32, random: &mut Rng) -> Self {
        let is_virtual = random.u8(..12) == 0;
        Self {
            name: format!("node-{index}"),
            hardware: index,
            boots: 0,
            kubelet: Kubelet::Healthy,
            has_boot_id: random.u8(..8) > 0,
            has_agent: !is_virtual && random.u8(..3) == 0,
            is_virtual,
            is_faulty: false,
            reboot_is_queued: false,
            node_uid: Some(index),
            reported_boots: 0,
            cordon: (random.u8(..5) == 0).then_some(false),
            note: None,
        }
    }

    fn boot_id(&self, boots: u32) -> String {
        format!("boot-{}-{boots}", self.hardware)
    }

    pub fn node(&self) -> Lookup<LiveNode> {
        let ready = match self.kubelet {
            Kubelet::Healthy => Ready::True,
            Kubelet::Sick => Ready::False,
            Kubelet::Returning | Kubelet::Silent => Ready::Unknown,
        };
        Lookup::from(self.node_uid.map(|uid| LiveNode {
            instance: Instance { node: self.name.clone(), ..Instance::default() },
            identity: Identity {
                node_uid: uid.to_string(),
                system_uuid: self.hardware.to_string(),
                ..Identity::default()
            },
            is_virtual: self.is_virtual,
            ready: Some(ready),
            lease_is_fresh: Some(self.kubelet != Kubelet::Silent),
            boot_id: if self.has_boot_id { self.boot_id(self.reported_boots) } else { String::new() },
            cordoned: self.cordon.is_some(),
            cordon_written_by_us: self.cordon == Some(true),
            note: self.note.clone(),
            unhealthy: Vec::from_iter((self.is_faulty || ready != Ready::True).then(String::new)),
            ..LiveNode::default()
        }))
    }

    pub fn report(&self, pod: &TruePod, now: Timestamp) -> Option<NodeReport> {
        let seen = if pod.hardware != self.hardware || pod.in_a_vm { Left::Nothing } else { pod.left };
        (self.has_agent && self.kubelet != Kubelet::Silent).then(|| NodeReport {
            boot_id: self.boot_id(self.boots),
            observed_at: now,
            processes: Vec::from_iter((seen == Left::Process).then(Process::default)),
            mounts: Vec::from_iter((seen == Left::Mount).then(Mount::default)),
            ..NodeReport::default()
        })
    }
}

impl TruePod {
    pub fn any(serial: usize, host: &Host, role: Role, random: &mut Rng) -> Self {
        let left = [Left::Process, Left::Process, Left::Process, Left::Mount, Left::Nothing][random.usize(..5)];
        let reads_running = left != Left::Mount && random.u8(..4) > 0;
        let reads_killed = left == Left::Process && !reads_running;
        let finalizers = Vec::from_iter((0..random.u8(..3)).map(|number| format!("example.com/{number}")));
        let job = if role == Role::Neighbour { "/other/job" } else { "/own/job" };
        Self {
            id: PodRef {
                namespace: "ml".into(),
                name: format!("pod-{serial}"),
                uid: format!("uid-{serial}"),
                node: host.name.clone(),
                attempt: (role == Role::Selected || random.bool()).then(|| format!("{job}/{serial}:0")),
            },
            role,
            hardware: host.hardware,
            left,
            in_a_vm: random.u8(..6) == 0,
            reads_running,
            reads_killed,
            sandbox_fails: random.u8(..8) == 0,
            // The kubelet lets go only of a pod that it has torn down. A force delete can do so sooner.
            node_lock: finalizers.is_empty() || left == Left::Mount || random.bool(),
            finalizers,
            in_the_api: true,
        }
    }

    pub fn looks_alive(&self) -> bool {
        self.reads_running || self.reads_killed
    }

    pub fn pod(&self, host: &Host) -> LivePod {
        LivePod {
            id: self.id.clone(),
            role: self.role,
            route: match host.kubelet {
                _ if !self.node_lock && !self.looks_alive() => Route::Object,
                _ if !self.node_lock && !self.reads_running && host.node_uid.is_some() => Route::Doubt,
                Kubelet::Healthy if self.sandbox_fails && host.node_uid.is_some() => {
                    Route::Elsewhere(Cause::SandboxTeardownFailed)
                }
                _ => Route::Node,
            },
            may_be_running: self.looks_alive(),
            reads_running: self.reads_running,
            stays_in_cgroup: !self.in_a_vm,
            node_lock: self.node_lock,
            finalizers: self.finalizers.clone(),
            ..LivePod::default()
        }
    }
}
