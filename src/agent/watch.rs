//! The agent's one watch, on the pods of its node.
//!
//! There is an agent on every node, so unlike the exporter's watch this one sends no probes, and waits longer.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::pods::Pod;
use super::view::View;
use crate::api::client::{Api, within};
use crate::api::error::ApiError;
use crate::api::list::{Freshness, list};
use crate::api::resource::{Collection, Resource};
use crate::api::wire::{Encoding, Frame, Raw, Shape, model};

/// A watch's clean end is its heartbeat. A dead one must show within the default threshold, or new pods would be ghosts.
const WATCH_SECONDS: std::ops::RangeInclusive<u64> = 60..=90;
const WATCH_SLACK: Duration = Duration::from_secs(10);
/// A watch that ends sooner than this has failed, whatever it says.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// Jitter adds up to as much again.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_max_delay(Duration::from_secs(15))
    .with_jitter()
    .without_max_times();

/// Never returns. After any failure it lists again, which also catches a restore from backup.
pub(super) async fn follow(api: Api, view: Arc<View>, delay: Duration) {
    sleep(delay).await;
    let pods = Resource::PODS.within(None).with_field("spec.nodeName", &view.node);
    let (watch, mut backoff, mut logged) = (Watch { api, view, pods }, BACKOFF.build(), None);
    loop {
        let started = Instant::now();
        let Err(error) = watch.until_it_fails().await;
        let was_current = std::mem::take(&mut watch.view.cache.lock().is_current);
        if was_current && started.elapsed() > WATCH_SLACK {
            (backoff, logged) = (BACKOFF.build(), None);
        }
        if logged.replace(error.outcome()) != Some(error.outcome()) {
            let hint = if error.code() == Some(403) { "; grant list and watch on pods" } else { "" };
            tracing::warn!(
                "cannot read this node's pods: {}{hint}; retrying",
                crate::text::printable(&error.to_string())
            );
        }
        sleep(backoff.next().unwrap_or_default() + error.retry_after()).await;
    }
}

struct Watch {
    api: Api,
    view: Arc<View>,
    pods: Collection,
}

/// A pod that does not decode is still in the API, and so no ghost.
fn decode(object: Raw) -> Pod {
    object.decode().map(|pod| Pod::of(&pod)).unwrap_or_default()
}

impl Watch {
    async fn until_it_fails(&self) -> Result<Infallible, ApiError> {
        let mut version = self.list().await?;
        loop {
            self.api.account(Resource::PODS, self.watch(&mut version).await).await?;
        }
    }

    /// From the watch cache, which has an index by node. If that is behind, the watch brings the rest.
    async fn list(&self) -> Result<String, ApiError> {
        let mut entries = Vec::new();
        let each = |object: Raw| entries.push(object.header().map(|header| (header.uid.into(), decode(object))));
        let version = list(&self.api, &self.pods, Freshness::NotOlderThan("0"), Encoding::Protobuf, each).await?;
        let pods: HashMap<String, Pod> = entries.into_iter().collect::<Result<_, _>>()?;
        self.view.cache.lock().replace(pods, Timestamp::now());
        Ok(version)
    }

    async fn watch(&self, version: &mut String) -> Result<(), ApiError> {
        let seconds = fastrand::u64(WATCH_SECONDS);
        let timeout = Duration::from_secs(seconds) + WATCH_SLACK;
        let url = self.pods.url(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &seconds.to_string()),
        ]);
        let mut stream = within(WATCH_SLACK, self.api.open(&url, Encoding::Protobuf, Shape::Watch, timeout)).await??;
        if !std::mem::replace(&mut self.view.cache.lock().is_current, true) {
            self.view.scan_soon();
        }
        let opened = Instant::now();
        let read = async {
            while stream.next(&mut |frame| self.apply(frame, version)).await? {}
            Ok::<(), ApiError>(())
        };
        within(timeout, read).await??;
        if opened.elapsed() < SHORTEST_WATCH {
            return Err(ApiError::Transport("the watch was closed as soon as it opened".into()));
        }
        Ok(())
    }

    fn apply(&self, frame: Frame, version: &mut String) -> Result<(), ApiError> {
        let (mut cache, now) = (self.view.cache.lock(), Timestamp::now());
        let header = match frame {
            Frame::Error(status) => return Err(status.decode::<model::Status>()?.into()),
            Frame::Object(pod) => pod.header().inspect(|header| cache.update(&header.uid, decode(pod), now)),
            Frame::Deleted(pod) => pod.header().inspect(|header| cache.remove(&header.uid, now)),
            Frame::Bookmark(object) | Frame::ListMeta(object) => object.header(),
        };
        *version = header?.resource_version.into();
        Ok(())
    }
}
