//! The flags that every command of the plugin takes, and the cluster or files that they select.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use globset::GlobSet;
use jiff::Timestamp;

use super::connection::ConnectionFlags;
use super::private_file::PrivateFile;
use super::scheduler::{ClusterFile, ClusterFileFlag};
use super::target::Target;
use crate::api::client::Api;
use crate::api::connect::Connection;
use crate::api::extract::Extractor;
use crate::diagnosis::deadline::parse_rfc3339;
use crate::diagnosis::facts::Pod;
use crate::flags;
use crate::plugin::kubectl::Kubectl;
use crate::plugin::output;
use crate::procedure::world::World;
use crate::report::Cluster;
use crate::report::recovery::observer::Observer;
use crate::snapshot::Source;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct SessionFlags {
    /// Kubeconfig file [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Kubeconfig context; `list` takes several
    #[arg(long = "context", global = true, value_name = "NAME")]
    contexts: Vec<String>,
    /// Namespace [default: the context's, or all with -f]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = flags::namespace)]
    pub namespace: Option<String>,
    #[command(flatten)]
    cluster_file: ClusterFileFlag,
    /// How long after its deletion deadline a pod counts as stuck
    #[arg(long, global = true, value_name = "DURATION", value_parser = flags::duration, default_value = flags::DEFAULT_THRESHOLD)]
    threshold: Duration,
    /// How long after its deletion any other object counts as stuck
    #[arg(long, global = true, value_name = "DURATION", value_parser = flags::duration, default_value = flags::DEFAULT_OBJECT_THRESHOLD)]
    object_threshold: Duration,
    /// Resources that count as GPUs
    #[arg(long, global = true, value_name = "GLOBS", value_parser = globs_and_text, default_value = flags::DEFAULT_GPU_RESOURCES)]
    gpu_resources: (GlobSet, String),
    /// Drivers whose devices in a ResourceClaim count as GPUs
    #[arg(long, global = true, value_name = "GLOBS", value_parser = globs_and_text, default_value = flags::DEFAULT_GPU_DRIVERS)]
    gpu_drivers: (GlobSet, String),
    /// Where stuck-pod-agent runs, or none if it is not installed [default: where the chart's ClusterRoleBinding points, or stuck-pod-exporter]
    #[arg(long, global = true, env = "STUCK_POD_AGENT_NAMESPACE", value_name = "NAME", value_parser = flags::namespace)]
    agent_namespace: Option<String>,
    #[command(flatten)]
    connection: ConnectionFlags,
}

#[derive(Debug, Default, clap::Args)]
pub(crate) struct FileFlags {
    /// Read saved state and not a cluster: a file, a folder, an archive, or - for standard input; repeatable
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Judge the files as of this time, such as 2026-03-01T04:00:00Z
    #[arg(long, value_name = "TIME", requires = "files", value_parser = time)]
    now: Option<Timestamp>,
}

fn globs_and_text(text: &str) -> Result<(GlobSet, String), String> {
    Ok((flags::globs(text)?, text.into()))
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    parse_rfc3339(text.trim())
        .or(text.trim().parse().ok())
        .ok_or("expected a time with a zone, such as 2026-03-01T04:00:00Z")
}

/// One cluster, or one set of files.
pub(crate) struct Session {
    pub source: Source,
    pub kubectl: Kubectl,
    connection: Option<Connection>,
    /// `None` stands for every namespace in the files.
    pub namespace: Option<String>,
    pub cluster_file: ClusterFile,
    pub extractor: Extractor,
    pub threshold: Duration,
    pub object_threshold: Duration,
    agent_namespace: Option<String>,
    /// The flags that make another run judge pods alike.
    pub as_flags: Vec<String>,
    frozen_time: Option<Timestamp>,
    /// The one namespace that a dump is of.
    saved_namespace: Option<String>,
}

impl FileFlags {
    pub fn reads_standard_input(&self) -> bool {
        self.files.iter().any(|file| file.as_os_str() == "-")
    }
}

impl SessionFlags {
    pub fn kubeconfig(&self) -> Option<&std::path::Path> {
        self.kubeconfig.as_deref()
    }

    /// For a command that changes things: the current context may not be the one that is meant.
    pub fn require_a_named_cluster(&self) -> anyhow::Result<()> {
        if self.contexts.iter().any(|name| !name.is_empty()) || self.connection.names_a_cluster() {
            return Ok(());
        }
        self.cluster_file.require_a_context()
    }

    /// One entry for each cluster; `None` is the default one.
    pub fn contexts(&self, files: &FileFlags) -> anyhow::Result<Vec<Option<&str>>> {
        let mut contexts: Vec<Option<&str>> = self.contexts.iter().map(|name| Some(&**name)).collect();
        contexts.sort_unstable();
        contexts.dedup();
        ensure!(contexts.len() < 2 || files.files.is_empty(), "-f takes at most one --context");
        ensure!(contexts.len() < 2 || !self.connection.names_a_cluster(), "--server and --cluster take one --context");
        Ok(if contexts.is_empty() { vec![None] } else { contexts })
    }

    pub async fn open_one(&self, files: &FileFlags) -> anyhow::Result<Session> {
        let [context] = self.contexts(files)?[..] else { bail!("only list takes more than one --context") };
        self.open(files, context).await
    }

