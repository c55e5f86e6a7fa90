//! `kubectl stuck list`.

use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, anyhow};
use kube::core::Selector;
use serde::Serialize;

use super::output;
use crate::cluster::resource::Resource;
use crate::cluster::{selector, survey};
use crate::diagnosis::cause::Cause;
use crate::diagnosis::classification::Classification;
use crate::diagnosis::facts::Pod;
use crate::diagnosis::item::Item;
use crate::plugin::session::{FileFlags, Session, SessionFlags};
use crate::text::printable;

const FOUND_STUCK_PODS: u8 = 3;

#[derive(Debug, clap::Args)]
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
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true)]
    classification: Vec<Classification>,
    /// Only these causes
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true)]
    cause: Vec<Cause>,
    /// Also terminating pods that are not stuck yet
    #[arg(long)]
    all: bool,
    /// Exit with 3 if a listed pod is stuck
    #[arg(long)]
    exit_code: bool,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    files: FileFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Wide,
    Json,
    Yaml,
    Name,
}

#[derive(Serialize)]
struct Row<'a> {
    /// Only with several contexts.
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<&'a str>,
    #[serde(flatten)]
    item: Item,
    /// Only with `--all`.
    #[serde(skip_serializing_if = "Option::is_none")]
    stuck: Option<bool>,
}

#[derive(Default, Serialize)]
struct Answer<'a> {
    items: Vec<Row<'a>>,
    /// Why stuck pods may be missing from `items`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<String>,
}

/// What one cluster gave.
struct Found<'a> {
    answer: Answer<'a>,
    unseen: Vec<String>,
    namespace: Option<String>,
}

pub(crate) async fn run(session: &SessionFlags, flags: &ListFlags) -> anyhow::Result<ExitCode> {
    let contexts = session.contexts(&flags.files)?;
    let several = contexts.len() > 1;
    let searches = contexts.iter().map(async |&context| {
        search(&session.open(&flags.files, context).await?, flags, context.filter(|_| several)).await
    });
    let (mut answer, mut namespaces) = (Answer::default(), Vec::new());
    for (context, found) in contexts.iter().zip(futures::future::join_all(searches).await) {
        let prefix = context.filter(|_| several).map(|name| format!("context {name}: ")).unwrap_or_default();
        match found {
            Ok(found) => {
                found.unseen.iter().for_each(|what| {
                    output::notice(&format!("warning: {prefix}causes may be less exact; could not see {what}"))
                });
                answer.items.extend(found.answer.items);
                answer.errors.extend(found.answer.errors.iter().map(|error| format!("{prefix}skipped {error}")));
                namespaces.push(found.namespace);
            }
            Err(error) if several => answer.errors.push(format!("{prefix}{error:#}")),
            Err(error) => return Err(error),
        }
    }
    answer.errors.iter().for_each(|error| output::notice(&format!("error: {error}")));
    // An empty list would read as "nothing is stuck".
    let scope = namespaces.first().context("no cluster could be read")?;
    answer.items.sort_by(|a, b| a.item.most_overdue_first(&b.item));

    match flags.output {
        Format::Json => output::print(&output::json(&answer)?)?,
        Format::Yaml => output::print(&output::yaml(&answer)?)?,
        Format::Name => output::print(
            &answer.items.iter().map(|row| format!("pod/{}\n", printable(&row.item.pod.name))).collect::<String>(),
        )?,
        Format::Table | Format::Wide if answer.items.is_empty() => output::notice(&match scope {
            _ if !answer.errors.is_empty() => "No stuck pods found in what could be read.".into(),
            Some(namespace) if !several => {
                format!("No stuck pods found in the {namespace} namespace. -A looks in all.")
            }
            Some(_) => "No stuck pods found in each context's namespace. -A looks in all.".into(),
            None => "No stuck pods found.".into(),
        }),
        Format::Table | Format::Wide => {
            output::print(&table(&answer.items, flags.output == Format::Wide, scope.is_none() || several))?
        }
    }
    Ok(if !answer.errors.is_empty() {
        ExitCode::FAILURE
    } else if flags.exit_code && answer.items.iter().any(|row| row.stuck != Some(false)) {
        FOUND_STUCK_PODS.into()
    } else {
        ExitCode::SUCCESS
    })
}

