//! What a node's `stuck-pod-agent` says about a pod, through the API server's pod proxy.
//!
//! A tenant can copy any label, owner reference or DaemonSet, so trust starts from a namespace that no tenant chooses.

use std::collections::BTreeSet;
use std::rc::Rc;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use serde::Deserialize;
use serde_json::Value;

use super::Cluster;
use crate::api::resource::{Resource, is_object_name};
use crate::api::wire::Typed;
use crate::diagnosis::node_report::{NoReport, NodeReport, REFUSAL};
use crate::snapshot::kinds::{AGENT_LABEL, AGENT_PODS};
use crate::snapshot::{Decode, Failure, Key, Query, Snapshot};

const DAEMON_SETS: Resource = Resource::namespaced("/apis/apps/v1", "daemonsets", "DaemonSet");
const BINDINGS: Resource =
    Resource::cluster_wide("/apis/rbac.authorization.k8s.io/v1", "clusterrolebindings", "ClusterRoleBinding");
const DEFAULT_NAMESPACE: &str = "stuck-pod-exporter";
/// As a namespace, it says that the cluster has no agent.
const NONE: &str = "none";
const PORT: u16 = 8080;

/// The agent's DaemonSets. Find them once, and ask for any number of reports.
#[derive(Clone, Debug)]
pub(crate) struct Agents(Vec<Rc<Typed<DaemonSet>>>);

impl Agents {
    /// Looks in the namespace that was given, or else where the chart's ClusterRoleBinding points, or else in the
    /// default one. `None` for files, which hold no reports.
    pub fn find(cluster: Cluster) -> Option<Result<Self, NoReport>> {
        (!cluster.snapshot.is_excerpt()).then(|| Self::find_in(cluster.snapshot, cluster.agent_namespace))
    }

    fn find_in(snapshot: &Snapshot, namespace: Option<&str>) -> Result<Self, NoReport> {
        let (namespaces, unread) = match namespace {
            Some(NONE) => return Err(NoReport::Absent("--agent-namespace says that none is installed".into())),
            Some(given) => ([given.into()].into(), None),
            None => match installed_in(snapshot) {
                Err(why @ NoReport::Forbidden(_)) => ([DEFAULT_NAMESPACE.into()].into(), Some(why)),
                found => (found?, None),
            },
        };
        let mut sets = Vec::new();
        for namespace in &namespaces {
            sets.extend(labelled(snapshot, Query::all(DAEMON_SETS, Some(namespace)))?);
        }
        if sets.is_empty() {
            let searched = Vec::from_iter(namespaces).join(" or ");
            let way_on = "set the chart's agent.enabled, or pass --agent-namespace";
            return Err(unread.unwrap_or(NoReport::Absent(format!("none is installed in {searched}; {way_on}"))));
        }
        Ok(Self(sets))
    }

    /// About the pod with this UID, which need not be in the API any more. A cluster's snapshot also says
    /// when the agent was asked.
    pub fn report(
        &self,
        snapshot: &Snapshot,
        node: &str,
        uid: &str,
    ) -> Result<(NodeReport, Option<Timestamp>), NoReport> {
        if !is_object_name(uid) {
            return Err(NoReport::Absent("the pod has no usable UID".into()));
        }
        let (answer, asked_at) = self.ask(snapshot, node, &format!("pods/{uid}"))?;
        match NodeReport::deserialize(answer) {
            Ok(report) if report.node == node && report.uid == uid && !report.boot_id.is_empty() => {
                Ok((report, asked_at))
            }
            _ => Err(NoReport::Silent("what came back is not a report on this pod from this node".into())),
        }
    }

    /// The UIDs of the pods that have left the API and still have a process on the node.
    pub fn ghosts(&self, snapshot: &Snapshot, node: &str) -> Result<Vec<String>, NoReport> {
        let reports = Vec::<NodeReport>::deserialize(self.ask(snapshot, node, "ghosts")?.0);
        let reports = reports.map_err(|_| NoReport::Silent("what came back is not a list of reports".into()))?;
        Ok(reports.into_iter().map(|report| report.uid).filter(|uid| is_object_name(uid)).collect())
    }

    pub fn is_ready_on(&self, snapshot: &Snapshot, node: &str) -> bool {
        self.pod_on(snapshot, node).is_ok_and(|(_, pod)| {
            let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
            conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
        })
    }

