//! Certificates that kubectl accepts and a strict TLS library does not.

use std::path::Path;

use base64::prelude::*;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, SigningKey};
pub use rcgen::{ExtendedKeyUsagePurpose, date_time_ymd};
use x509_cert::der::asn1::BitString;
use x509_cert::der::{Decode, Encode};

/// A self-signed CA that is also good for a host's name, as `openssl req -x509` makes.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub certificate: String,
    pub key: String,
}

impl Authority {
    /// Writes `FILE.crt` and `FILE.key`.
    pub fn create(file: &Path, host: &str, adjust: impl FnOnce(&mut CertificateParams)) -> Self {
        let (mut params, pair) = (CertificateParams::new([host.into()]).unwrap(), KeyPair::generate().unwrap());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        adjust(&mut params);
        let (certificate, key) = save(file, params.self_signed(&pair).unwrap().der(), &pair);
        Self { issuer: Issuer::new(params, pair), certificate, key }
    }

    /// An administrator's X.509 v1 certificate, as `openssl x509 -req` made before version 3.2. Returns its two files.
    pub fn sign_v1(&self, file: &Path) -> (String, String) {
        let (mut params, pair) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        let signed = params.signed_by(&pair, &self.issuer).unwrap();
        let mut certificate = x509_cert::Certificate::from_der(signed.der()).unwrap();
        (certificate.tbs_certificate.version, certificate.tbs_certificate.extensions) = (x509_cert::Version::V1, None);
        let signature = self.issuer.key().sign(&certificate.tbs_certificate.to_der().unwrap()).unwrap();
        certificate.signature = BitString::from_bytes(&signature).unwrap();
        save(file, &certificate.to_der().unwrap(), &pair)
    }
}

fn save(file: &Path, certificate: &[u8], key: &KeyPair) -> (String, String) {
    let pem =
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(certificate));
    let write = |extension: &str, text: String| {
        let path = format!("{}.{extension}", file.display());
        std::fs::write(&path, text).unwrap();
        path
    };
    (write("crt", pem), write("key", key.serialize_pem()))
}
