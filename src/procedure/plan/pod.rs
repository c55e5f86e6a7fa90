//! The steps of one pod, in order.

use super::{Need, Plan};
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::route::Route;
use crate::procedure::action::{Action, Stage, Topic, Wait};
use crate::procedure::proof::{Basis, Claim, Clearance, ProofCase, not_off};
use crate::procedure::scope::Role;
use crate::procedure::world::{Job, LiveNode, LivePod};

fn halt(pod: &LivePod, reason: String) -> Option<Need> {
    Some(Action::Halt(Topic::Pod(pod.id.clone()), reason).into())
}

impl<'a> Plan<'a> {
    /// The first that applies. `None` leaves the pod out.
    pub(super) fn pod(self, pod: &'a LivePod) -> Option<Need> {
        let clearance = Clearance::of(pod, self.world, self.progress);
        let boot = self.world.node(&pod.id.node).map(|node| &*node.boot_id);
        if let (Some(Basis::NoneNeeded), Some(mounts)) =
            (clearance.as_ref().map(Clearance::basis), pod.observation.remains(boot))
        {
            return halt(pod, format!("the agent on {} sees {mounts} of {}; repair that first", pod.id.node, pod.id));
        }
        if clearance.is_none() && !self.world.calls_for_node_steps(pod) {
            return self.refuted(pod).or_else(|| self.second_report(pod)).or_else(|| self.without_node_steps(pod));
        }
        let basis = clearance.as_ref().map(Clearance::basis);
        (basis.is_none().then(|| self.refuted(pod).or_else(|| self.second_report(pod))).flatten())
            .or_else(|| self.namespace(pod))
            .or_else(|| {
                self.others(pod).filter(|_| basis.is_none() && (!self.is_leaving(pod) || self.needs_cordon(pod)))
            })
            .or_else(|| self.needs_cordon(pod).then(|| self.cordon(&pod.id.node)).flatten())
            .or_else(|| self.quiesce(pod))
            .or_else(|| self.delete(pod, basis))
            .or_else(|| clearance.clone().map_or_else(|| self.prove(pod), |clearance| self.remove(clearance)))
    }

