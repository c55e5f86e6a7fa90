//! A Node of a snapshot: its facts, which are the exporter's too, and what only the plugin reads of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::Value;

use crate::api::extract::{self, Extractor};
use crate::api::resource::Resource;
use crate::api::wire::{DecodeError, Raw, Typed};
use crate::diagnosis::facts::{self, Lookup};
use crate::diagnosis::gpus::parse_quantity;
use crate::procedure::provider::{Instance, Provider};
use crate::procedure::world::Supply;
use crate::snapshot::{Decode, Snapshot};

impl Decode for Arc<facts::Node> {
    fn decode(object: Raw) -> Result<Self, DecodeError> {
        Ok(extract::node(&object.decode()?).into())
    }
}

impl Decode for Node {
    fn decode(object: Raw) -> Result<Self, DecodeError> {
        let mut node: Value = object.decode()?;
        // YAML written by hand leaves out the quotes. No field in these places is anything but text.
        for place in ["/metadata/labels", "/status/allocatable", "/status/capacity", "/status/conditions"] {
            node.pointer_mut(place).into_iter().try_for_each(quote)?;
        }
        Ok(Raw::Parsed(&node).decode::<Typed<Node>>()?.0)
    }
}

fn quote(value: &mut Value) -> Result<(), DecodeError> {
    match value {
        Value::Array(entries) => entries.iter_mut().try_for_each(quote),
        Value::Object(members) => members.values_mut().try_for_each(quote),
        Value::Null => Ok(()),
        _ => Raw::Parsed(value).decode::<String>().map(|text| *value = text.into()),
    }
}

pub(super) fn facts(snapshot: &Snapshot, name: &str) -> Lookup<Arc<facts::Node>> {
    snapshot.get::<Arc<facts::Node>>(Resource::NODES, "", name).map(|facts| Arc::clone(facts))
}

pub(super) fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().and_then(|spec| spec.unschedulable).unwrap_or_default()
}

pub(super) fn instance(node: &Node, facts: &facts::Node) -> Instance {
    Instance {
        node: node.metadata.name.clone().unwrap_or_default(),
        provider_id: node.spec.as_ref().and_then(|spec| spec.provider_id.clone()).unwrap_or_default(),
        zone: facts.zone.clone(),
        labelled_by: node.metadata.labels.iter().flatten().find_map(|(key, _)| Provider::of_label(key)),
    }
}

/// By resource name.
pub(super) fn gpus(node: &Node, extractor: &Extractor) -> BTreeMap<String, Supply> {
    let Some(status) = &node.status else { return BTreeMap::new() };
    let count = |amounts: &Option<BTreeMap<String, Quantity>>, name: &String| {
        amounts.as_ref().and_then(|amounts| amounts.get(name)).map_or(0, |amount| parse_quantity(&amount.0))
    };
    let supply =
        |name| Supply { allocatable: count(&status.allocatable, name), capacity: count(&status.capacity, name) };
    let names = status.capacity.iter().chain(&status.allocatable).flat_map(BTreeMap::keys);
    names.filter(|name| extractor.gpu_resources.is_match(name)).map(|name| (name.clone(), supply(name))).collect()
}
