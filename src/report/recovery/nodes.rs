//! A Node, its Lease and its ResourceSlices, as the procedure sees them.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Context;
use jiff::SignedDuration;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{get, list, notes};
use crate::api::claims;
use crate::api::resource::Resource;
use crate::api::wire::Typed;
use crate::diagnosis::facts::{self, Lookup, Ready};
use crate::procedure::history;
use crate::procedure::note::{Identity, TAINT};
use crate::procedure::provider::Instance;
use crate::procedure::world::{LiveNode, Supply};
use crate::report::{Cluster, node};
use crate::snapshot::{Failure, Key, Query};

/// The name under which the API server records this program's changes.
pub(crate) const FIELD_MANAGER: &str = "kubectl-stuck";
/// Stands among the resource names for the GPUs that drivers publish for claims.
pub(super) const CLAIMABLE: &str = "ResourceSlices";
/// The boot ID of a Node that files do not hold. It is taken to exist, so that its steps can be shown.
pub(crate) const UNKNOWN_BOOT: &str = "unknown";
/// The labels and taints of a node that runs the control plane or its etcd.
pub(super) const CONTROL_PLANE: [&str; 4] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/etcd",
];
const LEASES: Resource = Resource::namespaced("/apis/coordination.k8s.io/v1", "leases", "Lease");
const SLICES: Resource = Resource::cluster_wide(claims::NEWEST.api, "resourceslices", "ResourceSlice");

pub(super) fn live(cluster: Cluster, name: &str) -> anyhow::Result<Lookup<LiveNode>> {
    let node = match get::<Node>(cluster.snapshot, Resource::NODES, "", name)? {
        Lookup::Found(node) => node,
        Lookup::Missing => return Ok(Lookup::Missing),
        Lookup::Unknown => {
            let instance = Instance { node: name.into(), ..Instance::default() };
            return Ok(Lookup::Found(LiveNode { instance, boot_id: UNKNOWN_BOOT.into(), ..LiveNode::default() }));
        }
    };
    let facts = node::facts(cluster.snapshot, name);
    let facts = facts.found().with_context(|| format!("cannot read Node {name}"))?;
    let (metadata, instance) = (&node.metadata, node::instance(&node, facts));
    let info = node.status.as_ref().and_then(|status| status.node_info.clone()).unwrap_or_default();
    let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let (own, other_taints): (Vec<_>, Vec<_>) = taints.partition(|taint| taint.key == TAINT);
    Ok(Lookup::Found(LiveNode {
        version: metadata.resource_version.clone().unwrap_or_default(),
        identity: Identity {
            node_uid: metadata.uid.clone().unwrap_or_default(),
            provider_id: instance.provider_id.clone(),
            system_uuid: info.system_uuid,
            machine_id: info.machine_id,
        },
        instance,
        created: metadata.creation_timestamp.as_ref().map(|time| time.0),
        is_virtual: facts.virtual_provider.is_some(),
        is_control_plane: is_control_plane(&node),
        ready: facts.ready,
        lease_is_fresh: (facts.ready == Some(Ready::Unknown)).then(|| lease_is_fresh(cluster, name)).flatten(),
        boot_id: facts.boot_id.to_string(),
        cordoned: node::is_cordoned(&node),
        cordon_written_by_us: cordon_managers(&node).eq([Some(FIELD_MANAGER)]),
        is_tainted: !own.is_empty(),
        other_taints: other_taints.iter().map(|taint| json!(taint)).collect(),
        marks: facts.marks.to_vec(),
        quarantine: facts.quarantined_pods().next().and_then(|_| facts.quarantine.as_ref()?.on(name)),
        gpus: node::gpus(&node, cluster.extractor),
        note: notes::on(name, metadata.annotations.as_ref())?,
        history: metadata
            .annotations
            .as_ref()
            .and_then(|all| all.get(history::ANNOTATION))
            .cloned()
            .unwrap_or_default(),
        leftovers: vec!["it has not been checked".into()],
        ..LiveNode::default()
    }))
}

