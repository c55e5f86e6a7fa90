//! The next steps, with commands to paste: first where to look, and then the procedure as `recover` would take it.

mod looks;
mod procedure;

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Serialize;

use super::Explanation;
use crate::plugin::document::{Document, Entry};
use crate::plugin::outside::Outside;
use crate::plugin::session::Session;
use crate::procedure::action::Topic;
use crate::procedure::forecast::{self, Planned};
use crate::procedure::progress::Progress;
use crate::procedure::resume::{EarlierRuns, FoundScope};
use crate::procedure::world::{Job, World};
use crate::report::disks::Disks;
use crate::report::recovery::observer::Observer;
use crate::report::recovery::selection::{Selected, Selection};
use crate::report::recovery::{references, scope};
use crate::report::{Cluster, failing_jobs};

/// The public JSON shapes. Fields may be added, and never renamed or removed.
#[derive(Debug, Default, Serialize)]
pub(super) struct Advice {
    /// `None` if there is no procedure yet, or if it could not be worked out.
    pub scope: Option<Reach>,
    pub next_steps: Vec<NextStep>,
}

/// What the procedure takes steps on.
#[derive(Debug, Serialize)]
pub(super) struct Reach {
    pub nodes: Vec<String>,
    pub pods: Vec<String>,
    pub jobs: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct NextStep {
    /// A stable name for scripts.
    pub id: &'static str,
    pub text: String,
    pub commands: Vec<String>,
}

pub(super) struct Question<'a> {
    pub session: &'a Session,
    pub outside: &'a Outside,
    pub selection: &'a Selection,
    pub selected: &'a Selected,
    pub explained: &'a [Explanation],
    /// The arguments with which `recover` selects the same, and the namespace that they are for.
    pub arguments: Vec<String>,
    pub namespace: &'a str,
}

struct Steps<'a> {
    question: &'a Question<'a>,
    steps: Vec<NextStep>,
    /// By ID and text: each step's place, and the commands that it has.
    known: HashMap<(&'static str, String), (usize, HashSet<String>)>,
}

pub(super) async fn advise(question: &Question<'_>) -> Advice {
    let (mut steps, mut scope) = (Steps { question, steps: Vec::new(), known: HashMap::new() }, None);
    let is_stuck = question.explained.iter().any(|explanation| explanation.stuck);
    if !is_stuck && !question.explained.is_empty() {
        steps.add(
            "wait",
            "Wait: the pod is not past the threshold yet. Do not force-delete it or remove a finalizer.",
            [],
        );
        return Advice { scope, next_steps: steps.steps };
    }
    let pods = Vec::from_iter(references(&question.selected.stuck));
    let disks = question.session.read(|cluster| Disks::behind(cluster.snapshot, &pods)).await;
    if let Some(text) = disks.warning() {
        let retain = disks.retain().map(|arguments| steps.kubectl(question.namespace, &arguments));
        steps.add("keep-data", text, retain);
    }
    steps.looks();
    // Without a UID no command can be tied to a pod.
    if question.selected.stuck.iter().any(|pod| pod.metadata.uid.is_empty()) {
        steps.add("wait", "The pod has no UID here. Run explain on the cluster for the other steps.", []);
    } else {
        match play_ahead(question).await {
            Ok((found, world, forecast)) => {
                let cautions = question.session.read(|cluster| cautions(cluster, &forecast)).await;
                steps.procedure(&world, &forecast, cautions);
                steps.possible_ghosts(&found);
                scope = Some(reach(&world, &forecast));
            }
            Err(error) => {
                steps.add("wait", format!("Do not reboot or force-delete until the rest can be read: {error:#}."), [])
            }
        }
    }
    Advice { scope, next_steps: steps.steps }
}

async fn play_ahead(question: &Question<'_>) -> anyhow::Result<(FoundScope, World, Vec<Planned>)> {
    let Question { session, selection, selected, .. } = question;
    let found = session.read(|cluster| scope::find(cluster, selection, selected, &EarlierRuns::default())).await?;
    let mut observer = session.read(|cluster| Observer::new(cluster, &found.scope, None)).await?;
    let world = session.observe(&mut observer, true).await?;
    let mut progress = Progress::default();
    (progress.quiesces_by_hand, progress.verifies) = (true, question.outside.verifies());
    let forecast = forecast::of(&world, &progress).map_err(anyhow::Error::msg)?;
    Ok((found, world, forecast))
}

/// What to know before any step of the forecast is taken by hand.
fn cautions(cluster: Cluster, forecast: &[Planned]) -> Vec<String> {
    let is_blind = cluster.snapshot.is_excerpt() && forecast.iter().any(|one| one.stage.is_final());
    let blind = "The files cannot show every pod, budget or event, or what an agent sees. Run explain on the cluster \
                 before you take a step below.";
    let jobs = failing_jobs::costs(cluster, forecast);
    is_blind.then(|| blind.into()).into_iter().chain(jobs).collect()
}

fn reach(world: &World, forecast: &[Planned]) -> Reach {
    let pods: BTreeSet<String> = forecast.iter().filter_map(|one| Some(one.topic.pod()?.to_string())).collect();
    let topics = HashSet::<&Topic>::from_iter(forecast.iter().map(|one| &one.topic));
    let is_stopped = |job: &&Job| job.against_stopping().is_none() && topics.contains(&Topic::from(*job));
    Reach {
        nodes: forecast::nodes(forecast).into_iter().map(Into::into).collect(),
        pods: pods.into_iter().collect(),
        jobs: world.jobs.iter().filter(is_stopped).map(|job| job.id.clone()).collect(),
    }
}

impl Advice {
    /// With `brief`, the steps end at the command that walks the rest.
    pub fn write(&self, document: &mut Document, brief: bool) {
        document.section("What a recovery would touch", self.scope.iter().flat_map(Reach::lines));
        let last = self.next_steps.iter().position(|step| brief && step.id == "recover").unwrap_or(usize::MAX - 1);
        let entry = |step: &NextStep| Entry { text: step.text.clone(), commands: step.commands.clone() };
        document.numbered("Next steps", self.next_steps.iter().take(last + 1).map(entry));
        if brief {
            document.footer = "--full shows all the evidence and steps.".into();
        }
    }
}

impl Reach {
    fn lines(&self) -> Vec<String> {
        let parts = [("Nodes", &self.nodes), ("Pods", &self.pods), ("Jobs", &self.jobs)];
        parts
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(what, names)| format!("{what}: {}", names.join(", ")))
            .collect()
    }
}

impl Steps<'_> {
    /// A step that is there already only gains the commands.
    fn add(&mut self, id: &'static str, text: impl Into<String>, commands: impl IntoIterator<Item = String>) {
        let (index, known) = self.known.entry((id, text.into())).or_insert_with_key(|(_, text)| {
            self.steps.push(NextStep { id, text: text.clone(), commands: Vec::new() });
            (self.steps.len() - 1, HashSet::new())
        });
        self.steps[*index].commands.extend(commands.into_iter().filter(|command| known.insert(command.clone())));
    }

    fn kubectl(&self, namespace: &str, arguments: &[&str]) -> String {
        self.question.session.kubectl.line(namespace, arguments)
    }

    /// With the flags of this run, so that it judges and acts alike.
    fn plugin(&self, namespace: &str, arguments: impl IntoIterator<Item = impl Into<String>>) -> String {
        let words = arguments.into_iter().map(Into::into).chain(self.question.outside.as_flags(self.question.session));
        self.question.session.plugin_line(namespace, &Vec::from_iter(words))
    }
}
