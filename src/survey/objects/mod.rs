//! Reads of objects other than pods: those that are stuck, the chain behind one, and orphans.

pub(crate) mod backends;
mod census;
pub(crate) mod chain;
mod content;
mod holders;
mod interceptors;
mod namespace;
pub(crate) mod orphans;

use std::cell::RefCell;
use std::collections::HashMap;

use futures::StreamExt;
use jiff::Timestamp;
use kube::core::{Selector, SelectorExt};

use super::reader::{Listing, Reader, Unlisted};
use crate::api::resource::{Collection, Resource};
use crate::api::wire::{DecodeError, Encoding, Raw, model};
use crate::api::{discovery, objects};
use crate::diagnosis::objects::facts::{ObjectFacts, PodsOf};
use crate::diagnosis::objects::item::ObjectItem;
use crate::diagnosis::objects::kind::ObjectKind;

const CONCURRENCY: usize = 8;

/// The first of `versions` that the server has, if it has any.
pub(crate) async fn served(reader: &Reader, versions: &[Resource]) -> Option<Resource> {
    let newest = versions.first().copied();
    match reader.api() {
        // If discovery fails, the read that follows says why.
        Some(api) => discovery::first_served(api, versions).await.unwrap_or(newest),
        None => newest,
    }
}

pub(crate) async fn terminating(
    reader: &Reader,
    kind: ObjectKind,
    namespace: Option<&str>,
    selector: &Selector,
) -> Result<Listing<ObjectFacts>, Unlisted> {
    let Some(resource) = served(reader, objects::versions(kind)).await else {
        return Ok(Listing { items: Vec::new(), skipped: Vec::new() });
    };
    let pick = |object: Raw| {
        let wanted =
            object.header()?.terminating && selector.matches(&object.decode::<model::Object>()?.metadata.labels);
        wanted.then(|| objects::facts(kind, object)).transpose()
    };
    let collection = Collection { label_selector: selector.to_string(), ..resource.within(namespace) };
    reader.scan(&reader.narrowed_to_terminating(collection), Encoding::Protobuf, pick).await
}

/// Gives each object its cause, with one list of pods for each namespace or Node. In no order.
pub(crate) async fn judge(reader: &Reader, all: Vec<ObjectFacts>, now: Timestamp) -> Vec<ObjectItem> {
    let mut places: HashMap<Option<PodsOf>, Vec<(ObjectFacts, usize)>> = HashMap::new();
    all.into_iter().for_each(|object| places.entry(object.possible_holders()).or_default().push((object, 0)));
    let count = async |(place, mut objects): (Option<PodsOf>, Vec<(ObjectFacts, usize)>)| {
        let tally = |pod: Raw| {
            let pod = objects::ties(pod)?;
            objects.iter_mut().for_each(|(object, pods)| *pods += usize::from(object.is_held_by(&pod)));
            Ok(())
        };
        let seen = match place {
            Some(place) => each(reader, &objects::pods(&place), tally).await,
            None => true,
        };
        futures::stream::iter(objects)
            .map(move |(object, pods)| ObjectItem::new(object.into(), (seen || pods > 0).then_some(pods), now))
    };
    futures::stream::iter(places).map(count).buffer_unordered(CONCURRENCY).flatten().collect().await
}

/// Passes on a list without keeping it. Returns false, with a note, if any of it could not be read.
async fn each(reader: &Reader, collection: &Collection, take: impl FnMut(Raw) -> Result<(), DecodeError>) -> bool {
    let take = RefCell::new(take);
    let listing = reader.scan(collection, Encoding::Protobuf, |object| take.borrow_mut()(object).map(|()| None::<()>));
    let gaps = listing.await.map_or_else(|reason| vec![reason.to_string()], |listing| listing.skipped);
    gaps.into_iter().map(|reason| reader.note_unseen(reason)).count() == 0
}
