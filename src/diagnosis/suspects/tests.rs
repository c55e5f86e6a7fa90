//! Each rule's signs, one at a time. The plugin's field cases have them as they come together on real clusters.

use std::sync::Arc;

use strum::VariantArray;

use super::clues::{ContainerClue, DeadWebhook, VolumeClue};
use super::*;
use crate::diagnosis::facts::{DeviceClaim, Fault, Lookup, PodWrite};
use crate::diagnosis::tables::state;

/// The words of `state` and more, then `| SECOND REASON[/CONTAINER] MESSAGE` for each event.
fn case(text: &str) -> (Pod, Evidence, Clues) {
    let mut parts = text.split(" | ");
    let (extra, plain): (Vec<&str>, Vec<&str>) = parts.next().unwrap().split(' ').partition(|word| word.contains('='));
    let (mut pod, mut evidence) = state(&plain.join(" "));
    let mut node = evidence.node.found().map(|node| (**node).clone()).unwrap_or_default();
    let running = pod.containers.any_running;
    let main = ContainerClue { name: "main".into(), image: "app:1".into(), running, ..ContainerClue::default() };
    let mut clues = Clues { containers: vec![main], ..Clues::default() };
    for (key, value) in extra.iter().filter_map(|word| word.split_once('=')) {
        let volume = VolumeClue { name: value.into(), ..VolumeClue::default() };
        let csi = |driver_on_node| VolumeClue { csi_driver: Some("disk".into()), driver_on_node, ..volume.clone() };
        let webhook = |certain| DeadWebhook {
            name: format!("{key}-{value}"),
            writes: Vec::from_iter(PodWrite::VARIANTS.iter().copied().filter(|write| write.to_string() == value)),
            certain,
            ..DeadWebhook::default()
        };
        match key {
            "grace" => pod.grace_seconds = value.parse().ok(),
            "class" => pod.runtime_class = value.into(),
            "handler" => clues.runtime_handler = value.into(),
            "claim" => pod.claims.push(DeviceClaim { name: value.into(), counted: 0 }),
            "waiting" => clues.containers[0].waiting_reason = value.into(),
            "end" => clues.containers[0].end_reasons.push(value.into()),
            "hook" => clues.containers[0].has_prestop_hook = true,
            "volume" => clues.volumes.push(volume),
            "nfs" => clues.volumes.push(VolumeClue { nfs_server: Some("filer".into()), ..volume }),
            "csi" => clues.volumes.push(csi(Some(true))),
            "csi-absent" => clues.volumes.push(csi(Some(false))),
            "daemon" => clues.daemons.push(("net".into(), value.into())),
            "dead" | "doubtful" => clues.dead_webhooks.push(webhook(key == "dead")),
            "virtual" => node.virtual_provider = Some(value.into()),
            "deleted" => node.removal.get_or_insert_default().is_deleted = true,
            "node-finalizer" => node.removal.iter_mut().for_each(|removal| removal.finalizers.push(value.into())),
            "taint" => node.removal.get_or_insert_default().scale_down_taint = Some(value.into()),
            "fault" => node.faults = [Fault { condition: value.into(), reason: String::new() }].into(),
            condition => {
                let fault = node.faults.iter_mut().find(|fault| fault.condition == condition);
                fault.into_iter().for_each(|fault| fault.reason = value.into());
            }
        }
    }
    if let Lookup::Found(found) = &mut evidence.node {
        *found = Arc::new(node);
    }
    clues.events.extend(parts.map(|event| {
        let [second, reason, message] = Vec::from_iter(event.splitn(3, ' '))[..] else { panic!("{event}") };
        let (reason, container) = reason.split_once('/').unwrap_or((reason, ""));
        let (reason, container, second) = (reason.into(), container.into(), second.parse().unwrap());
        PodEvent { reason, container, second, message: message.into(), raw: message.into() }
    }));
    (pod, evidence, clues)
}

/// Each row has a case, its suspects in order, and words that the first must have or, after `!`, lack.
fn check(rows: &[(&str, &str, &str)]) {
    for (text, expected, words) in rows {
        let (pod, evidence, clues) = case(text);
        let found = suspects(&pod, &evidence, &clues);
        let names = Vec::from_iter(found.iter().map(|one| format!("{}:{:?}", one.id, one.strength)));
        assert_eq!(names.join(" "), *expected, "{text}");
        let said = found.first().map(|one| format!("{} {} {}", one.evidence, one.advice, one.look.concat().join(" ")));
        let (said, lacks) = (said.unwrap_or_default(), words.starts_with('!'));
        assert_ne!(said.contains(words.trim_start_matches('!')), lacks, "{text}: {said}");
    }
}

