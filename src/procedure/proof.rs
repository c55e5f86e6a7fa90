//! What counts as proof. Removing a pod takes a [`Clearance`], which only this file can make.

use strum::VariantArray;

use super::history::Proof;
use super::note::Identity;
use super::observation::SPAN;
use super::progress::Progress;
use super::scope::Role;
use super::world::{LiveNode, LivePod, World};
use crate::diagnosis::facts::{Lookup, Ready};

/// What the operator can vouch for, with a reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, VariantArray)]
pub(crate) enum Claim {
    Rebooted,
    Off,
    Inspected,
}

impl Claim {
    pub fn flag(self) -> &'static str {
        match self {
            Self::Rebooted => "--rebooted",
            Self::Off => "--machine-off",
            Self::Inspected => "--inspected",
        }
    }

    pub fn witness(self) -> &'static str {
        if self == Self::Inspected { "the operator's word" } else { "the provider's word" }
    }

    pub fn about(self, node: &str) -> String {
        match self {
            Self::Rebooted => format!("{node} rebooted"),
            Self::Off => format!("{node} is off"),
            Self::Inspected => format!("nothing of the pod is left on {node}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Basis {
    /// The kubelet has confirmed its tear-down, or the pod never had a node.
    NoneNeeded,
    Rebooted {
        reference: String,
        before: String,
        after: String,
    },
    Off {
        reference: String,
    },
    Inspected {
        reference: String,
    },
    Observed,
}

impl Basis {
    /// For the history. `None` if none was needed.
    pub(super) fn as_proof(&self) -> Option<Proof> {
        Some(match self {
            Self::NoneNeeded => return None,
            Self::Rebooted { reference, .. } => Proof::new("rebooted", Some(reference)),
            Self::Off { reference } => Proof::new("off", Some(reference)),
            Self::Inspected { reference } => Proof::new("inspected", Some(reference)),
            Self::Observed => Proof::new("observed", None),
        })
    }
}

/// Shows that nothing is left of one pod, at one resource version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Clearance {
    pod: LivePod,
    basis: Basis,
}

impl Clearance {
    pub fn of(pod: &LivePod, world: &World, progress: &Progress) -> Option<Self> {
        let case = ProofCase { pod, world, progress };
        let basis = if !world.needs_proof(pod) {
            Basis::NoneNeeded
        } else if world.process_seen(pod).is_some() {
            // The boot in which it was seen has no other end that shows, if the machine never comes back.
            case.off().filter(|_| world.nodes.get(&pod.id.node).is_some_and(Lookup::is_missing))?
        } else {
            case.rebooted().or_else(|| case.off()).or_else(|| case.inspected()).or_else(|| case.observed())?
        };
        Some(Self { pod: pod.clone(), basis })
    }

    pub fn pod(&self) -> &LivePod {
        &self.pod
    }

    pub fn basis(&self) -> &Basis {
        &self.basis
    }

    /// The operator's, or else the kind of proof.
    pub fn reference(&self) -> String {
        self.basis.as_proof().map_or("ended".into(), |proof| proof.reference.unwrap_or(proof.kind))
    }
}

/// One pod, and all that bears on its proof.
#[derive(Clone, Copy)]
pub(super) struct ProofCase<'a> {
    pub pod: &'a LivePod,
    pub world: &'a World,
    pub progress: &'a Progress,
}

impl<'a> ProofCase<'a> {
    fn reference(self, claim: Claim) -> Option<String> {
        self.progress.reference(claim, &self.pod.id.node).cloned()
    }

    fn rebooted(self) -> Option<Basis> {
        let node = self.own_machine().filter(|_| self.world.has_rebooted(self.pod))?;
        let note = node.note.as_ref().filter(|note| !note.boot_id.is_empty())?;
        let (before, after) = (note.boot_id.clone(), node.boot_id.clone());
        Some(Basis::Rebooted { reference: note.reboot_reference.clone()?, before, after })
    }

    fn off(self) -> Option<Basis> {
        let reference = self.reference(Claim::Off)?;
        not_off(self.world, &self.pod.id.node).is_none().then_some(Basis::Off { reference })
    }

    /// The operator looked for the pods that they chose, and may not have known of a neighbour.
    fn inspected(self) -> Option<Basis> {
        let reference = self.reference(Claim::Inspected).filter(|_| self.pod.role != Role::Neighbour)?;
        self.against_inspection().is_none().then_some(Basis::Inspected { reference })
    }

    fn observed(self) -> Option<Basis> {
        (self.absence()? >= SPAN).then_some(Basis::Observed)
    }

    /// For how long the agent has seen nothing, where that counts.
    pub fn absence(self) -> Option<jiff::SignedDuration> {
        let node = self.own_machine().filter(|node| node.is_ready())?;
        self.pod.observation.absence(&node.boot_id, self.world.now).filter(|_| self.pod.is_observable)
    }

