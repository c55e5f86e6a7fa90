//! The next move, and where that leaves a node.

use super::*;
use crate::diagnosis::cause::Cause;
use crate::procedure::action::{Stage, Topic, Wait};
use crate::procedure::forecast;

const ELSEWHERE: Route = Route::Elsewhere(Cause::SandboxTeardownFailed);

impl Situation {
    fn halted(&mut self, topic: Topic) -> &mut Self {
        self.and(|situation| situation.progress.halt(&topic, "refused"))
    }
}

#[test]
fn a_wedged_pod_goes_through_cordon_delete_reboot_and_proof() {
    check(&[
        (|s| s, "ask: Start the recovery of n for ml/a, and cordon and taint it"),
        (|s| s.node(|n| n.cordoned = true), "ask: Start the recovery of n for ml/a, and taint it under its cordon"),
        (|s| s.cordoned().node(|n| n.cordoned = false), "ask: Start the recovery"),
        (|s| s.cordoned(), "ask: Ask for an ordinary deletion of ml/a (UID uid-a)"),
        (|s| s.cordoned().passed(), "wait: the pods to go"),
        (|s| s.due_a_reboot(), "ask: Reboot n"),
        (|s| s.cordoned().silent(), "take: Ask the provider whether n is off"),
        (|s| s.cordoned().silent().passed(), "ask: Reboot n"),
        (|s| s.due_a_reboot().passed(), "halt: ml/a needs another reboot of n"),
        (|s| s.due_a_reboot().passed().node(|n| n.note = None), "halt: the note on n was removed"),
        (|s| s.due_a_reboot().vouched(Claim::Rebooted), "halt: n shows no reboot since ml/a was noted"),
        (|s| s.due_a_reboot().vouched(Claim::Rebooted).and(|s| s.progress.reboots_by_hand = true), "ask: Reboot n"),
        (|s| s.asked_to_reboot(), "wait: n to report a boot ID other than boot-1"),
        (|s| s.asked_to_reboot().passed(), "halt: timed out waiting for n to report"),
        (|s| s.cordoned().and(|s| s.progress.commands.insert("n".into())), "wait: the provider's command for n"),
        (|s| s.rebooted(), "wait: Kubernetes to remove the pods"),
        (|s| s.rebooted().passed(), "take: Get the provider's word that n rebooted"),
        (
            |s| s.cordoned().node(|n| n.boot_id = "boot-2".into()).passed(),
            "take: Get the provider's word that n rebooted",
        ),
        (|s| s.rebooted().passed().passed(), "halt: proof also needs the provider's word: pass --rebooted n=REFERENCE"),
        (|s| s.rebooted().vouched(Claim::Rebooted), "take: Update the note on n"),
        (|s| s.rebooted().noted_as_rebooted(), "ask: Force-delete ml/a"),
        (|s| s.rebooted().noted_as_rebooted().passed(), "halt: ml/a is still there"),
    ]);
}

#[test]
fn evidence_that_is_missing_or_contradicts_the_operator_stops_a_pod() {
    check(&[
        (|s| s.pod(|p| p.route = Route::Unread("its events")), "stop: ml/a cannot be judged, since its events"),
        (|s| s.lookup(Lookup::Unknown).passed().passed(), "halt: Node n cannot be read"),
        (|s| s.lookup(Lookup::Missing), "take: Get the provider's word that n is off"),
        (|s| s.lookup(Lookup::Missing).passed(), "halt: Node n is gone, which is no proof"),
        (|s| s.silent().node(|n| n.is_virtual = true).vouched(Claim::Off), "halt: n is a virtual node"),
        (|s| s.vouched(Claim::Off), "halt: n is Ready, so it is not off"),
        (|s| s.vouched(Claim::Inspected), "halt: a container of ml/a still reads running, so the inspection"),
        (|s| s.rebooted().reported("p"), "halt: the agent on n still sees ml/a"),
        (
            |s| s.silent().reported("p").cordoned().vouched(Claim::Off).noted_as_off(),
            "halt: the agent on n still sees ml/a",
        ),
        (|s| s.reported("p").due_a_reboot(), "ask: Reboot n"),
        (|s| s.held_by_a_finalizer(Route::Object).reported("m"), "halt: the agent on n sees"),
        (|s| s.replaced().passed().passed(), "halt: Node n is not the machine on which ml/a was stuck"),
        (|s| s.replaced().silent(), "take: Get the provider's word that n is off"),
        (
            |s| s.replaced().exited().passed().passed(),
            "take: Get the operator's word that nothing of the pod is left on n",
        ),
        (|s| s.node(|n| n.is_virtual = true).passed().passed().passed(), "halt: n is a virtual node"),
        (|s| s.without_a_boot_id().asked_to_reboot(), "halt: n had no boot ID to compare"),
        (
            |s| s.gone().with_pod("b", "n", Role::Neighbour).exited().without_a_boot_id().asked_to_reboot(),
            "halt: n had no boot ID to compare, so its reboot is no proof; select ml/b",
        ),
    ]);
}

