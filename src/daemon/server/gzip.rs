//! One gzip stream, joined from pieces that were compressed apart. A piece can so be used again in the next response.

use std::cell::RefCell;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc, CrcWriter};

/// With no name, time or system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

thread_local! {
    /// A new one for each piece would leave the heap in shreds.
    static ENCODER: RefCell<DeflateEncoder<Vec<u8>>> = DeflateEncoder::new(Vec::new(), Compression::fast()).into();
}

/// Deflate blocks that end on a whole byte, and refer to nothing before them.
#[derive(Debug, Default)]
pub(crate) struct Piece {
    blocks: Vec<u8>,
    crc: Crc,
}

impl Piece {
    pub fn new(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Self> {
        ENCODER.with_borrow_mut(|encoder| {
            encoder.reset(Vec::new())?;
            let mut out = BufWriter::with_capacity(32 << 10, CrcWriter::new(encoder));
            write(&mut out)?;
            out.flush()?;
            let mut piece = Self { blocks: std::mem::take(out.get_mut().get_mut().get_mut()), crc: Crc::new() };
            piece.blocks.shrink_to_fit();
            piece.crc.combine(out.get_ref().crc());
            Ok(piece)
        })
    }

    pub fn is_empty(&self) -> bool {
        self.crc.amount() == 0
    }
}

#[derive(Debug, Default)]
pub(crate) struct Gzip(Vec<Arc<Piece>>);

impl Gzip {
    pub fn push(&mut self, piece: Arc<Piece>) {
        self.0.push(piece);
    }

    pub fn write(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        Piece::new(write).map(|piece| self.push(piece.into()))
    }

    pub(super) fn finish(mut self) -> Self {
        let mut crc = Crc::new();
        self.0.iter().for_each(|piece| crc.combine(&piece.crc));
        let trailer = [&LAST_BLOCK[..], &crc.sum().to_le_bytes(), &crc.amount().to_le_bytes()].concat();
        let framing = |blocks| Arc::new(Piece { blocks, crc: Crc::new() });
        self.0.insert(0, framing(HEADER.into()));
        self.push(framing(trailer));
        self
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(|piece| piece.blocks.len()).sum()
    }

    /// The rest of the piece in which that byte lies.
    pub(super) fn rest_at(&self, mut position: usize) -> &[u8] {
        for Piece { blocks, .. } in self.0.iter().map(Arc::as_ref) {
            match position.checked_sub(blocks.len()) {
                Some(beyond) => position = beyond,
                None => return &blocks[position..],
            }
        }
        &[]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_in_any_order_read_as_one_member() {
        let piece = |text: String| Arc::new(Piece::new(|out| out.write_all(text.as_bytes())).unwrap());
        let (long, mut gzip) = ("line\n".repeat(50_000), Gzip::default());
        let again = piece(long.clone());
        [again.clone(), piece(String::new()), piece("é".into()), again].into_iter().for_each(|one| gzip.push(one));
        let (gzip, mut bytes) = (gzip.finish(), Vec::<u8>::new());
        while bytes.len() < gzip.len() {
            bytes.extend(gzip.rest_at(bytes.len()).iter().take(100));
        }
        let text = io::read_to_string(flate2::read::GzDecoder::new(&*bytes)).unwrap();
        assert_eq!(text, format!("{long}é{long}"));
    }
}
