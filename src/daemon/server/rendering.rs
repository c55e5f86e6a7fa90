//! Produces large responses at a cost that does not grow with the number of clients.
//!
//! A route renders once at a time, straight into gzip, and all who were waiting with the same query share the result.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use axum::Extension;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use flate2::read::GzDecoder;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use http::header::{ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, VARY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderValue, StatusCode, Uri};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use super::connections::Progress;
use super::gzip::Gzip;

/// Slow readers may pin this many bytes of a route's old renderings.
const PINNED_BYTES: usize = 8 << 20;
/// Beyond that, the next rendering waits this long for them to finish, or to show that they have stalled.
const PATIENCE: Duration = Duration::from_secs(2);
const CHUNK_BYTES: u64 = 16 << 10;

/// All routes take turns on one thread, since the allocator would keep the memory of a whole rendering for each.
static THREAD: LazyLock<Runtime> = LazyLock::new(|| {
    let built =
        Builder::new_current_thread().max_blocking_threads(1).thread_keep_alive(Duration::from_hours(1)).build();
    built.expect("a runtime without drivers opens nothing")
});

type Render = dyn Fn(&str, &mut Gzip) -> io::Result<StatusCode> + Send + Sync;
/// Gives `None` if the rendering fails.
type Pending = BoxFuture<'static, Option<Arc<Rendering>>>;

struct Rendering {
    status: StatusCode,
    /// `None` once it has been taken from its readers.
    gzip: Mutex<Option<Gzip>>,
    /// Of any of its readers.
    progress: Progress,
}

struct Renderer {
    render: Box<Render>,
    /// For each query, the rendering that has not begun, so that nobody is served data from before their request.
    /// One whose clients have all left is dropped, and gives up its turn.
    next: Mutex<HashMap<String, WeakShared<Pending>>>,
    /// Held while rendering.
    being_read: Arc<tokio::sync::Mutex<Vec<Weak<Rendering>>>>,
}

pub(crate) fn route(
    content_type: &'static str,
    render: impl Fn(&mut dyn Write) -> io::Result<StatusCode> + Send + Sync + 'static,
) -> MethodRouter {
    route_in_pieces(content_type, move |gzip| in_one_piece(gzip, &render))
}

pub(crate) fn route_in_pieces(
    content_type: &'static str,
    render: impl Fn(&mut Gzip) -> io::Result<StatusCode> + Send + Sync + 'static,
) -> MethodRouter {
    Renderer::new(Box::new(move |_, gzip| render(gzip))).route(content_type, |_| "")
}

/// `render` gets the query string.
pub(crate) fn route_by_query(
    content_type: &'static str,
    render: impl Fn(&str, &mut dyn Write) -> io::Result<StatusCode> + Send + Sync + 'static,
) -> MethodRouter {
    let renderer = Renderer::new(Box::new(move |query, gzip| in_one_piece(gzip, |out| render(query, out))));
    renderer.route(content_type, |uri| uri.query().unwrap_or_default())
}

fn in_one_piece(gzip: &mut Gzip, render: impl Fn(&mut dyn Write) -> io::Result<StatusCode>) -> io::Result<StatusCode> {
    let mut status = StatusCode::OK;
    gzip.write(|out| render(out).map(|rendered| status = rendered))?;
    Ok(status)
}

impl Renderer {
    fn new(render: Box<Render>) -> Arc<Self> {
        Arc::new(Self { render, next: Mutex::default(), being_read: Arc::default() })
    }

