//! From a selection to its scope: the recoveries that it resumes, the stuck members of its gangs, and their neighbours.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use jiff::Timestamp;

use super::selection::{Selected, Selection};
use super::{Vantage, ghosts, has_status, notes, on_node, reference};
use crate::api::extract;
use crate::api::resource::{Collection, Resource};
use crate::api::wire::model;
use crate::diagnosis::facts::{Evidence, Lookup};
use crate::diagnosis::route::{Route, route};
use crate::diagnosis::workload::fellows_selector;
use crate::procedure::note::{ANNOTATION, Note, PodRef};
use crate::procedure::scope::{Role, Scope};
use crate::survey::evidence::each;

#[derive(Debug, Default)]
pub(crate) struct FoundScope {
    pub scope: Scope,
    /// Stuck pods on the nodes of a resumed recovery that it does not cover.
    pub newcomers: Vec<PodRef>,
}

/// The pods that a recovery was to cover and has not noted: their nodes and roles, by UID.
type Unfinished = BTreeMap<String, (String, Role)>;

/// What this operator's journal tells of earlier runs.
#[derive(Debug, Default)]
pub(crate) struct Memory {
    pub pods: Vec<PodRef>,
    /// By node, when it was last rebooted or rid of a pod.
    pub settled: BTreeMap<String, Timestamp>,
}

struct ScopeSearch<'a> {
    memory: &'a Memory,
    vantage: Vantage<'a>,
    selection: &'a Selection,
    selected: &'a Selected,
    notes: BTreeMap<String, Note>,
    scope: Scope,
}

