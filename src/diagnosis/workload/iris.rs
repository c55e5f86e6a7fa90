//! Iris, whose task IDs are `/<user>/<job>[/<child>...]/<index>[:<attempt>]`.
//!
//! Its labels are sanitised and cut short, so a task is named only by its environment. The tasks of a job are
//! independent unless Iris puts them in a pod group, which is Kueue's to tell.

use super::task::{self, Launch, Task, TaskScheduler};
use super::{Environment, Marks, Scheduler};

pub(crate) const NAME: &str = "Iris";
const KIND: &str = "IrisJob";
const CONTAINER: Option<&str> = Some("task");
const TASK_ID: &str = "IRIS_TASK_ID";
const ATTEMPT_UID: &str = "IRIS_ATTEMPT_UID";

pub(super) const SCHEDULER: Scheduler =
    Scheduler { owner, variables: &[TASK_ID, ATTEMPT_UID], tasks: Some(&Iris), ..Scheduler::DEFAULT };

fn owner<'a>(pod: &Marks<'a>) -> Option<(&'a str, &'a str)> {
    let task_id = pod.environment.value(CONTAINER, TASK_ID).filter(|id| task::fits_in_a_label(id))?;
    Some((KIND, Iris.job(task_id)?))
}

struct Iris;

impl TaskScheduler for Iris {
    fn name(&self) -> &'static str {
        NAME
    }

    fn id_variable(&self) -> (Option<&'static str>, &'static str) {
        (CONTAINER, TASK_ID)
    }

    fn attempt_uid<'a>(&self, pod: &'a dyn Environment) -> Option<&'a str> {
        pod.value(CONTAINER, ATTEMPT_UID)
    }

    fn job_label(&self) -> &'static str {
        "iris.job_id"
    }

    fn job<'a>(&self, task_id: &'a str) -> Option<&'a str> {
        let (job, last) = task_id.rsplit_once('/')?;
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let path = job.strip_prefix('/')?;
        let well_formed =
            last.splitn(2, ':').all(is_number) && path.contains('/') && !path.split('/').any(str::is_empty);
        well_formed.then_some(job)
    }

    /// An older Iris omits `:0`, and without it a command hits the current attempt.
    fn attempt(&self, task_id: &str) -> Option<String> {
        let last = &task_id[self.job(task_id)?.len()..];
        Some(if last.contains(':') { task_id.to_owned() } else { format!("{task_id}:0") })
    }

    /// Stopping a job ends its children too.
    fn is_within(&self, task_id: &str, job: &str) -> bool {
        task_id.strip_prefix(job).is_some_and(|rest| rest.starts_with('/'))
    }

    /// A later submission's attempts count from 0 again.
    fn later_submissions(&self, others: &[Launch], stuck: &[Launch]) -> Vec<bool> {
        let follows = |pod: &Launch, old: &Launch| {
            let ((task, attempt), (old_task, old_attempt)) = (task_and_attempt(pod), task_and_attempt(old));
            let same_job = |other: &Launch| self.job(&other.task_id) == self.job(&old.task_id);
            let have_uids = !pod.attempt_uid.is_empty() && !old.attempt_uid.is_empty();
            if !same_job(pod) || attempt > old_attempt || have_uids && pod.attempt_uid == old.attempt_uid {
                false
            } else if task == old_task {
                let is_twin = have_uids && attempt == old_attempt;
                pod.created > old.created || is_twin && (pod.is_live || pod.created == old.created)
            } else {
                // A task can also start late, which shows where others still run from before.
                pod.is_live && !others.iter().any(|one| one.is_live && same_job(one) && one.created <= old.deleted)
            }
        };
        others.iter().map(|pod| stuck.iter().any(|old| follows(pod, old))).collect()
    }
}

fn task_and_attempt(pod: &Launch) -> (&str, u64) {
    let numbered = pod.task_id.rsplit_once(':').and_then(|(task, number)| Some((task, number.parse().ok()?)));
    numbered.unwrap_or((&pod.task_id, 0))
}

