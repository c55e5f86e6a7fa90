//! The JSON or YAML in a saved text, without what a terminal, a chat or kubectl put around it. Line numbers stay.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::LazyLock;

use anyhow::{anyhow, bail, ensure};
use regex::bytes::RegexSet;

use super::memory;
use super::traces::Search;

pub(super) const HOW_TO_SAVE: &str = "save with kubectl stuck dump, or kubectl get -o json or -o yaml";
/// A longer line is passed on in pieces: compact JSON is one line.
const PIECE_BYTES: u64 = 64 << 10;
const MAX_LOG_MARKER_BYTES: usize = 1024;
/// A text with no data and no fence in this many lines is no paste.
const MAX_PROSE_LINES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Syntax {
    Json,
    Yaml,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Line {
    /// With what it is.
    Refused(&'static str),
    Noise,
    Fence,
    LogStart,
    /// Data that cannot be taken for prose.
    Opening,
    Data,
    Prompt,
    Prose,
}

/// For a line without its indentation. The first that matches decides.
const LINES: [(&str, Line); 12] = [
    (
        r"^(Error from server|error: |Unable to connect to the server|The connection to the server)",
        Line::Refused("an error of kubectl's, so objects may be missing; mend that and save again"),
    ),
    (r"^Name: ", Line::Refused("the output of kubectl describe, which has no deletion timestamp or UID")),
    (
        r"^(NAME|NAMESPACE|LAST SEEN)(\s+[A-Z(]|$)|^[a-z0-9][a-z0-9.\s-]*\s\d+/\d+\s+[A-Z]",
        Line::Refused("a table from kubectl get, which has no deletion timestamp"),
    ),
    (r"^pod/[a-z0-9.-]+$", Line::Refused("the output of kubectl get -o name")),
    (r"^\[?\{'api_version':", Line::Refused("a Python value, not JSON")),
    (r"^(Warning: |[IWE]\d{4} \d\d:\d\d|Cluster info dumped to |No resources found|#|$)", Line::Noise),
    (r"^(```|~~~)", Line::Fence),
    (r"^==== START logs for ", Line::LogStart),
    (r"^(\{|(- )?(apiVersion|kind|items|metadata):(\s|$))", Line::Opening),
    (r#"^([-}\],"']|\[\s*([{"\]]|$)|%YAML|null$|[a-z_][\w./-]*\s*:(\s|$))"#, Line::Data),
    (r"(^|[\s$#%>❯])(kubectl|oc|k|cat)\s", Line::Prompt),
    (r"[$#%>❯]$", Line::Prompt),
];

fn classify(line: &[u8]) -> Line {
    static PATTERNS: LazyLock<RegexSet> =
        LazyLock::new(|| RegexSet::new(LINES.map(|(pattern, _)| pattern)).expect("the patterns are valid"));
    PATTERNS.matches(line.trim_ascii()).iter().next().map_or(Line::Prose, |first| LINES[first].1)
}

pub(super) struct Text<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    /// What the parser has yet to take.
    ready: io::Cursor<Vec<u8>>,
    line: usize,
    /// While a line is unfinished, whether it is kept.
    keeping: Option<bool>,
    syntax: Option<Syntax>,
    in_data: bool,
    /// The indentation of the Markdown fence that is open.
    fence: Option<usize>,
    saw_fence: bool,
    /// A line that is not understood, unless a fence follows and shows it to be a remark.
    unknown_line: Option<usize>,
    /// In the lines that are not kept.
    discarded: Search,
    /// The parsers would bury this in an error of their own.
    pub failure: Option<anyhow::Error>,
}

impl<'a> Text<'a> {
    pub fn new(bytes: impl Read + 'a) -> Self {
        memory::clear_pending();
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Self {
            input: BufReader::new(Box::new(decoded)),
            ready: io::Cursor::default(),
            line: 0,
            keeping: None,
            syntax: None,
            in_data: false,
            fence: None,
            saw_fence: false,
            unknown_line: None,
            discarded: Search::for_deletion(),
            failure: None,
        }
    }

    /// Reads up to the first line of data. `None` if there is none.
    pub fn syntax(&mut self) -> anyhow::Result<Option<Syntax>> {
        while self.syntax.is_none() && self.advance()? {}
        Ok(self.syntax)
    }

    /// Adds the next line, or piece of one, to `ready`. Returns false at the end.
    fn advance(&mut self) -> anyhow::Result<bool> {
        let mut piece = Vec::new();
        if !self.read_piece(&mut piece)? {
            return self.unknown_line.filter(|_| !self.saw_fence).map_or(Ok(false), |line| Err(not_data(line)));
        }
        let keep = match self.keeping {
            Some(keep) => keep,
            None => {
                plain_indentation(&mut piece);
                self.begin_line(&piece)?
            }
        };
        self.keeping = (!piece.ends_with(b"\n")).then_some(keep);
        if keep {
            // A replacement character in a task ID would aim a command at the wrong job.
            ensure!(str::from_utf8(&piece).is_ok(), "line {} is not UTF-8; save the file as UTF-8", self.line);
            let is_yaml = self.syntax == Some(Syntax::Yaml);
            memory::add_pending(&piece, is_yaml).map_err(|why| anyhow!("line {}: {why}", self.line))?;
            self.ready.get_mut().append(&mut piece);
        } else if self.discarded.finds(&piece) {
            bail!(
                "line {} has a deletionTimestamp, but reads as a prompt or a remark; put the object on lines of its \
                 own, or {HOW_TO_SAVE}",
                self.line
            );
        }
        Ok(true)
    }

    /// Never ends inside a character.
    fn read_piece(&mut self, piece: &mut Vec<u8>) -> io::Result<bool> {
        let length = self.input.by_ref().take(PIECE_BYTES).read_until(b'\n', piece)?;
        for _ in 0..if piece.ends_with(b"\n") { 0 } else { 3 } {
            if let Some(&continuation @ 0x80..0xc0) = self.input.fill_buf()?.first() {
                piece.push(continuation);
                self.input.consume(1);
            }
        }
        Ok(length > 0)
    }

    /// Whether the line is data. For one that is not, a replacement is added to `ready`.
    fn begin_line(&mut self, line: &[u8]) -> anyhow::Result<bool> {
        self.line += 1;
        let text = line.trim_ascii_start();
        let indent = line.len() - text.len();
        if self.in_data && indent > self.fence.unwrap_or(0) {
            return Ok(true);
        }
        let outside_fences = self.saw_fence && self.fence.is_none() && !self.in_data;
        let mut replacement: &[u8] = b"\n";
        match classify(text) {
            Line::Refused(what) => bail!("line {} is {what}; {HOW_TO_SAVE}", self.line),
            Line::Noise => {}
            Line::LogStart => self.skip_log(text)?,
            Line::Data if outside_fences => {}
            Line::Prose if self.in_data => return Ok(true),
            Line::Prose => {
                let first = *self.unknown_line.get_or_insert(self.line);
                ensure!(self.fence.is_none() && self.line - first < MAX_PROSE_LINES, not_data(first));
            }
            Line::Opening | Line::Data => {
                self.unknown_line.map_or(Ok(()), |line| Err(not_data(line)))?;
                let is_json = text.starts_with(b"{") || text.starts_with(b"[");
                self.syntax.get_or_insert(if is_json { Syntax::Json } else { Syntax::Yaml });
                self.in_data = true;
                return Ok(true);
            }
            boundary @ (Line::Fence | Line::Prompt) => {
                if boundary == Line::Fence {
                    (self.fence, self.saw_fence, self.unknown_line) = (self.fence.xor(Some(indent)), true, None);
                }
                if std::mem::take(&mut self.in_data) && self.syntax == Some(Syntax::Yaml) {
                    replacement = b"---\n";
                }
            }
        }
        self.ready.get_mut().extend(replacement);
        Ok(false)
    }

    /// `kubectl cluster-info dump` prints the containers' logs between its lists.
    fn skip_log(&mut self, start: &[u8]) -> anyhow::Result<()> {
        let end = String::from_utf8_lossy(start.trim_ascii()).replacen("START", "END", 1);
        let mut tail = Vec::new();
        // A log need not end in a newline.
        while !tail.trim_ascii_end().ends_with(end.as_bytes()) {
            tail.drain(..tail.len().saturating_sub(MAX_LOG_MARKER_BYTES));
            ensure!(self.read_piece(&mut tail)?, "it ends inside a container's log, so it was cut short");
            if tail.ends_with(b"\n") {
                self.line += 1;
                self.ready.get_mut().push(b'\n');
            }
        }
        Ok(())
    }
}

/// Chats and ticket systems indent with no-break spaces.
fn plain_indentation(line: &mut Vec<u8>) {
    let (mut rest, mut width) = (&line[..], 0);
    while let Some(next) = rest.strip_prefix(b" ").or(rest.strip_prefix("\u{a0}".as_bytes())) {
        (rest, width) = (next, width + 1);
    }
    line.splice(..line.len() - rest.len(), std::iter::repeat_n(b' ', width));
}

fn not_data(line: usize) -> anyhow::Error {
    anyhow!("line {line} is neither JSON nor YAML; remove it, or {HOW_TO_SAVE}")
}

impl Read for Text<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() {
            self.ready.get_mut().clear();
            self.ready.set_position(0);
            match self.failure.take().map_or_else(|| self.advance(), Err) {
                Ok(true) => {}
                Ok(false) => break,
                Err(failure) => {
                    self.failure = Some(failure);
                    return Err(io::ErrorKind::InvalidData.into());
                }
            }
        }
        self.ready.read(buffer)
    }
}
