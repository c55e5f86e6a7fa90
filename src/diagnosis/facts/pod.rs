//! What a terminating pod says about itself.

use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::Serialize;
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::diagnosis::deadline::Deadline;
use crate::diagnosis::workload::Workload;
use crate::diagnosis::workload::task::Task;

pub(crate) const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

/// A pod that has a deletion timestamp. An outage leaves thousands, and each scrape reads them all, so the names that are
/// often short are kept inline.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pod {
    pub namespace: CompactString,
    pub name: CompactString,
    pub uid: String,
    pub resource_version: String,
    pub node: Option<CompactString>,
    pub created: Option<Timestamp>,
    pub deadline: Deadline,
    pub grace_seconds: Option<i64>,
    /// That of its spec, which a delete can override.
    pub own_grace_seconds: i64,
    pub finalizers: Finalizers,
    pub phase: Phase,
    pub has_status_reason: bool,
    /// A condition shows that a scheduler, pod GC or the releaser wrote the phase, and not the kubelet.
    pub phase_set_by_controller: bool,
    pub containers: Containers,
    /// Empty for the node's default runtime.
    pub runtime_class: String,
    /// It is privileged, or reaches the host's processes, cgroups or runtime.
    pub can_leave_its_cgroup: bool,
    /// Those that it asks for as resources. `Evidence::gpus` adds those of its claims.
    pub gpus: u32,
    pub claims: Vec<DeviceClaim>,
    /// It has a claim or asks for an extended resource, whatever `--gpu-resources` says.
    pub has_devices: bool,
    /// `None` also if its ID is too long for a label.
    pub task: Option<Task>,
    pub workload: Workload,
    pub owner: Option<Arc<Owner>>,
    pub owning_job: Option<Arc<Owner>>,
    pub priority_class: CompactString,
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

    /// The kubelet writes that only once a kill has succeeded.
    pub fn has_ended_by_its_kubelet(&self) -> bool {
        self.phase.is_terminal() && !self.phase_set_by_controller
    }

    /// False for a VM or a user-space kernel, and for any class that is not known to be neither.
    pub fn has_a_plain_runtime(&self) -> bool {
        const PLAIN: [&str; 9] =
            ["", "runc", "crun", "nvidia", "nvidia-cdi", "nvidia-legacy", "nvidia-experimental", "amd", "habana"];
        PLAIN.contains(&&*self.runtime_class)
    }
}

/// A ResourceClaim that a pod uses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct DeviceClaim {
    /// Empty if the pod does not say what its claim is called.
    pub name: String,
    /// For a claim that was made for extended resources, those of its GPUs that `Pod::gpus` has already.
    pub counted: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    pub kind: CompactString,
    pub name: CompactString,
    pub uid: String,
}

/// A request to the API server on which a pod's removal can depend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub(crate) enum PodWrite {
    /// A controller removes its finalizer.
    Update,
    /// The kubelet reports that the pod has ended.
    Status,
    /// The kubelet confirms tear-down.
    Delete,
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
    /// Among those that are not native sidecars.
    pub work_running: bool,
    /// One ended as a container does that the runtime has lost: see `liveness`.
    pub any_maybe_lost: bool,
    /// Of those, one ended as neither a SIGKILL nor a reboot ends it, but as the death of its shim does.
    pub any_maybe_shimless: bool,
    /// The kernel killed one of its processes, which says nothing of the others.
    pub any_oom_killed: bool,
    pub any_nonzero_exit: bool,
    /// Each of `spec.containers` has `state.terminated`, and none because the runtime lost track of it.
    pub all_terminated: bool,
    pub never_restart: bool,
    /// When the kubelet last saw a container end or the sandbox stop, in Unix seconds.
    pub last_end: Option<i64>,
}

/// A pod's finalizers, sorted. The rules see all of them; only the names are cut to a bounded size.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Finalizers {
    names: Vec<String>,
    pub job_tracking: bool,
    pub only_garbage_collector: bool,
}

impl Finalizers {
    /// Without it the garbage collector deletes the dependents that were meant to stay.
    pub const ORPHAN: &str = "orphan";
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
        matches!(name, "foregroundDeletion" | Self::ORPHAN)
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// For display: ends in `+N more` if some were left out.
    pub fn names(&self) -> &[String] {
        &self.names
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

    #[test]
    fn names_are_kept_as_far_as_they_fit_in_a_kibibyte() {
        let kept = |length| Finalizers::new(vec!["x".repeat(length); 4]).names().last().unwrap().clone();
        assert_eq!((kept(255).len(), &*kept(256)), (255, "+1 more"));
    }

    #[test]
    fn only_a_runtime_that_is_known_to_be_plain_counts_as_plain() {
        let stays = |class: &str| Pod { runtime_class: class.into(), ..Pod::default() }.has_a_plain_runtime();
        assert_eq!(["", "nvidia", "kata", "unheard-of"].map(stays), [true, true, false, false]);
    }
}
