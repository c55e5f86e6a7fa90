//! Turns the needs of all pods and nodes into the one next move: a step over a list, a question, or a wait.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use super::action::{Action, Stage, Step, Topic, Wait};
use super::noting;
use super::plan::{Need, needs};
use super::progress::Progress;
use super::proof::Claim;
use super::world::{LiveNode, World};
use crate::diagnosis::route::Route;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    /// All are of one stage, and each is approved or needs no approval.
    Take(Vec<Action>),
    /// Seek approval for these, and read the cluster again before using it.
    Ask(Step, Vec<Action>),
    /// Each with what it is for, in words. They overlap.
    Wait(BTreeMap<Wait, String>),
    /// Nothing can safely go on.
    Stop(String),
    Finish,
}

pub(crate) fn next(world: &World, progress: &Progress) -> Move {
    // An unread pod could belong to any job and need any node, so the others wait for it too.
    if let Some((pod, Route::Unread(what))) =
        world.pods.iter().map(|pod| (pod, pod.route)).find(|(_, route)| matches!(route, Route::Unread(_)))
    {
        return Move::Stop(format!("{} cannot be judged, since {what} could not be read", pod.id));
    }
    let mut batches: BTreeMap<Stage, BTreeMap<Topic, Rc<Action>>> = BTreeMap::new();
    let (mut waits, mut earliest_held) = (BTreeMap::new(), None::<Stage>);
    let needs = needs(world, progress);
    let free_reboots = free_reboots(world, progress, &needs);
    for need in needs.into_values().flatten() {
        match need {
            Need::Act(action) => _ = batches.entry(action.stage()).or_default().insert(action.topic(), action),
            Need::Wait(stage, wait, what) => {
                earliest_held = Some(earliest_held.map_or(stage, |other| other.min(stage)));
                waits.insert(wait, what);
            }
        }
    }
    for (stage, batch) in batches {
        let is_question = matches!(stage, Stage::AskIfOff | Stage::AskForProof(_));
        let needs_no_answer =
            |action: &Action| stage.step().map_or(!is_question, |step| progress.is_approved(step, action));
        let actions = batch.into_values().map(Rc::unwrap_or_clone);
        let (mut ready, open): (Vec<Action>, Vec<Action>) = actions.partition(needs_no_answer);
        if matches!(stage, Stage::Drain | Stage::Reboot) {
            keep_the_control_plane_apart(world, &mut ready);
        }
        if stage == Stage::Reboot {
            ready.truncate(free_reboots);
        }
        if !ready.is_empty() {
            return Move::Take(records_of_proof(world, &ready).unwrap_or(ready));
        }
        let stragglers = Wait::Stragglers(stage, open.len());
        let more_may_join = progress.attended && earliest_held.is_some_and(|held| held <= stage);
        match stage.step() {
            _ if open.is_empty() => {}
            _ if more_may_join && !progress.expired.contains(&stragglers) => {
                waits.insert(stragglers, "the others, to ask about all at once".into());
            }
            Some(step) => return Move::Ask(step, with_later_finalizers(open)),
            None => return Move::Take(open),
        }
    }
    if waits.is_empty() { Move::Finish } else { Move::Wait(waits) }
}

/// Where each node stands, in a word.
pub(crate) fn states(world: &World, progress: &Progress) -> BTreeMap<String, &'static str> {
    let all = needs(world, progress);
    let halted: HashSet<&str> = progress.halted.keys().filter_map(Topic::node).collect();
    let state = |name: &String| match all.get(name).into_iter().flatten().map(Need::stage).min() {
        None if halted.contains(&**name) => "stopped",
        None if world.pods_on(name).next().is_some() => "left out",
        None => "done",
        Some(Stage::Halt) => "stopped",
        Some(Stage::SaveNote) => "noting",
        Some(Stage::LiftTaint | Stage::Verify) => "checks",
        Some(Stage::AskForProof(_)) if world.node(name).is_some_and(|node| node.awaits_a_reboot()) => "rebooting",
        Some(stage) => stage.step().map_or("proof", Into::into),
    };
    world.nodes.keys().map(|name| (name.clone(), state(name))).collect()
}

/// The other nodes come first. A permit sees only the reboots that are under way, and not those of the same move.
fn keep_the_control_plane_apart(world: &World, actions: &mut Vec<Action>) {
    let is_control_plane = |action: &Action| {
        action.topic().node().and_then(|name| world.node(name)).is_some_and(|node| node.is_control_plane)
    };
    if actions.iter().all(is_control_plane) {
        actions.truncate(1);
    } else {
        actions.retain(|action| !is_control_plane(action));
    }
}

/// A node that has timed out or is off does not hold up the rest.
fn free_reboots(world: &World, progress: &Progress, needs: &BTreeMap<String, Vec<Need>>) -> usize {
    let is_rebooting = |name: &str| {
        let is_due = world.node(name).is_some_and(LiveNode::awaits_a_reboot);
        progress.commands.contains(name) || is_due && progress.reference(Claim::Off, name).is_none()
    };
    let under_way = needs.iter().filter(|(name, needs)| !needs.is_empty() && is_rebooting(name)).count();
    progress.parallel.map_or(usize::MAX, |limit| limit.saturating_sub(under_way))
}

/// The notes that must say first which of these removals rest on proof, so that the exporter takes them as confirmed.
fn records_of_proof(world: &World, removals: &[Action]) -> Option<Vec<Action>> {
    let mut notes = BTreeMap::new();
    for clearance in removals.iter().filter_map(Action::clearance) {
        let pod = clearance.pod();
        let Some((node, proof)) = world.node(&pod.id.node).zip(clearance.basis().as_proof()) else { continue };
        if node.note.as_ref().is_none_or(|note| !note.cleared.contains(&pod.id.uid)) {
            let note = || (node, node.note.clone().unwrap_or_else(|| noting::blank(world)));
            let (_, note) = notes.entry(&pod.id.node).or_insert_with(note);
            if !note.covers(&pod.id) {
                note.incident.add(&pod.incident);
            }
            note.cleared.insert(pod.id.uid.clone());
            note.proof = Some(proof);
        }
    }
    let save = |(node, note): (&LiveNode, _)| Action::SaveNote { node: node.clone(), note };
    (!notes.is_empty()).then(|| notes.into_values().map(save).collect())
}

/// Finalizers go one at a time, but one question covers them all.
fn with_later_finalizers(actions: Vec<Action>) -> Vec<Action> {
    let expand = |action: Action| match action {
        Action::RemoveFinalizer(clearance, _) => {
            let names = clearance.pod().removable_finalizers();
            names.map(|name| Action::RemoveFinalizer(clearance.clone(), name.clone())).collect()
        }
        other => vec![other],
    };
    actions.into_iter().flat_map(expand).collect()
}
