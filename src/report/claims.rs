//! A pod's ResourceClaims.

use std::rc::Rc;

use crate::api::claims;
use crate::api::resource::is_object_name;
use crate::api::wire::model;
use crate::snapshot::Snapshot;

/// `None`, with a note, if the claim cannot be read.
pub(super) fn read(snapshot: &Snapshot, namespace: &str, name: &str) -> Option<Rc<model::ResourceClaim>> {
    let claim = if is_object_name(name) { snapshot.try_get(claims::NEWEST, namespace, name) } else { Ok(None) };
    let problem = match claim {
        Ok(Some(claim)) => return Some(claim),
        Ok(None) if name.is_empty() => "a pod's status does not name its claim".into(),
        Ok(None) if snapshot.is_excerpt() => format!("{name} is not in the files"),
        Ok(None) => format!("{name} does not exist"),
        Err(failure) if failure.is_forbidden() => "forbidden; grant get on resourceclaims".into(),
        Err(failure) => failure.to_string(),
    };
    snapshot.note_unseen(format!("resourceclaims: {problem}"));
    None
}
