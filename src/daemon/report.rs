//! What a program that acts under a Lease serves: its own series, then those of its Lease and its health.

use std::fmt;
use std::sync::Arc;

use axum::Router;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use super::DaemonFlags;
use super::lease::Leadership;
use super::server::metrics::{self, Families};
use crate::api::client::{Api, ClientStats};
use crate::index::Tasks;
use crate::index::sources::Sources;
use crate::index::view::SharedView;

/// What a controller did, and what it declined.
pub(crate) trait Series: Clone + fmt::Debug + Send + Sync + 'static {
    const PREFIX: &str;

    /// `is_ready` tells whether the view is good enough to count by.
    fn encode(&self, out: &mut Families, is_ready: bool) -> fmt::Result;
}

#[derive(Debug)]
struct Scrape<Report> {
    report: Report,
    /// `None` without `--apply`.
    leadership: Option<Leadership>,
    sources: Sources,
    stats: ClientStats,
}

impl<Report: Series> Collector for Scrape<Report> {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut out = Families(encoder);
        self.report.encode(&mut out, self.sources.is_ready())?;
        out.lease(Report::PREFIX, self.leadership.as_ref())?;
        out.health(Report::PREFIX, &self.sources, &self.stats)
    }
}

impl DaemonFlags {
    pub fn serve_report(
        &self,
        report: Arc<Mutex<impl Series>>,
        leadership: Option<Leadership>,
        api: &Api,
        view: SharedView,
        tasks: &mut Tasks,
    ) -> anyhow::Result<()> {
        let scrape = {
            let (api, view) = (api.clone(), view.clone());
            move || {
                let sources = view.lock().sources.clone();
                Scrape { report: report.lock().clone(), leadership: leadership.clone(), sources, stats: api.stats() }
            }
        };
        let routes = Router::new().route("/metrics", metrics::route(self.cluster_name(), scrape));
        self.server.serve(routes, Router::new(), api, move || view.lock().sources.is_ready(), tasks)
    }
}
