//! `recover`, with a reset of the guest as the provider's reboot.

use std::sync::{Arc, Mutex};

use harness::process::{Output, run};
use serde_json::{Value, json};

use crate::cluster::{Cluster, progress, until};
use crate::pods::Pods;

const ALL_STEPS: &str = "--approve=cordon,delete,drain,reboot,force-delete,remove-finalizer,uncordon";
/// For a scenario that hangs on one report: on a busy host, the emulated agent can take over the usual 10 s.
const PATIENT: &str = "--request-timeout=1m";

/// Each removal that `recover` asked for, with the pod's threads in the guest at that moment.
pub struct Removals(Arc<Mutex<Vec<(String, String)>>>);

impl Removals {
    /// Each request is held while it looks, so nothing can exit in between.
    pub fn watch(cluster: &Cluster) -> Self {
        let (removals, shell) = (Arc::<Mutex<Vec<_>>>::default(), cluster.shell);
        let seen = removals.clone();
        cluster.hold_requests("removals", "pods", "request.userInfo.username.endsWith(':operator')", move |request| {
            let pod = &request["oldObject"]["metadata"];
            let count = |pod: &Value| pod["finalizers"].as_array().map_or(0, Vec::len);
            let drops_finalizer =
                request["operation"] == "UPDATE" && count(&request["object"]["metadata"]) < count(pod);
            if request["dryRun"] != true && (request["options"]["gracePeriodSeconds"] == 0 || drops_finalizer) {
                let left = shell.threads(pod["uid"].as_str().unwrap());
                seen.lock().unwrap().push((pod["name"].as_str().unwrap().into(), format!("{left:?}")));
            }
        });
        Self(removals)
    }

    fn assert_safe_and_including(&self, name: &str) {
        let removals = self.0.lock().unwrap();
        assert!(removals.iter().all(|(_, left)| left == "Ok([])"), "a process was alive at a removal: {removals:?}");
        assert!(removals.iter().any(|(pod, _)| pod == name), "{name} was not removed by force: {removals:?}");
    }
}

fn recover(cluster: &Cluster, arguments: &[&str]) -> Output {
    let reset = cluster.plane.write_file("reset", format!("echo system_reset >'{}'", cluster.guest.monitor.display()));
    let output = run(cluster
        .plugin(&["recover", "--timeout=5m", "--reboot-command", &format!("sh {reset} {{node}}")])
        .args(arguments));
    print!("{}", output.stderr);
    output
}

fn boot_id(cluster: &Cluster) -> String {
    cluster.shell.run("cat /proc/sys/kernel/random/boot_id")
}

pub fn a_process_that_the_agent_sees_stops_a_removal(cluster: &Cluster, pods: &Pods) {
    // The runtime never reported a clean exit beside a live process, so one is put into an ended pod's cgroup.
    let (ended, approved) = (&pods["busy-mount"], "--approve=force-delete,remove-finalizer");
    let slice = format!("kubepods-besteffort.slice/kubepods-besteffort-pod{}.slice", ended.uid().replace('-', "_"));
    let cgroup = format!("/sys/fs/cgroup/kubepods.slice/{slice}/stray");
    let stray = cluster
        .shell
        .run(&format!("mkdir {cgroup}; sleep 86400 >/dev/null 2>&1 & echo $! | tee {cgroup}/cgroup.procs"));
    assert_eq!(cluster.explain(ended, &["--agent-namespace=none"])["may_be_running"], false);
    assert_eq!(cluster.explain(ended, &[PATIENT])["may_be_running"], true);

    for name in ["busy-mount", "failed-then-deleted"] {
        let refusal = recover(cluster, &[name, approved, "--inspected=a-careless-look", PATIENT]).failed();
        assert!(refusal.contains("the agent on guest disagrees") && cluster.plane.exists(&pods[name].path()));
    }
    cluster.shell.run(&format!("kill {stray}"));
    progress("the agent overrides a clean exit, and an inspection");
}

pub fn the_agents_report_spares_a_reboot(cluster: &Cluster, pods: &Pods, removals: &Removals) {
    let before = boot_id(cluster);
    recover(cluster, &["missed-exit", "--approve=cordon,delete,force-delete,uncordon", PATIENT]).ok();
    cluster.wait_until_gone(&pods["missed-exit"]);
    removals.assert_safe_and_including("missed-exit");
    assert_eq!(boot_id(cluster), before);
    progress("a missed exit is cleared with no reboot");
}

pub fn a_reset_clears_the_node(cluster: &Cluster, pods: &Pods, removals: &Removals) {
    let before = boot_id(cluster);
    pods.start(&["neighbour", "guest-reset"]);
    cluster.shell.run("sync -f /");
    // The provider's reference cannot come before its reboot, so a script runs twice.
    recover(cluster, &["state-d", "cni-and-state-d", "--approve=cordon,delete,drain,reboot", PATIENT]).failed();
    // No DaemonSet will make it anew, which the health checks would wait for.
    cluster.plane.patch(&pods["guest-reset"].path(), json!({"metadata": {"ownerReferences": null}}));
    recover(cluster, &["cni-and-state-d", ALL_STEPS, "--rebooted=RESET-1", PATIENT]).ok();
    assert_ne!(boot_id(cluster), before);
    assert_eq!(cluster.shell.run("cat /var/lib/last-words/boot"), before, "the neighbour got its SIGTERM in that boot");
    ["state-d", "cni-and-state-d", "killed-shim", "last-thread"]
        .into_iter()
        .for_each(|name| cluster.wait_until_gone(&pods[name]));
    removals.assert_safe_and_including("cni-and-state-d");
    until(|| cluster.node()["spec"]["unschedulable"].clone(), Value::is_null);
    progress("the node is recovered");
}
