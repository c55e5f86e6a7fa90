//! The checks before a node is uncordoned. What cannot be read fails them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{list, nodes, reference};
use crate::api::extract;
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

/// Before a node is due, it gets only the checks that cost no read, so that the plan can show them.
pub(super) fn check(cluster: Cluster, agents: Option<&Agents>, world: &mut World, thorough: bool) {
    let is_due = |node: &LiveNode| {
        let has_no_steps_left = || !world.pods_on(node.name()).any(|pod| world.calls_for_node_steps(pod));
        match node.shows_a_reboot() {
            true => thorough || has_no_steps_left(),
            false => node.cordoned && !node.awaits_a_reboot() && has_no_steps_left(),
        }
    };
    let (mut checked, mut tasks) = (Vec::new(), BTreeMap::new());
    for node in world.found_nodes() {
        let (name, Lookup::Found(facts)) = (node.name(), nodes::facts(cluster, node.name())) else { continue };
        let note = world.own_note(node);
        let faults = facts.faults.iter().map(|fault| format!("its condition {} reports a fault", fault.condition));
        let mut problems = Vec::from_iter(faults.chain(missing_gpus(note.unwrap_or(&Note::default()), node)));
        let Some(note) = note.filter(|_| is_due(node)) else {
            checked.push((name.to_owned(), problems, node.leftovers.clone()));
            continue;
        };
        if facts.state() == NodeState::Ready {
            problems.extend(of_pods(cluster, name, &facts, &world.scope));
            problems.extend(nodes::tainted_devices(cluster, name).unwrap_or_else(|error| vec![format!("{error:#}")]));
            problems.extend(of_twins(cluster.snapshot, note, &mut tasks));
        } else {
            problems.insert(0, "it is not Ready".into());
        }
        let mut leftovers = Vec::new();
        if let Some(agents) = agents.filter(|_| !node.is_down()) {
            let gone = note.pods.iter().map(|pod| &*pod.uid).filter(|uid| world.pod(uid).is_none());
            leftovers.extend(gone.filter_map(|uid| remains(cluster.snapshot, agents, name, uid)));
            if node.agent_answers && !node.shows_a_reboot() {
                leftovers.extend(ghost(cluster.snapshot, agents, name));
            }
        }
        checked.push((name.to_owned(), problems, leftovers));
    }
    for (name, problems, leftovers) in checked {
        if let Some(Lookup::Found(node)) = world.nodes.get_mut(&name) {
            (node.unhealthy, node.leftovers) = (problems, leftovers);
        }
    }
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
