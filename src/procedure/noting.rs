//! What goes into a node's note, and when.

use super::health;
use super::note::{Note, VERSION};
use super::progress::Progress;
use super::proof::{Claim, is_same_machine, not_off};
use super::scope::Role;
use super::world::{LiveNode, World};

/// A note that covers no pod yet.
pub(super) fn blank(world: &World) -> Note {
    let (target, operator) = (world.scope.target.clone(), world.operator.clone());
    Note { version: VERSION, target, operator, started: format!("{:.0}", world.now), ..Note::default() }
}

/// The note with every pod of the scope that is on the node.
pub(super) fn covering(world: &World, node: &LiveNode) -> Note {
    let (scope, fresh) = (&world.scope, || blank(world));
    // A note that came from another machine says nothing about this one.
    let mut note =
        node.note.clone().filter(|note| is_same_machine(&note.machine, &node.identity)).unwrap_or_else(fresh);
    let newcomers =
        Vec::from_iter(world.pods_on(node.name()).map(|pod| pod.id.clone()).filter(|pod| !note.covers(pod)));
    let ghost = scope.ghosts.get(node.name()).filter(|_| note.ghost.is_none());
    if !newcomers.is_empty() || ghost.is_some() {
        // A reboot that is still to come ends them too. An earlier one says nothing about them.
        if node.boot_id.is_empty() || node.boot_id != note.boot_id {
            (note.boot_id, note.reboot_requested, note.ghost) = (node.boot_id.clone(), None, None);
        }
        (note.reboot_reference, note.off_reference) = (None, None);
        note.machine = node.identity.clone();
        note.ghost = note.ghost.or(ghost.cloned());
        note.pods.extend(newcomers);
    }
    for member in scope.members().into_iter().filter(|member| !member.id.node.is_empty()) {
        note.scope.entry(member.id.node.clone()).or_default().insert(member.id.uid.clone());
        note.neighbours.extend((member.role == Role::Neighbour).then(|| member.id.uid.clone()));
    }
    note.selection = note.selection.or(scope.selection.clone());
    note.attempt_uids
        .extend(world.pods_on(node.name()).map(|pod| pod.attempt_uid.clone()).filter(|uid| !uid.is_empty()));
    let unlisted = Vec::from_iter(scope.representatives.iter().filter(|pod| !note.selected.contains(pod)).cloned());
    note.selected.extend(unlisted);
    health::expect(&mut note, node, world.pods_on(node.name()));
    Note { version: VERSION, cordoned: node.cordon_is_ours(), ..note }
}

/// The node's own note with what this run has learnt, if that is anything.
pub(super) fn updated(world: &World, progress: &Progress, node: &LiveNode) -> Option<Note> {
    let before = world.own_note(node)?;
    let mut note = before.clone();
    for pod in &before.pods {
        let stopped = pod.attempt.as_ref().filter(|attempt| progress.has_quiesced(&pod.namespace, attempt));
        note.quiesced.extend(stopped.filter(|attempt| !note.quiesced.contains(attempt)).cloned());
    }
    let is_same = !note.pods.is_empty() && is_same_machine(&note.machine, &node.identity);
    if note.boot_id.is_empty() && note.reboot_requested.is_none() && is_same {
        note.boot_id.clone_from(&node.boot_id);
    }
    // A note of version 1 does not identify its machine, which is known for as long as the boot lasts.
    if !note.boot_id.is_empty() && note.boot_id == node.boot_id && note.machine.node_uid.is_empty() {
        note.machine = node.identity.clone();
    }
    let reference = |claim| progress.reference(claim, node.name()).cloned();
    note.reboot_reference = note.reboot_reference.or(reference(Claim::Rebooted).filter(|_| node.shows_a_reboot()));
    note.off_reference = reference(Claim::Off).filter(|_| not_off(world, node.name()).is_none()).or(note.off_reference);
    (note != *before).then_some(Note { version: VERSION, ..note })
}
