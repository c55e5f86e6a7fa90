//! `kubectl stuck list --watch`: the list, and then a row whenever a pod enters it, changes or leaves it.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::time::Duration;

use anyhow::Context;
use futures::future::try_join_all;
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::listing::{Listing, prefix};
use super::{ListFlags, ListFormat, Row, judge, search};
use crate::api::resource::{Collection, Resource};
use crate::index::terminating::{TerminatingPods, WatchState};
use crate::plugin::output;
use crate::plugin::session::{Session, SessionFlags};
use crate::snapshot::List;

const TICK: Duration = Duration::from_millis(500);
/// Nodes, events and Jobs are not watched, so a cause can change with no word from the pod.
const EVIDENCE_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// Reading the evidence for many pods takes at most one part in this many of the time.
const REST: u32 = 10;

/// As `kubectl get --output-watch-events` names them.
#[derive(Clone, Copy, Debug, Serialize, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub(super) enum Change {
    Added,
    Modified,
    Deleted,
}

/// Ends only on an error at the start, or when nobody reads the output.
pub(super) async fn run(session: &SessionFlags, flags: &ListFlags, contexts: &[Option<&str>]) -> anyhow::Result<()> {
    let (several, header_due) = (contexts.len() > 1, Cell::new(!flags.no_headers));
    let attempt = async |context: Option<&str>| {
        let session = flags.open(session, context).await?;
        let with_namespace = several || session.scope(flags.all_namespaces).is_none();
        let screen = Screen { flags, with_namespace, header_due: &header_due, shown: HashMap::new(), said: Vec::new() };
        follow(&session, screen, context.filter(|_| several)).await
    };
    // A cluster that cannot be reached hides no other.
    let follow = async |&context: &Option<&str>| -> anyhow::Result<Infallible> {
        loop {
            let Err(error) = attempt(context).await;
            if !several || error.is::<Unread>() {
                return Err(error);
            }
            output::notice(&format!("error: context {}: {error:#}", context.unwrap_or_default()));
            sleep(RETRY_INTERVAL).await;
        }
    };
    try_join_all(contexts.iter().map(follow)).await.map(drop).or_else(|error| error.downcast().map(|Unread| ()))
}

async fn follow<'a>(session: &Session, mut screen: Screen<'a>, context: Option<&'a str>) -> anyhow::Result<Infallible> {
    let (flags, prefix) = (screen.flags, prefix(context));
    let (first, place) = search(session, flags, context).await?;
    if first.items.is_empty() {
        output::notice(&format!("{prefix}No stuck pods yet in {}.", place.text));
    }
    screen.show(first, &prefix)?;

    let label_selector = flags.selector.as_ref().map(ToString::to_string).unwrap_or_default();
    let pods = Collection { label_selector, ..Resource::PODS.within(session.scope(flags.all_namespaces)) };
    let api = session.source.api().context("--watch needs a cluster")?;
    let watched = TerminatingPods::follow(api, pods, session.extractor.clone());
    let (mut judged, mut due, mut rested) = (BTreeSet::new(), Instant::now(), Instant::now());
    loop {
        sleep(TICK).await;
        let mut list = List { items: Vec::new(), gaps: Vec::new() };
        match watched.state() {
            WatchState::Starting => continue,
            WatchState::Blind(why) => {
                screen.say(vec![format!("error: {prefix}cannot watch pods, so the rows may be out of date: {why}")]);
                continue;
            }
            WatchState::Current(pods) => pods.into_iter().for_each(|pod| match pod {
                Ok(pod) => {
                    list.items.extend((flags.all || session.is_stuck(&pod) || !pod.node_lock_holds()).then_some(pod))
                }
                Err(reason) => list.gaps.push(reason),
            }),
        }
        let state = list.items.iter().map(|pod| (pod.uid.clone(), pod.resource_version.clone(), session.is_stuck(pod)));
        let (state, began) = (state.collect(), Instant::now());
        if began >= rested && (state != judged || began >= due) {
            session.source.refresh();
            screen.show(session.read(|cluster| judge(cluster, flags, context, &list)).await, &prefix)?;
            (judged, due, rested) = (state, began + EVIDENCE_INTERVAL, began + began.elapsed() * REST);
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("nobody reads the output")]
struct Unread;

/// What has been printed about one cluster.
struct Screen<'a> {
    flags: &'a ListFlags,
    with_namespace: bool,
    header_due: &'a Cell<bool>,
    /// By UID.
    shown: HashMap<String, Row<'a>>,
    /// The problems that last, each of which is told once.
    said: Vec<String>,
}

impl<'a> Screen<'a> {
    fn say(&mut self, problems: Vec<String>) {
        problems.iter().filter(|problem| !self.said.contains(problem)).for_each(|problem| output::notice(problem));
        if problems.is_empty() && !self.said.is_empty() {
            output::notice("Everything can be seen again.");
        }
        self.said = problems;
    }

    fn show(&mut self, found: Listing<Row<'a>>, prefix: &str) -> anyhow::Result<()> {
        self.say(found.problems(prefix));

        let mut gone = std::mem::take(&mut self.shown);
        let mut rows = found.items;
        for row in &mut rows {
            row.event = match gone.remove(&row.item.pod.uid) {
                None => Some(Change::Added),
                Some(before) => (essence(&before) != essence(row)).then_some(Change::Modified),
            };
        }
        self.shown = rows.iter().map(|row| (row.item.pod.uid.clone(), row.clone())).collect();
        rows.extend(gone.into_values().map(|row| Row { event: Some(Change::Deleted), ..row }));
        rows.sort_by(|a, b| a.event.is_none().cmp(&b.event.is_none()).then(self.flags.sort_by.pods(&a.item, &b.item)));
        if output::try_print(&self.lines(rows)?)? { Ok(()) } else { Err(Unread.into()) }
    }

    /// For the rows that have an event, which come first. The others keep the columns at their widths.
    fn lines(&self, mut rows: Vec<Row>) -> anyhow::Result<String> {
        let changed = &rows[..rows.iter().take_while(|row| row.event.is_some()).count()];
        let count = changed.len();
        match self.flags.output {
            _ if changed.is_empty() => Ok(String::new()),
            ListFormat::Json => {
                changed.iter().map(|row| Ok(output::escape_json(&serde_json::to_string(row)?) + "\n")).collect()
            }
            ListFormat::Yaml => changed.iter().map(|row| Ok(format!("---\n{}", output::yaml(row)?))).collect(),
            ListFormat::Name => Ok(changed.iter().map(Row::name_line).collect()),
            ListFormat::Table | ListFormat::Wide => {
                rows.iter_mut().for_each(|row| _ = row.event.get_or_insert(Change::Modified));
                let table = self.flags.table(&rows, None, self.with_namespace);
                let header = usize::from(self.header_due.take());
                Ok(table.split_inclusive('\n').skip(1 - header).take(header + count).collect())
            }
        }
    }
}

/// What a row says, apart from what the clock alone changes.
fn essence(row: &Row) -> serde_json::Value {
    let mut item = json!(row.item);
    item["overdue_seconds"].take();
    json!([item, row.stuck, row.labels])
}
