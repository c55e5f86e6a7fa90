//! The ghosts on some nodes, by the rule in [`crate::diagnosis::ghost`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{agents, all, get, list};
use crate::api::extract;
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::diagnosis::facts::{KillFailure, Lookup, Node};
use crate::diagnosis::ghost::{self, EventSubject, Status};
use crate::report::{Cluster, evidence};

/// By node, the evidence for one of its ghosts in words.
#[derive(Default)]
pub(super) struct Ghosts {
    pub need_reboot: BTreeMap<String, String>,
    pub others: BTreeMap<String, String>,
}

pub(super) fn on(
    cluster: Cluster,
    nodes: BTreeSet<&String>,
    settled: &BTreeMap<String, Timestamp>,
) -> anyhow::Result<Ghosts> {
    let mut ghosts = Ghosts::default();
    if nodes.is_empty() {
        return Ok(ghosts);
    }
    let failures = latest_failures(cluster, &nodes)?;
    let statuses = all(failures.iter().map(|(pod, &failure)| status(cluster, pod, failure, settled.get(&pod.node))))?;
    for ((EventSubject { namespace, name, uid, node }, failure), status) in failures.into_iter().zip(statuses) {
        let Some(status) = status else { continue };
        let time = Timestamp::from_second(failure.second)?;
        let words = format!("{namespace}/{name} (UID {uid}), which has left the API and could not be killed at {time}");
        let by_node = if status.needs_reboot() { &mut ghosts.need_reboot } else { &mut ghosts.others };
        by_node.entry(node).or_insert(words);
    }
    Ok(ghosts)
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

fn status(
    cluster: Cluster,
    pod: &EventSubject,
    failure: KillFailure,
    settled: Option<&Timestamp>,
) -> anyhow::Result<Option<Status>> {
    let in_api = match get::<model::Object>(cluster.snapshot, Resource::PODS, &pod.namespace, &pod.name)? {
        Lookup::Found(other) if !extract::is_subject(&other.metadata, pod) => Lookup::Missing,
        namesake => namesake.map(|_| ()),
    };
    if !in_api.is_missing() {
        return Ok(None);
    }
    let node = get::<Arc<Node>>(cluster.snapshot, Resource::NODES, "", &pod.node)?;
    let report = agents(cluster)?.and_then(|agents| agents.report(cluster.snapshot, &pod.node, &pod.uid).ok());
    let facts = ghost::Facts {
        failure,
        is_static: pod.is_static(),
        in_api,
        // Only files can leave it unknown, and what they lack is taken to be absent.
        node: node.found().map(|node| &***node).into(),
        boot_id: None,
        stopped_at: settled.map(|time| time.as_second()),
        agent: report.as_ref().map(|(report, _)| report),
    };
    Ok(ghost::status(&facts, cluster.now))
}
