//! An API server in the same process, with faults. A real one cannot run on paused time.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::stream::{self, BoxStream, StreamExt};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    List,
    /// A list that etcd answers.
    PagedList,
    Probe,
    Watch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// With `Retry-After`, unless that is 0.
    Status(u16, u64),
    /// Answers well, this many seconds late.
    Latency(u64),
    NoAnswer,
    /// Answers 200, and ends the body empty after this many seconds, or when a watch should end if that is sooner.
    Empty(u64),
    /// Answers 200, and then says nothing.
    Stall,
    /// One byte a second.
    Trickle,
    /// Ends the body cleanly after this many seconds.
    Cut(u64),
    /// Answers 200, and ends the body cleanly in the middle of a frame.
    HalfFrame,
    /// The 504 for a version that the server has not reached.
    TooLargeVersion,
    NoBookmarks,
    NoProtobuf,
}

pub struct Seen {
    pub at: Instant,
    pub verb: Verb,
    pub protobuf: bool,
}

/// The revision, name and time of a write to the watched resource.
type Change = (u64, String, Instant);

#[derive(Default)]
pub struct Cluster {
    /// etcd's revision, which counts the writes to every resource.
    pub revision: u64,
    /// Whether the watch cache learns of those other writes, as it does from a recent etcd.
    pub cache_follows_etcd: bool,
    /// How long a change takes to reach the watch cache.
    pub cache_delay: Duration,
    /// A watch cannot start before this revision.
    pub compacted: u64,
    pub changes: Vec<Change>,
    /// Each applies to requests that arrive while it is here.
    pub faults: Vec<(Verb, Fault)>,
    pub requests: Vec<Seen>,
}

pub type SharedCluster = Arc<Mutex<Cluster>>;

impl Cluster {
    pub fn write(&mut self, name: &str) {
        self.revision += 1;
        self.changes.push((self.revision, name.into(), Instant::now()));
    }

    /// The revision of each object.
    pub fn objects(&self) -> BTreeMap<String, u64> {
        objects_after(&self.changes)
    }

    fn cached_changes(&self) -> &[Change] {
        &self.changes[..self.changes.partition_point(|change| change.2.elapsed() >= self.cache_delay)]
    }

    fn cache_revision(&self) -> u64 {
        let last_change = self.cached_changes().last().map_or(1, |change| change.0);
        if self.cache_follows_etcd && self.cache_delay.is_zero() { self.revision } else { last_change }
    }

    fn cache_lags_behind(&self, revision: u64) -> bool {
        !self.cache_delay.is_zero() && self.cache_revision() < revision
    }
}

fn objects_after(changes: &[Change]) -> BTreeMap<String, u64> {
    changes.iter().map(|(revision, name, _)| (name.clone(), *revision)).collect()
}

fn too_large_version() -> Response {
    let status =
        json!({"code": 504, "reason": "Timeout", "message": "Timeout: Too large resource version: 9, current: 1"});
    (StatusCode::GATEWAY_TIMEOUT, status.to_string()).into_response()
}

pub fn router(cluster: &SharedCluster) -> axum::Router {
    axum::Router::new().fallback(answer).with_state(cluster.clone())
}

