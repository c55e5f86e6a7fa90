//! A stuck pod with its verdict: the row behind the metrics, the JSON, the page and the terminal.

use std::cmp::Ordering;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::cause::Cause;
use super::classification::Classification;
use super::controllers::Mark;
use super::facts::{Evidence, Node, Pod};
use super::workload::iris;
use super::workload::task::Task;
use super::{Verdict, diagnose};
use crate::text::span;

#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub pod: Arc<Pod>,
    pub verdict: Verdict,
    /// `None` for an invalid timestamp.
    pub overdue_seconds: Option<i64>,
    pub node: Option<Arc<Node>>,
    /// As resources and through claims.
    pub gpus: u32,
    pub unresolved_claims: u32,
    /// Roughly, in a scrape. Worked out here, as a later pass over thousands of pods would mostly wait for memory.
    pub label_bytes: usize,
}

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Debug, Serialize)]
pub(crate) struct Fields<'a> {
    pub namespace: &'a str,
    pub pod: &'a str,
    pub uid: &'a str,
    pub node: &'a str,
    pub classification: Classification,
    pub cause: Cause,
    pub may_be_running: bool,
    pub overdue_seconds: Option<i64>,
    pub deletion_timestamp: String,
    pub deletion_grace_period_seconds: i64,
    pub gpus: u32,
    pub unresolved_claims: u32,
    pub iris_task_id: &'a str,
    pub iris_job: &'a str,
    pub phase: &'static str,
    pub finalizers: &'a [String],
    pub owner_kind: &'a str,
    pub owner_name: &'a str,
    pub workload_kind: &'a str,
    pub workload_name: &'a str,
    pub queue: &'a str,
    pub priority_class: &'a str,
    pub zone: &'a str,
    pub node_state: &'static str,
}

impl Fields<'_> {
    /// Such as `JobSet/llama`, or empty.
    pub fn workload(&self) -> String {
        match self.workload_name {
            "" => String::new(),
            name => format!("{}/{}", self.workload_kind, name.trim_start_matches('/')),
        }
    }
}

impl Item {
    pub fn new(pod: Arc<Pod>, evidence: &Evidence, now: Timestamp) -> Self {
        Self {
            verdict: diagnose(&pod, evidence),
            overdue_seconds: pod.deadline.overdue(now).map(|overdue| overdue.as_secs()),
            node: evidence.node.found().cloned(),
            gpus: evidence.gpus(&pod),
            unresolved_claims: evidence.unresolved_claims,
            label_bytes: label_bytes(&pod),
            pod,
        }
    }

    pub fn node_name(&self) -> &str {
        self.pod.node.as_deref().unwrap_or_default()
    }

    /// Of the other controllers that are at work on its node.
    pub fn marks(&self) -> &[Mark] {
        self.node.as_ref().map_or(&[], |node| &node.marks)
    }

    /// The pods that page. The scheduler counts the GPUs of a `node_cleanup` pod though its containers have ended.
    pub fn may_hold_gpus(&self) -> bool {
        (self.gpus > 0 || self.unresolved_claims > 0)
            && (self.verdict.may_be_running || self.verdict.classification == Classification::NodeCleanup)
    }

    pub fn gpus_held(&self) -> u64 {
        if self.may_hold_gpus() { self.gpus.into() } else { 0 }
    }

    /// Held since the deadline.
    pub fn gpu_seconds(&self) -> u64 {
        self.gpus_held().saturating_mul(self.overdue_seconds.unwrap_or(0).max(0).unsigned_abs())
    }

    pub fn iris_task_id(&self) -> &str {
        iris::own(self.pod.task.as_ref()).map_or("", |task| &task.id)
    }

    pub fn most_overdue_first(&self, other: &Self) -> Ordering {
        fn key(pod: &Pod) -> impl Ord {
            (pod.deadline.sort_key(), &pod.namespace, &pod.name, &pod.uid)
        }
        key(&self.pod).cmp(&key(&other.pod))
    }

