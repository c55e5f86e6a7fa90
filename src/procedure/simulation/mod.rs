//! Plays the procedure against a simulated fleet, with random answers, failures, restarts and outside changes.

mod chaos;
mod judge;
mod laws;
mod properties;
mod truth;
mod view;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

use super::action::{Action, Stage, Step, Topic, Wait};
use super::agenda::{self, Move};
use super::forecast::{self, Planned};
use super::note::PodRef;
use super::observation::Observation;
use super::occupancy::Occupant;
use super::permit::Permit;
use super::progress::Progress;
use super::proof::Claim;
use super::scope::{Role, Scope};
use truth::{Bystander, Host, Kubelet, Left, TruePod};
use view::Read;

const OWN_JOB: &str = "/own/job";

#[derive(Clone, Default)]
struct Simulation {
    random: Rng,
    now: Timestamp,
    hosts: BTreeMap<String, Host>,
    pods: Vec<TruePod>,
    bystanders: Vec<Bystander>,
    job_is_resubmitted: bool,
    /// The nodes that were under repair when an operator chose to go on.
    taken_over: BTreeSet<String>,
    unreadable: Option<Read>,
    /// The provider accepts a reboot for these, and never carries it out.
    never_return: BTreeSet<String>,
    run: Run,
    /// Every step of every run, in order.
    taken: Vec<(Stage, Topic)>,
    questions: usize,
}

