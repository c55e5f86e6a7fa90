//! A look at pods in the kernel, which says what it could not see.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use globset::GlobSet;
use jiff::Timestamp;

use super::cgroups::{self, PodCgroups};
use super::details::{self, Room};
use super::mounts::{self, MAX_MOUNTS};
use super::pods::Target;
use super::processes::{self, Found, MAX_PROCESSES};
use super::threads::{self, PodThreads};
use super::watchdog::Watchdog;
use crate::diagnosis::node_report::{NodeReport, Process};
use crate::flags;

/// For the mount table, and for the processes of one pod.
const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// For what one process holds and waits for.
const DETAIL_TIMEOUT: Duration = Duration::from_secs(1);
/// For the cgroup tree, and for the threads.
const SCAN_TIMEOUT: Duration = Duration::from_secs(5);
/// For the scan and all pods of one look. Prometheus waits 10 s.
const LOOK_TIMEOUT: Duration = Duration::from_secs(8);
const DEVICE_FILES: &str = "/dev/nvidia*,/dev/kfd,/dev/dri/*,/dev/accel*,/dev/hl*,/dev/neuron*,/dev/vfio/*";

#[derive(Debug, clap::Args)]
pub(super) struct KernelFlags {
    /// Where the host's cgroups are mounted
    #[arg(long, env = "STUCK_POD_CGROUP_ROOT", value_name = "DIR", default_value = "/sys/fs/cgroup")]
    cgroup_root: PathBuf,
    /// Where the host's /proc is mounted
    #[arg(long, env = "STUCK_POD_PROC_ROOT", value_name = "DIR", default_value = "/proc")]
    proc_root: PathBuf,
    /// Files that count as accelerator devices
    #[arg(long, env = "STUCK_POD_DEVICE_FILES", value_name = "GLOBS", value_parser = flags::globs, default_value = DEVICE_FILES)]
    device_files: GlobSet,
}

/// Why a report is partial.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Gaps(BTreeSet<String>);

impl Gaps {
    pub fn note(&mut self, reason: impl Into<String>) {
        self.0.insert(reason.into());
    }

    pub fn note_if(&mut self, applies: bool, reason: impl Into<String>) {
        self.0.extend(applies.then(|| reason.into()));
    }
}

/// Text that a tenant chose, cut to a bounded size.
pub(super) fn text(text: &str, max_bytes: usize) -> String {
    text[..text.floor_char_boundary(max_bytes)].into()
}

pub(super) struct Scan {
    pub at: Timestamp,
    pub began: Instant,
    boot_id: String,
    cgroups: PodCgroups,
    threads: PodThreads,
    /// Why `threads` may lack some.
    gap: Option<&'static str>,
}

impl Scan {
    /// The IDs of the pods that have a cgroup or a thread.
    pub fn pods(&self) -> HashSet<&String> {
        self.cgroups.keys().chain(self.threads.keys()).collect()
    }
}

pub(super) struct Kernel {
    flags: Arc<KernelFlags>,
    watchdog: Watchdog,
}

impl Kernel {
    pub fn new(flags: KernelFlags) -> Self {
        Self { flags: flags.into(), watchdog: Watchdog::default() }
    }

    pub fn scan(&self) -> anyhow::Result<Scan> {
        // In a PID namespace of its own, every other pod would look empty.
        ensure!(std::process::id() != 1, "the host's processes are hidden; run the agent with hostPID");
        let (flags, at, began) = (self.flags.clone(), Timestamp::now(), Instant::now());
        let read = move || {
            let file = flags.proc_root.join("sys/kernel/random/boot_id");
            let boot_id = std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
            anyhow::Ok((boot_id.trim().to_owned(), cgroups::find(&flags.cgroup_root)?))
        };
        let found = self.watchdog.run("/cgroups", SCAN_TIMEOUT, read);
        let (boot_id, cgroups) = found.context("a read of the node's cgroups does not return")??;
        let flags = self.flags.clone();
        let timeout = SCAN_TIMEOUT.min(LOOK_TIMEOUT.saturating_sub(began.elapsed()));
        let threads = self.watchdog.run("/threads", timeout, move || threads::find(&flags.proc_root));
        let (threads, gap) = threads.unwrap_or((PodThreads::new(), Some("the threads could not be read in time")));
        Ok(Scan { at, began, boot_id, cgroups, threads, gap })
    }

