//! `make bench`: the exporter and kube-state-metrics side by side on a real API server. See docs/performance.md.

mod chart;
mod results;
mod subject;
mod workload;

use std::time::{Duration, Instant};

use harness::objects::Pod;
use harness::wait;

use results::Results;
use subject::{Program, Subject, cpu_seconds, peak_mib};
use workload::{Size, Workload};

const SIZES: [Size; 3] =
    [Size { pods: 5_000, large: true }, Size { pods: 50_000, large: true }, Size { pods: 150_000, large: false }];
const STUCK: usize = 100;
const OUTAGE: usize = 10_000;

struct Bench {
    programs: Vec<Program>,
    rounds: usize,
    results: Results,
}

fn main() {
    let setting = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let peer = setting("KUBE_STATE_METRICS");
    if peer.is_none() {
        eprintln!("KUBE_STATE_METRICS is not set to a binary, so the exporter is measured alone");
    }
    let rounds = setting("ROUNDS").map_or(5, |rounds| rounds.parse().expect("ROUNDS is a number"));
    let mut bench = Bench { programs: Program::all(peer.as_deref()), rounds, results: Results::default() };
    let chosen = |size: &Size| {
        setting("PODS").is_none_or(|list| list.split(',').any(|pods| pods.trim().parse() == Ok(size.pods)))
    };

    let directory = harness::process::repository("target/bench");
    std::fs::create_dir_all(&directory).unwrap();
    for size in SIZES.into_iter().filter(chosen) {
        let mut workload = Workload::load(size, STUCK);
        bench.start_up(&workload);
        bench.relist(&mut workload);
        if size.pods == 50_000 {
            bench.plugin(&workload);
            bench.outage(&mut workload);
        }
        std::fs::write(directory.join("results.md"), bench.results.tables()).unwrap();
    }
    std::fs::write(directory.join("memory.svg"), chart::memory(&bench.results, &SIZES.map(|size| size.pods))).unwrap();
    println!("{}\nWritten to {}", bench.results.tables(), directory.display());
}

impl Bench {
    /// Programs take turns within each round, so that drift hits all alike.
    fn start_up(&mut self, workload: &Workload) {
        let (pods, server) =
            (workload.size.pods, || cpu_seconds(&workload.plane.api_server) + cpu_seconds(&workload.plane.etcd));
        for round in 1..=self.rounds {
            eprintln!("{pods} pods: round {round}");
            workload.settle();
            let (seconds, bytes) = workload.bare_download();
            self.results.add(pods, "Time to ready (s)", "bare download", seconds);
            self.results.add(pods, "Pod list (MB)", "bare download", bytes as f64 / 1e6);
            for program in &self.programs {
                let mut add =
                    |measure: &'static str, value: f64| self.results.add(pods, measure, program.name(), value);
                workload.settle();
                let before = server();
                let (subject, start_up) = Subject::start(program, workload);
                add("Control plane CPU for start-up (s)", server() - before);
                add("Time to ready (s)", start_up.seconds);
                add("Own CPU for start-up (s)", start_up.cpu_seconds);
                let (seconds, bytes) = subject.scrape();
                add("Scrape (ms)", seconds * 1e3);
                add("Scrape, gzip (kB)", bytes as f64 / 1e3);
                add("Peak RSS after start-up (MiB)", peak_mib(&subject.process).unwrap());
                if pods == 50_000 {
                    subject.settle();
                    let before = (cpu_seconds(&subject.process), server());
                    workload.churn();
                    add("Own CPU for churn (s)", cpu_seconds(&subject.process) - before.0);
                    add("Control plane CPU during churn (s)", server() - before.1);
                }
            }
        }
    }

    /// A restart of the API server makes everyone list again. That is slow, so each program sits through one. The
    /// exporter's rounds run side by side; a peer needs gigabytes and has one round.
    fn relist(&mut self, workload: &mut Workload) {
        for program in &self.programs {
            eprintln!("{} pods: relist of {}", workload.size.pods, program.name());
            let copies = if matches!(program, Program::Exporter) { self.rounds } else { 1 };
            let subjects: Vec<Subject> = (0..copies).map(|_| Subject::start(program, workload).0).collect();
            let extra = workload.plane.plant(Pod::new("added-while-down"), 600);
            workload.plane.etcd_delete(&extra.etcd_key());
            workload.settle();
            subjects.iter().for_each(|subject| wait::equal(|| subject.stuck_pods(), STUCK));
            workload.plane.api_server.kill();
            workload.plane.etcd_put(&[(extra.etcd_key(), extra.0.to_string().into())]);
            workload.plane.compact();
            workload.plane.restart_api_server();
            for subject in &subjects {
                let settled = || {
                    subject.settle();
                    subject.stuck_pods()
                };
                wait::equal_within(600, settled, STUCK + 1);
                self.results.add(
                    workload.size.pods,
                    results::PEAK,
                    program.name(),
                    peak_mib(&subject.process).unwrap(),
                );
            }
            workload.plane.etcd_delete(&extra.etcd_key());
            workload.settle();
        }
    }

    fn plugin(&mut self, workload: &Workload) {
        for _ in 0..self.rounds {
            workload.settle();
            let (seconds, mib) = subject::list_with_plugin(workload);
            self.results.add(workload.size.pods, "`kubectl stuck list -A` (s)", "exporter", seconds);
            self.results.add(workload.size.pods, "`kubectl stuck list -A`, peak RSS (MiB)", "exporter", mib);
        }
    }

    /// The exporter watches the outage happen, and then serves every route.
    fn outage(&mut self, workload: &mut Workload) {
        eprintln!("{} pods: outage", workload.size.pods);
        let subjects: Vec<Subject> = (0..self.rounds).map(|_| Subject::start(&Program::Exporter, workload).0).collect();
        workload.strand(OUTAGE);
        for subject in subjects {
            wait::equal_within(300, || subject.stuck_pods(), OUTAGE);
            let start = Instant::now();
            while start.elapsed() < Duration::from_secs(2) {
                ["/", "/api/v1/stuck-pods", "/metrics"]
                    .iter()
                    .for_each(|path| assert_eq!(subject.get(path).status, 200));
            }
            self.results.add(workload.size.pods, "Scrape with 10,000 stuck (ms)", "exporter", subject.scrape().0 * 1e3);
            self.results.add(
                workload.size.pods,
                "Peak RSS with 10,000 stuck (MiB)",
                "exporter",
                peak_mib(&subject.process).unwrap(),
            );
        }
    }
}
