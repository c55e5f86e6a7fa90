//! Suspects that the Node object shows.

use super::{Case, Component, Strength, Suspect};
use crate::diagnosis::facts::Fault;

pub(super) fn virtual_node(case: &Case) -> Option<Suspect> {
    let (node, provider) = (case.node_name(), case.evidence.node.found()?.virtual_provider.as_ref()?);
    let evidence = format!("Node {node} is virtual ({provider}): its provider runs the pod, and there is no machine.");
    let advice = "Look for the pod in the provider's back end, and read the virtual kubelet's log.";
    Some(on_node(case, Component::VirtualNode, evidence, advice))
}

pub(super) fn node_deletion(case: &Case) -> Option<Suspect> {
    let (node, removal) = (case.node_name(), case.evidence.node.found()?.removal.as_ref()?);
    let state = if removal.is_deleted { "deleted" } else { "scaled down" };
    let held = (removal.is_deleted && !removal.finalizers.is_empty())
        .then(|| format!(", and is held by the finalizer {}", removal.finalizers.join(", ")));
    let tainted = removal.scale_down_taint.as_ref().map(|taint| format!(", and has the taint {taint}"));
    let evidence = format!("Node {node} is being {state}{}.", held.or(tainted).unwrap_or_default());
    let advice = "Read the log of the controller that removes the node, which may be waiting for this pod. \
                  Ask the provider whether the machine still exists.";
    Some(on_node(case, Component::NodeDeletion, evidence, advice))
}

pub(super) fn node_problem(case: &Case) -> Option<Suspect> {
    let node = case.evidence.node.found().filter(|node| !node.faults.is_empty())?;
    let with_reason = |Fault { condition, reason }: &Fault| {
        if reason.is_empty() { condition.clone() } else { format!("{condition} ({reason})") }
    };
    let faults: Vec<String> = node.faults.iter().map(with_reason).collect();
    let evidence = format!("Node {} reports a fault in its condition {}.", case.node_name(), faults.join(", "));
    let advice = "Read the condition's message, and repair that fault on the node.";
    Some(on_node(case, Component::NodeProblem, evidence, advice))
}

fn on_node(case: &Case, id: Component, evidence: String, advice: &str) -> Suspect {
    Suspect::new(id, Strength::State, evidence, advice).look(&["describe", "node", case.node_name()])
}
