//! A blocking HTTP client, and a small server for the proxy, webhooks and alert receivers.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::PrivateKeyDer;
use serde_json::Value;
use ureq::tls::{Certificate, TlsConfig};

#[allow(deprecated, reason = "it is the provider that the product links")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// A self-signed certificate for loopback, and for the address at which a pod looks for the API server.
pub struct Identity(rcgen::CertifiedKey<rcgen::KeyPair>);

impl Identity {
    pub fn generate() -> Self {
        Self(rcgen::generate_simple_self_signed(["127.0.0.1", "localhost", "10.96.0.1"].map(String::from)).unwrap())
    }

    pub fn certificate(&self) -> String {
        self.0.cert.pem()
    }

    pub fn key(&self) -> String {
        self.0.signing_key.serialize_pem()
    }

    /// Writes `tls.crt`, `tls.key` and `tls.pub`.
    pub fn save(&self, directory: &std::path::Path) {
        let public_key = self.0.signing_key.public_key_pem();
        for (name, text) in [("tls.crt", self.certificate()), ("tls.key", self.key()), ("tls.pub", public_key)] {
            std::fs::write(directory.join(name), text).unwrap();
        }
    }
}

#[derive(Debug, Default)]
pub struct Reply {
    /// 0 if there was no answer.
    pub status: u16,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert!((200..300).contains(&self.status), "HTTP {}: {}", self.status, self.text());
        serde_json::from_slice(&self.body).unwrap()
    }
}

#[derive(Clone)]
pub struct Client(pub ureq::Agent);

impl Client {
    pub fn new(trusted: Option<&Identity>) -> Self {
        let roots = trusted.map(|identity| Certificate::from_der(identity.0.cert.der()).to_owned());
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_recv_response(Some(Duration::from_secs(90)))
            .tls_config(
                TlsConfig::builder().unversioned_rustls_crypto_provider(provider()).root_certs(roots.into()).build(),
            );
        Self(config.build().into())
    }

    pub fn open(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Option<ureq::http::Response<ureq::Body>> {
        let request = ureq::http::Request::builder().method(method).uri(url);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        if body.is_empty() {
            self.0.run(request.body(()).unwrap()).ok()
        } else {
            self.0.run(request.body(body).unwrap()).ok()
        }
    }

    pub fn send(&self, method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let reply = || {
            let (head, body) = self.open(method, url, headers, body)?.into_parts();
            let headers = head.headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()));
            let mut reply = Reply { status: head.status.as_u16(), headers: headers.collect(), body: Vec::new() };
            body.into_reader().read_to_end(&mut reply.body).ok().map(|_| reply)
        };
        reply().unwrap_or_default()
    }
}

pub fn get(url: &str) -> Reply {
    Client::new(None).send("GET", url, &[], &[])
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub url: String,
    /// Names are in lower case.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn read(stream: &mut impl BufRead) -> Option<Self> {
        let head: Vec<String> =
            stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut start = head.first()?.split(' ');
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<String, String> =
            headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).ok()?;
        Some(Self { method: start.next()?.into(), url: start.next()?.into(), headers, body })
    }
}

/// Answers JSON with JSON for as long as the process lives. Returns its URL.
pub fn serve_json(identity: Option<&Identity>, handle: impl Fn(Value) -> Value + Send + 'static) -> String {
    fn exchange(stream: impl Read + Write, handle: &impl Fn(Value) -> Value) -> Option<()> {
        let mut stream = BufReader::new(stream);
        let body = handle(serde_json::from_slice(&Request::read(&mut stream)?.body).ok()?).to_string();
        let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length";
        write!(stream.get_mut(), "{head}: {}\r\n\r\n{body}", body.len()).ok()
    }
    let tls = identity.map(|Identity(pair)| {
        let key = PrivateKeyDer::Pkcs8(pair.signing_key.serialize_der().into());
        let config =
            rustls::ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
        Arc::new(config.with_no_client_auth().with_single_cert(vec![pair.cert.der().clone()], key).unwrap())
    });
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().map_while(Result::ok) {
            match tls.clone().map(|config| rustls::ServerConnection::new(config).unwrap()) {
                Some(session) => exchange(rustls::StreamOwned::new(session, socket), &handle),
                None => exchange(socket, &handle),
            };
        }
    });
    url
}