    fn route(self: Arc<Self>, content_type: &'static str, query: fn(&Uri) -> &str) -> MethodRouter {
        get(move |uri: Uri, Extension(client): Extension<Progress>, headers: HeaderMap| async move {
            match self.join_next(query(&uri)).await {
                Some(rendering) => {
                    respond(BodyReader { rendering, position: 0, client }, content_type, accepts_gzip(&headers))
                }
                None => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            }
        })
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
        let began = Instant::now();
        while !make_room(&mut being_read, began.elapsed() >= PATIENCE) {
            tokio::time::sleep(PATIENCE / 40).await;
        }
        self.next.lock().remove(&query);
        let work = move || {
            let mut gzip = Gzip::default();
            let status = (self.render)(&query, &mut gzip).ok()?;
            let rendering = Arc::new(Rendering { status, gzip: Some(gzip.finish()).into(), progress: Progress::new() });
            being_read.push(Arc::downgrade(&rendering));
            Some(rendering)
        };
        THREAD.spawn_blocking(work).await.ok().flatten()
    }
}

/// Cuts off those who have stalled, until few enough bytes are pinned. If it `must`, it goes on with those who have been
/// idle for longest. The most active rendering is spared at any size. Returns whether there is room.
fn make_room(being_read: &mut Vec<Weak<Rendering>>, must: bool) -> bool {
    being_read.retain(|rendering| rendering.upgrade().is_some_and(|rendering| rendering.gzip.lock().is_some()));
    let mut renderings = Vec::from_iter(being_read.iter().filter_map(Weak::upgrade));
    renderings.sort_by_cached_key(|rendering| std::cmp::Reverse(rendering.progress.last()));
    let (mut pinned, mut has_room) = (0, true);
    for rendering in renderings.iter().skip(1) {
        let mut gzip = rendering.gzip.lock();
        pinned += gzip.as_ref().map_or(0, Gzip::len);
        if pinned > PINNED_BYTES {
            gzip.take_if(|_| must || rendering.progress.last().elapsed() >= PATIENCE);
            has_room &= gzip.is_none();
        }
    }
    has_room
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
    client: Progress,
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let gzip = self.rendering.gzip.lock();
        let read = gzip.as_ref().ok_or(io::ErrorKind::TimedOut)?.rest_at(self.position).read(buffer)?;
        self.position += read;
        self.client.note();
        self.rendering.progress.note();
        Ok(read)
    }
}

fn respond(reader: BodyReader, content_type: &'static str, gzip: bool) -> Response {
    let status = reader.rendering.status;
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
    use crate::daemon::server::gzip::Piece;

    #[test]
    fn the_idlest_readers_lose_their_rendering_however_young_it_is_and_get_an_error() {
        let piece = Arc::new(Piece::new(|out| (0..1000).try_for_each(|number| write!(out, "{number}"))).unwrap());
        let reader = || {
            let mut gzip = Gzip::default();
            while gzip.len() < PINNED_BYTES * 3 / 4 {
                (0..100).for_each(|_| gzip.push(piece.clone()));
            }
            let gzip = Some(gzip).into();
            let rendering = Rendering { status: StatusCode::OK, gzip, progress: Progress::new() }.into();
            BodyReader { rendering, position: 0, client: Progress::new() }
        };
        let mut readers = [reader(), reader(), reader()];
        let mut being_read = Vec::from_iter(readers.iter().map(|reader| Arc::downgrade(&reader.rendering)));
        readers[0].read_exact(&mut [0]).unwrap();
        assert!(make_room(&mut being_read, true));
        assert_eq!(readers.map(|mut reader| reader.read(&mut [0]).is_ok()), [true, false, true]);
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

    #[tokio::test]
    async fn routes_that_are_asked_together_render_on_one_thread() {
        let threads = Arc::new(Mutex::new(Vec::new()));
        let routes = [(); 3].map(|()| {
            let threads = threads.clone();
            Renderer::new(Box::new(move |_, _| {
                std::thread::sleep(Duration::from_millis(20));
                threads.lock().push(std::thread::current().id());
                Ok(StatusCode::OK)
            }))
        });
        futures::future::join_all(routes.iter().map(|route| route.join_next(""))).await;
        let threads = threads.lock();
        assert_eq!(*threads, [threads[0]; 3]);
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
