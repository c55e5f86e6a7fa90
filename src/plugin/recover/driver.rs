//! The loop: read the state, ask the procedure, get consent, read the state again, and only then act.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use serde_json::json;
use tokio::task::JoinSet;

use super::changes::Ended;
use super::commands::Commands;
use super::events::Events;
use super::incident::Findings;
use super::journal::{EntryKind, Journal, JournalEntry};
use super::waiting::Waits;
use super::{RecoverFlags, departures, summary, way_on};
use crate::api::client::Api;
use crate::plugin::explain::Explanation;
use crate::plugin::output::{self, notice};
use crate::plugin::session::Session;
use crate::procedure::action::{Action, Stage, Step, Topic};
use crate::procedure::agenda::{self, Move};
use crate::procedure::forecast;
use crate::procedure::progress::Progress;
use crate::procedure::proof::Claim;
use crate::procedure::scope::Role;
use crate::procedure::world::{LivePod, World};
use crate::report::recovery::observer::Observer;

pub(super) struct Driver<'a> {
    pub session: &'a Session,
    pub api: &'a Api,
    pub flags: &'a RecoverFlags,
    pub observer: Observer,
    pub progress: Progress,
    pub commands: Commands<'a>,
    pub journal: Journal,
    /// The outside commands that the operator has said, at the terminal, to have run.
    pub by_hand: HashSet<(Step, Topic)>,
    pub left_out: Vec<String>,
    pub conflicts: HashMap<Topic, u32>,
    /// The providers' commands and the operator's checks.
    pub running: JoinSet<Ended>,
    pub events: Events,
    pub findings: Findings,
    pub waiting: Waits,
    /// The command that runs this again.
    pub again: String,
    /// Why selected pods were left out.
    pub unfinished: Vec<String>,
}

/// Why the procedure stopped, with what could not be seen.
pub(super) fn unread(observer: &Observer, reason: &str) -> anyhow::Error {
    let unseen = [&[reason.to_owned()], &observer.seen.unseen[..]].concat().join(": ");
    anyhow!("{unseen}. Make that readable, and run this again")
}

/// The state in the current snapshot, with how each pod that is gone has left.
pub(super) async fn observe(
    session: &Session,
    api: &Api,
    observer: &mut Observer,
    thorough: bool,
) -> anyhow::Result<World> {
    let world = session.observe(observer, thorough).await?;
    if departures::look_up(api, &world, &mut observer.seen).await {
        return session.observe(observer, thorough).await;
    }
    Ok(world)
}