pub(crate) async fn find(
    vantage: Vantage<'_>,
    selection: &Selection,
    selected: &Selected,
    memory: &Memory,
) -> anyhow::Result<FoundScope> {
    let notes = read_notes(vantage, selection, selected).await?;
    let mut search = ScopeSearch { memory, vantage, selection, selected, notes, scope: Scope::default() };
    search.scope.selection = selection.key();
    search.scope.target = selected.stuck.first().map(reference).unwrap_or_default();
    let unfinished = search.resume()?;
    let is_new =
        |pod: &&model::Pod| !search.scope.covers(&pod.metadata.uid) && !unfinished.contains_key(&pod.metadata.uid);
    let new = Vec::from_iter(selected.stuck.iter().filter(is_new));
    selected.stuck.iter().for_each(|pod| search.scope.add(reference(pod), Role::Selected));
    let members = search.gangs(&new).await?;
    if !selection.filters_pods() && selection.names.is_empty() {
        let open = selection.nodes.iter().filter(|&node| !search.scope.resumed.contains(node));
        search.scope.ghosts = ghosts::on(vantage, open.collect(), &memory.settled).await?;
    }
    let drivers = new.into_iter().chain(&members).filter(|pod| may_need_its_node(vantage, pod));
    let fresh = drivers.map(|pod| pod.spec.node.clone()).chain(search.scope.ghosts.keys().cloned()).collect();
    let newcomers = search.neighbours(&fresh, &unfinished).await?;
    search.name_it();
    Ok(FoundScope { scope: search.scope, newcomers })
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

impl ScopeSearch<'_> {
    /// Takes over the recoveries that the selection touches.
    fn resume(&mut self) -> anyhow::Result<Unfinished> {
        let gone = self.noted_and_gone()?;
        let by_node = |node: &String| {
            self.selection.names.is_empty()
                && !self.selection.filters_pods()
                && self.selected.nodes.as_ref().is_some_and(|nodes| nodes.contains(node))
        };
        let on_chosen = self.notes.iter().filter(|(node, _)| by_node(node)).flat_map(|(_, note)| note.pods.clone());
        let meant = Vec::from_iter(self.selected.stuck.iter().map(reference).chain(gone.clone()).chain(on_chosen));
        let is_touched = |(node, note): &(&String, &Note)| {
            by_node(node)
                || meant.iter().any(|pod| note.lists(pod))
                || note.selection.is_some() && note.selection == self.scope.selection
        };
        let touched: BTreeMap<_, _> = self.notes.iter().filter(is_touched).collect();
        for (node, note) in &self.notes {
            if touched.contains_key(node) || touched.values().any(|other| note.is_tied_to(other)) {
                self.scope.resume(node, note);
            }
        }
        gone.into_iter().for_each(|pod| self.scope.add(pod, Role::Selected));
        let noted: BTreeSet<&String> = self.notes.values().flat_map(|note| &note.pods).map(|pod| &pod.uid).collect();
        let mut unfinished = Unfinished::new();
        for note in touched.values() {
            for (node, uids) in &note.scope {
                let open = uids.iter().filter(|uid| !noted.contains(uid));
                unfinished.extend(open.map(|uid| (uid.clone(), (node.clone(), note.role_of(uid)))));
            }
        }
        Ok(unfinished)
    }

    /// The selected pods that only a note still knows.
    fn noted_and_gone(&self) -> anyhow::Result<Vec<PodRef>> {
        let (selection, Selected { stuck, not_stuck, nodes }) = (self.selection, self.selected);
        let noted = || self.notes.iter().flat_map(|(node, note)| note.pods.iter().map(move |pod| (node, pod)));
        let mut gone = Vec::new();
        for named @ (namespace, name) in &selection.names {
            let live = |pods: &[model::Pod]| pods.iter().map(reference).find(|pod| selection.means(named, pod));
            let remembered = Vec::from_iter(noted().map(|(_, pod)| pod).filter(|pod| selection.means(named, pod)));
            let shown =
                namespace.as_ref().or(selection.namespace.as_ref()).map_or(name.clone(), |own| format!("{own}/{name}"));
            match (live(stuck), remembered.first()) {
                (Some(live), Some(old)) if remembered.iter().all(|pod| pod.uid != live.uid) => bail!(
                    "{old} has an unfinished recovery for UID {}, and is now another stuck pod with UID {}; choose one with --uid",
                    old.uid,
                    live.uid
                ),
                (Some(_), _) => {}
                (None, Some(&old)) => gone.push(old.clone()),
                (None, None) => {
                    // A recovery can have finished with this pod's node, and not with all.
                    let earlier =
                        self.notes.values().flat_map(|note| &note.selected).chain(self.memory.pods.iter().rev());
                    let is_open =
                        |pod: &&PodRef| selection.names.len() > 1 || self.notes.values().any(|note| note.lists(pod));
                    if let Some(pod) = earlier.filter(|pod| selection.means(named, pod)).find(is_open) {
                        gone.push(pod.clone());
                        continue;
                    }
                    ensure!(
                        live(not_stuck).is_none(),
                        "{shown} is not stuck: it is not being deleted, or is not past --threshold yet"
                    );
                    let pinned = if selection.uids.is_empty() {
                        String::new()
                    } else {
                        format!(" with UID {}", selection.uids.join(" or "))
                    };
                    bail!(
                        "there is no pod {shown}{pinned} that matches, and no node has a note of an unfinished recovery for it"
                    )
                }
            }
        }
        if selection.names.is_empty() && !selection.filters_pods() {
            let on_chosen = noted().filter(|(node, pod)| {
                nodes.as_ref().is_some_and(|nodes| nodes.contains(*node)) && selection.covers_namespace(&pod.namespace)
            });
            gone.extend(on_chosen.map(|(_, pod)| pod.clone()));
        }
        Ok(gone)
    }

    /// Adds the stuck members of these pods' gangs, and returns them.
    async fn gangs(&mut self, pods: &[&model::Pod]) -> anyhow::Result<Vec<model::Pod>> {
        let mut wanted: BTreeMap<(&str, String), BTreeSet<_>> = BTreeMap::new();
        for pod in pods {
            let place = (&*pod.metadata.namespace, extract::with_marks(pod, fellows_selector));
            extract::workload(pod)
                .gang
                .into_iter()
                .for_each(|gang| _ = wanted.entry(place.clone()).or_default().insert(gang));
        }
        let vantage = self.vantage;
        let read = async |((namespace, label_selector), gangs): ((&str, String), BTreeSet<_>)| {
            let fellows = Collection { label_selector, ..Resource::PODS.within(Some(namespace)) };
            vantage
                .stuck_pods(&fellows, |pod| extract::workload(pod).gang.is_some_and(|gang| gangs.contains(&gang)))
                .await
        };
        let lists: Vec<_> = each(wanted, read).await;
        let members = lists.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat();
        members.iter().for_each(|pod| self.scope.add(reference(pod), Role::Gang));
        Ok(members)
    }

    /// Adds the other stuck pods of the `fresh` nodes, and those that are `unfinished`. Returns the rest.
    async fn neighbours(&mut self, fresh: &BTreeSet<String>, unfinished: &Unfinished) -> anyhow::Result<Vec<PodRef>> {
        let nodes: BTreeSet<&String> =
            fresh.iter().chain(unfinished.values().map(|(node, _)| node)).chain(&self.scope.resumed).collect();
        let vantage = self.vantage;
        let read = async |node: &String| vantage.stuck_pods(&on_node(node), |pod| pod.spec.node == *node).await;
        let lists: Vec<_> = each(nodes, read).await;
        let mut newcomers = Vec::new();
        for pod in lists.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat() {
            let id = reference(&pod);
            if let Some((_, role)) = unfinished.get(&id.uid) {
                self.scope.add(id, *role);
            } else if may_need_its_node(vantage, &pod) && fresh.contains(&id.node) {
                self.scope.add(id, Role::Neighbour);
            } else if may_need_its_node(vantage, &pod) && !self.scope.covers(&id.uid) {
                newcomers.push(id);
            }
        }
        Ok(newcomers)
    }

    fn name_it(&mut self) {
        let mut jobs = BTreeSet::new();
        let selected = self.scope.members().into_iter().filter(|member| member.role == Role::Selected);
        let first_of_job = |pod: &&PodRef| jobs.insert(pod.job().map(|job| (pod.namespace.clone(), job.to_owned())));
        self.scope.representatives = selected.map(|member| &member.id).filter(first_of_job).cloned().collect();
        if let Some(node) = self.scope.ghosts.keys().next().filter(|_| self.scope.target == PodRef::default()) {
            self.scope.target = PodRef::of_node(node);
        }
    }
}
