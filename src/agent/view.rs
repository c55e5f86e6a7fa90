//! Puts the API's pods beside the kernel's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::kernel::{Kernel, Scan};
use super::pods::{ApiState, PodCache, Target};
use crate::diagnosis::node_report::NodeReport;

pub(super) struct View {
    pub node: String,
    pub cache: Mutex<PodCache>,
    pub kernel: Kernel,
    /// The last one, or why it failed. Whoever scans holds the lock.
    last_scan: Mutex<Option<Result<Arc<Scan>, String>>>,
    is_ready: AtomicBool,
    scan_is_due: Notify,
}

impl View {
    pub fn new(node: String, threshold: Duration, kernel: Kernel) -> Self {
        Self {
            node,
            cache: PodCache::new(threshold).into(),
            kernel,
            last_scan: None.into(),
            is_ready: false.into(),
            scan_is_due: Notify::new(),
        }
    }

    /// Stays true, so that a blind agent stays among its Service's endpoints and can say that it is blind.
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }

    /// Never returns. A ghost's time runs from when it is first seen, whether or not anything scrapes.
    pub async fn keep_scanning(self: Arc<Self>, interval: Duration) {
        loop {
            _ = tokio::time::timeout(interval, self.scan_is_due.notified()).await;
            // Off this thread, where the watch runs, since a wedged kernel can hold up a read of its cgroups.
            let view = self.clone();
            drop(tokio::task::spawn_blocking(move || view.scan().map(drop)).await);
        }
    }

    pub fn scan_soon(&self) {
        self.scan_is_due.notify_one();
    }

    /// Finds the pods' cgroups, and starts the clock for those that belong to no pod. Callers that wait together share one.
    pub fn scan(&self) -> anyhow::Result<Arc<Scan>> {
        let (asked, mut last) = (Instant::now(), self.last_scan.lock());
        if let Some(Ok(scan)) = &*last
            && scan.began >= asked
        {
            return Ok(scan.clone());
        }
        let scan = self.kernel.scan().map(Arc::new).map_err(|error| format!("{error:#}"));
        let problem = scan.as_ref().err();
        if last.replace(scan.clone()).and_then(Result::err).as_ref() != problem {
            problem.map_or_else(|| tracing::info!("reading the node again"), |problem| tracing::warn!("{problem}"));
        }
        let (scan, mut cache) = (scan.map_err(anyhow::Error::msg)?, self.cache.lock());
        cache.note_cgroups(&scan.pods(), scan.at);
        self.is_ready.fetch_or(cache.is_current, Ordering::Relaxed);
        Ok(scan)
    }

    /// `None` for a pod that is neither terminating nor gone, whose processes are nobody else's business.
    pub fn report(&self, uid: &str) -> anyhow::Result<Option<NodeReport>> {
        let scan = self.scan()?;
        let (target, is_current): (Target, bool) = {
            let cache = self.cache.lock();
            if !cache.is_leaving(uid).context("the agent cannot see its pods")? {
                return Ok(None);
            }
            (cache.target(uid), cache.is_current)
        };
        let mut report = self.kernel.look(&scan, &self.node, &[target]).next().unwrap_or_default();
        // Without its pod, a static pod's cgroup cannot be found.
        report.partial_reasons.extend((!is_current).then(|| "the agent cannot see its pods".into()));
        report.partial |= !is_current;
        Ok(Some(report))
    }

    /// On each pod that has a process, and has been out of the API for the threshold and its grace period.
    pub fn ghosts(&self) -> anyhow::Result<Vec<NodeReport>> {
        let scan = self.scan()?;
        let (mut targets, is_current) = self.targets();
        ensure!(is_current, "the agent cannot see its pods");
        targets.retain(|target| target.state == ApiState::Removed { in_grace_period: false });
        Ok(self.kernel.look(&scan, &self.node, &targets).filter(NodeReport::sees_a_process).collect())
    }

    /// The stuck pods and the possible ghosts, and whether the pods are current.
    pub fn targets(&self) -> (Vec<Target>, bool) {
        let cache = self.cache.lock();
        (cache.targets(Timestamp::now()), cache.is_current)
    }
}
