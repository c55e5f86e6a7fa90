//! One read of a cluster, of saved files or of a dump: its objects, and for each list whether it is complete, failed or
//! was not read.
//!
//! A report says what it needs by asking for it. What a cluster's snapshot lacks is noted as wanted, and
//! [`Source::read`] fetches all of that at once and runs the report again.
//!
//! | In a report | Use |
//! |---|---|
//! | To go on without what cannot be read | `get` and `list`, which note it for "Could not see" |
//! | To stop there, as a recovery must | `try_get` and `try_list`. In a loop, make every lookup before the first `?`, or each takes a round. |
//! | To spare a read that an earlier answer may rule out | `once_read` |
//!
//! A wider read answers a narrower query, so nothing that the snapshot holds is asked for again. Over 16 requests that differ
//! only in a name or a value become one list, or over 64 for pods. If that list fails, each is tried alone, since someone who
//! may not list may still get. Of any list, only the objects that were asked for are kept.
//!
//! A Node has two forms: the wire model, and in a snapshot k8s-openapi's type for what only the plugin reads. Its facts come
//! from one function for every program. A recovery adds its own state to them in `LiveNode`.

mod cluster;
pub(crate) mod content;
mod discovery;
pub(crate) mod dump;
pub(crate) mod kinds;
mod objects;
mod query;
mod reads;
pub(crate) mod saved;
mod source;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::api::resource::Resource;
use crate::diagnosis::facts::Lookup;
pub(crate) use objects::Decode;
use objects::Objects;
pub(crate) use query::{Key, Query, SERVICE_LABEL};
pub(crate) use reads::Failure;
use reads::{Answer, Document, Reads};
pub(crate) use source::Source;

#[derive(Default)]
pub(crate) struct Snapshot {
    origin: Origin,
    objects: Objects,
    reads: Reads,
    /// By path.
    documents: BTreeMap<String, Answer>,
    /// When the first request was sent. `None` for what was saved.
    pub begun: Option<Timestamp>,
    /// The local clock minus the API server's.
    pub clock_skew: SignedDuration,
    discovery: OnceCell<discovery::Discovery>,
    /// What the current run of a report has asked for in vain.
    wanted: RefCell<Wanted>,
    unseen: RefCell<BTreeSet<String>>,
}

#[derive(Default)]
enum Origin {
    #[default]
    Cluster,
    /// Of one namespace, or of all.
    Dump(Option<String>),
    Files(saved::Inventory),
}

#[derive(Default)]
struct Wanted {
    queries: Vec<Query>,
    documents: Vec<Document>,
}

impl Wanted {
    fn count(&self) -> usize {
        self.queries.len() + self.documents.len()
    }
}

pub(crate) struct List<T> {
    /// By namespace and name.
    pub items: Vec<T>,
    /// Why some may be missing.
    pub gaps: Vec<String>,
}

