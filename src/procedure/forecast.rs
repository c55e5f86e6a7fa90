//! Plays the procedure ahead, on the assumption that no pod goes by itself and that every step works.

use std::collections::{BTreeSet, HashSet};

use super::action::{Action, Stage, Topic, Wait};
use super::agenda::{self, Move};
use super::note::PodRef;
use super::occupancy::{Occupant, State};
use super::progress::Progress;
use super::proof::Basis;
use super::scope::Role;
use super::world::{LiveNode, LivePod, World};
use crate::diagnosis::facts::{Lookup, Ready};
use crate::diagnosis::route::Route;

const TO_COME: &str = "still to come";

/// An action that is to come. It holds no clearance, so it cannot be carried out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Planned {
    pub stage: Stage,
    pub topic: Topic,
    pub text: String,
    /// What a removal will rest on.
    pub basis: Option<Basis>,
    /// The pods outside the recovery that it ends.
    pub hits: Vec<Occupant>,
}

impl From<&Action> for Planned {
    fn from(action: &Action) -> Self {
        Self {
            stage: action.stage(),
            topic: action.topic(),
            text: action.to_string(),
            basis: action.clearance().map(|clearance| clearance.basis().clone()),
            hits: action.hits().into(),
        }
    }
}

/// By stage, without the upkeep of the notes. A run takes no step that is not here, and fewer if pods go sooner.
pub(crate) fn of(world: &World, progress: &Progress) -> Result<Vec<Planned>, String> {
    let mut progress = progress.clone();
    (progress.attended, progress.parallel) = (false, None);
    let (mut projection, mut planned) = (Projection { world: world.clone(), progress }, Vec::new());
    loop {
        match agenda::next(&projection.world, &projection.progress) {
            Move::Finish => break,
            Move::Stop(reason) => return Err(reason),
            Move::Wait(waits) => projection.outlast_all(waits.into_keys().collect()),
            Move::Ask(_, actions) => actions.iter().for_each(|action| projection.progress.approve(action)),
            Move::Take(actions) => {
                projection.assume_all(&actions);
                planned.extend(actions.iter().map(Planned::from));
            }
        }
    }
    planned.retain(|one| one.stage != Stage::SaveNote);
    planned.sort_by_key(|one| one.stage);
    Ok(planned)
}

/// The nodes that the forecast cordons, reboots or takes proof about.
pub(crate) fn nodes(forecast: &[Planned]) -> BTreeSet<&str> {
    let on_a_node = |one: &&Planned| match one.stage {
        Stage::Cordon | Stage::Drain | Stage::Reboot | Stage::LiftTaint | Stage::Uncordon => true,
        _ => one.basis.as_ref().is_some_and(|basis| *basis != Basis::NoneNeeded),
    };
    forecast.iter().filter(on_a_node).filter_map(|one| one.topic.node()).collect()
}

/// Every pod that it ends or removes, whether of the recovery or not.
pub(crate) fn lost_pods(forecast: &[Planned]) -> impl Iterator<Item = &PodRef> {
    forecast
        .iter()
        .filter(|one| one.stage.is_final())
        .flat_map(|one| one.hits.iter().map(|pod| &pod.id).chain(one.topic.pod()))
}

/// The pods that it takes no step for, each with the reason.
pub(crate) fn left_out<'a>(world: &'a World, forecast: &[Planned]) -> Vec<(&'a LivePod, String)> {
    let has_a_step: BTreeSet<&PodRef> = forecast.iter().filter_map(|one| one.topic.pod()).collect();
    let reason = |pod: &LivePod| match pod.route {
        _ if has_a_step.contains(&pod.id) || world.calls_for_node_steps(pod) => None,
        _ if let Some(repair) = &pod.repair => Some(format!("{} needs a repair first. {repair}", pod.id)),
        Route::Elsewhere(cause) => {
            let (meaning, step) = (cause.meaning(), cause.next_step());
            Some(format!("{} needs neither a reboot nor a force delete. {meaning} {step}", pod.id))
        }
        Route::Doubt | Route::Object if pod.role != Role::Neighbour => None,
        _ if let Some(why) = world.missing_report(pod) => {
            Some(format!("{} may need no reboot, which only the agent can tell ({why}). Let it answer.", pod.id))
        }
        _ => Some(format!("{} only shares a node with the selected pods, which need no reboot of it.", pod.id)),
    };
    world.pods.iter().filter_map(|pod| Some((pod, reason(pod)?))).collect()
}

/// The cluster as it will be.
struct Projection {
    world: World,
    progress: Progress,
}

impl Projection {
    fn change_node(&mut self, name: &str, change: impl FnOnce(&mut LiveNode)) {
        if let Some(Lookup::Found(node)) = self.world.nodes.get_mut(name) {
            change(node);
        }
    }

