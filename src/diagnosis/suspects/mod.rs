//! Which component to look at. A cause says where the pod waits; a suspect says for whom.

pub(crate) mod clues;
mod control_plane;
mod kill_error;
mod node;
mod resources;
mod teardown;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use serde::Serialize;
use strum::Display;

use super::cause::{Cause, node_cause};
use super::facts::{Evidence, Pod};
use super::liveness::{Liveness, liveness};
use clues::{Clues, PodEvent};
pub(crate) use kill_error::in_plain_words;
pub(crate) use teardown::kill_error_words;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub(crate) enum Component {
    ImagePull,
    Volume,
    DeviceClaim,
    NetworkPlugin,
    SandboxRuntime,
    SecurityProfile,
    PrestopHook,
    NodeProblem,
    NodeDeletion,
    VirtualNode,
    AdmissionWebhook,
    GracePeriod,
}

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Suspect {
    pub id: Component,
    pub evidence: String,
    pub advice: String,
    /// The arguments of kubectl commands that only read, for the pod's namespace.
    #[serde(skip)]
    pub look: Vec<Vec<String>>,
    #[serde(skip)]
    strength: Strength,
}

/// What a suspect rests on, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    /// It fits, and so do ordinary causes.
    Possible,
    /// The pod's spec, in a state where such a component is often at fault.
    Spec,
    /// An object reports the fault now.
    State,
    /// An event, with its second: the later one is what the kubelet got to last.
    Event(i64),
    /// The error of the very tear-down that the pod waits for.
    KillError,
}

impl Suspect {
    fn new(id: Component, strength: Strength, evidence: String, advice: impl Into<String>) -> Self {
        Self { id, evidence, advice: advice.into(), look: Vec::new(), strength }
    }

    /// Whether the kubelet can be expected to finish once its advice is followed, so that a reboot is an escalation.
    pub fn has_a_repair(&self) -> bool {
        use Component::*;
        match self.id {
            ImagePull | Volume | DeviceClaim | NetworkPlugin | SecurityProfile | AdmissionWebhook | GracePeriod => true,
            SandboxRuntime => self.advice.starts_with(teardown::RESTART),
            PrestopHook | NodeProblem | NodeDeletion | VirtualNode => false,
        }
    }

    pub fn is_on_the_node(&self) -> bool {
        !matches!(self.id, Component::AdmissionWebhook | Component::GracePeriod | Component::NodeDeletion)
    }

    fn look(mut self, arguments: &[&str]) -> Self {
        self.look.push(arguments.iter().map(ToString::to_string).collect());
        self
    }
}

/// All that a rule may look at.
struct Case<'a> {
    pod: &'a Pod,
    evidence: &'a Evidence,
    clues: &'a Clues,
}

impl Case<'_> {
    fn latest_event(&self, reasons: &[&str]) -> Option<&PodEvent> {
        self.clues.events.iter().rfind(|event| reasons.contains(&&*event.reason))
    }

    /// The containers have ended, and the kubelet says that something is left.
    fn is_cleaning_up(&self) -> bool {
        let containers = self.pod.containers;
        let ended = containers.all_terminated || self.pod.phase.is_terminal();
        ended && !containers.any_running && self.pod.node_lock_holds()
    }

    fn node_name(&self) -> &str {
        self.pod.node.as_deref().unwrap_or_default()
    }
}

type Rule = fn(&Case) -> Option<Suspect>;

/// Each list is in the order that decides between suspects of one strength.
const CONTROL_PLANE: [Rule; 2] = [control_plane::grace_period, control_plane::admission_webhook];
const NODE: [Rule; 3] = [node::virtual_node, node::node_deletion, node::node_problem];
const KUBELET: [Rule; 7] = [
    teardown::security_profile,
    teardown::network_plugin,
    teardown::sandbox_runtime,
    resources::volume,
    resources::device_claim,
    resources::image_pull,
    teardown::prestop_hook,
];

/// Strongest first. Empty when nothing points anywhere.
pub(crate) fn suspects(pod: &Pod, evidence: &Evidence, clues: &Clues) -> Vec<Suspect> {
    let case = Case { pod, evidence, clues };
    let apply = |rules: &'static [Rule]| rules.iter().filter_map(|rule| rule(&case));
    let mut found: Vec<Suspect> = apply(&CONTROL_PLANE).collect();
    if let Some(cause) = node_cause(pod, evidence) {
        found.extend(apply(&NODE));
        let is_virtual = evidence.node.found().is_some_and(|node| node.virtual_provider.is_some());
        found.extend(apply(&KUBELET).filter(|suspect| match cause {
            // What a kubelet did before it fell silent is not why the pod waits now.
            Cause::NodeMissing | Cause::NodeUnreachable => false,
            _ if cause == Cause::NodeNotReady || is_virtual => suspect.strength >= Strength::State,
            _ => true,
        }));
    } else if liveness(pod, evidence) == Liveness::ShimMayHaveDied {
        found.extend(teardown::sandbox_runtime(&case));
    }
    found.sort_by_key(|suspect| Reverse(suspect.strength));
    found
}
