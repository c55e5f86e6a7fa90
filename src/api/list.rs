//! Lists a collection, passing on each object as it arrives.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::client::{Api, within};
use super::error::ApiError;
use super::resource::{Collection, Resource};
use super::wire::{DecodeError, Encoding, Frame, Raw, Shape, model};

/// A server filters and encodes a large list before it sends the first byte.
const LIST_PATIENCE: Duration = Duration::from_secs(30);
/// The server gives up on a list after a minute, so one that still trickles in after this will never be whole.
const LONGEST_LIST: Duration = Duration::from_mins(2);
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
    let first = page(api, collection, freshness, "", encoding, &mut each).await?;
    pages_after(first, api, collection, freshness, encoding, &mut each).await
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
    let first = page(api, collection, latest, "", encoding, &mut each_once).await?;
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
    pages_after(first, api, collection, latest, encoding, &mut each_once).await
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

async fn pages_after(
    mut last: model::ListMeta,
    api: &Api,
    collection: &Collection,
    freshness: Freshness<'_>,
    encoding: Encoding,
    each: &mut impl FnMut(Raw),
) -> Result<String, ApiError> {
    while !last.next_page.is_empty() {
        last = page(api, collection, freshness, &last.next_page, encoding, each).await?;
    }
    Ok(last.resource_version)
}

/// `token` is empty for the first.
async fn page(
    api: &Api,
    collection: &Collection,
    freshness: Freshness<'_>,
    token: &str,
    encoding: Encoding,
    each: &mut impl FnMut(Raw),
) -> Result<model::ListMeta, ApiError> {
    let url = match freshness {
        Freshness::NotOlderThan(version) if token.is_empty() => {
            collection.url(&[("resourceVersion", version), ("resourceVersionMatch", "NotOlderThan")])
        }
        Freshness::NotOlderThan(_) => collection.url(&[("continue", token)]),
        Freshness::Latest(size) => collection.url(&[("limit", &size.to_string()), ("continue", token)]),
    };
    api.account(collection.resource, read(api, &url, encoding, each).await).await
}

async fn read(
    api: &Api,
    url: &str,
    encoding: Encoding,
    each: &mut impl FnMut(Raw),
) -> Result<model::ListMeta, ApiError> {
    let mut stream = api.open(url, encoding, Shape::List, LIST_PATIENCE).await?;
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
    within(LONGEST_LIST, whole).await.flatten()?;
    if meta.resource_version.is_empty() {
        Err(DecodeError::new("the list has no resource version").into())
    } else {
        Ok(meta)
    }
}
