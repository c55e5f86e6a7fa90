//! Takes one approved step over its list, with each change in the journal before and after it.

use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::StreamExt;
use tokio::time::error::Elapsed;

use super::commands::{Argv, RetryPolicy};
use super::driver::Driver;
use super::execute::{self, Failure};
use super::journal::{EntryKind, JournalEntry};
use crate::plugin::child::Child;
use crate::plugin::output::notice;
use crate::plugin::shell::join;
use crate::procedure::action::{Action, Step};
use crate::procedure::scope::Role;

const CONCURRENCY: usize = 8;
const MAX_CONFLICTS: u32 = 10;

/// A provider's command that has ended.
pub(super) struct Rebooting {
    action: Action,
    intent: JournalEntry,
    /// The Node's resource version once the request was noted on it.
    version: String,
    outcome: anyhow::Result<()>,
}

async fn run(child: anyhow::Result<Child>, command: &Argv, timeout: Duration) -> anyhow::Result<Output> {
    tokio::time::timeout(timeout, child?.run()).await.with_context(|| format!("{} did not finish", join(command)))?
}

fn succeeded(output: &Output, command: &Argv) -> anyhow::Result<()> {
    ensure!(output.status.success(), "{} failed with {}", join(command), output.status);
    Ok(())
}

impl Driver<'_> {
    /// Changes to the cluster's objects, a few at a time.
    pub(super) async fn write(&mut self, actions: Vec<Action>) -> anyhow::Result<()> {
        for chunk in actions.chunks(CONCURRENCY) {
            let as_kubectl = |action| execute::as_kubectl(action, &self.session.kubectl, &self.commands.namespace);
            let commands = Vec::from_iter(chunk.iter().map(as_kubectl));
            let intents = chunk.iter().zip(commands).map(|(action, command)| self.intend(action, "", command));
            let intents = intents.collect::<anyhow::Result<Vec<_>>>()?;
            let outcomes = futures::future::join_all(chunk.iter().map(|action| execute::apply(self.api, action))).await;
            for ((action, intent), outcome) in chunk.iter().zip(intents).zip(outcomes) {
                if let Action::Drain { node, .. } = action {
                    self.observer.seen.occupancy.remove(node);
                }
                self.conclude(action, intent, outcome)?;
            }
        }
        Ok(())
    }

    pub(super) async fn probe(&mut self, actions: Vec<Action>) {
        let (api, session) = (self.api, self.session);
        let probe = |action| async move { (action, execute::probe(api, session, action).await) };
        let outcomes: Vec<_> = futures::stream::iter(&actions).map(probe).buffered(CONCURRENCY).collect().await;
        for (action, outcome) in outcomes {
            match outcome {
                Ok(()) => self.progress.record(action),
                Err(error) => self.progress.halt(&action.topic(), &format!("{error:#}")),
            }
        }
    }

    pub(super) async fn quiesce(&mut self, actions: Vec<Action>) -> anyhow::Result<()> {
        self.choose_policy(&actions)?;
        for action in &actions {
            let Action::Quiesce { job, attempts } = action else { continue };
            let Some((commands, intent)) = self.intend_outside(Step::Quiesce, action)? else { continue };
            let mut outcome = Ok(());
            for command in &commands {
                outcome = outcome.and(self.tell_scheduler(&job.namespace, attempts, command).await);
            }
            self.conclude(action, intent, outcome.map_err(Failure::Fatal))?;
        }
        Ok(())
    }

    async fn tell_scheduler(&self, namespace: &str, attempts: &[String], command: &Argv) -> anyhow::Result<()> {
        let preempts = self.commands.policy == Some(RetryPolicy::PreemptAttempt);
        let child =
            Child::new(self.session, namespace, command).map(|child| if preempts { child.captured() } else { child });
        let output = run(child, command, self.flags.timeout).await?;
        let said = String::from_utf8_lossy(&[&*output.stdout, &output.stderr].concat()).into_owned();
        said.lines().for_each(notice);
        if self.flags.outside.schedulers.client(attempts).is_ok_and(|client| client.says_attempt_is_over(&said)) {
            notice("That attempt is already over, which is what the step is for.");
            return Ok(());
        }
        succeeded(&output, command)
            .map_err(|error| anyhow!("{error}; to do that step yourself, pass --by-hand quiesce"))
    }

    /// Writing the note first also keeps two operators from both rebooting. The commands run in the background.
    pub(super) async fn reboot(&mut self, actions: Vec<Action>) -> anyhow::Result<()> {
        let has_several_nodes = self.observer.scope.nodes().len() > 1;
        for action in actions {
            let Action::Reboot(permit) = &action else { continue };
            let (node, note) = (permit.node(), permit.note());
            let Some((commands, intent)) = self.intend_outside(Step::Reboot, &action)? else { continue };
            let noted = execute::patch_node(self.api, node.name(), &node.version, execute::noting(Some(note))).await;
            if noted.is_ok() {
                let wedged = permit.node().occupancy.pods.iter().filter(|pod| note.covers(&pod.id));
                wedged.for_each(|pod| self.observer.scope.add(pod.id.clone(), Role::Neighbour));
            }
            match (noted, commands.into_iter().next()) {
                (Ok(version), Some(command)) => {
                    let mut child = Child::new(self.session, &self.commands.namespace, &command);
                    // With several nodes the operator may be asked about one while the command for another runs.
                    if let Some(child) = child.as_mut().ok().filter(|_| has_several_nodes) {
                        child.command.stdin(Stdio::null());
                    }
                    self.progress.commands.insert(node.name().into());
                    let timeout = self.flags.timeout;
                    self.reboots.spawn(async move {
                        let outcome =
                            run(child, &command, timeout).await.and_then(|output| succeeded(&output, &command));
                        Rebooting { action, intent, version, outcome }
                    });
                }
                (outcome, _) => self.conclude(&action, intent, outcome.map(drop))?,
            }
        }
        Ok(())
    }

    pub(super) async fn settle_reboot(&mut self, ended: Rebooting) -> anyhow::Result<()> {
        let Rebooting { action: ref action @ Action::Reboot(ref permit), intent, version, outcome } = ended else {
            return Ok(());
        };
        let node = permit.node();
        self.progress.commands.remove(node.name());
        let Err(error) = outcome else { return self.conclude(action, intent, Ok(())) };
        // The reboot may have started all the same if the command ran out of time, or if the node has changed since.
        let withdrawn = !error.is::<Elapsed>()
            && execute::patch_node(self.api, node.name(), &version, execute::noting(node.note.as_ref())).await.is_ok();
        let next = if withdrawn {
            "The next run asks for it again; if it did start, pass --by-hand reboot"
        } else {
            "It may have started, so the next run waits for it"
        };
        let error = anyhow!("{error:#}; a force delete is no substitute for the reboot. {next}");
        self.conclude(action, intent, Err(Failure::Fatal(error)))
    }

    /// The commands to run, of which a step by hand has none. `None` if they cannot be made, which halts the action.
    fn intend_outside(&mut self, step: Step, action: &Action) -> anyhow::Result<Option<(Vec<Argv>, JournalEntry)>> {
        if self.flags.by_hand.contains(&step) || self.by_hand.contains(&(step, action.topic())) {
            return Ok(Some((Vec::new(), self.intend(action, " (by hand)", None)?)));
        }
        let Ok(commands) = self.commands.of(action).inspect_err(|reason| self.progress.halt(&action.topic(), reason))
        else {
            return Ok(None);
        };
        let stops_job = step == Step::Quiesce && self.commands.policy == Some(RetryPolicy::StopJob);
        let line = Vec::from_iter(commands.iter().map(|command| join(command))).join("; ");
        let intent = self.intend(action, if stops_job { ". The whole job is stopped" } else { "" }, Some(line))?;
        Ok(Some((commands, intent)))
    }

    fn intend(&mut self, action: &Action, remark: &str, command: Option<String>) -> anyhow::Result<JournalEntry> {
        let (topic, step) = (action.topic(), action.stage().step().map(|step| step.to_string()));
        let about = JournalEntry::about_node(topic.node().unwrap_or_default(), format!("{action}{remark}"));
        let intent = JournalEntry { event: EntryKind::Intent, step, command, ..about };
        self.journal.write(intent.clone())?;
        intent.step.iter().for_each(|step| notice(&format!("{step}: {}", intent.text)));
        Ok(intent)
    }

    fn conclude(&mut self, action: &Action, intent: JournalEntry, outcome: Result<(), Failure>) -> anyhow::Result<()> {
        let (event, text) = match outcome {
            Ok(()) => {
                self.progress.record(action);
                self.conflicts.remove(&action.topic());
                (EntryKind::Done, intent.text.clone())
            }
            Err(Failure::Outdated) => {
                let (topic, conflicts) = (action.topic(), self.conflicts.entry(action.topic()).or_default());
                *conflicts += 1;
                if *conflicts >= MAX_CONFLICTS {
                    self.progress.halt(&topic, &format!("{topic} keeps changing; is someone else recovering it?"));
                }
                (EntryKind::Failed, format!("{topic} had changed, so nothing was done"))
            }
            Err(Failure::Fatal(error)) => {
                self.progress.halt(&action.topic(), &format!("{error:#}"));
                (EntryKind::Failed, format!("{error:#}"))
            }
        };
        self.journal.write(JournalEntry { event, text, ..intent })
    }
}
