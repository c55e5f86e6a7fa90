//! Reads what the rule for ghosts decides on.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Vantage;
use crate::api::extract::{self, FAILED_KILL_POD};
use crate::api::resource::Resource;
use crate::api::wire::{Encoding, Raw, model};
use crate::diagnosis::facts::{KillFailure, Lookup};
use crate::diagnosis::ghost::{self, EventSubject, Status};
use crate::diagnosis::node_report::NodeReport;

/// For each of `nodes` that has a ghost which needs a reboot, the evidence in words.
pub(super) async fn on(
    vantage: Vantage<'_>,
    nodes: BTreeSet<&String>,
    settled: &BTreeMap<String, Timestamp>,
) -> anyhow::Result<BTreeMap<String, String>> {
    let mut ghosts = BTreeMap::new();
    if nodes.is_empty() {
        return Ok(ghosts);
    }
    for (pod, failure) in latest_failures(vantage, &nodes).await? {
        if ghosts.contains_key(&pod.node) {
            continue;
        }
        let namesake = vantage.get::<model::Object>(Resource::PODS, &pod.namespace, &pod.name).await?;
        let in_api = match namesake {
            Lookup::Found(other) if !extract::is_subject(&other.metadata, &pod) => Lookup::Missing,
            namesake => namesake.map(|_| ()),
        };
        if !in_api.is_missing() {
            continue;
        }
        let node = vantage.get::<model::Node>(Resource::NODES, "", &pod.node).await?.map(extract::node);
        let report = agent_report(vantage, &pod).await?;
        let facts = ghost::Facts {
            failure,
            is_static: pod.is_static(),
            in_api,
            // Only files can leave it unknown, and what they lack is taken to be absent.
            node: node.found().into(),
            boot_id: None,
            stopped_at: settled.get(&pod.node).map(|time| time.as_second()),
            agent: report.as_ref(),
        };
        if ghost::status(&facts, vantage.now()).is_some_and(Status::needs_reboot) {
            let EventSubject { namespace, name, uid, node } = pod;
            let time = Timestamp::from_second(failure.second)?;
            let words =
                format!("{namespace}/{name} (UID {uid}), which has left the API and could not be killed at {time}");
            ghosts.insert(node, words);
        }
    }
    Ok(ghosts)
}

async fn latest_failures(
    vantage: Vantage<'_>,
    nodes: &BTreeSet<&String>,
) -> anyhow::Result<BTreeMap<EventSubject, KillFailure>> {
    let pick = |object: Raw| {
        let event: model::Event = object.decode()?;
        let pod = extract::event_subject(&event).filter(|pod| nodes.contains(&pod.node));
        let failure = extract::kill_failure(&event).filter(|&failure| !ghost::is_in_the_future(failure, vantage.now()));
        Ok(pod.zip(failure))
    };
    let events = Resource::EVENTS.within(None).with_field("reason", FAILED_KILL_POD);
    let mut latest = BTreeMap::new();
    for (pod, failure) in vantage.list(&events, Encoding::Protobuf, pick).await? {
        let known = latest.entry(pod).or_insert(failure);
        *known = failure.merge(*known);
    }
    Ok(latest)
}

async fn agent_report(vantage: Vantage<'_>, pod: &EventSubject) -> anyhow::Result<Option<NodeReport>> {
    let Some((agents, api)) = vantage.agents().await?.zip(vantage.reader.api()) else { return Ok(None) };
    Ok(agents.report(api, &pod.node, &pod.uid).await.ok())
}
