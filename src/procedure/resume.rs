//! From what the operator selected, and the notes on the Nodes, to the scope of a run.
//!
//! The caller does the reading, and adds the gangs between [`Draft::new`] and [`Draft::finish`].

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{bail, ensure};
use jiff::Timestamp;

use super::arguments::Arguments;
use super::note::{self, Note, PodRef};
use super::scope::{Role, Scope};

/// By node.
pub(crate) type Notes = BTreeMap<String, Note>;

/// What the operator's arguments selected.
#[derive(Debug, Default)]
pub(crate) struct Request {
    pub arguments: Arguments,
    /// The same text for the same selection. `None` if one pod was named.
    pub selectors: Option<String>,
    /// It covers every node of the recoveries that it touches.
    pub is_whole: bool,
    /// The nodes that were selected, if no pod was named and nothing was asked of the pods' labels or causes.
    pub whole_nodes: BTreeSet<String>,
    pub stuck: Vec<PodRef>,
    /// Pods that were named, and are not stuck.
    pub not_stuck: Vec<PodRef>,
}

/// What this operator's journal tells of earlier runs.
#[derive(Debug, Default)]
pub(crate) struct EarlierRuns {
    /// From the oldest run to the latest.
    pub pods: Vec<PodRef>,
    /// By a pod's UID, the UID of its recovery's target.
    pub targets: HashMap<String, String>,
}

#[derive(Debug, Default)]
pub(crate) struct FoundScope {
    pub scope: Scope,
    /// Stuck pods on the nodes of a resumed recovery that it does not cover.
    pub newcomers: Vec<PodRef>,
    /// The nodes of a resumed recovery that the selection does not reach.
    pub set_aside: Vec<String>,
    /// By selected node, a ghost whose evidence does not call for a reboot.
    pub possible_ghosts: BTreeMap<String, String>,
}

/// What to tell of one of [`FoundScope::possible_ghosts`].
pub(crate) fn about_possible_ghost(node: &str, ghost: &str) -> String {
    let way_on = "If a process outlived its pod there, pass --escalate.";
    format!("On {node}: {ghost}. That alone does not call for a reboot. {way_on}")
}

/// A scope that still lacks its gangs and neighbours.
#[derive(Default)]
pub(crate) struct Draft {
    pub scope: Scope,
    /// The pods that a resumed recovery was to cover and has not noted: their nodes and roles, by UID.
    unnoted: BTreeMap<String, (String, Role)>,
    /// The UIDs of the selected pods that are part of no resumed recovery. Only they bring in gangs and neighbours.
    pub new: HashSet<String>,
    /// The UIDs of the resumed pods whose gangs may have members that no note lists, and must be read all the same.
    pub in_doubt: HashSet<String>,
    /// The nodes that the selection reaches without its gangs.
    reached: BTreeSet<String>,
}

impl Draft {
    /// Takes the selected pods, and the recoveries that the request touches.
    ///
    /// Fails if a name stands for no stuck pod and none of an unfinished recovery, or for one of each.
    pub fn new(request: &Request, notes: &Notes, earlier: &EarlierRuns, now: Timestamp) -> anyhow::Result<Self> {
        let gone = request.gone(notes, earlier)?;
        let resumed = resumed(request, notes, earlier, &gone);

        let mut draft = Self::default();
        draft.scope.selection = request.selectors.as_deref().map(note::shortened);
        draft.scope.target = request.stuck.first().cloned().unwrap_or_default();
        draft.scope.id = format!("{now}/{}", draft.scope.target.uid);
        resumed.iter().for_each(|(node, note)| draft.scope.resume(node, note));
        let whole = Vec::from_iter(resumed.iter().filter(|(_, note)| request.takes_whole(note, &gone, notes)));
        let of_whole = whole.iter().flat_map(|(node, note)| note.others.keys().chain([**node]));
        let selected = request.stuck.iter().chain(&gone).map(|pod| &pod.node);
        draft.reached = of_whole.chain(selected).chain(&request.whole_nodes).cloned().collect();
        gone.into_iter().for_each(|pod| draft.scope.add(pod, Role::Selected));

        let noted: HashSet<&String> = notes.values().flat_map(|note| &note.pods).map(|pod| &pod.uid).collect();
        for note in resumed.values() {
            for (node, uid) in note.other_pods().filter(|(_, uid)| !noted.contains(uid)) {
                draft.unnoted.insert(uid.clone(), (node.clone(), note.role_of(uid)));
            }
        }
        draft.scope.unlisted = note::unlisted(whole.iter().map(|(_, note)| **note));

        for pod in &request.stuck {
            if !draft.scope.covers(&pod.uid) && !draft.unnoted.contains_key(&pod.uid) {
                draft.new.insert(pod.uid.clone());
            } else if draft.scope.unlisted > 0 && notes.get(&pod.node).is_none_or(Note::is_at_cordon) {
                draft.in_doubt.insert(pod.uid.clone());
            }
            draft.scope.add(pod.clone(), Role::Selected);
        }
        Ok(draft)
    }