/// What is lost when the program ends.
#[derive(Clone, Default)]
struct Run {
    scope: Scope,
    progress: Progress,
    observations: HashMap<String, Observation>,
    parallel: usize,
    /// By UID, the boot in which a pod called for steps on a node that had no note of it.
    unnoted: HashMap<String, Option<String>>,
    escalate: bool,
    /// Until the first look, which shows the marks that this covers.
    take_over: bool,
    taken_over: BTreeSet<(String, String)>,
    /// The operator gives no reference but for a reboot.
    is_terse: bool,
    /// The UIDs of the healthy pods that the operator has read about, and of those whose budget then allowed nothing.
    read_about: BTreeSet<String>,
    read_as_spent: BTreeSet<String>,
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
            (0..this.random.u8(..3)).for_each(|_| this.schedule(name));
        }
        this
    }

    fn add_pod(&mut self, node: &str, role: Role) {
        self.pods.push(TruePod::any(self.pods.len(), &self.hosts[node], role, &mut self.random));
    }

    fn schedule(&mut self, node: &str) {
        self.bystanders.push(Bystander::any(self.random.u32(..), node, &mut self.random));
    }

    fn bystanders_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Bystander> {
        self.bystanders.iter().filter(move |pod| pod.id.node == node)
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
        let shown = world.and_then(|world| forecast::of(&world, &self.run.progress).ok()).unwrap_or_default();
        let hits = Vec::from_iter(shown.iter().flat_map(|one| &one.hits));
        self.read(hits.iter().copied());
        let progress = &mut self.run.progress;
        progress.show(hits);
        let steps =
            shown.iter().filter(|_| !progress.attended).filter_map(|one| Some((one.stage.step()?, one.topic.clone())));
        progress.approved_in_advance = steps.collect();
        self.run.shown = shown;
    }

    fn read<'a>(&mut self, pods: impl Iterator<Item = &'a Occupant>) {
        for pod in pods {
            self.run.read_about.insert(pod.id.uid.clone());
            self.run
                .read_as_spent
                .extend(pod.budgets.iter().any(|(_, is_spent)| *is_spent).then(|| pod.id.uid.clone()));
        }
    }

    fn advance(&mut self) {
        let next = self.observe().map_or(Move::Finish, |world| agenda::next(&world, &self.run.progress));
        match next {
            Move::Finish | Move::Stop(_) => self.run.has_ended = true,
            Move::Wait(waits) => self.wait(waits.into_keys().collect()),
            Move::Ask(_, actions) if self.run.progress.attended => {
                self.questions += 1;
                self.read(actions.iter().flat_map(Action::hits));
                actions.iter().for_each(|action| self.run.progress.approve(action));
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
        if self.let_evicted_pods_end() {
            return;
        }
        let due = self.hosts.values().find(|host| host.reboot_is_queued && !self.never_return.contains(&host.name));
        match due.map(|host| host.name.clone()) {
            Some(name) => self.reset(&name),
            None if waits.iter().any(|wait| matches!(wait, Wait::SecondReport(_))) => {}
            None => {
                let is_short =
                    |wait: &&Wait| !matches!(wait, Wait::Boot(_) | Wait::Health(_) | Wait::Turn(_) | Wait::Cordons(_));
                let short = Vec::from_iter(waits.iter().filter(is_short).cloned());
                if short.is_empty() {
                    let queued = self.hosts.values().filter(|host| host.reboot_is_queued);
                    self.run.not_awaited.extend(queued.map(|host| host.name.clone()));
                }
                self.run.progress.expired.extend(if short.is_empty() { waits } else { short });
            }
        }
    }

    /// Returns whether any was in its grace period.
    fn let_evicted_pods_end(&mut self) -> bool {
        let ending = self.bystanders.iter_mut().filter(|pod| pod.evicted == Some(0)).map(|pod| pod.evicted = Some(1));
        let any = ending.count() > 0;
        self.bystanders.retain(|pod| pod.evicted.is_none() || pod.wedges);
        any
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
        host.cordon = host.cordon.filter(|_| !host.uncordons_at_boot);
        if !host.has_boot_id {
            self.pods
                .iter_mut()
                .filter(|pod| pod.id.node == name && pod.left == Left::Nothing)
                .for_each(|pod| (pod.reads_running, pod.kill_has_failed) = (false, false));
        }
    }

    fn is_clean(&self, node: &str, claim: Claim) -> bool {
        (self.pods.iter().filter(|pod| pod.id.node == node && (pod.in_the_api || pod.was_forced)))
            .all(|pod| pod.left == Left::Nothing || claim == Claim::Inspected && pod.role == Role::Neighbour)
    }

    /// Those that the provider has yet to carry out, and that count towards `--parallel`.
    fn reboots_under_way(&self) -> Vec<&Host> {
        let queued = self.hosts.values().filter(|host| host.reboot_is_queued && host.node_uid.is_some());
        queued.filter(|host| !self.run.not_awaited.contains(&host.name)).collect()
    }

    /// As the API server does it: a budget that is spent refuses, and that stops the node.
    fn evict(&mut self, node: &str, pods: &[Occupant]) -> bool {
        let host = self.hosts.get_mut(node).unwrap();
        let mut listed = self.bystanders.iter_mut().filter(|pod| pods.iter().any(|one| one.id == pod.id));
        listed.all(|pod| {
            let left = host.disruptions_allowed.checked_sub(pod.is_guarded.into());
            left.inspect(|left| (host.disruptions_allowed, pod.evicted) = (*left, Some(0))).is_some()
        })
    }

    fn reboot(&mut self, permit: &Permit) {
        let (name, note) = (permit.node().name(), permit.note());
        for pod in Vec::from_iter(self.bystanders.extract_if(.., |pod| note.covers(&pod.id))) {
            self.run.scope.add(pod.id.clone(), Role::Neighbour);
            self.pods.push(pod.wedged(&self.hosts[name]));
        }
        let host = self.host(name);
        (host.note, host.is_tainted, host.reboot_is_queued) = (Some(note.clone()), true, true);
        // Nothing in the API shows when it is over, so the operator waits for the provider.
        if !host.has_boot_id {
            self.reset(name);
        }
    }

    fn apply(&mut self, action: &Action) {
        match action {
            Action::SaveNote { node, note } => self.host(node.name()).note = Some(note.clone()),
            Action::Cordon { node, note } | Action::Hold { node, note } => {
                let host = self.host(node.name());
                (host.cordon, host.is_tainted, host.note) = (host.cordon.or(Some(true)), true, Some(note.clone()));
            }
            Action::LiftTaint(node) => self.host(node.name()).is_tainted = false,
            Action::Drain { node, pods } if !self.evict(node, pods) => {
                self.run.progress.halt(&action.topic(), "a budget")
            }
            Action::Reboot(permit) => self.reboot(permit),
            Action::Close { node, .. } => {
                let host = self.host(node.name());
                (host.cordon, host.is_tainted, host.note) =
                    (host.cordon.filter(|_| !node.cordon_is_ours()), false, None);
            }
            Action::AskIfOff { .. } | Action::AskForProof { claim: Claim::Off | Claim::Inspected, .. }
                if self.run.is_terse => {}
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
