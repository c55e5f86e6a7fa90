//! What can go wrong around a run: the operator's slips, and the world's changes.

use strum::VariantArray;

use super::Simulation;
use super::truth::{Kubelet, Left};
use super::view::Read;
use crate::procedure::proof::Claim;
use crate::procedure::scope::Role;

/// What another person or controller may do to a node.
#[derive(Clone, Copy, Debug, VariantArray)]
pub enum Interference {
    ForceDelete,
    Uncordon,
    Schedule,
    SpendBudget,
    Reboot,
    Cordon,
    Repair,
}

impl Simulation {
    pub fn interfere(&mut self, what: Interference, name: &str) {
        match what {
            Interference::ForceDelete => {
                for pod in self.pods.iter_mut().filter(|pod| pod.id.node == name && pod.in_the_api) {
                    (pod.was_forced, pod.node_lock, pod.in_the_api) = (true, false, !pod.finalizers.is_empty());
                }
            }
            Interference::Uncordon => self.host(name).cordon = None,
            // A pod that names its node passes a cordon.
            Interference::Schedule => self.schedule(name),
            Interference::SpendBudget => self.host(name).disruptions_allowed = 0,
            Interference::Reboot if self.hosts[name].is_virtual => {}
            Interference::Reboot => self.reset(name),
            Interference::Cordon => self.host(name).cordon = Some(false),
            Interference::Repair => {
                let host = self.host(name);
                (host.cordon, host.is_under_repair) = (host.cordon.or(Some(false)), true)
            }
        }
    }

    pub fn play_in_chaos(mut self, moves: usize) -> Self {
        self.restart();
        for _ in 0..moves {
            self.advance();
            self.disturb();
            // The program can also die between a change and its taking note of it.
            if self.run.has_ended || self.random.u8(..20) == 0 {
                self.restart();
            }
        }
        self
    }

    pub fn any_host(&mut self) -> String {
        self.random.choice(self.hosts.keys()).unwrap().clone()
    }

    fn restart(&mut self) {
        let (attended, parallel, name) = (self.random.bool(), self.random.usize(1..3), self.any_host());
        self.start(attended, parallel);
        (self.run.escalate, self.run.progress.skips_drain) = (self.random.u8(..3) == 0, self.random.u8(..4) == 0);
        self.run.take_over = self.random.u8(..4) == 0;
        let host = &self.hosts[&name];
        let is_contradicted = |claim| match claim {
            Claim::Rebooted => true,
            Claim::Off => host.node_uid.is_some() && (host.kubelet != Kubelet::Silent || host.is_virtual),
            Claim::Inspected => {
                let pods = self.pods.iter().filter(|pod| pod.id.node == name && pod.left != Left::Nothing);
                pods.filter(|pod| pod.role != Role::Neighbour || !pod.in_the_api).all(|pod| {
                    let is_seen = self.report(pod).is_some_and(|report| !report.shows_nothing_left());
                    is_seen || pod.in_the_api && pod.reads_running && !host.is_virtual
                })
            }
        };
        // A wrong reference that nothing in the cluster contradicts is beyond any program.
        let claims = [Claim::Rebooted, Claim::Off, Claim::Inspected]
            .map(|claim| (claim, self.is_clean(&name, claim), is_contradicted(claim)));
        if let Some(&(claim, is_true, _)) =
            claims.get(self.random.usize(..7)).filter(|(_, is_true, is_contradicted)| is_true | is_contradicted)
        {
            self.run.has_a_wrong_reference = !is_true && claim != Claim::Rebooted;
            self.vouch(claim, &name);
        }
        self.show();
    }

    fn disturb(&mut self) {
        let (name, roll, flag) = (self.any_host(), self.random.u8(..90), self.random.bool());
        let (serial, index) = (100 + self.random.u32(..1_000_000), self.random.usize(..self.pods.len()));
        let is_known = self.stuck_on(&name).all(|pod| self.run.progress.machines.contains_key(&pod.id.uid));
        let host = self.hosts.get_mut(&name).unwrap();
        match roll {
            // The contradiction must last until the program has looked.
            _ if self.run.has_a_wrong_reference => {}
            0..4 => {
                // A boot that was not reported yet looks like the one that was asked for.
                host.reboot_is_queued &= host.reported_boots == host.boots;
                (host.kubelet, host.reported_boots) =
                    (if roll == 0 { Kubelet::Sick } else { Kubelet::Healthy }, host.boots);
            }
            4..6 => host.kubelet = if flag { Kubelet::Silent } else { Kubelet::Returning },
            6 if !host.is_virtual => self.power_off(&name),
            7..=9 | 20 | 29..=32 => {
                let what = *self.random.choice(Interference::VARIANTS).unwrap();
                self.interfere(what, &name)
            }
            10 if !host.reboot_is_queued => host.note = None,
            11 if flag => host.node_uid = None,
            // Another machine takes the name, under a new Node or the old one, and the first one keeps running.
            12 | 13 if is_known => {
                (host.hardware, host.reboot_is_queued) = (serial, false);
                host.node_uid = if roll == 12 { Some(serial) } else { host.node_uid };
                host.note = host.note.take().filter(|_| flag || roll == 13);
            }
            14 => host.is_faulty = flag,
            15 => host.has_agent = flag && !host.is_virtual,
            16 if host.kubelet == Kubelet::Healthy && host.node_uid.is_some() => {
                self.add_pod(&name, if flag { Role::Gang } else { Role::Neighbour })
            }
            17 if self.pods[index].left != Left::Process => self.pods[index].sandbox_fails = flag,
            18 => self.pods[index].left = Left::Nothing,
            19 if self.pods[index].node_lock => {
                (self.pods[index].reads_killed, self.pods[index].reads_running) = (true, false)
            }
            21 => self.job_is_resubmitted = flag,
            22..26 => self.unreadable = self.random.choice(Read::VARIANTS).copied().filter(|_| roll == 22),
            26 => _ = self.never_return.insert(name),
            27 | 28 => self.never_return.clear(),
            33 | 34 => host.is_under_repair = false,
            _ => {}
        }
    }
}
