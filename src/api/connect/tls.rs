//! Verifies the API server, and proves who the client is, with the certificates that Go accepts.

use std::sync::Arc;

use anyhow::{Context, ensure};
use base64::prelude::*;
use kube::config::{AuthInfo, Cluster};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio_rustls::rustls::client::ResolvesClientCert;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, InconsistentKeys, SignatureScheme,
};

use super::roots::Roots;

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is what kube links by default")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

/// Adds what to do to rustls' account of a certificate that it refused.
pub(crate) fn with_hint(failure: String) -> String {
    let ways = [
        (
            "CaUsedAsEndEntity",
            "the server shows a CA's certificate as its own: pass that very certificate as --certificate-authority",
        ),
        ("UnknownIssuer", "no trusted authority signed it: pass the cluster's as --certificate-authority"),
        ("not valid for name", "use one of its names in the server's URL, or as --tls-server-name"),
        ("UnsupportedCertVersion", "the server's certificate is X.509 v1: issue it one with a subjectAltName"),
    ];
    ways.iter().find(|(mark, _)| failure.contains(mark)).map(|(_, way)| format!("{failure}; {way}")).unwrap_or(failure)
}

/// The PEM text of a setting that a kubeconfig gives in base64 or as a file.
fn pem(what: &str, data: Option<&str>, file: Option<&str>) -> anyhow::Result<Option<Vec<u8>>> {
    let decode = |data: &str| {
        BASE64_STANDARD.decode(data.replace(char::is_whitespace, "")).ok().context(format!("{what}-data is not base64"))
    };
    let read = |file: &str| std::fs::read(file).with_context(|| format!("cannot read the {what} {file}"));
    data.map(decode).or_else(|| file.map(read)).transpose()
}

/// The parser's errors can quote the text, so they are not passed on.
fn certificates(what: &str, pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect();
    ensure!(!found.is_empty(), "the {what} holds no PEM certificate");
    Ok(found)
}

/// The client's certificate, which a credential plugin can replace.
#[derive(Debug, Default)]
pub(super) struct ClientCertificate(Mutex<Option<Arc<CertifiedKey>>>);

impl ClientCertificate {
    /// Does nothing for a user without a certificate.
    pub fn load(&self, user: &AuthInfo) -> anyhow::Result<()> {
        let chain =
            pem("client-certificate", user.client_certificate_data.as_deref(), user.client_certificate.as_deref())?;
        let Some(chain) = chain else { return Ok(()) };
        let key = pem(
            "client-key",
            user.client_key_data.as_ref().map(|key| key.expose_secret()),
            user.client_key.as_deref(),
        )?;
        self.set(&chain, &key.context("the client-certificate has no client-key")?)
    }

    pub fn set(&self, chain: &[u8], key: &[u8]) -> anyhow::Result<()> {
        let key = PrivateKeyDer::from_pem_slice(key).ok().context("the client-key holds no PEM private key")?;
        let key = provider().key_provider.load_private_key(key);
        let key =
            key.context("the client-key is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519; issue another")?;
        let pair = CertifiedKey::new(certificates("client-certificate", chain)?, key);
        // The check fails otherwise for an X.509 v1 certificate, which is for the server to judge.
        ensure!(
            pair.keys_match() != Err(InconsistentKeys::KeyMismatch.into()),
            "the client-key does not belong to the client-certificate"
        );
        *self.0.lock() = Some(pair.into());
        Ok(())
    }
}

impl ResolvesClientCert for ClientCertificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.0.lock().clone()
    }

    fn has_certs(&self) -> bool {
        self.0.lock().is_some()
    }
}

/// `encrypted` is false if no TLS will be spoken, so that a machine without a trust store can still connect.
pub(super) fn config(
    cluster: &Cluster,
    identity: Arc<ClientCertificate>,
    encrypted: bool,
) -> anyhow::Result<ClientConfig> {
    let Cluster { certificate_authority_data: data, certificate_authority: file, .. } = cluster;
    let authority = pem("certificate-authority", data.as_deref(), file.as_deref())?;
    let provider = provider();
    let algorithms = provider.signature_verification_algorithms;
    let verifier: Arc<dyn ServerCertVerifier> = match (authority, cluster.insecure_skip_tls_verify == Some(true)) {
        (Some(_), true) => anyhow::bail!("certificate-authority and insecure-skip-tls-verify exclude each other"),
        (None, true) => Arc::new(Verifier { trust: Trust::Anyone, algorithms }),
        (None, false) if encrypted => Arc::new(rustls_platform_verifier::Verifier::new(provider.clone())?),
        (None, false) => Arc::new(Verifier { trust: Trust::Nobody, algorithms }),
        (Some(pem), false) => {
            let roots = Roots::new(certificates("certificate-authority", &pem)?)?;
            Arc::new(Verifier { trust: Trust::Authority(roots), algorithms })
        }
    };
    let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(config.dangerous().with_custom_certificate_verifier(verifier).with_client_cert_resolver(identity))
}

#[derive(Debug)]
enum Trust {
    Authority(Roots),
    Anyone,
    Nobody,
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// A signature by an unverified certificate proves nothing, and checking it would refuse an X.509 v1 one.
    fn signed(&self, check: Result<HandshakeSignatureValid, Error>) -> Result<HandshakeSignatureValid, Error> {
        match check {
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if matches!(self.trust, Trust::Anyone) => {
                Ok(HandshakeSignatureValid::assertion())
            }
            check => check,
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match &self.trust {
            Trust::Authority(roots) => roots
                .verify(certificate, intermediates, name, now, &self.algorithms)
                .map(|()| ServerCertVerified::assertion()),
            Trust::Anyone => Ok(ServerCertVerified::assertion()),
            Trust::Nobody => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signed(verify_tls12_signature(message, certificate, signature, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signed(verify_tls13_signature(message, certificate, signature, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
