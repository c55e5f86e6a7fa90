//! The loop: read the state, ask the plan, get consent, read the state again, and only then act.

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::execute::{Executor, Failure, as_kubectl};
use super::journal::{Entry, Event, Journal};
use super::operator::{Consent, Operator};
use super::scope::Scope;
use super::{RecoverFlags, observe, outline};
use crate::api::client::Api;
use crate::diagnosis::workload::iris;
use crate::plugin::explain::Explanation;
use crate::plugin::output::{self, notice};
use crate::plugin::outside::{Outside, RetryPolicy, iris_arguments};
use crate::plugin::session::Session;
use crate::plugin::shell::join;
use crate::procedure::action::{Action, Step, Wait};
use crate::procedure::plan;
use crate::procedure::world::{LivePod, Progress, World};
use crate::survey::{finalizers, webhooks};

/// How long a kubelet or a controller gets before the next step is offered, unless `--timeout` is shorter.
const GRACE: Duration = Duration::from_mins(1);
const MAX_CONFLICTS: u32 = 10;

pub(super) struct Driver<'a> {
    pub session: &'a Session,
    pub api: &'a Api,
    pub scope: Scope,
    pub progress: Progress,
    pub flags: &'a RecoverFlags,
    pub outside: Outside,
    pub operator: Operator<'a>,
    pub journal: Journal,
}

/// The operator's consent to one change, exactly as it was worded.
struct Approval {
    step: Step,
    change: String,
    consent: Consent,
    policy: Option<RetryPolicy>,
    command: Option<Vec<String>>,
}

