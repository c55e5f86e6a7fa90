//! The outside commands of a run: what they are, and whether they can be run.

use std::collections::{BTreeSet, HashMap};

use super::{RecoverFlags, operator};
use crate::plugin::outside::ProviderCommand;
use crate::plugin::scheduler::JobRequest;
use crate::plugin::session::Session;
use crate::procedure::action::{Action, Stage, Step, Topic};
use crate::procedure::forecast::Planned;
use crate::procedure::world::{LiveNode, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum RetryPolicy {
    /// Stop the whole job
    #[value(alias = "s", alias = "stop")]
    StopJob,
    /// Mark only this attempt as preempted, so that it is retried
    #[value(alias = "p", alias = "preempt")]
    PreemptAttempt,
}

pub(super) type Argv = Vec<String>;

pub(super) struct Commands<'a> {
    session: &'a Session,
    flags: &'a RecoverFlags,
    pub policy: Option<RetryPolicy>,
    /// The one whose jobs are in the scheduler's named cluster.
    namespace_of_jobs: Option<String>,
    /// For the child processes, and for commands to paste.
    pub namespace: String,
    /// For the provider.
    pub message: String,
}

impl<'a> Commands<'a> {
    pub fn new(session: &'a Session, flags: &'a RecoverFlags, world: &World) -> Self {
        let target = &world.scope.target;
        Self {
            session,
            flags,
            policy: flags.retry_policy,
            namespace_of_jobs: session.cluster_file.namespace_of_jobs(world),
            namespace: Some(&*target.namespace)
                .filter(|name| !name.is_empty())
                .unwrap_or(session.namespace_for_commands())
                .into(),
            message: target.reboot_message(),
        }
    }

    /// Empty for an action that has none.
    pub fn of(&self, action: &Action) -> Result<Vec<Argv>, String> {
        match action {
            Action::Quiesce { job, attempts } => self.quiesce(&job.namespace, attempts, self.policy),
            Action::Reboot(permit) => self.reboot(permit.node()).map(|command| vec![command]),
            _ => Ok(Vec::new()),
        }
    }

    fn quiesce(&self, namespace: &str, attempts: &[String], policy: Option<RetryPolicy>) -> Result<Vec<Argv>, String> {
        let client = self.flags.outside.schedulers.client(attempts)?;
        if self.namespace_of_jobs.as_deref() != Some(namespace) {
            let (attempts, scheduler) = (attempts.join(", "), client.name());
            return Err(format!("{attempts} in namespace {namespace} may belong to another {scheduler} cluster"));
        }
        let (request, attempts) = match policy {
            Some(RetryPolicy::StopJob) => (JobRequest::StopJob, &attempts[..attempts.len().min(1)]),
            Some(RetryPolicy::PreemptAttempt) => (JobRequest::PreemptAttempt, attempts),
            None => return Err("it needs --retry-policy stop-job or preempt-attempt".into()),
        };
        attempts.iter().map(|attempt| found(client.command(self.session, request, attempt)?)).collect()
    }

    fn reboot(&self, node: &LiveNode) -> Result<Argv, String> {
        found(self.flags.outside.reboot(self.session, &node.instance, &self.message)?.words)
    }

    pub fn verify(&self, node: &LiveNode) -> Result<Argv, String> {
        found(self.flags.outside.verify(&node.instance, &self.message)?.words)
    }

    /// For pasting.
    pub fn line(&self, command: Result<ProviderCommand, String>) -> Option<String> {
        command.ok().map(|command| command.line(self.session, &self.namespace))
    }

    /// Why a step of the forecast can only be done by hand. An operator who is present will be asked for the policy.
    pub fn obstacles(&self, world: &World, forecast: &[Planned]) -> Vec<(Step, String)> {
        let policy = self.policy.or(operator::is_present().then_some(RetryPolicy::StopJob));
        let jobs: HashMap<Topic, _> = world.jobs.iter().map(|job| (job.into(), job)).collect();
        let check = |one: &Planned| match (one.stage, &one.topic) {
            (Stage::Reboot, Topic::Node(name)) => Some((Step::Reboot, self.reboot(world.node(name)?).err()?)),
            (Stage::Quiesce, topic) => {
                let job = jobs.get(topic)?;
                Some((Step::Quiesce, self.quiesce(&job.namespace, &world.open_attempts(job), policy).err()?))
            }
            _ => None,
        };
        let mut seen = BTreeSet::new();
        let all = forecast
            .iter()
            .filter_map(check)
            .filter(|(step, reason)| !self.flags.by_hand.contains(step) && seen.insert(reason.clone()));
        all.map(|(step, reason)| (step, format!("{reason}. To do that step yourself, pass --by-hand {step}"))).collect()
    }
}

fn found(command: Argv) -> Result<Argv, String> {
    let program = command.first().map_or("", |program| program);
    which::which(program).map_err(|_| format!("{program} is not installed"))?;
    Ok(command)
}
