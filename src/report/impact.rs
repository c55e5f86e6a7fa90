//! What a reboot of a node would hit.

use std::rc::Rc;

use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde::Serialize;

use super::admission::{Applies, selects};
use super::recovery::reference;
use super::{Cluster, has_finished, node};
use crate::api::extract;
use crate::api::objects::{VOLUME_CLAIMS, VOLUMES};
use crate::api::resource::Resource;
use crate::api::wire::{Typed, model};
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::workload::iris;
use crate::diagnosis::workload::task::Task;
use crate::procedure::occupancy::{Occupancy, Occupant, State};
use crate::procedure::provider::Instance;
use crate::procedure::scope::Scope;
use crate::snapshot::{Decode, Query, Snapshot};

const BUDGETS: Resource = Resource::namespaced("/apis/policy/v1", "poddisruptionbudgets", "PodDisruptionBudget");

#[derive(Debug, Serialize)]
pub(crate) struct Impact {
    node: String,
    /// This and the next two are `None` if the Node could not be read.
    cordoned: Option<bool>,
    boot_id: Option<String>,
    allocatable_gpus: Option<u32>,
    #[serde(skip)]
    pub instance: Option<Instance>,
    /// False if pods on the node may be missing from `pods`.
    complete: bool,
    /// False if some of their budgets may be.
    budgets_complete: bool,
    gpus_in_use: u64,
    pods: Vec<Neighbour>,
}

#[derive(Debug, Serialize)]
struct Neighbour {
    namespace: String,
    pod: String,
    uid: String,
    /// `kind/name`. Without an owner, nothing recreates the pod.
    owner: Option<String>,
    terminating: bool,
    gpus: u32,
    #[serde(skip)]
    task: Option<Task>,
    iris_task_id: String,
    volume_claims: Vec<String>,
    empty_dirs: Vec<String>,
    host_paths: Vec<String>,
    /// Those of its claims whose volumes lie on this node, each with the path where that is known.
    local_volumes: Vec<String>,
    disruption_budgets: Vec<Budget>,
}

#[derive(Debug, Serialize)]
struct Budget {
    name: String,
    disruptions_allowed: Option<i32>,
}

/// Falls back to `namespace` for someone who may not look in all. The flag says whether all were seen.
fn everywhere<T: Decode>(snapshot: &Snapshot, query: Query, namespace: &str) -> (Vec<Rc<T>>, bool) {
    match snapshot.once_read(|| snapshot.list(&query)) {
        Some(Some(list)) => (list.items, list.gaps.is_empty()),
        Some(None) => (snapshot.list_part(&query.within(namespace)).0, false),
        None => (Vec::new(), false),
    }
}

pub(super) fn pods_on(snapshot: &Snapshot, node: &str, fallback_namespace: &str) -> (Vec<Rc<model::Pod>>, bool) {
    everywhere(snapshot, Query::pods_on(node), fallback_namespace)
}

type Read<T> = (Vec<Rc<T>>, bool);

fn pods_and_budgets(
    snapshot: &Snapshot,
    node: &str,
    namespace: &str,
) -> (Read<model::Pod>, Read<Typed<PodDisruptionBudget>>) {
    (pods_on(snapshot, node, namespace), everywhere(snapshot, Query::all(BUDGETS, None), namespace))
}

/// The pods on the node that `scope` does not cover. What files lack is taken to be absent.
pub(super) fn occupancy(cluster: Cluster, node: &str, scope: &Scope) -> Occupancy {
    let snapshot = cluster.snapshot;
    let (((pods, has_pods), (budgets, has_budgets)), gaps) =
        snapshot.with_unseen(|| pods_and_budgets(snapshot, node, &scope.target.namespace));
    let occupant = |pod: &Rc<model::Pod>| {
        let (shown, _) = snapshot.with_unseen(|| neighbour(cluster, pod, &budgets));
        let is_spent = |budget: &Budget| (budget.name.clone(), budget.is_spent());
        let budgets = shown.disruption_budgets.iter().map(is_spent).collect();
        Occupant { id: reference(pod), state: state(cluster, pod), budgets, words: shown.line() }
    };
    let others = pods.iter().filter(|pod| !scope.covers(&pod.metadata.uid) && !has_finished(pod));
    Occupancy { pods: others.map(occupant).collect(), is_whole: has_pods && has_budgets || snapshot.is_excerpt(), gaps }
}

