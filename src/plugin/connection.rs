//! kubectl's connection flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::ArgAction;
use kube::config::{AuthInfo, Cluster};
use secrecy::SecretString;

use super::shell::{quote, required};
use crate::api::connect::Overrides;
use crate::flags;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Connection, as in kubectl")]
pub(crate) struct ConnectionFlags {
    /// The kubeconfig's cluster to use
    #[arg(long, global = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig's user to use
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,
    /// Address of the API server
    #[arg(short, long, global = true, value_name = "URL")]
    server: Option<String>,
    /// Name to expect in the server's certificate
    #[arg(long, global = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Certificates to trust
    #[arg(long, global = true, value_name = "FILE", value_parser = absolute)]
    certificate_authority: Option<String>,
    /// Do not check the server's certificate
    #[arg(long, global = true, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    insecure_skip_tls_verify: Option<bool>,
    /// Bearer token; printed commands have $TOKEN in its place
    #[arg(long, global = true, value_name = "TOKEN", allow_hyphen_values = true, value_parser = token)]
    token: Option<SecretString>,
    /// Client certificate
    #[arg(long, global = true, value_name = "FILE", value_parser = absolute)]
    client_certificate: Option<String>,
    /// Key of the client certificate
    #[arg(long, global = true, value_name = "FILE", value_parser = absolute)]
    client_key: Option<String>,
    /// User to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// Group to impersonate; repeatable
    #[arg(long = "as-group", global = true, value_name = "GROUP")]
    as_groups: Vec<String>,
    /// UID to impersonate
    #[arg(long, global = true, value_name = "UID")]
    as_uid: Option<String>,
    /// Longest time for one request [default: 0, which gives up only on a silent server]
    #[arg(long, global = true, value_name = "DURATION", value_parser = flags::duration)]
    request_timeout: Option<Duration>,
}

/// A printed command may be run in another directory.
fn absolute(path: &str) -> std::io::Result<String> {
    std::path::absolute(PathBuf::from(path)).map(|path| path.display().to_string())
}

/// An unset variable must not fall back to the kubeconfig's user.
fn token(text: &str) -> Result<SecretString, &'static str> {
    Some(text.trim()).filter(|token| !token.is_empty()).map(Into::into).ok_or("it is empty")
}

impl ConnectionFlags {
    /// Whether a flag chooses the cluster, whatever the context.
    pub fn names_a_cluster(&self) -> bool {
        given(&self.server).or(given(&self.cluster)).is_some()
    }

    pub fn overrides(&self) -> Overrides {
        Overrides {
            cluster_name: given(&self.cluster),
            user_name: given(&self.user),
            cluster: Cluster {
                server: given(&self.server),
                tls_server_name: given(&self.tls_server_name),
                certificate_authority: self.certificate_authority.clone(),
                insecure_skip_tls_verify: self.insecure_skip_tls_verify,
                ..Default::default()
            },
            user: AuthInfo {
                token: self.token.clone(),
                client_certificate: self.client_certificate.clone(),
                client_key: self.client_key.clone(),
                impersonate: given(&self.as_user),
                impersonate_groups: Some(self.as_groups.clone()),
                impersonate_uid: given(&self.as_uid),
                ..Default::default()
            },
            request_timeout: self.request_timeout.filter(|limit| !limit.is_zero()),
        }
    }

    /// The flags for a printed command, each after a space.
    pub fn spelled(&self) -> String {
        let single = [
            ("cluster", &self.cluster),
            ("user", &self.user),
            ("server", &self.server),
            ("tls-server-name", &self.tls_server_name),
            ("certificate-authority", &self.certificate_authority),
            ("client-certificate", &self.client_certificate),
            ("client-key", &self.client_key),
            ("as", &self.as_user),
            ("as-uid", &self.as_uid),
        ];
        let single = single.into_iter().filter_map(|(name, value)| Some((name, given(value)?)));
        let groups = self.as_groups.iter().map(|group| ("as-group", group.clone()));
        let valued = single.chain(groups).map(|(name, value)| {
            let has_login = name == "server" && value.contains('@');
            format!(" --{name} {}", if has_login { required("SERVER") } else { quote(&value) })
        });
        let insecure = self.insecure_skip_tls_verify.map(|skip| format!(" --insecure-skip-tls-verify={skip}"));
        let token = self.token.as_ref().map(|_| format!(" --token {}", required("TOKEN")));
        valued.chain(insecure).chain(token).collect()
    }
}

fn given(flag: &Option<String>) -> Option<String> {
    flag.clone().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_s_password_is_not_printed() {
        let spelled = |server: &str| ConnectionFlags { server: Some(server.into()), ..Default::default() }.spelled();
        for server in ["https://u:PASSW@api.test", "u:PASSW@api.test:6443", "https://TOKEN@api.test"] {
            assert_eq!(spelled(server), r#" --server "${SERVER:?}""#);
        }
        assert_eq!(spelled("https://api.test"), " --server https://api.test");
    }
}
