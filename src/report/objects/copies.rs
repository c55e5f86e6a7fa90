//! The clones and snapshots that are still being made of a claim.

use serde_json::Value;

use super::reports;
use crate::api::objects::VOLUME_CLAIMS;
use crate::api::resource::Resource;
use crate::api::wire::{Raw, model};
use crate::diagnosis::objects::chain::{Finding, Link};
use crate::diagnosis::objects::facts::ObjectFacts;
use crate::diagnosis::objects::finalizers::{CLONE_PROTECTION, SNAPSHOT_PROTECTION, duty};
use crate::report::events::shortened;
use crate::snapshot::{Query, Snapshot};

const SNAPSHOTS: Resource =
    Resource::namespaced("/apis/snapshot.storage.k8s.io/v1", "volumesnapshots", "VolumeSnapshot");
const MAX_SHOWN: usize = 5;

/// A finalizer that is not well known may wait for a copy too.
pub(super) fn of(snapshot: &Snapshot, claim: &ObjectFacts) -> Vec<Link> {
    let is_the_claim = |source: &Value| source["kind"] == VOLUME_CLAIMS.kind && source["name"] == *claim.name;
    let is_a_clone = |other: &Value| {
        ["dataSource", "dataSourceRef"].iter().any(|field| is_the_claim(&other["spec"][field]))
            && other["status"]["phase"] != "Bound"
    };
    let is_a_snapshot = |other: &Value| {
        other["spec"]["source"]["persistentVolumeClaimName"] == *claim.name && other["status"]["readyToUse"] != true
    };
    let finalizers = claim.finalizers.names();
    let look_for = |resource, own: &str, is_a_copy: &dyn Fn(&Value) -> bool| {
        let is_expected = finalizers.iter().any(|name| name == own);
        let is_possible =
            is_expected || finalizers.iter().any(|name| duty(VOLUME_CLAIMS.kind, name).controller.is_none());
        let mut links = if is_possible { find(snapshot, resource, &claim.namespace, is_a_copy) } else { Vec::new() };
        links.retain(|link| is_expected || !matches!(link.finding, Finding::Unseen { .. }));
        links
    };
    let clones = look_for(VOLUME_CLAIMS, CLONE_PROTECTION, &is_a_clone);
    clones.into_iter().chain(look_for(SNAPSHOTS, SNAPSHOT_PROTECTION, &is_a_snapshot)).collect()
}

fn find(snapshot: &Snapshot, resource: Resource, namespace: &str, is_a_copy: impl Fn(&Value) -> bool) -> Vec<Link> {
    let query = Query::all(resource, Some(namespace));
    if snapshot.try_list::<Value>(&query).is_err_and(|failure| failure.code == Some(404)) {
        return Vec::new();
    }
    let (mut all, is_complete) = snapshot.list_part::<Value>(&query);
    all.retain(|other| is_a_copy(other));
    let link = |copy: &Value| Finding::Copy {
        kind: resource.kind,
        namespace: namespace.into(),
        name: copy["metadata"]["name"].as_str().unwrap_or_default().into(),
        error: copy["status"]["error"]["message"].as_str().map(shortened),
    };
    // One list of a kind in the files may be a part of it.
    let may_hide_one = !is_complete || all.is_empty() && snapshot.is_excerpt();
    let unseen = may_hide_one.then(|| Link::unseen(&format!("the {} that are made of it", resource.plural)));
    let shown = all.iter().take(MAX_SHOWN).map(|copy| {
        let metadata = Raw::Parsed(copy).decode::<model::Object>().map(|copy| copy.metadata).unwrap_or_default();
        Link { finding: link(copy), children: reports::warnings(snapshot, resource.kind, &metadata) }
    });
    shown.chain(Link::more(all.len(), MAX_SHOWN)).chain(unseen).collect()
}
