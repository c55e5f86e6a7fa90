//! An explanation that fits one screen of 80 by 24.

use super::Explanation;
use crate::diagnosis::cause::may_be_left_on_node;
use crate::plugin::document::{Document, Entry};
use crate::report::blocks::Blocked;
use crate::text::{counted, printable, without_middle};

const COLUMNS: usize = 80;
/// One more holds the prompt that follows.
const ROWS: usize = 23;
/// The most commands, quotations and characters of one text, to try in turn. A command is never cut.
const BUDGETS: [(usize, usize, usize); 7] =
    [(2, 3, 300), (2, 2, 220), (1, 2, 220), (1, 2, 145), (1, 1, 145), (1, 1, 74), (1, 0, 74)];

impl Explanation {
    pub(super) fn summary(&self) -> String {
        let [drafts @ .., shortest] = BUDGETS.map(|budget| self.draft(budget).wrapped(COLUMNS));
        drafts.into_iter().find(|text| rows(text) <= ROWS).unwrap_or(shortest)
    }

    fn draft(&self, (commands, quotations, length): (usize, usize, usize)) -> Document {
        let quote = |text: &str| without_middle(&printable(text), length);
        let cut = |text: &str| -> String {
            let text = printable(text);
            match text.char_indices().nth(length) {
                Some(_) => text.chars().take(length - 3).chain("...".chars()).collect(),
                None => text.into_owned(),
            }
        };
        let (cause, runs) = (self.item.verdict.cause, self.item.verdict.may_be_running);
        let runs = if runs { "it MAY BE RUNNING" } else { "no container runs" };
        let mut document = Document::new(format!("{}: {cause}.", self.headline()));
        document.lead = format!("It is{}, and {runs}.{}", self.holding(), self.workload());

        let suspect = self.suspects.first();
        let evidence = Vec::from_iter(self.findings(quotations).map(|text| quote(text)));
        let title = match suspect {
            Some(suspect) => format!("Suspect: {}", suspect.id),
            None if evidence.is_empty() => "The cluster reports no error".into(),
            None => "The cluster says".into(),
        };
        let meaning = evidence.is_empty().then(|| cause.meaning().into());
        document
            .section(&title, evidence.into_iter().chain(meaning).chain(self.marks().take(1).map(|mark| cut(&mark))));
        document.section(
            "Force delete",
            [self.force_delete().into()].into_iter().chain(self.on_the_node.line().map(|line| cut(&line))),
        );

        // The step that keeps a disk does not push out the repair. A look's command is the first to go.
        let all = &self.advice.next_steps;
        let is_a_look = |at: &usize| all[*at].id == "look";
        let looks = || (0..all.len()).filter(is_a_look);
        let kept_looks = [looks().next(), looks().find(|at| !all[*at].commands.is_empty())];
        let most = 2 + all.iter().take(1).filter(|step| step.id == "keep-data").count();
        let shown = (0..all.len()).filter(|at| !is_a_look(at) || kept_looks.contains(&Some(*at))).take(most);
        let mut with_a_command = Vec::from_iter(shown.clone().filter(|at| !all[*at].commands.is_empty()));
        with_a_command.sort_by_key(is_a_look);
        with_a_command.truncate(commands);
        let steps = shown.filter_map(|at| {
            let (step, has_room) = (&all[at], with_a_command.contains(&at));
            let text = cut(&step.text) + if has_room && is_a_look(&at) { " To check:" } else { "" };
            let commands = Vec::from_iter(step.commands.iter().take(has_room.into()).cloned());
            (has_room || is_a_look(&at) || step.commands.is_empty()).then_some(Entry { text, commands })
        });
        document.numbered("Next", steps);
        let unread = if self.unseen.is_empty() { "" } else { ", and what could NOT be read" };
        let blocked: Vec<String> = self.blocks.iter().map(Blocked::title).collect();
        let blocks =
            if blocked.is_empty() { String::new() } else { format!("It blocks {}. ", cut(&blocked.join(", "))) };
        document.footer = format!("{blocks}--full shows all the evidence and steps{unread}.");
        document
    }

    /// The verdict and its strongest evidence, for the top of a recovery's plan.
    pub fn in_brief(&self) -> impl Iterator<Item = String> {
        let verdict =
            format!("{}: {}. It is{}.{}", self.headline(), self.item.verdict.cause, self.holding(), self.workload());
        [verdict].into_iter().chain(self.findings(0).map(|text| without_middle(text, BUDGETS[0].2)))
    }

    /// The first suspect's evidence, and that many of the cluster's other words: at least one if there is no suspect.
    fn findings(&self, quotations: usize) -> impl Iterator<Item = &String> {
        let suspect = self.suspects.first();
        let is_new = move |said: &&String| {
            let message = said.split_once("): ").map_or(&***said, |(_, message)| message);
            suspect.is_none_or(|suspect| !suspect.evidence.contains(message))
        };
        let said = self.cluster_says.iter().filter(is_new).take(quotations.max(suspect.is_none().into()));
        suspect.map(|one| &one.evidence).into_iter().chain(said)
    }

    /// Such as ` on gpu-01 with 8 GPUs`.
    fn holding(&self) -> String {
        let gpus = match (self.item.gpus, self.item.unresolved_claims) {
            (0, 0) => String::new(),
            (0, _) => " with device claims".into(),
            (gpus, _) => format!(" with {}", counted(gpus, "GPU")),
        };
        format!(" on {}{gpus}", self.item.pod.node.as_deref().unwrap_or("no node"))
    }

    /// Such as ` JobSet llama has 24 GPUs idle.`, or empty.
    fn workload(&self) -> String {
        let pod = self.item.fields();
        let workload = format!("{} {}", pod.workload_kind, pod.workload_name);
        match (pod.workload_name, self.gang_idle_gpus) {
            ("", 0) => String::new(),
            ("", idle) => format!(" Its gang has {} idle.", counted(idle, "GPU")),
            (_, 0) => format!(" It belongs to {workload}."),
            (_, idle) => format!(" {workload} has {} idle.", counted(idle, "GPU")),
        }
    }

    fn force_delete(&self) -> &'static str {
        let pod = &self.item.pod;
        if !self.stuck {
            "NOT safe: the pod is still within its time."
        } else if self.item.verdict.may_be_running {
            "NOT safe until you know that its processes have stopped. It would hide them."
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
