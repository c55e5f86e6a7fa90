//! Pods that have left the API while their kubelet still fails to kill them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;

use super::Vantage;
use crate::api::extract::{self, FAILED_KILL_POD};
use crate::api::resource::Resource;
use crate::api::wire::{Encoding, Raw, Typed, model};
use crate::diagnosis::facts::Lookup;

/// A kubelet repeats the event about every four minutes for as long as the process lives.
const RECENT: SignedDuration = SignedDuration::from_mins(15);

/// For each of `nodes` that has one, the evidence in words.
pub(super) async fn on(
    vantage: Vantage<'_>,
    nodes: BTreeSet<&String>,
    settled: &BTreeMap<String, Timestamp>,
) -> anyhow::Result<BTreeMap<String, String>> {
    if nodes.is_empty() {
        return Ok(BTreeMap::new());
    }
    let pick = |object: Raw| {
        let event: model::Event = object.decode()?;
        let node =
            [&event.source.host, &event.reporting_instance].into_iter().find(|name| nodes.contains(name)).cloned();
        let recent = event.latest().filter(|time| vantage.now().duration_since(*time) < RECENT);
        Ok(node
            .zip(recent)
            .filter(|_| extract::kill_failure(&event).is_some_and(|failure| !failure.sandbox_only))
            .map(|(node, time)| (node, time, event.involved)))
    };
    let events = Resource::EVENTS.within(None).with_field("reason", FAILED_KILL_POD);
    let mut ghosts = BTreeMap::new();
    for (node, time, model::Reference { namespace, name, uid, .. }) in
        vantage.list(&events, Encoding::Protobuf, pick).await?
    {
        if ghosts.contains_key(&node) || settled.get(&node).is_some_and(|since| *since >= time) {
            continue;
        }
        let is_gone = match vantage.get::<model::Object>(Resource::PODS, &namespace, &name).await? {
            Lookup::Found(pod) => pod.metadata.uid != uid,
            other => other.is_missing(),
        };
        if is_gone
            && came_up(vantage, &node).await?.is_none_or(|since| since <= time)
            && !is_seen_gone(vantage, &node, &uid).await?
        {
            let ghost =
                format!("{namespace}/{name} (UID {uid}), which has left the API and could not be killed at {time:.0}");
            ghosts.insert(node, ghost);
        }
    }
    Ok(ghosts)
}

async fn is_seen_gone(vantage: Vantage<'_>, node: &str, uid: &str) -> anyhow::Result<bool> {
    let Some((agents, api)) = vantage.agents().await?.zip(vantage.reader.api()) else { return Ok(false) };
    Ok(agents.report(api, node, uid).await.is_ok_and(|report| report.shows_nothing_left()))
}

/// When the node last became Ready. An event from before that may be about an earlier boot.
async fn came_up(vantage: Vantage<'_>, name: &str) -> anyhow::Result<Option<Timestamp>> {
    let Lookup::Found(Typed(node)) = vantage.get::<Typed<Node>>(Resource::NODES, "", name).await? else {
        return Ok(None);
    };
    let mut conditions = node.status.and_then(|status| status.conditions).into_iter().flatten();
    let ready = conditions.find(|condition| condition.type_ == "Ready" && condition.status == "True");
    Ok(ready.and_then(|ready| ready.last_transition_time).map(|time| time.0))
}
