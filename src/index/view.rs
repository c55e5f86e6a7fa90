//! The in-memory view of the cluster. Watches write it, and everything else only reads.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::Histogram;

use super::claims::Claims;
use super::directory::Directory;
use super::ghosts::{Ghosts, Judged};
use super::gpu_time::{GpuTime, Holder};
use super::jobs::Jobs;
use super::kill_failures::KillFailures;
use super::objects::Objects;
use super::outages::Outages;
use super::pods::{Pods, Tracked};
use super::removals::{Removal, Removals, boot_id};
use super::sources::Sources;
use super::watched::Departures;
use crate::api::resource::Resource;
use crate::diagnosis::Verdict;
use crate::diagnosis::drill::is_a_drill;
use crate::diagnosis::facts::{Evidence, KillFailure, Lookup, Node, NodeState, Pod, Surroundings};
use crate::diagnosis::ghost::{EventSubject, is_in_the_future};
use crate::diagnosis::item::Item;

const LATENESS_BUCKETS: [f64; 12] = [0., 1., 5., 15., 30., 60., 120., 300., 900., 3600., 21600., 86400.];

pub(crate) type SharedView = Arc<Mutex<View>>;

#[derive(Debug)]
pub(crate) struct View {
    pub sources: Sources,
    pub objects: Objects,
    /// Empty for a program that knows of no drills.
    pub drill_namespace: String,
    /// The UIDs of the drills' pods, which are kept apart from all others.
    pub(super) drills: HashSet<String>,
    pub(super) pods: Pods,
    pub(super) nodes: Directory<Arc<Node>>,
    pub(super) namespaces: Directory<()>,
    pub(super) jobs: Jobs,
    pub(super) claims: Claims,
    pub(super) lateness: Histogram,
    pub(super) max_pods: usize,
    pub(super) gpu_time: Arc<GpuTime>,
    pub(super) outages: Outages,
    pub(super) removals: Removals,
    pub(super) ghosts: Ghosts,
    /// `None` unless they are asked for.
    pub(super) departures: Option<Departures>,
    kill_failures: KillFailures,
}

impl View {
    pub fn shared(threshold: Duration, max_pods: usize) -> SharedView {
        Arc::new(Mutex::new(Self {
            sources: Sources::default(),
            objects: Objects::default(),
            drill_namespace: String::new(),
            drills: HashSet::new(),
            pods: Pods::new(threshold),
            nodes: Directory::new(Resource::NODES),
            namespaces: Directory::new(Resource::NAMESPACES),
            jobs: Jobs::default(),
            claims: Claims::default(),
            lateness: Histogram::new(LATENESS_BUCKETS),
            max_pods,
            gpu_time: GpuTime::new().into(),
            outages: Outages::default(),
            removals: Removals::new(max_pods),
            ghosts: Ghosts::default(),
            departures: None,
            kill_failures: KillFailures::new(),
        }))
    }

    /// How many nodes are unreachable, and how many there are.
    pub fn unreachable_nodes(&self) -> (usize, usize) {
        let known = self.nodes.entries.values().filter_map(Lookup::found);
        (known.filter(|node| node.state() == NodeState::Unreachable).count(), self.nodes.entries.len())
    }

    pub(super) fn item(&self, pod: &Arc<Pod>, now: Timestamp) -> Item {
        Item::new(pod.clone(), &Evidence::about(pod, self), now)
    }

    /// In no order.
    pub fn stuck(&self, now: Timestamp) -> Vec<Item> {
        self.judge(now).0
    }

    /// The stuck pods, and the others that have lost their node lock. A force delete may have moved the deadline of those,
    /// and only a program that saw it knows the old one.
    pub(super) fn judge(&self, now: Timestamp) -> (Vec<Item>, Vec<Item>) {
        let judged = self.pods.all().filter(|pod| self.pods.is_stuck(pod, now) || !pod.node_lock_holds());
        judged.map(|pod| self.item(pod, now)).partition(|item| self.pods.is_stuck(&item.pod, now))
    }

