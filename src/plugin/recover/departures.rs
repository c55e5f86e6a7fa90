//! How a pod left the API. A read cannot tell its kubelet's delete from a force delete, but a watch can replay it.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::extract::Extractor;
use crate::api::resource::Resource;
use crate::api::wire::{Encoding, Frame, Raw, Shape, model};
use crate::procedure::note::PodRef;
use crate::procedure::world::World;
use crate::report::recovery::seen::{Departure, Seen};

const TIMEOUT: Duration = Duration::from_secs(10);
const EXPIRED: u16 = 410;
const CONCURRENCY: usize = 8;

/// Looks up each pod of the recovery that has gone since it was last done. Returns whether there was any.
pub(super) async fn look_up(api: &Api, world: &World, seen: &mut Seen) -> bool {
    let mut open = Vec::new();
    for node in world.found_nodes() {
        let noted = node.note.iter().flat_map(|note| &note.pods);
        let pods = BTreeSet::from_iter(noted.chain(world.scope.members_on(node.name())));
        for pod in pods.into_iter().filter(|pod| node.departed.iter().any(|gone| gone.uid == pod.uid)) {
            let known = seen.pods.entry(pod.uid.clone()).or_default();
            // For a pod that went between two runs, the Node was often last written by its cordon.
            open.extend(
                known.departure.is_none().then(|| (pod, known.unended_at.clone().unwrap_or(node.version.clone()))),
            );
        }
    }
    for chunk in open.chunks(CONCURRENCY) {
        let answers = futures::future::join_all(chunk.iter().map(|(pod, version)| replay(api, pod, version))).await;
        for ((pod, _), answer) in chunk.iter().zip(answers) {
            seen.pods.entry(pod.uid.clone()).or_default().departure = Some(match answer {
                Ok(true) => Departure::InOrder,
                Err(error) if error.code() != Some(EXPIRED) => Departure::Unread,
                Ok(false) | Err(_) => Departure::Unconfirmed,
            });
        }
    }
    !open.is_empty()
}

/// Whether, after `version`, the pod's kubelet reported its end, and that was its last word.
async fn replay(api: &Api, pod: &PodRef, version: &str) -> Result<bool, ApiError> {
    let namesakes = Resource::PODS.within(Some(&pod.namespace)).with_field("metadata.name", &pod.name);
    let url = namesakes.url(&[("watch", "true"), ("resourceVersion", version), ("timeoutSeconds", "2")]);
    let mut stream = api.within(TIMEOUT, api.open(&url, Encoding::Protobuf, Shape::Watch, TIMEOUT)).await?;
    let (mut has_ended, mut is_gone) = (false, false);
    let own =
        |object: Raw| Ok::<_, ApiError>(Extractor::default().pod(&object.decode()?).filter(|one| one.uid == pod.uid));
    while !is_gone {
        let mut each = |frame: Frame| {
            match frame {
                Frame::Error(status) => return Err(status.decode::<model::Status>()?.into()),
                Frame::Deleted(object) => is_gone |= own(object)?.is_some(),
                // A force delete is a change too, and it is the one that releases the node lock.
                Frame::Object(object) if let Some(now) = own(object)?.filter(|now| now.node_lock_holds()) => {
                    let containers = now.containers;
                    has_ended =
                        now.has_ended_by_its_kubelet() && !containers.any_running && !containers.any_maybe_shimless;
                }
                _ => {}
            }
            Ok(())
        };
        if !stream.next(&mut each).await? {
            break;
        }
    }
    Ok(has_ended && is_gone)
}
