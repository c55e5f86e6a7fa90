//! The HTTP server of the long-running programs. It has a thread of its own, so no client can delay a watch.

mod auth;
mod connections;
pub(crate) mod gzip;
pub(crate) mod metrics;
mod process;
pub(crate) mod rendering;
mod tls;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::Context;
use axum::Router;
use axum::routing::get;
use http::StatusCode;

use crate::api::client::Api;
use crate::daemon;
use crate::index::Tasks;

pub(crate) const NO_VIEW_YET: (StatusCode, &str) =
    (StatusCode::SERVICE_UNAVAILABLE, "no complete view of the pods yet\n");

#[derive(Debug, clap::Args)]
pub(crate) struct ServerFlags {
    /// Address to serve on; 0.0.0.0:8080 is every interface
    #[arg(long, env = "STUCK_POD_LISTEN_ADDRESS", value_name = "HOST:PORT", value_parser = address, default_value = "127.0.0.1:8080")]
    listen_address: SocketAddr,
    /// Serve HTTPS with this PEM certificate chain, reloaded when it changes
    #[arg(long, env = "STUCK_POD_TLS_CERT_FILE", value_name = "FILE", requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,
    /// PEM private key for --tls-cert-file
    #[arg(long, env = "STUCK_POD_TLS_KEY_FILE", value_name = "FILE", requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,
    /// Require a Kubernetes bearer token that may get /metrics; the probes stay open
    #[arg(long, env = "STUCK_POD_AUTH_FILTER", value_parser = clap::builder::BoolishValueParser::new())]
    auth_filter: bool,
}

/// Also takes `:8080`, as Go programs do.
fn address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let full = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.into() };
    full.to_socket_addrs()
        .ok()
        .and_then(|mut all| all.next())
        .ok_or("expected a host and port, such as 0.0.0.0:8080".into())
}

impl ServerFlags {
    /// Serves `routes`, behind the auth filter if that is on, and `open` and the probes to anyone.
    pub fn serve(
        &self,
        mut routes: Router,
        open: Router,
        api: &Api,
        is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
        tasks: &mut Tasks,
    ) -> anyhow::Result<()> {
        let files = self.tls_cert_file.clone().zip(self.tls_key_file.clone());
        let tls = files.map(|(certificate, key)| tls::acceptor(certificate, key, tasks)).transpose()?;
        if self.auth_filter {
            routes = auth::protect(routes, api.clone());
            if tls.is_none() {
                tracing::warn!("--auth-filter without --tls-cert-file: clients send their tokens in clear text");
            }
        }
        let ready = move || std::future::ready(if is_ready() { (StatusCode::OK, "ok\n") } else { NO_VIEW_YET });
        let routes = routes.merge(open).route("/livez", get("ok\n")).route("/readyz", get(ready));

        let address = self.listen_address;
        let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        listener.set_nonblocking(true)?;
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        let runtime = daemon::runtime()?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "listening on {url}");
        tasks.spawn_blocking(move || runtime.block_on(connections::accept(listener, tls, routes)));
        Ok(())
    }
}
