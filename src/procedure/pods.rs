//! A recovery's pods, indexed so that no look-up has to go through them all.

use std::collections::HashMap;
use std::ops::Deref;

use super::world::LivePod;

/// Made with `collect`. It reads as a slice, in the order in which the pods were given.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pods {
    all: Vec<LivePod>,
    by_uid: HashMap<String, usize>,
    by_node: HashMap<String, Vec<usize>>,
}

impl Pods {
    pub(super) fn with_uid(&self, uid: &str) -> Option<&LivePod> {
        self.by_uid.get(uid).map(|&index| &self.all[index])
    }

    pub(super) fn on(&self, node: &str) -> impl Iterator<Item = &LivePod> + use<'_> {
        self.by_node.get(node).into_iter().flatten().map(|&index| &self.all[index])
    }

    /// `change` must leave the pod's `id` alone.
    pub(super) fn update(&mut self, uid: &str, change: impl FnOnce(&mut LivePod)) {
        if let Some(&index) = self.by_uid.get(uid) {
            change(&mut self.all[index]);
        }
    }

    /// `change` must leave each pod's `id` alone.
    pub(super) fn update_on(&mut self, node: &str, change: impl Fn(&mut LivePod)) {
        for &index in self.by_node.get(node).into_iter().flatten() {
            change(&mut self.all[index]);
        }
    }

    /// For any other change. It builds the indexes anew.
    pub(super) fn edit(&mut self, change: impl FnOnce(&mut Vec<LivePod>)) {
        let mut all = std::mem::take(&mut self.all);
        change(&mut all);
        *self = all.into_iter().collect();
    }
}

impl FromIterator<LivePod> for Pods {
    fn from_iter<I: IntoIterator<Item = LivePod>>(pods: I) -> Self {
        let mut this = Self::default();
        for (index, pod) in pods.into_iter().enumerate() {
            this.by_uid.insert(pod.id.uid.clone(), index);
            this.by_node.entry(pod.id.node.clone()).or_default().push(index);
            this.all.push(pod);
        }
        this
    }
}

impl Deref for Pods {
    type Target = [LivePod];

    fn deref(&self) -> &[LivePod] {
        &self.all
    }
}
