//! The lines of `list --kind`, and the hint that a namespace is itself stuck.

use anyhow::bail;
use kube::core::Selector;
use serde_json::Value;

use super::listing::Listing;
use super::objects::{Object, Row};
use super::table::shown;
use super::{ListFlags, ListFormat};
use crate::api::objects;
use crate::api::resource::Resource;
use crate::api::wire::Raw;
use crate::diagnosis::objects::item::ObjectItem;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::plugin::output;
use crate::plugin::session::{Session, SessionFlags};
use crate::report::{self, Cluster, evidence};
use crate::snapshot::Snapshot;
use crate::text::counted;

pub(super) fn search(
    common: &SessionFlags,
    session: &Session,
    cluster: Cluster,
    flags: &ListFlags,
) -> anyhow::Result<Listing<Row>> {
    let (snapshot, kinds, now) = (cluster.snapshot, flags.objects.kinds(), cluster.now);
    let namespace = session.scope(flags.all_namespaces);
    let selector = flags.selector.clone().unwrap_or_default();
    let (mut objects, mut errors, mut unread) = (Vec::new(), Vec::new(), Vec::new());
    for &kind in &kinds {
        match report::objects::terminating(snapshot, kind, namespace, &selector) {
            Ok(list) => {
                objects.extend(list.items);
                errors.extend(list.gaps.iter().map(|gap| format!("skipped {gap}")));
            }
            Err(reason) => unread.push(format!("{reason:#}")),
        }
    }
    if unread.len() == kinds.len() {
        bail!("cannot list {}", unread.join("; "));
    }
    // kubectl saves no trace of a kind of which there are no objects.
    if snapshot.is_excerpt() && flags.objects.are_all() {
        unread.drain(..).for_each(|reason| snapshot.note_unseen(reason));
    }
    errors.extend(unread.iter().map(|reason| format!("cannot list {reason}")));

    let mut notes = Vec::new();
    if let Some(name) = namespace.filter(|_| kinds.iter().any(|&kind| objects::versions(kind)[0].namespaced)) {
        if objects.iter().all(|object| object.namespace != name) && is_missing_namespace(snapshot, name) {
            errors.push(format!("there is no namespace {name}"));
        } else if common.namespace.is_none() {
            notes.push(format!("Claims were looked for only in the {name} namespace; -A looks in all."));
        }
    }
    let stuck_pods = if flags.objects.are_all() { count_stuck_pods(cluster, namespace, &selector) } else { None };
    if let Some(count) = stuck_pods.filter(|count| *count > 0) {
        notes.push(format!("Also found {}, which list shows without --kind.", counted(count, "stuck pod")));
    }

    objects.retain(|object| flags.all || object.is_stuck(now, session.object_threshold));
    let mut items = Vec::from_iter(objects.into_iter().map(|object| report::objects::item(snapshot, object, now)));
    items.sort_by(ObjectItem::most_overdue_first);
    let rows = items.into_iter().map(|item| {
        let stuck = flags.all.then(|| item.object.is_stuck(now, session.object_threshold));
        row(item, stuck, flags.output == ListFormat::Wide)
    });
    Ok(Listing { stuck_pods, notes, ..Listing::new(rows.collect(), errors) })
}

fn row(item: ObjectItem, stuck: Option<bool>, wide: bool) -> Row {
    let object = &item.object;
    let kind = format!("{}.{}", object.kind.to_string().to_lowercase(), object.kind.group());
    let name = format!("{}/{}", kind.trim_end_matches('.'), object.name);
    let cells = shown([
        ("KIND", true, object.kind.to_string()),
        ("NAMESPACE", true, object.namespace.clone()),
        ("NAME", true, object.name.clone()),
        ("STUCK", stuck.is_some(), if stuck == Some(true) { "yes" } else { "no" }.into()),
        ("OVERDUE", true, item.overdue_text()),
        ("CAUSE", true, item.cause.to_string()),
        ("PODS", true, item.pods.map_or("unknown".into(), |count| count.to_string())),
        ("FINALIZERS", true, object.finalizers.names().join(",")),
        ("UID", wide, object.uid.clone()),
    ]);
    Row { context: None, object: Object::Terminating(item), stuck, name, cells: cells.collect() }
}

/// `None`, with a note, if the pods cannot be read.
fn count_stuck_pods(cluster: Cluster, namespace: Option<&str>, selector: &Selector) -> Option<usize> {
    let pods = evidence::terminating(cluster, namespace, selector);
    let pods = pods.map_err(|reason| cluster.snapshot.note_unseen(format!("{reason:#}"))).ok()?;
    pods.gaps.iter().for_each(|gap| cluster.snapshot.note_unseen(gap));
    Some(pods.items.into_iter().map(|pod| cluster.with_true_deadline(pod)).filter(|pod| cluster.is_stuck(pod)).count())
}

/// A typo would read as nothing stuck. Objects can outlive their namespace, so ask only when none was found.
pub(super) fn is_missing_namespace(snapshot: &Snapshot, name: &str) -> bool {
    !snapshot.is_excerpt() && matches!(snapshot.try_get::<()>(Resource::NAMESPACES, "", name), Ok(None))
}

/// Says so on standard error if the namespace is itself stuck.
pub(super) async fn hint_if_stuck(session: &Session, name: &str) {
    // That it cannot be read is no news to someone who asked for something else.
    let namespace = session.read(|cluster| cluster.snapshot.get::<Value>(Resource::NAMESPACES, "", name)).await;
    let facts = namespace.found().and_then(|object| objects::facts(ObjectKind::Namespace, Raw::Parsed(object)).ok());
    if facts.is_some_and(|namespace| namespace.is_stuck(session.now(), session.object_threshold)) {
        let command = session.kubectl.plugin("", &["explain", &format!("namespace/{name}")]);
        output::notice(&format!("The {name} namespace is itself stuck terminating. To see why: {command}"));
    }
}
