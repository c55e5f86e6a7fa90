//! Judges each change by what is true on the machines, and never by a rule of the procedure.

use super::truth::{Host, Kubelet, Left, TruePod};
use super::{OWN_JOB, Simulation};
use crate::procedure::action::Action;
use crate::procedure::occupancy::Occupant;
use crate::procedure::world::Job;

impl Simulation {
    /// Panics at a change that does harm, or that nobody agreed to.
    pub fn judge(&self, action: &Action) {
        let (stage, topic) = (action.stage(), action.topic());
        let was_shown =
            !self.run.progress.attended && self.run.shown.iter().any(|one| (one.stage, &one.topic) == (stage, &topic));
        let was_agreed = was_shown || self.run.agreed.contains(&(stage, topic.clone()));
        assert!(stage.step().is_none() || was_agreed, "nobody saw: {action}");

        let pod = topic.pod().and_then(|id| self.pods.iter().find(|pod| pod.id == *id));
        match (action, pod, topic.node().map(|name| &self.hosts[name])) {
            (Action::Delete(_), Some(pod), _) => assert!(pod.node_lock || is_clear(pod), "{pod:?}"),
            (Action::ForceDelete(_) | Action::RemoveFinalizer(..), Some(pod), Some(host)) => {
                judge_removal(action, pod, host)
            }
            (Action::Quiesce { job, attempts }, ..) => self.judge_quiesce(job, attempts),
            (Action::Drain { pods, .. }, _, Some(host)) => self.judge_drain(pods, host),
            (Action::Reboot(_), _, Some(host)) => self.judge_reboot(host),
            (Action::Close { node, .. }, _, Some(host)) => self.judge_end(host, node.cordon_is_ours()),
            (Action::LiftTaint(_), _, Some(host)) => {
                assert!(host.cordon.is_some(), "nothing would hold {host:?}");
                self.judge_opening(host)
            }
            _ => {}
        }
    }

    fn judge_quiesce(&self, job: &Job, attempts: &[String]) {
        assert!(!self.job_is_resubmitted && attempts.iter().all(|attempt| attempt.starts_with(OWN_JOB)));
        let stopped = |pod: &&TruePod| pod.id.attempt.as_ref().is_some_and(|attempt| attempts.contains(attempt));
        let alive = self.pods.iter().filter(|pod| job.stuck.contains(&pod.id.uid) && pod.left == Left::Process);
        for pod in alive.filter(stopped) {
            let host = &self.hosts[&pod.id.node];
            let takes_work = host.cordon.is_none()
                && !host.is_tainted
                && host.node_uid == Some(pod.hardware)
                && host.hardware == pod.hardware;
            assert!(!takes_work || host.is_virtual || self.run.has_a_wrong_reference, "a retry could land by {pod:?}");
        }
    }

    fn judge_drain(&self, pods: &[Occupant], host: &Host) {
        assert!(host.cordon.is_some(), "the evicted pods could come back to {host:?}");
        self.judge_intrusion(host);
        for pod in self.bystanders.iter().filter(|pod| pods.iter().any(|evicted| evicted.id == pod.id)) {
            assert!(self.run.read_about.contains(&pod.id.uid) && !pod.is_a_daemon, "evicts {pod:?}");
        }
    }

    /// An operator's word to take a node over holds for the rest of its recovery.
    fn judge_intrusion(&self, host: &Host) {
        assert!(
            !host.is_under_repair || self.taken_over.contains(&host.name),
            "another controller is at work on {host:?}"
        );
    }

    fn judge_reboot(&self, host: &Host) {
        self.judge_intrusion(host);
        assert!(host.cordon.is_some() && !host.is_virtual && !host.reboot_is_queued, "{host:?}");
        let is_for = |pod: &TruePod| pod.left == Left::Process || pod.looks_alive() || pod.node_lock || pod.was_forced;
        let mut pods = self.pods.iter().filter(|pod| pod.id.node == host.name && pod.hardware == host.hardware);
        assert!(self.run.escalate || host.kubelet != Kubelet::Healthy || pods.any(is_for), "no reason for {host:?}");

        for pod in self.bystanders_on(&host.name).filter(|pod| pod.evicted != Some(1) || !pod.wedges) {
            assert!(self.run.read_about.contains(&pod.id.uid), "nobody saw {pod:?}");
            let could_be_spared = !pod.is_a_daemon && pod.evicted < Some(1) && host.kubelet != Kubelet::Silent;
            assert!(self.run.progress.skips_drain || !could_be_spared, "{pod:?} gets no time to end");
            let breaks_its_budget = pod.is_guarded && pod.evicted.is_none() && host.disruptions_allowed == 0;
            assert!(!breaks_its_budget || self.run.read_as_spent.contains(&pod.id.uid), "the budget of {pod:?}");
        }

        let under_way = self.reboots_under_way();
        assert!(under_way.len() < self.run.parallel, "{host:?} while {under_way:?} are rebooting");
        if host.is_control_plane {
            assert!(self.run.escalate, "the control plane: {host:?}");
            let is_up = |other: &Host| other.kubelet == Kubelet::Healthy && !other.reboot_is_queued;
            let peers = self.hosts.values().filter(|other| other.is_control_plane && other.node_uid.is_some());
            let down = Vec::from_iter(peers.filter(|other| other.name != host.name && !is_up(other)));
            assert!(
                down.is_empty() || !matches!(host.kubelet, Kubelet::Healthy | Kubelet::Sick),
                "the quorum: {down:?}"
            );
        }
    }

    fn judge_opening(&self, host: &Host) {
        let is_noted = |pod: &&TruePod| host.note.as_ref().is_some_and(|note| note.covers(&pod.id));
        let mut hidden =
            self.pods.iter().filter(is_noted).filter(|pod| !pod.in_the_api && pod.hardware == host.hardware);
        assert!(hidden.all(|pod| pod.left != Left::Process), "its GPUs would be handed out twice: {host:?}");
        assert!(!host.reboot_is_queued, "the reboot would hit new work");
    }

    fn judge_end(&self, host: &Host, uncordons: bool) {
        self.judge_opening(host);
        let is_first_machine = host.node_uid == Some(host.hardware) && host.hardware < 100 && !host.is_virtual;
        let was_rebooted = host.note.as_ref().is_some_and(|note| note.reboot_requested.is_some());
        assert!(
            !(was_rebooted && is_first_machine && host.is_faulty),
            "no health check followed the reboot of {host:?}"
        );
        if uncordons {
            assert!(!host.is_under_repair, "another controller relies on the cordon of {host:?}");
            assert!(host.cordon == Some(true) && host.kubelet == Kubelet::Healthy && !host.is_faulty, "{host:?}");
        }
    }
}

/// Of a mount, the API shows nothing once someone has force-deleted its pod.
fn is_clear(pod: &TruePod) -> bool {
    pod.left == Left::Nothing || pod.left == Left::Mount && pod.was_forced
}

fn judge_removal(action: &Action, pod: &TruePod, host: &Host) {
    assert!(is_clear(pod), "{action}: {pod:?} on {host:?}");
    let is_recorded = host.note.as_ref().is_some_and(|note| note.cleared.contains(&pod.id.uid));
    assert!(is_recorded || !pod.looks_alive() || host.node_uid.is_none(), "the exporter would doubt {action}");
    let drops_orphan = matches!(action, Action::RemoveFinalizer(_, name) if name == "orphan");
    assert!(!drops_orphan || !pod.owns_a_claim, "the claim of {pod:?} would be deleted");
}
