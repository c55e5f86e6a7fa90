//! What a `FailedKillPod` event says: which pod, when, and what could not be stopped.

use crate::api::resource::is_object_name;
use crate::api::wire::model;
use crate::diagnosis::facts::KillFailure;
use crate::diagnosis::ghost::EventSubject;
use crate::diagnosis::suspects::kill_error_words;

pub(crate) const FAILED_KILL_POD: &str = KillFailure::REASON;

/// A runtime stops a sandbox's containers first, so it can report one of them in an error about the sandbox.
/// These are the words of the kubelet, containerd, CRI-O and Docker, in lower case.
const ABOUT_A_CONTAINER: [&str; 8] = [
    "killcontainererror",
    "stop container",
    "kill container",
    "stopping container",
    "killing container",
    "kill running container",
    "could not be stopped",
    "to be killed",
];
const INFRA: &str = "infra container";
const ABOUT_THE_SANDBOX: &str = "killpodsandboxerror";

/// Whether `text` is part of the runtimes' own words, by which a kill error is judged.
pub(crate) fn is_kill_error_word(text: &str) -> bool {
    let text = text.to_lowercase();
    kill_error_words().chain(ABOUT_A_CONTAINER).chain([ABOUT_THE_SANDBOX, INFRA]).any(|words| words.contains(&text))
}

pub(crate) fn kill_failure(event: &model::Event) -> Option<KillFailure> {
    (event.reason == FAILED_KILL_POD).then(|| {
        let text = event.text().to_lowercase();
        let sandbox = text.contains(ABOUT_THE_SANDBOX);
        // CRI-O calls the sandbox's own process a container.
        let is_about_infra = text.contains(INFRA) && !text.contains(ABOUT_A_CONTAINER[0]);
        KillFailure {
            second: event.latest().map_or(0, |time| time.as_second()),
            revision: event.metadata.resource_version.parse().unwrap_or(0),
            sandbox,
            sandbox_only: sandbox && (is_about_infra || !ABOUT_A_CONTAINER.iter().any(|words| text.contains(words))),
            previous_second: previous_second(event),
            repeated: event.occurrences() > 1,
        }
    })
}

/// An event that repeats keeps only its first time, its last and its count, so this assumes equal gaps.
fn previous_second(event: &model::Event) -> Option<i64> {
    let (first, last) = (event.earliest()?.as_second(), event.latest()?.as_second());
    let gap = (last - first).checked_div(event.occurrences() - 1)?;
    (first < last).then(|| last - gap.max(1))
}

/// `None` for an event that no kubelet would write about a pod. The names end up in commands.
pub(crate) fn event_subject(event: &model::Event) -> Option<EventSubject> {
    let model::Reference { kind, name, uid, .. } = &event.involved;
    let node = if event.source.host.is_empty() { &event.reporting_instance } else { &event.source.host };
    (kind == "Pod" && is_object_name(name) && is_object_name(uid)).then(|| EventSubject {
        // Not the one in the reference: an event speaks only for the namespace that it was written to.
        namespace: event.metadata.namespace.clone(),
        name: name.clone(),
        uid: uid.clone(),
        node: if is_object_name(node) { node.clone() } else { String::new() },
    })
}

/// Whether the pod of that name in the API is the event's pod, or its mirror.
pub(crate) fn is_subject(namesake: &model::Metadata, pod: &EventSubject) -> bool {
    namesake.uid == pod.uid || namesake.static_pod_id() == Some(&pod.uid)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::wire::Raw;

    #[test]
    fn the_gap_between_failures_is_read_from_each_form_of_event() {
        let (first, last) = ("2026-01-01T10:00:00Z", "2026-01-01T11:00:00Z");
        let table = [
            (json!({"firstTimestamp": first, "lastTimestamp": last, "count": 3}), Some(1800)),
            (json!({"eventTime": first, "series": {"lastObservedTime": last, "count": 2}}), Some(3600)),
            (
                json!({"deprecatedFirstTimestamp": first, "deprecatedLastTimestamp": last, "deprecatedCount": 16}),
                Some(240),
            ),
            (json!({"firstTimestamp": first, "lastTimestamp": last, "count": 1}), None),
            (json!({"firstTimestamp": last, "lastTimestamp": first, "count": 2}), None),
            (json!({"lastTimestamp": last, "count": 3}), None),
        ];
        for (mut event, expected) in table {
            event["reason"] = FAILED_KILL_POD.into();
            let failure = kill_failure(&Raw::Parsed(&event).decode().unwrap()).unwrap();
            assert_eq!(failure.previous_second.map(|previous| failure.second - previous), expected, "{event}");
        }
    }
}
