//! Reads processes from `/proc`, using only files that take none of their locks.
//!
//! That rules out `cmdline`, `environ` and `maps`, and also `stat`, which waits for a process that is wedged in `exec`.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use globset::GlobSet;

use super::cgroups::MAX_THREADS;
use super::kernel::{Gaps, text};
use crate::diagnosis::node_report::{Process, ProcessState};

pub(super) const MAX_PROCESSES: usize = 1_000;
const MAX_DESCRIPTORS: usize = 100_000;
const MAX_DEVICES: usize = 4_000;
const MAX_NAME_BYTES: usize = 64;

struct Task {
    directory: PathBuf,
    name: String,
    state: ProcessState,
    process: Option<u32>,
}

impl Task {
    fn read(directory: PathBuf) -> io::Result<Self> {
        let status = std::fs::read(directory.join("status"))?;
        let status = String::from_utf8_lossy(&status);
        let field = |name: &str| status.split('\n').find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let name = field("Name").unwrap_or_default();
        let state = match field("State").and_then(|state| state.trim().chars().next()).ok_or(ErrorKind::InvalidData)? {
            'D' => ProcessState::Uninterruptible,
            'Z' | 'X' => ProcessState::Zombie,
            _ => ProcessState::Other,
        };
        Ok(Self {
            directory,
            name: text(name.strip_prefix('\t').unwrap_or(name), MAX_NAME_BYTES),
            state,
            process: field("Tgid").and_then(|id| id.trim().parse().ok()),
        })
    }

    /// A process is in the state of its thread of the highest rank.
    fn rank(&self) -> u8 {
        match self.state {
            ProcessState::Zombie => 0,
            ProcessState::Other => 1,
            ProcessState::Uninterruptible => 2,
        }
    }

    /// The kernel writes 0 for a task that runs, and to a reader that may not know.
    fn wait_channel(&self) -> Option<String> {
        let channel = std::fs::read_to_string(self.directory.join("wchan")).ok()?;
        Some(text(channel.trim(), MAX_NAME_BYTES)).filter(|channel| !matches!(&**channel, "" | "0"))
    }
}

fn has_exited(error: &io::Error) -> bool {
    const NO_SUCH_PROCESS: i32 = 3;
    error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(NO_SUCH_PROCESS)
}

/// One look at one pod, within the limits.
struct Inspection<'a> {
    proc_root: &'a Path,
    device_files: &'a GlobSet,
    threads: HashSet<u32>,
    descriptors: usize,
    devices: usize,
    gaps: Gaps,
}

/// The processes to which `tasks` belong.
pub(super) fn inspect(proc_root: &Path, device_files: &GlobSet, tasks: &BTreeSet<u32>) -> (Vec<Process>, Gaps) {
    let (threads, gaps) = Default::default();
    let mut inspection = Inspection { proc_root, device_files, threads, descriptors: 0, devices: 0, gaps };
    let mut processes = Vec::new();
    for &task in tasks {
        if !inspection.threads.insert(task) {
            continue;
        }
        if processes.len() == MAX_PROCESSES {
            inspection.gaps.note(format!("more than {MAX_PROCESSES} processes"));
            break;
        }
        match inspection.process_of(task) {
            Ok(process) => processes.push(process),
            // The kernel lists a task of another PID namespace as 0.
            Err(error) if has_exited(&error) && task != 0 => {}
            Err(_) => {
                inspection.gaps.note("a process could not be read");
                processes.push(Process { pid: task, ..Process::default() });
            }
        }
    }
    (processes, inspection.gaps)
}

impl Inspection<'_> {
    fn process_of(&mut self, id: u32) -> io::Result<Process> {
        let mut witness = Task::read(self.proc_root.join(id.to_string()))?;
        let (pid, mut name) = (witness.process.unwrap_or(id), witness.name.clone());
        let threads = std::fs::read_dir(self.proc_root.join(format!("{pid}/task"))).into_iter().flatten().flatten();
        for entry in threads {
            let Some(thread) = entry.file_name().to_str().and_then(|id| id.parse().ok()) else { continue };
            if self.threads.len() > MAX_THREADS {
                self.gaps.note(format!("more than {MAX_THREADS} threads"));
                break;
            }
            self.threads.insert(thread);
            let Some(Ok(task)) = (thread != id).then(|| Task::read(entry.path())) else { continue };
            if thread == pid {
                name.clone_from(&task.name);
            }
            if task.rank() > witness.rank() {
                witness = task;
            }
        }
        // A leader that has exited has no open files, so the same thread gives those.
        let devices = self.devices(&witness).ok();
        Ok(Process { pid, name, state: witness.state, wait_channel: witness.wait_channel(), devices })
    }

    /// Reads each link and never follows it, since its target may lie on a wedged mount.
    fn devices(&mut self, task: &Task) -> io::Result<BTreeSet<String>> {
        let mut devices = BTreeSet::new();
        for descriptor in std::fs::read_dir(task.directory.join("fd"))? {
            self.descriptors += 1;
            if self.descriptors > MAX_DESCRIPTORS || self.devices >= MAX_DEVICES {
                self.gaps.note(format!("more than {MAX_DESCRIPTORS} open files or {MAX_DEVICES} open devices"));
                break;
            }
            let target = match std::fs::read_link(descriptor?.path()) {
                Err(error) if has_exited(&error) => continue,
                target => target?,
            };
            let target = target.to_string_lossy();
            let path = target.trim_end_matches(" (deleted)");
            if self.device_files.is_match(path) && devices.insert(text(path, MAX_NAME_BYTES)) {
                self.devices += 1;
            }
        }
        Ok(devices)
    }
}
