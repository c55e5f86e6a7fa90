//! What a Node says about itself. One of these is kept for every node, so it stays small.

use std::sync::Arc;

use strum::{Display, EnumString, IntoStaticStr};

use crate::diagnosis::controllers::Mark;
use crate::diagnosis::quarantine::{HeldPod, Quarantine};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Node {
    pub ready: Option<Ready>,
    /// When `ready` last changed, in Unix seconds.
    pub ready_changed: Option<i64>,
    pub unreachable_taint: bool,
    pub out_of_service_taint: bool,
    pub zone: String,
    /// Empty if the node reports none.
    pub boot_id: Arc<str>,
    /// What stands behind a virtual kubelet, which has no machine.
    pub virtual_provider: Option<Box<str>>,
    pub faults: Box<[Fault]>,
    /// What its kubelet gives as the reason that it is not ready, where a repair is known.
    pub outage: Option<Outage>,
    pub removal: Option<Box<Removal>>,
    /// Of the other controllers that are at work on it.
    pub marks: Box<[Mark]>,
    /// `None` if it has no trace of one.
    pub quarantine: Option<Box<Quarantine>>,
    pub last_recovery: Option<Box<LastRecovery>>,
    /// From its history: the UID of each pod that a recovery proved gone, and when, in Unix seconds.
    pub proven: Box<[(Box<str>, i64)]>,
    /// When the recovery began whose note it carries, in Unix seconds. 0 if the note does not say.
    pub recovery_started: Option<i64>,
}

/// The latest in a Node's history. Both are in Unix seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LastRecovery {
    pub finished: i64,
    /// A ghost has none.
    pub deadline: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outage {
    Runtime,
    Network,
}

/// A condition that reports one, such as `KernelDeadlock`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fault {
    pub condition: String,
    /// May be empty.
    pub reason: String,
}

/// The Node is being deleted or scaled down.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Removal {
    pub is_deleted: bool,
    pub finalizers: Vec<String>,
    pub scale_down_taint: Option<String>,
}

/// The status of a Node's `Ready` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
pub(crate) enum Ready {
    True,
    False,
    Unknown,
}

impl Node {
    /// `None` if the node reports no boot ID.
    pub fn is_in_boot(&self, boot_id: &str) -> Option<bool> {
        (!self.boot_id.is_empty()).then(|| *self.boot_id == *boot_id)
    }

    /// A reboot changes its readiness, so what happened at `second` then belongs to the current boot.
    pub fn kept_readiness_since(&self, second: i64) -> bool {
        self.ready_changed.is_none_or(|changed| changed < second)
    }

    pub fn proven_gone_at(&self, uid: &str) -> Option<i64> {
        self.proven.iter().filter(|(proven, _)| **proven == *uid).map(|(_, second)| *second).max()
    }

    /// Those of its quarantine that neither a reboot nor a recovery has accounted for.
    pub fn quarantined_pods(&self) -> impl Iterator<Item = &HeldPod> {
        let note = self.quarantine.as_ref().map(|one| &one.note);
        let note = note.filter(|note| note.boot_id.is_empty() || self.is_in_boot(&note.boot_id) != Some(false));
        note.into_iter().flat_map(|note| &note.pods).filter(|pod| !self.has_proof_of(pod))
    }

    pub fn has_proof_of(&self, pod: &HeldPod) -> bool {
        self.proven_gone_at(&pod.uid) >= Some(pod.added.as_second())
    }

    /// The unreachable taint stays for a moment after a kubelet has come back, and so is not enough.
    pub fn is_silent(&self) -> bool {
        self.ready.map_or(self.unreachable_taint, |ready| ready == Ready::Unknown)
    }

    /// Someone has declared its machine off, so Kubernetes removes its pods.
    pub fn is_fenced(&self) -> bool {
        self.out_of_service_taint && self.ready != Some(Ready::True)
    }

    pub fn state(&self) -> NodeState {
        match self.ready {
            _ if self.unreachable_taint => NodeState::Unreachable,
            Some(Ready::Unknown) => NodeState::Unreachable,
            Some(Ready::False) => NodeState::NotReady,
            Some(Ready::True) => NodeState::Ready,
            None => NodeState::Unknown,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum NodeState {
    Ready,
    NotReady,
    Unreachable,
    Missing,
    Unknown,
}
