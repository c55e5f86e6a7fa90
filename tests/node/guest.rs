//! The QEMU guest. Its network leads to the API server and nowhere else.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::Duration;

use harness::plane::Plane;
use harness::process::{Process, command, free_port, repository, run};
use serde_json::json;

/// Where a pod looks for the API server.
const API_SERVER: &str = "10.96.0.1:443";
const SHELL_PATIENCE: Duration = Duration::from_mins(3);

/// A way into the guest, through the port on which it serves a shell.
#[derive(Clone, Copy)]
pub struct Shell(u16);

/// A thread that has not exited, as the guest's kernel has it.
#[derive(Clone, Debug)]
pub struct Thread {
    pub pid: u32,
    pub state: String,
    pub name: String,
}

impl Thread {
    /// The sandbox's own process runs none of the pod's code.
    pub fn is_workload(&self) -> bool {
        self.name != "busybox"
    }
}

impl Shell {
    pub fn new() -> Self {
        Self(free_port())
    }

    fn send(self, script: &str) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.0))?;
        stream.set_read_timeout(Some(SHELL_PATIENCE))?;
        stream.write_all(script.as_bytes())?;
        Ok(stream)
    }

    /// Fails if the script does, or if the guest does not answer.
    pub fn try_run(self, script: &str) -> io::Result<String> {
        let mut output = String::new();
        self.send(&format!("(set -e; {script}\n) </dev/null 2>&1; echo \"status $?\"; exit\n"))?
            .read_to_string(&mut output)?;
        output.strip_suffix("status 0\n").map(Into::into).ok_or_else(|| io::Error::other(output))
    }

    #[track_caller]
    pub fn run(self, script: &str) -> String {
        self.try_run(script).unwrap_or_else(|error| panic!("in the guest, {script}: {error}"))
    }

    /// Connects to `host:port` inside the guest.
    pub fn dial(self, address: &str) -> io::Result<TcpStream> {
        let address: std::net::SocketAddr = address.parse().map_err(io::Error::other)?;
        let mut stream = self.send(&format!("echo; exec busybox nc {} {}\n", address.ip(), address.port()))?;
        // Until the shell has answered, it could swallow what is meant for the connection.
        stream.read_exact(&mut [0])?;
        stream.set_read_timeout(None)?;
        Ok(stream)
    }

    /// The ground truth about the pod with this UID.
    pub fn threads(self, uid: &str) -> io::Result<Vec<Thread>> {
        let thread = |line: &str| {
            let [pid, state, name] = Vec::from_iter(line.split(' ')).try_into().unwrap();
            Thread { pid: pid.parse().unwrap(), state: state.into(), name: name.trim_matches(['(', ')']).into() }
        };
        Ok(self.try_run(&format!("threads {uid}"))?.lines().map(thread).collect())
    }
}

pub struct Guest {
    pub qemu: Process,
    /// A FIFO that takes the commands of QEMU's monitor.
    pub monitor: PathBuf,
}

impl Guest {
    pub fn boot(plane: &Plane, shell: Shell, kubelet_token: &str) -> Self {
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": format!("https://{API_SERVER}"), "certificate-authority": "ca.crt"}}],
            "users": [{"name": "u", "user": {"token": kubelet_token}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        });
        std::fs::create_dir(plane.path("host")).unwrap();
        plane.write_file("host/kubeconfig", kubeconfig.to_string());
        plane.write_file("host/ca.crt", plane.identity.certificate());
        let mut pack = command(repository("scripts/build-guest.sh"));
        run(pack.arg("host").arg(plane.path("")).arg(env!("CARGO_BIN_EXE_stuck-pod-agent"))).ok();
        std::os::unix::fs::symlink(repository("target/guest"), plane.path("guest")).unwrap();
        run(command("mkfifo").arg(plane.path("monitor.in"))).ok();
        plane.write_file("monitor.out", "");

        let network = [
            "user,id=net,restrict=on,ipv6=off,net=10.96.0.0/16,host=10.96.0.2,dns=10.96.0.3,dhcpstart=10.96.0.15"
                .into(),
            format!("hostfwd=tcp:127.0.0.1:{}-:2222", shell.0),
            format!(
                "guestfwd=tcp:{API_SERVER}-cmd:guest/busybox nc 127.0.0.1 {}",
                plane.url.rsplit(':').next().unwrap()
            ),
        ];
        let qemu = Process::start(
            command("qemu-system-x86_64")
                .current_dir(plane.path(""))
                .args(["-accel", accelerator(), "-m", "2048", "-nodefaults", "-display", "none", "-serial", "stdio"])
                .args(["-monitor", "pipe:monitor", "-kernel", &kernel(), "-append"])
                // After a reset the emulated disk can fail its first requests, so a guest that panics boots again.
                .arg("root=/dev/nvme0n1 rw console=ttyS0 quiet panic=1 mitigations=off systemd.unit=guest.target")
                .args(["-device", "nvme,serial=guest"])
                .args([
                    "-drive",
                    "if=none,id=root,format=raw,snapshot=on,file=guest/root.img",
                    "-device",
                    "nvme-ns,drive=root",
                ])
                .args([
                    "-drive",
                    "if=none,id=host,format=raw,snapshot=on,file=host.tar",
                    "-device",
                    "nvme-ns,drive=host",
                ])
                .args(["-netdev", &network.join(","), "-device", "virtio-net-pci,netdev=net,romfile="]),
        );
        Self { qemu, monitor: plane.path("monitor.in") }
    }

    pub fn is_paused(&self) -> bool {
        self.control("info status");
        std::fs::read_to_string(self.monitor.with_extension("out")).unwrap().contains("VM status: paused")
    }

    /// `stop`, `cont` or `system_reset`.
    pub fn control(&self, order: &str) {
        std::fs::write(&self.monitor, format!("{order}\n")).unwrap();
    }
}

/// `new` is Linux 6.19 or later, and `old` is Debian 12's own.
fn kernel() -> String {
    format!("guest/{}", std::env::var("GUEST_KERNEL").unwrap_or("new".into()))
}

/// Some virtual machines have a `/dev/kvm` that opens, and no hardware behind it.
fn accelerator() -> &'static str {
    let cpu = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    let has_hardware = cpu.split_whitespace().any(|flag| matches!(flag, "vmx" | "svm"));
    if has_hardware && std::fs::File::options().read(true).write(true).open("/dev/kvm").is_ok() { "kvm" } else { "tcg" }
}
