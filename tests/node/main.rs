//! The programs against a real kubelet and containerd, which run only inside a QEMU guest. `make test-node` runs this.
//!
//! A boot is costly, so this is one test, whose scenarios run side by side where they can.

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
