//! Builds HTTP clients for one connection. kube's own refuses certificates and proxy settings that kubectl accepts.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::stream::{StreamExt, try_unfold};
use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Either, StreamBody};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tokio::time::{Instant, timeout_at};
use tower::{BoxError, ServiceBuilder};

use super::exec::CredentialPlugin;
use super::tls::ClientCertificate;
use super::{Connection, proxy, tls};
use crate::api::error::ApiError;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

type Pool = Client<TimeoutConnector<HttpsConnector<proxy::Connector>>, Body>;

/// Its clients share one credential, and read the certificates' files afresh.
#[derive(Clone)]
pub(crate) struct Dialer {
    connection: Connection,
    identity: Arc<ClientCertificate>,
    plugin: Option<Arc<CredentialPlugin>>,
    /// kube caches a token file for a minute and rejects one that ends in a newline, so the caller reads it.
    pub token_file: Option<PathBuf>,
}

impl Dialer {
    /// Runs the credential plugin, with no limit on how long a login takes.
    pub async fn new(mut connection: Connection) -> anyhow::Result<Self> {
        let (user, identity) = (&mut connection.user, Arc::<ClientCertificate>::default());
        let token_file = user.token_file.take().map(PathBuf::from);
        user.token.take_if(|_| token_file.is_some());
        // kubectl asks the plugin only if nothing else says who the user is.
        let known = user.token.is_some() || user.username.is_some() || token_file.is_some();
        let known = known || user.client_certificate.is_some() || user.client_certificate_data.is_some();
        let plugin = user.exec.take().filter(|_| !known).map(|config| {
            let (cluster, identity) = (connection.cluster.clone(), identity.clone());
            Arc::new(CredentialPlugin { config, cluster, identity, current: None.into() })
        });
        if let Some(plugin) = &plugin {
            plugin.authorization().await?;
        }
        Ok(Self { connection, identity, plugin, token_file })
    }

    /// `--request-timeout` can allow the server more time than `usual`.
    pub fn timeout(&self, usual: Duration) -> Duration {
        // The second lets the timeout's own message come first.
        self.connection.request_timeout.map_or(usual, |limit| usual.max(limit + Duration::from_secs(1)))
    }

    /// Off the runtime's thread, since it reads files, and an `auth-provider` can run a program.
    pub async fn client(&self) -> anyhow::Result<kube::Client> {
        let dialer = self.clone();
        tokio::task::spawn_blocking(move || dialer.build()).await?
    }

    fn build(self) -> anyhow::Result<kube::Client> {
        let pool = self.pool()?;
        let Self { connection: Connection { server, user, namespace, request_timeout, .. }, plugin, .. } = self;
        let mut config = kube::Config::new(server);
        config.auth_info = user;
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer().map_err(ApiError::from)?)
            .layer(config.extra_headers_layer().map_err(ApiError::from)?)
            .service_fn(move |request| {
                let response = exchange(pool.clone(), plugin.clone(), request);
                async move {
                    Ok::<_, BoxError>(match request_timeout {
                        None => response.await?.map(Either::Left),
                        Some(limit) => limited(limit, response).await?.map(Either::Right),
                    })
                }
            });
        Ok(kube::Client::new(service, namespace))
    }

    fn pool(&self) -> anyhow::Result<Pool> {
        let Connection { server, cluster, user, proxy, .. } = &self.connection;
        self.identity.load(user)?;
        let encrypted =
            server.scheme_str() == Some("https") || proxy.as_ref().is_some_and(|url| url.starts_with("https:"));
        let tls = tls::config(cluster, self.identity.clone(), encrypted)?;
        let route = proxy::route(proxy.as_deref(), server, &tls)?;
        let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = &cluster.tls_server_name {
            let name = name.clone().try_into().context("tls-server-name is no host name or address")?;
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let mut connector = TimeoutConnector::new(https.enable_http1().wrap_connector(route));
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        Ok(Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector))
    }
}

async fn exchange(
    pool: Pool,
    plugin: Option<Arc<CredentialPlugin>>,
    mut request: Request<Body>,
) -> Result<Response<Incoming>, BoxError> {
    let Some(plugin) = plugin else { return Ok(pool.request(request).await?) };
    let bearer = plugin.authorization().await?;
    request.headers_mut().extend(bearer.clone().map(|header| (AUTHORIZATION, header)));
    let response = pool.request(request).await?;
    if response.status() == StatusCode::UNAUTHORIZED {
        plugin.forget(bearer).await;
    }
    Ok(response)
}

/// As in kubectl, the limit covers the request and the whole of its answer.
async fn limited(
    limit: Duration,
    response: impl Future<Output = Result<Response<Incoming>, BoxError>>,
) -> Result<Response<impl hyper::body::Body<Data = bytes::Bytes, Error = BoxError>>, BoxError> {
    let deadline = Instant::now() + limit;
    let late = move |_| BoxError::from(format!("timed out: no whole answer within the --request-timeout of {limit:?}"));
    let next = move |mut body: Incoming| async move {
        Ok(timeout_at(deadline, body.frame()).await.map_err(late)?.transpose()?.map(|frame| (frame, body)))
    };
    let response = timeout_at(deadline, response).await.map_err(late)??;
    Ok(response.map(|body| StreamBody::new(try_unfold(body, next).boxed())))
}