    /// An outdated boot ID would later pass for a reboot, so one is noted only from this.
    fn fresh_node(&self, name: &str) -> Lookup<Arc<Node>> {
        self.nodes.get_if_current(name, &self.sources)
    }

    pub(super) fn removals(&self, now: Timestamp) -> Vec<Removal> {
        self.removals.unconfirmed(|name| self.node(name), now)
    }

    pub(super) fn ghosts(&self, now: Timestamp) -> Judged {
        self.ghosts.judge(|name| self.node(name), |node, uid| self.removals.had_proof(node, uid), now)
    }

    /// `stuck` has every stuck pod with GPUs.
    pub(super) fn note_outages(&mut self, stuck: &[Item]) {
        let holders = stuck.iter().filter(|item| item.may_hold_gpus());
        self.outages.update(holders.filter_map(|item| Some((item.node_name(), item.verdict.node_state?))));
    }

    /// Likewise. Those that cannot be seen now may be gone, and do not count.
    fn count_gpu_time(&mut self, stuck: &[Item], now: Timestamp) {
        let Judged { ghosts, .. } = self.ghosts(now);
        let ghosts = ghosts.iter().filter(|ghost| ghost.active).filter_map(|ghost| {
            Some(Holder { pod: ghost.last.as_ref()?, gpus: ghost.gpus?.into(), seconds: None, is_a_ghost: true })
        });
        let stuck = stuck.iter().map(|item| Holder {
            pod: &item.pod,
            gpus: item.gpus_held(),
            seconds: self.pods.seconds_stuck(item),
            is_a_ghost: false,
        });
        let holders = stuck.chain(ghosts).filter(|one| self.sources.has_current_pods(&one.pod.namespace));
        Arc::make_mut(&mut self.gpu_time).count(holders);
    }

    /// `subject` is `None` if the event cannot be about a ghost.
    pub(super) fn record_kill_failure(
        &mut self,
        namespace: &str,
        uid: &str,
        failure: KillFailure,
        subject: Option<EventSubject>,
    ) {
        // In a quarantine such an event would hide the real failures, and outrank every proof.
        if self.departures.is_some() && is_in_the_future(failure, Timestamp::now()) {
            return;
        }
        self.kill_failures.record(namespace, uid, failure);
        self.pods.note_failure(namespace, uid, |pod| self.kill_failures.of(pod));
        if let Some(pod) = self.pods.with_incident(uid) {
            self.pods.note_incident(&self.item(pod, Timestamp::now()));
        }
        self.kill_failures.prune(self.pods.all().map(Arc::as_ref));
        if let Some(pod) = subject.filter(|_| !self.pods.has(namespace, uid)) {
            let node = self.fresh_node(&pod.node);
            self.ghosts.kill_failed(pod, failure, &node, Timestamp::now());
        }
    }

    pub(super) fn update_pod(&mut self, pod: Arc<Pod>, now: Timestamp) {
        let (namespace, uid) = (pod.namespace.clone(), pod.uid.clone());
        if is_a_drill(&pod, &self.drill_namespace) {
            self.drills.insert(uid);
            return;
        }
        self.drills.remove(&uid);
        self.pods.update(pod, now);
        self.pods.note_failure(&namespace, &uid, |pod| self.kill_failures.of(pod));
    }

    /// A watch saw the pod leave. `last` is its final state, if that decoded.
    pub(super) fn pod_deleted(&mut self, uid: &str, last: Option<Arc<Pod>>, now: Timestamp) {
        if self.drills.remove(uid) {
            return;
        }
        if let Some(pod) = last {
            self.pods.update(pod, now);
        }
        let Some(tracked) = self.pods.remove(uid) else { return };
        if let Some(late) = tracked.promised.overdue(now) {
            // Deadlines are whole seconds, so a fraction of one is not late.
            self.lateness.observe(late.as_secs().max(0) as f64);
        }
        let item = self.depart(&tracked, now);
        let boot_id = tracked.boot_id.clone().or_else(|| boot_id(&self.fresh_node(item.node_name())));
        self.record_departure(&tracked, boot_id.clone(), now);
        self.ghosts.pod_left(&item, self.kill_failures.of(&item.pod), boot_id.clone(), now);
        if self.pods.is_stuck(&item.pod, now) && item.verdict.may_be_running {
            self.removals.record(item, boot_id, now);
        }
    }

