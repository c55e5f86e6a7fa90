//! Brings one Node to its wanted quarantine. It changes only its own taint, condition and annotation.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::resource::Resource;
use crate::diagnosis::quarantine::{CONDITION, KEY, Quarantine};

/// `node` is as it was just read, and each write is refused if it has changed since.
///
/// The condition comes after the taint and goes before it, so that no engine is asked to repair a node that is open.
pub(super) async fn apply(
    api: &Api,
    mut node: Value,
    current: &Quarantine,
    wanted: &Quarantine,
) -> Result<(), ApiError> {
    if current.unkillable && !wanted.unkillable {
        node = set_condition(api, &node, json!({"type": CONDITION, "$patch": "delete"})).await?;
    }
    if (current.tainted, &current.note) != (wanted.tainted, &wanted.note) {
        let others = node["spec"]["taints"].as_array().into_iter().flatten().filter(|taint| taint["key"] != KEY);
        let own = wanted.tainted.then(|| json!({"key": KEY, "effect": "NoSchedule"}));
        let mut change = json!({"spec": {"taints": Value::from_iter(others.cloned().chain(own))}});
        if current.note != wanted.note {
            change["metadata"] = json!({"annotations": {KEY: json!(wanted.note).to_string()}});
        }
        node = patch(api, &node, "", "merge", change).await?;
    }
    if wanted.unkillable && !current.unkillable {
        let now = format!("{:.0}", Timestamp::now());
        let condition = json!({
            "type": CONDITION, "status": "True", "reason": "ContainerKillFailed", "lastTransitionTime": now, "lastHeartbeatTime": now,
            "message": format!("The kubelet cannot kill a GPU pod. The node is quarantined for {}.", wanted.note.names()),
        });
        set_condition(api, &node, condition).await?;
    }
    Ok(())
}

/// A JSON merge patch would replace the other conditions.
async fn set_condition(api: &Api, node: &Value, condition: Value) -> Result<Value, ApiError> {
    patch(api, node, "/status", "strategic-merge", json!({"status": {"conditions": [condition]}})).await
}

async fn patch(api: &Api, node: &Value, part: &str, kind: &str, mut change: Value) -> Result<Value, ApiError> {
    change["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"].clone();
    let path = Resource::NODES.object_path("", node["metadata"]["name"].as_str().unwrap_or_default());
    api.patch(Resource::NODES, &format!("{path}{part}?fieldManager=stuck-pod-quarantine"), kind, &change).await
}
