//! Carries out one change to an object. The server refuses each request if its object changed after it was read.

use anyhow::{Context, anyhow, bail};
use http::Method;
use serde_json::{Value, json};

use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::precondition::Precondition;
use crate::api::resource::Resource;
use crate::api::wire::{Raw, model};
use crate::diagnosis::facts::Lookup;
use crate::plugin::kubectl::Kubectl;
use crate::plugin::probe;
use crate::plugin::session::Session;
use crate::procedure::action::Action;
use crate::procedure::note::{ANNOTATION, Note, PodRef};
use crate::procedure::world::LivePod;
use crate::report::recovery::observer::FIELD_MANAGER;
use crate::report::webhooks;

#[derive(Debug)]
pub(super) enum Failure {
    /// Nothing was changed, and a fresh read may lead to another action.
    Outdated,
    Fatal(anyhow::Error),
}

fn precondition(pod: &LivePod) -> Precondition<'_> {
    Precondition { namespace: &pod.id.namespace, name: &pod.id.name, uid: &pod.id.uid, version: Some(&pod.version) }
}

/// The kubectl equivalent of an action, for the record.
pub(super) fn as_kubectl(action: &Action, kubectl: &Kubectl, namespace: &str) -> Option<String> {
    Some(match action {
        Action::Cordon { node, .. } if !node.cordoned => kubectl.line(namespace, &["cordon", node.name()]),
        Action::Uncordon(node) => kubectl.line(namespace, &["uncordon", node.name()]),
        Action::Delete(pod) => kubectl.delete(precondition(pod), false),
        Action::ForceDelete(clearance) => kubectl.delete(precondition(clearance.pod()), true),
        Action::RemoveFinalizer(clearance, name) => kubectl.remove_finalizer(precondition(clearance.pod()), 0, name),
        _ => return None,
    })
}

pub(super) async fn apply(api: &Api, action: &Action) -> Result<(), Failure> {
    let delete = async |pod, force| {
        let answer = api
            .write(Resource::PODS, Method::DELETE, &precondition(pod).path(), &precondition(pod).delete_options(force))
            .await;
        judge(api, pod, answer).await
    };
    let (node, note, cordon) = match action {
        Action::Cordon { node, note } => (node, Some(note), (!node.cordoned).then_some(true)),
        Action::SaveNote { node, note } => (node, note.as_ref(), None),
        Action::Uncordon(node) => (node, None, Some(false)),
        Action::Delete(pod) => return delete(pod, false).await,
        Action::ForceDelete(clearance) => return delete(clearance.pod(), true).await,
        Action::RemoveFinalizer(clearance, name) => {
            let precondition = precondition(clearance.pod());
            let answer =
                api.patch(Resource::PODS, &precondition.path(), "json", &precondition.finalizer_removal(0, name)).await;
            return judge(api, clearance.pod(), answer).await;
        }
        other => return Err(Failure::Fatal(anyhow!("{other} is no change to an object"))),
    };
    patch_node(api, node.name(), &node.version, note, cordon).await.map(drop)
}

/// `None` once that UID is gone, even if its name is back.
async fn read_exactly(api: &Api, id: &PodRef) -> anyhow::Result<Option<model::Pod>> {
    let answer = api.get::<model::Pod>(Resource::PODS, &id.namespace, &id.name).await;
    Ok(match answer.with_context(|| format!("cannot read pod {id}"))? {
        Lookup::Found(pod) if pod.metadata.uid == id.uid => Some(pod),
        _ => None,
    })
}

async fn judge(api: &Api, pod: &LivePod, answer: Result<Value, ApiError>) -> Result<(), Failure> {
    let Err(error) = answer else { return Ok(()) };
    // A failed JSON patch test is not reported as a conflict, so the pod itself is asked.
    Err(match read_exactly(api, &pod.id).await.map_err(Failure::Fatal)? {
        Some(now) if now.metadata.resource_version == pod.version => {
            Failure::Fatal(anyhow!("cannot change {}: {}", pod.id, probe::refusal(&now, &error)))
        }
        _ => Failure::Outdated,
    })
}

/// Returns the node's new resource version.
pub(super) async fn patch_node(
    api: &Api,
    name: &str,
    version: &str,
    note: Option<&Note>,
    cordon: Option<bool>,
) -> Result<String, Failure> {
    let note = note.map(|note| json!(note).to_string());
    let mut patch = json!({"metadata": {"resourceVersion": version, "annotations": {ANNOTATION: note}}});
    if let Some(cordon) = cordon {
        patch["spec"] = json!({"unschedulable": cordon.then_some(true)});
    }
    let url = format!("{}?fieldManager={FIELD_MANAGER}", Resource::NODES.object_path("", name));
    match api.patch(Resource::NODES, &url, "merge", &patch).await {
        Ok(node) => Ok(Raw::Parsed(&node).header().map_or(version.into(), |header| header.resource_version.into())),
        Err(error) if error.code() == Some(409) || error.is_not_found() => Err(Failure::Outdated),
        Err(error) => Err(Failure::Fatal(anyhow!("cannot update node {name}: {error}"))),
    }
}

/// Fails, with the webhooks to suspect, if admission would refuse the removal of the pod's first finalizer.
pub(super) async fn probe(api: &Api, session: &Session, action: &Action) -> anyhow::Result<()> {
    let Action::Probe(pod) = action else { return Ok(()) };
    let object = read_exactly(api, &pod.id).await?;
    let Some(object) = object.filter(|object| !object.metadata.finalizers.is_empty()) else { return Ok(()) };
    let probe = probe::removal(api, &object, 0).await.map_err(|what| anyhow!("cannot make {what}"))?;
    // If the controller got there first, the refusal was about that.
    if probe.accepted || read_exactly(api, &pod.id).await?.is_none_or(|now| now != object) {
        return Ok(());
    }
    let hooks = session.read(|cluster| webhooks::matching(cluster.snapshot, &object)).await.unwrap_or_default();
    let suspects = hooks.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
    let advice = format!(
        ". Webhooks that match: {suspects}. Exempt this pod, let its controller finish, then restore the webhook"
    );
    bail!(
        "removing a finalizer from {} would be refused: {}{}",
        pod.id,
        probe.message,
        if hooks.is_empty() { "" } else { &advice }
    )
}
