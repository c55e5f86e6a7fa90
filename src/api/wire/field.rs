//! How each kind of field is read from protobuf and from JSON.
//!
//! prost's derived messages are not used because they reject a string that is not UTF-8. The API server stores such
//! strings, so one tenant's environment value could hide a pod.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value as Json;

pub(super) use super::protobuf::Value;
use super::{DecodeError, Result};
use crate::diagnosis::deadline::parse_rfc3339;

pub(crate) trait Field: Default {
    /// Takes in one occurrence of the field on the protobuf wire.
    fn merge(&mut self, value: Value) -> Result<()>;
    /// Takes in the field's JSON value, which is not null.
    fn read(&mut self, value: &Json) -> Result<()>;
    /// The parts of the value that [`Self::read`] looks at.
    fn project(value: &Json) -> Json {
        value.clone()
    }
}

fn read_unless_null(field: &mut impl Field, value: Option<&Json>) -> Result<()> {
    value.filter(|value| !value.is_null()).map_or(Ok(()), |value| field.read(value))
}

pub(super) fn read_member(field: &mut impl Field, parent: &Json, names: &[&str]) -> Result<()> {
    if names == [""] {
        return field.read(parent);
    }
    let members = object(parent)?;
    names.iter().try_for_each(|name| read_unless_null(field, members.get(*name)).map_err(|error| error.within(name)))
}

pub(super) fn project_member<T: Field>(kept: &mut serde_json::Map<String, Json>, parent: &Json, names: &[&str]) {
    if names != [""] {
        kept.extend(
            names.iter().filter_map(|&name| {
                Some((name.into(), T::project(parent.get(name).filter(|value| !value.is_null())?)))
            }),
        );
    } else if let Json::Object(inline) = T::project(parent) {
        kept.extend(inline);
    }
}

fn object(value: &Json) -> Result<&serde_json::Map<String, Json>> {
    value.as_object().ok_or(DecodeError::new("expected an object"))
}

/// Declares structs from rows of `protobuf-tag "jsonName" field: Type`.
///
/// Every field needs its tag, or it would read as empty from protobuf. `"a" | "b"` takes either name, and `""` is a
/// message that JSON writes inline. An object that is only ever read as JSON needs no row here: see [`Typed`].
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($tag:literal $json:literal $(| $alias:literal)* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub(crate) struct $name { $(pub $field: $type,)* }

        const _: () = { $(assert!($tag != 0, concat!($json, " needs its protobuf tag"));)* };

        impl Field for $name {
            fn merge(&mut self, value: Value) -> Result<()> {
                for field in value.fields()? {
                    let (tag, value) = field?;
                    $(if tag == $tag { Field::merge(&mut self.$field, value).map_err(|error| error.within($json))?; })*
                }
                Ok(())
            }

            fn read(&mut self, value: &Json) -> Result<()> {
                $(read_member(&mut self.$field, value, &[$json $(, $alias)*])?;)*
                Ok(())
            }

            fn project(value: &Json) -> Json {
                let mut kept = serde_json::Map::new();
                $($crate::api::wire::field::project_member::<$type>(&mut kept, value, &[$json $(, $alias)*]);)*
                kept.into()
            }
        }
    )*};
}
pub(super) use messages;

impl Field for String {
    fn merge(&mut self, value: Value) -> Result<()> {
        *self = String::from_utf8_lossy(value.bytes()?).into_owned();
        Ok(())
    }

    fn read(&mut self, value: &Json) -> Result<()> {
        *self = match value {
            Json::String(text) => text.clone(),
            // YAML written by hand leaves out the quotes.
            Json::Bool(true) => "True".into(),
            Json::Bool(false) => "False".into(),
            Json::Number(number) => number.to_string(),
            _ => return Err(DecodeError::new("expected a string")),
        };
        Ok(())
    }
}

impl Field for i64 {
    fn merge(&mut self, value: Value) -> Result<()> {
        value.varint().map(|number| *self = number as i64)
    }

    fn read(&mut self, value: &Json) -> Result<()> {
        value.as_i64().map(|number| *self = number).ok_or(DecodeError::new("expected an integer"))
    }
}

impl Field for bool {
    fn merge(&mut self, value: Value) -> Result<()> {
        value.varint().map(|number| *self = number != 0)
    }

