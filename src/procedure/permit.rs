//! What a reboot takes. It needs a [`Permit`], which only this file can make.

use super::action::{Stage, Wait};
use super::note::Note;
use super::occupancy::{Occupant, State};
use super::progress::Progress;
use super::proof::Claim;
use super::world::{LiveNode, World};
use crate::diagnosis::controllers::Mark;
use crate::text::bounded;

/// Shows that one node, at one resource version, may be rebooted under these pods.
///
/// That the operator has seen them is part of the approval: see [`Progress::is_approved`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Permit {
    node: LiveNode,
    note: Note,
}

/// Why there is no permit.
pub(super) enum Obstacle {
    /// What is missing, and the way on.
    Refused(String),
    /// These must be evicted first.
    Undrained(Vec<Occupant>),
    /// The node cannot go on without this, which is put in words too.
    Awaits(Wait, String),
    /// An evicted pod is past its deadline, and gets a little longer.
    Lingers(Wait),
}

impl Permit {
    /// `reason` names the pod that the reboot is for.
    pub(super) fn of(node: &LiveNode, reason: &str, world: &World, progress: &Progress) -> Result<Self, Obstacle> {
        let name = node.name();
        let Some(note) = node.note.as_ref().filter(|_| node.cordoned) else {
            return Err(Obstacle::Refused(format!("{name} is not cordoned")));
        };
        if let Some(mark) = world.left_to(node) {
            return Err(Obstacle::Refused(about_another_repair(mark, name)));
        }
        has_a_reason(node, reason, world)?;
        has_its_turn(node, world, progress)?;
        has_a_known_impact(node)?;
        is_drained(node, progress)?;

        let reboot_requested = Some(format!("at {:.0} by {}", world.now, bounded(&world.operator)));
        let mut note = Note { reboot_requested, ..note.clone() };
        // A pod that has not gone by now ends with the reboot, and so shares in its proof.
        for pod in node.occupancy.pods.iter().filter(|pod| pod.state.is_terminating()) {
            if !note.covers(&pod.id) {
                note.neighbours.insert(pod.id.uid.clone());
                note.pods.push(pod.id.clone());
            }
        }
        Ok(Self { node: node.clone(), note })
    }

    pub fn node(&self) -> &LiveNode {
        &self.node
    }

    /// To be written, with the taint, before the provider is called.
    pub fn note(&self) -> &Note {
        &self.note
    }
}

pub(super) fn about_another_repair(mark: &Mark, node: &str) -> String {
    format!(
        "{}. That may itself be waiting for the stuck pod: to go on in spite of it, pass --take-over",
        mark.on(node)
    )
}

fn has_a_reason(node: &LiveNode, reason: &str, world: &World) -> Result<(), Obstacle> {
    let name = node.name();
    let has_one = world.escalate
        || node.is_down()
        || world.pods_on(name).any(|pod| world.calls_for_node_steps(pod))
        || node.departed.iter().any(|pod| pod.needs_reboot);
    if !has_one {
        return Err(Obstacle::Refused(format!(
            "{name} stays cordoned for {reason}. Nothing proves it gone, and nothing confirms it enough for a reboot. \
             If you find nothing of it on the node, pass --inspected {name}=REFERENCE; to reboot, pass --escalate"
        )));
    }
    Ok(())
}

/// A node of the control plane goes alone, and only while the rest of the control plane is up.
fn has_its_turn(node: &LiveNode, world: &World, progress: &Progress) -> Result<(), Obstacle> {
    let name = node.name();
    if node.is_control_plane && !world.escalate {
        let why =
            format!("{name} is part of the control plane: to reboot it, one such node at a time, pass --escalate");
        return Err(Obstacle::Refused(why));
    }
    let is_rebooting = |other: &LiveNode| {
        let note = other.note.as_ref().filter(|note| note.reboot_requested.is_some());
        let is_back = |note: &Note| {
            other.shows_a_reboot() && other.is_ready() && (!note.boot_id.is_empty() || note.reboot_reference.is_some())
        };
        progress.commands.contains(other.name()) || note.is_some_and(|note| !is_back(note))
    };
    let is_open = |other: &str| !progress.is_halted(other) && progress.reference(Claim::Off, other).is_none();
    let is_drained =
        |name: &str| progress.did_to_node(Stage::Drain, name) && !progress.did_to_node(Stage::Reboot, name);
    let comes_first = |other: &&LiveNode| match (node.is_control_plane, other.is_control_plane) {
        _ if other.name() == name => false,
        (true, true) => {
            let is_next = is_drained(other.name()) && is_open(other.name()) && !is_drained(name);
            // Rebooting a node that is down already takes nothing from the quorum.
            is_rebooting(other) || is_next || !other.is_ready() && !node.is_down()
        }
        (false, false) => false,
        _ => is_rebooting(other) && is_open(other.name()),
    };
    let outside = world.control_plane.iter().filter(|_| node.is_control_plane);
    match world.found_nodes().chain(outside).find(comes_first).map(LiveNode::name) {
        Some(other) => {
            let what = format!(
                "{other} to be up and Ready, since a node of the control plane reboots alone; if {other} has left the \
                 cluster for good, delete its Node"
            );
            Err(Obstacle::Awaits(Wait::Turn(other.into()), what))
        }
        None => Ok(()),
    }
}

fn has_a_known_impact(node: &LiveNode) -> Result<(), Obstacle> {
    if node.occupancy.is_whole {
        return Ok(());
    }
    Err(Obstacle::Refused(format!(
        "what a reboot of {} would hit is not known, since its pods or their budgets could not be read ({}). It takes \
         list on pods and poddisruptionbudgets in all namespaces",
        node.name(),
        node.occupancy.gaps.join("; ")
    )))
}

fn is_drained(node: &LiveNode, progress: &Progress) -> Result<(), Obstacle> {
    let (name, pods) = (node.name(), &node.occupancy);
    let is_empty = pods.pods.iter().all(|pod| matches!(pod.state, State::Stays | State::Stuck));
    // A kubelet that is silent can end no pod.
    if progress.skips_drain || is_empty || node.is_down() && node.lease_is_fresh == Some(false) {
        return Ok(());
    }
    if node.is_down() && node.lease_is_fresh.is_none() {
        return Err(Obstacle::Refused(format!(
            "the Lease of {name} cannot be read, so it is not known whether its pods can be drained. Grant get on \
             leases in kube-node-lease, or pass --skip-drain"
        )));
    }
    let evictable = Vec::from_iter(pods.in_state(State::Evictable).cloned());
    if let Some(pod) = evictable.iter().find(|pod| progress.has_evicted(pod)) {
        return Err(Obstacle::Refused(format!("{} is still there after its eviction; check the API server", pod.id)));
    }
    if !evictable.is_empty() {
        return Err(Obstacle::Undrained(evictable));
    }
    if pods.in_state(State::InGracePeriod).next().is_some() {
        let what = format!("the evicted pods of {name} to end; to reboot under them, pass --skip-drain");
        return Err(Obstacle::Awaits(Wait::Drain(name.into()), what));
    }
    let mut waits = pods.in_state(State::Overdue).map(|pod| Wait::Eviction(pod.id.uid.clone()));
    waits.find(|wait| !progress.expired.contains(wait)).map_or(Ok(()), |wait| Err(Obstacle::Lingers(wait)))
}