#[test]
fn a_kubelets_signs_count_only_as_far_as_its_node_can_be_heard() {
    check(&[
        ("running", "", ""),
        ("running hook= class=kata", "sandbox_runtime:Spec prestop_hook:Spec", ""),
        ("running hook= end=Unknown not-ready", "sandbox_runtime:State", ""),
        ("running hook= virtual=aci", "virtual_node:State", "Node n is virtual (aci)"),
        ("running hook= end=Unknown unreachable", "", ""),
        ("running hook= end=Unknown node-gone", "", ""),
        ("ended unlocked held class=kata", "", ""),
        ("ended unlocked held exit-255", "sandbox_runtime:Possible", ""),
    ]);
}

#[test]
fn the_node_object_names_its_own_faults() {
    check(&[
        ("deleted=", "node_deletion:State", "Node n is being deleted."),
        ("deleted= node-finalizer=x taint=t", "node_deletion:State", "deleted, and is held by the finalizer x."),
        ("taint=t node-finalizer=x", "node_deletion:State", "scaled down, and has the taint t."),
        ("fault=Deadlock Ready=Up Deadlock=Hung", "node_problem:State", "condition Deadlock (Hung)."),
        ("fault=Deadlock Deadlock=", "node_problem:State", "condition Deadlock."),
        ("fault=Deadlock", "node_problem:State", "describe node n"),
    ]);
}

#[test]
fn a_dead_webhook_is_suspected_as_far_as_the_pod_awaits_its_write() {
    const DUE: &str = "admission_webhook:State";
    const LATER: &str = "admission_webhook:Possible";
    check(&[
        ("grace=-1", "grace_period:State", "is -1 s"),
        ("ended unlocked held dead=update", DUE, "refuses the removal of a finalizer"),
        ("ended unlocked held doubtful=update", LATER, "may refuse"),
        ("running held dead=update", LATER, ""),
        ("running dead=update", "", ""),
        ("running dead=status", DUE, ""),
        ("running unreachable dead=status", LATER, ""),
        ("Failed dead=status", "", ""),
        ("unbound dead=status", "", ""),
        ("ended held dead=delete", DUE, ""),
        ("ended unlocked dead=delete", DUE, ""),
        ("running node-gone dead=delete", DUE, ""),
        ("running dead=delete", LATER, ""),
        ("ended unreachable dead=delete", LATER, ""),
        ("ended unlocked held dead=delete", "", ""),
        ("running dead=delete dead=status", DUE, "Webhook dead-status"),
    ]);
}

