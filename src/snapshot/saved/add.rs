//! Takes the objects of a text into a [`Saved`], and works out which lists it holds in full.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::rc::Rc;

use anyhow::{bail, ensure};
use serde_json::Value;

use super::Saved;
use super::bundle::{BundleMember, MemberContent};
use super::document::{Label, SavedDocument, SavedObject};
use super::inventory::Completeness;
use super::parse::each_document;
use super::text::HOW_TO_SAVE;
use crate::snapshot::dump;
use crate::snapshot::kinds::{self, Kind};
use crate::snapshot::objects::Object;

/// The stored kinds of `v1` that [`Kind`] does not know.
const OTHER_CORE_KINDS: [&str; 8] = [
    "ConfigMap",
    "Endpoints",
    "LimitRange",
    "PodTemplate",
    "ReplicationController",
    "ResourceQuota",
    "Secret",
    "ServiceAccount",
];

/// Such as the description that a collector puts beside its lists.
#[derive(Debug, thiserror::Error)]
#[error("it is no Kubernetes object, since it has no kind and no metadata.name; {HOW_TO_SAVE}")]
pub(super) struct NoObject;

impl Saved {
    pub(super) fn of_text(text: impl Read, file: &str) -> anyhow::Result<Self> {
        let (mut saved, file) = (Self::default(), file.into());
        ensure!(each_document(text, |document| saved.add(document, &file, None))? > 0, "it is empty");
        Ok(saved)
    }

    /// A collector leaves a file empty where it has nothing to say.
    pub(super) fn add_member(&mut self, text: impl Read, file: &str, member: &BundleMember) -> anyhow::Result<()> {
        if member.content != MemberContent::Errors {
            let file = file.into();
            let count = each_document(text, |document| self.add(document, &file, Some(member)))?;
            ensure!(count > 0 || member.kind.name != "Pod", "it is empty");
            return Ok(());
        }
        let note = |errors: Value| {
            let reasons: Vec<(Option<&str>, &Value)> = match &errors {
                Value::Object(by_namespace) => by_namespace.iter().map(|(name, why)| (Some(&**name), why)).collect(),
                other => other.as_array().into_iter().flatten().map(|why| (None, why)).collect(),
            };
            for (namespace, why) in reasons {
                let gap = format!("{file}: the collector could not list {}: {why}", member.kind.plural);
                self.inventory.note_gap(member.kind.name, namespace.filter(|name| !name.is_empty()), gap);
            }
            Ok(())
        };
        super::parse::each_value(text, note)
    }

