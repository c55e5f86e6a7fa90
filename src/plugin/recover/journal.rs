//! The append-only record of recoveries, in JSON Lines.
//!
//! This is stored data: later releases must read every version that was ever written.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::plugin::output::escape_json;
use crate::procedure::note::PodRef;

const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Event {
    #[default]
    Started,
    /// Written before a change. One with no `Done` or `Failed` after it may or may not have happened.
    Intent,
    Done,
    Failed,
    /// The operator gave the provider's word.
    Reference,
    Stopped,
    Finished,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Entry {
    pub version: u32,
    pub time: String,
    pub operator: String,
    pub context: Option<String>,
    pub target: PodRef,
    pub event: Event,
    pub step: Option<String>,
    pub text: String,
    pub command: Option<String>,
    pub evidence: Option<Value>,
}

impl Entry {
    pub fn new(event: Event, text: impl Into<String>) -> Self {
        Self { event, text: text.into(), ..Self::default() }
    }
}

pub(super) struct Journal {
    pub path: PathBuf,
    /// This recovery's entries, also from earlier runs.
    pub entries: Vec<Entry>,
    file: File,
    /// What every entry has in common.
    common: Entry,
}

impl Journal {
    pub fn open(
        path: Option<PathBuf>,
        operator: &str,
        context: Option<String>,
        target: PodRef,
    ) -> anyhow::Result<Self> {
        let path = path.or_else(default_path).context("there is no home directory for the journal; pass --journal")?;
        let open = || -> std::io::Result<(File, Vec<u8>)> {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let (mut file, mut content) =
                (OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&path)?, Vec::new());
            if file.metadata()?.is_file() {
                file.read_to_end(&mut content)?;
            }
            // A crash can leave half a line, which must not swallow the next.
            if content.last().is_some_and(|last| *last != b'\n') {
                file.write_all(b"\n")?;
            }
            Ok((file, content))
        };
        let (file, content) = open().with_context(|| format!("cannot open journal {}", path.display()))?;
        let entries = parse(&content).filter(|entry| entry.target.uid == target.uid).collect();
        Ok(Self {
            path,
            entries,
            file,
            common: Entry { version: VERSION, operator: operator.into(), context, target, ..Entry::default() },
        })
    }

    /// Returns once the entry is on disk.
    pub fn write(&mut self, entry: Entry) -> anyhow::Result<()> {
        let Entry { event, step, text, command, evidence, .. } = entry;
        let entry = Entry {
            time: format!("{:.0}", jiff::Timestamp::now()),
            event,
            step,
            text,
            command,
            evidence,
            ..self.common.clone()
        };
        let line = escape_json(&serde_json::to_string(&entry)?) + "\n";
        let written = self.file.write_all(line.as_bytes()).and_then(|()| self.file.sync_data());
        self.entries.push(entry);
        written.with_context(|| format!("cannot write journal {}", self.path.display()))
    }
}

/// The journal only informs the summary, so a line that cannot be read is passed over.
fn parse(content: &[u8]) -> impl Iterator<Item = Entry> {
    content.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

fn default_path() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("kubectl-stuck/journal.jsonl"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../../tests/fixtures/journal-v1.jsonl");

    #[test]
    fn a_version_1_journal_opens_whole() {
        let stored: Vec<Value> = STORED.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(stored.len() > 10);
        assert_eq!(
            parse(STORED.as_bytes()).map(|entry| serde_json::to_value(entry).unwrap()).collect::<Vec<_>>(),
            stored
        );
    }

    #[test]
    fn half_a_line_from_a_crash_costs_no_other_entry() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let damaged = format!("{STORED}{{\"version\":1,\"ti");
        std::fs::write(&file, &damaged).unwrap();
        let target = parse(STORED.as_bytes()).next().unwrap().target;
        let open = || Journal::open(Some(file.path().into()), "next", None, target.clone()).unwrap();
        open().write(Entry::new(Event::Started, "again")).unwrap();
        assert_eq!(open().entries.len(), STORED.lines().count() + 1);
        assert!(std::fs::read_to_string(&file).unwrap().starts_with(&damaged));
    }
}