    fn ask<'a>(
        &self,
        snapshot: &'a Snapshot,
        node: &str,
        what: &str,
    ) -> Result<(&'a Value, Option<Timestamp>), NoReport> {
        if !is_object_name(node) {
            return Err(NoReport::Absent("the pod has no usable node name".into()));
        }
        let (namespace, agent) = self.pod_on(snapshot, node)?;
        let target = format!("{}:{}:{PORT}", scheme(&agent), agent.metadata.name.as_deref().unwrap_or_default());
        let path = format!("{}/{target}/proxy/api/v1/{what}", Resource::PODS.within(Some(namespace)).path());
        snapshot.agent_report(&path).map_err(|failure| match failure.to_string().strip_prefix(REFUSAL) {
            Some(why) => NoReport::Declined(why.into()),
            None if failure.code == Some(401) => NoReport::WantsToken,
            None => no_report(&failure, format!("get on pods/proxy in {namespace}")),
        })
    }

    fn pod_on(&self, snapshot: &Snapshot, node: &str) -> Result<(&str, Rc<Typed<Pod>>), NoReport> {
        let mut reason = format!("none runs on {node}");
        for set in &self.0 {
            let namespace = set.metadata.namespace.as_deref().unwrap_or_default();
            let here = labelled::<Typed<Pod>>(snapshot, Query::all(AGENT_PODS, Some(namespace)).by(Key::Node, node))?;
            let (own, others): (Vec<_>, _) = here.into_iter().partition(|pod| is_own_pod(set, pod));
            // Of several, the DaemonSet controller keeps the oldest.
            let age = |pod: &Pod| (pod.metadata.deletion_timestamp.is_some(), pod.metadata.creation_timestamp.clone());
            if let Some(pod) = own.into_iter().min_by_key(|pod| age(pod)) {
                return Ok((namespace, pod));
            }
            if let Some(name) = others.first().and_then(|pod| pod.metadata.name.as_ref()) {
                reason =
                    format!("{namespace}/{name} is not a current pod of the agent's DaemonSet, and is not believed");
            }
        }
        Err(NoReport::Absent(reason))
    }
}

/// Only a cluster's administrator can make a ClusterRoleBinding.
fn installed_in(snapshot: &Snapshot) -> Result<BTreeSet<String>, NoReport> {
    let bindings = labelled::<Typed<ClusterRoleBinding>>(snapshot, Query::all(BINDINGS, None))?;
    let subjects = bindings.iter().flat_map(|binding| binding.subjects.iter().flatten());
    let accounts = subjects.filter(|subject| subject.name.ends_with("stuck-pod-agent"));
    let named: BTreeSet<String> = accounts.filter_map(|account| account.namespace.clone()).collect();
    Ok(if named.is_empty() { [DEFAULT_NAMESPACE.into()].into() } else { named })
}

/// Nothing else asks for these kinds, so a snapshot has none of them without the label.
fn labelled<T: Decode>(snapshot: &Snapshot, query: Query) -> Result<Vec<Rc<T>>, NoReport> {
    let query = query.narrowed_by_labels(AGENT_LABEL);
    let list = snapshot.try_list(&query).map_err(|failure| no_report(&failure, format!("list on {query}")))?;
    if list.gaps.is_empty() {
        Ok(list.items)
    } else {
        Err(NoReport::Silent(format!("the list of {query} is unreadable")))
    }
}

fn no_report(failure: &Failure, permission: String) -> NoReport {
    if failure.is_forbidden() {
        NoReport::Forbidden(format!("grant {permission}"))
    } else {
        NoReport::Silent(failure.to_string())
    }
}

/// Anyone who can create a pod can write an owner reference, so the pod must also run what the DaemonSet says.
fn is_own_pod(set: &DaemonSet, pod: &Pod) -> bool {
    let mut owners = pod.metadata.owner_references.iter().flatten();
    let owned = owners.any(|owner| owner.controller == Some(true) && Some(&owner.uid) == set.metadata.uid.as_ref());
    let template = set.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
    owned && template.zip(pod.spec.as_ref()).is_some_and(|(template, spec)| runs_the_same(template, spec))
}

/// Admission may add volumes, mounts and variables, but nothing that changes what the agent is or sees.
fn runs_the_same(template: &PodSpec, spec: &PodSpec) -> bool {
    let same_container = |(wanted, found): (&Container, &Container)| {
        let settings = |container: &Container| {
            Vec::from_iter(container.env.iter().flatten().filter(|entry| entry.name.starts_with("STUCK_POD_")).cloned())
        };
        let mut added = found.volume_mounts.iter().flatten().filter(|mount| !holds(&wanted.volume_mounts, mount));
        (&wanted.image, &wanted.command, &wanted.args) == (&found.image, &found.command, &found.args)
            && (settings(wanted), &wanted.env_from) == (settings(found), &found.env_from)
            && wanted.volume_mounts.iter().flatten().all(|mount| holds(&found.volume_mounts, mount))
            && added.all(|mount| mount.mount_path.starts_with("/var/run/secrets/") && !mount.mount_path.contains(".."))
    };
    let access = |spec: &PodSpec| (spec.service_account_name.clone(), spec.host_pid, spec.host_network);
    access(template) == access(spec)
        && template.volumes.iter().flatten().all(|volume| holds(&spec.volumes, volume))
        && template.init_containers.iter().flatten().count() == spec.init_containers.iter().flatten().count()
        && template.containers.len() == spec.containers.len()
        && template.containers.iter().zip(&spec.containers).all(same_container)
}

fn holds<T: PartialEq>(list: &Option<Vec<T>>, entry: &T) -> bool {
    list.as_ref().is_some_and(|list| list.contains(entry))
}

fn scheme(agent: &Pod) -> &'static str {
    let containers = agent.spec.iter().flat_map(|spec| &spec.containers);
    let mut flags = containers.flat_map(|container| container.args.iter().flatten());
    if flags.any(|flag| flag.starts_with("--tls-cert-file")) { "https" } else { "http" }
}
