//! An explanation that fits one screen of 80 by 24.

use super::Explanation;
use crate::diagnosis::cause::may_be_left_on_node;
use crate::plugin::document::{Document, Entry};
use crate::text::printable;

const COLUMNS: usize = 80;
/// One more holds the prompt that follows.
const ROWS: usize = 23;
/// The most commands, and the most characters of one text, to try in turn. A command is never cut.
const BUDGETS: [(usize, usize); 5] = [(2, 310), (2, 230), (1, 230), (1, 150), (1, 75)];

impl Explanation {
    pub(super) fn summary(&self) -> String {
        let [drafts @ .., shortest] = BUDGETS.map(|(commands, length)| self.draft(commands, length).text());
        drafts.into_iter().find(|text| rows(text) <= ROWS).unwrap_or(shortest)
    }

    fn draft(&self, commands: usize, length: usize) -> Document {
        let cut = |text: &str| -> String {
            let text = printable(text);
            match text.char_indices().nth(length) {
                Some(_) => text.chars().take(length - 3).chain("...".chars()).collect(),
                None => text.into_owned(),
            }
        };
        let (cause, runs) = (self.item.verdict.cause, self.item.verdict.may_be_running);
        let runs = if runs { "it MAY BE RUNNING" } else { "no container runs" };
        let mut document = Document::new(format!("{}{}: {cause}, and {runs}.", self.headline(), self.holding()));
        let with_mark = |finding: &str| [cut(finding)].into_iter().chain(self.marks().take(1).map(|mark| cut(&mark)));
        match self.suspects.first() {
            Some(suspect) => document.section(&format!("Suspect: {}", suspect.id), with_mark(&suspect.evidence)),
            None => document.section("No suspect", with_mark(cause.meaning())),
        }
        document.section(
            "Force delete",
            [self.force_delete().into()].into_iter().chain(self.on_the_node.line().map(|line| cut(&line))),
        );

        let mut room = commands;
        let all = &self.advice.next_steps;
        let first_command = all.iter().position(|step| !step.commands.is_empty()).unwrap_or(0);
        let steps = all.iter().enumerate().filter(|(at, step)| step.id != "look" || [0, first_command].contains(at));
        let steps = steps.take(2).map_while(|(_, step)| {
            let commands: Vec<String> = step.commands.iter().take(1).cloned().collect();
            room = room.checked_sub(commands.len())?;
            Some(Entry { text: cut(&step.text), commands })
        });
        document.numbered("Next", steps);
        let unread = if self.unseen.is_empty() { "" } else { ", and what could NOT be read" };
        let blocked: Vec<String> = self.blocks.iter().map(|one| format!("{} {}", one.kind, one.name)).collect();
        let blocks =
            if blocked.is_empty() { String::new() } else { format!("It blocks {}. ", cut(&blocked.join(", "))) };
        document.footer = format!("{blocks}--full shows all the evidence and steps{unread}.");
        document
    }

    /// Such as ` with 8 GPUs on gpu-01`.
    fn holding(&self) -> String {
        let gpus = match (self.item.gpus, self.item.unresolved_claims) {
            (0, 0) => String::new(),
            (0, _) => " with device claims".into(),
            (1, _) => " with 1 GPU".into(),
            (gpus, _) => format!(" with {gpus} GPUs"),
        };
        let node = self.item.pod.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        if gpus.is_empty() && node.is_empty() { gpus } else { format!(",{gpus}{node}") }
    }

    fn force_delete(&self) -> &'static str {
        let pod = &self.item.pod;
        if !self.stuck {
            "NOT safe: the pod is still within its time."
        } else if self.item.verdict.may_be_running {
            "NOT safe without proof: it would hide a process that may be alive."
        } else if may_be_left_on_node(pod, &self.evidence) {
            "NOT safe without proof: a mount, a VM or a device may be left on the node."
        } else if self.on_the_node.node_report.as_ref().is_some_and(|report| !report.mounts.is_empty()) {
            "NOT safe: the agent sees a volume that is still mounted."
        } else if self.lacks_evidence {
            "NOT known to be safe: its events or its node's agent could not be read."
        } else if pod.finalizers.is_empty() {
            "Safe: nothing of this pod is left on a node."
        } else {
            "Safe, but of no use: only a finalizer holds the pod."
        }
    }
}

/// As a terminal wraps it.
fn rows(text: &str) -> usize {
    let plain = anstream::adapter::strip_str(text).to_string();
    plain.lines().map(|line| line.chars().count().div_ceil(COLUMNS).max(1)).sum()
}
