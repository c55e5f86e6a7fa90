//! The CPU and memory of a process. These need Linux.

use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::process::Process;
use nix::time::ClockId;
use nix::unistd::Pid;

/// `None` once the process has ended.
pub fn peak_mib(process: &Process) -> Option<f64> {
    mib(process, "VmHWM:")
}

pub fn resident_mib(process: &Process) -> f64 {
    mib(process, "VmRSS:").expect("the process runs")
}

fn mib(process: &Process, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.child.id())).ok()?;
    Some(status.split_once(field)?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

/// From its CPU clock, since the ticks in `/proc` are too coarse for the exporter.
pub fn cpu_seconds(process: &Process) -> f64 {
    let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(process.child.id().cast_signed())).unwrap();
    Duration::from(clock.now().unwrap()).as_secs_f64()
}

/// Waits until each process has used less than its share of a core for half a second. Returns when the first was last
/// busy.
pub fn wait_until_idle(shares: &[(&Process, f64)]) -> Instant {
    const SAMPLE: Duration = Duration::from_millis(100);
    let start = Instant::now();
    let mut last_busy = vec![start; shares.len()];
    while last_busy.iter().any(|busy| busy.elapsed() < 5 * SAMPLE) {
        assert!(start.elapsed() < Duration::from_mins(10), "still busy:\n{}", shares[0].0.log());
        let before: Vec<f64> = shares.iter().map(|(process, _)| cpu_seconds(process)).collect();
        sleep(SAMPLE);
        for (((process, share), before), busy) in shares.iter().zip(before).zip(&mut last_busy) {
            if cpu_seconds(process) - before > share * SAMPLE.as_secs_f64() {
                *busy = Instant::now();
            }
        }
    }
    last_busy[0]
}
