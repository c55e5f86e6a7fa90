//! Single situations, each with the outcome that docs/recovery.md promises. The simulation covers their sequences.

mod hold;
mod moves;
mod notes;
mod permit;
mod proof;
mod resume;
mod scope;
mod words;

use super::action::Action;
use super::agenda::{self, Move};
use super::departed::Departed;
use super::note::{Identity, Note, PodRef};
use super::noting;
use super::observation::Observation;
use super::occupancy::Occupancy;
use super::progress::Progress;
use super::proof::Claim;
use super::provider::Instance;
use super::scope::Role;
use super::world::{Job, LiveNode, LivePod, World};
use crate::diagnosis::facts::{Lookup, Ready};
use crate::diagnosis::node_report::{Mount, NodeReport, Process};
use crate::diagnosis::route::Route;
use crate::diagnosis::samples::at;

type Setup = fn(&mut Situation) -> &mut Situation;

struct Situation {
    world: World,
    progress: Progress,
}

fn id(name: &str, node: &str) -> PodRef {
    PodRef { namespace: "ml".into(), name: name.into(), uid: format!("uid-{name}"), node: node.into(), attempt: None }
}

fn ready_node(name: &str) -> LiveNode {
    LiveNode {
        instance: Instance { node: name.into(), ..Instance::default() },
        identity: Identity { node_uid: format!("uid-{name}"), ..Identity::default() },
        ready: Some(Ready::True),
        boot_id: "boot-1".into(),
        occupancy: Occupancy { is_whole: true, ..Occupancy::default() },
        ..LiveNode::default()
    }
}

/// Pod `ml/a` is wedged on node `n`, which is Ready in `boot-1`. Then the change is made.
fn situation(change: Setup) -> Situation {
    let world = World { operator: "oncall".into(), now: at(100), ..World::default() };
    let mut situation = Situation { world, progress: Progress::default() };
    situation.world.scope.target = id("a", "n");
    change(situation.with_node("n").with_pod("a", "n", Role::Selected));
    situation
}