    /// In the namespace that `target` names, if it names one.
    pub async fn open_for(&self, files: &FileFlags, target: &Target) -> anyhow::Result<Session> {
        if let Some((named, flag)) = target.namespace.as_ref().zip(self.namespace.as_ref()) {
            ensure!(
                named == flag,
                "the argument names the {named} namespace, but -n is {flag}{}",
                target.if_it_was_a_kind()
            );
        }
        let mut session = self.open_one(files).await?;
        session.namespace = target.namespace.clone().or(session.namespace);
        Ok(session)
    }

    pub async fn open(&self, files: &FileFlags, context: Option<&str>) -> anyhow::Result<Session> {
        let mut cluster_file = self.cluster_file.read(context)?;
        let kubeconfig = self.kubeconfig.clone().or(cluster_file.kubeconfig.clone());
        let context = context.map(Into::into).or(cluster_file.context.clone());
        let mut namespace = self.namespace.clone().or(cluster_file.namespace.clone());
        // The current context's pods must not be paired with the commands for another of the scheduler's clusters.
        cluster_file.path.take_if(|_| context.is_none() && files.files.is_empty());
        let (source, kubectl, connection) = if files.files.is_empty() {
            let connection = Connection::load(kubeconfig.as_deref(), context.as_deref(), &self.connection.overrides())?;
            let api = Api::new(connection.clone()).await?.retrying(output::notice);
            namespace.get_or_insert_with(|| connection.namespace.clone());
            (
                Source::cluster(api),
                Kubectl::connected(&connection.kubeconfigs, connection.context.clone()),
                Some(connection),
            )
        } else {
            let kubeconfig = kubeconfig.map(std::path::absolute).transpose().context("cannot resolve --kubeconfig")?;
            let source = Source::files(&files.files)?;
            match (files.now, source.saved_at) {
                (None, Some(time)) => output::notice(&format!("Judging as of {time:.0}, when this was saved.")),
                (None, None) if files.files.iter().any(|file| file.as_os_str() != "-") => {
                    output::notice(
                        "Judging the files as of now. For an old dump, pass --now with the time it was saved.",
                    );
                }
                _ => {}
            }
            (source, Kubectl::for_files(kubeconfig.as_deref(), context), None)
        };
        let default_threshold = flags::duration(flags::DEFAULT_THRESHOLD).unwrap_or_default();
        Ok(Session {
            kubectl: kubectl.with(&self.connection),
            connection,
            namespace,
            cluster_file,
            extractor: Extractor {
                gpu_resources: self.gpu_resources.0.clone(),
                gpu_drivers: self.gpu_drivers.0.clone(),
                labels: Vec::new(),
            },
            threshold: self.threshold,
            object_threshold: self.object_threshold,
            agent_namespace: self.agent_namespace.clone(),
            as_flags: flags::spell_changed([
                (
                    "threshold",
                    &*self.threshold.as_secs_f64().to_string(),
                    &*default_threshold.as_secs_f64().to_string(),
                ),
                ("gpu-resources", &self.gpu_resources.1, flags::DEFAULT_GPU_RESOURCES),
                ("gpu-drivers", &self.gpu_drivers.1, flags::DEFAULT_GPU_DRIVERS),
                ("agent-namespace", self.agent_namespace.as_deref().unwrap_or_default(), ""),
            ]),
            frozen_time: files.now.or(source.saved_at),
            saved_namespace: source.saved_namespace(),
            source,
        })
    }
}

impl Session {
    /// A kubeconfig for a child process, with this session's cluster, context and identity and no other.
    pub fn child_kubeconfig(&self, namespace: &str) -> anyhow::Result<PrivateFile> {
        let connection = self.connection.as_ref().context("files name no cluster")?;
        let content = serde_json::to_vec(&connection.as_kubeconfig(namespace))?;
        PrivateFile::with(&content).context("cannot create a temporary kubeconfig")
    }

    /// What `report` gives once the snapshot has all that it asks for. It is run several times.
    pub async fn read<T>(&self, report: impl Fn(Cluster) -> T) -> T {
        let (extractor, threshold) = (&self.extractor, self.threshold);
        let agent_namespace = self.agent_namespace.as_deref();
        self.source
            .read(|snapshot| report(Cluster { snapshot, extractor, threshold, now: self.now(), agent_namespace }))
            .await
    }

    /// The state of a recovery in the current snapshot.
    pub async fn observe(&self, observer: &mut Observer, thorough: bool) -> anyhow::Result<World> {
        let (world, seen) = self.read(|cluster| observer.world(cluster, thorough)).await?;
        observer.seen = seen;
        Ok(world)
    }

    /// Empty for files that are read in all namespaces.
    pub fn namespace_for_commands(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    /// A command of the plugin that judges pods as this run does.
    pub fn plugin_line(&self, namespace: &str, arguments: &[String]) -> String {
        self.kubectl.plugin(namespace, &Vec::from_iter(arguments.iter().chain(&self.as_flags).map(|word| &**word)))
    }

    /// The namespace to look in, or `None` for all.
    pub fn scope(&self, all_namespaces: bool) -> Option<&str> {
        self.namespace.as_deref().filter(|_| !all_namespaces).or(self.saved_namespace.as_deref())
    }

    pub fn now(&self) -> Timestamp {
        self.frozen_time.unwrap_or_else(Timestamp::now)
    }

    pub fn is_stuck(&self, pod: &Pod) -> bool {
        pod.deadline.is_stuck(self.now(), self.threshold)
    }
}
