//! The next steps for a pod, with commands to paste. For a pod that may be running, proof comes before anything
//! that removes it.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Explanation, Subject};
use crate::api::tie::Tie;
use crate::diagnosis::cause::{Cause, finalizer_cause, node_cause};
use crate::diagnosis::facts::NodeState;
use crate::diagnosis::item::Item;
use crate::diagnosis::route::{Route, route};
use crate::plugin::outside::{Outside, RetryPolicy, iris_arguments};
use crate::plugin::session::Session;
use crate::plugin::shell::join;

#[derive(Debug, Serialize)]
pub(super) struct Step {
    /// A stable name for scripts.
    pub id: &'static str,
    pub text: String,
    pub commands: Vec<String>,
}

struct Steps<'a> {
    session: &'a Session,
    subject: &'a Subject,
    explanation: &'a Explanation,
    outside: &'a Outside,
    steps: Vec<Step>,
}

pub(super) fn next(session: &Session, subject: &Subject, explanation: &Explanation, outside: &Outside) -> Vec<Step> {
    let mut steps = Steps { session, subject, explanation, outside, steps: Vec::new() };
    let Subject { pod, evidence, .. } = subject;
    if !explanation.stuck {
        steps.add(
            "wait",
            "Wait: the pod is not past the threshold yet. Do not force-delete it or remove a finalizer.",
            [],
        );
        return steps.steps;
    }
    steps.look();
    match (route(pod, evidence), &pod.node) {
        (Route::Elsewhere(_), _) => {
            steps.add("wait", "Do not reboot or force-delete. The kubelet finishes by itself once that is cleared.", [])
        }
        // Without a UID no command can be tied to this pod.
        _ if pod.uid.is_empty() => {
            steps.add("wait", "The pod has no UID here. Run explain on the cluster for the other steps.", [])
        }
        (Route::Node, Some(node)) => steps.node_procedure(node),
        _ => {
            steps.offer_recover();
            steps.remove("Nothing of this pod runs.");
        }
    }
    steps.steps
}

