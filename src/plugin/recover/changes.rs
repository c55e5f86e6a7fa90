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

/// A provider's command or an operator's check that has ended.
pub(super) struct Ended {
    action: Action,
    intent: JournalEntry,
    /// For a reboot, the Node's resource version once the request was noted on it.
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
            let noted = execute::patch_node(self.api, node.name(), &node.version, execute::holding(node, note)).await;
            if noted.is_ok() {
                let wedged = permit.node().occupancy.pods.iter().filter(|pod| note.covers(&pod.id));
                wedged.for_each(|pod| self.observer.scope.add(pod.id.clone(), Role::Neighbour));
            }
            match (noted, commands.into_iter().next()) {
                (Ok(version), Some(command)) => {
                    self.progress.commands.insert(node.name().into());
                    // With several nodes the operator may be asked about one while the command for another runs.
                    self.start(command, !has_several_nodes, action, intent, version);
                }
                (outcome, _) => self.conclude(&action, intent, outcome.map(drop))?,
            }
        }
        Ok(())
    }

    /// The checks run in the background, side by side.
    pub(super) fn verify(&mut self, actions: Vec<Action>) -> anyhow::Result<()> {
        for action in actions {
            let Action::Verify(node) = &action else { continue };
            match self.commands.verify(node) {
                Ok(command) => {
                    let intent = self.intend(&action, "", Some(join(&command)))?;
                    self.progress.checks.insert(node.name().into());
                    self.start(command, false, action, intent, String::new());
                }
                Err(reason) => self.progress.halt(&action.topic(), &reason),
            }
        }
        Ok(())
    }

    fn start(&mut self, command: Argv, may_ask: bool, action: Action, intent: JournalEntry, version: String) {
        let mut child = Child::new(self.session, &self.commands.namespace, &command);
        if let Some(child) = child.as_mut().ok().filter(|_| !may_ask) {
            child.command.stdin(Stdio::null());
        }
        let timeout = self.flags.timeout;
        self.running.spawn(async move {
            let outcome = run(child, &command, timeout).await.and_then(|output| succeeded(&output, &command));
            Ended { action, intent, version, outcome }
        });
    }

    pub(super) async fn settle(&mut self, ended: Ended) -> anyhow::Result<()> {
        let Ended { ref action, intent, version, outcome } = ended;
        let Action::Reboot(permit) = action else {
            let node = action.topic().to_string();
            self.progress.checks.remove(&node);
            let Err(error) = outcome else { return self.conclude(action, intent, Ok(())) };
            // The plan notes that on the Node before it stops there.
            self.progress.failed_checks.insert(node, format!("{error:#}"));
            return self
                .record(action, JournalEntry { event: EntryKind::Failed, text: format!("{error:#}"), ..intent });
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
        let (topic, step) = (action.topic(), action.stage().name().map(String::from));
        let about = JournalEntry::about_node(topic.node().unwrap_or_default(), format!("{action}{remark}"));
        let intent = JournalEntry { event: EntryKind::Intent, step, command, ..about };
        self.journal.write(intent.clone())?;
        // The question has just said the same.
        let was_asked =
            action.stage().step().is_some_and(|step| !self.progress.approved_in_advance.contains(&(step, topic)));
        intent
            .step
            .iter()
            .filter(|_| !was_asked)
            .for_each(|step| notice(&format!("{step}: {}{remark}", self.flags.shown(action))));
        Ok(intent)
    }

    fn conclude(&mut self, action: &Action, intent: JournalEntry, outcome: Result<(), Failure>) -> anyhow::Result<()> {
        let is_outdated = matches!(outcome, Err(Failure::Outdated));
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
        if !is_outdated {
            return self.record(action, JournalEntry { event, text, ..intent });
        }
        self.journal.write(JournalEntry { event, text, ..intent })
    }

    /// In the journal, and on the Node.
    fn record(&mut self, action: &Action, entry: JournalEntry) -> anyhow::Result<()> {
        self.events.add(action, &entry);
        self.journal.write(entry)
    }
}
