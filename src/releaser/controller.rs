//! Looks at every opted-in pod each second, so a taint that arrives after the deadline needs no special case.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::guards::{self, Conditions, Decline, Limits};
use super::metrics::{Action, Report};
use super::release;
use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::extract;
use crate::api::resource::Resource;
use crate::daemon::lease::Leadership;
use crate::diagnosis::facts::{OptIn, Pod};
use crate::diagnosis::item::Item;
use crate::index::view::SharedView;

const INTERVAL: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);

/// The last try at a pod.
struct Attempt {
    at: Instant,
    /// The version that it was based on.
    version: String,
    failed: bool,
}

pub(super) struct Controller {
    api: Api,
    view: SharedView,
    limits: Limits,
    /// `None` without `--apply`.
    leadership: Option<Leadership>,
    report: Arc<Mutex<Report>>,
    /// When each release of the last minute began.
    recent: VecDeque<Instant>,
    /// By UID.
    attempts: HashMap<String, Attempt>,
}

impl Controller {
    pub fn new(
        api: Api,
        view: SharedView,
        limits: Limits,
        leadership: Option<Leadership>,
        report: Arc<Mutex<Report>>,
    ) -> Self {
        Self { api, view, limits, leadership, report, recent: VecDeque::new(), attempts: HashMap::new() }
    }

    /// Never returns.
    pub async fn run(mut self) {
        let mut declined_before = HashMap::new();
        loop {
            tokio::time::sleep(INTERVAL).await;
            let mut candidates = self.view.lock().stuck(Timestamp::now());
            candidates.retain(|item| guards::is_candidate(&item.pod));
            // Those that were tried lately go last, so that pods whose writes always fail cannot use up the rate.
            let tried = |item: &Item| self.attempts.get(&item.pod.uid).map(|attempt| attempt.at);
            candidates.sort_by(|a, b| tried(a).cmp(&tried(b)).then(a.most_overdue_first(b)));
            self.attempts.retain(|_, attempt| attempt.at.elapsed() < 60 * MINUTE);

            let (mut declined, mut conditions) = (HashMap::new(), self.conditions());
            for Item { pod, node, .. } in &candidates {
                let mut outcome =
                    guards::check(pod, node.as_deref(), conditions, self.limits).and_then(|()| self.may_act(pod));
                if outcome.is_ok() {
                    outcome = self.try_to_release(pod).await;
                    conditions = self.conditions();
                }
                let Err(reason) = outcome else { continue };
                if declined_before.get(&pod.uid) != Some(&reason) {
                    tracing::info!(namespace = &*pod.namespace, pod = &*pod.name, uid = pod.uid, %reason, "not releasing pod");
                }
                declined.insert(pod.uid.clone(), reason);
            }
            self.report.lock().declined = declined.values().copied().collect();
            declined_before = declined;
        }
    }

    fn conditions(&self) -> Conditions {
        let view = self.view.lock();
        let (unreachable_nodes, nodes) = view.unreachable_nodes();
        Conditions {
            view_is_current: view.sources.is_synced() && view.sources.is_up(Resource::NODES),
            unreachable_nodes,
            nodes,
        }
    }

    fn may_act(&mut self, pod: &Pod) -> Result<(), Decline> {
        self.recent.retain(|began| began.elapsed() < MINUTE);
        if !self.leadership.as_ref().ok_or(Decline::ReportOnly)?.is_held() {
            Err(Decline::NotLeader)
        } else if !is_marked(pod) && self.recent.len() >= self.limits.max_releases_per_minute.into() {
            Err(Decline::RateLimited)
        } else if self.attempts.get(&pod.uid).is_some_and(|last| last.failed && last.at.elapsed() < MINUTE) {
            Err(Decline::WriteFailed)
        } else {
            Ok(())
        }
    }

    async fn try_to_release(&mut self, pod: &Pod) -> Result<(), Decline> {
        // The watch has not caught up with the last write yet.
        if self.attempts.get(&pod.uid).is_some_and(|last| {
            !last.failed && last.version == pod.resource_version && last.at.elapsed() < 10 * INTERVAL
        }) {
            return Ok(());
        }
        // A silent watch takes half a minute to notice, and the node could have come back in that time.
        let node = self
            .api
            .get(Resource::NODES, "", pod.node.as_deref().unwrap_or_default())
            .await
            .or(Err(Decline::ViewNotCurrent))?;
        guards::check(pod, node.map(extract::node).found(), self.conditions(), self.limits)?;
        self.may_act(pod)?;

        let outcome = self.release(pod).await;
        let failed = outcome.as_ref().is_err_and(|error| !is_conflict(error));
        self.attempts
            .insert(pod.uid.clone(), Attempt { at: Instant::now(), version: pod.resource_version.clone(), failed });
        if failed { Err(Decline::WriteFailed) } else { Ok(()) }
    }

    /// A pod that is already marked, as after a crash between the writes, is only deleted.
    async fn release(&mut self, pod: &Pod) -> Result<(), ApiError> {
        let mut version = pod.resource_version.clone();
        if !is_marked(pod) {
            let marked = release::mark(&self.api, pod).await;
            // A write that failed may still have been stored, so only a conflict leaves the rate unspent.
            self.recent.extend((!marked.as_ref().is_err_and(is_conflict)).then(Instant::now));
            version = self.record(Action::MarkFailed, pod, marked)?;
            let _optional = self.record(Action::Event, pod, release::announce(&self.api, pod).await);
        }
        if pod.opt_in == Some(OptIn::MarkFailedAndDelete) {
            self.record(Action::Delete, pod, release::delete(&self.api, pod, &version).await)?;
        }
        Ok(())
    }

    /// The server's message is left out of the log, since an admission error can quote the pod's environment.
    fn record<T>(&self, action: Action, pod: &Pod, result: Result<T, ApiError>) -> Result<T, ApiError> {
        let outcome =
            result.as_ref().map_or_else(|error| if is_conflict(error) { "conflict" } else { "error" }, |_| "success");
        *self.report.lock().writes.entry((action, outcome)).or_default() += 1;
        let (node, problem) = (pod.node.as_deref(), result.as_ref().err().map(ApiError::outcome));
        tracing::info!(namespace = &*pod.namespace, pod = &*pod.name, uid = pod.uid, node, %action, outcome, problem, "releasing pod");
        result
    }
}

fn is_marked(pod: &Pod) -> bool {
    pod.released && pod.phase.is_terminal()
}

/// The pod changed or went after it was seen. The next look decides afresh.
fn is_conflict(error: &ApiError) -> bool {
    error.code() == Some(409) || error.is_not_found()
}
