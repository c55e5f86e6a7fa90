//! The pods on a node that are no part of its recovery, and that a reboot would end.

use super::note::PodRef;

/// The default stands for "not read".
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Occupancy {
    pub pods: Vec<Occupant>,
    /// The node's pods and all budgets were read.
    pub is_whole: bool,
    /// What could not be read.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Occupant {
    pub id: PodRef,
    pub state: State,
    /// The name of each of its disruption budgets, and whether that allows no disruption.
    pub budgets: Vec<(String, bool)>,
    /// Its name and what is lost with it, as the operator is shown them.
    pub words: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum State {
    #[default]
    Evictable,
    /// A DaemonSet's pod or a mirror pod, which would only be made again.
    Stays,
    InGracePeriod,
    Overdue,
    Stuck,
}

impl State {
    pub fn is_terminating(self) -> bool {
        matches!(self, Self::InGracePeriod | Self::Overdue | Self::Stuck)
    }
}

impl Occupancy {
    pub fn in_state(&self, state: State) -> impl Iterator<Item = &Occupant> {
        self.pods.iter().filter(move |pod| pod.state == state)
    }
}

impl Occupant {
    /// What the operator must have seen before a reboot under it: the pod, and each budget that this would pass over.
    pub fn facts(&self) -> Vec<String> {
        let uid = &self.id.uid;
        let mut facts = vec![uid.clone()];
        for (budget, is_spent) in self.budgets.iter().filter(|_| !self.state.is_terminating()) {
            facts.push(format!("{uid} {budget}"));
            facts.extend(is_spent.then(|| format!("{uid} {budget} spent")));
        }
        facts
    }
}
