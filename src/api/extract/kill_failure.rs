//! What a `FailedKillPod` event says could not be stopped.

use crate::api::wire::model;
use crate::diagnosis::facts::KillFailure;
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
        }
    })
}
