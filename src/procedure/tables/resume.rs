//! Recoveries too large for one note: how large the notes get, and what a later run makes of them.

use std::collections::{BTreeSet, HashSet};

use super::*;
use crate::procedure::action::Stage;
use crate::procedure::arguments::Arguments;
use crate::procedure::forecast;
use crate::procedure::history::{Incident, Proof};
use crate::procedure::resume::{Draft, EarlierRuns, Notes, Request};
use crate::procedure::scope::Scope;
use crate::text::bounded;

const PODS_ON_A_NODE: usize = 8;

/// Names are as long as Kubernetes allows for a pod and a namespace, and for a host.
fn pod(number: usize, job: usize) -> PodRef {
    PodRef {
        namespace: "n".repeat(63),
        name: format!("{number:0253}"),
        uid: format!("{number:036}"),
        node: format!("{:063}", number / PODS_ON_A_NODE),
        attempt: Some(format!("/u/{job:0150}/{number}:0")),
    }
}

fn gang(size: usize) -> Vec<PodRef> {
    (0..size).map(|number| pod(number, 0)).collect()
}

fn one_pod_jobs(size: usize) -> Vec<PodRef> {
    (0..size).map(|number| pod(number, number)).collect()
}

fn naming(pods: &[&PodRef]) -> Request {
    let names = pods.iter().map(|pod| (None, pod.name.clone())).collect();
    Request {
        arguments: Arguments { names, ..Arguments::default() },
        stuck: pods.iter().copied().cloned().collect(),
        ..Request::default()
    }
}

fn selecting(selectors: &str, pods: &[PodRef]) -> Request {
    Request { selectors: Some(selectors.into()), stuck: pods.into(), ..Request::default() }
}

/// In a cluster whose stuck pods are `stuck`, and where each job is a gang.
fn find(request: &Request, notes: &Notes, earlier: &EarlierRuns, stuck: &[PodRef]) -> anyhow::Result<Scope> {
    let mut draft = Draft::new(request, notes, earlier, at(notes.len() as i64))?;
    let gangs = |uids: &HashSet<String>| {
        let asked = request.stuck.iter().filter(|pod| uids.contains(&pod.uid));
        let jobs = BTreeSet::from_iter(asked.map(PodRef::job));
        Vec::from_iter(stuck.iter().filter(|pod| jobs.contains(&pod.job())).cloned())
    };
    let (members, possible_members) = (gangs(&draft.new), gangs(&draft.in_doubt));
    let new_nodes = BTreeSet::from_iter(members.iter().map(|pod| pod.node.clone()));
    draft.reach(gangs(&request.stuck.iter().map(|pod| pod.uid.clone()).collect()));
    members.into_iter().for_each(|pod| draft.scope.add(pod, Role::Gang));
    let nodes = BTreeSet::from_iter(new_nodes.iter().chain(draft.resumed_nodes()).cloned());
    let on_them = stuck.iter().filter(|pod| nodes.contains(&pod.node));
    Ok(draft.finish(&new_nodes, on_them.map(|pod| (pod.clone(), true)), &possible_members)?.scope)
}

fn world(scope: Scope) -> World {
    let wedged = |id: PodRef| LivePod { attempt_uid: id.uid.clone(), id, node_lock: true, ..LivePod::default() };
    World {
        pods: scope.members().into_iter().map(|member| wedged(member.id.clone())).collect(),
        nodes: scope.nodes().into_iter().map(|name| (name.into(), Lookup::Found(ready_node(name)))).collect(),
        operator: "o".repeat(100_000),
        scope,
        ..World::default()
    }
}

/// The notes of a first run that got as far as `cordons` nodes, as they are stored.
fn begin(request: &Request, stuck: &[PodRef], cordons: usize) -> Notes {
    let world = world(find(request, &Notes::new(), &EarlierRuns::default(), stuck).unwrap());
    let stored = |node| Note::parse(&serde_json::to_string(&noting::covering(&world, node)).unwrap()).unwrap();
    world.found_nodes().take(cordons).map(|node| (node.name().into(), stored(node))).collect()
}

fn resume(request: &Request, notes: &Notes, stuck: &[PodRef]) -> anyhow::Result<Scope> {
    find(request, notes, &EarlierRuns::default(), stuck)
}

fn covers_exactly(scope: &Scope, pods: &[PodRef]) -> bool {
    scope.members().into_iter().map(|member| &member.id).eq(pods)
}

#[test]
fn a_note_for_eight_pods_stays_within_16_kib_through_every_step() {
    let long = "x".repeat(1024);
    for pods in [gang(1500), one_pod_jobs(1500), one_pod_jobs(16)] {
        for mut note in begin(&selecting(&"x".repeat(100_000), &pods), &pods, 3).into_values() {
            note.quiesced = note.pods.iter().filter_map(|pod| pod.attempt.clone()).collect();
            note.cleared = note.pods.iter().map(|pod| pod.uid.clone()).collect();
            note.reboot_requested = Some("r".repeat(300));
            (note.reboot_reference, note.off_reference) = (Some(bounded(&long)), Some(bounded(&long)));
            note.traces.values_mut().for_each(|trace| (trace.seen, trace.observable) = (true, true));
            let workloads = (0..9).map(|index| format!("{index}{long}")).collect();
            note.incident.add(&Incident { deadline: Some(at(0)), workloads, ..Incident::default() });
            note.proof = Some(Proof::new("inspected", Some(&long)));
            let bytes = serde_json::to_vec(&note).unwrap().len();
            assert!(note.pods.len() == 8 && bytes <= 16 << 10, "{bytes}");
        }
    }
}

