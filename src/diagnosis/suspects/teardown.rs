//! Suspects in stopping the pod's containers and its sandbox.

use super::clues::PodEvent;
use super::kill_error::{from_the_runtime, in_plain_words};
use super::resources::{with_events, with_pods_on_node};
use super::{Case, Component, Strength, Suspect};
use crate::diagnosis::cause::{Cause, node_cause};
use crate::diagnosis::facts::{KillFailure, Outage};

/// The words of containerd, CRI-O and Docker, and of the CNI library that they call. A pod's name has no spaces.
const ABOUT_THE_NETWORK: [&str; 12] = [
    "destroy network",
    "teardown network",
    "tear down network",
    "network for ",
    "pod network",
    "network namespace",
    "networkplugin",
    "network plugin",
    "plugin type=",
    "failed (delete)",
    " cni",
    "/cni/",
];
const NO_SUCH_PLUGIN: &str = "failed to find plugin";
/// Each comes before the name of a plugin that failed. One such as multus calls others, so the last name counts.
const BEFORE_A_PLUGIN: [&str; 3] = ["plugin type=", "DelegateDel - ", "failed to find plugin "];
/// A word in a network plugin's errors, and one in the name of its pod on each node.
const NETWORK_PLUGINS: [(&str, &str); 10] = [
    ("multus", "multus"),
    ("calico", "calico-node"),
    ("cilium", "cilium"),
    ("flannel", "flannel"),
    ("aws-cni", "aws-node"),
    ("azure-vnet", "azure-cns"),
    ("ovn-k8s", "ovnkube-node"),
    ("antrea", "antrea-agent"),
    ("istio-cni", "istio-cni"),
    ("weave", "weave-net"),
];
/// In the name or the handler of a runtime class that is a VM or a user-space kernel.
const SANDBOXED: [&str; 9] = ["kata", "gvisor", "runsc", "firecracker", "qemu", "clh", "hyperv", "sandbox", "coco"];
const LOST: [&str; 2] = ["ContainerStatusUnknown", "Unknown"];
const ABOUT_FILES: [&str; 3] = ["unmount", "unlink", "remove"];
const DENIALS: [&str; 4] = ["permission denied", "operation not permitted", "apparmor", "selinux"];

/// How a client of the runtime's socket fails while nothing listens there.
const DIAL_FAILURES: [&str; 2] = ["error while dialing", "cannot connect to the docker daemon"];
/// Begins the advice for a runtime that has stopped.
pub(super) const RESTART: &str = "Restart the container runtime";

/// What the rules here look for in a kill error, in lower case.
pub(crate) fn kill_error_words() -> impl Iterator<Item = &'static str> {
    ABOUT_THE_NETWORK
        .into_iter()
        .chain(NETWORK_PLUGINS.map(|(word, _)| word))
        .chain(DENIALS)
        .chain(ABOUT_FILES)
        .chain(DIAL_FAILURES)
        .chain(["signal", NO_SUCH_PLUGIN])
}

/// The latest `FailedKillPod` event.
struct KillError<'a> {
    event: &'a PodEvent,
    /// What the runtime said, in lower case.
    detail: String,
}

impl<'a> KillError<'a> {
    fn of(case: &'a Case) -> Option<Self> {
        let event = case.latest_event(&[KillFailure::REASON])?;
        Some(Self { event, detail: from_the_runtime(&event.raw).to_lowercase() })
    }

    fn says(&self, any_of: &[&str]) -> bool {
        any_of.iter().any(|words| self.detail.contains(words))
    }

    fn is_about_the_network(&self) -> bool {
        self.says(&ABOUT_THE_NETWORK) || self.detail.starts_with("\"cni ")
    }

    fn is_a_denied_signal(&self) -> bool {
        let is_about_more = self.is_about_the_network() || self.says(&ABOUT_FILES);
        self.says(&DENIALS) && (self.says(&["signal"]) || self.says(&["kill", "stop"]) && !is_about_more)
    }

