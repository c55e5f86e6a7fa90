//! The pods of one page of the status page, by node.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::filter::{Filter, Fit};
use crate::diagnosis::item::Item;

/// More than anyone reads, and few enough to fetch and lay out every few seconds.
const ROWS_PER_PAGE: usize = 200;

pub(super) struct Listing<'a> {
    pub nodes: Vec<NodeGroup<'a>>,
    /// How many pods the filter lets through, on all pages.
    pub matching: usize,
    /// Which of them this page has.
    pub rows: std::ops::Range<usize>,
    /// From 1.
    pub page: usize,
    pub pages: usize,
}

/// The stuck pods of one node, or the unbound ones.
pub(super) struct NodeGroup<'a> {
    /// A node's closer matches stand apart from its others.
    pub fit: Fit,
    /// Those on this page.
    pub pods: Vec<&'a Item>,
    /// Counted whatever the filter and the page.
    pub load: Load,
}

#[derive(Clone, Copy)]
pub(super) struct Load {
    pub pods: usize,
    pub gpus_held: u64,
    /// The place of its most overdue pod.
    first: usize,
}

impl<'a> Listing<'a> {
    /// The closest matches come first. Among those, every GPU holder comes before any other pod. Then the nodes with
    /// the most GPUs held come first, and then the order of `items`.
    pub fn new(items: &'a [Item], filter: &Filter, is_listed: impl Fn(&Item) -> bool) -> Self {
        let mut loads: HashMap<&str, Load> = HashMap::new();
        for (first, item) in items.iter().enumerate() {
            let load = loads.entry(item.node_name()).or_insert(Load { pods: 0, gpus_held: 0, first });
            load.pods += 1;
            load.gpus_held += item.gpus_held();
        }
        let listed = items.iter().filter(|item| is_listed(item));
        let mut found = Vec::from_iter(listed.filter_map(|item| Some((filter.matches(item)?, item))));
        found.sort_by_cached_key(|(fit, item)| {
            let load = loads[item.node_name()];
            (*fit, !item.may_hold_gpus(), Reverse(load.gpus_held), load.first)
        });

        let pages = found.len().div_ceil(ROWS_PER_PAGE).max(1);
        let page = filter.page.min(pages);
        let rows = (page - 1) * ROWS_PER_PAGE..found.len().min(page * ROWS_PER_PAGE);
        let mut nodes: Vec<NodeGroup> = Vec::new();
        for &(fit, item) in &found[rows.clone()] {
            match nodes.iter_mut().find(|node| node.fit == fit && node.pods[0].node_name() == item.node_name()) {
                Some(node) => node.pods.push(item),
                None => nodes.push(NodeGroup { fit, pods: vec![item], load: loads[item.node_name()] }),
            }
        }
        Self { nodes, matching: found.len(), rows, page, pages }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::facts::Pod;
    use crate::diagnosis::samples;

    #[test]
    fn the_pages_hold_each_pod_once_and_the_first_holds_every_gpu_holder() {
        let item = |n: u32| {
            let node = Some(format!("node-{}", n % 3).into());
            let pod = Pod { name: n.to_string().into(), node, gpus: u32::from(n.is_multiple_of(50)), ..Pod::default() };
            samples::item(pod)
        };
        let items: Vec<Item> = (0..601).map(item).collect();
        let page = |n: usize| -> Vec<&Item> {
            let listing = Listing::new(&items, &Filter::parse(&format!("page={n}")), |_| true);
            listing.nodes.into_iter().flat_map(|node| node.pods).collect()
        };
        assert_eq!(page(1).iter().filter(|item| item.pod.gpus > 0).count(), 13);
        let mut seen: Vec<u32> = (1..=4).flat_map(page).map(|item| item.pod.name.parse().unwrap()).collect();
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter(0..601));
        assert_eq!(page(usize::MAX).len(), 1, "a page that is gone shows the last");
    }
}
