//! Events, conditions and admission errors can quote a secret. This hides it, and keeps the rest of the message.

mod pod;
mod settings;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::api::wire::model;
pub(crate) use pod::{PRIVATE_FIELDS, is_a_removal_error};

const REDACTED: &str = "[redacted]";
/// Shorter values turn up inside other words by chance, so they are replaced only where they stand alone.
const DISTINCTIVE: usize = 8;
/// Where the kubelet or the runtime starts to quote a hook, a probe or a command, and what stands in for it. The rest
/// of the message goes too, since it has the command's output. A probe that "errored" never ran, and has none.
const QUOTATIONS: [(&str, &str); 3] = [
    (r#"lifecycle hook \((?:.*?\)( for Container "[a-z0-9-]+"))?"#, "lifecycle hook ([redacted])${1} failed"),
    (r"((?:Liveness|Readiness|Startup) probe (?:failed|warning)):", "${1}: [redacted]"),
    (
        r"(start(?:ing)? container process(?: caused)?)\W+(?:error during container init: )?exec\b",
        "${1}: exec: [redacted]",
    ),
];

fn without_commands(message: &str) -> String {
    static PATTERNS: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
        QUOTATIONS
            .map(|(start, stand_in)| (Regex::new(&format!("(?s){start}.*")).expect("the patterns are valid"), stand_in))
    });
    PATTERNS
        .iter()
        .fold(message.into(), |message, (pattern, stand_in)| pattern.replace(&message, *stand_in).into_owned())
}

/// A message about no pod in particular.
pub(crate) fn without_settings(message: &str) -> String {
    settings::masked(message, &[])
}

/// A message about `pod` without its private text, whether it has that whole, line by line, or in Go's quotes.
pub(crate) fn without_secrets(pod: &model::Pod, message: &str) -> String {
    let spellings = pod::private_text(pod).into_iter().flat_map(|part| {
        let quoted = serde_json::Value::from(part).to_string();
        [part.to_owned(), quoted[1..quoted.len() - 1].to_owned()]
    });
    let secrets: BTreeSet<(Reverse<usize>, String)> = spellings.map(|text| (Reverse(text.len()), text)).collect();
    let known = secrets.iter().map(|(_, secret)| secret).filter(|secret| !REDACTED.contains(*secret));
    let names = Vec::from_iter(pod.containers().flat_map(|container| &container.env).map(|entry| &*entry.name));
    // Masking ends a value at a space, and needs the key, which may be private text too. So it comes in between.
    let (whole, words): (Vec<_>, Vec<_>) = known.partition(|secret| secret.contains(char::is_whitespace));
    let message = whole.into_iter().fold(without_commands(message), |message, secret| redact(&message, secret));
    words.into_iter().fold(settings::masked(&message, &names), |message, secret| redact(&message, secret))
}

fn redact(message: &str, secret: &str) -> String {
    let (mut out, mut done) = (String::new(), 0);
    for (at, _) in message.match_indices(secret) {
        let (before, after) = (&message[..at], &message[at + secret.len()..]);
        let continues_a_word = before.ends_with(char::is_alphanumeric) && !before.ends_with("\\n");
        if secret.len() >= DISTINCTIVE || !continues_a_word && !after.starts_with(char::is_alphanumeric) {
            out.extend([&message[done..at], REDACTED]);
            done = at + secret.len();
        }
    }
    out + &message[done..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::wire::Raw;

    #[test]
    fn a_hook_a_probe_or_a_command_is_cut_from_the_kubelet_s_message() {
        let hook = r#"Exec lifecycle hook ([redacted]) for Container "c" failed"#;
        let pod: model::Pod = Raw::Parsed(&json!({})).decode().unwrap();
        for (message, expected) in [
            (
                "Exec lifecycle hook ([sh -c a])\nKEY]) for Container \"c\" in Pod \"p\" failed - error: command 'KEY' exited",
                hook,
            ),
            ("HTTP lifecycle hook (/stop?KEY", "HTTP lifecycle hook ([redacted]) failed"),
            (r#"Readiness probe failed: Get "http://pod/?KEY": EOF"#, "Readiness probe failed: [redacted]"),
            (
                r#"unable to start container process: exec: "run KEY": not found"#,
                "unable to start container process: exec: [redacted]",
            ),
            (
                "Readiness probe errored: container process not found",
                "Readiness probe errored: container process not found",
            ),
            ("PreStopHook failed", "PreStopHook failed"),
        ] {
            assert_eq!(without_secrets(&pod, message), expected);
            assert_eq!(without_secrets(&pod, expected), expected, "a dump is redacted again when it is read");
        }
    }

    #[test]
    fn a_value_is_hidden_however_a_message_spells_it() {
        for (value, message, expected) in [
            ("line-one\nabcd\n", r#"got "line-one\nabcd\n""#, r#"got "[redacted]\n[redacted]\n""#),
            (r#"pa"ss\word"#, r#"got "pa\"ss\\word""#, r#"got "[redacted]""#),
            ("hunter2", "login hunter2: failed", "login [redacted]: failed"),
            ("serve --token=abcde --password horse", "bad abcde or horse", "bad [redacted] or [redacted]"),
            ("task", "multitasking", "multitasking"),
            ("network", "failed to destroy network", "failed to destroy network"),
            ("1", "exit code 1", "exit code 1"),
        ] {
            for list in ["containers", "initContainers", "ephemeralContainers"] {
                let pod = json!({"spec": {list: [{"env": [{"name": "KEY", "value": value}]}]}});
                assert_eq!(without_secrets(&Raw::Parsed(&pod).decode().unwrap(), message), expected);
            }
        }
    }
}
