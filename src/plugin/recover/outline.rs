//! What `recover` shows before it starts. An approval in a flag covers this and nothing more.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::SignedDuration;

use super::commands::Commands;
use super::{RecoverFlags, overview, unfinished};
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::diagnosis::route::Route;
use crate::plugin::document::Document;
use crate::plugin::explain::{Explanation, diagnose};
use crate::plugin::output;
use crate::plugin::session::Session;
use crate::procedure::action::{Stage, Step, Topic};
use crate::procedure::forecast::{self, Planned};
use crate::procedure::history;
use crate::procedure::note::PodRef;
use crate::procedure::occupancy::State;
use crate::procedure::scope::Role;
use crate::procedure::world::{LiveNode, LivePod, World};
use crate::report::disks::Disks;
use crate::report::gang::Gangs;
use crate::report::impact::{self, Impact};
use crate::report::{Cluster, failing_jobs};
use crate::text::counted;

/// For more nodes than this, only the first pod is diagnosed in full.
pub(super) const MAX_EXPLAINED: usize = 3;
const RECENTLY: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(super) struct Outline<'a> {
    pub session: &'a Session,
    pub flags: &'a RecoverFlags,
    pub world: &'a World,
    pub forecast: &'a [Planned],
    pub commands: &'a Commands<'a>,
    /// By node, the health checks that fail now.
    pub failing: &'a HashMap<String, Vec<String>>,
}

