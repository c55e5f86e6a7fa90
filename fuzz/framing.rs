//! No body may panic a decoder, or read differently in small chunks than in one.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the modules are private to the product, so they are compiled in whole")]

#[path = "../src/diagnosis/deadline.rs"]
pub(crate) mod deadline;
#[path = "../src/api/wire/mod.rs"]
mod wire;

mod diagnosis {
    pub(crate) use crate::deadline;
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&size, body)) = input.split_first_chunk() else { return };
    for framing in wire::exercise::FRAMINGS {
        assert_eq!(
            wire::exercise::pods(framing, body, usize::from(u16::from_le_bytes(size)) + 1),
            wire::exercise::pods(framing, body, usize::MAX)
        );
    }
});
