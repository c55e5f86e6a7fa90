//! What is kept of a Node.

use heck::ToSnakeCase;
use serde::Deserialize;

use crate::api::wire::{Time, model};
use crate::diagnosis::controllers::{self, Mark, Place};
use crate::diagnosis::facts::{Fault, LastRecovery, Node, Outage, Removal};
use crate::diagnosis::quarantine::{self, Quarantine};
use crate::procedure::history;
use crate::procedure::note::ANNOTATION;
use crate::text::bounded;

const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";

/// Anyone can add a condition, and some are true on a healthy node. One that reports a fault has such a word.
const FAULT_WORDS: &str = "bad broken corrupt crash dead deadlock degraded down error errors fail failed failing \
    failure fallen fatal fault faulty flapping frequent hang hung lost missing not_healthy oops panic pressure problem \
    problems readonly read_only shutdown stuck timeout unavailable unhealthy unreachable unresponsive xid";
const MAX_FAULTS: usize = 16;
const MAX_FINALIZERS: usize = 32;

pub(crate) fn node(node: &model::Node) -> Node {
    let model::Node { metadata, spec, status } = node;
    let has_taint = |key: &str| spec.taints.iter().any(|taint| taint.key == key);
    let ready = status.conditions.iter().find(|condition| condition.kind == "Ready");
    let zone = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"]
        .iter()
        .find_map(|key| metadata.labels.get(*key));
    let faults = status.conditions.iter().filter(|one| one.kind != quarantine::CONDITION && reports_fault(one));
    let (marks, recoveries) =
        (marks(node), metadata.annotations.get(history::ANNOTATION).map(|text| history::read(text)));
    let recoveries = recoveries.unwrap_or_default();
    Node {
        ready: ready.and_then(|condition| condition.status.parse().ok()),
        ready_changed: ready.and_then(|condition| condition.changed.timestamp()).map(|time| time.as_second()),
        unreachable_taint: has_taint("node.kubernetes.io/unreachable"),
        out_of_service_taint: has_taint(OUT_OF_SERVICE_TAINT),
        zone: zone.map_or("".into(), |zone| bounded(zone)),
        boot_id: bounded(&status.info.boot_id).into(),
        virtual_provider: virtual_provider(node).map(|name| bounded(name).into()),
        faults: faults.take(MAX_FAULTS).map(fault).collect(),
        outage: ready.filter(|ready| ready.status == "False").and_then(|ready| outage(&ready.message)),
        proven: history::proven(&recoveries),
        last_recovery: recoveries.last().map(|last| {
            let deadline = last.incident.deadline.map(|time| time.as_second());
            LastRecovery { finished: last.finished.as_second(), deadline }.into()
        }),
        removal: removal(metadata, &marks).map(Box::new),
        marks,
        quarantine: Some(quarantine(node)).filter(|found| *found != Quarantine::default()).map(Box::new),
        recovery_started: metadata.annotations.get(ANNOTATION).map(|note| started(note).unwrap_or(0)),
    }
}

/// From the words in which a kubelet says why it is not ready.
fn outage(message: &str) -> Option<Outage> {
    let outages = [("container runtime is down", Outage::Runtime), ("network not ready", Outage::Network)];
    outages.into_iter().find(|(words, _)| message.contains(words)).map(|(_, outage)| outage)
}

fn fault(condition: &model::NodeCondition) -> Fault {
    Fault { condition: bounded(&condition.kind), reason: bounded(&condition.reason) }
}

pub(crate) fn reports_fault(condition: &model::NodeCondition) -> bool {
    let model::NodeCondition { kind, status, reason, .. } = condition;
    let names_fault = |text: &str| {
        let words = format!("_{}_", text.to_snake_case());
        let has = |word: &str| words.contains(&format!("_{word}_"));
        FAULT_WORDS.split(' ').any(has) && !has("no")
    };
    // Such as EKS's `AcceleratedHardwareReady`, which reports a fault by being false.
    if kind.ends_with("Ready") && !kind.ends_with("NotReady") || kind.ends_with("Healthy") {
        kind != "Ready" && status == "False"
    } else {
        status == "True" && (kind.ends_with("NotReady") || names_fault(kind) || names_fault(reason))
    }
}

fn marks(model::Node { metadata, spec, status }: &model::Node) -> Box<[Mark]> {
    controllers::marks(|place, key| match place {
        Place::Label => metadata.labels.get(key).map(|value| &**value),
        Place::Annotation => metadata.annotations.get(key).map(|value| &**value),
        Place::Taint => spec.taints.iter().find(|taint| taint.key == key).map(|taint| &*taint.value),
        Place::Condition => status.conditions.iter().find(|one| one.kind == key).map(|one| &*one.status),
        Place::Field => (metadata.deleted != Time::Absent).then_some(""),
    })
}

fn quarantine(model::Node { metadata, spec, status }: &model::Node) -> Quarantine {
    let note = metadata.annotations.get(quarantine::KEY).map(|text| quarantine::Note::parse(text));
    Quarantine {
        tainted: spec.taints.iter().any(|taint| taint.key == quarantine::KEY),
        unkillable: status.conditions.iter().any(|one| one.kind == quarantine::CONDITION && one.status == "True"),
        exempt: metadata.labels.get(quarantine::KEY).is_some_and(|value| value.eq_ignore_ascii_case("off")),
        unreadable: note == Some(None),
        note: note.flatten().unwrap_or_default(),
    }
}

fn removal(metadata: &model::Metadata, marks: &[Mark]) -> Option<Removal> {
    let is_deleted = metadata.deleted != Time::Absent;
    let taint = marks.iter().filter(|one| one.removes_node).find_map(Mark::taint);
    (is_deleted || taint.is_some()).then(|| Removal {
        is_deleted,
        finalizers: metadata.finalizers.iter().take(MAX_FINALIZERS).map(|name| bounded(name)).collect(),
        scale_down_taint: taint.map(Into::into),
    })
}

/// What stands behind a virtual node, or `None` for a machine.
fn virtual_provider(node: &model::Node) -> Option<&str> {
    let labelled = |key: &str, value: &'static str| (node.metadata.labels.get(key)? == value).then_some(value);
    let taint = node.spec.taints.iter().find(|taint| taint.key == "virtual-kubelet.io/provider");
    taint
        .map(|taint| if taint.value.is_empty() { "virtual-kubelet" } else { &taint.value })
        .or(labelled("eks.amazonaws.com/compute-type", "fargate"))
        .or(labelled("type", "virtual-kubelet"))
        .or(labelled("type", "virtual-node"))
        .or(labelled("vcluster.loft.sh/fake-node", "true").map(|_| "vcluster"))
        .or(node.status.info.kubelet_version.contains("-vk-").then_some("virtual-kubelet"))
}

/// Reads only this field, so that the note of a later release still shows as an open recovery.
fn started(note: &str) -> Option<i64> {
    #[derive(Deserialize)]
    struct AnyNote {
        started: jiff::Timestamp,
    }
    Some(serde_json::from_str::<AnyNote>(note).ok()?.started.as_second())
}
