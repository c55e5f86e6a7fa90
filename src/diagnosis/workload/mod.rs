//! Whose work a pod is. Each scheduler or operator has one file here, and one entry in [`SCHEDULERS`].
//!
//! Only the pod is read, so the answer is the same after its owner has been deleted.

mod builtin;
pub(crate) mod iris;
mod jobset;
mod kubeflow;
pub(crate) mod kueue;
mod leader_worker_set;
mod ray;
pub(crate) mod task;
#[cfg(test)]
mod tests;
mod volcano;

use std::collections::BTreeMap;

use compact_str::CompactString;

use super::facts::Owner;
use crate::text::bounded;
use task::{Task, TaskScheduler};

/// The first that answers a question decides it, so one that wraps another comes before it.
const SCHEDULERS: &[Scheduler] = &[
    iris::SCHEDULER,
    kueue::SCHEDULER,
    kubeflow::SCHEDULER,
    jobset::SCHEDULER,
    ray::SCHEDULER,
    leader_worker_set::SCHEDULER,
    volcano::SCHEDULER,
    builtin::SCHEDULER,
];

/// What a scheduler can tell from a pod. Each answer is `None` for a pod that is not its own.
struct Scheduler {
    /// The kind and name of the top owner, as its user knows it.
    owner: for<'a> fn(&Marks<'a>) -> Option<(&'a str, &'a str)>,
    queue: for<'a> fn(&Marks<'a>) -> Option<&'a str>,
    /// A name for the pods that start and stop together with this one, unique in the namespace.
    gang: fn(&Marks) -> Option<String>,
    /// The keys of labels that have one value for all pods of an owner or a gang, narrowest first.
    shared_labels: &'static [&'static str],
    /// The keys of the annotations that it reads. A dump leaves out all others.
    annotations: &'static [&'static str],
    /// Likewise for environment variables.
    variables: &'static [&'static str],
    /// For one that starts new attempts by itself.
    tasks: Option<&'static dyn TaskScheduler>,
}

impl Scheduler {
    /// Tells nothing.
    const DEFAULT: Self = Self {
        owner: |_| None,
        queue: |_| None,
        gang: |_| None,
        shared_labels: &[],
        annotations: &[],
        variables: &[],
        tasks: None,
    };
}

pub(crate) fn reads_annotation(key: &str) -> bool {
    super::gpus::SHARE_ANNOTATIONS.contains(&key)
        || SCHEDULERS.iter().any(|scheduler| scheduler.annotations.contains(&key))
}

pub(crate) fn reads_variable(name: &str) -> bool {
    SCHEDULERS.iter().any(|scheduler| scheduler.variables.contains(&name))
}

/// What schedulers leave on a pod, terminating or not.
#[derive(Clone, Copy)]
pub(crate) struct Marks<'a> {
    pub namespace: &'a str,
    pub labels: &'a BTreeMap<String, String>,
    pub annotations: &'a BTreeMap<String, String>,
    pub finalizers: &'a [String],
    pub owner: Option<&'a Owner>,
    pub environment: &'a dyn Environment,
}

/// The literal environment of a pod's regular containers.
pub(crate) trait Environment {
    /// The variable's value in the named container, or in the first.
    fn value(&self, container: Option<&str>, variable: &str) -> Option<&str>;
}

impl<'a> Marks<'a> {
    fn label(&self, key: &str) -> Option<&'a str> {
        self.labels.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn annotation(&self, key: &str) -> Option<&'a str> {
        debug_assert!(reads_annotation(key), "a dump would lack {key}");
        self.annotations.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// For the first of these labels that the pod has, or empty.
    fn selector(&self, keys: &[&str]) -> String {
        keys.iter().find_map(|key| Some(format!("{key}={}", self.label(key)?))).unwrap_or_default()
    }

    /// The owner's name, if it is of this kind.
    fn owned_by(&self, kind: &str) -> Option<&'a str> {
        self.owner.filter(|owner| owner.kind == kind).map(|owner| &*owner.name)
    }
}

/// Each text is empty if the pod does not tell.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Workload {
    pub kind: CompactString,
    pub name: CompactString,
    pub queue: CompactString,
    pub gang: Option<Gang>,
    /// Tells this attempt from one of a resubmitted job that has the same ID. The pods of a job do not share it.
    pub attempt_uid: String,
}

/// Equal exactly for the members of one gang in one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Gang(pub Box<str>);

impl Workload {
    pub fn of(pod: &Marks) -> Self {
        let (kind, name) = SCHEDULERS.iter().find_map(|scheduler| (scheduler.owner)(pod)).unwrap_or_default();
        let gang = SCHEDULERS.iter().find_map(|scheduler| (scheduler.gang)(pod));
        let attempt_uid = SCHEDULERS.iter().find_map(|scheduler| scheduler.tasks?.attempt_uid(pod.environment));
        Self {
            kind: bounded(kind).into(),
            name: name.into(),
            queue: bounded(SCHEDULERS.iter().find_map(|scheduler| (scheduler.queue)(pod)).unwrap_or_default()).into(),
            gang: gang.map(|gang| Gang(format!("{}/{gang}", pod.namespace).into())),
            attempt_uid: bounded(attempt_uid.unwrap_or_default()),
        }
    }

    pub fn shares_gang_with(&self, other: &Self) -> bool {
        self.gang.is_some() && self.gang == other.gang
    }
}

/// A label selector that every pod of this pod's gang matches, among others. Empty if no label narrows them.
pub(crate) fn gang_selector(pod: &Marks) -> String {
    let of_owner: Vec<&str> = SCHEDULERS.iter().flat_map(|scheduler| scheduler.shared_labels).copied().collect();
    pod.selector(kueue::gang_labels(pod, &Workload::of(pod).kind).unwrap_or(&of_owner))
}

/// Likewise for the job of which the pod is a task.
pub(crate) fn job_selector(pod: &Marks) -> String {
    Task::of(pod.environment).map(|task| pod.selector(&[task.scheduler.job_label()])).unwrap_or_default()
}