    /// The pod's Node, if it stands for the machine on which the pod was stuck.
    pub fn own_machine(self) -> Option<&'a LiveNode> {
        let node = self.world.node(&self.pod.id.node).filter(|node| !node.is_virtual)?;
        let noted = node.note.as_ref().filter(|note| note.covers(&self.pod.id)).map(|note| &note.machine);
        let mut earlier = noted.into_iter().chain(self.progress.machines.get(&self.pod.id.uid));
        // A Node that was made anew before any run saw it shows in that its kubelet has never spoken of the pod.
        let is_remade = self.pod.reported.is_some() && self.pod.reported < node.created;
        (!is_remade && earlier.all(|identity| is_same_machine(identity, &node.identity))).then_some(node)
    }

    pub fn against_inspection(self) -> Option<String> {
        let (pod, name) = (&self.pod.id, &self.pod.id.node);
        let node = self.world.node(name);
        if node.is_none() && !self.world.nodes.get(name).is_some_and(Lookup::is_missing) {
            Some(format!("Node {name} cannot be read"))
        } else if let Some(remains) = self.pod.observation.remains(node.map(|node| &*node.boot_id)) {
            Some(format!("the agent on {name} disagrees about {pod}: {remains}"))
        } else if self.pod.reads_running && !node.is_some_and(|node| node.is_virtual) {
            Some(format!("a container of {pod} still reads running"))
        } else {
            None
        }
    }
}

/// Why the machine cannot be taken to be off, whatever the provider says.
pub(super) fn not_off(world: &World, name: &str) -> Option<String> {
    let reason = match world.nodes.get(name) {
        Some(Lookup::Missing) => return None,
        Some(Lookup::Unknown) | None => "cannot be read",
        Some(Lookup::Found(node)) => match (node.ready, node.lease_is_fresh) {
            _ if node.is_virtual => "is a virtual node, and has no machine to be off",
            (Some(Ready::True), _) => "is Ready, so it is not off",
            (Some(Ready::False), _) => "reports Ready=False, which a live kubelet writes, so it is not off",
            _ if node.agent_answers => "has an agent that still answers, so it is not off",
            (None, _) => "has no Ready condition to show that its kubelet is silent",
            (Some(Ready::Unknown), Some(true)) => "has just renewed its Lease, so it is not off",
            (Some(Ready::Unknown), None) => "has a Lease that cannot be read (grant get on leases in kube-node-lease)",
            (Some(Ready::Unknown), Some(false)) => return None,
        },
    };
    Some(format!("{name} {reason}"))
}

/// What was not known `before` cannot differ. A machine that boots from the network can get a new machine ID each time.
pub(super) fn is_same_machine(before: &Identity, now: &Identity) -> bool {
    let same = |field: fn(&Identity) -> &String| field(before).is_empty() || field(before) == field(now);
    let same_hardware =
        if before.system_uuid.is_empty() { same(|id| &id.machine_id) } else { same(|id| &id.system_uuid) };
    same(|id| &id.node_uid) && same(|id| &id.provider_id) && same_hardware
}

impl std::fmt::Display for Clearance {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (id, node) = (&self.pod.id, &self.pod.id.node);
        write!(out, "{id} (UID {}), given that ", id.uid)?;
        match &self.basis {
            Basis::NoneNeeded => write!(out, "nothing of it runs"),
            Basis::Rebooted { reference, before, after } => {
                write!(out, "{node} rebooted (boot ID {before} became {after}; provider's reference: {reference})")
            }
            Basis::Off { reference } => write!(out, "{node} is off (provider's reference: {reference})"),
            Basis::Inspected { reference } => {
                write!(out, "an inspection of {node} found nothing of it (reference: {reference})")
            }
            Basis::Observed => write!(out, "the agent on {node} has twice seen no process and no mount of it"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_is_told_by_its_node_its_provider_and_its_hardware() {
        let identity = |text: &str| {
            let field = |index: usize| text[index..=index].replace('-', "");
            Identity { node_uid: field(0), provider_id: field(1), system_uuid: field(2), machine_id: field(3) }
        };
        for (before, now, same) in [
            ("aaaa", "aaaa", true),
            ("aaaa", "aaab", true),
            ("----", "bbbb", true),
            ("a---", "abbb", true),
            ("aaaa", "baaa", false),
            ("aaaa", "abaa", false),
            ("aaaa", "aaba", false),
            ("aaaa", "aa-a", false),
            ("aa-a", "aa-b", false),
        ] {
            assert_eq!(is_same_machine(&identity(before), &identity(now)), same, "{before} {now}");
        }
    }
}
