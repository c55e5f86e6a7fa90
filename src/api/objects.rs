//! Where the other kinds of stuck objects are in the API, and the facts that are kept of them.

use super::resource::{Collection, Resource};
use super::wire::objects::{Namespace, Tenant, VolumeAttachment};
use super::wire::{DecodeError, Raw, Time, model};
use super::{claims, extract};
use crate::diagnosis::facts::{Finalizers, Phase};
use crate::diagnosis::objects::facts::{ObjectFacts, PodTies, PodsOf, Reports};
use crate::diagnosis::objects::finalizers::CLAIM_PROTECTION;
use crate::diagnosis::objects::kind::ObjectKind;

pub(crate) const VOLUME_CLAIMS: Resource =
    Resource::namespaced("/api/v1", "persistentvolumeclaims", "PersistentVolumeClaim");
pub(crate) const VOLUMES: Resource = Resource::cluster_wide("/api/v1", "persistentvolumes", "PersistentVolume");
pub(crate) const ATTACHMENTS: Resource =
    Resource::cluster_wide("/apis/storage.k8s.io/v1", "volumeattachments", "VolumeAttachment");

/// The newest first.
pub(crate) fn versions(kind: ObjectKind) -> &'static [Resource] {
    match kind {
        ObjectKind::Namespace => &[Resource::NAMESPACES],
        ObjectKind::Node => &[Resource::NODES],
        ObjectKind::PersistentVolumeClaim => &[VOLUME_CLAIMS],
        ObjectKind::PersistentVolume => &[VOLUMES],
        ObjectKind::VolumeAttachment => &[ATTACHMENTS],
        ObjectKind::ResourceClaim => &claims::VERSIONS,
    }
}

pub(crate) fn pods(place: &PodsOf) -> Collection {
    match place {
        PodsOf::Namespace(name) => Resource::PODS.within(Some(name)),
        PodsOf::Node(name) => Resource::PODS.within(None).with_field("spec.nodeName", name),
    }
}

pub(crate) fn facts(kind: ObjectKind, object: Raw) -> Result<ObjectFacts, DecodeError> {
    let model::Object { metadata } = object.decode()?;
    let deadline = extract::deadline(&metadata);
    let model::Metadata { namespace, name, uid, mut finalizers, .. } = metadata;
    let (mut reports, mut reserved_for) = (Reports::default(), Vec::new());
    match kind {
        ObjectKind::Namespace => {
            let namespace: Namespace = object.decode()?;
            reports = namespace_reports(&namespace);
            finalizers.extend(namespace.spec.finalizers);
        }
        ObjectKind::PersistentVolumeClaim => reports.in_use = finalizers.iter().any(|name| name == CLAIM_PROTECTION),
        ObjectKind::VolumeAttachment => {
            reports.detach_failed = object.decode::<VolumeAttachment>()?.status.detach_error.is_some();
        }
        ObjectKind::ResourceClaim => {
            reserved_for
                .extend(object.decode::<model::ResourceClaim>()?.status.reserved_for.into_iter().map(|pod| pod.uid));
            reports.in_use = !reserved_for.is_empty();
        }
        ObjectKind::Node | ObjectKind::PersistentVolume => {}
    }
    let finalizers = Finalizers::new(finalizers);
    Ok(ObjectFacts { kind, namespace, name, uid, deadline, finalizers, reports, reserved_for })
}

fn namespace_reports(namespace: &Namespace) -> Reports {
    let faults = || namespace.status.conditions.iter().filter(|condition| condition.status == "True");
    let any = |kinds: &[&str]| faults().any(|condition| kinds.contains(&&*condition.kind));
    Reports {
        discovery_failed: any(&["NamespaceDeletionDiscoveryFailure", "NamespaceDeletionGroupVersionParsingFailure"]),
        in_use: faults().any(|condition| condition.message.contains(" pods. has ")),
        content_remaining: any(&[
            "NamespaceContentRemaining",
            "NamespaceFinalizersRemaining",
            "NamespaceDeletionContentFailure",
        ]),
        detach_failed: false,
    }
}

pub(crate) fn ties(pod: Raw) -> Result<PodTies, DecodeError> {
    let Tenant { metadata, spec, status } = pod.decode()?;
    Ok(PodTies {
        volume_claims: volume_claims(&metadata, &spec.volumes),
        pending: status.phase.parse() == Ok(Phase::Pending),
        // A static pod's owner is its Node.
        left_by_a_drain: status.phase.parse().is_ok_and(Phase::is_terminal)
            || metadata.owners.iter().any(|owner| matches!(&*owner.kind, "DaemonSet" | "Node")),
        node: Some(spec.node).filter(|name| !name.is_empty()),
        terminating: metadata.deleted != Time::Absent,
        namespace: metadata.namespace,
        name: metadata.name,
        uid: metadata.uid,
    })
}

/// The names of those that the pod keeps in use.
pub(crate) fn volume_claims(pod: &model::Metadata, volumes: &[model::Volume]) -> Vec<String> {
    // Kubernetes lets an ephemeral claim go at this point, or its finalizer and the pod's would wait for each other.
    let shut_down = pod.deleted != Time::Absent && pod.grace_seconds == Some(0);
    let is_in_use = |volume: &&model::Volume| volume.source.claim.is_some() || !shut_down;
    volumes.iter().filter(is_in_use).filter_map(|volume| volume.claim_name(&pod.name)).collect()
}
