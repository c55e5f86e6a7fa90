//! The writes that release one pod.

use http::Method;
use serde_json::json;

use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::extract::RELEASED_CONDITION;
use crate::api::precondition::Precondition;
use crate::api::resource::Resource;
use crate::api::wire::Raw;
use crate::diagnosis::facts::Pod;

const REASON: &str = "NodeUnreachable";

fn precondition<'a>(pod: &'a Pod, version: &'a str) -> Precondition<'a> {
    Precondition { namespace: &pod.namespace, name: &pod.name, uid: &pod.uid, version: Some(version) }
}

fn message(pod: &Pod) -> String {
    let node = pod.node.as_deref().unwrap_or_default();
    format!(
        "Released as its annotation allows, because node {node} is unreachable. Its processes may still be running there."
    )
}

/// Adds the condition, and sets the phase unless it is terminal. Returns the pod's new resource version.
pub(super) async fn mark(api: &Api, pod: &Pod) -> Result<String, ApiError> {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let condition = json!({"type": RELEASED_CONDITION, "status": "True", "reason": REASON, "message": message(pod), "lastTransitionTime": now});
    let mut patch = json!({"metadata": {"uid": pod.uid, "resourceVersion": pod.resource_version}, "status": {"conditions": [condition]}});
    if !pod.phase.is_terminal() {
        patch["status"]["phase"] = "Failed".into();
    }
    let marked = api
        .patch(Resource::PODS, &format!("{}/status", precondition(pod, "").path()), "strategic-merge", &patch)
        .await?;
    Ok(Raw::Parsed(&marked).header()?.resource_version.into())
}

pub(super) async fn announce(api: &Api, pod: &Pod) -> Result<(), ApiError> {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let event = json!({
        "metadata": {"generateName": "stuck-pod-released-"},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid},
        "type": "Warning", "reason": RELEASED_CONDITION, "message": message(pod),
        "source": {"component": "stuck-pod-releaser"}, "firstTimestamp": now, "lastTimestamp": now, "count": 1,
    });
    api.write(Resource::EVENTS, Method::POST, &Resource::EVENTS.within(Some(&pod.namespace)).path(), &event)
        .await
        .map(drop)
}

/// Finalizers stay.
pub(super) async fn delete(api: &Api, pod: &Pod, version: &str) -> Result<(), ApiError> {
    let precondition = precondition(pod, version);
    api.write(Resource::PODS, Method::DELETE, &precondition.path(), &precondition.delete_options(true)).await.map(drop)
}
