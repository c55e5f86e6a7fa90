//! The other pods of a pod's gang, and of its scheduler's job.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::evidence::gather;
use super::impact::has_finished;
use super::reader::Reader;
use crate::api::extract::{self, Extractor};
use crate::api::resource::{Collection, Resource};
use crate::api::wire::{Encoding, Raw, Time, model};
use crate::diagnosis::item::Item;
use crate::diagnosis::workload::{self, task::Task};

#[derive(Debug)]
pub(crate) struct Fellows {
    /// Of the gang or the job, most overdue first.
    pub stuck: Vec<Item>,
    /// The rest of the gang, but for those that have finished. By name.
    pub healthy: Vec<HealthyMember>,
    /// False if some may be missing, which the reader has noted.
    pub complete: bool,
}

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Debug, Serialize)]
pub(crate) struct HealthyMember {
    pub pod: String,
    pub uid: String,
    /// Empty for an unbound pod, which holds no GPU yet.
    pub node: String,
    pub phase: String,
    pub terminating: bool,
    /// Those that it asks for as resources.
    pub gpus: u32,
    /// They are not read, and may hold more.
    pub claims: usize,
}

pub(crate) async fn of(
    reader: &Reader,
    extractor: &Extractor,
    subject: &model::Pod,
    now: Timestamp,
    threshold: Duration,
) -> Fellows {
    let (own, task) = (extract::workload(subject), Task::of(subject));
    let in_gang = |pod: &model::Pod| own.gang.is_some() && own.shares_gang_with(&extract::workload(pod));
    let is_fellow = |pod: &model::Pod| {
        pod.metadata.uid != subject.metadata.uid
            && (in_gang(pod) || task.as_ref().is_some_and(|task| task.shares_job_with(Task::of(pod).as_ref())))
    };
    let (mut pods, mut complete) = (BTreeMap::new(), true);
    for label_selector in extract::with_marks(subject, workload::related_selectors) {
        let collection = Collection { label_selector, ..Resource::PODS.within(Some(&subject.metadata.namespace)) };
        let pick = |object: Raw| {
            let wanted = own.gang.is_some() || object.header()?.terminating;
            Ok(wanted.then(|| object.decode()).transpose()?.filter(is_fellow))
        };
        let (found, problems) = match reader.scan(&collection, Encoding::Protobuf, pick).await {
            Ok(listing) => (listing.items, listing.skipped),
            Err(reason) => (Vec::new(), vec![reason.to_string()]),
        };
        complete &= problems.is_empty();
        problems.into_iter().for_each(|reason| reader.note_unseen(reason));
        pods.extend(found.into_iter().map(|pod| (pod.metadata.name.clone(), pod)));
    }

    let (mut stuck, mut healthy) = (Vec::new(), Vec::new());
    for object in pods.values() {
        match extractor.pod(object).filter(|pod| pod.deadline.is_stuck(now, threshold)) {
            Some(pod) => stuck.push(pod),
            None => healthy.extend((in_gang(object) && !has_finished(object)).then(|| member(extractor, object))),
        }
    }
    let evidence = gather(reader, extractor, &stuck).await;
    let mut stuck: Vec<Item> =
        stuck.into_iter().zip(&evidence).map(|(pod, evidence)| Item::new(pod.into(), evidence, now)).collect();
    stuck.sort_by(Item::most_overdue_first);
    Fellows { stuck, healthy, complete }
}

fn member(extractor: &Extractor, pod: &model::Pod) -> HealthyMember {
    HealthyMember {
        pod: pod.metadata.name.clone(),
        uid: pod.metadata.uid.clone(),
        node: pod.spec.node.clone(),
        phase: pod.status.phase.clone(),
        terminating: pod.metadata.deleted != Time::Absent,
        gpus: extractor.gpus(&pod.spec),
        claims: extractor.claims(pod).len(),
    }
}