#[test]
fn a_pod_that_needs_no_reboot_gets_none() {
    check(&[
        (|s| s.pod(|p| p.route = ELSEWHERE), "finish"),
        (|s| s.reported("-"), "wait: the agent's second report"),
        (|s| s.reported("-").passed(), "ask: Start the recovery"),
        (|s| s.reported("--"), "ask: Force-delete ml/a"),
        (|s| s.exited().vouched(Claim::Inspected), "ask: Force-delete ml/a"),
        (|s| s.held_by_a_finalizer(Route::Object), "take: Try the removal of a finalizer from ml/a as a dry run"),
        (|s| s.held_by_a_finalizer(Route::Object).passed(), "wait: the finalizers' controllers"),
        (|s| s.held_by_a_finalizer(Route::Object).passed().passed(), "ask: Remove finalizer example.com/x from ml/a"),
        (|s| s.held_by_a_finalizer(Route::Object).pod(|p| p.finalizers.clear()), "ask: Ask for an ordinary deletion"),
        (|s| s.held_by_a_finalizer(Route::Node).pod(|p| p.finalizers.clear()).cordoned(), "ask: Reboot n"),
        (
            |s| s.held_by_a_finalizer(Route::Object).pod(|p| p.namespace_missing = true),
            "wait: you to recreate namespace ml",
        ),
        (|s| s.pod(|p| p.namespace_missing = true), "ask: Start the recovery"),
        (|s| s.held_by_a_finalizer(Route::Doubt), "take: Get the operator's word"),
        (|s| s.held_by_a_finalizer(Route::Doubt).reported("p"), "ask: Start the recovery"),
        (|s| s.held_by_a_finalizer(Route::Doubt).pod(|p| p.role = Role::Neighbour), "finish"),
        (|s| s.held_by_a_finalizer(Route::Doubt).rebooted().passed(), "take: Get the provider's word that n rebooted"),
        (|s| s.with_pod("b", "n", Role::Gang).held_by_a_finalizer(Route::Doubt).asked_to_reboot(), "wait: n to report"),
        (
            |s| s.pod(|p| p.role = Role::Neighbour).with_pod("b", "n", Role::Gang).held_by_a_finalizer(Route::Doubt),
            "take: Get the operator's word",
        ),
    ]);
}

