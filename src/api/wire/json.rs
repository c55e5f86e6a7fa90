//! JSON lists and watch streams, split into objects as they arrive.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::stream::{Advance, Frame, within_limit};
use super::{DecodeError, Header, Raw, Result};

const MALFORMED: DecodeError = DecodeError::new("malformed JSON");

pub(super) fn header<'a>(object: impl Deserializer<'a, Error = serde_json::Error>) -> Result<Header<'a>> {
    #[derive(Deserialize)]
    struct Object<'a> {
        #[serde(borrow)]
        metadata: Metadata<'a>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata<'a> {
        #[serde(borrow, default)]
        namespace: Cow<'a, str>,
        #[serde(borrow, default)]
        name: Cow<'a, str>,
        #[serde(borrow, default)]
        uid: Cow<'a, str>,
        #[serde(borrow, default)]
        resource_version: Cow<'a, str>,
        deletion_timestamp: Option<IgnoredAny>,
    }
    let Metadata { namespace, name, uid, resource_version, deletion_timestamp } = Object::deserialize(object)?.metadata;
    Ok(Header { namespace, name, uid, resource_version, terminating: deletion_timestamp.is_some() })
}

/// Parses an object. `managedFields` can nest deeper than the parser allows, so its contents are left unparsed.
pub(super) fn parse(object: &[u8]) -> Result<serde_json::Value> {
    serde_json::from_slice(object).or_else(|_| {
        let mut parts: BTreeMap<&str, &RawValue> = serde_json::from_slice(object)?;
        let mut metadata: BTreeMap<&str, &RawValue> =
            serde_json::from_str(parts.remove("metadata").ok_or(MALFORMED)?.get())?;
        metadata.remove("managedFields");
        let mut value = serde_json::to_value(parts)?;
        value["metadata"] = serde_json::to_value(metadata)?;
        Ok(value)
    })
}

/// Finds the end of a string, object or array. It remembers its place, so a value in many chunks is scanned once.
#[derive(Debug, Default)]
pub(super) struct Scanner {
    scanned: usize,
    depth: usize,
    in_string: bool,
}

impl Scanner {
    /// The value at the front of `input`, once it is whole.
    fn value<'a>(&mut self, input: &'a [u8]) -> Result<Option<&'a [u8]>> {
        while let Some(byte) = input.get(self.scanned) {
            self.scanned += 1;
            match (self.in_string, byte) {
                (true, b'\\') => self.scanned += 1,
                (_, b'"') => self.in_string = !self.in_string,
                (false, b'{' | b'[') => self.depth += 1,
                (false, b'}' | b']') => self.depth = self.depth.checked_sub(1).ok_or(MALFORMED)?,
                _ if self.depth == 0 && !self.in_string => return Err(MALFORMED),
                _ => {}
            }
            if self.depth == 0 && !self.in_string {
                return Ok(Some(&input[..std::mem::take(&mut self.scanned)]));
            }
        }
        within_limit(input.len() as u64).map(|_| None)
    }

    /// Takes one watch event from the front of `input`.
    pub fn watch_step<'a>(&mut self, input: &'a [u8]) -> Result<Advance<'a>> {
        #[derive(Deserialize)]
        struct WatchEvent<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        if input.first().is_some_and(u8::is_ascii_whitespace) {
            return Ok(Advance::Took(1, None));
        }
        let Some(text) = self.value(input)? else { return Ok(Advance::NeedMore) };
        let event: WatchEvent = serde_json::from_slice(text)?;
        let frame = Frame::event(event.r#type.as_bytes(), Raw::Json(event.object.get().as_bytes()))?;
        Ok(Advance::Took(text.len(), Some(frame)))
    }
}

#[derive(Debug, Default)]
pub(super) struct List {
    scanner: Scanner,
    place: Place,
    has_items: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Start,
    Key,
    Metadata,
    BeforeItems,
    Items,
    OtherValue,
    Done,
}

impl List {
    /// A body without `items`, such as a proxy's error, is not an empty list.
    pub fn is_done(&self) -> bool {
        self.place == Place::Done && self.has_items
    }

    pub fn step<'a>(&mut self, input: &'a [u8]) -> Result<Advance<'a>> {
        let Some(&first) = input.first() else { return Ok(Advance::NeedMore) };
        let (taken, place) = match (self.place, first) {
            (place, b' ' | b'\n' | b'\r' | b'\t' | b',' | b':') => (1, place),
            (Place::Start, b'{') | (Place::Items, b']') => (1, Place::Key),
            (Place::Key, b'}') => (1, Place::Done),
            (Place::BeforeItems, b'[') => (1, Place::Items),
            (Place::BeforeItems, b'n') if input.len() < 4 => return Ok(Advance::NeedMore),
            (Place::BeforeItems, b'n') if input.starts_with(b"null") => (4, Place::Key),
            (Place::Start | Place::BeforeItems | Place::Done, _) => return Err(MALFORMED),
            (Place::Key | Place::Metadata | Place::Items | Place::OtherValue, _) => return self.take_value(input),
        };
        self.has_items |= place == Place::BeforeItems;
        self.place = place;
        Ok(Advance::Took(taken, None))
    }

    fn take_value<'a>(&mut self, input: &'a [u8]) -> Result<Advance<'a>> {
        let Some(value) = self.scanner.value(input)? else { return Ok(Advance::NeedMore) };
        let (place, frame) = match (self.place, value) {
            (Place::Key, b"\"metadata\"") => (Place::Metadata, None),
            (Place::Key, b"\"items\"") => (Place::BeforeItems, None),
            (Place::Key, _) => (Place::OtherValue, None),
            (Place::Metadata, _) => (Place::Key, Some(Frame::ListMeta(Raw::Json(value)))),
            (Place::Items, _) => (Place::Items, Some(Frame::Object(Raw::Json(value)))),
            _ => (Place::Key, None),
        };
        self.place = place;
        Ok(Advance::Took(value.len(), frame))
    }
}
