//! What `recover` records and shows when it ends.

use serde_json::json;

use super::journal::{EntryKind, Journal, JournalEntry};
use crate::plugin::document::{self, Document};
use crate::procedure::scope::{Member, Scope};
use crate::procedure::world::World;

pub(super) fn finished(world: &World, left_out: &[String]) -> JournalEntry {
    let remaining = Vec::from_iter(world.pods.iter().map(|pod| pod.id.to_string()).chain(left_out.iter().cloned()));
    let mut text = match &remaining[..] {
        [] => "Every pod is gone.".into(),
        _ => format!("Left out: {}. Every other pod is gone.", remaining.join(", ")),
    };
    text.extend(world.found_nodes().filter(|node| node.cordoned).map(|node| match &node.note {
        Some(note) if note.off_reference.is_some() => format!(
            " {} is off and stays cordoned. Take off any out-of-service taint before it returns, then run this again.",
            node.name()
        ),
        _ => format!(" {} stays cordoned, since its cordon is not known to be this procedure's.", node.name()),
    }));
    let nodes = world.found_nodes().map(|node| {
        let (name, gpus) = (node.name(), node.allocatable_gpus());
        json!({"node": name, "ready": node.is_ready(), "boot_id": node.boot_id, "cordoned": node.cordoned, "allocatable_gpus": gpus})
    });
    let gone = world.scope.members().into_iter().map(|member| &member.id).filter(|pod| world.pod(&pod.uid).is_none());
    let evidence = json!({"gone": Vec::from_iter(gone), "nodes": Vec::from_iter(nodes)});
    JournalEntry { evidence: Some(evidence), ..JournalEntry::new(EntryKind::Finished, text) }
}

pub(super) fn text(scope: &Scope, journal: &Journal) -> String {
    let mut document = Document::new(format!("Incident summary for {}", scope.target));
    document.section(
        "Pods",
        scope.members().into_iter().map(|Member { id: pod, .. }| {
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
        let text = format!("{} {}: {label}{}", entry.time, entry.operator, entry.text);
        Some(document::Entry { text, commands: entry.command.iter().cloned().collect() })
    });
    document.section("Timeline", timeline);
    document.section("Journal", [journal.path.display().to_string()]);
    format!("\n{}", document.text())
}
