//! Reduces Kubernetes objects to the facts that are kept. Everything else, secrets included, is dropped here.

use std::collections::{BTreeSet, HashSet};

use globset::GlobSet;

use super::wire::{Time, model};
use crate::diagnosis::deadline::Deadline;
use crate::diagnosis::facts::{ContainerState, Containers, Finalizers, KillFailure, Lookup, Node, OptIn, Owner, Pod};
use crate::diagnosis::gpus::{self, Demand};
use crate::diagnosis::iris;

pub(crate) const FAILED_KILL_POD: &str = "FailedKillPod";
pub(crate) const RELEASED_CONDITION: &str = "StuckPodReleased";
pub(crate) const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";

/// Kubernetes' longest object name. Fields that the API server does not bound are cut to it.
const MAX_TEXT_BYTES: usize = 253;

fn bounded(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Extractor {
    pub gpu_resources: GlobSet,
    /// Keys of the pod labels to keep.
    pub labels: Vec<String>,
}

impl Extractor {
    /// `None` unless the pod is terminating.
    pub fn pod(&self, pod: &model::Pod) -> Option<Pod> {
        let model::Pod { metadata, spec, status } = pod;
        let deadline = match &metadata.deleted {
            Time::Absent => return None,
            Time::At(deletion) => Deadline::new(*deletion, metadata.created.timestamp()),
            Time::Malformed(text) => Deadline::Invalid(bounded(text)),
        };
        let has_condition = |kind: &str| status.conditions.iter().any(|condition| condition.kind == kind);
        let collected = status.conditions.iter().any(|c| c.kind == "DisruptionTarget" && c.reason == "DeletionByPodGC");
        let is_job = |owner: &&model::OwnerReference| owner.kind == "Job" && owner.api_version.starts_with("batch/");
        Some(Pod {
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            resource_version: metadata.resource_version.clone(),
            node: Some(bounded(&spec.node)).filter(|name| !name.is_empty()),
            deadline,
            grace_seconds: metadata.grace_seconds,
            finalizers: Finalizers::new(metadata.finalizers.clone()),
            phase: status.phase.parse().unwrap_or_default(),
            has_status_reason: !status.reason.is_empty(),
            phase_set_by_controller: collected
                || has_condition("KueueFailureRecovery")
                || has_condition(RELEASED_CONDITION),
            containers: containers(pod),
            gpus: self.gpus(spec),
            has_devices: has_devices(spec),
            iris_task_id: Some(iris_task_id(pod)).filter(|id| id.len() <= iris::MAX_LABEL_BYTES).unwrap_or("").into(),
            owner: main_owner(metadata.owners.iter()),
            owning_job: main_owner(metadata.owners.iter().filter(is_job)),
            priority_class: bounded(&spec.priority_class),
            labels: self.labels.iter().map(|key| metadata.labels.get(key).map_or("".into(), |v| bounded(v))).collect(),
            opt_in: opt_in(&metadata.annotations),
            released: has_condition(RELEASED_CONDITION),
        })
    }

    pub fn gpus(&self, spec: &model::PodSpec) -> u32 {
        let init = spec.init_containers.iter().map(|container| -> (_, fn(u32) -> Demand) {
            (
                container,
                if container.restart_policy.as_deref() == Some("Always") { Demand::Sidecar } else { Demand::Init },
            )
        });
        let regular =
            spec.containers.iter().map(|container| -> (_, fn(u32) -> Demand) { (container, Demand::Regular) });
        gpus::count(init.chain(regular).flat_map(|(container, demand)| {
            let model::Requirements { limits, requests } = &container.resources;
            let names: BTreeSet<&String> = limits.keys().chain(requests.keys()).collect();
            names.into_iter().filter(|name| self.gpu_resources.is_match(name)).map(move |name| {
                let amount = |list: &model::Resources| list.get(name).map_or(0, |text| gpus::parse_quantity(&text.0));
                (name.as_str(), demand(amount(limits).max(amount(requests))))
            })
        }))
    }

    pub fn allocatable_gpus(&self, node: &model::Node) -> u32 {
        let resources = node.status.allocatable.iter().filter(|(name, _)| self.gpu_resources.is_match(name));
        resources.map(|(_, amount)| gpus::parse_quantity(&amount.0)).fold(0, u32::saturating_add)
    }
}

/// The ID at its full length, or an empty string. The last entry wins, as it did for the process.
pub(crate) fn iris_task_id(pod: &model::Pod) -> &str {
    let task = pod.spec.containers.iter().find(|container| container.name == iris::CONTAINER);
    let entry = task.and_then(|task| task.env.iter().rfind(|entry| entry.name == iris::VARIABLE));
    entry.filter(|entry| entry.value_from.is_none()).map_or("", |entry| &entry.value)
}

fn has_devices(spec: &model::PodSpec) -> bool {
    let resources = spec.containers.iter().chain(&spec.init_containers).map(|container| &container.resources);
    let mut names = resources.flat_map(|resources| resources.limits.keys().chain(resources.requests.keys()));
    let marks = ["gpu", "nvidia.com/", "deviceclass.resource.kubernetes.io/"];
    !spec.resource_claims.is_empty() || names.any(|name| marks.iter().any(|mark| name.contains(mark)))
}

/// The controller among `owners`, or else the first.
pub(crate) fn main_owner<'a>(owners: impl Iterator<Item = &'a model::OwnerReference>) -> Option<Owner> {
    let owner = owners.min_by_key(|owner| !owner.controller)?;
    Some(Owner { kind: bounded(&owner.kind), name: bounded(&owner.name), uid: bounded(&owner.uid) })
}

