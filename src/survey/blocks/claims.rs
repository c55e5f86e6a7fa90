//! The volume claims and ResourceClaims that the pod keeps from others.

use futures::future::join_all;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::Blocked;
use crate::api::objects::{self, VOLUME_CLAIMS};
use crate::api::resource::Resource;
use crate::api::wire::{Encoding, Raw, Time, Typed, model};
use crate::diagnosis::facts::{Lookup, Pod};
use crate::diagnosis::objects::facts::PodTies;
use crate::survey;
use crate::survey::reader::Reader;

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

pub(super) async fn volumes(reader: &Reader, object: &model::Pod, pod: &Pod) -> Vec<Blocked> {
    let names = objects::volume_claims(&object.metadata, &object.spec.volumes);
    let read = async |name: &String| {
        let claim = reader.get::<Typed<PersistentVolumeClaim>>(VOLUME_CLAIMS, &pod.namespace, name).await;
        claim.map(|Typed(claim)| (claim.metadata.deletion_timestamp.is_some(), sharing(claim)))
    };
    let claims = join_all(names.iter().filter(|_| pod.node.is_some()).take(MAX_CLAIMS).map(read)).await;
    // A pod that has finished keeps its volumes until the kubelet confirms that they are unmounted.
    let is_mounted = !pod.phase.is_terminal() || pod.node_lock_holds();
    let is_exclusive = |claim: &Lookup<(bool, Sharing)>| {
        is_mounted && matches!(claim, Lookup::Found((false, Sharing::OnePod | Sharing::OneNode)))
    };
    let pending = if claims.iter().any(is_exclusive) { pending(reader, pod, &names).await } else { Vec::new() };

    let blocked = |(name, claim): (&String, Lookup<(bool, Sharing)>)| {
        let &(deleted, sharing) = claim.found()?;
        if deleted {
            return Some(Blocked::new(VOLUME_CLAIMS.kind, name, DELETED));
        }
        let waits = |other: &&PodTies| {
            other.volume_claims.contains(name) && (sharing == Sharing::OnePod || other.node != pod.node)
        };
        let waiting_pods: Vec<String> =
            pending.iter().filter(waits).take(MAX_WAITING).map(|other| other.name.clone()).collect();
        let detail = format!(
            "serves one {} at a time, and this pod keeps it. Pending pods that need it: {}.",
            if sharing == Sharing::OnePod { "pod" } else { "node" },
            if waiting_pods.is_empty() { "none seen".into() } else { waiting_pods.join(", ") },
        );
        is_exclusive(&claim).then(|| Blocked { waiting_pods, ..Blocked::new(VOLUME_CLAIMS.kind, name, detail) })
    };
    names.iter().zip(claims).filter_map(blocked).collect()
}

/// Those in the pod's namespace that name one of `claims`.
async fn pending(reader: &Reader, pod: &Pod, claims: &[String]) -> Vec<PodTies> {
    let pick = |object: Raw| {
        let other = objects::ties(object)?;
        Ok((other.pending && !other.terminating && other.volume_claims.iter().any(|name| claims.contains(name)))
            .then_some(other))
    };
    let pods = Resource::PODS.within(Some(&pod.namespace)).with_field("status.phase", "Pending");
    let listing = reader.scan(&pods, Encoding::Protobuf, pick).await;
    listing.map(|listing| listing.items).map_err(|reason| reader.note_unseen(reason)).unwrap_or_default()
}

pub(super) async fn devices(reader: &Reader, pod: &Pod) -> Vec<Blocked> {
    let blocked = async |name: &str| {
        let claim = survey::claims::read(reader, &pod.namespace, name).await?;
        let reserved = claim.status.reserved_for.iter().any(|consumer| consumer.uid == pod.uid);
        let detail = match claim.metadata.deleted {
            Time::Absent => "is reserved for this pod, so its devices go to no other claim.",
            _ => DELETED,
        };
        reserved.then(|| Blocked::new("ResourceClaim", name, detail))
    };
    join_all(pod.claims.iter().take(MAX_CLAIMS).map(|claim| blocked(&claim.name))).await.into_iter().flatten().collect()
}
