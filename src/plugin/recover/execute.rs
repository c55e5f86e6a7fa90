//! Carries out one change. Each request is refused by the server if its object changed after it was read.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use http::Method;
use serde_json::{Value, json};

use super::observe::{FIELD_MANAGER, read_exactly};
use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::resource::Resource;
use crate::api::tie::Tie;
use crate::plugin::kubectl::Kubectl;
use crate::plugin::shell::join;
use crate::procedure::action::Action;
use crate::procedure::note::{ANNOTATION, Note};
use crate::procedure::world::{LiveNode, LivePod};
use crate::survey::finalizers::refusal;

#[derive(Debug)]
pub(super) enum Failure {
    /// Nothing was changed, and a fresh read may lead to another action.
    Outdated,
    Fatal(anyhow::Error),
}

pub(super) struct Executor<'a> {
    pub api: &'a Api,
    pub timeout: Duration,
}

fn tie(pod: &LivePod) -> Tie<'_> {
    Tie { namespace: &pod.id.namespace, name: &pod.id.name, uid: &pod.id.uid, version: Some(&pod.version) }
}

/// The kubectl equivalent of an action, for the record.
pub(super) fn as_kubectl(action: &Action, kubectl: &Kubectl, namespace: &str) -> Option<String> {
    Some(match action {
        Action::Cordon { node, .. } if !node.cordoned => kubectl.line(namespace, &["cordon", &node.name]),
        Action::Uncordon(node) => kubectl.line(namespace, &["uncordon", &node.name]),
        Action::Delete(pod) => kubectl.delete(tie(pod), false),
        Action::ForceDelete(clearance) => kubectl.delete(tie(clearance.pod()), true),
        Action::RemoveFinalizer(clearance) => {
            kubectl.remove_finalizer(tie(clearance.pod()), 0, clearance.pod().finalizers.first()?)
        }
        _ => return None,
    })
}

impl Executor<'_> {
    /// `command` is the action's outside command, unless it has none or the operator runs it.
    pub async fn apply(&self, action: &Action, command: Option<&[String]>) -> Result<(), Failure> {
        match action {
            Action::Cordon { node, note } => {
                self.patch_node(&node.name, &node.version, Some(note), (!node.cordoned).then_some(true)).await.map(drop)
            }
            Action::SaveNote { node, note } => {
                self.patch_node(&node.name, &node.version, note.as_ref(), None).await.map(drop)
            }
            Action::Uncordon(node) => self.patch_node(&node.name, &node.version, None, Some(false)).await.map(drop),
            Action::Quiesce { .. } => self.run(command).await.map_err(Failure::Fatal),
            Action::Reboot { node, note } => self.reboot(node, note, command).await,
            Action::Delete(pod) => self.delete(pod, false).await,
            Action::ForceDelete(clearance) => self.delete(clearance.pod(), true).await,
            Action::RemoveFinalizer(clearance) => {
                let (pod, tie) = (clearance.pod(), tie(clearance.pod()));
                let answer = self
                    .api
                    .patch(Resource::PODS, &tie.path(), "json", &tie.finalizer_removal(0, &pod.finalizers[0]))
                    .await;
                self.judge(pod, answer).await
            }
            _ => Ok(()),
        }
    }

    async fn delete(&self, pod: &LivePod, force: bool) -> Result<(), Failure> {
        self.judge(
            pod,
            self.api.write(Resource::PODS, Method::DELETE, &tie(pod).path(), &tie(pod).delete_options(force)).await,
        )
        .await
    }

    async fn judge(&self, pod: &LivePod, answer: Result<Value, ApiError>) -> Result<(), Failure> {
        let Err(error) = answer else { return Ok(()) };
        // A failed JSON patch test is not reported as a conflict, so the pod itself is asked.
        Err(match read_exactly(self.api, &pod.id).await.map_err(Failure::Fatal)? {
            Some(now) if now.metadata.resource_version == pod.version => Failure::Fatal(anyhow!(refusal(&now, &error))),
            _ => Failure::Outdated,
        })
    }

    /// Returns the node's new resource version.
    async fn patch_node(
        &self,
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
        match self.api.patch(Resource::NODES, &url, "merge", &patch).await {
            Ok(node) => Ok(node["metadata"]["resourceVersion"].as_str().unwrap_or(version).into()),
            Err(error) if error.code() == Some(409) || error.is_not_found() => Err(Failure::Outdated),
            Err(error) => Err(Failure::Fatal(anyhow!("cannot update node {name}: {error}"))),
        }
    }

    /// Writing the note first also keeps two operators from both rebooting.
    async fn reboot(&self, node: &LiveNode, note: &Note, command: Option<&[String]>) -> Result<(), Failure> {
        let version = self.patch_node(&node.name, &node.version, Some(note), None).await?;
        let Err(error) = self.run(command).await else { return Ok(()) };
        // The reboot may have started all the same if the command ran out of time, or if the node has changed since.
        let withdrawn = !error.is::<tokio::time::error::Elapsed>()
            && self.patch_node(&node.name, &version, node.note.as_ref(), None).await.is_ok();
        let next = if withdrawn {
            "The next run asks for it again; if it did start, pass --by-hand reboot"
        } else {
            "It may have started, so the next run waits for it"
        };
        Err(Failure::Fatal(anyhow!("{error:#}; a force delete is no substitute for the reboot. {next}")))
    }

    async fn run(&self, command: Option<&[String]>) -> anyhow::Result<()> {
        let Some(command @ [program, arguments @ ..]) = command else { return Ok(()) };
        let mut child = tokio::process::Command::new(program);
        let status = tokio::time::timeout(self.timeout, child.args(arguments).kill_on_drop(true).status()).await;
        let status = status
            .with_context(|| format!("{program} did not finish"))?
            .with_context(|| format!("cannot run {program}"))?;
        ensure!(status.success(), "{} failed with {status}", join(command));
        Ok(())
    }
}
