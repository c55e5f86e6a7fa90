//! An explanation in words.

use std::collections::HashSet;

use super::Explanation;
use crate::diagnosis::item::Item;
use crate::plugin::document::Document;
use crate::report::finalizers::{Finalizer, MAX_DESCRIBED};
use crate::report::gang::HealthyMember;

impl Explanation {
    pub fn document(&self) -> Document {
        let mut document = self.diagnosis();
        self.advice.write(&mut document, false);
        document
    }

    pub(super) fn headline(&self) -> String {
        let state = match (self.stuck, self.item.overdue_seconds) {
            (true, Some(_)) => format!("is stuck, {} overdue", self.item.overdue_text()),
            (true, None) => "is stuck, with no valid deadline".into(),
            (false, _) => "is terminating, and not stuck yet".into(),
        };
        format!("Pod {}/{} {state}", self.item.pod.namespace, self.item.pod.name)
    }

    /// Everything but the next steps.
    pub fn diagnosis(&self) -> Document {
        let pod = self.item.fields();
        let mut document = Document::new(self.headline());
        document.section(
            "Verdict",
            [
                format!("Classification: {}", pod.classification),
                format!("Cause: {}. {}", pod.cause, pod.cause.meaning()),
                format!(
                    "May be running: {}, because {}.",
                    if pod.may_be_running { "YES" } else { "no" },
                    self.liveness
                ),
            ]
            .into_iter()
            .chain(self.on_the_node.line()),
        );
        document.section("The cluster says", &self.cluster_says);
        let suspects = self.suspects.iter().map(|one| format!("{}: {} Advice: {}", one.id, one.evidence, one.advice));
        document.numbered("Suspects", suspects);
        document.section("Other controllers", self.marks());
        document.section("Evidence", self.evidence());
        document.section("Report of the node's agent", self.on_the_node.details());
        document.section(
            "Blockers",
            self.blockers.iter().map(|blocker| {
                let cause = blocker.cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
                format!("{}{cause}: {}", blocker.kind.replace('_', " "), blocker.detail)
            }),
        );
        document.section("What it blocks", self.blocks.iter().map(ToString::to_string));
        document.section(
            "Events",
            self.events.iter().map(|event| {
                format!(
                    "{} {} (x{}): {}",
                    event.time.as_deref().unwrap_or("undated"),
                    event.reason,
                    event.count,
                    event.message
                )
            }),
        );
        let more = (self.finalizer_details.len() == MAX_DESCRIBED)
            .then(|| format!("Only the first {MAX_DESCRIBED} are shown."));
        document.section("Finalizers", self.finalizer_details.iter().map(finalizer).chain(more));
        document.section("Webhooks that match a write to this pod", self.webhook_lines());
        if let Some(task) = &self.task {
            let identity = match (&task.attempt, &task.job) {
                (Some(attempt), Some(job)) => vec![format!("Attempt: {attempt}"), format!("Job: {job}")],
                _ => vec![
                    format!("Task ID: {}", task.task_id),
                    format!("It lacks the usual form, so no {} command is offered.", task.scheduler),
                ],
            };
            let gang = uids(&self.gang);
            let in_gang = |other: &Item| gang.contains(&*other.pod.uid);
            let others = task.other_stuck_pods.iter().map(|other| {
                format!("Also stuck{}: {}", if in_gang(other) { ", in its gang" } else { "" }, sibling(other))
            });
            document.section(task.scheduler, identity.into_iter().chain(others));
        }
        let shown = self.task.as_ref().map(|task| uids(&task.other_stuck_pods)).unwrap_or_default();
        let others = self.gang.iter().filter(|member| !shown.contains(&*member.pod.uid));
        document.section("Other stuck pods of its gang", others.map(sibling));
        document.section("The rest of its gang", self.gang_lines());
        if let Some(impact) = &self.reboot_impact {
            document.section(&impact.title(), impact.lines());
        }
        document.section("Could not see", &self.unseen);
        document
    }

    pub(super) fn marks(&self) -> impl Iterator<Item = String> {
        let (node, marks) = (self.item.node_name(), self.other_controllers.iter());
        let quarantine = self.quarantine.as_ref().and_then(|one| one.on(node));
        marks.map(|mark| mark.on(node)).chain(quarantine).map(|words| words + ".")
    }

