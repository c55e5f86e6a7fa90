//! Lists a collection, passing on each object as it arrives.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

use super::client::Api;
use super::error::ApiError;
use super::resource::{Collection, Resource};
use super::wire::{DecodeError, Encoding, Frame, Raw, Shape, model};

/// A server filters and encodes a large list before it sends the first byte.
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
/// The server gives up on a list after a minute, so one that still trickles in after this will never be whole.
const LONGEST_LIST: Duration = Duration::from_mins(2);
/// etcd is compacted every 5 minutes, which ends any list whose first page is this old.
const LONGEST_PAGING: Duration = Duration::from_mins(10);
/// A link that takes longer for one page could not carry a whole cluster within the server's minute.
const QUICK_PAGE: Duration = Duration::from_secs(1);

/// To the API server, this version means whatever its watch cache holds.
pub(crate) const ANY_VERSION: &str = "0";
/// No object has this name, so asking for it costs the server one key.
pub(crate) const PROBE_NAME: &str = "stuck-pod-exporter-probe";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Freshness<'a> {
    /// From the server's watch cache, in one response, and no older than this version. `"0"` takes any.
    NotOlderThan(&'a str),
    /// A consistent read, in pages of this size.
    Latest(u32),
}

/// Returns the list's resource version. After an error, the objects passed on so far are an incomplete list.
pub(crate) async fn list(
    api: &Api,
    collection: &Collection,
    freshness: Freshness<'_>,
    encoding: Encoding,
    mut each: impl FnMut(Raw),
) -> Result<String, ApiError> {
    let pages = Pages { api, collection, freshness, encoding };
    let first = pages.read("", &mut each).await?;
    pages.read_after(first, &mut each).await
}

/// A consistent read, in pages of `size`. Past the first page of pods, the watch cache is used if it is no older than that
/// page, which is quicker and spares etcd.
pub(crate) async fn list_current(
    api: &Api,
    collection: &Collection,
    size: u32,
    encoding: Encoding,
    mut each: impl FnMut(Raw),
) -> Result<String, ApiError> {
    let latest = Freshness::Latest(size);
    if collection.resource != Resource::PODS {
        return list(api, collection, latest, encoding, each).await;
    }
    let mut seen = HashSet::<Box<str>>::new();
    let mut each_once = |object: Raw| {
        if !object.header().is_ok_and(|header| !header.uid.is_empty() && !seen.insert(header.uid.into())) {
            each(object);
        }
    };
    let start = Instant::now();
    let pages = Pages { api, collection, freshness: latest, encoding };
    let first = pages.read("", &mut each_once).await?;
    if !first.next_page.is_empty() && start.elapsed() < QUICK_PAGE {
        let cached = version(api, collection, Freshness::NotOlderThan(ANY_VERSION)).await;
        if cached.is_ok_and(|cached| has_reached(&cached, &first.resource_version)) {
            let freshness = Freshness::NotOlderThan(&first.resource_version);
            // If that fails, the pages go on where they were.
            if let Ok(version) = list(api, collection, freshness, encoding, &mut each_once).await {
                return Ok(version);
            }
        }
    }
    pages.read_after(first, &mut each_once).await
}

/// The version of the collection's resource, read without listing any of it.
pub(crate) async fn version(api: &Api, collection: &Collection, freshness: Freshness<'_>) -> Result<String, ApiError> {
    let namespace = collection.namespace.as_deref().unwrap_or("default");
    let nothing = collection.resource.within(Some(namespace)).with_field("metadata.name", PROBE_NAME);
    list(api, &nothing, freshness, Encoding::Protobuf, |_| {}).await
}

pub(crate) fn has_reached(version: &str, goal: &str) -> bool {
    version == goal || is_older(goal, version)
}

/// Versions that are not numbers cannot be ordered.
pub(crate) fn is_older(version: &str, than: &str) -> bool {
    matches!((version.parse::<u128>(), than.parse::<u128>()), (Ok(version), Ok(than)) if version < than)
}

/// The requests of one list.
struct Pages<'a> {
    api: &'a Api,
    collection: &'a Collection,
    freshness: Freshness<'a>,
    encoding: Encoding,
}