    pub fn fields(&self) -> Fields<'_> {
        let pod = &*self.pod;
        Fields {
            namespace: &pod.namespace,
            pod: &pod.name,
            uid: &pod.uid,
            node: self.node_name(),
            classification: self.verdict.classification,
            cause: self.verdict.cause,
            may_be_running: self.verdict.may_be_running,
            overdue_seconds: self.overdue_seconds,
            deletion_timestamp: pod.deadline.to_string(),
            deletion_grace_period_seconds: pod.grace_seconds.unwrap_or(0),
            gpus: self.gpus,
            unresolved_claims: self.unresolved_claims,
            iris_task_id: self.iris_task_id(),
            iris_job: iris::own(pod.task.as_ref()).and_then(Task::job).unwrap_or_default(),
            phase: pod.phase.into(),
            finalizers: pod.finalizers.names(),
            owner_kind: pod.owner.as_ref().map_or("", |owner| &owner.kind),
            owner_name: pod.owner.as_ref().map_or("", |owner| &owner.name),
            workload_kind: &pod.workload.kind,
            workload_name: &pod.workload.name,
            queue: &pod.workload.queue,
            priority_class: &pod.priority_class,
            zone: self.node.as_ref().map_or("", |node| &node.zone),
            node_state: self.verdict.node_state.map_or("", Into::into),
        }
    }

    pub fn overdue_text(&self) -> String {
        overdue_text(self.overdue_seconds)
    }
}

fn label_bytes(pod: &Pod) -> usize {
    let task_id = pod.task.as_ref().map_or("", |task| &task.id);
    let on_every_series = [&*pod.namespace, &pod.name, &pod.uid, pod.node.as_deref().unwrap_or_default(), task_id];
    let owner = pod.owner.as_ref().map_or(0, |owner| owner.kind.len() + owner.name.len());
    let finalizers = pod.finalizers.names().iter().map(String::len).sum::<usize>();
    let once = finalizers + owner + pod.workload.name.len() + task_id.len();
    6 * on_every_series.into_iter().map(str::len).sum::<usize>() + once
}

/// Such as `3d 4h`, `12m 5s`, `in 40s` or `invalid`.
pub(crate) fn overdue_text(seconds: Option<i64>) -> String {
    let Some(seconds) = seconds else { return "invalid".into() };
    format!("{}{}", if seconds < 0 { "in " } else { "" }, span(seconds.unsigned_abs()))
}

impl Serialize for Item {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields().serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::diagnosis::deadline::Deadline;
    use crate::diagnosis::tables::state;
    use crate::diagnosis::workload::task::scheduler_of;

    /// At 100 s past the deadline of `state`.
    fn item(words: &str, change: impl FnOnce(&mut Pod, &mut Evidence)) -> Item {
        let (mut pod, mut evidence) = state(words);
        change(&mut pod, &mut evidence);
        Item::new(pod.into(), &evidence, Timestamp::from_second(100).unwrap())
    }

    #[test]
    fn gpus_are_held_while_a_process_may_live_or_the_scheduler_counts_them() {
        for (words, (asked, claimed, unresolved), expected) in [
            ("running held", (6, 2, 0), (true, 8, 800)),
            ("ended", (8, 0, 0), (true, 8, 800)),
            ("running bad-deadline", (8, 0, 0), (true, 8, 0)),
            ("running", (0, 0, 1), (true, 0, 0)),
            ("running", (0, 0, 0), (false, 0, 0)),
            ("ended held", (8, 0, 1), (false, 0, 0)),
        ] {
            let item = item(words, |pod, evidence| {
                (pod.gpus, evidence.claimed_gpus, evidence.unresolved_claims) = (asked, claimed, unresolved);
            });
            assert_eq!((item.may_hold_gpus(), item.gpus_held(), item.gpu_seconds()), expected, "{words}");
        }
    }

    #[test]
    fn the_most_overdue_come_first_and_invalid_timestamps_last() {
        let due = |second| item("", |pod, _| pod.deadline = Deadline::At(Timestamp::from_second(second).unwrap()));
        let mut items = [item("bad-deadline", |_, _| {}), due(140), due(100), due(0)];
        items.sort_by(Item::most_overdue_first);
        assert_eq!(items.map(|item| item.overdue_text()), ["1m 40s", "0s", "in 40s", "invalid"]);
    }

    #[test]
    fn the_json_names_the_node_the_deadline_and_the_work() {
        let item = item("running", |pod, _| {
            pod.task = scheduler_of("/u/job/0:1").map(|scheduler| Task { scheduler, id: "/u/job/0:1".into() });
            (pod.workload.kind, pod.workload.name) = ("Kind".into(), "/u/job".into());
        });
        let fields = ["node", "deletion_timestamp", "iris_task_id", "iris_job"].map(|key| json!(item)[key].clone());
        assert_eq!(fields, ["n", "1970-01-01T00:00:00Z", "/u/job/0:1", "/u/job"]);
        assert_eq!(item.fields().workload(), "Kind/u/job");
    }
}
