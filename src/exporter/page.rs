//! The status page.

use std::collections::BTreeSet;
use std::time::Duration;

use askama::Template;
use axum::routing::MethodRouter;
use http::StatusCode;
use jiff::Timestamp;

use super::filter::{Filter, is_on_a_down_node};
use super::leftovers::{self, Leftover};
use super::listing::Listing;
use super::outage::Outage;
use crate::api::resource::Resource;
use crate::daemon::server::rendering;
use crate::diagnosis::item::Item;
use crate::diagnosis::objects::item::ObjectItem;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::index::outages;
use crate::index::snapshot::{OpenRecovery, Snapshot};
use crate::index::sources::{Coverage, Source};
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
    outage: Option<Outage<'a>>,
    /// Whatever the filter.
    leftovers: Vec<Leftover<'a>>,
    /// The link to the runbook, which leads back to this search.
    runbook: String,
}

/// One of the form's menus.
struct Menu<'a> {
    name: &'static str,
    chosen: &'a str,
    choices: BTreeSet<&'a str>,
}

pub(super) fn route(view: SharedView, cluster: Option<String>, threshold: Duration) -> MethodRouter {
    rendering::route_by_query("text/html; charset=utf-8", move |query, out| {
        let (snapshot, filter) = (&Snapshot::take_all(&view).most_overdue_first(), &Filter::parse(query));
        let outage = Outage::of(snapshot.items.iter().filter(|item| is_on_a_down_node(item)));
        let outage = outage.filter(|outage| outage.nodes >= outages::MIN_NODES);
        let is_listed = |item: &Item| outage.is_none() || filter.narrows() || !is_on_a_down_node(item);
        let page = Page {
            cluster: cluster.as_deref(),
            threshold: humantime::format_duration(threshold),
            snapshot,
            coverage: snapshot.sources.coverage(),
            synced: snapshot.sources.is_synced(),
            filter,
            listing: Listing::new(&snapshot.items, filter, is_listed),
            outage,
            leftovers: leftovers::all(snapshot),
            runbook: format!("runbook{}", filter.query()),
        };
        page.write_into(out).map(|()| StatusCode::OK)
    })
}

impl<'a> Page<'a> {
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

    fn gpus_held(&self) -> u64 {
        self.snapshot.gpus_held + self.leftovers.iter().map(Leftover::gpus).sum::<u64>()
    }

    fn gpu_hours(&self) -> u64 {
        self.snapshot.items.iter().map(Item::gpu_seconds).fold(1800, u64::saturating_add) / 3600
    }

    /// Such as `3 stuck (1 ghost)`.
    fn headline(&self) -> String {
        let ghosts = self.leftovers.iter().filter(|one| one.ghost.is_some()).count();
        let others = [
            (ghosts, counted(ghosts, "ghost")),
            (self.leftovers.len() - ghosts, format!("{} removed", self.leftovers.len() - ghosts)),
        ];
        let others = Vec::from_iter(others.into_iter().filter(|(count, _)| *count > 0).map(|(_, words)| words));
        let of_them = if others.is_empty() { String::new() } else { format!(" ({})", others.join(", ")) };
        format!("{} stuck{of_them}", self.snapshot.items.len() + self.leftovers.len())
    }

    fn is_all_clear(&self) -> bool {
        self.snapshot.items.is_empty() && self.leftovers.is_empty()
    }

    /// What the filter hides besides stuck pods, in words.
    fn hidden(&self) -> String {
        let Snapshot { objects, quarantines, recoveries, .. } = self.snapshot;
        let ghosts = |all: &mut dyn Iterator<Item = &Leftover>| all.filter(|one| one.ghost.is_some()).count();
        let shown = self.found_leftovers();
        let hidden_ghosts = ghosts(&mut self.leftovers.iter()) - ghosts(&mut shown.iter().copied());
        let counts = [
            (hidden_ghosts, "ghost"),
            (self.leftovers.len() - shown.len() - hidden_ghosts, "removed pod"),
            (objects.items.len() - self.objects().len(), "other stuck object"),
            (quarantines.len() - self.quarantines().len(), "quarantined node"),
            (recoveries.len() - self.recoveries().len(), "recovering node"),
        ];
        Vec::from_iter(counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun)))
            .join(", ")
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

    fn found_leftovers(&self) -> Vec<&Leftover<'a>> {
        self.leftovers.iter().filter(|one| one.is_found(self.filter)).collect()
    }

    fn objects(&self) -> Vec<&ObjectItem> {
        let is_found = |item: &&ObjectItem| {
            let object = &item.object;
            let namespace = if object.kind == ObjectKind::Namespace { &object.name } else { &object.namespace };
            let node = if object.kind == ObjectKind::Node { &object.name } else { "" };
            self.filter.finds(namespace, node, [&*object.title(), &object.uid, item.cause.into(), "objects"])
        };
        self.snapshot.objects.items.iter().map(|(item, _)| item).filter(is_found).collect()
    }

    fn recoveries(&self) -> Vec<&OpenRecovery> {
        self.snapshot.recoveries.iter().filter(|open| self.filter.finds("", &open.node, ["recovery"])).collect()
    }

    fn quarantines(&self) -> Vec<&(String, String)> {
        self.snapshot
            .quarantines
            .iter()
            .filter(|(node, words)| self.filter.finds("", node, [&**words, "quarantine"]))
            .collect()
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

    fn list_by_node(&self) -> String {
        self.command(&["list", "-A", "--group-by", "node"])
    }

    fn list_recoveries(&self) -> String {
        self.command(&["recoveries"])
    }

    /// Not `recover --dry-run`, which refuses to run without a context.
    fn explain_node(&self, node: &str) -> String {
        self.command(&["explain", "--node", node, "-A"])
    }
}

/// An attribute would lose a carriage return or a NUL, so the exact text travels as JSON.
fn exact(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