    /// After a removal, the API server lets go of a pod that neither lock holds.
    fn assume_all(&mut self, actions: &[Action]) {
        actions.iter().for_each(|action| self.assume(action));
        let removed: HashSet<&String> =
            actions.iter().filter_map(Action::clearance).map(|clearance| &clearance.pod().id.uid).collect();
        if !removed.is_empty() {
            let stays = |pod: &LivePod| !removed.contains(&pod.id.uid) || pod.node_lock || !pod.finalizers.is_empty();
            self.world.pods.edit(|pods| pods.retain(stays));
        }
    }

    fn assume(&mut self, action: &Action) {
        match action {
            Action::SaveNote { node, note } => self.change_node(node.name(), |node| node.note = Some(note.clone())),
            Action::Cordon { node, note } | Action::Hold { node, note } => self.change_node(node.name(), |node| {
                node.cordon_written_by_us |= !node.cordoned;
                (node.cordoned, node.is_tainted, node.note) = (true, true, Some(note.clone()));
            }),
            Action::LiftTaint(node) => self.change_node(node.name(), |node| node.is_tainted = false),
            Action::Drain { node, .. } => {
                self.change_node(node, |node| node.occupancy.pods.retain(|pod| pod.state != State::Evictable))
            }
            Action::Reboot(permit) => {
                let node = permit.node();
                self.change_node(node.name(), |node| {
                    (node.is_tainted, node.note) = (true, Some(permit.note().clone()))
                });
                // What the operator can see after the reboot is not known yet.
                self.world.pods.update_on(node.name(), |pod| {
                    pod.reads_running &= !node.boot_id.is_empty();
                    pod.observation = Default::default();
                });
            }
            Action::AskForProof { claim, node } => {
                self.progress.references.insert((*claim, node.clone()), TO_COME.into());
            }
            Action::ForceDelete(clearance) => {
                self.world.pods.update(&clearance.pod().id.uid, |pod| pod.node_lock = false)
            }
            Action::RemoveFinalizer(clearance, name) => {
                self.world.pods.update(&clearance.pod().id.uid, |pod| _ = pod.finalizers.remove(pod.index_of(name)))
            }
            Action::Close { node, .. } => self.change_node(node.name(), |node| {
                (node.cordoned, node.is_tainted, node.note) = (node.cordoned && !node.cordon_is_ours(), false, None)
            }),
            Action::Halt(..)
            | Action::Quiesce { .. }
            | Action::Delete(_)
            | Action::AskIfOff { .. }
            | Action::Probe(_)
            | Action::Verify(_) => {}
        }
        self.progress.record(action);
    }

    fn outlast_all(&mut self, waits: BTreeSet<Wait>) {
        self.world.pods.edit(|pods| {
            for pod in pods.iter_mut().filter(|pod| pod.namespace_missing) {
                pod.namespace_missing = !waits.contains(&Wait::Namespace(pod.id.namespace.clone()));
            }
        });
        // A node gets its turn when the others' waits end. If there are none, it never does.
        let may_come = waits.iter().any(|wait| !matches!(wait, Wait::Turn(_) | Wait::Cordons(_)));
        waits
            .into_iter()
            .filter(|wait| !may_come || !matches!(wait, Wait::Turn(_)))
            .for_each(|wait| self.outlast(wait));
    }

    fn outlast(&mut self, wait: Wait) {
        match &wait {
            Wait::Command(name) => _ = self.progress.commands.remove(name),
            Wait::Boot(name) => {
                self.change_node(name, |node| (node.boot_id, node.ready) = (TO_COME.into(), Some(Ready::True)));
                self.world.pods.update_on(name, |pod| pod.observation = Default::default());
            }
            // It may outlast its grace period, so it stays among those that the reboot hits.
            Wait::Drain(name) => self.change_node(name, |node| {
                let leaving = node.occupancy.pods.iter_mut().filter(|pod| pod.state == State::InGracePeriod);
                leaving.for_each(|pod| pod.state = State::Overdue)
            }),
            Wait::Health(name) => self.change_node(name, |node| {
                let open = Vec::from_iter(node.open_marks().cloned());
                node.marks.retain(|mark| !open.contains(mark));
                (node.unhealthy, node.leftovers) = Default::default();
            }),
            Wait::Removal(name) => _ = self.world.nodes.insert(name.clone(), Lookup::Missing),
            Wait::SecondReport(uid) => {
                self.world.pods.update(uid, |pod| pod.observation = pod.observation.clone().confirmed())
            }
            // It ends when the others' waits do.
            Wait::Cordons(_) => return,
            Wait::Namespace(_)
            | Wait::Turn(_)
            | Wait::Cleanup(_)
            | Wait::Eviction(_)
            | Wait::Deletion(_)
            | Wait::Controllers(_)
            | Wait::Stragglers(..) => {}
        }
        self.progress.expired.insert(wait);
    }
}
