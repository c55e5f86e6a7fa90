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
const ATTEMPT_UID: &str = "IRIS_ATTEMPT_UID";

/// An ID is never shortened, since operators paste it into commands: a longer one is left out.
const MAX_LABEL_BYTES: usize = 1024;

pub(super) struct Iris;

impl Scheduler for Iris {
    fn variables(&self) -> &'static [&'static str] {
        &[VARIABLE, ATTEMPT_UID]
    }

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
    pod.environment.value(Some(CONTAINER), ATTEMPT_UID).unwrap_or_default()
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

/// The exact attempt of a task ID, if a command can carry it. No argument can hold a NUL.
pub(crate) fn usable_attempt(task_id: &str) -> Option<String> {
    attempt(task_id).filter(|attempt| !attempt.contains('\0'))
}

/// Whether stopping `job` ends this task, which it also does for a child job's.
pub(crate) fn is_within(task_id: &str, job: &str) -> bool {
    task_id.strip_prefix(job).is_some_and(|rest| rest.starts_with('/'))
}

/// The pod of one attempt. Times are in Unix seconds.
#[derive(Clone, Debug)]
pub(crate) struct Launch<'a> {
    pub task_id: &'a str,
    pub attempt_uid: String,
    pub created: Option<i64>,
    /// When its deletion was asked for.
    pub deleted: Option<i64>,
}

impl Launch<'_> {
    fn task_and_attempt(&self) -> (&str, u64) {
        let numbered = self.task_id.rsplit_once(':').and_then(|(task, number)| Some((task, number.parse().ok()?)));
        numbered.unwrap_or((self.task_id, 0))
    }
}

/// Which of the `live` pods belong to a job that took the ID of the `stuck` ones. Its attempts count from 0 again.
pub(crate) fn later_submissions(live: &[Launch], stuck: &[Launch]) -> Vec<bool> {
    let follows = |pod: &Launch, old: &Launch| {
        let ((task, attempt), (old_task, old_attempt)) = (pod.task_and_attempt(), old.task_and_attempt());
        let same_job = |other: &Launch| job(other.task_id) == job(old.task_id);
        let have_uids = !pod.attempt_uid.is_empty() && !old.attempt_uid.is_empty();
        if !same_job(pod) || attempt > old_attempt || have_uids && pod.attempt_uid == old.attempt_uid {
            false
        } else if task == old_task {
            pod.created > old.created || have_uids && attempt == old_attempt
        } else {
            // A task can also start late, which shows where others still run from before.
            !live.iter().any(|other| same_job(other) && other.created <= old.deleted)
        }
    };
    live.iter().map(|pod| stuck.iter().any(|old| follows(pod, old))).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    DescribeJob,
    StopJob,
    PreemptAttempt,
}

/// The arguments of `iris` for a request about an attempt or its job.
pub(crate) fn arguments(request: Request, attempt: &str, older: bool) -> Vec<&str> {
    let job = job(attempt).unwrap_or(attempt);
    match (request, older) {
        (Request::DescribeJob, false) => vec!["job", "describe", job],
        (Request::DescribeJob, true) => vec!["job", "summary", job],
        (Request::StopJob, false) => vec!["job", "cancel", job],
        // Without this flag it stops every job whose ID starts alike. The controller stops true children either way.
        (Request::StopJob, true) => vec!["job", "stop", job, "--no-include-children"],
        (Request::PreemptAttempt, false) => vec!["attempt", "preempt", attempt],
        (Request::PreemptAttempt, true) => vec!["job", "kick", attempt, "--state", "preempted"],
    }
}

/// Whether a preemption was refused because the attempt had ended. `iris` exits with 1 then, as on any failure.
pub(crate) fn says_attempt_is_over(output: &str) -> bool {
    ["is not current", "not running on a worker"].iter().any(|words| output.contains(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resubmission_is_told_from_a_retry_and_from_a_late_task() {
        let launch = |&(task_id, uid, created): &(&'static str, &str, i64)| Launch {
            task_id,
            attempt_uid: uid.into(),
            created: Some(created),
            deleted: Some(20),
        };
        let stuck = [launch(&("/u/j/0:1", "a", 10))];
        for (live, later) in [
            (&[("/u/j/0:1", "b", 30)][..], true),
            (&[("/u/j/0:1", "b", 10)], true),
            (&[("/u/j/0:1", "", 11)], true),
            (&[("/u/j/0", "b", 30)], true),
            (&[("/u/j/1:0", "b", 21)], true),
            (&[("/u/j/1:0", "b", 30), ("/u/j/child/0:0", "c", 10)], true),
            (&[("/u/j/0:1", "a", 30)], false),
            (&[("/u/j/0:1", "", 10)], false),
            (&[("/u/j/0:0", "b", 5)], false),
            (&[("/u/j/0:2", "b", 30)], false),
            (&[("/u/j/1:1", "b", 20)], false),
            (&[("/u/j/1:0", "b", 30), ("/u/j/2:0", "c", 10)], false),
            (&[("/u/j/child/0:0", "b", 30)], false),
        ] {
            assert_eq!(later_submissions(&Vec::from_iter(live.iter().map(launch)), &stuck)[0], later, "{live:?}");
        }
    }

    #[test]
    fn a_job_holds_its_children_and_no_job_that_starts_alike() {
        assert!(is_within("/u/j/0:1", "/u/j") && is_within("/u/j/child/0", "/u/j") && !is_within("/u/j2/0", "/u/j"));
    }

    #[test]
    fn only_a_refusal_about_the_attempt_means_that_it_is_over() {
        assert!(says_attempt_is_over("rejected: /u/j/0: attempt 3 is not current (current is 4)"));
        assert!(says_attempt_is_over("rejected: /u/j/0: task is killed, not running on a worker"));
        assert!(!says_attempt_is_over("rejected: /u/j/0:3: task not found"));
    }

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
