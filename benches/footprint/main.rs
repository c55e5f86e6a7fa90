//! `make bench`: the exporter and kube-state-metrics side by side on a real API server. See docs/performance.md.

mod chart;
mod quarantine;
mod results;
mod soak;
mod subject;
mod usage;
mod workload;

use std::time::Duration;

use harness::objects::Pod;
use harness::wait;

use results::{BASELINE, Results};
use subject::{Program, Subject, run_plugin};
use usage::{cpu_seconds, peak_mib};
use workload::{Size, Workload};

const SIZES: [Size; 3] =
    [Size { pods: 5_000, large: true }, Size { pods: 50_000, large: true }, Size { pods: 150_000, large: false }];
/// The size that also gets churn and an outage.
const BUSY: usize = 50_000;
const STUCK: usize = 100;
const OUTAGE: usize = 10_000;

struct Bench {
    programs: Vec<Program>,
    rounds: usize,
    results: Results,
}

fn main() {
    let setting = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    if let Some(minutes) = setting("SOAK_MINUTES") {
        return soak::run(minutes.parse().expect("SOAK_MINUTES is a number"));
    }
    if setting("QUARANTINE").is_some() {
        return quarantine::run(SIZES[2]);
    }
    let peer = setting("KUBE_STATE_METRICS");
    if peer.is_none() {
        eprintln!("KUBE_STATE_METRICS is not set to a binary, so the exporter is measured alone");
    }
    let rounds = setting("ROUNDS").map_or(3, |rounds| rounds.parse().expect("ROUNDS is a number"));
    let mut bench = Bench { programs: Program::all(peer.as_deref()), rounds, results: Results::default() };
    let chosen = |size: &Size| {
        setting("PODS").is_none_or(|list| list.split(',').any(|pods| pods.trim().parse() == Ok(size.pods)))
    };

    let directory = harness::process::repository("target/bench");
    std::fs::create_dir_all(&directory).unwrap();
    let save = |bench: &Bench| std::fs::write(directory.join("results.md"), bench.results.tables()).unwrap();
    for size in SIZES.into_iter().filter(chosen) {
        let mut workload = Workload::load(size, STUCK);
        bench.start_up(&workload);
        save(&bench);
        bench.relist(&mut workload);
        save(&bench);
        if size.pods == BUSY {
            bench.plugin(&workload);
            let start = |program: &Program| (program.name(), Subject::start(program, &workload).0);
            let subjects: Vec<_> = bench.programs.iter().map(start).collect();
            bench.slow_churn(&workload, &subjects);
            bench.outage(&mut workload, subjects);
            save(&bench);
        }
    }
    std::fs::write(directory.join("memory.svg"), chart::memory(&bench.results, &SIZES)).unwrap();
    println!("{}\nWritten to {}", bench.results.tables(), directory.display());
}

