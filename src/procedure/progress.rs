//! What the operator has said, and what has happened in this run.
//!
//! All of it is lost when the run ends. What must outlive it goes in the note.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::action::{Action, Stage, Step, Topic, Wait};
use super::note::Identity;
use super::occupancy::Occupant;
use super::proof::Claim;
use super::world::{LivePod, World};

#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    /// Someone is there to answer questions.
    pub attended: bool,
    /// The most reboots that may be under way at once. `None` is no limit.
    pub parallel: Option<usize>,
    /// The operator does these two steps, and may have done them already.
    pub quiesces_by_hand: bool,
    pub reboots_by_hand: bool,
    pub skips_drain: bool,
    /// The operator has a check of their own.
    pub verifies: bool,
    /// The nodes on which it is running, and by node why it has failed.
    pub checks: HashSet<String>,
    pub failed_checks: HashMap<String, String>,
    /// By node, the failing health checks that the operator has seen and accepted.
    pub accepted: HashMap<String, Vec<String>>,
    /// The nodes that another controller was seen to be removing.
    pub leaving: HashSet<String>,
    /// What the flags approve: their steps, for what the plan showed.
    pub approved_in_advance: HashSet<(Step, Topic)>,
    /// What was approved at the terminal, in the words that were shown.
    approved: HashSet<String>,
    /// The operator's references, by node.
    pub references: BTreeMap<(Claim, String), String>,
    /// The machine on which each pod was first seen stuck, by UID.
    pub machines: BTreeMap<String, Identity>,
    /// The nodes whose provider's command has not ended.
    pub commands: HashSet<String>,
    pub expired: HashSet<Wait>,
    pub halted: BTreeMap<Topic, String>,
    /// The [facts](Occupant::facts) of the pods outside the recovery that the operator has been shown.
    shown: HashSet<String>,
    /// By UID.
    evicted: HashSet<String>,
    done: HashSet<(Stage, Topic)>,
    /// The attempts that this run has stopped, by namespace.
    quiesced: HashMap<String, HashSet<String>>,
}

impl Progress {
    pub fn note_machines(&mut self, world: &World) {
        let leaving = world.found_nodes().filter(|node| node.marks.iter().any(|mark| mark.removes_node));
        self.leaving.extend(leaving.map(|node| node.name().into()));
        for pod in world.pods.iter() {
            if let Some(node) = world.node(&pod.id.node) {
                self.machines.entry(pod.id.uid.clone()).or_insert_with(|| node.identity.clone());
            }
        }
    }

    /// Takes note of an action that succeeded, or of a question that was put.
    pub fn record(&mut self, action: &Action) {
        match action {
            Action::Halt(topic, reason) => self.halt(topic, reason),
            Action::Quiesce { job, attempts } => {
                self.quiesced.entry(job.namespace.clone()).or_default().extend(attempts.iter().cloned())
            }
            Action::Drain { pods, .. } => {
                self.evicted.extend(pods.iter().map(|pod| pod.id.uid.clone()));
                self.done.insert((Stage::Drain, action.topic()));
            }
            Action::Close { .. } => _ = self.done.insert((Stage::Uncordon, action.topic())),
            _ => _ = self.done.insert((action.stage(), action.topic())),
        }
        self.approved.remove(&action.to_string());
    }

    pub fn halt(&mut self, topic: &Topic, reason: &str) {
        let topic = topic.pod().map_or_else(|| topic.clone(), |pod| Topic::Pod(pod.clone()));
        self.halted.entry(topic).or_insert_with(|| reason.into());
    }

    pub fn is_halted(&self, node: &str) -> bool {
        self.halted.contains_key(&Topic::Node(node.into()))
    }

    pub fn has_halted_pod(&self, pod: &LivePod) -> bool {
        self.halted.contains_key(&Topic::Pod(pod.id.clone()))
    }

    /// No approval covers a pod or a budget that was not shown.
    pub fn is_approved(&self, step: Step, action: &Action) -> bool {
        let is_named =
            self.approved_in_advance.contains(&(step, action.topic())) || self.approved.contains(&action.to_string());
        is_named && self.unshown(action).next().is_none()
    }

    /// The pods that `action` would end, and that the operator has not seen as they are now.
    pub fn unshown<'a>(&'a self, action: &'a Action) -> impl Iterator<Item = &'a Occupant> {
        action.hits().iter().filter(move |pod| match action {
            // The API server holds an eviction to the budgets.
            Action::Drain { .. } => !self.shown.contains(&pod.id.uid),
            _ => !pod.facts().iter().all(|fact| self.shown.contains(fact)),
        })
    }

    pub fn show<'a>(&mut self, pods: impl IntoIterator<Item = &'a Occupant>) {
        self.shown.extend(pods.into_iter().flat_map(Occupant::facts));
    }

    /// The operator has been shown the action and its pods, and has agreed.
    pub fn approve(&mut self, action: &Action) {
        self.show(action.hits());
        self.approved.insert(action.to_string());
    }

    pub fn has_evicted(&self, pod: &Occupant) -> bool {
        self.evicted.contains(&pod.id.uid)
    }

    pub fn reference(&self, claim: Claim, node: &str) -> Option<&String> {
        self.references.get(&(claim, node.into()))
    }

    pub fn did_to_node(&self, stage: Stage, node: &str) -> bool {
        self.done.contains(&(stage, Topic::Node(node.into())))
    }

    pub fn did_to_pod(&self, stage: Stage, pod: &LivePod) -> bool {
        self.done.contains(&(stage, Topic::Pod(pod.id.clone())))
    }

    pub fn has_quiesced(&self, namespace: &str, attempt: &str) -> bool {
        self.quiesced.get(namespace).is_some_and(|attempts| attempts.contains(attempt))
    }
}
