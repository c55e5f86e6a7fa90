//! The details about one pod from which suspects are named. Only the plugin reads these.

use crate::diagnosis::facts::PodWrite;

#[derive(Clone, Debug, Default)]
pub(crate) struct Clues {
    /// Oldest first.
    pub events: Vec<PodEvent>,
    pub containers: Vec<ContainerClue>,
    /// Those with a server or a driver behind them, or that may hold a mount.
    pub volumes: Vec<VolumeClue>,
    /// Of the pod's claims, where those could be read.
    pub claim_drivers: Vec<String>,
    /// Of the pod's RuntimeClass, or empty.
    pub runtime_handler: String,
    /// The DaemonSet pods on the node, as namespace and name.
    pub daemons: Vec<(String, String)>,
    pub dead_webhooks: Vec<DeadWebhook>,
    /// By its kubelet's latest event, in Unix seconds. That is no proof.
    pub node_rebooted: Option<i64>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PodEvent {
    pub reason: String,
    pub second: i64,
    /// Empty if the event names none.
    pub container: String,
    /// Fit to be shown.
    pub message: String,
    /// Only to be searched: it may quote a secret.
    pub raw: String,
}

impl PodEvent {
    pub(super) fn quoted(&self) -> String {
        format!("{}: {}", self.reason, self.message)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ContainerClue {
    pub name: String,
    pub image: String,
    pub has_prestop_hook: bool,
    pub running: bool,
    /// Empty unless it waits and says why.
    pub waiting_reason: String,
    /// Why it ended, now and in its last state.
    pub end_reasons: Vec<String>,
    /// The runtime's, fit to be shown.
    pub removal_error: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct VolumeClue {
    pub name: String,
    pub claim: Option<String>,
    pub persistent_volume: Option<String>,
    pub nfs_server: Option<String>,
    pub csi_driver: Option<String>,
    /// An emptyDir into which a container can mount something that outlives it.
    pub may_hold_a_mount: bool,
    /// `None` if that could not be read.
    pub driver_on_node: Option<bool>,
}

/// One that fails closed, and whose Service has no ready endpoint.
#[derive(Clone, Debug, Default)]
pub(crate) struct DeadWebhook {
    pub name: String,
    /// `namespace/name`.
    pub service: String,
    /// As `kubectl get` takes it.
    pub configuration: String,
    pub writes: Vec<PodWrite>,
    /// False if it has conditions that were not evaluated.
    pub certain: bool,
}
