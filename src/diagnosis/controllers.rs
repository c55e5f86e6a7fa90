//! The marks by which other controllers show that they are at work on a Node. Adding one takes a line in [`MARKS`].

use serde::Serialize;
use strum::Display;

use self::Effect::*;
use self::Place::*;
use self::Values::*;
use crate::text::bounded;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Place {
    Label,
    Annotation,
    Taint,
    Condition,
    Field,
}

enum Values {
    Any,
    Only(&'static [&'static str]),
    Except(&'static [&'static str]),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Repairs,
    /// It cannot finish until its DaemonSets may place their pods.
    Reinstalls,
    /// The machine will leave the cluster.
    Removes,
}

/// Of the lines with one key, the first that applies counts.
#[rustfmt::skip]
const MARKS: [(&str, Place, &str, Values, Effect); 23] = [
    ("CoreWeave", Label, "node.coreweave.cloud/state", Only(&["triage"]), Removes),
    ("CoreWeave", Label, "node.coreweave.cloud/state", Except(&["production", ""]), Repairs),
    ("CoreWeave", Label, "node.coreweave.cloud/pending-state", Only(&["triage"]), Removes),
    ("CoreWeave", Label, "node.coreweave.cloud/pending-state", Except(&["none", ""]), Repairs),
    ("NVSentinel", Label, "dgxc.nvidia.com/nvsentinel-state", Except(&["drain-failed", "remediation-failed", ""]), Repairs),
    ("medik8s", Taint, "remediation.medik8s.io/self-node-remediation", Any, Repairs),
    ("medik8s", Taint, "remediation.medik8s.io/fence-agents-remediation", Any, Repairs),
    ("medik8s", Taint, "medik8s.io/remediation", Any, Repairs),
    ("medik8s", Taint, "medik8s.io/drain", Any, Repairs),
    ("Karpenter", Taint, "karpenter.sh/disrupted", Any, Removes),
    ("Karpenter", Taint, "karpenter.sh/disruption", Any, Removes),
    ("Karpenter", Taint, "karpenter.sh/rebooting", Any, Repairs),
    ("cluster-autoscaler", Taint, "ToBeDeletedByClusterAutoscaler", Any, Removes),
    ("kured", Annotation, "weave.works/kured-reboot-in-progress", Any, Repairs),
    ("NVIDIA GPU operator", Label, "nvidia.com/gpu-driver-upgrade-state", Except(&["upgrade-done", "upgrade-required", ""]), Reinstalls),
    ("Iris", Annotation, "iris.marin.community/storage-health-cordon", Any, Repairs),
    ("GKE", Label, "cloud.google.com/perform-reboot", Except(&["false"]), Repairs),
    ("GKE", Taint, "cloud.google.com/impending-node-termination", Any, Removes),
    ("Kubernetes", Field, "deletionTimestamp", Any, Removes),
    ("Kubernetes", Taint, "node.kubernetes.io/out-of-service", Any, Repairs),
    ("Kubernetes", Taint, "node.cloudprovider.kubernetes.io/shutdown", Any, Repairs),
    ("Kubernetes", Condition, "MaintenanceInProgress", Only(&["True"]), Repairs),
    ("Kubernetes", Condition, "DrainInProgress", Only(&["True"]), Repairs),
];

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Mark {
    pub controller: &'static str,
    /// Such as `taint medik8s.io/drain`.
    pub mark: String,
    pub removes_node: bool,
    #[serde(skip)]
    pub needs_daemon_sets: bool,
}

impl Mark {
    /// Without a label's value, which changes as its controller goes on.
    pub fn key(&self) -> &str {
        self.mark.split('=').next().unwrap_or_default()
    }

    pub fn taint(&self) -> Option<&str> {
        self.mark.strip_prefix("taint ")
    }

    pub fn on(&self, node: &str) -> String {
        if self.mark.ends_with("/shutdown") {
            return format!("The cloud provider reports the shutdown of {node} ({})", self.mark);
        }
        let verb = if self.removes_node { "removing" } else { "at work on" };
        format!("{} is {verb} {node} ({})", self.controller, self.mark)
    }
}

/// `value` gives what the Node has under a key, if anything.
pub(crate) fn marks<'a>(value: impl Fn(Place, &str) -> Option<&'a str>) -> Box<[Mark]> {
    let mut found = Vec::from_iter(MARKS.iter().filter_map(|(controller, place, key, values, effect)| {
        let value = value(*place, key).filter(|value| match values {
            Any => true,
            Only(values) => values.contains(value),
            Except(values) => !values.contains(value),
        })?;
        let shown = if *place == Label { format!("={}", bounded(value)) } else { String::new() };
        Some(Mark {
            controller,
            mark: format!("{place} {key}{shown}"),
            removes_node: *effect == Removes,
            needs_daemon_sets: *effect == Reinstalls,
        })
    }));
    found.dedup_by(|later, first| later.mark == first.mark);
    found.into()
}

pub(crate) fn is_a_mark(annotation: &str) -> bool {
    MARKS.iter().any(|(_, place, key, ..)| (*place, *key) == (Annotation, annotation))
}
