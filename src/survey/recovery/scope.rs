//! From a selection to its scope: the recoveries that it resumes, the stuck members of its gangs, and their neighbours.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;

use super::selection::{Selected, Selection};
use super::{Vantage, ghosts, has_status, notes, on_node, reference};
use crate::api::extract;
use crate::api::resource::{Collection, Resource};
use crate::api::wire::model;
use crate::diagnosis::facts::{Evidence, Lookup};
use crate::diagnosis::route::{Route, route};
use crate::diagnosis::workload::fellows_selector;
use crate::procedure::note::{ANNOTATION, Note, PodRef};
use crate::procedure::resume::{Draft, EarlierRuns, FoundScope, Request};
use crate::survey::evidence::each;

pub(crate) async fn find(
    vantage: Vantage<'_>,
    selection: &Selection,
    selected: &Selected,
    earlier: &EarlierRuns,
) -> anyhow::Result<FoundScope> {
    let notes = read_notes(vantage, selection, selected).await?;
    let by_node_alone = selection.names.is_empty() && !selection.filters_pods();
    let request = Request {
        namespace: selection.namespace.clone(),
        names: selection.names.clone(),
        uids: selection.uids.clone(),
        selectors: selection.key(),
        whole_nodes: selected.nodes.clone().filter(|_| by_node_alone).unwrap_or_default(),
        stuck: selected.stuck.iter().map(reference).collect(),
        not_stuck: selected.not_stuck.iter().map(reference).collect(),
    };
    let mut draft = Draft::new(&request, &notes, earlier, vantage.now())?;

    let new = Vec::from_iter(selected.stuck.iter().filter(|pod| draft.is_new(&pod.metadata.uid)));
    let in_doubt = Vec::from_iter(selected.stuck.iter().filter(|pod| draft.is_in_doubt(&pod.metadata.uid)));
    let members = stuck_in_gangs(vantage, &new).await?;
    let possible_members = stuck_in_gangs(vantage, &in_doubt).await?;
    draft.add_gangs(members.iter().map(reference), possible_members.iter().map(reference).collect());

    if by_node_alone {
        let open = selection.nodes.iter().filter(|&node| !draft.scope.resumed.contains(node));
        draft.scope.ghosts = ghosts::on(vantage, open.collect(), &earlier.settled).await?;
    }
    let drivers = new.into_iter().chain(&members).filter(|pod| may_need_its_node(vantage, pod));
    let new_nodes: BTreeSet<String> =
        drivers.map(|pod| pod.spec.node.clone()).chain(draft.scope.ghosts.keys().cloned()).collect();
    let stuck = stuck_on(vantage, new_nodes.iter().chain(draft.resumed_nodes()).collect()).await?;
    draft.finish(&new_nodes, stuck.iter().map(|pod| (reference(pod), may_need_its_node(vantage, pod))))
}

/// A stuck pod on the node, in any namespace. A node that does not exist is an error.
pub(crate) async fn stuck_elsewhere(vantage: Vantage<'_>, node: &str) -> anyhow::Result<Option<PodRef>> {
    let pods = vantage.stuck_pods(&on_node(node), |pod| pod.spec.node == node).await?;
    ensure!(
        !pods.is_empty() || !vantage.get::<()>(Resource::NODES, "", node).await?.is_missing(),
        "there is no node {node}"
    );
    Ok(pods.first().map(reference))
}

/// Judged as if nothing else could be read, which errs towards yes.
fn may_need_its_node(vantage: Vantage, pod: &model::Pod) -> bool {
    vantage.stuck(pod).is_some_and(|pod| route(&pod, &Evidence::default()) != Route::Object)
}

/// A list of all nodes is spared where the named pods' own nodes show that no recovery is open.
async fn read_notes(
    vantage: Vantage<'_>,
    selection: &Selection,
    selected: &Selected,
) -> anyhow::Result<BTreeMap<String, Note>> {
    let mut may_be_open = selection.names.len() != selected.stuck.len() || !(1..=4).contains(&selection.names.len());
    for pod in selected.stuck.iter().filter(|pod| !may_be_open && !pod.spec.node.is_empty()).collect::<Vec<_>>() {
        match vantage.get::<model::Object>(Resource::NODES, "", &pod.spec.node).await {
            Ok(Lookup::Found(node)) => may_be_open |= node.metadata.annotations.contains_key(ANNOTATION),
            Ok(node) => may_be_open |= node.is_missing(),
            Err(error) if has_status(&error, 403) => {}
            Err(error) => return Err(error),
        }
    }
    let all = match may_be_open {
        true => notes::all(vantage).await,
        false => Ok(BTreeMap::new()),
    };
    match all {
        // An unreadable note stops the run when its node is read, if that node is in the scope.
        Ok(all) => Ok(all.into_iter().filter_map(|(node, note)| Some((node, note.ok()?))).collect()),
        // The finalizer steps work without the right to read nodes.
        Err(error)
            if has_status(&error, 403)
                && !selected.stuck.is_empty()
                && !selected.stuck.iter().any(|pod| may_need_its_node(vantage, pod)) =>
        {
            Ok(BTreeMap::new())
        }
        Err(error) => Err(error),
    }
}

/// The stuck members of these pods' gangs.
async fn stuck_in_gangs(vantage: Vantage<'_>, pods: &[&model::Pod]) -> anyhow::Result<Vec<model::Pod>> {
    let mut wanted: BTreeMap<(&str, String), BTreeSet<_>> = BTreeMap::new();
    for pod in pods {
        let place = (&*pod.metadata.namespace, extract::with_marks(pod, fellows_selector));
        if let Some(gang) = extract::workload(pod).gang {
            wanted.entry(place).or_default().insert(gang);
        }
    }
    let read = async |((namespace, label_selector), gangs): ((&str, String), BTreeSet<_>)| {
        let fellows = Collection { label_selector, ..Resource::PODS.within(Some(namespace)) };
        vantage.stuck_pods(&fellows, |pod| extract::workload(pod).gang.is_some_and(|gang| gangs.contains(&gang))).await
    };
    let lists: Vec<_> = each(wanted, read).await;
    Ok(lists.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat())
}

async fn stuck_on(vantage: Vantage<'_>, nodes: BTreeSet<&String>) -> anyhow::Result<Vec<model::Pod>> {
    let read = async |node: &String| vantage.stuck_pods(&on_node(node), |pod| pod.spec.node == *node).await;
    let lists: Vec<_> = each(nodes, read).await;
    Ok(lists.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat())
}
