//! Which pods and nodes one recovery covers. It is fixed when a run starts, and can then only shrink.

use std::collections::{BTreeMap, BTreeSet};

use super::note::{Note, PodRef};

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
    /// Names the recovery in the notes and the journal. For a node without pods, it has only the node.
    pub target: PodRef,
    /// By UID. Gone or not.
    members: BTreeMap<String, Member>,
    /// What the notes keep of the operator's selectors.
    pub selection: Option<String>,
    /// One selected pod for each job.
    pub representatives: Vec<PodRef>,
    /// Those that an earlier run selected. Their jobs must be stopped, and only on the word of someone who selects them.
    pub inherited: BTreeSet<PodRef>,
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
        let member = self.members.entry(id.uid.clone()).or_insert(Member { id, role });
        member.role = member.role.min(role);
    }

    /// Takes over the pods that `note` lists. Nothing but the operator's own selection adds to them.
    pub fn resume(&mut self, node: &str, note: &Note) {
        if self.resumed.is_empty() {
            self.target = note.target.clone();
        }
        self.resumed.insert(node.into());
        self.inherited.extend(note.selected_pods().iter().cloned());
        // A note can be edited, so it speaks for its own node only.
        note.pods.iter().for_each(|pod| self.add(PodRef { node: node.into(), ..pod.clone() }, note.role_of(&pod.uid)));
    }

    pub fn leave_out(&mut self, node: &str) {
        self.members.retain(|_, member| member.id.node != node);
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

    pub fn nodes(&self) -> BTreeSet<&str> {
        let of_pods = self.members.values().map(|member| &member.id.node).filter(|name| !name.is_empty());
        of_pods.chain(&self.resumed).chain(self.ghosts.keys()).map(|name| &**name).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty() && self.resumed.is_empty() && self.ghosts.is_empty()
    }
}
