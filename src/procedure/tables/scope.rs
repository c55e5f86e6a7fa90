//! Which pods and nodes belong to one recovery.

use super::*;
use crate::procedure::scope::Scope;

fn members(scope: &Scope) -> Vec<(&str, &str, Role)> {
    scope.members().into_iter().map(|member| (&*member.id.name, &*member.id.node, member.role)).collect()
}

/// On `n`, in a recovery that also has `c` on `m`.
fn note() -> Note {
    Note {
        target: id("a", "n"),
        pods: vec![id("a", "n"), id("b", "edited")],
        neighbours: ["uid-b".into()].into(),
        size: 3,
        others: [("m".into(), ["uid-c".into()].into())].into(),
        ..Note::default()
    }
}

#[test]
fn a_resumed_note_speaks_for_its_own_node_and_selects_nothing() {
    let mut scope = Scope::default();
    let in_a_job = PodRef { attempt: Some("/u/job/0:0".into()), ..id("c", "m") };
    scope.resume("n", &note());
    scope.resume("m", &Note { target: id("z", "m"), selected: vec![in_a_job.clone()], ..Note::default() });
    assert_eq!(members(&scope), [("a", "n", Role::Gang), ("b", "n", Role::Neighbour)]);
    assert_eq!(scope.target, id("a", "n"));
    assert_eq!(Vec::from_iter(scope.inherited.values().cloned()), [id("a", "n"), in_a_job]);
    assert_eq!(scope.nodes(), ["m", "n"].into());
    assert!(scope.covers("uid-b") && !scope.covers("uid-c"));
}

#[test]
fn a_node_that_is_left_out_takes_its_pods_its_note_and_its_ghost_along() {
    let fills: [fn(&mut Scope); 3] = [
        |scope| scope.add(id("a", "n"), Role::Selected),
        |scope| scope.resume("n", &Note::default()),
        |scope| _ = scope.ghosts.insert("n".into(), "a ghost".into()),
    ];
    for fill in fills {
        let mut scope = Scope::default();
        fill(&mut scope);
        scope.leave_out("m");
        assert_eq!((scope.is_empty(), scope.nodes()), (false, ["n"].into()));
        scope.leave_out("n");
        assert_eq!((scope.is_empty(), scope.nodes()), (true, [].into()));
    }
}

#[test]
fn notes_belong_together_by_their_lists_or_failing_that_by_their_target() {
    let listed = [id("a", "n"), id("c", "m"), id("c", "n"), id("d", "m")].map(|pod| note().lists(&pod));
    assert_eq!(listed, [true, true, false, false]);

    let (version_1, without_pods) = (Note { size: 0, others: [].into(), ..note() }, Note { pods: vec![], ..note() });
    let another = Note { target: id("z", "m"), ..version_1.clone() };
    for (row, (one, other, is_tied)) in [
        (&note(), &note(), false),
        (&version_1, &note(), true),
        (&note(), &version_1, true),
        (&without_pods, &note(), true),
        (&version_1, &another, false),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(one.is_tied_to(other), is_tied, "row {row}");
    }
}

#[test]
fn a_world_finds_its_pods_its_machines_and_the_attempts_that_are_still_to_stop() {
    let world = situation(|s| {
        s.in_a_job().with_pod("b", "n", Role::Gang).in_a_job().with_pod("c", "n", Role::Gang).in_a_job();
        s.held_by_a_finalizer(Route::Object).cordoned().note(|note| note.quiesced.push("/u/job/0:0".into()));
        s.node(|node| node.instance.zone = "z".into())
    })
    .world;
    assert_eq!(world.open_attempts(&world.jobs[0]), ["/u/job/1:0"]);
    assert_eq!(["uid-b", "uid-z"].map(|uid| world.pod(uid).map(|pod| &*pod.id.name)), [Some("b"), None]);
    assert_eq!((&*world.instance("n").zone, &*world.instance("gone").node), ("z", "gone"));
}
