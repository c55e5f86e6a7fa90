//! A made-up cgroup tree and `/proc` for the agent. `make test-node` has the real ones.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::daemon::Daemon;

/// Under cgroup v2 and the systemd driver, with the boot ID `boot-1`.
pub struct Machine(TempDir);

impl Default for Machine {
    fn default() -> Self {
        let machine = Self(TempDir::new().unwrap());
        machine.write("proc/sys/kernel/random/boot_id", "boot-1\n");
        machine.write("proc/1/mountinfo", "22 1 259:1 / / rw,relatime shared:1 - ext4 /dev/root rw\n");
        machine.write("cgroup/kubepods.slice/cgroup.procs", "");
        machine
    }
}

impl Machine {
    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), content).unwrap();
    }

    pub fn append(&self, path: &str, line: &str) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        let mut file = OpenOptions::new().create(true).append(true).open(self.path(path)).unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn cgroup(uid: &str) -> String {
        format!("cgroup/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice", uid.replace('-', "_"))
    }

    /// `state` is the kernel's letter.
    pub fn process(&self, uid: &str, pid: u32, name: &str, state: char) {
        self.thread(uid, pid, pid, name, state);
        self.append(&format!("{}/cri-containerd-1.scope/cgroup.procs", Self::cgroup(uid)), &pid.to_string());
    }

    /// In state D it waits in `nvidia_close`.
    pub fn thread(&self, uid: &str, pid: u32, thread: u32, name: &str, state: char) {
        let directory = format!("proc/{pid}/task/{thread}");
        self.write(&format!("{directory}/status"), format!("Name:\t{name}\nState:\t{state} (x)\nTgid:\t{pid}\n"));
        self.write(&format!("{directory}/wchan"), if state == 'D' { "nvidia_close" } else { "0" });
        std::fs::create_dir_all(self.path(&format!("{directory}/fd"))).unwrap();
        std::fs::create_dir_all(self.path(&format!("proc/{thread}"))).unwrap();
        for file in ["status", "wchan", "fd"] {
            let link = self.path(&format!("proc/{thread}/{file}"));
            std::os::unix::fs::symlink(self.path(&format!("{directory}/{file}")), link).unwrap();
        }
        if state != 'Z' {
            self.append(&format!("{}/cri-containerd-1.scope/cgroup.threads", Self::cgroup(uid)), &thread.to_string());
        }
    }

    /// A last thread that is wedged in its exit, as Linux 6.19 has it: in no list, and with its cgroup removed.
    pub fn exiting_thread(&self, uid: &str, pid: u32, thread: u32) {
        self.thread(uid, pid, pid, "exiting", 'Z');
        self.thread(uid, pid, thread, "last", 'D');
        self.remove_cgroup(uid);
        let path = Self::cgroup(uid).replacen("cgroup", "0::", 1);
        self.write(&format!("proc/{pid}/task/{thread}/cgroup"), format!("{path}/cri-containerd-1.scope (deleted)\n"));
    }

    pub fn open(&self, thread: u32, descriptor: u32, file: &str) {
        std::os::unix::fs::symlink(file, self.path(&format!("proc/{thread}/fd/{descriptor}"))).unwrap();
    }

    pub fn mount(&self, uid: &str, volume: &str) {
        let path = format!("/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~nfs/{volume}");
        self.append("proc/1/mountinfo", &format!("90 22 0:50 / {path} rw shared:9 - nfs4 server:/data rw"));
    }

    pub fn remove_cgroup(&self, uid: &str) {
        std::fs::remove_dir_all(self.path(&Self::cgroup(uid))).unwrap();
    }

    pub fn start_agent(&self, program: &str, kubeconfig: &Path, node: &str, flags: &[&str]) -> Daemon {
        let [cgroups, proc] = ["cgroup", "proc"].map(|root| format!("--{root}-root={}", self.path(root).display()));
        Daemon::start(
            program,
            kubeconfig,
            &[&["--node-name", node, "--start-spread=0", &cgroups, &proc], flags].concat(),
        )
    }
}
