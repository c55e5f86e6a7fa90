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
use crate::procedure::history;
use crate::procedure::note::{ANNOTATION, Note, PodRef, TAINT};
use crate::procedure::occupancy::Occupant;
use crate::procedure::proof::Clearance;
use crate::procedure::world::{LiveNode, LivePod};
use crate::report::recovery::observer::FIELD_MANAGER;
use crate::report::webhooks;

/// The annotation with which the force-delete guard lets a pod through. Its refusal names it.
const PAST_THE_GUARD: &str = "stuck-pod-exporter/force-delete";

#[derive(Debug)]
pub(super) enum Failure {
    /// Nothing was changed, and a fresh read may lead to another action.
    Outdated,
    Fatal(anyhow::Error),
}

fn precondition(pod: &LivePod) -> Precondition<'_> {
    Precondition { version: Some(&pod.version), ..(&pod.id).into() }
}

/// The kubectl equivalent of an action, for the record.
pub(super) fn as_kubectl(action: &Action, kubectl: &Kubectl, namespace: &str) -> Option<String> {
    let taint = |node: &LiveNode, sign| {
        kubectl.line(namespace, &["taint", "node", node.name(), &format!("{TAINT}:NoSchedule{sign}")])
    };
    Some(match action {
        Action::Cordon { node, .. } | Action::Hold { node, .. } => {
            let cordon = (!node.cordoned).then(|| kubectl.line(namespace, &["cordon", node.name()]));
            let taint = (!node.is_tainted).then(|| taint(node, ""));
            cordon.into_iter().chain(taint).reduce(|first, second| format!("{first} && {second}"))?
        }
        Action::LiftTaint(node) => taint(node, "-"),
        Action::Close { node, .. } if node.cordon_is_ours() => kubectl.line(namespace, &["uncordon", node.name()]),
        Action::Drain { pods, .. } => {
            Vec::from_iter(pods.iter().map(|pod| kubectl.evict((&pod.id).into()))).join(" && ")
        }
        Action::Delete(pod) => kubectl.delete(precondition(pod), false),
        Action::ForceDelete(clearance) => kubectl.delete(precondition(clearance.pod()), true),
        Action::RemoveFinalizer(clearance, name) => {
            kubectl.remove_finalizer(precondition(clearance.pod()), clearance.pod().index_of(name), name)
        }
        _ => return None,
    })
}

pub(super) async fn apply(api: &Api, action: &Action) -> Result<(), Failure> {
    let (node, patch) = match action {
        Action::Cordon { node, note } | Action::Hold { node, note } => (node, holding(node, note)),
        Action::LiftTaint(node) => (node, with_taint(json!({}), node, false)),
        Action::SaveNote { node, note } => (node, noting(Some(note))),
        Action::Close { node, recovery, .. } => {
            let mut patch = with_taint(with_cordon(noting(None), node.cordon_is_ours().then_some(false)), node, false);
            if let Some(text) = history::with(&node.history, recovery) {
                patch["metadata"]["annotations"][history::ANNOTATION] = text.into();
            }
            (node, patch)
        }
        Action::Drain { node, pods } => return drain(api, node, pods).await.map_err(Failure::Fatal),
        Action::Delete(pod) => return judge(api, pod, delete(api, precondition(pod), false).await).await,
        Action::ForceDelete(clearance) => return force_delete(api, clearance).await,
        Action::RemoveFinalizer(clearance, name) => {
            let precondition = precondition(clearance.pod());
            let patch = precondition.finalizer_removal(clearance.pod().index_of(name), name);
            let answer = api.patch(Resource::PODS, &precondition.path(), "json", &patch).await;
            return judge(api, clearance.pod(), answer).await;
        }
        other => return Err(Failure::Fatal(anyhow!("{other} is no change to an object"))),
    };
    patch_node(api, node.name(), &node.version, patch).await.map(drop)
}

async fn delete(api: &Api, pod: Precondition<'_>, force: bool) -> Result<Value, ApiError> {
    api.write(Resource::PODS, Method::DELETE, &pod.path(), &pod.delete_options(force)).await
}

/// The pod gets the guard's annotation only if the guard refuses.
async fn force_delete(api: &Api, clearance: &Clearance) -> Result<(), Failure> {
    let pod = clearance.pod();
    let answer = delete(api, precondition(pod), true).await;
    if !answer.as_ref().is_err_and(|error| error.to_string().contains(PAST_THE_GUARD)) {
        return judge(api, pod, answer).await;
    }
    let metadata = json!({"uid": pod.id.uid, "resourceVersion": pod.version, "annotations": {PAST_THE_GUARD: clearance.reference()}});
    let annotated =
        match api.patch(Resource::PODS, &precondition(pod).path(), "merge", &json!({"metadata": metadata})).await {
            Ok(annotated) => annotated,
            refused => return judge(api, pod, refused).await,
        };
    let version = annotated["metadata"]["resourceVersion"].as_str().unwrap_or_default().into();
    let pod = &LivePod { version, ..pod.clone() };
    judge(api, pod, delete(api, precondition(pod), true).await).await
}

/// Dry runs come first, so that a node whose budgets refuse from the start loses no pod for nothing.
async fn drain(api: &Api, node: &str, pods: &[Occupant]) -> anyhow::Result<()> {
    for (query, pod) in ["?dryRun=All", ""].into_iter().flat_map(|query| pods.iter().map(move |pod| (query, pod))) {
        let (path, body) = Precondition::from(&pod.id).eviction();
        let Err(error) = api.write(Resource::PODS, Method::POST, &(path + query), &body).await else { continue };
        let Some(now) = read_exactly(api, &pod.id).await? else { continue };
        let budgets = Vec::from_iter(pod.budgets.iter().map(|(name, _)| &**name)).join(", ");
        let budgets = if budgets.is_empty() { budgets } else { format!(" (disruption budget {budgets})") };
        bail!(
            "{node} is not drained, since the eviction of {}{budgets} was refused: {}. To reboot under its pods and \
             budgets all the same, pass --skip-drain",
            pod.id,
            probe::refusal(&now, &error)
        );
    }
    Ok(())
}

/// The patch that writes the note, or removes it.
pub(super) fn noting(note: Option<&Note>) -> Value {
    json!({"metadata": {"annotations": {ANNOTATION: note.map(|note| json!(note).to_string())}}})
}

/// The patch that writes the note, and adds whichever of the cordon and the taint is missing.
pub(super) fn holding(node: &LiveNode, note: &Note) -> Value {
    with_taint(with_cordon(noting(Some(note)), (!node.cordoned).then_some(true)), node, true)
}

/// It replaces the whole list, which the resource version makes safe.
fn with_taint(mut patch: Value, node: &LiveNode, is_wanted: bool) -> Value {
    if node.is_tainted != is_wanted {
        let own = is_wanted.then(|| json!({"key": TAINT, "effect": "NoSchedule"}));
        patch["spec"]["taints"] = node.other_taints.iter().cloned().chain(own).collect();
    }
    patch
}

fn with_cordon(mut patch: Value, cordon: Option<bool>) -> Value {
    if let Some(cordon) = cordon {
        patch["spec"] = json!({"unschedulable": cordon.then_some(true)});
    }
    patch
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
pub(super) async fn patch_node(api: &Api, name: &str, version: &str, mut patch: Value) -> Result<String, Failure> {
    patch["metadata"]["resourceVersion"] = version.into();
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