async fn answer(State(cluster): State<SharedCluster>, request: Request) -> Response {
    let (head, _) = request.into_parts();
    let query: HashMap<&str, &str> = head.uri.query().unwrap().split('&').filter_map(|p| p.split_once('=')).collect();
    let number = |name| query.get(name).map(|text| text.parse::<u64>().unwrap());
    let verb = match number("limit") {
        _ if query.contains_key("watch") => Verb::Watch,
        _ if query.contains_key("fieldSelector") => Verb::Probe,
        Some(_) => Verb::PagedList,
        None => Verb::List,
    };
    let protobuf = head.headers["accept"].to_str().unwrap().contains("protobuf");
    cluster.lock().requests.push(Seen { at: Instant::now(), verb, protobuf });
    let fault = cluster.lock().faults.iter().find(|(faulty, _)| *faulty == verb).map(|(_, fault)| *fault);
    match fault {
        Some(Fault::Status(code, 0)) => return StatusCode::from_u16(code).unwrap().into_response(),
        Some(Fault::Status(code, wait)) => {
            return (StatusCode::from_u16(code).unwrap(), [("retry-after", wait.to_string())]).into_response();
        }
        Some(Fault::NoProtobuf) if protobuf => return StatusCode::BAD_REQUEST.into_response(),
        Some(Fault::TooLargeVersion) => return too_large_version(),
        Some(Fault::HalfFrame) => return r#"{"type": "MODIFIED", "obj"#.into_response(),
        Some(Fault::NoAnswer) => std::future::pending().await,
        _ => {}
    }
    if verb == Verb::List && cluster.lock().cache_lags_behind(number("resourceVersion").unwrap()) {
        return too_large_version();
    }
    let body = match number("timeoutSeconds") {
        Some(seconds) => {
            let bookmarks = fault != Some(Fault::NoBookmarks) && !head.uri.path().ends_with("events");
            watch(cluster, number("resourceVersion").unwrap(), seconds, bookmarks)
        }
        None => stream::iter([list(&cluster.lock(), verb, number("limit").is_some())]).boxed(),
    };
    let after = |seconds| sleep(Duration::from_secs(seconds));
    if let Some(Fault::Latency(seconds)) = fault {
        after(seconds).await;
    }
    let body = match fault {
        Some(Fault::Empty(seconds)) => body.take_until(after(seconds)).filter(|_| async { false }).boxed(),
        Some(Fault::Stall) => stream::pending().boxed(),
        Some(Fault::Cut(seconds)) => body.take_until(after(seconds)).boxed(),
        Some(Fault::Trickle) => {
            let bytes = body.flat_map(|text| stream::iter(text.into_bytes()));
            bytes.then(move |byte| async move { (after(1).await, char::from(byte).to_string()).1 }).boxed()
        }
        _ => body,
    };
    Body::from_stream(body.map(Ok::<_, Infallible>)).into_response()
}

fn object(name: &str, revision: u64) -> Value {
    json!({"metadata": {"name": name, "uid": name, "resourceVersion": revision.to_string()}})
}

fn list(cluster: &Cluster, verb: Verb, from_etcd: bool) -> String {
    let changes = if from_etcd { &cluster.changes[..] } else { cluster.cached_changes() };
    let objects = objects_after(changes).into_iter().filter(|_| verb != Verb::Probe);
    let items: Vec<Value> = objects.map(|(name, revision)| object(&name, revision)).collect();
    let revision = if from_etcd { cluster.revision } else { cluster.cache_revision() };
    json!({"metadata": {"resourceVersion": revision.to_string()}, "items": items}).to_string()
}

/// Looks for changes once a second, and like the real one sends a bookmark 2 s before its end.
fn watch(cluster: SharedCluster, from: u64, seconds: u64, bookmarks: bool) -> BoxStream<'static, String> {
    let event = |kind: &str, object: Value| json!({"type": kind, "object": object}).to_string() + "\n";
    if from < cluster.lock().compacted {
        return stream::iter([event("ERROR", json!({"code": 410, "reason": "Expired"}))]).boxed();
    }
    let (start, mut sent) = (Instant::now(), from);
    let ticks = stream::iter(0..=seconds).then(move |second| async move {
        tokio::time::sleep_until(start + Duration::from_secs(second)).await;
        second
    });
    let events = ticks.flat_map(move |second| {
        let cluster = cluster.lock();
        let cached = cluster.cached_changes();
        let fresh = &cached[cached.partition_point(|change| change.0 <= sent)..];
        let mut events: Vec<_> = fresh.iter().map(|(at, name, _)| event("MODIFIED", object(name, *at))).collect();
        sent = fresh.last().map_or(sent, |change| change.0);
        if bookmarks && second + 2 == seconds && cluster.cache_revision() > sent {
            events.push(event("BOOKMARK", object("", cluster.cache_revision())));
        }
        stream::iter(events)
    });
    events.boxed()
}
