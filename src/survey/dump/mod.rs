//! Objects from files that people saved with kubectl.

mod files;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use crate::api::resource::Resource;
use crate::api::wire::Raw;
pub(crate) use files::documents;

/// Kind, namespace and name.
type Key = (String, String, String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Coverage {
    /// The output of `kubectl get`, which looks the same if the objects were named or filtered.
    Presumed,
    /// The API server's own list.
    Whole,
}

#[derive(Debug, Default)]
pub(crate) struct Dump {
    /// With the file that each came from.
    objects: BTreeMap<Key, (Value, String)>,
    /// Kinds that were listed, and so can show that an object is missing: in one namespace, or with `None` in all.
    listed: HashMap<(String, Option<String>), Coverage>,
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

impl Dump {
    /// Each path is a file, a directory of JSON and YAML files, or `-` for standard input.
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let (mut dump, mut budget) = (Self::default(), files::MAX_MIB << 20);
        for path in paths {
            let found = if path.is_dir() { files::within(path)? } else { vec![path.clone()] };
            for file in found {
                let name = if file == Path::new("-") { "standard input".into() } else { file.display().to_string() };
                let read = files::bytes(&file, &mut budget)
                    .and_then(|bytes| documents(&bytes))
                    .and_then(|all| dump.add(all, &name));
                read.with_context(|| format!("cannot read {name}"))?;
            }
        }
        Ok(dump)
    }

    fn add(&mut self, documents: Vec<Value>, file: &str) -> anyhow::Result<()> {
        let documents: Vec<Value> = documents.into_iter().filter(|document| !document.is_null()).collect();
        ensure!(!documents.is_empty(), "it is empty");
        (1..).zip(documents).try_for_each(|(number, document)| {
            self.add_document(document, file).with_context(|| format!("document {number}"))
        })
    }

    fn add_document(&mut self, mut document: Value, file: &str) -> anyhow::Result<()> {
        ensure!(
            text(&document, "/metadata/continue").is_empty(),
            "it is one page of a longer list; save the list without a limit"
        );
        // `Some("")` for the `List` of `kubectl get`, which does not say what was asked for.
        let list_of = text(&document, "/kind").strip_suffix("List").map(String::from);
        let items = match (document.get_mut("items").map(Value::take), document) {
            // kubectl writes `apiVersion` before the items and `kind` after them.
            (Some(_), document) if document["kind"].is_null() && document["apiVersion"].is_string() => {
                bail!("it has items and no kind, so it was cut short")
            }
            (Some(Value::Array(items)), _) | (_, Value::Array(items)) => items,
            (Some(Value::Null), _) if list_of.is_some() => Vec::new(),
            (_, object) => vec![object],
        };

        let (mut counts, mut namespaces) = (HashMap::<String, usize>::new(), HashSet::from([String::new()]));
        for (index, item) in (1..).zip(items) {
            let kind = Some(text(&item, "/kind")).filter(|kind| !kind.is_empty()).or(list_of.as_deref());
            let (namespace, name) = (text(&item, "/metadata/namespace"), text(&item, "/metadata/name"));
            let key: Key = (kind.unwrap_or_default().into(), namespace.into(), name.into());
            ensure!(
                !key.0.is_empty() && !name.is_empty(),
                "object {index} has no kind or no metadata.name; {}",
                files::HOW_TO_SAVE
            );
            ensure!(
                text(&item, "/apiVersion").contains('.') || is_well_spelled(&key.0),
                "object {index} has the kind {:?}, which Kubernetes does not spell that way",
                key.0
            );
            // Other projects have kinds named Job and Node too.
            if !matches!((&*key.0, text(&item, "/apiVersion")), ("Job" | "Node" | "Pod", api) if api.contains('.')) {
                *counts.entry(key.0.clone()).or_default() += 1;
                namespaces.insert(key.1.clone());
                self.keep_newer(key, item, file)?;
            }
        }

        let Some(list_of) = list_of else { return Ok(()) };
        let coverage = if list_of.is_empty() { Coverage::Presumed } else { Coverage::Whole };
        // One of a kind among other kinds was probably fetched by name, and says nothing about its fellows.
        let kinds = counts.iter().filter(|(_, count)| **count > 1 || counts.len() == 1).map(|(kind, _)| kind);
        let scopes = kinds.flat_map(|kind| namespaces.iter().map(|name| (kind.clone(), Some(name.clone()))));
        for scope in scopes.chain(counts.is_empty().then_some((list_of, None))) {
            let known = self.listed.entry(scope).or_insert(coverage);
            *known = coverage.max(*known);
        }
        Ok(())
    }

    fn keep_newer(&mut self, key: Key, object: Value, file: &str) -> anyhow::Result<()> {
        let version = |object: &Value| text(object, "/metadata/resourceVersion").parse::<u128>().ok();
        if let Some((known, other_file)) = self.objects.get(&key) {
            // A healthy namesake would hide a stuck pod.
            ensure!(
                text(known, "/metadata/uid") == text(&object, "/metadata/uid") || !["Pod", "Node"].contains(&&*key.0),
                "{} {} has another UID in {other_file}; read the dumps of different clusters or times one by one",
                key.0,
                key.2
            );
            if version(known) > version(&object) {
                return Ok(());
            }
        }
        self.objects.insert(key, (object, file.into()));
        Ok(())
    }

    /// The objects in one namespace or in all, each with its place for error messages.
    pub fn objects(
        &self,
        resource: Resource,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = (&Value, impl Fn() -> String)> {
        let from = (resource.kind.to_owned(), namespace.unwrap_or_default().to_owned(), String::new());
        let wanted = move |(kind, place, _): &Key| kind == resource.kind && namespace.is_none_or(|name| name == place);
        let objects = self.objects.range(from..).take_while(move |(key, _)| wanted(key));
        objects.map(|((kind, _, name), (object, file))| (object, move || format!("{kind} {name} in {file}")))
    }

    /// The API version, the kind and the body of each object in one namespace, or in any.
    pub fn content(&self, namespace: Option<&str>) -> impl Iterator<Item = (&str, &str, Raw<'_>)> {
        let wanted = move |place: &String| namespace.map_or(!place.is_empty(), |name| name == place);
        let objects = self.objects.iter().filter(move |((_, place, _), _)| wanted(place));
        objects.map(|((kind, ..), (object, _))| (text(object, "/apiVersion"), &**kind, Raw::Parsed(object)))
    }

    pub fn object(&self, resource: Resource, namespace: &str, name: &str) -> Option<&Value> {
        self.objects.get(&(resource.kind.into(), namespace.into(), name.into())).map(|(object, _)| object)
    }

    /// `None` unless the files hold a list in which an object of this kind and namespace would be.
    pub fn coverage(&self, resource: Resource, namespace: &str) -> Option<Coverage> {
        let scopes = [None, Some(namespace.into())].into_iter();
        scopes.filter_map(|scope| self.listed.get(&(resource.kind.into(), scope))).max().copied()
    }

    /// Whether the files can answer for this collection. For pods an empty list cannot: it may be of another namespace,
    /// and kubectl also writes one when its request fails.
    pub fn can_list(&self, resource: Resource, namespace: Option<&str>) -> bool {
        self.objects(resource, namespace).next().is_some()
            || resource != Resource::PODS && self.coverage(resource, namespace.unwrap_or_default()).is_some()
    }

    /// The namespaces that have a pod in the files.
    pub fn pod_namespaces(&self) -> BTreeSet<&str> {
        self.objects(Resource::PODS, None).map(|(pod, _)| text(pod, "/metadata/namespace")).collect()
    }
}

/// Passing over a mistyped built-in kind would hide a pod, or make its node look missing.
fn is_well_spelled(kind: &str) -> bool {
    kind.starts_with(|c: char| c.is_ascii_uppercase())
        && kind.contains(|c: char| c.is_ascii_lowercase())
        && kind.chars().all(|c| c.is_ascii_alphanumeric())
}
