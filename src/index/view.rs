//! The in-memory view of the cluster. Watches write it, and everything else only reads.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::Histogram;

use super::claims::Claims;
use super::directory::Directory;
use super::jobs::Jobs;
use super::kill_failures::KillFailures;
use super::pods::{Pods, Tracked};
use super::sources::{Coverage, Sources};
use crate::api::resource::Resource;
use crate::diagnosis::facts::{Evidence, KillFailure, Lookup, Node, NodeState, Pod, Surroundings};
use crate::diagnosis::item::Item;

const REMOVAL_LIFETIME: SignedDuration = SignedDuration::from_hours(1);
const MAX_REMOVALS: usize = 2000;
const LATENESS_BUCKETS: [f64; 12] = [0., 1., 5., 15., 30., 60., 120., 300., 900., 3600., 21600., 86400.];

pub(crate) type SharedView = Arc<Mutex<View>>;

/// A stuck pod that left the API while it may have been running.
#[derive(Clone, Debug)]
pub(crate) struct Removal {
    pub item: Item,
    pub at: Timestamp,
    boot_id: Option<String>,
}

#[derive(Debug)]
pub(crate) struct View {
    pub sources: Sources,
    pub(super) pods: Pods,
    pub(super) nodes: Directory<Arc<Node>>,
    pub(super) namespaces: Directory<()>,
    pub(super) jobs: Jobs,
    pub(super) claims: Claims,
    pub(super) lateness: Histogram,
    pub(super) max_pods: usize,
    kill_failures: KillFailures,
    removals: VecDeque<Removal>,
}

impl View {
    pub fn shared(threshold: Duration, max_pods: usize) -> SharedView {
        Arc::new(Mutex::new(Self {
            sources: Sources::default(),
            pods: Pods::new(threshold),
            nodes: Directory::new(Resource::NODES),
            namespaces: Directory::new(Resource::NAMESPACES),
            jobs: Jobs::default(),
            claims: Claims::default(),
            lateness: Histogram::new(LATENESS_BUCKETS),
            max_pods,
            kill_failures: KillFailures::new(),
            removals: VecDeque::new(),
        }))
    }

    pub fn node_of(&self, pod: &Pod) -> Lookup<Arc<Node>> {
        pod.node.as_ref().map_or(Lookup::Unknown, |name| self.node(name))
    }

    /// How many nodes are unreachable, and how many there are.
    pub fn unreachable_nodes(&self) -> (usize, usize) {
        let known = self.nodes.entries.values().filter_map(Lookup::found);
        (known.filter(|node| node.state() == NodeState::Unreachable).count(), self.nodes.entries.len())
    }

    pub(super) fn evidence(&self, pod: &Pod) -> Evidence {
        Evidence::about(pod, self)
    }

    fn item(&self, pod: &Arc<Pod>, now: Timestamp) -> Item {
        Item::new(pod.clone(), &self.evidence(pod), now)
    }

    /// In no order.
    pub fn stuck(&self, now: Timestamp) -> Vec<Item> {
        self.pods.stuck(now).map(|pod| self.item(pod, now)).collect()
    }

    pub(super) fn removals(&self, now: Timestamp) -> impl Iterator<Item = &Removal> {
        self.removals.iter().filter(move |removal| self.still_matters(removal, now))
    }

    fn still_matters(&self, removal: &Removal, now: Timestamp) -> bool {
        let machine_is_the_same = match (self.node_of(&removal.item.pod), &removal.boot_id) {
            (Lookup::Missing, _) => false,
            (Lookup::Found(node), Some(boot_id)) => node.boot_id.is_empty() || node.boot_id == *boot_id,
            _ => true,
        };
        machine_is_the_same && now.duration_since(removal.at) < REMOVAL_LIFETIME
    }

    pub(super) fn record_kill_failure(&mut self, namespace: &str, uid: &str, failure: KillFailure) {
        self.kill_failures.record(namespace, uid, failure);
        self.kill_failures.prune(self.pods.all().map(Arc::as_ref));
    }

    /// A watch saw the pod leave. `last` is its final state, if that decoded.
    pub(super) fn pod_deleted(&mut self, uid: &str, last: Option<Pod>, now: Timestamp) {
        if let Some(pod) = last {
            self.pods.update(pod, now);
        }
        let Some(tracked) = self.pods.remove(uid) else { return };
        if let Some(late) = tracked.promised.overdue(now) {
            // Deadlines are whole seconds, so a fraction of one is not late.
            self.lateness.observe(late.as_secs().max(0) as f64);
        }
        if let Some(item) = self.log_departure(&tracked, now).filter(|item| item.verdict.may_be_running) {
            let current_boot = || boot_id(&self.node_of(&item.pod)).filter(|_| self.sources.is_up(Resource::NODES));
            let boot_id = tracked.boot_id.or_else(current_boot);
            self.removals.push_back(Removal { item, at: now, boot_id });
            if self.removals.len() > self.max_pods.min(MAX_REMOVALS) {
                let without_gpus = self.removals.iter().position(|removal| removal.item.gpus == 0);
                self.removals.remove(without_gpus.unwrap_or(0));
            }
        }
    }

