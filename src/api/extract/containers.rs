//! What the container statuses say, taken together.

use std::collections::HashSet;

use crate::api::wire::model;
use crate::diagnosis::facts::Containers;

pub(super) fn summary(pod: &model::Pod) -> Containers {
    let model::Pod { spec, status, .. } = pod;
    let statuses = || status.containers.iter().chain(&status.init_containers).chain(&status.ephemeral_containers);
    let sidecars: HashSet<&String> =
        spec.init_containers.iter().filter(|one| is_sidecar(one)).map(|one| &one.name).collect();
    let running = || statuses().filter(|status| status.state.running.is_some());
    let ended = |status: &&model::ContainerStatus| {
        status.state.terminated.as_ref().is_some_and(|end| end.reason != "ContainerStatusUnknown")
    };
    let terminated: HashSet<&String> = status.containers.iter().filter(ended).map(|status| &status.name).collect();
    // A dump with its spec cut away must not read as "every container has terminated".
    let all_terminated = !spec.containers.is_empty() && spec.containers.iter().all(|c| terminated.contains(&c.name));
    Containers {
        any_running: running().next().is_some(),
        work_running: running().any(|status| !sidecars.contains(&status.name)),
        any_maybe_lost: statuses().filter_map(latest_end).any(maybe_lost),
        any_maybe_shimless: statuses().filter_map(latest_end).any(maybe_shimless),
        any_nonzero_exit: statuses()
            .filter_map(|status| status.state.terminated.as_ref())
            .any(|end| end.exit_code != 0),
        all_terminated,
        // From Kubernetes 1.34 a container can override the pod's policy.
        never_restart: spec.containers.iter().all(|container| {
            container.restart_policy.as_ref().unwrap_or(&spec.restart_policy) == "Never"
                && container.restart_rules.is_empty()
        }),
    }
}

/// For an init container.
pub(super) fn is_sidecar(container: &model::Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

/// How the container's latest run ended. One that waits to restart has that as its last state.
fn latest_end(status: &model::ContainerStatus) -> Option<&model::Terminated> {
    status.state.terminated.as_ref().or(status.last_state.terminated.as_ref())
}

/// The runtime writes 137 or 255 for a container whose shim has died, and 137 for an ordinary SIGKILL too.
fn maybe_lost(end: &model::Terminated) -> bool {
    matches!(end.exit_code, 137 | 255) && end.reason != "OOMKilled"
        || matches!(&*end.reason, "Unknown" | "ContainerStatusUnknown")
}

/// A program's own `exit 255` reads the same. After a reboot the reason is `Unknown`.
fn maybe_shimless(end: &model::Terminated) -> bool {
    end.exit_code == 255 && !matches!(&*end.reason, "Unknown" | "OOMKilled")
}
