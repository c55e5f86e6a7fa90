//! Reduces Kubernetes objects to the facts that are kept. Everything else, secrets included, is dropped here.

mod containers;
mod devices;
mod kill_failure;
mod node;

use std::borrow::Borrow;
use std::sync::Arc;

use globset::GlobSet;

use super::wire::{Time, model};
use crate::diagnosis::deadline::Deadline;
use crate::diagnosis::facts::{Finalizers, Lookup, Owner, Pod};
use crate::diagnosis::gpus;
use crate::diagnosis::workload::task::Task;
use crate::diagnosis::workload::{Environment, Marks, Workload, kueue};
use crate::text::bounded;
pub(crate) use kill_failure::{FAILED_KILL_POD, event_subject, is_kill_error_word, is_subject, kill_failure};
pub(crate) use node::{node, reports_fault};

pub(crate) const RELEASED_CONDITION: &str = "StuckPodReleased";

#[derive(Clone, Debug, Default)]
pub(crate) struct Extractor {
    pub gpu_resources: GlobSet,
    pub gpu_drivers: GlobSet,
    /// Keys of the pod labels to keep.
    pub labels: Vec<String>,
}

impl Extractor {
    /// `None` unless the pod is terminating.
    pub fn pod(&self, pod: &model::Pod) -> Option<Pod> {
        let model::Pod { metadata, spec, status } = pod;
        let deadline = deadline(metadata)?;
        let has_condition = |kind: &str| status.conditions.iter().any(|condition| condition.kind == kind);
        let collected = status.conditions.iter().any(|c| c.kind == "DisruptionTarget" && c.reason == "DeletionByPodGC");
        let owner = main_owner(metadata.owners.iter()).map(Arc::new);
        Some(Pod {
            namespace: metadata.namespace.as_str().into(),
            name: metadata.name.as_str().into(),
            uid: metadata.uid.clone(),
            resource_version: metadata.resource_version.clone(),
            node: (!spec.node.is_empty()).then(|| bounded(&spec.node).into()),
            created: metadata.created.timestamp(),
            deadline,
            grace_seconds: metadata.grace_seconds,
            own_grace_seconds: spec.termination_grace_seconds,
            finalizers: Finalizers::new(metadata.finalizers.clone()),
            phase: status.phase.parse().unwrap_or_default(),
            has_status_reason: !status.reason.is_empty(),
            phase_set_by_controller: collected
                || has_condition(kueue::RECOVERY_CONDITION)
                || has_condition(RELEASED_CONDITION),
            containers: containers::summary(pod),
            runtime_class: bounded(&spec.runtime_class),
            can_leave_its_cgroup: containers::can_leave_its_cgroup(pod),
            gpus: self.gpus(pod),
            claims: self.claims(pod),
            has_devices: devices::has_any(spec) || gpus::shared(&metadata.annotations) > 0,
            task: Task::of(pod).filter(Task::fits_in_a_label),
            workload: workload(pod),
            owning_job: owning_job(metadata)
                .map(|job| owner.clone().filter(|one| **one == job).unwrap_or_else(|| job.into())),
            owner,
            priority_class: bounded(&spec.priority_class).into(),
            labels: self.labels.iter().map(|key| metadata.labels.get(key).map_or("".into(), |v| bounded(v))).collect(),
            opt_in: with_marks(pod, kueue::opt_in),
            released: has_condition(RELEASED_CONDITION),
        })
    }
}

/// `None` unless the object is being deleted.
pub(crate) fn deadline(metadata: &model::Metadata) -> Option<Deadline> {
    match &metadata.deleted {
        Time::Absent => None,
        Time::At(deletion) => Some(Deadline::new(*deletion, metadata.created.timestamp())),
        Time::Malformed(text) => Some(Deadline::Invalid(bounded(text))),
    }
}

impl Environment for model::Pod {
    /// The last entry wins, as it did for the process.
    fn value(&self, container: Option<&str>, variable: &str) -> Option<&str> {
        let container = self.spec.containers.iter().find(|one| container.is_none_or(|name| one.name == name))?;
        let entry = container.env.iter().rfind(|entry| entry.name == variable)?;
        entry.value_from.is_none().then_some(&entry.value)
    }
}

/// Asks a question of what the schedulers left on any pod, terminating or not.
pub(crate) fn with_marks<T>(pod: &model::Pod, ask: impl FnOnce(&Marks) -> T) -> T {
    let model::Metadata { namespace, labels, annotations, finalizers, owners, .. } = &pod.metadata;
    let owner = main_owner(owners.iter());
    ask(&Marks { namespace, labels, annotations, finalizers, owner: owner.as_ref(), environment: pod })
}

