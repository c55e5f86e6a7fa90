//! What the plan can ask for.

use strum::{Display, IntoStaticStr, VariantArray};

use super::history::Recovery;
use super::note::{Note, PodRef};
use super::occupancy::Occupant;
use super::permit::Permit;
use super::proof::{Claim, Clearance};
use super::world::{Job, LiveNode, LivePod};

/// The changes that each need their own approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Step {
    Cordon,
    Quiesce,
    Delete,
    Drain,
    Reboot,
    ForceDelete,
    RemoveFinalizer,
    Uncordon,
}

impl Step {
    pub fn purpose(self) -> &'static str {
        match self {
            Self::Cordon => "keep new work off the node, with a cordon and a taint",
            Self::Quiesce => "stop the job, or preempt its stuck attempts",
            Self::Delete => "ask for an ordinary deletion, and watch",
            Self::Drain => "evict the other pods, as their budgets allow, and wait for them",
            Self::Reboot => "reboot through the provider, unless the machine is off",
            Self::ForceDelete => "remove the pod from the API, with proof that its processes are gone",
            Self::RemoveFinalizer => "one at a time, with the same proof, if its controller leaves it",
            Self::Uncordon => "let work back in, once the health checks pass",
        }
    }
}

/// The kinds of action, in the order in which they are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Stage {
    Halt,
    SaveNote,
    Cordon,
    Quiesce,
    Delete,
    AskIfOff,
    Drain,
    Reboot,
    AskForProof(Claim),
    ForceDelete,
    Probe,
    RemoveFinalizer,
    LiftTaint,
    Verify,
    Uncordon,
}

impl Stage {
    pub fn step(self) -> Option<Step> {
        Some(match self {
            Self::Cordon => Step::Cordon,
            Self::Quiesce => Step::Quiesce,
            Self::Delete => Step::Delete,
            Self::Drain => Step::Drain,
            Self::Reboot => Step::Reboot,
            Self::ForceDelete => Step::ForceDelete,
            Self::RemoveFinalizer => Step::RemoveFinalizer,
            Self::Uncordon => Step::Uncordon,
            Self::Halt
            | Self::SaveNote
            | Self::AskIfOff
            | Self::AskForProof(_)
            | Self::Probe
            | Self::LiftTaint
            | Self::Verify => return None,
        })
    }

    /// As the journal has it. The upkeep of a note has none.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::LiftTaint => Some("lift-taint"),
            Self::Verify => Some("verify"),
            other => other.step().map(Into::into),
        }
    }

    /// It cannot be undone, so the costly evidence is read once more before it.
    pub fn is_final(self) -> bool {
        self.step().is_some_and(|step| !matches!(step, Step::Cordon | Step::Uncordon))
    }
}

/// What an action is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Topic {
    Node(String),
    Job { namespace: String, id: String },
    Pod(PodRef),
    Finalizer(PodRef, String),
}

impl Topic {
    pub fn pod(&self) -> Option<&PodRef> {
        if let Self::Pod(pod) | Self::Finalizer(pod, _) = self { Some(pod) } else { None }
    }

    pub fn node(&self) -> Option<&str> {
        if let Self::Node(name) = self { Some(name) } else { self.pod().map(|pod| &*pod.node) }
    }
}

impl From<&Job> for Topic {
    fn from(job: &Job) -> Self {
        Self::Job { namespace: job.namespace.clone(), id: job.id.clone() }
    }
}

