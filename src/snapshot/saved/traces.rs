//! Looks through text that is not parsed for signs that a pod would be lost with it.

use std::io::{self, Read};
use std::sync::LazyLock;

use regex::bytes::Regex;

/// With its value, since a JSONPath or a jq filter on a prompt line has the bare word.
const DELETION: &str = r#"(?i)deletion_?timestamp\W{0,3}:[\s\\]*["'“0-9]"#;
/// What comes before that in a list or an object that was cut short.
const OPENING: &str = r#"\bitems"?\s*:|creationTimestamp"?\s*:\s*["'0-9]"#;
/// How much of one piece is searched again with the next.
const OVERLAP_BYTES: usize = 64;

/// A search in a text that comes in pieces.
pub(super) struct Search {
    pattern: &'static Regex,
    tail: Vec<u8>,
    found: bool,
}

impl Search {
    pub fn for_deletion() -> Self {
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(DELETION).expect("the pattern is valid"));
        Self { pattern: &PATTERN, tail: Vec::new(), found: false }
    }

    pub fn for_objects() -> Self {
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&format!("{OPENING}|{DELETION}")).expect("the pattern is valid"));
        Self { pattern: &PATTERN, tail: Vec::new(), found: false }
    }

    /// Whether there was a match, in this piece or before it.
    pub fn finds(&mut self, piece: &[u8]) -> bool {
        if !self.found {
            // Without its zero bytes, a key in UTF-16 reads as it does in UTF-8.
            self.tail.extend(piece.iter().filter(|byte| **byte != 0));
            self.found = self.pattern.is_match(&self.tail);
            self.tail.drain(..self.tail.len().saturating_sub(OVERLAP_BYTES));
        }
        self.found
    }
}

/// A file that is searched as it is read.
pub(super) struct Searched<R>(pub R, pub Search);

impl<R: Read> Searched<R> {
    /// Reads the rest, at the cost of `budget`. True only if the whole file is known to have no match.
    pub fn proves_clear(mut self, budget: &mut u64) -> bool {
        let mut buffer = [0; 8192];
        while !self.1.found && *budget > 0 {
            match self.read(&mut buffer) {
                Ok(0) => return true,
                Ok(length) => *budget = budget.saturating_sub(length as u64),
                Err(_) => break,
            }
        }
        false
    }
}

impl<R: Read> Read for Searched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.finds(&buffer[..length]);
        Ok(length)
    }
}
