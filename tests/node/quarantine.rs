//! The quarantine, judged by the processes in the guest.

use std::sync::{Arc, Mutex};

use harness::daemon::Daemon;
use serde_json::Value;

use crate::cluster::{Cluster, progress, until};
use crate::pods::Pods;

const KEY: &str = "stuck-pod-exporter/quarantine";

pub struct Quarantine {
    controller: Daemon,
    /// For each lifting of the taint, the guest's threads that were then wedged in the frozen file system.
    openings: Arc<Mutex<Vec<String>>>,
}

/// Whether it has the taint, and whether it has the condition.
fn state(node: &Value) -> (bool, bool) {
    (
        node["spec"]["taints"].to_string().contains(KEY),
        node["status"]["conditions"].to_string().contains("UnkillablePod"),
    )
}

impl Quarantine {
    pub fn start(cluster: &Cluster) -> Self {
        let (openings, shell) = (Arc::<Mutex<Vec<_>>>::default(), cluster.shell);
        let has_taint = |object| format!("{object}.spec.?taints.orValue([]).exists(taint, taint.key == '{KEY}')");
        let (seen, opens) = (openings.clone(), format!("{} && !{}", has_taint("oldObject"), has_taint("object")));
        cluster.hold_requests("openings", "nodes", &opens, move |_| {
            let wedged = shell.try_run("grep -ls percpu_rwsem_wait /proc/[0-9]*/task/*/wchan || true");
            seen.lock().unwrap().push(format!("{wedged:?}"));
        });
        let program = env!("CARGO_BIN_EXE_stuck-pod-quarantine");
        Self {
            controller: Daemon::start(program, &cluster.plane.kubeconfig, &["--apply", "--threshold=15s"]).ready(),
            openings,
        }
    }

    pub fn holds_the_node(&self, cluster: &Cluster, pods: &Pods) {
        let note = || cluster.node()["metadata"]["annotations"][KEY].to_string();
        until(note, |note| ["ghost", "state-d"].iter().all(|name| note.contains(pods[name].uid())));
        until(|| state(&cluster.node()), |state| *state == (true, true));
        assert!(cluster.threads_of(&pods["ghost"]).iter().any(|thread| thread.state == "D"));
        progress("the node is quarantined, also for the pod that was force-deleted");
    }

    pub fn ends_with_the_reset_and_not_before(&self, cluster: &Cluster) {
        until(|| state(&cluster.node()), |state| *state == (false, false));
        let openings = self.openings.lock().unwrap();
        assert!(
            !openings.is_empty() && openings.iter().all(|wedged| wedged == r#"Ok("")"#),
            "{openings:?}\n{}",
            self.controller.process.log()
        );
        progress("the node opened only once no process was wedged");
    }
}
