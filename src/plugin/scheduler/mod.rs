//! The commands that stop a scheduler's retries. Each has one file here, with its flags, and an entry in
//! [`SchedulerFlags::clients`].

mod iris;

use std::path::PathBuf;

use super::session::Session;
use crate::diagnosis::workload::task;
use crate::procedure::world::World;
pub(super) use iris::ClusterFileFlag;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct SchedulerFlags {
    #[command(flatten)]
    iris: iris::IrisFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JobRequest {
    DescribeJob,
    StopJob,
    PreemptAttempt,
}

/// A scheduler's own program. A request is about an attempt or its job.
pub(crate) trait SchedulerClient {
    /// As its `TaskScheduler` has it.
    fn name(&self) -> &'static str;

    /// The flags that differ from their defaults.
    fn as_flags(&self, session: &Session) -> Vec<String>;

    /// Fails unless the scheduler's cluster is named: its default could hold another job of the same name.
    fn command(&self, session: &Session, request: JobRequest, attempt: &str) -> Result<Vec<String>, String>;

    /// For pasting. Unless the job is `known` to be in the named cluster, the reader must name one.
    fn line(&self, session: &Session, request: JobRequest, attempt: &str, known: bool) -> String;

    /// A sentence about those lines, if they need one.
    fn about_lines(&self) -> Option<&'static str>;

    /// Whether a preemption was refused because the attempt had ended.
    fn says_attempt_is_over(&self, output: &str) -> bool;
}

impl SchedulerFlags {
    fn clients(&self) -> [&dyn SchedulerClient; 1] {
        [&self.iris]
    }

    /// For the attempts of one job.
    pub fn client(&self, attempts: &[String]) -> Result<&dyn SchedulerClient, String> {
        let name = task::scheduler_name(attempts.first().map_or("", |attempt| attempt));
        self.clients().into_iter().find(|client| client.name() == name).ok_or(format!("there is no command for {name}"))
    }

    pub fn as_flags(&self, session: &Session) -> Vec<String> {
        self.clients().iter().flat_map(|client| client.as_flags(session)).collect()
    }
}

/// What a scheduler's own configuration says about one of its clusters.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClusterFile {
    /// The absolute path of the file, by which the scheduler is told the cluster.
    pub path: Option<String>,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// The name of the provider on which it runs.
    pub provider: Option<&'static str>,
}

impl ClusterFile {
    /// The namespace whose jobs are in the scheduler's named cluster. In another, the same ID may be another job.
    pub fn namespace_of_jobs(&self, world: &World) -> Option<String> {
        let of_jobs = Vec::from_iter(world.jobs.iter().map(|job| &job.namespace));
        let only = of_jobs.first().copied().filter(|first| of_jobs.iter().all(|other| other == first));
        self.namespace.as_ref().or(only).cloned()
    }
}
