//! What cannot be seen in full makes a report partial, and never stops the agent.

use harness::machine::Machine;
use harness::objects::Pod;
use harness::process::{command, run};
use serde_json::json;

use super::{agent, report, unknown_uid};
use crate::cluster;

/// Opening a FIFO blocks, as reading from a wedged process does.
fn block(machine: &Machine, path: &str) {
    let _ = std::fs::remove_file(machine.path(path));
    run(command("mkfifo").arg(machine.path(path))).ok();
}

#[test]
fn whatever_is_not_seen_makes_the_report_partial() {
    let (plane, machine) = (cluster(), Machine::default());
    let [bomb, threads, mounts, foreign, elusive, populated] = [1, 2, 3, 4, 5, 6].map(unknown_uid);
    let list =
        |uid: &str, file: &str, content: &str| machine.write(&format!("{}/{file}", Machine::cgroup(uid)), content);
    (1000..2001).for_each(|pid| machine.process(&bomb, pid, "bomb", 'R'));
    list(&threads, "tasks", &(100_000..1_000_000).map(|id| format!("{id}\n")).collect::<String>());
    (0..251).for_each(|volume| machine.mount(&mounts, &volume.to_string()));
    list(&foreign, "cgroup.procs", "0\n");
    list(&elusive, "cgroup.procs", "77\n");
    list(&populated, "cgroup.events", "populated 1\nfrozen 0\n");

    let agent = agent(&plane, &machine);
    for (uid, reason, listed) in [
        (&bomb, "more than 1000 processes", 1000),
        (&threads, "more than 10000 threads", 0),
        (&mounts, "more than 250 mounts", 0),
        (&foreign, "a process could not be read", 1),
        (&elusive, "the cgroup has processes that could not be found", 0),
        (&populated, "the cgroup has processes that could not be found", 0),
    ] {
        // On a busy machine a look can also run out of time, which is another reason.
        let report = harness::wait::until(|| report(&agent, uid), |report| report["partial_reasons"][0] == reason);
        assert_eq!(report["partial"], true);
        assert_eq!(report["processes"].as_array().unwrap().len(), listed, "{reason}");
    }
}

#[test]
fn it_keeps_answering_while_reads_block() {
    let (plane, machine) = (cluster(), Machine::default());
    let [wedged, blocking] = ["wedged", "blocking"].map(|name| plane.plant(Pod::new(name), 600));
    machine.process(wedged.uid(), 10, "train", 'D');
    machine.process(blocking.uid(), 20, "train", 'D');
    for file in ["10/cmdline", "10/environ", "10/maps", "10/stat", "20/status"] {
        block(&machine, &format!("proc/{file}"));
    }
    let agent = agent(&plane, &machine);
    let outline = |pod: &Pod| {
        let report = report(&agent, pod.uid());
        json!([report["partial"], report["processes"][0]["pid"]])
    };
    for _ in 0..10 {
        assert_eq!([outline(&wedged), outline(&blocking)], [json!([false, 10]), json!([true, 20])]);
    }
    assert_eq!(agent.metrics().label_values("stuck_pod_agent_partial", "uid"), [blocking.uid()]);

    block(&machine, "proc/1/mountinfo");
    assert_eq!(outline(&wedged), json!([true, 10]));
    let metrics = agent.metrics();
    assert_eq!((metrics.value("stuck_pod_processes"), metrics.value("stuck_pod_mounts")), (Some(2.0), None));
}

#[test]
fn it_says_that_it_is_blind_while_the_scan_blocks_and_then_recovers() {
    let (plane, machine) = (cluster(), Machine::default());
    let (agent, boot_id) = (agent(&plane, &machine), "proc/sys/kernel/random/boot_id");
    let synced = || agent.metrics().value("stuck_pod_agent_synced");
    assert_eq!(synced(), Some(1.0));

    block(&machine, boot_id);
    assert_eq!(synced(), Some(0.0));
    let refusal = agent.get(&format!("/api/v1/pods/{}", unknown_uid(1)));
    assert!(refusal.status == 503 && refusal.text().contains("a read of the node's cgroups does not return"));

    // A writer ends the reads that wait.
    let writer = std::fs::File::options().read(true).write(true).open(machine.path(boot_id)).unwrap();
    machine.write("boot_id", "boot-1\n");
    std::fs::rename(machine.path("boot_id"), machine.path(boot_id)).unwrap();
    drop(writer);
    harness::wait::until(synced, |synced| *synced == Some(1.0));
}

#[test]
fn a_process_that_is_wedged_in_exec_costs_only_its_own_details() {
    let (plane, machine) = (cluster(), Machine::default());
    let pod = plane.plant(Pod::new("wedged"), 600);
    [10, 20].into_iter().for_each(|pid| machine.process(pod.uid(), pid, "train", 'D'));
    block(&machine, "proc/10/task/10/wchan");
    let processes = report(&agent(&plane, &machine), pod.uid())["processes"].take();
    let seen = [0, 1].map(|index| json!([processes[index]["state"], processes[index]["wait_channel"]]));
    assert_eq!(seen, [json!(["uninterruptible", null]), json!(["uninterruptible", "nvidia_close"])]);
}
