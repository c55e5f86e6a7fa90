//! Plays the procedure against a simulated fleet, with random answers, failures, restarts and outside changes.
//!
//! Each change is judged by what is true on the machines, and never by a rule of the procedure.

mod chaos;
mod properties;
mod truth;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

use super::action::{Action, Stage, Step, Topic, Wait};
use super::agenda::{self, Move};
use super::forecast::{self, Planned};
use super::note::PodRef;
use super::observation::Observation;
use super::progress::Progress;
use super::proof::Claim;
use super::scope::{Role, Scope};
use super::world::{Job, LiveTask, World};
use crate::diagnosis::route::Route;
use truth::{Host, Kubelet, Left, TruePod};

const OWN_JOB: &str = "/own/job";

#[derive(Default)]
struct Simulation {
    random: Rng,
    now: Timestamp,
    hosts: BTreeMap<String, Host>,
    pods: Vec<TruePod>,
    job_is_resubmitted: bool,
    events_are_unreadable: bool,
    /// The provider accepts a reboot for these, and never carries it out.
    never_return: BTreeSet<String>,
    run: Run,
    /// Every step of every run, in order.
    taken: Vec<(Stage, Topic)>,
    questions: usize,
}

/// What is lost when the program ends.
#[derive(Default)]
struct Run {
    scope: Scope,
    progress: Progress,
    observations: HashMap<String, Observation>,
    parallel: usize,
    /// The pods of which an agent's latest report showed a process or a mount.
    seen_by_agent: BTreeSet<String>,
    /// The nodes whose reboot has timed out, or for which the operator has proof that needs no reboot.
    not_awaited: BTreeSet<String>,
    shown: Vec<Planned>,
    agreed: Vec<(Stage, Topic)>,
    /// The operator gave a wrong reference, of a kind that the cluster contradicts.
    has_a_wrong_reference: bool,
    has_ended: bool,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut this = Self { random: Rng::with_seed(seed), ..Self::default() };
        let hosts = Vec::from_iter((0..this.random.u32(1..4)).map(|index| Host::any(index, &mut this.random)));
        this.hosts.extend(hosts.into_iter().map(|host| (host.name.clone(), host)));
        for (index, name) in Vec::from_iter(this.hosts.keys().cloned()).iter().enumerate() {
            this.add_pod(name, if index == 0 { Role::Selected } else { Role::Gang });
            if this.random.u8(..3) == 0 {
                this.add_pod(name, Role::Neighbour);
            }
        }
        this
    }

    fn add_pod(&mut self, node: &str, role: Role) {
        self.pods.push(TruePod::any(self.pods.len(), &self.hosts[node], role, &mut self.random));
    }

    fn host(&mut self, name: &str) -> &mut Host {
        self.hosts.get_mut(name).unwrap()
    }

    fn pod(&mut self, id: &PodRef) -> &mut TruePod {
        self.pods.iter_mut().find(|pod| pod.id == *id).unwrap()
    }

    fn stuck_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a TruePod> {
        self.pods.iter().filter(move |pod| pod.in_the_api && pod.id.node == node)
    }

    /// Starts the program. Only the journal outlives the last run.
    fn start(&mut self, attended: bool, parallel: usize) {
        let machines = std::mem::take(&mut self.run).progress.machines;
        self.run.parallel = parallel;
        let Run { scope, progress, .. } = &mut self.run;
        (progress.machines, progress.attended, progress.parallel) = (machines, attended, Some(parallel));
        scope.target = self.pods[0].id.clone();
        self.pods.iter().for_each(|pod| scope.add(pod.id.clone(), pod.role));
    }

    /// Shows the plan, and approves its steps in advance unless someone is there to ask.
    fn show(&mut self) {
        let world = self.observe();
        let Run { progress, shown, .. } = &mut self.run;
        *shown = forecast::of(&world, progress).unwrap_or_default();
        let steps =
            shown.iter().filter(|_| !progress.attended).filter_map(|one| Some((one.stage.step()?, one.topic.clone())));
        progress.approved_in_advance = steps.collect();
    }

    fn observe(&mut self) -> World {
        let mut world = World { scope: self.run.scope.clone(), now: self.now, ..World::default() };
        for truth in self.pods.iter().filter(|pod| pod.in_the_api && self.run.scope.covers(&pod.id.uid)) {
            let (host, observation) =
                (&self.hosts[&truth.id.node], self.run.observations.entry(truth.id.uid.clone()).or_default());
            let report = host.report(truth, self.now);
            *observation = observation.clone().followed_by(report.as_ref(), self.now);
            match report.map(|report| report.processes.len() + report.mounts.len()) {
                Some(0) => _ = self.run.seen_by_agent.remove(&truth.id.uid),
                Some(_) => _ = self.run.seen_by_agent.insert(truth.id.uid.clone()),
                None => {}
            }
            let mut pod = truth.pod(host);
            pod.observation = observation.clone();
            if self.events_are_unreadable && pod.route != Route::Object {
                pod.route = Route::Unread("its events");
            }
            world.pods.edit(|pods| pods.push(pod));
        }
        world.nodes = self.hosts.iter().map(|(name, host)| (name.clone(), host.node())).collect();
        let own = world.pods.iter().filter(|pod| pod.id.attempt.as_ref().is_some_and(|id| id.starts_with(OWN_JOB)));
        let live = self.job_is_resubmitted.then(|| LiveTask { is_later_submission: true, ..LiveTask::default() });
        let stuck = own.map(|pod| pod.id.uid.clone()).collect();
        world.jobs = vec![Job {
            namespace: "ml".into(),
            id: OWN_JOB.into(),
            is_inherited: false,
            stuck,
            live: Some(Vec::from_iter(live)),
        }];
        self.run.progress.note_machines(&world);
        world
    }

    fn advance(&mut self) {
        let world = self.observe();
        match agenda::next(&world, &self.run.progress) {
            Move::Finish | Move::Stop(_) => self.run.has_ended = true,
            Move::Wait(waits) => self.wait(waits.into_keys().collect()),
            Move::Ask(_, actions) if self.run.progress.attended => {
                self.questions += 1;
                self.run.progress.approved.extend(actions.iter().map(ToString::to_string));
                self.run.agreed.extend(actions.iter().map(|action| (action.stage(), action.topic())));
            }
            Move::Ask(_, actions) => {
                actions.iter().for_each(|action| self.run.progress.halt(&action.topic(), "not approved"))
            }
            Move::Take(actions) => {
                self.questions += usize::from(matches!(actions[0].stage(), Stage::AskIfOff | Stage::AskForProof(_)));
                for action in &actions {
                    self.judge(action);
                    self.apply(action);
                }
            }
        }
    }

    fn finish(&mut self) {
        for _ in 0..300 {
            if self.run.has_ended {
                return;
            }
            self.advance();
        }
        panic!("the run does not end");
    }

    /// One reboot lands at a time, so that the nodes come back one after another.
    fn wait(&mut self, waits: Vec<Wait>) {
        self.now += SignedDuration::from_secs(11);
        let due = self.hosts.values().find(|host| host.reboot_is_queued && !self.never_return.contains(&host.name));
        match due.map(|host| host.name.clone()) {
            Some(name) => self.reset(&name),
            None if waits.iter().any(|wait| matches!(wait, Wait::SecondReport(_))) => {}
            None => {
                let is_short = |wait: &&Wait| !matches!(wait, Wait::Boot(_) | Wait::Health(_) | Wait::Cordons(_));
                let short = Vec::from_iter(waits.iter().filter(is_short).cloned());
                if short.is_empty() {
                    let queued = self.hosts.values().filter(|host| host.reboot_is_queued);
                    self.run.not_awaited.extend(queued.map(|host| host.name.clone()));
                }
                self.run.progress.expired.extend(if short.is_empty() { waits } else { short });
            }
        }
    }

    fn power_off(&mut self, name: &str) {
        let hardware = self.hosts[name].hardware;
        self.pods.iter_mut().filter(|pod| pod.hardware == hardware).for_each(|pod| pod.left = Left::Nothing);
        let host = self.host(name);
        (host.boots, host.kubelet, host.reboot_is_queued) = (host.boots + 1, Kubelet::Silent, false);
    }

    fn reset(&mut self, name: &str) {
        self.power_off(name);
        let host = self.host(name);
        (host.reported_boots, host.kubelet) = (host.boots, Kubelet::Healthy);
        if !host.has_boot_id {
            self.pods
                .iter_mut()
                .filter(|pod| pod.id.node == name && pod.left == Left::Nothing)
                .for_each(|pod| pod.reads_running = false);
        }
    }

    fn is_clean(&self, node: &str, claim: Claim) -> bool {
        self.stuck_on(node)
            .all(|pod| pod.left == Left::Nothing || claim == Claim::Inspected && pod.role == Role::Neighbour)
    }

    /// Those that the provider has yet to carry out, and that count towards `--parallel`.
    fn reboots_under_way(&self) -> Vec<&Host> {
        let queued = self.hosts.values().filter(|host| host.reboot_is_queued && host.node_uid.is_some());
        queued.filter(|host| !self.run.not_awaited.contains(&host.name)).collect()
    }

    /// Panics at a change that does harm, or that nobody agreed to.
    fn judge(&self, action: &Action) {
        let (stage, topic) = (action.stage(), action.topic());
        let was_shown =
            !self.run.progress.attended && self.run.shown.iter().any(|one| (one.stage, &one.topic) == (stage, &topic));
        assert!(
            stage.step().is_none() || was_shown || self.run.agreed.contains(&(stage, topic.clone())),
            "nobody saw: {action}"
        );
        assert!(
            stage.step().is_none()
                || !self.events_are_unreadable
                || self.pods.iter().all(|pod| !pod.in_the_api || !pod.node_lock || !self.run.scope.covers(&pod.id.uid))
        );
        let pod = topic.pod().and_then(|id| self.pods.iter().find(|pod| pod.id == *id));
        let host = topic.node().map(|name| &self.hosts[name]);
        match (action, pod, host) {
            (Action::Delete(_), Some(pod), _) => assert!(pod.node_lock || pod.left == Left::Nothing, "{pod:?}"),
            (Action::ForceDelete(_) | Action::RemoveFinalizer(..), Some(pod), Some(host)) => {
                assert_eq!(pod.left, Left::Nothing, "{action}: {pod:?} on {host:?}");
                let is_recorded = host.note.as_ref().is_some_and(|note| note.cleared.contains(&pod.id.uid));
                assert!(
                    is_recorded || !pod.looks_alive() || host.node_uid.is_none(),
                    "the exporter would doubt {action}"
                );
            }
            (Action::Quiesce { job, attempts }, ..) => {
                assert!(!self.job_is_resubmitted && attempts.iter().all(|attempt| attempt.starts_with(OWN_JOB)));
                for pod in self.pods.iter().filter(|pod| {
                    job.stuck.contains(&pod.id.uid)
                        && pod.left == Left::Process
                        && !pod.sandbox_fails
                        && (pod.node_lock || pod.reads_running)
                }) {
                    let host = &self.hosts[&pod.id.node];
                    let takes_work =
                        host.cordon.is_none() && host.node_uid == Some(pod.hardware) && host.hardware == pod.hardware;
                    assert!(
                        !takes_work || host.is_virtual || self.run.has_a_wrong_reference,
                        "a retry could land beside {pod:?}"
                    );
                }
            }
            (Action::Reboot { .. }, _, Some(host)) => {
                assert!(host.cordon.is_some() && !host.is_virtual && !host.reboot_is_queued, "{host:?}");
                let is_for = |pod: &TruePod| {
                    let is_in_doubt = pod.reads_killed && self.run.seen_by_agent.contains(&pod.id.uid);
                    let needs_it = pod.node_lock || pod.reads_running || pod.left == Left::Process || is_in_doubt;
                    needs_it && pod.hardware == host.hardware
                };
                assert!(self.stuck_on(&host.name).any(is_for), "a finalizer is no reason to reboot {host:?}");
                let under_way = self.reboots_under_way();
                assert!(under_way.len() < self.run.parallel, "{action} while {under_way:?} are rebooting");
            }
            (Action::Uncordon(_), _, Some(host)) => {
                assert!(host.cordon == Some(true) && host.kubelet == Kubelet::Healthy && !host.is_faulty, "{host:?}");
                assert!(!host.reboot_is_queued, "the reboot would hit new work");
            }
            _ => {}
        }
    }

    fn apply(&mut self, action: &Action) {
        match action {
            Action::SaveNote { node, note } => self.host(node.name()).note.clone_from(note),
            Action::Cordon { node, note } => {
                let host = self.host(node.name());
                (host.cordon, host.note) = (host.cordon.or(Some(true)), Some(note.clone()));
            }
            Action::Reboot { node, note } => {
                let host = self.host(node.name());
                (host.note, host.reboot_is_queued) = (Some(note.clone()), true);
                // Nothing in the API shows when it is over, so the operator waits for the provider.
                if !host.has_boot_id {
                    self.reset(node.name());
                }
            }
            Action::Uncordon(node) => (self.host(node.name()).cordon, self.host(node.name()).note) = (None, None),
            Action::AskIfOff { node } if self.is_clean(node, Claim::Off) && self.random.bool() => {
                self.vouch(Claim::Off, node)
            }
            Action::AskForProof { claim, node } if *claim == Claim::Rebooted || self.is_clean(node, *claim) => {
                self.vouch(*claim, node)
            }
            Action::ForceDelete(clearance) => self.pod(&clearance.pod().id).node_lock = false,
            Action::RemoveFinalizer(clearance, name) => {
                self.pod(&clearance.pod().id).finalizers.retain(|other| other != name)
            }
            _ => {}
        }
        if let (Some(Step::Delete | Step::ForceDelete | Step::RemoveFinalizer), Some(id)) =
            (action.stage().step(), action.topic().pod())
        {
            let pod = self.pod(id);
            pod.in_the_api = pod.node_lock || !pod.finalizers.is_empty();
        }
        self.taken.extend(action.stage().step().map(|_| (action.stage(), action.topic())));
        self.run.progress.record(action);
    }

    fn vouch(&mut self, claim: Claim, node: &str) {
        if claim != Claim::Rebooted {
            self.run.not_awaited.insert(node.into());
        }
        self.run.progress.references.insert((claim, node.into()), "OP-1".into());
    }
}
