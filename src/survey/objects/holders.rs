//! The pods that hold an object, each with its verdict.

use std::collections::BTreeMap;

use super::chain::Tracer;
use crate::api::objects;
use crate::api::wire::Raw;
use crate::diagnosis::facts::Pod;
use crate::diagnosis::item::Item;
use crate::diagnosis::objects::chain::{Finding, Link};
use crate::diagnosis::objects::facts::{PodTies, PodsOf};
use crate::survey::evidence;

const MAX_SHOWN: usize = 50;

pub(super) struct Holders {
    pub links: Vec<Link>,
    /// `None` if none was seen and not all could be read.
    pub count: Option<usize>,
}

impl Tracer<'_> {
    /// Terminating pods come first: those with devices, and then the most overdue.
    pub(super) async fn holders(&self, place: &PodsOf, holds: impl Fn(&PodTies) -> bool) -> Holders {
        let (mut shown, mut count) = (BTreeMap::new(), 0);
        let take = |object: Raw| {
            let ties = objects::ties(object)?;
            if holds(&ties) {
                let pod = if ties.terminating { self.extractor.pod(&object.decode()?) } else { None };
                let rank = pod.as_ref().map(|pod| (!pod.has_devices, pod.deadline.sort_key()));
                shown.insert((rank.is_none(), rank, ties.namespace, ties.name), pod);
                if shown.len() > MAX_SHOWN {
                    shown.pop_last();
                }
                count += 1;
            }
            Ok(())
        };
        let complete = super::each(self.reader, &objects::pods(place), take).await;

        let terminating: Vec<Pod> = shown.values().flatten().cloned().collect();
        let mut evidence = evidence::gather(self.reader, self.extractor, &terminating).await.into_iter();
        let link = |((.., namespace, name), pod): ((_, _, String, String), Option<Pod>)| {
            let stuck = pod.as_ref().is_some_and(|pod| pod.deadline.is_stuck(self.now, self.pod_threshold));
            let verdict = pod.and_then(|pod| Some(Item::new(pod.into(), &evidence.next()?, self.now)));
            Link::from(Finding::Pod { namespace, name, verdict, stuck })
        };
        let rest = Link::more(count, MAX_SHOWN).into_iter().chain((!complete).then(|| Link::unseen_pods("pods")));
        Holders {
            links: shown.into_iter().map(link).chain(rest).collect(),
            count: (complete || count > 0).then_some(count),
        }
    }
}
