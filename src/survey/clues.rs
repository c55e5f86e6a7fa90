//! Reads the details from which a pod's suspects are named.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::storage::v1::CSINode;

use super::evidence::each;
use super::reader::Reader;
use super::webhooks::Webhook;
use super::{claims, events, impact};
use crate::api::extract;
use crate::api::resource::Resource;
use crate::api::wire::{Time, Typed, model};
use crate::diagnosis::facts::{Evidence, Lookup, Pod};
use crate::diagnosis::suspects::clues::{Clues, ContainerClue, NodeClue, PodEvent, VolumeClue};
use crate::diagnosis::suspects::{self, Component, Suspect};

const VOLUME_CLAIMS: Resource = Resource::namespaced("/api/v1", "persistentvolumeclaims", "PersistentVolumeClaim");
const VOLUMES: Resource = Resource::cluster_wide("/api/v1", "persistentvolumes", "PersistentVolume");
const CSI_NODES: Resource = Resource::cluster_wide("/apis/storage.k8s.io/v1", "csinodes", "CSINode");
const RUNTIME_CLASSES: Resource = Resource::cluster_wide("/apis/node.k8s.io/v1", "runtimeclasses", "RuntimeClass");
/// Each can cost two requests.
const MAX_VOLUMES: usize = 16;

/// What has been read about the pod already.
pub(crate) struct Known<'a> {
    pub object: &'a model::Pod,
    pub pod: &'a Pod,
    pub evidence: &'a Evidence,
    pub events: &'a [model::Event],
    pub webhooks: &'a [Webhook],
}

/// Finds the suspects, and then reads only what is needed to name those.
pub(crate) async fn suspects(reader: &Reader, known: Known<'_>) -> Vec<Suspect> {
    let Known { object, pod, evidence, events, webhooks } = known;
    let mut clues = Clues {
        events: events.iter().map(|event| pod_event(object, event)).collect(),
        containers: containers(object),
        volumes: object.spec.volumes.iter().filter_map(|volume| volume_clue(pod, volume)).take(MAX_VOLUMES).collect(),
        runtime_handler: runtime_handler(reader, pod).await.unwrap_or_default(),
        dead_webhooks: webhooks.iter().filter_map(Webhook::as_dead).collect(),
        ..Clues::default()
    };
    let node = pod.node.as_deref().unwrap_or_default();
    for suspect in suspects::suspects(pod, evidence, &clues) {
        match suspect.id {
            Component::Volume => resolve_volumes(reader, pod, &mut clues.volumes).await,
            Component::DeviceClaim => clues.claim_drivers = claim_drivers(reader, pod).await,
            Component::NetworkPlugin => clues.daemons = daemons(reader, node, &pod.namespace).await,
            Component::VirtualNode | Component::NodeDeletion | Component::NodeProblem => {
                clues.node = reader.get(Resource::NODES, "", node).await.found().map(node_clue).unwrap_or_default();
            }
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
        ContainerClue {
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

fn volume_clue(pod: &Pod, volume: &model::Volume) -> Option<VolumeClue> {
    let clue = VolumeClue {
        name: volume.name.clone(),
        claim: volume.claim_name(&pod.name),
        nfs_server: volume.source.nfs.as_ref().map(|nfs| nfs.server.clone()),
        csi_driver: volume.source.csi.as_ref().map(|csi| csi.driver.clone()),
        ..VolumeClue::default()
    };
    (clue.claim.is_some() || clue.nfs_server.is_some() || clue.csi_driver.is_some()).then_some(clue)
}

/// Follows each claim to its driver or server, and asks the node which drivers it has.
async fn resolve_volumes(reader: &Reader, pod: &Pod, volumes: &mut [VolumeClue]) {
    let follow = async |clue: &mut VolumeClue| {
        let claim =
            reader.get::<Typed<PersistentVolumeClaim>>(VOLUME_CLAIMS, &pod.namespace, clue.claim.as_ref()?).await;
        let name = clue.persistent_volume.insert(claim.found()?.0.spec.as_ref()?.volume_name.clone()?);
        let volume = reader.get::<Typed<PersistentVolume>>(VOLUMES, "", name).await;
        let spec = volume.found()?.0.spec.as_ref()?;
        clue.csi_driver = spec.csi.as_ref().map(|csi| csi.driver.clone());
        clue.nfs_server = spec.nfs.as_ref().map(|nfs| nfs.server.clone());
        Some(())
    };
    let _: Vec<_> = each(volumes.iter_mut(), follow).await;
    let Some(node) = pod.node.as_ref().filter(|_| volumes.iter().any(|one| one.csi_driver.is_some())) else { return };
    // A CSINode that is absent, as from a filtered dump, does not say that a driver is.
    if let Lookup::Found(Typed(CSINode { spec, .. })) = reader.get(CSI_NODES, "", node).await {
        for volume in volumes {
            let is_registered = |driver: &String| spec.drivers.iter().any(|registered| registered.name == *driver);
            volume.driver_on_node = volume.csi_driver.as_ref().map(is_registered);
        }
    }
}

async fn claim_drivers(reader: &Reader, pod: &Pod) -> Vec<String> {
    let found: Vec<_> = each(&pod.claims, async |claim| claims::read(reader, &pod.namespace, &claim.name).await).await;
    let devices = found.into_iter().flatten().flat_map(|claim| claim.status.allocation.devices.results);
    Vec::from_iter(devices.map(|device| device.driver).collect::<std::collections::BTreeSet<_>>())
}

async fn runtime_handler(reader: &Reader, pod: &Pod) -> Option<String> {
    if pod.stays_in_its_cgroup() {
        return None;
    }
    let class = reader.get::<Typed<RuntimeClass>>(RUNTIME_CLASSES, "", &pod.runtime_class).await;
    class.found().map(|class| class.0.handler.clone())
}

async fn daemons(reader: &Reader, node: &str, namespace: &str) -> Vec<(String, String)> {
    let pods = impact::pods_on(reader, node, namespace).await.0.into_iter().map(|pod| pod.metadata);
    let daemons = pods.filter(|pod| pod.owners.iter().any(|owner| owner.kind == "DaemonSet"));
    daemons.map(|pod| (pod.namespace, pod.name)).collect()
}

fn node_clue(node: &model::Node) -> NodeClue {
    NodeClue {
        virtual_provider: extract::virtual_provider(node).unwrap_or_default().into(),
        deleted: node.metadata.deleted != Time::Absent,
        finalizers: node.metadata.finalizers.clone(),
        scale_down_taint: extract::scale_down_taint(node).map(Into::into),
        reasons: node.status.conditions.iter().map(|one| (one.kind.clone(), one.reason.clone())).collect(),
    }
}
