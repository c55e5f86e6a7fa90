//! Suspects that keep the API server from accepting the pod's removal.

use super::clues::DeadWebhook;
use super::{Case, Component, Strength, Suspect};
use crate::diagnosis::cause::{Cause, node_cause};
use crate::diagnosis::facts::PodWrite;

pub(super) fn grace_period(case: &Case) -> Option<Suspect> {
    let seconds = case.pod.grace_seconds.filter(|seconds| seconds.is_negative())?;
    Some(Suspect::new(
        Component::GracePeriod,
        Strength::State,
        format!("The grace period is {seconds} s. An old API server ignores every further delete of such a pod."),
        "Ask for an ordinary deletion again: a current API server reads the period as 1 s, and an older one needs an \
         upgrade first. Then correct terminationGracePeriodSeconds in the workload.",
    ))
}

pub(super) fn admission_webhook(case: &Case) -> Option<Suspect> {
    let writes = case.clues.dead_webhooks.iter().flat_map(|hook| hook.writes.iter().map(move |&write| (hook, write)));
    let refusals = writes.filter_map(|(hook, write)| {
        let strength = awaited(case, write)?;
        Some((if hook.certain { strength } else { Strength::Possible }, write, hook))
    });
    let (strength, write, hook) = refusals.rev().max_by_key(|(strength, ..)| *strength)?;
    let DeadWebhook { name, service, configuration, certain, .. } = hook;
    let what = match write {
        PodWrite::Update => "the removal of a finalizer",
        PodWrite::Status => "the status update that reports the pod's end",
        PodWrite::Delete => "the pod's final delete",
    };
    let refuses = if *certain { "refuses" } else { "may refuse" };
    let suspect = Suspect::new(
        Component::AdmissionWebhook,
        strength,
        format!(
            "Webhook {name} fails closed and its Service {service} has no ready endpoints, so it {refuses} {what}."
        ),
        format!("Bring Service {service} back, or exempt this pod from {name}. The write is then retried by itself."),
    );
    Some(suspect.look(&["get", configuration, "-o", "yaml"]))
}

/// `None` if the pod's removal needs no such write. `Possible` if it does, but something else has to happen first.
fn awaited(case: &Case, write: PodWrite) -> Option<Strength> {
    let pod = case.pod;
    let on_node = node_cause(pod, case.evidence);
    // With its status updates refused, a pod that has stopped still reads as running.
    let may_have_stopped = !matches!(on_node, Some(Cause::NodeUnreachable | Cause::ContainerKillFailed));
    let (needed, due) = match write {
        PodWrite::Update => (!pod.finalizers.is_empty(), on_node.is_none()),
        PodWrite::Status => (pod.node.is_some() && !pod.phase.is_terminal(), may_have_stopped),
        PodWrite::Delete => (
            pod.node_lock_holds() || pod.finalizers.is_empty(),
            may_have_stopped && !pod.containers.any_running || on_node == Some(Cause::NodeMissing),
        ),
    };
    needed.then_some(if due { Strength::State } else { Strength::Possible })
}