impl Bench {
    /// Programs take turns within each round, so that drift hits all alike.
    fn start_up(&mut self, workload: &Workload) {
        let pods = workload.size.pods;
        let fast_churn = || workload.churn(3000, 500);
        for round in 1..=self.rounds {
            eprintln!("{pods} pods: round {round}");
            let mut add = |measure: &'static str, value: f64| self.results.add(pods, measure, BASELINE, value);
            let (cost, (seconds, bytes)) = workload.cost(|| workload.bare_download());
            add("Pod list (MB)", bytes as f64 / 1e6);
            add("Time to ready (s)", seconds);
            add("Control plane CPU, start-up (s)", cost);
            if pods == BUSY {
                add("Control plane CPU, fast churn (s)", workload.cost(fast_churn).0);
            }
            for program in &self.programs {
                let mut add =
                    |measure: &'static str, value: f64| self.results.add(pods, measure, program.name(), value);
                let streamed_lists = || workload.server_total("apiserver_watch_list_duration_seconds_count");
                let streamed_before = streamed_lists();
                let (cost, (subject, start_up)) = workload.cost(|| Subject::start(program, workload));
                let at_its_best = matches!(program, Program::Exporter) || streamed_lists() > streamed_before;
                assert!(at_its_best, "the peer did not use a streaming list");
                add("Control plane CPU, start-up (s)", cost);
                add("Time to ready (s)", start_up.seconds);
                add("Own CPU, start-up (s)", start_up.cpu_seconds);
                let (seconds, bytes) = subject.scrape();
                add("Scrape (ms)", seconds * 1e3);
                add("Scrape, gzip (kB)", bytes as f64 / 1e3);
                add("Peak RSS after start-up (MiB)", peak_mib(&subject.process).unwrap());
                if pods == BUSY {
                    subject.settle(workload);
                    let before = cpu_seconds(&subject.process);
                    add("Control plane CPU, fast churn (s)", workload.cost(fast_churn).0);
                    add("Own CPU, fast churn (s)", cpu_seconds(&subject.process) - before);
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
                    subject.settle(workload);
                    subject.stuck_pods()
                };
                wait::equal_within(600, settled, STUCK + 1);
            }
            // Each resource has its own back-off, and may list later than the pods.
            std::thread::sleep(Duration::from_secs(10));
            for subject in &subjects {
                subject.settle(workload);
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
            let mut add = |measure, program, value| self.results.add(workload.size.pods, measure, program, value);
            add("`kubectl stuck list -A` (s)", BASELINE, workload.cost(|| workload.bare_download()).1.0);
            let (_, (seconds, mib, listed)) = workload.cost(|| run_plugin(workload, &["list", "-A", "-o", "name"]));
            assert_eq!(listed.matches("pod/").count(), workload.stuck, "{listed}");
            add("`kubectl stuck list -A` (s)", "exporter", seconds);
            add("`kubectl stuck list -A`, peak RSS (MiB)", "exporter", mib);

            let pod_bytes = || workload.server_total("apiserver_response_sizes_sum");
            let before = pod_bytes();
            let (_, (seconds, ..)) = workload.cost(|| run_plugin(workload, &["explain", &workload::pod_name(0)]));
            add("`kubectl stuck explain` (s)", "exporter", seconds);
            add("`kubectl stuck explain`, pods read (MB)", "exporter", (pod_bytes() - before) / 1e6);
        }
    }

    /// Too slow for batches to help, and long enough for watches to be renewed. All programs follow the same changes.
    fn slow_churn(&mut self, workload: &Workload, subjects: &[(&'static str, Subject)]) {
        eprintln!("{BUSY} pods: slow churn");
        for _ in 0..self.rounds {
            let before: Vec<f64> = subjects.iter().map(|(_, subject)| cpu_seconds(&subject.process)).collect();
            workload.churn(600, 20);
            for ((name, subject), before) in subjects.iter().zip(before) {
                self.results.add(BUSY, "Own CPU, slow churn (s)", name, cpu_seconds(&subject.process) - before);
            }
        }
    }

    /// The programs watch the outage happen, which also shows that they kept up. The exporter then serves every route.
    fn outage(&mut self, workload: &mut Workload, mut subjects: Vec<(&'static str, Subject)>) {
        eprintln!("{BUSY} pods: outage");
        let exporter = Program::Exporter;
        subjects.extend((1..self.rounds).map(|_| (exporter.name(), Subject::start(&exporter, workload).0)));
        workload.strand(OUTAGE);
        for (name, subject) in &subjects {
            wait::equal_within(300, || subject.stuck_pods(), OUTAGE);
            if *name == exporter.name() {
                std::thread::scope(|clients| {
                    for path in ["/", "/api/v1/stuck-pods", "/metrics"] {
                        clients.spawn(move || (0..5).for_each(|_| assert_eq!(subject.get(path).status, 200)));
                    }
                });
                wait::equal(|| subject.get("/metrics").text().matches("cause=\"container_kill_failed").count(), OUTAGE);
            }
        }
        // The machine's speed drifts within seconds, so the programs take turns.
        for turn in 0..15 {
            workload.remove_stuck(turn);
            workload.add_stuck(OUTAGE + turn);
            subjects.iter().for_each(|(_, subject)| _ = subject.settle(workload));
            for measure in
                ["Scrape with 10,000 stuck, after one has gone and one has come (ms)", "The same with no change (ms)"]
            {
                for (name, subject) in &subjects {
                    self.results.add(BUSY, measure, name, subject.scrape_once().0.as_secs_f64() * 1e3);
                }
            }
        }
        for (name, subject) in &subjects {
            self.results.add(BUSY, "Peak RSS with 10,000 stuck (MiB)", name, peak_mib(&subject.process).unwrap());
        }

        subjects.retain(|(name, _)| *name == exporter.name());
        workload.plane.api_server.kill();
        workload.remove_stuck(OUTAGE);
        workload.plane.compact();
        workload.plane.restart_api_server();
        for (name, subject) in &subjects {
            wait::equal_within(600, || subject.stuck_pods(), OUTAGE - 1);
            subject.settle(workload);
            self.results.add(BUSY, "The same with a relist (MiB)", name, peak_mib(&subject.process).unwrap());
        }
    }
}