#[test]
fn a_job_is_stopped_only_when_every_node_is_cordoned_and_it_is_still_the_same_job() {
    fn on_two_nodes(situation: &mut Situation) -> &mut Situation {
        situation.in_a_job().with_node("m").with_pod("b", "m", Role::Gang).in_a_job().cordoned()
    }
    fn resubmitted(situation: &mut Situation) -> &mut Situation {
        let job = &mut situation.in_a_job().cordoned().world.jobs[0];
        (job.live, job.resubmitted) = (Some(vec![id("new", "m")]), Some(id("new", "m")));
        situation
    }
    check(&[
        (|s| s.in_a_job().cordoned(), "ask: Stop attempt /u/job/0:0 in namespace ml. Live pods of job /u/job: none"),
        (|s| s.in_a_job().cordoned().passed(), "take: Update the note on n"),
        (|s| s.in_a_job().cordoned().note(|n| n.quiesced.push("/u/job/0:0".into())), "ask: Ask for an ordinary"),
        (|s| on_two_nodes(s), "ask: Start the recovery of m"),
        (|s| on_two_nodes(s).reported("-"), "wait: every node of job /u/job to be cordoned + the agent's second"),
        (|s| on_two_nodes(s).halted(Topic::Node("m".into())), "halt: job /u/job is not stopped while m is not"),
        (|s| on_two_nodes(s).and(|s| s.progress.halt(&Topic::Pod(s.world.pods[1].id.clone()), "")), "halt: job /u/job"),
        (|s| resubmitted(s), "halt: job /u/job is not stopped, since ml/new belongs to a later submission"),
        (|s| resubmitted(s).passed(), "halt: job /u/job is not stopped"),
        (|s| resubmitted(s).passed().passed(), "finish"),
        (
            |s| resubmitted(s).and(|s| s.progress.quiesces_by_hand = true),
            "ask: Stop attempt /u/job/0:0 in namespace ml. Live pods of job /u/job: ml/new",
        ),
        (
            |s| s.in_a_job().cordoned().and(|s| s.world.jobs[0].live = None),
            "halt: job /u/job is not stopped, since its live",
        ),
        (
            |s| s.in_a_job().cordoned().and(|s| s.world.jobs[0].is_inherited = true),
            "halt: job /u/job is not stopped, since the run",
        ),
    ]);
}

#[test]
fn a_reboot_waits_for_every_pod_of_its_node() {
    fn second(situation: &mut Situation) -> &mut Situation {
        situation.with_pod("b", "n", Role::Gang)
    }
    check(&[
        (|s| second(s).due_a_reboot().halted(Topic::Pod(id("b", "n"))), "finish"),
        (
            |s| second(s).held_by_a_finalizer(Route::Object).halted(Topic::Pod(id("b", "n"))).due_a_reboot(),
            "ask: Reboot n",
        ),
        (
            |s| {
                second(s)
                    .reported("-")
                    .cordoned()
                    .and(|s| s.progress.record(&Action::Delete(s.world.pods[0].clone())))
                    .and(|s| s.progress.expired.insert(Wait::Deletion("uid-a".into())))
            },
            "wait: the agent's second report",
        ),
        // Noting the latecomer would discard the proof for the first.
        (|s| second(s.rebooted()).passed(), "take: Get the provider's word that n rebooted"),
    ]);
}

#[test]
fn a_question_is_held_back_only_for_someone_who_is_there_and_a_node_that_could_join_it() {
    fn one_lags(situation: &mut Situation) -> &mut Situation {
        situation.with_node("m").with_pod("b", "m", Role::Gang).reported("-")
    }
    fn one_is_ahead(situation: &mut Situation) -> &mut Situation {
        situation.asked_to_reboot().with_node("m").with_pod("b", "m", Role::Gang)
    }
    check(&[
        (|s| one_lags(s), "ask: Start the recovery of n"),
        (|s| one_lags(s).and(|s| s.progress.attended = true), "wait: the agent's second report + the others"),
        (|s| one_lags(s.due_a_reboot().silent()).and(|s| s.progress.attended = true), "wait: the agent's second"),
        (|s| one_is_ahead(s).and(|s| s.progress.attended = true), "ask: Start the recovery of m"),
    ]);
}

#[test]
fn no_more_reboots_are_under_way_than_were_allowed() {
    for (parallel, expected) in [(Some(1), 0), (Some(2), 1), (Some(3), 2), (None, 2)] {
        let mut three = situation(|s| s.due_a_reboot().pod(|p| p.node_lock = false));
        for name in ["m", "under-way"] {
            let (mut node, mut pod) = (three.world.node("n").unwrap().clone(), three.world.pods[0].clone());
            (node.instance.node, pod.id.node) = (name.into(), name.into());
            three.world.nodes.insert(name.into(), Lookup::Found(node));
            three.world.pods.edit(|pods| pods.push(pod));
        }
        three.progress.commands.insert("under-way".into());
        three.approved().progress.parallel = parallel;
        let next = three.next();
        assert_eq!((next.matches("Reboot").count(), next.starts_with("wait")), (expected, expected == 0), "{next}");
    }
}

