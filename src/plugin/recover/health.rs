//! The checks before a node is uncordoned. What cannot be read fails them.

use std::collections::BTreeSet;

use super::scope::reference;
use crate::api::extract::{self, OUT_OF_SERVICE_TAINT};
use crate::api::resource::Resource;
use crate::api::wire::{Encoding, model};
use crate::diagnosis::diagnose;
use crate::diagnosis::facts::{Evidence, Lookup, NodeState};
use crate::plugin::session::Session;
use crate::procedure::note::Note;
use crate::survey::impact::{has_finished, pods_on};

pub(super) async fn problems(session: &Session, node: &model::Node, note: &Note) -> Vec<String> {
    let (facts, gpus) = (extract::node(node), session.extractor.allocatable_gpus(node));
    let of_node = [
        (facts.state() != NodeState::Ready).then(|| "it is not Ready".into()),
        facts.out_of_service_taint.then(|| format!("the taint {OUT_OF_SERVICE_TAINT} must come off")),
        (gpus < note.allocatable_gpus).then(|| format!("{gpus} of {} GPUs are allocatable", note.allocatable_gpus)),
    ];
    let mut problems: Vec<String> = of_node.into_iter().flatten().collect();
    // Listing pods is costly, and a node can take many minutes to come back.
    if !problems.is_empty() {
        return problems;
    }

    let (pods, complete) = pods_on(&session.reader, &node.metadata.name, &note.target.namespace).await;
    problems.extend((!complete).then(|| "its pods cannot all be listed".into()));
    let evidence = Evidence { node: Lookup::Found(facts.into()), ..Evidence::default() };
    for pod in &pods {
        let is_daemon = pod.metadata.owners.iter().any(|owner| owner.kind == "DaemonSet");
        let is_ready =
            pod.status.conditions.iter().any(|condition| condition.kind == "Ready" && condition.status == "True");
        let wedged = session
            .extractor
            .pod(pod)
            .is_some_and(|pod| session.is_stuck(&pod) && diagnose(&pod, &evidence).may_be_running);
        problems.extend((is_daemon && !is_ready).then(|| format!("DaemonSet pod {} is not ready", reference(pod))));
        problems.extend(wedged.then(|| format!("{} is stuck and may be running", reference(pod))));
    }

    let namespaces: BTreeSet<&str> =
        note.pods.iter().filter(|pod| pod.attempt.is_some()).map(|pod| &*pod.namespace).collect();
    for namespace in namespaces {
        let repeats_attempt = |pod: &model::Pod| {
            let attempt = reference(pod).attempt;
            !has_finished(pod) && attempt.is_some() && note.pods.iter().any(|old| old.attempt == attempt)
        };
        match session.reader.list(&Resource::PODS.within(Some(namespace)), Encoding::Protobuf, repeats_attempt).await {
            Some(twins) => {
                problems.extend(twins.iter().map(|pod| format!("{} runs the same Iris attempt", reference(pod))))
            }
            None => problems.push(format!("the pods in {namespace} cannot be listed")),
        }
    }
    problems
}
