//! How the plugin's requests, CPU and memory grow with the number of stuck pods.
//!
//! `PODS` sets the smallest size, 100 by default. The others are multiples of it.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "footprint/usage.rs"]
mod usage;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use harness::load::{SERIAL, Template};
use harness::objects::{KILL_CONTAINER, KUEUE, Pod, RECOVERY_NOTE};
use harness::plane::{CONTEXT, Plane};
use harness::process::{Process, command};
use harness::proxy::Proxy;
use harness::wait;
use jiff::Timestamp;
use serde_json::json;

const PODS_ON_A_NODE: usize = 8;

struct Cost {
    requests: usize,
    /// Those that had been made before.
    repeated: usize,
    seconds: f64,
    cpu_seconds: f64,
    peak_mib: f64,
    succeeded: bool,
    output: String,
}

impl Cost {
    /// Fails unless the run succeeded and its output names each of the `pods`.
    fn covering(self, pods: usize) -> Self {
        assert!(self.succeeded, "{:.4000}", self.output);
        let names = regex::Regex::new(r"task-\d{7}").unwrap();
        let named = BTreeSet::from_iter(names.find_iter(&self.output).map(|name| name.as_str()));
        assert_eq!(named.len(), pods);
        self
    }
}

fn measure(plane: &Plane, arguments: &str) -> Cost {
    let proxy = Proxy::start(plane);
    let mut plugin = command(env!("CARGO_BIN_EXE_kubectl-stuck"));
    plugin.args(arguments.split(' ')).args(["--threshold=0", "--context", CONTEXT]);
    plugin.arg("--kubeconfig").arg(&proxy.kubeconfig).env("HOME", plane.path(""));

    let (began, mut process, mut peak_mib) = (Instant::now(), Process::start(&mut plugin), 0.0);
    while let Some(mib) = usage::peak_mib(&process) {
        peak_mib = mib;
        std::thread::sleep(Duration::from_millis(5));
    }
    let seconds = began.elapsed().as_secs_f64();
    // A process keeps its CPU clock until its status is taken.
    let cpu_seconds = usage::cpu_seconds(&process);
    let succeeded = process.exit_status().success();

    let requests = proxy.requests(|_| true);
    let distinct = BTreeSet::from_iter(requests.iter().map(|request| (&request.method, &request.url)));
    let repeated = requests.len() - distinct.len();
    Cost { requests: requests.len(), repeated, seconds, cpu_seconds, peak_mib, succeeded, output: process.log() }
}

/// Wedged pods, each with a failed kill and an Iris job of its own.
fn cluster(pods: usize, nodes: usize) -> Plane {
    let mut plane = Plane::start();
    let pod = Pod::new(&format!("task-{SERIAL}")).gpus(1).iris(&format!("/user/job-{SERIAL}/0:0"));
    let pod = Template::pod(&plane, pod, true);
    let deadline = Timestamp::now() + Duration::from_secs(2);
    let event = Template::event(&plane, &pod, "FailedKillPod", KILL_CONTAINER);
    let node = Template::node(&plane, json!({}));

    plane.api_server.kill();
    node.write_in_batches(&plane, 0..nodes, nodes);
    pod.write_in_batches(&plane, 0..pods, nodes);
    event.write_in_batches(&plane, 0..pods, nodes);
    plane.restart_api_server();
    wait::eventually(|| Timestamp::now() > deadline);
    plane
}

fn one_explain() {
    let plane = Plane::start();
    for index in 1..=2 {
        let node = format!("node-{index}");
        plane.node(&node);
        let pod = Pod::new(&format!("task-{index:07}")).node(&node).gpus(8).iris(&format!("/user/train/{index}:0"));
        let pod = plane.plant(pod.finalizers(&[KUEUE]).label("kueue.x-k8s.io/pod-group-name", "train"), 600);
        plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
    }
    let Cost { requests, repeated, .. } = measure(&plane, "explain task-0000001").covering(2);
    println!("| `explain` of one member of a gang | {requests} requests, {repeated} of them repeated |");
}

fn explain_all(pods: usize, nodes: usize) {
    let Cost { requests, seconds, .. } = measure(&cluster(pods, nodes), "explain -A").covering(pods);
    println!("| `explain -A`, {pods} pods, {nodes} nodes | {requests} requests, {seconds:.1} s |");
}

fn growth(sizes: [usize; 3]) {
    let mut before = None;
    for pods in sizes {
        let nodes = pods.div_ceil(PODS_ON_A_NODE);
        let plane = cluster(pods, nodes);
        let commands = ["dump -A", "recover --dry-run -A"];
        let costs = commands.map(|arguments| measure(&plane, arguments).covering(pods));
        for (index, Cost { cpu_seconds, peak_mib, .. }) in costs.iter().enumerate() {
            let factor = before.map(|before: [f64; 2]| format!(" ({:.1} times)", cpu_seconds / before[index]));
            let (arguments, factor) = (commands[index], factor.unwrap_or_default());
            println!(
                "| `{arguments}`, {pods} pods, {nodes} nodes | {cpu_seconds:.2} s of CPU{factor}, {peak_mib:.0} MiB |"
            );
        }
        before = Some(costs.map(|cost| cost.cpu_seconds));
    }
}

fn notes(jobs: usize) {
    let nodes = jobs.div_ceil(PODS_ON_A_NODE);
    let plane = cluster(jobs, nodes);
    // It stops at the next step, which is not approved.
    let Cost { peak_mib, output, .. } = measure(&plane, "recover -A --approve cordon --retry-policy stop-job");

    let list = plane.get("/api/v1/nodes");
    let cordoned = list["items"].as_array().unwrap().iter().filter(|node| node["spec"]["unschedulable"] == true);
    let notes = cordoned.filter_map(|node| node["metadata"]["annotations"][RECOVERY_NOTE].as_str());
    let sizes = Vec::from_iter(notes.map(str::len));
    assert_eq!(sizes.len(), nodes, "not every node was cordoned:\n{output:.4000}");
    let largest = *sizes.iter().max().unwrap() as f64 / 1024.0;
    println!("| Cordon for {jobs} one-pod jobs, {nodes} nodes | largest note {largest:.1} KiB, {peak_mib:.0} MiB |");
}

fn namespace(objects: usize) {
    let mut plane = Plane::start();
    plane.namespace("full");
    let map = Template::config_map(&plane, "full");
    plane.delete("/api/v1/namespaces/full");
    plane.api_server.kill();
    map.write_in_batches(&plane, 0..objects, 1);
    plane.restart_api_server();

    let Cost { seconds, peak_mib, output, .. } = measure(&plane, "explain namespace/full");
    assert!(output.contains(&objects.to_string()), "{output:.4000}");
    println!("| `explain` of a namespace with {objects} ConfigMaps | {seconds:.1} s, {peak_mib:.0} MiB |");
}

fn main() {
    let pods: usize = std::env::var("PODS").map_or(100, |text| text.parse().expect("PODS is a number"));
    let nodes = (10 * pods).div_ceil(PODS_ON_A_NODE);
    println!("| Run | Cost |\n|---|---|");
    one_explain();
    explain_all(pods, nodes);
    explain_all(10 * pods, nodes);
    namespace(500 * pods);
    notes(15 * pods);
    growth([pods, 10 * pods, 100 * pods]);
}
