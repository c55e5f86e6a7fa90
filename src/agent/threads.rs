//! Asks each thread for its cgroup, which finds those that no cgroup lists.
//!
//! From Linux 6.19 on, a thread leaves those lists when it begins to exit, and its cgroup can then be removed. That is
//! before it closes its files, which is where a driver wedges.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;

use super::cgroups;
use super::processes::has_exited;

/// By the pod's ID, one thread of each of its processes.
pub(super) type PodThreads = HashMap<String, BTreeSet<u32>>;

/// Also says why some may be missing.
pub(super) fn find(proc_root: &Path) -> (PodThreads, Option<&'static str>) {
    let mut pods = PodThreads::new();
    let mut is_whole = true;
    let mut note = |error: io::Error| is_whole &= has_exited(&error);
    for process in numbered(proc_root).map_err(|_| note(io::ErrorKind::Other.into())).into_iter().flatten() {
        let tasks = proc_root.join(format!("{process}/task"));
        let paths = |thread: u32| {
            let lines = std::fs::read(tasks.join(format!("{thread}/cgroup")))?;
            let paths = String::from_utf8_lossy(&lines).into_owned();
            io::Result::Ok(Vec::from_iter(
                paths.lines().filter_map(|line| Some(line.splitn(3, ':').nth(2)?.to_owned())),
            ))
        };
        // The threads of a process are all in one pod or in none, so the first that names a cgroup speaks for all.
        // Under cgroup v1 one that has exited names only the root.
        let mut names_one = |thread: u32, paths: Vec<String>| {
            if let Some(pod) = paths.iter().find_map(|path| cgroups::pod_of_path(path)) {
                pods.entry(pod).or_default().insert(thread);
            }
            paths.iter().any(|path| path != "/")
        };
        if !names_one(process, paths(process).map_err(&mut note).unwrap_or_default()) {
            let mut others = numbered(&tasks).map_err(&mut note).into_iter().flatten().filter(|id| *id != process);
            others.any(|thread| names_one(thread, paths(thread).map_err(&mut note).unwrap_or_default()));
        }
    }
    let gap = (!is_whole).then_some("a thread's cgroup could not be read");
    (pods, gap.or(hides_exiting_threads(proc_root).then_some("under cgroup v1 this kernel hides a thread that is exiting")))
}

fn numbered(directory: &Path) -> io::Result<impl Iterator<Item = u32> + use<>> {
    Ok(std::fs::read_dir(directory)?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
}

/// Only cgroup v2 names the cgroup of such a thread.
fn hides_exiting_threads(proc_root: &Path) -> bool {
    let read = |file: &str| std::fs::read_to_string(proc_root.join(file)).unwrap_or_default();
    let release =
        Vec::from_iter(read("sys/kernel/osrelease").split(['.', '-']).map_while(|part| part.parse::<u32>().ok()));
    // With v1 controllers a runtime may leave the v2 hierarchy empty.
    release >= vec![6, 19] && read("1/cgroup").lines().any(|line| line.contains(":memory:"))
}
