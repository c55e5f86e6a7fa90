//! The tasks of a scheduler that starts new attempts by itself, which a recovery has to stop first.

use std::fmt;

use super::{Environment, SCHEDULERS};

/// An ID is never shortened, since operators paste it into commands: a longer one is left out of the facts.
const MAX_LABEL_BYTES: usize = 1024;

/// How such a scheduler names its work. A Node's note keeps only the IDs, so no two may accept the same one.
pub(crate) trait TaskScheduler: Sync {
    fn name(&self) -> &'static str;

    /// The environment variable that holds a pod's task ID, and the container that has it.
    fn id_variable(&self) -> (Option<&'static str>, &'static str);

    /// Tells an attempt from one of a resubmitted job that has the same ID.
    fn attempt_uid<'a>(&self, pod: &'a dyn Environment) -> Option<&'a str>;

    /// The key of a label that is equal for the tasks of one job, and may be for others.
    fn job_label(&self) -> &'static str;

    /// `None` if the ID lacks the form.
    fn job<'a>(&self, task_id: &'a str) -> Option<&'a str>;

    /// The ID of exactly this attempt. `None` if the ID lacks the form.
    fn attempt(&self, task_id: &str) -> Option<String>;

    /// Whether stopping `job` ends this task.
    fn is_within(&self, task_id: &str, job: &str) -> bool;

    /// Which of the job's `others` belong to a job that took the ID of the `stuck` ones.
    fn later_submissions(&self, others: &[Launch], stuck: &[Launch]) -> Vec<bool>;
}

/// The pod of one attempt. Times are in Unix seconds.
#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub task_id: Box<str>,
    pub attempt_uid: String,
    pub created: Option<i64>,
    /// When its deletion was asked for.
    pub deleted: Option<i64>,
    /// It has neither finished nor been deleted.
    pub is_live: bool,
}

#[derive(Clone)]
pub(crate) struct Task {
    pub scheduler: &'static dyn TaskScheduler,
    /// At its full length, and not always well-formed.
    pub id: Box<str>,
}

fn schedulers() -> impl Iterator<Item = &'static dyn TaskScheduler> {
    SCHEDULERS.iter().filter_map(|scheduler| scheduler.tasks)
}

/// The one in whose form this ID is.
pub(crate) fn scheduler_of(task_id: &str) -> Option<&'static dyn TaskScheduler> {
    schedulers().find(|scheduler| scheduler.job(task_id).is_some())
}

/// For text about an ID from a note, which anyone may have written.
pub(crate) fn scheduler_name(task_id: &str) -> &'static str {
    scheduler_of(task_id).map_or("an unknown scheduler", |scheduler| scheduler.name())
}

pub(crate) fn job_of(task_id: &str) -> Option<&str> {
    scheduler_of(task_id)?.job(task_id)
}

pub(crate) fn is_id_variable(name: &str) -> bool {
    schedulers().any(|scheduler| scheduler.id_variable().1 == name)
}

impl Task {
    pub fn of(pod: &dyn Environment) -> Option<Self> {
        schedulers().find_map(|scheduler| {
            let (container, variable) = scheduler.id_variable();
            let id = pod.value(container, variable).filter(|id| !id.is_empty())?;
            Some(Self { scheduler, id: id.into() })
        })
    }

    pub fn fits_in_a_label(&self) -> bool {
        fits_in_a_label(&self.id)
    }

    pub fn job(&self) -> Option<&str> {
        self.scheduler.job(&self.id)
    }

    /// At least the [`key`] of each job that it is within.
    pub fn job_keys(&self) -> impl Iterator<Item = &str> {
        let longest = key(&self.id);
        let starts = longest.char_indices().map(|(end, _)| &longest[..end]);
        starts.filter(|job| self.scheduler.is_within(&self.id, job)).chain([longest])
    }

    pub fn shares_job_with(&self, other: Option<&Self>) -> bool {
        self.job().is_some() && self.job() == other.and_then(Self::job)
    }

    /// The exact attempt, if a command can carry it. No argument can hold a NUL.
    pub fn attempt(&self) -> Option<String> {
        self.scheduler.attempt(&self.id).filter(|attempt| !attempt.contains('\0'))
    }

    /// The ID as a command needs it, or as it stands if it lacks the form.
    pub fn for_pasting(&self) -> String {
        self.attempt().unwrap_or_else(|| self.id.to_string())
    }
}

/// What a job's tasks are looked up by. It is cut, so that no ID can have very many.
pub(crate) fn key(job: &str) -> &str {
    &job[..job.floor_char_boundary(MAX_LABEL_BYTES)]
}

pub(super) fn fits_in_a_label(task_id: &str) -> bool {
    task_id.len() <= MAX_LABEL_BYTES
}

impl fmt::Display for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.scheduler.name(), self.id)
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl PartialEq for Task {
    fn eq(&self, other: &Self) -> bool {
        (self.scheduler.name(), &self.id) == (other.scheduler.name(), &other.id)
    }
}

impl Eq for Task {}
