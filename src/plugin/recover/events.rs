//! The Events that a recovery leaves on its Nodes, for those who do not have its journal.

use std::collections::BTreeMap;

use futures::StreamExt;
use heck::ToUpperCamelCase;
use http::Method;
use serde_json::json;

use super::journal::{EntryKind, JournalEntry};
use crate::api::client::Api;
use crate::api::resource::Resource;
use crate::plugin::output::notice;
use crate::procedure::action::Action;
use crate::procedure::world::World;
use crate::report::recovery::observer::FIELD_MANAGER;

/// Where Kubernetes keeps the Events of objects that have no namespace.
const NAMESPACE: &str = "default";
const MAX_MESSAGE_BYTES: usize = 1024;
const CONCURRENCY: usize = 8;

#[derive(Default)]
pub(super) struct Events {
    /// By node and reason, so that a step over many pods leaves one on each node.
    pending: BTreeMap<(String, String), Vec<String>>,
    /// The node of each pod of the recovery, by UID.
    nodes: BTreeMap<String, String>,
    is_forbidden: bool,
}

impl Events {
    pub fn new(world: &World) -> Self {
        Self {
            nodes: world.pods.iter().map(|pod| (pod.id.uid.clone(), pod.id.node.clone())).collect(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, action: &Action, entry: &JournalEntry) {
        let step = entry.step.as_deref().or(matches!(action, Action::Close { .. }).then_some("finished"));
        let Some(step) = step else { return };
        let failed = if entry.event == EntryKind::Failed { "Failed" } else { "" };
        let reason = format!("StuckPodRecovery{}{failed}", step.to_upper_camel_case());
        let nodes = match action {
            Action::Quiesce { job, .. } => job.stuck.iter().filter_map(|uid| self.nodes.get(uid).cloned()).collect(),
            _ => Vec::from_iter(action.topic().node().map(String::from)),
        };
        for node in nodes {
            let texts = self.pending.entry((node, reason.clone())).or_default();
            texts.extend((texts.last() != Some(&entry.text)).then(|| entry.text.clone()));
        }
    }

    /// A failure stops nothing: the note and the journal are the record.
    pub async fn send(&mut self, api: &Api, world: &World) {
        let (now, path) = (format!("{:.0}", jiff::Timestamp::now()), Resource::EVENTS.within(Some(NAMESPACE)).path());
        let event = |((node, reason), texts): ((String, String), Vec<String>)| {
            let message = format!("{}: {}", world.operator, texts.join(". "));
            Some(json!({
                "metadata": {"generateName": "stuck-pod-recovery-"},
                "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node, "uid": world.node(&node)?.identity.node_uid},
                "type": if reason.ends_with("Failed") { "Warning" } else { "Normal" },
                "reason": reason, "message": message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)],
                "source": {"component": FIELD_MANAGER}, "firstTimestamp": now, "lastTimestamp": now, "count": 1,
            }))
        };
        let events = std::mem::take(&mut self.pending).into_iter().filter(|_| !self.is_forbidden).filter_map(event);
        let post = async |event| api.write(Resource::EVENTS, Method::POST, &path, &event).await;
        let answers: Vec<_> = futures::stream::iter(events).map(post).buffered(CONCURRENCY).collect().await;
        if let Some(error) = answers.into_iter().find_map(Result::err) {
            notice(&format!("Cannot leave an Event on the Node, which takes create on events in {NAMESPACE}: {error}"));
            self.is_forbidden = error.code() == Some(403);
        }
    }
}