fn state(cluster: Cluster, pod: &model::Pod) -> State {
    match extract::deadline(&pod.metadata) {
        Some(deadline) if deadline.is_stuck(cluster.now, cluster.threshold) => State::Stuck,
        Some(deadline) if deadline.sort_key() <= cluster.now => State::Overdue,
        Some(_) => State::InGracePeriod,
        None if pod.metadata.has_owner_of_kind("DaemonSet") || pod.metadata.static_pod_id().is_some() => State::Stays,
        None => State::Evictable,
    }
}

/// `None` if the claim's volume is known not to be tied to one machine.
fn local_volume(snapshot: &Snapshot, namespace: &str, claim: &str) -> Option<String> {
    let bound = snapshot.get::<Typed<PersistentVolumeClaim>>(VOLUME_CLAIMS, namespace, claim);
    let name = bound.found().and_then(|claim| claim.spec.as_ref()?.volume_name.as_ref());
    let volume = name.map_or(Lookup::Missing, |name| snapshot.get::<Typed<PersistentVolume>>(VOLUMES, "", name));
    if matches!(bound, Lookup::Unknown) || matches!(volume, Lookup::Unknown) {
        return Some(format!("{claim} (perhaps; its volume could not be read)"));
    }
    let spec = volume.found()?.spec.as_ref()?;
    let path = spec.local.as_ref().map(|local| &local.path).or(spec.host_path.as_ref().map(|host| &host.path));
    // A driver for local disks names the node in a key of its own.
    let terms =
        spec.node_affinity.iter().flat_map(|affinity| &affinity.required).flat_map(|one| &one.node_selector_terms);
    let mut keys = terms.flat_map(|term| term.match_expressions.iter().flatten()).map(|expression| &expression.key);
    let is_tied = keys.any(|key| ["/hostname", "/node", "/nodename"].iter().any(|end| key.ends_with(end)));
    path.map(|path| format!("{claim} ({path})")).or(is_tied.then(|| claim.into()))
}

/// Leaves out the pods with the UIDs that `is_subject` picks. `namespace` is theirs.
pub(crate) fn of(cluster: Cluster, name: &str, namespace: &str, is_subject: impl Fn(&str) -> bool) -> Impact {
    let Cluster { snapshot, extractor, .. } = cluster;
    let (node, facts) = (snapshot.get::<Node>(Resource::NODES, "", name), node::facts(snapshot, name));
    let node = node.found().zip(facts.found());
    let ((pods, complete), (budgets, budgets_complete)) = pods_and_budgets(snapshot, name, namespace);
    let others = pods.iter().filter(|pod| !is_subject(&pod.metadata.uid) && !has_finished(pod));
    let pods: Vec<Neighbour> = others.map(|pod| neighbour(cluster, pod, &budgets)).collect();
    let allocatable = |node| node::gpus(node, extractor).into_values().map(|supply| supply.allocatable);
    Impact {
        node: name.into(),
        instance: node.map(|(node, facts)| node::instance(node, facts)),
        cordoned: node.map(|(node, _)| node::is_cordoned(node)),
        boot_id: node.map(|(_, facts)| facts.boot_id.to_string()),
        allocatable_gpus: node.map(|(node, _)| allocatable(node).fold(0, u32::saturating_add)),
        complete: complete && !snapshot.is_excerpt(),
        budgets_complete,
        gpus_in_use: pods.iter().map(|pod| u64::from(pod.gpus)).sum(),
        pods,
    }
}

/// The names of the pod's budgets that allow no eviction now.
pub(super) fn spent_budgets(snapshot: &Snapshot, pod: &model::Pod) -> Vec<String> {
    let all = snapshot.list_details(&Query::all(BUDGETS, Some(&pod.metadata.namespace)));
    budgets_of(&pod.metadata, &all).into_iter().filter(Budget::is_spent).map(|budget| budget.name).collect()
}

