//! The status page.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use askama::Template;
use axum::routing::MethodRouter;
use http::StatusCode;
use jiff::Timestamp;

use super::filter::Filter;
use super::listing::Listing;
use crate::api::resource::Resource;
use crate::daemon::server::rendering;
use crate::diagnosis::item::Item;
use crate::diagnosis::objects::item::ObjectItem;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::index::ghosts::Ghost;
use crate::index::removals::Removal;
use crate::index::snapshot::{OpenRecovery, Snapshot};
use crate::index::sources::{Coverage, Health, Source};
use crate::index::view::SharedView;
use crate::text::{counted, printable, span};

/// Of each list beside the pods, and of each menu. The search reaches the rest.
const MAX_ENTRIES: usize = 50;
const MAX_CHOICES: usize = 200;

#[derive(Template)]
#[template(path = "status.html")]
struct Page<'a> {
    cluster: Option<&'a str>,
    threshold: humantime::FormattedDuration,
    snapshot: &'a Snapshot,
    coverage: Coverage,
    synced: bool,
    filter: &'a Filter,
    listing: Listing<'a>,
}

/// One of the form's menus.
struct Menu<'a> {
    name: &'static str,
    chosen: &'a str,
    choices: BTreeSet<&'a str>,
}

pub(super) fn route(view: SharedView, cluster: Option<String>, threshold: Duration) -> MethodRouter {
    rendering::route_by_query("text/html; charset=utf-8", move |query, out| {
        let (snapshot, filter) = (&Snapshot::take_all(&view), &Filter::parse(query));
        let page = Page {
            cluster: cluster.as_deref(),
            threshold: humantime::format_duration(threshold),
            snapshot,
            coverage: snapshot.sources.coverage(),
            synced: snapshot.sources.is_synced(),
            filter,
            listing: Listing::new(&snapshot.items, filter),
        };
        page.write_into(out).map(|()| StatusCode::OK)
    })
}

impl<'a> Page<'a> {
    fn problems(&self) -> Vec<&str> {
        let down = self.snapshot.sources.all().iter().filter(|source| source.health == Health::Down);
        down.map(|source| source.problem.as_str()).collect()
    }

    /// When the pods that are shown were last known to be current.
    fn as_of(&self) -> Timestamp {
        let stale = self.snapshot.sources.of(Resource::PODS).filter(|source| !source.is_up());
        stale.filter_map(Source::current_as_of).min().unwrap_or(self.snapshot.taken)
    }

    fn seconds_since(&self, time: &Timestamp) -> u64 {
        self.snapshot.taken.duration_since(*time).as_secs().try_into().unwrap_or(0)
    }

    fn ago(&self, time: &Timestamp) -> String {
        span(self.seconds_since(time))
    }

    fn gpu_hours(&self) -> String {
        format!("{:.0}", self.snapshot.items.iter().map(|item| item.gpu_seconds() as f64).sum::<f64>() / 3600.)
    }

    fn menus(&self) -> [Menu<'a>; 4] {
        let (items, filter) = (&self.snapshot.items, self.filter);
        let menu = |name, chosen: &'a String, value: fn(&Item) -> &str| {
            let all: BTreeSet<&str> = items.iter().map(value).collect();
            let choices = all.into_iter().take(MAX_CHOICES).chain([&**chosen]).filter(|choice| !choice.is_empty());
            Menu { name, chosen, choices: choices.collect() }
        };
        [
            menu("namespace", &filter.namespace, |item| &item.pod.namespace),
            menu("node", &filter.node, Item::node_name),
            menu("cause", &filter.cause, |item| item.verdict.cause.into()),
            menu("classification", &filter.classification, |item| item.verdict.classification.into()),
        ]
    }

    /// Those with the most GPUs first, then the latest.
    fn removals(&self) -> Vec<&Removal> {
        let mut found = Vec::from_iter(self.snapshot.removals.iter().filter(|gone| self.filter.matches(&gone.item)));
        found.sort_by_key(|removal| Reverse((removal.item.gpus, removal.item.unresolved_claims, removal.at)));
        found
    }

    fn ghosts(&self) -> Vec<&Ghost> {
        let is_found = |Ghost { namespace, pod, uid, node, .. }: &&Ghost| {
            self.filter.finds(namespace, node, [&*format!("{namespace}/{pod}"), uid])
        };
        self.snapshot.ghosts.iter().filter(is_found).collect()
    }

    fn objects(&self) -> Vec<&ObjectItem> {
        let is_found = |item: &&ObjectItem| {
            let object = &item.object;
            let namespace = if object.kind == ObjectKind::Namespace { &object.name } else { &object.namespace };
            let node = if object.kind == ObjectKind::Node { &object.name } else { "" };
            self.filter.finds(namespace, node, [&*object.title(), &object.uid, item.cause.into()])
        };
        self.snapshot.objects.items.iter().map(|(item, _)| item).filter(is_found).collect()
    }

    fn recoveries(&self) -> Vec<&OpenRecovery> {
        self.snapshot.recoveries.iter().filter(|open| self.filter.finds("", &open.node, [])).collect()
    }

    fn quarantines(&self) -> Vec<&(String, String)> {
        self.snapshot.quarantines.iter().filter(|(node, words)| self.filter.finds("", node, [&**words])).collect()
    }

    /// A named cluster is taken for the name of its context, so that the command cannot reach another cluster.
    fn command(&self, words: &[&str]) -> String {
        let context = self.cluster.into_iter().flat_map(|name| ["--context", name]);
        let words: Vec<_> = words.iter().copied().chain(context).map(printable).collect();
        format!("kubectl stuck {}", shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default())
    }

    fn explain(&self, item: &Item) -> String {
        self.command(&["explain", &item.pod.name, "-n", &item.pod.namespace])
    }

    fn explain_object(&self, item: &ObjectItem) -> String {
        let object = &item.object;
        let words = ["explain", &format!("{}/{}", object.kind, object.name).to_lowercase(), "-n", &object.namespace];
        self.command(&words[..if object.namespace.is_empty() { 2 } else { 4 }])
    }

    fn list_recoveries(&self) -> String {
        self.command(&["recoveries"])
    }

    /// Not `recover --dry-run`, which refuses to run without a context.
    fn explain_node(&self, node: &str) -> String {
        self.command(&["explain", "--node", node, "-A"])
    }
}

fn devices(gpus: u32, unresolved_claims: u32) -> String {
    match unresolved_claims {
        0 => counted(gpus, "GPU"),
        claims => format!("{} and {}", counted(gpus, "GPU"), counted(claims, "unresolved claim")),
    }
}

fn ghost_devices(ghost: &Ghost) -> Option<String> {
    Some(devices(ghost.gpus?, ghost.unresolved_claims))
}

fn removal_devices(removal: &Removal) -> String {
    devices(removal.item.gpus, removal.item.unresolved_claims)
}

/// An attribute would lose a carriage return or a NUL, so the exact text travels as JSON.
fn exact(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
