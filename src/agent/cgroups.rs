//! Finds the cgroups of pods by their names, under cgroup v1 or v2 and either driver, and the tasks in them.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use walkdir::WalkDir;

use super::kernel::Gaps;

/// A v1 controller, the kubelet's `--cgroup-root` of up to two levels, `kubepods`, a QoS class and the pod.
const MAX_DEPTH: usize = 6;
const MAX_CGROUPS: usize = 2_000;
pub(super) const MAX_THREADS: usize = 10_000;

/// `cgroup.procs` leaves out a process whose leader has exited once its last thread begins to exit, which is where a
/// driver's `close` wedges. The other two, of v2 and v1, list that thread before Linux 6.19.
const TASK_FILES: [&str; 3] = ["cgroup.procs", "cgroup.threads", "tasks"];

/// By the pod's ID. Cgroup v1 has a directory for each controller.
pub(super) type PodCgroups = HashMap<String, Vec<PathBuf>>;

pub(super) fn is_pod_id(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn pod_id(name: &str) -> Option<String> {
    let stem = name.split(".slice").next()?;
    let id = stem.strip_prefix("pod").or(stem.rsplit_once("-pod").map(|(_, id)| id))?;
    Some(id.replace('_', "-")).filter(|id| is_pod_id(id))
}

/// The pod of a path in `/proc/PID/cgroup`.
///
/// From a cgroup namespace the path is relative, and can lack `kubepods`. Once the cgroup is removed, it is marked.
pub(super) fn pod_of_path(path: &str) -> Option<String> {
    let names = path.trim_end_matches(" (deleted)").split('/').take_while(|name| !is_a_container(name));
    names.filter_map(pod_id).find(|id| id.len() >= 32 || path.contains("kubepods"))
}

/// Pods in here belong to another cluster, such as one of kind's.
fn is_a_container(name: &str) -> bool {
    name.ends_with(".scope") || name == "docker"
}

fn has_vanished(error: &io::Error) -> bool {
    const NO_SUCH_DEVICE: i32 = 19;
    error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(NO_SUCH_DEVICE)
}

/// The whole tree is searched, since a runtime whose driver is not the kubelet's keeps containers outside `kubepods`.
pub(super) fn find(root: &Path) -> anyhow::Result<PodCgroups> {
    let (mut pods, mut has_kubepods) = (PodCgroups::new(), false);
    let mut walk = WalkDir::new(root)
        .max_depth(MAX_DEPTH)
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || entry.file_type().is_dir());
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Err(error) if error.depth() > 0 && error.io_error().is_some_and(has_vanished) => continue,
            entry => entry.context("cannot read the cgroups; mount the host's at --cgroup-root")?,
        };
        let name = entry.file_name().to_string_lossy();
        let in_kubepods = entry.path().strip_prefix(root)?.to_string_lossy().contains("kubepods");
        has_kubepods |= in_kubepods;
        if let Some(id) = pod_id(&name).filter(|_| in_kubepods) {
            pods.entry(id).or_default().push(entry.path().into());
            walk.skip_current_dir();
        } else if !in_kubepods && is_a_container(&name) {
            walk.skip_current_dir();
        }
    }
    ensure!(has_kubepods, "there is no kubepods cgroup in {}; mount the host's cgroups there", root.display());
    Ok(pods)
}

/// The IDs of the processes and threads in and below `cgroups`.
pub(super) fn tasks<'a>(cgroups: impl Iterator<Item = &'a PathBuf>, gaps: &mut Gaps) -> BTreeSet<u32> {
    let mut tasks = BTreeSet::new();
    let mut all =
        cgroups.flat_map(|top| WalkDir::new(top).into_iter().filter_entry(|entry| entry.file_type().is_dir()));
    for cgroup in all.by_ref().take(MAX_CGROUPS) {
        let read = cgroup.map_err(io::Error::from).and_then(|cgroup| {
            TASK_FILES.iter().try_for_each(|file| match read_ids(&cgroup.path().join(file), &mut tasks) {
                // A threaded cgroup has no list of processes.
                Err(error) if has_vanished(&error) || error.kind() == ErrorKind::Unsupported => Ok(()),
                outcome => outcome,
            })
        });
        gaps.note_if(read.is_err_and(|error| !has_vanished(&error)), "a cgroup could not be read");
        if tasks.len() > MAX_THREADS {
            gaps.note(format!("more than {MAX_THREADS} threads"));
            return tasks;
        }
    }
    gaps.note_if(all.next().is_some(), format!("more than {MAX_CGROUPS} cgroups"));
    tasks
}

