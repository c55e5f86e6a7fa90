//! The pod's own events.

use std::rc::Rc;

use serde::Serialize;

use crate::api::extract::FAILED_KILL_POD;
use crate::api::resource::Resource;
use crate::api::secrets::without_secrets;
use crate::api::wire::model;
use crate::snapshot::{Key, Query, Snapshot};

/// These are always shown. Of the others, only the latest few are.
const ABOUT_DELETION: [&str; 3] = [FAILED_KILL_POD, "ExceededGracePeriod", "FailedPreStopHook"];
const MAX_OTHERS: usize = 5;
const MAX_MESSAGE_BYTES: usize = 1024;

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
    let mut message = without_secrets(pod, event.text());
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    message
}
