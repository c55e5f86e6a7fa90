//! Requests to the API server, each with a limit on silence.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, DATE, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Method, Request, Response};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::yield_now;

use super::connect::{CONNECT_TIMEOUT, Connection, Dialer};
use super::error::ApiError;
use super::resource::Resource;
use super::retry;
use super::wire::{self, Decoder, Encoding, Field, Frame, Raw, Shape, model};
use crate::diagnosis::facts::Lookup;

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf, application/json";

/// How long the server may stay silent in an ordinary request. Its fairness queues hold one for up to 15 s.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(20);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);
/// A refusal of protobuf may have been a passing fault, or come from one replica.
const PROTOBUF_PAUSE: Duration = Duration::from_mins(1);
const NOTICEABLE_PAUSE: Duration = Duration::from_secs(2);
const RECONNECT_INTERVAL: Duration = Duration::from_secs(1);

type ApiResult<T> = Result<T, ApiError>;

/// What is known about the conversation with the server.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClientStats {
    /// By resource and outcome.
    pub requests: BTreeMap<(&'static str, &'static str), u64>,
    pub last_success: Option<SystemTime>,
    /// The local clock minus the server's.
    pub clock_skew_seconds: Option<f64>,
}

#[derive(Clone)]
pub(crate) struct Api {
    shared: Arc<Shared>,
    /// Set if failed requests are repeated. It is told of each wait.
    announce_retry: Option<fn(&str)>,
    metadata_only: bool,
}

struct Shared {
    /// `None` if there is no network.
    dialer: Option<Dialer>,
    client: Mutex<(kube::Client, Instant)>,
    protobuf_refused: Mutex<Option<tokio::time::Instant>>,
    stats: Mutex<ClientStats>,
}

impl Api {
    pub async fn new(connection: Connection) -> anyhow::Result<Self> {
        let dialer = Dialer::new(connection).await?;
        dialer.token_file.as_deref().map(bearer).transpose()?;
        let client = dialer.client().await.context("cannot set up the Kubernetes client")?;
        Ok(Self::with(client, Some(dialer)))
    }

    /// Sends every request to `server`, with no network.
    #[cfg(test)]
    pub fn in_process(server: axum::Router) -> Self {
        Self::with(kube::Client::new(server, "default"), None)
    }

    fn with(client: kube::Client, dialer: Option<Dialer>) -> Self {
        let client = Mutex::new((client, Instant::now()));
        let shared = Shared { dialer, client, protobuf_refused: Mutex::default(), stats: Mutex::default() };
        Self { shared: shared.into(), announce_retry: None, metadata_only: false }
    }

    /// For a command: repeats requests that meet a 429 or 5xx, as [`retry::pause`] allows.
    pub fn retrying(self, announce: fn(&str)) -> Self {
        Self { announce_retry: Some(announce), ..self }
    }

    /// For a request whose failure is a finding.
    pub fn once(&self) -> Self {
        Self { announce_retry: None, ..self.clone() }
    }

    /// Its lists leave out all but each object's metadata, so the data of a Secret never leaves the server.
    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub fn default_namespace(&self) -> String {
        self.shared.client.lock().0.default_namespace().into()
    }

    fn timeout(&self, usual: Duration) -> Duration {
        self.shared.dialer.as_ref().map_or(usual, |dialer| dialer.timeout(usual))
    }

    /// Bounds a wait for the server by `usual`, or by a longer `--request-timeout`.
    pub async fn within<T>(&self, usual: Duration, step: impl Future<Output = ApiResult<T>>) -> ApiResult<T> {
        within(self.timeout(usual), step).await?
    }

    pub fn stats(&self) -> ClientStats {
        self.shared.stats.lock().clone()
    }

    /// Reads one object.
    pub async fn get<T: Field>(&self, resource: Resource, namespace: &str, name: &str) -> ApiResult<Lookup<T>> {
        match self.call(resource, Method::GET, &resource.object_path(namespace, name), None).await {
            Err(error) if error.is_not_found() => Ok(Lookup::Missing),
            answer => answer.map(Lookup::Found),
        }
    }

    /// Reads whatever JSON is at `url`.
    pub async fn read(&self, resource: Resource, url: &str) -> ApiResult<Value> {
        self.call(resource, Method::GET, url, None).await
    }

    /// Sends one object as JSON, and returns the answer.
    pub async fn write(&self, resource: Resource, method: Method, url: &str, object: &Value) -> ApiResult<Value> {
        self.call(resource, method, url, Some((JSON, object))).await
    }