impl Driver<'_> {
    /// `explanations` are what the operator was shown. The journal keeps them as the state before any change.
    pub async fn run(mut self, first: World, explanations: &[Explanation]) -> anyhow::Result<ExitCode> {
        let pods = Vec::from_iter(first.scope.members().into_iter().map(|member| &member.id));
        let machines: HashMap<_, _> =
            self.progress.machines.iter().filter(|(uid, _)| first.scope.covers(uid)).collect();
        let evidence = json!({"pods": pods, "machines": machines, "seen": self.observer.seen.sightings(), "explanations": explanations});
        let began = if first.scope.resumed.is_empty() { "Started" } else { "Resumed" };
        self.journal
            .write(JournalEntry { evidence: Some(evidence), ..JournalEntry::new(EntryKind::Started, began) })?;
        for ((claim, node), reference) in &self.progress.references {
            self.journal.write(JournalEntry::reference(*claim, node, reference))?;
        }
        self.note_news(&first)?;

        let mut outcome = self.walk(&first).await.and_then(|world| self.verdict(&world).map(|()| world));
        // A reboot that is cut off half-way is worse than one that is waited for.
        while let Some(ended) = self.running.join_next().await {
            outcome = self.settle(ended?).await.and(outcome);
        }
        self.events.send(self.api, &first).await;
        let recorded = self.journal.write(match &outcome {
            Ok(world) => summary::finished(world, &self.left_out),
            Err(error) => JournalEntry {
                evidence: Some(json!({"seen": self.observer.seen.sightings()})),
                ..JournalEntry::new(EntryKind::Stopped, format!("{error:#}"))
            },
        });
        output::print(&summary::text(&first.scope, &self.journal, &self.findings, self.flags.full))?;
        if outcome.is_err() {
            way_on::show(&self.again, self.progress.halted.values().chain(&self.unfinished));
        }
        outcome.context("stopped (running this again resumes)").and(recorded).map(|()| ExitCode::SUCCESS)
    }

    async fn walk(&mut self, first: &World) -> anyhow::Result<World> {
        let mut thorough = false;
        loop {
            while let Some(ended) = self.running.try_join_next() {
                self.settle(ended?).await?;
            }
            self.events.send(self.api, first).await;
            self.session.source.refresh();
            let world = observe(self.session, self.api, &mut self.observer, thorough).await?;
            self.progress.note_machines(&world);
            self.note_news(&world)?;
            let next = agenda::next(&world, &self.progress);
            let is_final = matches!(&next, Move::Take(all) if all[0].stage().is_final());
            thorough = is_final && !thorough;
            if thorough {
                continue;
            }
            self.show_progress(&world);
            match next {
                Move::Finish => return Ok(world),
                Move::Stop(reason) => return Err(unread(&self.observer, &reason)),
                Move::Wait(waits) => self.wait(&waits, &world).await?,
                Move::Ask(step, actions) => self.seek_approval(step, &actions).await?,
                Move::Take(actions) => self.take(actions, &world).await?,
            }
        }
    }

    /// What has happened by itself goes into the journal when it is first seen.
    fn note_news(&mut self, world: &World) -> anyhow::Result<()> {
        for text in self.findings.update(world) {
            if self.journal.entries.iter().all(|entry| entry.text != text) {
                self.journal.write(JournalEntry::new(EntryKind::Observed, text))?;
            }
        }
        Ok(())
    }

    async fn take(&mut self, actions: Vec<Action>, world: &World) -> anyhow::Result<()> {
        match actions[0].stage() {
            Stage::Halt => actions.iter().for_each(|action| self.progress.record(action)),
            Stage::AskIfOff => self.ask_for_reference(Claim::Off, &actions, world).await?,
            Stage::AskForProof(claim) => self.ask_for_reference(claim, &actions, world).await?,
            Stage::Probe => self.probe(actions).await,
            Stage::Quiesce => self.quiesce(actions).await?,
            Stage::Reboot => self.reboot(actions).await?,
            Stage::Verify => self.verify(actions)?,
            _ => self.write(actions).await?,
        }
        Ok(())
    }

    /// A run has failed if a part of it was halted, or if a pod that was selected is still there.
    fn verdict(&mut self, world: &World) -> anyhow::Result<()> {
        let left = forecast::left_out(world, &[]).into_iter().filter(|(pod, _)| {
            pod.role == Role::Selected && world.needs_proof(pod) && !self.progress.has_halted_pod(pod)
        });
        let way_on = |(pod, reason): (&LivePod, _)| {
            let inspected =
                format!("if you find nothing of it on the node, pass --inspected {}=REFERENCE", pod.id.node);
            format!("{reason} If that fails, pass --escalate; or, {inspected}")
        };
        self.unfinished = left.map(way_on).collect();
        let halted = self
            .progress
            .halted
            .iter()
            .filter(|(topic, _)| topic.node().is_none_or(|node| !self.left_out.iter().any(|name| name == node)));
        let reasons = BTreeSet::from_iter(halted.map(|(_, reason)| reason.clone()).chain(self.unfinished.clone()));
        match Vec::from_iter(&reasons)[..] {
            [] if let Some(pod) = world.pods.iter().find(|pod| world.calls_for_node_steps(pod)) => {
                bail!("{} is still there", pod.id)
            }
            [] => Ok(()),
            [only] => bail!("{only}"),
            [first, ..] => {
                reasons.iter().for_each(|reason| notice(&format!("Not finished: {reason}")));
                bail!("{first}; and {} more, listed above", reasons.len() - 1)
            }
        }
    }
}
