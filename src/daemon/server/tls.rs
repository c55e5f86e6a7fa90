//! The server's certificate, reloaded when its files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;

use crate::api::connect::provider;
use crate::index::Tasks;

const RELOAD_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug)]
struct Current(Mutex<Arc<CertifiedKey>>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(self.0.lock().clone())
    }
}

/// Fails if the files are unusable now. If they become so later, as halfway through a rotation, the last pair stays.
pub(super) fn acceptor(certificate: PathBuf, key: PathBuf, tasks: &mut Tasks) -> anyhow::Result<TlsAcceptor> {
    let current = Arc::new(Current(Mutex::new(load(&certificate, &key)?)));
    let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_cert_resolver(current.clone());
    tasks.spawn(async move {
        let mut failing = false;
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let loaded = load(&certificate, &key);
            match &loaded {
                Ok(pair) if pair.cert != current.0.lock().cert => {
                    *current.0.lock() = pair.clone();
                    tracing::info!("loaded a new TLS certificate");
                }
                Err(error) if !failing => tracing::warn!("keeping the old TLS certificate: {error:#}"),
                Ok(_) | Err(_) => {}
            }
            failing = loaded.is_err();
        }
    });
    Ok(Arc::new(config).into())
}

fn load(certificate: &Path, key: &Path) -> anyhow::Result<Arc<CertifiedKey>> {
    let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    // The parser's errors can quote the file, so they are not passed on.
    let chain = CertificateDer::pem_slice_iter(&read(certificate)?).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!chain.is_empty(), "{} holds no PEM certificate", certificate.display());
    let private = PrivateKeyDer::from_pem_slice(&read(key)?).ok();
    let private = private.with_context(|| format!("{} holds no PEM private key", key.display()))?;
    let pair = CertifiedKey::from_der(chain, private, &provider());
    Ok(pair.with_context(|| format!("{} is not a usable key for {}", key.display(), certificate.display()))?.into())
}
