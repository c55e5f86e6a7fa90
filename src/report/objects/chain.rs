//! Follows an object down to what holds it.

use std::collections::BTreeSet;
use std::rc::Rc;

use k8s_openapi::api::core::v1::PersistentVolume;
use serde_json::Value;

use super::interceptors::Interceptors;
use super::{copies, holders, namespace, reports};
use crate::api::objects::{self, ATTACHMENTS, VOLUME_CLAIMS, VOLUMES};
use crate::api::resource::Resource;
use crate::api::wire::objects::VolumeAttachment;
use crate::api::wire::{DecodeError, Raw, Time, Typed, model};
use crate::diagnosis::facts::{Evidence, Lookup, NodeState};
use crate::diagnosis::objects::chain::{Finding, Link, Remnant};
use crate::diagnosis::objects::facts::{ObjectFacts, PodTies};
use crate::diagnosis::objects::item::ObjectItem;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::report::admission::{self, Hook};
use crate::report::disks::Disks;
use crate::report::events::shortened;
use crate::report::{Cluster, impact, node};
use crate::snapshot::{Query, Snapshot};

const MAX_FINALIZERS: usize = 32;
const MAX_ATTACHMENTS: usize = 32;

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

fn link(resource: Resource, metadata: &model::Metadata, detail: String, children: Vec<Link>) -> Link {
    Link { finding: Finding::Object(Remnant { detail, ..remnant(resource.kind, resource.plural, metadata) }), children }
}

pub(crate) struct Trace {
    pub item: ObjectItem,
    pub tree: Link,
    /// Those that are destroyed if the deletion finishes.
    pub disks: Disks,
}

pub(crate) fn trace(cluster: Cluster, kind: ObjectKind, whole: &Value) -> Result<Trace, DecodeError> {
    let (object, mut disks) = (Raw::Parsed(whole), Disks::default());
    let (mut facts, metadata) = (objects::facts(kind, object)?, object.decode::<model::Object>()?.metadata);
    let holders = holders::of(cluster.snapshot, &facts);
    let (mut detail, mut children) = (String::new(), holders.links(cluster));
    if facts.deadline.is_some() {
        let hooks = admission::hooks(cluster.snapshot).unwrap_or_default();
        match kind {
            ObjectKind::Namespace => {
                let namespace = object.decode()?;
                detail = namespace::describe(&namespace);
                children = namespace::links(cluster, &namespace, &mut facts, children, &hooks, &mut disks);
            }
            ObjectKind::Node => {
                detail = node_state(cluster.snapshot, &facts.name).to_string();
                children.iter_mut().for_each(|pod| add_budgets(cluster.snapshot, pod));
                children.extend(residents(cluster, &facts));
                children.extend(attachments(cluster, |attachment| attachment.spec.node == facts.name));
            }
            ObjectKind::PersistentVolume => {
                let found = object.decode::<Typed<_>>()?.0;
                disks.add_volume(&found);
                detail = volume(cluster, found, &mut children);
            }
            ObjectKind::VolumeAttachment => (detail, children) = attachment(cluster, &object.decode()?),
            ObjectKind::PersistentVolumeClaim => {
                disks.add_claim(cluster.snapshot, &facts.namespace, &facts.name);
                children.extend(copies::of(cluster.snapshot, &facts));
            }
            ObjectKind::ResourceClaim => {}
        }
        if kind != ObjectKind::Namespace {
            for child in &children {
                if let Finding::Pod { namespace, name, .. } = &child.finding {
                    disks.add_pod(cluster.snapshot, namespace, name);
                }
            }
            children.extend(own_webhooks(cluster.snapshot, kind, &metadata, &hooks));
            let said = reports::warnings(cluster.snapshot, kind.into(), &metadata).into_iter();
            children.splice(0..0, said.chain(reports::conditions(kind.into(), whole)));
        }
    }
    let item = ObjectItem::new(facts.into(), holders.count(), cluster.now);
    Ok(Trace { item, tree: link(objects::versions(kind)[0], &metadata, detail, children), disks })
}

/// Below a pod that a drain has yet to evict, adds the budgets that refuse it.
fn add_budgets(snapshot: &Snapshot, link: &mut Link) {
    let Finding::Pod { namespace, name, verdict: None, .. } = &link.finding else { return };
    let pod = snapshot.get::<model::Pod>(Resource::PODS, namespace, name);
    let spent = pod.found().map(|pod| impact::spent_budgets(snapshot, pod)).unwrap_or_default();
    link.children.extend(spent.into_iter().map(|name| Finding::Budget { namespace: namespace.clone(), name }.into()));
}

/// Once a Node is gone, Kubernetes force-deletes its pods.
fn residents(cluster: Cluster, node: &ObjectFacts) -> Option<Link> {
    let is_resident = |pod: &PodTies| !pod.left_by_a_drain && !node.is_held_by(pod);
    let residents = holders::find(cluster.snapshot, &holders::queries(node), is_resident);
    let count = residents.count().filter(|count| *count > 0)?;
    let mut pods = residents.links(cluster);
    pods.iter_mut().for_each(|pod| add_budgets(cluster.snapshot, pod));
    let mut seen = BTreeSet::new();
    let mut budgets = Vec::from_iter(pods.into_iter().flat_map(|pod| pod.children));
    budgets.retain(|link| matches!(&link.finding, Finding::Budget { namespace, name } if seen.insert((namespace.clone(), name.clone()))));
    Some(Link { finding: Finding::Residents { count }, children: budgets })
}

