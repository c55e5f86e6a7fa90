//! Produces large responses at a cost that does not grow with the number of clients.
//!
//! A route renders once at a time, straight into gzip, and all who were waiting with the same query share the result.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufWriter, Read, Write};
use std::sync::{Arc, Weak};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use http::header::{ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, VARY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderValue, StatusCode, Uri};
use parking_lot::Mutex;

/// Slow readers may pin this many bytes of a route's old renderings. Beyond it the slowest are cut off.
const PINNED_BYTES: usize = 8 << 20;
const CHUNK_BYTES: u64 = 16 << 10;

type Render = dyn Fn(&str, &mut dyn Write) -> io::Result<StatusCode> + Send + Sync;
/// Gives `None` if the rendering fails.
type Pending = BoxFuture<'static, Option<Arc<Rendering>>>;

struct Rendering {
    status: StatusCode,
    /// `None` once it has been taken from its readers.
    gzip: Mutex<Option<Vec<u8>>>,
}

struct Renderer {
    render: Box<Render>,
    /// For each query, the rendering that has not begun, so that nobody is served data from before their request.
    /// One whose clients have all left is dropped, and gives up its turn.
    next: Mutex<HashMap<String, WeakShared<Pending>>>,
    /// Held while rendering. Oldest first.
    being_read: Arc<tokio::sync::Mutex<VecDeque<Weak<Rendering>>>>,
}

pub(crate) fn route(
    content_type: &'static str,
    render: impl Fn(&mut dyn Write) -> io::Result<StatusCode> + Send + Sync + 'static,
) -> MethodRouter {
    let renderer = Renderer::new(Box::new(move |_, out| render(out)));
    get(move |headers: HeaderMap| async move { renderer.answer("", content_type, &headers).await })
}

/// `render` gets the query string.
pub(crate) fn route_by_query(
    content_type: &'static str,
    render: impl Fn(&str, &mut dyn Write) -> io::Result<StatusCode> + Send + Sync + 'static,
) -> MethodRouter {
    let renderer = Renderer::new(Box::new(render));
    get(move |uri: Uri, headers: HeaderMap| async move {
        renderer.answer(uri.query().unwrap_or_default(), content_type, &headers).await
    })
}

impl Renderer {
    fn new(render: Box<Render>) -> Arc<Self> {
        Arc::new(Self { render, next: Mutex::default(), being_read: Arc::default() })
    }

    async fn answer(self: Arc<Self>, query: &str, content_type: &'static str, headers: &HeaderMap) -> Response {
        match self.join_next(query).await {
            Some(rendering) => respond(rendering, content_type, accepts_gzip(headers)),
            None => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }

    fn join_next(self: &Arc<Self>, query: &str) -> Shared<Pending> {
        let mut next = self.next.lock();
        next.retain(|_, pending| pending.upgrade().is_some());
        next.get(query).and_then(WeakShared::upgrade).unwrap_or_else(|| {
            let pending = self.clone().render_next(query.into()).boxed().shared();
            next.extend(pending.downgrade().map(|weak| (query.into(), weak)));
            pending
        })
    }

    async fn render_next(self: Arc<Self>, query: String) -> Option<Arc<Rendering>> {
        let mut being_read = self.being_read.clone().lock_owned().await;
        self.next.lock().remove(&query);
        let work = move || {
            let mut out = BufWriter::with_capacity(32 << 10, GzEncoder::new(Vec::new(), Compression::fast()));
            let status = (self.render)(&query, &mut out).ok()?;
            let rendering =
                Arc::new(Rendering { status, gzip: Mutex::new(Some(out.into_inner().ok()?.finish().ok()?)) });
            cut_off_slow_readers(&mut being_read);
            being_read.push_back(Arc::downgrade(&rendering));
            Some(rendering)
        };
        tokio::task::spawn_blocking(work).await.ok().flatten()
    }
}

/// The newest is spared at any size, since its readers have had no time yet.
fn cut_off_slow_readers(being_read: &mut VecDeque<Weak<Rendering>>) {
    being_read.retain(|rendering| rendering.strong_count() > 0);
    let mut pinned = 0;
    for rendering in being_read.iter().rev().skip(1).filter_map(Weak::upgrade) {
        let mut gzip = rendering.gzip.lock();
        pinned += gzip.as_ref().map_or(0, Vec::len);
        gzip.take_if(|_| pinned > PINNED_BYTES);
    }
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let offers = headers.get_all(ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    offers.flat_map(|value| value.split(',')).any(|offer| {
        let (name, weight) = offer.split_once(';').unwrap_or((offer, ""));
        let refused = weight.trim().strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0));
        name.trim().eq_ignore_ascii_case("gzip") && !refused
    })
}

struct BodyReader {
    rendering: Arc<Rendering>,
    position: usize,
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let gzip = self.rendering.gzip.lock();
        let read = (&gzip.as_ref().ok_or(io::ErrorKind::TimedOut)?[self.position..]).read(buffer)?;
        self.position += read;
        Ok(read)
    }
}

fn respond(rendering: Arc<Rendering>, content_type: &'static str, gzip: bool) -> Response {
    let (status, reader) = (rendering.status, BodyReader { rendering, position: 0 });
    let reader: Box<dyn Read + Send> = if gzip { Box::new(reader) } else { Box::new(GzDecoder::new(reader)) };
    let chunks = futures::stream::try_unfold(reader, |mut reader| async move {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
        // Each client gets one chunk at a turn, so that fast readers cannot keep the thread from a probe.
        if reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? == CHUNK_BYTES as usize {
            tokio::task::yield_now().await;
        }
        io::Result::Ok((!chunk.is_empty()).then_some((chunk, reader)))
    });
    let headers = [
        (CONTENT_TYPE, content_type),
        (VARY, "accept-encoding"),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let mut response = (status, headers, Body::from_stream(chunks)).into_response();
    response.headers_mut().extend(gzip.then_some((CONTENT_ENCODING, HeaderValue::from_static("gzip"))));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slowest_readers_lose_their_rendering_and_get_an_error() {
        let rendering =
            || Arc::new(Rendering { status: StatusCode::OK, gzip: Mutex::new(Some(vec![0; PINNED_BYTES])) });
        let renderings = [rendering(), rendering(), rendering()];
        cut_off_slow_readers(&mut renderings.iter().map(Arc::downgrade).collect());
        let readable = renderings.map(|rendering| BodyReader { rendering, position: 0 }.read(&mut [0]).is_ok());
        assert_eq!(readable, [false, true, true]);
    }

    #[tokio::test]
    async fn a_query_whose_client_left_is_not_rendered_and_holds_up_no_other() {
        let rendered = Arc::new(Mutex::new(Vec::new()));
        let log = rendered.clone();
        let renderer = Renderer::new(Box::new(move |query, _| {
            log.lock().push(query.to_owned());
            Ok(StatusCode::OK)
        }));
        let busy = renderer.being_read.lock().await;
        assert!(renderer.join_next("left").now_or_never().is_none());
        let waiting = ["a", "b", "a"].map(|query| renderer.join_next(query));
        drop(busy);
        futures::future::join_all(waiting).await;
        assert_eq!(*rendered.lock(), ["a", "b"]);
    }

    #[test]
    fn gzip_is_used_only_when_it_is_accepted() {
        for (offer, expected) in [("gzip", true), ("br, GZIP;q=0.5", true), ("gzip; q=0", false), ("identity", false)] {
            assert_eq!(
                accepts_gzip(&HeaderMap::from_iter([(ACCEPT_ENCODING, offer.parse().unwrap())])),
                expected,
                "{offer}"
            );
        }
    }
}
