//! The status page.

use std::collections::HashMap;
use std::time::Duration;

use askama::Template;
use axum::routing::MethodRouter;
use http::StatusCode;

use crate::daemon::server::rendering;
use crate::diagnosis::item::Item;
use crate::index::snapshot::Snapshot;
use crate::index::sources::{Coverage, Health};
use crate::index::view::SharedView;
use crate::text::printable;

/// More than anyone reads, and few enough for a browser to lay out at once. The JSON route has the rest.
const MAX_ROWS: usize = 500;
const MAX_ROWS_PER_NODE: usize = 25;
const MAX_REMOVALS: usize = 50;

#[derive(Template)]
#[template(path = "status.html")]
struct Page<'a> {
    cluster: Option<&'a str>,
    threshold: humantime::FormattedDuration,
    snapshot: &'a Snapshot,
    coverage: Coverage,
    synced: bool,
    problems: Vec<&'a str>,
    total: usize,
    groups: Vec<Group<'a>>,
    not_shown: usize,
}

/// The stuck pods of one node, or the unbound ones.
struct Group<'a> {
    pods: Vec<&'a Item>,
    total: usize,
    gpus_held: u64,
}

pub(super) fn route(view: SharedView, cluster: Option<String>, threshold: Duration) -> MethodRouter {
    rendering::route("text/html; charset=utf-8", move |out| {
        let snapshot = &Snapshot::take(&view);
        let down = snapshot.sources.all().iter().filter(|source| source.health == Health::Down);
        let (groups, total) = (groups(&snapshot.items), snapshot.items.len() + snapshot.omitted);
        let page = Page {
            cluster: cluster.as_deref(),
            threshold: humantime::format_duration(threshold),
            snapshot,
            coverage: snapshot.sources.coverage(),
            synced: snapshot.sources.is_synced(),
            problems: down.map(|source| source.problem.as_str()).collect(),
            total,
            not_shown: total - groups.iter().map(|group| group.pods.len()).sum::<usize>(),
            groups,
        };
        page.write_into(out).map(|()| StatusCode::OK)
    })
}

/// GPU holders first, among nodes and on each node; otherwise most overdue first, as `items` is.
fn groups(items: &[Item]) -> Vec<Group<'_>> {
    let mut by_node: HashMap<&str, Vec<&Item>> = HashMap::new();
    items.iter().for_each(|item| by_node.entry(item.node_name()).or_default().push(item));
    let mut groups: Vec<Group> = by_node.into_values().map(Group::new).collect();
    groups.sort_by(|a, b| b.gpus_held.cmp(&a.gpus_held).then(a.pods[0].most_overdue_first(b.pods[0])));
    let mut rows = 0;
    groups.retain(|group| {
        rows += group.pods.len();
        rows <= MAX_ROWS
    });
    groups
}

impl<'a> Group<'a> {
    fn new(mut pods: Vec<&'a Item>) -> Self {
        let gpus_held = pods.iter().filter(|item| item.may_hold_gpus()).map(|item| u64::from(item.gpus)).sum();
        let total = pods.len();
        pods.sort_by_key(|item| !item.may_hold_gpus());
        pods.truncate(MAX_ROWS_PER_NODE);
        Self { pods, total, gpus_held }
    }
}

/// An attribute would lose a carriage return or a NUL, so the exact ID travels as JSON.
fn exact(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
