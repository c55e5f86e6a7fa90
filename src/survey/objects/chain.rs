//! Follows an object down to what holds it.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolume;

use super::holders::Holders;
use super::interceptors::Interceptors;
use super::namespace;
use crate::api::extract::{self, Extractor};
use crate::api::objects::{self, ATTACHMENTS, VOLUME_CLAIMS, VOLUMES};
use crate::api::resource::Resource;
use crate::api::wire::objects::VolumeAttachment;
use crate::api::wire::{DecodeError, Encoding, Raw, Time, Typed, model};
use crate::diagnosis::facts::{Evidence, Lookup, NodeState};
use crate::diagnosis::objects::chain::{Finding, Link, Remnant};
use crate::diagnosis::objects::facts::{ObjectFacts, PodTies, PodsOf};
use crate::diagnosis::objects::item::ObjectItem;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::survey::admission::{self, Hook};
use crate::survey::reader::Reader;

const MAX_FINALIZERS: usize = 32;
const MAX_ATTACHMENTS: usize = 32;
const MAX_MESSAGE_BYTES: usize = 1024;

pub(crate) struct Tracer<'a> {
    pub reader: &'a Reader,
    pub extractor: &'a Extractor,
    pub now: Timestamp,
    pub pod_threshold: Duration,
}

pub(super) fn remnant(kind: &str, resource: &str, metadata: &model::Metadata) -> Remnant {
    Remnant {
        kind: kind.into(),
        resource: resource.into(),
        namespace: metadata.namespace.clone(),
        name: metadata.name.clone(),
        uid: metadata.uid.clone(),
        terminating: metadata.deleted != Time::Absent,
        finalizers: metadata.finalizers.iter().take(MAX_FINALIZERS).cloned().collect(),
        detail: String::new(),
    }
}

pub(super) fn shortened(message: &str) -> String {
    let kept = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
    if kept.len() < message.len() { format!("{kept}...") } else { kept.into() }
}

fn link(resource: Resource, metadata: &model::Metadata, detail: String, children: Vec<Link>) -> Link {
    Link { finding: Finding::Object(Remnant { detail, ..remnant(resource.kind, resource.plural, metadata) }), children }
}

