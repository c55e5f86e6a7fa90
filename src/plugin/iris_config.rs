//! The connection and cluster name in an Iris cluster file.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use crate::survey::dump::documents;

const DEFAULT_NAMESPACE: &str = "iris";

#[derive(Debug, Default)]
pub(super) struct IrisConfig {
    pub cluster: Option<String>,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub namespace: Option<String>,
}

impl IrisConfig {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Self::parse(path).with_context(|| format!("cannot read Iris config {}", path.display()))
    }

    fn parse(path: &Path) -> anyhow::Result<Self> {
        let file = documents(&std::fs::read(path)?)?.into_iter().find(Value::is_object).unwrap_or_default();
        let read = |section: &Value, name: &str| match &section[name] {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
            _ => bail!("{name} is not a string; put it in quotes"),
        };
        let setting = |name: &str| read(&file["platform"]["coreweave"], name);
        let (kubeconfig, context) = (setting("kubeconfig_path")?.map(PathBuf::from), setting("kube_context")?);
        // Falling back to the current context would pair one cluster's pods with another's Iris commands.
        ensure!(
            kubeconfig.is_some() || context.is_some(),
            "platform.coreweave has neither kubeconfig_path nor kube_context"
        );
        let expand = |path: PathBuf| match path.strip_prefix("~") {
            Ok(rest) => std::env::home_dir().map(|home| home.join(rest)).context("there is no home directory for ~"),
            Err(_) => Ok(path),
        };
        let is_yaml = path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
        Ok(Self {
            // `iris --cluster=NAME` finds the file NAME.yaml.
            cluster: path.file_stem().filter(|_| is_yaml).map(|stem| stem.to_string_lossy().into_owned()),
            // Iris lets the variable outrank its file.
            kubeconfig: kubeconfig
                .filter(|_| std::env::var_os("KUBECONFIG").is_none_or(|list| list.is_empty()))
                .map(expand)
                .transpose()?,
            context,
            namespace: read(&file["kubernetes_provider"], "namespace")?
                .or(setting("namespace")?)
                .or(Some(DEFAULT_NAMESPACE.into())),
        })
    }
}
