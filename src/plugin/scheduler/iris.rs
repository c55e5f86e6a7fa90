//! Iris' flags, its cluster file and its command line.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::{ClusterFile, JobRequest, SchedulerClient};
use crate::diagnosis::workload::{iris, task};
use crate::flags;
use crate::plugin::session::Session;
use crate::plugin::shell::{Words, join, required, words};
use crate::snapshot::saved::documents;

const DEFAULT_COMMAND: &str = "iris";
const DEFAULT_NAMESPACE: &str = "iris";

#[derive(Clone, Debug, clap::Args)]
pub(super) struct IrisFlags {
    /// How to run Iris, such as 'uv run iris'
    #[arg(long, env = "STUCK_POD_IRIS_COMMAND", value_name = "COMMAND", value_parser = words, default_value = DEFAULT_COMMAND)]
    iris_command: Words,
    /// The name for iris --cluster [default: iris --config with the file of --iris-config]
    #[arg(long, value_name = "NAME")]
    iris_cluster: Option<String>,
    /// Use the commands of an older Iris: job stop and job kick
    #[arg(long)]
    older_iris: bool,
}

impl IrisFlags {
    fn on_cluster(&self, session: &Session, arguments: &[&str]) -> Option<Vec<String>> {
        let program = &self.iris_command.words;
        let names_cluster = program.iter().any(|word| word.starts_with("--cluster") || word.starts_with("--config"));
        let cluster = match &self.iris_cluster {
            _ if names_cluster => Vec::new(),
            Some(name) => vec![format!("--cluster={name}")],
            // Iris would look a name up in folders of its own, and could find another file of that name.
            None => vec!["--config".into(), session.cluster_file.path.clone()?],
        };
        Some(program.iter().cloned().chain(cluster).chain(arguments.iter().map(|&word| word.into())).collect())
    }
}

impl SchedulerClient for IrisFlags {
    fn name(&self) -> &'static str {
        iris::NAME
    }

    fn as_flags(&self, session: &Session) -> Vec<String> {
        let mut spelled = flags::spell_changed([
            ("iris-config", session.cluster_file.path.as_deref().unwrap_or_default(), ""),
            ("iris-cluster", self.iris_cluster.as_deref().unwrap_or_default(), ""),
            ("iris-command", &self.iris_command.text, DEFAULT_COMMAND),
        ]);
        spelled.extend(self.older_iris.then(|| "--older-iris".into()));
        spelled
    }

    fn command(&self, session: &Session, request: JobRequest, attempt: &str) -> Result<Vec<String>, String> {
        self.on_cluster(session, &arguments(request, attempt, self.older_iris))
            .ok_or("it needs the Iris cluster, from --iris-config or --iris-cluster".into())
    }

    fn line(&self, session: &Session, request: JobRequest, attempt: &str, known: bool) -> String {
        let arguments = arguments(request, attempt, self.older_iris);
        self.on_cluster(session, &arguments).filter(|_| known).map(|command| join(&command)).unwrap_or_else(|| {
            format!("{} --cluster={} {}", join(&self.iris_command.words), required("IRIS_CLUSTER"), join(&arguments))
        })
    }

    fn about_lines(&self) -> Option<&'static str> {
        (!self.older_iris).then_some("If your Iris lacks these commands, add --older-iris.")
    }

    /// `iris` exits with 1 then, as on any failure.
    fn says_attempt_is_over(&self, output: &str) -> bool {
        ["is not current", "not running on a worker"].iter().any(|words| output.contains(words))
    }
}

/// The arguments of `iris` for a request about an attempt or its job.
fn arguments(request: JobRequest, attempt: &str, older: bool) -> Vec<&str> {
    let job = task::job_of(attempt).unwrap_or(attempt);
    match (request, older) {
        (JobRequest::DescribeJob, false) => vec!["job", "describe", job],
        (JobRequest::DescribeJob, true) => vec!["job", "summary", job],
        (JobRequest::StopJob, false) => vec!["job", "cancel", job],
        // Without this flag it stops every job whose ID starts alike. The controller stops true children either way.
        (JobRequest::StopJob, true) => vec!["job", "stop", job, "--no-include-children"],
        (JobRequest::PreemptAttempt, false) => vec!["attempt", "preempt", attempt],
        (JobRequest::PreemptAttempt, true) => vec!["job", "kick", attempt, "--state", "preempted"],
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct ClusterFileFlag {
    /// Take the kubeconfig, context, namespace and Iris cluster from an Iris cluster file
    #[arg(long, global = true, value_name = "FILE")]
    iris_config: Option<PathBuf>,
}

impl ClusterFileFlag {
    /// Empty without the flag. `context` is that of `--context`.
    pub fn read(&self, context: Option<&str>) -> anyhow::Result<ClusterFile> {
        let Some(path) = &self.iris_config else { return Ok(ClusterFile::default()) };
        let file = parse(path).with_context(|| format!("cannot read Iris config {}", path.display()))?;
        if let Some((given, configured)) = context.zip(file.context.as_deref()) {
            ensure!(given == configured, "--context is {given:?}, but the Iris config is for {configured:?}");
        }
        Ok(file)
    }

    pub fn require_a_context(&self) -> anyhow::Result<()> {
        let path = self.iris_config.as_deref();
        let path =
            path.context("recover needs --context or --iris-config: the current context may not be the one you mean")?;
        let named = self.read(None)?.context;
        named.map(drop).with_context(|| format!("{} has no kube_context, so recover needs --context", path.display()))
    }
}

fn parse(path: &Path) -> anyhow::Result<ClusterFile> {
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
    let absolute = std::path::absolute(path)?.into_os_string().into_string().ok().context("its path is not UTF-8")?;
    Ok(ClusterFile {
        // A pipe cannot be read a second time.
        path: path.is_file().then_some(absolute),
        // Iris lets the variable outrank its file.
        kubeconfig: kubeconfig
            .filter(|_| std::env::var_os("KUBECONFIG").is_none_or(|list| list.is_empty()))
            .map(expand)
            .transpose()?,
        context,
        provider: Some("coreweave"),
        namespace: read(&file["kubernetes_provider"], "namespace")?
            .or(setting("namespace")?)
            .or(Some(DEFAULT_NAMESPACE.into())),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_about_the_attempt_means_that_it_is_over() {
        let iris = IrisFlags { iris_command: words("iris").unwrap(), iris_cluster: None, older_iris: false };
        assert!(iris.says_attempt_is_over("rejected: /u/j/0: attempt 3 is not current (current is 4)"));
        assert!(iris.says_attempt_is_over("rejected: /u/j/0: task is killed, not running on a worker"));
        assert!(!iris.says_attempt_is_over("rejected: /u/j/0:3: task not found"));
    }
}
