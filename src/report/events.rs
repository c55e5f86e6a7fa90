//! The events about a pod or another object.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::rc::Rc;

use serde::Serialize;

use crate::api::extract::FAILED_KILL_POD;
use crate::api::resource::Resource;
use crate::api::secrets::{without_secrets, without_settings};
use crate::api::wire::model;
use crate::snapshot::{Key, Query, Snapshot};
use crate::text::without_middle;

/// These are always shown. Of the others, only the latest few are.
const ABOUT_DELETION: [&str; 3] = [FAILED_KILL_POD, "ExceededGracePeriod", "FailedPreStopHook"];
const MAX_OTHERS: usize = 5;
const MAX_MESSAGE_LENGTH: usize = 1024;
/// Where the events about a cluster-wide object are written.
const OF_THE_CLUSTER: &str = "default";

#[derive(Debug, Serialize)]
pub(crate) struct ShownEvent {
    pub time: Option<String>,
    pub reason: String,
    pub count: i64,
    pub message: String,
}

/// Oldest first. They are matched by UID, since an earlier pod may have had the same name.
pub(crate) fn of(snapshot: &Snapshot, pod: &model::Pod) -> Vec<Rc<model::Event>> {
    let query = Query::all(Resource::EVENTS, Some(&pod.metadata.namespace)).by(Key::Subject, &pod.metadata.uid);
    let (mut events, _) = snapshot.list_part::<model::Event>(&query);
    events.sort_by_key(|event| (event.latest(), event.metadata.resource_version.parse::<u64>().ok()));
    events
}

pub(crate) fn shown(pod: &model::Pod, events: &[Rc<model::Event>]) -> Vec<ShownEvent> {
    let is_other = |event: &model::Event| !ABOUT_DELETION.contains(&&*event.reason);
    let mut surplus = events.iter().filter(|event| is_other(event)).count().saturating_sub(MAX_OTHERS);
    let kept = events
        .iter()
        .filter(|event| !is_other(event) || surplus.checked_sub(1).inspect(|left| surplus = *left).is_none());
    let describe = |event: &model::Event| ShownEvent {
        time: event.latest().map(|time| format!("{time:.0}")),
        reason: event.reason.clone(),
        count: event.occurrences(),
        message: shown_message(pod, event),
    };
    kept.map(|event| describe(event)).collect()
}

pub(super) fn shown_message(pod: &model::Pod, event: &model::Event) -> String {
    shown_about(pod, event.text())
}

pub(super) fn shown_about(pod: &model::Pod, message: &str) -> String {
    without_middle(&without_secrets(pod, message), MAX_MESSAGE_LENGTH)
}

/// A message about no pod, fit to be shown.
pub(super) fn shortened(message: &str) -> String {
    without_middle(&without_settings(message), MAX_MESSAGE_LENGTH)
}

/// Those about an object that is no pod.
pub(super) fn about(snapshot: &Snapshot, kind: &str, object: &model::Metadata) -> Vec<Rc<model::Event>> {
    let namespace = if object.namespace.is_empty() { OF_THE_CLUSTER } else { &object.namespace };
    let query = Query::all(Resource::EVENTS, Some(namespace)).narrowed_by_field("involvedObject.kind", kind);
    // A kubelet gives its Node's name in the place of the UID.
    let ids = [&object.uid].into_iter().chain((kind == "Node" && object.name != object.uid).then_some(&object.name));
    ids.filter(|id| !id.is_empty()).flat_map(|id| snapshot.list_details(&query.clone().by(Key::Subject, id))).collect()
}

/// The latest warning of each reason, the latest first. Those that healthy pods get all the time come last.
pub(super) fn latest_warnings(events: &[Rc<model::Event>]) -> Vec<&model::Event> {
    let is_warning = |event: &&model::Event| event.is_a_warning() || ABOUT_DELETION.contains(&&*event.reason);
    let mut warnings = Vec::from_iter(events.iter().rev().map(Rc::as_ref).filter(is_warning));
    let is_routine = |event: &model::Event| event.reason == "DNSConfigForming" || event.text().contains("probe failed");
    warnings.sort_by_key(|event| (is_routine(event), Reverse(event.latest())));
    let mut reasons = HashSet::new();
    warnings.retain(|event| reasons.insert(&event.reason));
    warnings
}
