//! Which pods and nodes one recovery covers. It is fixed when a run starts, and can then only shrink.

use std::collections::{BTreeMap, BTreeSet};

use super::note::{JobKey, Note, PodRef};

/// Why a pod is in the scope, from the strongest reason to the weakest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// The retry policy applies to its job.
    #[default]
    Selected,
    /// A stuck pod of a selected pod's gang.
    Gang,
    /// It shares a node with one of the others. It is cleared under the same proof, and brings in nothing.
    Neighbour,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub id: PodRef,
    pub role: Role,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    /// Ties the notes of the recovery together.
    pub id: String,
    /// Names the recovery in the notes and the journal. For a node without pods, it has only the node.
    pub target: PodRef,
    /// By UID. Gone or not.
    members: BTreeMap<String, Member>,
    /// The UIDs of the members that are bound.
    by_node: BTreeMap<String, BTreeSet<String>>,
    /// How many more pods a resumed recovery began with than its notes list.
    pub unlisted: usize,
    /// What the notes keep of the operator's selectors.
    pub selection: Option<String>,
    /// One selected pod for each job.
    pub representatives: BTreeMap<JobKey, PodRef>,
    /// Those that an earlier run selected. Their jobs must be stopped, and only on the word of someone who selects them.
    pub inherited: BTreeMap<JobKey, PodRef>,
    /// The nodes whose notes this run continues.
    pub resumed: BTreeSet<String>,
    /// The nodes that need a reboot for a pod that has left the API, each with the evidence.
    pub ghosts: BTreeMap<String, String>,
}

impl Note {
    pub fn role_of(&self, uid: &str) -> Role {
        if self.neighbours.contains(uid) { Role::Neighbour } else { Role::Gang }
    }
}

impl Scope {
    pub fn add(&mut self, id: PodRef, role: Role) {
        if !id.node.is_empty() && !self.covers(&id.uid) {
            self.by_node.entry(id.node.clone()).or_default().insert(id.uid.clone());
        }
        let member = self.members.entry(id.uid.clone()).or_insert(Member { id, role });
        member.role = member.role.min(role);
    }

    /// Takes over the pods that `note` lists. Nothing but the operator's own selection adds to them.
    pub fn resume(&mut self, node: &str, note: &Note) {
        if self.resumed.is_empty() {
            (self.id, self.target) = (note.id.clone(), note.target.clone());
        }
        self.resumed.insert(node.into());
        let selected = if note.selected.is_empty() { std::slice::from_ref(&note.target) } else { &note.selected };
        for pod in selected {
            self.inherited.entry(pod.job_key()).or_insert_with(|| pod.clone());
        }
        // A note can be edited, so it speaks for its own node only.
        note.pods.iter().for_each(|pod| self.add(PodRef { node: node.into(), ..pod.clone() }, note.role_of(&pod.uid)));
    }

    /// Takes the first selected pod of each job.
    pub(super) fn choose_representatives(&mut self) {
        let selected = self.members().into_iter().filter(|member| member.role == Role::Selected);
        // Of two with the same key, the map keeps the later.
        self.representatives = selected.rev().map(|Member { id, .. }| (id.job_key(), id.clone())).collect();
    }

    /// A pod by which this run or an earlier one selected the job of `pod`.
    pub(super) fn representative_of(&self, pod: &PodRef) -> Option<&PodRef> {
        let job = pod.job_key();
        self.representatives.get(&job).or(self.inherited.get(&job))
    }

    pub fn leave_out(&mut self, node: &str) {
        for uid in self.by_node.remove(node).unwrap_or_default() {
            self.members.remove(&uid);
        }
        self.resumed.remove(node);
        self.ghosts.remove(node);
    }

    pub fn covers(&self, uid: &str) -> bool {
        self.members.contains_key(uid)
    }

    /// By node, and then by name.
    pub fn members(&self) -> Vec<&Member> {
        let mut members = Vec::from_iter(self.members.values());
        members.sort_by_key(|Member { id, .. }| (&id.node, &id.namespace, &id.name));
        members
    }

    /// The bound members: those of `node`, then those of the nodes after it by name, then those of the nodes before it.
    pub(super) fn members_from(&self, node: &str) -> impl Iterator<Item = &Member> + use<'_> {
        let nodes = self.by_node.range(node.to_owned()..).chain(self.by_node.range(..node.to_owned()));
        nodes.flat_map(|(_, uids)| uids).map(|uid| &self.members[uid])
    }

    pub fn members_on(&self, node: &str) -> impl Iterator<Item = &PodRef> + use<'_> {
        self.by_node.get(node).into_iter().flatten().map(|uid| &self.members[uid].id)
    }

    pub(super) fn bound_members(&self) -> usize {
        self.by_node.values().map(BTreeSet::len).sum()
    }

    pub fn nodes(&self) -> BTreeSet<&str> {
        self.by_node.keys().chain(&self.resumed).chain(self.ghosts.keys()).map(|name| &**name).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty() && self.resumed.is_empty() && self.ghosts.is_empty()
    }
}
