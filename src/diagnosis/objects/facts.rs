//! What is known about such an object, and which pods hold it.

use super::finalizers::waits_for_a_drain;
use super::kind::ObjectKind;
use crate::diagnosis::deadline::Deadline;
use crate::diagnosis::facts::Finalizers;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ObjectFacts {
    pub kind: ObjectKind,
    /// Empty for a cluster-wide kind.
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// `None` unless it is being deleted.
    pub deadline: Option<Deadline>,
    /// For a namespace, those of its spec too.
    pub finalizers: Finalizers,
    pub reports: Reports,
    /// The UIDs of the pods for which a ResourceClaim is reserved.
    pub reserved_for: Vec<String>,
}

/// What controllers have written on the object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reports {
    pub discovery_failed: bool,
    /// Believed only while the pods themselves cannot be read.
    pub in_use: bool,
    pub content_remaining: bool,
    pub detach_failed: bool,
}

/// What ties any pod, terminating or not, to other objects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PodTies {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub node: Option<String>,
    pub pending: bool,
    pub terminating: bool,
    /// It has finished, or is a DaemonSet's or a static pod.
    pub left_by_a_drain: bool,
    pub volume_claims: Vec<String>,
}

/// Where to look for the pods that hold an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum PodsOf {
    Namespace(String),
    Node(String),
}

impl ObjectFacts {
    /// `None` for a kind that pods hold only by way of a claim.
    pub fn possible_holders(&self) -> Option<PodsOf> {
        match self.kind {
            ObjectKind::Namespace => Some(PodsOf::Namespace(self.name.clone())),
            ObjectKind::Node => Some(PodsOf::Node(self.name.clone())),
            ObjectKind::PersistentVolumeClaim | ObjectKind::ResourceClaim => {
                Some(PodsOf::Namespace(self.namespace.clone()))
            }
            ObjectKind::PersistentVolume | ObjectKind::VolumeAttachment => None,
        }
    }

    pub fn is_held_by(&self, pod: &PodTies) -> bool {
        match self.kind {
            ObjectKind::Namespace => pod.namespace == self.name,
            ObjectKind::Node => {
                let is_drained = self.finalizers.names().iter().any(|name| waits_for_a_drain(name));
                pod.node.as_ref() == Some(&self.name) && (pod.terminating || is_drained && !pod.left_by_a_drain)
            }
            ObjectKind::PersistentVolumeClaim => pod.holds_volume_claim(&self.namespace, &self.name),
            ObjectKind::ResourceClaim => self.reserved_for.contains(&pod.uid),
            ObjectKind::PersistentVolume | ObjectKind::VolumeAttachment => false,
        }
    }
}

impl PodTies {
    /// A pod that has finished still does, and one that was never scheduled does not.
    pub fn holds_volume_claim(&self, namespace: &str, claim: &str) -> bool {
        self.node.is_some() && self.namespace == namespace && self.volume_claims.iter().any(|name| name == claim)
    }
}

#[cfg(test)]
impl ObjectFacts {
    pub fn sample(kind: ObjectKind, name: &str) -> Self {
        let (deadline, namespace) = (Some(Deadline::At(jiff::Timestamp::UNIX_EPOCH)), "ml".into());
        let (finalizers, reports, reserved_for) = Default::default();
        Self { kind, namespace, name: name.into(), uid: name.into(), deadline, finalizers, reports, reserved_for }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_holds_only_what_kubernetes_would_keep_for_it() {
        let (node, volume_claims) = (Some("a".into()), vec!["a".into()]);
        let pod = PodTies { namespace: "ml".into(), node, volume_claims, ..PodTies::default() };
        for (kind, pod, holds) in [
            (ObjectKind::Node, pod.clone(), true),
            (ObjectKind::Node, PodTies { left_by_a_drain: true, ..pod.clone() }, false),
            (ObjectKind::Node, PodTies { left_by_a_drain: true, terminating: true, ..pod.clone() }, true),
            (ObjectKind::PersistentVolumeClaim, PodTies { left_by_a_drain: true, ..pod.clone() }, true),
            (ObjectKind::PersistentVolumeClaim, PodTies { node: None, ..pod.clone() }, false),
            (ObjectKind::PersistentVolumeClaim, PodTies { namespace: "other".into(), ..pod.clone() }, false),
            (ObjectKind::ResourceClaim, pod.clone(), false),
            (ObjectKind::Namespace, PodTies { namespace: "a".into(), ..pod.clone() }, true),
            (ObjectKind::Namespace, pod.clone(), false),
        ] {
            let finalizers = Finalizers::new(vec!["karpenter.sh/termination".into()]);
            let object = ObjectFacts { finalizers, ..ObjectFacts::sample(kind, "a") };
            assert_eq!(object.is_held_by(&pod), holds, "{kind} {pod:?}");
        }
        assert!(!ObjectFacts::sample(ObjectKind::Node, "a").is_held_by(&pod), "nothing says that it is drained");
    }

    #[test]
    fn holders_are_looked_for_in_one_namespace_or_on_one_node() {
        for (kind, expected) in [
            (ObjectKind::Namespace, Some(PodsOf::Namespace("a".into()))),
            (ObjectKind::Node, Some(PodsOf::Node("a".into()))),
            (ObjectKind::ResourceClaim, Some(PodsOf::Namespace("ml".into()))),
            (ObjectKind::PersistentVolume, None),
        ] {
            assert_eq!(ObjectFacts::sample(kind, "a").possible_holders(), expected, "{kind}");
        }
    }
}
