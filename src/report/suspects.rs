//! The details from which a pod's suspects are named.

use std::collections::BTreeSet;
use std::rc::Rc;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::storage::v1::CSINode;

use super::webhooks::Webhook;
use super::{claims, events, impact, quotes};
use crate::api::objects::{VOLUME_CLAIMS, VOLUMES};
use crate::api::resource::Resource;
use crate::api::secrets::is_a_removal_error;
use crate::api::wire::{Typed, model};
use crate::diagnosis::facts::{Evidence, Lookup, Pod};
use crate::diagnosis::suspects::clues::{Clues, ContainerClue, PodEvent, VolumeClue};
use crate::diagnosis::suspects::{self, Component, Suspect};
use crate::snapshot::Snapshot;

const CSI_NODES: Resource = Resource::cluster_wide("/apis/storage.k8s.io/v1", "csinodes", "CSINode");
const RUNTIME_CLASSES: Resource = Resource::cluster_wide("/apis/node.k8s.io/v1", "runtimeclasses", "RuntimeClass");
/// Each can cost two requests.
const MAX_VOLUMES: usize = 16;

/// What has been read about the pod already.
pub(crate) struct Known<'a> {
    pub object: &'a model::Pod,
    pub pod: &'a Pod,
    pub evidence: &'a Evidence,
    pub events: &'a [Rc<model::Event>],
    pub webhooks: &'a [Webhook],
}

/// Without a read of their drivers, servers and runtimes, which does not change whether one has a repair.
pub(crate) fn without_details(known: Known) -> Vec<Suspect> {
    suspects::suspects(known.pod, known.evidence, &clues(&known))
}

fn clues(&Known { object, events, webhooks, .. }: &Known) -> Clues {
    Clues {
        events: events.iter().map(|event| pod_event(object, event)).collect(),
        containers: containers(object),
        volumes: object
            .spec
            .volumes
            .iter()
            .filter_map(|volume| volume_clue(object, volume))
            .take(MAX_VOLUMES)
            .collect(),
        dead_webhooks: webhooks.iter().filter_map(Webhook::as_dead).collect(),
        ..Clues::default()
    }
}

/// Finds the suspects, and then asks only for what is needed to name those.
pub(crate) fn of(snapshot: &Snapshot, known: Known) -> Vec<Suspect> {
    let Known { pod, evidence, .. } = known;
    let mut clues = Clues { runtime_handler: runtime_handler(snapshot, pod).unwrap_or_default(), ..clues(&known) };
    let node = pod.node.as_deref().unwrap_or_default();
    let reboots = quotes::of_node(snapshot, node).into_iter().filter(|event| event.reason == "Rebooted");
    clues.node_rebooted = reboots.filter_map(|event| event.latest()).max().map(|time| time.as_second());
    for suspect in suspects::suspects(pod, evidence, &clues) {
        match suspect.id {
            Component::Volume => resolve_volumes(snapshot, pod, &mut clues.volumes),
            Component::DeviceClaim => clues.claim_drivers = claim_drivers(snapshot, pod),
            Component::NetworkPlugin => clues.daemons = daemons(snapshot, node, &pod.namespace),
            _ => {}
        }
    }
    suspects::suspects(pod, evidence, &clues)
}

fn pod_event(pod: &model::Pod, event: &model::Event) -> PodEvent {
    // Such as `spec.containers{task}`.
    let container = event.involved.field_path.split(['{', '}']).nth(1);
    PodEvent {
        reason: event.reason.clone(),
        second: event.latest().map_or(0, |time| time.as_second()),
        container: container.unwrap_or_default().into(),
        message: events::shown_message(pod, event),
        raw: event.message.clone(),
    }
}

