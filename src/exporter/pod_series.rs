//! The series of each stuck pod. They are nearly all of a large scrape, so they are written without the metrics
//! library, which would encode the same labels again for every series.

use std::io::{self, Write};

use super::metrics::PodLabel;
use crate::diagnosis::item::Item;

type Gauge = fn(&Item) -> Option<i64>;

const GAUGES: [(&str, &str, Gauge); 5] = [
    ("stuck_pod_overdue_seconds", "Time since the pod's deletion deadline.", |item| item.overdue_seconds),
    ("stuck_pod_gpus", "GPUs allocated to the pod.", |item| Some(item.gpus.into())),
    ("stuck_pod_unresolved_claims", "The pod's ResourceClaims that cannot be read, and so may hold GPUs.", |item| {
        Some(item.unresolved_claims.into())
    }),
    ("stuck_pod_may_be_running", "1 unless something shows that the pod's processes have stopped.", |item| {
        Some(item.verdict.may_be_running.into())
    }),
    (
        "stuck_pod_deletion_grace_period_seconds",
        "The grace period of the pod's deletion; 0 once the node lock is released.",
        |item| item.pod.grace_seconds.or(Some(0)),
    ),
];

/// Empty values are written too: an omitted label would inherit the exporter's own.
pub(super) fn identity(item: &Item) -> [(&'static str, &str); 6] {
    [
        ("namespace", &item.pod.namespace),
        ("pod", &item.pod.name),
        ("uid", &item.pod.uid),
        ("node", item.node_name()),
        ("classification", item.verdict.classification.into()),
        ("iris_task_id", item.iris_task_id()),
    ]
}

pub(super) fn write(out: &mut dyn Write, items: &[Item], cluster: Option<&str>, copied: &[PodLabel]) -> io::Result<()> {
    let encode_identity = |item| {
        let mut text = String::with_capacity(256);
        push_labels(&mut text, cluster.map(|name| ("cluster", name)).into_iter().chain(identity(item)));
        text
    };
    let pods: Vec<(&Item, String)> = items.iter().map(|item| (item, encode_identity(item))).collect();
    for (name, help, value) in GAUGES {
        let series = pods.iter().filter_map(|(item, labels)| Some((labels, value(item)?)));
        write_family(out, name, help, series)?;
    }
    let info = pods.into_iter().map(|(item, mut labels)| {
        push_details(&mut labels, item, copied);
        (labels, 1)
    });
    write_family(out, "stuck_pod_info", "Why the pod is stuck, and what owns it.", info)
}

fn push_details(text: &mut String, item: &Item, copied: &[PodLabel]) {
    let fields = item.fields();
    let details = [
        ("cause", fields.cause.into()),
        ("phase", fields.phase),
        ("owner_kind", fields.owner_kind),
        ("owner_name", fields.owner_name),
        ("workload_kind", fields.workload_kind),
        ("workload_name", fields.workload_name),
        ("queue", fields.queue),
        ("priority_class", fields.priority_class),
        ("iris_job", fields.iris_job),
        ("zone", fields.zone),
        ("node_state", fields.node_state),
    ];
    let copied = copied.iter().zip(&item.pod.labels).map(|(label, value)| (&*label.name, &**value));
    text.reserve(512);
    push_labels(text, details.into_iter().chain(copied).chain([("finalizers", &*fields.finalizers.join(","))]));
}

fn push_labels<'a>(text: &mut String, labels: impl Iterator<Item = (&'a str, &'a str)>) {
    for (name, value) in labels {
        text.extend([if text.is_empty() { "" } else { "," }, name, "=\""]);
        if value.bytes().any(|byte| matches!(byte, b'\\' | b'"' | b'\n')) {
            text.push_str(&value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
        } else {
            text.push_str(value);
        }
        text.push('"');
    }
}

/// A family without series is left out altogether.
fn write_family(
    out: &mut dyn Write,
    name: &str,
    help: &str,
    series: impl Iterator<Item = (impl AsRef<str>, i64)>,
) -> io::Result<()> {
    for (index, (labels, value)) in series.enumerate() {
        if index == 0 {
            writeln!(out, "# HELP {name} {help}\n# TYPE {name} gauge")?;
        }
        writeln!(out, "{name}{{{}}} {value}", labels.as_ref())?;
    }
    Ok(())
}
