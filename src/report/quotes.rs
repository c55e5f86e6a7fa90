//! What the cluster itself says about a pod and its node, before any rule interprets it.

use std::rc::Rc;

use jiff::Timestamp;

use super::events;
use crate::api::extract::reports_fault;
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::diagnosis::quarantine;
use crate::diagnosis::suspects::in_plain_words;
use crate::snapshot::Snapshot;
use crate::text::{bounded, span};

/// Of the pod's warnings, and of its node's conditions and warnings, this many of each are quoted.
const MAX_QUOTED: usize = 2;

/// The pod's latest warnings, its node's faults and latest warnings, and who disrupted it.
pub(crate) fn of(snapshot: &Snapshot, pod: &model::Pod, of_pod: &[Rc<model::Event>], now: Timestamp) -> Vec<String> {
    let own = events::latest_warnings(of_pod).into_iter().take(MAX_QUOTED);
    let own = own.map(|event| quoted(event, &in_plain_words(&events::shown_message(pod, event)), now));

    let name = &pod.spec.node;
    let node = (!name.is_empty()).then(|| snapshot.try_get::<model::Node>(Resource::NODES, "", name).ok()?).flatten();
    let faults = node.iter().flat_map(|node| &node.status.conditions).filter(|one| is_a_node_fault(one));
    let faults = faults
        .take(MAX_QUOTED)
        .map(|one| format!("Node {name} has the condition {}", events::shown_about(pod, &condition(one))));

    let of_node = of_node(snapshot, name);
    let recent = events::latest_warnings(&of_node).into_iter().take(MAX_QUOTED);
    let recent = recent.map(|event| format!("Node {name}: {}", quoted(event, &events::shown_message(pod, event), now)));
    let disruptions = pod.status.conditions.iter().filter(|one| one.kind == "DisruptionTarget" && one.status == "True");
    let disruptions =
        disruptions.map(|one| format!("The pod has the condition {} ({})", one.kind, bounded(&one.reason)));
    own.chain(faults).chain(recent).chain(disruptions).collect()
}

pub(super) fn of_node(snapshot: &Snapshot, name: &str) -> Vec<Rc<model::Event>> {
    if name.is_empty() {
        return Vec::new();
    }
    let node = snapshot.once_read(|| snapshot.try_get::<model::Node>(Resource::NODES, "", name).ok().flatten());
    let uid = node.flatten().map(|node| node.metadata.uid.clone()).unwrap_or_default();
    events::about(snapshot, "Node", &model::Metadata { name: name.into(), uid, ..Default::default() })
}

pub(super) fn is_a_node_fault(one: &model::NodeCondition) -> bool {
    one.kind == "Ready" && one.status != "True" || one.kind != quarantine::CONDITION && reports_fault(one)
}

/// Such as `KernelDeadlock=True (TaskHung): task blocked`.
fn condition(one: &model::NodeCondition) -> String {
    format!("{}={}{}", one.kind, one.status, reason_and_message(one))
}

pub(super) fn reason_and_message(model::NodeCondition { reason, message, .. }: &model::NodeCondition) -> String {
    let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
    events::shortened(&if message.is_empty() { reason } else { format!("{reason}: {message}") })
}

/// Such as `FailedKillPod (3 times, last 2m 0s ago): ...`.
fn quoted(event: &model::Event, message: &str, now: Timestamp) -> String {
    let age = event.latest().map(|time| span(now.duration_since(time).as_secs().max(0) as u64));
    let when = match (event.occurrences(), age) {
        (1, Some(age)) => format!(" ({age} ago)"),
        (count, Some(age)) => format!(" ({count} times, last {age} ago)"),
        (_, None) => String::new(),
    };
    format!("{}{when}: {message}", event.reason)
}
