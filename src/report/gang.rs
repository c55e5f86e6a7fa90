//! The other pods of a pod's gang, and of its scheduler's job.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;

use super::{Cluster, evidence, has_finished};
use crate::api::extract::{self, Extractor};
use crate::api::resource::Resource;
use crate::api::wire::{Time, model};
use crate::diagnosis::item::Item;
use crate::diagnosis::workload::task::Task;
use crate::diagnosis::workload::{self, Gang};
use crate::snapshot::{Key, Query};

#[derive(Debug, Default)]
pub(crate) struct Members {
    /// Of the gang or the job, most overdue first.
    pub stuck: Vec<Item>,
    /// The rest of the gang, but for those that have finished. By name.
    pub healthy: Vec<HealthyMember>,
    /// False if some may be missing.
    pub complete: bool,
    unseen: Vec<String>,
}

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct HealthyMember {
    pub pod: String,
    pub uid: String,
    /// Empty for an unbound pod, which holds no GPU yet.
    pub node: String,
    pub phase: String,
    pub terminating: bool,
    /// Those that it asks for as resources.
    pub gpus: u32,
    /// They are not read, and may hold more.
    pub claims: usize,
}

/// The gangs and jobs that one run of a report has met, so that each is judged once and not for each of its pods.
#[derive(Default)]
pub(crate) struct Gangs(RefCell<BTreeMap<Group, Rc<Members>>>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    queries: Vec<Query>,
    gang: Option<Gang>,
    job: Option<String>,
}

impl Gangs {
    /// Those of the pod's gang and job, with the pod itself.
    pub fn members(&self, cluster: Cluster, pod: &model::Pod) -> Rc<Members> {
        let job = Task::of(pod).and_then(|task| task.job().map(String::from));
        let queries = gang_of(pod).into_iter().chain(job.as_ref().map(|job| tasks_near(pod, job))).collect();
        let group = Group { queries, gang: extract::workload(pod).gang, job };
        let judge = |group: &Group| {
            let (members, unseen) = cluster.snapshot.with_unseen(|| group.members(cluster));
            Rc::new(Members { unseen, ..members })
        };
        let members = self.0.borrow_mut().entry(group).or_insert_with_key(judge).clone();
        members.unseen.iter().for_each(|what| cluster.snapshot.note_unseen(what));
        members
    }
}

/// The pods of the pod's gang.
pub(super) fn gang_of(pod: &model::Pod) -> Option<Query> {
    let Gang(gang) = extract::workload(pod).gang?;
    let pods = Query::all(Resource::PODS, Some(&pod.metadata.namespace)).by(Key::Gang, &gang);
    Some(pods.narrowed_by_labels(extract::with_marks(pod, workload::gang_selector)))
}

/// At least the tasks of the pod's own job. A label narrows the search, which can then miss child jobs.
pub(super) fn tasks_near(pod: &model::Pod, job: &str) -> Query {
    Query::tasks_of(&pod.metadata.namespace, job).narrowed_by_labels(extract::with_marks(pod, workload::job_selector))
}

impl Group {
    fn members(&self, cluster: Cluster) -> Members {
        let (mut members, mut pods) = (Members { complete: true, ..Members::default() }, BTreeMap::new());
        for query in &self.queries {
            let (found, is_complete) = cluster.snapshot.list_part::<model::Pod>(query);
            members.complete &= is_complete;
            pods.extend(found.into_iter().map(|pod| (pod.metadata.name.clone(), pod)));
        }
        for object in pods.values() {
            let is_in_gang = self.gang.is_some() && self.gang == extract::workload(object).gang;
            let is_in_job =
                self.job.is_some() && self.job.as_deref() == Task::of(&**object).as_ref().and_then(Task::job);
            if !is_in_gang && !is_in_job {
                continue;
            }
            match cluster.stuck(object) {
                Some(pod) => members.stuck.push(evidence::item(cluster, pod)),
                None if is_in_gang && !has_finished(object) => members.healthy.push(member(cluster.extractor, object)),
                None => {}
            }
        }
        members.stuck.sort_by(Item::most_overdue_first);
        members
    }
}

fn member(extractor: &Extractor, pod: &model::Pod) -> HealthyMember {
    HealthyMember {
        pod: pod.metadata.name.clone(),
        uid: pod.metadata.uid.clone(),
        node: pod.spec.node.clone(),
        phase: pod.status.phase.clone(),
        terminating: pod.metadata.deleted != Time::Absent,
        gpus: extractor.gpus(pod),
        claims: extractor.claims(pod).len(),
    }
}
