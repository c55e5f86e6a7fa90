//! One-off reads, from a cluster or from files, that keep a list of what could not be seen.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::io::IsTerminal;

use super::agent::Agents;
use super::dump::{Completeness, Dump};
use super::recording::TERMINATING;
use crate::api::client::Api;
use crate::api::list::list_current;
use crate::api::resource::{Collection, Resource};
use crate::api::wire::{DecodeError, Encoding, Field, Raw};
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::node_report::NoReport;

const PAGE_SIZE: u32 = 2000;

pub(crate) enum Origin {
    Cluster(Api),
    Files(Box<Dump>),
}

pub(crate) struct Reader {
    pub origin: Origin,
    unseen: RefCell<BTreeSet<String>>,
    agents: OnceCell<Result<Agents, NoReport>>,
}

/// What a list gave, and why each object that did not decode was left out.
pub(crate) struct Listing<T> {
    pub items: Vec<T>,
    pub skipped: Vec<String>,
}

/// Why a list could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(crate) struct Unlisted {
    reason: String,
    /// The HTTP status, if a server answered.
    pub code: Option<u16>,
}

impl Reader {
    pub fn new(origin: Origin) -> Self {
        Self { origin, unseen: RefCell::default(), agents: OnceCell::new() }
    }

    pub fn api(&self) -> Option<&Api> {
        if let Origin::Cluster(api) = &self.origin { Some(api) } else { None }
    }

    /// `None` for files. They are looked for once, unless that look gets no answer.
    pub async fn agents(&self, namespace: Option<&str>) -> Option<Result<Agents, NoReport>> {
        if let Some(known) = self.agents.get() {
            return Some(known.clone());
        }
        Some(match Agents::find(self.api()?, namespace).await {
            silent @ Err(NoReport::Silent(_)) => silent,
            answer => self.agents.get_or_init(|| answer).clone(),
        })
    }

    /// For a caller that keeps only what is being deleted. Only a recording can leave out the rest.
    pub fn narrowed_to_terminating(&self, collection: Collection) -> Collection {
        let can_narrow = collection.field_selector.is_empty() && self.api().is_some_and(Api::is_recorded);
        if can_narrow { Collection { field_selector: TERMINATING.into(), ..collection } } else { collection }
    }

    pub fn note_unseen(&self, what: impl ToString) {
        self.unseen.borrow_mut().insert(what.to_string());
    }

    /// What could not be read since the last call, and why.
    pub fn take_unseen(&self) -> Vec<String> {
        // The reads run side by side, so the order in which they failed means nothing.
        self.unseen.take().into_iter().collect()
    }

    /// Keeps what `pick` returns for each object. Selectors narrow only what a cluster sends, so `pick` must apply them too.
    pub async fn scan<T>(
        &self,
        collection: &Collection,
        encoding: Encoding,
        pick: impl Fn(Raw) -> Result<Option<T>, DecodeError>,
    ) -> Result<Listing<T>, Unlisted> {
        let mut listing = Listing { items: Vec::new(), skipped: Vec::new() };
        let mut take = |object: Raw, place: &dyn Fn() -> String| match pick(object) {
            Ok(item) => listing.items.extend(item),
            Err(error) => listing.skipped.push(format!("{}: {error}", place())),
        };
        match &self.origin {
            Origin::Files(dump) => {
                let (resource, namespace) = (collection.resource, collection.namespace.as_deref());
                let mut gaps = dump.gaps(resource, namespace);
                if !dump.can_list(resource, namespace) {
                    let reason = format!("{collection}: {}", gaps.next().unwrap_or("none are in the files".into()));
                    return Err(Unlisted { reason, code: None });
                }
                dump.objects(resource, namespace).for_each(|(object, place)| take(object, &place));
                listing.skipped.extend(gaps);
            }
            Origin::Cluster(api) => {
                let mut progress = Ticker { what: collection.resource.plural, count: 0 };
                let each = |object: Raw| {
                    progress.advance();
                    take(object, &|| {
                        format!("{} {}", collection.resource.kind, object.header().unwrap_or_default().name)
                    });
                };
                let listed = list_current(api, collection, PAGE_SIZE, encoding, each).await;
                listed.map_err(|error| Unlisted { reason: format!("{collection}: {error}"), code: error.code() })?;
            }
        }
        Ok(listing)
    }

    /// `None`, with a note, if the list cannot be read.
    pub async fn list<T: Field>(
        &self,
        collection: &Collection,
        encoding: Encoding,
        keep: impl Fn(&T) -> bool,
    ) -> Option<Vec<T>> {
        let listing = self.scan(collection, encoding, |object| Ok(Some(object.decode()?).filter(&keep))).await;
        let listing = listing.map_err(|reason| self.note_unseen(reason)).ok()?;
        listing.skipped.into_iter().for_each(|reason| self.note_unseen(reason));
        Some(listing.items)
    }

    /// `Unknown`, with a note, if the object cannot be read.
    pub async fn get<T: Field>(&self, resource: Resource, namespace: &str, name: &str) -> Lookup<T> {
        let answer = match &self.origin {
            Origin::Cluster(api) => api.get(resource, namespace, name).await.map_err(|error| error.to_string()),
            Origin::Files(dump) => match dump.object(resource, namespace, name) {
                Some(object) => object.decode().map(Lookup::Found).map_err(|error| format!("{name}: {error}")),
                None => match dump.coverage(resource, namespace) {
                    Some(Completeness::Whole | Completeness::Collected) => Ok(Lookup::Missing),
                    Some(Completeness::Presumed) => {
                        let plural = resource.plural;
                        self.note_unseen(format!("{plural}: {name} is not in the saved list, and is taken to be gone"));
                        Ok(Lookup::Missing)
                    }
                    None if dump.can_list(resource, None) => Err(format!("{name} is not in the files")),
                    None => Err(dump.gaps(resource, Some(namespace)).next().unwrap_or("none are in the files".into())),
                },
            },
        };
        answer.unwrap_or_else(|reason| {
            self.note_unseen(format!("{}: {reason}", resource.plural));
            Lookup::Unknown
        })
    }
}

/// A count on the terminal, for a list of more than one page.
struct Ticker {
    what: &'static str,
    count: u32,
}

impl Ticker {
    fn advance(&mut self) {
        self.count += 1;
        if self.count.is_multiple_of(PAGE_SIZE) && std::io::stderr().is_terminal() {
            eprint!("\rRead {} {}...", self.count, self.what);
        }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        if self.count >= PAGE_SIZE && std::io::stderr().is_terminal() {
            eprint!("\r\x1b[K");
        }
    }
}
