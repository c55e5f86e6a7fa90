//! One document of a saved text: an object or a list of them, each cut down as soon as it has been parsed.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::compact::Compact;
use super::text::HOW_TO_SAVE;
use crate::survey::kinds::Kind;

/// Compact JSON.
pub(crate) struct SavedObject(pub Box<[u8]>);

pub(crate) struct SavedDocument {
    /// Everything but `items`. `None` for a bare array.
    pub rest: Option<SavedObject>,
    pub items: Option<Vec<SavedObject>>,
}

/// What an object or a list says about itself. A field of the wrong type reads as empty.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Label {
    #[serde(deserialize_with = "text")]
    pub api_version: String,
    #[serde(deserialize_with = "text")]
    pub kind: String,
    #[serde(deserialize_with = "or_empty")]
    pub metadata: LabelMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LabelMetadata {
    #[serde(deserialize_with = "text")]
    pub name: String,
    #[serde(deserialize_with = "text")]
    pub namespace: String,
    #[serde(deserialize_with = "text")]
    pub uid: String,
    #[serde(deserialize_with = "text")]
    pub resource_version: String,
    #[serde(deserialize_with = "text", rename = "continue")]
    pub next_page: String,
    pub deletion_timestamp: Value,
}

fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(Value::deserialize(deserializer)?.as_str().unwrap_or_default().into())
}

fn or_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<LabelMetadata, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// All that is kept of a kind that nothing reads, since it can still hold a namespace.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stub<'a> {
    api_version: Option<&'a str>,
    kind: Option<&'a str>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
}

impl SavedObject {
    fn new<E: Error>(Compact { json, misspelt, misplaced, .. }: Compact) -> Result<Self, E> {
        let is_unread = |stub: &Stub| {
            stub.metadata.is_some()
                && stub.kind.is_some_and(|kind| {
                    !kind.ends_with("List") && Kind::named(stub.api_version.unwrap_or_default(), kind).is_none()
                })
        };
        let stub = serde_json::from_slice::<Stub>(&json).ok();
        let is_read = stub.as_ref().is_some_and(|stub| stub.metadata.is_some() && !is_unread(stub));
        if let Some((key, field)) = misplaced.filter(|_| is_read) {
            return Err(E::custom(format!("the key {key} belongs in {field}; mend the indentation, or {HOW_TO_SAVE}")));
        }
        match (stub.filter(is_unread), misspelt) {
            (Some(stub), _) => Ok(Self(serde_json::to_vec(&stub).map_err(E::custom)?[..].into())),
            (None, None) => Ok(Self(json[..].into())),
            (None, Some((key, vital))) if key.contains('_') => Err(E::custom(format!(
                "it has snake_case keys, as from the Python client's to_dict(); pass the objects through \
                 ApiClient().sanitize_for_serialization(), or {HOW_TO_SAVE}: {key} should be {vital}"
            ))),
            (None, Some((key, vital))) => Err(E::custom(format!("Kubernetes spells the key {key:?} as {vital}"))),
        }
    }

    pub(super) fn label(&self) -> Label {
        serde_json::from_slice(&self.0).unwrap_or_default()
    }
}

impl<'de> Deserialize<'de> for SavedObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut compact = Compact::default();
        compact.deserialize(deserializer)?;
        Self::new(compact)
    }
}

impl<'de> Deserialize<'de> for SavedDocument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DocumentVisitor)
    }
}

struct DocumentVisitor;

impl<'de> Visitor<'de> for DocumentVisitor {
    type Value = SavedDocument;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object or a list")
    }

    /// serde's own error would quote the text.
    fn visit_str<E: Error>(self, _: &str) -> Result<SavedDocument, E> {
        Err(E::custom("it holds text where an object should be"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, entries: A) -> Result<SavedDocument, A::Error> {
        let items = Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(entries))?;
        Ok(SavedDocument { rest: None, items: Some(items) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<SavedDocument, A::Error> {
        let (mut rest, mut items) = (Compact::default(), None);
        rest.json.push(b'{');
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "items" if items.is_some() => return Err(A::Error::duplicate_field("items")),
                "items" => match map.next_value()? {
                    None => items = Some(Vec::new()),
                    Some(SavedDocument { rest: None, items: array }) => items = array,
                    Some(_) => return Err(A::Error::custom("items is not an array")),
                },
                _ => rest.member(key, &mut map)?,
            }
        }
        rest.close(b'}');
        Ok(SavedDocument { rest: Some(SavedObject::new(rest)?), items })
    }
}
