//! What is known about a terminating pod and its surroundings.

use std::sync::Arc;

use strum::{Display, EnumString, IntoStaticStr};

use super::deadline::Deadline;

pub(crate) const KUEUE_FINALIZER: &str = "kueue.x-k8s.io/managed";
pub(crate) const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

/// A pod that has a deletion timestamp.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub node: Option<String>,
    pub deadline: Deadline,
    pub grace_seconds: Option<i64>,
    pub finalizers: Finalizers,
    pub phase: Phase,
    pub has_status_reason: bool,
    /// A condition shows that Kueue, pod GC or the releaser wrote the phase, and not the kubelet.
    pub phase_set_by_controller: bool,
    pub containers: Containers,
    pub gpus: u32,
    /// It has device claims, or asks for what looks like a GPU, whatever `--gpu-resources` says.
    pub has_devices: bool,
    /// Empty if the pod has none.
    pub iris_task_id: String,
    pub owner: Option<Owner>,
    pub owning_job: Option<Owner>,
    pub priority_class: String,
    /// The values of `--pod-labels`, in that order.
    pub labels: Vec<String>,
    pub opt_in: Option<OptIn>,
    /// The releaser has already added its condition.
    pub released: bool,
}

impl Pod {
    /// The kubelet releases this lock after tear-down, and so does a force delete.
    pub fn node_lock_holds(&self) -> bool {
        self.grace_seconds.is_some_and(|seconds| seconds != 0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

/// What a workload's owner has allowed on an unreachable node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OptIn {
    MarkFailed,
    MarkFailedAndDelete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
pub(crate) enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    #[default]
    Unknown,
}

impl Phase {
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// A summary of the container statuses, of the same size for any number of containers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Containers {
    /// Among regular, init and ephemeral containers.
    pub any_running: bool,
    pub any_nonzero_exit: bool,
    pub regular: ContainerState,
    pub never_restart: bool,
}

/// The state of `spec.containers`, taken together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ContainerState {
    /// Each has `state.terminated`, and none because the runtime lost track of it.
    AllTerminated,
    #[default]
    NotAllTerminated,
}

/// A pod's finalizers, sorted. The rules see all of them; only the names are cut to a bounded size.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Finalizers {
    names: Vec<String>,
    pub job_tracking: bool,
    pub only_garbage_collector: bool,
}

impl Finalizers {
    const MAX_BYTES: usize = 1024;
    const MAX_NAMES: usize = 32;

    pub fn new(mut names: Vec<String>) -> Self {
        let job_tracking = names.iter().any(|name| name == JOB_TRACKING);
        let only_garbage_collector = !names.is_empty() && names.iter().all(|name| Self::is_garbage_collector(name));
        names.sort_unstable();
        let mut bytes = 0;
        let fits = |name: &&String| {
            bytes += name.len() + 1;
            bytes <= Self::MAX_BYTES
        };
        let mut kept: Vec<String> = names.iter().take(Self::MAX_NAMES).take_while(fits).cloned().collect();
        if kept.len() < names.len() {
            kept.push(format!("+{} more", names.len() - kept.len()));
        }
        Self { names: kept, job_tracking, only_garbage_collector }
    }

    pub fn is_garbage_collector(name: &str) -> bool {
        matches!(name, "foregroundDeletion" | "orphan")
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// For display: ends in `+N more` if some were left out.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Node {
    pub ready: Option<Ready>,
    pub unreachable_taint: bool,
    pub out_of_service_taint: bool,
    pub zone: String,
    /// Empty if the node reports none.
    pub boot_id: String,
}

/// The status of a Node's `Ready` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
pub(crate) enum Ready {
    True,
    False,
    Unknown,
}

impl Node {
    pub fn state(&self) -> NodeState {
        match self.ready {
            _ if self.unreachable_taint => NodeState::Unreachable,
            Some(Ready::Unknown) => NodeState::Unreachable,
            Some(Ready::False) => NodeState::NotReady,
            Some(Ready::True) => NodeState::Ready,
            None => NodeState::Unknown,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum NodeState {
    Ready,
    NotReady,
    Unreachable,
    Missing,
    Unknown,
}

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KillFailure {
    pub second: i64,
    /// Orders events of the same second.
    pub revision: u64,
    pub sandbox: bool,
}

/// Everything outside the pod that refines its cause.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Evidence {
    pub node: Lookup<Arc<Node>>,
    pub namespace: Lookup<()>,
    pub job: Lookup<()>,
    pub latest_kill_failure: Option<KillFailure>,
}

impl Evidence {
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

    #[test]
    fn rules_see_finalizers_beyond_the_kept_names() {
        let mut names: Vec<String> = (0..5000).map(|n| format!("a.example/{n}")).collect();
        names.push(JOB_TRACKING.into());
        let finalizers = Finalizers::new(names);
        assert!(finalizers.job_tracking);
        assert_eq!(finalizers.names().last().unwrap(), "+4969 more");
    }

    #[test]
    fn one_oversized_finalizer_still_counts() {
        assert_eq!(Finalizers::new(vec!["x".repeat(2000)]).names(), ["+1 more"]);
    }
}