fn budgets_of(metadata: &model::Metadata, budgets: &[Rc<Typed<PodDisruptionBudget>>]) -> Vec<Budget> {
    let covers = |budget: &&PodDisruptionBudget| {
        // In policy/v1 an absent selector selects nothing, and an empty one everything.
        let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
        budget.metadata.namespace.as_ref() == Some(&metadata.namespace)
            && selector.is_some()
            && selects(selector, Some(&metadata.labels)) != Applies::No
    };
    let budget = |budget: &PodDisruptionBudget| Budget {
        name: budget.metadata.name.clone().unwrap_or_default(),
        disruptions_allowed: budget.status.as_ref().map(|status| status.disruptions_allowed),
    };
    budgets.iter().map(|budget| &budget.0).filter(covers).map(budget).collect()
}

impl Budget {
    fn is_spent(&self) -> bool {
        self.disruptions_allowed.is_none_or(|count| count < 1)
    }
}

fn neighbour(cluster: Cluster, pod: &model::Pod, budgets: &[Rc<Typed<PodDisruptionBudget>>]) -> Neighbour {
    let model::Pod { metadata, spec, .. } = pod;
    let task = Task::of(pod);
    let claims = Vec::from_iter(spec.volumes.iter().filter_map(|volume| volume.claim_name(&metadata.name)));
    let local = claims.iter().filter_map(|claim| local_volume(cluster.snapshot, &metadata.namespace, claim));
    Neighbour {
        namespace: metadata.namespace.clone(),
        pod: metadata.name.clone(),
        uid: metadata.uid.clone(),
        owner: extract::main_owner(metadata.owners.iter()).map(|owner| format!("{}/{}", owner.kind, owner.name)),
        terminating: metadata.deleted != Default::default(),
        gpus: cluster.extractor.gpus(pod),
        iris_task_id: iris::own(task.as_ref()).map(|task| task.id.to_string()).unwrap_or_default(),
        task,
        local_volumes: local.collect(),
        volume_claims: claims,
        host_paths: spec
            .volumes
            .iter()
            .filter_map(|volume| Some(volume.source.host_path.as_ref()?.path.clone()))
            .collect(),
        empty_dirs: spec
            .volumes
            .iter()
            .filter(|volume| volume.source.empty_dir.is_some())
            .map(|volume| volume.name.clone())
            .collect(),
        disruption_budgets: budgets_of(metadata, budgets),
    }
}

impl Impact {
    pub fn title(&self) -> String {
        format!("What a reboot of {} would hit", self.node)
    }

    pub fn lines(&self) -> Vec<String> {
        let node = match (self.cordoned, self.boot_id.as_deref(), self.allocatable_gpus) {
            (Some(cordoned), Some(boot_id), Some(gpus)) => format!(
                "The node is {}. It has {gpus} allocatable GPUs, and {}.",
                if cordoned { "already cordoned" } else { "not cordoned" },
                if boot_id.is_empty() { "reports no boot ID".into() } else { format!("its boot ID is {boot_id}") },
            ),
            _ => "The Node could not be read, so whether it is cordoned is unknown.".into(),
        };
        let seen = if self.complete { "" } else { " that could be seen; there may be more" };
        let total = format!("Other pods: {}{seen}. GPUs in use by them: {}.", self.pods.len(), self.gpus_in_use);
        [node, total].into_iter().chain(self.pods.iter().map(Neighbour::line)).collect()
    }
}

impl Neighbour {
    fn line(&self) -> String {
        let list = |label: &str, names: &[String]| (!names.is_empty()).then(|| format!("{label} {}", names.join(", ")));
        let budget = |budget: &Budget| match budget.disruptions_allowed {
            Some(allowed) => format!("{} (allows {allowed})", budget.name),
            None => budget.name.clone(),
        };
        let facts = [
            Some(self.owner.clone().unwrap_or("NO OWNER, so nothing recreates it".into())),
            self.terminating.then(|| "terminating".into()),
            (self.gpus > 0).then(|| format!("{} GPUs", self.gpus)),
            self.task.as_ref().map(Task::to_string),
            list("volume claims", &self.volume_claims),
            list("emptyDir data in", &self.empty_dirs),
            list("hostPath", &self.host_paths),
            list("local volumes", &self.local_volumes),
            list("disruption budget", &self.disruption_budgets.iter().map(budget).collect::<Vec<_>>()),
        ];
        format!("{}/{}: {}", self.namespace, self.pod, facts.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}
