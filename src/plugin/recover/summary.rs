//! What `recover` records and shows when it ends.

use std::collections::BTreeSet;

use serde_json::json;

use super::incident::Findings;
use super::journal::{EntryKind, Journal, JournalEntry};
use crate::plugin::document::{self, Document};
use crate::procedure::scope::{Member, Scope};
use crate::procedure::world::World;

pub(super) fn finished(world: &World, left_out: &[String]) -> JournalEntry {
    let remaining = Vec::from_iter(world.pods.iter().map(|pod| pod.id.to_string()).chain(left_out.iter().cloned()));
    let mut text = match &remaining[..] {
        [] => "Finished.".into(),
        _ => format!("Finished. Left out: {}. Every other pod is gone.", remaining.join(", ")),
    };
    text.extend(world.found_nodes().filter(|node| node.cordoned).map(|node| match &node.note {
        Some(note) if note.off_reference.is_some() => format!(
            " {} is off and stays cordoned. Take off any out-of-service taint before it returns, then run this again.",
            node.name()
        ),
        note if let Some(mark) = node.marks.first() => {
            let way_on = if note.is_some() { " If the Node outlasts that mark, run this again." } else { "" };
            format!(" {}, so it stays cordoned.{way_on}", mark.on(node.name()))
        }
        _ => format!(" {} stays cordoned, since its cordon is not known to be this procedure's.", node.name()),
    }));
    let quarantines = world.found_nodes().filter_map(|node| Some((node.name(), node.quarantine.as_ref()?)));
    text.extend(quarantines.map(|(node, words)| format!(" {words}. To end that, recover it with --node {node} -A.")));
    let nodes = world.found_nodes().map(|node| {
        let (name, gpus) = (node.name(), node.allocatable_gpus());
        json!({"node": name, "ready": node.is_ready(), "boot_id": node.boot_id, "cordoned": node.cordoned, "allocatable_gpus": gpus})
    });
    let gone = world.scope.members().into_iter().map(|member| &member.id).filter(|pod| world.pod(&pod.uid).is_none());
    let evidence = json!({"gone": Vec::from_iter(gone), "nodes": Vec::from_iter(nodes)});
    JournalEntry { evidence: Some(evidence), ..JournalEntry::new(EntryKind::Finished, text) }
}

/// With `brief`, a step over several nodes takes one line, and the UIDs and commands are left to the journal.
pub(super) fn text(scope: &Scope, journal: &Journal, findings: &Findings, brief: bool) -> String {
    let mut document = Document::new(format!("Incident summary for {}", scope.target));
    document.section("Incident", findings.lines());
    document.section(
        "Pods",
        scope.members().into_iter().filter(|_| !brief).map(|Member { id: pod, .. }| {
            let attempt = pod.attempt.as_ref().map(|attempt| format!(", {} attempt {attempt}", pod.scheduler_name()));
            let attempt = attempt.unwrap_or_default();
            format!("{pod} (UID {}) on {}{attempt}", pod.uid, if pod.node.is_empty() { "no node" } else { &pod.node })
        }),
    );
    let entries = &journal.entries;
    let timeline = entries.iter().enumerate().filter_map(|(index, entry)| {
        let mut same_run = entries[index + 1..].iter().take_while(|later| later.event != EntryKind::Started);
        let answers = |later: &JournalEntry| {
            matches!(later.event, EntryKind::Done | EntryKind::Failed)
                && (&later.step, &later.command, &later.evidence) == (&entry.step, &entry.command, &entry.evidence)
        };
        let label = match entry.event {
            EntryKind::Intent if same_run.any(answers) => return None,
            EntryKind::Done if entry.step.is_none() => return None,
            EntryKind::Intent => "Interrupted, outcome unknown: ",
            EntryKind::Failed => "Failed: ",
            EntryKind::Stopped => "Stopped: ",
            _ => "",
        };
        Some((entry, label))
    });
    let timeline = Vec::from_iter(timeline);
    let is_alike = |(a, _): &(&JournalEntry, &str), (b, _): &(&JournalEntry, &str)| {
        brief && [a.event, b.event] == [EntryKind::Done; 2] && a.step == b.step
    };
    let line = |alike: &[(&JournalEntry, &str)]| {
        let (entry, label) = alike[alike.len() - 1];
        let nodes = alike.iter().filter_map(|(one, _)| one.evidence.as_ref()?["node"].as_str());
        let nodes = Vec::from_iter(BTreeSet::from_iter(nodes.filter(|name| !name.is_empty()))).join(", ");
        let text = match entry.step.as_ref().filter(|_| brief && entry.event == EntryKind::Done && !nodes.is_empty()) {
            Some(step) => format!("{step} on {nodes}"),
            None => format!("{label}{}", entry.text),
        };
        let commands = entry.command.iter().filter(|_| !brief).cloned().collect();
        document::Entry { text: format!("{} {}: {text}", entry.time, entry.operator), commands }
    };
    document.section("Timeline", timeline.chunk_by(is_alike).map(line));
    document.section("Journal", [journal.path.display().to_string()]);
    format!("\n{}", document.text())
}