    /// Replaces the pods of `namespace`, or of all. `present` also names those that did not decode, which stay.
    pub(super) fn replace_pods(
        &mut self,
        namespace: Option<&str>,
        pods: Vec<Pod>,
        present: &HashSet<String>,
        now: Timestamp,
    ) {
        // When and in what state these left is unknown, so they count neither as late nor as unconfirmed.
        for tracked in self.pods.remove_absent(namespace, present) {
            self.log_departure(&tracked, now);
        }
        pods.into_iter().for_each(|pod| self.pods.update(pod, now));
    }

    /// Does what time alone calls for. What is served does not depend on it, but is computed when asked for.
    pub(super) fn tick(&mut self, now: Timestamp) {
        self.nodes.note_missing(self.pods.all().filter_map(|pod| pod.node.as_ref()), &self.sources);
        self.namespaces.note_missing(self.pods.all().map(|pod| &pod.namespace), &self.sources);
        // An outdated boot ID would later pass for a reboot.
        let nodes_are_current = self.sources.is_up(Resource::NODES);
        if nodes_are_current {
            self.pods.note_boots(|pod| boot_id(&self.nodes.get(pod.node.as_ref()?, &self.sources)));
        }
        let mut removals = std::mem::take(&mut self.removals);
        removals.retain(|removal| self.still_matters(removal, now));
        for removal in removals.iter_mut().filter(|removal| nodes_are_current && removal.boot_id.is_none()) {
            removal.boot_id = boot_id(&self.node_of(&removal.item.pod));
        }
        self.removals = removals;
        if self.sources.is_up(Resource::NAMESPACES) && self.namespaces.complete {
            self.sources.note_missing_namespaces(|name| !self.namespaces.entries.contains_key(name));
        }
        if self.sources.coverage() != Coverage::None {
            for pod in self.pods.newly_stuck(now) {
                log("pod is stuck", &self.item(&pod, now));
            }
        }
    }

    /// Returns the pod's last verdict, if it was stuck.
    fn log_departure(&self, tracked: &Tracked, now: Timestamp) -> Option<Item> {
        let item = self.pods.is_stuck(&tracked.pod, now).then(|| self.item(&tracked.pod, now))?;
        if !tracked.announced {
            log("pod is stuck", &item);
        }
        log("stuck pod is gone", &item);
        Some(item)
    }
}

impl Surroundings for View {
    fn node(&self, name: &str) -> Lookup<Arc<Node>> {
        self.nodes.get(name, &self.sources)
    }

    fn namespace(&self, name: &str) -> Lookup<()> {
        self.namespaces.get(name, &self.sources)
    }

    fn owning_job(&self, pod: &Pod) -> Lookup<()> {
        self.jobs.of(pod)
    }

    fn latest_kill_failure(&self, pod: &Pod) -> Lookup<KillFailure> {
        match self.kill_failures.of(pod) {
            None if !self.sources.remembers(Resource::EVENTS) => Lookup::Unknown,
            failure => failure.into(),
        }
    }

    fn claimed_gpus(&self, namespace: &str, claim: &str) -> Option<u32> {
        self.claims.gpus(namespace, claim)
    }
}

fn boot_id(node: &Lookup<Arc<Node>>) -> Option<String> {
    node.found().map(|node| node.boot_id.clone()).filter(|id| !id.is_empty())
}

fn log(message: &str, item: &Item) {
    let fields = item.fields();
    tracing::info!(
        namespace = fields.namespace,
        pod = fields.pod,
        uid = fields.uid,
        node = fields.node,
        classification = %fields.classification,
        cause = %fields.cause,
        may_be_running = fields.may_be_running,
        gpus = fields.gpus,
        overdue_seconds = fields.overdue_seconds,
        iris_task_id = &*crate::text::printable(fields.iris_task_id),
        "{message}"
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::deadline::Deadline;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn pod(uid: &str, gpus: u32) -> Pod {
        Pod { uid: uid.into(), gpus, node: Some("n".into()), deadline: Deadline::At(at(0)), ..Pod::default() }
    }

    #[test]
    fn an_unconfirmed_removal_is_kept_for_an_hour() {
        let view = View::shared(Duration::ZERO, 10);
        view.lock().pod_deleted("a", Some(pod("a", 8)), at(100));
        assert_eq!(view.lock().removals(at(3699)).count(), 1);
        assert_eq!(view.lock().removals(at(3700)).count(), 0);
    }

    #[test]
    fn unconfirmed_removals_are_capped_and_those_with_gpus_stay() {
        let view = View::shared(Duration::ZERO, 2);
        for (uid, gpus) in [("a", 8), ("b", 0), ("c", 0), ("d", 0)] {
            view.lock().pod_deleted(uid, Some(pod(uid, gpus)), at(100));
        }
        let kept: Vec<String> = view.lock().removals(at(100)).map(|removal| removal.item.pod.uid.clone()).collect();
        assert_eq!(kept, ["a", "d"]);
    }
}