    fn read(&mut self, value: &Json) -> Result<()> {
        value.as_bool().map(|flag| *self = flag).ok_or(DecodeError::new("expected true or false"))
    }
}

/// A message of which only the presence matters.
impl Field for () {
    fn merge(&mut self, _: Value) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, _: &Json) -> Result<()> {
        Ok(())
    }

    fn project(_: &Json) -> Json {
        serde_json::Map::new().into()
    }
}

/// A subtree that is taken as it is.
impl Field for Json {
    fn merge(&mut self, _: Value) -> Result<()> {
        Err(DecodeError::new("expected JSON, not protobuf"))
    }

    fn read(&mut self, value: &Json) -> Result<()> {
        value.clone_into(self);
        Ok(())
    }
}

/// One of k8s-openapi's types. Ask for it as JSON: from protobuf it is an error.
#[derive(Clone, Debug, Default)]
pub(crate) struct Typed<T>(pub T);

impl<T> std::ops::Deref for Typed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Default + serde::de::DeserializeOwned> Field for Typed<T> {
    fn merge(&mut self, value: Value) -> Result<()> {
        Json::Null.merge(value)
    }

    fn read(&mut self, value: &Json) -> Result<()> {
        // serde's own message would quote the value.
        self.0 = T::deserialize(value).map_err(|_| DecodeError::new("a field has the wrong type"))?;
        Ok(())
    }
}

impl<T: Field> Field for Option<T> {
    fn merge(&mut self, value: Value) -> Result<()> {
        self.get_or_insert_default().merge(value)
    }

    fn read(&mut self, value: &Json) -> Result<()> {
        self.get_or_insert_default().read(value)
    }

    fn project(value: &Json) -> Json {
        T::project(value)
    }
}

impl<T: Field> Field for Vec<T> {
    fn merge(&mut self, value: Value) -> Result<()> {
        self.push_mut(T::default()).merge(value)
    }

    fn read(&mut self, value: &Json) -> Result<()> {
        let items = value.as_array().ok_or(DecodeError::new("expected a list"))?;
        items.iter().try_for_each(|item| read_unless_null(self.push_mut(T::default()), Some(item)))
    }

    fn project(value: &Json) -> Json {
        value.as_array().into_iter().flatten().map(T::project).collect()
    }
}

impl<T: Field> Field for BTreeMap<String, T> {
    fn merge(&mut self, value: Value) -> Result<()> {
        let (mut key, mut entry) = (String::new(), T::default());
        for field in value.fields()? {
            match field? {
                (1, value) => key.merge(value)?,
                (2, value) => entry.merge(value)?,
                _ => {}
            }
        }
        self.insert(key, entry);
        Ok(())
    }

    fn read(&mut self, value: &Json) -> Result<()> {
        object(value)?
            .iter()
            .try_for_each(|(key, value)| read_unless_null(self.entry(key.clone()).or_default(), Some(value)))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Quantity(pub String);

impl Field for Quantity {
    fn merge(&mut self, value: Value) -> Result<()> {
        value.fields()?.try_for_each(|field| if let (1, text) = field? { self.0.merge(text) } else { Ok(()) })
    }

    /// Whatever it holds, a quantity must not cost the pod its place in the view.
    fn read(&mut self, value: &Json) -> Result<()> {
        self.0 = value.as_str().map_or_else(|| value.to_string(), Into::into);
        Ok(())
    }
}

/// A timestamp that never fails to decode, so that a malformed one is a finding about its pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Time {
    #[default]
    Absent,
    At(Timestamp),
    Malformed(String),
}

impl Time {
    pub fn timestamp(&self) -> Option<Timestamp> {
        if let Self::At(timestamp) = self { Some(*timestamp) } else { None }
    }
}

impl Field for Time {
    fn merge(&mut self, value: Value) -> Result<()> {
        for field in value.fields()? {
            if let (1, seconds) = field? {
                let seconds = seconds.varint()? as i64;
                *self =
                    Timestamp::from_second(seconds).map_or_else(|_| Self::Malformed(format!("@{seconds}")), Self::At);
            }
        }
        Ok(())
    }

    fn read(&mut self, value: &Json) -> Result<()> {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        *self = parse_rfc3339(&text).map_or(Self::Malformed(text), Self::At);
        Ok(())
    }
}
