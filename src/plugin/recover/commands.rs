//! The outside commands of a run: what they are, and whether they can be run.

use std::collections::BTreeSet;

use super::RecoverFlags;
use super::operator::Operator;
use crate::diagnosis::workload::iris::{self, Request};
use crate::plugin::outside::Outside;
use crate::plugin::session::Session;
use crate::procedure::action::{Action, Stage, Step, Topic};
use crate::procedure::forecast::Planned;
use crate::procedure::provider::Instance;
use crate::procedure::world::{LiveNode, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum RetryPolicy {
    /// Stop the whole Iris job
    #[value(alias = "s", alias = "stop")]
    StopJob,
    /// Mark only this attempt as preempted, so that Iris retries it
    #[value(alias = "p", alias = "preempt")]
    PreemptAttempt,
}

pub(super) type Argv = Vec<String>;

pub(super) struct Commands<'a> {
    session: &'a Session,
    flags: &'a RecoverFlags,
    pub outside: Outside,
    pub policy: Option<RetryPolicy>,
    /// The one whose jobs are in the named Iris cluster.
    iris_namespace: Option<String>,
    /// For the child processes, and for commands to paste.
    pub namespace: String,
    message: String,
}

impl<'a> Commands<'a> {
    pub fn new(session: &'a Session, flags: &'a RecoverFlags, world: &World) -> Self {
        let target = &world.scope.target;
        Self {
            session,
            flags,
            outside: flags.outside.within(session),
            policy: flags.retry_policy,
            iris_namespace: session.iris_namespace(world),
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
            Action::Reboot { node, .. } => self.reboot(node).map(|command| vec![command]),
            _ => Ok(Vec::new()),
        }
    }

    fn quiesce(&self, namespace: &str, attempts: &[String], policy: Option<RetryPolicy>) -> Result<Vec<Argv>, String> {
        if self.iris_namespace.as_deref() != Some(namespace) {
            let attempts = attempts.join(", ");
            return Err(format!("{attempts} in namespace {namespace} may belong to another Iris cluster"));
        }
        let (request, attempts) = match policy {
            Some(RetryPolicy::StopJob) => (Request::StopJob, &attempts[..attempts.len().min(1)]),
            Some(RetryPolicy::PreemptAttempt) => (Request::PreemptAttempt, attempts),
            None => return Err("it needs --retry-policy stop-job or preempt-attempt".into()),
        };
        let command = |attempt: &String| self.outside.iris(&iris::arguments(request, attempt, self.flags.older_iris));
        let commands = attempts.iter().map(command).collect::<Option<Vec<Argv>>>();
        commands
            .ok_or("it needs the Iris cluster, from --iris-config or --iris-cluster")?
            .into_iter()
            .map(found)
            .collect()
    }

    fn reboot(&self, node: &LiveNode) -> Result<Argv, String> {
        let command = self.outside.reboot(&node.instance, &self.message).and_then(|command| found(command.words));
        command.map_err(|reason| {
            [reason].into_iter().chain(self.outside.suggestion(&node.instance)).collect::<Vec<_>>().join(". ")
        })
    }

    /// For pasting, or why there is none.
    pub fn reboot_line(&self, instance: &Instance) -> String {
        let command = self.outside.reboot(instance, &self.message);
        command.map_or_else(|reason| reason, |command| command.line(self.session, &self.namespace))
    }

    pub fn describe_line(&self, world: &World, node: &str) -> String {
        let command = self.outside.describe(&world.instance(node));
        command.map_or_else(|reason| reason, |command| command.line(self.session, &self.namespace))
    }

    /// Why a step of the forecast can only be done by hand. An operator who is present will be asked for the policy.
    pub fn obstacles(&self, world: &World, forecast: &[Planned], operator: Operator) -> Vec<(Step, String)> {
        let policy = self.policy.or(operator.is_present().then_some(RetryPolicy::StopJob));
        let check = |one: &Planned| match (one.stage, &one.topic) {
            (Stage::Reboot, Topic::Node(name)) => Some((Step::Reboot, self.reboot(world.node(name)?).err()?)),
            (Stage::Quiesce, topic) => {
                let job = world.jobs.iter().find(|job| Topic::from(*job) == *topic)?;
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
    which::which(program).map_err(|_| format!("cannot run {program}, which is not found"))?;
    Ok(command)
}
