//! Asks whether the pod of a `FailedKillPod` event is still in the API.

use std::time::Duration;

use jiff::Timestamp;

use super::EventSubject;
use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::list::{Freshness, list};
use crate::api::resource::{Resource, is_object_name};
use crate::api::wire::{Encoding, Raw, model};
use crate::diagnosis::facts::Lookup;
use crate::index::view::SharedView;

/// At most `BATCH` questions are asked in each `ROUND`.
const ROUND: Duration = Duration::from_millis(500);
const BATCH: usize = 10;
const RETRY: Duration = Duration::from_secs(8);
/// On a mirror pod: the UID by which the kubelet knows the static pod.
const MIRROR: &str = "kubernetes.io/config.mirror";

/// `None` for an event that no kubelet would write about a pod of the API. The names end up in commands.
pub(in crate::index) fn subject(event: &model::Event) -> Option<EventSubject> {
    let model::Reference { kind, name, uid, .. } = &event.involved;
    let node = if event.source.host.is_empty() { &event.reporting_instance } else { &event.source.host };
    let is_static_pod = uid.len() == 32 && uid.bytes().all(|byte| byte.is_ascii_hexdigit());
    (kind == "Pod" && is_object_name(name) && is_object_name(uid) && !is_static_pod).then(|| EventSubject {
        namespace: event.metadata.namespace.clone(),
        name: name.clone(),
        uid: uid.clone(),
        node: Some(node).filter(|node| is_object_name(node)).cloned().unwrap_or_default(),
    })
}

/// A list of one name, since the role has no `get` on pods.
async fn look_up(api: &Api, pod: &EventSubject) -> Result<Lookup<()>, ApiError> {
    let namesakes = Resource::PODS.within(Some(&pod.namespace)).with_field("metadata.name", &pod.name);
    let mut found = None;
    let each = |object: Raw| {
        // What does not decode may be the pod.
        let is_it = object.decode().map_or(true, |model::Object { metadata }| {
            metadata.uid == pod.uid || metadata.annotations.get(MIRROR) == Some(&pod.uid)
        });
        found = found.or(is_it.then_some(()));
    };
    list(api, &namesakes, Freshness::Latest(1), Encoding::Protobuf, each).await?;
    Ok(found.into())
}

/// Never returns.
pub(in crate::index) async fn follow(api: Api, view: SharedView) {
    loop {
        let batch: Vec<EventSubject> = {
            let view = &mut *view.lock();
            view.ghosts.prune(|namespace, uid| view.pods.has(namespace, uid), Timestamp::now());
            let is_current = |pod: &EventSubject| view.sources.has_current_pods(&pod.namespace);
            view.ghosts.open_questions().filter(is_current).take(BATCH).collect()
        };
        let mut pause = ROUND;
        for pod in batch {
            match look_up(&api, &pod).await {
                Ok(in_api) => view.lock().ghosts.answer(&pod, in_api),
                Err(error) => {
                    tracing::warn!("cannot tell whether {}/{} is a ghost: {error}; retrying", pod.namespace, pod.name);
                    pause = RETRY + error.retry_after();
                    break;
                }
            }
        }
        tokio::time::sleep(pause).await;
    }
}
