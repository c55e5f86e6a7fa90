//! From a selection to its scope: the recoveries that it resumes, the stuck members of its gangs, and their neighbours.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::ensure;

use super::selection::{Selected, Selection};
use super::{all, get, ghosts, is_forbidden, notes, reference, references, stuck_pods};
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::diagnosis::facts::{Evidence, Lookup};
use crate::diagnosis::route::{Route, route};
use crate::procedure::note::{ANNOTATION, Note, PodRef};
use crate::procedure::resume::{Draft, EarlierRuns, FoundScope, Request};
use crate::procedure::scope::Role;
use crate::report::{Cluster, gang};
use crate::snapshot::Query;

pub(crate) fn find(
    cluster: Cluster,
    selection: &Selection,
    selected: &Selected,
    earlier: &EarlierRuns,
) -> anyhow::Result<FoundScope> {
    let notes = read_notes(cluster, selection, selected)?;
    let by_node_alone = selection.is_by_node_alone();
    let request = Request {
        arguments: selection.arguments.clone(),
        selectors: selection.key(),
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

    let open = selection.nodes.iter().filter(|&node| by_node_alone && !draft.scope.resumed.contains(node));
    let ghosts = ghosts::on(cluster, open.collect(), &earlier.settled)?;
    draft.scope.ghosts = ghosts.need_reboot;
    let drivers = new.into_iter().chain(&members).filter(|pod| may_need_its_node(cluster, pod));
    let new_nodes: BTreeSet<String> =
        drivers.map(|pod| pod.spec.node.clone()).chain(draft.scope.ghosts.keys().cloned()).collect();
    let nodes = BTreeSet::from_iter(new_nodes.iter().chain(draft.resumed_nodes()));
    let stuck = all(nodes.into_iter().map(|node| stuck_pods(cluster, Query::pods_on(node))))?.concat();
    let stuck = stuck.iter().map(|pod| (reference(pod), may_need_its_node(cluster, pod)));
    Ok(FoundScope { possible_ghosts: ghosts.others, ..draft.finish(&new_nodes, stuck, &possible_members)? })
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

/// Judged as if nothing else could be read, which errs towards yes.
fn may_need_its_node(cluster: Cluster, pod: &model::Pod) -> bool {
    cluster.stuck(pod).is_some_and(|pod| route(&pod, &Evidence::default()) != Route::Object)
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