    /// `kind` is `json`, `merge` or `strategic-merge`.
    pub async fn patch(&self, resource: Resource, url: &str, kind: &str, patch: &Value) -> ApiResult<Value> {
        self.call(resource, Method::PATCH, url, Some((&format!("application/{kind}-patch+json"), patch))).await
    }

    /// Exchanges JSON. A body comes with its content type.
    async fn call<T: Field>(
        &self,
        resource: Resource,
        method: Method,
        url: &str,
        body: Option<(&str, &Value)>,
    ) -> ApiResult<T> {
        let exchange = async {
            let request = Request::builder().method(method).uri(url).header(ACCEPT, JSON);
            let response = match body {
                Some((kind, body)) => {
                    self.send(request.header(CONTENT_TYPE, kind), body.to_string().into(), TIMEOUT).await
                }
                None => self.send(request, Vec::new(), TIMEOUT).await,
            };
            Ok(Raw::Json(&self.within(TIMEOUT, whole_body(response?)).await?).decode()?)
        };
        self.account(resource, exchange.await).await
    }

    /// Starts a list or a watch, in protobuf unless `encoding` is JSON or something on the way refuses it.
    pub async fn open(&self, url: &str, encoding: Encoding, shape: Shape, timeout: Duration) -> ApiResult<Stream> {
        let request = |accept| {
            let accept = if self.metadata_only { METADATA_LIST } else { accept };
            self.send(Request::get(url).header(ACCEPT, accept), Vec::new(), timeout)
        };
        let refused = *self.shared.protobuf_refused.lock();
        let json_only = encoding == Encoding::Json || refused.is_some_and(|at| at.elapsed() < PROTOBUF_PAUSE);
        let response = match request(if json_only { JSON } else { PROTOBUF_OR_JSON }).await {
            Err(error) if !json_only && matches!(error.code(), Some(400 | 406 | 415)) => {
                let response = request(JSON).await?;
                if self.shared.protobuf_refused.lock().replace(tokio::time::Instant::now()).is_none() {
                    tracing::info!("protobuf was refused; using JSON, and trying protobuf again each minute");
                }
                response
            }
            other => other?,
        };
        let timeout = self.timeout(timeout);
        Ok(Stream { decoder: Decoder::new(encoding_of(&response), shape), body: response.into_body(), timeout })
    }

    /// Counts a finished request, and starts afresh after one that casts doubt on the connections or credentials.
    pub async fn account<T>(&self, resource: Resource, result: ApiResult<T>) -> ApiResult<T> {
        let outcome = result.as_ref().map_or_else(ApiError::outcome, |_| "success");
        *self.shared.stats.lock().requests.entry((resource.plural, outcome)).or_default() += 1;
        if let Err(ApiError::Transport(_) | ApiError::Silent(_) | ApiError::Status { code: 401, .. }) = result {
            self.reconnect().await;
        }
        result
    }

    /// Drops the pool, whose idle connections may be as dead as the one that failed, and reloads certificates.
    async fn reconnect(&self) {
        let Some(dialer) = &self.shared.dialer else { return };
        {
            let built = &mut self.shared.client.lock().1;
            if built.elapsed() < RECONNECT_INTERVAL {
                return;
            }
            *built = Instant::now();
        }
        if let Ok(Ok(client)) = within(CONNECT_TIMEOUT, dialer.client()).await {
            self.shared.client.lock().0 = client;
        }
    }