async fn search<'a>(session: &Session, flags: &ListFlags, context: Option<&'a str>) -> anyhow::Result<Found<'a>> {
    fn allows<T: PartialEq>(filter: &[T], value: &T) -> bool {
        filter.is_empty() || filter.contains(value)
    }
    let namespace = session.namespace.clone().filter(|_| !flags.all_namespaces);
    let (pods, selector) = (Resource::PODS.within(namespace.as_deref()), flags.selector.clone().unwrap_or_default());
    let listing = survey::terminating(&session.reader, &session.extractor, pods, &selector).await;
    let mut listing = listing.map_err(|reason| anyhow!("cannot list {reason}"))?;
    let nodes: Vec<Option<&str>> =
        flags.node.iter().map(|name| Some(name.trim().trim_start_matches("node/"))).collect();
    listing.items.retain(|pod| (flags.all || session.is_stuck(pod)) && allows(&nodes, &pod.node.as_deref()));

    let (evidence, now) = (survey::evidence(&session.reader, &listing.items).await, session.now());
    let row = |(pod, evidence): (Pod, _)| Row {
        context,
        stuck: flags.all.then(|| session.is_stuck(&pod)),
        item: Item::new(pod.into(), &evidence, now),
    };
    let wanted = |row: &Row| {
        allows(&flags.classification, &row.item.verdict.classification) && allows(&flags.cause, &row.item.verdict.cause)
    };
    let items = listing.items.into_iter().zip(evidence).map(row).filter(wanted).collect();
    Ok(Found { answer: Answer { items, errors: listing.skipped }, unseen: session.reader.take_unseen(), namespace })
}

fn table(rows: &[Row], wide: bool, with_namespace: bool) -> String {
    let yes = |flag: bool| String::from(if flag { "yes" } else { "no" });
    let cells = |row: &Row| -> Vec<(&str, String)> {
        let pod = row.item.fields();
        let owner = row.item.pod.owner.as_ref().map(|owner| format!("{}/{}", owner.kind, owner.name));
        let columns = [
            ("CONTEXT", row.context.is_some(), row.context.unwrap_or_default().into()),
            ("NAMESPACE", with_namespace, pod.namespace.into()),
            ("NAME", true, pod.pod.into()),
            ("NODE", true, pod.node.into()),
            ("STUCK", row.stuck.is_some(), yes(row.stuck == Some(true))),
            ("OVERDUE", true, row.item.overdue_text()),
            ("CLASSIFICATION", true, pod.classification.to_string()),
            ("CAUSE", true, pod.cause.to_string()),
            ("MAY-BE-RUNNING", true, yes(pod.may_be_running)),
            ("GPUS", true, pod.gpus.to_string()),
            ("PHASE", wide, pod.phase.into()),
            ("NODE-STATE", wide, pod.node_state.into()),
            ("FINALIZERS", wide, pod.finalizers.join(",")),
            ("OWNER", wide, owner.unwrap_or_default()),
            ("UID", wide, pod.uid.into()),
            ("IRIS-TASK-ID", true, pod.iris_task_id.into()),
        ];
        let text = |value: String| if value.is_empty() { "<none>".into() } else { printable(&value).into_owned() };
        columns.into_iter().filter(|(_, shown, _)| *shown).map(|(title, _, value)| (title, text(value))).collect()
    };
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(cells(&rows[0]).into_iter().map(|(title, _)| title));
    table.add_rows(rows.iter().map(|row| cells(row).into_iter().map(|(_, value)| value)));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));

    let colour = |row: &Row| if row.item.may_hold_gpus() { AnsiColor::Red.on_default() } else { Style::new() };
    let styles = std::iter::once(Style::new().bold()).chain(rows.iter().map(colour));
    table.lines().zip(styles).map(|(line, style)| format!("{style}{}{style:#}\n", line.trim_end())).collect()
}