    fn evidence(&self) -> Vec<String> {
        let pod = self.item.fields();
        let context = self.context.as_ref().map(|name| format!(" in context {name}")).unwrap_or_default();
        let zone = if pod.zone.is_empty() { String::new() } else { format!(", in {}", pod.zone) };
        let mut lines = vec![
            format!("UID {}, as of {}{context}", pod.uid, self.observed_at),
            format!("Deadline: {} (grace period {} s)", pod.deletion_timestamp, pod.deletion_grace_period_seconds),
            if pod.node.is_empty() {
                "Node: none".into()
            } else {
                format!("Node: {}, {}{zone}", pod.node, pod.node_state)
            },
            format!("Phase: {}. GPUs: {}", pod.phase, pod.gpus),
        ];
        lines.extend(
            self.containers.iter().map(|container| format!("Container {}: {}", container.name, container.state)),
        );
        lines.extend(self.item.pod.owner.as_ref().map(|owner| format!("Owner: {} {}", owner.kind, owner.name)));
        if !pod.workload_kind.is_empty() {
            lines.push(format!("Workload: {} {}", pod.workload_kind, pod.workload_name));
        }
        lines.extend((!pod.queue.is_empty()).then(|| format!("Queue: {}", pod.queue)));
        lines.extend((pod.unresolved_claims > 0).then(|| {
            format!("Device claims that could not be read, and may hold more GPUs: {}", pod.unresolved_claims)
        }));
        lines
    }

    fn gang_lines(&self) -> Vec<String> {
        let total = (!self.gang_healthy.is_empty()).then(|| {
            format!(
                "Healthy members: {}. GPUs that idle while they wait: {}.",
                self.gang_healthy.len(),
                self.gang_idle_gpus
            )
        });
        let unread =
            (!self.gang_complete).then(|| "Not all of its gang or job could be read, so there may be more.".into());
        total.into_iter().chain(unread).chain(self.gang_healthy.iter().map(member)).collect()
    }

    fn webhook_lines(&self) -> Vec<String> {
        let Some(webhooks) = &self.webhooks else { return Vec::new() };
        let mut lines: Vec<String> = webhooks.iter().map(ToString::to_string).collect();
        let probes = self.finalizer_details.iter().filter_map(|finalizer| finalizer.probe.as_ref());
        if { probes }.any(|probe| probe.message.contains("pod updates may not")) {
            let suspects: Vec<&str> = webhooks.iter().filter(|hook| hook.mutating).map(|hook| &*hook.name).collect();
            lines.push(format!(
                "The dry run was refused because a mutating webhook changes the pod on update. Suspect: {}. \
                 Exempt this pod from it, let the controller finish, then restore it.",
                suspects.join(", ")
            ));
        }
        if lines.is_empty() && !self.finalizer_details.is_empty() {
            lines.push("None among those that could be read.".into());
        }
        lines
    }
}

fn uids(items: &[Item]) -> HashSet<&str> {
    items.iter().map(|item| &*item.pod.uid).collect()
}

fn finalizer(finalizer: &Finalizer) -> String {
    let controller =
        finalizer.controller.map_or("its controller is not a well-known one".into(), |name| format!("owned by {name}"));
    let probe = finalizer
        .probe
        .as_ref()
        .map(|probe| format!(". Dry run{}: {}", if probe.accepted { "" } else { " REFUSED" }, probe.message));
    format!("{}: {controller}{}", finalizer.name, probe.unwrap_or_default())
}

fn member(member: &HealthyMember) -> String {
    let HealthyMember { pod, node, phase, gpus, claims, .. } = member;
    let node = if node.is_empty() { "no node" } else { node };
    let terminating = if member.terminating { " and terminating" } else { "" };
    let claims = if *claims > 0 { " and device claims" } else { "" };
    format!("{pod} on {node}, {phase}{terminating}, {gpus} GPUs{claims}")
}

fn sibling(item: &Item) -> String {
    let pod = item.fields();
    let attempt = item.pod.task.as_ref().map(|task| format!(", attempt {}", task.id)).unwrap_or_default();
    format!("{} on {}, {}{attempt}", pod.pod, if pod.node.is_empty() { "no node" } else { pod.node }, pod.cause)
}
