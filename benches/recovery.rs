//! What `kubectl stuck recover` costs an operator and the API server, with its default waits.

use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use harness::objects::{KUEUE, Pod};
use harness::plane::{CONTEXT, Plane};
use harness::process::{command, run_with_input};
use harness::proxy::Proxy;

/// A stand-in for the provider, whose machines come back one by one, between 30 and 60 s after the request.
const PROVIDER: &str = r#"#!/bin/sh
patch='{"status":{"nodeInfo":{"bootID":"boot-2"}}}'
trap '' HUP
(sleep $((28 + 2 * ${1#node-})); kubectl --kubeconfig "$2" patch node "$1" --subresource=status -p "$patch") >/dev/null 2>&1 &
"#;
/// How each kind of question ends.
const QUESTIONS: [&str; 4] = ["[y/N]", "stop (N)?", "are retried?", "(or nothing):"];

/// Returns a row of the table.
fn recover(plane: &Plane, name: &str, arguments: &str, typed: &str) -> String {
    let (proxy, provider) = (Proxy::start(plane), plane.write_file("provider", PROVIDER));
    std::fs::set_permissions(&provider, std::fs::Permissions::from_mode(0o755)).unwrap();
    let line = format!(
        "{} recover {arguments} --context {CONTEXT} --kubeconfig {} --journal {} --iris-cluster prod --iris-command true \
         --reboot-command '{provider} {{node}} {}'",
        env!("CARGO_BIN_EXE_kubectl-stuck"),
        proxy.kubeconfig.display(),
        plane.path("journal").display(),
        plane.kubeconfig.display(),
    );
    let began = Instant::now();
    let output = run_with_input(command("script").args(["-qec", &line, "/dev/null"]), typed.replace(' ', "\n")).ok();
    let seconds = began.elapsed().as_secs();
    assert_eq!(plane.get("/api/v1/pods")["items"].as_array().map(Vec::len), Some(0));
    let questions: usize = QUESTIONS.iter().map(|end| output.matches(end).count()).sum();
    assert_eq!(questions, typed.split_whitespace().count(), "a question went uncounted, or was not asked:\n{output}");
    format!("| {name} | {questions} | {} | {seconds} s |", proxy.requests(|_| true).len())
}

fn gang(size: usize) -> String {
    let plane = Plane::start();
    for index in 1..=size {
        let node = format!("node-{index}");
        plane.node(&node);
        let pod = Pod::new(&format!("train-{index}")).node(&node).gpus(8).iris(&format!("/user/train/{index}:0"));
        plane.plant(pod.finalizers(&[KUEUE]).label("kueue.x-k8s.io/pod-group-name", "train"), 600);
    }
    recover(&plane, &format!("A gang on {size} nodes"), "train-1", "y s y y y OP-1 y y y ")
}

fn finalizers(count: usize) -> String {
    let plane = Plane::start();
    plane.node("node-1");
    for index in 0..count {
        plane.plant(Pod::new(&format!("held-{index}")).grace(0).finalizers(&["example.com/gone"]).finished(), 600);
    }
    recover(&plane, &format!("{count} pods held by a finalizer"), "--cause finalizer_pending", "y ")
}

fn main() {
    // They spend their time waiting, so they run side by side.
    let mut runs = Vec::from([2, 4, 8, 16].map(|size| std::thread::spawn(move || gang(size))));
    runs.push(std::thread::spawn(|| finalizers(300)));
    println!("| Recovery | Questions | Requests | Time |\n|---|---|---|---|");
    runs.into_iter().for_each(|run| println!("{}", run.join().unwrap()));
}