    fn suspect(&self, id: Component, finding: &str, advice: impl Into<String>) -> Suspect {
        let evidence = format!("{finding} {}: {}", self.event.reason, in_plain_words(&self.event.message));
        Suspect::new(id, Strength::KillError, evidence, advice)
    }
}

pub(super) fn security_profile(case: &Case) -> Option<Suspect> {
    let suspect = KillError::of(case).filter(KillError::is_a_denied_signal)?.suspect(
        Component::SecurityProfile,
        "The runtime may not signal the process, which points at AppArmor or SELinux.",
        "Find the denial in the node's audit log, and let the AppArmor or SELinux profile take the runtime's signals.",
    );
    Some(with_events(case, suspect))
}

pub(super) fn network_plugin(case: &Case) -> Option<Suspect> {
    let Some(error) = KillError::of(case).filter(KillError::is_about_the_network) else {
        let advice = format!("Repair or restart the network plugin on {}.", case.node_name());
        return outage(case, Outage::Network, Component::NetworkPlugin, "its network plugin is not ready", advice);
    };
    let names = BEFORE_A_PLUGIN.iter().filter_map(|words| Some(error.event.message.rsplit_once(words)?.1));
    let typed = names.min_by_key(|rest| rest.len()).and_then(|rest| {
        rest.trim_start_matches(['\\', '"']).split(['\\', '"', ' ']).next().filter(|name| !name.is_empty())
    });
    let known = NETWORK_PLUGINS.iter().find(|(word, _)| typed.unwrap_or(&error.detail).contains(word));
    let in_pod_name = known.map(|(_, in_name)| *in_name).or(typed);
    // Of `cilium-x7k2p` and `cilium-envoy-x7k2p`, the first is the agent.
    let daemons = case.clues.daemons.iter().filter(|(_, name)| in_pod_name.is_some_and(|word| name.contains(word)));
    let daemon = daemons.min_by_key(|(_, name)| name.len());

    let plugin = typed.or(known.map(|(word, _)| *word)).map(|name| format!(" {name}")).unwrap_or_default();
    let pod =
        daemon.map(|(namespace, name)| format!(" Its pod on the node is {namespace}/{name}.")).unwrap_or_default();
    let outlook = match node_cause(case.pod, case.evidence) {
        Some(Cause::ContainerKillFailed) => "That may not be enough, since a container could not be killed either.",
        _ => "The kubelet retries by itself.",
    };
    let node = case.node_name();
    let repair = match error.says(&[NO_SUCH_PLUGIN]) {
        true => {
            format!(
                "Reinstall the network plugin{plugin} on {node}. If it is an add-on that was removed on purpose, take it out of the CNI configuration instead."
            )
        }
        false => format!("Repair or restart the network plugin{plugin} on {node}."),
    };
    let suspect = error.suspect(
        Component::NetworkPlugin,
        &format!("The network plugin{plugin} cannot remove the pod's network.{pod}"),
        format!("{repair} {outlook}"),
    );
    Some(match daemon {
        Some((namespace, name)) => suspect.look(&["describe", "pod", name, "--namespace", namespace]),
        None => with_pods_on_node(case, suspect),
    })
}

fn outage(case: &Case, outage: Outage, id: Component, finding: &str, advice: String) -> Option<Suspect> {
    let node = case.evidence.node.found().filter(|node| node.outage == Some(outage)).map(|_| case.node_name())?;
    let suspect = Suspect::new(id, Strength::State, format!("Node {node} reports that {finding}."), advice);
    Some(suspect.look(&["describe", "node", node]))
}

fn stopped_runtime(case: &Case) -> Option<Suspect> {
    let (id, node) = (Component::SandboxRuntime, case.node_name());
    let advice = format!("{RESTART} on {node}, such as containerd, and read its log. The kubelet retries by itself.");
    match KillError::of(case).filter(|error| error.says(&DIAL_FAILURES) && !error.is_about_the_network()) {
        Some(error) => Some(with_events(case, error.suspect(id, "The container runtime does not answer.", advice))),
        None => outage(case, Outage::Runtime, id, "its container runtime is down", advice),
    }
}

