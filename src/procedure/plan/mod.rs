//! What each pod and each node needs next, as a pure function of what is known.
//!
//! It keeps no position, so it resumes anywhere, and a step that someone did by hand is simply no longer needed.

mod node;
mod pod;

use std::collections::BTreeMap;

use super::action::{Action, Stage, Topic, Wait};
use super::progress::Progress;
use super::world::{LivePod, World};

#[derive(Clone, Debug)]
pub(super) enum Need {
    Act(Box<Action>),
    /// The stage that the wait holds up, and what it is for in words.
    Wait(Stage, Wait, String),
}

impl From<Action> for Need {
    fn from(action: Action) -> Self {
        Self::Act(action.into())
    }
}

impl Need {
    pub fn stage(&self) -> Stage {
        match self {
            Self::Act(action) => action.stage(),
            Self::Wait(stage, ..) => *stage,
        }
    }
}

#[derive(Clone, Copy)]
struct Plan<'a> {
    world: &'a World,
    progress: &'a Progress,
}

/// By node. Nodes are independent of each other, except where they share a job.
pub(super) fn needs(world: &World, progress: &Progress) -> BTreeMap<String, Vec<Need>> {
    let world = &without_latecomers(world);
    let plan = Plan { world, progress };
    let mut by_node: BTreeMap<&str, Vec<&LivePod>> = world.nodes.keys().map(|name| (&**name, Vec::new())).collect();
    world.pods.iter().for_each(|pod| by_node.entry(&pod.id.node).or_default().push(pod));
    by_node.into_iter().map(|(name, pods)| (name.into(), plan.on_node(name, &pods))).collect()
}

/// Noting a pod after a reboot would discard the proof for those noted before it, so it waits until they are gone.
fn without_latecomers(world: &World) -> World {
    let rebooted = Vec::from_iter(world.pods.iter().filter(|pod| world.has_rebooted(pod)).map(|pod| &pod.id.node));
    let is_late = |pod: &LivePod| !world.has_rebooted(pod) && rebooted.contains(&&pod.id.node);
    World { pods: world.pods.iter().filter(|pod| !is_late(pod)).cloned().collect(), ..world.clone() }
}

impl Plan<'_> {
    fn on_node(self, name: &str, pods: &[&LivePod]) -> Vec<Need> {
        if self.progress.is_halted(name) {
            return Vec::new();
        }
        if let Some(need) = self.first_on_node(name) {
            return vec![need];
        }
        let is_halted = |pod: &LivePod| self.progress.has_halted_pod(pod);
        let mut needs = Vec::from_iter(pods.iter().filter(|pod| !is_halted(pod)).filter_map(|pod| self.pod(pod)));
        let node_is_held = pods.iter().any(|pod| is_halted(pod) && self.world.needs_proof(pod));
        // A reboot hits every pod, so each must have had its earlier steps.
        if node_is_held || needs.iter().any(|need| need.stage() < Stage::AskIfOff) {
            needs.retain(|need| !matches!(need.stage(), Stage::AskIfOff | Stage::Reboot));
        }
        if needs.is_empty() && !node_is_held {
            needs.extend(self.without_pods(name));
        }
        needs
    }

    /// Waits for something without which `topic` cannot go on.
    fn require(self, topic: Topic, stage: Stage, wait: Wait, what: String) -> Need {
        if self.progress.expired.contains(&wait) {
            Action::Halt(topic, format!("timed out waiting for {what}")).into()
        } else {
            Need::Wait(stage, wait, what)
        }
    }

    fn give_time(self, stage: Stage, wait: Wait, what: &str) -> Option<Need> {
        (!self.progress.expired.contains(&wait)).then(|| Need::Wait(stage, wait, what.into()))
    }
}
