//! What goes into a node's note, and when.

use std::collections::BTreeSet;

use serde::Serialize;

use super::action::Stage;
use super::health;
use super::history::{Incident, Proof, Recovery};
use super::note::{Note, PodRef, Trace, VERSION};
use super::progress::Progress;
use super::proof::{Claim, is_same_machine, not_off};
use super::scope::{Member, Role, Scope};
use super::world::{LiveNode, World};
use crate::text::bounded;

/// The most pods of other nodes that a note lists.
const MAX_OTHERS: usize = 64;
/// Any tenant can write the events that tell of them.
const MAX_GHOSTS: usize = 16;
/// The other pods are listed only while the note stays below this. The rest of 16 KiB is for the steps that it will record.
const MAX_BYTES_WITH_OTHERS: usize = 10 << 10;

/// A note that covers no pod yet.
pub(super) fn blank(world: &World) -> Note {
    Note {
        version: VERSION,
        id: world.scope.id.clone(),
        target: world.scope.target.clone(),
        operator: bounded(&world.operator),
        started: format!("{:.0}", world.now),
        ..Note::default()
    }
}

/// The note with every pod of the scope that is on the node.
pub(super) fn covering(world: &World, node: &LiveNode) -> Note {
    let (scope, fresh) = (&world.scope, || blank(world));
    // A note that came from another machine says nothing about this one.
    let mut note =
        node.note.clone().filter(|note| is_same_machine(&note.machine, &node.identity)).unwrap_or_else(fresh);
    let has_left = |pod: &&PodRef| node.departed.iter().any(|gone| gone.uid == pod.uid);
    let live = world.pods_on(node.name()).map(|pod| &pod.id);
    let departed = scope.members_on(node.name()).filter(has_left);
    let newcomers = Vec::from_iter(live.chain(departed).filter(|pod| !note.covers(pod)).cloned());
    let ghost = scope.ghosts.get(node.name()).filter(|_| note.ghost.is_none());
    if !newcomers.is_empty() || ghost.is_some() {
        // A reboot that is still to come ends them too. An earlier one says nothing about them.
        if node.boot_id.is_empty() || node.boot_id != note.boot_id {
            if !note.boot_id.is_empty() && !node.boot_id.is_empty() {
                let ended = |pod: &PodRef| (pod.uid.clone(), Trace { ended: true, ..Trace::default() });
                note.traces = note.pods.iter().map(ended).collect();
            }
            (note.boot_id, note.reboot_requested, note.ghost) = (node.boot_id.clone(), None, None);
        }
        (note.reboot_reference, note.off_reference) = (None, None);
        note.machine = node.identity.clone();
        note.ghost = note.ghost.or(ghost.cloned());
        newcomers.iter().filter_map(|pod| world.pod(&pod.uid)).for_each(|pod| note.incident.add(&pod.incident));
        note.incident.add(&Incident { cause: "ghost".into(), ..Incident::default() });
        note.pods.extend(newcomers);
    }
    trace(&mut note, world, node);
    note.selection = note.selection.or(scope.selection.clone());
    let attempt_uids = world.pods_on(node.name()).map(|pod| pod.attempt_uid.clone());
    note.attempt_uids.extend(attempt_uids.filter(|uid| !uid.is_empty()));
    note.taken_over.extend(taken_over(world, node));
    health::expect(&mut note, node, world.pods_on(node.name()));
    list_members(&mut note, scope, node.name());
    Note { cordoned: node.cordon_is_ours(), ..note }
}

pub(super) fn taken_over(world: &World, node: &LiveNode) -> impl Iterator<Item = String> {
    let is_before_our_reboot = node.reboot_requested().is_none();
    node.marks
        .iter()
        .filter(move |mark| world.takes_over(node, mark) && is_before_our_reboot)
        .map(|one| one.mark.clone())
}

