//! The lines of `list --orphans`.

use anyhow::anyhow;
use kube::core::SelectorExt;

use super::listing::Listing;
use super::objects::{Object, Row};
use super::table::shown;
use super::{ListFlags, ListFormat};
use crate::api::wire::model;
use crate::diagnosis::objects::chain::Remnant;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::plugin::session::{Session, SessionFlags};
use crate::report::objects::orphans;
use crate::snapshot::Snapshot;
use crate::snapshot::content::ResourceType;

/// The context's own namespace is no place to look for orphans, so only `-n` narrows the search.
pub(super) async fn search(
    common: &SessionFlags,
    session: &Session,
    flags: &ListFlags,
) -> anyhow::Result<Listing<Row>> {
    let (kinds, pods) = (flags.objects.kinds(), flags.objects.has_pods());
    let any_kind = kinds.is_empty() && !pods || flags.objects.are_all();
    let wanted = |served: &ResourceType, object: &model::Metadata| {
        let name = served.name();
        (any_kind || pods && name == "pods" || ObjectKind::parse(&name).is_some_and(|kind| kinds.contains(&kind)))
            && flags.selector.as_ref().is_none_or(|selector| selector.matches(&object.labels))
    };
    let namespace = common.namespace.as_deref().filter(|_| !flags.all_namespaces);
    let candidates = session.read(|cluster| orphans::find(cluster.snapshot, namespace, wanted)).await;
    let candidates = candidates.map_err(|reason| anyhow!("cannot list {reason:#}"))?;
    session.source.refresh();
    let confirm = |later: &Snapshot| (later.with_unseen(|| candidates.confirm(later)), later.is_excerpt());
    let ((found, unseen), is_excerpt) = session.source.read(confirm).await;
    let advice = (!found.items.is_empty()).then_some(
        "Creating their namespace again and deleting it removes orphans, with the data of any claim among them. \
         First save what is needed, and explain any pod.",
    );
    let extent = is_excerpt.then_some("Only what is in the files was searched.");
    let notes = advice.into_iter().chain(extent).map(Into::into).collect();
    let omitted =
        (found.omitted > 0).then(|| format!("{} more orphans are left out; narrow with -n or -l", found.omitted));
    let errors = found.gaps.iter().map(|gap| format!("could not see {gap}")).chain(omitted).collect();
    let rows = found.items.into_iter().map(|orphan| row(orphan, flags.output == ListFormat::Wide));
    Ok(Listing { notes, ..Listing::new(rows.collect(), errors) }.without(&unseen))
}

fn row(orphan: Remnant, wide: bool) -> Row {
    let Remnant { kind, resource, namespace, name, uid, terminating, finalizers, .. } = orphan.clone();
    let group = resource.find('.').map_or("", |dot| &resource[dot..]);
    let full_name = format!("{}{group}/{name}", kind.to_lowercase());
    let cells = shown([
        ("KIND", true, kind),
        ("NAMESPACE", true, namespace),
        ("NAME", true, name),
        ("TERMINATING", true, if terminating { "yes" } else { "no" }.into()),
        ("FINALIZERS", true, finalizers.join(",")),
        ("RESOURCE", wide, resource),
        ("UID", wide, uid),
    ]);
    Row { context: None, object: Object::Orphan(orphan), stuck: None, name: full_name, cells: cells.collect() }
}
