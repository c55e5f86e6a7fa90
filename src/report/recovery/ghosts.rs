//! The ghosts on some nodes, by the rule in [`crate::diagnosis::ghost`].

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::witness::Witness;
use super::{all, get, list};
use crate::api::extract;
use crate::api::resource::{Resource, is_object_name};
use crate::api::wire::model;
use crate::diagnosis::facts::{KillFailure, Lookup, Node};
use crate::diagnosis::ghost::{self, EventSubject};
use crate::diagnosis::quarantine::HeldPod;
use crate::report::{Cluster, evidence};
use crate::text::counted;

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Ghost {
    /// This and `pod` are empty if only an agent knows of it.
    pub namespace: String,
    pub pod: String,
    pub uid: String,
    pub node: String,
    /// Known only from a quarantine, since the pod's spec has left the API.
    pub gpus: Option<u32>,
    /// False once the evidence is stale.
    pub active: bool,
    /// What the agent sees of it.
    pub on_the_node: Option<String>,
    /// Names it, with the evidence.
    #[serde(rename = "description")]
    pub words: String,
    #[serde(skip)]
    pub needs_reboot: bool,
    #[serde(skip)]
    pub holds_a_quarantine: bool,
}

/// Those in a namespace, or in all, that the kubelets' events tell of. It asks only their own nodes and agents.
pub(crate) fn by_events(
    cluster: Cluster,
    namespace: Option<&str>,
    is_wanted: impl Fn(&EventSubject) -> bool,
) -> anyhow::Result<Vec<Ghost>> {
    let failures = latest_failures(cluster, namespace, |pod| !pod.node.is_empty() && is_wanted(pod))?;
    let witness = LazyCell::new(|| Witness::find(cluster));
    let judged = all(failures.into_iter().map(|(pod, failure)| judge(cluster, pod, failure, || &*witness)))?;
    Ok(judged.into_iter().flatten().collect())
}

/// Those that the kubelets' events tell of, then those that only an agent sees, and those that only a quarantine remembers.
pub(crate) fn on(cluster: Cluster, nodes: &BTreeSet<&String>, witness: &Witness) -> anyhow::Result<Vec<Ghost>> {
    if nodes.is_empty() {
        return Ok(Vec::new());
    }
    let of_agents = witness.agents().into_iter().flat_map(|agents| {
        nodes
            .iter()
            .flat_map(|&node| agents.ghosts(cluster.snapshot, node).into_iter().flatten().map(move |uid| (node, uid)))
    });
    let of_agents = Vec::from_iter(of_agents);
    let failures = latest_failures(cluster, None, |pod| nodes.contains(&pod.node))?;
    let judged = all(failures.into_iter().map(|(pod, failure)| judge(cluster, pod, failure, || witness)))?;
    let mut ghosts = Vec::from_iter(judged.into_iter().flatten());
    for (node, uid) in of_agents {
        if ghosts.iter().all(|known| known.uid != uid) {
            let words = format!("the pod with UID {uid}, which has left the API and whose process the agent sees");
            ghosts.push(Ghost { node: node.clone(), uid, words, active: true, needs_reboot: true, ..Ghost::default() });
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
    let departed = |HeldPod { namespace, name: pod, uid, gpus, .. }: &HeldPod| {
        let namesake = get::<model::Object>(cluster.snapshot, Resource::PODS, namespace, pod)?;
        let words = format!("{namespace}/{pod} (UID {uid}), which has left the API and holds the node's quarantine");
        let ghost = Ghost {
            namespace: namespace.clone(),
            pod: pod.clone(),
            uid: uid.clone(),
            node: name.into(),
            gpus: Some(*gpus),
            active: true,
            words,
            holds_a_quarantine: true,
            ..Ghost::default()
        };
        Ok(namesake.found().is_none_or(|other| other.metadata.uid != *uid).then_some(ghost))
    };
    let is_named = |pod: &&HeldPod| [&pod.namespace, &pod.name, &pod.uid].iter().all(|word| is_object_name(word));
    Ok(all(node.quarantined_pods().filter(is_named).map(departed))?.into_iter().flatten().collect())
}

fn latest_failures(
    cluster: Cluster,
    namespace: Option<&str>,
    is_wanted: impl Fn(&EventSubject) -> bool,
) -> anyhow::Result<BTreeMap<EventSubject, KillFailure>> {
    let mut latest = BTreeMap::new();
    for event in list::<model::Event>(cluster.snapshot, &evidence::kill_failures(namespace))? {
        let pod = extract::event_subject(&event).filter(&is_wanted);
        let failure = extract::kill_failure(&event).filter(|&failure| !ghost::is_in_the_future(failure, cluster.now));
        if let Some((pod, failure)) = pod.zip(failure) {
            let known = latest.entry(pod).or_insert(failure);
            *known = failure.merge(*known);
        }
    }
    Ok(latest)
}

fn judge<'a>(
    cluster: Cluster,
    pod: EventSubject,
    failure: KillFailure,
    witness: impl FnOnce() -> &'a Witness,
) -> anyhow::Result<Option<Ghost>> {
    let in_api = match get::<model::Object>(cluster.snapshot, Resource::PODS, &pod.namespace, &pod.name)? {
        Lookup::Found(other) if !extract::is_subject(&other.metadata, &pod) => Lookup::Missing,
        namesake => namesake.map(|_| ()),
    };
    if in_api.found().is_some() {
        return Ok(None);
    }
    // Only files can leave that unknown.
    let is_certain = in_api.is_missing();
    let node = get::<Arc<Node>>(cluster.snapshot, Resource::NODES, "", &pod.node)?;
    let testimony = witness().about(cluster.snapshot, &pod.node, &pod.uid);
    let facts = ghost::Facts {
        failure,
        uid: &pod.uid,
        in_api: Lookup::Missing,
        // Only files can leave it unknown, and what they lack is taken to be absent.
        node: node.found().map(|node| &***node).into(),
        agent: testimony.report.as_ref().map(|(report, _)| report),
        ..ghost::Facts::default()
    };
    let Some(status) = ghost::status(&facts, cluster.now) else { return Ok(None) };
    let held = node.found().and_then(|node| node.quarantined_pods().find(|held| held.uid == pod.uid));
    let gpus = held.map(|held| held.gpus);
    let (EventSubject { namespace, name, uid, node }, time) = (pod, Timestamp::from_second(failure.second)?);
    // The agent might have said that it is gone.
    let silence = testimony.unanswered.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
    let place = if is_certain { "has left the API" } else { "is not in the files, so may have left the API," };
    let words = format!("{namespace}/{name} (UID {uid}), which {place} and could not be killed at {time}{silence}");
    Ok(Some(Ghost {
        namespace,
        pod: name,
        node,
        uid,
        gpus,
        active: status.is_active(),
        on_the_node: testimony.report.map(|(report, _)| report.summary()),
        words,
        needs_reboot: status.needs_reboot() && silence.is_empty() && is_certain,
        holds_a_quarantine: false,
    }))
}

impl Ghost {
    pub fn line(&self) -> String {
        let gpus = match self.gpus {
            Some(gpus) => format!("It had {}, which the scheduler thinks are free.", counted(gpus, "GPU")),
            None => "The scheduler thinks that any GPUs it had are free.".into(),
        };
        let seen = self.on_the_node.as_ref().map(|seen| format!(" The agent sees {seen}.")).unwrap_or_default();
        let runs = if self.active { "It MAY BE RUNNING." } else { "No kill has failed since, so it may have ended." };
        format!("On {}: {}. {runs}{seen} {gpus}", self.node, self.words)
    }
}
