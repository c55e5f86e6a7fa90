//! From a selection to its scope: the recoveries that it resumes, the stuck members of its gangs, and their neighbours.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::{Context, ensure};

use super::selection::{Selected, Selection};
use super::witness::Witness;
use super::{all, get, ghosts, is_forbidden, list, notes, reference, references, stuck_pods};
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::diagnosis::facts::{Evidence, Lookup, Pod};
use crate::diagnosis::route::{Route, route};
use crate::procedure::note::{ANNOTATION, Note, PodRef};
use crate::procedure::resume::{Draft, EarlierRuns, FoundScope, Request};
use crate::procedure::scope::Role;
use crate::report::{Cluster, evidence, gang};
use crate::snapshot::Query;

pub(crate) fn find(
    cluster: Cluster,
    selection: &Selection,
    selected: &Selected,
    earlier: &EarlierRuns,
) -> anyhow::Result<FoundScope> {
    let notes = read_notes(cluster, selection, selected);
    all(selected.stuck.iter().map(|pod| ensure_judged(cluster, pod)))?;
    let notes = notes?;
    let by_node_alone = selection.is_by_node_alone();
    let request = Request {
        arguments: selection.arguments.clone(),
        selectors: selection.key(),
        is_whole: selection.whole_recovery,
        whole_nodes: selected.nodes.clone().filter(|_| by_node_alone).unwrap_or_default(),
        stuck: references(&selected.stuck).collect(),
        not_stuck: references(&selected.not_stuck).collect(),
    };
    let mut draft = Draft::new(&request, &notes, earlier, cluster.now)?;

    let new = Vec::from_iter(selected.stuck.iter().filter(|pod| draft.new.contains(&pod.metadata.uid)));
    let in_doubt = Vec::from_iter(selected.stuck.iter().filter(|pod| draft.in_doubt.contains(&pod.metadata.uid)));
    let members = stuck_in_gangs(cluster, &new)?;
    let possible_members = Vec::from_iter(references(&stuck_in_gangs(cluster, &in_doubt)?));
    references(&members).for_each(|pod| draft.scope.add(pod, Role::Gang));
    draft.reach(references(&members));
    if draft.may_shrink() {
        draft.reach(references(&stuck_in_gangs(cluster, &Vec::from_iter(&selected.stuck))?));
    }

    let open = selection.nodes.iter().filter(|&node| by_node_alone && !draft.scope.resumed.contains(node));
    let (open, mut possible_ghosts) = (BTreeSet::from_iter(open), BTreeMap::new());
    let ghosts = if open.is_empty() { Vec::new() } else { ghosts::on(cluster, &open, &Witness::find(cluster))? };
    for ghost in ghosts {
        let by_node =
            if ghost.needs_reboot || ghost.holds_a_quarantine { &mut draft.scope.ghosts } else { &mut possible_ghosts };
        by_node.entry(ghost.node).or_insert(ghost.words);
    }
    let drivers = new.into_iter().chain(&members).filter(|pod| may_need_its_node(cluster, pod));
    let new_nodes: BTreeSet<String> =
        drivers.map(|pod| pod.spec.node.clone()).chain(draft.scope.ghosts.keys().cloned()).collect();
    let nodes = BTreeSet::from_iter(new_nodes.iter().chain(draft.resumed_nodes()));
    let stuck = all(nodes.into_iter().map(|node| stuck_pods(cluster, Query::pods_on(node))))?.concat();
    let stuck = stuck.iter().map(|pod| (reference(pod), may_need_its_node(cluster, pod)));
    Ok(FoundScope { possible_ghosts, ..draft.finish(&new_nodes, stuck, &possible_members)? })
}

/// A stuck pod on the node, in any namespace. A node that does not exist is an error.
pub(crate) fn stuck_elsewhere(cluster: Cluster, node: &str) -> anyhow::Result<Option<PodRef>> {
    let pods = stuck_pods(cluster, Query::pods_on(node))?;
    ensure!(
        !pods.is_empty() || !get::<()>(cluster.snapshot, Resource::NODES, "", node)?.is_missing(),
        "there is no node {node}"
    );
    Ok(pods.first().map(|pod| reference(pod)))
}

/// A pod that reads as ended takes its events to tell whether its node matters. Their failure is the one to name.
fn ensure_judged(cluster: Cluster, object: &model::Pod) -> anyhow::Result<()> {
    let without_failure = Evidence { latest_kill_failure: Lookup::Missing, ..Evidence::default() };
    let has_ended = |pod: &Pod| pod.node.is_some() && route(pod, &without_failure) == Route::Object;
    let Some(pod) = cluster.stuck(object).filter(has_ended) else { return Ok(()) };
    let events = list::<model::Event>(cluster.snapshot, &evidence::kill_failures_of(&pod));
    events
        .map(drop)
        .with_context(|| format!("{} cannot be judged, since its events could not be read", reference(object)))
}

/// Judged as if its Node could not be read, which errs towards yes.
fn may_need_its_node(cluster: Cluster, pod: &model::Pod) -> bool {
    let needs_it = |pod: &Pod, latest_kill_failure| {
        route(pod, &Evidence { latest_kill_failure, ..Evidence::default() }) != Route::Object
    };
    let pod = cluster.stuck(pod).filter(|pod| pod.node.is_some());
    pod.is_some_and(|pod| {
        needs_it(&pod, Lookup::Missing) || needs_it(&pod, evidence::kill_failure_for_route(cluster, &pod))
    })
}

/// A list of all nodes is spared where the named pods' own nodes show that no recovery is open.
fn read_notes(cluster: Cluster, selection: &Selection, selected: &Selected) -> anyhow::Result<BTreeMap<String, Note>> {
    let named = selection.arguments.names.len();
    let mut may_be_open = named != selected.stuck.len() || !(1..=4).contains(&named);
    for pod in selected.stuck.iter().filter(|pod| !may_be_open && !pod.spec.node.is_empty()).collect::<Vec<_>>() {
        match get::<model::Object>(cluster.snapshot, Resource::NODES, "", &pod.spec.node) {
            Ok(Lookup::Found(node)) => may_be_open |= node.metadata.annotations.contains_key(ANNOTATION),
            Ok(node) => may_be_open |= node.is_missing(),
            Err(error) if is_forbidden(&error) => {}
            Err(error) => return Err(error),
        }
    }
    let notes = match may_be_open {
        true => notes::all(cluster.snapshot),
        false => Ok(BTreeMap::new()),
    };
    match notes {
        // An unreadable note stops the run when its node is read, if that node is in the scope.
        Ok(notes) => Ok(notes.into_iter().filter_map(|(node, note)| Some((node, note.ok()?))).collect()),
        // The finalizer steps work without the right to read nodes.
        Err(error)
            if is_forbidden(&error)
                && !selected.stuck.is_empty()
                && !selected.stuck.iter().any(|pod| may_need_its_node(cluster, pod)) =>
        {
            Ok(BTreeMap::new())
        }
        Err(error) => Err(error),
    }
}

/// The stuck members of these pods' gangs.
fn stuck_in_gangs(cluster: Cluster, pods: &[&Rc<model::Pod>]) -> anyhow::Result<Vec<Rc<model::Pod>>> {
    let gangs = BTreeSet::from_iter(pods.iter().filter_map(|pod| gang::gang_of(pod)));
    Ok(all(gangs.into_iter().map(|gang| stuck_pods(cluster, gang)))?.concat())
}
