//! The `/metrics` route, and the series that describe a program itself.

use std::fmt;
use std::io::{self, Write};
use std::time::UNIX_EPOCH;

use axum::routing::MethodRouter;
use http::StatusCode;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeGaugeValue, EncodeLabelSet, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::{process, rendering};
use crate::api::client::ClientStats;
use crate::api::resource::Resource;
use crate::daemon::log;
use crate::index::sources::Sources;

/// The text format, which Prometheus 2 and 3 both accept.
pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// `collect` runs once for each rendering.
pub(crate) fn route<C: Collector>(
    cluster: Option<String>,
    collect: impl Fn() -> C + Send + Sync + 'static,
) -> MethodRouter {
    rendering::route(CONTENT_TYPE, move |out| encode(out, cluster.clone(), collect()).map(|()| StatusCode::OK))
}

pub(crate) fn encode(out: &mut dyn Write, cluster: Option<String>, series: impl Collector) -> io::Result<()> {
    let mut registry = Registry::with_labels(cluster.map(|name| ("cluster".into(), name.into())).into_iter());
    registry.register_collector(Box::new(series));
    prometheus_text::encode(&mut TextWriter(out), &registry).map_err(io::Error::other)
}

struct TextWriter<'a>(&'a mut dyn Write);

impl fmt::Write for TextWriter<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write_all(text.as_bytes()).map_err(|_| fmt::Error)
    }
}

/// Writes families of series. One without series is left out altogether.
pub(crate) struct Families<'a>(pub DescriptorEncoder<'a>);

impl Families<'_> {
    pub fn gauge(&mut self, name: &str, help: &str, value: Option<impl EncodeGaugeValue>) -> fmt::Result {
        value
            .map_or(Ok(()), |value| self.0.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value))
    }

    pub fn gauges(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (impl EncodeLabelSet, impl EncodeGaugeValue)>,
    ) -> fmt::Result {
        let mut series = series.into_iter().peekable();
        if series.peek().is_none() {
            return Ok(());
        }
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        series.try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
    }

    /// `name` is without `_total`.
    pub fn counter(&mut self, name: &str, help: &str, value: f64) -> fmt::Result {
        self.0
            .encode_descriptor(name, help, None, MetricType::Counter)?
            .encode_counter::<NoLabelSet, _, f64>(&value, None)
    }

    pub fn counters(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (impl EncodeLabelSet, u64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        let mut series = series.into_iter();
        series.try_for_each(|(labels, value)| {
            family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&value, None)
        })
    }

    /// The health of the program whose series start with `prefix`.
    pub fn health(&mut self, prefix: &str, sources: &Sources, stats: &ClientStats) -> fmt::Result {
        let name = |suffix: &str| format!("{prefix}_{suffix}");
        let synced = Some(u32::from(sources.is_synced()));
        self.gauge(&name("synced"), "1 while the pod view is complete and current.", synced)?;

        let served = sources.is_ready();
        let namespaces = sources.of(Resource::PODS).filter_map(|source| {
            Some(([("namespace", source.collection.namespace.as_ref()?)], u32::from(served && source.is_up())))
        });
        self.gauges(&name("namespace_synced"), "1 while the view of one of --namespaces is current.", namespaces)?;

        let missing = sources.missing_namespaces.iter().map(|namespace| ([("namespace", namespace)], 1));
        self.gauges(&name("namespace_missing"), "1 for each of --namespaces that does not exist.", missing)?;

        let mut resources: Vec<Resource> = sources.all().iter().map(|source| source.collection.resource).collect();
        resources.sort_by_key(|resource| resource.plural);
        resources.dedup_by_key(|resource| resource.plural);
        let up =
            resources.into_iter().map(|resource| ([("resource", resource.plural)], u32::from(sources.is_up(resource))));
        self.gauges(&name("source_up"), "1 while the resource can be read.", up)?;

        let skipped = sources.undecodable_objects as f64;
        self.counter(&name("undecodable_objects"), "Objects skipped because they did not decode.", skipped)?;
        self.program(prefix, stats)
    }

    /// The series that every program has.
    pub fn program(&mut self, prefix: &str, stats: &ClientStats) -> fmt::Result {
        let name = |suffix: &str| format!("{prefix}_{suffix}");
        self.counter(&name("log_lines_dropped"), "Log lines lost because nobody read them.", log::dropped() as f64)?;
        let requests =
            stats.requests.iter().map(|(&(resource, outcome), &n)| ([("resource", resource), ("outcome", outcome)], n));
        self.counters(&name("api_requests"), "Finished requests to the API server.", requests)?;
        let last = stats.last_success.and_then(|at| at.duration_since(UNIX_EPOCH).ok()).map(|since| since.as_secs());
        self.gauge(&name("last_contact_timestamp_seconds"), "When the API server last accepted a request.", last)?;
        self.gauge(&name("clock_skew_seconds"), "The local clock minus the API server's.", stats.clock_skew_seconds)?;
        self.gauges(
            &name("build_info"),
            "The version of the program.",
            [([("version", env!("CARGO_PKG_VERSION"))], 1)],
        )?;
        process::encode(self)
    }
}
