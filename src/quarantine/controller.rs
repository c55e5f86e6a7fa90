//! Twice a second, compares each Node's quarantine with the wanted one, and mends those that differ.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use super::limit::MaxNodes;
use super::metrics::{Decline, Report};
use super::rule::Case;
use super::write;
use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::extract;
use crate::api::resource::Resource;
use crate::api::wire::Raw;
use crate::daemon::lease::Leadership;
use crate::diagnosis::facts::{Lookup, Node, Surroundings};
use crate::index::view::SharedView;
use crate::index::watched::Watched;

const INTERVAL: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(10);
/// Longer than a view that counts as current can lag.
const MAX_LAG: Duration = Duration::from_secs(90);
const CONCURRENCY: usize = 8;

pub(super) struct Controller {
    pub api: Api,
    pub view: SharedView,
    pub threshold: Duration,
    pub max_nodes: MaxNodes,
    /// `None` without `--apply`.
    pub leadership: Option<Leadership>,
    pub report: Arc<Mutex<Report>>,
}

/// By name: each Node that has a watched pod or a trace of a quarantine.
type Subjects = BTreeMap<String, (Arc<Node>, Vec<Watched>)>;

/// By node.
#[derive(Default)]
struct Memory {
    /// When a quarantine may have been begun that the view does not show yet.
    begun: HashMap<String, Instant>,
    failed: HashMap<String, Instant>,
    declined: HashMap<String, Decline>,
}

impl Controller {
    /// Never returns.
    pub async fn run(self) {
        let (this, mut memory) = (&self, Memory::default());
        loop {
            tokio::time::sleep(INTERVAL).await;
            let mend = |(name, pods, may_begin): (String, Vec<Watched>, bool)| async move {
                (this.mend(&name, &pods, may_begin).await, name)
            };
            let mut outcomes = futures::stream::iter(self.choose(&mut memory)).map(mend).buffer_unordered(CONCURRENCY);
            while let Some((outcome, node)) = outcomes.next().await {
                let label = match outcome {
                    Ok(false) => continue,
                    Ok(true) => "success",
                    Err(error) if error.code() == Some(409) || error.is_not_found() => "conflict",
                    Err(error) => {
                        tracing::warn!(node, "cannot change the node's quarantine: {error}; retrying");
                        memory.failed.insert(node, Instant::now());
                        "error"
                    }
                };
                *self.report.lock().writes.entry(label).or_default() += 1;
            }
        }
    }

    /// Also whether the view is current, and how many nodes there are.
    fn look(&self, now: Timestamp) -> (Subjects, bool, usize) {
        let mut view = self.view.lock();
        let watched = view.watched(now);
        let mut subjects =
            Subjects::from_iter(view.quarantines().map(|(name, node)| (name.into(), (node.clone(), Vec::new()))));
        for one in watched {
            if let Lookup::Found(node) = view.node(one.item.node_name()) {
                subjects.entry(one.item.node_name().into()).or_insert((node, Vec::new())).1.push(one);
            }
        }
        (subjects, view.sources.is_synced() && view.sources.is_up(Resource::NODES), view.unreachable_nodes().1)
    }

    /// The nodes to mend, each with its pods and with whether a quarantine may begin there. Also updates the report.
    fn choose(&self, memory: &mut Memory) -> Vec<(String, Vec<Watched>, bool)> {
        let now = Timestamp::now();
        let ((subjects, is_current, nodes), mut declined) = (self.look(now), HashMap::new());
        let (mut held, mut changes) = (BTreeMap::new(), Vec::new());
        for (name, (node, pods)) in subjects {
            let case = Case { node: &node, pods: &pods, threshold: self.threshold };
            let (current, wanted) = (case.current(), case.wanted(now));
            if current.exempt && case.wedged(&wanted.note).next().is_some() {
                declined.insert(name.clone(), Decline::Exempt);
            }
            if wanted != current {
                let urgency = (!wanted.unkillable, wanted.note.pods.iter().map(|pod| pod.due).min());
                changes.push((urgency, name.clone(), pods, wanted.holds() && !current.holds()));
            }
            held.extend(current.holds().then_some((name, current)));
        }
        changes.sort_by_key(|(urgency, ..)| *urgency);
        memory.begun.retain(|name, at| !held.contains_key(name) && at.elapsed() < MAX_LAG);
        memory.failed.retain(|_, at| at.elapsed() < RETRY);

        let max_nodes = self.max_nodes.of(nodes);
        let mut taken = HashSet::<String>::from_iter(held.keys().chain(memory.begun.keys()).cloned());
        let mut chosen = Vec::new();
        for (_, name, pods, begins) in changes {
            let has_room = !begins || taken.contains(&name) || taken.len() < max_nodes;
            taken.extend((begins && has_room).then(|| name.clone()));
            let reason = match &self.leadership {
                _ if !is_current => Decline::ViewNotCurrent,
                _ if !has_room => Decline::MaxNodes,
                None => Decline::ReportOnly,
                Some(leadership) if !leadership.is_held() => Decline::NotLeader,
                _ if memory.failed.contains_key(&name) => Decline::WriteFailed,
                _ => {
                    memory.begun.extend(begins.then(|| (name.clone(), Instant::now())));
                    chosen.push((name, pods, begins));
                    continue;
                }
            };
            declined.insert(name, reason);
        }
        for (node, reason) in declined.iter().filter(|(node, reason)| memory.declined.get(*node) != Some(reason)) {
            tracing::info!(node, %reason, "not changing the node's quarantine");
        }
        let mut report = self.report.lock();
        (report.held, report.declined, report.max_nodes) = (held, declined.values().copied().collect(), max_nodes);
        memory.declined = declined;
        chosen
    }

    /// Decides afresh on the Node as it is now, since the view may lag. Returns whether it wrote.
    async fn mend(&self, name: &str, pods: &[Watched], may_begin: bool) -> Result<bool, ApiError> {
        let Lookup::Found(object) = self.api.get::<Value>(Resource::NODES, "", name).await? else { return Ok(false) };
        let node = extract::node(&Raw::Parsed(&object).decode()?);
        let case = Case { node: &node, pods, threshold: self.threshold };
        let (current, wanted) = (case.current(), case.wanted(Timestamp::now()));
        let may_write = self.leadership.as_ref().is_some_and(Leadership::is_held)
            && (may_begin || current.holds() || !wanted.holds());
        if wanted == current || !may_write {
            return Ok(false);
        }
        write::apply(&self.api, object, &current, &wanted).await?;
        let (pods, unkillable) = (wanted.note.names(), wanted.unkillable);
        tracing::info!(
            node = name,
            pods,
            unkillable,
            "{}",
            if wanted.holds() { "node is quarantined" } else { "quarantine is lifted" }
        );
        Ok(true)
    }
}
