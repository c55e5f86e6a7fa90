//! The certificates of a `certificate-authority`. webpki takes only a root's name, key and name constraints; Go also
//! holds it to its dates, its purposes and its right to sign.

use anyhow::ensure;
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::WebPkiSupportedAlgorithms;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{CertificateError, Error, RootCertStore};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5280::{
    ANY_EXTENDED_KEY_USAGE, ID_CE_BASIC_CONSTRAINTS, ID_CE_CERTIFICATE_POLICIES, ID_CE_EXT_KEY_USAGE, ID_CE_KEY_USAGE,
    ID_CE_NAME_CONSTRAINTS, ID_CE_SUBJECT_ALT_NAME, ID_KP_SERVER_AUTH,
};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages};
use x509_cert::{Certificate, TbsCertificate, Version};

#[derive(Debug)]
pub(super) struct Roots(Vec<Root>);

#[derive(Debug)]
struct Root {
    der: CertificateDer<'static>,
    fields: TbsCertificate,
    anchor: RootCertStore,
}

impl Roots {
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> anyhow::Result<Self> {
        let parse = |der: CertificateDer<'static>| {
            let (fields, mut anchor) = (Certificate::from_der(&der).ok()?.tbs_certificate, RootCertStore::empty());
            anchor.add(der.clone()).ok()?;
            Some(Root { der, fields, anchor })
        };
        let roots: Vec<Root> = certificates.into_iter().filter_map(parse).collect();
        ensure!(!roots.is_empty(), "the certificate-authority holds no usable certificate");
        Ok(Self(roots))
    }

    /// Judges the roots at each handshake, since one can expire while a daemon runs.
    pub fn verify(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        now: UnixTime,
        algorithms: &WebPkiSupportedAlgorithms,
    ) -> Result<(), Error> {
        let server = ParsedCertificate::try_from(certificate)?;
        // Go trusts a server whose certificate is itself among the roots.
        if let Some(root) = self.0.iter().find(|root| root.der == *certificate) {
            return verify_server_name(&server, name).and_then(|()| root.check(now));
        }
        let unknown = Error::from(CertificateError::UnknownIssuer);
        let mut failure = unknown.clone();
        for (root, most) in self.0.iter().filter_map(|root| Some((root, root.most_intermediates()?))) {
            let allowed = &intermediates[..most.min(intermediates.len())];
            let chain = verify_server_cert_signed_by_trust_anchor(&server, &root.anchor, allowed, now, algorithms.all);
            match chain.and_then(|()| root.check(now)) {
                Ok(()) => return verify_server_name(&server, name),
                Err(error) if error != unknown => failure = error,
                Err(_) => {}
            }
        }
        Err(failure)
    }
}

impl Root {
    /// `None` if it may not sign certificates. X.509 v1 has no way to say, and Go lets it.
    fn most_intermediates(&self) -> Option<usize> {
        let usage = self.fields.get::<KeyUsage>().ok()?;
        let may_sign = usage.is_none_or(|(_, usage)| usage.0.contains(KeyUsages::KeyCertSign));
        let (is_ca, most) = match self.fields.get::<BasicConstraints>().ok()? {
            Some((_, constraints)) => (constraints.ca, constraints.path_len_constraint),
            None => (self.fields.version != Version::V3, None),
        };
        (is_ca && may_sign).then_some(most.map_or(usize::MAX, usize::from))
    }

    /// Its dates, purposes and critical extensions.
    fn check(&self, now: UnixTime) -> Result<(), Error> {
        let fields = &self.fields;
        let purposes = fields.get::<ExtendedKeyUsage>().or(Err(CertificateError::BadEncoding))?;
        let serves = |purpose: &_| [ID_KP_SERVER_AUTH, ANY_EXTENDED_KEY_USAGE].contains(purpose);
        let understood = [
            ID_CE_BASIC_CONSTRAINTS,
            ID_CE_CERTIFICATE_POLICIES,
            ID_CE_EXT_KEY_USAGE,
            ID_CE_KEY_USAGE,
            ID_CE_NAME_CONSTRAINTS,
            ID_CE_SUBJECT_ALT_NAME,
        ];
        if now.as_secs() < fields.validity.not_before.to_unix_duration().as_secs() {
            Err(CertificateError::NotValidYet.into())
        } else if now.as_secs() > fields.validity.not_after.to_unix_duration().as_secs() {
            Err(CertificateError::Expired.into())
        } else if purposes.is_some_and(|(_, purposes)| !purposes.0.iter().any(serves)) {
            Err(CertificateError::InvalidPurpose.into())
        } else if fields.extensions.iter().flatten().any(|it| it.critical && !understood.contains(&it.extn_id)) {
            Err(CertificateError::UnhandledCriticalExtension.into())
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use harness::process::repository;
    use tokio_rustls::rustls::pki_types::pem::PemObject;

    use super::*;

    /// The roots share one name and key, which signed `server` and `middle`; `middle` signed `far`.
    fn verify(roots: &[&str], chain: &[&str], host: &'static str) -> Result<(), Error> {
        let load = |name: &&str| {
            CertificateDer::from_pem_file(repository("tests/fixtures/roots").join(format!("{name}.crt"))).unwrap()
        };
        let (roots, chain): (_, Vec<_>) =
            (Roots::new(roots.iter().map(load).collect()).unwrap(), chain.iter().map(load).collect());
        let in_2033 = UnixTime::since_unix_epoch(Duration::from_secs(2_000_000_000));
        let algorithms = crate::api::connect::provider().signature_verification_algorithms;
        roots.verify(&chain[0], &chain[1..], &ServerName::try_from(host).unwrap(), in_2033, &algorithms)
    }

    #[test]
    fn a_root_vouches_only_while_it_is_in_date_and_may_sign() {
        for root in ["expired", "not-a-ca", "unconstrained", "no-signing", "for-clients", "unknown-extension"] {
            assert!(verify(&[root], &["server"], "api.test").is_err(), "{root}");
            assert_eq!(verify(&[root, "good"], &["server"], "api.test"), Ok(()), "{root}");
        }
        assert!(verify(&["good"], &["server"], "other.test").is_err());
    }

    #[test]
    fn a_root_s_path_length_is_kept() {
        assert_eq!(verify(&["good"], &["far", "middle"], "api.test"), Ok(()));
        assert_eq!(verify(&["no-intermediates"], &["server", "no-intermediates"], "api.test"), Ok(()));
        assert!(verify(&["no-intermediates"], &["far", "middle"], "api.test").is_err());
    }

    #[test]
    fn a_server_that_is_its_own_root_need_not_be_a_ca() {
        for own in ["good", "not-a-ca"] {
            assert_eq!(verify(&[own], &[own], "root.test"), Ok(()));
            assert!(verify(&[own], &[own], "other.test").is_err());
        }
        assert_eq!(verify(&["expired"], &["expired"], "root.test"), Err(CertificateError::Expired.into()));
    }
}
