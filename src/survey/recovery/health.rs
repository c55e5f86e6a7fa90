//! The checks before a node is uncordoned. What cannot be read fails them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::observer::NodeFacts;
use super::{Vantage, on_node, reference};
use crate::api::extract::{self, OUT_OF_SERVICE_TAINT};
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::diagnosis::diagnose;
use crate::diagnosis::facts::{self, Evidence, Lookup, NodeState};
use crate::procedure::health::missing_gpus;
use crate::procedure::note::{Note, PodRef};
use crate::procedure::scope::Scope;
use crate::procedure::world::{LiveNode, World};
use crate::survey::agent::Agents;
use crate::survey::evidence::each;
use crate::survey::impact::has_finished;

/// The costly checks are made only for a node that passes the cheap ones, since it can take minutes to come back.
pub(super) async fn check(vantage: Vantage<'_>, agents: Option<&Agents>, world: &mut World, facts: &NodeFacts) {
    let is_due = |node: &&LiveNode| {
        node.cordoned
            && !node.awaits_a_reboot()
            && !world.pods_on(node.name()).any(|pod| world.calls_for_node_steps(pod))
    };
    let due = world
        .found_nodes()
        .filter(is_due)
        .filter_map(|node| Some((node, world.own_note(node)?, facts[node.name()].found()?)));
    let check = async |(node, note, facts): (&LiveNode, &Note, &Arc<facts::Node>)| {
        let mut problems = of_node(node, facts, note);
        if problems.is_empty() {
            problems = of_pods(vantage, node.name(), facts, &world.scope).await;
        }
        if let Some(agents) = agents.filter(|_| problems.is_empty()) {
            let gone = note.pods.iter().map(|pod| &*pod.uid).filter(|uid| world.pod(uid).is_none());
            problems = of_remains(vantage, agents, node.name(), gone.collect()).await;
        }
        (node.name().to_owned(), note.clone(), problems)
    };
    let checked: Vec<_> = each(due, check).await;
    let is_up = |name: &String| world.node(name).is_some_and(LiveNode::is_ready);
    let notes = Vec::from_iter(checked.iter().filter(|(name, ..)| is_up(name)).map(|(name, note, _)| (&**name, note)));
    let mut twins = of_twins(vantage, &notes).await;
    for (name, _, problems) in checked {
        if let Some(Lookup::Found(node)) = world.nodes.get_mut(&name) {
            node.unhealthy = [problems, twins.remove(&name).unwrap_or_default()].concat();
        }
    }
}

/// The problems that the Node itself shows.
fn of_node(node: &LiveNode, facts: &facts::Node, note: &Note) -> Vec<String> {
    let state = [
        (facts.state() != NodeState::Ready).then(|| "it is not Ready".into()),
        facts.out_of_service_taint.then(|| format!("the taint {OUT_OF_SERVICE_TAINT} must come off")),
    ];
    let faults = facts.faults.iter().map(|fault| format!("its condition {fault} reports a fault"));
    state.into_iter().flatten().chain(faults).chain(missing_gpus(note, node)).collect()
}

/// The problems among the node's pods. One that the scope covers is there because it was left out.
async fn of_pods(vantage: Vantage<'_>, name: &str, facts: &Arc<facts::Node>, scope: &Scope) -> Vec<String> {
    let pods = match vantage.pods(&on_node(name), |pod| pod.spec.node == name).await {
        Ok(pods) => pods,
        Err(error) => return vec![format!("{error:#}")],
    };
    let evidence = Evidence { node: Lookup::Found(facts.clone()), ..Evidence::default() };
    let problem = |pod: &model::Pod| {
        let is_daemon = pod.metadata.owners.iter().any(|owner| owner.kind == "DaemonSet");
        let is_ready = pod.status.conditions.iter().any(|one| one.kind == "Ready" && one.status == "True");
        let is_wedged = vantage.stuck(pod).is_some_and(|pod| diagnose(&pod, &evidence).may_be_running);
        match reference(pod) {
            id if is_daemon && !is_ready => Some(format!("DaemonSet pod {id} is not ready")),
            id if is_wedged && !scope.covers(&id.uid) => Some(format!("{id} is stuck and may be running")),
            _ => None,
        }
    };
    pods.iter().filter_map(problem).collect()
}

/// What the agent still sees of the noted pods that are gone.
async fn of_remains(vantage: Vantage<'_>, agents: &Agents, name: &str, gone: Vec<&str>) -> Vec<String> {
    let mut problems = Vec::new();
    for (api, uid) in gone.into_iter().filter_map(|uid| Some((vantage.reader.api()?, uid))) {
        let report = agents.report(api, name, uid).await.ok().filter(|report| report.sees_a_process());
        problems
            .extend(report.map(|report| format!("the agent still sees the pod with UID {uid}: {}", report.summary())));
    }
    problems
}

/// By node, the pods that run an attempt which its note lists. Each namespace is listed once for all nodes.
async fn of_twins(vantage: Vantage<'_>, notes: &[(&str, &Note)]) -> BTreeMap<String, Vec<String>> {
    let attempts = || notes.iter().flat_map(|(_, note)| &note.pods).filter(|pod| pod.attempt.is_some());
    let repeats = |note: &Note, pod: &model::Pod| {
        let (id, attempt_uid) = (reference(pod), extract::workload(pod).attempt_uid);
        // A resubmitted job reuses the IDs of attempts, and not their UIDs.
        let is_other =
            !attempt_uid.is_empty() && !note.attempt_uids.is_empty() && !note.attempt_uids.contains(&attempt_uid);
        let is_twin = |old: &PodRef| (&old.namespace, &old.attempt) == (&id.namespace, &id.attempt);
        id.attempt.is_some() && !note.covers(&id) && !has_finished(pod) && !is_other && note.pods.iter().any(is_twin)
    };
    let mut problems: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for namespace in attempts().map(|pod| &*pod.namespace).collect::<BTreeSet<_>>() {
        let is_twin = |pod: &model::Pod| notes.iter().any(|(_, note)| repeats(note, pod));
        let twins = vantage.pods(&Resource::PODS.within(Some(namespace)), is_twin).await;
        for (node, note) in notes {
            let found = problems.entry((*node).into()).or_default();
            match &twins {
                Ok(twins) => {
                    let own = twins.iter().filter(|pod| repeats(note, pod));
                    found.extend(
                        own.map(reference).map(|pod| format!("{pod} runs the same {} attempt", pod.scheduler_name())),
                    )
                }
                Err(error) => found.push(format!("{error:#}")),
            }
        }
    }
    problems
}