    async fn send(
        &self,
        mut request: http::request::Builder,
        body: Vec<u8>,
        timeout: Duration,
    ) -> ApiResult<Response<Body>> {
        if let Some(path) = self.shared.dialer.as_ref().and_then(|dialer| dialer.token_file.as_ref()) {
            request = request.header(AUTHORIZATION, bearer(path)?);
        }
        let request = request.header(USER_AGENT, concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")));
        let request = request.body(Bytes::from(body)).map_err(|error| ApiError::Transport(error.to_string()))?;
        let mut retries = 0;
        loop {
            let answer = self.send_once(request.clone().map(Body::from), timeout).await;
            let (Err(error), Some(announce)) = (&answer, self.announce_retry) else { return answer };
            let Some(pause) = retry::pause(request.method(), error, retries) else { return answer };
            if pause >= NOTICEABLE_PAUSE {
                announce(&format!("{}: {error}; trying again in {} s", request.uri().path(), pause.as_secs()));
            }
            tokio::time::sleep(pause).await;
            retries += 1;
        }
    }

    async fn send_once(&self, request: Request<Body>, timeout: Duration) -> ApiResult<Response<Body>> {
        let (client, sent) = (self.shared.client.lock().0.clone(), Instant::now());
        let response = within(self.timeout(timeout), client.send(request)).await??;
        self.note_contact(&response, sent.elapsed());
        if response.status().is_success() { Ok(response) } else { Err(rejection(response).await) }
    }

    fn note_contact(&self, response: &Response<Body>, round_trip: Duration) {
        let (mut stats, now) = (self.shared.stats.lock(), SystemTime::now());
        if response.status().is_success() {
            stats.last_success = Some(now);
        }
        // After a slow answer there is no telling when the header was written.
        let date = header(response, DATE).filter(|_| round_trip < Duration::from_secs(2));
        if let Some(server) = date.and_then(|date| httpdate::parse_http_date(date).ok()) {
            let ahead = now
                .duration_since(server)
                .map_or_else(|behind| -behind.duration().as_secs_f64(), |by| by.as_secs_f64());
            // The header is cut to whole seconds.
            stats.clock_skew_seconds = Some((ahead - 0.5).round() + 0.0);
        }
    }
}

/// The body of a list or a watch.
pub(crate) struct Stream {
    body: Body,
    decoder: Decoder,
    timeout: Duration,
}

impl Stream {
    /// Passes on the frames of the next chunk. Returns false at a clean end. Safe to cancel.
    pub async fn next(&mut self, sink: &mut impl FnMut(Frame) -> ApiResult<()>) -> ApiResult<bool> {
        let Some(chunk) = within(self.timeout, self.body.frame()).await? else {
            self.decoder.finish()?;
            return Ok(false);
        };
        self.decoder.push(chunk?.data_ref().map_or(&[], |data| data), sink)?;
        Ok(true)
    }

    /// As [`Self::next`], and then for every chunk that has already arrived.
    pub async fn catch_up(&mut self, sink: &mut impl FnMut(Frame) -> ApiResult<()>) -> ApiResult<bool> {
        let mut open = self.next(sink).await?;
        while open {
            // The connection's own task reads the socket, so it gets turns before the stream counts as drained.
            let turns = async {
                yield_now().await;
                yield_now().await;
            };
            open = tokio::select! {
                biased;
                open = self.next(sink) => open?,
                () = turns => break,
            };
        }
        Ok(open)
    }
}

pub(crate) async fn within<T>(timeout: Duration, step: impl Future<Output = T>) -> ApiResult<T> {
    tokio::time::timeout(timeout, step).await.map_err(|_| ApiError::Silent(timeout))
}

fn bearer(path: &Path) -> ApiResult<HeaderValue> {
    let unusable = |reason: &dyn std::fmt::Display| {
        ApiError::Transport(format!("cannot use token file {}: {reason}", path.display()))
    };
    let token = std::fs::read_to_string(path).map_err(|error| unusable(&error))?;
    let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|error| unusable(&error))?;
    value.set_sensitive(true);
    Ok(value)
}

fn header(response: &Response<Body>, name: http::HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn encoding_of(response: &Response<Body>) -> Encoding {
    if header(response, CONTENT_TYPE).is_some_and(|kind| kind.starts_with(PROTOBUF)) {
        Encoding::Protobuf
    } else {
        Encoding::Json
    }
}

async fn whole_body(response: Response<Body>) -> ApiResult<Bytes> {
    let body = Limited::new(response.into_body(), wire::MAX_OBJECT_BYTES).collect().await;
    Ok(body.map_err(|error| ApiError::Transport(error.to_string()))?.to_bytes())
}

/// Only a `Status` is quoted: a proxy's error page could echo the request's headers.
async fn rejection(response: Response<Body>) -> ApiError {
    let (code, encoding) = (response.status(), encoding_of(&response));
    let retry_after = header(&response, RETRY_AFTER).and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
    let body = within(TIMEOUT, whole_body(response)).await.flatten().unwrap_or_default();
    let status =
        Raw::whole(encoding, &body).and_then(Raw::decode::<model::Status>).ok().filter(|status| status.code != 0);
    let (reason, message) = status.map_or_else(
        || (String::new(), code.canonical_reason().unwrap_or("unknown status").to_lowercase()),
        |status| (status.reason, status.message),
    );
    ApiError::Status {
        code: code.as_u16(),
        reason,
        message,
        retry_after: retry_after.map(|d| d.min(LONGEST_RETRY_AFTER)),
    }
}
