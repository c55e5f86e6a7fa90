//! The ghosts on some nodes, by the rule in [`crate::diagnosis::ghost`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::witness::Witness;
use super::{all, get, list};
use crate::api::extract;
use crate::api::resource::{Resource, is_object_name};
use crate::api::wire::model;
use crate::diagnosis::facts::{KillFailure, Lookup, Node};
use crate::diagnosis::ghost::{self, EventSubject};
use crate::diagnosis::quarantine::HeldPod;
use crate::report::{Cluster, evidence};

pub(super) struct Ghost {
    pub node: String,
    pub uid: String,
    /// Names it, with the evidence.
    pub words: String,
    pub needs_reboot: bool,
    pub holds_a_quarantine: bool,
}

/// Those that the kubelets' events tell of, then those that only an agent sees, and those that only a quarantine remembers.
pub(super) fn on(cluster: Cluster, nodes: &BTreeSet<&String>, witness: &Witness) -> anyhow::Result<Vec<Ghost>> {
    if nodes.is_empty() {
        return Ok(Vec::new());
    }
    let of_agents = witness.agents().into_iter().flat_map(|agents| {
        nodes
            .iter()
            .flat_map(|&node| agents.ghosts(cluster.snapshot, node).into_iter().flatten().map(move |uid| (node, uid)))
    });
    let of_agents = Vec::from_iter(of_agents);
    let failures = latest_failures(cluster, nodes)?;
    let judged = all(failures.into_iter().map(|(pod, failure)| judge(cluster, pod, failure, witness)))?;
    let mut ghosts = Vec::from_iter(judged.into_iter().flatten());
    for (node, uid) in of_agents {
        if ghosts.iter().all(|known| known.uid != uid) {
            let words = format!("the pod with UID {uid}, which has left the API and whose process the agent sees");
            ghosts.push(Ghost { node: node.clone(), uid, words, needs_reboot: true, holds_a_quarantine: false });
        }
    }
    for ghost in all(nodes.iter().map(|node| quarantined(cluster, node)))?.into_iter().flatten() {
        match ghosts.iter_mut().find(|known| known.uid == ghost.uid) {
            Some(known) => known.holds_a_quarantine = true,
            None => ghosts.push(ghost),
        }
    }
    Ok(ghosts)
}

/// The pods that hold the node's quarantine though they have left the API.
fn quarantined(cluster: Cluster, name: &str) -> anyhow::Result<Vec<Ghost>> {
    let Lookup::Found(node) = get::<Arc<Node>>(cluster.snapshot, Resource::NODES, "", name)? else {
        return Ok(Vec::new());
    };
    let departed = |HeldPod { namespace, name: pod, uid, .. }: &HeldPod| {
        let namesake = get::<model::Object>(cluster.snapshot, Resource::PODS, namespace, pod)?;
        let words = format!("{namespace}/{pod} (UID {uid}), which has left the API and holds the node's quarantine");
        let ghost = Ghost { node: name.into(), uid: uid.clone(), words, needs_reboot: false, holds_a_quarantine: true };
        Ok(namesake.found().is_none_or(|other| other.metadata.uid != *uid).then_some(ghost))
    };
    let is_named = |pod: &&HeldPod| [&pod.namespace, &pod.name, &pod.uid].iter().all(|word| is_object_name(word));
    Ok(all(node.quarantined_pods().filter(is_named).map(departed))?.into_iter().flatten().collect())
}

fn latest_failures(cluster: Cluster, nodes: &BTreeSet<&String>) -> anyhow::Result<BTreeMap<EventSubject, KillFailure>> {
    let mut latest = BTreeMap::new();
    for event in list::<model::Event>(cluster.snapshot, &evidence::kill_failures(None))? {
        let pod = extract::event_subject(&event).filter(|pod| nodes.contains(&pod.node));
        let failure = extract::kill_failure(&event).filter(|&failure| !ghost::is_in_the_future(failure, cluster.now));
        if let Some((pod, failure)) = pod.zip(failure) {
            let known = latest.entry(pod).or_insert(failure);
            *known = failure.merge(*known);
        }
    }
    Ok(latest)
}

fn judge(
    cluster: Cluster,
    pod: EventSubject,
    failure: KillFailure,
    witness: &Witness,
) -> anyhow::Result<Option<Ghost>> {
    let in_api = match get::<model::Object>(cluster.snapshot, Resource::PODS, &pod.namespace, &pod.name)? {
        Lookup::Found(other) if !extract::is_subject(&other.metadata, &pod) => Lookup::Missing,
        namesake => namesake.map(|_| ()),
    };
    if !in_api.is_missing() {
        return Ok(None);
    }
    let node = get::<Arc<Node>>(cluster.snapshot, Resource::NODES, "", &pod.node)?;
    let testimony = witness.about(cluster.snapshot, &pod.node, &pod.uid);
    let facts = ghost::Facts {
        failure,
        uid: &pod.uid,
        in_api,
        // Only files can leave it unknown, and what they lack is taken to be absent.
        node: node.found().map(|node| &***node).into(),
        agent: testimony.report.as_ref().map(|(report, _)| report),
        ..ghost::Facts::default()
    };
    let Some(status) = ghost::status(&facts, cluster.now) else { return Ok(None) };
    let (EventSubject { namespace, name, uid, node }, time) = (pod, Timestamp::from_second(failure.second)?);
    // The agent might have said that it is gone.
    let silence = testimony.unanswered.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
    let words =
        format!("{namespace}/{name} (UID {uid}), which has left the API and could not be killed at {time}{silence}");
    Ok(Some(Ghost {
        node,
        uid,
        words,
        needs_reboot: status.needs_reboot() && silence.is_empty(),
        holds_a_quarantine: false,
    }))
}