fn check(cases: &[(Setup, &str)]) {
    let outcomes = cases.iter().enumerate().map(|(row, (change, start))| (row, situation(*change).next(), start));
    let wrong = Vec::from_iter(outcomes.filter(|(_, next, start)| !next.starts_with(*start)));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Changes to "the pod" are to the one added last. "The node" is `n`.
impl Situation {
    fn with_node(&mut self, name: &str) -> &mut Self {
        self.world.nodes.insert(name.into(), Lookup::Found(ready_node(name)));
        self
    }

    fn with_pod(&mut self, name: &str, node: &str, role: Role) -> &mut Self {
        self.world.scope.add(id(name, node), role);
        let pod = LivePod { id: id(name, node), role, is_observable: true, ..LivePod::default() };
        self.world.pods.edit(|pods| pods.push(pod));
        self.pod(|pod| (pod.node_lock, pod.may_be_running, pod.reads_running) = (true, true, true))
    }

    fn pod(&mut self, change: impl FnOnce(&mut LivePod)) -> &mut Self {
        self.world.pods.edit(|pods| change(pods.last_mut().unwrap()));
        self
    }

    fn node(&mut self, change: impl FnOnce(&mut LiveNode)) -> &mut Self {
        let Some(Lookup::Found(node)) = self.world.nodes.get_mut("n") else { panic!("n is gone") };
        change(node);
        self
    }

    fn note(&mut self, change: impl FnOnce(&mut Note)) -> &mut Self {
        self.node(|node| change(node.note.as_mut().unwrap()))
    }

    fn and<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> &mut Self {
        change(self);
        self
    }

    fn lookup(&mut self, node: Lookup<LiveNode>) -> &mut Self {
        self.and(|situation| situation.world.nodes.insert("n".into(), node))
    }

    /// The pod joins job `/u/job`, whose scheduler retries by itself.
    fn in_a_job(&mut self) -> &mut Self {
        if self.world.jobs.is_empty() {
            let live = Some(Vec::new());
            self.world.jobs.push(Job { namespace: "ml".into(), id: "/u/job".into(), live, ..Job::default() });
        }
        let stuck = &mut self.world.jobs[0].stuck;
        let attempt = format!("/u/job/{}:0", stuck.len());
        stuck.push(self.world.pods.last().unwrap().id.uid.clone());
        self.pod(|pod| pod.id.attempt = Some(attempt))
    }

    fn exited(&mut self) -> &mut Self {
        self.pod(|pod| pod.reads_running = false)
    }

    fn held_by_a_finalizer(&mut self, route: Route) -> &mut Self {
        self.exited().pod(|pod| {
            (pod.node_lock, pod.may_be_running, pod.route) = (false, route != Route::Object, route);
            pod.finalizers = vec!["example.com/x".into()];
        })
    }

    fn gone(&mut self) -> &mut Self {
        self.and(|situation| situation.world.pods.edit(Vec::clear))
    }

    fn with_a_ghost(&mut self) -> &mut Self {
        let ghost = Departed {
            uid: "uid-g".into(),
            words: "a ghost".into(),
            needs_reboot: true,
            is_observable: true,
            ..Departed::default()
        };
        self.gone().node(|node| node.departed.push(ghost));
        self.and(|situation| situation.world.scope.ghosts.insert("n".into(), "a ghost".into()))
    }

    /// Cordoned, and the ordinary deletion has had its time.
    fn due_a_reboot(&mut self) -> &mut Self {
        self.cordoned().passed().passed()
    }

    fn approved(&mut self) -> &mut Self {
        let Move::Ask(_, actions) = agenda::next(&self.world, &self.progress) else { panic!("nothing to approve") };
        self.and(|this| actions.iter().for_each(|action| this.progress.approve(action)))
    }

    fn silent(&mut self) -> &mut Self {
        self.node(|node| (node.ready, node.lease_is_fresh) = (Some(Ready::Unknown), Some(false)))
    }

    fn replaced(&mut self) -> &mut Self {
        self.progress.note_machines(&self.world);
        self.node(|node| node.identity.node_uid = "another".into())
    }

    fn cordoned(&mut self) -> &mut Self {
        let note = Note { cordoned: true, ..noting::covering(&self.world, self.world.node("n").unwrap()) };
        self.node(|node| (node.cordoned, node.cordon_written_by_us, node.note) = (true, true, Some(note)))
    }

    fn tainted(&mut self, is_tainted: bool) -> &mut Self {
        self.node(|node| node.is_tainted = is_tainted)
    }

    fn asked_to_reboot(&mut self) -> &mut Self {
        self.cordoned().tainted(true).note(|note| note.reboot_requested = Some("earlier".into()))
    }

    fn rebooted(&mut self) -> &mut Self {
        self.asked_to_reboot().tainted(false).node(|node| node.boot_id = "boot-2".into())
    }

    fn without_a_boot_id(&mut self) -> &mut Self {
        self.node(|node| node.boot_id.clear())
    }

    fn noted_as_rebooted(&mut self) -> &mut Self {
        self.note(|note| note.reboot_reference = Some("OP-1".into()))
    }

    fn noted_as_off(&mut self) -> &mut Self {
        self.note(|note| note.off_reference = Some("OP-1".into()))
    }

    fn vouched(&mut self, claim: Claim) -> &mut Self {
        self.and(|situation| situation.progress.references.insert((claim, "n".into()), "OP-1".into()))
    }

    /// The agent's reports, 10 s apart and up to now: `p` for a process, `m` for a mount and `-` for nothing.
    fn reported(&mut self, kinds: &str) -> &mut Self {
        let boot_id = self.world.node("n").unwrap().boot_id.clone();
        let times = (0..kinds.len() as i64).rev().map(|ago| at(100 - 10 * ago));
        let observation = kinds.chars().zip(times).fold(Observation::Unseen, |observation, (kind, observed_at)| {
            let processes = Vec::from_iter((kind == 'p').then(Process::default));
            let mounts = Vec::from_iter((kind == 'm').then(Mount::default));
            let report = NodeReport { boot_id: boot_id.clone(), observed_at, processes, mounts, ..Default::default() };
            observation.followed_by(Some(&report), observed_at)
        });
        self.pod(|pod| pod.observation = observation)
    }

    /// Lets the next move pass with no effect on the cluster: it is done, left unanswered, or waited out.
    fn passed(&mut self) -> &mut Self {
        match agenda::next(&self.world, &self.progress) {
            Move::Take(actions) | Move::Ask(_, actions) => actions.iter().for_each(|one| self.progress.record(one)),
            Move::Wait(waits) => self.progress.expired.extend(waits.into_keys()),
            end => panic!("{end:?}"),
        }
        self
    }

    fn next(&self) -> String {
        let all = |actions: Vec<Action>| Vec::from_iter(actions.iter().map(ToString::to_string)).join(" + ");
        match agenda::next(&self.world, &self.progress) {
            Move::Take(actions) if matches!(actions[0], Action::Halt(..)) => format!("halt: {}", all(actions)),
            Move::Take(actions) => format!("take: {}", all(actions)),
            Move::Ask(_, actions) => format!("ask: {}", all(actions)),
            Move::Wait(waits) => format!("wait: {}", Vec::from_iter(waits.into_values()).join(" + ")),
            Move::Stop(reason) => format!("stop: {reason}"),
            Move::Finish => "finish".into(),
        }
    }
}
