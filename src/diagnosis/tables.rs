//! The rows of the manual, as states and what each must give.

use std::collections::BTreeMap;
use std::sync::Arc;

use strum::VariantArray;

use super::cause::{Cause, cause, depends_on_job};
use super::classification::{Classification, classify};
use super::deadline::Deadline;
use super::facts::*;
use super::liveness::{Liveness, liveness};
use super::route::{Route, route};

/// A bound pod under the node lock, on a Ready node, with no container state and no event. Each word changes that.
pub(super) fn state(words: &str) -> (Pod, Evidence) {
    let node = |ready| Lookup::Found(Arc::new(Node { ready: Some(ready), ..Node::default() }));
    let failure =
        |sandbox, sandbox_only| Lookup::Found(KillFailure { sandbox, sandbox_only, ..KillFailure::default() });
    let mut pod = Pod {
        node: Some("n".into()),
        deadline: Deadline::At(jiff::Timestamp::UNIX_EPOCH),
        grace_seconds: Some(30),
        phase: Phase::Running,
        ..Pod::default()
    };
    let mut evidence =
        Evidence { node: node(Ready::True), latest_kill_failure: Lookup::Missing, ..Evidence::default() };
    let mut finalizers = Vec::new();
    for word in words.split_whitespace() {
        let containers = &mut pod.containers;
        match word {
            "unbound" => pod.node = None,
            "unlocked" => pod.grace_seconds = Some(0),
            "bad-deadline" => pod.deadline = Deadline::default(),
            "running" => (containers.any_running, containers.work_running) = (true, true),
            "sidecar-running" => containers.any_running = true,
            "ended" => (containers.all_terminated, containers.last_end) = (true, Some(0)),
            "out-of-memory" => containers.any_oom_killed = true,
            "exit-1" => containers.any_nonzero_exit = true,
            "exit-137" => (containers.any_nonzero_exit, containers.any_maybe_lost) = (true, true),
            "exit-255" => (containers.any_maybe_lost, containers.any_maybe_shimless) = (true, true),
            "never-restarts" => containers.never_restart = true,
            "evicted" => pod.has_status_reason = true,
            "by-controller" => pod.phase_set_by_controller = true,
            "process-seen" => evidence.process_seen = true,
            "not-ready" => evidence.node = node(Ready::False),
            "unreachable" => evidence.node = node(Ready::Unknown),
            "tainted" => evidence.node = Lookup::Found(Arc::new(Node { unreachable_taint: true, ..Node::default() })),
            "node-gone" => evidence.node = None.into(),
            "node-unread" => evidence.node = Lookup::Unknown,
            "namespace-gone" => evidence.namespace = Lookup::Missing,
            "container-error" => evidence.latest_kill_failure = failure(false, false),
            "sandbox-error" => evidence.latest_kill_failure = failure(true, true),
            "both-errors" => evidence.latest_kill_failure = failure(true, false),
            "later-error" => {
                evidence.latest_kill_failure = Lookup::Found(KillFailure { second: 1, ..KillFailure::default() })
            }
            "events-unread" => evidence.latest_kill_failure = Lookup::Unknown,
            "of-a-job" => pod.owning_job = Some(Default::default()),
            "job-gone" => evidence.job = Lookup::Missing,
            "tracked" => finalizers.push(JOB_TRACKING.into()),
            "held" | "orphan" | "foregroundDeletion" => finalizers.push(word.into()),
            phase => pod.phase = phase.parse().unwrap(),
        }
    }
    (Pod { finalizers: Finalizers::new(finalizers), ..pod }, evidence)
}

