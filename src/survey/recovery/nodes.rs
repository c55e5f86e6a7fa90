//! A Node, its Lease and its ResourceSlices, as the procedure sees them.

use std::collections::BTreeMap;

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Vantage, has_status, notes};
use crate::api::resource::Resource;
use crate::api::wire::{Encoding, Raw, Typed, model};
use crate::api::{claims, extract};
use crate::diagnosis::facts::{self, Lookup};
use crate::diagnosis::gpus::parse_quantity;
use crate::procedure::note::Identity;
use crate::procedure::world::{LiveNode, Supply};

/// The name under which the API server records this program's changes.
pub(crate) const FIELD_MANAGER: &str = "kubectl-stuck";
/// Stands among the resource names for the GPUs that drivers publish for claims.
pub(super) const CLAIMABLE: &str = "ResourceSlices";
pub(super) const LEASES: Resource = Resource::namespaced("/apis/coordination.k8s.io/v1", "leases", "Lease");
pub(super) const LEASE_NAMESPACE: &str = "kube-node-lease";

pub(super) fn decode(vantage: Vantage, name: &str, object: &Value) -> anyhow::Result<(LiveNode, facts::Node)> {
    let decoded =
        Raw::Parsed(object).decode::<model::Node>().and_then(|read| Ok((read, Raw::Parsed(object).decode()?)));
    let (read, Typed(Node { metadata, status, .. })) = decoded.with_context(|| format!("cannot read Node {name}"))?;
    let (facts, status) = (extract::node(&read), status.unwrap_or_default());
    let info = status.node_info.unwrap_or_default();
    let owns_cordon = |fields: &Value| fields["f:spec"].get("f:unschedulable").is_some();
    let managers = metadata.managed_fields.into_iter().flatten();
    let cordon_owners = managers.filter(|entry| entry.fields_v1.as_ref().is_some_and(|fields| owns_cordon(&fields.0)));
    let count = |amounts: &Option<BTreeMap<String, Quantity>>, name: &String| {
        amounts.as_ref().and_then(|amounts| amounts.get(name)).map_or(0, |amount| parse_quantity(&amount.0))
    };
    let names = status.capacity.iter().chain(&status.allocatable).flat_map(BTreeMap::keys);
    let supply =
        |name| Supply { allocatable: count(&status.allocatable, name), capacity: count(&status.capacity, name) };
    let node = LiveNode {
        instance: extract::instance(&read),
        version: read.metadata.resource_version.clone(),
        identity: Identity {
            node_uid: read.metadata.uid.clone(),
            provider_id: read.spec.provider_id.clone(),
            system_uuid: info.system_uuid,
            machine_id: info.machine_id,
        },
        created: read.metadata.created.timestamp(),
        is_virtual: facts.is_virtual,
        ready: facts.ready,
        lease_is_fresh: None,
        boot_id: facts.boot_id.clone(),
        cordoned: read.spec.cordoned,
        cordon_written_by_us: cordon_owners.map(|entry| entry.manager).eq([Some(FIELD_MANAGER.into())]),
        gpus: names
            .filter(|name| vantage.extractor.gpu_resources.is_match(name))
            .map(|name| (name.clone(), supply(name)))
            .collect(),
        note: notes::on(&read)?,
        unhealthy: vec!["it has not been checked".into()],
    };
    Ok((node, facts))
}

/// When a kubelet last wrote to this pod, by the API server's record.
pub(super) fn last_report(pod: &Value) -> Option<Timestamp> {
    let entries = ObjectMeta::deserialize(&pod["metadata"]).ok()?.managed_fields?;
    let of_kubelet = entries.into_iter().filter(|entry| entry.manager.as_deref() == Some("kubelet"));
    of_kubelet.filter_map(|entry| Some(entry.time?.0)).max()
}

/// `now` is by the API server's clock.
pub(super) fn is_fresh(lease: &Lookup<Value>, now: Timestamp) -> Option<bool> {
    const USUAL_DURATION: i32 = 40;
    let spec = match lease {
        Lookup::Found(lease) => Lease::deserialize(lease).ok()?.spec.unwrap_or_default(),
        Lookup::Missing => return Some(false),
        Lookup::Unknown => return None,
    };
    let duration = SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or(USUAL_DURATION).into());
    Some(spec.renew_time.is_some_and(|renewed| now.duration_since(renewed.0) <= duration))
}

/// The part of a ResourceSlice that is the same in every version of the API.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SliceSpec {
    driver: String,
    node_name: String,
    devices: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Slice {
    spec: SliceSpec,
}

/// The GPUs that the node offers to claims, if there are any.
pub(super) async fn claimable(vantage: Vantage<'_>, node: &str) -> anyhow::Result<Option<Supply>> {
    let pick = |object: Raw| {
        let Typed(Slice { spec }) = object.decode()?;
        Ok((spec.node_name == node && vantage.extractor.gpu_drivers.is_match(&spec.driver))
            .then_some(spec.devices.len() as u32))
    };
    for version in claims::VERSIONS {
        let slices = Resource::cluster_wide(version.api, "resourceslices", "ResourceSlice").within(None);
        match vantage.list(&slices.with_field("spec.nodeName", node), Encoding::Json, pick).await {
            Err(error) if has_status(&error, 404) => {}
            counts => {
                let count = counts?.into_iter().sum();
                return Ok((count > 0).then_some(Supply { allocatable: count, capacity: count }));
            }
        }
    }
    Ok(None)
}
