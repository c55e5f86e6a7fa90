//! Reads the state that the plan decides on. It runs before every action.

use anyhow::Context;
use serde_json::Value;

use super::health;
use super::scope::Scope;
use crate::api::client::Api;
use crate::api::extract;
use crate::api::resource::Resource;
use crate::api::wire::{Raw, model};
use crate::diagnosis::diagnose;
use crate::diagnosis::facts::{Lookup, Pod, Ready};
use crate::diagnosis::route::route;
use crate::plugin::session::Session;
use crate::procedure::note::{ANNOTATION, Note, PodRef};
use crate::procedure::world::{LiveNode, LivePod, Machine, World};
use crate::survey;

/// The name under which the API server records this program's changes.
pub(super) const FIELD_MANAGER: &str = "kubectl-stuck";

pub(super) async fn read_pod(api: &Api, namespace: &str, name: &str) -> anyhow::Result<Option<model::Pod>> {
    let answer = api
        .get(Resource::PODS, namespace, name)
        .await
        .with_context(|| format!("cannot read pod {namespace}/{name}"))?;
    Ok(if let Lookup::Found(pod) = answer { Some(pod) } else { None })
}

/// `None` once that UID is gone, even if its name is back.
pub(super) async fn read_exactly(api: &Api, id: &PodRef) -> anyhow::Result<Option<model::Pod>> {
    Ok(read_pod(api, &id.namespace, &id.name).await?.filter(|pod| pod.metadata.uid == id.uid))
}

pub(super) fn note_on(node: &model::Node) -> anyhow::Result<Option<Note>> {
    let note = node.metadata.annotations.get(ANNOTATION).map(|text| Note::parse(text)).transpose();
    note.with_context(|| format!("cannot read annotation {ANNOTATION} of node {}", node.metadata.name))
}

pub(super) async fn world(session: &Session, api: &Api, scope: &Scope, operator: &str) -> anyhow::Result<World> {
    let (mut found, mut facts) = (Vec::new(), Vec::<Pod>::new());
    for id in &scope.pods {
        if let Some(object) = read_exactly(api, id).await? {
            facts.push(session.extractor.pod(&object).with_context(|| format!("{id} is no longer being deleted"))?);
            // A note can be edited, so the node is the pod's own word.
            found.push((PodRef { node: object.spec.node, ..id.clone() }, object.metadata.finalizers));
        }
    }
    let evidence = survey::evidence::gather(&session.reader, &session.extractor, &facts).await;
    let pods = found.into_iter().zip(facts.iter().zip(&evidence)).map(|((id, finalizers), (pod, evidence))| LivePod {
        id,
        version: pod.resource_version.clone(),
        route: route(pod, evidence),
        may_be_running: diagnose(pod, evidence).may_be_running,
        node_lock: pod.node_lock_holds(),
        finalizers,
        namespace_missing: evidence.namespace.is_missing(),
        gpus: evidence.gpus(pod),
    });
    let now = format!("{:.0}", session.now());
    let mut world = World {
        target: scope.target.clone(),
        operator: operator.into(),
        now,
        covered: scope.pods.clone(),
        pods: pods.collect(),
        machines: Vec::new(),
    };
    for name in scope.nodes() {
        let node = match api.get::<Value>(Resource::NODES, "", name).await {
            Ok(Lookup::Found(node)) => Lookup::Found(live_node(session, &node, world.pods.is_empty()).await?),
            Ok(_) => Lookup::Missing,
            // The finalizer steps work without the right to read nodes.
            Err(error) if error.code() == Some(403) && !scope.resumed => Lookup::Unknown,
            Err(error) => return Err(error).with_context(|| format!("cannot read node {name}")),
        };
        world.machines.push(Machine { name: name.into(), node });
    }
    Ok(world)
}

async fn live_node(session: &Session, object: &Value, check_health: bool) -> anyhow::Result<LiveNode> {
    let node: model::Node = Raw::Parsed(object).decode()?;
    let (note, facts) = (note_on(&node)?, extract::node(&node));
    let managers = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let cordon_owners = managers.filter(|entry| entry["fieldsV1"]["f:spec"].get("f:unschedulable").is_some());
    Ok(LiveNode {
        ready: facts.ready == Some(Ready::True),
        boot_id: facts.boot_id,
        cordoned: node.spec.cordoned,
        cordon_written_by_us: cordon_owners.map(|entry| &entry["manager"]).eq([FIELD_MANAGER]),
        allocatable_gpus: session.extractor.allocatable_gpus(&node),
        unhealthy: match &note {
            Some(note) if check_health => health::problems(session, &node, note).await,
            _ => vec!["it has not been checked".into()],
        },
        note,
        name: node.metadata.name,
        version: node.metadata.resource_version,
    })
}
