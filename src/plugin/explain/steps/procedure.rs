//! The forecast of the procedure as commands to paste. Proof comes before anything that removes a pod.

use std::collections::{HashMap, HashSet};

use super::Steps;
use crate::diagnosis::route::Route;
use crate::plugin::scheduler::JobRequest;
use crate::procedure::action::{Stage, Topic};
use crate::procedure::forecast::{self, Planned};
use crate::procedure::note::{PodRef, TAINT};
use crate::procedure::occupancy::{Occupant, State};
use crate::procedure::proof::{Basis, Claim};
use crate::procedure::resume::{self, FoundScope};
use crate::procedure::scope::Role;
use crate::procedure::world::{Job, LiveNode, World};
use crate::report::recovery::observer::UNKNOWN_BOOT;

const OFF: &str = "the provider's word, with a reference, that the machine is off or destroyed";
const INSPECTED: &str = "no process, VM, mount or device of the pod is left (recover --inspected REFERENCE)";

fn described(pods: &[Occupant]) -> String {
    Vec::from_iter(pods.iter().map(|pod| &*pod.words)).join(". ")
}

impl Steps<'_> {
    pub(super) fn procedure(&mut self, world: &World, forecast: &[Planned], cautions: Vec<String>) {
        // The procedure stops where admission refuses, so no step is offered that would fail there.
        let explained = self.question.explained.iter().filter(|explanation| explanation.refusal().is_some());
        let held = HashSet::<&String>::from_iter(explained.map(|explanation| &explanation.item.pod.uid));
        let refused = |one: &Planned| {
            one.stage == Stage::RemoveFinalizer && one.topic.pod().is_some_and(|pod| held.contains(&pod.uid))
        };
        let forecast =
            Vec::from_iter(forecast.iter().filter(|one| !refused(one) && one.stage != Stage::Probe).cloned());
        self.left_out(world, &forecast);
        self.other_controllers(world);
        for words in world
            .found_nodes()
            .filter_map(|node| node.quarantine.as_ref())
            .filter(|_| self.question.explained.len() != 1)
        {
            self.add("quarantine", format!("{words}. Leave that taint: a reboot or a finished recovery ends it."), []);
        }
        if forecast.iter().any(|one| one.stage.step().is_some()) {
            let text = match self.steps.iter().any(|step| step.id == "look") {
                true => "If the pod stays, start the guided recovery. It asks before each step.",
                false => "Start the guided recovery. It asks before each step.",
            };
            self.add("recover", text, [self.recover(&[])]);
        }
        cautions.into_iter().for_each(|text| self.add("caution", text, []));
        for stage in forecast.chunk_by(|a, b| a.stage == b.stage) {
            match stage[0].stage {
                Stage::ForceDelete | Stage::RemoveFinalizer => self.removals(world, stage, &forecast),
                Stage::Quiesce => {
                    let jobs = HashMap::<Topic, &Job>::from_iter(world.jobs.iter().map(|job| (job.into(), job)));
                    stage.iter().filter_map(|one| jobs.get(&one.topic)).for_each(|job| self.quiesce(world, job))
                }
                Stage::LiftTaint | Stage::Verify | Stage::Uncordon | Stage::Halt => {}
                _ => stage.iter().for_each(|one| self.planned(world, one)),
            }
        }
        self.closing(world, &forecast);
    }

    pub(super) fn possible_ghosts(&mut self, found: &FoundScope) {
        let covered = found.scope.nodes();
        for (node, ghost) in found.possible_ghosts.iter().filter(|(node, _)| !covered.contains(node.as_str())) {
            let recover = self.plugin(self.question.namespace, ["recover", "--node", node, "--escalate"]);
            self.add("escalate", resume::about_possible_ghost(node, ghost), [recover]);
        }
    }

    fn recover(&self, flags: &[&str]) -> String {
        let arguments = self.question.arguments.iter().map(|word| &**word);
        self.plugin(self.question.namespace, ["recover"].into_iter().chain(arguments).chain(flags.iter().copied()))
    }

    fn on_cluster(&self, arguments: &[&str]) -> String {
        self.kubectl(self.question.namespace, arguments)
    }

    fn left_out(&mut self, world: &World, forecast: &[Planned]) {
        let nodes = forecast::nodes(forecast);
        for (pod, reason) in forecast::left_out(world, forecast).into_iter().filter(|(pod, _)| world.needs_proof(pod)) {
            if pod.role == Role::Neighbour && !nodes.contains(&*pod.id.node) {
                continue;
            }
            if pod.role != Role::Selected {
                self.add("wait", format!("Left out: {reason}"), []);
                continue;
            }
            let which = if self.question.explained.len() > 1 { format!(" {}", pod.id) } else { String::new() };
            // The steps so far have the advice of the first suspect only, and of none that could not be read.
            let is_covered = matches!(pod.route, Route::Elsewhere(_)) && pod.repair.is_none();
            let has_shown_suspects = matches!(self.question.explained, [only] if !only.suspects.is_empty());
            let why = match is_covered {
                true => "The kubelet finishes by itself once that is cleared.",
                false if has_shown_suspects && pod.repair.is_some() => "Do the repair above first.",
                false => &reason,
            };
            self.add("wait", format!("Do not reboot or force-delete{which}. {why}"), []);
            let text = "Only if you cannot repair that, reboot the node with the guided recovery.";
            self.add("escalate", text, [self.recover(&["--escalate"])]);
        }
    }

    fn other_controllers(&mut self, world: &World) {
        let is_at_stake = |node: &&LiveNode| {
            let has_a_pod = world.pods_on(node.name()).any(|pod| world.calls_for_node_steps(pod));
            (has_a_pod || !node.departed.is_empty()) && !node.is_past_the_permit()
        };
        for node in world.found_nodes().filter(is_at_stake) {
            let Some(mark) = world.left_to(node) else { continue };
            let plan = match mark.removes_node {
                true => "Do not reboot it: let the machine go, and take that as proof.",
                false => "Do not act on the node while that mark is there.",
            };
            self.add("wait", format!("{}. {plan}", mark.on(node.name())), []);
            let text = "If that controller is itself waiting for the stuck pod, take the node over.";
            self.add("take-over", text, [self.recover(&["--take-over"])]);
        }
    }

    fn planned(&mut self, world: &World, one: &Planned) {
        let node = one.topic.node().and_then(|name| world.node(name));
        match (one.stage, &one.topic, node) {
            (Stage::Cordon, _, Some(node)) => {
                let taint =
                    self.on_cluster(&["taint", "node", node.name(), &format!("{TAINT}:NoSchedule"), "--overwrite"]);
                let cordon = (!node.cordoned).then(|| self.on_cluster(&["cordon", node.name()]));
                let text =
                    "Cordon and taint, so that no new work lands beside a stuck pod. The taint outlasts a reboot.";
                self.add("cordon", text, cordon.into_iter().chain([taint]))
            }
            (Stage::Delete, Topic::Pod(pod), _) if world.pod(&pod.uid).is_some_and(|pod| world.needs_proof(pod)) => {
                let text = "Ask for an ordinary deletion, and watch for a minute. If the pod goes, skip to the step that lifts the taint.";
                self.add("delete", text, [self.question.session.kubectl.delete(pod.into(), false)])
            }
            (Stage::Drain, _, Some(node)) => {
                let kubectl = &self.question.session.kubectl;
                let text = format!(
                    "Evict the other pods of {}, and wait for them to end. If a budget refuses, stop here. This ends: {}.",
                    node.name(),
                    described(&one.hits)
                );
                self.add("drain", text, Vec::from_iter(one.hits.iter().map(|pod| kubectl.evict((&pod.id).into()))))
            }
            (Stage::Reboot, _, Some(node)) => self.reboot(world, node, &one.hits),
            (Stage::AskForProof(claim), Topic::Node(name), _) => self.proof(world, claim, name),
            _ => {}
        }
    }

    fn quiesce(&mut self, world: &World, job: &Job) {
        let (attempts, session) = (world.open_attempts(job), self.question.session);
        let client = match self.question.outside.schedulers.client(&attempts) {
            Ok(client) => client,
            Err(reason) => {
                return self.add("inspect-job", format!("Stop the retries of job {}; {reason}.", job.id), []);
            }
        };
        let is_known = session.cluster_file.namespace_of_jobs(world).as_ref() == Some(&job.namespace);
        let lines = |request, attempts: &[String]| {
            Vec::from_iter(attempts.iter().map(|attempt| client.line(session, request, attempt, is_known)))
        };
        let (first, scheduler) = (&attempts[..attempts.len().min(1)], client.name());
        let remark = client.about_lines().map(|remark| format!(" {remark}")).unwrap_or_default();
        let look = format!("Look at {scheduler} job {}.{remark}", job.id);
        if let Some(reason) = job.against_stopping() {
            let text = format!("{look} Do NOT stop or preempt it, since {reason}.");
            return self.add("inspect-job", text, lines(JobRequest::DescribeJob, first));
        }
        self.add(
            "inspect-job",
            format!("{look} Its live pods: {}.", job.live_pods()),
            lines(JobRequest::DescribeJob, first),
        );
        self.add("stop-job", "Either stop the whole job,", lines(JobRequest::StopJob, first));
        let text = format!(
            "or mark only the stuck attempts as preempted. {scheduler} refuses that for one that is over, which is fine."
        );
        self.add("preempt-attempt", text, lines(JobRequest::PreemptAttempt, &attempts));
    }

    fn reboot(&mut self, world: &World, node: &LiveNode, hits: &[Occupant]) {
        let (session, outside) = (self.question.session, self.question.outside);
        let is_wedged = world.pods_on(node.name()).any(|pod| pod.may_be_running || world.process_seen(pod).is_some());
        let when = match (is_wedged || world.scope.ghosts.contains_key(node.name()), node.is_ready()) {
            (false, _) => "Only if the repair fails, reboot",
            (true, true) => "Reboot",
            (true, false) => "Unless the machine is off, reboot",
        };
        let leaving = Vec::from_iter(node.occupancy.in_state(State::InGracePeriod).cloned());
        if !leaving.is_empty() && !node.is_down() {
            self.add("drain", format!("Wait until these have had their grace period: {}.", described(&leaving)), []);
        }
        let command = outside.reboot(session, &node.instance, &world.scope.target.reboot_message());
        let remarks = [
            Some(match hits {
                [] => "No other pod is known to be left there by then.".into(),
                _ => format!("On {} it ends: {}.", node.name(), described(hits)),
            }),
            command.as_ref().err().map(|reason| format!("There is no command, since {reason}.")),
            world.doubt_about(node),
        ];
        let text = format!("{when} through the provider, once you accept what it would hit. If you cannot, stop here.");
        let text = Vec::from_iter([text].into_iter().chain(remarks.into_iter().flatten())).join(" ");
        self.add("reboot", text, command.map(|command| command.line(session, self.question.namespace)));
    }

    fn proof(&mut self, world: &World, claim: Claim, name: &str) {
        let (session, node) = (self.question.session, world.node(name));
        let describe = self
            .question
            .outside
            .describe(session, &world.instance(name))
            .map(|command| command.line(session, self.question.namespace));
        match (claim, node) {
            (Claim::Rebooted, Some(node)) => {
                let noted = node.note.as_ref().filter(|_| world.pods_on(name).any(|pod| node.has_noted(pod)));
                let before = match &**noted.map_or(&node.boot_id, |note| &note.boot_id) {
                    known if known != UNKNOWN_BOOT && world.nodes.len() == 1 => known,
                    _ => "before the reboot",
                };
                let or_off = if node.is_ready() {
                    String::new()
                } else {
                    format!(" Or, while Ready is Unknown and the Node's Lease is stale, {OFF}.")
                };
                let may_inspect =
                    world.pods_on(name).all(|pod| !pod.reads_running && pod.observation.remains(None).is_none());
                let or_inspected = if may_inspect {
                    format!(" Or, without a reboot, see on the node that {INSPECTED}.")
                } else {
                    String::new()
                };
                let text = format!(
                    "Get proof: the provider's word that the reboot finished, and on the same machine a boot ID other \
                     than {before}.{or_off}{or_inspected} NotReady followed by Ready is no proof."
                );
                let boot_id =
                    self.on_cluster(&["get", "node", name, "-o", r#"jsonpath={.status.nodeInfo.bootID}{"\n"}"#]);
                self.add("proof", text, describe.into_iter().chain([boot_id]));
            }
            (Claim::Inspected, Some(node)) if node.is_virtual => {
                self.add("proof", format!("Get proof: see at the virtual node's back end that {INSPECTED}."), [])
            }
            (Claim::Inspected, _) => {
                self.add("proof", format!("Get proof: see on the machine of {name} that {INSPECTED}."), [])
            }
            _ => self.add("proof", format!("Get proof: {OFF}. A deleted Node object is no proof."), describe),
        }
    }

    fn removals(&mut self, world: &World, stage: &[Planned], forecast: &[Planned]) {
        let kubectl = &self.question.session.kubectl;
        let questions = forecast.iter().filter(|one| matches!(one.stage, Stage::AskForProof(_)));
        let asked_about = HashSet::<&str>::from_iter(questions.filter_map(|one| one.topic.node()));
        // Finalizers go from the last to the first, so that each index still holds when its turn comes.
        let order =
            Vec::from_iter(stage.iter().enumerate().map(|(index, one)| {
                if one.stage == Stage::ForceDelete { one } else { &stage[stage.len() - 1 - index] }
            }));
        for (one, pod) in order.into_iter().filter_map(|one| Some((one, world.pod(&one.topic.pod()?.uid)?))) {
            match &one.basis {
                Some(Basis::Observed) => {
                    let text = "Get proof: the agent sees no process and no mount. If it says the same 10 s from now, no reboot \
                                is needed; that proof holds for a minute.";
                    self.add("proof", text, [self.plugin(&pod.id.namespace, ["explain", &pod.id.name])])
                }
                Some(Basis::Rebooted { .. }) if !asked_about.contains(&*pod.id.node) => {
                    self.add("proof", format!("The note on {} holds proof of its reboot.", pod.id.node), [])
                }
                _ => {}
            }
            let condition = if world.needs_proof(pod) { "Only with that proof." } else { "Nothing of this pod runs." };
            if let Topic::Finalizer(_, name) = &one.topic {
                let index = pod.finalizers.iter().rposition(|other| other == name).unwrap_or_default();
                let text = format!(
                    "{condition} As a last resort, after its controller has had time, remove one finalizer at a time."
                );
                self.add("remove-finalizer", text, [kubectl.remove_finalizer((&pod.id).into(), index, name)]);
            } else {
                let text = format!("{condition} Force-delete this UID. That removes the API object and nothing else.");
                self.add("force-delete", text, [kubectl.delete((&pod.id).into(), true)]);
            }
        }
    }

    fn closing(&mut self, world: &World, forecast: &[Planned]) {
        let of = |stage| forecast.iter().filter(move |one| one.stage == stage);
        for one in of(Stage::Halt).filter(|one| !one.text.contains("pass --take-over")) {
            let escalation = one.text.contains("pass --escalate").then(|| self.recover(&["--escalate"]));
            self.add("wait", format!("The procedure cannot go on: {}.", one.text), escalation);
        }
        let stays = |node: &LiveNode| !node.is_virtual && world.left_to(node).is_none_or(|mark| !mark.removes_node);
        for node in forecast::nodes(forecast).into_iter().filter(|name| world.node(name).is_some_and(stays)) {
            let is_held = |stage| of(stage).any(|one| one.topic.node() == Some(node));
            if is_held(Stage::Cordon) || is_held(Stage::LiftTaint) {
                let lift = self.on_cluster(&["taint", "node", node, &format!("{TAINT}:NoSchedule-")]);
                let text = "Once the old processes are gone and the provider has finished, cordon again, and only then \
                            lift the taint. That lets the DaemonSets back in.";
                self.add("lift-taint", text, [format!("{} && {lift}", self.on_cluster(&["cordon", node]))])
            }
            let text = "Check that the pod is gone, no other pod runs its attempt, the GPUs are allocatable, the node reports no \
                        fault, its DaemonSet pods are ready, and the provider's self-test passed.";
            let on_node = self.on_cluster(&["get", "pods", "-A", "--field-selector", &format!("spec.nodeName={node}")]);
            let own = self.question.outside.verify(&world.instance(node), &world.scope.target.reboot_message());
            let own = own.map(|command| command.line(self.question.session, self.question.namespace));
            self.add("verify", text, [self.on_cluster(&["describe", "node", node]), on_node].into_iter().chain(own));
        }
        let has_a_step = HashSet::<&PodRef>::from_iter(forecast.iter().filter_map(|one| one.topic.pod()));
        for pod in world.pods.iter().filter(|pod| pod.role == Role::Gang && has_a_step.contains(&pod.id)) {
            let text = "These pods of the gang are part of the steps above. Each node needs its own proof and checks.";
            self.add("gang", text, [self.plugin(&pod.id.namespace, ["explain", &pod.id.name])]);
        }
        for node in of(Stage::Uncordon).filter_map(|one| one.topic.node()) {
            let text = "Uncordon a node only if you cordoned it, its stuck pods are gone and its checks passed. \
                        A machine that is off stays cordoned.";
            self.add("uncordon", text, [self.on_cluster(&["uncordon", node])]);
        }
    }
}
