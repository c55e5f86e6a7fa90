//! The pods that an operator's arguments select.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use kube::core::{Selector, SelectorExt};

use super::Vantage;
use crate::api::resource::{Collection, Resource};
use crate::api::wire::{Encoding, Raw, model};
use crate::diagnosis::cause::{Cause, cause};
use crate::diagnosis::facts::Lookup;
use crate::procedure::note::PodRef;
use crate::survey::evidence::gather;

/// Every part that is given must match.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// `None` stands for all.
    pub namespace: Option<String>,
    /// Each with its namespace, if the argument held one.
    pub names: Vec<(Option<String>, String)>,
    pub uids: Vec<String>,
    pub nodes: BTreeSet<String>,
    pub node_selector: Option<Selector>,
    pub selector: Option<Selector>,
    pub causes: Vec<Cause>,
}

#[derive(Debug, Default)]
pub(crate) struct Selected {
    pub stuck: Vec<model::Pod>,
    /// Pods that were named, and are not stuck.
    pub not_stuck: Vec<model::Pod>,
    /// The nodes that the selection names or matches, if it is by node.
    pub nodes: Option<BTreeSet<String>>,
}

impl Selection {
    /// Whether a name carries its own namespace.
    pub fn is_qualified(&self) -> bool {
        self.names.iter().any(|(namespace, _)| namespace.is_some())
    }

    /// Whether it asks for something about the pods themselves, which a pod that is gone no longer shows.
    pub fn filters_pods(&self) -> bool {
        self.selector.is_some() || !self.causes.is_empty()
    }

    pub fn covers_namespace(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
    }

    /// Whether `pod` is the one that `name` means.
    pub fn means(&self, (namespace, name): &(Option<String>, String), pod: &PodRef) -> bool {
        namespace.as_ref().map_or_else(|| self.covers_namespace(&pod.namespace), |named| *named == pod.namespace)
            && *name == pod.name
            && (self.uids.is_empty() || self.uids.contains(&pod.uid))
    }

    /// The same for the same selectors, so that they find their recovery again when its pods are gone.
    pub fn key(&self) -> Option<String> {
        let text = |selector: &Option<Selector>| selector.as_ref().map(ToString::to_string).unwrap_or_default();
        let parts = [
            ("namespace", self.namespace.clone().unwrap_or("*".into())),
            ("node", Vec::from_iter(self.nodes.iter().cloned()).join(",")),
            ("node-selector", text(&self.node_selector)),
            ("selector", text(&self.selector)),
            ("cause", Vec::from_iter(self.causes.iter().map(ToString::to_string)).join(",")),
        ];
        let given = parts.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name}: {value}"));
        self.names.is_empty().then(|| Vec::from_iter(given).join("; "))
    }

    pub async fn read(&self, vantage: Vantage<'_>) -> anyhow::Result<Selected> {
        let nodes = self.read_nodes(vantage).await?;
        let matches = |pod: &model::Pod| {
            nodes.as_ref().is_none_or(|nodes| nodes.contains(&pod.spec.node))
                && self.selector.as_ref().is_none_or(|selector| selector.matches(&pod.metadata.labels))
        };
        let mut pods = Vec::new();
        for name in &self.names {
            pods.extend(self.read_named(vantage, name).await?.filter(matches));
        }
        if self.names.is_empty() {
            let label_selector = self.selector.as_ref().map(ToString::to_string).unwrap_or_default();
            let mut all = Collection { label_selector, ..Resource::PODS.within(self.namespace.as_deref()) };
            if let Some(only) = nodes.iter().flatten().next().filter(|_| nodes.iter().flatten().count() == 1) {
                all = all.with_field("spec.nodeName", only);
            }
            pods = vantage.stuck_pods(&all, matches).await?;
        }
        let mut seen = BTreeSet::new();
        pods.retain(|pod| seen.insert((pod.metadata.namespace.clone(), pod.metadata.name.clone())));
        let (stuck, not_stuck) = pods.into_iter().partition(|pod| vantage.stuck(pod).is_some());
        Ok(Selected { stuck: self.with_cause(vantage, stuck).await?, not_stuck, nodes })
    }

    async fn read_nodes(&self, vantage: Vantage<'_>) -> anyhow::Result<Option<BTreeSet<String>>> {
        let Some(selector) = &self.node_selector else {
            return Ok(Some(self.nodes.clone()).filter(|set| !set.is_empty()));
        };
        let pick = |object: Raw| {
            let model::Metadata { name, labels, .. } = object.decode::<model::Object>()?.metadata;
            Ok((selector.matches(&labels) && (self.nodes.is_empty() || self.nodes.contains(&name))).then_some(name))
        };
        let nodes = Collection { label_selector: selector.to_string(), ..Resource::NODES.within(None) };
        let names = vantage.list(&nodes, Encoding::Protobuf, pick).await?;
        ensure!(!names.is_empty(), "no node matches {selector}");
        Ok(Some(names.into_iter().collect()))
    }

    async fn read_named(
        &self,
        vantage: Vantage<'_>,
        named @ (namespace, name): &(Option<String>, String),
    ) -> anyhow::Result<Option<model::Pod>> {
        let is_meant = |pod: &model::Pod| self.means(named, &super::reference(pod));
        let namespace = namespace.as_deref().or(self.namespace.as_deref());
        if let Some(namespace) = namespace.filter(|_| vantage.is_live()) {
            let Lookup::Found(pod) = vantage.get(Resource::PODS, namespace, name).await? else { return Ok(None) };
            return Ok(Some(pod).filter(is_meant));
        }
        let mut found =
            vantage.pods(&Resource::PODS.within(namespace).with_field("metadata.name", name), is_meant).await?;
        if found.len() > 1 {
            let namespaces = Vec::from_iter(found.iter().map(|pod| &pod.metadata.namespace));
            bail!("there is a pod {name} in each of {namespaces:?}; choose with -n");
        }
        Ok(found.pop())
    }

    async fn with_cause(&self, vantage: Vantage<'_>, pods: Vec<model::Pod>) -> anyhow::Result<Vec<model::Pod>> {
        if self.causes.is_empty() {
            return Ok(pods);
        }
        let facts = Vec::from_iter(pods.iter().filter_map(|pod| vantage.extractor.pod(pod)));
        let evidence = gather(vantage.reader, vantage.extractor, &facts).await;
        let unseen = vantage.reader.take_unseen();
        ensure!(
            unseen.is_empty() || !vantage.is_live(),
            "--cause may select the wrong pods: cannot read {}",
            unseen[0]
        );
        let wanted = facts.iter().zip(&evidence).map(|(pod, evidence)| self.causes.contains(&cause(pod, evidence)));
        Ok(pods.into_iter().zip(wanted).filter_map(|(pod, wanted)| wanted.then_some(pod)).collect())
    }
}