/// Of any pod, terminating or not.
pub(crate) fn workload(pod: &model::Pod) -> Workload {
    with_marks(pod, Workload::of)
}

/// The controller among `owners`, or else the first.
pub(crate) fn main_owner<'a>(owners: impl Iterator<Item = &'a model::OwnerReference>) -> Option<Owner> {
    let owner = owners.min_by_key(|owner| !owner.controller)?;
    Some(Owner { kind: bounded(&owner.kind).into(), name: bounded(&owner.name).into(), uid: bounded(&owner.uid) })
}

pub(crate) fn owning_job(metadata: &model::Metadata) -> Option<Owner> {
    main_owner(metadata.owners.iter().filter(|owner| owner.kind == "Job" && owner.api_version.starts_with("batch/")))
}

/// What a read by name says about `owner`. A namesake with another UID shows that it is gone.
pub(crate) fn by_uid(answer: Lookup<impl Borrow<model::Object>>, owner: &Owner) -> Lookup<()> {
    match answer {
        Lookup::Found(found) if found.borrow().metadata.uid != owner.uid => Lookup::Missing,
        answer => answer.map(|_| ()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::wire::Raw;

    fn facts(spec: Value, status: Value) -> Pod {
        let pod = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}, "spec": spec, "status": status});
        let extractor = Extractor {
            gpu_resources: GlobSet::new([globset::Glob::new("*/gpu").unwrap()]).unwrap(),
            ..Extractor::default()
        };
        extractor.pod(&Raw::Parsed(&pod).decode().unwrap()).unwrap()
    }

    #[test]
    fn the_iris_id_is_the_last_literal_in_the_task_container() {
        let id = |value: &str| json!({"name": "IRIS_TASK_ID", "value": value});
        let indirect = json!({"name": "IRIS_TASK_ID", "valueFrom": {}});
        let (longest, too_long) = ("x".repeat(1024), "x".repeat(1025));
        for (spec, expected) in [
            (json!({"containers": [{"name": "task", "env": [id("first"), id("last")]}]}), "last"),
            (json!({"containers": [{"name": "task", "env": [id("first"), indirect]}]}), ""),
            (json!({"containers": [{"name": "logs", "env": [id("sidecar")]}, {"name": "task"}]}), ""),
            (json!({"initContainers": [{"name": "task", "env": [id("init")]}]}), ""),
            (json!({"containers": [{"name": "task", "env": [id(&longest)]}]}), &longest),
            (json!({"containers": [{"name": "task", "env": [id(&too_long)]}]}), ""),
        ] {
            assert_eq!(facts(spec, json!({})).task.as_ref().map_or("", |task| &task.id), expected);
        }
    }

    #[test]
    fn a_container_counts_its_larger_amount_and_a_bad_quantity_counts_nothing() {
        let spec = json!({"containers": [
            {"resources": {"requests": {"a/gpu": "1", "cpu": "64"}, "limits": {"a/gpu": 2}}},
            {"resources": {"requests": {"b/gpu": "4"}, "limits": {"b/gpu": {"odd": true}}}},
        ]});
        assert_eq!(facts(spec, json!({})).gpus, 6);
    }

    #[test]
    fn a_container_can_override_a_policy_of_never() {
        let never = |container| facts(json!({"restartPolicy": "Never", "containers": [container]}), json!({}));
        assert!(never(json!({})).containers.never_restart);
        assert!(!never(json!({"restartPolicy": "Always"})).containers.never_restart);
        assert!(!never(json!({"restartPolicy": "Never", "restartPolicyRules": [{}]})).containers.never_restart);

        let sidecar = json!({"restartPolicy": "Always", "restartPolicyRules": [{"action": "RestartAllContainers"}]});
        let spec = json!({"restartPolicy": "Never", "containers": [{}], "initContainers": [sidecar]});
        assert!(!facts(spec, json!({})).containers.never_restart);
    }

    #[test]
    fn a_container_without_a_status_has_not_terminated() {
        let status = json!({"containerStatuses": [{"name": "a", "state": {"terminated": {}}}]});
        for spec in [json!({"containers": [{"name": "a"}, {"name": "b"}]}), json!({})] {
            assert!(!facts(spec, status.clone()).containers.all_terminated);
        }
    }
}