/// What a read by name says about `owner`. A namesake with another UID shows that it is gone.
pub(crate) fn by_uid(answer: Lookup<model::Object>, owner: &Owner) -> Lookup<()> {
    match answer {
        Lookup::Found(found) if found.metadata.uid != owner.uid => Lookup::Missing,
        answer => answer.map(|_| ()),
    }
}

fn containers(pod: &model::Pod) -> Containers {
    let model::Pod { spec, status, .. } = pod;
    let states = || {
        status.containers.iter().chain(&status.init_containers).chain(&status.ephemeral_containers).map(|s| &s.state)
    };
    let ended = |status: &&model::ContainerStatus| {
        status.state.terminated.as_ref().is_some_and(|end| end.reason != "ContainerStatusUnknown")
    };
    let terminated: HashSet<&String> = status.containers.iter().filter(ended).map(|status| &status.name).collect();
    // A dump with its spec cut away must not read as "every container has terminated".
    let all_terminated = !spec.containers.is_empty() && spec.containers.iter().all(|c| terminated.contains(&c.name));
    Containers {
        any_running: states().any(|state| state.running.is_some()),
        any_nonzero_exit: states().filter_map(|state| state.terminated.as_ref()).any(|end| end.exit_code != 0),
        regular: if all_terminated { ContainerState::AllTerminated } else { ContainerState::NotAllTerminated },
        // From Kubernetes 1.34 a container can override the pod's policy.
        never_restart: spec.containers.iter().all(|container| {
            container.restart_policy.as_ref().unwrap_or(&spec.restart_policy) == "Never"
                && container.restart_rules.is_empty()
        }),
    }
}

fn opt_in(annotations: &model::Labels) -> Option<OptIn> {
    let grants = |key: &str| annotations.get(key).is_some_and(|value| value == "true");
    if grants("kueue.x-k8s.io/safe-to-forcefully-delete") {
        Some(OptIn::MarkFailedAndDelete)
    } else {
        grants("kueue.x-k8s.io/safe-to-forcefully-terminate").then_some(OptIn::MarkFailed)
    }
}

pub(crate) fn node(node: &model::Node) -> Node {
    let has_taint = |key: &str| node.spec.taints.iter().any(|taint| taint.key == key);
    let ready = node.status.conditions.iter().find(|condition| condition.kind == "Ready");
    let zone = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"]
        .iter()
        .find_map(|key| node.metadata.labels.get(*key));
    Node {
        ready: ready.and_then(|condition| condition.status.parse().ok()),
        unreachable_taint: has_taint("node.kubernetes.io/unreachable"),
        out_of_service_taint: has_taint(OUT_OF_SERVICE_TAINT),
        zone: zone.map_or("".into(), |zone| bounded(zone)),
        boot_id: bounded(&node.status.info.boot_id),
    }
}

pub(crate) fn kill_failure(event: &model::Event) -> Option<KillFailure> {
    (event.reason == FAILED_KILL_POD).then(|| KillFailure {
        second: event.latest().map_or(0, |time| time.as_second()),
        revision: event.metadata.resource_version.parse().unwrap_or(0),
        sandbox: event.text().contains("KillPodSandboxError"),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::wire::Raw;

    fn facts(spec: Value, status: Value) -> Pod {
        let pod = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}, "spec": spec, "status": status});
        let extractor =
            Extractor { gpu_resources: GlobSet::new([globset::Glob::new("*/gpu").unwrap()]).unwrap(), labels: vec![] };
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
            assert_eq!(facts(spec, json!({})).iris_task_id, expected);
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
    }

    #[test]
    fn a_container_without_a_status_has_not_terminated() {
        let status = json!({"containerStatuses": [{"name": "a", "state": {"terminated": {}}}]});
        for spec in [json!({"containers": [{"name": "a"}, {"name": "b"}]}), json!({})] {
            assert_eq!(facts(spec, status.clone()).containers.regular, ContainerState::NotAllTerminated);
        }
    }
}
