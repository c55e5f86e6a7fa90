//! Reads the states of processes from `/proc`, using only files that take none of their locks.
//!
//! That rules out `cmdline`, `environ` and `maps`, and also `stat`, which waits for a process that is wedged in `exec`.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::cgroups::MAX_THREADS;
use super::kernel::{Gaps, text};
use crate::diagnosis::node_report::{Process, ProcessState};

pub(super) const MAX_PROCESSES: usize = 1_000;
pub(super) const MAX_NAME_BYTES: usize = 64;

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
}

pub(super) fn has_exited(error: &io::Error) -> bool {
    const NO_SUCH_PROCESS: i32 = 3;
    error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(NO_SUCH_PROCESS)
}

/// A process, and the directory of the thread that gave its state.
pub(super) struct Found {
    pub process: Process,
    pub witness: Option<PathBuf>,
}

/// The processes to which these tasks belong. One that no cgroup lists counts only while it has a thread left.
pub(super) fn states(proc_root: &Path, listed: &BTreeSet<u32>, unlisted: &BTreeSet<u32>) -> (Vec<Found>, Gaps) {
    let (mut found, mut threads, mut gaps) = (Vec::new(), HashSet::new(), Gaps::default());
    for &task in listed.iter().chain(unlisted) {
        if !threads.insert(task) {
            continue;
        }
        if found.len() == MAX_PROCESSES {
            gaps.note(format!("more than {MAX_PROCESSES} processes"));
            break;
        }
        match process_of(proc_root, task, &mut threads) {
            // A zombie whose threads have all exited holds nothing, and is usually not in its cgroup's lists.
            Ok(one) if one.process.state == ProcessState::Zombie && !listed.contains(&task) => {}
            Ok(one) => found.push(one),
            // The kernel lists a task of another PID namespace as 0.
            Err(error) if has_exited(&error) && task != 0 => {}
            Err(_) => {
                gaps.note("a process could not be read");
                found.push(Found { process: Process { pid: task, ..Process::default() }, witness: None });
            }
        }
    }
    gaps.note_if(threads.len() > MAX_THREADS, format!("more than {MAX_THREADS} threads"));
    (found, gaps)
}

/// Adds its threads to those that have been `seen`.
fn process_of(proc_root: &Path, id: u32, seen: &mut HashSet<u32>) -> io::Result<Found> {
    let mut witness = Task::read(proc_root.join(id.to_string()))?;
    let (pid, mut name) = (witness.process.unwrap_or(id), witness.name.clone());
    for entry in std::fs::read_dir(proc_root.join(format!("{pid}/task"))).into_iter().flatten().flatten() {
        let Some(thread) = entry.file_name().to_str().and_then(|id| id.parse().ok()) else { continue };
        if seen.len() > MAX_THREADS {
            break;
        }
        seen.insert(thread);
        let Some(Ok(task)) = (thread != id).then(|| Task::read(entry.path())) else { continue };
        if thread == pid {
            name.clone_from(&task.name);
        }
        if task.rank() > witness.rank() {
            witness = task;
        }
    }
    // A leader that has exited has no open files, so the same thread gives those.
    let process = Process { pid, name, state: witness.state, ..Process::default() };
    Ok(Found { process, witness: Some(witness.directory) })
}
