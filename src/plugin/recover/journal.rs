//! The append-only record of recoveries, in JSON Lines.
//!
//! This is stored data: later releases must read every version that was ever written.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::plugin::output::escape_json;
use crate::procedure::note::{Identity, PodRef};
use crate::procedure::proof::Claim;
use crate::procedure::resume::EarlierRuns;

const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum EntryKind {
    #[default]
    Started,
    /// Written before a change. One with no `Done` or `Failed` after it may or may not have happened.
    Intent,
    Done,
    Failed,
    /// The operator gave a reference, or left out a node.
    Reference,
    /// Something that happened in the cluster.
    Observed,
    Stopped,
    Finished,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct JournalEntry {
    pub version: u32,
    pub time: String,
    pub operator: String,
    pub context: Option<String>,
    pub target: PodRef,
    pub event: EntryKind,
    pub step: Option<String>,
    pub text: String,
    pub command: Option<String>,
    pub evidence: Option<Value>,
}

impl JournalEntry {
    pub fn new(event: EntryKind, text: impl Into<String>) -> Self {
        Self { event, text: text.into(), ..Self::default() }
    }

    pub fn about_node(node: &str, text: String) -> Self {
        Self { evidence: Some(json!({"node": node})), ..Self::new(EntryKind::Reference, text) }
    }

    pub fn reference(claim: Claim, node: &str, reference: &str) -> Self {
        let text = format!("Given as {} that {}: {reference}", claim.witness(), claim.about(node));
        Self { evidence: Some(json!({"node": node, "reference": reference})), ..Self::new(EntryKind::Reference, text) }
    }
}

/// The parts of an entry's evidence that a later run reads.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredEvidence {
    pods: Vec<PodRef>,
    machines: BTreeMap<String, Identity>,
    seen: BTreeMap<String, Option<String>>,
}

/// The journal as it was before this run.
pub(super) struct History {
    path: PathBuf,
    context: Option<String>,
    entries: Vec<JournalEntry>,
    /// A crash can leave half a line, which must not swallow the next.
    ends_mid_line: bool,
}

impl History {
    pub fn read(path: Option<PathBuf>, context: Option<String>) -> anyhow::Result<Self> {
        let path = path.or_else(default_path).context("there is no home directory for the journal; pass --journal")?;
        let content = if path.is_file() { std::fs::read(&path) } else { Ok(Vec::new()) };
        let content = content.with_context(|| format!("cannot open journal {}", path.display()))?;
        let ends_mid_line = content.last().is_some_and(|last| *last != b'\n');
        Ok(Self { path, context, entries: parse(&content).collect(), ends_mid_line })
    }

    fn evidence(&self) -> impl DoubleEndedIterator<Item = (&JournalEntry, StoredEvidence)> {
        self.entries
            .iter()
            .filter_map(|entry| Some((entry, StoredEvidence::deserialize(entry.evidence.as_ref()?).ok()?)))
    }

    /// The machine on which each pod was first seen, by UID. A Node that is made anew has lost its note.
    pub fn machines(&self) -> BTreeMap<String, Identity> {
        self.evidence().rev().flat_map(|(_, evidence)| evidence.machines).collect()
    }

    /// By UID, the boot in which an agent's latest word was that the pod has a process.
    pub fn sightings(&self) -> impl Iterator<Item = (String, String)> {
        let latest = BTreeMap::from_iter(self.evidence().flat_map(|(_, evidence)| evidence.seen));
        latest.into_iter().filter_map(|(uid, boot_id)| Some((uid, boot_id?)))
    }

    /// Those in the same context.
    pub fn earlier_runs(&self) -> EarlierRuns {
        let mut earlier = EarlierRuns::default();
        for (entry, evidence) in self.evidence().filter(|(entry, _)| entry.context == self.context) {
            earlier.targets.extend(evidence.pods.iter().map(|pod| (pod.uid.clone(), entry.target.uid.clone())));
            earlier.pods.extend(evidence.pods);
        }
        earlier
    }
}

pub(super) struct Journal {
    pub path: PathBuf,
    /// This recovery's entries, also from earlier runs.
    pub entries: Vec<JournalEntry>,
    file: File,
    /// What every entry has in common.
    common: JournalEntry,
}

impl Journal {
    pub fn open(history: History, operator: &str, target: PodRef) -> anyhow::Result<Self> {
        let History { path, context, mut entries, ends_mid_line } = history;
        let open = || -> std::io::Result<File> {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let mut options = OpenOptions::new();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let mut file = options.append(true).create(true).open(&path)?;
            file.write_all(if ends_mid_line { b"\n" } else { b"" })?;
            Ok(file)
        };
        let file = open().with_context(|| format!("cannot open journal {}", path.display()))?;
        entries.retain(|entry| entry.target.uid == target.uid);
        let common =
            JournalEntry { version: VERSION, operator: operator.into(), context, target, ..JournalEntry::default() };
        Ok(Self { path, entries, file, common })
    }

    /// Returns once the entry is on disk.
    pub fn write(&mut self, entry: JournalEntry) -> anyhow::Result<()> {
        let JournalEntry { version, operator, context, target, .. } = self.common.clone();
        let time = format!("{:.0}", jiff::Timestamp::now());
        let entry = JournalEntry { version, time, operator, context, target, ..entry };
        let line = escape_json(&serde_json::to_string(&entry)?) + "\n";
        let written = self.file.write_all(line.as_bytes()).and_then(|()| self.file.sync_data());
        self.entries.push(entry);
        written.with_context(|| format!("cannot write journal {}", self.path.display()))
    }
}

/// No proof rests on the journal, so a line that cannot be read is passed over.
fn parse(content: &[u8]) -> impl Iterator<Item = JournalEntry> {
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
        let open =
            || Journal::open(History::read(Some(file.path().into()), None).unwrap(), "next", target.clone()).unwrap();
        open().write(JournalEntry::new(EntryKind::Started, "again")).unwrap();
        assert_eq!(open().entries.len(), STORED.lines().count() + 1);
        assert!(std::fs::read_to_string(&file).unwrap().starts_with(&damaged));
    }
}