impl Driver<'_> {
    /// `explanations` are what the operator was shown. The journal keeps them as the state before any change.
    pub async fn run(mut self, explanations: &[Explanation]) -> anyhow::Result<ExitCode> {
        let outcome = self.walk(explanations).await;
        let last = match &outcome {
            Ok(world) => {
                Entry { evidence: Some(self.evidence(world)), ..Entry::new(Event::Finished, outline::outcome(world)) }
            }
            Err(error) => Entry::new(Event::Stopped, format!("{error:#}")),
        };
        let recorded = self.journal.write(last);
        output::print(&outline::summary(&self.scope, &self.journal))?;
        outcome.context("stopped (running this again resumes)").and(recorded).map(|()| ExitCode::SUCCESS)
    }

    async fn observe(&self) -> anyhow::Result<World> {
        observe::world(self.session, self.api, &self.scope, &self.flags.operator).await
    }

    async fn walk(&mut self, explanations: &[Explanation]) -> anyhow::Result<World> {
        let evidence = Some(json!({"pods": self.scope.pods, "explanations": explanations}));
        self.journal.write(Entry {
            evidence,
            ..Entry::new(Event::Started, if self.scope.resumed { "Resumed" } else { "Started" })
        })?;
        let given = self
            .progress
            .rebooted
            .iter()
            .map(|word| (word, "rebooted"))
            .chain(self.progress.off.iter().map(|word| (word, "is off")));
        for ((node, reference), claim) in given {
            self.journal.write(word(node, claim, reference))?;
        }

        let (mut approval, mut waits, mut conflicts) = (None::<Approval>, HashMap::new(), 0);
        loop {
            let world = self.observe().await?;
            let action = plan::next(&world, &self.progress);
            if let Some((step, change)) = action.approval()
                && approval.as_ref().is_none_or(|given| given.change != change)
            {
                // The answer can take any time, so the state is read again before it is used.
                approval = Some(self.seek_approval(&action, step, change)?);
                continue;
            }
            match &action {
                Action::Finish => return Ok(world),
                Action::Stop(reason) => bail!("{reason}"),
                Action::Wait(wait, what) => self.wait(wait, what, &mut waits).await,
                Action::Probe(pod) => self.probe(pod).await?,
                Action::AskIfOff { node } => self.ask_if_off(node)?,
                Action::AskForRebootReference { node } => self.ask_for_reboot_reference(node)?,
                _ => {
                    let given = approval.as_ref().filter(|_| action.approval().is_some());
                    if !self.change(&action, given).await? {
                        conflicts += 1;
                        ensure!(
                            conflicts < MAX_CONFLICTS,
                            "the objects keep changing; is someone else recovering them?"
                        );
                        continue;
                    }
                    (approval, conflicts) = (None, 0);
                }
            }
            self.progress.record(&action);
        }
    }

    fn seek_approval(&self, action: &Action, step: Step, change: String) -> anyhow::Result<Approval> {
        let in_advance = self.operator.given_in_advance(step);
        let (policy, command) = match action {
            _ if in_advance == Some(Consent::ByHand) => (None, None),
            // Another namespace may belong to another Iris cluster, where the same name is another job.
            Action::Quiesce { namespace, .. } if *namespace != self.scope.named.namespace => {
                self.operator.confirm_by_hand(step, &change, "its namespace may belong to another Iris cluster")?;
                return Ok(Approval { step, change, consent: Consent::ByHand, policy: None, command: None });
            }
            Action::Quiesce { attempt, .. } => {
                let policy = self.operator.retry_policy(attempt)?;
                let command = self.outside.iris(&iris_arguments(Some(policy), attempt, self.flags.older_iris));
                let hint =
                    "step quiesce needs the Iris cluster: pass --iris-config or --iris-cluster, or --by-hand quiesce";
                (Some(policy), Some(command.context(hint)?))
            }
            Action::Reboot { node, .. } => {
                (None, Some(self.outside.reboot(&node.name, &self.scope.target.to_string())))
            }
            _ => (None, None),
        };
        let ask = || self.operator.consent(step, &change, command.as_deref().map(join).as_deref());
        let consent = in_advance.map_or_else(ask, Ok)?;
        Ok(Approval { step, change, consent, policy, command: command.filter(|_| consent == Consent::Run) })
    }

    /// Returns false if the object had changed, and nothing was done.
    async fn change(&mut self, action: &Action, approval: Option<&Approval>) -> anyhow::Result<bool> {
        let command = approval.and_then(|approval| approval.command.as_deref());
        let text = match (approval, action) {
            (Some(Approval { change, consent: Consent::ByHand, .. }), _) => format!("{change} (by hand)"),
            (Some(Approval { change, policy: Some(RetryPolicy::StopJob), .. }), _) => {
                format!("{change}, by stopping its whole job")
            }
            (Some(approval), _) => approval.change.clone(),
            (None, Action::SaveNote { node, note: None }) => format!("Remove the note from {}", node.name),
            (None, _) => "Update the note on the node".into(),
        };
        let intent = Entry {
            step: approval.map(|approval| approval.step.to_string()),
            command: command
                .map(join)
                .or_else(|| as_kubectl(action, &self.session.kubectl, &self.scope.target.namespace)),
            ..Entry::new(Event::Intent, text)
        };
        self.journal.write(intent.clone())?;
        intent.step.iter().for_each(|step| notice(&format!("{step}: {}", intent.text)));

        let outcome = Executor { api: self.api, timeout: self.flags.timeout }.apply(action, command).await;
        let (event, text) = match &outcome {
            Ok(()) => (Event::Done, intent.text.clone()),
            Err(Failure::Outdated) => (Event::Failed, "The object had changed, so nothing was done".into()),
            Err(Failure::Fatal(error)) => (Event::Failed, format!("{error:#}")),
        };
        self.journal.write(Entry { event, text, ..intent })?;
        if let (Ok(()), Action::Quiesce { attempt, namespace }, Some(RetryPolicy::StopJob)) =
            (&outcome, action, approval.and_then(|a| a.policy))
        {
            let pods = self.scope.pods.iter().filter(|pod| pod.namespace == *namespace);
            let attempts = pods.filter_map(|pod| pod.attempt.clone());
            self.progress.quiesced.extend(attempts.filter(|other| iris::job(other) == iris::job(attempt)));
        }
        match outcome {
            Err(Failure::Fatal(error)) => Err(error),
            other => Ok(other.is_ok()),
        }
    }

    async fn wait(&mut self, wait: &Wait, what: &str, waits: &mut HashMap<Wait, (Instant, String)>) {
        let limit = if matches!(wait, Wait::Deletion | Wait::Controllers) {
            self.flags.timeout.min(GRACE)
        } else {
            self.flags.timeout
        };
        let (since, announced) = waits.entry(wait.clone()).or_insert((Instant::now(), String::new()));
        if announced != what {
            what.clone_into(announced);
            notice(&format!("Waiting up to {} for {what}.", humantime::format_duration(limit)));
            match wait {
                Wait::Namespace(name) => {
                    notice(&format!("    {}", self.session.kubectl.line(name, &["create", "namespace", name])))
                }
                Wait::Boot(node) => notice(&format!(
                    "If the provider has no such request, reboot by hand: {}",
                    join(&self.outside.reboot(node, &self.scope.target.to_string()))
                )),
                _ => {}
            }
        }
        match limit.checked_sub(since.elapsed()) {
            Some(left) => {
                tokio::time::sleep(
                    (since.elapsed() / 10).clamp(Duration::from_millis(500), Duration::from_secs(10)).min(left),
                )
                .await
            }
            None => _ = self.progress.expired.insert(wait.clone()),
        }
    }

    async fn probe(&self, pod: &LivePod) -> anyhow::Result<()> {
        let object = observe::read_exactly(self.api, &pod.id).await?;
        let Some(object) = object.filter(|object| !object.metadata.finalizers.is_empty()) else { return Ok(()) };
        let probe = finalizers::probe(self.api, &object, 0).await.map_err(|what| anyhow!("cannot make {what}"))?;
        // If the controller got there first, the refusal was about that.
        if probe.accepted || observe::read_exactly(self.api, &pod.id).await?.is_none_or(|now| now != object) {
            return Ok(());
        }
        let hooks = webhooks::matching(&self.session.reader, &object).await.unwrap_or_default();
        let suspects = hooks.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        let advice = format!(
            ". Webhooks that match: {suspects}. Exempt this pod, let its controller finish, then restore the webhook"
        );
        bail!(
            "removing a finalizer from {} would be refused: {}{}",
            pod.id,
            probe.message,
            if hooks.is_empty() { "" } else { &advice }
        )
    }

    fn ask_if_off(&mut self, node: &str) -> anyhow::Result<()> {
        notice(&format!("{node} is not Ready. To ask the provider about it: {}", join(&self.outside.describe(node))));
        let question = "If the provider says that it is off or destroyed, enter their reference (or nothing):";
        let Some(reference) = self.operator.reference(question, node, "is off") else { return Ok(()) };
        self.journal.write(word(node, "is off", &reference))?;
        self.progress.off.insert(node.into(), reference);
        Ok(())
    }

    fn ask_for_reboot_reference(&mut self, node: &str) -> anyhow::Result<()> {
        notice(&format!("To ask the provider about {node}: {}", join(&self.outside.describe(node))));
        let question = "Once the provider says that the reboot has finished, enter their reference:";
        let reference = self.operator.reference(question, node, "rebooted");
        let reference = reference
            .with_context(|| format!("proof also needs the provider's word: pass --rebooted {node}=REFERENCE"))?;
        self.journal.write(word(node, "rebooted", &reference))?;
        self.progress.rebooted.insert(node.into(), reference);
        Ok(())
    }

    fn evidence(&self, world: &World) -> Value {
        let nodes = world.nodes().map(|node| {
            json!({"node": node.name, "ready": node.ready, "boot_id": node.boot_id, "cordoned": node.cordoned, "allocatable_gpus": node.allocatable_gpus})
        });
        json!({"gone": self.scope.pods, "nodes": nodes.collect::<Vec<_>>()})
    }
}

fn word(node: &str, claim: &str, reference: &str) -> Entry {
    let text = format!("The provider's word that {node} {claim}: {reference}");
    Entry { evidence: Some(json!({"node": node, "reference": reference})), ..Entry::new(Event::Reference, text) }
}