impl std::fmt::Display for Topic {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Node(name) | Self::Job { id: name, .. } => out.write_str(name),
            Self::Pod(pod) => pod.fmt(out),
            Self::Finalizer(pod, finalizer) => write!(out, "{finalizer} of {pod}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Wait {
    Namespace(String),
    /// By job.
    Cordons(String),
    /// For the provider's command or the operator's check, which has its own time limit.
    Command(String),
    Drain(String),
    /// For this other node to be up.
    Turn(String),
    Boot(String),
    /// For another controller to remove this node.
    Removal(String),
    Health(String),
    /// The rest give others a chance, and the plan goes on when they run out. The next five are by UID.
    /// For Kubernetes to remove a pod whose machine has rebooted or gone.
    Cleanup(String),
    Eviction(String),
    SecondReport(String),
    Deletion(String),
    Controllers(String),
    /// Holds a question back, so that more nodes can join the given number that are ready for it.
    Stragglers(Stage, usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// It cannot safely go on with this node, job or pod. The others go on.
    Halt(Topic, String),
    /// Updates the note that belongs to an approved step.
    SaveNote {
        node: LiveNode,
        note: Note,
    },
    /// Puts back the part of an approved cordon that someone has lifted.
    Hold {
        node: LiveNode,
        note: Note,
    },
    /// Writes the note, taints the node, and cordons it unless it is cordoned.
    Cordon {
        node: LiveNode,
        note: Note,
    },
    Quiesce {
        job: Job,
        attempts: Vec<String>,
    },
    Delete(LivePod),
    AskIfOff {
        node: String,
    },
    Drain {
        node: String,
        pods: Vec<Occupant>,
    },
    /// Writes the note, and then calls the provider.
    Reboot(Permit),
    AskForProof {
        claim: Claim,
        node: String,
    },
    ForceDelete(Clearance),
    /// A dry run of removing the first finalizer.
    Probe(LivePod),
    RemoveFinalizer(Clearance, String),
    /// Lets the DaemonSets back in. They tolerate the cordon, which stays.
    LiftTaint(LiveNode),
    Verify(LiveNode),
    /// Turns the note into an entry of the history, and lifts the cordon if it is this procedure's.
    Close {
        node: LiveNode,
        recovery: Recovery,
        /// The health checks that still fail.
        despite: Vec<String>,
    },
}

impl Action {
    pub fn stage(&self) -> Stage {
        match self {
            Self::Halt(..) => Stage::Halt,
            Self::SaveNote { .. } | Self::Hold { .. } => Stage::SaveNote,
            Self::LiftTaint(_) => Stage::LiftTaint,
            Self::Verify(_) => Stage::Verify,
            Self::Cordon { .. } => Stage::Cordon,
            Self::Quiesce { .. } => Stage::Quiesce,
            Self::Delete(_) => Stage::Delete,
            Self::AskIfOff { .. } => Stage::AskIfOff,
            Self::Drain { .. } => Stage::Drain,
            Self::Reboot(_) => Stage::Reboot,
            Self::AskForProof { claim, .. } => Stage::AskForProof(*claim),
            Self::ForceDelete(_) => Stage::ForceDelete,
            Self::Probe(_) => Stage::Probe,
            Self::RemoveFinalizer(..) => Stage::RemoveFinalizer,
            Self::Close { node, .. } if node.cordon_is_ours() => Stage::Uncordon,
            Self::Close { .. } => Stage::SaveNote,
        }
    }

    pub fn topic(&self) -> Topic {
        match self {
            Self::Halt(topic, _) => topic.clone(),
            Self::SaveNote { node, .. }
            | Self::Hold { node, .. }
            | Self::Cordon { node, .. }
            | Self::LiftTaint(node)
            | Self::Verify(node)
            | Self::Close { node, .. } => Topic::Node(node.name().into()),
            Self::Reboot(permit) => Topic::Node(permit.node().name().into()),
            Self::AskIfOff { node } | Self::Drain { node, .. } | Self::AskForProof { node, .. } => {
                Topic::Node(node.clone())
            }
            Self::Quiesce { job, .. } => job.into(),
            Self::Delete(pod) | Self::Probe(pod) => Topic::Pod(pod.id.clone()),
            Self::ForceDelete(clearance) => Topic::Pod(clearance.pod().id.clone()),
            Self::RemoveFinalizer(clearance, name) => Topic::Finalizer(clearance.pod().id.clone(), name.clone()),
        }
    }

    /// The pods outside the recovery that it ends.
    pub fn hits(&self) -> &[Occupant] {
        match self {
            Self::Drain { pods, .. } => pods,
            Self::Reboot(permit) => &permit.node().occupancy.pods,
            _ => &[],
        }
    }

    pub fn clearance(&self) -> Option<&Clearance> {
        if let Self::ForceDelete(clearance) | Self::RemoveFinalizer(clearance, _) = self {
            Some(clearance)
        } else {
            None
        }
    }
}

/// What exactly is being approved. An answer at the terminal holds for these words only.
impl std::fmt::Display for Action {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Halt(_, reason) => out.write_str(reason),
            Self::SaveNote { node, .. } => write!(out, "Update the note on {}", node.name()),
            Self::Hold { node, .. } => write!(out, "Restore the cordon and the taint of {}", node.name()),
            Self::LiftTaint(node) => write!(out, "Lift the taint from {}, which stays cordoned", node.name()),
            Self::Verify(node) => write!(out, "Run your check on {}", node.name()),
            Self::Cordon { node, note } => {
                let reasons = Vec::from_iter(note.pods.iter().map(ToString::to_string).chain(note.ghost.clone()));
                let change = if node.cordoned { "taint it under its cordon" } else { "cordon and taint it" };
                write!(out, "Start the recovery of {} for {}, and {change}", node.name(), reasons.join(", "))
            }
            Self::Quiesce { job, attempts } => {
                let live = job.live_pods();
                let (attempts, Job { namespace, id, .. }) = (attempts.join(", "), job);
                write!(out, "Stop attempt {attempts} in namespace {namespace}. Live pods of job {id}: {live}")
            }
            Self::Delete(pod) => write!(out, "Ask for an ordinary deletion of {} (UID {})", pod.id, pod.id.uid),
            Self::AskIfOff { node } => write!(out, "Ask the provider whether {node} is off"),
            Self::Drain { node, pods } => {
                write!(
                    out,
                    "Evict from {node}: {}",
                    Vec::from_iter(pods.iter().map(|pod| pod.id.to_string())).join(", ")
                )
            }
            Self::Reboot(permit) => {
                write!(out, "Reboot {} through the provider, ending every process on it", permit.node().name())
            }
            Self::AskForProof { claim, node } => write!(out, "Get {} that {}", claim.witness(), claim.about(node)),
            Self::ForceDelete(clearance) => write!(out, "Force-delete {clearance}"),
            Self::Probe(pod) => write!(out, "Try the removal of a finalizer from {} as a dry run", pod.id),
            Self::RemoveFinalizer(clearance, name) => write!(out, "Remove finalizer {name} from {clearance}"),
            Self::Close { node, .. } if !node.cordon_is_ours() => {
                write!(out, "Remove the note from {}", node.name())
            }
            Self::Close { node, despite, .. } if !despite.is_empty() => {
                write!(out, "Uncordon {}, though {}", node.name(), despite.join("; "))
            }
            Self::Close { node, .. } => {
                let confirmed =
                    "the old processes are gone, and the provider's self-test and the workload's health checks passed";
                write!(out, "Uncordon {}, confirming that {confirmed}", node.name())
            }
        }
    }
}
