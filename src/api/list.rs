//! Lists a collection, passing on each object as it arrives.

use std::time::Duration;

use super::client::{Api, within};
use super::error::ApiError;
use super::resource::Collection;
use super::wire::{DecodeError, Encoding, Frame, Raw, Shape, model};

/// A server filters and encodes a large list before it sends the first byte.
const LIST_PATIENCE: Duration = Duration::from_secs(30);
/// The server gives up on a list after a minute, so one that still trickles in after this will never be whole.
const LONGEST_LIST: Duration = Duration::from_mins(2);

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
    let mut meta = model::ListMeta::default();
    loop {
        let url = match freshness {
            Freshness::NotOlderThan(version) if meta.next_page.is_empty() => {
                collection.url(&[("resourceVersion", version), ("resourceVersionMatch", "NotOlderThan")])
            }
            Freshness::NotOlderThan(_) => collection.url(&[("continue", &meta.next_page)]),
            Freshness::Latest(size) => collection.url(&[("limit", &size.to_string()), ("continue", &meta.next_page)]),
        };
        meta = api.account(collection.resource, page(api, &url, encoding, &mut each).await).await?;
        if meta.next_page.is_empty() {
            return Ok(meta.resource_version);
        }
    }
}

async fn page(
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
    let read = async {
        while stream.next(&mut sink).await? {}
        Ok(())
    };
    within(LONGEST_LIST, read).await.flatten()?;
    if meta.resource_version.is_empty() {
        Err(DecodeError::new("the list has no resource version").into())
    } else {
        Ok(meta)
    }
}
