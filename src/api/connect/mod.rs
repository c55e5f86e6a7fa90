//! Finds the cluster to talk to, and reaches it as kubectl would.

mod buffered;
mod dialer;
mod exec;
mod proxy;
mod roots;
mod tls;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use http::Uri;
use kube::config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) use dialer::{CONNECT_TIMEOUT, Dialer};
pub(crate) use tls::{provider, with_hint};

/// What kubectl's connection flags change in the kubeconfig.
#[derive(Clone, Debug, Default)]
pub(crate) struct Overrides {
    pub cluster_name: Option<String>,
    pub user_name: Option<String>,
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub request_timeout: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Connection {
    /// The files that were merged. Empty for a pod's service account.
    pub kubeconfigs: Vec<PathBuf>,
    pub context: Option<String>,
    pub namespace: String,
    server: Uri,
    cluster: Cluster,
    user: AuthInfo,
    proxy: Option<String>,
    request_timeout: Option<Duration>,
}

impl Connection {
    /// Follows kubectl's order. A kubeconfig that is named but unusable is an error, never a reason to try another cluster.
    pub fn load(kubeconfig: Option<&Path>, context: Option<&str>, overrides: &Overrides) -> anyhow::Result<Self> {
        let (paths, merged) = kubeconfigs(kubeconfig)?;
        let in_pod = paths.is_empty() && overrides.cluster.server.is_none();
        ensure!(
            !paths.is_empty() || context.is_none() && overrides.cluster_name.is_none() && overrides.user_name.is_none(),
            "a context, cluster or user needs a kubeconfig: pass --kubeconfig or set KUBECONFIG"
        );
        let mut connection = if in_pod { Self::in_pod()? } else { Self::select(&merged, context, overrides)? };
        connection.kubeconfigs = paths.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        connection.apply(overrides)?;
        // A proxy that a pod has for the internet does not lead to its own API server.
        let ambient = || proxy::from_environment(&connection.server, |name| std::env::var(name).ok());
        connection.proxy = connection.cluster.proxy_url.clone().or_else(|| ambient().filter(|_| !in_pod));
        Ok(connection)
    }

    fn in_pod() -> anyhow::Result<Self> {
        let config = kube::Config::incluster().map_err(|error| {
            anyhow!("no kubeconfig found, and not in a pod ({error}): pass --kubeconfig or set KUBECONFIG")
        })?;
        let cluster = Cluster {
            server: Some(config.cluster_url.to_string()),
            certificate_authority: config.root_cert_file.map(|path| path.display().to_string()),
            ..Default::default()
        };
        Ok(Self { cluster, user: config.auth_info, namespace: config.default_namespace, ..Default::default() })
    }

    fn select(file: &Kubeconfig, context: Option<&str>, overrides: &Overrides) -> anyhow::Result<Self> {
        let contexts = || file.contexts.iter().map(|entry| (&entry.name, &entry.context));
        let name = context.or(file.current_context.as_deref()).filter(|name| !name.is_empty());
        ensure!(
            name.is_some() || overrides.cluster.server.is_some() || overrides.cluster_name.is_some(),
            "the kubeconfig has no current context: pass --context, one of {:?}",
            contexts().map(|(name, _)| name).collect::<Vec<_>>()
        );
        let chosen = entry("context", name, contexts())?;
        let cluster_name = overrides.cluster_name.as_deref().unwrap_or(&chosen.cluster);
        let clusters = file.clusters.iter().map(|entry| (&entry.name, &entry.cluster));
        let user_name = overrides.user_name.as_deref().or(chosen.user.as_deref());
        let user = entry("user", user_name, file.auth_infos.iter().map(|entry| (&entry.name, &entry.auth_info)));
        Ok(Self {
            cluster: entry("cluster", Some(cluster_name).filter(|name| !name.is_empty()), clusters)?,
            // kubectl goes on without credentials if it is the context that names a missing user.
            user: if overrides.user_name.is_some() { user? } else { user.unwrap_or_default() },
            namespace: chosen.namespace.filter(|name| !name.is_empty()).unwrap_or("default".into()),
            context: name.map(Into::into),
            ..Default::default()
        })
    }

    /// A flag also displaces the settings that would outrank or contradict it.
    fn apply(&mut self, Overrides { cluster, user, request_timeout, .. }: &Overrides) -> anyhow::Result<()> {
        let displaced = |given: bool, keys: &'static [&'static str]| if given { keys } else { &[] };
        let trust = cluster.certificate_authority.is_some() || cluster.insecure_skip_tls_verify == Some(true);
        let from_cluster = [
            displaced(cluster.server.is_some(), &["tls-server-name"]),
            displaced(trust, &["certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify"]),
        ];
        let from_user = [
            displaced(user.token.is_some(), &["tokenFile", "auth-provider", "username", "password"]),
            displaced(user.client_certificate.is_some(), &["client-certificate-data"]),
            displaced(user.client_key.is_some(), &["client-key-data"]),
        ];
        self.cluster = overlay(&self.cluster, &from_cluster.concat(), cluster)?;
        self.user = overlay(&self.user, &from_user.concat(), user)?;
        self.request_timeout = *request_timeout;