fn own_webhooks(snapshot: &Snapshot, kind: ObjectKind, metadata: &model::Metadata, hooks: &[Hook]) -> Vec<Link> {
    let resource = objects::versions(kind)[0];
    let namespace = match resource.namespaced {
        true => snapshot.get::<model::Object>(Resource::NAMESPACES, "", &metadata.namespace),
        false => Lookup::Unknown,
    };
    let mut met = Interceptors::new(hooks, namespace.found().map(|found| &found.metadata.labels));
    met.note("UPDATE", kind.group(), resource.plural, metadata);
    met.links(snapshot, "")
}

/// Adds its claim and its attachments to `children`, and describes it.
fn volume(cluster: Cluster, volume: PersistentVolume, children: &mut Vec<Link>) -> String {
    let is_released = volume.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Released"));
    if let Some((namespace, name, uid)) = claim_of(&volume) {
        let holds = |pod: &PodTies| pod.holds_volume_claim(&namespace, &name);
        let users = || holders::find(cluster.snapshot, &[holders::users_of(&namespace, &name)], holds).links(cluster);
        match cluster.snapshot.get::<model::Object>(VOLUME_CLAIMS, &namespace, &name) {
            Lookup::Found(claim) if uid.is_none_or(|uid| uid == claim.metadata.uid) => {
                children.push(link(VOLUME_CLAIMS, &claim.metadata, String::new(), users()));
            }
            // A pod keeps its mount when its claim is forced out.
            Lookup::Missing => children.extend(users()),
            Lookup::Found(_) => {}
            Lookup::Unknown if is_released => children.extend(users()),
            Lookup::Unknown => children.push(Link::unseen_pods(&format!("its claim, {namespace}/{name}"))),
        }
    }
    let name = volume.metadata.name.unwrap_or_default();
    children.extend(attachments(cluster, |attachment| attachment.spec.source.volume == name));
    let policy = volume.spec.and_then(|spec| spec.persistent_volume_reclaim_policy);
    let status = volume.status.unwrap_or_default();
    let parts = [status.phase, policy.map(|policy| format!("reclaim policy {policy}")), status.message];
    shortened(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

fn attachments(cluster: Cluster, wanted: impl Fn(&VolumeAttachment) -> bool) -> Vec<Link> {
    let Some(all) = cluster.snapshot.list::<VolumeAttachment>(&Query::all(ATTACHMENTS, None)) else {
        return vec![Link::unseen("volume attachments")];
    };
    let mut all = Vec::from_iter(all.items.into_iter().filter(|one| wanted(one)));
    all.sort_by_key(|one| (one.status.detach_error.is_none(), one.metadata.deleted == Time::Absent));
    let describe = |one: &Rc<VolumeAttachment>| {
        let (detail, children) = attachment(cluster, one);
        link(ATTACHMENTS, &one.metadata, detail, children)
    };
    all.iter().take(MAX_ATTACHMENTS).map(describe).chain(Link::more(all.len(), MAX_ATTACHMENTS)).collect()
}

/// Describes it, and finds its detach error and the pods on its node that use its volume.
fn attachment(cluster: Cluster, attachment: &VolumeAttachment) -> (String, Vec<Link>) {
    let (snapshot, spec, mut children) = (cluster.snapshot, &attachment.spec, Vec::new());
    let error = attachment.status.detach_error.as_ref().map(|error| shortened(&error.message));
    children.extend(error.map(|message| Finding::DetachError { driver: spec.driver.clone(), message }.into()));
    let volume = match &*spec.source.volume {
        "" => Lookup::Unknown,
        name => snapshot.get::<Typed<PersistentVolume>>(VOLUMES, "", name),
    };
    match volume.map(|volume| claim_of(volume)) {
        Lookup::Found(Some((namespace, name, _))) => {
            let holds = |pod: &PodTies| pod.holds_volume_claim(&namespace, &name);
            children.extend(holders::find(snapshot, &[Query::pods_on(&spec.node)], holds).links(cluster));
        }
        Lookup::Found(None) | Lookup::Missing => {}
        Lookup::Unknown => children.push(Link::unseen_pods("its volume, and so the pods that use it")),
    }
    let state = node_state(snapshot, &spec.node);
    (format!("volume {} on node {} ({state}), by {}", spec.source.volume, spec.node, spec.driver), children)
}

fn node_state(snapshot: &Snapshot, name: &str) -> NodeState {
    Evidence { node: node::facts(snapshot, name), ..Evidence::default() }.node_state()
}

/// Its namespace, name and UID.
fn claim_of(volume: &PersistentVolume) -> Option<(String, String, Option<String>)> {
    let claim = volume.spec.as_ref()?.claim_ref.clone()?;
    Some((claim.namespace?, claim.name?, claim.uid))
}
