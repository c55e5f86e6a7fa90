//! The jobs to which the retry policy applies, and the live pods that stopping them would end.

use std::collections::{BTreeMap, BTreeSet};

use super::{Vantage, reference};
use crate::api::extract;
use crate::api::resource::{Collection, Resource};
use crate::api::wire::model;
use crate::diagnosis::workload::iris::{self, Launch};
use crate::procedure::note::PodRef;
use crate::procedure::world::{Job, LiveTask, World};
use crate::survey::impact::has_finished;

fn job_of(pod: &PodRef) -> Option<(&str, &str)> {
    Some((&pod.namespace, iris::job(pod.attempt.as_ref()?)?))
}

fn launch(pod: &model::Pod) -> Launch<'_> {
    let model::Metadata { created, deleted, grace_seconds, .. } = &pod.metadata;
    Launch {
        task_id: iris::task_id(pod),
        attempt_uid: extract::workload(pod).attempt_uid,
        created: created.timestamp().map(|time| time.as_second()),
        deleted: deleted.timestamp().map(|deadline| deadline.as_second().saturating_sub(grace_seconds.unwrap_or(0))),
    }
}

/// `objects` are the world's pods. Without `exhaustive`, a label narrows the search, which then misses child jobs.
pub(super) async fn of(vantage: Vantage<'_>, world: &World, objects: &[model::Pod], exhaustive: bool) -> Vec<Job> {
    let selected = BTreeSet::from_iter(world.scope.representatives.iter().filter_map(job_of));
    let all = selected.iter().copied().chain(world.scope.inherited.iter().filter_map(job_of));
    let mut stuck: BTreeMap<_, Vec<_>> = all.map(|job| (job, Vec::new())).collect();
    for (pod, object) in world.pods.iter().zip(objects) {
        job_of(&pod.id).and_then(|job| stuck.get_mut(&job)).into_iter().for_each(|pods| pods.push((pod, object)));
    }
    let (mut jobs, mut lists) = (Vec::new(), BTreeMap::new());
    for ((namespace, id), stuck) in stuck {
        let Some((_, first)) = stuck.iter().find(|(pod, _)| world.open_attempt(pod).is_some()) else { continue };
        let label = first.metadata.labels.get(iris::JOB_LABEL).filter(|_| !exhaustive);
        let place = (namespace, label.map(|value| format!("{}={value}", iris::JOB_LABEL)).unwrap_or_default());
        if !lists.contains_key(&place) {
            let pods = Collection { label_selector: place.1.clone(), ..Resource::PODS.within(Some(namespace)) };
            let is_live = |pod: &model::Pod| {
                !iris::task_id(pod).is_empty() && !has_finished(pod) && vantage.extractor.pod(pod).is_none()
            };
            lists.insert(place.clone(), vantage.pods(&pods, is_live).await.ok());
        }
        let launches = Vec::from_iter(stuck.iter().map(|(_, object)| launch(object)));
        let live = lists[&place].as_ref().map(|pods| tasks(id, pods, &launches));
        let stuck = stuck.iter().map(|(pod, _)| pod.id.uid.clone()).collect();
        jobs.push(Job {
            namespace: namespace.into(),
            id: id.into(),
            is_inherited: !selected.contains(&(namespace, id)),
            stuck,
            live,
        });
    }
    jobs
}

fn tasks(job: &str, pods: &[model::Pod], stuck: &[Launch]) -> Vec<LiveTask> {
    let pods = Vec::from_iter(pods.iter().filter(|pod| iris::is_within(iris::task_id(*pod), job)));
    let later = iris::later_submissions(&Vec::from_iter(pods.iter().map(|pod| launch(pod))), stuck);
    pods.iter()
        .zip(later)
        .map(|(pod, is_later_submission)| LiveTask { id: reference(pod), is_later_submission })
        .collect()
}
