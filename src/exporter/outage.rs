//! Nodes that are down together, in a few lines for a page or an alert.

use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::diagnosis::item::Item;

pub(super) struct Outage<'a> {
    pub nodes: usize,
    /// If all are in one.
    pub zone: Option<&'a str>,
    pub pods: usize,
    pub gpus: u64,
    lists: [(&'static str, Option<String>); 4],
}

impl<'a> Outage<'a> {
    /// `None` if there are no pods.
    pub fn of(pods: impl Iterator<Item = &'a Item>) -> Option<Self> {
        let pods = Vec::from_iter(pods);
        let nodes = HashSet::<_>::from_iter(pods.iter().map(|pod| pod.node_name()));
        let zones = HashSet::<_>::from_iter(pods.iter().map(|pod| pod.node.as_ref().map_or("", |node| &*node.zone)));
        let causes = HashSet::<&str>::from_iter(pods.iter().map(|pod| pod.verdict.cause.into()));
        let workloads = pods.iter().map(|pod| &pod.pod.workload).filter(|workload| !workload.name.is_empty());
        let workloads = HashSet::from_iter(workloads.map(|workload| (&workload.name, &workload.kind)));
        (!pods.is_empty()).then(|| Self {
            nodes: nodes.len(),
            zone: zones.iter().next().copied().filter(|zone| zones.len() == 1 && !zone.is_empty()),
            pods: pods.len(),
            gpus: pods.iter().map(|pod| pod.gpus_held()).sum(),
            lists: [
                ("Nodes", some_of(nodes, 10, Into::into)),
                ("Zones", some_of(zones.into_iter().filter(|zone| !zone.is_empty()).collect(), 5, Into::into)),
                ("Workloads", some_of(workloads, 3, |(name, kind)| format!("{:?}", format!("{kind} {name}")))),
                ("Causes", some_of(causes, 5, Into::into)),
            ],
        })
    }

    pub fn lines(&self) -> Vec<String> {
        let lists = self.lists.iter().filter_map(|(title, list)| Some(format!("{title}: {}", list.as_ref()?)));
        lists.chain([format!("Stuck pods: {}. GPUs held: {}.", self.pods, self.gpus)]).collect()
    }
}

/// The first few, and a count of the rest.
fn some_of<T: Ord>(all: HashSet<T>, most: usize, show: impl Fn(T) -> String) -> Option<String> {
    let more = (all.len() > most).then(|| format!("and {} more", all.len() - most));
    let mut first = BTreeSet::new();
    for one in all {
        first.insert(one);
        if first.len() > most {
            first.pop_last();
        }
    }
    (!first.is_empty()).then(|| Vec::from_iter(first.into_iter().map(show).chain(more)).join(" "))
}
