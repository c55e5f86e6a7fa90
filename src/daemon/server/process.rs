//! The standard `process_*` series. They come from `/proc`, so only Linux has them.

use super::metrics::Families;

#[cfg(target_os = "linux")]
pub(super) fn encode(out: &mut Families) -> std::fmt::Result {
    use procfs::process::{LimitValue, Process};

    let Ok((stat, process)) = Process::myself().and_then(|process| Ok((process.stat()?, process))) else {
        return Ok(());
    };
    let seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
    let started = procfs::boot_time_secs().ok().map(|boot| boot as f64 + seconds(stat.starttime));
    let max_fds = process.limits().ok().and_then(|limits| match limits.max_open_files.soft_limit {
        LimitValue::Value(limit) => Some(limit),
        LimitValue::Unlimited => None,
    });
    out.counter("process_cpu_seconds", "User and system CPU time spent.", seconds(stat.utime + stat.stime))?;
    out.gauge("process_resident_memory_bytes", "Resident memory.", Some(stat.rss * procfs::page_size()))?;
    out.gauge("process_virtual_memory_bytes", "Virtual memory.", Some(stat.vsize))?;
    out.gauge("process_start_time_seconds", "When the process started.", started)?;
    out.gauge("process_open_fds", "Open file descriptors.", process.fd_count().ok())?;
    out.gauge("process_max_fds", "The limit on open file descriptors.", max_fds)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn encode(_: &mut Families) -> std::fmt::Result {
    Ok(())
}
