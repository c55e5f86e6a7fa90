//! The pods that hold an object, each with its verdict.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::api::objects;
use crate::api::resource::Resource;
use crate::api::wire::{DecodeError, Raw, model};
use crate::diagnosis::objects::chain::{Finding, Link};
use crate::diagnosis::objects::facts::{ObjectFacts, PodTies};
use crate::diagnosis::objects::kind::ObjectKind;
use crate::report::{Cluster, evidence};
use crate::snapshot::{Decode, Key, Query, Snapshot};

const MAX_SHOWN: usize = 50;

impl Decode for PodTies {
    fn decode(pod: Raw) -> Result<Self, DecodeError> {
        objects::ties(pod)
    }
}

pub(super) struct Holders {
    pods: Vec<Rc<PodTies>>,
    is_complete: bool,
}

/// Where the pods are that can hold the object. Nowhere for a kind that they hold only by way of a claim.
pub(super) fn queries(object: &ObjectFacts) -> Vec<Query> {
    let beside_it = Query::all(Resource::PODS, Some(&object.namespace));
    match object.kind {
        ObjectKind::Namespace => vec![Query::all(Resource::PODS, Some(&object.name))],
        ObjectKind::Node => vec![Query::pods_on(&object.name)],
        ObjectKind::PersistentVolumeClaim => vec![users_of(&object.namespace, &object.name)],
        ObjectKind::ResourceClaim => {
            object.reserved_for.iter().map(|uid| beside_it.clone().by(Key::Uid, uid)).collect()
        }
        ObjectKind::PersistentVolume | ObjectKind::VolumeAttachment => Vec::new(),
    }
}

pub(super) fn users_of(namespace: &str, claim: &str) -> Query {
    Query::all(Resource::PODS, Some(namespace)).by(Key::VolumeClaim, claim)
}

pub(super) fn find(snapshot: &Snapshot, queries: &[Query], holds: impl Fn(&PodTies) -> bool) -> Holders {
    let mut holders = Holders { pods: Vec::new(), is_complete: true };
    for query in queries {
        let (pods, is_complete) = snapshot.list_part::<PodTies>(query);
        holders.pods.extend(pods.into_iter().filter(|pod| holds(pod)));
        holders.is_complete &= is_complete;
    }
    holders
}

/// For an object that is not being deleted, only the terminating pods that would hold it, as they hold a drain.
pub(super) fn of(snapshot: &Snapshot, object: &ObjectFacts) -> Holders {
    find(snapshot, &queries(object), |pod| object.is_held_by(pod) && (object.deadline.is_some() || pod.terminating))
}

impl Holders {
    /// `None` if none was seen and not all could be read.
    pub fn count(&self) -> Option<usize> {
        (self.is_complete || !self.pods.is_empty()).then_some(self.pods.len())
    }

    /// Terminating pods come first: those with devices, and then the most overdue.
    pub fn links(&self, cluster: Cluster) -> Vec<Link> {
        let mut shown = BTreeMap::new();
        for PodTies { namespace, name, terminating, .. } in self.pods.iter().map(Rc::as_ref) {
            let object = terminating.then(|| cluster.snapshot.get::<model::Pod>(Resource::PODS, namespace, name));
            let pod = object.and_then(|object| cluster.pod(object.found()?));
            let rank = pod.as_ref().map(|pod| (!pod.has_devices, pod.deadline.sort_key()));
            shown.insert((rank.is_none(), rank, namespace, name), pod);
            if shown.len() > MAX_SHOWN {
                shown.pop_last();
            }
        }
        let mut links = Vec::new();
        for ((.., namespace, name), pod) in shown {
            let stuck = pod.as_ref().is_some_and(|pod| cluster.is_stuck(pod));
            let verdict = pod.map(|pod| evidence::item(cluster, pod));
            links.push(Finding::Pod { namespace: namespace.clone(), name: name.clone(), verdict, stuck }.into());
        }
        links.extend(Link::more(self.pods.len(), MAX_SHOWN));
        links.extend((!self.is_complete).then(|| Link::unseen_pods("pods")));
        links
    }
}
