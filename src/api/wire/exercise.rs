//! Drives a decoder for the property tests and the fuzzer.

use super::{DecodeError, Decoder, Encoding, Frame, Shape, model};

pub const FRAMINGS: [(Encoding, Shape); 4] = [
    (Encoding::Protobuf, Shape::List),
    (Encoding::Protobuf, Shape::Watch),
    (Encoding::Json, Shape::List),
    (Encoding::Json, Shape::Watch),
];

/// The pods in `body` when it arrives in chunks of `size`, or `None` if the body is refused.
pub fn pods((encoding, shape): (Encoding, Shape), body: &[u8], size: usize) -> Option<Vec<Option<model::Pod>>> {
    let (mut decoder, mut pods) = (Decoder::new(encoding, shape), Vec::new());
    let mut sink = |frame: Frame| {
        match frame {
            Frame::Object(raw) | Frame::Deleted(raw) => pods.push(raw.header().and(raw.decode()).ok()),
            Frame::ListMeta(raw) => drop(raw.decode::<model::ListMeta>()),
            Frame::Bookmark(raw) => drop(raw.header()),
            Frame::Error(raw) => drop(raw.decode::<model::Status>()),
        }
        Ok::<(), DecodeError>(())
    };
    body.chunks(size).try_for_each(|chunk| decoder.push(chunk, &mut sink)).and(decoder.finish()).ok().map(|()| pods)
}
