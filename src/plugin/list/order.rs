//! `--sort-by`.

use std::cmp::Ordering;

use super::groups::Group;
use crate::diagnosis::item::Item;

/// Amounts sort largest first, and names from A to Z. The aliases are the paths that people give kubectl.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum SortBy {
    #[value(aliases = ["age", "overdue_seconds", ".metadata.deletionTimestamp"])]
    Overdue,
    Gpus,
    #[value(alias = "gpu_hours")]
    GpuHours,
    /// Only differs between groups
    Pods,
    #[value(aliases = ["pod", ".metadata.name"])]
    Name,
    #[value(alias = ".metadata.namespace")]
    Namespace,
    #[value(alias = ".spec.nodeName")]
    Node,
    Workload,
    Queue,
    Cause,
    Classification,
}

impl SortBy {
    /// Ties go to the most overdue.
    pub fn pods(self, a: &Item, b: &Item) -> Ordering {
        let by = |text: fn(&Item) -> &str| text(a).cmp(text(b));
        let order = match self {
            Self::Overdue | Self::Pods => Ordering::Equal,
            Self::Gpus => b.gpus.cmp(&a.gpus),
            Self::GpuHours => b.gpu_seconds().cmp(&a.gpu_seconds()),
            Self::Name => by(|item| &item.pod.name),
            Self::Namespace => by(|item| &item.pod.namespace),
            Self::Node => by(Item::node_name),
            Self::Workload => a.fields().workload().cmp(&b.fields().workload()),
            Self::Queue => by(|item| item.fields().queue),
            Self::Cause => by(|item| item.verdict.cause.into()),
            Self::Classification => by(|item| item.verdict.classification.into()),
        };
        order.then_with(|| a.most_overdue_first(b))
    }

    /// A group without the column sorts as its most overdue pod does.
    pub fn groups(self, a: &Group, b: &Group) -> Ordering {
        let order = match self {
            Self::Gpus => b.total.gpus.cmp(&a.total.gpus),
            Self::GpuHours => b.total.gpu_hours.total_cmp(&a.total.gpu_hours),
            Self::Pods => b.total.pods.cmp(&a.total.pods),
            Self::Name => a.key.cmp(&b.key),
            _ => Ordering::Equal,
        };
        order.then_with(|| self.pods(a.most_overdue(), b.most_overdue()))
    }
}
