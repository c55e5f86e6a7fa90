//! The devices that a pod holds, as extended resources or through ResourceClaims.

use std::collections::{BTreeMap, BTreeSet};

use super::Extractor;
use super::containers::is_sidecar;
use crate::api::wire::model;
use crate::diagnosis::facts::DeviceClaim;
use crate::diagnosis::gpus::{self, Demand};
use crate::text::bounded;

/// Each costs a request. A pod's claims beyond these count as one that is unresolved.
const MAX_CLAIMS: usize = 64;

impl Extractor {
    /// Those that the pod asks for as resources, or shares by an annotation.
    pub fn gpus(&self, pod: &model::Pod) -> u32 {
        demand(&pod.spec, &|name| self.gpu_resources.is_match(name)).max(gpus::shared(&pod.metadata.annotations))
    }

    pub fn gpus_by_resource(&self, spec: &model::PodSpec) -> BTreeMap<String, u32> {
        let names = resource_names(spec).filter(|name| self.gpu_resources.is_match(name));
        names.map(|name| (name.clone(), demand(spec, &|other| other == name))).filter(|(_, count)| *count > 0).collect()
    }

    /// Each once.
    pub fn claims(&self, pod: &model::Pod) -> Vec<DeviceClaim> {
        let model::Pod { spec, status, .. } = pod;
        let named = |entry: &model::PodClaim| match status.resource_claims.iter().find(|made| made.name == entry.name) {
            _ if !entry.claim.is_empty() => Some(bounded(&entry.claim)),
            // A status without a name says that no claim was needed.
            Some(made) => (!made.claim.is_empty()).then(|| bounded(&made.claim)),
            // A pod is bound only once its claims exist.
            None => (!spec.node.is_empty()).then(String::new),
        };
        let mut names: Vec<String> = spec.resource_claims.iter().take(MAX_CLAIMS).filter_map(named).collect();
        names.sort_unstable();
        names.dedup_by(|a, b| a == b && !a.is_empty());
        let extended = status.extended_claim.as_ref().map(|made| {
            let provides = |name: &str| made.requests.iter().any(|request| request.resource == name);
            let counted = demand(spec, &|name| self.gpu_resources.is_match(name) && provides(name));
            DeviceClaim { name: bounded(&made.claim), counted }
        });
        let unread = (spec.resource_claims.len() > MAX_CLAIMS).then(DeviceClaim::default);
        names.into_iter().map(|name| DeviceClaim { name, counted: 0 }).chain(extended).chain(unread).collect()
    }

    /// A device that is allocated to two of the claim's requests counts once.
    pub fn claimed_gpus(&self, claim: &model::ResourceClaim) -> u32 {
        let devices = claim.status.allocation.devices.results.iter();
        let gpus = devices.filter(|device| self.gpu_drivers.is_match(&device.driver));
        gpus.map(|device| (&device.driver, &device.pool, &device.name)).collect::<BTreeSet<_>>().len() as u32
    }
}

/// The pod's demand for the resources that `counts`.
fn demand(spec: &model::PodSpec, counts: &dyn Fn(&str) -> bool) -> u32 {
    let init = spec.init_containers.iter().map(|container| -> (_, fn(u32) -> Demand) {
        (container, if is_sidecar(container) { Demand::Sidecar } else { Demand::Init })
    });
    let regular = spec.containers.iter().map(|container| -> (_, fn(u32) -> Demand) { (container, Demand::Regular) });
    gpus::count(init.chain(regular).flat_map(|(container, demand)| {
        let model::Requirements { limits, requests } = &container.resources;
        let names: BTreeSet<&String> = limits.keys().chain(requests.keys()).collect();
        names.into_iter().filter(|name| counts(name)).map(move |name| {
            let amount = |list: &model::Resources| list.get(name).map_or(0, |text| gpus::parse_quantity(&text.0));
            (name.as_str(), demand(amount(limits).max(amount(requests))))
        })
    }))
}

/// Whether the pod has a claim or asks for an extended resource.
pub(super) fn has_any(spec: &model::PodSpec) -> bool {
    let is_extended = |name: &String| {
        name.starts_with("deviceclass.resource.kubernetes.io/")
            || name.contains('/') && !name.contains("kubernetes.io/")
    };
    !spec.resource_claims.is_empty() || resource_names(spec).any(is_extended)
}

fn resource_names(spec: &model::PodSpec) -> impl Iterator<Item = &String> {
    let resources = spec.containers.iter().chain(&spec.init_containers).map(|container| &container.resources);
    resources.flat_map(|resources| resources.limits.keys().chain(resources.requests.keys()))
}
