//! One question for each step, over the list that is shown.

use std::collections::BTreeSet;

use anyhow::bail;
use clap::ValueEnum;

use super::commands::RetryPolicy;
use super::driver::Driver;
use super::journal::JournalEntry;
use super::operator::{self, Answer};
use super::references;
use crate::plugin::output::notice;
use crate::plugin::shell::join;
use crate::procedure::action::{Action, Stage, Step, Topic};
use crate::procedure::proof::Claim;
use crate::procedure::world::World;
use crate::report::failing_jobs;

impl Driver<'_> {
    pub(super) async fn seek_approval(&mut self, step: Step, actions: &[Action]) -> anyhow::Result<()> {
        if !self.progress.attended {
            let refusal = self.refusal(step, actions);
            for action in actions {
                let unshown = Vec::from_iter(self.progress.unshown(action).map(|pod| &*pod.words)).join(". ");
                let node = action.topic();
                let late = format!(
                    "{node} has work that the plan did not show, and step {step} would end it: {unshown}. Run this \
                     again to see the new plan.{}",
                    self.about_returning_pods(action).unwrap_or_default()
                );
                self.progress.halt(&action.topic(), if unshown.is_empty() { &refusal } else { &late });
            }
            return Ok(());
        }
        if step == Step::Quiesce {
            self.choose_policy(actions)?;
        }
        // What cannot be run is asked about apart from what can.
        let is_runnable = |action: &Action| self.commands.of(action).is_ok();
        let can_run = is_runnable(&actions[0]);
        let actions = Vec::from_iter(actions.iter().filter(|action| is_runnable(action) == can_run));
        let (mut question, mut lines) = ("Go ahead? [y/N]", Vec::new());
        for action in &actions {
            lines.push(format!("[{step}] {}.", self.flags.shown(action)));
            let unshown = Vec::from_iter(self.progress.unshown(action));
            lines.extend(unshown.iter().map(|pod| format!("    NOT in the plan: {}", pod.words)));
            let jobs =
                self.session.read(|cluster| failing_jobs::with_loss_of(cluster, unshown.iter().map(|pod| &pod.id)));
            lines.extend(jobs.await.iter().map(|sentence| format!("    {sentence}")));
            lines.extend(self.about_returning_pods(action).map(|sentence| format!("   {sentence}")));
            match self.commands.of(action) {
                Ok(commands) if commands.is_empty() => {}
                Ok(commands) => {
                    lines.extend(commands.iter().map(|command| format!("    {}", join(command))));
                    question = "Run this (y), do it by hand (h), or stop (N)?";
                }
                Err(reason) => {
                    lines.push(format!("    Do this yourself now: {reason}."));
                    question = "Have you done it? [y/N]";
                }
            }
        }
        let question = &if lines.len() == 1 { format!("{} {question}", lines.remove(0)) } else { question.into() };
        lines.iter().for_each(|line| notice(line));
        let topics = Vec::from_iter(actions.iter().map(|action| action.topic()));
        let nodes = topics.iter().filter_map(Topic::node).filter(|name| !name.is_empty()).collect();
        let has_commands = matches!(step, Step::Quiesce | Step::Reboot);
        let by_hand = match operator::decide(question, &nodes) {
            Answer::Yes => !can_run,
            Answer::ByHand if has_commands && operator::agrees("Have you done it?") => true,
            Answer::LeaveOut(nodes) => return nodes.iter().try_for_each(|node| self.leave_out(node)),
            _ => bail!("step {step} was declined"),
        };
        actions.iter().for_each(|action| self.progress.approve(action));
        self.by_hand.extend(topics.into_iter().filter(|_| by_hand).map(|topic| (step, topic)));
        Ok(())
    }

    /// A pod that names its node, or tolerates the cordon, is made anew after each eviction.
    fn about_returning_pods(&self, action: &Action) -> Option<&'static str> {
        let Action::Drain { node, .. } = action else { return None };
        self.progress
            .did_to_node(Stage::Drain, node)
            .then_some(" If an evicted pod keeps coming back, pass --skip-drain.")
    }

    fn refusal(&self, step: Step, actions: &[Action]) -> String {
        let more = if actions.len() > 1 { format!(", and {} more like it", actions.len() - 1) } else { String::new() };
        let why = if self.flags.approve.contains(&step) || self.flags.by_hand.contains(&step) {
            "for this, which the plan did not show: run it again to see the new plan".into()
        } else {
            format!("in advance: pass --approve {step}, or run in a terminal")
        };
        format!("step {step} is not approved {why}. It would: {}{more}", actions[0])
    }

    pub(super) fn choose_policy(&mut self, actions: &[Action]) -> anyhow::Result<()> {
        if self.commands.policy.is_some() || self.progress.quiesces_by_hand {
            return Ok(());
        }
        let jobs = Vec::from_iter(actions.iter().map(|action| action.topic().to_string())).join(", ");
        let question =
            format!("For {jobs}: stop-job (s), or preempt-attempt (p) so that the stuck attempts are retried?");
        self.commands.policy = operator::ask(&question).and_then(|answer| RetryPolicy::from_str(&answer, true).ok());
        if self.commands.policy.is_none() {
            bail!("step quiesce needs a choice for {jobs}: pass --retry-policy stop-job or preempt-attempt");
        }
        Ok(())
    }

    fn leave_out(&mut self, node: &str) -> anyhow::Result<()> {
        self.observer.scope.leave_out(node);
        self.left_out.push(node.into());
        self.journal.write(JournalEntry::about_node(node, format!("Leave out {node}")))
    }

    /// One answer covers the nodes that are shown, or those of them that it names. The rest are then asked about again.
    pub(super) async fn ask_for_reference(
        &mut self,
        claim: Claim,
        actions: &[Action],
        world: &World,
    ) -> anyhow::Result<()> {
        let names = Vec::from_iter(actions.iter().map(|action| action.topic().to_string()));
        let shown = Vec::from_iter(names.iter().map(|name| &**name));
        if claim != Claim::Inspected {
            self.offer_to_describe(&shown, world);
        }
        let (about, some) =
            (claim.about(&shown.join(", ")), if shown.len() > 1 { ", or NODE,NODE=REFERENCE for some" } else { "" });
        let question = format!("If you have {} that {about}, enter its reference{some} (or nothing):", claim.witness());
        let (typed, all) = (operator::ask(&question), BTreeSet::from_iter(shown.iter().copied()));
        if let Some(Answer::LeaveOut(nodes)) = typed.as_ref().map(|text| operator::read(text, &all)) {
            return nodes.iter().try_for_each(|node| self.leave_out(node));
        }
        match self.take_reference(claim, typed, &shown).await? {
            Some(nodes) => {
                let answered = names.iter().zip(actions).filter(|(name, _)| nodes.contains(name));
                answered.for_each(|(_, action)| self.progress.record(action))
            }
            None => actions.iter().for_each(|action| self.progress.record(action)),
        }
        Ok(())
    }

    fn offer_to_describe(&self, nodes: &[&str], world: &World) {
        let describe =
            |node: &&str| self.commands.line(self.flags.outside.describe(self.session, &world.instance(node)));
        let lines = Vec::from_iter(nodes.iter().filter_map(|node| Some((node, describe(node)?))));
        let shown = if self.flags.is_grouped(world) { 1 } else { lines.len() };
        for (node, line) in lines.into_iter().take(shown) {
            notice(&format!("To ask the provider about {node}: {line}"));
        }
    }

    /// The nodes that `typed` is a reference for, of those that were `shown`.
    pub(super) async fn take_reference(
        &mut self,
        claim: Claim,
        typed: Option<String>,
        shown: &[&str],
    ) -> anyhow::Result<Option<Vec<String>>> {
        let answer = match typed.map(|text| references::parse(&text)) {
            Some(Ok(text)) => {
                references::resolve(&text, &shown.iter().copied().collect(), shown, self.api).await.map(Some)
            }
            Some(Err(reason)) => Err(anyhow::anyhow!(reason)),
            None => Ok(None),
        };
        // A "no" or a "wait" must not become a reference, so one without a number is read back. So is one for
        // several nodes, unless each node's boot ID bears it out.
        let is_meant = |(nodes, reference): &(Vec<String>, String)| {
            reference.contains(|c: char| c.is_ascii_digit())
                && !reference.contains(' ')
                && (nodes.len() == 1 || claim == Claim::Rebooted)
                || operator::agrees(&format!(
                    "Record {reference:?} as {} that {}?",
                    claim.witness(),
                    claim.about(&nodes.join(", "))
                ))
        };
        let Some((nodes, reference)) =
            answer.inspect_err(|error| notice(&error.to_string())).ok().flatten().filter(is_meant)
        else {
            return Ok(None);
        };
        for node in &nodes {
            self.journal.write(JournalEntry::reference(claim, node, &reference))?;
            self.progress.references.insert((claim, node.clone()), reference.clone());
        }
        Ok(Some(nodes))
    }
}
