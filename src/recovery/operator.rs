//! The operator's answers: from flags, or else from the terminal. Without either, the answer is to stop.

use std::io::IsTerminal;

use anyhow::{bail, ensure};

use super::RecoverFlags;
use super::action::Step;
use super::scope::Scope;
use super::world::Progress;
use crate::report::output::notice;
use crate::report::outside::RetryPolicy;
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
    pub fn reference(&self, question: &str, claim: &str) -> Option<String> {
        let reference = super::reference(&self.ask(question)?).inspect_err(|reason| notice(reason)).ok()?;
        self.agrees(&format!("Record {reference:?} as the provider's word that {claim}?")).then_some(reference)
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

/// A reference speaks for one node: the one that it names, or else the named pod's.
pub(super) fn words_from_flags(flags: &RecoverFlags, scope: &Scope) -> anyhow::Result<Progress> {
    let (mut progress, nodes) = (Progress::default(), scope.nodes());
    for (given, words) in [(&flags.rebooted, &mut progress.rebooted), (&flags.machine_off, &mut progress.off)] {
        for text in given {
            // A mistyped node must not turn the word for one machine into the word for another.
            let named = text.split_once('=').filter(|(node, _)| crate::cluster::resource::is_object_name(node.trim()));
            let (node, reference) =
                named.map_or((&*scope.named.node, &**text), |(node, reference)| (node.trim(), reference.trim()));
            ensure!(nodes.contains(node), "{text:?} is a reference for {node:?}, but this recovery covers {nodes:?}");
            words.insert(node.into(), reference.into());
        }
    }
    Ok(progress)
}
