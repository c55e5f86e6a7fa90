//! The cluster under measurement.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use harness::load::{SERIAL, Template};
use harness::metrics::Metrics;
use harness::objects::{Pod, ago};
use harness::plane::{ADMIN_TOKEN, Plane};
use harness::servers::Programs;
use serde_json::{Map, Value, json};

use crate::usage::{cpu_seconds, wait_until_idle};

const PODS_PER_NODE: usize = 30;
/// The share of a core below which the API server counts as idle.
pub const SERVER_IDLE: f64 = 0.15;

#[derive(Clone, Copy)]
pub struct Size {
    pub pods: usize,
    /// About 8 KB in protobuf; otherwise about 2.5 KB.
    pub large: bool,
}

pub struct Workload {
    pub plane: Plane,
    /// A kubeconfig that keeps Go clients from asking for gzip.
    pub uncompressed: PathBuf,
    pub size: Size,
    pub nodes: usize,
    pub stuck: usize,
    running: Template,
    terminating: Template,
    /// Writing a pod's record with this template changes it.
    updated: Template,
    kill_failure: Template,
}

pub fn pod_name(number: usize) -> String {
    format!("train-{number:07}")
}

fn pod(large: bool) -> Pod {
    let (variables, volumes) = if large { (44, 8) } else { (2, 1) };
    let labels: Map<String, Value> =
        (0..volumes + 2).map(|n| (format!("example.com/label-{n}"), json!("some-value"))).collect();
    let conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": ago(3600)}));
    let mounts: Vec<Value> =
        (0..volumes).map(|n| json!({"name": format!("volume-{n}"), "mountPath": format!("/mnt/data/{n}")})).collect();
    let volumes: Vec<Value> = mounts.iter().map(|mount| json!({"name": mount["name"], "emptyDir": {}})).collect();
    let pod = Pod::new(&format!("train-{SERIAL}"))
        .gpus(1)
        .iris(&format!("/user/job-{SERIAL}/0:0"))
        .label("iris.job_id", &format!("user.job-{SERIAL}"))
        .owner("Job", "train", "job-uid");
    let mut pod =
        (0..variables).fold(pod, |pod, n| pod.env(&format!("SETTING_{n}"), "s3://bucket/path/to/some/setting"));
    pod.0["spec"]["containers"][0]["volumeMounts"] = mounts.into();
    pod.with(json!({"metadata": {"labels": labels}, "spec": {"volumes": volumes}, "status": {"conditions": conditions, "podIP": "10.0.0.1"}}))
}

impl Workload {
    pub fn load(size: Size, stuck: usize) -> Self {
        eprintln!("{} pods: loading", size.pods);
        let (mut plane, nodes) =
            (Plane::start_new(Programs { etcd: "etcd-3.6", ..Programs::default() }), size.pods.div_ceil(PODS_PER_NODE));
        let images: Vec<Value> = (0..20)
            .map(|n| json!({"names": [format!("images/app-{n}@sha256:{n:064}")], "sizeBytes": 1 << 30}))
            .collect();
        let node = Template::node(&plane, json!({"images": images}));
        let running = Template::pod(&plane, pod(size.large), false);
        let terminating = Template::pod(&plane, pod(size.large), true);
        let updated = Template::pod(&plane, pod(size.large).label("example.com/step", "next"), false);
        let kill_failure =
            Template::event(&plane, &terminating, "FailedKillPod", "error killing pod: deadline exceeded");
        let mut config: Value = serde_json::from_slice(&std::fs::read(&plane.kubeconfig).unwrap()).unwrap();
        config["clusters"][0]["cluster"]["disable-compression"] = true.into();
        let uncompressed = plane.write_file("kubeconfig-uncompressed", config.to_string()).into();

        // With the server down, its watch cache fills once and not record by record.
        plane.api_server.kill();
        node.write_in_batches(&plane, 0..nodes, nodes);
        terminating.write_in_batches(&plane, 0..stuck, nodes);
        running.write_in_batches(&plane, stuck..size.pods, nodes);
        plane.restart_api_server();
        Self { plane, uncompressed, size, nodes, stuck, running, terminating, updated, kill_failure }
    }

