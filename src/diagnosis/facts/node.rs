//! What a Node says about itself. One of these is kept for every node, so it stays small.

use strum::{Display, EnumString, IntoStaticStr};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Node {
    pub ready: Option<Ready>,
    /// When `ready` last changed, in Unix seconds.
    pub ready_changed: Option<i64>,
    pub unreachable_taint: bool,
    pub out_of_service_taint: bool,
    pub zone: String,
    /// Empty if the node reports none.
    pub boot_id: String,
    /// What stands behind a virtual kubelet, which has no machine.
    pub virtual_provider: Option<Box<str>>,
    pub faults: Box<[Fault]>,
    pub removal: Option<Box<Removal>>,
    /// When the recovery began whose note it carries, in Unix seconds. 0 if the note does not say.
    pub recovery_started: Option<i64>,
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
        (!self.boot_id.is_empty()).then(|| self.boot_id == boot_id)
    }

    /// A reboot changes its readiness, so what happened at `second` then belongs to the current boot.
    pub fn kept_readiness_since(&self, second: i64) -> bool {
        self.ready_changed.is_none_or(|changed| changed < second)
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