/// Keeps what is known now of each pod, for when it has left the API.
fn trace(note: &mut Note, world: &World, node: &LiveNode) {
    if node.boot_id != note.boot_id || !is_same_machine(&note.machine, &node.identity) {
        return;
    }
    for pod in note.pods.iter().filter_map(|pod| world.pod(&pod.uid)) {
        let (ended, seen) = (!world.needs_proof(pod), world.process_seen(pod).is_some());
        note.traces.insert(pod.id.uid.clone(), Trace { ended, seen, observable: pod.is_observable });
    }
    for pod in &node.departed {
        let is_a_ghost = note.pods.iter().all(|noted| noted.uid != pod.uid);
        if is_a_ghost && note.traces.len() >= note.pods.len() + MAX_GHOSTS && !note.traces.contains_key(&pod.uid) {
            continue;
        }
        let trace = Trace { observable: pod.is_observable, ..Trace::default() };
        let trace = note.traces.entry(pod.uid.clone()).or_insert(trace);
        trace.ended |= pod.ended_in_order;
        trace.seen = pod.observation.process(Some(&node.boot_id)).is_some();
    }
}

/// Lists the node's own members, and as many as fit of those on the next nodes.
///
/// Nodes are cordoned in that order, so a run that is interrupted has listed the pods that were to come next. Once
/// each node has its note, every pod is also in the notes of the nodes before its own.
fn list_members(note: &mut Note, scope: &Scope, node: &str) {
    note.size = note.size.max(scope.bound_members());
    let mut members = scope.members_from(node).peekable();
    while let Some(member) = members.next_if(|member| member.id.node == node) {
        list(note, scope, member);
    }
    let mut bytes = json_bytes(note);
    for member in members.take(MAX_OTHERS) {
        let selected = scope.representative_of(&member.id).filter(|pod| !note.selected.contains(pod));
        let as_neighbour = (member.role == Role::Neighbour).then_some(&member.id.uid);
        bytes += json_bytes(&(&member.id.node, &member.id.uid, as_neighbour, selected));
        if bytes > MAX_BYTES_WITH_OTHERS {
            break;
        }
        list(note, scope, member);
    }
}

fn list(note: &mut Note, scope: &Scope, Member { id, role }: &Member) {
    if !note.covers(id) {
        note.others.entry(id.node.clone()).or_default().insert(id.uid.clone());
    }
    if *role == Role::Neighbour {
        note.neighbours.insert(id.uid.clone());
    }
    if let Some(pod) = scope.representative_of(id).filter(|pod| !note.selected.contains(pod)) {
        note.selected.push(pod.clone());
    }
}

fn json_bytes(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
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
    let reference = |claim| progress.reference(claim, node.name()).map(|text| bounded(text));
    note.reboot_reference = note.reboot_reference.or(reference(Claim::Rebooted).filter(|_| node.shows_a_reboot()));
    note.off_reference = reference(Claim::Off).filter(|_| not_off(world, node.name()).is_none()).or(note.off_reference);
    note.taken_over.extend(taken_over(world, node));
    note.check_failed = progress.failed_checks.contains_key(node.name())
        || note.check_failed && !progress.did_to_node(Stage::Verify, node.name());
    trace(&mut note, world, node);
    (note != *before).then_some(note)
}

/// The entry for the history of a node whose recovery ends now.
pub(super) fn finished(note: &Note, world: &World, progress: &Progress, node: &LiveNode) -> Recovery {
    let noted = note.pods.iter().map(|pod| &pod.uid).filter(|uid| world.pod(uid).is_none());
    let departed = node.departed.iter().map(|pod| &pod.uid);
    let cleared = BTreeSet::from_iter(noted.chain(&note.cleared).chain(note.ghost_uids()).chain(departed));
    let proof = match (progress.reference(Claim::Inspected, node.name()), &note.proof) {
        _ if !is_same_machine(&note.machine, &node.identity) => Proof::new("replaced", None),
        (_, Some(proof)) => proof.clone(),
        _ if node.shows_a_reboot() => Proof::new("rebooted", note.reboot_reference.as_ref()),
        (Some(reference), _) => Proof::new("inspected", Some(reference)),
        _ if cleared.is_empty() => Proof::new("none", None),
        _ if cleared.iter().all(|uid| note.traces.get(*uid).is_some_and(|trace| trace.ended)) => {
            Proof::new("ended", None)
        }
        _ => Proof::new("observed", None),
    };
    Recovery {
        started: note.started.clone(),
        finished: world.now.round(jiff::Unit::Second).unwrap_or(world.now),
        operator: note.operator.clone(),
        incident: note.incident_at(world.now),
        // Another machine's word says nothing of the pods of the first.
        cleared: cleared.into_iter().filter(|_| proof.kind != "replaced").cloned().collect(),
        proof,
    }
}
