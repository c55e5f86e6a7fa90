//! The checks before a node is uncordoned. What cannot be read fails them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{list, nodes, reference};
use crate::api::extract::{self, OUT_OF_SERVICE_TAINT};
use crate::api::wire::model;
use crate::diagnosis::diagnose;
use crate::diagnosis::facts::{self, Evidence, Lookup, NodeState};
use crate::procedure::health::missing_gpus;
use crate::procedure::note::{Note, PodRef};
use crate::procedure::scope::Scope;
use crate::procedure::world::{LiveNode, World};
use crate::report::agent::Agents;
use crate::report::{Cluster, has_finished};
use crate::snapshot::{Query, Snapshot};

/// The costly checks are made only for a node that passes the cheap ones, since it can take minutes to come back.
pub(super) fn check(cluster: Cluster, agents: Option<&Agents>, world: &mut World) {
    let is_due = |node: &&LiveNode| {
        node.cordoned
            && !node.awaits_a_reboot()
            && !world.pods_on(node.name()).any(|pod| world.calls_for_node_steps(pod))
    };
    let (mut checked, mut tasks) = (Vec::new(), BTreeMap::new());
    for node in world.found_nodes().filter(is_due) {
        let (name, facts) = (node.name(), nodes::facts(cluster, node.name()));
        let Some((note, facts)) = world.own_note(node).zip(facts.found()) else { continue };
        let mut problems = of_node(node, facts, note);
        if problems.is_empty() {
            problems = of_pods(cluster, name, facts, &world.scope);
        }
        if let Some(agents) = agents.filter(|_| problems.is_empty()) {
            let gone = note.pods.iter().map(|pod| &*pod.uid).filter(|uid| world.pod(uid).is_none());
            problems.extend(gone.filter_map(|uid| remains(cluster.snapshot, agents, name, uid)));
            if node.agent_answers && !node.shows_a_reboot() {
                problems.extend(ghost(cluster.snapshot, agents, name));
            }
        }
        if node.is_ready() {
            problems.extend(of_twins(cluster.snapshot, note, &mut tasks));
        }
        checked.push((name.to_owned(), problems));
    }
    for (name, problems) in checked {
        if let Some(Lookup::Found(node)) = world.nodes.get_mut(&name) {
            node.unhealthy = problems;
        }
    }
}

/// The problems that the Node itself shows.
fn of_node(node: &LiveNode, facts: &facts::Node, note: &Note) -> Vec<String> {
    let state = [
        (facts.state() != NodeState::Ready).then(|| "it is not Ready".into()),
        facts.out_of_service_taint.then(|| format!("the taint {OUT_OF_SERVICE_TAINT} must come off")),
    ];
    let faults = facts.faults.iter().map(|fault| format!("its condition {} reports a fault", fault.condition));
    state.into_iter().flatten().chain(faults).chain(missing_gpus(note, node)).collect()
}

/// The problems among the node's pods. One that the scope covers is there because it was left out.
fn of_pods(cluster: Cluster, name: &str, facts: &Arc<facts::Node>, scope: &Scope) -> Vec<String> {
    let pods = match list::<model::Pod>(cluster.snapshot, &Query::pods_on(name)) {
        Ok(pods) => pods,
        Err(error) => return vec![format!("{error:#}")],
    };
    let evidence = Evidence { node: Lookup::Found(facts.clone()), ..Evidence::default() };
    let problem = |pod: &model::Pod| {
        let is_daemon = pod.metadata.has_owner_of_kind("DaemonSet");
        let is_ready = pod.status.conditions.iter().any(|one| one.kind == "Ready" && one.status == "True");
        let is_wedged = cluster.stuck(pod).is_some_and(|pod| diagnose(&pod, &evidence).may_be_running);
        match reference(pod) {
            id if is_daemon && !is_ready => Some(format!("DaemonSet pod {id} is not ready")),
            id if is_wedged && !scope.covers(&id.uid) => Some(format!("{id} is stuck and may be running")),
            _ => None,
        }
    };
    pods.iter().filter_map(|pod| problem(pod)).collect()
}

/// What the agent still sees of a noted pod that is gone.
fn remains(snapshot: &Snapshot, agents: &Agents, node: &str, uid: &str) -> Option<String> {
    let (report, _) = agents.report(snapshot, node, uid).ok()?;
    report.sees_a_process().then(|| format!("the agent still sees the pod with UID {uid}: {}", report.summary()))
}

fn ghost(snapshot: &Snapshot, agents: &Agents, node: &str) -> Option<String> {
    match agents.ghosts(snapshot, node) {
        Ok(uids) => {
            Some(format!("the agent sees a process of the pod with UID {}, which has left the API", uids.first()?))
        }
        Err(why) => Some(format!("its ghosts cannot be listed ({why})")),
    }
}

/// The unfinished tasks of a job with their attempt UIDs, or why they cannot be read.
type Tasks = Result<Vec<(PodRef, String)>, String>;

/// The pods that run an attempt which the note lists. `known` spares the next node the same work.
fn of_twins(snapshot: &Snapshot, note: &Note, known: &mut BTreeMap<Query, Tasks>) -> Vec<String> {
    let is_twin = |(pod, attempt_uid): &&(PodRef, String)| {
        // A resubmitted job reuses the IDs of attempts, and not their UIDs.
        let is_other =
            !attempt_uid.is_empty() && !note.attempt_uids.is_empty() && !note.attempt_uids.contains(attempt_uid);
        let repeats = |old: &PodRef| (&old.namespace, &old.attempt) == (&pod.namespace, &pod.attempt);
        pod.attempt.is_some() && !note.covers(pod) && !is_other && note.pods.iter().any(repeats)
    };
    let of_job = |pod: &PodRef| Some(Query::tasks_of(&pod.namespace, pod.job()?));
    let mut problems = Vec::new();
    for query in BTreeSet::from_iter(note.pods.iter().filter_map(of_job)) {
        match known.entry(query).or_insert_with_key(|query| tasks(snapshot, query)) {
            Ok(tasks) => {
                let twins = tasks.iter().filter(is_twin);
                problems.extend(twins.map(|(pod, _)| format!("{pod} runs the same {} attempt", pod.scheduler_name())));
            }
            Err(reason) => problems.push(reason.clone()),
        }
    }
    problems
}

fn tasks(snapshot: &Snapshot, query: &Query) -> Tasks {
    let pods = list::<model::Pod>(snapshot, query).map_err(|error| format!("{error:#}"))?;
    let unfinished = pods.iter().filter(|pod| !has_finished(pod));
    Ok(unfinished.map(|pod| (reference(pod), extract::workload(pod).attempt_uid)).collect())
}
