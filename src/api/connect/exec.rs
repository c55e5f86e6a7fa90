//! A kubeconfig's credential plugin. It can ask for a login or a touch of a key, so it runs once for each credential.
//!
//! kube's auth layer throws away a certificate that the plugin gives, and its TLS setup runs the plugin again for it.

use std::io::IsTerminal;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::{Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

use super::tls::ClientCertificate;

/// So that a credential does not expire on its way to the server.
const MARGIN: SignedDuration = SignedDuration::from_secs(5);

pub(super) struct CredentialPlugin {
    pub config: ExecConfig,
    pub cluster: Cluster,
    pub identity: Arc<ClientCertificate>,
    pub current: tokio::sync::Mutex<Option<Credential>>,
}

pub(super) struct Credential {
    /// `None` if the plugin gave only a certificate.
    bearer: Option<HeaderValue>,
    expires: Option<Timestamp>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: ExecCredentialStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredentialStatus {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl CredentialPlugin {
    /// The `Authorization` header. Runs the plugin unless its last answer still holds.
    pub async fn authorization(&self) -> anyhow::Result<Option<HeaderValue>> {
        let mut current = self.current.lock().await;
        let holds = |known: &Credential| known.expires.is_none_or(|end| end.duration_since(Timestamp::now()) > MARGIN);
        let credential = match current.take().filter(holds) {
            Some(credential) => credential,
            None => self.run().await.map_err(|error| anyhow!("cannot get credentials: {error:#}"))?,
        };
        Ok(current.insert(credential).bearer.clone())
    }

    /// The server refused a request that had this header.
    pub async fn forget(&self, refused: Option<HeaderValue>) {
        self.current.lock().await.take_if(|credential| credential.bearer == refused);
    }

    /// No error quotes the plugin's arguments or output, which may hold a credential.
    async fn run(&self) -> anyhow::Result<Credential> {
        let ExecConfig { api_version, command, args, env, install_hint, interactive_mode, .. } = &self.config;
        let program = command.as_deref().context("the kubeconfig's exec has no command")?;
        let interactive = *interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
        ensure!(
            interactive || *interactive_mode != Some(ExecInteractiveMode::Always),
            "the credential plugin {program} needs a terminal"
        );
        let mut request =
            json!({"apiVersion": api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
        if self.config.provide_cluster_info {
            request["spec"]["cluster"] = json!(ExecAuthCluster::try_from(&self.cluster)?);
        }
        let child = tokio::process::Command::new(program)
            .args(args.iter().flatten())
            .envs(env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value"))))
            .env("KUBERNETES_EXEC_INFO", request.to_string())
            .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn();
        let hint = install_hint.as_deref().unwrap_or("install it");
        let child =
            child.map_err(|error| anyhow!("the credential plugin {program} did not start ({error}); {hint}"))?;
        let output = child.wait_with_output().await?;
        ensure!(output.status.success(), "the credential plugin {program} failed ({}); run it by hand", output.status);

        let unusable = || format!("the credential plugin {program} printed no usable ExecCredential; run it by hand");
        let ExecCredential { status } = serde_saphyr::from_slice(&output.stdout).ok().with_context(unusable)?;
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let (token, pair) = (given(status.token), given(status.client_certificate_data).zip(status.client_key_data));
        ensure!(token.is_some() || pair.is_some(), unusable());
        if let Some((chain, key)) = pair {
            self.identity.set(chain.as_bytes(), key.as_bytes())?;
        }
        let bearer = token.map(|token| HeaderValue::try_from(format!("Bearer {token}"))).transpose();
        let mut bearer = bearer.with_context(unusable)?;
        bearer.iter_mut().for_each(|header| header.set_sensitive(true));
        Ok(Credential { bearer, expires: status.expiration_timestamp })
    }
}
