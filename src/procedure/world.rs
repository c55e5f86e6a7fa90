//! The pods and nodes of a recovery, as they were just read.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use super::departed::Departed;
use super::history::Incident;
use super::note::{Identity, Note, PodRef};
use super::observation::Observation;
use super::occupancy::Occupancy;
use super::pods::Pods;
use super::provider::Instance;
use super::scope::{Role, Scope};
use crate::diagnosis::controllers::Mark;
use crate::diagnosis::facts::{Finalizers, Lookup, Ready};
use crate::diagnosis::route::Route;

#[derive(Clone, Debug, Default)]
pub(crate) struct World {
    pub scope: Scope,
    pub operator: String,
    pub now: Timestamp,
    /// Those of the scope that still exist under their UID.
    pub pods: Pods,
    pub nodes: BTreeMap<String, Lookup<LiveNode>>,
    /// Those to which the retry policy applies.
    pub jobs: Vec<Job>,
    /// The nodes of the control plane outside the scope. They are read only if one inside it may be rebooted.
    pub control_plane: Vec<LiveNode>,
    /// The operator allows a reboot for which the evidence gives no reason.
    pub escalate: bool,
    /// The node and the key of each mark that the operator has seen, and goes on in spite of.
    pub taken_over: BTreeSet<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct LivePod {
    pub id: PodRef,
    pub role: Role,
    pub version: String,
    pub created: Option<Timestamp>,
    /// When a kubelet last wrote its status.
    pub reported: Option<Timestamp>,
    pub attempt_uid: String,
    pub route: Route,
    /// Where a suspect is why the route is [`Route::Elsewhere`]: its evidence and its advice.
    pub repair: Option<String>,
    pub may_be_running: bool,
    /// The status says `running`, which is more than that it may be.
    pub reads_running: bool,
    /// All that it has on the node lies where the agent looks, and it has nothing yet to start.
    pub is_observable: bool,
    pub observation: Observation,
    /// Why its node's agent, if there is one, gave no report that settles whether it has a process.
    pub unanswered: Option<String>,
    pub node_lock: bool,
    pub finalizers: Vec<String>,
    /// Its dependents were read, which they are only for the finalizer `orphan`, and it has none.
    pub has_no_dependents: bool,
    /// Otherwise those that it has, or what could not be read.
    pub dependents: String,
    pub namespace_missing: bool,
    /// Those that another pod could attach.
    pub volumes: Vec<String>,
    /// By resource name.
    pub gpus: BTreeMap<String, u32>,
    pub incident: Incident,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct LiveNode {
    pub instance: Instance,
    pub version: String,
    pub identity: Identity,
    pub created: Option<Timestamp>,
    pub is_virtual: bool,
    pub is_control_plane: bool,
    pub ready: Option<Ready>,
    /// Whether the kubelet has renewed its Lease in time. It is read only while Ready is `Unknown`.
    pub lease_is_fresh: Option<bool>,
    /// Its agent answered when it was last asked.
    pub agent_answers: bool,
    pub boot_id: String,
    pub cordoned: bool,
    /// The API server records this program as the last to have set the cordon.
    pub cordon_written_by_us: bool,
    /// It has the recovery's taint.
    pub is_tainted: bool,
    /// All the others, as they stand.
    pub other_taints: Vec<Value>,
    pub marks: Vec<Mark>,
    /// In words, while a pod that is not accounted for holds one.
    pub quarantine: Option<String>,
    /// By resource name.
    pub gpus: BTreeMap<String, Supply>,
    pub note: Option<Note>,
    /// The annotation as it stands.
    pub history: String,
    /// Read only while the node may be rebooted.
    pub occupancy: Occupancy,
    /// Read only until it has been.
    pub departed: Vec<Departed>,
    /// The health checks that fail. Most run only once the node has rebooted or its pods are gone.
    pub unhealthy: Vec<String>,
    /// Those that no operator can waive, since a process may be left.
    pub leftovers: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Supply {
    pub allocatable: u32,
    /// Counts the unhealthy devices too.
    pub capacity: u32,
}

/// A job of a scheduler that starts new attempts by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Job {
    pub namespace: String,
    pub id: String,
    /// An earlier run of this recovery selected it, and this one has not.
    pub is_inherited: bool,
    /// The UIDs of its pods in the scope.
    pub stuck: Vec<String>,
    /// The pods that stopping it would end. `None` if they could not be read.
    pub live: Option<Vec<PodRef>>,
    /// A pod, live or not, which shows that another job has taken its ID.
    pub resubmitted: Option<PodRef>,
}

impl Job {
    pub fn against_stopping(&self) -> Option<String> {
        if self.is_inherited {
            return Some("the run that began this recovery selected it, and this one has not".into());
        }
        if self.live.is_none() {
            return Some("its live pods could not be read".into());
        }
        Some(format!("{} belongs to a later submission under the same ID", self.resubmitted.as_ref()?.with_attempt()))
    }

    pub fn live_pods(&self) -> String {
        match self.live.as_deref() {
            None => "unknown".into(),
            Some([]) => "none".into(),
            Some(live) => Vec::from_iter(live.iter().map(PodRef::with_attempt)).join(", "),
        }
    }
}

impl LivePod {
    /// In order. Removing `orphan` would have the garbage collector delete the dependents that are meant to stay.
    pub fn removable_finalizers(&self) -> impl Iterator<Item = &String> {
        self.finalizers.iter().filter(|name| *name != Finalizers::ORPHAN || self.has_no_dependents)
    }

    pub fn index_of(&self, finalizer: &str) -> usize {
        self.finalizers.iter().position(|name| name == finalizer).unwrap_or_default()
    }
}

impl LiveNode {
    pub fn name(&self) -> &str {
        &self.instance.node
    }

    pub fn allocatable_gpus(&self) -> u32 {
        self.gpus.values().map(|supply| supply.allocatable).fold(0, u32::saturating_add)
    }

    pub fn is_ready(&self) -> bool {
        self.ready == Some(Ready::True)
    }

    pub fn is_down(&self) -> bool {
        self.ready == Some(Ready::Unknown)
    }

    /// The note alone is not enough: someone may have uncordoned the node, and cordoned it again for their own reasons.
    pub fn cordon_is_ours(&self) -> bool {
        self.cordoned && self.cordon_written_by_us && self.note.as_ref().is_some_and(|note| note.cordoned)
    }

    pub fn is_held(&self) -> bool {
        self.cordoned || self.is_tainted
    }

    /// Those that no operator has gone on in spite of.
    pub fn open_marks(&self) -> impl Iterator<Item = &Mark> {
        self.marks.iter().filter(|one| self.note.as_ref().is_none_or(|note| !note.taken_over.contains(&one.mark)))
    }

    /// Whether a reboot has been requested or has happened since its note was written.
    pub fn is_past_the_permit(&self) -> bool {
        self.reboot_requested().is_some() || self.shows_a_reboot()
    }

    pub fn has_noted(&self, pod: &LivePod) -> bool {
        self.note.as_ref().is_some_and(|note| note.covers(&pod.id))
    }

    pub fn reboot_requested(&self) -> Option<&String> {
        self.note.as_ref()?.reboot_requested.as_ref()
    }

    /// Whether it shows as much of a reboot as it can: another boot ID or, if it reports none, a request for one.
    pub fn shows_a_reboot(&self) -> bool {
        self.note.as_ref().is_some_and(|note| match &*note.boot_id {
            "" => note.reboot_requested.is_some(),
            before => !self.boot_id.is_empty() && self.boot_id != before,
        })
    }

    pub fn awaits_a_reboot(&self) -> bool {
        self.reboot_requested().is_some() && !self.shows_a_reboot()
    }
}

impl World {
    pub fn pods_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a LivePod> {
        self.pods.on(node)
    }

    pub fn found_nodes(&self) -> impl Iterator<Item = &LiveNode> {
        self.nodes.values().filter_map(Lookup::found)
    }

    pub fn node(&self, name: &str) -> Option<&LiveNode> {
        self.nodes.get(name)?.found()
    }

    /// Only its name is known of a Node that is gone.
    pub fn instance(&self, name: &str) -> Instance {
        self.node(name)
            .map_or_else(|| Instance { node: name.into(), ..Instance::default() }, |node| node.instance.clone())
    }

    /// A Node that is younger than its pod was registered anew, by the same machine or by another.
    pub fn doubt_about(&self, node: &LiveNode) -> Option<String> {
        let pod = self.pods_on(node.name()).find(|pod| pod.created.is_some() && pod.created < node.created)?;
        let name = node.name();
        Some(format!(
            "Node {name} is younger than {}. If its machine was replaced, a reboot of the new one proves nothing.",
            pod.id
        ))
    }

    pub fn pod(&self, uid: &str) -> Option<&LivePod> {
        self.pods.with_uid(uid)
    }

    /// Whether its node has rebooted since the pod was noted there.
    pub fn has_rebooted(&self, pod: &LivePod) -> bool {
        self.node(&pod.id.node).is_some_and(|node| node.has_noted(pod) && node.shows_a_reboot())
    }

    /// The rule that never bends. The agent's word outranks the kubelet's, so an agent that gives none leaves a doubt.
    pub fn needs_proof(&self, pod: &LivePod) -> bool {
        let by_agent = self.process_seen(pod).is_some() || pod.unanswered.is_some();
        !pod.id.node.is_empty() && (pod.node_lock || pod.may_be_running || pod.route != Route::Object || by_agent)
    }

    /// Why the agent has not answered, where its answer could spare the node's steps.
    pub fn missing_report<'a>(&self, pod: &'a LivePod) -> Option<&'a String> {
        self.node(&pod.id.node).filter(|node| node.is_ready() && node.reboot_requested().is_none())?;
        pod.unanswered.as_ref().filter(|_| pod.is_observable && !self.escalate)
    }

