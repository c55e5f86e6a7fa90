//! The kubelet's `FailedKillPod` message, which wraps the runtime's error in several layers.

use std::sync::LazyLock;

use regex::{Captures, Regex};

static PREAMBLE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(", )?failed to "Kill(Container|PodSandbox)" for "([^"]*)" with Kill\w+Error: ""#;
    Regex::new(pattern).expect("the pattern is valid")
});
static RPC: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"rpc error: code = (?:Unknown desc = |(\w+) desc = )").expect("the pattern is valid"));

/// What follows the first preamble, which ends in `KillContainerError: ` or `KillPodSandboxError: `.
pub(super) fn from_the_runtime(message: &str) -> &str {
    let after = |marker: &str| message.split_once(marker).map(|(_, rest)| rest);
    after("KillContainerError: ").or(after("KillPodSandboxError: ")).unwrap_or(message)
}

/// The same facts without the wrapping. Any other message stays as it is.
pub(crate) fn in_plain_words(message: &str) -> String {
    let Some(first) = PREAMBLE.find(message) else { return message.into() };
    let parts = message[first.start()..].trim_end_matches(']');
    let parts = PREAMBLE.replace_all(parts.strip_suffix('"').unwrap_or(parts), |found: &Captures| {
        let subject = if found.get(1).is_some() { "; it" } else { "The kubelet" };
        match &found[2] {
            "Container" => format!("{subject} could not kill container {}: ", &found[3]),
            _ => format!("{subject} could not stop the pod's sandbox: "),
        }
    });
    let code = |found: &Captures| found.get(1).map(|code| format!("{}: ", code.as_str())).unwrap_or_default();
    RPC.replace_all(&parts, code).replace("\\\"", "\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_keeps_its_subject_and_its_innermost_cause() {
        let message = r#"error killing pod: [failed to "KillContainer" for "task" with KillContainerError: "rpc error: code = DeadlineExceeded desc = timed out", failed to "KillPodSandbox" for "0a1b" with KillPodSandboxError: "rpc error: code = Unknown desc = plugin \"x\" is busy"]"#;
        assert_eq!(
            in_plain_words(message),
            "The kubelet could not kill container task: DeadlineExceeded: timed out; it could not stop the pod's \
             sandbox: plugin \"x\" is busy"
        );
        assert_eq!(in_plain_words("secret \"s\" not found [x]"), "secret \"s\" not found [x]");
    }
}
