//! What the objects around a pod say about it.

use std::ops::Deref;
use std::sync::Arc;

use super::{Node, NodeState, Pod};

/// The result of looking for an object. What cannot be read is `Unknown`, never `Missing`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Lookup<T> {
    Found(T),
    Missing,
    #[default]
    Unknown,
}

impl<T> Lookup<T> {
    pub fn found(&self) -> Option<&T> {
        match self {
            Self::Found(value) => Some(value),
            Self::Missing | Self::Unknown => None,
        }
    }

    pub fn as_deref(&self) -> Lookup<&T::Target>
    where
        T: Deref,
    {
        match self {
            Self::Found(value) => Lookup::Found(value),
            Self::Missing => Lookup::Missing,
            Self::Unknown => Lookup::Unknown,
        }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing)
    }

    pub fn map<U>(&self, convert: impl FnOnce(&T) -> U) -> Lookup<U> {
        match self {
            Self::Found(value) => Lookup::Found(convert(value)),
            Self::Missing => Lookup::Missing,
            Self::Unknown => Lookup::Unknown,
        }
    }
}

impl<T> From<Option<T>> for Lookup<T> {
    /// For the answer of a source that was read in full.
    fn from(answer: Option<T>) -> Self {
        answer.map_or(Self::Missing, Self::Found)
    }
}

/// A `FailedKillPod` event. The later of two is the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KillFailure {
    pub second: i64,
    /// Orders events of the same second.
    pub revision: u64,
    /// It reports that the sandbox could not be stopped.
    pub sandbox: bool,
    /// It reports nothing about a container.
    pub sandbox_only: bool,
    /// When the kill failed before this, if it did.
    pub previous_second: Option<i64>,
    /// It has failed before, though perhaps nothing says when.
    pub repeated: bool,
}

impl KillFailure {
    pub const REASON: &str = "FailedKillPod";

    /// The later of two failures of one pod, with what both say of the failure before it.
    pub fn merge(self, other: Self) -> Self {
        let latest = self.max(other);
        let known = [Some(self.second), Some(other.second), self.previous_second, other.previous_second];
        let previous_second = known.into_iter().flatten().filter(|&second| second < latest.second).max();
        Self { previous_second, repeated: self.repeated || other.repeated || previous_second.is_some(), ..latest }
    }
}

/// Where evidence comes from: the watches of a long-running program, or one read by the plugin.
pub(crate) trait Surroundings {
    fn node(&self, name: &str) -> Lookup<Arc<Node>>;
    fn namespace(&self, name: &str) -> Lookup<()>;
    fn owning_job(&self, pod: &Pod) -> Lookup<()>;
    fn latest_kill_failure(&self, pod: &Pod) -> Lookup<KillFailure>;
    /// `None` unless the claim has been read.
    fn claimed_gpus(&self, namespace: &str, claim: &str) -> Option<u32>;
}

/// Everything outside the pod that refines its verdict.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Evidence {
    pub node: Lookup<Arc<Node>>,
    pub namespace: Lookup<()>,
    pub job: Lookup<()>,
    /// `Missing` if the events were read and there is none.
    pub latest_kill_failure: Lookup<KillFailure>,
    /// Those that its claims add to `Pod::gpus`.
    pub claimed_gpus: u32,
    pub unresolved_claims: u32,
    /// The agent on its node has just seen a process of it.
    pub process_seen: bool,
}

impl Evidence {
    pub fn about(pod: &Pod, around: &impl Surroundings) -> Self {
        Self {
            node: pod.node.as_deref().map_or(Lookup::Unknown, |name| around.node(name)),
            namespace: around.namespace(&pod.namespace),
            job: around.owning_job(pod),
            latest_kill_failure: around.latest_kill_failure(pod),
            ..Self::claims_of(pod, around)
        }
    }

    /// With nothing but what its claims say.
    pub fn claims_of(pod: &Pod, around: &impl Surroundings) -> Self {
        let added: Vec<u32> = pod
            .claims
            .iter()
            .filter_map(|claim| Some(around.claimed_gpus(&pod.namespace, &claim.name)?.saturating_sub(claim.counted)))
            .collect();
        Self {
            unresolved_claims: (pod.claims.len() - added.len()) as u32,
            claimed_gpus: added.into_iter().fold(0, u32::saturating_add),
            ..Self::default()
        }
    }

    /// All that the pod is known to hold, as resources or through claims.
    pub fn gpus(&self, pod: &Pod) -> u32 {
        pod.gpus.saturating_add(self.claimed_gpus)
    }

    pub fn node_state(&self) -> NodeState {
        match &self.node {
            Lookup::Found(node) => node.state(),
            Lookup::Missing => NodeState::Missing,
            Lookup::Unknown => NodeState::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::facts::DeviceClaim;

    /// Has only the claim `ml/eight`.
    struct OneClaim;

    impl Surroundings for OneClaim {
        fn node(&self, _: &str) -> Lookup<Arc<Node>> {
            Lookup::Missing
        }
        fn namespace(&self, _: &str) -> Lookup<()> {
            Lookup::Found(())
        }
        fn owning_job(&self, _: &Pod) -> Lookup<()> {
            Lookup::Unknown
        }
        fn latest_kill_failure(&self, _: &Pod) -> Lookup<KillFailure> {
            Lookup::Unknown
        }
        fn claimed_gpus(&self, namespace: &str, claim: &str) -> Option<u32> {
            ((namespace, claim) == ("ml", "eight")).then_some(8)
        }
    }

    #[test]
    fn merged_failures_have_the_same_gap_in_any_order() {
        let failure = |second| KillFailure { second, ..KillFailure::default() };
        for seconds in [[10, 40, 70, 70], [70, 10, 70, 40], [70, 70, 40, 10]] {
            let merged = seconds.map(failure).into_iter().reduce(KillFailure::merge).unwrap();
            assert_eq!((merged.second, merged.previous_second), (70, Some(40)));
        }
    }

    #[test]
    fn a_claim_adds_the_gpus_that_are_not_counted_yet_or_stays_unresolved() {
        let claims =
            [("eight", 2), ("unread", 0), ("", 0)].map(|(name, counted)| DeviceClaim { name: name.into(), counted });
        let pod =
            Pod { namespace: "ml".into(), node: Some("n".into()), gpus: 3, claims: claims.into(), ..Pod::default() };
        let evidence = Evidence::about(&pod, &OneClaim);
        assert_eq!((evidence.gpus(&pod), evidence.unresolved_claims), (9, 2));
        assert_eq!((evidence.node_state(), evidence.namespace), (NodeState::Missing, Lookup::Found(())));
    }
}
