//! The part of the truth that the API and the agent show, with the real verdicts and with one kind of read failing.

use std::sync::Arc;

use strum::VariantArray;

use super::truth::{Bystander, Host, Kubelet, Left, TruePod};
use super::{OWN_JOB, Simulation};
use crate::diagnosis::controllers::Mark;
use crate::diagnosis::deadline::Deadline;
use crate::diagnosis::diagnose;
use crate::diagnosis::facts::{Containers, Evidence, Finalizers, KillFailure, Lookup, Node, Phase, Pod, Ready};
use crate::diagnosis::node_report::{Mount, NodeReport, Process};
use crate::diagnosis::route::{Route, route};
use crate::diagnosis::samples::at;
use crate::procedure::departed::Departed;
use crate::procedure::note::{Identity, PodRef};
use crate::procedure::observation::Observation;
use crate::procedure::occupancy::{Occupancy, Occupant, State};
use crate::procedure::provider::Instance;
use crate::procedure::scope::Role;
use crate::procedure::world::{Job, LiveNode, LivePod, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Read {
    Nodes,
    Events,
    Leases,
    Agents,
    PodsOfNodes,
    Budgets,
    PodsOfJobs,
    Dependents,
}

impl Host {
    fn ready(&self) -> Ready {
        match self.kubelet {
            Kubelet::Healthy => Ready::True,
            Kubelet::Sick => Ready::False,
            Kubelet::Returning | Kubelet::Silent => Ready::Unknown,
        }
    }

    pub fn agent_is_up(&self) -> bool {
        self.has_agent && self.kubelet != Kubelet::Silent
    }
}

impl TruePod {
    fn facts(&self) -> Pod {
        let is_unfinished = self.reads_running || self.reads_killed && self.kill_has_failed;
        Pod {
            node: Some(self.id.node.as_str().into()),
            deadline: Deadline::At(at(0)),
            grace_seconds: Some(if self.node_lock { 30 } else { 0 }),
            finalizers: Finalizers::new(self.finalizers.clone()),
            phase: if is_unfinished { Phase::Running } else { Phase::Failed },
            containers: Containers {
                any_running: self.reads_running,
                work_running: self.reads_running,
                all_terminated: !self.reads_running,
                any_maybe_lost: self.reads_killed,
                any_maybe_shimless: self.reads_killed && !self.kill_has_failed,
                never_restart: true,
                ..Containers::default()
            },
            ..Pod::default()
        }
    }
}

impl Simulation {
    fn can_read(&self, what: Read) -> bool {
        self.unreadable != Some(what)
    }

    pub fn report(&self, pod: &TruePod) -> Option<NodeReport> {
        let host = &self.hosts[&pod.id.node];
        let seen = if pod.hardware != host.hardware || pod.in_a_vm { Left::Nothing } else { pod.left };
        (host.agent_is_up() && self.can_read(Read::Agents)).then(|| NodeReport {
            boot_id: host.boot_id(host.boots),
            observed_at: self.now,
            processes: Vec::from_iter((seen == Left::Process).then(Process::default)),
            mounts: Vec::from_iter((seen == Left::Mount).then(Mount::default)),
            ..NodeReport::default()
        })
    }

    /// `None` where the program stops at the read itself.
    pub fn observe(&mut self) -> Option<World> {
        self.ask_agents();
        let mut world =
            World { scope: self.run.scope.clone(), now: self.now, escalate: self.run.escalate, ..World::default() };
        let present = self.pods.iter().filter(|pod| pod.in_the_api && self.run.scope.covers(&pod.id.uid));
        world.pods = present.map(|pod| self.live_pod(pod)).collect();
        world.nodes = self.hosts.iter().map(|(name, host)| (name.clone(), self.live_node(host))).collect();
        if std::mem::take(&mut self.run.take_over) {
            self.run.taken_over = world.all_marks();
            self.taken_over
                .extend(self.hosts.values().filter(|host| host.is_under_repair).map(|host| host.name.clone()));
        }
        world.taken_over.clone_from(&self.run.taken_over);
        let own = world.pods.iter().filter(|pod| pod.id.attempt.as_ref().is_some_and(|id| id.starts_with(OWN_JOB)));
        world.jobs = vec![Job {
            namespace: "ml".into(),
            id: OWN_JOB.into(),
            is_inherited: false,
            stuck: own.map(|pod| pod.id.uid.clone()).collect(),
            live: self.can_read(Read::PodsOfJobs).then(Vec::new),
            resubmitted: (self.job_is_resubmitted && self.can_read(Read::PodsOfJobs)).then(PodRef::default),
        }];
        self.run.progress.note_machines(&world);
        for (pod, node) in world.pods.iter().filter_map(|pod| Some((pod, world.node(&pod.id.node)?))) {
            let is_noted =
                node.has_noted(pod) || node.note.as_ref().is_some_and(|note| note.cleared.contains(&pod.id.uid));
            let is_open = world.calls_for_node_steps(pod) && !is_noted && !node.is_virtual;
            self.run.unnoted.insert(pod.id.uid.clone(), is_open.then(|| node.boot_id.clone()));
        }
        let needs_events = world.found_nodes().any(|node| !node.departed.is_empty());
        (self.can_read(Read::Events) || !needs_events).then_some(world)
    }

    fn ask_agents(&mut self) {
        for pod in &self.pods {
            let (report, uid) = (self.report(pod), &pod.id.uid);
            let note = self.hosts[&pod.id.node].note.as_ref();
            let noted = note.filter(|note| note.traces.get(uid).is_some_and(|trace| trace.seen));
            let recall = || noted.map(|note| Observation::recalled(&note.boot_id)).unwrap_or_default();
            let observation = self.run.observations.entry(uid.clone()).or_insert_with(recall);
            *observation = observation.clone().followed_by(report.as_ref(), self.now);
        }
    }

    fn live_pod(&self, pod: &TruePod) -> LivePod {
        let (host, observation) = (&self.hosts[&pod.id.node], self.run.observations[&pod.id.uid].clone());
        let sandbox_only = pod.sandbox_fails && !pod.kill_has_failed;
        let failure = KillFailure { sandbox: pod.sandbox_fails, sandbox_only, ..KillFailure::default() };
        let failure = Lookup::from((pod.kill_has_failed || pod.sandbox_fails).then_some(failure));
        let node = self.live_node(host);
        let evidence = Evidence {
            node: node.map(|node| Arc::new(Node { ready: node.ready, ..Node::default() })),
            latest_kill_failure: if self.can_read(Read::Events) { failure } else { Lookup::Unknown },
            process_seen: observation.process(node.found().map(|node| &*node.boot_id)).is_some(),
            ..Evidence::default()
        };
        LivePod {
            id: pod.id.clone(),
            role: pod.role,
            route: match route(&pod.facts(), &evidence) {
                Route::Elsewhere(_) | Route::Doubt if self.run.escalate && pod.role != Role::Neighbour => Route::Node,
                route => route,
            },
            may_be_running: diagnose(&pod.facts(), &evidence).may_be_running,
            reads_running: pod.reads_running,
            is_observable: !pod.in_a_vm && !pod.sandbox_fails,
            observation,
            unanswered: (host.has_agent && self.report(pod).is_none()).then(|| "no answer".into()),
            node_lock: pod.node_lock,
            finalizers: pod.finalizers.clone(),
            has_no_dependents: !pod.owns_a_claim && self.can_read(Read::Dependents),
            ..LivePod::default()
        }
    }

    fn live_node(&self, host: &Host) -> Lookup<LiveNode> {
        if !self.can_read(Read::Nodes) {
            return Lookup::Unknown;
        }
        let is_sound = !host.is_faulty && host.kubelet == Kubelet::Healthy && self.can_read(Read::PodsOfNodes);
        Lookup::from(host.node_uid.map(|uid| LiveNode {
            instance: Instance { node: host.name.clone(), ..Instance::default() },
            identity: Identity {
                node_uid: uid.to_string(),
                system_uuid: host.hardware.to_string(),
                ..Identity::default()
            },
            is_virtual: host.is_virtual,
            is_control_plane: host.is_control_plane,
            ready: Some(host.ready()),
            lease_is_fresh: self.can_read(Read::Leases).then_some(host.kubelet != Kubelet::Silent),
            agent_answers: host.agent_is_up() && self.can_read(Read::Agents),
            boot_id: if host.has_boot_id { host.boot_id(host.reported_boots) } else { String::new() },
            cordoned: host.cordon.is_some(),
            cordon_written_by_us: host.cordon == Some(true),
            is_tainted: host.is_tainted,
            marks: Vec::from_iter(host.is_under_repair.then(Mark::default)),
            note: host.note.clone(),
            occupancy: self.occupancy(host),
            departed: self.departed(host),
            unhealthy: Vec::from_iter((!is_sound).then(String::new)),
            ..LiveNode::default()
        }))
    }

    fn occupancy(&self, host: &Host) -> Occupancy {
        let (has_pods, has_budgets) = (self.can_read(Read::PodsOfNodes), self.can_read(Read::Budgets));
        let occupant = |pod: &Bystander| Occupant {
            id: pod.id.clone(),
            state: match pod.evicted {
                None if pod.is_a_daemon => State::Stays,
                None => State::Evictable,
                Some(0) => State::InGracePeriod,
                Some(_) => State::Overdue,
            },
            budgets: Vec::from_iter(
                (pod.is_guarded && has_budgets).then(|| ("b".into(), host.disruptions_allowed == 0)),
            ),
            words: String::new(),
        };
        let pods = self.bystanders_on(&host.name).filter(|_| has_pods).map(occupant).collect();
        Occupancy { pods, is_whole: has_pods && has_budgets, gaps: Vec::new() }
    }

    fn departed(&self, host: &Host) -> Vec<Departed> {
        let boot_id = if host.has_boot_id { host.boot_id(host.reported_boots) } else { String::new() };
        let is_open = |pod: &&TruePod| match host.note.as_ref().filter(|note| note.covers(&pod.id)) {
            Some(note) => {
                !note.cleared.contains(&pod.id.uid) && note.traces.get(&pod.id.uid).is_none_or(|one| !one.ended)
            }
            None => pod.id.node == host.name && self.run.unnoted.get(&pod.id.uid) == Some(&Some(boot_id.clone())),
        };
        let departed = |pod: &TruePod| {
            let observation = self.run.observations[&pod.id.uid].clone();
            Departed {
                uid: pod.id.uid.clone(),
                needs_reboot: pod.kill_has_failed && pod.left == Left::Process && pod.hardware == host.hardware
                    || observation.has_a_process_now(),
                ended_in_order: !pod.was_forced && pod.left == Left::Nothing,
                observation,
                ..Departed::default()
            }
        };
        self.pods.iter().filter(|pod| !pod.in_the_api).filter(is_open).map(departed).collect()
    }
}