    /// Replaces the pods of `namespace`, or of all. Those with a UID in `unread` did not decode, and stay.
    pub(super) fn replace_pods(
        &mut self,
        namespace: Option<&str>,
        pods: Vec<Arc<Pod>>,
        unread: &[String],
        now: Timestamp,
    ) {
        if namespace.is_none_or(|name| name == self.drill_namespace) {
            self.drills.clear();
        }
        // When and in what state these left is unknown, so they count neither as late nor as unconfirmed. A failed kill
        // makes a ghost, as it does after a restart.
        let present = pods.iter().map(|pod| &*pod.uid).chain(unread.iter().map(String::as_str)).collect();
        for tracked in self.pods.remove_absent(namespace, &present) {
            let item = self.depart(&tracked, now);
            self.ghosts.pod_left(&item, self.kill_failures.of(&item.pod), tracked.boot_id, now);
        }
        pods.into_iter().for_each(|pod| self.update_pod(pod, now));
    }

    /// Does what time alone calls for. What is served does not depend on it, but is computed when asked for.
    pub(super) fn tick(&mut self, now: Timestamp) {
        let pods = self.pods.all().chain(self.removals.pods());
        self.nodes.note_missing(pods.filter_map(|pod| pod.node.as_deref()), &self.sources);
        self.namespaces.note_missing(self.pods.all().map(|pod| &*pod.namespace), &self.sources);
        let fresh_node = |name: &str| self.nodes.get_if_current(name, &self.sources);
        self.pods.note_boots(|pod| boot_id(&fresh_node(pod.node.as_ref()?)));
        self.ghosts.note_boots(fresh_node);
        self.removals.tick(fresh_node, now);
        if self.gpu_time.is_due() {
            let with_devices = self.pods.stuck(now).filter(|pod| pod.gpus > 0 || !pod.claims.is_empty());
            let items = Vec::from_iter(with_devices.map(|pod| self.item(pod, now)));
            self.count_gpu_time(&items, now);
            if self.sources.is_ready() {
                self.note_outages(&items);
            }
        }
        if self.sources.is_up(Resource::NAMESPACES) && self.namespaces.complete {
            self.sources.note_missing_namespaces(|name| !self.namespaces.entries.contains_key(name));
        }
        if self.sources.is_ready() {
            for pod in self.pods.newly_stuck(now) {
                let item = self.item(&pod, now);
                self.pods.note_incident(&item);
                log("pod is stuck", &item, None);
            }
        }
    }

    /// Returns the pod's last verdict, and logs it if the pod was stuck.
    fn depart(&self, tracked: &Tracked, now: Timestamp) -> Item {
        let item = self.item(&tracked.pod, now);
        if self.pods.is_stuck(&tracked.pod, now) {
            if tracked.incident.is_none() {
                log("pod is stuck", &item, None);
            }
            let (cause, gpus) = tracked.incident.unwrap_or((item.verdict.cause, 0));
            let incident =
                Item { gpus: gpus.max(item.gpus), verdict: Verdict { cause, ..item.verdict }, ..item.clone() };
            log("stuck pod is gone", &incident, item.overdue_seconds);
        }
        item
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

fn log(message: &str, item: &Item, duration_seconds: Option<i64>) {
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
        duration_seconds,
        workload = &*crate::text::printable(&fields.workload()),
        iris_task_id = &*crate::text::printable(fields.iris_task_id),
        "{message}"
    );
}
