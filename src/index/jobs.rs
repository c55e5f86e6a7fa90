//! Looks up the Job behind a stuck pod's tracking finalizer. Jobs are not watched: few pods ever need one.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;

use super::sources::SourceId;
use super::view::{SharedView, View};
use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::extract::by_uid;
use crate::api::list::PROBE_NAME;
use crate::api::resource::{Resource, is_object_name};
use crate::api::wire::model;
use crate::diagnosis::cause::depends_on_job;
use crate::diagnosis::facts::{Evidence, Lookup, Owner, Pod};

const REFRESH: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(8);
/// At most `BATCH` look-ups start in each `ROUND`.
const ROUND: Duration = Duration::from_millis(500);
const BATCH: usize = 25;
const CONCURRENCY: usize = 5;

/// Namespace, name and UID. A pod can claim any owner, so an answer serves only those that asked the same question.
type JobKey = (String, String, String);

fn key(pod: &Pod) -> Option<JobKey> {
    let job = pod.owning_job.as_ref().filter(|_| pod.finalizers.job_tracking);
    job.map(|job| (pod.namespace.to_string(), job.name.to_string(), job.uid.clone()))
}

/// The answers so far, and when each is due again.
#[derive(Debug, Default)]
pub(super) struct Jobs(HashMap<JobKey, (Lookup<()>, Instant)>);

impl Jobs {
    pub fn of(&self, pod: &Pod) -> Lookup<()> {
        key(pod).and_then(|key| self.0.get(&key)).map_or(Lookup::Unknown, |(answer, _)| *answer)
    }
}

/// Whether the Job with this name and UID exists.
async fn look_up(api: &Api, namespace: &str, job: &Owner) -> Result<Lookup<()>, ApiError> {
    if !is_object_name(&job.name) {
        return Ok(Lookup::Missing);
    }
    Ok(by_uid(api.get::<model::Object>(Resource::JOBS, namespace, &job.name).await?, job))
}

/// Forgets the Jobs that no pod needs, and returns those to ask about now: new ones first.
fn due(view: &mut View, namespace: Option<&str>) -> Vec<JobKey> {
    let in_scope = |name: &str| namespace.is_none_or(|namespace| namespace == name);
    let tracked =
        view.pods.stuck(Timestamp::now()).filter(|pod| pod.finalizers.job_tracking && in_scope(&pod.namespace));
    let needed = tracked.filter(|pod| depends_on_job(pod, &Evidence::about(pod, view))).filter_map(|pod| key(pod));
    let needed: HashMap<JobKey, _> = needed.map(|key| (key.clone(), view.jobs.0.get(&key).copied())).collect();
    view.jobs.0.retain(|key, _| !in_scope(&key.0) || needed.contains_key(key));

    // A UID never comes back, so a missing Job is not asked about again.
    let now = Instant::now();
    let open =
        needed.into_iter().filter(|(_, known)| known.is_none_or(|(answer, due)| !answer.is_missing() && due <= now));
    let mut open: Vec<_> = open.map(|(key, known)| (known.map(|(_, due)| due), key)).collect();
    open.sort_unstable();
    open.into_iter().take(BATCH).map(|(_, key)| key).collect()
}

/// Never returns. While no pod needs a Job, it asks for one that does not exist, so that the source's health is known.
pub(super) async fn follow(api: Api, view: SharedView, source: SourceId, namespace: Option<String>) {
    let mut probe_due = Instant::now();
    loop {
        let mut batch = due(&mut view.lock(), namespace.as_deref());
        if batch.is_empty() && probe_due <= Instant::now() {
            batch.push((namespace.as_deref().unwrap_or("default").into(), PROBE_NAME.into(), String::new()));
        }
        let ask = |key: JobKey| async {
            let job = Owner { name: key.1.as_str().into(), uid: key.2.clone(), ..Owner::default() };
            (look_up(&api, &key.0, &job).await, key)
        };
        let (mut answers, mut pause) = (futures::stream::iter(batch).map(ask).buffer_unordered(CONCURRENCY), ROUND);
        while let Some((answer, key)) = answers.next().await {
            let mut view = view.lock();
            probe_due = Instant::now() + if answer.is_ok() { REFRESH } else { RETRY };
            let last = view.jobs.0.get(&key).filter(|_| view.sources.remembers(Resource::JOBS));
            let known = answer.clone().unwrap_or(last.map_or(Lookup::Unknown, |(known, _)| *known));
            view.jobs.0.insert(key, (known, probe_due));
            match answer {
                Ok(_) => view.sources.answered(source),
                Err(error) => {
                    view.sources.failed(source, &error);
                    pause += error.retry_after();
                    break;
                }
            }
        }
        drop(answers);
        tokio::time::sleep(pause).await;
    }
}