#[test]
fn any_pod_resumes_a_large_recovery_whole_and_it_does_not_grow() {
    let stuck = gang(408);
    let (first, late) = stuck.split_at(400);
    let mut notes = begin(&naming(&[&first[0]]), first, usize::MAX);
    // Its Node was deleted, and its note with it.
    notes.remove(&first[200].node);
    for pod in [&first[0], &first[200], &first[399]] {
        let scope = resume(&naming(&[pod]), &notes, &stuck).unwrap();
        assert!(covers_exactly(&scope, first) && !scope.covers(&late[0].uid) && scope.unlisted == 0);
    }
}

#[test]
fn a_job_that_an_earlier_run_selected_is_inherited_on_whichever_node_it_is() {
    let pods = one_pod_jobs(400);
    let notes = begin(&selecting("all", &pods), &pods, usize::MAX);
    let scope = resume(&naming(&[&pods[0]]), &notes, &pods).unwrap();
    assert_eq!((scope.representatives.len(), scope.inherited.len()), (1, 400));
}

#[test]
fn two_recoveries_stay_apart_though_their_selectors_begin_alike() {
    let pods = one_pod_jobs(32);
    let [one, other] = ["a", "b"].map(|end| "x".repeat(5000) + end);
    let mut notes = begin(&selecting(&one, &pods[..16]), &pods, usize::MAX);
    notes.extend(begin(&selecting(&other, &pods[16..]), &pods, usize::MAX));
    assert!(covers_exactly(&resume(&selecting(&other, &[]), &notes, &[]).unwrap(), &pods[16..]));
}

#[test]
fn a_gang_that_was_cut_off_beyond_what_its_notes_list_waits_for_the_operator() {
    let pods = gang(400);
    let notes = begin(&naming(&[&pods[0]]), &pods, 2);
    let refusal = resume(&naming(&[&pods[0]]), &notes, &pods).unwrap_err().to_string();
    let named = pods.iter().find(|pod| refusal.contains(&pod.name)).unwrap();
    let scope = resume(&naming(&[&pods[0], named]), &notes, &pods).unwrap();
    assert!(covers_exactly(&scope, &pods) && scope.id == notes[&pods[0].node].id);
}

#[test]
fn jobs_that_were_cut_off_beyond_what_their_notes_list_are_counted_and_found_by_the_selectors() {
    let pods = one_pod_jobs(400);
    let notes = begin(&selecting("all", &pods), &pods, 2);
    let by_one = resume(&Request { is_whole: true, ..naming(&[&pods[0]]) }, &notes, &pods).unwrap();
    assert!(by_one.unlisted > 0 && by_one.members().len() + by_one.unlisted == 400);
    assert!(covers_exactly(&resume(&selecting("all", &pods), &notes, &pods).unwrap(), &pods));
}

#[test]
fn a_pod_whose_node_is_done_resumes_the_rest_if_it_is_the_target_or_in_the_journal() {
    let pods = gang(400);
    let mut notes = begin(&naming(&[&pods[0]]), &pods, usize::MAX);
    let left = &pods[200..208];
    notes.retain(|node, _| *node == left[0].node);
    notes.values_mut().for_each(|note| note.reboot_requested = Some("earlier".into()));
    let targets = pods.iter().map(|pod| (pod.uid.clone(), pods[0].uid.clone())).collect();
    let journal = EarlierRuns { pods: pods.clone(), targets };

    for (gone, earlier, resumes) in
        [(0, &EarlierRuns::default(), true), (9, &journal, true), (9, &EarlierRuns::default(), false)]
    {
        let request = Request { stuck: Vec::new(), ..naming(&[&pods[gone]]) };
        let scope = find(&request, &notes, earlier, left);
        assert_eq!(scope.is_ok_and(|scope| scope.covers(&left[0].uid)), resumes, "pod {gone}");
    }
}

#[test]
fn a_forecast_for_thousands_of_pods_has_every_step() {
    let pods = gang(2000);
    let mut world = world(resume(&naming(&[&pods[0]]), &Notes::new(), &pods).unwrap());
    let stuck = pods.iter().map(|pod| pod.uid.clone()).collect();
    world.jobs = vec![Job { namespace: pods[0].namespace.clone(), stuck, live: Some(Vec::new()), ..Job::default() }];
    let plan = forecast::of(&world, &Progress::default()).unwrap();
    let count = |stage| plan.iter().filter(|one| one.stage == stage).count();
    let stages = [Stage::Cordon, Stage::Quiesce, Stage::Reboot, Stage::ForceDelete, Stage::Uncordon];
    assert_eq!(stages.map(count), [250, 1, 250, 2000, 250]);
}
