//! Writes what a parser reads as compact JSON, which takes far less memory than a tree of values.

use std::fmt;

use serde::Serialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::memory::{self, Estimate};

/// By depth, the bulky fields that nothing reads.
const UNREAD: [&[&str]; 2] = [&["data", "binaryData", "stringData"], &["managedFields"]];
/// `managedFields` can nest deeper than the JSON parser allows. The YAML parser stops before this.
const MAX_UNREAD_NESTING: usize = 80;
/// Spelled in another way, these would read as absent, and a stuck pod as healthy or as stopped.
const CRITICAL_KEYS: [&str; 11] = [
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
const PARENTS: [(&str, &str); 5] = [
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
    pub estimate: Estimate,
    /// What each entry adds, if the value that comes next is a list.
    entry: Estimate,
    in_metadata: bool,
    in_unread: bool,
    /// In maps.
    depth: usize,
    /// In maps and lists.
    nesting: usize,
}

impl Compact {
    /// For a value that is no Kubernetes object: no key is left out or checked.
    pub fn verbatim() -> Self {
        Self { depth: UNREAD.len(), entry: Estimate::of_entry(""), ..Self::default() }
    }

    fn write<E: Error>(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), E> {
        serde_json::to_writer(&mut self.json, value).map_err(E::custom)?;
        self.has_room_for(0)
    }

    fn has_room_for<E: Error>(&self, bytes: usize) -> Result<(), E> {
        memory::clear_pending();
        self.estimate.check(self.json.len() + bytes).map_err(E::custom)
    }

    /// Ends an array or object, in which each entry was followed by a comma.
    pub fn close(&mut self, bracket: u8) {
        self.json.pop_if(|last| *last == b',');
        self.json.push(bracket);
    }

    /// Takes the value of `key`, as a member of the object that is open.
    pub fn member<'de, A: MapAccess<'de>>(&mut self, key: String, map: &mut A) -> Result<(), A::Error> {
        let is_unread = !self.in_unread && UNREAD.get(self.depth).is_some_and(|keys| keys.contains(&&*key));
        if !is_unread {
            return self.write_member(&key, map);
        }
        // It is measured like the rest, since the YAML parser remembers the keys even of a map that it skips.
        let (length, estimate) = (self.json.len(), self.estimate);
        self.in_unread = true;
        self.write_member(&key, map)?;
        self.in_unread = false;
        self.json.truncate(length);
        self.estimate = estimate;
        Ok(())
    }

    fn write_member<'de, A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error> {
        if self.depth < UNREAD.len() && !self.in_unread {
            self.check_key(key);
        }
        self.estimate.add_member();
        self.entry = Estimate::of_entry(key);
        self.write(key)?;
        self.json.push(b':');
        self.depth += 1;
        map.next_value_seed(&mut *self)?;
        self.depth -= 1;
        self.json.push(b',');
        Ok(())
    }

    fn check_key(&mut self, key: &str) {
        let letters = || key.bytes().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase());
        let is_alike = |right: &&str| *right != key && letters().eq(right.bytes().map(|it| it.to_ascii_lowercase()));
        if let Some(right) = CRITICAL_KEYS.into_iter().find(is_alike) {
            self.misspelt.get_or_insert((key.into(), right));
        }
        if self.depth == 0 {
            self.in_metadata = key == "metadata";
        }
        if self.depth == 0 || !self.in_metadata && key == "deletionTimestamp" {
            self.misplaced = self.misplaced.or(PARENTS.into_iter().find(|(child, _)| *child == key));
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Compact {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.in_unread && self.nesting >= MAX_UNREAD_NESTING {
            return deserializer.deserialize_ignored_any(IgnoredAny).map(drop);
        }
        self.nesting += 1;
        deserializer.deserialize_any(&mut *self)?;
        self.nesting -= 1;
        Ok(())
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
        let entry = self.entry;
        self.json.push(b'[');
        while entries.next_element_seed(&mut *self)?.is_some() {
            self.json.push(b',');
            self.estimate.add(entry);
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
        if !self.json.ends_with(b"{") {
            self.estimate.add_map();
        }
        self.close(b'}');
        Ok(())
    }
}
