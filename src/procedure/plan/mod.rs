//! What each pod and each node needs next, as a pure function of what is known.
//!
//! It keeps no position, so it resumes anywhere, and a step that someone did by hand is simply no longer needed.

mod closing;
mod node;
mod pod;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::action::{Action, Stage, Topic, Wait};
use super::progress::Progress;
use super::world::{Job, LivePod, World};

#[derive(Clone, Debug)]
pub(super) enum Need {
    /// The pods of a node or of a job share one.
    Act(Rc<Action>),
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
    /// By the UID of each of its stuck pods: the job, and its need once that is worked out.
    jobs: &'a HashMap<&'a str, (&'a Job, &'a OnceCell<Need>)>,
    /// The node's cordon and its reboot, once those are worked out.
    cordon: &'a OnceCell<Option<Need>>,
    reboot: &'a OnceCell<Need>,
}

/// By node. Nodes are independent of each other, except where they share a job.
pub(super) fn needs(world: &World, progress: &Progress) -> BTreeMap<String, Vec<Need>> {
    let world = &*without_latecomers(world);
    let job_needs = vec![OnceCell::new(); world.jobs.len()];
    let mut jobs = HashMap::new();
    for (job, need) in world.jobs.iter().zip(&job_needs) {
        jobs.extend(job.stuck.iter().map(|uid| (&**uid, (job, need))));
    }
    let names: BTreeSet<&String> = world.nodes.keys().chain(world.pods.iter().map(|pod| &pod.id.node)).collect();
    let of_node = |name: &String| {
        let plan = Plan { world, progress, jobs: &jobs, cordon: &OnceCell::new(), reboot: &OnceCell::new() };
        (name.clone(), plan.on_node(name, &Vec::from_iter(world.pods_on(name))))
    };
    names.into_iter().map(of_node).collect()
}

/// Noting a pod after a reboot would discard the proof for those noted before it, so it waits until they are gone.
fn without_latecomers(world: &World) -> Cow<'_, World> {
    let rebooted: HashSet<&String> =
        world.pods.iter().filter(|pod| world.has_rebooted(pod)).map(|pod| &pod.id.node).collect();
    let is_late = |pod: &LivePod| rebooted.contains(&pod.id.node) && !world.has_rebooted(pod);
    let mut timely = Cow::Borrowed(world);
    if world.pods.iter().any(is_late) {
        timely.to_mut().pods.edit(|pods| pods.retain(|pod| !is_late(pod)));
    }
    timely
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
            needs.retain(|need| !matches!(need.stage(), Stage::AskIfOff | Stage::Drain | Stage::Reboot));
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
