//! What an object's controllers say about it, in its conditions and its events.

use serde_json::Value;

use crate::api::extract::reports_fault;
use crate::api::wire::{Raw, model};
use crate::diagnosis::objects::chain::{Finding, Link};
use crate::report::{events, quotes};
use crate::snapshot::Snapshot;

const MAX_CONDITIONS: usize = 5;
const MAX_EVENTS: usize = 3;
/// In the type or the reason of a condition with which a controller holds an object for the sake of others.
const REFUSALS: [&str; 4] = ["Block", "Depend", "InUse", "Protect"];

/// Ends the type of a condition that is true when all is well.
const WELL: [&str; 5] = ["Ready", "Available", "Healthy", "Satisfied", "Resolved"];

fn is_a_refusal(model::NodeCondition { kind, status, reason, .. }: &model::NodeCondition) -> bool {
    let refuses = |text: &str| REFUSALS.iter().any(|word| text.contains(word));
    let is_well = status == "True" && WELL.iter().any(|end| kind.ends_with(end));
    !is_well && if refuses(kind) { status == "True" } else { refuses(reason) && !reason.starts_with("No") }
}

pub(super) fn conditions(kind: &str, object: &Value) -> Vec<Link> {
    let all = object["status"]["conditions"].as_array().into_iter().flatten();
    let link = |one: model::NodeCondition| {
        let names = |words: &[&str]| words.iter().any(|word| one.kind.contains(word) || one.reason.contains(word));
        let is_a_refusal = is_a_refusal(&one);
        let is_about_deletion = names(&["Delet", "Finaliz", "Error", "Fail"]) && !one.message.is_empty();
        let is_shown = match kind == "Node" {
            true => quotes::is_a_node_fault(&one),
            false => is_a_refusal || is_about_deletion || reports_fault(&one) || quotes::is_a_node_fault(&one),
        };
        let message = format!("{}{}", one.status, quotes::reason_and_message(&one));
        is_shown.then(|| Finding::Condition { name: one.kind, message, is_a_refusal }.into())
    };
    all.filter_map(|one| link(Raw::Parsed(one).decode().ok()?)).take(MAX_CONDITIONS).collect()
}

pub(super) fn warnings(snapshot: &Snapshot, kind: &str, object: &model::Metadata) -> Vec<Link> {
    let link = |event: &model::Event| {
        let (reason, message) = (event.reason.clone(), events::shortened(event.text()));
        Finding::Event { reason, count: event.occurrences(), message }.into()
    };
    events::latest_warnings(&events::about(snapshot, kind, object)).into_iter().take(MAX_EVENTS).map(link).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_told_from_a_condition_that_only_names_dependents() {
        for (kind, status, reason, expected) in [
            ("DeletionIsBlocked", "True", "ObjectHasDependents", true),
            ("DeletionIsBlocked", "False", "ObjectHasNoDependents", false),
            ("Deleting", "False", "DependentsExist", true),
            ("Ready", "False", "InUse", true),
            ("DependenciesReady", "True", "AllDependenciesReady", false),
            ("Deleting", "True", "NoDependents", false),
        ] {
            let (kind, status, reason) = (kind.into(), status.into(), reason.into());
            let condition = model::NodeCondition { kind, status, reason, ..Default::default() };
            assert_eq!(is_a_refusal(&condition), expected, "{condition:?}");
        }
    }
}
