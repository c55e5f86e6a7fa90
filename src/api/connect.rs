//! Finds the cluster to talk to.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

#[derive(Debug)]
pub(crate) struct Connection {
    pub config: Config,
    /// The files that were merged. Empty for a pod's service account.
    pub kubeconfigs: Vec<PathBuf>,
    pub context: Option<String>,
}

impl Connection {
    /// Follows kubectl's order. A kubeconfig that is named but unusable is an error, never a reason to try another cluster.
    pub async fn load(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let kubeconfigs = kubeconfig.map_or_else(ambient_kubeconfigs, |path| Ok(vec![path.into()]))?;
        if kubeconfigs.is_empty() {
            ensure!(context.is_none(), "a context needs a kubeconfig: pass --kubeconfig or set KUBECONFIG");
            let config = Config::incluster().map_err(|error| {
                anyhow!("no kubeconfig found, and not in a pod ({error}): pass --kubeconfig or set KUBECONFIG")
            })?;
            return Ok(Self { config, kubeconfigs, context: None });
        }

        let merged = kubeconfigs.iter().try_fold(Kubeconfig::default(), |merged, path| {
            Kubeconfig::read_from(path).and_then(|next| merged.merge(next)).map_err(|error| unreadable(path, &error))
        })?;
        let known: Vec<&str> = merged.contexts.iter().map(|context| context.name.as_str()).collect();
        let context = context.or(merged.current_context.as_deref()).filter(|name| !name.is_empty());
        let context = context
            .with_context(|| format!("the kubeconfig has no current context: pass --context, one of {known:?}"))?;
        ensure!(known.contains(&context), "the kubeconfig has no context {context:?}: it has {known:?}");

        let options = KubeConfigOptions { context: Some(context.into()), ..Default::default() };
        let config = Config::from_custom_kubeconfig(merged.clone(), &options).await;
        let config = config.map_err(|error| anyhow!("cannot use context {context:?}: {error}"))?;
        let kubeconfigs = kubeconfigs.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        Ok(Self { config, kubeconfigs, context: options.context })
    }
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
