//! Each program, from the image's own files and as its user. A `chroot` stands in for a container runtime.

use std::path::Path;

use harness::daemon::Daemon;
use harness::machine::Machine;
use harness::objects::*;
use harness::plane::Plane;
use harness::process::{Process, command, free_port, run};
use harness::wait;
use serde_json::Value;

use crate::{VERSION, dist};

fn shell(directory: &Path, script: &str) -> String {
    run(command("sh").current_dir(directory).args(["-ec", script])).ok()
}

/// Unpacks it into `directory/root`, checking each digest, and returns its configuration.
fn unpack(directory: &Path) -> Value {
    shell(
        directory,
        &format!("tar -xf {}; mkdir root", dist(&format!("stuck-pod-exporter-{VERSION}.oci.tar")).display()),
    );
    let blob = |descriptor: &Value| {
        let path = format!("blobs/{}", descriptor["digest"].as_str().unwrap().replace(':', "/"));
        assert!(path.ends_with(&shell(directory, &format!("sha256sum {path}"))[..64]));
        assert_eq!(descriptor["size"], directory.join(&path).metadata().unwrap().len());
        path
    };
    let json = |path: &str| serde_json::from_slice::<Value>(&std::fs::read(directory.join(path)).unwrap()).unwrap();
    let manifest = json(&blob(&json("index.json")["manifests"][0]));
    shell(directory, &format!("tar -xzf {} -C root", blob(&manifest["layers"][0])));
    json(&blob(&manifest["config"]))["config"].take()
}

#[test]
fn every_file_has_its_checksum() {
    let checked = shell(&dist(""), "sha256sum --check SHA256SUMS");
    for part in [".oci.tar", ".tgz", ".tar.gz", "rules.yaml", "stuck-pods.json", "stuck.yaml"] {
        assert!(checked.contains(&format!("{part}: OK")), "{checked}");
    }
}

#[test]
fn each_program_of_the_image_sees_a_real_cluster() {
    let (plane, directory, machine) = (Plane::start(), tempfile::tempdir().unwrap(), Machine::default());
    let (config, root) = (unpack(directory.path()), directory.path().join("root"));
    assert_eq!(config["Entrypoint"][0], "/stuck-pod-exporter");
    plane.node("node-1");
    machine.process(plane.plant(Pod::new("wedged").gpus(8), 600).uid(), 40, "train", 'D');
    let kubeconfig = run(plane.tool("kubectl").args(["config", "view", "--flatten"])).ok();
    std::fs::write(root.join("kubeconfig"), kubeconfig).unwrap();
    shell(&root, &format!("cp -rL {}/. host; chmod -R a+rX host kubeconfig", machine.path("").display()));

    let agent = "--node-name=node-1 --start-spread=0 --cgroup-root=/host/cgroup --proc-root=/host/proc";
    for (program, flags, series) in [
        ("exporter", "", "stuck_pod_info"),
        ("quarantine", "", "stuck_pod_quarantine_synced"),
        ("releaser", "", "stuck_pod_releaser_synced"),
        ("agent", agent, "stuck_pod_processes"),
    ] {
        let (address, mut start) = (format!("127.0.0.1:{}", free_port()), command("chroot"));
        start
            .arg(format!("--userspec={}", config["User"].as_str().unwrap()))
            .arg(&root)
            .arg(format!("/stuck-pod-{program}"));
        start.args(["--kubeconfig=/kubeconfig", "--listen-address", &address]).args(flags.split_whitespace());
        let daemon = Daemon { process: Process::start(&mut start), address }.ready();
        wait::equal(|| daemon.metrics().value(series), Some(1.));
        assert_eq!(daemon.metrics().label_values(&format!("stuck_pod_{program}_build_info"), "version"), [VERSION]);
        let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.process.child.id())).unwrap();
        assert!(status.contains("Uid:\t65532\t65532"), "{status}");
    }
}
