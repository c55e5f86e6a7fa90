//! The rule that never bends. Removing a pod takes a [`Clearance`], which only this file can make.

use super::world::{LiveNode, LivePod, Progress, World};
use crate::diagnosis::facts::Lookup;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Basis {
    NotRunning,
    Rebooted { reference: String, boot_ids: Option<(String, String)> },
    Off { reference: String },
}

/// Shows that no process of one pod, at one resource version, can be alive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Clearance {
    pod: LivePod,
    basis: Basis,
}

impl Clearance {
    pub fn of(pod: &LivePod, world: &World, progress: &Progress) -> Option<Self> {
        let off = || progress.off.get(&pod.id.node).map(|reference| Basis::Off { reference: reference.clone() });
        let basis = match world.machine_of(pod).map(|machine| &machine.node) {
            _ if !pod.may_be_running => Some(Basis::NotRunning),
            Some(Lookup::Found(node)) => rebooted(pod, node).or_else(|| off().filter(|_| !node.ready)),
            Some(Lookup::Missing) => off(),
            Some(Lookup::Unknown) | None => None,
        };
        Some(Self { pod: pod.clone(), basis: basis? })
    }

    pub fn pod(&self) -> &LivePod {
        &self.pod
    }

    pub fn rests_on_the_provider(&self) -> bool {
        self.basis != Basis::NotRunning
    }
}

/// Whether the node shows as much of a reboot as it can: another boot ID or, if it reports none, a request for one.
pub(crate) fn shows_a_reboot(node: &LiveNode) -> bool {
    node.note.as_ref().is_some_and(|note| match &*note.boot_id {
        "" => note.reboot_requested.is_some(),
        before => !node.boot_id.is_empty() && node.boot_id != before,
    })
}

fn rebooted(pod: &LivePod, node: &LiveNode) -> Option<Basis> {
    let note = node.note.as_ref().filter(|note| note.covers(&pod.id) && shows_a_reboot(node))?;
    let boot_ids = (!note.boot_id.is_empty()).then(|| (note.boot_id.clone(), node.boot_id.clone()));
    Some(Basis::Rebooted { reference: note.reboot_reference.clone()?, boot_ids })
}

impl std::fmt::Display for Clearance {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let id = &self.pod.id;
        write!(out, "{id} (UID {}), given that ", id.uid)?;
        match &self.basis {
            Basis::NotRunning => write!(out, "nothing of it runs"),
            Basis::Off { reference } => write!(out, "{} is off (provider's reference: {reference})", id.node),
            Basis::Rebooted { reference, boot_ids } => {
                let boot = boot_ids
                    .as_ref()
                    .map_or("it had no boot ID to compare".into(), |(old, new)| format!("boot ID {old} became {new}"));
                write!(out, "{} rebooted ({boot}; provider's reference: {reference})", id.node)
            }
        }
    }
}