#[test]
fn the_first_row_that_applies_decides_liveness() {
    use Liveness::*;
    let mut meanings = BTreeMap::new();
    for (words, rule, may_be_running) in [
        ("unbound running", Unbound, false),
        ("process-seen ended Succeeded unlocked", ProcessSeen, true),
        ("running Failed evicted", ContainerRunning, true),
        ("sidecar-running ended", ContainerRunning, true),
        ("ended exit-137 Failed", ContainerMaybeLost, true),
        ("ended exit-137 unlocked Failed", ContainersTerminated, false),
        ("ended exit-137 unlocked", ShimMayHaveDied, true),
        ("ended exit-137 unlocked Failed container-error", ContainersTerminated, false),
        ("ended exit-137 unlocked Failed later-error", ContainerMaybeLost, true),
        ("ended exit-137 unlocked container-error", ContainerMaybeLost, true),
        ("ended exit-137 unlocked events-unread", ContainerMaybeLost, true),
        ("ended out-of-memory container-error", ContainerMaybeLost, true),
        ("ended out-of-memory", ContainersTerminated, false),
        ("ended exit-255 Failed unlocked", ShimMayHaveDied, true),
        ("ended", ContainersTerminated, false),
        ("ended unreachable never-restarts", ContainersTerminated, false),
        ("ended unreachable Succeeded", ContainersTerminated, false),
        ("ended unreachable", NothingSaysItStopped, true),
        ("ended node-unread", NothingSaysItStopped, true),
        ("Failed evicted", KubeletReportedEnd, false),
        ("Failed exit-1", KubeletReportedEnd, false),
        ("Failed evicted by-controller", NothingSaysItStopped, true),
        ("Failed", NothingSaysItStopped, true),
        ("evicted", NothingSaysItStopped, true),
        ("Pending never-restarts", NothingSaysItStopped, true),
    ] {
        let (pod, evidence) = state(words);
        assert_eq!((liveness(&pod, &evidence), rule.may_be_running()), (rule, may_be_running), "{words}");
        assert_eq!(*meanings.entry(rule.meaning()).or_insert(rule), rule);
    }
}

#[test]
fn the_first_row_that_applies_decides_the_cause() {
    use Cause::*;
    for (words, expected) in [
        ("bad-deadline namespace-gone", BadTimestamp),
        ("namespace-gone node-gone", NamespaceMissing),
        ("node-gone held", NodeMissing),
        ("node-gone unlocked running held", FinalizerPending),
        ("unreachable container-error", NodeUnreachable),
        ("unreachable unlocked running held", NodeUnreachable),
        ("unreachable unlocked ended Succeeded held", FinalizerPending),
        ("tainted", NodeUnreachable),
        ("not-ready container-error", NodeNotReady),
        ("running container-error held", ContainerKillFailed),
        ("running both-errors", ContainerKillFailed),
        ("ended exit-137 container-error", ContainerKillFailed),
        ("Pending container-error", ContainerKillFailed),
        ("running sandbox-error", SandboxTeardownFailed),
        ("ended Succeeded sandbox-error", SandboxTeardownFailed),
        ("ended both-errors", SandboxTeardownFailed),
        ("Pending sandbox-error", SandboxTeardownFailed),
        ("Pending", StartupPending),
        ("Pending sidecar-running", StartupPending),
        ("Pending running", ContainersRunning),
        ("sidecar-running ended", ContainersRunning),
        ("running node-unread events-unread", ContainersRunning),
        ("ended container-error", KubeletCleanupPending),
        ("ended tracked", KubeletCleanupPending),
        ("ended exit-255 unlocked held", FinalizerPending),
        ("ended exit-255 unlocked held container-error", ContainerKillFailed),
        ("ended unlocked tracked", JobMissing),
        ("ended unlocked tracked of-a-job job-gone", JobMissing),
        ("ended unlocked tracked of-a-job", FinalizerPending),
        ("ended unlocked held of-a-job job-gone", FinalizerPending),
        ("ended unlocked orphan foregroundDeletion", GarbageCollectorPending),
        ("ended unlocked orphan held", FinalizerPending),
        ("ended unlocked sandbox-error", SandboxTeardownFailed),
        ("ended unlocked Succeeded sandbox-error", ApiCleanupPending),
        ("unbound node-gone", ApiCleanupPending),
    ] {
        let (pod, evidence) = state(words);
        assert_eq!(cause(&pod, &evidence), expected, "{words}");
    }
}