    pub fn process_seen<'a>(&self, pod: &'a LivePod) -> Option<&'a str> {
        pod.observation.process(self.node(&pod.id.node).map(|node| &*node.boot_id))
    }

    /// Whether steps on its node are taken for its sake. A neighbour counts only once a cordon has named it.
    pub fn calls_for_node_steps(&self, pod: &LivePod) -> bool {
        let on_node = match pod.route {
            Route::Node => self.needs_proof(pod),
            Route::Object | Route::Doubt => self.process_seen(pod).is_some(),
            Route::Elsewhere(_) | Route::Unread(_) => false,
        };
        let is_named = pod.role != Role::Neighbour || self.node(&pod.id.node).is_some_and(|node| node.has_noted(pod));
        on_node && is_named && self.missing_report(pod).is_none()
    }

    /// The mark of the controller to which the node is left.
    pub fn left_to<'a>(&self, node: &'a LiveNode) -> Option<&'a Mark> {
        node.open_marks().filter(|mark| !self.takes_over(node, mark)).min_by_key(|mark| !mark.removes_node)
    }

    pub fn takes_over(&self, node: &LiveNode, mark: &Mark) -> bool {
        self.taken_over.contains(&(node.name().into(), mark.key().into()))
    }

    /// For [`Self::taken_over`].
    pub fn all_marks(&self) -> BTreeSet<(String, String)> {
        let marks = self.found_nodes().flat_map(|node| node.marks.iter().map(move |mark| (node.name(), mark.key())));
        marks.map(|(node, key)| (node.into(), key.into())).collect()
    }

    /// Whether nothing in the cluster contradicts that its machine is off.
    pub fn may_be_off(&self, node: &str) -> bool {
        super::proof::not_off(self, node).is_none()
    }

    /// A node can hold the note of another recovery, which this one must leave alone.
    pub fn own_note<'a>(&self, node: &'a LiveNode) -> Option<&'a Note> {
        let is_ours = |note: &&Note| {
            self.scope.resumed.contains(node.name())
                || self.scope.ghosts.contains_key(node.name())
                || note.pods.iter().any(|pod| self.scope.covers(&pod.uid))
                || note.pods.is_empty() && note.ghost.is_none() && note.cleared.iter().any(|uid| self.scope.covers(uid))
        };
        node.note.as_ref().filter(is_ours)
    }

    /// Those of its stuck pods that still exist.
    pub fn pods_of<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a LivePod> {
        job.stuck.iter().filter_map(|uid| self.pod(uid))
    }

    pub fn open_attempts(&self, job: &Job) -> Vec<String> {
        self.pods_of(job).filter_map(|pod| self.open_attempt(pod)).cloned().collect()
    }

    /// The pod's attempt, unless the note says that it has been stopped.
    pub fn open_attempt<'a>(&self, pod: &'a LivePod) -> Option<&'a String> {
        let note = self.node(&pod.id.node).and_then(|node| node.note.as_ref());
        let is_open = |attempt: &&String| note.is_none_or(|note| !note.quiesced.contains(attempt));
        pod.id.attempt.as_ref().filter(is_open).filter(|_| self.calls_for_node_steps(pod))
    }
}
