//! What holds a namespace.

use serde_json::Value;

use super::content::{MAX_EXAMPLES, Tally};
use super::interceptors::Interceptors;
use super::{backends, copies, holders, reports};
use crate::api::objects;
use crate::api::wire::objects::Namespace;
use crate::api::wire::{Raw, model};
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::objects::chain::{Finding, Link, Remnant};
use crate::diagnosis::objects::facts::ObjectFacts;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::report::Cluster;
use crate::report::admission::Hook;
use crate::report::disks::Disks;
use crate::report::events::shortened;
use crate::snapshot::content::Listed;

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

/// Also fills in `facts.reports`, if the namespace controller has not.
pub(super) fn links(
    cluster: Cluster,
    Namespace { metadata, status, .. }: &Namespace,
    facts: &mut ObjectFacts,
    mut pods: Vec<Link>,
    hooks: &[Hook],
    disks: &mut Disks,
) -> Vec<Link> {
    let snapshot = cluster.snapshot;
    let mut met = Interceptors::new(hooks, Some(&metadata.labels));
    met.note("UPDATE", "", "namespaces/status", metadata);
    met.note("UPDATE", "", "namespaces/finalize", metadata);
    if !metadata.finalizers.is_empty() {
        met.note("UPDATE", "", "namespaces", metadata);
    }
    let content = snapshot.content(Some(&metadata.name));
    let (mut remains, mut has_content) = (Vec::new(), false);
    for listed @ Listed { served, .. } in &content.resources {
        let mut tally = Tally::default();
        for object in listed.metadata() {
            tally.add(served, &object);
            if served.name() == objects::VOLUME_CLAIMS.plural {
                disks.add_claim(snapshot, &object.namespace, &object.name);
            }
            met.note("DELETE", &served.group, &served.plural, &object);
            if !object.finalizers.is_empty() {
                met.note("UPDATE", &served.group, &served.plural, &object);
            }
        }
        has_content |= tally.count > 0;
        remains.extend(resource(cluster, listed, &tally));
    }
    let unavailable = backends::api_services(snapshot, &content.silent_groups);
    if status.conditions.is_empty() {
        facts.reports.discovery_failed = !unavailable.is_empty();
        facts.reports.content_remaining = has_content;
    }

    let faults = || status.conditions.iter().filter(|condition| condition.status == "True");
    let conditions = faults().map(|fault| Finding::Condition {
        name: fault.kind.clone(),
        message: shortened(&fault.message),
        is_a_refusal: false,
    });
    let complaints: String = faults().map(|fault| &*fault.message).collect();
    // kubectl saves no trace of a namespace's pods if there are none. The controller's own count settles it.
    let reports = |kind: &str| faults().any(|fault| fault.kind == kind);
    let has_counted = reports("NamespaceContentRemaining") && !reports("NamespaceDeletionContentFailure");
    if snapshot.is_excerpt() && has_counted && !facts.reports.in_use {
        pods.retain(|link| !matches!(link.finding, Finding::Unseen { .. }));
    }
    let mut links: Vec<Link> = conditions.map(Link::from).chain(unavailable).chain(pods).chain(remains).collect();
    links.extend(met.links(snapshot, &complaints));

    let mut gaps = content.gaps;
    if snapshot.is_excerpt() && status.conditions.is_empty() {
        gaps.push("objects of kinds that are not in the files".into());
    }
    gaps.iter().for_each(|gap| snapshot.note_unseen(gap));
    links.extend((!gaps.is_empty()).then(|| Link::unseen("some kinds of content")));
    links
}

/// What remains of one resource. Pods have links of their own.
fn resource(cluster: Cluster, listed @ Listed { served, error, .. }: &Listed, tally: &Tally) -> Option<Link> {
    let error = error.as_ref().filter(|error| !error.is_forbidden());
    if served.name() == "pods" || tally.count == 0 && error.is_none() {
        return None;
    }
    let conversion = backends::conversion_webhook(cluster.snapshot, served, error);
    if tally.count == 0 {
        return conversion;
    }
    let mut children: Vec<Link> = conversion.into_iter().collect();
    for example in tally.examples() {
        let below = said_of(cluster, listed, example).into_iter().chain(users(cluster, example)).collect();
        children.push(Link { finding: Finding::Object(example.clone()), children: below });
    }
    children.extend(Link::more(tally.count, MAX_EXAMPLES));
    let (resource, count, finalizers) = (served.name(), tally.count, tally.finalizers.clone());
    Some(Link { finding: Finding::Resource { resource, count, finalizers }, children })
}

/// The warnings and conditions of an object that waits for a finalizer.
fn said_of(cluster: Cluster, listed: &Listed, example: &Remnant) -> Vec<Link> {
    let Remnant { kind, namespace, name, uid, .. } = example.clone();
    if !example.terminating || example.finalizers.is_empty() {
        return Vec::new();
    }
    let whole = cluster.snapshot.with_status(listed, &namespace, &name);
    let mut said =
        reports::warnings(cluster.snapshot, &kind, &model::Metadata { namespace, name, uid, ..Default::default() });
    said.extend(whole.iter().flat_map(|object| reports::conditions(&kind, object)));
    said
}

/// The pods and copies that hold `example`, if it is a claim that is being deleted.
fn users(cluster: Cluster, example: &Remnant) -> Vec<Link> {
    let Some(kind) = ObjectKind::parse(&example.resource).filter(|_| example.terminating) else { return Vec::new() };
    let claim = cluster.snapshot.get::<Value>(objects::versions(kind)[0], &example.namespace, &example.name);
    match claim.map(|claim| objects::facts(kind, Raw::Parsed(claim))) {
        Lookup::Found(Ok(claim)) => {
            let pods = holders::of(cluster.snapshot, &claim).links(cluster);
            pods.into_iter().chain(copies::of(cluster.snapshot, &claim)).collect()
        }
        Lookup::Missing => Vec::new(),
        Lookup::Found(Err(_)) | Lookup::Unknown => vec![Link::unseen_pods("the pods that use it")],
    }
}