impl Pages<'_> {
    async fn read_after(&self, mut last: model::ListMeta, each: &mut impl FnMut(Raw)) -> Result<String, ApiError> {
        let start = Instant::now();
        while !last.next_page.is_empty() {
            if start.elapsed() >= LONGEST_PAGING {
                let minutes = LONGEST_PAGING.as_secs() / 60;
                return Err(ApiError::Transport(format!("the list's pages have not ended after {minutes} minutes")));
            }
            let next = self.read(&last.next_page, each).await?;
            // All pages of a list have one version. A first page that comes again has a new one,
            // or else the same token.
            if next.next_page == last.next_page || next.resource_version != last.resource_version {
                return Err(DecodeError::new("the list started over; check that no proxy drops `continue`").into());
            }
            last = next;
        }
        Ok(last.resource_version)
    }

    /// `token` is empty for the first.
    async fn read(&self, token: &str, each: &mut impl FnMut(Raw)) -> Result<model::ListMeta, ApiError> {
        let collection = self.collection;
        let url = match self.freshness {
            Freshness::NotOlderThan(version) if token.is_empty() => {
                collection.url(&[("resourceVersion", version), ("resourceVersionMatch", "NotOlderThan")])
            }
            Freshness::NotOlderThan(_) => collection.url(&[("continue", token)]),
            Freshness::Latest(size) => collection.url(&[("limit", &size.to_string()), ("continue", token)]),
        };
        self.api.account(collection.resource, self.request(&url, each).await).await
    }

    async fn request(&self, url: &str, each: &mut impl FnMut(Raw)) -> Result<model::ListMeta, ApiError> {
        let mut stream = self.api.open(url, self.encoding, Shape::List, LIST_TIMEOUT).await?;
        let mut meta = model::ListMeta::default();
        let mut sink = |frame: Frame| {
            match frame {
                Frame::ListMeta(raw) => meta = raw.decode()?,
                Frame::Object(raw) => each(raw),
                Frame::Deleted(_) | Frame::Bookmark(_) | Frame::Error(_) => {}
            }
            Ok(())
        };
        let whole = async {
            while stream.next(&mut sink).await? {}
            Ok(())
        };
        self.api.within(LONGEST_LIST, whole).await?;
        if meta.resource_version.is_empty() {
            Err(DecodeError::new("the list has no resource version").into())
        } else {
            Ok(meta)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering};

    use serde_json::json;

    use super::*;

    /// `pages` gives the version and the token of each page, which takes a second. Also returns how many were read.
    async fn read_pages(pages: fn(u64) -> (u64, Option<u64>)) -> (Result<String, String>, u64) {
        let count = Arc::new(AtomicU64::new(0));
        let served = count.clone();
        let answer = move || {
            let (version, token) = pages(served.fetch_add(1, Ordering::Relaxed));
            let token = token.map(|token| token.to_string()).unwrap_or_default();
            async move {
                tokio::time::sleep(Duration::from_secs(1)).await;
                json!({"metadata": {"resourceVersion": version.to_string(), "continue": token}, "items": []})
                    .to_string()
            }
        };
        let api = Api::in_process(axum::Router::new().fallback(answer));
        let listed = list(&api, &Resource::PODS.within(None), Freshness::Latest(1), Encoding::Json, |_| {}).await;
        (listed.map_err(|error| error.to_string()), count.load(Ordering::Relaxed))
    }

    #[tokio::test(start_paused = true)]
    async fn pages_are_read_to_their_end() {
        assert_eq!(read_pages(|page| (7, (page < 299).then_some(page))).await, (Ok("7".into()), 300));
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_that_starts_over_fails_at_once_whether_or_not_etcd_moves_on() {
        for (listed, pages) in [read_pages(|_| (7, Some(0))).await, read_pages(|page| (page, Some(page))).await] {
            assert!(listed.unwrap_err().contains("started over") && pages == 2);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn pages_without_end_are_given_up() {
        let (listed, _) = read_pages(|page| (7, Some(page))).await;
        assert!(listed.unwrap_err().contains("after 10 minutes"));
    }
}
