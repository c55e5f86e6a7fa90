//! `make soak`: churn and random faults for a long time. Memory must stay flat, and the view must never lie.

use std::ops::Range;
use std::time::{Duration, Instant};

use harness::daemon::Daemon;
use harness::http::Request;
use harness::proxy::{Fault, Proxy};
use harness::wait;

use crate::usage::{peak_mib, resident_mib};
use crate::workload::{Size, Workload, pod_name};

const SIZE: Size = Size { pods: 5_000, large: false };
/// Each second this many new pods get stuck, and as many old ones go.
const TURNOVER: usize = 4;
const STUCK: usize = 500;
/// Each has a name and a UID that never come back, so that anything kept about it would pile up.
const FIRST_NUMBER: usize = 1_000_000;
const PROMISED_LAG: Duration = Duration::from_secs(90);
/// The most that resident memory may grow from the middle third to the last. Bounded stores fill in the first.
const FLAT: f64 = 1.05;

struct Soak {
    workload: Workload,
    proxy: Proxy,
    exporter: Daemon,
    random: fastrand::Rng,
    /// When each stuck pod was added.
    added: Vec<Instant>,
    /// The time, `synced` and resident memory at each scrape.
    scrapes: Vec<(Instant, bool, f64)>,
    worst_lag: Duration,
}

pub fn run(minutes: u32) {
    let workload = Workload::load(SIZE, 0);
    let proxy = Proxy::start(&workload.plane);
    let exporter = Daemon::start(env!("CARGO_BIN_EXE_stuck-pod-exporter"), &proxy.kubeconfig, &["--threshold=0"]);
    let (exporter, random, (added, scrapes, worst_lag)) =
        (exporter.ready(), fastrand::Rng::with_seed(1), <_>::default());
    let mut soak = Soak { workload, proxy, exporter, random, added, scrapes, worst_lag };

    let (start, length, mut faults) = (Instant::now(), Duration::from_mins(1) * minutes, 0);
    while start.elapsed() < length {
        soak.suffer(faults);
        faults += 1;
        soak.churn(20..60);
    }
    let stuck_on_server = soak.stuck_on_server();
    let view = || (soak.exporter.synced(), soak.exporter.pods());
    wait::until(view, |(synced, pods)| *synced && *pods == stuck_on_server);

    let thirds = [0, 1, 2].map(|third| soak.median_mib(start + length * third / 3..start + length * (third + 1) / 3));
    let synced = soak.scrapes.iter().filter(|(_, synced, _)| *synced).count();
    println!("{faults} faults and {} stuck pods in {} s", soak.added.len(), start.elapsed().as_secs());
    println!("Synced at {synced} of {} scrapes, and then at most {:.0?} behind", soak.scrapes.len(), soak.worst_lag);
    println!("Median RSS in each third: {thirds:.2?} MiB; peak {:.2}", peak_mib(&soak.exporter.process).unwrap());
    println!("The final view equals the server's: {} stuck pods", stuck_on_server.len());
    assert!(thirds[2] <= thirds[1] * FLAT, "memory grows");
}

impl Soak {
    /// The faults take turns, so that each is met. Their lengths are random.
    fn suffer(&mut self, turn: usize) {
        let watches: fn(&Request) -> bool = Request::is_watch;
        let all = |_: &Request| true;
        let nodes = |request: &Request| request.url.contains("/nodes");
        let faults = [
            (watches, Fault::Truncate(0)),
            (all, Fault::Status(429, "retry-after: 3")),
            (watches, Fault::Trickle(100)),
            (all, Fault::Delay(25_000)),
            (nodes, Fault::Status(500, "x: y")),
            (watches, Fault::Stall(0)),
            (watches, Fault::Status(410, "x: y")),
            (all, Fault::Status(400, "x: y")),
            (all, Fault::Truncate(5000)),
        ];
        let turn = turn % (faults.len() + 2);
        eprintln!("fault {turn}, at {:.2} MiB", resident_mib(&self.exporter.process));
        if let Some((applies, fault)) = faults.get(turn).cloned() {
            self.proxy.set(move |request| if applies(request) { fault.clone() } else { Fault::None });
            self.churn(30..120);
            self.proxy.heal();
        } else if turn == faults.len() {
            self.proxy.black_hole();
        } else {
            self.workload.plane.api_server.kill();
            self.churn(10..30);
            self.workload.plane.compact();
            self.workload.plane.restart_api_server();
        }
    }

    /// 20 changes to pods a second, and a scrape every 5 s.
    fn churn(&mut self, seconds: Range<u32>) {
        for second in 0..self.random.u32(seconds) {
            let start = Instant::now();
            for _ in 0..TURNOVER {
                self.workload.add_stuck(FIRST_NUMBER + self.added.len());
                if let Some(oldest) = self.added.len().checked_sub(STUCK) {
                    self.workload.remove_stuck(FIRST_NUMBER + oldest);
                }
                self.added.push(Instant::now());
            }
            self.workload.update(self.random.usize(..SIZE.pods), 20 - 2 * TURNOVER);
            if second % 5 == 0 {
                self.scrape();
            }
            std::thread::sleep(Duration::from_secs(1).saturating_sub(start.elapsed()));
        }
    }

    fn scrape(&mut self) {
        let (now, metrics) = (Instant::now(), self.exporter.metrics());
        let synced = metrics.value("stuck_pod_exporter_synced") == Some(1.0);
        let newest = metrics.label_values("stuck_pod_info", "pod").pop().unwrap_or_default();
        let unseen = (0..self.added.len()).rev().take_while(|index| pod_name(FIRST_NUMBER + index) > newest).last();
        if let Some(oldest_unseen) = unseen.filter(|_| synced) {
            self.worst_lag = self.worst_lag.max(now - self.added[oldest_unseen]);
            assert!(self.worst_lag <= PROMISED_LAG, "synced while {:?} behind", self.worst_lag);
        }
        ["/", "/api/v1/stuck-pods"].into_iter().for_each(|path| assert_eq!(self.exporter.get(path).status, 200));
        self.scrapes.push((now, synced, resident_mib(&self.exporter.process)));
    }

    /// Sorted.
    fn stuck_on_server(&self) -> Vec<String> {
        let pods = self.workload.plane.get("/api/v1/pods");
        let all = pods["items"].as_array().unwrap().iter().map(|pod| &pod["metadata"]);
        let terminating = all.filter(|metadata| metadata["deletionTimestamp"].is_string());
        terminating.map(|metadata| metadata["name"].as_str().unwrap().into()).collect()
    }

    fn median_mib(&self, during: Range<Instant>) -> f64 {
        let mut samples: Vec<f64> = self.scrapes.iter().filter(|(at, ..)| during.contains(at)).map(|s| s.2).collect();
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    }
}
