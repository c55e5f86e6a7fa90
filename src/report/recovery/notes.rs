//! The notes of unfinished recoveries.

use std::collections::BTreeMap;

use anyhow::Context;

use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::procedure::note::{ANNOTATION, Note};
use crate::snapshot::{Key, Query, Snapshot};

pub(super) fn on(node: &str, annotations: Option<&model::Labels>) -> anyhow::Result<Option<Note>> {
    let note = annotations.and_then(|all| all.get(ANNOTATION)).map(|text| Note::parse(text)).transpose();
    note.with_context(|| format!("cannot read annotation {ANNOTATION} of node {node}"))
}

/// By node.
pub(crate) fn all(snapshot: &Snapshot) -> anyhow::Result<BTreeMap<String, anyhow::Result<Note>>> {
    let noted = Query::all(Resource::NODES, None).by(Key::Annotation, ANNOTATION);
    let mut notes = BTreeMap::new();
    for node in super::list::<model::Object>(snapshot, &noted)? {
        let model::Metadata { name, annotations, .. } = &node.metadata;
        notes.extend(on(name, Some(annotations)).transpose().map(|note| (name.clone(), note)));
    }
    Ok(notes)
}