fn containers(pod: &model::Pod) -> Vec<ContainerClue> {
    let model::Pod { spec, status, .. } = pod;
    let clue = |container: &model::Container| {
        let status = status.init_containers.iter().chain(&status.containers).find(|one| one.name == container.name);
        let model::ContainerStatus { state, last_state, .. } = status.cloned().unwrap_or_default();
        let error = state.terminated.as_ref().map(|end| &end.message).filter(|message| is_a_removal_error(message));
        ContainerClue {
            removal_error: error.map(|message| events::shown_about(pod, message)),
            name: container.name.clone(),
            image: container.image.clone(),
            has_prestop_hook: container.lifecycle.pre_stop.is_some(),
            running: state.running.is_some(),
            waiting_reason: state.waiting.unwrap_or_default().reason,
            end_reasons: state.terminated.into_iter().chain(last_state.terminated).map(|end| end.reason).collect(),
        }
    };
    spec.init_containers.iter().chain(&spec.containers).map(clue).collect()
}

fn volume_clue(pod: &model::Pod, volume: &model::Volume) -> Option<VolumeClue> {
    let reaches_the_host =
        |mount: &model::VolumeMount| mount.volume == volume.name && mount.propagation == "Bidirectional";
    let clue = VolumeClue {
        name: volume.name.clone(),
        claim: volume.claim_name(&pod.metadata.name),
        may_hold_a_mount: volume.source.empty_dir.is_some()
            && pod.containers().flat_map(|container| &container.mounts).any(reaches_the_host),
        nfs_server: volume.source.nfs.as_ref().map(|nfs| nfs.server.clone()),
        csi_driver: volume.source.csi.as_ref().map(|csi| csi.driver.clone()),
        ..VolumeClue::default()
    };
    (clue.claim.is_some() || clue.nfs_server.is_some() || clue.csi_driver.is_some() || clue.may_hold_a_mount)
        .then_some(clue)
}

/// Follows each claim to its driver or server, and asks the node which drivers it has.
fn resolve_volumes(snapshot: &Snapshot, pod: &Pod, volumes: &mut [VolumeClue]) {
    let follow = |clue: &mut VolumeClue| {
        let claim = snapshot.get::<Typed<PersistentVolumeClaim>>(VOLUME_CLAIMS, &pod.namespace, clue.claim.as_ref()?);
        let name = clue.persistent_volume.insert(claim.found()?.spec.as_ref()?.volume_name.clone()?);
        let volume = snapshot.get::<Typed<PersistentVolume>>(VOLUMES, "", name);
        let spec = volume.found()?.spec.as_ref()?;
        clue.csi_driver = spec.csi.as_ref().map(|csi| csi.driver.clone());
        clue.nfs_server = spec.nfs.as_ref().map(|nfs| nfs.server.clone());
        Some(())
    };
    for volume in volumes.iter_mut() {
        follow(volume);
    }
    let Some(node) = pod.node.as_ref().filter(|_| volumes.iter().any(|one| one.csi_driver.is_some())) else { return };
    // A CSINode that is absent, as from a filtered dump, does not say that a driver is.
    if let Lookup::Found(node) = snapshot.get::<Typed<CSINode>>(CSI_NODES, "", node) {
        let is_registered = |driver: &String| node.spec.drivers.iter().any(|registered| registered.name == *driver);
        for volume in volumes {
            volume.driver_on_node = volume.csi_driver.as_ref().map(is_registered);
        }
    }
}

fn claim_drivers(snapshot: &Snapshot, pod: &Pod) -> Vec<String> {
    let mut drivers = BTreeSet::new();
    for claim in pod.claims.iter().filter_map(|claim| claims::read(snapshot, &pod.namespace, &claim.name)) {
        drivers.extend(claim.status.allocation.devices.results.iter().map(|device| device.driver.clone()));
    }
    drivers.into_iter().collect()
}

fn runtime_handler(snapshot: &Snapshot, pod: &Pod) -> Option<String> {
    if pod.has_a_plain_runtime() {
        return None;
    }
    let class = snapshot.get::<Typed<RuntimeClass>>(RUNTIME_CLASSES, "", &pod.runtime_class);
    class.found().map(|class| class.handler.clone())
}

fn daemons(snapshot: &Snapshot, node: &str, namespace: &str) -> Vec<(String, String)> {
    let (pods, _) = impact::pods_on(snapshot, node, namespace);
    let daemons = pods.iter().filter(|pod| pod.metadata.has_owner_of_kind("DaemonSet"));
    daemons.map(|pod| (pod.metadata.namespace.clone(), pod.metadata.name.clone())).collect()
}
