//! The volume claims and ResourceClaims that the pod keeps from others.

use std::rc::Rc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::Blocked;
use crate::api::objects::{self, VOLUME_CLAIMS};
use crate::api::resource::Resource;
use crate::api::wire::{Time, Typed, model};
use crate::diagnosis::facts::Pod;
use crate::diagnosis::objects::facts::PodTies;
use crate::report;
use crate::snapshot::{Key, Query, Snapshot};

const MAX_CLAIMS: usize = 32;
const MAX_WAITING: usize = 10;
const DELETED: &str = "is being deleted, and waits for this pod.";

/// To whom a claim's volume can be given at one time.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sharing {
    OnePod,
    OneNode,
    Many,
}

fn sharing(claim: &PersistentVolumeClaim) -> Sharing {
    let modes = || claim.spec.iter().flat_map(|spec| spec.access_modes.iter().flatten());
    if modes().any(|mode| mode.ends_with("Many")) {
        Sharing::Many
    } else if modes().any(|mode| mode == "ReadWriteOncePod") {
        Sharing::OnePod
    } else {
        Sharing::OneNode
    }
}

pub(super) fn volumes(snapshot: &Snapshot, object: &model::Pod, pod: &Pod) -> Vec<Blocked> {
    // A pod that has finished keeps its volumes until the kubelet confirms that they are unmounted.
    let is_mounted = !pod.phase.is_terminal() || pod.node_lock_holds();
    let blocked = |name: &String| {
        let claim = snapshot.get::<Typed<PersistentVolumeClaim>>(VOLUME_CLAIMS, &pod.namespace, name);
        let (deleted, sharing) =
            claim.found().map(|claim| (claim.metadata.deletion_timestamp.is_some(), sharing(claim)))?;
        if deleted {
            return Some(Blocked::new(VOLUME_CLAIMS.kind, name, DELETED));
        }
        if !is_mounted || sharing == Sharing::Many {
            return None;
        }
        let mut waiting = pending(snapshot, pod, name);
        waiting.retain(|other| sharing == Sharing::OnePod || other.node.as_deref() != pod.node.as_deref());
        let waiting_pods = Vec::from_iter(waiting.iter().take(MAX_WAITING).map(|other| other.name.clone()));
        let detail = format!(
            "serves one {} at a time, and this pod keeps it. Pending pods that need it: {}.",
            if sharing == Sharing::OnePod { "pod" } else { "node" },
            if waiting_pods.is_empty() { "none seen".into() } else { waiting_pods.join(", ") },
        );
        Some(Blocked { waiting_pods, ..Blocked::new(VOLUME_CLAIMS.kind, name, detail) })
    };
    let names = objects::volume_claims(&object.metadata, &object.spec.volumes);
    names.iter().filter(|_| pod.node.is_some()).take(MAX_CLAIMS).filter_map(blocked).collect()
}

/// Those in the pod's namespace that name the claim.
fn pending(snapshot: &Snapshot, pod: &Pod, claim: &str) -> Vec<Rc<PodTies>> {
    let query = Query::all(Resource::PODS, Some(&pod.namespace)).narrowed_by_field("status.phase", "Pending");
    let (mut pods, _) = snapshot.list_part::<PodTies>(&query.by(Key::VolumeClaim, claim));
    pods.retain(|other| other.pending && !other.terminating);
    pods
}

pub(super) fn devices(snapshot: &Snapshot, pod: &Pod) -> Vec<Blocked> {
    let blocked = |name: &str| {
        let claim = report::claims::read(snapshot, &pod.namespace, name)?;
        let reserved = claim.status.reserved_for.iter().any(|consumer| consumer.uid == pod.uid);
        let detail = match claim.metadata.deleted {
            Time::Absent => "is reserved for this pod, so its devices go to no other claim.",
            _ => DELETED,
        };
        reserved.then(|| Blocked::new("ResourceClaim", name, detail))
    };
    pod.claims.iter().take(MAX_CLAIMS).filter_map(|claim| blocked(&claim.name)).collect()
}
