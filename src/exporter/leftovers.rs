//! The status page's one entry for each pod that has left the API and may still run: a ghost, a removal, or both.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::Timestamp;

use super::filter::Filter;
use crate::diagnosis::facts::Pod;
use crate::diagnosis::workload::task::Task;
use crate::index::ghosts::Ghost;
use crate::index::snapshot::Snapshot;
use crate::text::counted;

#[derive(Default)]
pub(super) struct Leftover<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    pub node: &'a str,
    /// Its GPUs and its unresolved claims, if it was seen to leave.
    devices: Option<(u32, u32)>,
    last: Option<&'a Pod>,
    pub ghost: Option<&'a Ghost>,
    pub removed_at: Option<Timestamp>,
}

/// Those with the most GPUs first, then the latest.
pub(super) fn all(snapshot: &Snapshot) -> Vec<Leftover<'_>> {
    let mut by_uid = HashMap::new();
    for removal in &snapshot.removals {
        let (item, pod) = (&removal.item, &*removal.item.pod);
        let leftover = Leftover {
            namespace: &pod.namespace,
            name: &pod.name,
            uid: &pod.uid,
            node: item.node_name(),
            devices: Some((item.gpus, item.unresolved_claims)),
            last: Some(pod),
            ghost: None,
            removed_at: Some(removal.at),
        };
        by_uid.insert((&*pod.namespace, &pod.uid), leftover);
    }
    for ghost @ Ghost { namespace, pod, uid, node, .. } in &snapshot.ghosts {
        let (devices, last) = (ghost.gpus.map(|gpus| (gpus, ghost.unresolved_claims)), ghost.last.as_deref());
        let new = Leftover { namespace, name: pod, uid, node, devices, last, ..Leftover::default() };
        by_uid.entry((namespace, uid)).or_insert(new).ghost = Some(ghost);
    }
    let mut all = Vec::from_iter(by_uid.into_values());
    all.sort_by_key(|one| (Reverse((one.devices, one.ghost.is_some(), one.removed_at)), one.uid));
    all
}

impl Leftover<'_> {
    pub fn kind(&self) -> &'static str {
        if self.ghost.is_some() { "ghost" } else { "removed" }
    }

    pub fn gpus(&self) -> u64 {
        self.devices.map_or(0, |(gpus, _)| gpus.into())
    }

    pub fn devices(&self) -> Option<String> {
        self.devices.map(|(gpus, claims)| match claims {
            0 => counted(gpus, "GPU"),
            _ => format!("{} and {}", counted(gpus, "GPU"), counted(claims, "unresolved claim")),
        })
    }

    pub fn attempt(&self) -> Option<String> {
        self.last?.task.as_ref().map(Task::for_pasting)
    }

    pub fn workload(&self) -> Option<String> {
        let workload = &self.last?.workload;
        (!workload.name.is_empty()).then(|| format!("{} {}", workload.kind, workload.name))
    }

    /// Its cause and classification went with it, so those filters hide it.
    pub fn is_found(&self, filter: &Filter) -> bool {
        let (name, attempt, workload) = (format!("{}/{}", self.namespace, self.name), self.attempt(), self.workload());
        let kinds = if self.ghost.is_some() { "ghosts force-deleted" } else { "removed force-deleted" };
        let texts = [&*name, self.uid, kinds].into_iter().chain(attempt.as_deref()).chain(workload.as_deref());
        !filter.has_a_verdict()
            && (self.devices != Some((0, 0)) || !filter.gpus_only)
            && filter.finds(self.namespace, self.node, texts)
    }
}
