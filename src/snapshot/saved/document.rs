//! One document of a saved text: an object or a list of them, each cut down as soon as it has been parsed.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::compact::Compact;
use super::memory;
use super::text::HOW_TO_SAVE;
use crate::snapshot::kinds::Kind;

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

impl Label {
    pub fn of(json: &[u8]) -> Self {
        serde_json::from_slice(json).unwrap_or_default()
    }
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
struct MetadataOnly<'a> {
    api_version: Option<&'a str>,
    kind: Option<&'a str>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    #[serde(default, borrow, deserialize_with = "conditions", skip_serializing_if = "Option::is_none")]
    status: Option<Conditions<'a>>,
}

/// They can say why the object does not go.
#[derive(Deserialize, Serialize)]
struct Conditions<'a> {
    #[serde(borrow)]
    conditions: &'a RawValue,
}

fn conditions<'de: 'a, 'a, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Conditions<'a>>, D::Error> {
    Ok(serde_json::from_str(<&RawValue>::deserialize(deserializer)?.get()).ok())
}

impl MetadataOnly<'_> {
    fn is_of_an_unread_kind(&self) -> bool {
        let api_version = self.api_version.unwrap_or_default();
        self.kind.is_some_and(|kind| !kind.ends_with("List") && Kind::named(api_version, kind).is_none())
    }
}

impl SavedObject {
    fn new<E: Error>(whole: Compact) -> Result<Self, E> {
        let head = serde_json::from_slice::<MetadataOnly>(&whole.json).ok().filter(|head| head.metadata.is_some());
        if let Some(head) = head.as_ref().filter(|head| head.is_of_an_unread_kind()) {
            let json = serde_json::to_vec(head).map_err(E::custom)?;
            let mut reduced = Compact::verbatim();
            reduced.deserialize(&mut serde_json::Deserializer::from_slice(&json)).map_err(E::custom)?;
            return Self::keep(&reduced);
        }
        if let Some((key, field)) = whole.misplaced.filter(|_| head.is_some()) {
            return Err(E::custom(format!("the key {key} belongs in {field}; mend the indentation, or {HOW_TO_SAVE}")));
        }
        match &whole.misspelt {
            None => Self::keep(&whole),
            Some((key, right)) if key.contains('_') => Err(E::custom(format!(
                "it has snake_case keys, as from the Python client's to_dict(); pass the objects through \
                 ApiClient().sanitize_for_serialization(), or {HOW_TO_SAVE}: {key} should be {right}"
            ))),
            Some((key, right)) => Err(E::custom(format!("Kubernetes spells the key {key:?} as {right}"))),
        }
    }

    fn keep<E: Error>(Compact { json, estimate, .. }: &Compact) -> Result<Self, E> {
        memory::reserve(*estimate, json.len()).map_err(E::custom)?;
        Ok(Self(json[..].into()))
    }

    pub(super) fn label(&self) -> Label {
        Label::of(&self.0)
    }
}

impl<'de> Deserialize<'de> for SavedObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut compact = Compact::default();
        compact.deserialize(deserializer)?;
        Self::new(compact)
    }
}

/// Any value, within the limits of an object.
pub(super) struct BoundedValue(pub Value);

impl<'de> Deserialize<'de> for BoundedValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut compact = Compact::verbatim();
        compact.deserialize(deserializer)?;
        let SavedObject(json) = SavedObject::keep(&compact)?;
        serde_json::from_slice(&json).map(Self).map_err(D::Error::custom)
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
