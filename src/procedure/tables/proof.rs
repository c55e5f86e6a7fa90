//! What a removal may rest on.

use super::*;
use crate::procedure::proof::Clearance;

fn made_at(situation: &mut Situation, second: i64) -> &mut Situation {
    situation
        .pod(|pod| (pod.created, pod.reported) = (Some(at(5)), Some(at(5))))
        .node(|node| node.created = Some(at(second)))
}

#[test]
fn a_pod_is_cleared_by_one_of_four_proofs_or_by_its_kubelet() {
    const REBOOTED: Option<&str> = Some("n rebooted (boot ID boot-1 became boot-2; provider's reference: OP-1)");
    const OFF: Option<&str> = Some("n is off (provider's reference: OP-1)");
    const INSPECTED: Option<&str> = Some("an inspection of n found nothing of it (reference: OP-1)");
    const OBSERVED: Option<&str> = Some("the agent on n has twice seen no process and no mount of it");
    let cases: &[(Setup, Option<&str>)] = &[
        (|s| s, None),
        (|s| s.held_by_a_finalizer(Route::Object), Some("nothing of it runs")),
        (|s| s.pod(|p| p.id.node.clear()), Some("nothing of it runs")),
        (|s| s.held_by_a_finalizer(Route::Object).reported("p"), None),
        (|s| s.held_by_a_finalizer(Route::Object).pod(|p| p.unanswered = Some("no answer".into())), None),
        (|s| s.held_by_a_finalizer(Route::Doubt), None),
        (|s| s.exited().pod(|p| p.may_be_running = false), None),
        //
        (|s| s.rebooted().noted_as_rebooted(), REBOOTED),
        (|s| made_at(s, 4).rebooted().noted_as_rebooted(), REBOOTED),
        (|s| made_at(s, 5).rebooted().noted_as_rebooted(), REBOOTED),
        (|s| s.rebooted().noted_as_rebooted().node(|n| n.created = Some(at(6))), REBOOTED),
        (|s| made_at(s, 6).rebooted().noted_as_rebooted(), None),
        (|s| s.rebooted(), None),
        (|s| s.asked_to_reboot().noted_as_rebooted(), None),
        (|s| s.rebooted().noted_as_rebooted().without_a_boot_id(), None),
        (|s| s.rebooted().noted_as_rebooted().replaced(), None),
        (|s| s.rebooted().noted_as_rebooted().reported("p"), None),
        (|s| s.rebooted().noted_as_rebooted().with_pod("b", "n", Role::Gang), None),
        //
        (|s| s.silent().vouched(Claim::Off), OFF),
        (|s| s.lookup(Lookup::Missing).vouched(Claim::Off), OFF),
        (|s| s.silent(), None),
        (|s| s.silent().node(|n| n.agent_answers = true).vouched(Claim::Off), None),
        (|s| s.lookup(Lookup::Unknown).vouched(Claim::Off), None),
        (|s| s.silent().node(|n| n.lease_is_fresh = None).vouched(Claim::Off), None),
        //
        (|s| s.exited().vouched(Claim::Inspected), INSPECTED),
        (|s| s.exited().lookup(Lookup::Missing).vouched(Claim::Inspected), INSPECTED),
        (|s| s.node(|n| n.is_virtual = true).vouched(Claim::Inspected), INSPECTED),
        (|s| s.vouched(Claim::Inspected), None),
        (|s| s.exited().lookup(Lookup::Unknown).vouched(Claim::Inspected), None),
        (|s| s.exited().reported("m").vouched(Claim::Inspected), None),
        (|s| s.exited().pod(|p| p.role = Role::Neighbour).vouched(Claim::Inspected), None),
        //
        (|s| s.reported("--"), OBSERVED),
        (|s| s.reported("p-"), None),
        (|s| s.reported("--").silent(), None),
        (|s| s.reported("--").replaced(), None),
        (|s| s.reported("--").pod(|p| p.is_observable = false), None),
    ];
    for (row, (change, basis)) in cases.iter().enumerate() {
        let Situation { world, progress } = situation(*change);
        let clearance = Clearance::of(world.pods.last().unwrap(), &world, &progress).map(|one| one.to_string());
        assert_eq!(clearance, basis.map(|basis| format!("ml/a (UID uid-a), given that {basis}")), "row {row}");
    }
}

#[test]
fn a_node_that_is_younger_than_its_pod_is_doubted() {
    let cases: [(Setup, bool); 4] = [
        (|s| made_at(s, 4), false),
        (|s| made_at(s, 5), false),
        (|s| made_at(s, 6), true),
        (|s| made_at(s, 6).pod(|p| p.created = None), false),
    ];
    for (row, (change, is_doubted)) in cases.into_iter().enumerate() {
        let world = situation(change).world;
        let doubts = Vec::from_iter(world.found_nodes().filter_map(|node| world.doubt_about(node)));
        assert_eq!(doubts.len(), usize::from(is_doubted), "row {row}");
        assert!(doubts.iter().all(|doubt| doubt.starts_with("Node n is younger than ml/a")));
    }
}
