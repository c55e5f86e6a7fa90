//! The fields of Kubernetes objects that are read. Tags are those of `k8s.io/api`'s `generated.proto` files.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Result;
use super::field::{Field, Quantity, Time, Value, messages, read_member};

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
        1 "volumes" volumes: Vec<Volume>,
        2 "containers" containers: Vec<Container>,
        3 "restartPolicy" restart_policy: String,
        4 "terminationGracePeriodSeconds" termination_grace_seconds: i64,
        10 "nodeName" node: String,
        12 "hostPID" host_pid: bool,
        20 "initContainers" init_containers: Vec<Container>,
        24 "priorityClassName" priority_class: String,
        29 "runtimeClassName" runtime_class: String,
        34 "ephemeralContainers" ephemeral_containers: Vec<EphemeralContainer>,
        39 "resourceClaims" resource_claims: Vec<PodClaim>,
    }
    PodClaim {
        1 "name" name: String,
        3 "resourceClaimName" claim: String,
    }
    EphemeralContainer {
        1 "" common: Container,
    }
    Container {
        1 "name" name: String,
        2 "image" image: String,
        3 "command" command: Vec<String>,
        4 "args" args: Vec<String>,
        5 "workingDir" directory: String,
        7 "env" env: Vec<EnvVar>,
        8 "resources" resources: Requirements,
        9 "volumeMounts" mounts: Vec<VolumeMount>,
        10 "livenessProbe" liveness_probe: Option<Probe>,
        11 "readinessProbe" readiness_probe: Option<Probe>,
        12 "lifecycle" lifecycle: Lifecycle,
        15 "securityContext" security: Security,
        22 "startupProbe" startup_probe: Option<Probe>,
        24 "restartPolicy" restart_policy: Option<String>,
        25 "restartPolicyRules" restart_rules: Vec<()>,
    }
    VolumeMount {
        1 "name" volume: String,
        5 "mountPropagation" propagation: String,
    }
    Lifecycle {
        1 "postStart" post_start: Option<Handler>,
        2 "preStop" pre_stop: Option<Handler>,
    }
    Probe {
        1 "" handler: Handler,
    }
    Handler {
        1 "exec" exec: Exec,
        2 "httpGet" request: HttpGet,
    }
    Exec {
        1 "command" command: Vec<String>,
    }
    HttpGet {
        1 "path" path: String,
        5 "httpHeaders" headers: Vec<HttpHeader>,
    }
    HttpHeader {
        2 "value" value: String,
    }
    Security {
        1 "capabilities" capabilities: Capabilities,
        2 "privileged" privileged: bool,
    }
    Capabilities {
        1 "add" added: Vec<String>,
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
        1 "name" name: String,
        2 "" source: VolumeSource,
    }
    VolumeSource {
        1 "hostPath" host_path: Option<HostPath>,
        2 "emptyDir" empty_dir: Option<()>,
        5 "gitRepo" git: Option<GitVolume>,
        7 "nfs" nfs: Option<NfsVolume>,
        10 "persistentVolumeClaim" claim: Option<VolumeClaim>,
        12 "flexVolume" flex: Option<FlexVolume>,
        28 "csi" csi: Option<CsiVolume>,
        29 "ephemeral" ephemeral: Option<()>,
    }
    HostPath {
        1 "path" path: String,
    }
    GitVolume {
        1 "repository" repository: String,
    }
    FlexVolume {
        5 "options" options: Labels,
    }
    NfsVolume {
        1 "server" server: String,
    }
    VolumeClaim {
        1 "claimName" name: String,
    }
    CsiVolume {
        1 "driver" driver: String,
        4 "volumeAttributes" attributes: Labels,
    }
    PodStatus {
        1 "phase" phase: String,
        2 "conditions" conditions: Vec<Condition>,
        4 "reason" reason: String,
        7 "startTime" started: Time,
        8 "containerStatuses" containers: Vec<ContainerStatus>,
        10 "initContainerStatuses" init_containers: Vec<ContainerStatus>,
        13 "ephemeralContainerStatuses" ephemeral_containers: Vec<ContainerStatus>,
        15 "resourceClaimStatuses" resource_claims: Vec<PodClaimStatus>,
        18 "extendedResourceClaimStatus" extended_claim: Option<ExtendedClaim>,
    }
    PodClaimStatus {
        1 "name" name: String,
        2 "resourceClaimName" claim: String,
    }
    ExtendedClaim {
        1 "requestMappings" requests: Vec<ExtendedRequest>,
        2 "resourceClaimName" claim: String,
    }
    ExtendedRequest {
        2 "resourceName" resource: String,
    }
    Condition {
        1 "type" kind: String,
        2 "status" status: String,
        4 "lastTransitionTime" changed: Time,
        5 "reason" reason: String,
    }
    ContainerStatus {
        1 "name" name: String,
        2 "state" state: ContainerState,
        3 "lastState" last_state: ContainerState,
    }
    Waiting {
        1 "reason" reason: String,
    }
    ContainerState {
        1 "waiting" waiting: Option<Waiting>,
        2 "running" running: Option<()>,
        3 "terminated" terminated: Option<Terminated>,
    }
    Terminated {
        1 "exitCode" exit_code: i64,
        3 "reason" reason: String,
        4 "message" message: String,
        6 "finishedAt" finished: Time,
    }

    Node {
        1 "metadata" metadata: Metadata,
        2 "spec" spec: NodeSpec,
        3 "status" status: NodeStatus,
    }
    NodeSpec {
        5 "taints" taints: Vec<Taint>,
    }
    Taint {
        1 "key" key: String,
        2 "value" value: String,
    }
    NodeStatus {
        4 "conditions" conditions: Vec<NodeCondition>,
        7 "nodeInfo" info: NodeInfo,
    }
    NodeCondition {
        1 "type" kind: String,
        2 "status" status: String,
        4 "lastTransitionTime" changed: Time,
        5 "reason" reason: String,
        6 "message" message: String,
    }
    NodeInfo {
        3 "bootID" boot_id: String,
        7 "kubeletVersion" kubelet_version: String,
    }

    /// The same in every version of `resource.k8s.io` from Kubernetes 1.31 on.
    ResourceClaim {
        1 "metadata" metadata: Metadata,
        3 "status" status: ClaimStatus,
    }
    ClaimStatus {
        1 "allocation" allocation: Allocation,
        2 "reservedFor" reserved_for: Vec<Consumer>,
    }
    Consumer {
        5 "uid" uid: String,
    }
    Allocation {
        1 "devices" devices: AllocatedDevices,
    }
    AllocatedDevices {
        1 "results" results: Vec<Device>,
    }
    Device {
        2 "driver" driver: String,
        3 "pool" pool: String,
        4 "device" name: String,
    }

    /// A `v1` Event. Files may also hold the `events.k8s.io/v1` form, whose names come second.
    Event {
        1 "metadata" metadata: Metadata,
        2 "involvedObject" | "regarding" involved: Reference,
        3 "reason" reason: String,
        4 "message" | "note" message: String,
        5 "source" | "deprecatedSource" source: EventSource,
        6 "firstTimestamp" | "deprecatedFirstTimestamp" first_seen: Time,
        7 "lastTimestamp" | "deprecatedLastTimestamp" last_seen: Time,
        8 "count" | "deprecatedCount" count: i64,
        9 "type" kind: String,
        10 "eventTime" event_time: Time,
        11 "series" series: Series,
        15 "reportingInstance" reporting_instance: String,
    }
    Reference {
        1 "kind" kind: String,
        2 "namespace" namespace: String,
        3 "name" name: String,
        4 "uid" uid: String,
        7 "fieldPath" field_path: String,
    }
    EventSource {
        2 "host" host: String,
    }
    Series {
        1 "count" count: i64,
        2 "lastObservedTime" last_seen: Time,
    }
}

