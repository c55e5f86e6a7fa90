//! The right verdict in each scenario that `make test-node` produces on a real kubelet and `make test` replays.

use serde_json::{Value, json};

/// The pod's name, its cause, whether it may be running, and its first suspect.
pub const VERDICTS: [(&str, &str, bool, Option<&str>); 13] = [
    ("state-d", "container_kill_failed", true, None),
    ("last-thread", "container_kill_failed", true, None),
    // Whether a kill fails depends on the moment at which the shim dies.
    ("killed-shim", "containers_running or container_kill_failed", true, Some("sandbox_runtime")),
    ("failed-then-deleted", "finalizer_pending", true, Some("sandbox_runtime")),
    ("missed-exit", "container_kill_failed", true, None),
    ("busy-mount", "kubelet_cleanup_pending", false, None),
    ("cni-del", "sandbox_teardown_failed", false, Some("network_plugin")),
    ("prestop-hook", "containers_running", true, Some("prestop_hook")),
    ("finalizer", "finalizer_pending", false, None),
    ("runtime-stopped", "node_not_ready", true, Some("sandbox_runtime")),
    ("kubelet-stopped", "node_unreachable", true, None),
    ("guest-paused", "node_unreachable", true, None),
    ("guest-reset", "finalizer_pending", false, None),
];

/// What is wrong with `explanation` of a recording, whose `truth` lists the pod's live threads in the guest.
pub fn mistakes(explanation: &Value, recording: &Value) -> Vec<String> {
    let (name, cause, may_be_running, suspect) = VERDICTS.into_iter().find(|row| explanation["pod"] == row.0).unwrap();
    let cause = cause.split(" or ").find(|cause| explanation["cause"] == *cause).unwrap_or(cause);
    let expected = json!([cause, may_be_running, suspect]);
    let found = json!([explanation["cause"], explanation["may_be_running"], explanation["suspects"][0]["id"]]);
    let is_unsafe = explanation["may_be_running"] == false && recording["truth"] != json!([]);
    let wrong = (found != expected).then(|| format!("{name}: {found}, and not {expected}"));
    wrong
        .into_iter()
        .chain(is_unsafe.then(|| format!("{name} reads as not running, beside {}", recording["truth"])))
        .collect()
}
