//! The disks that are destroyed when a deletion finishes.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};

use crate::api::objects::{VOLUME_CLAIMS, VOLUMES};
use crate::api::resource::{Resource, is_object_name};
use crate::api::wire::{Time, Typed, model};
use crate::diagnosis::facts::Lookup;
use crate::procedure::note::PodRef;
use crate::snapshot::Snapshot;
use crate::text::first_names;

const RETAIN: &str = r#"{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}"#;

#[derive(Debug, Default)]
pub(crate) struct Disks {
    /// The PersistentVolumes whose reclaim policy is `Delete`.
    volumes: BTreeSet<String>,
    /// The claims whose volume could not be read.
    unread_claims: BTreeSet<String>,
}

impl Disks {
    /// Those that only wait for pods such as these.
    pub fn behind<'a>(snapshot: &Snapshot, pods: impl IntoIterator<Item = &'a PodRef>) -> Self {
        let mut disks = Self::default();
        pods.into_iter().for_each(|pod| disks.add_pod(snapshot, &pod.namespace, &pod.name));
        disks
    }

    /// A claim goes with its pod if it is being deleted, if its namespace is, or if the pod owns it.
    pub(super) fn add_pod(&mut self, snapshot: &Snapshot, namespace: &str, name: &str) {
        let Ok(Some(pod)) = snapshot.try_get::<model::Pod>(Resource::PODS, namespace, name) else { return };
        let read = |resource, name: &str| snapshot.try_get::<model::Object>(resource, namespace, name).ok().flatten();
        let is_deleted = |object: &model::Object| object.metadata.deleted != Time::Absent;
        for claim in pod.spec.volumes.iter().filter_map(|volume| volume.claim_name(name)) {
            let is_owned = |claim: &model::Object| claim.metadata.owners.iter().any(|one| one.uid == pod.metadata.uid);
            let (found, around) = (read(VOLUME_CLAIMS, &claim), read(Resource::NAMESPACES, namespace));
            if found.is_some_and(|one| is_deleted(&one) || is_owned(&one)) || around.is_some_and(|one| is_deleted(&one))
            {
                self.add_claim(snapshot, namespace, &claim);
            }
        }
    }

    pub(super) fn add_claim(&mut self, snapshot: &Snapshot, namespace: &str, name: &str) {
        let volume = match snapshot.get::<Typed<PersistentVolumeClaim>>(VOLUME_CLAIMS, namespace, name) {
            Lookup::Found(claim) => match claim.spec.as_ref().and_then(|spec| spec.volume_name.as_ref()) {
                Some(volume) if is_object_name(volume) => snapshot.get::<Typed<PersistentVolume>>(VOLUMES, "", volume),
                _ => Lookup::Missing,
            },
            Lookup::Missing => Lookup::Missing,
            Lookup::Unknown => Lookup::Unknown,
        };
        match volume {
            Lookup::Found(volume) => self.add_volume(&volume),
            Lookup::Missing => {}
            Lookup::Unknown => _ = self.unread_claims.insert(format!("{namespace}/{name}")),
        }
    }

    pub(super) fn add_volume(&mut self, volume: &PersistentVolume) {
        let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
        let name = volume.metadata.name.clone().filter(|name| is_object_name(name));
        self.volumes.extend(name.filter(|_| policy.is_some_and(|policy| policy != "Retain")));
    }

    /// What is destroyed, and how to keep it. `None` if nothing is.
    pub fn warning(&self) -> Option<String> {
        let named = |names: &BTreeSet<String>| (!names.is_empty()).then(|| first_names(names.iter()));
        let known = named(&self.volumes).map(|names| {
            format!("The disk of volume {names} will be DELETED with its data once this deletion finishes. ")
        });
        let unread = named(&self.unread_claims).map(|names| {
            format!("The disk of claim {names} may be DELETED with its data: its volume could not be read. ")
        });
        let loss = String::from_iter(known.into_iter().chain(unread));
        (!loss.is_empty()).then(|| loss + "To keep it, first set the volume's reclaim policy to Retain.")
    }

    /// The arguments of the kubectl command that keeps them all.
    pub fn retain(&self) -> Option<Vec<&str>> {
        let names = self.volumes.iter().map(String::as_str);
        (!self.volumes.is_empty()).then(|| ["patch", "pv"].into_iter().chain(names).chain(["-p", RETAIN]).collect())
    }
}
