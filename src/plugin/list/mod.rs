//! `kubectl stuck list`.

mod groups;
mod kinds;
mod listing;
mod objects;
mod order;
mod orphans;
mod table;
mod watch;

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{anyhow, bail, ensure};
use kube::core::Selector;
use serde::Serialize;

use super::output;
use crate::api::resource::Resource;
use crate::api::selector;
use crate::diagnosis::cause::Cause;
use crate::diagnosis::classification::Classification;
use crate::diagnosis::facts::Pod;
use crate::diagnosis::ghost::EventSubject;
use crate::diagnosis::item::Item;
use crate::flags;
use crate::plugin::session::{FileFlags, Session, SessionFlags};
use crate::report::recovery::ghosts;
use crate::report::{Cluster, evidence};
use crate::snapshot::List;
use crate::text::printable;
use groups::{Group, GroupBy, Total};
use listing::{ListedGhost, Listing};
use order::SortBy;
use table::Columns;

/// Scripts for `kubectl get` also write these two as `--switch=true` or `--switch=false`.
fn as_in_kubectl(switch: clap::Arg) -> clap::Arg {
    if !["no_headers", "watch"].contains(&switch.get_id().as_str()) {
        return switch;
    }
    let switch = switch.action(clap::ArgAction::Set).num_args(0..=1).require_equals(true).value_name("BOOL");
    switch.default_missing_value("true").default_value("false").hide_default_value(true).hide_possible_values(true)
}

#[derive(Debug, clap::Args)]
#[command(mut_args(as_in_kubectl))]
pub(crate) struct ListFlags {
    /// List across all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only pods that match this label selector
    #[arg(short = 'l', long, value_parser = selector::parse)]
    selector: Option<Selector>,
    /// Only pods on these nodes
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    node: Vec<String>,
    /// Only these classifications
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true, value_parser = flags::variant::<Classification>())]
    classification: Vec<Classification>,
    /// Only these causes
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true, value_parser = flags::variant::<Cause>())]
    cause: Vec<Cause>,
    /// Also terminating pods that are not stuck yet
    #[arg(long)]
    all: bool,
    /// One row for each group, with its pods, nodes, GPUs and GPU-hours
    #[arg(long, value_name = "KEY", ignore_case = true)]
    group_by: Option<GroupBy>,
    /// Order of the rows; amounts come largest first
    #[arg(long, value_name = "KEY", default_value = "overdue", ignore_case = true)]
    sort_by: SortBy,
    /// Pod labels to show as columns
    #[arg(short = 'L', long, value_name = "KEYS", value_delimiter = ',')]
    label_columns: Vec<String>,
    #[command(flatten)]
    objects: objects::KindFlags,
    /// Leave out the table's header and total
    #[arg(long)]
    no_headers: bool,
    /// After the list, print a row whenever a pod enters it, changes or leaves it
    #[arg(short, long, conflicts_with_all = ["files", "group_by", "exit_code"])]
    watch: bool,
    /// Exit with 3 if a listed pod is stuck, or is a ghost that may be running
    #[arg(long)]
    exit_code: bool,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: ListFormat,
    #[command(flatten)]
    files: FileFlags,
}

impl ListFlags {
    fn label_keys(&self) -> Vec<String> {
        flags::entries(&self.label_columns.join(","))
    }

    fn has_pod_filters(&self) -> bool {
        !(self.node.is_empty() && self.classification.is_empty() && self.cause.is_empty())
    }

    fn allows_node(&self, node: Option<&str>) -> bool {
        self.node.is_empty() || self.node.iter().any(|name| Some(name.trim().trim_start_matches("node/")) == node)
    }

    /// A session for listing pods, whose facts have the labels of `-L`.
    async fn open(&self, common: &SessionFlags, context: Option<&str>) -> anyhow::Result<Session> {
        let mut session = common.open(&self.files, context).await?;
        session.extractor.labels = self.label_keys();
        session.source.use_protobuf_for(&[Resource::PODS, Resource::EVENTS, Resource::NODES]);
        Ok(session)
    }

