//! The plan for many nodes, with what is alike said once.

use std::collections::{BTreeMap, BTreeSet};

use crate::procedure::action::{Stage, Topic};
use crate::procedure::forecast::Planned;
use crate::procedure::occupancy::State;
use crate::procedure::scope::{Member, Role};
use crate::procedure::world::World;
use crate::text::counted;

/// The names under each description.
pub(super) fn grouped(
    named: impl IntoIterator<Item = (String, String)>,
) -> impl Iterator<Item = (String, Vec<String>)> {
    let mut groups = BTreeMap::<String, Vec<String>>::new();
    named.into_iter().for_each(|(description, name)| groups.entry(description).or_default().push(name));
    groups.into_iter()
}

pub(super) fn so_far(world: &World) -> Vec<String> {
    let states = world.found_nodes().filter_map(|node| {
        let note = node.note.as_ref()?;
        let state = match (node.shows_a_reboot(), node.awaits_a_reboot()) {
            (true, _) => "rebooted",
            (_, true) => "reboot requested",
            _ => "cordoned",
        };
        Some((format!("{} began at {}; {state}", note.operator, note.started), node.name().into()))
    });
    grouped(states).map(|(state, nodes)| format!("{state}: {}", nodes.join(", "))).collect()
}

pub(super) fn pods(world: &World) -> Vec<String> {
    let describe = |Member { id, role }: &Member| {
        let state = world.pod(&id.uid).map_or("gone".into(), |pod| {
            let runs = if pod.may_be_running { "may be running" } else { "ended" };
            let gpus = (pod.incident.gpus > 0).then(|| format!(", {} each", counted(pod.incident.gpus, "GPU")));
            let volumes = if pod.volumes.is_empty() { "" } else { ", with volumes that a replacement could attach" };
            format!("{}, {runs}{}{volumes}", pod.incident.cause, gpus.unwrap_or_default())
        });
        let beside = if *role == Role::Neighbour { "only sharing a node, " } else { "" };
        (format!("{beside}{state}"), if id.node.is_empty() { id.to_string() } else { format!("{id} on {}", id.node) })
    };
    let pods = grouped(world.scope.members().into_iter().map(describe));
    let ghosts = world.scope.ghosts.iter().map(|(node, ghost)| format!("On {node}: {ghost}."));
    pods.map(|(state, pods)| format!("{state}: {}", pods.join(", "))).chain(ghosts).collect()
}

/// A DaemonSet has the same pod on every node, so those are counted and not named.
pub(super) fn hits(forecast: &[Planned]) -> Vec<String> {
    let pods = BTreeMap::from_iter(forecast.iter().flat_map(|one| &one.hits).map(|pod| (&pod.id, pod)));
    let (daemons, others): (Vec<_>, Vec<_>) = pods.into_values().partition(|pod| pod.state == State::Stays);
    let facts = |words: &str| words.split_once(": ").map_or(words, |(_, facts)| facts).to_owned();
    let others = grouped(others.iter().map(|pod| (facts(&pod.words), format!("{} on {}", pod.id, pod.id.node))));
    let daemons = grouped(daemons.iter().map(|pod| (facts(&pod.words), String::new())));
    let mut lines = Vec::from_iter(others.map(|(facts, pods)| format!("{}: {facts}", pods.join(", "))));
    lines.extend(daemons.map(|(facts, pods)| format!("{} of {facts}", counted(pods.len(), "pod"))));
    if lines.is_empty() && forecast.iter().any(|one| one.stage == Stage::Reboot) {
        lines.push("None.".into());
    }
    lines
}

/// A count in place of the names, if the step is for every node or every pod.
pub(super) fn all_of(world: &World, batch: &[Planned]) -> Option<String> {
    let pods = BTreeSet::from_iter(batch.iter().filter_map(|one| one.topic.pod()));
    let finalizers = BTreeSet::from_iter(batch.iter().filter_map(|one| match &one.topic {
        Topic::Finalizer(_, name) => Some(&**name),
        _ => None,
    }));
    match batch[0].topic {
        Topic::Node(_) if batch.len() == world.nodes.len() => Some(counted(batch.len(), "node")),
        Topic::Pod(_) if pods.len() == world.pods.len() => Some(counted(pods.len(), "pod")),
        Topic::Finalizer(..) if finalizers.len() == 1 || pods.len() == world.pods.len() => {
            let which = match pods.len() == world.pods.len() {
                true => counted(pods.len(), "pod"),
                false => Vec::from_iter(pods.iter().map(ToString::to_string)).join(", "),
            };
            Some(format!("{} of {which}", Vec::from_iter(finalizers).join(", ")))
        }
        _ => None,
    }
}
