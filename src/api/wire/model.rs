//! The fields of Kubernetes objects that are read. Tags are those of `k8s.io/api`'s `generated.proto` files.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Result;
use super::field::{Field, Quantity, Time, Value, messages, object, read_unless_null};

pub(crate) type Labels = BTreeMap<String, String>;
pub(crate) type Resources = BTreeMap<String, Quantity>;

messages! {
    ListMeta {
        2 "resourceVersion" resource_version: String,
        3 "continue" next_page: String,
    }
    Status {
        3 "message" message: String,
        4 "reason" reason: String,
        6 "code" code: i64,
    }
    Metadata {
        1 "name" name: String,
        3 "namespace" namespace: String,
        5 "uid" uid: String,
        6 "resourceVersion" resource_version: String,
        8 "creationTimestamp" created: Time,
        9 "deletionTimestamp" deleted: Time,
        10 "deletionGracePeriodSeconds" grace_seconds: Option<i64>,
        11 "labels" labels: Labels,
        12 "annotations" annotations: Labels,
        13 "ownerReferences" owners: Vec<OwnerReference>,
        14 "finalizers" finalizers: Vec<String>,
    }
    OwnerReference {
        1 "kind" kind: String,
        3 "name" name: String,
        4 "uid" uid: String,
        5 "apiVersion" api_version: String,
        6 "controller" controller: bool,
    }
    /// Any object, for its metadata alone.
    Object {
        1 "metadata" metadata: Metadata,
    }

    Pod {
        1 "metadata" metadata: Metadata,
        2 "spec" spec: PodSpec,
        3 "status" status: PodStatus,
    }
    PodSpec {
        2 "containers" containers: Vec<Container>,
        3 "restartPolicy" restart_policy: String,
        10 "nodeName" node: String,
        20 "initContainers" init_containers: Vec<Container>,
        24 "priorityClassName" priority_class: String,
        39 "resourceClaims" resource_claims: Vec<()>,
        0 "ephemeralContainers" ephemeral_containers: Vec<Container>,
        0 "volumes" volumes: Vec<Volume>,
    }
    Container {
        1 "name" name: String,
        7 "env" env: Vec<EnvVar>,
        8 "resources" resources: Requirements,
        24 "restartPolicy" restart_policy: Option<String>,
        25 "restartPolicyRules" restart_rules: Vec<()>,
    }
    EnvVar {
        1 "name" name: String,
        2 "value" value: String,
        3 "valueFrom" value_from: Option<()>,
    }
    Requirements {
        1 "limits" limits: Resources,
        2 "requests" requests: Resources,
    }
    Volume {
        0 "name" name: String,
        0 "emptyDir" empty_dir: Option<()>,
        0 "ephemeral" ephemeral: Option<()>,
        0 "persistentVolumeClaim" claim: Option<VolumeClaim>,
    }
    VolumeClaim {
        0 "claimName" name: String,
    }
    PodStatus {
        1 "phase" phase: String,
        2 "conditions" conditions: Vec<Condition>,
        4 "reason" reason: String,
        8 "containerStatuses" containers: Vec<ContainerStatus>,
        10 "initContainerStatuses" init_containers: Vec<ContainerStatus>,
        13 "ephemeralContainerStatuses" ephemeral_containers: Vec<ContainerStatus>,
    }
    /// Of a pod or a node.
    Condition {
        1 "type" kind: String,
        2 "status" status: String,
        5 "reason" reason: String,
    }
    ContainerStatus {
        1 "name" name: String,
        2 "state" state: ContainerState,
    }
    ContainerState {
        2 "running" running: Option<()>,
        3 "terminated" terminated: Option<Terminated>,
    }
    Terminated {
        1 "exitCode" exit_code: i64,
        3 "reason" reason: String,
    }

    Node {
        1 "metadata" metadata: Metadata,
        2 "spec" spec: NodeSpec,
        3 "status" status: NodeStatus,
    }
    NodeSpec {
        4 "unschedulable" cordoned: bool,
        5 "taints" taints: Vec<Taint>,
    }
    Taint {
        1 "key" key: String,
    }
    NodeStatus {
        2 "allocatable" allocatable: Resources,
        4 "conditions" conditions: Vec<Condition>,
        7 "nodeInfo" info: NodeInfo,
    }
    NodeInfo {
        3 "bootID" boot_id: String,
    }

    /// A `v1` Event. Files may also hold the `events.k8s.io/v1` form, whose names come last.
    Event {
        1 "metadata" metadata: Metadata,
        2 "involvedObject" involved: Reference,
        3 "reason" reason: String,
        4 "message" message: String,
        7 "lastTimestamp" last_seen: Time,
        8 "count" count: i64,
        10 "eventTime" event_time: Time,
        11 "series" series: Series,
        0 "regarding" involved_in_new_form: Option<Reference>,
        0 "note" note: Option<String>,
        0 "deprecatedLastTimestamp" deprecated_last_seen: Time,
        0 "deprecatedCount" deprecated_count: i64,
    }
    Reference {
        4 "uid" uid: String,
    }
    Series {
        1 "count" count: i64,
        2 "lastObservedTime" last_seen: Time,
    }
}

impl Event {
    pub fn pod_uid(&self) -> &str {
        &self.involved_in_new_form.as_ref().unwrap_or(&self.involved).uid
    }

    pub fn text(&self) -> &str {
        self.note.as_ref().unwrap_or(&self.message)
    }

    pub fn occurrences(&self) -> i64 {
        self.count.max(self.series.count).max(self.deprecated_count).max(1)
    }

    pub fn latest(&self) -> Option<jiff::Timestamp> {
        let times = [&self.series.last_seen, &self.last_seen, &self.deprecated_last_seen, &self.event_time];
        times.into_iter().filter_map(Time::timestamp).max().or(self.metadata.created.timestamp())
    }
}
