//! The agent's memory and CPU on a node with 250 pods and 5,000 processes. `make bench-agent` runs this.
//!
//! The processes are real. The cgroup trees and the mount table are made up, since real ones need root.

#[allow(dead_code, reason = "the other benchmark uses the rest")]
#[path = "footprint/usage.rs"]
mod usage;

use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::daemon::Daemon;
use harness::machine::Machine;
use harness::objects::Pod;
use harness::plane::Plane;
use harness::process::command;
use serde_json::json;

const PODS: usize = 250;
const PROCESSES_PER_POD: usize = 20;
const SERVICES: usize = 60;
const FILES_PER_CGROUP: usize = 50;
const V1_CONTROLLERS: usize = 12;
const SCRAPES: u32 = 6;
const SCRAPE_INTERVAL: Duration = Duration::from_secs(30);
const UPDATES_PER_SCRAPE: u32 = 6;

/// The cgroup version, and how many of the pods are stuck.
const CASES: [(u8, usize); 4] = [(2, 0), (2, 8), (1, 8), (2, PODS)];

struct Node {
    agent: Daemon,
    pods: Vec<Pod>,
    _machine: Machine,
}

impl Node {
    fn start(plane: &Plane, (version, stuck): (u8, usize), processes: &[Child]) -> Self {
        let (name, machine) = (format!("v{version}-{stuck}"), Machine::default());
        let pods = Vec::from_iter((0..PODS).map(|number| {
            let pod = Pod::new(&format!("{name}-{number}")).node(&name);
            if number < stuck { plane.plant(pod, 600) } else { plane.create(pod) }
        }));
        for process in processes {
            let pid = process.id();
            std::os::unix::fs::symlink(format!("/proc/{pid}"), machine.path(&format!("proc/{pid}"))).unwrap();
        }
        pods.iter().for_each(|pod| {
            ["token", "config", "data"].into_iter().for_each(|volume| machine.mount(pod.uid(), volume))
        });
        let roots = if version == 1 {
            (0..V1_CONTROLLERS).map(|n| format!("cgroup/controller-{n}")).collect()
        } else {
            vec!["cgroup".to_owned()]
        };
        for root in roots {
            let files = if version == 1 { FILES_PER_CGROUP / 4 } else { FILES_PER_CGROUP };
            let cgroup = |path: String| (0..files).for_each(|file| machine.write(&format!("{path}/file-{file}"), ""));
            (0..SERVICES).for_each(|number| cgroup(format!("{root}/system.slice/{number}.service")));
            for (number, (pod, processes)) in pods.iter().zip(processes.chunks(PROCESSES_PER_POD)).enumerate() {
                let container = Machine::cgroup(pod.uid()).replacen("cgroup", &root, 1) + "/cri-containerd-1.scope";
                let pids: String = processes.iter().map(|process| format!("{}\n", process.id())).collect();
                for file in ["cgroup.procs", if version == 1 { "tasks" } else { "cgroup.threads" }] {
                    machine.write(&format!("{container}/{file}"), &pids);
                }
                // The agent never enters the cgroup of a healthy pod.
                if number < stuck {
                    cgroup(container);
                }
            }
        }
        let agent = machine.start_agent(env!("CARGO_BIN_EXE_stuck-pod-agent"), &plane.kubeconfig, &name, &[]).ready();
        Self { agent, pods, _machine: machine }
    }
}

fn main() {
    // Each ends when the pipe closes, so none outlives the benchmark.
    let (input, held_open) = std::io::pipe().unwrap();
    let start = || command("cat").stdin(input.try_clone().unwrap()).stdout(Stdio::null()).spawn().unwrap();
    let processes = Vec::from_iter((0..PODS * PROCESSES_PER_POD).map(|_| start()));
    let plane = Plane::start();
    let nodes = CASES.map(|case| Node::start(&plane, case, &processes));

    let (began, cpu_before) = (Instant::now(), nodes.each_ref().map(|node| usage::cpu_seconds(&node.agent.process)));
    for scrape in 0..SCRAPES {
        for (node, (_, stuck)) in nodes.iter().zip(CASES) {
            let counted = node.agent.metrics().value("stuck_pod_processes").unwrap_or_default();
            assert_eq!(counted, (stuck * PROCESSES_PER_POD) as f64);
        }
        for update in 0..UPDATES_PER_SCRAPE {
            let label = json!({"metadata": {"labels": {"update": format!("{scrape}-{update}")}}});
            nodes.iter().for_each(|node| drop(plane.patch(&node.pods[PODS - 1].path(), label.clone())));
            sleep(SCRAPE_INTERVAL / UPDATES_PER_SCRAPE);
        }
    }

    println!("| Cgroups | Stuck pods | Peak memory | CPU | Finished API requests |\n|---|---|---|---|---|");
    for ((node, (version, stuck)), before) in nodes.iter().zip(CASES).zip(cpu_before) {
        let percent = (usage::cpu_seconds(&node.agent.process) - before) / began.elapsed().as_secs_f64() * 100.0;
        let peak = usage::peak_mib(&node.agent.process).unwrap();
        let requests = node.agent.metrics().value("stuck_pod_agent_api_requests_total").unwrap();
        println!("| v{version} | {stuck} | {peak:.1} MiB | {percent:.3}% | {requests} |");
    }
    drop(held_open);
    processes.into_iter().for_each(|mut process| drop(process.wait()));
}
