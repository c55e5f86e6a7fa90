//! A recovery that was interrupted, or begun by an earlier release.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use harness::objects::*;
use harness::process::{Process, repository};
use harness::proxy::{Fault, Proxy};

use super::recovering::*;
use super::*;

fn unfinished(plane: &Plane) -> Vec<Value> {
    parse(stuck(plane, "recoveries -o json").ok())["items"].as_array().unwrap().clone()
}

/// Each run is killed at its eighth change, so every step is cut off several times, part of the way through its nodes.
#[test]
fn a_run_over_sixteen_nodes_is_killed_in_every_step_and_resumed_by_the_listed_command() {
    let plane = rack(16);
    let (proxy, (reached, killed)) = (Proxy::start(&plane), mpsc::channel());
    let writes = Arc::new(AtomicUsize::new(0));
    let counter = writes.clone();
    proxy.set(move |request| {
        let is_ordinary_delete =
            request.method == "DELETE" && !String::from_utf8_lossy(&request.body).contains("gracePeriod");
        let changes_something =
            !["GET", "POST"].contains(&&*request.method) && !request.url.contains("dryRun") && !is_ordinary_delete;
        match changes_something.then(|| counter.fetch_add(1, Ordering::SeqCst)) {
            Some(7) => reached.send(()).map_or(Fault::None, |()| Fault::Stall(0)),
            Some(8..) => Fault::Status(503, "connection: close"),
            _ => Fault::None,
        }
    });
    // The provider takes the request, and the test plays the machines.
    stand_ins::install(&plane, "cwic", "");
    let (mut resume, mut references) = ("kubectl stuck recover train-1".to_owned(), String::new());
    for runs in 0.. {
        assert!(runs < 40, "{resume}");
        writes.store(0, Ordering::SeqCst);
        let flags = EVERYTHING.replace("8s", "0.5s");
        let line = format!(
            "exec {resume} {flags} {references} --context {CONTEXT} --kubeconfig {}",
            proxy.kubeconfig.display()
        );
        let mut run = Process::start(with_plugin(&plane, "sh").args(["-c", &line]));
        wait::eventually(|| killed.try_recv().is_ok() || run.child.try_wait().unwrap().is_some());
        run.kill();

        let Some(recovery) = unfinished(&plane).pop() else { break };
        assert_eq!((&recovery["operator"], &recovery["target"]["name"]), (&json!("first-shift"), &json!("train-1")));
        resume = recovery["resume"].as_str().unwrap().split(" --kubeconfig").next().unwrap().into();
        let nodes = recovery["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|node| ["reboot requested", "rebooted"].iter().any(|state| node["state"] == *state));
        let nodes = Vec::from_iter(nodes.map(|node| node["node"].as_str().unwrap()));
        nodes.iter().for_each(|node| plane.set_boot_id(node, "boot-2"));
        references = String::from_iter(nodes.iter().map(|node| format!(" --rebooted {node}=OP-1")));
        for index in (1..=16).filter(|index| !plane.exists(&member("train", *index).path())) {
            assert_eq!(plane.get(&node_path(&format!("node-{index}")))["status"]["nodeInfo"]["bootID"], "boot-2");
        }
    }
    assert_eq!((remaining(&plane).len(), marked(&plane).len()), (0, 0));
    let calls = Vec::from_iter(stand_ins::lines(&plane).into_iter().filter(|call| call.starts_with("cwic")));
    assert_eq!(std::collections::BTreeSet::from_iter(&calls).len(), calls.len(), "no node is rebooted twice");
    let (begun, ended) = (steps(&plane, "intent"), steps(&plane, "done"));
    for step in ["cordon", "reboot", "force-delete", "remove-finalizer", "uncordon"] {
        let count = |steps: &[Value]| steps.iter().filter(|one| *one == step).count();
        assert!(count(&begun) > count(&ended), "{step} was never interrupted");
    }
}

#[test]
fn a_note_and_a_journal_of_version_1_resume_and_their_scope_is_not_widened() {
    let plane = rack(3);
    let stored = |name: &str| std::fs::read_to_string(repository(&format!("tests/fixtures/{name}"))).unwrap();
    let noted = |index: usize| {
        let pod = Pod(plane.get(&member("train", index).path()));
        let (node, attempt) = (format!("node-{index}"), format!("/user/train/{index}:0"));
        json!({"namespace": "default", "name": pod.field("name"), "uid": pod.uid(), "node": node, "attempt": attempt})
    };
    for index in [1, 2] {
        let mut note = parse(stored("node-note-v1.json"));
        merge(
            &mut note,
            json!({"target": noted(1), "pods": [noted(index)], "quiesced": [noted(index)["attempt"]], "off_reference": null}),
        );
        let patch = json!({"metadata": {"annotations": {NOTE: note.to_string()}}, "spec": {"unschedulable": true}});
        plane.patch(&format!("/api/v1/nodes/node-{index}?fieldManager=kubectl-stuck"), patch);
    }
    let old_uid = parse(stored("journal-v1.jsonl").lines().next().unwrap().into())["target"]["uid"].clone();
    let old = stored("journal-v1.jsonl").replace(old_uid.as_str().unwrap(), noted(1)["uid"].as_str().unwrap());
    let journal = plane.write_file("old.jsonl", &old);
    assert_has(
        &stuck(&plane, "recoveries").ok(),
        &["begun by first-shift at 2026-12-25", "node-2: quiesced", "recover train-1 --uid"],
    );

    let resume =
        |flags: &str| stuck(&plane, format!("recover train-2 {EVERYTHING} --journal {journal} {flags}").trim());
    assert_has(&resume("--full").failed(), &["2026-12-25T18:18:07Z first-shift: Started"]);
    assert_eq!(marked(&plane), ["node-1", "node-2"]);
    resume(&rebooted(1..=2)).ok();
    assert_eq!((remaining(&plane), marked(&plane).len(), iris_calls(&plane).len()), (vec!["train-3".into()], 0, 0));
    assert!(std::fs::read_to_string(journal).unwrap().starts_with(&old) && unfinished(&plane).is_empty());
}

#[test]
fn a_selector_finds_its_recovery_again_when_the_pods_are_gone() {
    let plane = rack(2);
    let by_label =
        |flags: &str| stuck(&plane, format!("recover -l kueue.x-k8s.io/pod-group-name=train {flags}").trim());
    by_label(EVERYTHING).failed();
    by_label(&format!("--approve force-delete,remove-finalizer --timeout 1s {}", rebooted(1..=2))).failed();
    assert_eq!((remaining(&plane).len(), marked(&plane).len()), (0, 2));
    by_label("--approve uncordon").ok();
    assert!(marked(&plane).is_empty());
}

/// A first run that cordons `node-1` and no other.
fn cut_off_after_one_cordon(plane: &Plane) {
    let proxy = Proxy::start(plane);
    proxy.set(|request| {
        let is_refused = request.method == "PATCH" && !request.url.contains("/nodes/node-1?");
        if is_refused { Fault::Status(403, "x: y") } else { Fault::None }
    });
    run(&mut plugin_as(plane, &proxy.kubeconfig, "recover train-1 --approve cordon")).failed();
    assert_eq!(marked(plane), ["node-1"]);
}

#[test]
fn a_run_that_was_cut_off_between_two_cordons_resumes_with_its_first_scope_and_no_journal() {
    let plane = rack(3);
    cut_off_after_one_cordon(&plane);
    plane.node("node-4");
    plane.plant(member("train", 4), 600);
    let journal = plane.write_file("second-shift.jsonl", "");
    stuck(&plane, &format!("recover train-1 --approve cordon --journal {journal}")).failed();
    assert_eq!(marked(&plane), ["node-1", "node-2", "node-3"]);
}

#[test]
fn a_gang_that_was_cut_off_beyond_what_its_note_lists_goes_on_once_the_rest_is_selected() {
    let plane = rack(2);
    plane.node("node-3");
    for index in 3..=65 {
        plane.plant(member("train", index).node("node-2"), 600);
    }
    plane.plant(member("train", 66).node("node-3"), 600);
    cut_off_after_one_cordon(&plane);
    assert_has(&stuck(&plane, "recoveries").ok(), &["No note lists 1 pod of this recovery"]);

    let refusal = stuck(&plane, &format!("recover train-1 {EVERYTHING}")).failed();
    assert_has(&refusal, &["not known whether default/train-66 of the same gang belongs to it"]);
    assert!(marked(&plane) == ["node-1"] && stand_ins::calls(&plane).is_empty());
    stuck(&plane, "recover train-1 train-66 --approve cordon").failed();
    assert_eq!((marked(&plane).len(), &unfinished(&plane)[0]["unlisted_pods"]), (3, &json!(0)));
}
