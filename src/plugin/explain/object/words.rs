//! Each link of the chain as one line.

use crate::diagnosis::objects::chain::{Finding, Remnant};
use crate::diagnosis::objects::item::qualified;
use crate::text::counted;

pub(super) fn title(object: &Remnant) -> String {
    format!("{} {}", object.kind, qualified(&object.namespace, &object.name))
}

pub(super) fn describe(finding: &Finding) -> String {
    match finding {
        Finding::Object(object) => {
            let state = if object.terminating { "terminating" } else { "not being deleted" };
            let parts = [state.into(), object.detail.clone(), labelled("finalizers: ", &object.finalizers.join(", "))];
            format!(
                "{}: {}",
                title(object),
                parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
            )
        }
        Finding::Pod { namespace, name, verdict: None, .. } => format!("Pod {namespace}/{name}: not being deleted"),
        Finding::Pod { namespace, name, verdict: Some(item), stuck } => {
            let pod = item.fields();
            format!(
                "Pod {namespace}/{name}{}: {}; {}, {}; may be running: {}; GPUs: {}{}",
                labelled(" on ", pod.node),
                if *stuck { format!("stuck, {} overdue", item.overdue_text()) } else { "not stuck yet".into() },
                pod.classification,
                pod.cause,
                if pod.may_be_running { "YES" } else { "no" },
                pod.gpus,
                labelled("; finalizers: ", &pod.finalizers.join(", ")),
            )
        }
        Finding::Resource { resource, count, finalizers } => {
            let finalizers: Vec<String> = finalizers.iter().map(|(name, count)| format!("{name} on {count}")).collect();
            format!("{resource}: {count} remaining{}", labelled("; finalizers: ", &finalizers.join(", ")))
        }
        Finding::More { count } => format!("and {count} more"),
        Finding::Condition { name, message, .. } => format!("Condition {name}: {message}"),
        Finding::Event { reason, count, message } => format!("Event {reason} (x{count}): {message}"),
        Finding::Copy { kind, namespace, name, error } => format!(
            "{kind} {namespace}/{name} is still being made from it{}",
            labelled(": ", error.as_deref().unwrap_or(""))
        ),
        Finding::Budget { namespace, name } => format!("Disruption budget {namespace}/{name} allows no eviction"),
        Finding::Residents { count } => {
            format!("It still runs {}, which a drain would have to evict", counted(count, "pod"))
        }
        Finding::ApiService { name, message, .. } => format!("APIService {name} is unavailable: {message}"),
        Finding::Service { namespace, name, exists, ready_endpoints } => match (exists, ready_endpoints) {
            (Some(false), _) => format!("Service {namespace}/{name} does not exist, and so has no endpoints"),
            (_, Some(0)) => format!("Service {namespace}/{name} has NO ready endpoints"),
            (_, Some(count)) => format!("Service {namespace}/{name} has ready endpoints ({count})"),
            (_, None) => format!("Service {namespace}/{name}: its endpoints are unknown"),
        },
        Finding::Webhook { name, configuration, mutating, intercepts, certain } => format!(
            "{} webhook {name}, in {configuration}, {} {}",
            if *mutating { "Mutating" } else { "Validating" },
            if *certain { "blocks" } else { "fails closed, and may block" },
            if intercepts.is_empty() { "the deletion".into() } else { intercepts.join(", ") },
        ),
        Finding::ConversionWebhook { resource, error } => {
            format!(
                "The conversion webhook of {resource} does not answer{}",
                labelled(": ", error.as_deref().unwrap_or(""))
            )
        }
        Finding::DetachError { driver, message } => format!("{driver} reports a detach error: {message}"),
        Finding::Unseen { what, .. } => format!("Unknown: {what} could not be read"),
    }
}

/// Empty if `text` is.
fn labelled(label: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{label}{text}") }
}
