//! Cuts an object down to what is read of it, and to what is safe to attach to a ticket.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::query::{Address, Query};
use crate::api::secrets::without_secrets;
use crate::api::wire::{DecodeError, Field, Raw, Time, model};
use crate::diagnosis::workload;
use crate::procedure::note;
use crate::survey::agent;
use crate::survey::kinds::Kind;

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

#[derive(Default)]
pub(super) struct Reducer {
    /// The terminating pods by UID, whose events can quote their secrets.
    pods: HashMap<String, model::Pod>,
}

impl Reducer {
    pub fn reduce(&mut self, query: &Query, address: Address, object: Value) -> Result<Value, DecodeError> {
        let kind = Kind::with_plural(address.plural).filter(|kind| kind.group == address.group && !query.metadata_only);
        let mut kept = match kind.map(|kind| kind.name) {
            None => json!({}),
            Some("Pod" | "DaemonSet") if query.label_selector == agent::LABEL => of_agent(object.clone()),
            Some("Pod") => self.pod(&object)?,
            Some("Event") => {
                let event: model::Event = Raw::Parsed(&object).decode()?;
                let mut kept = model::Event::project(&object);
                // Without its pod there is no telling what in the message is secret.
                let message = self.pods.get(event.pod_uid()).map(|pod| without_secrets(pod, event.text()));
                kept["message"] = message.unwrap_or("[left out]".into()).into();
                kept
            }
            Some(_) => without(&UNSAFE, object.clone()),
        };
        kept["metadata"] = model::Metadata::project(&object["metadata"]);
        if let Some(Value::Object(annotations)) = kept["metadata"].get_mut("annotations") {
            annotations.retain(|key, _| key == note::ANNOTATION || workload::reads_annotation(key));
        }
        if let Some(kind) = kind {
            kept["kind"] = kind.name.into();
            kept["apiVersion"] = format!("{}/{}", address.group, address.version).trim_start_matches('/').into();
        }
        Ok(kept)
    }

    fn pod(&mut self, object: &Value) -> Result<Value, DecodeError> {
        let pod: model::Pod = Raw::Parsed(object).decode()?;
        let mut kept = model::Pod::project(object);
        keep_variables(&mut kept, &workload::reads_variable);
        redact_messages(&mut kept["status"], &pod);
        if pod.metadata.deleted != Time::Absent {
            self.pods.insert(pod.metadata.uid.clone(), pod);
        }
        Ok(kept)
    }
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

fn redact_messages(status: &mut Value, pod: &model::Pod) {
    each_object(status, &|members| {
        if let Some(Value::String(message)) = members.get_mut("message") {
            *message = without_secrets(pod, message);
        }
    });
}
