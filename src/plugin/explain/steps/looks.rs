//! Where to look first. None of these steps changes anything that exists.

use super::Steps;
use crate::diagnosis::cause::{Cause, finalizer_cause, node_cause};
use crate::diagnosis::suspects::Component;
use crate::plugin::explain::Explanation;
use crate::procedure::provider::Instance;

/// Of several pods with one cause and one first suspect, this many get commands.
const SAMPLES: usize = 2;

impl Explanation {
    /// What `--probe` found that admission refuses.
    pub(super) fn refusal(&self) -> Option<&str> {
        let probes = self.finalizer_details.iter().filter_map(|finalizer| finalizer.probe.as_ref());
        { probes }.find(|probe| !probe.accepted).map(|probe| &*probe.message)
    }
}

/// Whether the cause's own step says only where to search, which a suspect says better.
fn is_a_guess_at_the_node(cause: Cause) -> bool {
    use Cause::*;
    matches!(
        cause,
        ContainerKillFailed | SandboxTeardownFailed | StartupPending | ContainersRunning | KubeletCleanupPending
    )
}

impl Steps<'_> {
    pub(super) fn looks(&mut self) {
        let mut sampled = Vec::new();
        for explanation in self.question.explained {
            let suspect = explanation.suspects.first().map(|suspect| suspect.id);
            let kind = (explanation.item.verdict.cause, suspect);
            if sampled.iter().filter(|other| **other == kind).count() < SAMPLES {
                sampled.push(kind);
                self.look(explanation);
            }
        }
    }

    fn look(&mut self, explanation: &Explanation) {
        let (pod, evidence) = (&*explanation.item.pod, &explanation.evidence);
        let on_the_node = explanation.suspects.iter().find(|suspect| suspect.is_on_the_node());
        for suspect in explanation.suspects.first().into_iter().chain(on_the_node) {
            let line =
                |words: &Vec<String>| self.kubectl(&pod.namespace, &Vec::from_iter(words.iter().map(|word| &**word)));
            let node = (suspect.look.is_empty() && suspect.is_on_the_node())
                .then(|| self.kubectl(&pod.namespace, &["describe", "node", explanation.item.node_name()]));
            self.add("look", &*suspect.advice, Vec::from_iter(suspect.look.iter().map(line).chain(node)));
        }
        let verdict = explanation.item.verdict;
        let waits_for_controller =
            finalizer_cause(pod, evidence).filter(|_| !verdict.may_be_running || explanation.refusal().is_some());
        for cause in [Some(verdict.cause), node_cause(pod, evidence), waits_for_controller].into_iter().flatten() {
            if !(is_a_guess_at_the_node(cause) && on_the_node.is_some()) {
                self.look_for(cause, explanation);
            }
        }
    }

    fn look_for(&mut self, cause: Cause, explanation: &Explanation) {
        let (pod, node) = (&explanation.item.pod, explanation.item.node_name());
        let kubectl = |arguments: &[&str]| self.kubectl(&pod.namespace, arguments);
        let is_virtual = explanation.suspects.iter().any(|suspect| suspect.id == Component::VirtualNode);
        let commands = match cause {
            Cause::NamespaceMissing => vec![kubectl(&["create", "namespace", &pod.namespace])],
            Cause::BadTimestamp | Cause::ApiCleanupPending => vec![kubectl(&["get", "--raw", "/readyz?verbose"])],
            Cause::JobMissing | Cause::GarbageCollectorPending | Cause::FinalizerPending => {
                return self.look_at_finalizers(cause, explanation);
            }
            // The rest speak of a machine.
            _ if is_virtual => return,
            Cause::NodeMissing | Cause::NodeUnreachable => {
                let instance = explanation.reboot_impact.as_ref().and_then(|impact| impact.instance.clone());
                let instance = instance.unwrap_or(Instance { node: node.into(), ..Instance::default() });
                Vec::from_iter(
                    self.question
                        .outside
                        .describe(self.question.session, &instance)
                        .map(|command| command.line(self.question.session, &pod.namespace)),
                )
            }
            _ => vec![
                kubectl(&["get", "events", "--field-selector", &format!("involvedObject.uid={}", pod.uid)]),
                kubectl(&["describe", "node", node]),
            ],
        };
        self.add("look", cause.next_step(), commands);
    }

    fn look_at_finalizers(&mut self, cause: Cause, explanation: &Explanation) {
        let pod = &explanation.item.pod;
        let probe = self.plugin(&pod.namespace, ["explain", &pod.name, "--probe"]);
        if explanation.refusal().is_some() {
            let hooks = Vec::from_iter(explanation.webhooks.iter().flatten().map(|hook| &*hook.name));
            let named = Vec::from_iter(
                hooks.iter().copied().filter(|name| explanation.refusal().is_some_and(|text| text.contains(name))),
            );
            let culprit = match if named.is_empty() { hooks } else { named }.join(" or ") {
                none if none.is_empty() => "the admission rule that refused it".into(),
                names => format!("webhook {names}"),
            };
            let text = format!(
                "The dry run was refused, so nobody can remove the finalizer. Repair {culprit} or exempt this pod from \
                 it, let the controller finish, and then probe again."
            );
            self.add("look", text, [probe]);
        } else if explanation.finalizer_details.iter().any(|finalizer| finalizer.probe.is_some()) {
            self.add(
                "look",
                "The dry run was accepted, so admission is not in the way. Check the finalizer's controller.",
                [],
            );
        } else {
            self.add("look", cause.next_step(), [probe]);
        }
    }
}
