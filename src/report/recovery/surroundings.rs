//! What is on a recovery's nodes besides its pods, and the rest of the control plane.

use std::collections::{BTreeMap, BTreeSet};

use super::seen::{Departure, Seen};
use super::witness::Witness;
use super::{all, get, ghosts, list, nodes};
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::diagnosis::facts::Lookup;
use crate::procedure::departed::Departed;
use crate::procedure::note::{Note, PodRef};
use crate::procedure::world::{LiveNode, World};
use crate::report::{Cluster, impact};
use crate::snapshot::Query;

/// With `thorough`, nothing is taken from an earlier snapshot.
pub(super) fn read(
    cluster: Cluster,
    witness: &Witness,
    world: &mut World,
    seen: &mut Seen,
    thorough: bool,
) -> anyhow::Result<()> {
    mark_unnoted(world, seen);
    let mut departed = departed(cluster, witness, world, seen)?;
    let may_reboot = |node: &&LiveNode| {
        let has_a_ghost =
            world.scope.ghosts.contains_key(node.name()) || node.note.as_ref().is_some_and(|note| note.ghost.is_some());
        let has_a_cause = has_a_ghost
            || departed.get(node.name()).is_some_and(|pods| !pods.is_empty())
            || world.pods_on(node.name()).any(|pod| world.needs_proof(pod) && !world.has_rebooted(pod));
        has_a_cause && !node.awaits_a_reboot()
    };
    let candidates = Vec::from_iter(world.found_nodes().filter(may_reboot));
    for node in &candidates {
        let known = seen.occupancy.get(node.name());
        let is_changing = known.is_none_or(|known| known.pods.iter().any(|pod| pod.state.is_terminating()));
        if is_changing || thorough {
            seen.occupancy.insert(node.name().into(), impact::occupancy(cluster, node.name(), &world.scope));
        }
    }
    if candidates.iter().any(|node| node.is_control_plane) && world.escalate {
        world.control_plane = control_plane(cluster, world)?;
    }
    for (name, node) in &mut world.nodes {
        if let Lookup::Found(node) = node {
            node.occupancy = seen.occupancy.get(name).cloned().unwrap_or_default();
            node.departed = departed.remove(name).unwrap_or_default();
            node.agent_answers = seen.answering.contains(name);
        }
    }
    Ok(())
}

/// Someone may force-delete such a pod before its cordon.
fn mark_unnoted(world: &World, seen: &mut Seen) {
    for (pod, node) in world.pods.iter().filter_map(|pod| Some((pod, world.node(&pod.id.node)?))) {
        let is_noted = node.note.as_ref().is_some_and(|note| note.covers(&pod.id) || has_proof(note, &pod.id.uid));
        let is_open = world.calls_for_node_steps(pod) && !is_noted && !node.is_virtual;
        seen.pods.entry(pod.id.uid.clone()).or_default().unnoted =
            is_open.then(|| (node.boot_id.clone(), pod.is_observable));
    }
}

fn control_plane(cluster: Cluster, world: &World) -> anyhow::Result<Vec<LiveNode>> {
    let labelled =
        |label| list::<model::Object>(cluster.snapshot, &Query::all(Resource::NODES, None).narrowed_by_labels(label));
    let listed = all(nodes::CONTROL_PLANE.map(labelled))?.concat();
    let names = BTreeSet::from_iter(listed.iter().map(|node| &node.metadata.name));
    let outside =
        all(names.into_iter().filter(|name| !world.nodes.contains_key(*name)).map(|name| nodes::live(cluster, name)))?;
    Ok(outside.iter().filter_map(Lookup::found).filter(|node| node.is_control_plane).cloned().collect())
}

/// By node: the noted pods that have left the API without proof, and the ghosts.
fn departed(
    cluster: Cluster,
    witness: &Witness,
    world: &World,
    seen: &mut Seen,
) -> anyhow::Result<BTreeMap<String, Vec<Departed>>> {
    let (blank, mut by_node) = (Note::default(), BTreeMap::<String, Vec<Departed>>::new());
    for node in
        world.found_nodes().filter(|node| !node.shows_a_reboot() || world.scope.ghosts.contains_key(node.name()))
    {
        let note = world.own_note(node).unwrap_or(&blank);
        let went_early = world.scope.members_on(node.name()).filter_map(|pod| {
            let (boot_id, is_observable) = seen.pods.get(&pod.uid)?.unnoted.as_ref()?;
            let is_open = world.pod(&pod.uid).is_none() && *boot_id == node.boot_id && !note.covers(pod);
            is_open.then_some((pod, *is_observable))
        });
        let of_pods = unproven(cluster, world, note)?.into_iter().map(|pod| (pod, false)).chain(went_early);
        let of_pods = of_pods.map(|(pod, is_observable)| Departed {
            uid: pod.uid.clone(),
            words: format!("{pod} (UID {}), which left the API without proof", pod.uid),
            is_observable,
            ..Departed::default()
        });
        let of_ghosts = note.ghost_uids().map(|uid| Departed {
            uid: uid.clone(),
            words: format!("the pod with UID {uid}, which has left the API"),
            ..Departed::default()
        });
        let pods = Vec::from_iter(of_pods.chain(of_ghosts));
        if !pods.is_empty() || note.ghost.is_some() || world.scope.ghosts.contains_key(node.name()) {
            by_node.insert(node.name().into(), pods);
        }
    }
    for ghost in ghosts::on(cluster, &by_node.keys().collect(), witness)? {
        let is_proven =
            world.node(&ghost.node).and_then(|node| node.note.as_ref()).is_some_and(|note| has_proof(note, &ghost.uid));
        let pods = by_node.entry(ghost.node).or_default();
        let known = pods.extract_if(.., |pod| pod.uid == ghost.uid).last();
        let is_observable = known.is_none_or(|pod| pod.is_observable);
        let (uid, words, needs_reboot) = (ghost.uid, ghost.words, ghost.needs_reboot);
        pods.extend((!is_proven).then(|| Departed { uid, words, needs_reboot, is_observable, ..Departed::default() }));
    }
    for (node, pod) in by_node.iter_mut().flat_map(|(node, pods)| pods.iter_mut().map(move |pod| (node, pod))) {
        seen.ask_agent(cluster, witness, node, &pod.uid, true);
        let known = &seen.pods[&pod.uid];
        pod.observation = known.observation.clone().unwrap_or_default();
        pod.ended_in_order = known.departure == Some(Departure::InOrder);
        pod.needs_reboot &= known.departure != Some(Departure::Unread);
        pod.needs_reboot |= pod.observation.has_a_process_now();
    }
    Ok(by_node)
}

fn has_proof(note: &Note, uid: &str) -> bool {
    note.cleared.contains(uid) || note.traces.get(uid).is_some_and(|trace| trace.ended)
}

fn unproven<'a>(cluster: Cluster, world: &World, note: &'a Note) -> anyhow::Result<Vec<&'a PodRef>> {
    let open = note.pods.iter().filter(|pod| world.pod(&pod.uid).is_none() && !has_proof(note, &pod.uid));
    // A note can have the pods of another recovery too.
    let is_gone = |pod: &PodRef| {
        if world.scope.covers(&pod.uid) {
            return Ok(true);
        }
        let namesake = get::<model::Object>(cluster.snapshot, Resource::PODS, &pod.namespace, &pod.name)?;
        anyhow::Ok(namesake.found().is_none_or(|other| other.metadata.uid != pod.uid))
    };
    Ok(all(open.map(|pod| Ok(is_gone(pod)?.then_some(pod))))?.into_iter().flatten().collect())
}
