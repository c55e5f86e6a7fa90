//! The programs against a real kubelet and containerd, which run only inside a QEMU guest. `make test-node` runs this.
//!
//! A boot is costly, so this is one test, whose scenarios run side by side where they can.
//!
//! | Scenario | How it is made |
//! |---|---|
//! | State D | A write to a frozen file system. Then a deletion, a force delete, or a killed shim before or after the deletion. |
//! | A last thread in state D | The leader exits, and the other thread wedges while it closes a file. `cgroup.procs` is then empty. |
//! | A missed exit | The shim is stopped, and the pod's processes are killed. |
//! | A busy mount, a failing CNI `DEL`, a hanging preStop hook | A host process in the volume, a small CNI plugin, and `sleep`. |
//! | A stopped runtime, a stopped kubelet, a paused guest, a reset guest | `systemctl` and QEMU's monitor. |
//! | A healthy neighbour | On SIGTERM it saves the boot ID, which must be that from before the reset. |
//! | A normal deletion, an ordinary force delete, a static pod | None may be stuck or a ghost. |
//!
//! The truth is each thread's own state and cgroup in the guest's `/proc`. A pod that reads as not running beside a live
//! thread fails the test. The agent runs as the chart's pod, and `recover` gets a reset of the guest as its reboot, while an
//! admission webhook looks for processes at each forced removal, and whenever the quarantine is lifted. The guard is set to `deny`. GPUs are a patched capacity and a stand-in device file. The
//! test binds pods itself and halves two of the kubelet's timeouts.
//!
//! An emulated shim answers late, which containerd takes for its death. So the guest lengthens two of containerd's timeouts,
//! and a script stands in for the step that joins a container to its sandbox's shim, whose 100 ms cannot be set. A pod that
//! misses those gets a second shim, and is killed when containerd restarts. The test checks that each pod has one.

mod agent;
mod cluster;
mod faults;
mod guest;
mod pods;
mod quarantine;
mod recovery;
mod verdicts;

use cluster::{Cluster, progress};
use pods::Pods;
use verdicts::Judge;

#[test]
fn verdicts_reports_and_recoveries_agree_with_the_guests_kernel() {
    let cluster = &Cluster::start();
    let judge = Judge::start(cluster);
    let removals = recovery::Removals::watch(cluster);
    let quarantine = quarantine::Quarantine::start(cluster);
    let pods = &Pods::on(cluster);

    faults::wedge(cluster, pods);
    judge.run(|| faults::ordinary_deletions(cluster, pods, &judge));
    judge.run(|| faults::failed_teardowns(cluster, pods, &judge));
    judge.run(|| agent::reports_match_the_kernel(cluster, pods));
    judge.run(|| agent::ghosts_alert_and_outlast_a_restart(cluster, pods));
    judge.run(|| faults::failed_kills(cluster, pods, &judge));
    judge.run(|| quarantine.holds_the_node(cluster, pods));
    judge.run(|| recovery::the_agents_report_spares_a_reboot(cluster, pods, &removals));
    judge.run(|| recovery::a_process_that_the_agent_sees_stops_a_removal(cluster, pods));

    judge.run(|| recovery::a_reset_clears_the_node(cluster, pods, &removals));
    judge.run(|| quarantine.ends_with_the_reset_and_not_before(cluster));
    judge.run(|| faults::after_the_reset(cluster, pods, &judge));
    // Before the reset, a stopped runtime would be the suspect for the wedged pods, and `recover` would ask for its repair.
    judge.run(|| faults::silent_node(cluster, pods, &judge));

    judge.finish();
    progress("done");
}