pub(super) fn sandbox_runtime(case: &Case) -> Option<Suspect> {
    stopped_runtime(case).or_else(|| unremoved_container(case)).or_else(|| lost_sandbox(case))
}

fn unremoved_container(case: &Case) -> Option<Suspect> {
    let (name, error) = case.clues.containers.iter().find_map(|one| Some((&one.name, one.removal_error.as_ref()?)))?;
    let evidence = format!("The container runtime cannot remove container {name}: {error}");
    let advice = format!("On {}, find and stop what holds the file or mount that the error names.", case.node_name());
    Some(with_events(case, Suspect::new(Component::SandboxRuntime, Strength::State, evidence, advice)))
}

fn lost_sandbox(case: &Case) -> Option<Suspect> {
    let (pod, id) = (case.pod, Component::SandboxRuntime);
    let runtime = match &*pod.runtime_class {
        "" => "The node's default runtime".into(),
        class => format!("The runtime of class {class}"),
    };
    let advice =
        format!("On {}, read the runtime's log, and look for the pod's shim, VM and processes.", case.node_name());
    let sandbox_only = case.evidence.latest_kill_failure.found().is_some_and(|failure| failure.sandbox_only);
    if let Some(error) = KillError::of(case).filter(|error| sandbox_only && !error.is_about_the_network()) {
        return Some(with_events(case, error.suspect(id, &format!("{runtime} cannot stop the sandbox."), advice)));
    }
    // A reboot also makes a runtime lose track of its containers, and leaves nothing of them.
    let ended = pod.containers.last_end.filter(|_| !pod.containers.any_running);
    if ended.zip(case.clues.node_rebooted).is_some_and(|(ended, rebooted)| ended <= rebooted) {
        return None;
    }
    let lost = case.clues.containers.iter().find(|one| one.end_reasons.iter().any(|reason| LOST.contains(&&**reason)));
    let is_sandboxed = |name: &String| {
        SANDBOXED.iter().any(|mark| name.contains(mark)) || name.split(['-', '.']).any(|word| word.ends_with("vm"))
    };
    let (strength, finding) = if let Some(container) = lost {
        (Strength::State, format!("lost track of container {}, whose process may live on", container.name))
    } else if is_sandboxed(&pod.runtime_class) || is_sandboxed(&case.clues.runtime_handler) {
        (Strength::Spec, "runs the pod in a VM or a user-space kernel, which can outlive its containers".into())
    } else if pod.containers.any_maybe_shimless || pod.containers.any_maybe_lost && case.is_cleaning_up() {
        (Strength::Possible, "reports an exit that it also reports when a shim has died and the process has not".into())
    } else {
        return None;
    };
    Some(Suspect::new(id, strength, format!("{runtime} {finding}."), advice))
}

pub(super) fn prestop_hook(case: &Case) -> Option<Suspect> {
    let hooked = |running_only: bool| {
        let containers =
            case.clues.containers.iter().filter(|one| one.has_prestop_hook && (one.running || !running_only));
        containers.map(|one| &*one.name).collect::<Vec<_>>().join(", ")
    };
    let (strength, evidence) = match case.latest_event(&["FailedPreStopHook"]) {
        Some(event) => {
            let container = if event.container.is_empty() { hooked(false) } else { event.container.clone() };
            (
                // A hook ends with its container.
                if case.pod.containers.any_running { Strength::Event(event.second) } else { Strength::Possible },
                format!("The preStop hook of container {container} failed. {}", event.quoted()),
            )
        }
        None if KillError::of(case).is_none() && !hooked(true).is_empty() => {
            (Strength::Spec, format!("Container {} still runs, and has a preStop hook.", hooked(true)))
        }
        None => return None,
    };
    let advice = "See whether the hook's command or request still runs, and what it waits for. Give it a time limit.";
    Some(with_events(case, Suspect::new(Component::PrestopHook, strength, evidence, advice)))
}
