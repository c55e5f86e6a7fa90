//! Accepts connections. A newcomer is always let in: when the table is full, it displaces someone else.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

const MAX_CONNECTIONS: usize = 256;
/// For a TLS handshake, for the head of a request, and for an idle connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// After this a connection may finish its response, but not take longer than the same again.
const LIFETIME: Duration = Duration::from_mins(2);
const BUFFER_BYTES: usize = 32 << 10;

/// The address of the client, as an extension of each request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Peer(IpAddr);

/// When a client last took a part of a response. It is an extension of each request too.
#[derive(Clone, Debug)]
pub(super) struct Progress(Arc<Mutex<Instant>>);

impl Progress {
    pub fn new() -> Self {
        Self(Arc::new(Instant::now().into()))
    }

    pub fn note(&self) {
        *self.0.lock() = Instant::now();
    }

    pub fn last(&self) -> Instant {
        *self.0.lock()
    }
}

struct Connection {
    peer: Peer,
    progress: Progress,
    task: JoinHandle<()>,
}

/// Never returns.
pub(super) async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, routes: Router) {
    let mut open: Vec<Connection> = Vec::new();
    loop {
        let accepted = listener.accept().await;
        open.retain(|connection| !connection.task.is_finished());
        // An error here is usually the limit on open files, which making room also cures.
        if open.len() >= MAX_CONNECTIONS || accepted.is_err() {
            make_room(&mut open);
        }
        match accepted {
            Ok((socket, address)) => {
                let (peer, progress) = (Peer(address.ip()), Progress::new());
                let routes = routes.clone().layer((Extension(peer), Extension(progress.clone())));
                open.push(Connection { peer, progress, task: tokio::spawn(serve(socket, tls.clone(), routes)) });
                tokio::task::yield_now().await;
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
}

/// Of the address that has the most connections, closes the one that has been idle for longest.
fn make_room(open: &mut Vec<Connection>) {
    let mut counts: HashMap<Peer, usize> = HashMap::new();
    open.iter().for_each(|connection| *counts.entry(connection.peer).or_default() += 1);
    let rank = |connection: &Connection| (std::cmp::Reverse(counts[&connection.peer]), connection.progress.last());
    if let Some(victim) = (0..open.len()).min_by_key(|&index| rank(&open[index])) {
        open.remove(victim).task.abort();
    }
}

async fn serve(socket: TcpStream, tls: Option<TlsAcceptor>, routes: Router) {
    // A socket that refuses this still works.
    let _ = socket.set_nodelay(true);
    match tls {
        None => serve_http(socket, routes).await,
        Some(tls) => {
            if let Ok(Ok(stream)) = timeout(HEAD_TIMEOUT, tls.accept(socket)).await {
                serve_http(stream, routes).await;
            }
        }
    }
}

/// A client's faults are its own, so they are not logged.
async fn serve_http(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) {
    let service = TowerToHyperService::new(routes);
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(BUFFER_BYTES);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    if timeout(LIFETIME, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(LIFETIME, connection).await;
    }
}