    fn case(self, pod: &'a LivePod) -> ProofCase<'a> {
        ProofCase { pod, world: self.world, progress: self.progress }
    }

    /// Its Node, if that is left to another controller.
    fn left_node(self, pod: &'a LivePod) -> Option<&'a LiveNode> {
        let node = self.case(pod).own_machine().filter(|node| !(node.has_noted(pod) && node.is_past_the_permit()))?;
        self.world.left_to(node).map(|_| node)
    }

    fn others(self, pod: &'a LivePod) -> Option<Need> {
        self.leave_to_others(Topic::Pod(pod.id.clone()), self.left_node(pod)?)
    }

    fn is_leaving(self, pod: &'a LivePod) -> bool {
        self.left_node(pod).and_then(|node| self.world.left_to(node)).is_some_and(|mark| mark.removes_node)
    }

    /// After a reboot the kubelet removes the pod, and after a Node's end the garbage collector does. That needs no proof.
    fn cleanup(self, pod: &LivePod, claim: Claim) -> Option<Need> {
        self.give_time(Stage::AskForProof(claim), Wait::Cleanup(pod.id.uid.clone()), "Kubernetes to remove the pods")
    }

    fn without_node_steps(self, pod: &'a LivePod) -> Option<Need> {
        if self.world.has_rebooted(pod) && self.case(pod).own_machine().is_some() {
            // It shares in a reboot that was made for others.
            self.prove(pod)
        } else if matches!(pod.route, Route::Doubt | Route::Object) && pod.role != Role::Neighbour {
            let is_owed = self
                .world
                .pods_on(&pod.id.node)
                .any(|other| self.world.calls_for_node_steps(other) && other.route == Route::Node);
            let why = match pod.unanswered.as_ref().filter(|_| pod.route == Route::Object) {
                Some(why) => format!("only the agent could tell whether {} has left a process ({why})", pod.id),
                None => "an exit code of 255, or of 137 with no terminal phase, can hide a live process, and a \
                         finalizer is no reason to reboot without --escalate"
                    .into(),
            };
            (!is_owed).then(|| self.ask(Claim::Inspected, &pod.id.node, &why))
        } else {
            None
        }
    }

    /// An inspection that the cluster contradicts must not slide into a reboot.
    fn refuted(self, pod: &'a LivePod) -> Option<Need> {
        self.progress.reference(Claim::Inspected, &pod.id.node).filter(|_| pod.role != Role::Neighbour)?;
        halt(pod, format!("{}, so the inspection is no proof", self.case(pod).against_inspection()?))
    }

    fn second_report(self, pod: &'a LivePod) -> Option<Need> {
        self.case(pod).absence()?;
        self.give_time(Stage::Cordon, Wait::SecondReport(pod.id.uid.clone()), "the agent's second report")
    }

    fn namespace(self, pod: &LivePod) -> Option<Need> {
        let name = Some(&pod.id.namespace).filter(|_| pod.namespace_missing && !pod.finalizers.is_empty())?;
        let what = format!("you to recreate namespace {name}, without which no finalizer can be removed");
        Some(self.require(Topic::Pod(pod.id.clone()), Stage::Cordon, Wait::Namespace(name.clone()), what))
    }

    /// Once someone has seen that nothing is left, there is nothing for a retry to land beside.
    fn needs_cordon(self, pod: &'a LivePod) -> bool {
        let clearance = Clearance::of(pod, self.world, self.progress);
        let is_clean =
            clearance.as_ref().is_some_and(|one| matches!(one.basis(), Basis::Inspected { .. } | Basis::Observed));
        let is_open = match self.left_node(pod) {
            // It gets no cordon, so its job waits while a retry could land there.
            Some(node) => clearance.is_none() && !node.cordoned && node.marks.iter().all(|mark| mark.taint().is_none()),
            None => self.case(pod).own_machine().is_some_and(|node| !node.is_held() || !node.has_noted(pod)),
        };
        self.world.calls_for_node_steps(pod) && is_open && !is_clean
    }

    fn attempt_to_stop(self, pod: &'a LivePod) -> Option<&'a String> {
        self.world.open_attempt(pod).filter(|attempt| !self.progress.has_quiesced(&pod.id.namespace, attempt))
    }

    fn quiesce(self, pod: &'a LivePod) -> Option<Need> {
        self.attempt_to_stop(pod)?;
        let &(job, need) = self.jobs.get(&*pod.id.uid)?;
        if let Some(reason) = self.progress.halted.get(&job.into()) {
            return halt(pod, reason.clone());
        }
        Some(need.get_or_init(|| self.stop(job)).clone())
    }

    fn stop(self, job: &'a Job) -> Need {
        let is_halted = |pod: &LivePod| self.progress.is_halted(&pod.id.node) || self.progress.has_halted_pod(pod);
        let uncordoned = Vec::from_iter(self.world.pods_of(job).filter(|pod| self.needs_cordon(pod)));
        if let Some(other) = uncordoned.iter().find(|pod| is_halted(pod)) {
            let reason = format!("job {} is not stopped while {} is not cordoned", job.id, other.id.node);
            Action::Halt(job.into(), reason).into()
        } else if !uncordoned.is_empty() {
            let what = format!("every node of job {} to be cordoned", job.id);
            self.require(job.into(), Stage::Quiesce, Wait::Cordons(job.id.clone()), what)
        } else if let Some(reason) = self.against_stopping(job) {
            Action::Halt(job.into(), reason).into()
        } else {
            let attempts = self.world.pods_of(job).filter_map(|pod| self.attempt_to_stop(pod));
            Action::Quiesce { job: job.clone(), attempts: attempts.cloned().collect() }.into()
        }
    }

    /// What the operator does by hand is theirs to judge.
    fn against_stopping(self, job: &Job) -> Option<String> {
        let reason = job.against_stopping().filter(|_| !self.progress.quiesces_by_hand)?;
        Some(format!("job {} is not stopped, since {reason}; to go on without that, pass --by-hand quiesce", job.id))
    }

    fn delete(self, pod: &LivePod, basis: Option<&Basis>) -> Option<Need> {
        // Without the node lock an ordinary delete removes the pod at once, which makes it a force delete.
        let is_safe = pod.node_lock || pod.finalizers.is_empty() && !self.world.needs_proof(pod);
        let is_past_it = basis.is_some_and(|basis| *basis != Basis::NoneNeeded)
            || self.world.has_rebooted(pod)
            || self.world.node(&pod.id.node).is_some_and(|node| node.reboot_requested().is_some());
        let has_no_kubelet = self.world.nodes.get(&pod.id.node).is_some_and(|node| match node {
            Lookup::Found(node) => node.is_down(),
            other => other.is_missing(),
        });
        if !is_safe || is_past_it || pod.node_lock && has_no_kubelet {
            None
        } else if self.progress.did_to_pod(Stage::Delete, pod) {
            self.give_time(Stage::Delete, Wait::Deletion(pod.id.uid.clone()), "the pods to go")
        } else {
            Some(Action::Delete(pod.clone()).into())
        }
    }

    fn prove(self, pod: &'a LivePod) -> Option<Need> {
        let (case, name) = (self.case(pod), &*pod.id.node);
        let (seen, is_off) = (self.world.process_seen(pod), self.progress.reference(Claim::Off, name).is_some());
        let inspect = |why: &str| match case.against_inspection() {
            Some(against) => halt(pod, format!("{why}, and an inspection is no proof while {against}")),
            None if pod.role == Role::Neighbour => halt(pod, format!("{why}; select {} to inspect for it", pod.id)),
            None => Some(self.ask(Claim::Inspected, name, why)),
        };
        match (self.world.nodes.get(name), case.own_machine()) {
            (Some(Lookup::Unknown) | None, _) => halt(pod, format!("Node {name} cannot be read")),
            (Some(Lookup::Missing), _) => {
                let cleanup = self.cleanup(pod, Claim::Off).filter(|_| self.progress.leaving.contains(name));
                cleanup.or_else(|| Some(self.ask(Claim::Off, name, &format!("Node {name} is gone, which is no proof"))))
            }
            _ if seen.is_some() && (self.world.has_rebooted(pod) || is_off) => {
                let way_on = if is_off { ". If the machine is off all the same, delete its Node first" } else { "" };
                let seen = format!("the agent on {name} still sees {}, which overrides any proof: {}", pod.id, seen?);
                halt(pod, seen + way_on)
            }
            (Some(Lookup::Found(node)), None) if node.is_virtual => {
                inspect(&format!("{name} is a virtual node, so look for the pod at its back end"))
            }
            (_, None) => {
                let why =
                    format!("Node {name} is not the machine on which {} was stuck, so its boot is no proof", pod.id);
                if not_off(self.world, name).is_none() { Some(self.ask(Claim::Off, name, &why)) } else { inspect(&why) }
            }
            _ if let Some(need) = self.others(pod) => Some(need),
            (_, Some(node)) if !node.shows_a_reboot() => Some(self.reboot(node, &pod.id.to_string())),
            (_, Some(node)) if node.note.as_ref()?.boot_id.is_empty() => {
                inspect(&format!("{name} had no boot ID to compare, so its reboot is no proof"))
            }
            _ => (self.cleanup(pod, Claim::Rebooted))
                .or_else(|| Some(self.ask(Claim::Rebooted, name, "proof also needs the provider's word"))),
        }
    }

    fn remove(self, clearance: Clearance) -> Option<Need> {
        let pod = clearance.pod();
        if (pod.node_lock || pod.finalizers.is_empty()) && !self.progress.did_to_pod(Stage::ForceDelete, pod) {
            return Some(Action::ForceDelete(clearance).into());
        }
        if pod.finalizers.is_empty() {
            return halt(pod, format!("{} is still there after a force delete; check the API server", pod.id));
        }
        let Some(first) = pod.removable_finalizers().next().cloned() else {
            let why = format!("the finalizer orphan stays on {}, or its dependents would be deleted", pod.id);
            let way_on = "Repair the garbage collector, or take the pod out of their ownerReferences";
            return halt(pod, format!("{why}: {}. {way_on}", pod.dependents));
        };
        if !self.progress.did_to_pod(Stage::Probe, pod) {
            return Some(Action::Probe(pod.clone()).into());
        }
        self.give_time(Stage::RemoveFinalizer, Wait::Controllers(pod.id.uid.clone()), "the finalizers' controllers")
            .or(Some(Action::RemoveFinalizer(clearance, first).into()))
    }
}