fn read_ids(file: &Path, ids: &mut BTreeSet<u32>) -> io::Result<()> {
    for line in BufReader::new(File::open(file)?).lines() {
        ids.extend(line?.split_whitespace().map(str::parse::<u32>).next().transpose().map_err(io::Error::other)?);
        if ids.len() > MAX_THREADS {
            break;
        }
    }
    Ok(())
}

/// Cgroup v2's own word on whether anything is left.
pub(super) fn is_populated(cgroup: &Path) -> bool {
    std::fs::read_to_string(cgroup.join("cgroup.events")).is_ok_and(|events| events.contains("populated 1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "0a1b2c3d-0000-4000-8000-000000000001";

    fn tree(cgroups: &[&str]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for cgroup in cgroups {
            let cgroup = cgroup.replace("U_ID", &UID.replace('-', "_")).replace("UID", UID);
            std::fs::create_dir_all(root.path().join(&cgroup)).unwrap();
            std::fs::write(root.path().join(cgroup).join("cgroup.procs"), "7\n").unwrap();
        }
        root
    }

    #[test]
    fn a_pod_is_found_in_every_layout() {
        for cgroup in [
            "kubepods.slice/kubepods-podU_ID.slice/cri-containerd-1.scope",
            "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_ID.slice/crio-1.scope/container",
            "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-podU_ID.slice/cri-containerd-1.scope",
            "kubepods/podUID/1",
            "kubepods/besteffort/podUID/1",
            "memory/kubepods/burstable/podUID/1",
            "cpu,cpuacct/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podU_ID.slice/docker-1.scope",
            "pids/system.slice/containerd.service/kubepods-burstable-podU_ID.slice:cri-containerd:1",
        ] {
            let (root, mut gaps) = (tree(&[cgroup, "system.slice/podman.service", "podcast"]), Gaps::default());
            let pods = find(root.path()).unwrap();
            assert_eq!(Vec::from_iter(pods.keys()), [UID], "{cgroup}");
            let path = cgroup.replace("U_ID", &UID.replace('-', "_")).replace("UID", UID);
            assert_eq!(pod_of_path(&format!("/{path} (deleted)")).as_deref(), Some(UID), "{cgroup}");
            assert_eq!((tasks(pods[UID].iter(), &mut gaps), gaps), ([7].into(), Gaps::default()), "{cgroup}");
        }
    }

    #[test]
    fn the_pods_of_a_nested_cluster_are_not_this_nodes() {
        let root = tree(&["kubepods/podUID/1/kubepods/podinner", "system.slice/docker-1.scope/kubepods/podkind"]);
        assert_eq!(Vec::from_iter(find(root.path()).unwrap().keys()), [UID]);
    }

    #[test]
    fn a_thread_s_path_names_its_pod_from_any_cgroup_namespace() {
        for (path, is_the_pod) in [
            ("/../../podUID/1", true),
            ("/../../podUID (deleted)", true),
            ("/kubepods/podUID/1/kubepods/podinner", true),
            ("/../../system.slice/docker-1.scope/kubepods/podUID", false),
            ("/podcast", false),
            ("/", false),
        ] {
            assert_eq!(pod_of_path(&path.replace("UID", UID)).as_deref(), is_the_pod.then_some(UID), "{path}");
        }
    }

    #[test]
    fn a_tree_without_kubepods_is_not_a_node_without_pods() {
        let root = tree(&["system.slice"]);
        assert!(find(root.path()).is_err() && find(&root.path().join("missing")).is_err());
        assert!(find(tree(&["kubepods.slice"]).path()).unwrap().is_empty());
    }
}
