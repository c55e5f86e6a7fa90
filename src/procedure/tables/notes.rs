//! What a node's note holds, and whose it is.

use serde_json::{Value, json};

use super::*;

fn covering(change: Setup) -> Value {
    let world = situation(change).world;
    json!(noting::covering(&world, world.node("n").unwrap()))
}

/// The fields that change.
fn learnt(change: Setup) -> Value {
    let Situation { world, progress } = situation(change);
    let node = world.node("n").unwrap();
    let (before, after) = (json!(node.note), json!(noting::updated(&world, &progress, node)));
    let changed = after.as_object().into_iter().flatten().filter(|(field, value)| before[field] != **value);
    Value::Object(changed.map(|(field, value)| (field.clone(), value.clone())).collect())
}

#[test]
fn a_first_note_holds_all_that_another_operator_needs_to_resume() {
    let note = covering(|s| {
        s.pod(|pod| pod.attempt_uid = "try-1".into()).with_pod("b", "n", Role::Neighbour);
        s.with_pod("c", "m", Role::Gang).with_pod("unbound", "", Role::Gang);
        (s.world.scope.id, s.world.scope.selection) = ("first".into(), Some("-l a=b".into()));
        s.world.scope.choose_representatives();
        s.node(|node| _ = node.gpus.insert("faulty".into(), Default::default()))
    });
    for (field, value) in [
        ("version", json!(3)),
        ("id", json!("first")),
        ("size", json!(3)),
        ("target", json!(id("a", "n"))),
        ("operator", json!("oncall")),
        ("started", json!("1970-01-01T00:01:40Z")),
        ("boot_id", json!("boot-1")),
        ("pods", json!([id("a", "n"), id("b", "n")])),
        ("others", json!({"m": ["uid-c"]})),
        ("neighbours", json!(["uid-b"])),
        ("selection", json!("-l a=b")),
        ("selected", json!([id("a", "n")])),
        ("attempt_uids", json!(["try-1"])),
        ("devices", json!({})),
    ] {
        assert_eq!(note[field], value, "{field}");
    }
}

#[test]
fn a_later_note_keeps_only_what_holds_for_its_newcomers_too() {
    let cases: [(Setup, &str, Value); 7] = [
        (|s| s.asked_to_reboot().with_pod("b", "n", Role::Gang), "reboot_requested", json!("earlier")),
        (|s| s.rebooted().with_pod("b", "n", Role::Gang), "reboot_requested", json!(null)),
        (|s| s.rebooted().with_pod("b", "n", Role::Gang), "boot_id", json!("boot-2")),
        (|s| s.rebooted(), "boot_id", json!("boot-1")),
        (|s| s.without_a_boot_id().asked_to_reboot().with_pod("b", "n", Role::Gang), "reboot_requested", json!(null)),
        (|s| s.cordoned().node(|n| n.cordon_written_by_us = false), "cordoned", json!(false)),
        (|s| s.asked_to_reboot().replaced(), "reboot_requested", json!(null)),
    ];
    for (row, (change, field, value)) in cases.into_iter().enumerate() {
        assert_eq!(covering(change)[field], value, "row {row}");
    }
}

#[test]
fn a_note_learns_only_what_is_known_of_its_own_machine_and_boot() {
    fn version_1(situation: &mut Situation) -> &mut Situation {
        situation.note(|note| note.machine = Identity::default())
    }
    fn without_boot(situation: &mut Situation) -> &mut Situation {
        situation.note(|note| note.boot_id.clear())
    }
    let machine = Identity { node_uid: "uid-n".into(), ..Identity::default() };
    let cases: [(Setup, Value); 13] = [
        (|s| s.cordoned(), json!({})),
        (|s| s.in_a_job().cordoned().passed(), json!({"quiesced": ["/u/job/0:0"]})),
        (|s| without_boot(s.cordoned()), json!({"boot_id": "boot-1"})),
        (|s| without_boot(s.asked_to_reboot()), json!({})),
        (|s| without_boot(s.cordoned()).replaced(), json!({})),
        (|s| without_boot(s.with_a_ghost().cordoned()), json!({})),
        (|s| version_1(s.cordoned()), json!({"machine": machine})),
        (|s| version_1(s.rebooted()), json!({})),
        (|s| version_1(s.without_a_boot_id().cordoned()), json!({})),
        (|s| s.cordoned().replaced(), json!({})),
        (|s| s.rebooted().vouched(Claim::Rebooted), json!({"reboot_reference": "OP-1"})),
        (|s| s.asked_to_reboot().vouched(Claim::Rebooted).vouched(Claim::Off), json!({})),
        (|s| s.cordoned().silent().vouched(Claim::Off), json!({"off_reference": "OP-1"})),
    ];
    for (row, (change, expected)) in cases.into_iter().enumerate() {
        assert_eq!(learnt(change), expected, "row {row}");
    }
}

#[test]
fn the_note_of_another_recovery_is_left_alone() {
    fn foreign(situation: &mut Situation) -> &mut Situation {
        situation.cordoned().note(|note| note.pods = vec![id("other", "n")])
    }
    fn only_a_record(situation: &mut Situation) -> &mut Situation {
        situation.node(|node| node.note = Some(Note { cleared: ["uid-a".into()].into(), ..Note::default() }))
    }
    let cases: [(Setup, bool); 8] = [
        (|s| s.cordoned(), true),
        (|s| foreign(s), false),
        (|s| foreign(s).and(|s| s.world.scope.resumed.insert("n".into())), true),
        (|s| foreign(s).with_a_ghost(), true),
        (|s| only_a_record(s), true),
        (|s| only_a_record(s).note(|n| n.cleared = ["other".into()].into()), false),
        (|s| only_a_record(s).note(|n| n.ghost = Some("a ghost".into())), false),
        (|s| only_a_record(s).note(|n| n.pods = vec![id("other", "n")]), false),
    ];
    for (row, (change, is_ours)) in cases.into_iter().enumerate() {
        let world = situation(change).world;
        assert_eq!(world.own_note(world.node("n").unwrap()).is_some(), is_ours, "row {row}");
    }
}
