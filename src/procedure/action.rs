//! What the plan can ask for.

use strum::{Display, IntoStaticStr, VariantArray};

use super::note::Note;
use super::proof::Clearance;
use super::world::{LiveNode, LivePod};

/// The changes that each need their own approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Step {
    Cordon,
    Quiesce,
    Delete,
    Reboot,
    ForceDelete,
    RemoveFinalizer,
    Uncordon,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Wait {
    Namespace(String),
    Boot(String),
    Health(String),
    /// The next two give others a chance, and the plan goes on when they run out.
    Deletion,
    Controllers,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Writes the note, and cordons the node unless it is cordoned.
    Cordon {
        node: LiveNode,
        note: Note,
    },
    /// Updates or removes the note that an approved cordon step wrote.
    SaveNote {
        node: LiveNode,
        note: Option<Note>,
    },
    Quiesce {
        attempt: String,
        namespace: String,
    },
    Delete(LivePod),
    AskIfOff {
        node: String,
    },
    /// Writes the note, and then calls the provider.
    Reboot {
        node: LiveNode,
        note: Note,
    },
    AskForRebootReference {
        node: String,
    },
    ForceDelete(Clearance),
    /// A dry run of removing the first finalizer.
    Probe(LivePod),
    /// Removes the first finalizer.
    RemoveFinalizer(Clearance),
    /// Also removes the note.
    Uncordon(LiveNode),
    Wait(Wait, String),
    /// It cannot safely go on, for this reason.
    Stop(String),
    Finish,
}

impl Action {
    /// The approval that this needs, and what exactly is being approved.
    pub fn approval(&self) -> Option<(Step, String)> {
        let pods = |note: &Note| note.pods.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        Some(match self {
            Self::Cordon { node, note } => {
                let change = if node.cordoned { "leave it cordoned and note that on it" } else { "cordon it" };
                (Step::Cordon, format!("Start node-level recovery of {} for {}, and {change}", node.name, pods(note)))
            }
            Self::Quiesce { attempt, namespace } => {
                (Step::Quiesce, format!("Stop Iris from running attempt {attempt} in namespace {namespace}"))
            }
            Self::Delete(pod) => {
                (Step::Delete, format!("Ask for an ordinary deletion of {} (UID {})", pod.id, pod.id.uid))
            }
            Self::Reboot { node, .. } => {
                (Step::Reboot, format!("Reboot {} through the provider, ending every process on it", node.name))
            }
            Self::ForceDelete(clearance) => (Step::ForceDelete, format!("Force-delete {clearance}")),
            Self::RemoveFinalizer(clearance) => (
                Step::RemoveFinalizer,
                format!("Remove finalizer {} from {clearance}", clearance.pod().finalizers.first()?),
            ),
            Self::Uncordon(node) => {
                let confirmed =
                    "the old processes are gone, and the provider's self-test and the workload's health checks passed";
                (Step::Uncordon, format!("Uncordon {}, confirming that {confirmed}", node.name))
            }
            _ => return None,
        })
    }
}
