//! The notes of unfinished recoveries.

use std::collections::BTreeMap;

use anyhow::Context;

use super::Vantage;
use crate::api::resource::Resource;
use crate::api::wire::{Encoding, Raw, model};
use crate::procedure::note::{ANNOTATION, Note};

pub(super) fn on(node: &model::Node) -> anyhow::Result<Option<Note>> {
    let note = node.metadata.annotations.get(ANNOTATION).map(|text| Note::parse(text)).transpose();
    note.with_context(|| format!("cannot read annotation {ANNOTATION} of node {}", node.metadata.name))
}

/// By node.
pub(crate) async fn all(vantage: Vantage<'_>) -> anyhow::Result<BTreeMap<String, anyhow::Result<Note>>> {
    let pick = |object: Raw| {
        let node = model::Node { metadata: object.decode::<model::Object>()?.metadata, ..Default::default() };
        Ok(on(&node).transpose().map(|note| (node.metadata.name, note)))
    };
    Ok(vantage.list(&Resource::NODES.within(None), Encoding::Protobuf, pick).await?.into_iter().collect())
}