/// For the released labels and fields that are named after Iris, which no other scheduler's task may fill.
pub(crate) fn own(task: Option<&Task>) -> Option<&Task> {
    task.filter(|task| task.scheduler.name() == NAME)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resubmission_is_told_from_a_retry_and_from_a_late_task() {
        let launch = |&(task_id, uid, created): &(&'static str, &str, i64)| Launch {
            task_id: task_id.into(),
            attempt_uid: uid.into(),
            created: Some(created),
            deleted: Some(20),
            is_live: !uid.starts_with("ended"),
        };
        let stuck = [launch(&("/u/j/0:1", "a", 10))];
        for (live, later) in [
            (&[("/u/j/0:1", "b", 30)][..], true),
            (&[("/u/j/0:1", "b", 10)], true),
            (&[("/u/j/0:1", "", 11)], true),
            (&[("/u/j/0", "b", 30)], true),
            (&[("/u/j/1:0", "b", 21)], true),
            (&[("/u/j/1:0", "b", 30), ("/u/j/child/0:0", "c", 10)], true),
            (&[("/u/j/0:1", "ended", 30), ("/u/j/0:2", "c", 40)], true),
            (&[("/u/j/0:0", "ended", 30)], true),
            (&[("/u/j/0:1", "ended", 5)], false),
            (&[("/u/j/1:0", "ended", 30)], false),
            (&[("/u/j/0:1", "a", 30)], false),
            (&[("/u/j/0:1", "", 10)], false),
            (&[("/u/j/0:0", "b", 5)], false),
            (&[("/u/j/0:2", "b", 30)], false),
            (&[("/u/j/1:1", "b", 20)], false),
            (&[("/u/j/1:0", "b", 30), ("/u/j/2:0", "c", 10)], false),
            (&[("/u/j/child/0:0", "b", 30)], false),
        ] {
            assert_eq!(Iris.later_submissions(&Vec::from_iter(live.iter().map(launch)), &stuck)[0], later, "{live:?}");
        }
    }

    #[test]
    fn a_job_holds_its_children_and_no_job_that_starts_alike() {
        assert_eq!(["/u/j/0:1", "/u/j/child/0", "/u/j2/0"].map(|id| Iris.is_within(id, "/u/j")), [true, true, false]);
    }

    #[test]
    fn a_task_is_found_by_each_job_that_holds_it_however_long_its_id() {
        for length in [1, 1020, 1021, 1022, 5000] {
            let job = format!("/u/{}é", "j".repeat(length));
            let child = format!("{job}/child");
            let task = Task { scheduler: &Iris, id: format!("{child}/0:1").into() };
            let finds = |job: &str| task.job_keys().any(|key| key == task::key(job));
            assert_eq!([&*job, &child, "/u/other"].map(finds), [true, true, false], "{length}");
        }
    }

    #[test]
    fn the_job_is_the_id_without_its_last_component() {
        for (id, expected) in [
            ("/u/job/0:3", "/u/job"),
            ("/u/parent/child/0:3", "/u/parent/child"),
            ("/u/job/12", "/u/job"),
            ("/u:x/a b:1/0:3", "/u:x/a b:1"),
        ] {
            assert_eq!(Iris.job(id), Some(expected));
        }
    }

    #[test]
    fn an_id_without_the_form_has_no_job() {
        for id in
            ["", "/", "u/job/0", "/u/0:1", "/u/job", "/u/job/x", "/u/job/0:", "/u/job/0:1:2", "/u//0", "/u/job/0/"]
        {
            assert_eq!(Iris.job(id), None, "{id}");
        }
    }

    #[test]
    fn an_id_from_an_older_iris_means_attempt_zero() {
        assert_eq!(Iris.attempt("/u/a:b/7").unwrap(), "/u/a:b/7:0");
        assert_eq!(Iris.attempt("/u/job/7:2").unwrap(), "/u/job/7:2");
    }
}