    /// Always with its header.
    fn table(&self, rows: &[Row], groups: Option<&[Group]>, with_namespace: bool) -> String {
        let (workload, wide) = (std::io::stdout().is_terminal(), self.output == ListFormat::Wide);
        let columns = Columns { namespace: with_namespace, wide, workload, labels: &self.label_keys() };
        groups.map_or_else(|| columns.pods(rows), |groups| columns.groups(groups))
    }

    fn headed(&self, table: String) -> String {
        table.split_inclusive('\n').skip(self.no_headers.into()).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum ListFormat {
    Table,
    Wide,
    Json,
    Yaml,
    Name,
}

#[derive(Clone, Serialize)]
struct Row<'a> {
    /// Only with `--watch`.
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<watch::Change>,
    /// Only with several contexts.
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<&'a str>,
    #[serde(flatten)]
    item: Item,
    /// Only with `--all`.
    #[serde(skip_serializing_if = "Option::is_none")]
    stuck: Option<bool>,
    /// The values of `-L`.
    #[serde(skip)]
    labels: Vec<String>,
}

impl Row<'_> {
    fn name_line(&self) -> String {
        format!("pod/{}\n", printable(&self.item.pod.name))
    }
}

/// Where pods were looked for.
struct Place {
    is_one_namespace: bool,
    /// As in "No stuck pods found in ...".
    text: String,
}

pub(crate) async fn run(session: &SessionFlags, flags: &ListFlags) -> anyhow::Result<ExitCode> {
    let contexts = session.contexts(&flags.files)?;
    let several = contexts.len() > 1;
    ensure!(
        !several || flags.output != ListFormat::Name,
        "-o name takes one --context: a name does not say its cluster"
    );
    ensure!(flags.group_by.is_none() || flags.output != ListFormat::Name, "-o name lists pods: leave out --group-by");
    if flags.objects.are_given() {
        ensure!(!flags.watch, "--watch is for pods: leave out --kind and --orphans");
        return objects::run(session, flags, &contexts).await;
    }
    if flags.watch {
        return watch::run(session, flags, &contexts).await.map(|()| ExitCode::SUCCESS);
    }
    let search = async |context| search(&flags.open(session, context).await?, flags, context.filter(|_| several)).await;
    let (mut answer, place) = Listing::gather(&contexts, search).await?;
    answer.items.sort_by(|a, b| flags.sort_by.pods(&a.item, &b.item));

    output::print(&render(&answer, flags, !place.is_one_namespace || several)?)?;
    if answer.items.is_empty() {
        let place = match place.is_one_namespace {
            _ if !answer.errors.is_empty() => "what could be read",
            true if several => "each context's namespace; -A looks in all",
            false if several => "these clusters",
            _ => &place.text,
        };
        let found = if flags.selector.is_some() || flags.has_pod_filters() { "match the filters" } else { "found" };
        output::notice(&format!("No stuck pods {found} in {place}."));
    }
    // Scripts count on the table's rows, so a ghost is no row.
    answer.ghosts.iter().for_each(|ghost| output::notice(&ghost.line()));
    if let Some(ghost) = answer.ghosts.first() {
        output::notice(&format!(
            "For the steps, explain each node, as in: kubectl stuck explain --node {} -A",
            ghost.ghost.node
        ));
    }
    Ok(answer.exit_code(flags.exit_code, |row| row.stuck != Some(false)))
}

fn render(answer: &Listing<Row>, flags: &ListFlags, with_namespace: bool) -> anyhow::Result<String> {
    #[derive(Serialize)]
    struct Grouped<'a> {
        #[serde(flatten)]
        answer: &'a Listing<Row<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        groups: Option<Vec<Group<'a>>>,
    }
    let rows = &answer.items;
    let mut groups = flags.group_by.map(|key| key.groups(rows));
    groups.iter_mut().for_each(|groups| groups.sort_by(|a, b| flags.sort_by.groups(a, b)));
    match flags.output {
        ListFormat::Json => output::json(&Grouped { answer, groups }),
        ListFormat::Yaml => output::yaml(&Grouped { answer, groups }),
        ListFormat::Name => Ok(rows.iter().map(Row::name_line).collect()),
        ListFormat::Table | ListFormat::Wide => {
            let table = flags.headed(flags.table(rows, groups.as_deref(), with_namespace));
            let with_total = std::io::stdout().is_terminal() && !rows.is_empty() && !flags.no_headers;
            Ok(if with_total { format!("{table}\n{}\n", Total::of(rows.iter())) } else { table })
        }
    }
}

