use super::*;
use crate::diagnosis::samples::{at, item};

fn failure(second: i64) -> KillFailure {
    KillFailure { second, ..KillFailure::default() }
}

fn subject(namespace: &str, uid: &str) -> EventSubject {
    EventSubject { namespace: namespace.into(), name: "p".into(), uid: uid.into(), node: "n".into() }
}

fn booted(id: &str) -> Lookup<Arc<Node>> {
    Lookup::Found(Node { boot_id: id.into(), ..Node::default() }.into())
}

fn fail(ghosts: &mut Ghosts, second: i64) {
    ghosts.kill_failed(subject("ml", "u"), failure(second), &booted("first"), at(second));
}

/// A pod with 8 GPUs leaves at 100, after a failed kill at 90.
fn left(may_be_running: bool) -> Ghosts {
    let pod = Pod { namespace: "ml".into(), uid: "u".into(), node: Some("n".into()), gpus: 8, ..Pod::default() };
    let mut item = item(pod);
    item.verdict.may_be_running = may_be_running;
    let mut ghosts = Ghosts::default();
    ghosts.pod_left(&item, Some(failure(90)), Some("first".into()), at(100));
    ghosts
}

fn gpus(ghosts: &Ghosts, boot: &str, proof: bool, second: i64) -> Vec<Option<u32>> {
    ghosts.judge(|_| booted(boot), |_, _| proof, at(second)).ghosts.iter().map(|ghost| ghost.gpus).collect()
}

#[test]
fn a_ghost_keeps_its_gpus_between_slow_retries_and_ends_with_a_reboot() {
    let mut ghosts = left(true);
    for second in [1890, 3690, 5490] {
        ghosts.prune(|_, _| false, at(second));
        assert_eq!(gpus(&ghosts, "first", false, second), [Some(8)]);
        fail(&mut ghosts, second);
    }
    assert!(ghosts.judge(|_| booted("first"), |_, _| false, at(7289)).ghosts[0].confirmed);
    assert_eq!(gpus(&ghosts, "second", false, 5491), []);
}

#[test]
fn only_a_failure_that_is_known_to_be_of_this_boot_stays_active_when_readiness_changes() {
    let changed = |second| {
        Lookup::Found(Arc::new(Node { boot_id: "first".into(), ready_changed: Some(second), ..Node::default() }))
    };
    for (node_on_arrival, active) in [(changed(50), true), (changed(150), false)] {
        let mut ghosts = Ghosts::default();
        ghosts.kill_failed(subject("ml", "u"), failure(100), &node_on_arrival, at(200));
        ghosts.looked_up(&subject("ml", "u"), Lookup::Missing);
        let ghost = &ghosts.judge(|_| changed(150), |_, _| false, at(200)).ghosts[0];
        assert_eq!((ghost.active, ghost.confirmed), (active, false));
    }
}

#[test]
fn an_end_or_a_proof_settles_earlier_failures_and_no_later_one() {
    for (may_be_running, proof, held) in [(false, false, 0), (true, true, 8)] {
        let mut ghosts = left(may_be_running);
        fail(&mut ghosts, 95);
        assert_eq!(gpus(&ghosts, "first", proof, 101), []);
        fail(&mut ghosts, 300);
        assert_eq!(gpus(&ghosts, "first", proof, 301), [Some(held)]);
    }
}

#[test]
fn a_pod_that_was_not_seen_to_leave_is_asked_about_after_each_failure() {
    let mut ghosts = Ghosts::default();
    for (second, in_api, expected) in [(100, Lookup::Found(()), vec![]), (200, Lookup::Missing, vec![None])] {
        fail(&mut ghosts, second);
        assert_eq!((ghosts.to_look_up(at(second)).count(), gpus(&ghosts, "first", false, second)), (1, vec![]));
        ghosts.looked_up(&subject("ml", "u"), in_api);
        assert_eq!((ghosts.to_look_up(at(second)).count(), gpus(&ghosts, "first", false, second)), (0, expected));
    }
}

#[test]
fn a_flood_of_events_is_bounded_and_leaves_room_for_other_namespaces() {
    let mut ghosts = Ghosts::default();
    for n in 0..2 * MAX_ENTRIES {
        ghosts.kill_failed(subject("flood", &n.to_string()), failure(0), &Lookup::Unknown, at(0));
    }
    fail(&mut ghosts, 1);
    assert_eq!(ghosts.entries().count(), MAX_PER_NAMESPACE + 1);
    ghosts.prune(|_, _| false, at(MEMORY_SECONDS));
    assert_eq!(ghosts.entries().count(), 1);
}

#[test]
fn a_reboot_ends_a_ghost_whose_event_was_listed_before_its_node() {
    let mut ghosts = Ghosts::default();
    ghosts.kill_failed(subject("ml", "u"), failure(100), &Lookup::Unknown, at(200));
    ghosts.looked_up(&subject("ml", "u"), Lookup::Missing);
    ghosts.note_boots(|_| booted("first"));
    assert_eq!([gpus(&ghosts, "first", false, 201), gpus(&ghosts, "second", false, 201)], [vec![None], vec![]]);
}
