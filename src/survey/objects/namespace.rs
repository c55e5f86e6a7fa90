//! What holds a namespace.

use std::cell::RefCell;

use super::census::{self, Counted};
use super::chain::{Tracer, shortened};
use super::content::{Content, MAX_EXAMPLES};
use super::interceptors::Interceptors;
use super::{backends, served};
use crate::api::discovery::Served;
use crate::api::objects;
use crate::api::wire::objects::Namespace;
use crate::api::wire::{Raw, model};
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::objects::chain::{Finding, Link, Remnant};
use crate::diagnosis::objects::facts::ObjectFacts;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::survey::admission::Hook;

/// Its true conditions have links of their own.
pub(super) fn describe(Namespace { spec, status, .. }: &Namespace) -> String {
    let conditions = match &status.conditions[..] {
        [] => Some("the namespace controller has set no condition".into()),
        all if all.iter().any(|condition| condition.status == "True") => None,
        _ => Some("every condition reads False, as they also do while a pod remains".into()),
    };
    let finalizers =
        (!spec.finalizers.is_empty()).then(|| format!("its spec waits for {}", spec.finalizers.join(", ")));
    shortened(&conditions.into_iter().chain(finalizers).collect::<Vec<_>>().join("; "))
}

impl Tracer<'_> {
    /// Also fills in `facts.reports`, if the namespace controller has not.
    pub(super) async fn namespace(
        &self,
        namespace: &Namespace,
        facts: &mut ObjectFacts,
        mut pods: Vec<Link>,
        hooks: &[Hook],
    ) -> Vec<Link> {
        let (reader, Namespace { metadata, status, .. }) = (self.reader, namespace);
        let mut met = Interceptors::new(hooks, Some(&metadata.labels));
        met.note("UPDATE", "", "namespaces/status", metadata);
        met.note("UPDATE", "", "namespaces/finalize", metadata);
        if !metadata.finalizers.is_empty() {
            met.note("UPDATE", "", "namespaces", metadata);
        }
        let met = RefCell::new(met);
        let count = |content: &mut Content, served: &Served, object: model::Metadata| {
            content.add(served, &object);
            met.borrow_mut().note("DELETE", &served.group, &served.plural, &object);
            if !object.finalizers.is_empty() {
                met.borrow_mut().note("UPDATE", &served.group, &served.plural, &object);
            }
        };
        let census = census::take(reader, Some(&metadata.name), count).await;
        let unavailable = backends::api_services(reader, &census.silent_groups).await;
        if status.conditions.is_empty() {
            facts.reports.discovery_failed = !unavailable.is_empty();
            facts.reports.content_remaining = census.resources.iter().any(|counted| counted.tally.count > 0);
        }

        let faults = || status.conditions.iter().filter(|condition| condition.status == "True");
        let conditions =
            faults().map(|fault| Finding::Condition { name: fault.kind.clone(), message: shortened(&fault.message) });
        let complaints: String = faults().map(|fault| &*fault.message).collect();
        // kubectl saves no trace of a namespace's pods if there are none. The controller's own count settles it.
        let reports = |kind: &str| faults().any(|fault| fault.kind == kind);
        let has_counted = reports("NamespaceContentRemaining") && !reports("NamespaceDeletionContentFailure");
        if reader.api().is_none() && has_counted && !facts.reports.in_use {
            pods.retain(|link| !matches!(link.finding, Finding::Unseen { .. }));
        }
        let mut links: Vec<Link> = conditions.map(Link::from).chain(unavailable).chain(pods).collect();
        for counted in &census.resources {
            links.extend(self.remains(counted).await);
        }
        links.extend(met.into_inner().links(reader, &complaints).await);

        let unsaved = reader.api().is_none() && status.conditions.is_empty();
        let gaps = census.gaps.into_iter().chain(unsaved.then(|| "objects of kinds that are not in the files".into()));
        if gaps.map(|gap| reader.note_unseen(gap)).count() > 0 {
            links.push(Link::unseen("some kinds of content"));
        }
        links
    }

    /// Pods have links of their own.
    async fn remains(&self, Counted { served, tally, error }: &Counted<Content>) -> Option<Link> {
        let error = error.as_ref().filter(|error| error.code() != Some(403));
        if served.name() == "pods" || tally.count == 0 && error.is_none() {
            return None;
        }
        let conversion = backends::conversion_webhook(self.reader, served, error).await;
        if tally.count == 0 {
            return conversion;
        }
        let mut children: Vec<Link> = conversion.into_iter().collect();
        for example in tally.examples() {
            children.push(Link { finding: Finding::Object(example.clone()), children: self.users(example).await });
        }
        children.extend(Link::more(tally.count, MAX_EXAMPLES));
        let (resource, count, finalizers) = (served.name(), tally.count, tally.finalizers.clone());
        Some(Link { finding: Finding::Resource { resource, count, finalizers }, children })
    }

    /// The pods that hold `example`, if it is a claim that is being deleted.
    async fn users(&self, example: &Remnant) -> Vec<Link> {
        let Some(kind) = ObjectKind::parse(&example.resource).filter(|_| example.terminating) else {
            return Vec::new();
        };
        let Some(resource) = served(self.reader, objects::versions(kind)).await else { return Vec::new() };
        let claim = self.reader.get(resource, &example.namespace, &example.name).await;
        match claim.map(|claim| objects::facts(kind, Raw::Parsed(claim))) {
            Lookup::Found(Ok(claim)) => self.holders_of(&claim).await.links,
            Lookup::Missing => Vec::new(),
            Lookup::Found(Err(_)) | Lookup::Unknown => vec![Link::unseen_pods("the pods that use it")],
        }
    }
}
