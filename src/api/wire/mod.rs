//! The seam between bytes and objects. Callers see [`Raw`] objects and never know the encoding.

#[cfg(any(test, fuzzing))]
pub(crate) mod exercise;
mod field;
mod json;
pub(crate) mod model;
pub(crate) mod objects;
mod protobuf;
mod stream;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub(crate) use field::{Field, Time, Typed};
pub(crate) use stream::{Decoder, Frame, MAX_OBJECT_BYTES, Shape};

/// Never holds a value from the object, which could be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct DecodeError(Cow<'static, str>);

impl DecodeError {
    pub const TRUNCATED: Self = Self::new("the body is truncated");

    pub const fn new(reason: &'static str) -> Self {
        Self(Cow::Borrowed(reason))
    }

    fn within(self, field: &str) -> Self {
        Self(format!("{field}: {self}").into())
    }
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        Self(format!("unexpected JSON at byte {} of line {}", error.column(), error.line()).into())
    }
}

type Result<T> = std::result::Result<T, DecodeError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Protobuf,
    Json,
}

/// One object, not yet decoded.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Raw<'a> {
    Protobuf(&'a [u8]),
    Json(&'a [u8]),
    /// From a saved dump.
    Parsed(&'a serde_json::Value),
}

/// The part of an object that decides whether the rest is worth decoding.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Header<'a> {
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub uid: Cow<'a, str>,
    pub resource_version: Cow<'a, str>,
    pub terminating: bool,
}

impl<'a> Raw<'a> {
    /// The object that is the whole body of a response.
    pub fn whole(encoding: Encoding, body: &'a [u8]) -> Result<Self> {
        match encoding {
            Encoding::Protobuf => protobuf::unwrap(body).map(Self::Protobuf),
            Encoding::Json => Ok(Self::Json(body)),
        }
    }

    /// Reads the header without allocating.
    pub fn header(self) -> Result<Header<'a>> {
        match self {
            Self::Protobuf(bytes) => protobuf::header(bytes),
            Self::Json(bytes) => json::header(&mut serde_json::Deserializer::from_slice(bytes)),
            Self::Parsed(value) => json::header(value),
        }
    }

    pub fn decode<T: Field>(self) -> Result<T> {
        let mut object = T::default();
        match self {
            Self::Protobuf(bytes) => object.merge(protobuf::Value::Bytes(bytes))?,
            Self::Json(bytes) => object.read(&json::parse(bytes)?)?,
            Self::Parsed(value) => object.read(value)?,
        }
        Ok(object)
    }
}
