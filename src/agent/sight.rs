//! Puts the API's pods beside the kernel's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::kernel::{Kernel, Survey};
use super::roster::{KernelSubject, Roster};
use crate::diagnosis::node_report::NodeReport;

pub(super) struct Sight {
    pub node: String,
    pub roster: Mutex<Roster>,
    pub kernel: Kernel,
    /// Why the last survey failed.
    blindness: Mutex<Option<String>>,
    has_seen_both: AtomicBool,
    survey_is_due: Notify,
}

impl Sight {
    pub fn new(node: String, threshold: Duration, kernel: Kernel) -> Self {
        Self {
            node,
            roster: Roster::new(threshold).into(),
            kernel,
            blindness: None.into(),
            has_seen_both: false.into(),
            survey_is_due: Notify::new(),
        }
    }

    /// Stays true, so that a blind agent stays among its Service's endpoints and can say that it is blind.
    pub fn has_seen_both(&self) -> bool {
        self.has_seen_both.load(Ordering::Relaxed)
    }

    /// Never returns. A ghost's time runs from when it is first seen, whether or not anything scrapes.
    pub async fn keep_surveying(self: Arc<Self>, interval: Duration) {
        loop {
            _ = tokio::time::timeout(interval, self.survey_is_due.notified()).await;
            // Off this thread, where the watch runs, since a wedged kernel can hold up a read of its cgroups.
            let sight = self.clone();
            drop(tokio::task::spawn_blocking(move || sight.survey().map(drop)).await);
        }
    }

    pub fn survey_soon(&self) {
        self.survey_is_due.notify_one();
    }

    /// Finds the pods' cgroups, and starts the clock for those that belong to no pod.
    pub fn survey(&self) -> anyhow::Result<Survey> {
        let survey = self.kernel.survey();
        let problem = survey.as_ref().err().map(|error| format!("{error:#}"));
        if std::mem::replace(&mut *self.blindness.lock(), problem.clone()) != problem {
            problem.map_or_else(|| tracing::info!("reading the node again"), |problem| tracing::warn!("{problem}"));
        }
        let (survey, mut roster) = (survey?, self.roster.lock());
        roster.note_cgroups(&survey.cgroups, survey.at);
        self.has_seen_both.fetch_or(roster.is_current, Ordering::Relaxed);
        Ok(survey)
    }

    pub fn report(&self, uid: &str) -> anyhow::Result<NodeReport> {
        let survey = self.survey()?;
        let (subject, is_current): (KernelSubject, bool) = {
            let roster = self.roster.lock();
            (roster.subject(uid), roster.is_current)
        };
        let mut report = self.kernel.look(&survey, &self.node, &[subject]).next().unwrap_or_default();
        // Without its pod, a static pod's cgroup cannot be found.
        report.partial_reasons.extend((!is_current).then(|| "the agent cannot see its pods".into()));
        report.partial |= !is_current;
        Ok(report)
    }

    /// The stuck pods and the possible ghosts, and whether the pods are current.
    pub fn subjects(&self) -> (Vec<KernelSubject>, bool) {
        let roster = self.roster.lock();
        (roster.subjects(Timestamp::now()), roster.is_current)
    }
}
