//! What a reboot of a node would hit.

use std::rc::Rc;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde::Serialize;

use super::admission::{Applies, selects};
use super::{Cluster, has_finished, node};
use crate::api::extract::{self, Extractor};
use crate::api::resource::Resource;
use crate::api::wire::{Typed, model};
use crate::diagnosis::facts::Pod;
use crate::diagnosis::workload::iris;
use crate::diagnosis::workload::task::Task;
use crate::procedure::provider::Instance;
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
    gpus_in_use: u64,
    pods: Vec<Neighbour>,
}

#[derive(Debug, Serialize)]
struct Neighbour {
    namespace: String,
    pod: String,
    /// `kind/name`. Without an owner, nothing recreates the pod.
    owner: Option<String>,
    terminating: bool,
    gpus: u32,
    #[serde(skip)]
    task: Option<Task>,
    iris_task_id: String,
    volume_claims: Vec<String>,
    empty_dirs: Vec<String>,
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

/// Leaves out `subject` itself.
pub(crate) fn of(cluster: Cluster, name: &str, subject: &Pod) -> Impact {
    let Cluster { snapshot, extractor, .. } = cluster;
    let (node, facts) = (snapshot.get::<Node>(Resource::NODES, "", name), node::facts(snapshot, name));
    let node = node.found().zip(facts.found());
    let (pods, complete) = pods_on(snapshot, name, &subject.namespace);
    let (budgets, _) = everywhere(snapshot, Query::all(BUDGETS, None), &subject.namespace);
    let others = pods.iter().filter(|pod| pod.metadata.uid != subject.uid && !has_finished(pod));
    let pods: Vec<Neighbour> = others.map(|pod| neighbour(extractor, pod, &budgets)).collect();
    let allocatable = |node| node::gpus(node, extractor).into_values().map(|supply| supply.allocatable);
    Impact {
        node: name.into(),
        instance: node.map(|(node, facts)| node::instance(node, facts)),
        cordoned: node.map(|(node, _)| node::is_cordoned(node)),
        boot_id: node.map(|(_, facts)| facts.boot_id.clone()),
        allocatable_gpus: node.map(|(node, _)| allocatable(node).fold(0, u32::saturating_add)),
        complete: complete && !snapshot.is_excerpt(),
        gpus_in_use: pods.iter().map(|pod| u64::from(pod.gpus)).sum(),
        pods,
    }
}

fn neighbour(extractor: &Extractor, pod: &model::Pod, budgets: &[Rc<Typed<PodDisruptionBudget>>]) -> Neighbour {
    let model::Pod { metadata, spec, .. } = pod;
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
    let task = Task::of(pod);
    Neighbour {
        namespace: metadata.namespace.clone(),
        pod: metadata.name.clone(),
        owner: extract::main_owner(metadata.owners.iter()).map(|owner| format!("{}/{}", owner.kind, owner.name)),
        terminating: metadata.deleted != Default::default(),
        gpus: extractor.gpus(spec),
        iris_task_id: iris::own(task.as_ref()).map(|task| task.id.to_string()).unwrap_or_default(),
        task,
        volume_claims: spec.volumes.iter().filter_map(|volume| volume.claim_name(&metadata.name)).collect(),
        empty_dirs: spec
            .volumes
            .iter()
            .filter(|volume| volume.source.empty_dir.is_some())
            .map(|volume| volume.name.clone())
            .collect(),
        disruption_budgets: budgets.iter().map(|budget| &budget.0).filter(covers).map(budget).collect(),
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
            list("disruption budget", &self.disruption_budgets.iter().map(budget).collect::<Vec<_>>()),
        ];
        format!("{}/{}: {}", self.namespace, self.pod, facts.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}
