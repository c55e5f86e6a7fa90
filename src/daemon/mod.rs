//! What the long-running programs share: flags, logging, and the life of the process.

pub(crate) mod lease;
mod log;
pub(crate) mod report;
pub(crate) mod server;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use globset::GlobSet;
use tracing::Level;
use tracing_appender::non_blocking::NonBlocking;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::api::client::Api;
use crate::api::connect::Connection;
use crate::api::extract::Extractor;
use crate::flags;
use crate::index::Tasks;
use crate::index::stores::Scope;
use server::ServerFlags;

/// The alias keeps clap from reading a `Vec` as a repeated flag.
pub(crate) type CommaSeparated<T> = Vec<T>;

// `PodFlags` choose the pods.
#[derive(Debug, clap::Args)]
pub(crate) struct DaemonFlags<PodFlags: clap::Args = ScopeFlags> {
    /// Kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, env = "STUCK_POD_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Kubeconfig context [default: the current one]
    #[arg(long, env = "STUCK_POD_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    #[command(flatten)]
    pub pods: PodFlags,
    /// Add this as the `cluster` label of every series
    #[arg(long, env = "STUCK_POD_CLUSTER_NAME", value_name = "NAME")]
    cluster_name: Option<String>,
    #[command(flatten)]
    pub server: ServerFlags,
    /// Format of the log on standard error
    #[arg(long, env = "STUCK_POD_LOG_FORMAT", value_enum, ignore_case = true, default_value = "text")]
    log_format: LogFormat,
    /// Least severe level to log: error, warn, info, debug or trace
    #[arg(long, env = "STUCK_POD_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ScopeFlags {
    /// Watch only these namespaces, comma-separated; namespaced Roles then suffice
    #[arg(long, env = "STUCK_POD_NAMESPACES", value_name = "NAMES", value_parser = namespaces)]
    namespaces: Option<CommaSeparated<String>>,
    /// Ignore namespaces that match these globs, such as 'cw-*,kube-*'
    #[arg(long, env = "STUCK_POD_NAMESPACES_DENYLIST", value_name = "GLOBS", value_parser = flags::globs)]
    namespaces_denylist: Option<GlobSet>,
    /// Resources that count as GPUs
    #[arg(long, env = "STUCK_POD_GPU_RESOURCES", value_name = "GLOBS", value_parser = flags::globs, default_value = flags::DEFAULT_GPU_RESOURCES)]
    gpu_resources: GlobSet,
    /// Drivers whose devices in a ResourceClaim count as GPUs
    #[arg(long, env = "STUCK_POD_GPU_DRIVERS", value_name = "GLOBS", value_parser = flags::globs, default_value = flags::DEFAULT_GPU_DRIVERS)]
    gpu_drivers: GlobSet,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn namespaces(text: &str) -> Result<Vec<String>, String> {
    flags::entries(text).iter().map(|name| flags::namespace(name)).collect()
}

impl DaemonFlags {
    pub fn scope(&self, labels: Vec<String>) -> anyhow::Result<Scope> {
        let denylist = self.pods.namespaces_denylist.clone().unwrap_or_default();
        let named = self.pods.namespaces.clone().unwrap_or_default();
        let namespaces: Vec<String> = named.iter().filter(|name| !denylist.is_match(name)).cloned().collect();
        ensure!(named.is_empty() || !namespaces.is_empty(), "--namespaces-denylist excludes all of --namespaces");
        Ok(Scope {
            namespaces,
            denylist,
            extractor: Extractor {
                gpu_resources: self.pods.gpu_resources.clone(),
                gpu_drivers: self.pods.gpu_drivers.clone(),
                labels,
            },
        })
    }
}

impl<PodFlags: clap::Args> DaemonFlags<PodFlags> {
    pub async fn connect(&self) -> anyhow::Result<Api> {
        let context = self.context.as_deref().filter(|name| !name.is_empty());
        Api::new(Connection::load(self.kubeconfig.as_deref(), context, &Default::default())?).await
    }

    pub fn cluster_name(&self) -> Option<String> {
        self.cluster_name.as_deref().map(str::trim).filter(|name| !name.is_empty()).map(Into::into)
    }

    fn start_logging(&self, writer: NonBlocking) {
        // Libraries stay silent at every level: theirs are the lines that could hold a token, or flood in an outage.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), self.log_level);
        let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
        let registry = tracing_subscriber::registry().with(ours);
        match self.log_format {
            LogFormat::Text => registry.with(lines).init(),
            LogFormat::Json => registry.with(lines.json().flatten_event(true)).init(),
        }
    }

    /// Runs the tasks that `start` spawns until a signal arrives or one of them ends.
    pub fn run(&self, start: impl AsyncFnOnce(&mut Tasks) -> anyhow::Result<()>) -> ExitCode {
        let (mut writer, guard) = log::start();
        self.start_logging(writer.clone());
        let outcome = runtime().and_then(|runtime| {
            let outcome = runtime.block_on(async {
                tokio::select! {
                    biased;
                    signal = stop_signal() => Ok(signal?),
                    error = supervise(start) => Err(error),
                }
            });
            runtime.shutdown_background();
            outcome
        });
        match &outcome {
            Ok(()) => tracing::info!("stopping on a signal"),
            Err(error) => _ = writer.write_all(flags::error_line(error).as_bytes()),
        }
        log::flush(guard);
        if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

/// Ends at SIGTERM or SIGINT.
pub(crate) async fn stop_signal() -> std::io::Result<()> {
    let (mut terminate, mut interrupt) = stop_signals()?;
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

#[cfg(unix)]
fn stop_signals() -> std::io::Result<(tokio::signal::unix::Signal, tokio::signal::unix::Signal)> {
    use tokio::signal::unix::{SignalKind, signal};
    Ok((signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
}

#[cfg(windows)]
fn stop_signals() -> std::io::Result<(tokio::signal::windows::CtrlShutdown, tokio::signal::windows::CtrlC)> {
    Ok((tokio::signal::windows::ctrl_shutdown()?, tokio::signal::windows::ctrl_c()?))
}

pub(crate) fn runtime() -> anyhow::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start the runtime")
}

/// A process with a dead watch would serve a frozen view, so the first task to end is fatal.
async fn supervise(start: impl AsyncFnOnce(&mut Tasks) -> anyhow::Result<()>) -> anyhow::Error {
    let mut tasks = Tasks::new();
    if let Err(error) = start(&mut tasks).await {
        return error;
    }
    match tasks.join_next().await {
        Some(Err(error)) => anyhow!("a background task died: {error}"),
        _ => anyhow!("a background task ended"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_dies_or_ends_is_fatal_while_others_live() {
        for (panics, expected) in [(true, "a background task died"), (false, "a background task ended")] {
            let error = supervise(async |tasks| {
                tasks.spawn(std::future::pending());
                tasks.spawn(async move { assert!(!panics) });
                Ok(())
            });
            assert!(error.await.to_string().starts_with(expected));
        }
    }
}
