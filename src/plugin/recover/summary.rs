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

/// Unless it is `full`, steps that follow each other share a line, and UIDs and commands are left to the journal.
pub(super) fn text(scope: &Scope, journal: &Journal, findings: &Findings, full: bool) -> String {
    let mut document = Document::new(format!("Incident summary for {}", scope.target));
    let (incident, boots) = findings.lines();
    document.section("Incident", if full || incident.is_empty() { incident } else { vec![incident.join(". ") + "."] });
    document.section("Boot IDs", boots);
    document.section(
        "Pods",
        scope.members().into_iter().filter(|_| full).map(|Member { id: pod, .. }| {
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
    if full {
        let line = |(entry, label): &(&JournalEntry, &str)| document::Entry {
            text: format!("{} {}: {label}{}", entry.time, entry.operator, entry.text),
            commands: Vec::from_iter(entry.command.clone()),
        };
        document.section("Timeline", timeline.iter().map(line));
    } else {
        document.section("Timeline", in_brief(&timeline, scope.nodes().len() > 1));
    }
    document.section("Journal", [journal.path.display().to_string()]);
    format!("\n{}", if full { document.text() } else { document.compact() })
}

/// The steps of one node share a line. With several nodes, each step has one.
fn in_brief(timeline: &[(&JournalEntry, &str)], has_several_nodes: bool) -> Vec<String> {
    let is_alike = |(a, _): &(&JournalEntry, &str), (b, _): &(&JournalEntry, &str)| {
        [a.event, b.event] == [EntryKind::Done; 2]
            && a.operator == b.operator
            && (a.step == b.step || !has_several_nodes)
    };
    let line = |alike: &[(&JournalEntry, &str)]| {
        let (entry, label) = alike[0];
        let nodes = alike.iter().filter_map(|(one, _)| one.evidence.as_ref()?["node"].as_str());
        let nodes = Vec::from_iter(BTreeSet::from_iter(nodes.filter(|name| !name.is_empty()))).join(", ");
        let steps = alike.chunk_by(|(a, _), (b, _)| a.step == b.step).enumerate().map(|(index, same)| {
            let (step, time) = (same[0].0.step.as_deref().unwrap_or_default(), &same[0].0.time);
            let clock = time.split_once('T').filter(|_| index > 0).map(|(_, clock)| format!(" at {clock}"));
            format!("{step}{}", clock.unwrap_or_default())
        });
        let text = match entry.event {
            EntryKind::Done if has_several_nodes && !nodes.is_empty() => {
                format!("{} on {nodes}", String::from_iter(steps))
            }
            EntryKind::Done => Vec::from_iter(steps).join(", "),
            _ => format!("{label}{}", entry.text),
        };
        format!("{} {}: {text}", entry.time, entry.operator)
    };
    let timeline = Vec::from_iter(timeline.iter().copied().filter(|(entry, _)| entry.event != EntryKind::Started));
    timeline.chunk_by(is_alike).map(line).collect()
}
