//! Which pods and nodes one recovery covers. It is fixed when a run starts.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};

use super::observe::{note_on, read_pod};
use crate::api::client::Api;
use crate::api::resource::Resource;
use crate::api::wire::{Encoding, model};
use crate::diagnosis::facts::Pod;
use crate::diagnosis::route::{Route, route};
use crate::diagnosis::workload::iris;
use crate::plugin::explain::{Subject, related_pods, same_gang};
use crate::plugin::outside::usable_attempt;
use crate::plugin::session::Session;
use crate::procedure::note::{ANNOTATION, Note, PodRef};
use crate::survey::impact;

#[derive(Debug)]
pub(super) struct Scope {
    /// The pod for which the recovery was first started.
    pub target: PodRef,
    /// The pod that this run was given. It differs when a recovery is resumed through another of its pods.
    pub named: PodRef,
    pub pods: Vec<PodRef>,
    pub resumed: bool,
}

pub(super) fn reference(pod: &model::Pod) -> PodRef {
    let model::Metadata { namespace, name, uid, .. } = &pod.metadata;
    PodRef {
        namespace: namespace.clone(),
        name: name.clone(),
        uid: uid.clone(),
        node: pod.spec.node.clone(),
        attempt: usable_attempt(iris::task_id(pod)),
    }
}

impl Scope {
    pub async fn find(session: &Session, api: &Api, name: &str, uid: Option<&str>) -> anyhow::Result<Self> {
        let namespace = session.namespace.as_deref().context("recover needs a namespace")?;
        let live = read_pod(api, namespace, name).await?.filter(|pod| uid.is_none_or(|uid| uid == pod.metadata.uid));
        let is_stuck =
            live.as_ref().and_then(|pod| session.extractor.pod(pod)).is_some_and(|pod| session.is_stuck(&pod));
        let notes = notes(session).await;

        let is_named =
            |pod: &&PodRef| (&*pod.namespace, &*pod.name) == (namespace, name) && uid.is_none_or(|uid| uid == pod.uid);
        let noted = notes.iter().flat_map(|note| note.pods.iter().filter(is_named).map(move |pod| (note, pod)));
        let is_live = |pod: &PodRef| live.as_ref().is_some_and(|live| live.metadata.uid == pod.uid);
        let mut scope = match (noted.max_by_key(|(_, pod)| is_live(pod)), &live) {
            (Some((_, old)), Some(live)) if is_stuck && !is_live(old) => bail!(
                "{old} has an unfinished recovery for UID {}, and is now another stuck pod with UID {}; choose one with --uid",
                old.uid,
                live.metadata.uid
            ),
            (Some((note, pod)), _) => {
                let siblings = notes.iter().filter(|other| other.target.uid == note.target.uid);
                let pods = siblings.flat_map(|note| note.pods.clone()).collect();
                Self { target: note.target.clone(), named: pod.clone(), pods, resumed: true }
            }
            (None, Some(live)) => {
                ensure!(
                    is_stuck,
                    "{namespace}/{name} is not stuck: it is not being deleted, or is not past --threshold yet"
                );
                Self { target: reference(live), named: reference(live), pods: vec![reference(live)], resumed: false }
            }
            (None, None) => {
                let pinned = uid.map(|uid| format!(" with UID {uid}")).unwrap_or_default();
                bail!(
                    "there is no pod {namespace}/{name}{pinned}, and no node has a note of an unfinished recovery for it"
                )
            }
        };
        // Once a reboot is under way, a newcomer would need a reboot of its own.
        let under_way = notes.iter().any(|note| note.target.uid == scope.target.uid && note.reboot_requested.is_some());
        if let Some(live) = live.filter(|live| live.metadata.uid == scope.named.uid && !under_way) {
            scope.widen(session, live).await;
        }
        Ok(scope)
    }

    /// Adds the stuck pods that need node-level steps: those on this pod's node and on the nodes of its gang, and so on
    /// for the gang of each one added, since its job is about to be stopped too.
    async fn widen(&mut self, session: &Session, object: model::Pod) {
        let needs_node =
            |subject: &Subject| route(&subject.pod, &subject.evidence) == Route::Node && session.is_stuck(&subject.pod);
        let mut queue =
            Vec::from_iter(Subject::of(session, object).await.filter(needs_node).map(|subject| subject.pod));
        let (mut followed, mut visited) = (Vec::<Pod>::new(), BTreeSet::new());
        while let Some(pod) = queue.pop() {
            if followed.iter().any(|other| other.namespace == pod.namespace && same_gang(other, &pod)) {
                continue;
            }
            let related = if same_gang(&pod, &pod) { related_pods(session, &pod).await } else { Vec::new() };
            let gang = related.iter().filter(|other| same_gang(&pod, &other.pod) && other.verdict.may_be_running);
            let nodes = pod.node.iter().chain(gang.flat_map(|other| &other.pod.node));
            for node in nodes.filter(|&node| visited.insert(node.clone())) {
                for object in impact::pods_on(&session.reader, node, &pod.namespace).await.0 {
                    let id = reference(&object);
                    if let Some(subject) = Subject::of(session, object).await.filter(needs_node) {
                        self.pods.extend(self.pods.iter().all(|known| known.uid != id.uid).then_some(id));
                        queue.push(subject.pod);
                    }
                }
            }
            followed.push(pod);
        }
    }

    pub fn nodes(&self) -> BTreeSet<&str> {
        self.pods.iter().map(|pod| &*pod.node).filter(|name| !name.is_empty()).collect()
    }
}

/// An unreadable note is passed over here. On a node of this recovery, it stops the run when that node is read.
async fn notes(session: &Session) -> Vec<Note> {
    let has_note = |node: &model::Node| node.metadata.annotations.contains_key(ANNOTATION);
    let nodes = session.reader.list(&Resource::NODES.within(None), Encoding::Protobuf, has_note).await;
    nodes.unwrap_or_default().iter().filter_map(|node| note_on(node).ok().flatten()).collect()
}