async fn search<'a>(
    session: &Session,
    flags: &ListFlags,
    context: Option<&'a str>,
) -> anyhow::Result<(Listing<Row<'a>>, Place)> {
    let namespace = session.scope(flags.all_namespaces).map(String::from);
    if let Some(name) = &namespace {
        kinds::hint_if_stuck(session, name).await;
    }
    let selector = flags.selector.clone().unwrap_or_default();
    let terminating = |cluster: Cluster| {
        let list = evidence::terminating(cluster, namespace.as_deref(), &selector);
        let list = list.map_err(|reason| anyhow!("cannot list {reason:#}"))?;
        let place = match (cluster.snapshot.is_excerpt(), &namespace) {
            (true, None) => format!("the files, whose pods are in {:?}", cluster.snapshot.pod_namespaces()),
            (true, Some(name)) => format!("the files' pods of the {name} namespace"),
            (false, None) => "any namespace".into(),
            (false, Some(name)) if list.items.is_empty() && kinds::is_missing_namespace(cluster.snapshot, name) => {
                bail!("there is no namespace {name}")
            }
            (false, Some(name)) => format!("the {name} namespace; -A looks in all"),
        };
        Ok((list, place))
    };
    let (list, text) = session.read(terminating).await?;
    let mut found = session.read(|cluster| judge(cluster, flags, context, &list)).await;
    // A ghost has no labels, classification or cause.
    if flags.selector.is_none() && flags.classification.is_empty() && flags.cause.is_empty() {
        let is_listed = |pod: &EventSubject| flags.allows_node(Some(&pod.node));
        let listed = |ghost| ListedGhost { context: context.map(Into::into), ghost };
        match session.read(|cluster| ghosts::by_events(cluster, namespace.as_deref(), is_listed)).await {
            Ok(ghosts) => found.ghosts.extend(ghosts.into_iter().map(listed)),
            Err(error) => found.warnings.push(format!("ghosts would not show: {error:#}")),
        }
    }
    Ok((found, Place { is_one_namespace: namespace.is_some(), text }))
}

/// Gives terminating pods their verdicts, and keeps those that the flags ask for.
fn judge<'a>(cluster: Cluster, flags: &ListFlags, context: Option<&'a str>, pods: &List<Pod>) -> Listing<Row<'a>> {
    fn allows<T: PartialEq>(filter: &[T], value: &T) -> bool {
        filter.is_empty() || filter.contains(value)
    }
    let is_listed = |pod: &Pod| (flags.all || cluster.is_stuck(pod)) && flags.allows_node(pod.node.as_deref());
    let row = |pod: Pod| Row {
        event: None,
        context,
        stuck: flags.all.then(|| cluster.is_stuck(&pod)),
        labels: pod.labels.to_vec(),
        item: evidence::item(cluster, pod),
    };
    let wanted = |row: &Row| {
        allows(&flags.classification, &row.item.verdict.classification) && allows(&flags.cause, &row.item.verdict.cause)
    };
    let judged = || pods.items.iter().map(|pod| cluster.with_true_deadline(pod.clone()));
    let rows = || judged().filter(is_listed).map(row).filter(wanted).collect();
    let (items, unseen) = cluster.snapshot.with_unseen(rows);
    let unsure = (!flags.cause.is_empty() && !unseen.is_empty())
        .then(|| "--cause may miss pods whose evidence could not be seen".into());
    let errors = pods.gaps.iter().map(|error| format!("skipped {error}")).chain(unsure).collect();
    let warnings = unseen.iter().map(|what| format!("causes may be less exact; could not see {what}")).collect();
    Listing { warnings, ..Listing::new(items, errors) }
}
