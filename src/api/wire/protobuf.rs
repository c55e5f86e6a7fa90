//! Kubernetes' protobuf envelopes, read in place.

use bytes::Buf;
use prost::encoding::{WireType, decode_key, decode_varint};

use super::stream::{Advance, Frame, within_limit};
use super::{DecodeError, Header, Raw, Result};

const MAGIC: &[u8] = b"k8s\0";
const MALFORMED: DecodeError = DecodeError::new("malformed protobuf");

/// The most bytes that a field's key and length take.
const MAX_PREFIX: usize = 20;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
    Fixed,
}

impl<'a> Value<'a> {
    pub fn bytes(self) -> Result<&'a [u8]> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(MALFORMED) }
    }

    pub fn varint(self) -> Result<u64> {
        if let Self::Varint(number) = self { Ok(number) } else { Err(MALFORMED) }
    }

    /// The tags and values of a message. Stop at the first error.
    pub fn fields(self) -> Result<impl Iterator<Item = Result<(u32, Value<'a>)>>> {
        let mut rest = self.bytes()?;
        Ok(std::iter::from_fn(move || rest.has_remaining().then(|| next_field(&mut rest))))
    }

    /// The first field with this tag, or an empty one.
    fn get(self, wanted: u32) -> Result<Value<'a>> {
        for field in self.fields()? {
            let (tag, value) = field?;
            if tag == wanted {
                return Ok(value);
            }
        }
        Ok(Self::Bytes(&[]))
    }
}

fn next_field<'a>(rest: &mut &'a [u8]) -> Result<(u32, Value<'a>)> {
    let (tag, wire_type) = decode_key(rest).map_err(|_| MALFORMED)?;
    let take = |rest: &mut &'a [u8], length: u64| {
        usize::try_from(length).ok().and_then(|length| rest.split_off(..length)).ok_or(MALFORMED)
    };
    let value = match wire_type {
        WireType::Varint => Value::Varint(decode_varint(rest).map_err(|_| MALFORMED)?),
        WireType::LengthDelimited => {
            let length = decode_varint(rest).map_err(|_| MALFORMED)?;
            Value::Bytes(take(rest, length)?)
        }
        WireType::ThirtyTwoBit => take(rest, 4).map(|_| Value::Fixed)?,
        WireType::SixtyFourBit => take(rest, 8).map(|_| Value::Fixed)?,
        WireType::StartGroup | WireType::EndGroup => return Err(MALFORMED),
    };
    Ok((tag, value))
}

pub(super) fn header(object: &[u8]) -> Result<Header<'_>> {
    let mut header = Header::default();
    for field in Value::Bytes(object).get(1)?.fields()? {
        match field? {
            (1, value) => header.name = String::from_utf8_lossy(value.bytes()?),
            (3, value) => header.namespace = String::from_utf8_lossy(value.bytes()?),
            (5, value) => header.uid = String::from_utf8_lossy(value.bytes()?),
            (6, value) => header.resource_version = String::from_utf8_lossy(value.bytes()?),
            // Go writes its zero time as an empty message here, and as null in JSON.
            (9, value) => header.terminating = !value.bytes()?.is_empty(),
            _ => {}
        }
    }
    Ok(header)
}

/// The object inside a `runtime.Unknown`.
pub(super) fn unwrap(envelope: &[u8]) -> Result<&[u8]> {
    Value::Bytes(envelope.strip_prefix(MAGIC).ok_or(MALFORMED)?).get(2)?.bytes()
}

/// Takes one length-prefixed `WatchEvent` from the front of `input`.
pub(super) fn watch_step(input: &[u8]) -> Result<Advance<'_>> {
    let Some((length, rest)) = input.split_first_chunk() else { return Ok(Advance::NeedMore) };
    let length = within_limit(u32::from_be_bytes(*length).into())?;
    let Some(event) = rest.get(..length).map(Value::Bytes) else { return Ok(Advance::NeedMore) };
    let object = unwrap(event.get(2)?.get(1)?.bytes()?)?;
    Ok(Advance::Took(4 + length, Some(Frame::event(event.get(1)?.bytes()?, Raw::Protobuf(object))?)))
}

/// Where a reader is in a list. The list is one field of the envelope, so that field is entered and not buffered.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) enum List {
    #[default]
    Magic,
    Envelope,
    Items {
        remaining: u64,
    },
    Done,
}

impl List {
    pub fn step<'a>(&mut self, input: &'a [u8]) -> Result<Advance<'a>> {
        match self {
            Self::Magic if input.len() < MAGIC.len() => return Ok(Advance::NeedMore),
            Self::Magic if !input.starts_with(MAGIC) => return Err(MALFORMED),
            Self::Magic => {
                *self = Self::Envelope;
                return Ok(Advance::Took(MAGIC.len(), None));
            }
            Self::Done => return Ok(Advance::Took(input.len(), None)),
            Self::Envelope | Self::Items { .. } => {}
        }

        let mut rest = input;
        let (tag, length) = match decode_key(&mut rest).and_then(|key| Ok((key, decode_varint(&mut rest)?))) {
            Ok(((tag, WireType::LengthDelimited), length)) => (tag, length),
            Err(_) if input.len() < MAX_PREFIX => return Ok(Advance::NeedMore),
            _ => return Err(MALFORMED),
        };
        let prefix = input.len() - rest.len();
        let items = |remaining| if remaining == 0 { Self::Done } else { Self::Items { remaining } };
        if *self == Self::Envelope && tag == 2 {
            *self = items(length);
            return Ok(Advance::Took(prefix, None));
        }

        let Some(body) = rest.get(..within_limit(length)?) else { return Ok(Advance::NeedMore) };
        let taken = prefix + body.len();
        let Self::Items { remaining } = *self else { return Ok(Advance::Took(taken, None)) };
        *self = items(remaining.checked_sub(taken as u64).ok_or(MALFORMED)?);
        let frame = match tag {
            1 => Some(Frame::ListMeta(Raw::Protobuf(body))),
            2 => Some(Frame::Object(Raw::Protobuf(body))),
            _ => None,
        };
        Ok(Advance::Took(taken, frame))
    }
}