impl Snapshot {
    /// `None` only if the object is known not to exist. `namespace` is ignored for a cluster-wide resource.
    pub fn try_get<T: Decode>(
        &self,
        resource: Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Rc<T>>, Failure> {
        let namespace = if resource.namespaced { namespace } else { "" };
        if let Some(object) = self.objects.get(resource.kind, namespace, name) {
            return object.decode().map(Some).map_err(|error| Failure::new(format!("{name}: {error}")));
        }
        let gaps = match &self.origin {
            Origin::Files(files) => return files.absence(self, resource, namespace, name).map(|()| None),
            _ => self.coverage(&Query::all(resource, Some(namespace)).by(Key::Name, name))?,
        };
        gaps.first().map_or(Ok(None), |gap| Err(Failure::new(gap)))
    }

    /// `Unknown`, with a note, if the object cannot be read.
    pub fn get<T: Decode>(&self, resource: Resource, namespace: &str, name: &str) -> Lookup<Rc<T>> {
        self.try_get(resource, namespace, name).map(Lookup::from).unwrap_or_else(|failure| {
            self.note_unseen(format!("{}: {failure}", resource.plural));
            Lookup::Unknown
        })
    }

    pub fn try_list<T: Decode>(&self, query: &Query) -> Result<List<Rc<T>>, Failure> {
        let (objects, undecided) = self.objects.matching(query);
        let is_named = matches!(query.filter.key, Some((Key::Name, _)));
        let uncovered = match &self.origin {
            Origin::Files(files) => files.coverage(self, query)?,
            // In a dump, a name means the objects that it holds.
            Origin::Dump(_) if is_named && !objects.is_empty() => Vec::new(),
            _ => self.coverage(query)?,
        };
        let mut list = List { items: Vec::new(), gaps: undecided };
        for object in objects {
            match object.decode() {
                Ok(item) => list.items.push(item),
                Err(error) => list.gaps.push(object.gap(query.resource.kind, &error)),
            }
        }
        list.gaps.extend(uncovered);
        Ok(list)
    }

    /// `None` if the list cannot be read. That is noted, and so are its gaps.
    pub fn list<T: Decode>(&self, query: &Query) -> Option<List<Rc<T>>> {
        let list = self.try_list(query).map_err(|failure| self.note_unseen(format!("{query}: {failure}"))).ok()?;
        list.gaps.iter().for_each(|gap| self.note_unseen(gap));
        Some(list)
    }

    /// As much of the list as could be read, and whether that is all of it. What is missing is noted.
    pub fn list_part<T: Decode>(&self, query: &Query) -> (Vec<Rc<T>>, bool) {
        self.list(query).map(|list| (list.items, list.gaps.is_empty())).unwrap_or_default()
    }

    /// For a list that only adds detail. A read that failed is noted, and one that was never saved is not.
    pub fn list_details<T: Decode>(&self, query: &Query) -> Vec<Rc<T>> {
        let list = self.try_list(query).inspect_err(|failure| {
            if self.reads.covering(query).next().is_some() {
                self.note_unseen(format!("{query}: {failure}"));
            }
        });
        list.map(|list| list.items).unwrap_or_default()
    }

    /// The gaps of the read that answers `query`.
    fn coverage(&self, query: &Query) -> Result<Vec<String>, Failure> {
        let wider_failure = || self.reads.covering(query).next().filter(|_| self.is_dump());
        if let Some(read) = self.reads.answering(query).or_else(wider_failure) {
            return read.error.clone().map_or_else(|| Ok(read.gaps.clone()), Err);
        }
        let Some(resource) = self.served(query.resource)? else { return Ok(Vec::new()) };
        Err(self.not_read(|wanted| wanted.queries.push(Query { resource, ..query.clone() })))
    }

    /// What an agent answered at this path of the pod proxy. Unless that was saved, also when it was asked.
    pub fn agent_report(&self, path: &str) -> Result<(&Value, Option<Timestamp>), Failure> {
        let answer = self.document(Document::Report(path.into()))?;
        Ok((&answer.document, (!self.is_dump()).then_some(answer.read_at)))
    }

    fn document(&self, document: Document) -> Result<&Answer, Failure> {
        match self.documents.get(document.path()) {
            Some(answer) => answer.error.clone().map_or(Ok(answer), Err),
            None => Err(self.not_read(|wanted| wanted.documents.push(document))),
        }
    }

    fn not_read(&self, ask: impl FnOnce(&mut Wanted)) -> Failure {
        match &self.origin {
            Origin::Cluster => {
                ask(&mut self.wanted.borrow_mut());
                Failure { is_pending: true, ..Failure::new("it has not been read yet") }
            }
            Origin::Dump(namespace) => {
                let scope = namespace.as_ref().map(|name| format!(" in the {name} namespace")).unwrap_or_default();
                Failure::new(format!(
                    "not in the dump, which holds only what was being deleted{scope}, and its surroundings"
                ))
            }
            Origin::Files(_) => Failure::new("none are in the files"),
        }
    }

    /// `None` while something that `look` asks for is pending. It spares the reads that its answer may rule out.
    pub fn once_read<T>(&self, look: impl FnOnce() -> T) -> Option<T> {
        let before = self.wanted.borrow().count();
        let answer = look();
        (self.wanted.borrow().count() == before).then_some(answer)
    }

    /// Whether it is some part of a cluster that someone saved, which cannot tell what was left out.
    pub fn is_excerpt(&self) -> bool {
        matches!(self.origin, Origin::Files(_))
    }

    fn is_dump(&self) -> bool {
        matches!(self.origin, Origin::Dump(_))
    }

    /// The namespaces of which it holds a pod.
    pub fn pod_namespaces(&self) -> BTreeSet<&str> {
        self.objects.namespaces(Resource::PODS.kind)
    }

    pub fn note_unseen(&self, what: impl ToString) {
        self.unseen.borrow_mut().insert(what.to_string());
    }

    /// Also returns what `report` asked for and could not see, and why.
    pub fn with_unseen<T>(&self, report: impl FnOnce() -> T) -> (T, Vec<String>) {
        let earlier = self.unseen.take();
        let answer = report();
        (answer, self.unseen.replace(earlier).into_iter().collect())
    }
}
