//! The objects of a snapshot. Each is kept as it arrived, and decoded once for each type that is asked of it.

use std::any::Any;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::query::{Key, Only, Query};
use crate::api::wire::{DecodeError, Encoding, Field, Raw};

/// A form in which a report takes an object.
pub(crate) trait Decode: Sized + 'static {
    fn decode(object: Raw) -> Result<Self, DecodeError>;
}

impl<T: Field + 'static> Decode for T {
    fn decode(object: Raw) -> Result<Self, DecodeError> {
        object.decode()
    }
}

pub(super) struct Object {
    pub bytes: Box<[u8]>,
    encoding: Encoding,
    /// Where it was saved, if it comes from kubectl's output or a bundle.
    pub file: Option<Rc<str>>,
    decoded: RefCell<Vec<Rc<dyn Any>>>,
}

impl Object {
    pub fn json(bytes: impl Into<Box<[u8]>>, file: Option<Rc<str>>) -> Self {
        Self { bytes: bytes.into(), encoding: Encoding::Json, file, decoded: RefCell::default() }
    }

    pub fn copy_of(object: Raw) -> Self {
        match object {
            Raw::Protobuf(bytes) => Self { encoding: Encoding::Protobuf, ..Self::json(bytes, None) },
            Raw::Json(bytes) => Self::json(bytes, None),
            Raw::Parsed(value) => Self::json(value.to_string().into_bytes(), None),
        }
    }

    pub fn raw(&self) -> Raw<'_> {
        match self.encoding {
            Encoding::Protobuf => Raw::Protobuf(&self.bytes),
            Encoding::Json => Raw::Json(&self.bytes),
        }
    }

    pub fn decode<T: Decode>(&self) -> Result<Rc<T>, DecodeError> {
        if let Some(known) = self.decoded.borrow().iter().find_map(|form| form.clone().downcast().ok()) {
            return Ok(known);
        }
        let decoded = Rc::new(T::decode(self.raw())?);
        self.decoded.borrow_mut().push(decoded.clone());
        Ok(decoded)
    }

    /// Why it is left out of a list.
    pub fn gap(&self, kind: &str, error: &DecodeError) -> String {
        let name = self.raw().header().unwrap_or_default().name;
        let file = self.file.as_ref().map(|file| format!(" in {file}")).unwrap_or_default();
        format!("{kind} {name}{file}: {error}")
    }
}

/// By namespace, which is empty for a cluster-wide kind, and then by name.
type Table = BTreeMap<String, BTreeMap<Box<str>, Rc<Object>>>;

#[derive(Default)]
pub(super) struct Objects {
    /// By [`Query::table`].
    tables: BTreeMap<String, Table>,
    /// By table, made when they are first needed.
    indexes: RefCell<HashMap<String, Indexes>>,
}

/// By key and namespace.
type Indexes = BTreeMap<(Key, Option<String>), Index>;

#[derive(Default)]
struct Index {
    by_value: HashMap<String, Vec<Rc<Object>>>,
    /// An object whose key cannot be read may be the one that is looked for.
    gaps: Vec<String>,
}

impl Objects {
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub fn insert(&mut self, table: &str, namespace: &str, name: &str, object: Rc<Object>) {
        self.indexes.get_mut().remove(table);
        let names = self.tables.entry(table.into()).or_default().entry(namespace.into()).or_default();
        names.insert(name.into(), object);
    }

    /// Under the namespace and name that it gives itself.
    pub fn add(&mut self, table: &str, object: Rc<Object>) -> Result<(), DecodeError> {
        let header = object.raw().header()?;
        self.insert(table, &header.namespace, &header.name, object.clone());
        Ok(())
    }

    pub fn get(&self, table: &str, namespace: &str, name: &str) -> Option<&Rc<Object>> {
        self.tables.get(table)?.get(namespace)?.get(name)
    }

    /// Each with its table, namespace and name.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str, &str, &Rc<Object>)> {
        self.tables.iter().flat_map(|(table, namespaces)| {
            namespaces.iter().flat_map(move |(namespace, names)| {
                names.iter().map(move |(name, object)| (&**table, &**namespace, &**name, object))
            })
        })
    }

    pub fn namespaces(&self, table: &str) -> BTreeSet<&str> {
        self.tables.get(table).into_iter().flat_map(Table::keys).map(String::as_str).collect()
    }

    /// In one namespace, or in all.
    pub fn within(&self, table: &str, namespace: Option<&str>) -> impl Iterator<Item = &Rc<Object>> {
        let table = self.tables.get(table);
        let one = table.zip(namespace).and_then(|(table, namespace)| table.get(namespace));
        let all = table.filter(|_| namespace.is_none()).into_iter().flat_map(Table::values);
        one.into_iter().chain(all).flat_map(BTreeMap::values)
    }

    /// Also says why some could not be told to match or not.
    pub fn matching(&self, query: &Query) -> (Vec<Rc<Object>>, Vec<String>) {
        let (table, filter) = (query.table(), &query.filter);
        let all = self.within(&table, filter.namespace.as_deref());
        let (mut objects, gaps) = match &filter.key {
            None => (all.cloned().collect(), Vec::new()),
            Some((key, value)) => {
                let mut indexes = self.indexes.borrow_mut();
                let index = indexes.entry(table.clone()).or_default().entry((*key, filter.namespace.clone()));
                let index = index.or_insert_with(|| Index::of(query.resource.kind, *key, all));
                (index.by_value.get(value).cloned().unwrap_or_default(), index.gaps.clone())
            }
        };
        if filter.only == Some(Only::Terminating) {
            objects.retain(|object| !object.raw().header().is_ok_and(|header| !header.terminating));
        }
        (objects, gaps)
    }
}

impl Index {
    fn of<'a>(kind: &str, key: Key, objects: impl Iterator<Item = &'a Rc<Object>>) -> Self {
        let mut index = Self::default();
        for object in objects {
            match key.values(object) {
                Ok(values) => {
                    for value in BTreeSet::from_iter(values) {
                        index.by_value.entry(value).or_default().push(object.clone());
                    }
                }
                Err(error) => index.gaps.push(object.gap(kind, &error)),
            }
            // Files can hold a whole cluster, of which little is ever looked at.
            if object.file.is_some() {
                object.decoded.take();
            }
        }
        index
    }
}