#[test]
fn a_queued_reboot_keeps_its_place_when_the_agent_finds_that_the_process_has_ended() {
    let other = situation(|s| s.due_a_reboot().pod(|p| p.node_lock = false));
    let (mut node, mut pod) = (other.world.node("n").unwrap().clone(), other.world.pods[0].clone());
    (node.instance.node, pod.id.node) = ("m".into(), "m".into());
    for (parallel, reboots) in [(1, 0), (2, 1)] {
        let mut two = situation(|s| s.asked_to_reboot().reported("-"));
        two.world.nodes.insert("m".into(), Lookup::Found(node.clone()));
        two.world.pods.edit(|pods| pods.push(pod.clone()));
        two.approved().progress.parallel = Some(parallel);
        assert_eq!(two.next().matches("Reboot").count(), reboots, "{}", two.next());
    }
}

#[test]
fn a_removal_that_rests_on_proof_is_noted_on_the_node_first() {
    check(&[
        (|s| s.reported("--").pod(|p| p.finalizers.push("x".into())), "ask: Force-delete ml/a"),
        (|s| s.reported("--").approved(), "take: Update the note on n"),
        (|s| s.cordoned().reported("--").approved(), "take: Update the note on n"),
        (|s| s.cordoned().reported("--").note(|n| _ = n.cleared.insert("uid-a".into())).approved(), "take: Force"),
        (|s| s.held_by_a_finalizer(Route::Object).cordoned().passed().passed().approved(), "take: Remove finalizer"),
    ]);
}

#[test]
fn a_node_without_pods_is_closed_once_it_is_settled_and_healthy() {
    check(&[
        (|s| s.gone(), "finish"),
        (|s| s.rebooted().gone(), "ask: Uncordon n"),
        (|s| s.rebooted().gone().passed(), "finish"),
        (|s| s.cordoned().gone(), "ask: Uncordon n"),
        (|s| s.cordoned().gone().note(|n| n.cordoned = false), "take: Remove the note from n"),
        (|s| s.cordoned().gone().node(|n| n.cordon_written_by_us = false), "take: Remove the note from n"),
        (|s| s.cordoned().gone().note(|n| n.cordoned = false).passed(), "finish"),
        (|s| s.cordoned().gone().node(|n| n.unhealthy.push("hot".into())), "wait: n to be healthy: hot"),
        (
            |s| s.cordoned().gone().node(|n| (n.cordoned, n.unhealthy) = (false, vec!["hot".into()])),
            "take: Remove the note",
        ),
        (|s| s.cordoned().gone().silent().noted_as_off(), "finish"),
        (|s| s.cordoned().gone().noted_as_off(), "ask: Uncordon n"),
        (|s| s.asked_to_reboot().gone(), "wait: the reboot of n that was requested earlier"),
        (|s| s.without_a_boot_id().asked_to_reboot().gone(), "take: Get the provider's word that n rebooted"),
        (|s| s.without_a_boot_id().asked_to_reboot().gone().noted_as_rebooted(), "take: Lift the taint"),
        (|s| s.without_a_boot_id().cordoned().gone(), "ask: Uncordon n"),
        (|s| s.with_a_ghost(), "ask: Start the recovery of n for a ghost"),
        (|s| s.with_a_ghost().cordoned(), "ask: Reboot n"),
        (|s| s.with_a_ghost().cordoned().node(|n| n.cordoned = false), "ask: Start the recovery"),
        (|s| s.with_a_ghost().rebooted(), "ask: Uncordon n"),
        (|s| s.with_a_ghost().rebooted().node(|n| n.cordoned = false), "ask: Start the recovery"),
        (|s| s.with_a_ghost().cordoned().replaced(), "ask: Uncordon n"),
        (|s| s.with_a_ghost().cordoned().vouched(Claim::Inspected), "ask: Uncordon n"),
    ]);
}

