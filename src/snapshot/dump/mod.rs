//! The output of `kubectl stuck dump`: a snapshot without its secrets.
//!
//! This is stored data: later releases must read every version that was ever written.

pub(super) mod redact;
mod version_1;

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::objects::Object;
use super::reads::{Answer, Read};
use super::saved::SavedObject;
use super::{Origin, Snapshot};
use crate::api::resource::Resource;
use crate::api::wire::{Time, model};

pub(super) const KIND: &str = "StuckPodDump";
/// Raise it only for a change that an older program would misread.
const VERSION: u64 = 2;
/// On an item that is only metadata: the path of its resource.
const METADATA_OF: &str = "metadataOf";
const DAMAGED: &str = "it is a damaged dump; save it again";

/// The same in every version.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    kind: String,
    version: u64,
    /// The program's version.
    saved_by: String,
    saved_at: Timestamp,
    context: Option<String>,
    /// `None` for all.
    namespace: Option<String>,
}

/// Also returns when it was saved.
pub(super) fn parse(without_items: &[u8], items: Vec<SavedObject>) -> anyhow::Result<(Snapshot, Timestamp)> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let Versioned { version } = serde_json::from_slice(without_items).context(DAMAGED)?;
    let items = items.into_iter().map(|item| Rc::new(Object::json(item.0, None))).collect();
    let snapshot = match version {
        1 => version_1::migrate(without_items, items),
        VERSION => restore(without_items, items),
        _ => bail!("it is a dump of version {version}, and this program reads up to version {VERSION}; upgrade it"),
    };
    let head: Head = serde_json::from_slice(without_items).context(DAMAGED)?;
    Ok((Snapshot { origin: Origin::Dump(head.namespace), ..snapshot.context(DAMAGED)? }, head.saved_at))
}

fn restore(without_items: &[u8], items: Vec<Rc<Object>>) -> anyhow::Result<Snapshot> {
    #[derive(Deserialize)]
    struct Body {
        reads: Vec<Read>,
        documents: Vec<Answer>,
        count: usize,
    }
    #[derive(Deserialize)]
    struct Item {
        #[serde(alias = "metadataOf")]
        kind: String,
    }
    let Body { reads, documents, count } = serde_json::from_slice(without_items)?;
    // A read vouches for its objects, so one that was cut out would read as gone.
    anyhow::ensure!(items.len() == count, "it has {} of its {count} items", items.len());
    let mut snapshot = Snapshot::default();
    reads.into_iter().for_each(|read| snapshot.reads.add(read));
    snapshot.documents.extend(documents.into_iter().map(|answer| (answer.path.clone(), answer)));
    for item in items {
        let Item { kind } = serde_json::from_slice(&item.bytes)?;
        snapshot.objects.add(&kind, item)?;
    }
    Ok(snapshot)
}

impl Snapshot {
    /// With a line for each read and each object, so that it can be looked through before it is sent.
    pub fn to_dump(&self, context: Option<&str>, namespace: Option<&str>, now: Timestamp) -> anyhow::Result<String> {
        let head = serde_json::to_string_pretty(&Head {
            kind: KIND.into(),
            version: VERSION,
            saved_by: env!("CARGO_PKG_VERSION").into(),
            saved_at: now,
            context: context.map(Into::into),
            namespace: namespace.map(Into::into),
        })?;
        let items = self.redacted_objects()?;
        let members = [
            head.trim_end_matches(['}', '\n']).into(),
            format!("  \"count\": {}", items.len()),
            array("reads", self.reads.all())?,
            array("documents", self.documents.values())?,
            array("items", items)?,
        ];
        Ok(members.join(",\n") + "\n}\n")
    }

    fn redacted_objects(&self) -> anyhow::Result<Vec<Value>> {
        let pods = self.objects.within(Resource::PODS.kind, None).filter_map(|pod| pod.decode::<model::Pod>().ok());
        let terminating = pods.filter(|pod| pod.metadata.deleted != Time::Absent);
        let pods = terminating.map(|pod| (pod.metadata.uid.clone(), pod)).collect();
        let redacted = |(table, _, name, object): (&str, _, &str, &Rc<Object>)| {
            let kept = object.raw().decode().and_then(|value| redact::object(table, value, &pods));
            kept.with_context(|| format!("cannot save {table} {name}"))
        };
        self.objects.all().map(redacted).collect()
    }

    /// One line for each kind or document that could not be read. An API that the server lacks is no failure.
    pub fn failures(&self) -> Vec<String> {
        let of_reads = self.reads.all().map(|read| (super::kinds::plural(&read.kind), &read.error));
        let of_documents = self.documents.values().map(|answer| (&*answer.path, &answer.error));
        let failed = of_reads.chain(of_documents).filter_map(|(what, error)| Some((what, error.as_ref()?)));
        let failed = BTreeMap::from_iter(failed.filter(|(_, failure)| failure.code != Some(404)));
        failed.iter().map(|(what, failure)| format!("{what}: {}", failure.message)).collect()
    }
}

fn array(name: &str, entries: impl IntoIterator<Item = impl Serialize>) -> serde_json::Result<String> {
    let lines = entries.into_iter().map(|entry| Ok(format!("\n    {}", serde_json::to_string(&entry)?)));
    Ok(format!("  \"{name}\": [{}\n  ]", lines.collect::<serde_json::Result<Vec<_>>>()?.join(",")))
}