impl Tracer<'_> {
    /// For an object that is not being deleted, only the terminating pods that would hold it, as they hold a drain.
    pub async fn trace(&self, kind: ObjectKind, object: Raw<'_>) -> Result<(ObjectItem, Link), DecodeError> {
        let (mut facts, metadata) = (objects::facts(kind, object)?, object.decode::<model::Object>()?.metadata);
        let Holders { links: mut children, count } = self.holders_of(&facts).await;
        let mut detail = String::new();
        if facts.deadline.is_some() {
            let hooks = admission::hooks(self.reader).await.unwrap_or_default();
            match kind {
                ObjectKind::Namespace => {
                    let namespace = object.decode()?;
                    detail = namespace::describe(&namespace);
                    children = self.namespace(&namespace, &mut facts, children, &hooks).await;
                }
                ObjectKind::Node => {
                    detail = node_state(Lookup::Found(object.decode()?)).to_string();
                    children.extend(self.attachments(|attachment| attachment.spec.node == facts.name).await);
                }
                ObjectKind::PersistentVolume => {
                    detail = self.volume(object.decode::<Typed<_>>()?.0, &mut children).await;
                }
                ObjectKind::VolumeAttachment => (detail, children) = self.attachment(&object.decode()?).await,
                ObjectKind::PersistentVolumeClaim | ObjectKind::ResourceClaim => {}
            }
            if kind != ObjectKind::Namespace {
                children.extend(self.own_webhooks(kind, &metadata, &hooks).await);
            }
        }
        Ok((
            ObjectItem::new(facts.into(), count, self.now),
            link(objects::versions(kind)[0], &metadata, detail, children),
        ))
    }

    pub(super) async fn holders_of(&self, object: &ObjectFacts) -> Holders {
        let Some(place) = object.possible_holders() else { return Holders { links: Vec::new(), count: Some(0) } };
        self.holders(&place, |pod| object.is_held_by(pod) && (object.deadline.is_some() || pod.terminating)).await
    }

    async fn own_webhooks(&self, kind: ObjectKind, metadata: &model::Metadata, hooks: &[Hook]) -> Vec<Link> {
        let resource = objects::versions(kind)[0];
        let namespace = match resource.namespaced {
            true => self.reader.get::<model::Object>(Resource::NAMESPACES, "", &metadata.namespace).await,
            false => Lookup::Unknown,
        };
        let mut met = Interceptors::new(hooks, namespace.found().map(|found| &found.metadata.labels));
        met.note("UPDATE", kind.group(), resource.plural, metadata);
        met.links(self.reader, "").await
    }

    /// Adds its claim and its attachments to `children`, and describes it.
    async fn volume(&self, volume: PersistentVolume, children: &mut Vec<Link>) -> String {
        if let Some((namespace, name, uid)) = claim_of(&volume) {
            let place = PodsOf::Namespace(namespace.clone());
            let users = self.holders(&place, |pod| pod.holds_volume_claim(&namespace, &name));
            match self.reader.get::<model::Object>(VOLUME_CLAIMS, &namespace, &name).await {
                Lookup::Found(claim) if uid.is_none_or(|uid| uid == claim.metadata.uid) => {
                    children.push(link(VOLUME_CLAIMS, &claim.metadata, String::new(), users.await.links));
                }
                // A pod keeps its mount when its claim is forced out.
                Lookup::Missing => children.extend(users.await.links),
                Lookup::Found(_) => {}
                Lookup::Unknown => children.push(Link::unseen_pods(&format!("its claim, {namespace}/{name}"))),
            }
        }
        let name = volume.metadata.name.unwrap_or_default();
        children.extend(self.attachments(|attachment| attachment.spec.source.volume == name).await);
        let policy = volume.spec.and_then(|spec| spec.persistent_volume_reclaim_policy);
        let status = volume.status.unwrap_or_default();
        let parts = [status.phase, policy.map(|policy| format!("reclaim policy {policy}")), status.message];
        shortened(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }

    async fn attachments(&self, wanted: impl Fn(&VolumeAttachment) -> bool) -> Vec<Link> {
        let all = self.reader.list(&ATTACHMENTS.within(None), Encoding::Protobuf, wanted).await;
        let Some(mut all) = all else { return vec![Link::unseen("volume attachments")] };
        all.sort_by_key(|attachment| {
            (attachment.status.detach_error.is_none(), attachment.metadata.deleted == Time::Absent)
        });
        let mut links = Vec::new();
        for attachment in all.iter().take(MAX_ATTACHMENTS) {
            let (detail, children) = self.attachment(attachment).await;
            links.push(link(ATTACHMENTS, &attachment.metadata, detail, children));
        }
        links.into_iter().chain(Link::more(all.len(), MAX_ATTACHMENTS)).collect()
    }

    /// Describes it, and finds its detach error and the pods on its node that use its volume.
    async fn attachment(&self, attachment: &VolumeAttachment) -> (String, Vec<Link>) {
        let (spec, mut children) = (&attachment.spec, Vec::new());
        let error = attachment.status.detach_error.as_ref().map(|error| shortened(&error.message));
        children.extend(error.map(|message| Finding::DetachError { driver: spec.driver.clone(), message }.into()));
        let volume = match &*spec.source.volume {
            "" => Lookup::Unknown,
            name => self.reader.get(VOLUMES, "", name).await,
        };
        match volume.map(|Typed(volume)| claim_of(volume)) {
            Lookup::Found(Some((namespace, name, _))) => {
                let on_node =
                    |pod: &PodTies| pod.node.as_ref() == Some(&spec.node) && pod.holds_volume_claim(&namespace, &name);
                children.extend(self.holders(&PodsOf::Node(spec.node.clone()), on_node).await.links);
            }
            Lookup::Found(None) | Lookup::Missing => {}
            Lookup::Unknown => children.push(Link::unseen_pods("its volume, and so the pods that use it")),
        }
        let state = node_state(self.reader.get(Resource::NODES, "", &spec.node).await);
        (format!("volume {} on node {} ({state}), by {}", spec.source.volume, spec.node, spec.driver), children)
    }
}

fn node_state(node: Lookup<model::Node>) -> NodeState {
    Evidence { node: node.map(|node| extract::node(node).into()), ..Default::default() }.node_state()
}

/// Its namespace, name and UID.
fn claim_of(volume: &PersistentVolume) -> Option<(String, String, Option<String>)> {
    let claim = volume.spec.as_ref()?.claim_ref.clone()?;
    Some((claim.namespace?, claim.name?, claim.uid))
}
