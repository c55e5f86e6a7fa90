//! `make demo`: a control plane on loopback with a few stuck pods, the exporter and Prometheus.

use harness::daemon::Daemon;
use harness::plane::{CONTEXT, Plane};
use harness::prometheus::Prometheus;
use harness::{cases, wait};
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    // Installed first, so that an early Ctrl-C also ends in the clean-up.
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let program = |name: &str| std::env::current_exe().map(|demo| demo.parent().unwrap().with_file_name(name));

    println!("Starting etcd, kube-apiserver, the exporter and Prometheus on loopback...");
    let plane = Plane::start();
    cases::strand_realistic(&plane);
    let exporter =
        Daemon::start(program("stuck-pod-exporter")?, &plane.kubeconfig, &["--cluster-name", CONTEXT]).ready();
    let prometheus = Prometheus::start("prometheus", &[&exporter]);
    wait::eventually(|| !prometheus.query("stuck_pod_info").is_empty());

    let (kubeconfig, plugin) = (plane.kubeconfig.display(), program("kubectl-stuck")?);
    println!("\n  Status page  {}", exporter.url("/"));
    println!("  Metrics      {}", exporter.url("/metrics"));
    println!("  Prometheus   {}/graph?g0.expr=stuck_pod_info", prometheus.url);
    println!("  Kubeconfig   {kubeconfig}\n\nIn another terminal, try:\n");
    println!("  {} explain pretrain-70b-0 -n training --kubeconfig {kubeconfig} --context {CONTEXT}", plugin.display());
    println!("\nCtrl-C stops everything and removes the files.");
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}
