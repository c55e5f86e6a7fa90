//! `make bench-quarantine`: how soon the taint comes, in how much memory, and with how many writes.

use std::time::Duration;

use harness::daemon::Daemon;
use harness::load::node_name;
use harness::objects::{Pod, ago, node_path};
use harness::wait;
use jiff::Timestamp;
use serde_json::json;

use crate::STUCK;
use crate::usage::peak_mib;
use crate::workload::{Size, Workload, pod_name};

const THRESHOLD_SECONDS: f64 = 2.;
const TRIES: usize = 10;

pub fn run(size: Size) {
    let mut workload = Workload::load(size, STUCK);
    let flags = ["--apply", &format!("--threshold={THRESHOLD_SECONDS}")];
    let controller = Daemon::start(env!("CARGO_BIN_EXE_stuck-pod-quarantine"), &workload.uncompressed, &flags).ready();
    let held = || controller.metrics().find("stuck_pod_quarantine_started_timestamp_seconds", &[]).len();
    wait::equal(held, STUCK);

    let plane = &workload.plane;
    let mut delays = Vec::from_iter((STUCK..STUCK + TRIES).map(|number| {
        let deleted = Pod(plane.delete(&Pod::new(&pod_name(number)).path()));
        wait::eventually(|| plane.get(&node_path(&node_name(number)))["spec"]["taints"].is_array());
        Timestamp::now().duration_since(deleted.field("deletionTimestamp").parse().unwrap()).as_secs_f64()
            - THRESHOLD_SECONDS
    }));
    delays.sort_by(f64::total_cmp);

    let changes = || controller.metrics().value("stuck_pod_quarantine_changes_total").unwrap();
    let before = changes();
    workload.plane.compact();
    workload.plane.restart_api_server();
    wait::equal_within(600, || controller.metrics().value("stuck_pod_quarantine_source_up"), Some(3.));
    for number in 0..STUCK {
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": ago(0)});
        workload
            .plane
            .patch(&format!("{}/status", node_path(&node_name(number))), json!({"status": {"conditions": [ready]}}));
    }
    workload.update(2 * STUCK, 1000);
    std::thread::sleep(Duration::from_secs(15));

    println!("| At {} pods on {} nodes, of which {} are held | |\n|---|---|", size.pods, workload.nodes, held());
    println!(
        "| From the threshold to the taint, median and greatest of {TRIES} | {:.2} s, {:.2} s |",
        delays[TRIES / 2],
        delays[TRIES - 1]
    );
    println!("| Peak RSS with a relist | {:.1} MiB |", peak_mib(&controller.process).unwrap());
    println!("| Writes through a relist, {STUCK} heartbeats and 1,000 changes of pods | {} |", changes() - before);
}