        let server = self.cluster.server.as_deref().context("the kubeconfig's cluster has no server: pass --server")?;
        let url = if server.contains("://") { server.into() } else { format!("https://{server}") };
        let usable = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
        self.server = url.parse().ok().filter(usable).context("the server is not an http or https URL")?;
        if self.server.scheme_str() != Some("https") && !proxy::is_loopback(&self.server) {
            ensure!(cluster.server.is_none(), "--server would send the credentials in the clear: use https");
            // As kubectl does, go on without them: the server may be a `kubectl proxy`, which needs none.
            let AuthInfo { impersonate, impersonate_groups, impersonate_uid, .. } = std::mem::take(&mut self.user);
            self.user = AuthInfo { impersonate, impersonate_groups, impersonate_uid, ..Default::default() };
        }
        ensure!(
            self.user.impersonate.is_some()
                || self.user.impersonate_groups.is_none() && self.user.impersonate_uid.is_none(),
            "--as-group and --as-uid need --as"
        );
        Ok(())
    }

    /// A kubeconfig that can reach only this cluster, as this user. It holds the credentials that are not in files.
    pub fn as_kubeconfig(&self, namespace: &str) -> Value {
        let name = self.context.as_deref().unwrap_or("default");
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
            "clusters": [{"name": name, "cluster": self.cluster}],
            "users": [{"name": name, "user": self.user}],
        })
    }
}

/// The kubeconfig's entry of that name, or an empty one for no name.
fn entry<'a, T: Clone + Default + 'a>(
    what: &str,
    name: Option<&str>,
    entries: impl Iterator<Item = (&'a String, &'a Option<T>)>,
) -> anyhow::Result<T> {
    let Some(name) = name else { return Ok(T::default()) };
    let (known, values): (Vec<_>, Vec<_>) = entries.unzip();
    let at = known.iter().position(|known| *known == name);
    let at = at.with_context(|| format!("the kubeconfig has no {what} {name:?}: it has {known:?}"))?;
    Ok(values[at].clone().unwrap_or_default())
}

/// To kubectl an empty setting, such as `token: ""`, is an absent one.
fn overlay<T: Serialize + DeserializeOwned>(base: &T, without: &[&str], over: &T) -> serde_json::Result<T> {
    let settings = |part: &T| -> serde_json::Result<serde_json::Map<String, Value>> {
        let mut settings: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(part)?)?;
        settings.retain(|_, value| *value != "" && *value != json!([]));
        Ok(settings)
    };
    let kept = settings(base)?.into_iter().filter(|(key, _)| !without.contains(&key.as_str()));
    serde_json::from_value(kept.chain(settings(over)?).collect())
}

/// The named file, or else those that kubectl would read, and their merged content.
pub(crate) fn kubeconfigs(named: Option<&Path>) -> anyhow::Result<(Vec<PathBuf>, Kubeconfig)> {
    let paths = named.map_or_else(ambient_kubeconfigs, |path| Ok(vec![path.into()]))?;
    let merged = paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
        // The files that it names are then absolute too.
        let next = Kubeconfig::read_from(std::path::absolute(path)?);
        next.and_then(|next| merged.merge(next)).map_err(|error| unreadable(path, &error))
    })?;
    Ok((paths, merged))
}

fn ambient_kubeconfigs() -> anyhow::Result<Vec<PathBuf>> {
    let Some(list) = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
        return Ok(std::env::home_dir()
            .map(|home| home.join(".kube/config"))
            .filter(|path| path.exists())
            .into_iter()
            .collect());
    };
    let paths: Vec<PathBuf> = std::env::split_paths(&list).filter(|path| path.exists()).collect();
    ensure!(!paths.is_empty(), "KUBECONFIG is {list:?}, which names no file that exists");
    Ok(paths)
}

fn unreadable(path: &Path, error: &KubeconfigError) -> anyhow::Error {
    let reason = match error {
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        // The parser's own message quotes the file, which holds credentials.
        KubeconfigError::Parse(error) => {
            format!("not a valid kubeconfig at line {}", error.location().map_or(1, |at| at.line()))
        }
        other => other.to_string(),
    };
    anyhow!("cannot read kubeconfig {}: {reason}", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_off_loopback_gets_no_credential() {
        let user = json!({"as": "me", "token": "t", "tokenFile": "f", "username": "u", "password": "p", "exec": {"command": "c"}});
        for (server, trusted) in [("http://api.test", false), ("https://api.test", true), ("http://127.0.0.1:1", true)]
        {
            let cluster = Cluster { server: Some(server.into()), ..Default::default() };
            let mut connection =
                Connection { cluster, user: serde_json::from_value(user.clone()).unwrap(), ..Default::default() };
            connection.apply(&Overrides::default()).unwrap();
            let AuthInfo { token, token_file, password, exec, impersonate, .. } = connection.user;
            assert_eq!([token.is_some(), token_file.is_some(), password.is_some(), exec.is_some()], [trusted; 4]);
            assert_eq!(impersonate.as_deref(), Some("me"));
        }
    }
}
