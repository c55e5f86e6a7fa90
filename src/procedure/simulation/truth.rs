//! Machines, processes, data and budgets as they really are.

use fastrand::Rng;

use crate::procedure::note::{Note, PodRef};
use crate::procedure::scope::Role;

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
    pub is_control_plane: bool,
    /// How many more of its guarded pods their disruption budget lets go.
    pub disruptions_allowed: u8,
    pub reboot_is_queued: bool,
    /// `None` once the Node is deleted.
    pub node_uid: Option<u32>,
    pub reported_boots: u32,
    /// Whether the recovery set it.
    pub cordon: Option<bool>,
    pub is_tainted: bool,
    /// Its provider lifts any cordon when it boots.
    pub uncordons_at_boot: bool,
    /// Another controller is at work on it, and relies on its cordon.
    pub is_under_repair: bool,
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
    /// The runtime lost it, and reports an exit.
    pub reads_killed: bool,
    /// A failed kill is on record. The exit code of a lost pod is then 137, and otherwise 255.
    pub kill_has_failed: bool,
    pub sandbox_fails: bool,
    pub node_lock: bool,
    pub finalizers: Vec<String>,
    /// It owns a claim, which only the finalizer `orphan` keeps from the garbage collector.
    pub owns_a_claim: bool,
    pub was_forced: bool,
    pub in_the_api: bool,
}

/// A healthy pod that has nothing to do with the recovery.
#[derive(Clone, Debug)]
pub struct Bystander {
    pub id: PodRef,
    pub is_a_daemon: bool,
    pub is_guarded: bool,
    /// It will not end when it is evicted.
    pub wedges: bool,
    /// How many waits ago it was evicted.
    pub evicted: Option<u8>,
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
            is_control_plane: random.u8(..5) == 0,
            disruptions_allowed: random.u8(..4),
            reboot_is_queued: false,
            node_uid: Some(index),
            reported_boots: 0,
            cordon: (random.u8(..5) == 0).then_some(false),
            is_tainted: false,
            uncordons_at_boot: random.u8(..3) == 0,
            is_under_repair: false,
            note: None,
        }
    }

    pub fn boot_id(&self, boots: u32) -> String {
        format!("boot-{}-{boots}", self.hardware)
    }
}

impl Bystander {
    pub fn any(serial: u32, node: &str, random: &mut Rng) -> Self {
        let (name, uid) = (format!("healthy-{serial}"), format!("uid-healthy-{serial}"));
        Self {
            id: PodRef { namespace: "web".into(), name, uid, node: node.into(), attempt: None },
            is_a_daemon: random.u8(..4) == 0,
            is_guarded: random.u8(..3) == 0,
            wedges: random.u8(..6) == 0,
            evicted: None,
        }
    }

    pub fn wedged(self, host: &Host) -> TruePod {
        TruePod { id: self.id, role: Role::Neighbour, hardware: host.hardware, ..TruePod::wedged() }
    }
}

impl TruePod {
    pub fn any(serial: usize, host: &Host, role: Role, random: &mut Rng) -> Self {
        let left = [Left::Process, Left::Process, Left::Process, Left::Mount, Left::Nothing][random.usize(..5)];
        let reads_running = left != Left::Mount && random.u8(..4) > 0;
        let reads_killed = left == Left::Process && !reads_running;
        let mut finalizers = Vec::from_iter((0..random.u8(..3)).map(|number| format!("example.com/{number}")));
        let orphans = random.u8(..6) == 0;
        finalizers.extend(orphans.then(|| "orphan".into()));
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
            kill_has_failed: left == Left::Process && random.bool(),
            sandbox_fails: left != Left::Process && random.u8(..4) == 0,
            // The kubelet lets go only of a pod that it has torn down. A force delete can do so sooner.
            node_lock: finalizers.is_empty() || left == Left::Mount || random.bool(),
            finalizers,
            owns_a_claim: orphans && random.bool(),
            ..Self::wedged()
        }
    }

    pub fn wedged() -> Self {
        Self {
            id: PodRef::default(),
            role: Role::Selected,
            hardware: 0,
            left: Left::Process,
            in_a_vm: false,
            reads_running: true,
            reads_killed: false,
            kill_has_failed: true,
            sandbox_fails: false,
            node_lock: true,
            finalizers: Vec::new(),
            owns_a_claim: false,
            was_forced: false,
            in_the_api: true,
        }
    }

    pub fn looks_alive(&self) -> bool {
        self.reads_running || self.reads_killed
    }
}
