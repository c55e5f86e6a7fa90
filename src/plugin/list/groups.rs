//! Sums over the rows of `list`: the total, and one for each group of `--group-by`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use serde::Serialize;

use super::Row;
use crate::diagnosis::item::Item;
use crate::text::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum GroupBy {
    Workload,
    Node,
    Cause,
    Namespace,
}

#[derive(Serialize)]
pub(super) struct Total {
    pub pods: usize,
    pub nodes: usize,
    /// Those that are still held.
    pub gpus: u64,
    /// Since each pod's deadline.
    pub gpu_hours: f64,
}

impl Total {
    pub fn of<'a>(rows: impl Iterator<Item = &'a Row<'a>> + Clone) -> Self {
        let nodes = rows.clone().filter_map(|row| Some((row.context, row.item.pod.node.as_ref()?)));
        let gpu_seconds = rows.clone().map(|row| row.item.gpu_seconds()).fold(0, u64::saturating_add);
        Self {
            pods: rows.clone().count(),
            nodes: nodes.collect::<HashSet<_>>().len(),
            gpus: rows.map(|row| row.item.gpus_held()).sum(),
            gpu_hours: gpu_seconds as f64 / 3600.,
        }
    }
}

impl fmt::Display for Total {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (pods, nodes, gpus) = (counted(self.pods, "pod"), counted(self.nodes, "node"), counted(self.gpus, "GPU"));
        write!(out, "Total: {pods} on {nodes}, {gpus} held, {:.1} GPU-hours lost", self.gpu_hours)
    }
}

/// What a group's pods share. Names repeat between clusters, and workloads' names between namespaces.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct GroupKey {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Group<'a> {
    #[serde(flatten)]
    pub key: GroupKey,
    #[serde(flatten)]
    pub total: Total,
    /// Never empty, and most overdue first.
    #[serde(skip)]
    rows: Vec<&'a Row<'a>>,
}

impl GroupBy {
    fn key(self, row: &Row) -> GroupKey {
        let pod = row.item.fields();
        let (key, namespace) =
            (GroupKey { context: row.context.map(Into::into), ..GroupKey::default() }, Some(pod.namespace.into()));
        match self {
            Self::Workload => GroupKey { namespace, workload: Some(pod.workload()), ..key },
            Self::Node => GroupKey { node: Some(pod.node.into()), ..key },
            Self::Cause => GroupKey { cause: Some(pod.cause.to_string()), ..key },
            Self::Namespace => GroupKey { namespace, ..key },
        }
    }

    /// In the order of their keys.
    pub fn groups<'a>(self, rows: &'a [Row]) -> Vec<Group<'a>> {
        let mut by_key: BTreeMap<GroupKey, Vec<&Row>> = BTreeMap::new();
        rows.iter().for_each(|row| by_key.entry(self.key(row)).or_default().push(row));
        let group = |(key, mut rows): (_, Vec<&'a Row<'a>>)| {
            rows.sort_by(|a, b| a.item.most_overdue_first(&b.item));
            Group { key, total: Total::of(rows.iter().copied()), rows }
        };
        by_key.into_iter().map(group).collect()
    }
}

impl<'a> Group<'a> {
    pub fn most_overdue(&self) -> &Item {
        &self.rows[0].item
    }

    /// The values that its pods have, joined with commas.
    pub fn distinct(&self, value: impl Fn(&'a Row<'a>) -> &'a str) -> String {
        let values: BTreeSet<&str> = self.rows.iter().map(|row| value(row)).filter(|value| !value.is_empty()).collect();
        Vec::from_iter(values).join(",")
    }
}
