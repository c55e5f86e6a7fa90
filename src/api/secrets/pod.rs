//! The text of a pod that can hold a secret.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::DISTINCTIVE;
use super::settings::credentials;
use crate::api::extract::is_kill_error_word;
use crate::api::wire::model;
use crate::diagnosis::workload::{self, task};

/// Shorter values are ordinary numbers and letters.
const SHORTEST: usize = 4;
/// The fields of [`model::Pod`] that are read only to be kept out of messages.
pub(crate) const PRIVATE_FIELDS: [&str; 11] = [
    "args",
    "command",
    "flexVolume",
    "gitRepo",
    "httpGet",
    "livenessProbe",
    "postStart",
    "readinessProbe",
    "startupProbe",
    "volumeAttributes",
    "workingDir",
];

/// A runtime that cannot remove a container says so in the place of the container's own last words.
pub(crate) fn is_a_removal_error(message: &str) -> bool {
    const START: &str = r#"^(?:driver "\w+" |container \w+: )*(?:unable|failed) to remove (?:root )?filesystem"#;
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(START).expect("the pattern is valid"));
    PATTERN.is_match(message)
}

/// Each line of such text, and each word in it that does not read as an ordinary one.
///
/// What is printed anyway is left out, since hiding it would only take the names out of the evidence.
pub(super) fn private_text(pod: &model::Pod) -> BTreeSet<&str> {
    let variables = pod.containers().flat_map(|one| &one.env).filter(|entry| !task::is_id_variable(&entry.name));
    let annotations = pod.metadata.annotations.iter().filter(|(key, _)| !workload::reads_annotation(key));
    let ends =
        pod.statuses().flat_map(|status| [&status.state, &status.last_state]).flat_map(|state| &state.terminated);
    // With any other reason the message is the runtime's.
    let last_words = ends
        .filter(|end| matches!(&*end.reason, "Error" | "Completed" | "OOMKilled") && !is_a_removal_error(&end.message));
    let values = (variables.map(|entry| &entry.value))
        .chain(annotations.map(|(_, value)| value))
        .chain(pod.containers().flat_map(commands))
        .chain(pod.spec.volumes.iter().flat_map(|volume| settings(&volume.source)))
        .chain(last_words.map(|end| &end.message));

    let lines = values.flat_map(|value| value.lines().map(str::trim)).filter(|line| line.len() >= SHORTEST);
    let public = public_text(pod);
    let parts =
        BTreeSet::from_iter(lines.flat_map(|line| [line].into_iter().chain(odd_words(line)).chain(credentials(line))));
    // A value such as `network` is no secret, and without that word a dump's events would give another verdict.
    parts
        .into_iter()
        .filter(|part| part.len() >= SHORTEST && !public.contains(part) && !is_kill_error_word(part))
        .collect()
}

fn commands(container: &model::Container) -> impl Iterator<Item = &String> {
    let probes = [&container.liveness_probe, &container.readiness_probe, &container.startup_probe];
    let hooks = [&container.lifecycle.post_start, &container.lifecycle.pre_stop];
    let handlers = probes.into_iter().flatten().map(|probe| &probe.handler).chain(hooks.into_iter().flatten());
    let of_handlers = handlers.flat_map(|model::Handler { exec, request }| {
        exec.command.iter().chain([&request.path]).chain(request.headers.iter().map(|header| &header.value))
    });
    container.command.iter().chain(&container.args).chain([&container.directory]).chain(of_handlers)
}

fn settings(volume: &model::VolumeSource) -> impl Iterator<Item = &String> {
    (volume.csi.iter().flat_map(|csi| csi.attributes.values()))
        .chain(volume.flex.iter().flat_map(|flex| flex.options.values()))
        .chain(volume.git.iter().map(|git| &git.repository))
}

/// A message can quote one word of a script, or the value of `--flag=value`.
fn odd_words(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split(|c: char| c.is_whitespace() || "\"'`=,;:&?@(){}[]\\".contains(c));
    let words = words.flat_map(|word| [word, word.trim_matches('/')]);
    words.filter(|word| word.len() >= DISTINCTIVE && !word.chars().skip(1).all(|c| c.is_ascii_lowercase()))
}

fn public_text(pod: &model::Pod) -> String {
    let model::Pod { metadata, spec, .. } = pod;
    let names = [&metadata.namespace, &metadata.name, &metadata.uid, &spec.node]
        .into_iter()
        .chain(metadata.owners.iter().map(|owner| &owner.name))
        .chain(pod.containers().flat_map(|container| [&container.name, &container.image]))
        .chain(spec.volumes.iter().map(|volume| &volume.name))
        .chain(spec.volumes.iter().filter_map(|volume| Some(&volume.source.claim.as_ref()?.name)));
    Vec::from_iter(names.map(String::as_str)).join("\n")
}
