//! Objects from files that people saved with kubectl.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;

use super::resource::Resource;

const MAX_MIB: u64 = 256;

/// Kind, namespace and name.
type Key = (String, String, String);

#[derive(Debug, Default)]
pub(crate) struct Dump {
    /// With the file that each came from.
    objects: BTreeMap<Key, (Value, String)>,
    /// Kinds that were listed, and so can show that an object is missing: in one namespace, or with `None` in all.
    listed: HashSet<(String, Option<String>)>,
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

impl Dump {
    /// Each path is a file, a directory of JSON and YAML files, or `-` for standard input.
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let (mut dump, mut budget) = (Self::default(), MAX_MIB << 20);
        for path in paths {
            let files = if path.is_dir() { files_in(path)? } else { vec![path.clone()] };
            for file in files {
                let name = if file == Path::new("-") { "standard input".into() } else { file.display().to_string() };
                let read =
                    bytes(&file, &mut budget).and_then(|bytes| documents(&bytes)).and_then(|all| dump.add(all, &name));
                read.with_context(|| format!("cannot read {name}"))?;
            }
        }
        Ok(dump)
    }

    fn add(&mut self, documents: Vec<Value>, file: &str) -> anyhow::Result<()> {
        let documents: Vec<Value> = documents.into_iter().filter(|document| !document.is_null()).collect();
        ensure!(!documents.is_empty(), "it is empty");
        // One object was fetched by name, and says nothing about others of its kind.
        let mut is_listing = documents.len() > 1;
        let (mut kinds, mut namespaces) = (HashSet::new(), HashSet::new());
        for (number, mut document) in (1..).zip(documents) {
            let list_kind = text(&document, "/kind").strip_suffix("List").map(String::from);
            let items = match (&list_kind, document.get_mut("items").map(Value::take)) {
                (_, Some(Value::Array(items))) => items,
                (Some(_), Some(Value::Null)) => Vec::new(),
                _ => {
                    if let Value::Array(items) = document {
                        items
                    } else {
                        vec![document]
                    }
                }
            };
            is_listing |= list_kind.is_some() || items.len() > 1;
            let item_kind = list_kind.unwrap_or_default();
            if items.is_empty() {
                // `kubectl get` writes an empty `List` that does not say what was asked for.
                self.listed
                    .insert((if item_kind.is_empty() { Resource::PODS.kind.into() } else { item_kind.clone() }, None));
            }
            for (index, item) in (1..).zip(items) {
                let kind = Some(text(&item, "/kind")).filter(|kind| !kind.is_empty()).unwrap_or(&item_kind);
                let key: Key =
                    (kind.into(), text(&item, "/metadata/namespace").into(), text(&item, "/metadata/name").into());
                if key.0.is_empty() || key.2.is_empty() {
                    bail!(
                        "object {index} of document {number} has no kind or no metadata.name; save with kubectl get -o json or -o yaml"
                    );
                }
                // Other projects have kinds named Job and Node too.
                if !matches!((kind, text(&item, "/apiVersion")), ("Job" | "Node" | "Pod", api) if api.contains('.')) {
                    kinds.insert(key.0.clone());
                    namespaces.insert(key.1.clone());
                    self.keep_newer(key, item, file);
                }
            }
        }
        if is_listing {
            namespaces.insert(String::new());
            self.listed
                .extend(kinds.iter().flat_map(|kind| namespaces.iter().map(|name| (kind.clone(), Some(name.clone())))));
        }
        Ok(())
    }

    fn keep_newer(&mut self, key: Key, object: Value, file: &str) {
        let version = |object: &Value| text(object, "/metadata/resourceVersion").parse::<u128>().ok();
        if self.objects.get(&key).is_none_or(|(known, _)| version(known) <= version(&object)) {
            self.objects.insert(key, (object, file.into()));
        }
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

    pub fn object(&self, resource: Resource, namespace: &str, name: &str) -> Option<&Value> {
        self.objects.get(&(resource.kind.into(), namespace.into(), name.into())).map(|(object, _)| object)
    }

    /// Whether an object of this kind that is not in the files is known not to exist.
    pub fn has_listed(&self, resource: Resource, namespace: &str) -> bool {
        [None, Some(namespace.into())].into_iter().any(|scope| self.listed.contains(&(resource.kind.into(), scope)))
    }

    pub fn has_kind(&self, resource: Resource) -> bool {
        self.has_listed(resource, "") || self.objects(resource, None).next().is_some()
    }
}

/// `kubectl cluster-info dump` also writes logs, which are passed over.
fn files_in(directory: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().collect::<Result<Vec<_>, _>>()?;
    let is_data = |path: &PathBuf| {
        let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let extension = path.extension().unwrap_or_default();
        path.is_file() && !hidden && ["json", "yaml", "yml"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    let files: Vec<PathBuf> = entries.into_iter().map(walkdir::DirEntry::into_path).filter(is_data).collect();
    ensure!(!files.is_empty(), "{} holds no .json or .yaml file", directory.display());
    Ok(files)
}

fn bytes(file: &Path, budget: &mut u64) -> anyhow::Result<Vec<u8>> {
    let too_large = || anyhow!("the input is over {MAX_MIB} MiB in all; save one namespace, or list from the cluster");
    let source: Box<dyn Read> = if file == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        ensure!(std::fs::metadata(file)?.len() <= *budget, too_large());
        Box::new(std::fs::File::open(file)?)
    };
    let mut bytes = Vec::new();
    let length = source.take(*budget + 1).read_to_end(&mut bytes)?;
    *budget = budget.checked_sub(length as u64).ok_or_else(too_large)?;
    Ok(bytes)
}

/// The JSON values or YAML documents in a file.
pub(crate) fn documents(bytes: &[u8]) -> anyhow::Result<Vec<Value>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    // A replacement character in an Iris ID would aim a command at the wrong job.
    if let Some(at) = text.find('\u{fffd}').filter(|_| malformed) {
        bail!("line {} is not UTF-8; save the file as UTF-8", text[..at].matches('\n').count() + 1);
    }
    if text.trim_start().starts_with(['{', '[']) {
        return serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>().context("invalid JSON");
    }
    // The input's size bounds the counts of nodes; the limits on aliases stay.
    let budget = serde_saphyr::budget! {
        max_events: usize::MAX, max_nodes: usize::MAX, max_documents: usize::MAX, max_total_scalar_bytes: (MAX_MIB << 20) as usize,
    };
    let options = serde_saphyr::options! { budget: budget, strict_booleans: true, non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString };
    // The snippet would show lines of the file, and with them environment values.
    serde_saphyr::from_multiple_with_options(&text, options)
        .map_err(|error| anyhow!("invalid YAML: {}", error.without_snippet()))
}