#[test]
fn the_first_row_that_applies_decides_the_route() {
    for (words, expected) in [
        ("unbound", Route::Object),
        ("ended unlocked held", Route::Object),
        ("ended Succeeded unlocked node-unread", Route::Object),
        ("ended Succeeded unlocked events-unread", Route::Unread("its events")),
        ("running bad-deadline", Route::Elsewhere(Cause::BadTimestamp)),
        ("running node-unread", Route::Unread("its Node")),
        ("running node-gone events-unread", Route::Node),
        ("running unlocked node-gone held", Route::Node),
        ("Pending unreachable events-unread", Route::Node),
        ("running not-ready", Route::Node),
        ("running events-unread", Route::Unread("its events")),
        ("Pending sidecar-running", Route::Elsewhere(Cause::StartupPending)),
        ("running sandbox-error", Route::Elsewhere(Cause::SandboxTeardownFailed)),
        ("running container-error", Route::Node),
        ("running unlocked held", Route::Node),
        ("ended Succeeded held", Route::Elsewhere(Cause::KubeletCleanupPending)),
        ("ended exit-255 unlocked held", Route::Doubt),
    ] {
        let (pod, evidence) = state(words);
        assert_eq!(route(&pod, &evidence), expected, "{words}");
    }
}

#[test]
fn the_job_is_looked_up_only_where_it_could_change_the_cause() {
    for (words, expected) in [
        ("ended unlocked tracked of-a-job", true),
        ("ended unlocked tracked of-a-job job-gone", true),
        ("ended unlocked tracked", false),
        ("ended unlocked held of-a-job", false),
        ("running tracked of-a-job", false),
    ] {
        let (pod, evidence) = state(words);
        assert_eq!(depends_on_job(&pod, &evidence), expected, "{words}");
    }
}

#[test]
fn the_first_row_that_applies_decides_the_classification() {
    for (words, expected) in [
        ("bad-deadline held", Classification::InvalidTimestamp),
        ("held Failed unbound", Classification::Finalizer),
        ("Succeeded unbound", Classification::Terminal),
        ("unbound", Classification::Unbound),
        ("ended", Classification::NodeCleanup),
    ] {
        assert_eq!(classify(&state(words).0), expected, "{words}");
    }
}

/// What the runbook says of the cause, and what it says to confirm and to do. Its warnings are left out.
fn runbook_entry(cause: Cause) -> (String, String) {
    let runbook = Vec::from_iter(include_str!("../../docs/runbook.md").split_whitespace()).join(" ");
    let (_, section) = runbook.split_once(&format!("### `{cause}`")).unwrap();
    let (description, steps) = section.split_once("**Confirm:**").unwrap();
    let (steps, _) = steps.split_once("**Do not**").unwrap();
    (description.to_lowercase(), steps.to_lowercase())
}

#[test]
fn each_cause_names_the_fault_and_the_first_step_that_the_runbook_does() {
    for &cause in Cause::VARIANTS {
        let (fault, step) = match cause {
            Cause::BadTimestamp => ("timestamp", "clocks"),
            Cause::NamespaceMissing => ("every update", "namespace"),
            Cause::NodeMissing => ("node object is gone", "kube-controller-manager"),
            Cause::NodeUnreachable => ("stopped reporting", "ask the provider"),
            Cause::NodeNotReady => ("reports", "repair the kubelet"),
            Cause::ContainerKillFailed => ("stop", "failedkillpod"),
            Cause::SandboxTeardownFailed => ("sandbox", "repair"),
            Cause::StartupPending => ("deleted while", "event"),
            Cause::ContainersRunning => ("nothing shows that the containers", "inspect the node"),
            Cause::KubeletCleanupPending => ("the containers have stopped", "kubelet log"),
            Cause::JobMissing => ("job is gone", "webhook"),
            Cause::GarbageCollectorPending => ("garbage collector", "dependents"),
            Cause::FinalizerPending => ("has not removed its finalizer", "controller"),
            Cause::ApiCleanupPending => ("holds the pod", "check the api server"),
        };
        let (description, steps) = runbook_entry(cause);
        for text in [description, cause.meaning().to_lowercase()] {
            assert!(text.contains(fault), "{cause}: {fault:?} is not in {text:?}");
        }
        for text in [steps, cause.next_step().to_lowercase()] {
            assert!(text.contains(step), "{cause}: {step:?} is not in {text:?}");
        }
        assert!(!cause.next_step().to_lowercase().contains("delete"), "a first step destroys nothing");
    }
}
