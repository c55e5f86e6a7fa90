//! `kubectl stuck explain KIND/NAME`.

mod repairs;
mod words;

use std::rc::Rc;

use anyhow::{Context, bail};
use serde::Serialize;
use serde_json::Value;

use crate::api::objects;
use crate::api::resource::Resource;
use crate::diagnosis::objects::chain::Link;
use crate::diagnosis::objects::item::ObjectItem;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::plugin::document::{Document, Entry};
use crate::plugin::session::Session;
use crate::report::Cluster;
use crate::report::objects::chain;
use crate::snapshot::{Key, Query, Snapshot};

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Debug, Serialize)]
pub(crate) struct ObjectExplanation {
    #[serde(flatten)]
    item: ObjectItem,
    context: Option<String>,
    observed_at: String,
    stuck: bool,
    tree: Link,
    next_steps: Vec<repairs::Repair>,
    unseen: Vec<String>,
}

/// Without a `namespace`, a claim is looked for in all.
pub(crate) fn explain(
    session: &Session,
    cluster: Cluster,
    kind: ObjectKind,
    namespace: Option<&str>,
    name: &str,
) -> anyhow::Result<ObjectExplanation> {
    let Cluster { snapshot, now, .. } = cluster;
    let resource =
        snapshot.served(objects::versions(kind)[0])?.with_context(|| format!("this cluster has no {kind}s"))?;
    let object = find(snapshot, resource, namespace, name)?;
    let (traced, unseen) = snapshot.with_unseen(|| chain::trace(cluster, kind, &object));
    let trace = traced.with_context(|| format!("cannot read {kind} {name}"))?;
    let stuck = trace.item.object.is_stuck(now, session.object_threshold);
    Ok(ObjectExplanation {
        context: session.kubectl.context.clone(),
        observed_at: format!("{now:.0}"),
        next_steps: repairs::all(session, snapshot, &trace, stuck),
        unseen,
        item: trace.item,
        stuck,
        tree: trace.tree,
    })
}

fn find(snapshot: &Snapshot, resource: Resource, namespace: Option<&str>, name: &str) -> anyhow::Result<Rc<Value>> {
    let kind = resource.kind;
    let Some(namespace) = (!resource.namespaced).then_some("").or(namespace) else {
        let named = Query::all(resource, None).by(Key::Name, name);
        let list = snapshot.try_list(&named).with_context(|| format!("cannot list {named}"))?;
        return match <[Rc<Value>; 1]>::try_from(list.items) {
            Ok([object]) => Ok(object),
            Err(found) if found.is_empty() => bail!("there is no {kind} {name} in any namespace"),
            Err(found) => bail!("there is a {kind} {name} in {} namespaces; choose with -n", found.len()),
        };
    };
    match snapshot.try_get(resource, namespace, name).with_context(|| format!("cannot read {}", resource.plural))? {
        Some(object) => Ok(object),
        None if resource.namespaced => {
            bail!("there is no {kind} {name} in the {namespace} namespace; -A looks in all")
        }
        None if resource == Resource::NAMESPACES => {
            bail!("there is no namespace {name}; `list --orphans` finds what a namespace left behind")
        }
        None => bail!("there is no {kind} {name}"),
    }
}

impl ObjectExplanation {
    pub fn document(&self) -> Document {
        let Self { item, observed_at, tree, .. } = self;
        let deleted = item.object.deadline.as_ref();
        let state = match (deleted, self.stuck, item.overdue_seconds) {
            (None, ..) => "is not being deleted, so it is not stuck".into(),
            (_, true, Some(_)) => format!("is stuck, {} overdue", item.overdue_text()),
            (_, true, None) => "is stuck, with no valid deadline".into(),
            (_, false, _) => "is terminating, and not stuck yet".into(),
        };
        let mut document = Document::new(format!("{} {state}", item.object.title()));
        let context = self.context.as_ref().map(|name| format!(" in context {name}")).unwrap_or_default();
        let verdict = deleted.map(|at| {
            [
                format!("Cause: {}. {}", item.cause, item.cause.meaning()),
                format!("UID {}, deleted at {at}, as of {observed_at}{context}", item.object.uid),
            ]
        });
        document.section("Verdict", verdict.into_iter().flatten());
        let lines = tree.walk().into_iter().map(|(depth, link)| (depth, words::describe(&link.finding)));
        match deleted {
            Some(_) => document.tree("What holds it", lines),
            None => document.tree("Terminating pods that would hold it", lines.filter(|_| !tree.children.is_empty())),
        }
        document.section("Could not see", &self.unseen);
        let steps =
            self.next_steps.iter().map(|step| Entry { text: step.text.clone(), commands: step.commands.clone() });
        document.numbered("Next steps", steps);
        document
    }
}
