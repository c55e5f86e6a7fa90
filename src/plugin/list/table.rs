//! The rows of `list` as a table.

use anstyle::{AnsiColor, Style};

use super::Row;
use crate::text::printable;

pub(super) fn table(rows: &[Row], wide: bool, with_namespace: bool) -> String {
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