impl Outline<'_> {
    /// Prints the diagnosis and the plan, and returns the former.
    pub async fn show(
        &self,
        newcomers: &[PodRef],
        set_aside: &[String],
        unreported: &BTreeMap<String, String>,
        obstacles: &[(Step, String)],
    ) -> anyhow::Result<Vec<Explanation>> {
        let (world, full, is_grouped) = (self.world, self.flags.full, self.flags.is_grouped(self.world));
        let (explanations, impacts) = self.session.read(|cluster| self.findings(cluster)).await;
        let failing = self.session.read(|cluster| failing_jobs::costs(cluster, self.forecast)).await;
        let disks =
            self.session.read(|cluster| Disks::behind(cluster.snapshot, forecast::lost_pods(self.forecast))).await;
        for explanation in explanations.iter().filter(|_| full) {
            output::print(&(explanation.diagnosis().text() + "\n"))?;
        }
        let hint = if full { "" } else { " (--full shows every detail)" };
        let mut document = Document::new(format!("Recovery of {}{hint}", world.scope.target));
        document.section("Verdict", explanations.iter().filter(|_| !full).flat_map(Explanation::in_brief));
        if is_grouped {
            document.section("So far", overview::so_far(world));
            document.section("Pods", overview::pods(world));
        } else {
            document.section("So far", world.found_nodes().filter_map(so_far));
            document.section("Pods", self.pods());
        }
        document.section("Other controllers", self.marks());
        let quarantines = Vec::from_iter(world.found_nodes().filter_map(|node| node.quarantine.as_ref()));
        let more = (is_grouped && quarantines.len() > 1).then(|| format!("So are {} more.", quarantines.len() - 1));
        let shown = quarantines.iter().take(if is_grouped { 1 } else { usize::MAX }).map(|words| format!("{words}."));
        document.section("Quarantine, which a reboot or a finished recovery ends", shown.chain(more));
        document.section("Jobs", self.jobs().into_iter().chain(failing));
        document.section("Disks", disks.warning());
        let late =
            newcomers.iter().map(|pod| format!("{pod} became stuck after this recovery began. To add it, select it."));
        let without_steps = forecast::left_out(world, self.forecast).into_iter().map(|(_, why)| why);
        let unselected = (!set_aside.is_empty()).then(|| {
            let nodes = set_aside.join(", ");
            format!("The recovery also has {nodes}, which this selection does not reach. To cover them, pass --whole-recovery.")
        });
        document.section("Left out", without_steps.chain(late).chain(unselected).chain(self.unlisted()));
        for impact in impacts {
            document.section(&impact.title(), impact.lines());
        }
        document.section("Other pods that this ends", overview::hits(self.forecast).into_iter().filter(|_| !full));
        document.section("Health checks that fail now", self.failing_checks());
        document.numbered("Plan", self.steps());
        let halts =
            self.forecast.iter().filter(|one| one.stage == Stage::Halt).map(|one| format!("Stop: {}", one.text));
        document.section("It will not finish", BTreeSet::from_iter(halts));
        let silent = unreported.iter().map(|(node, why)| format!("There is no report from {node}: {why}"));
        let by_hand = obstacles.iter().map(|(step, reason)| format!("Step {step} cannot be run: {reason}."));
        document.section("Take note", self.cautions().chain(silent).chain(by_hand));
        output::print(&(if full { document.text() } else { document.compact() } + "\n"))?;
        Ok(explanations)
    }

    /// The diagnoses, and what the reboots would hit that these do not show.
    fn findings(&self, cluster: Cluster) -> (Vec<Explanation>, Vec<Impact>) {
        let explanations = self.explanations(cluster);
        let rebooted =
            BTreeSet::from_iter(self.topics(Stage::Drain).chain(self.topics(Stage::Reboot)).filter_map(Topic::node));
        let unshown = rebooted
            .into_iter()
            .filter(|_| self.flags.full)
            .filter(|node| explanations.iter().all(|explained| explained.item.node_name() != *node));
        let impacts = unshown
            .map(|node| impact::of(cluster, node, &self.commands.namespace, |uid| self.world.scope.covers(uid)))
            .collect();
        (explanations, impacts)
    }

    fn explanations(&self, cluster: Cluster) -> Vec<Explanation> {
        let mut pods = Vec::from_iter(self.world.pods.iter());
        pods.sort_by_key(|pod| (pod.id.uid != self.world.scope.target.uid, pod.role));
        let mut nodes = BTreeSet::new();
        pods.retain(|pod| nodes.insert(&pod.id.node));
        pods.truncate(if nodes.len() > MAX_EXPLAINED { 1 } else { MAX_EXPLAINED });
        let gangs = Gangs::default();
        let explain = |LivePod { id, .. }: &LivePod| {
            let object = cluster.snapshot.get::<model::Pod>(Resource::PODS, &id.namespace, &id.name).found()?.clone();
            diagnose(self.session, cluster, &gangs, object).filter(|explanation| explanation.item.pod.uid == id.uid)
        };
        pods.into_iter().filter_map(explain).collect()
    }

    /// The selectors with which a recovery began select its unlisted pods too.
    fn unlisted(&self) -> Option<String> {
        let scope = &self.world.scope;
        let first = self.world.found_nodes().find_map(|node| self.world.own_note(node))?;
        let is_selected_again = first.selection.is_some() && first.selection == scope.selection;
        unfinished::about_unlisted(scope.unlisted, first).filter(|_| !is_selected_again)
    }

    fn topics(&self, stage: Stage) -> impl Iterator<Item = &Topic> {
        self.forecast.iter().filter(move |one| one.stage == stage).map(|one| &one.topic)
    }

    fn pods(&self) -> Vec<String> {
        let world = self.world;
        let members = world.scope.members().into_iter().map(|member| {
            let (id, role) = (&member.id, ["selected", "in the gang", "a neighbour"][member.role as usize]);
            let name = if self.flags.full { format!("{id} (UID {})", id.uid) } else { id.to_string() };
            match world.pod(&id.uid) {
                Some(pod) => format!("{name}, {role}: {}", self.why(pod)),
                None => format!("{name} is gone. A pod that has taken its name is left alone."),
            }
        });
        members.chain(world.scope.ghosts.iter().map(|(node, ghost)| format!("On {node}: {ghost}."))).collect()
    }

    fn why(&self, pod: &LivePod) -> String {
        let node = &pod.id.node;
        let state = match pod.route {
            _ if let Some(seen) = self.world.process_seen(pod) => format!("the agent on {node} sees {seen}."),
            Route::Elsewhere(cause) => format!("{cause} on {node}. {} Repair comes first.", cause.meaning()),
            Route::Object if pod.unanswered.is_some() => {
                format!("it has ended, but the agent on {node} has not confirmed that.")
            }
            Route::Doubt => format!("its exit code can hide a live process on {node}."),
            Route::Object | Route::Unread(_) => return "nothing of it runs, so no node is touched for it.".into(),
            Route::Node if !pod.may_be_running => format!(
                "its containers have ended, but {node} has not confirmed that its volumes and devices are released. \
                 Repair that first, and reboot only if you cannot."
            ),
            Route::Node => format!("its process may still be running, so {node} may need a reboot."),
        };
        let volumes = (!pod.volumes.is_empty()).then(|| {
            format!(" A replacement could attach its volumes while they are still mounted: {}.", pod.volumes.join(", "))
        });
        state + &volumes.unwrap_or_default()
    }

    fn marks(&self) -> Vec<String> {
        let of_node = |node: &LiveNode| {
            let is_let_go = self.world.left_to(node).is_some_and(|mark| mark.removes_node);
            let plan = if is_let_go { " The plan is to let the machine go, and to take that as proof." } else { "" };
            Vec::from_iter(node.marks.iter().map(|mark| format!("{}.{plan}", mark.on(node.name()))))
        };
        self.world.found_nodes().flat_map(of_node).collect()
    }

    /// All that `--accept-degraded` covers.
    fn failing_checks(&self) -> Vec<String> {
        let nodes =
            forecast::nodes(self.forecast).into_iter().chain(self.world.scope.resumed.iter().map(|name| &**name));
        let checks = BTreeSet::from_iter(nodes).into_iter().flat_map(|node| {
            self.failing.get(node).into_iter().flatten().map(move |check| (check.clone(), node.to_owned()))
        });
        let accepted = if self.flags.accept_degraded { " (accepted)" } else { "" };
        overview::grouped(checks).map(|(check, nodes)| format!("{}: {check}{accepted}", nodes.join(", "))).collect()
    }

    fn jobs(&self) -> Vec<String> {
        let stopped =
            self.forecast.iter().filter(|one| one.stage == Stage::Quiesce).map(|one| format!("{}.", one.text));
        let in_a_selected_job: BTreeSet<&String> = self.world.jobs.iter().flat_map(|job| &job.stuck).collect();
        let is_spared = |pod: &&LivePod| {
            pod.role == Role::Neighbour && pod.id.attempt.is_some() && !in_a_selected_job.contains(&pod.id.uid)
        };
        let spared = self
            .world
            .pods
            .iter()
            .filter(is_spared)
            .map(|pod| format!("The job of {} is not selected, and is left alone.", pod.id));
        stopped.chain(spared).collect()
    }

    /// Any of them falls away if the pods go sooner.
    fn steps(&self) -> Vec<String> {
        let describe = |batch: &[Planned]| {
            let topics = Vec::from_iter(batch.iter().map(|one| one.topic.to_string()));
            let topics = self
                .flags
                .is_grouped(self.world)
                .then(|| overview::all_of(self.world, batch))
                .flatten()
                .unwrap_or(topics.join(", "));
            if batch[0].stage == Stage::Verify {
                return Some(format!("verify: run your --verify-command: {topics}"));
            }
            let step = batch[0].stage.step()?;
            let approved = match (self.flags.by_hand.contains(&step), self.flags.approve.contains(&step)) {
                (true, _) => " (by hand)",
                (false, true) => " (approved)",
                (false, false) => "",
            };
            Some(format!("{step}{approved}: {}: {topics}", step.purpose()))
        };
        self.forecast.chunk_by(|a, b| a.stage == b.stage).filter_map(describe).collect()
    }

    fn cautions(&self) -> impl Iterator<Item = String> {
        let nodes = Vec::from_iter(forecast::nodes(self.forecast).into_iter().filter_map(|name| self.world.node(name)));
        let mut doubts = Vec::from_iter(nodes.iter().filter_map(|node| self.world.doubt_about(node)));
        if let [first, more @ ..] = &doubts[..]
            && !more.is_empty()
            && self.flags.is_grouped(self.world)
        {
            doubts = vec![format!("{first} The same goes for {} more.", more.len())];
        }
        let repeats = Vec::from_iter(nodes.iter().filter_map(|node| self.recovered_before(node)));
        let spent = self.forecast.iter().flat_map(|one| {
            let budgets = one.hits.iter().filter(|pod| pod.state == State::Evictable).flat_map(|pod| &pod.budgets);
            budgets.filter(|(_, is_spent)| *is_spent).map(|(budget, _)| match one.stage {
                Stage::Drain => {
                    format!("Budget {budget} allows no disruption now, which stops the drain of {}.", one.topic)
                }
                _ => format!("Budget {budget} allows no disruption, and the reboot of {} passes over it.", one.topic),
            })
        });
        repeats.into_iter().chain(doubts).chain(BTreeSet::from_iter(spent))
    }

    fn recovered_before(&self, node: &LiveNode) -> Option<String> {
        let mut recent = history::read(&node.history);
        recent.retain(|one| self.world.now.duration_since(one.finished) < RECENTLY);
        let last = recent.last()?;
        Some(format!(
            "{} was recovered {} in the last week, last at {} by {}, for {}. Its hardware may be at fault.",
            node.name(),
            counted(recent.len(), "time"),
            last.finished,
            last.operator,
            last.incident.cause
        ))
    }
}

fn so_far(node: &LiveNode) -> Option<String> {
    let note = node.note.as_ref()?;
    let sentences = [
        Some(format!("{} began on {} at {}, in boot {:?}", note.operator, node.name(), note.started, note.boot_id)),
        note.ghost.as_ref().map(|ghost| format!("It is for {ghost}")),
        Some(
            if node.cordon_is_ours() { "This procedure cordoned it" } else { "This procedure will not uncordon it" }
                .into(),
        ),
        (!note.quiesced.is_empty()).then(|| format!("The scheduler has stopped {}", note.quiesced.join(", "))),
        note.reboot_requested.as_ref().map(|when| format!("A reboot was requested {when}")),
    ];
    Some(sentences.into_iter().flatten().collect::<Vec<_>>().join(". ") + ".")
}