    /// The sum of one of the API server's own series, for pods.
    pub fn server_total(&self, name: &str) -> f64 {
        let text = self.plane.send("GET", "/metrics", &[], &[]).text();
        let lines: Vec<&str> = text.lines().filter(|line| line.starts_with(name)).collect();
        Metrics::parse(lines.join("\n")).sum(name, &[("resource", "pods")]).unwrap_or(0.0)
    }

    pub fn settle(&self) {
        wait_until_idle(&[(&self.plane.api_server, SERVER_IDLE)]);
    }

    /// The CPU that the API server and etcd spend on `work` and its aftermath, beyond what they spend when idle.
    pub fn cost<T>(&self, work: impl FnOnce() -> T) -> (f64, T) {
        let sample = || (Instant::now(), cpu_seconds(&self.plane.api_server) + cpu_seconds(&self.plane.etcd));
        // A collection of the server's heap costs as much as a list, and would fall on whoever's turn it was.
        assert_eq!(self.plane.send("GET", "/debug/pprof/heap?gc=1", &[], &[]).status, 200);
        self.settle();
        let mut idle_shares = [(); 5].map(|()| {
            let (start, before) = sample();
            std::thread::sleep(Duration::from_millis(300));
            (sample().1 - before) / start.elapsed().as_secs_f64()
        });
        idle_shares.sort_by(f64::total_cmp);
        let ((start, before), result) = (sample(), work());
        self.settle();
        (sample().1 - before - idle_shares[2] * start.elapsed().as_secs_f64(), result)
    }

    /// The time and bytes of the pod list from the watch cache, read and thrown away.
    pub fn bare_download(&self) -> (f64, u64) {
        let (url, token) =
            (format!("{}/api/v1/pods?resourceVersion=0", self.plane.url), format!("Bearer {ADMIN_TOKEN}"));
        let start = Instant::now();
        let headers = [("authorization", &*token), ("accept", "application/vnd.kubernetes.protobuf")];
        let response =
            self.plane.client.open("GET", &url, &headers, &[]).filter(|response| response.status() == 200).unwrap();
        let mut body = std::io::BufReader::with_capacity(1 << 20, response.into_body().into_reader());
        let bytes = std::io::copy(&mut body, &mut std::io::sink()).unwrap();
        (start.elapsed().as_secs_f64(), bytes)
    }

    /// One change at a time, as in a live cluster: an update, a deletion that starts and ends, and a creation.
    pub fn churn(&self, changes: usize, per_second: u32) {
        let start = Instant::now();
        for change in 0..changes {
            let number = self.stuck + change / 5;
            match change % 5 {
                0 | 3 => self.updated.write(&self.plane, number..number + 1, self.nodes),
                1 => self.terminating.write(&self.plane, number..number + 1, self.nodes),
                2 => self.plane.etcd_delete(&self.running.key(number)),
                _ => self.running.write(&self.plane, number..number + 1, self.nodes),
            }
            std::thread::sleep((Duration::from_secs(change as u64) / per_second).saturating_sub(start.elapsed()));
        }
    }

    /// Changes up to `count` running pods.
    pub fn update(&self, first: usize, count: usize) {
        self.updated.write(&self.plane, first..self.size.pods.min(first + count), self.nodes);
    }

    /// Adds a stuck pod that failed to be killed.
    pub fn add_stuck(&self, number: usize) {
        self.terminating.write(&self.plane, number..number + 1, self.nodes);
        self.kill_failure.write(&self.plane, number..number + 1, self.nodes);
    }

    pub fn remove_stuck(&self, number: usize) {
        self.plane.etcd_delete(&self.terminating.key(number));
        self.plane.etcd_delete(&self.kill_failure.key(number));
    }

    pub fn strand(&mut self, stuck: usize) {
        self.kill_failure.write(&self.plane, 0..stuck, self.nodes);
        self.terminating.write(&self.plane, self.stuck..stuck, self.nodes);
        self.stuck = stuck;
    }
}
