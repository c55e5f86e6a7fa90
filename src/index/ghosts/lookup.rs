//! Asks whether the pod of a `FailedKillPod` event is still in the API.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::extract;
use crate::api::list::{Freshness, list};
use crate::api::resource::Resource;
use crate::api::wire::{Encoding, Raw, model};
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::ghost::EventSubject;
use crate::index::view::SharedView;

/// At most `BATCH` questions are asked in each `ROUND`.
const ROUND: Duration = Duration::from_millis(500);
const BATCH: usize = 10;
const RETRY: Duration = Duration::from_secs(8);

/// A list of one name, since the role has no `get` on pods.
async fn look_up(api: &Api, pod: &EventSubject) -> Result<Lookup<()>, ApiError> {
    let namesakes = Resource::PODS.within(Some(&pod.namespace)).with_field("metadata.name", &pod.name);
    let mut found = None;
    let each = |object: Raw| {
        // What does not decode may be the pod.
        let is_it = object.decode().map_or(true, |model::Object { metadata }| extract::is_subject(&metadata, pod));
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
            let now = Timestamp::now();
            view.ghosts.prune(|namespace, uid| view.pods.has(namespace, uid), now);
            let is_current = |pod: &EventSubject| view.sources.has_current_pods(&pod.namespace);
            view.ghosts.to_look_up(now).filter(is_current).take(BATCH).collect()
        };
        let mut pause = ROUND;
        for pod in batch {
            match look_up(&api, &pod).await {
                Ok(in_api) => view.lock().ghosts.looked_up(&pod, in_api),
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