#[test]
fn a_pull_is_open_until_an_event_about_the_same_image_ends_it() {
    const OPEN: &str = "image_pull:Event(5)";
    check(&[
        ("Pending waiting=ErrImagePull", "image_pull:State", "main waits with ErrImagePull for image app:1"),
        (r#"Pending | 5 Pulling Pulling image "big:2""#, OPEN, "The pull of image big:2 began"),
        ("Pending | 5 Pulling it", OPEN, "The pull of image app:1 began"),
        ("waiting=ContainerCreating | 5 Pulling it", OPEN, "get events --field-selector involvedObject.uid="),
        ("running | 5 Pulling it", "", ""),
        ("Pending | 5 Scheduled it", "", ""),
        ("Pending | 5 Pulling it | 5 Pulled it", "", ""),
        ("Pending | 4 Pulled it | 5 Pulling it", OPEN, ""),
        ("Pending | 5 Pulling it | 6 Created it", OPEN, ""),
        ("Pending | 5 Pulling/a it | 6 Pulled/a it", "", ""),
        ("Pending | 5 Pulling/a it | 6 Pulled it", "", ""),
        ("Pending | 5 Pulling it | 6 Pulled/b it", "", ""),
        ("Pending | 5 Pulling/a it | 6 Pulled/b it", OPEN, ""),
        (r#"Pending | 5 Pulling image "a" | 6 Pulled image "b""#, OPEN, ""),
    ]);
}

#[test]
fn a_volume_or_a_claim_is_suspected_after_a_failure_or_when_only_clean_up_is_left() {
    const FAILED: &str = "volume:Event(5)";
    check(&[
        ("ended volume=data", "volume:Spec", "Volume data has an unknown driver. The containers have ended"),
        ("Failed evicted volume=data", "volume:Spec", "Look for UnmountVolume"),
        ("ended csi=data", "volume:Spec", "get pods -A --field-selector spec.nodeName=n"),
        ("ended nfs=data", "volume:Spec", "!get pods"),
        ("ended csi=a csi-absent=b", "volume:State", "Bring the node plugin of disk back to n"),
        ("ended", "", ""),
        ("volume=data", "", ""),
        ("ended sidecar-running volume=data", "", ""),
        ("ended unreachable unlocked volume=data", "", ""),
        ("ended unlocked process-seen volume=data", "", ""),
        (
            "running volume=a | 5 FailedUnMount busy",
            FAILED,
            "Volume a has an unknown driver. FailedUnMount: busy Repair",
        ),
        (r#"Pending volume=a volume=b | 5 FailedMount volume "b""#, FAILED, "Volume b"),
        (r#"Pending volume=a volume=b | 5 FailedMount volume "b""#, FAILED, "!Volume a"),
        ("Pending volume=a volume=b | 5 FailedMount unmounted=[b]", FAILED, "!Volume a"),
        (r#"Pending volume=a | 5 FailedMount volume "config""#, FAILED, "!Volume a"),
        ("Pending | 5 Pulled it | 5 FailedMount it", FAILED, ""),
        ("Pending | 5 FailedMount it | 6 Pulled it", "", ""),
        ("Pending running | 5 FailedMount it", "", ""),
        ("Running | 5 FailedMount it", "", ""),
        ("ended claim=gpus claim=", "device_claim:Spec", "device claims (gpus; driver unknown)"),
        ("Pending | 5 FailedPrepareDynamicResources it", "device_claim:Event(5)", ""),
    ]);
}

#[test]
fn a_kill_error_is_read_for_what_the_runtime_said() {
    const DENIED: &str = "security_profile:KillError";
    const NETWORK: &str = "network_plugin:KillError";
    check(&[
        ("running | 5 FailedKillPod cannot kill: Permission denied", DENIED, "FailedKillPod: cannot kill"),
        ("running | 5 FailedKillPod remove: signal: permission denied", DENIED, ""),
        ("running | 5 FailedKillPod stop: unmount: permission denied", "", ""),
        ("running | 5 FailedKillPod open: permission denied", "", ""),
        ("running | 5 FailedKillPod cannot kill: timed out", "", ""),
        ("running | 5 FailedKillPod kill with KillContainerError: open: permission denied", "", ""),
        ("running | 5 FailedKillPod stop: destroy network: permission denied", NETWORK, "get pods -A"),
        (r#"running | 5 FailedKillPod "cni config uninitialized""#, NETWORK, "retries by itself"),
        ("running container-error | 5 FailedKillPod destroy network", NETWORK, "That may not be enough"),
        (r#"running | 5 FailedKillPod plugin type=\"acme\" failed"#, NETWORK, "The network plugin acme cannot"),
        (
            "running daemon=cilium-envoy-x daemon=cilium-x daemon=dns | 5 FailedKillPod destroy network: cilium",
            NETWORK,
            "describe pod cilium-x --namespace net",
        ),
        ("running sandbox-error | 5 FailedKillPod destroy network", NETWORK, ""),
        ("running sandbox-error | 5 FailedKillPod timed out", "sandbox_runtime:KillError", "default runtime cannot"),
    ]);
    // A dump keeps only these words of an error.
    assert!(
        ["cilium", "selinux", "unlink", "signal", " cni"].iter().all(|word| kill_error_words().any(|w| w == *word))
    );
}

#[test]
fn a_runtime_or_a_hook_is_suspected_by_what_it_may_have_left_running() {
    check(&[
        ("ended end=ContainerStatusUnknown", "sandbox_runtime:State", "lost track of container main"),
        ("running class=kata-qemu", "sandbox_runtime:Spec", "The runtime of class kata-qemu"),
        ("running class=safe handler=micro-vm", "sandbox_runtime:Spec", ""),
        ("running class=nvidia end=Error", "", ""),
        ("ended exit-137", "sandbox_runtime:Possible", ""),
        ("running exit-137", "", ""),
        ("running hook=", "prestop_hook:Spec", "Container main still runs"),
        ("ended hook=", "", ""),
        ("running hook= | 5 FailedKillPod timed out", "", ""),
        ("running | 5 FailedPreStopHook/side it", "prestop_hook:Event(5)", "hook of container side failed"),
        ("ended hook= | 5 FailedPreStopHook it", "prestop_hook:Possible", "hook of container main failed"),
    ]);
}
