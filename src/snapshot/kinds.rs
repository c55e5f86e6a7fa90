//! The kinds of which more than the metadata is read. Of any other, saved files and dumps keep only that.

use crate::api::claims;
use crate::api::resource::Resource;
use crate::diagnosis::workload::kueue;

/// The agent's pods are kept apart from the others, and whole, since they must be compared with their DaemonSet.
pub(crate) const AGENT_PODS: Resource = Resource::namespaced("/api/v1", "pods", "AgentPod");
pub(crate) const AGENT_LABEL: &str = "app.kubernetes.io/name=stuck-pod-agent";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Kind {
    pub name: &'static str,
    pub group: &'static str,
    pub plural: &'static str,
}

const fn kind(name: &'static str, group: &'static str, plural: &'static str) -> Kind {
    Kind { name, group, plural }
}

const KINDS: [Kind; 25] = [
    kind("Pod", "", "pods"),
    kind(AGENT_PODS.kind, "", "pods"),
    kind("Node", "", "nodes"),
    kind("Namespace", "", "namespaces"),
    kind("Event", "", "events"),
    kind("Service", "", "services"),
    kind("PersistentVolume", "", "persistentvolumes"),
    kind("PersistentVolumeClaim", "", "persistentvolumeclaims"),
    kind("Job", "batch", "jobs"),
    kind("StatefulSet", "apps", "statefulsets"),
    kind("DaemonSet", "apps", "daemonsets"),
    kind("PodDisruptionBudget", "policy", "poddisruptionbudgets"),
    kind("Lease", "coordination.k8s.io", "leases"),
    kind("EndpointSlice", "discovery.k8s.io", "endpointslices"),
    kind("ResourceClaim", "resource.k8s.io", "resourceclaims"),
    kind("RuntimeClass", "node.k8s.io", "runtimeclasses"),
    kind("Workload", kueue::GROUP, "workloads"),
    kind("CSINode", "storage.k8s.io", "csinodes"),
    kind("VolumeAttachment", "storage.k8s.io", "volumeattachments"),
    kind("VolumeSnapshot", "snapshot.storage.k8s.io", "volumesnapshots"),
    kind("APIService", "apiregistration.k8s.io", "apiservices"),
    kind("CustomResourceDefinition", "apiextensions.k8s.io", "customresourcedefinitions"),
    kind("ClusterRoleBinding", "rbac.authorization.k8s.io", "clusterrolebindings"),
    kind("MutatingWebhookConfiguration", "admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
    kind("ValidatingWebhookConfiguration", "admissionregistration.k8s.io", "validatingwebhookconfigurations"),
];

/// The group in an `apiVersion`, or in the path of an API such as `/apis/batch/v1`.
pub(crate) fn group_of(api: &str) -> &str {
    api.trim_start_matches("/apis/").split_once('/').map_or("", |(group, _)| group)
}

/// The paths under which a cluster may serve `resource`, the newest first. Empty if there is only its own.
pub(super) fn versions(resource: Resource) -> Vec<&'static str> {
    match resource.kind {
        "ResourceClaim" | "ResourceSlice" => claims::VERSIONS.map(|version| version.api).into(),
        "Workload" => kueue::APIS.into(),
        _ => Vec::new(),
    }
}

/// The name under which saved objects of this kind are kept.
pub(super) fn table(api_version: &str, kind: &str) -> String {
    Kind::named(api_version, kind).map_or_else(|| format!("{kind}.{}", group_of(api_version)), |_| kind.into())
}

/// The reverse of [`table`].
pub(super) fn group_and_kind(table: &str) -> (&str, &str) {
    match table.split_once('.') {
        Some((kind, group)) => (group, kind),
        None => (Kind::named("", table).map_or("", |kind| kind.group), table),
    }
}

pub(super) fn plural(table: &str) -> &str {
    let of_metadata = || table.rsplit('/').next().unwrap_or(table);
    Kind::named("", table).map_or_else(of_metadata, |kind| kind.plural)
}

impl Kind {
    /// Other projects have kinds named Job and Node too, in groups with a dot.
    pub fn named(api_version: &str, name: &str) -> Option<&'static Self> {
        let group = group_of(api_version);
        let is_builtin = !group.contains('.') || group == "events.k8s.io";
        KINDS.iter().find(|kind| kind.name == name && (kind.group == group || is_builtin))
    }

    pub fn with_plural(plural: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.plural == plural)
    }
}