impl Steps<'_> {
    fn add(&mut self, id: &'static str, text: impl Into<String>, commands: impl IntoIterator<Item = String>) {
        self.steps.push(Step { id, text: text.into(), commands: commands.into_iter().collect() });
    }

    fn kubectl(&self, arguments: &[&str]) -> String {
        self.session.kubectl.line(&self.subject.pod.namespace, arguments)
    }

    /// With the flags of this run, so that it judges and acts alike.
    fn plugin(&self, arguments: &[&str]) -> String {
        let flags = [self.session.as_flags.clone(), self.outside.as_flags()].concat();
        let words: Vec<&str> = arguments.iter().copied().chain(flags.iter().map(String::as_str)).collect();
        self.session.kubectl.plugin(&self.subject.pod.namespace, &words)
    }

    fn tie(&self) -> Tie<'_> {
        let pod = &self.subject.pod;
        Tie { namespace: &pod.namespace, name: &pod.name, uid: &pod.uid, version: None }
    }

    /// The first step for each blocker. None of them removes anything.
    fn look(&mut self) {
        let Subject { pod, evidence, .. } = self.subject;
        let (on_node, first) = (node_cause(pod, evidence), self.explanation.item.verdict.cause);
        let waits_for_controller =
            finalizer_cause(pod, evidence).filter(|_| !self.explanation.item.verdict.may_be_running);
        let mut causes: Vec<Cause> = [Some(first), on_node, waits_for_controller].into_iter().flatten().collect();
        causes.dedup();
        for cause in causes {
            let node = pod.node.as_deref().unwrap_or_default();
            let commands = match cause {
                Cause::NamespaceMissing => vec![self.kubectl(&["create", "namespace", &pod.namespace])],
                Cause::NodeMissing | Cause::NodeUnreachable => vec![join(&self.outside.describe(node))],
                Cause::JobMissing | Cause::GarbageCollectorPending | Cause::FinalizerPending => {
                    let probed = self.explanation.finalizer_details.iter().any(|one| one.probe.is_some());
                    Vec::from_iter((!probed).then(|| self.plugin(&["explain", &pod.name, "--probe"])))
                }
                Cause::BadTimestamp | Cause::ApiCleanupPending => {
                    vec![self.kubectl(&["get", "--raw", "/readyz?verbose"])]
                }
                _ => vec![
                    self.kubectl(&["get", "events", "--field-selector", &format!("involvedObject.uid={}", pod.uid)]),
                    self.kubectl(&["describe", "node", node]),
                ],
            };
            self.add("look", cause.next_step(), commands);
        }
    }

    fn offer_recover(&mut self) {
        let pod = &self.subject.pod;
        let command = self.plugin(&["recover", &pod.name, "--uid", &pod.uid]);
        self.add(
            "recover",
            "If that does not clear it, this walks the steps below and asks before each change.",
            [command],
        );
    }

    fn node_procedure(&mut self, node: &str) {
        let Explanation { item, gang, reboot_impact, .. } = self.explanation;
        let (exists, may_be_running) = (!self.subject.evidence.node.is_missing(), item.verdict.may_be_running);
        let cordoned = reboot_impact.as_ref().and_then(|impact| impact.cordoned);
        self.offer_recover();

        let members = gang
            .iter()
            .filter(|member| member.verdict.may_be_running && member.verdict.node_state != Some(NodeState::Missing));
        let elsewhere: Vec<&Item> = members.filter(|member| member.node_name() != node).collect();
        let mut nodes: BTreeSet<&str> = elsewhere.iter().map(|member| member.node_name()).collect();
        nodes.extend((exists && cordoned != Some(true)).then_some(node));
        if !nodes.is_empty() {
            let commands: Vec<String> = nodes.iter().map(|name| self.kubectl(&["cordon", name])).collect();
            self.add("cordon", "Cordon, so that no retry lands beside a stuck pod.", commands);
        }
        self.quiesce();
        if self.subject.pod.node_lock_holds() {
            let command = self.session.kubectl.delete(self.tie(), false);
            self.add(
                "delete",
                "Ask for an ordinary deletion, and watch for a minute. If the pod goes, skip to the checks.",
                [command],
            );
        }
        if may_be_running {
            self.proof(node, exists);
        }
        self.remove(if may_be_running { "Only with that proof." } else { "Nothing of this pod runs." });
        if exists {
            let check = "Check that the pod is gone, no other pod runs its attempt, the GPUs are allocatable, the node and its \
                         DaemonSet pods are ready, and the provider's self-test passed.";
            let on_node = self.kubectl(&["get", "pods", "-A", "--field-selector", &format!("spec.nodeName={node}")]);
            self.add("verify", check, [self.kubectl(&["describe", "node", node]), on_node]);
        }
        if !elsewhere.is_empty() {
            let commands: Vec<String> =
                elsewhere.iter().map(|member| self.plugin(&["explain", &member.pod.name])).collect();
            self.add(
                "gang",
                "Recover the gang's pods on other nodes. Each node needs its own proof and checks.",
                commands,
            );
        }
        if !nodes.is_empty() {
            let text = "Uncordon a node only if you cordoned it, its stuck pods are gone and its checks passed. \
                        A machine that is off stays cordoned.";
            let commands: Vec<String> = nodes.iter().map(|name| self.kubectl(&["uncordon", name])).collect();
            self.add("uncordon", text, commands);
        }
    }

    fn quiesce(&mut self) {
        let Some(attempt) = self.explanation.iris.as_ref().and_then(|iris| iris.attempt.as_deref()) else { return };
        for (id, policy, text) in [
            ("inspect-job", None, "Look at the Iris job."),
            ("stop-job", Some(RetryPolicy::StopJob), "Either stop the whole job,"),
            ("preempt-attempt", Some(RetryPolicy::PreemptAttempt), "or mark only this attempt as preempted."),
        ] {
            let line = |older| self.outside.iris_line(&iris_arguments(policy, attempt, older));
            let both = if policy.is_none() { " In each pair, the second command is for an older Iris." } else { "" };
            self.add(id, format!("{text}{both}"), [line(false), line(true)]);
        }
    }

    fn proof(&mut self, node: &str, exists: bool) {
        let (pod, describe) = (&self.subject.pod, join(&self.outside.describe(node)));
        let off = "the provider's word, with a reference, that the machine is off or destroyed";
        if !exists {
            return self.add("proof", format!("Get proof: {off}. A deleted Node object is no proof."), [describe]);
        }
        let ready = self.subject.evidence.node_state() == NodeState::Ready;
        let when = if ready { "Reboot" } else { "Unless the machine is off, reboot" };
        let reboot = join(&self.outside.reboot(node, &format!("{}/{}", pod.namespace, pod.name)));
        self.add(
            "reboot",
            format!("{when} through the provider, once you accept what it would hit. If you cannot, stop here."),
            [reboot],
        );

        let changed = match self.explanation.reboot_impact.as_ref().and_then(|impact| impact.boot_id.as_deref()) {
            Some("") => String::new(),
            Some(boot_id) => format!(", and a boot ID other than {boot_id}"),
            None => ", and a boot ID other than before the reboot".into(),
        };
        let or_off = if ready { String::new() } else { format!(" Or, while the Node is not Ready, {off}.") };
        let text = format!(
            "Get proof: the provider's word that the reboot finished{changed}.{or_off} NotReady followed by Ready is no proof."
        );
        self.add(
            "proof",
            text,
            [describe, self.kubectl(&["get", "node", node, "-o", r#"jsonpath={.status.nodeInfo.bootID}{"\n"}"#])],
        );
    }

    fn remove(&mut self, condition: &str) {
        let (pod, kubectl) = (&self.subject.pod, &self.session.kubectl);
        if pod.node_lock_holds() || pod.finalizers.is_empty() {
            let text = format!("{condition} Force-delete this UID. That removes the API object and nothing else.");
            self.add("force-delete", text, [kubectl.delete(self.tie(), true)]);
        }
        // From the last to the first, so that each index still holds when its turn comes.
        let finalizers = self.explanation.finalizer_details.iter().enumerate().rev();
        let commands: Vec<String> =
            finalizers.map(|(index, one)| kubectl.remove_finalizer(self.tie(), index, &one.name)).collect();
        if !commands.is_empty() {
            let text = format!(
                "{condition} As a last resort, after its controller has had time, remove one finalizer at a time."
            );
            self.add("remove-finalizer", text, commands);
        }
    }
}
