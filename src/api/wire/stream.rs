//! Turns the chunks of a response body into frames. At most one object is buffered.

use super::{DecodeError, Encoding, Raw, Result, json, protobuf};

/// etcd stores at most 1.5 MiB by default, which JSON's escapes can make six times larger.
pub(crate) const MAX_OBJECT_BYTES: usize = 32 << 20;

/// The buffer's size is given back above this, so that one huge object does not cost memory for good.
const KEPT_BUFFER_BYTES: usize = 128 << 10;

/// How much of a chunk is copied at a time while an object that began in an earlier chunk is completed.
const TOP_UP_BYTES: usize = 4 << 10;

pub(super) fn within_limit(length: u64) -> Result<usize> {
    let length = usize::try_from(length).ok().filter(|length| *length <= MAX_OBJECT_BYTES);
    length.ok_or(DecodeError::new("an object is larger than 32 MiB"))
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Frame<'a> {
    ListMeta(Raw<'a>),
    /// An item of a list, or an added or modified object.
    Object(Raw<'a>),
    Deleted(Raw<'a>),
    Bookmark(Raw<'a>),
    /// Holds a `Status`.
    Error(Raw<'a>),
}

impl<'a> Frame<'a> {
    pub(super) fn event(kind: &[u8], object: Raw<'a>) -> Result<Self> {
        match kind {
            b"ADDED" | b"MODIFIED" => Ok(Self::Object(object)),
            b"DELETED" => Ok(Self::Deleted(object)),
            b"BOOKMARK" => Ok(Self::Bookmark(object)),
            b"ERROR" => Ok(Self::Error(object)),
            _ => Err(DecodeError::new("unknown watch event type")),
        }
    }
}

pub(super) enum Advance<'a> {
    NeedMore,
    /// This many bytes, at least one, were used.
    Took(usize, Option<Frame<'a>>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    List,
    Watch,
}

#[derive(Debug)]
enum Framing {
    ProtobufList(protobuf::List),
    ProtobufWatch,
    JsonList(json::List),
    JsonWatch(json::Scanner),
}

#[derive(Debug)]
pub(crate) struct Decoder {
    framing: Framing,
    /// The start of a frame whose end has not arrived.
    partial: Vec<u8>,
}

impl Decoder {
    pub fn new(encoding: Encoding, shape: Shape) -> Self {
        let framing = match (encoding, shape) {
            (Encoding::Protobuf, Shape::List) => Framing::ProtobufList(Default::default()),
            (Encoding::Protobuf, Shape::Watch) => Framing::ProtobufWatch,
            (Encoding::Json, Shape::List) => Framing::JsonList(Default::default()),
            (Encoding::Json, Shape::Watch) => Framing::JsonWatch(Default::default()),
        };
        Self { framing, partial: Vec::new() }
    }

    /// Passes each frame that `chunk` completes to `sink`. After an error the decoder must be dropped.
    pub fn push<E: From<DecodeError>>(
        &mut self,
        mut chunk: &[u8],
        sink: &mut impl FnMut(Frame) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        while !self.partial.is_empty() && !chunk.is_empty() {
            let added = chunk.len().min(TOP_UP_BYTES);
            self.partial.extend_from_slice(&chunk[..added]);
            let left = self.framing.drain(&self.partial, sink)?.len();
            // Once what is left lies wholly in the chunk, it is read there and not copied.
            let (still_partial, used) = if left <= added { (0, added - left) } else { (left, added) };
            self.partial.drain(..self.partial.len() - still_partial);
            chunk = &chunk[used..];
        }
        if self.partial.is_empty() {
            self.partial.shrink_to(KEPT_BUFFER_BYTES);
            let left = self.framing.drain(chunk, sink)?;
            self.partial.extend_from_slice(left);
        }
        Ok(())
    }

    /// Fails if the body ended anywhere but at the end of its list or of an event.
    pub fn finish(&self) -> Result<()> {
        let whole = match &self.framing {
            Framing::ProtobufList(list) => *list == protobuf::List::Done,
            Framing::JsonList(list) => list.is_done(),
            Framing::ProtobufWatch | Framing::JsonWatch(_) => true,
        };
        if whole && self.partial.is_empty() { Ok(()) } else { Err(DecodeError::TRUNCATED) }
    }
}

impl Framing {
    /// Takes every whole frame, and returns what is left.
    fn drain<'a, E: From<DecodeError>>(
        &mut self,
        mut input: &'a [u8],
        sink: &mut impl FnMut(Frame) -> std::result::Result<(), E>,
    ) -> std::result::Result<&'a [u8], E> {
        while !input.is_empty() {
            let step = match self {
                Self::ProtobufList(list) => list.step(input),
                Self::ProtobufWatch => protobuf::watch_step(input),
                Self::JsonList(list) => list.step(input),
                Self::JsonWatch(scanner) => scanner.watch_step(input),
            };
            let Advance::Took(taken, frame) = step? else { break };
            frame.map_or(Ok(()), &mut *sink)?;
            input = &input[taken..];
        }
        Ok(input)
    }
}
