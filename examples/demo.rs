//! `make demo`: a control plane on loopback with a few stuck pods, the exporter, the quarantine and Prometheus.

use harness::demo::Demo;
use harness::process::repository;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    // Installed first, so that an early Ctrl-C also ends in the clean-up.
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);

    println!("Starting etcd, kube-apiserver, the exporter and Prometheus on loopback...");
    let demo =
        Demo::start(std::env::current_exe()?.ancestors().nth(2).expect("an example is built beside the programs"));
    let environment = repository("target/demo.env");
    std::fs::write(&environment, &demo.environment)?;

    println!("\n  Status page  {}", demo.exporter.url("/"));
    println!("  Metrics      {}", demo.exporter.url("/metrics"));
    println!("  Alerts       {}/alerts", demo.prometheus.url);
    println!("  Kubeconfig   {}", demo.plane.kubeconfig.display());
    println!("\nIn another terminal, run this. Then paste any command of the page, or follow docs/tutorial.md.\n");
    println!("  . {}\n\nCtrl-C stops everything and removes the files.", environment.display());
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    std::fs::remove_file(environment)
}
