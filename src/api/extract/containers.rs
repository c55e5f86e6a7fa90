//! What the container statuses say, taken together.

use std::collections::HashSet;
use std::path::Path;

use crate::api::wire::{Time, model};
use crate::diagnosis::facts::Containers;

/// Where the sockets of containerd and CRI-O lie.
const RUNTIME_PATHS: [&str; 4] = ["/run/containerd", "/var/run/containerd", "/run/crio", "/var/run/crio"];

pub(super) fn summary(pod: &model::Pod) -> Containers {
    let model::Pod { spec, status, .. } = pod;
    let statuses = || pod.statuses();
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
        any_oom_killed: statuses().filter_map(latest_end).any(|end| end.reason == "OOMKilled"),
        any_nonzero_exit: statuses()
            .filter_map(|status| status.state.terminated.as_ref())
            .any(|end| end.exit_code != 0),
        all_terminated,
        // A container can override the pod's policy, and the rule of any, a sidecar too, can restart them all.
        never_restart: pod.containers().all(|container| container.restart_rules.is_empty())
            && spec.containers.iter().all(|one| one.restart_policy.as_ref().unwrap_or(&spec.restart_policy) == "Never"),
        last_end: last_end(pod),
    }
}

/// When the kubelet last saw a container end or the sandbox stop, in Unix seconds.
fn last_end(pod: &model::Pod) -> Option<i64> {
    let is_sandbox_end = |one: &&model::Condition| one.kind == "PodReadyToStartContainers" && one.status == "False";
    let of_sandbox = pod.status.conditions.iter().filter(is_sandbox_end).map(|condition| &condition.changed);
    let times = pod.statuses().filter_map(latest_end).map(|end| &end.finished).chain(of_sandbox);
    times.filter_map(Time::timestamp).max().map(|time| time.as_second())
}

/// Whether the pod has what it takes to start a process outside its own cgroup, or to move one there.
pub(super) fn can_leave_its_cgroup(pod: &model::Pod) -> bool {
    const CGROUPS: &str = "/sys/fs/cgroup";
    let is_mighty = |container: &model::Container| {
        let added = container.security.capabilities.added.iter().map(|name| name.to_uppercase());
        container.security.privileged || { added }.any(|name| name == "ALL" || name.ends_with("SYS_ADMIN"))
    };
    let leads_out = |host: &model::HostPath| {
        let (path, holds) = (Path::new(&host.path), |inner: &str| Path::new(inner).starts_with(&host.path));
        path.starts_with(CGROUPS)
            || host.path.ends_with(".sock")
            || RUNTIME_PATHS.into_iter().chain([CGROUPS]).any(holds)
    };
    let mut host_paths = pod.spec.volumes.iter().filter_map(|volume| volume.source.host_path.as_ref());
    pod.spec.host_pid || pod.containers().any(is_mighty) || host_paths.any(leads_out)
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