/// The facts of a Node that [`live`] was asked about.
pub(super) fn facts(cluster: Cluster, name: &str) -> Lookup<Arc<facts::Node>> {
    match node::facts(cluster.snapshot, name) {
        Lookup::Unknown if cluster.snapshot.is_excerpt() => Lookup::Found(Arc::default()),
        facts => facts,
    }
}

fn is_control_plane(node: &Node) -> bool {
    let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).map(|taint| &taint.key);
    node.metadata
        .labels
        .iter()
        .flat_map(|labels| labels.keys())
        .chain(taints)
        .any(|key| CONTROL_PLANE.contains(&&**key))
}

fn cordon_managers(node: &Node) -> impl Iterator<Item = Option<&str>> {
    let owns_cordon = |fields: &Value| fields["f:spec"].get("f:unschedulable").is_some();
    let entries = node.metadata.managed_fields.iter().flatten();
    let owners = entries.filter(move |entry| entry.fields_v1.as_ref().is_some_and(|fields| owns_cordon(&fields.0)));
    owners.map(|entry| entry.manager.as_deref())
}

/// `None` if the Lease cannot be read.
fn lease_is_fresh(cluster: Cluster, node: &str) -> Option<bool> {
    const USUAL_DURATION: i32 = 40;
    let lease = get::<Typed<Lease>>(cluster.snapshot, LEASES, "kube-node-lease", node).ok()?;
    let Some(spec) = lease.found().and_then(|lease| lease.spec.as_ref()) else { return Some(false) };
    let duration = SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or(USUAL_DURATION).into());
    // It may have been renewed since it was read, so the time that the other reads took must not age it.
    let server_time = cluster.snapshot.begun.unwrap_or(cluster.now) - cluster.snapshot.clock_skew;
    Some(spec.renew_time.as_ref().is_some_and(|renewed| server_time.duration_since(renewed.0) <= duration))
}

/// The part of a ResourceSlice that is read, in any version of the API.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SliceSpec {
    driver: String,
    devices: Vec<Device>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Device {
    name: String,
    taints: Vec<DeviceTaint>,
    /// Older versions have the taints in here.
    basic: Option<Box<Device>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeviceTaint {
    key: String,
    effect: String,
}

#[derive(Default, Deserialize)]
struct Slice {
    spec: SliceSpec,
}

/// A cluster without that API has none.
fn slices(cluster: Cluster, node: &str) -> anyhow::Result<Vec<Rc<Typed<Slice>>>> {
    match list(cluster.snapshot, &Query::all(SLICES, None).by(Key::Node, node)) {
        Err(error) if error.downcast_ref().is_some_and(|failure: &Failure| failure.code == Some(404)) => Ok(Vec::new()),
        slices => slices,
    }
}

/// In words, each of the node's devices that has a taint which keeps pods off it.
pub(super) fn tainted_devices(cluster: Cluster, node: &str) -> anyhow::Result<Vec<String>> {
    let tainted = |device: &Device| {
        let mut taints = device.taints.iter().chain(device.basic.iter().flat_map(|basic| &basic.taints));
        Some(format!("device {} has the taint {}", device.name, taints.find(|taint| taint.effect != "None")?.key))
    };
    Ok(slices(cluster, node)?.iter().flat_map(|slice| slice.spec.devices.iter().filter_map(tainted)).collect())
}

/// The GPUs that the node offers to claims, if there are any.
pub(super) fn claimable(cluster: Cluster, node: &str) -> anyhow::Result<Option<Supply>> {
    let slices = slices(cluster, node)?;
    let of_gpus = slices.iter().filter(|slice| cluster.extractor.gpu_drivers.is_match(&slice.spec.driver));
    let count = of_gpus.map(|slice| slice.spec.devices.len() as u32).sum();
    Ok((count > 0).then_some(Supply { allocatable: count, capacity: count }))
}