    /// One report for each of `targets`, each made when it is asked for.
    pub fn look(&self, scan: &Scan, node: &str, targets: &[Target]) -> impl Iterator<Item = NodeReport> {
        let end = scan.began + LOOK_TIMEOUT;
        let (flags, ids) = (self.flags.clone(), targets.iter().flat_map(Target::ids).cloned().collect::<HashSet<_>>());
        let read_mounts = move || mounts::of(&flags.proc_root, &ids).ok();
        let table = (!targets.is_empty()).then(|| self.watchdog.run("/mounts", READ_TIMEOUT, read_mounts));
        let table = table.flatten().flatten();

        targets.iter().map(move |target| {
            let timeout = READ_TIMEOUT.min(end.saturating_duration_since(Instant::now()));
            let (processes, mut gaps) = self.processes(scan, target, timeout);
            let mut mounts = Vec::from_iter(target.ids().filter_map(|id| table.as_ref()?.get(id)).flatten().cloned());
            gaps.note_if(table.is_none(), "the mount table could not be read");
            gaps.note_if(mounts.len() > MAX_MOUNTS, format!("more than {MAX_MOUNTS} mounts"));
            mounts.truncate(MAX_MOUNTS);
            NodeReport {
                uid: target.uid.clone(),
                node: node.into(),
                boot_id: scan.boot_id.clone(),
                observed_at: scan.at,
                partial: !gaps.0.is_empty(),
                partial_reasons: gaps.0,
                processes,
                mounts,
            }
        })
    }

    fn processes(&self, scan: &Scan, target: &Target, timeout: Duration) -> (Vec<Process>, Gaps) {
        let cgroups = || target.ids().filter_map(|id| scan.cgroups.get(id)).flatten();
        let mut gaps = Gaps::default();
        let end = Instant::now() + timeout;
        let listed = Arc::new(cgroups::tasks(cgroups(), &mut gaps));
        let of_threads = target.ids().filter_map(|id| scan.threads.get(id)).flatten();
        let unlisted = BTreeSet::from_iter(of_threads.filter(|thread| !listed.contains(thread)).copied());
        let all = Vec::from_iter(listed.iter().chain(&unlisted).copied().take(MAX_PROCESSES));
        gaps.0.extend(scan.gap.map(Into::into));

        let (flags, tasks) = (self.flags.clone(), listed.clone());
        let read = move || processes::states(&flags.proc_root, &tasks, &unlisted);
        let read =
            if all.is_empty() { Some(Default::default()) } else { self.watchdog.run(&target.uid, timeout, read) };
        let Some((found, more)) = read else {
            gaps.note("the processes could not be read in time");
            return (all.into_iter().map(|pid| Process { pid, ..Process::default() }).collect(), gaps);
        };
        gaps.0.extend(more.0);
        // A process that forks and exits, over and over, is gone by the time it is read.
        let is_empty = || listed.is_empty() && !cgroups().any(|cgroup| cgroups::is_populated(cgroup));
        gaps.note_if(found.is_empty() && !is_empty(), "the cgroup has processes that could not be found");
        (self.with_details(found, end, &mut gaps), gaps)
    }

    /// Each process is read on its own, since one that is wedged in `exec` blocks these reads.
    fn with_details(&self, found: Vec<Found>, end: Instant, gaps: &mut Gaps) -> Vec<Process> {
        let mut room = Room::default();
        let complete = |Found { mut process, witness }| {
            let Some(witness) = witness else { return process };
            let (flags, timeout) =
                (self.flags.clone(), DETAIL_TIMEOUT.min(end.saturating_duration_since(Instant::now())));
            let read = move || details::of(&witness, &flags.device_files, room);
            match self.watchdog.run(&format!("/process/{}", process.pid), timeout, read) {
                Some(read) => {
                    (process.wait_channel, process.devices, room) = (read.wait_channel, read.devices, read.room)
                }
                None => gaps.note("the open files of a process could not be read in time"),
            }
            process
        };
        let processes = found.into_iter().map(complete).collect();
        gaps.0.extend(room.gap());
        processes
    }
}
