//! Iris, whose task IDs are `/<user>/<job>[/<child>...]/<index>[:<attempt>]`.
//!
//! Its labels are sanitised and cut short, so a task is named only by its environment. The tasks of a job are
//! independent unless Iris puts them in a pod group, which is Kueue's to tell.

use super::{Environment, Marks, Scheduler};

pub(super) const KIND: &str = "IrisJob";
/// Equal for the tasks of one job, and for some of other jobs.
pub(crate) const JOB_LABEL: &str = "iris.job_id";
const CONTAINER: &str = "task";
pub(crate) const VARIABLE: &str = "IRIS_TASK_ID";

/// An ID is never shortened, since operators paste it into commands: a longer one is left out.
const MAX_LABEL_BYTES: usize = 1024;

pub(super) struct Iris;

impl Scheduler for Iris {
    fn owner<'a>(&self, pod: &Marks<'a>) -> Option<(&'a str, &'a str)> {
        Some((KIND, job(task_label(pod))?))
    }
}

/// The ID at its full length, or an empty string.
pub(crate) fn task_id(pod: &(impl Environment + ?Sized)) -> &str {
    pod.value(Some(CONTAINER), VARIABLE).unwrap_or_default()
}

/// The ID, if it fits in a metric's label.
pub(crate) fn task_label<'a>(pod: &Marks<'a>) -> &'a str {
    Some(task_id(pod.environment)).filter(|id| id.len() <= MAX_LABEL_BYTES).unwrap_or_default()
}

pub(super) fn attempt_uid<'a>(pod: &Marks<'a>) -> &'a str {
    pod.environment.value(Some(CONTAINER), "IRIS_ATTEMPT_UID").unwrap_or_default()
}

/// The ID without its last component, or `None` if it lacks the form.
pub(crate) fn job(task_id: &str) -> Option<&str> {
    let (job, last) = task_id.rsplit_once('/')?;
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let path = job.strip_prefix('/')?;
    let well_formed = last.splitn(2, ':').all(is_number) && path.contains('/') && !path.split('/').any(str::is_empty);
    well_formed.then_some(job)
}

pub(crate) fn same_job(task_id: &str, other: &str) -> bool {
    job(task_id).is_some() && job(task_id) == job(other)
}

/// The ID of exactly this attempt. An older Iris omits `:0`, and without it a command hits the current attempt.
pub(crate) fn attempt(task_id: &str) -> Option<String> {
    let last = &task_id[job(task_id)?.len()..];
    Some(if last.contains(':') { task_id.to_owned() } else { format!("{task_id}:0") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_job_is_the_id_without_its_last_component() {
        for (id, expected) in [
            ("/u/job/0:3", "/u/job"),
            ("/u/parent/child/0:3", "/u/parent/child"),
            ("/u/job/12", "/u/job"),
            ("/u:x/a b:1/0:3", "/u:x/a b:1"),
        ] {
            assert_eq!(job(id), Some(expected));
        }
    }

    #[test]
    fn an_id_without_the_form_has_no_job() {
        for id in
            ["", "/", "u/job/0", "/u/0:1", "/u/job", "/u/job/x", "/u/job/0:", "/u/job/0:1:2", "/u//0", "/u/job/0/"]
        {
            assert_eq!(job(id), None, "{id}");
        }
    }

    #[test]
    fn an_id_from_an_older_iris_means_attempt_zero() {
        assert_eq!(attempt("/u/a:b/7").unwrap(), "/u/a:b/7:0");
        assert_eq!(attempt("/u/job/7:2").unwrap(), "/u/job/7:2");
    }
}
