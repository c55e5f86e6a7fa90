//! Cuts an object down to what is read of it, and to what is safe to attach to a ticket.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::{Value, json};

use crate::api::secrets::{PRIVATE_FIELDS, is_a_removal_error, without_secrets, without_settings};
use crate::api::wire::{DecodeError, Field, Raw, model};
use crate::diagnosis::controllers::is_a_mark;
use crate::diagnosis::{quarantine, workload};
use crate::procedure::{history, note};
use crate::snapshot::kinds::Kind;

/// In the kinds that are saved whole, the fields that hold free text, addresses or a provider's settings. None is read.
const UNSAFE: [&str; 16] = [
    "addresses",
    "annotations",
    "attachmentMetadata",
    "caBundle",
    "config",
    "images",
    "managedFields",
    "mountOptions",
    "options",
    "parameters",
    "podSets",
    "schema",
    "template",
    "url",
    "volumeAttributes",
    "volumeClaimTemplates",
];

/// The terminating pods by UID, whose events can quote their secrets.
pub(super) type Pods = HashMap<String, Rc<model::Pod>>;

/// `table` is that of [`crate::snapshot::Query::table`], and the answer says which it is from.
pub(super) fn object(table: &str, object: Value, pods: &Pods) -> Result<Value, DecodeError> {
    let Some(kind) = Kind::named("", table) else {
        let mut kept = only_metadata(&object);
        if let conditions @ Value::Array(_) = &object["status"]["conditions"] {
            let conditions = Vec::<model::NodeCondition>::project(conditions);
            kept["status"] = with_masked_messages(json!({"conditions": conditions}));
        }
        kept[super::METADATA_OF] = table.into();
        return Ok(kept);
    };
    let metadata = metadata(&object);
    let mut kept = match kind.name {
        "Pod" => pod(&object, pods),
        "Event" => event(&object, pods)?,
        "AgentPod" | "DaemonSet" => of_agent(object),
        _ => with_masked_messages(without(&UNSAFE, object)),
    };
    kept["metadata"] = metadata;
    kept["kind"] = kind.name.into();
    Ok(kept)
}

pub(in crate::snapshot) fn only_metadata(object: &Value) -> Value {
    json!({"metadata": metadata(object)})
}

fn metadata(object: &Value) -> Value {
    let mut kept = model::Metadata::project(&object["metadata"]);
    if let Some(Value::Object(annotations)) = kept.get_mut("annotations") {
        annotations.iter_mut().filter(|(key, _)| is_a_mark(key)).for_each(|(_, value)| *value = "".into());
        annotations.retain(|key, _| {
            is_a_mark(key)
                || [note::ANNOTATION, history::ANNOTATION, quarantine::KEY].contains(&&**key)
                || workload::reads_annotation(key)
        });
    }
    kept
}

fn pod(object: &Value, pods: &Pods) -> Value {
    let whole = object["metadata"]["uid"].as_str().and_then(|uid| pods.get(uid));
    let mut kept = without(&PRIVATE_FIELDS, model::Pod::project(object));
    each_object(&mut kept, &|members| {
        let message = members.remove("message").unwrap_or_default();
        let error = whole.zip(message.as_str().filter(|text| is_a_removal_error(text)));
        members.extend(error.map(|(pod, text)| ("message".into(), without_secrets(pod, text).into())));
    });
    keep_variables(&mut kept, &workload::reads_variable);
    kept
}

fn event(object: &Value, pods: &Pods) -> Result<Value, DecodeError> {
    let event: model::Event = Raw::Parsed(object).decode()?;
    let mut kept = model::Event::project(object);
    // Without its pod there is no telling what in the message is secret.
    let message = pods.get(event.pod_uid()).map(|pod| without_secrets(pod, event.text()));
    let is_about_no_pod = event.is_a_warning() && !["", "Pod"].contains(&&*event.involved.kind);
    let message = message.or_else(|| is_about_no_pod.then(|| without_settings(event.text())));
    kept["message"] = message.unwrap_or("[left out]".into()).into();
    Ok(kept)
}

/// The agent is believed only if its pod runs what its DaemonSet says, so the flags of both stay.
fn of_agent(object: Value) -> Value {
    let mut kept = without(&["annotations", "managedFields", "status"], object);
    keep_variables(&mut kept, &|name| name.starts_with("STUCK_POD_"));
    kept
}

/// Calls `change` for each JSON object in `value`, outermost first. The keys of labels are not fields.
fn each_object(value: &mut Value, change: &dyn Fn(&mut serde_json::Map<String, Value>)) {
    match value {
        Value::Array(entries) => entries.iter_mut().for_each(|entry| each_object(entry, change)),
        Value::Object(members) => {
            change(members);
            let fields = members.iter_mut().filter(|(key, _)| !["labels", "matchLabels"].contains(&key.as_str()));
            fields.for_each(|(_, member)| each_object(member, change));
        }
        _ => {}
    }
}

fn without(keys: &[&str], mut object: Value) -> Value {
    each_object(&mut object, &|members| members.retain(|key, _| !keys.contains(&key.as_str())));
    object
}

fn keep_variables(object: &mut Value, wanted: &dyn Fn(&str) -> bool) {
    each_object(object, &|members| {
        if let Some(Value::Array(variables)) = members.get_mut("env") {
            variables.retain(|variable| variable["name"].as_str().is_some_and(wanted));
        }
    });
}

fn with_masked_messages(mut object: Value) -> Value {
    each_object(&mut object, &|members| {
        if let Some(Value::String(message)) = members.get_mut("message") {
            *message = without_settings(message);
        }
    });
    object
}