    fn add(
        &mut self,
        SavedDocument { rest, items }: SavedDocument,
        file: &Rc<str>,
        member: Option<&BundleMember>,
    ) -> anyhow::Result<()> {
        let label = rest.as_ref().map(SavedObject::label).unwrap_or_default();
        if let Some(rest) = rest.as_ref().filter(|_| label.kind == dump::KIND) {
            let (snapshot, saved_at) = dump::parse(&rest.0, items.unwrap_or_default())?;
            return self.merge(Self { saved_at: Some(saved_at), dump: Some(snapshot), ..Self::default() });
        }
        ensure!(label.metadata.next_page.is_empty(), "it is one page of a longer list; save the list without a limit");
        ensure!(label.kind != "Table", "it is a table for printing, which has no deletion timestamp; {HOW_TO_SAVE}");
        // kubectl writes `apiVersion` before the items and `kind` after them.
        let unfinished = items.is_some() && label.kind.is_empty() && !label.api_version.is_empty();
        ensure!(!unfinished, "it has items and no kind, so it was cut short");

        let is_list = items.is_some();
        ensure!(is_list || [&label.api_version, &label.kind, &label.metadata.name] != [""; 3], NoObject);
        // `Some("")` for the `List` of `kubectl get`, which does not say what was asked for.
        let list_of = label.kind.strip_suffix("List").filter(|_| is_list);
        let implied = list_of.filter(|kind| !kind.is_empty()).or(member.map(|member| member.kind.name));
        let mut tally = Tally::default();
        for (index, object) in (1..).zip(items.unwrap_or_else(|| Vec::from_iter(rest))) {
            let Label { api_version, kind, metadata } = object.label();
            let (api_version, kind) = match &*kind {
                "" => (&label.api_version, implied.unwrap_or_default()),
                kind => (&api_version, kind),
            };
            ensure!(
                !kind.is_empty() && !metadata.name.is_empty(),
                "object {index} has no kind or no metadata.name; {HOW_TO_SAVE}"
            );
            ensure!(
                kind != "PartialObjectMetadata",
                "object {index} is only metadata, and may be a pod's; {HOW_TO_SAVE}"
            );
            let is_builtin = !api_version.contains('.');
            let holds = kind.strip_suffix("List").filter(|held| is_builtin || Kind::named(api_version, held).is_some());
            ensure!(holds.is_none(), "object {index} is a list in place of an object; save each list by itself");
            let known = Kind::named(api_version, kind);
            let is_deleted = !metadata.deletion_timestamp.is_null();
            let is_no_core_kind = is_deleted && api_version == "v1" && !OTHER_CORE_KINDS.contains(&kind);
            if is_builtin && known.is_none() && (is_no_core_kind || !is_well_spelled(kind)) {
                bail!("object {index} has the kind {kind:?}, which Kubernetes does not spell that way");
            }
            known.into_iter().for_each(|kind| tally.count(kind, &metadata.namespace, &metadata.name));
            let object = Object::json(object.0, Some(file.clone())).into();
            self.keep(&kinds::table(api_version, kind), &metadata.namespace, &metadata.name, object, member.is_some())?;
        }

        let typed = list_of.and_then(|kind| Kind::named(&label.api_version, kind));
        match (member, list_of) {
            (Some(member), _) if member.content == MemberContent::List && is_list => {
                self.inventory.cover(member.kind.name, member.namespace, Completeness::Collected);
            }
            (_, None) => {}
            (_, Some("")) => {
                tally.lists().for_each(|(kind, name)| self.inventory.cover(kind, Some(name), Completeness::Presumed))
            }
            (_, Some(_)) if tally.kinds.is_empty() => {
                typed.into_iter().for_each(|kind| self.inventory.cover(kind.name, None, Completeness::Whole))
            }
            (_, Some(_)) => {
                tally.lists().for_each(|(kind, name)| self.inventory.cover(kind, Some(name), Completeness::Whole))
            }
        }
        Ok(())
    }
}

/// What one list holds.
#[derive(Default)]
struct Tally {
    kinds: HashMap<&'static str, usize>,
    namespaces: HashSet<String>,
    has_system_namespace: bool,
}

impl Tally {
    fn count(&mut self, kind: &'static Kind, namespace: &str, name: &str) {
        *self.kinds.entry(kind.name).or_default() += 1;
        self.namespaces.insert(namespace.into());
        self.has_system_namespace |= kind.name == "Namespace" && name == "kube-system";
    }

    /// Each kind and namespace that was listed. One of a kind among other kinds may have been fetched by name, and then
    /// says nothing about the others. kubectl takes either names or whole kinds, and nobody asks for `kube-system`.
    fn lists(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let listed =
            self.kinds.iter().filter(|(_, count)| **count > 1 || self.kinds.len() == 1 || self.has_system_namespace);
        listed.flat_map(|(kind, _)| self.namespaces.iter().map(String::as_str).chain([""]).map(|name| (*kind, name)))
    }
}

/// Passing over a mistyped built-in kind would hide a pod, or make its node look missing.
fn is_well_spelled(kind: &str) -> bool {
    kind.starts_with(|c: char| c.is_ascii_uppercase())
        && kind.contains(|c: char| c.is_ascii_lowercase())
        && kind.chars().all(|c| c.is_ascii_alphanumeric())
        && ["", "s"].iter().all(|end| Kind::with_plural(&(kind.to_lowercase() + end)).is_none())
}