impl Pod {
    /// Regular, init and ephemeral ones.
    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        let PodSpec { containers, init_containers, ephemeral_containers, .. } = &self.spec;
        containers.iter().chain(init_containers).chain(ephemeral_containers.iter().map(|container| &container.common))
    }

    pub fn statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.containers.iter().chain(&self.status.init_containers).chain(&self.status.ephemeral_containers)
    }
}

impl Metadata {
    pub fn has_owner_of_kind(&self, kind: &str) -> bool {
        self.owners.iter().any(|owner| owner.kind == kind)
    }

    /// For a mirror pod, the ID under which the kubelet runs its static pod. A kubelet makes its Node the owner.
    pub fn static_pod_id(&self) -> Option<&String> {
        self.annotations.get("kubernetes.io/config.mirror").filter(|_| self.has_owner_of_kind("Node"))
    }
}

impl Volume {
    /// The PersistentVolumeClaim behind it. That of an ephemeral volume is named after the pod.
    pub fn claim_name(&self, pod: &str) -> Option<String> {
        let named = self.source.claim.as_ref().map(|claim| claim.name.clone());
        named.or(self.source.ephemeral.map(|()| format!("{pod}-{}", self.name)))
    }
}

impl Event {
    pub fn pod_uid(&self) -> &str {
        &self.involved.uid
    }

    pub fn text(&self) -> &str {
        &self.message
    }

    pub fn is_a_warning(&self) -> bool {
        self.kind == "Warning"
    }

    pub fn occurrences(&self) -> i64 {
        self.count.max(self.series.count).max(1)
    }

    pub fn earliest(&self) -> Option<jiff::Timestamp> {
        self.first_seen.timestamp().or(self.event_time.timestamp())
    }

    pub fn latest(&self) -> Option<jiff::Timestamp> {
        let times = [&self.series.last_seen, &self.last_seen, &self.event_time];
        times.into_iter().filter_map(Time::timestamp).max().or(self.metadata.created.timestamp())
    }
}
