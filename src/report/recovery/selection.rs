//! The pods that an operator's arguments select.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{bail, ensure};
use kube::core::{Selector, SelectorExt};

use super::{all, get, list, reference, stuck_pods};
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::diagnosis::cause::{Cause, cause};
use crate::procedure::arguments::{Arguments, PodName};
use crate::report::{Cluster, evidence};
use crate::snapshot::{Key, Query, Snapshot};

/// Every part that is given must match.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    pub arguments: Arguments,
    pub nodes: BTreeSet<String>,
    pub node_selector: Option<Selector>,
    pub selector: Option<Selector>,
    pub causes: Vec<Cause>,
    /// It also covers the other nodes of the recoveries that it touches.
    pub whole_recovery: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Selected {
    pub stuck: Vec<Rc<model::Pod>>,
    /// Pods that were named, and are not stuck.
    pub not_stuck: Vec<Rc<model::Pod>>,
    /// The nodes that the selection names or matches, if it is by node.
    pub nodes: Option<BTreeSet<String>>,
}

impl Selection {
    /// Of this UID and no namesake.
    pub fn of_pod(pod: &model::Pod) -> Self {
        let model::Metadata { namespace, name, uid, .. } = pod.metadata.clone();
        let arguments = Arguments { namespace: Some(namespace), names: vec![(None, name)], uids: vec![uid] };
        Self { arguments, ..Self::default() }
    }

    /// Whether it asks nothing about the pods themselves, which a pod that is gone no longer shows.
    pub fn is_by_node_alone(&self) -> bool {
        self.arguments.names.is_empty() && self.selector.is_none() && self.causes.is_empty()
    }

    /// The same for the same selection, so that it finds its recovery again when its pods are gone. `None` for one pod.
    pub fn key(&self) -> Option<String> {
        let text = |selector: &Option<Selector>| selector.as_ref().map(ToString::to_string).unwrap_or_default();
        let name =
            |named @ (_, name): &PodName| format!("{}/{name}", self.arguments.namespace_of(named).unwrap_or("*"));
        let names = BTreeSet::from_iter(self.arguments.names.iter().map(name));
        let parts = [
            ("pods", Vec::from_iter(names.iter().cloned()).join(",")),
            ("namespace", self.arguments.namespace.clone().unwrap_or("*".into())),
            ("node", Vec::from_iter(self.nodes.iter().cloned()).join(",")),
            ("node-selector", text(&self.node_selector)),
            ("selector", text(&self.selector)),
            ("cause", Vec::from_iter(self.causes.iter().map(ToString::to_string)).join(",")),
        ];
        let given = parts.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name}: {value}"));
        (names.len() != 1).then(|| Vec::from_iter(given).join("; "))
    }

    pub fn read(&self, cluster: Cluster) -> anyhow::Result<Selected> {
        let nodes = self.read_nodes(cluster.snapshot)?;
        let mut pods = if self.arguments.names.is_empty() {
            stuck_pods(cluster, self.query(nodes.as_ref()))?
        } else {
            all(self.arguments.names.iter().map(|name| self.read_named(cluster.snapshot, name)))?
                .into_iter()
                .flatten()
                .collect()
        };
        let mut seen = BTreeSet::new();
        pods.retain(|pod| {
            nodes.as_ref().is_none_or(|nodes| nodes.contains(&pod.spec.node))
                && self.selector.as_ref().is_none_or(|selector| selector.matches(&pod.metadata.labels))
                && seen.insert((pod.metadata.namespace.clone(), pod.metadata.name.clone()))
        });
        let (stuck, not_stuck) = pods.into_iter().partition(|pod| cluster.stuck(pod).is_some());
        Ok(Selected { stuck: self.with_cause(cluster, stuck)?, not_stuck, nodes })
    }

    fn query(&self, nodes: Option<&BTreeSet<String>>) -> Query {
        let pods = Query::all(Resource::PODS, self.arguments.namespace.as_deref());
        match nodes.filter(|nodes| nodes.len() == 1).and_then(BTreeSet::first) {
            Some(only) => pods.by(Key::Node, only),
            None => pods.narrowed_by_labels(self.selector.clone().unwrap_or_default()),
        }
    }

    fn read_nodes(&self, snapshot: &Snapshot) -> anyhow::Result<Option<BTreeSet<String>>> {
        let Some(selector) = &self.node_selector else {
            return Ok(Some(self.nodes.clone()).filter(|set| !set.is_empty()));
        };
        let nodes = list::<model::Object>(snapshot, &Query::all(Resource::NODES, None).narrowed_by_labels(selector))?;
        let matching = nodes.iter().map(|node| &node.metadata).filter(|node| selector.matches(&node.labels));
        let mut names = BTreeSet::from_iter(matching.map(|node| node.name.clone()));
        names.retain(|name| self.nodes.is_empty() || self.nodes.contains(name));
        ensure!(!names.is_empty(), "no node matches {selector}");
        Ok(Some(names))
    }

    fn read_named(&self, snapshot: &Snapshot, named @ (_, name): &PodName) -> anyhow::Result<Option<Rc<model::Pod>>> {
        let mut found: Vec<Rc<model::Pod>> = match self.arguments.namespace_of(named) {
            Some(namespace) => get(snapshot, Resource::PODS, namespace, name)?.found().into_iter().cloned().collect(),
            None => list(snapshot, &Query::all(Resource::PODS, None).by(Key::Name, name))?,
        };
        found.retain(|pod| self.arguments.means(named, &reference(pod)));
        if found.len() > 1 {
            let namespaces = Vec::from_iter(found.iter().map(|pod| &pod.metadata.namespace));
            bail!("there is a pod {name} in each of {namespaces:?}; choose with -n");
        }
        Ok(found.pop())
    }

    fn with_cause(&self, cluster: Cluster, mut pods: Vec<Rc<model::Pod>>) -> anyhow::Result<Vec<Rc<model::Pod>>> {
        if self.causes.is_empty() {
            return Ok(pods);
        }
        let is_wanted = |object: &Rc<model::Pod>| {
            let pod = cluster.pod(object);
            pod.is_some_and(|pod| self.causes.contains(&cause(&pod, &evidence::about(cluster, &pod))))
        };
        let ((), unseen) = cluster.snapshot.with_unseen(|| pods.retain(is_wanted));
        if let Some(what) = unseen.first().filter(|_| !cluster.snapshot.is_excerpt()) {
            bail!("--cause may select the wrong pods: cannot read {what}");
        }
        Ok(pods)
    }
}
