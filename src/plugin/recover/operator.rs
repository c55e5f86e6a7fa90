//! The operator's answers: from flags, or else from the terminal. Without either, the answer is to stop.

use std::io::IsTerminal;

use anyhow::{bail, ensure};

use super::{RecoverFlags, references};
use crate::plugin::output::notice;
use crate::plugin::outside::RetryPolicy;
use crate::procedure::action::Step;
use crate::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Consent {
    Run,
    /// The operator runs the outside command.
    ByHand,
}

pub(super) struct Operator<'a> {
    flags: &'a RecoverFlags,
    present: bool,
}

impl<'a> Operator<'a> {
    pub fn new(flags: &'a RecoverFlags) -> Self {
        Self { flags, present: std::io::stdin().is_terminal() && std::io::stderr().is_terminal() }
    }

    /// `None` without a terminal, or for an empty answer.
    pub fn ask(&self, question: &str) -> Option<String> {
        self.present.then(|| eprint!("{} ", printable(question)))?;
        let answer = std::io::stdin().lines().next()?.ok()?;
        Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty())
    }

    /// A "no" or a "wait" typed at this prompt must not become the provider's word, so it is read back.
    pub fn reference(&self, question: &str, node: &str, claim: &str) -> Option<String> {
        let reference = references::parse(&self.ask(question)?).and_then(|reference| {
            if reference.eq_ignore_ascii_case(node) { Err(references::NOT_A_NODE) } else { Ok(reference) }
        });
        let reference = reference.inspect_err(|reason| notice(reason)).ok()?;
        self.agrees(&format!("Record {reference:?} as the provider's word that {node} {claim}?")).then_some(reference)
    }

    fn agrees(&self, question: &str) -> bool {
        self.ask(&format!("{question} [y/N]")).is_some_and(|answer| is_yes(&answer))
    }

    pub fn given_in_advance(&self, step: Step) -> Option<Consent> {
        let by_hand = self.flags.by_hand.contains(&step).then_some(Consent::ByHand);
        by_hand.or(self.flags.approve.contains(&step).then_some(Consent::Run))
    }

    pub fn consent(&self, step: Step, change: &str, command: Option<&str>) -> anyhow::Result<Consent> {
        ensure!(
            self.present,
            "step {step} is not approved: pass --approve {step}, or run in a terminal. It would: {change}"
        );
        notice(&format!("[{step}] {change}."));
        let Some(command) = command else {
            ensure!(self.agrees("Go ahead?"), "step {step} was declined");
            return Ok(Consent::Run);
        };
        notice(&format!("    {command}"));
        match self.ask("Run this (y), do it by hand (h), or stop (N)?") {
            Some(answer) if is_yes(&answer) => Ok(Consent::Run),
            Some(answer) if answer.eq_ignore_ascii_case("h") && self.agrees("Have you done it?") => Ok(Consent::ByHand),
            _ => bail!("step {step} was declined"),
        }
    }

    /// For a step that only the operator can do, because of `reason`.
    pub fn confirm_by_hand(&self, step: Step, change: &str, reason: &str) -> anyhow::Result<()> {
        let task = format!("{change}. Do that by hand, since {reason}");
        ensure!(self.present, "step {step}: {task}, and pass --by-hand {step}");
        notice(&format!("[{step}] {task}."));
        ensure!(self.agrees("Have you done it?"), "step {step} was declined");
        Ok(())
    }

    pub fn retry_policy(&self, attempt: &str) -> anyhow::Result<RetryPolicy> {
        let question =
            format!("For {attempt}: stop the whole job (s), or preempt this attempt so that Iris retries it (p)?");
        self.flags.retry_policy.map(Ok).unwrap_or_else(|| match self.ask(&question).map(|answer| answer.to_lowercase()).as_deref() {
            Some("s") => Ok(RetryPolicy::StopJob),
            Some("p") => Ok(RetryPolicy::PreemptAttempt),
            _ => bail!("step quiesce needs a choice for {attempt}: pass --approve quiesce with --retry-policy stop-job or preempt-attempt"),
        })
    }
}

fn is_yes(answer: &str) -> bool {
    ["y", "yes"].contains(&&*answer.to_lowercase())
}
