//! What the tests on a real API server cannot wait for, or would need too many pods for.

use std::time::Duration;

use super::limit::MaxNodes;
use super::rule::Case;
use crate::diagnosis::deadline::Deadline;
use crate::diagnosis::facts::{Containers, Evidence, KillFailure, Lookup, Node, Pod, Ready};
use crate::diagnosis::item::Item;
use crate::diagnosis::quarantine::Quarantine;
use crate::diagnosis::samples::at;
use crate::index::watched::{Release, Watched};

const HOUR: i64 = 3600;

fn ready() -> Node {
    Node { ready: Some(Ready::True), boot_id: "boot-0".into(), ..Node::default() }
}

/// Its kill has failed at `second`.
fn wedged(uid: impl ToString, second: i64) -> Watched {
    let containers = Containers { any_running: true, work_running: true, ..Containers::default() };
    let (node, deadline, grace_seconds) = (Some("n".into()), Deadline::At(at(0)), Some(30));
    let pod = Pod { uid: uid.to_string(), node, gpus: 8, deadline, grace_seconds, containers, ..Pod::default() };
    let failure = Some(KillFailure { second, ..KillFailure::default() });
    let evidence =
        Evidence { node: Lookup::Found(ready().into()), latest_kill_failure: failure.into(), ..Evidence::default() };
    let item = Item::new(pod.into(), &evidence, at(second));
    Watched {
        item,
        at: at(second),
        has_left: false,
        left_held: false,
        had_events: true,
        failure,
        boot_id: None,
        due: at(0),
        release: Release::NotSeen,
    }
}

/// Gives the node its wanted quarantine, which must then need no further write.
fn settle(node: &mut Node, pods: &[Watched], second: i64) -> Quarantine {
    let wanted = |node: &Node, second| Case { node, pods, threshold: Duration::ZERO }.wanted(at(second));
    let first = wanted(node, second);
    node.quarantine = Some(first.clone().into());
    assert_eq!(wanted(node, second + 100 * HOUR), first);
    first
}

#[test]
fn only_the_quarantines_of_the_last_day_withhold_the_condition() {
    let mut node = ready();
    for (hour, has_the_condition) in [(1, true), (2, true), (3, false), (25, false), (28, true)] {
        let held = settle(&mut node, &[wedged(hour, hour * HOUR)], hour * HOUR);
        assert_eq!((held.tainted, held.unkillable), (true, has_the_condition), "hour {hour}");
        node.boot_id = format!("boot-{hour}").into();
        assert!(!settle(&mut node, &[wedged(hour, hour * HOUR)], hour * HOUR).holds(), "its pod only looks wedged now");
    }
}

#[test]
fn the_note_stays_small_and_pods_that_do_not_fit_hold_the_node_until_its_reboot() {
    let mut node = ready();
    let held = settle(&mut node, &Vec::from_iter((0..500).map(|uid| wedged(uid, HOUR))), HOUR);
    node.proven = held.note.pods.iter().map(|pod| (pod.uid.as_str().into(), 2 * HOUR)).collect();
    assert!(held.note.pods.len() == 64 && settle(&mut node, &[], 2 * HOUR).tainted);
    node.boot_id = "boot-1".into();
    assert!(!settle(&mut node, &[], 2 * HOUR).tainted);
}

#[test]
fn a_kill_that_fails_after_a_proof_holds_the_node_again() {
    let mut node = Node { proven: [("u".into(), HOUR)].into(), ..ready() };
    assert!(!settle(&mut node, &[wedged("u", HOUR)], 2 * HOUR).tainted);
    assert!(settle(&mut node, &[wedged("u", HOUR + 1)], 2 * HOUR).tainted);
    assert!(settle(&mut node, &[], 3 * HOUR).tainted);

    let mut node = ready();
    settle(&mut node, &[wedged("u", 1), wedged("other", 1)], 1);
    node.proven = [("u".into(), HOUR)].into();
    settle(&mut node, &[wedged("u", HOUR + 1)], HOUR - 60);
    assert_eq!(settle(&mut node, &[], 3 * HOUR).note.pods.len(), 2, "though another pod kept the node held meanwhile");
}

#[test]
fn a_failure_from_before_the_node_was_last_ready_asks_for_no_repair() {
    let held = settle(&mut Node { ready_changed: Some(2 * HOUR), ..ready() }, &[wedged("u", HOUR)], 3 * HOUR);
    assert_eq!((held.tainted, held.unkillable), (true, false));
}

#[test]
fn the_limit_is_a_count_or_a_share_with_a_floor() {
    let of = |text: &str, nodes| text.parse::<MaxNodes>().ok().map(|limit| limit.of(nodes));
    assert_eq!([of("10%", 5), of(" 10 % ", 59), of("1", 500), of("0", 500)], [3, 5, 1, 0].map(Some));
    assert_eq!(["0%", "101%", "0.1", "-1", "ten", ""].map(|text| of(text, 9)), [None; 6]);
}
