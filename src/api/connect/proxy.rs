//! Which proxy leads to the API server, by the rules of Go's `net/http`, and the way through it.
//!
//! kube and hyper-util each read `NO_PROXY` by other rules, and kube tunnels only under its own TLS setup.

use std::net::IpAddr;

use anyhow::{Context, bail};
use http::Uri;
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use tokio::net::TcpStream;
use tokio_rustls::rustls::ClientConfig;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use super::buffered::Buffered;

/// Opens a byte stream to the server.
pub(super) type Connector = BoxCloneSyncService<Uri, Buffered<Socket>, BoxError>;
type Socket = MaybeHttpsStream<TokioIo<TcpStream>>;

fn unencrypted(socket: TokioIo<TcpStream>) -> Buffered<Socket> {
    Buffered::new(MaybeHttpsStream::Http(socket))
}

fn host(server: &Uri) -> String {
    server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase()
}

pub(super) fn is_loopback(server: &Uri) -> bool {
    let host = host(server);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

pub(super) fn from_environment(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let setting =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|text| !text.is_empty());
    let (name, port) = if server.scheme_str() == Some("https") { ("HTTPS_PROXY", 443) } else { ("HTTP_PROXY", 80) };
    let (host, port) = (host(server), server.port_u16().unwrap_or(port));
    let exceptions = setting("NO_PROXY").unwrap_or_default().to_lowercase();
    let direct = is_loopback(server) || exceptions.split(',').any(|entry| exempts(entry.trim(), &host, port));
    setting(name).filter(|_| !direct)
}

/// Whether one entry of `NO_PROXY` covers the server.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry).trim_matches(['[', ']']);
    match (host.parse::<IpAddr>(), name.trim_start_matches('*')) {
        _ if entry == "*" => true,
        (Ok(address), _) => name.parse() == Ok(address) || name.parse().is_ok_and(|net: IpNet| net.contains(&address)),
        (_, "") => false,
        (_, suffix) if suffix.starts_with('.') => host.ends_with(suffix),
        _ => host == name || host.ends_with(&format!(".{name}")),
    }
}

/// No error quotes the proxy's URL, which can hold a password.
pub(super) fn route(proxy: Option<&str>, server: &Uri, tls: &ClientConfig) -> anyhow::Result<Connector> {
    const UNSUPPORTED: &str = "the proxy's scheme is not http, https or socks5, or its URL is malformed";
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(proxy) = proxy else {
        return Ok(Connector::new(tcp.map_response(unencrypted).map_err(Into::into)));
    };
    let url = if proxy.contains("://") { proxy.into() } else { format!("http://{proxy}") };
    let proxy = Matcher::builder().all(url).build().intercept(server).context(UNSUPPORTED)?;
    Ok(match proxy.uri().scheme_str() {
        Some("http" | "https") => {
            let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
            let tunnel = Tunnel::new(proxy.uri().clone(), to_proxy.wrap_connector(tcp));
            let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
            Connector::new(tunnel.map_response(Buffered::new).map_err(Into::into))
        }
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            Connector::new(socks.map_response(unencrypted).map_err(Into::into))
        }
        _ => bail!(UNSUPPORTED),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_and_loopback_exempt_what_they_do_for_kubectl() {
        for (server, no_proxy, proxied) in [
            ("https://api.example.com", "", true),
            ("https://api.example.com", "other.test,", true),
            ("https://api.example.com", " other.test, ,EXAMPLE.com,", false),
            ("https://api.example.com", "ample.com", true),
            ("https://api.example.com", "*.example.com", false),
            ("https://example.com", ".example.com", true),
            ("https://example.com:6443", "example.com:6443", false),
            ("https://example.com:6443", "example.com:443", true),
            ("https://192.0.2.1", "192.0.2.0/24", false),
            ("https://192.0.2.1:6443", "192.0.2.1:6443", false),
            ("https://192.0.2.1", "2.1", true),
            ("https://192.0.2.1", "a,*", false),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", false),
            ("https://127.0.0.2:6443", "", false),
            ("https://[::1]", "", false),
            ("https://localhost", "", false),
            ("http://example.com", "", false),
        ] {
            let variable = |name: &str| match name {
                "HTTPS_PROXY" => Some(String::new()),
                "https_proxy" => Some("proxy:3128".into()),
                "no_proxy" => Some(no_proxy.into()),
                _ => None,
            };
            assert_eq!(from_environment(&server.parse().unwrap(), variable).is_some(), proxied, "{server} {no_proxy}");
        }
    }
}
