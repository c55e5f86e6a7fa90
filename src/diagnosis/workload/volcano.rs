//! Volcano, which schedules the pods of one PodGroup together.

use super::{Marks, Scheduler};
use crate::text::bounded;

const JOB_NAME: &str = "volcano.sh/job-name";
const QUEUES: [&str; 2] = ["volcano.sh/queue-name", "scheduling.volcano.sh/queue-name"];
const POD_GROUPS: [&str; 2] = ["scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"];
/// Volcano wraps any other pod that it schedules in a group of such a name, which needs only one member.
const IMPLICIT_GROUP: &str = "podgroup-";

pub(super) const SCHEDULER: Scheduler = Scheduler {
    // Its own kind is `Job`, which `kubectl get` takes for Kubernetes' Job.
    owner: |pod| Some(("VolcanoJob", pod.label(JOB_NAME)?)),
    queue: |pod| QUEUES.iter().find_map(|key| pod.label(key).or(pod.annotation(key))),
    gang,
    shared_labels: &[JOB_NAME],
    annotations: &[QUEUES[0], QUEUES[1], POD_GROUPS[0], POD_GROUPS[1]],
    ..Scheduler::DEFAULT
};

fn gang(pod: &Marks) -> Option<String> {
    let group = POD_GROUPS.iter().find_map(|key| pod.annotation(key))?;
    (!group.starts_with(IMPLICIT_GROUP)).then(|| format!("PodGroup/{}", bounded(group)))
}
