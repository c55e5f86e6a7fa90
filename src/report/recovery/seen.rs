//! What earlier snapshots of a recovery have shown, and a later one may not.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::witness::Witness;
use crate::procedure::observation::Observation;
use crate::procedure::occupancy::Occupancy;
use crate::procedure::world::Supply;
use crate::report::Cluster;

#[derive(Clone, Default)]
pub(crate) struct Seen {
    /// What could not be read of the latest.
    pub unseen: Vec<String>,
    /// By UID.
    pub pods: HashMap<String, SeenPod>,
    /// By node, as are the rest: why the agent gave no report.
    pub unreported: BTreeMap<String, String>,
    /// Those whose agent answered when it was last asked.
    pub(super) answering: BTreeSet<String>,
    /// An entry that is taken out is read again.
    pub occupancy: HashMap<String, Occupancy>,
    pub(super) claimable: HashMap<String, Option<Supply>>,
}

#[derive(Clone, Default)]
pub(crate) struct SeenPod {
    pub(super) is_gone: bool,
    /// `None` until the agent has been asked, or an earlier run's word recalled.
    pub(super) observation: Option<Observation>,
    pub(super) unanswered: Option<String>,
    /// It called for steps on its node, which has no note of it yet: the boot, and whether the agent would see it.
    pub(super) unnoted: Option<(String, bool)>,
    /// When a kubelet last wrote its status.
    pub(super) reported: Option<Timestamp>,
    /// The next three are `None` until they have been read.
    pub(super) repair: Option<Option<String>>,
    pub(super) dependents: Option<Option<String>>,
    pub(super) gpus: Option<u32>,
    /// A resource version at which it had not ended, and that is recent enough for a watch.
    pub unended_at: Option<String>,
    pub departure: Option<Departure>,
}

/// How a pod left the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Departure {
    /// Its kubelet ended it first.
    InOrder,
    /// It had not, or that is too long ago to tell.
    Unconfirmed,
    /// The read that could have told has failed.
    Unread,
}

impl Seen {
    /// Takes an earlier run's word that the pod had a process in this boot, unless there is a later one.
    pub fn recall(&mut self, uid: &str, boot_id: &str) {
        self.pods.entry(uid.into()).or_default().observation.get_or_insert_with(|| Observation::recalled(boot_id));
    }

    /// By UID, for each pod that the agent was asked about: the boot in which its latest word was a process.
    pub fn sightings(&self) -> BTreeMap<&String, Option<&str>> {
        self.pods.iter().filter_map(|(uid, pod)| Some((uid, pod.observation.as_ref()?.sighting()))).collect()
    }

    /// Unless it is `due`, the agent is asked only where it last saw nothing, or has never been asked.
    pub(super) fn ask_agent(&mut self, cluster: Cluster, witness: &Witness, node: &str, uid: &str, due: bool) {
        let pod = self.pods.entry(uid.into()).or_default();
        let due = due || matches!(pod.observation, None | Some(Observation::Nothing { .. }));
        let before = pod.observation.take().unwrap_or_default();
        if !due {
            pod.observation = Some(before.followed_by(None, cluster.now));
            return;
        }
        let testimony = witness.about(cluster.snapshot, node, uid);
        let (report, asked_at) = testimony.report.unzip();
        pod.observation = Some(before.followed_by(report.as_ref(), asked_at.flatten().unwrap_or(cluster.now)));
        pod.unanswered = testimony.unanswered;
        self.unreported.extend(testimony.why_not.map(|why| (node.into(), why)));
        if testimony.is_up {
            self.answering.insert(node.into())
        } else {
            self.answering.remove(node)
        };
    }
}
