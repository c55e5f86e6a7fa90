//! Reads the same objects again and again, with one request however many they are.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::Vantage;
use crate::api::resource::{Collection, Resource};
use crate::api::wire::{Encoding, Raw, model};
use crate::diagnosis::facts::Lookup;
use crate::survey::evidence::each;

/// Up to this many are always read one by one.
const FEW: usize = 2;
/// And up to this many the first time, before their labels are known that would narrow a list.
const SOME: usize = 64;
/// Proxies refuse long URLs.
const MAX_SELECTOR_BYTES: usize = 2000;

#[derive(Default)]
pub(super) struct Batches {
    /// By resource and namespace. `None` once a list has failed, since someone who may not list may still get.
    selectors: RefCell<HashMap<(Resource, String), Option<String>>>,
}

impl Batches {
    pub async fn read(
        &self,
        vantage: Vantage<'_>,
        resource: Resource,
        namespace: &str,
        names: &BTreeSet<&str>,
    ) -> anyhow::Result<BTreeMap<String, Lookup<Value>>> {
        let key = (resource, namespace.to_owned());
        let selector = match self.selectors.borrow().get(&key) {
            _ if names.len() <= FEW || !vantage.is_live() => None,
            Some(known) => known.clone(),
            None => (names.len() > SOME).then(String::new),
        };
        let mut read = BTreeMap::new();
        if let Some(label_selector) = selector {
            let is_whole = label_selector.is_empty();
            let pick = |object: Raw| {
                let name = object.header()?.name.into_owned();
                names.contains(&*name).then(|| Ok((name, Lookup::Found(object.decode()?)))).transpose()
            };
            let collection = Collection { label_selector, ..resource.within(Some(namespace)) };
            match vantage.list(&collection, Encoding::Json, pick).await {
                Ok(found) => {
                    // Otherwise a label may have changed, so an object that is not listed is asked for.
                    read.extend(names.iter().filter(|_| is_whole).map(|&name| (name.to_owned(), Lookup::Missing)));
                    read.extend(found);
                }
                Err(_) => _ = self.selectors.borrow_mut().insert(key.clone(), None),
            }
        }
        let get = async |&name: &&str| Ok((name.to_owned(), vantage.get(resource, namespace, name).await?));
        let rest: Vec<anyhow::Result<_>> = each(names.iter().filter(|&&name| !read.contains_key(name)), get).await;
        read.extend(rest.into_iter().collect::<anyhow::Result<Vec<_>>>()?);
        self.selectors.borrow_mut().entry(key).or_insert_with(|| Some(narrowing(read.values())));
        Ok(read)
    }
}

/// A label selector that these objects match, and few others.
fn narrowing<'a>(objects: impl Iterator<Item = &'a Lookup<Value>>) -> String {
    let decode = |object| Raw::Parsed(object).decode::<model::Object>().unwrap_or_default().metadata.labels;
    let labels = Vec::from_iter(objects.filter_map(Lookup::found).map(decode));
    let term = |key: &String| {
        let values: BTreeSet<&str> =
            labels.iter().map(|one| one.get(key).map(|value| &**value)).collect::<Option<_>>()?;
        (!values.contains("")).then(|| (values.len(), format!("{key} in ({})", Vec::from_iter(values).join(","))))
    };
    let mut terms = Vec::from_iter(labels.iter().take(1).flat_map(BTreeMap::keys).filter_map(term));
    // The label with the most values tells them best from the rest.
    terms.sort_by_key(|(values, _)| std::cmp::Reverse(*values));
    let mut bytes = 0;
    let fits = |term: &String| (bytes + term.len() <= MAX_SELECTOR_BYTES).then(|| bytes += term.len()).is_some();
    terms.into_iter().map(|(_, term)| term).filter(fits).collect::<Vec<_>>().join(",")
}
