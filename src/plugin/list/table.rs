//! The rows of `list` as a table.

use anstyle::{AnsiColor, Style};

use super::Row;
use super::groups::Group;
use crate::text::printable;

/// A column's title and a value.
pub(super) type Cell = (String, String);

/// Which of the optional columns are shown.
pub(super) struct Columns<'a> {
    pub namespace: bool,
    pub wide: bool,
    /// Scripts count on the default columns, so only a terminal gets this one unasked.
    pub workload: bool,
    /// The keys of `-L`.
    pub labels: &'a [String],
}

impl Columns<'_> {
    /// Each is titled as in kubectl.
    fn label_cells(&self, value: impl Fn(usize) -> String) -> impl Iterator<Item = Cell> {
        let title = |key: &String| key.rsplit('/').next().unwrap_or(key).to_uppercase();
        self.labels.iter().enumerate().map(move |(index, key)| (title(key), value(index)))
    }

    pub fn pods(&self, rows: &[Row]) -> String {
        let yes = |flag: bool| String::from(if flag { "yes" } else { "no" });
        let cells = |row: &Row| {
            let (pod, wide) = (row.item.fields(), self.wide);
            let owner = row.item.pod.owner.as_ref().map(|owner| format!("{}/{}", owner.kind, owner.name));
            let columns = [
                ("EVENT", row.event.is_some(), row.event.map(|change| format!("{change:8}")).unwrap_or_default()),
                ("CONTEXT", row.context.is_some(), row.context.unwrap_or_default().into()),
                ("NAMESPACE", self.namespace, pod.namespace.into()),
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
                ("WORKLOAD", wide || self.workload, pod.workload()),
                ("QUEUE", wide, pod.queue.into()),
                ("IRIS-TASK-ID", true, pod.iris_task_id.into()),
            ];
            shown(columns).chain(self.label_cells(|index| row.labels[index].clone())).collect()
        };
        render(rows.iter().map(|row| (cells(row), row.item.may_hold_gpus())).collect())
    }

    pub fn groups(&self, groups: &[Group]) -> String {
        let cells = |group: &Group| {
            let key = &group.key;
            let keyed = |title, value: &Option<String>| (title, value.is_some(), value.clone().unwrap_or_default());
            let columns = [
                keyed("CONTEXT", &key.context),
                keyed("NAMESPACE", &key.namespace.clone().filter(|_| self.namespace || key.workload.is_none())),
                keyed("WORKLOAD", &key.workload),
                keyed("NODE", &key.node),
                keyed("CAUSE", &key.cause),
                ("PODS", true, group.total.pods.to_string()),
                ("NODES", key.node.is_none(), group.total.nodes.to_string()),
                ("GPUS", true, group.total.gpus.to_string()),
                ("GPU-HOURS", true, format!("{:.1}", group.total.gpu_hours)),
                ("OVERDUE", true, group.most_overdue().overdue_text()),
                ("CAUSES", key.cause.is_none(), group.distinct(|row| row.item.verdict.cause.into())),
            ];
            shown(columns).chain(self.label_cells(|index| group.distinct(|row| &row.labels[index]))).collect()
        };
        render(groups.iter().map(|group| (cells(group), group.total.gpus > 0)).collect())
    }
}

pub(super) fn shown(columns: impl IntoIterator<Item = (&'static str, bool, String)>) -> impl Iterator<Item = Cell> {
    columns.into_iter().filter(|(_, shown, _)| *shown).map(|(title, _, value)| (title.into(), value))
}

/// Each line comes with whether it holds GPUs.
pub(super) fn render(lines: Vec<(Vec<Cell>, bool)>) -> String {
    let Some((first, _)) = lines.first() else { return String::new() };
    let text = |(_, value): &Cell| if value.is_empty() { "<none>".into() } else { printable(value).into_owned() };
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(first.iter().map(|(title, _)| title));
    table.add_rows(lines.iter().map(|(cells, _)| cells.iter().map(text)));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));

    let colours = lines.iter().map(|&(_, holds)| if holds { AnsiColor::Red.on_default() } else { Style::new() });
    let styles = std::iter::once(Style::new().bold()).chain(colours);
    table.lines().zip(styles).map(|(line, style)| format!("{style}{}{style:#}\n", line.trim_end())).collect()
}
