//! Writes what a parser reads as compact JSON, which takes far less memory than a tree of values.

use std::fmt;

use serde::Serialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::api::wire::MAX_OBJECT_BYTES;

/// By depth, the bulky fields that nothing reads.
const UNREAD: [&[&str]; 2] = [&["data", "binaryData", "stringData"], &["managedFields"]];
/// Spelled in another way, these would read as absent, and a stuck pod as healthy or as stopped.
const VITAL: [&str; 11] = [
    "apiVersion",
    "metadata",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "finalizers",
    "spec",
    "nodeName",
    "status",
    "containerStatuses",
    "involvedObject",
];
/// With the field that each belongs in. One level too far out, as after a lost indentation, they would read as absent too.
const NESTED: [(&str, &str); 5] = [
    ("deletionTimestamp", "metadata"),
    ("deletionGracePeriodSeconds", "metadata"),
    ("finalizers", "metadata"),
    ("nodeName", "spec"),
    ("containerStatuses", "status"),
];

#[derive(Default)]
pub(super) struct Compact {
    pub json: Vec<u8>,
    /// A key as it was found, and as Kubernetes spells it.
    pub misspelt: Option<(String, &'static str)>,
    /// A key, and the field that it belongs in.
    pub misplaced: Option<(&'static str, &'static str)>,
    in_metadata: bool,
    depth: usize,
}

impl Compact {
    fn write<E: Error>(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), E> {
        serde_json::to_writer(&mut self.json, value).map_err(E::custom)?;
        self.has_room_for(0)
    }

    fn has_room_for<E: Error>(&self, bytes: usize) -> Result<(), E> {
        let fits = self.json.len() + bytes <= MAX_OBJECT_BYTES;
        if fits { Ok(()) } else { Err(E::custom("an object is larger than 32 MiB, which Kubernetes cannot store")) }
    }

    /// Ends an array or object, in which each entry was followed by a comma.
    pub fn close(&mut self, bracket: u8) {
        self.json.pop_if(|last| *last == b',');
        self.json.push(bracket);
    }

    /// Takes the value of `key`, as a member of the object that is open.
    pub fn member<'de, A: MapAccess<'de>>(&mut self, key: String, map: &mut A) -> Result<(), A::Error> {
        if let Some(unread) = UNREAD.get(self.depth) {
            if unread.contains(&&*key) {
                return map.next_value::<IgnoredAny>().map(drop);
            }
            let letters = || key.bytes().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase());
            let alike =
                |vital: &&str| **vital != key && letters().eq(vital.bytes().map(|letter| letter.to_ascii_lowercase()));
            if let Some(vital) = VITAL.into_iter().find(alike) {
                self.misspelt.get_or_insert((key.clone(), vital));
            }
        }
        if self.depth == 0 {
            self.in_metadata = key == "metadata";
        }
        if self.depth == 0 || self.depth == 1 && !self.in_metadata && key == "deletionTimestamp" {
            self.misplaced = self.misplaced.or(NESTED.into_iter().find(|(nested, _)| *nested == key));
        }
        self.write(&key)?;
        self.json.push(b':');
        self.depth += 1;
        map.next_value_seed(&mut *self)?;
        self.depth -= 1;
        self.json.push(b',');
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Compact {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Compact {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.write(&())
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        self.write(&())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.write(&value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.write(&value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.write(&value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.write(&value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.has_room_for(value.len())?;
        self.write(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.json.push(b'[');
        while entries.next_element_seed(&mut *self)?.is_some() {
            self.json.push(b',');
            self.has_room_for(0)?;
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.json.push(b'{');
        while let Some(key) = map.next_key()? {
            self.member(key, &mut map)?;
        }
        self.close(b'}');
        Ok(())
    }
}
