//! `kubectl stuck`.

mod connect;
mod conventions;
mod doctor;
mod drill;
pub mod dump;
mod explain;
mod files;
mod ghosts;
mod handed_over;
mod list;
mod objects;
mod reads;
mod recover;
mod recover_agent;
mod recover_controllers;
mod recover_drain;
mod recover_finalizers;
mod recover_fleet;
mod recover_history;
mod recover_hold;
mod recover_others;
mod recover_outside;
mod recover_permit;
mod recover_proof;
mod recover_rack;
mod recover_reboots;
mod recover_resume;
mod recover_scope;
mod recover_unread;
mod recovering;
mod redaction;
mod retries;
mod stand_ins;
mod stored_dumps;
mod stored_notes;
mod surroundings;
mod with_exporter;

use std::path::Path;
use std::process::Command;

use base64::prelude::*;
use harness::http::{Identity, serve_json};
use harness::objects::{JOB_TRACKING, Pod, terminated};
use harness::plane::{CONTEXT, Plane};
use harness::process::{Output, command, run};
use harness::wait;
use serde_json::{Value, json};

const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-stuck");

/// A program that finds the plugin and the stand-ins on its `PATH`.
fn with_plugin(plane: &Plane, program: &str) -> Command {
    let mut command = command(program);
    let tools = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap().to_owned();
    let directories =
        [plane.path(""), Path::new(PLUGIN).parent().unwrap().into()].into_iter().chain(std::env::split_paths(&tools));
    command
        .env("PATH", std::env::join_paths(directories).unwrap())
        .env("HOME", plane.path(""))
        .env("USER", "first-shift");
    command
}

/// `arguments` are split at spaces.
fn plugin_as(plane: &Plane, kubeconfig: &Path, arguments: &str) -> Command {
    let mut plugin = with_plugin(plane, PLUGIN);
    plugin.args(arguments.split(' ')).args(["--context", CONTEXT, "--kubeconfig"]).arg(kubeconfig);
    plugin
}

pub fn stuck(plane: &Plane, arguments: &str) -> Output {
    run(&mut plugin_as(plane, &plane.kubeconfig, arguments))
}

fn parse(text: String) -> Value {
    serde_json::from_str(&text).unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

/// Runs the plugin on a terminal, with `typed` as the operator's answers.
fn on_terminal(plane: &Plane, arguments: &str, typed: &str) -> Output {
    on_terminal_as(plane, &plane.kubeconfig, arguments, typed)
}

fn on_terminal_as(plane: &Plane, kubeconfig: &Path, arguments: &str, typed: &str) -> Output {
    let line = format!("kubectl stuck {arguments} --context {CONTEXT} --kubeconfig {}", kubeconfig.display());
    harness::process::run_with_input(
        with_plugin(plane, "script").env("TERM", "xterm").args(["-qec", &line, "/dev/null"]),
        typed,
    )
}

const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

fn webhook(name: &str, client: Value, operation: &str) -> Value {
    let rule = json!({"operations": [operation], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]});
    json!({"name": name, "clientConfig": client, "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"]})
}

/// A finished pod of a deleted Job, behind a real webhook that adds an init container on every update.
fn job_pod_behind_injector(plane: &Plane) -> Pod {
    let pod = Pod::new("tracked").grace(0).finalizers(&[JOB_TRACKING]).owner("Job", "deleted", "job-uid");
    let pod = plane.plant(pod.state("Failed", terminated(1, "Error")), 600);
    let identity = Identity::generate();
    let url = serve_json(Some(&identity), |review| {
        let patch =
            json!([{"op": "add", "path": "/spec/initContainers", "value": [{"name": "injected", "image": "i"}]}]);
        let response = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())});
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    });
    let client = json!({"url": url, "caBundle": BASE64_STANDARD.encode(identity.certificate())});
    plane.post(
        WEBHOOKS,
        json!({"metadata": {"name": "injector"}, "webhooks": [webhook("inject.example.com", client, "UPDATE")]}),
    );
    let update =
        || plane.request("PATCH", &format!("{}?dryRun=All", pod.path()), &json!({"metadata": {"labels": {"a": "b"}}}));
    wait::equal(|| update().status, 422);
    pod
}
