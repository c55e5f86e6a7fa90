//! The flags with which `explain` and `recover` select pods.

use anyhow::ensure;
use kube::core::Selector;

use super::session::{Session, SessionFlags};
use super::target::Target;
use crate::api::resource::is_object_name;
use crate::api::selector;
use crate::diagnosis::cause::Cause;
use crate::flags;
use crate::procedure::arguments::{Arguments, PodName};
use crate::report::recovery::selection::Selection;

#[derive(Debug, Default, clap::Args)]
pub(crate) struct SelectionFlags {
    /// In all namespaces
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// The stuck pods on these nodes
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = node_name)]
    node: Vec<String>,
    /// The stuck pods on the nodes that match this label selector
    #[arg(long, value_name = "SELECTOR", value_parser = narrowing)]
    node_selector: Option<Selector>,
    /// The stuck pods that match this label selector
    #[arg(short = 'l', long, value_parser = narrowing)]
    selector: Option<Selector>,
    /// The stuck pods with these causes
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true, value_parser = flags::variant::<Cause>())]
    cause: Vec<Cause>,
}

/// The flags of which one must be given, if no pod is named.
pub(crate) const SELECTORS: [&str; 5] = ["all_namespaces", "node", "node_selector", "selector", "cause"];

pub(crate) fn node_name(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_lowercase();
    let name = text.strip_prefix("node/").unwrap_or(&text);
    if is_object_name(name) { Ok(name.into()) } else { Err("that is not a node's name") }
}

/// An unset variable in a script must not select everything.
fn narrowing(text: &str) -> Result<Selector, String> {
    Some(selector::parse(text)?).filter(|selector| !selector.selects_all()).ok_or("the selector is empty".into())
}

impl SelectionFlags {
    pub fn has_filters(&self) -> bool {
        !self.node.is_empty() || self.node_selector.is_some() || self.selector.is_some() || !self.cause.is_empty()
    }

    /// The arguments with which another command selects the same.
    pub fn spelled(&self, Selection { arguments, .. }: &Selection) -> Vec<String> {
        let name = |named @ (_, name): &PodName| {
            let namespace = arguments.namespace_of(named).filter(|_| arguments.are_qualified());
            namespace.map_or(name.clone(), |namespace| format!("pod/{namespace}/{name}"))
        };
        let text = |selector: &Option<Selector>| selector.as_ref().map(ToString::to_string).unwrap_or_default();
        let given = flags::spell_changed([
            ("node", &*self.node.join(","), ""),
            ("node-selector", &text(&self.node_selector), ""),
            ("selector", &text(&self.selector), ""),
            ("cause", &Vec::from_iter(self.cause.iter().map(ToString::to_string)).join(","), ""),
        ]);
        arguments
            .names
            .iter()
            .map(name)
            .chain(given)
            .chain(arguments.namespace.is_none().then(|| "-A".into()))
            .collect()
    }

    pub fn selection(&self, flags: &SessionFlags, session: &Session, pods: &[Target]) -> anyhow::Result<Selection> {
        for (named, flag) in pods.iter().filter_map(|pod| pod.namespace.as_deref().zip(flags.namespace.as_deref())) {
            ensure!(named == flag, "the argument names the {named} namespace, but -n is {flag}");
        }
        Ok(Selection {
            arguments: Arguments {
                namespace: session.scope(self.all_namespaces).map(Into::into),
                names: pods.iter().map(|pod| (pod.namespace.clone(), pod.name.clone())).collect(),
                uids: Vec::new(),
            },
            nodes: self.node.iter().cloned().collect(),
            node_selector: self.node_selector.clone(),
            selector: self.selector.clone(),
            causes: self.cause.clone(),
            whole_recovery: false,
        })
    }
}