#[test]
fn each_node_stands_somewhere() {
    let cases: [(Setup, &str); 10] = [
        (|s| s, "cordon"),
        (|s| s.asked_to_reboot(), "rebooting"),
        (|s| s.rebooted(), "proof"),
        (|s| s.rebooted().vouched(Claim::Rebooted), "noting"),
        (|s| s.vouched(Claim::Off), "stopped"),
        (|s| s.halted(Topic::Node("n".into())), "stopped"),
        (|s| s.halted(Topic::Pod(id("a", "n"))), "stopped"),
        (|s| s.pod(|p| p.route = ELSEWHERE), "left out"),
        (|s| s.gone(), "done"),
        (|s| s.gone().halted(Topic::Node("m".into())), "done"),
    ];
    for (row, (change, state)) in cases.into_iter().enumerate() {
        let Situation { world, progress } = situation(change);
        assert_eq!(agenda::states(&world, &progress), [("n".into(), state)].into(), "row {row}");
    }
}

#[test]
fn a_forecast_names_its_steps_its_nodes_and_the_pods_that_it_leaves_out() {
    const WHOLE: &str = "cordon delete reboot force-delete uncordon";
    let cases: [(Setup, &str, &[&str], &[&str]); 16] = [
        (|s| s, WHOLE, &["n"], &[]),
        (|s| s.reported("p"), WHOLE, &["n"], &[]),
        (|s| s.without_a_boot_id(), WHOLE, &["n"], &[]),
        (|s| s.without_a_boot_id().reported("p"), WHOLE, &["n"], &[]),
        (
            |s| {
                s.held_by_a_finalizer(Route::Object)
                    .with_pod("b", "n", Role::Gang)
                    .reported("--")
                    .pod(|p| p.finalizers.push("x".into()))
            },
            "force-delete remove-finalizer remove-finalizer",
            &["n"],
            &[],
        ),
        (
            |s| s.reported("--").with_node("m").with_pod("b", "m", Role::Gang).pod(|p| p.node_lock = false),
            "cordon reboot force-delete force-delete uncordon",
            &["m", "n"],
            &[],
        ),
        (|s| s.reported("-"), "force-delete", &["n"], &[]),
        (|s| s.with_a_ghost(), "cordon reboot uncordon", &["n"], &[]),
        (|s| s.asked_to_reboot().reported("p"), "force-delete uncordon", &["n"], &[]),
        (|s| s.held_by_a_finalizer(Route::Object), "remove-finalizer", &[], &[]),
        (|s| s.held_by_a_finalizer(Route::Object).pod(|p| p.namespace_missing = true), "remove-finalizer", &[], &[]),
        (|s| s.pod(|p| p.route = ELSEWHERE), "", &[], &["ml/a needs neither a reboot nor a force delete"]),
        (|s| s.halted(Topic::Node("n".into())), "", &[], &[]),
        (|s| s.held_by_a_finalizer(Route::Doubt).halted(Topic::Node("n".into())), "", &[], &[]),
        (|s| s.pod(|p| p.role = Role::Neighbour), "", &[], &["ml/a only shares a node"]),
        (
            |s| s.held_by_a_finalizer(Route::Doubt).pod(|p| p.role = Role::Neighbour),
            "",
            &[],
            &["ml/a only shares a node"],
        ),
    ];
    for (row, (change, steps, nodes, left_out)) in cases.into_iter().enumerate() {
        let Situation { world, progress } = situation(change);
        let plan = forecast::of(&world, &progress).unwrap();
        assert!(plan.iter().all(|one| one.stage != Stage::Halt), "row {row}: {plan:?}");
        let planned = Vec::from_iter(plan.iter().filter_map(|one| Some(one.stage.step()?.to_string())));
        assert_eq!((&*planned.join(" "), &*Vec::from_iter(forecast::nodes(&plan))), (steps, nodes), "row {row}");
        let reasons = forecast::left_out(&world, &plan);
        assert_eq!(reasons.len(), left_out.len(), "row {row}");
        assert!(reasons.iter().zip(left_out).all(|((_, reason), start)| reason.starts_with(start)), "row {row}");
    }
}