    /// The nodes of the recoveries that are resumed, with or without a note.
    pub fn resumed_nodes(&self) -> impl Iterator<Item = &String> {
        self.unnoted.values().map(|(node, _)| node).chain(&self.scope.resumed)
    }

    /// Whether it takes the selected pods' gangs to tell how much of a resumed recovery the selection reaches.
    pub fn may_shrink(&self) -> bool {
        self.resumed_nodes().any(|node| !self.reached.contains(node))
    }

    /// Adds the nodes of these pods of the selected gangs to those that the selection reaches.
    pub fn reach(&mut self, members: impl IntoIterator<Item = PodRef>) {
        self.reached.extend(members.into_iter().map(|pod| pod.node));
    }

    /// `new_nodes` are those that a new pod or a ghost may need. `stuck` are the stuck pods on them and on the
    /// resumed nodes, each with whether it may need its node. `possible_members` are the stuck members of the gangs
    /// that are in doubt.
    ///
    /// Fails if it cannot be told whether a member of a gang belongs to the recovery.
    pub fn finish(
        self,
        new_nodes: &BTreeSet<String>,
        stuck: impl IntoIterator<Item = (PodRef, bool)>,
        possible_members: &[PodRef],
    ) -> anyhow::Result<FoundScope> {
        let Self { mut scope, unnoted, reached, .. } = self;
        let mut newcomers = Vec::new();
        for (pod, may_need_its_node) in stuck {
            if let Some((_, role)) = unnoted.get(&pod.uid) {
                scope.add(pod, *role);
            } else if may_need_its_node && new_nodes.contains(&pod.node) {
                scope.add(pod, Role::Neighbour);
            } else if may_need_its_node && !scope.covers(&pod.uid) {
                newcomers.push(pod);
            }
        }
        // Taking it in could reboot a node that was left out. Going on could stop a job before its nodes are cordoned.
        if let Some(pod) = possible_members.iter().find(|pod| !pod.node.is_empty() && !scope.covers(&pod.uid)) {
            bail!(
                "this recovery was interrupted before each of its nodes had a note, so it is not known whether {pod} \
                 of the same gang belongs to it; select that pod too, which brings in the whole gang, and pass \
                 --leave-out for any node that must stay out"
            );
        }
        let is_reached = |node: &str| reached.contains(node) || new_nodes.contains(node);
        let set_aside = Vec::from_iter(scope.nodes().into_iter().filter(|node| !is_reached(node)).map(String::from));
        set_aside.iter().for_each(|node| scope.leave_out(node));
        newcomers.retain(|pod| is_reached(&pod.node));
        scope.choose_representatives();
        if let Some(node) = scope.ghosts.keys().next().filter(|_| scope.target == PodRef::default()) {
            scope.target = PodRef::of_node(node);
        }
        Ok(FoundScope { scope, newcomers, set_aside, ..FoundScope::default() })
    }
}

/// The notes that the request touches, and the others of their recoveries.
fn resumed<'a>(
    request: &Request,
    notes: &'a Notes,
    earlier: &EarlierRuns,
    gone: &[PodRef],
) -> BTreeMap<&'a String, &'a Note> {
    let on_whole_nodes = request.on_whole_nodes(notes);
    let meant: HashSet<&String> = request.stuck.iter().chain(gone).chain(on_whole_nodes).map(|pod| &pod.uid).collect();
    let targets: HashSet<&String> = gone.iter().map(|pod| earlier.target_of(pod)).collect();
    let selectors = request.selectors.as_deref().map(note::shortened);

    let is_touched = |(node, note): &(&String, &Note)| {
        request.whole_nodes.contains(*node)
            || note.listed().any(|uid| meant.contains(uid))
            || note.is_partial() && targets.contains(&note.target.uid)
            || selectors.is_some() && note.selection.as_deref().map(note::shortened) == selectors
    };
    let touched: BTreeMap<_, _> = notes.iter().filter(is_touched).collect();
    let ids: HashSet<&String> = touched.values().map(|note| &note.id).collect();
    let is_resumed = |(node, note): &(&String, &Note)| {
        touched.contains_key(node) || ids.contains(&note.id) || touched.values().any(|other| note.is_tied_to(other))
    };
    notes.iter().filter(is_resumed).collect()
}

