//! The jobs to which the retry policy applies, and the live pods that stopping them would end.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use super::{list, reference};
use crate::api::extract;
use crate::api::wire::{Time, model};
use crate::diagnosis::workload::task::{Launch, Task, TaskScheduler};
use crate::procedure::note::PodRef;
use crate::procedure::world::{Job, World};
use crate::report::{Cluster, gang, has_finished};
use crate::snapshot::Query;

fn job_of(pod: &PodRef) -> Option<(&str, &str)> {
    Some((&pod.namespace, pod.job()?))
}

fn launch(pod: &model::Pod) -> Launch {
    let model::Metadata { created, deleted, grace_seconds, .. } = &pod.metadata;
    Launch {
        task_id: Task::of(pod).map(|task| task.id).unwrap_or_default(),
        attempt_uid: extract::workload(pod).attempt_uid,
        created: created.timestamp().map(|time| time.as_second()),
        deleted: deleted.timestamp().map(|deadline| deadline.as_second().saturating_sub(grace_seconds.unwrap_or(0))),
        is_live: !has_finished(pod) && *deleted == Time::Absent,
    }
}

/// `objects` are the world's pods. Without `exhaustive`, a label narrows the search, which then misses child jobs.
pub(super) fn of(cluster: Cluster, world: &World, objects: &[Rc<model::Pod>], exhaustive: bool) -> Vec<Job> {
    let selected = BTreeSet::from_iter(world.scope.representatives.values().filter_map(job_of));
    let all = selected.iter().copied().chain(world.scope.inherited.values().filter_map(job_of));
    let mut stuck: BTreeMap<_, Vec<_>> = all.map(|job| (job, Vec::new())).collect();
    for (pod, object) in world.pods.iter().zip(objects) {
        job_of(&pod.id).and_then(|job| stuck.get_mut(&job)).into_iter().for_each(|pods| pods.push((pod, object)));
    }
    let mut jobs = Vec::new();
    for ((namespace, id), stuck) in stuck {
        let Some((_, first)) = stuck.iter().find(|(pod, _)| world.open_attempt(pod).is_some()) else { continue };
        let Some(Task { scheduler, .. }) = Task::of(&***first) else { continue };
        let query = if exhaustive { Query::tasks_of(namespace, id) } else { gang::tasks_near(first, id) };
        let launches = Vec::from_iter(stuck.iter().map(|(_, object)| launch(object)));
        let stuck = Vec::from_iter(stuck.iter().map(|(pod, _)| pod.id.uid.clone()));
        let (live, resubmitted) = list(cluster.snapshot, &query)
            .ok()
            .map(|mut pods| {
                let own = HashSet::<&String>::from_iter(&stuck);
                pods.retain(|pod: &Rc<model::Pod>| !own.contains(&pod.metadata.uid));
                other_tasks(scheduler, id, pods, &launches)
            })
            .unzip();
        jobs.push(Job {
            namespace: namespace.into(),
            id: id.into(),
            is_inherited: !selected.contains(&(namespace, id)),
            stuck,
            live,
            resubmitted: resubmitted.flatten(),
        });
    }
    jobs
}

/// Those of `pods` that stopping the job would end, and one that belongs to a later submission.
fn other_tasks(
    scheduler: &dyn TaskScheduler,
    job: &str,
    mut pods: Vec<Rc<model::Pod>>,
    stuck: &[Launch],
) -> (Vec<PodRef>, Option<PodRef>) {
    pods.retain(|pod| Task::of(&**pod).is_some_and(|task| scheduler.is_within(&task.id, job)));
    let launches = Vec::from_iter(pods.iter().map(|pod| launch(pod)));
    let later = scheduler.later_submissions(&launches, stuck).into_iter().position(|is_later| is_later);
    let live = pods.iter().zip(&launches).filter(|(_, launch)| launch.is_live).map(|(pod, _)| reference(pod));
    (live.collect(), later.map(|index| reference(&pods[index])))
}