impl EarlierRuns {
    /// A pod that the journal does not know may be a target itself.
    fn target_of<'a>(&'a self, pod: &'a PodRef) -> &'a String {
        self.targets.get(&pod.uid).unwrap_or(&pod.uid)
    }

    /// Whether the recovery of a pod that is gone still goes on.
    fn is_unfinished(&self, pod: &PodRef, notes: &Notes) -> bool {
        notes.values().any(|note| note.lists(pod) || note.is_partial() && note.target.uid == *self.target_of(pod))
    }
}

fn by_name<'a>(pods: impl IntoIterator<Item = &'a PodRef>) -> HashMap<&'a str, Vec<&'a PodRef>> {
    let mut index: HashMap<&str, Vec<&PodRef>> = HashMap::new();
    pods.into_iter().for_each(|pod| index.entry(&pod.name).or_default().push(pod));
    index
}

impl Request {
    /// A recovery that began with one pod's name is that pod's gang, so any of it but a neighbour selects the rest.
    fn takes_whole(&self, note: &Note, gone: &[PodRef], notes: &Notes) -> bool {
        let is_a_neighbour = |pod: &PodRef| notes.values().any(|note| note.neighbours.contains(&pod.uid));
        self.is_whole
            || match note.selection.as_deref().map(note::shortened) {
                None => !self.stuck.iter().chain(gone).all(is_a_neighbour),
                began => began == self.selectors.as_deref().map(note::shortened),
            }
    }

    fn on_whole_nodes<'a>(&'a self, notes: &'a Notes) -> impl Iterator<Item = &'a PodRef> {
        self.whole_nodes.iter().filter_map(|node| notes.get(node)).flat_map(|note| &note.pods)
    }

    /// The selected pods that have left the API.
    fn gone(&self, notes: &Notes, earlier: &EarlierRuns) -> anyhow::Result<Vec<PodRef>> {
        let arguments = &self.arguments;
        let stuck = by_name(&self.stuck);
        let noted = by_name(notes.values().flat_map(|note| &note.pods));
        // A recovery can have finished with a pod's node, and not with all.
        let selected = notes.values().flat_map(|note| note.selected.iter().chain([&note.target]));
        let finished = by_name(selected.chain(earlier.pods.iter().rev()));
        let not_stuck = by_name(&self.not_stuck);
        // Beside other names, a pod whose recovery has finished is no mistake.
        let is_meant = |pod: &PodRef| arguments.names.len() > 1 || earlier.is_unfinished(pod, notes);

        let mut gone = Vec::new();
        for named @ (_, name) in &arguments.names {
            let namespace = arguments.namespace_of(named);
            let [stuck, noted, finished, not_stuck] = [&stuck, &noted, &finished, &not_stuck].map(|index| {
                let with_name = index.get(&**name).into_iter().flatten().copied();
                Vec::from_iter(with_name.filter(|pod| arguments.means(named, pod)))
            });
            if let Some(live) = stuck.first() {
                if let Some(old) = noted.first().filter(|_| noted.iter().all(|pod| pod.uid != live.uid)) {
                    bail!(
                        "{old} has an unfinished recovery for UID {}, and is now another stuck pod with UID {}; \
                         choose one with --uid",
                        old.uid,
                        live.uid
                    );
                }
            } else if let Some(pod) = noted.first().or_else(|| finished.iter().find(|pod| is_meant(pod))) {
                gone.push(*pod);
            } else {
                let shown = namespace.map_or(name.clone(), |namespace| format!("{namespace}/{name}"));
                ensure!(
                    not_stuck.is_empty(),
                    "{shown} is not stuck: it is not being deleted, or is not past --threshold yet"
                );
                let pinned = match &arguments.uids[..] {
                    [] => String::new(),
                    uids => format!(" with UID {}", uids.join(" or ")),
                };
                bail!(
                    "there is no pod {shown}{pinned} that matches, and no node has a note of an unfinished recovery \
                     for it"
                );
            }
        }
        let in_namespace = |pod: &&PodRef| arguments.namespace.as_ref().is_none_or(|own| *own == pod.namespace);
        gone.extend(self.on_whole_nodes(notes).filter(in_namespace));
        Ok(gone.into_iter().cloned().collect())
    }
}
