//! The status page in Chromium. Screenshots go to `target/tmp`.

use harness::daemon::Daemon;
use harness::load::{SERIAL, Template};
use harness::objects::Pod;
use harness::plane::Plane;
use harness::process::{command, repository, run};
use harness::{cases, wait};
use serde_json::{Value, json};

/// Also checks what holds for every state of the page.
fn browse(exporter: &Daemon, path: &str, name: &str) -> (Value, String) {
    let (url, prefix) = (exporter.url(path), format!("{}/page-{name}", env!("CARGO_TARGET_TMPDIR")));
    let page: Value = serde_json::from_str(
        &run(command("node").arg(repository("tests/js/status-page.js")).args([&url, &prefix])).ok(),
    )
    .unwrap();
    assert_eq!(
        (&page["requests"], &page["errors"], &page["overflows"]),
        (&json!([url]), &json!([]), &json!(false)),
        "{name}"
    );
    assert_ne!(page["backgrounds"][0], page["backgrounds"][1], "light and dark differ");
    let text = page["text"].as_str().unwrap().to_owned();
    (page, text)
}

fn exporter(plane: &Plane) -> Daemon {
    Daemon::start(crate::EXPORTER, &plane.kubeconfig, &["--cluster-name", "demo", "--threshold", "2m"]).ready()
}

#[test]
fn the_page_tells_empty_from_stuck_from_blind() {
    let mut plane = Plane::start();
    let exporter = exporter(&plane);
    let (_, text) = browse(&exporter, "/", "empty");
    assert!(text.contains("The view is current") && text.contains("No pod is stuck"));

    cases::strand_realistic(&plane);
    wait::equal(|| exporter.item("tokenize-x7k2p")["cause"].clone(), "job_missing");
    let (page, text) = browse(&exporter, "/", "demo");
    let order = ["pretrain-70b-0", "finetune-1", "eval-7", "tokenize-x7k2p", "checkpoint-upload"];
    assert_eq!(page["pods"], json!(order.map(|name| format!("training/{name}"))));
    assert_eq!(page["copied"], "/research/pretrain-70b/0:3");
    assert!(text.contains("The kubelet tried to stop the pod and failed.") && text.contains("Do not force-delete it."));
    assert!(browse(&exporter, "/runbook", "runbook").1.contains("container_kill_failed"));

    plane.api_server.kill();
    wait::eventually(|| !exporter.synced());
    let (page, text) = browse(&exporter, "/", "stale");
    assert!(text.contains("Blind.") && page["pods"].as_array().unwrap().len() == 5);
    let (_, text) = browse(&Daemon::start(crate::EXPORTER, &plane.kubeconfig, &[]), "/", "blind");
    assert!(text.contains("Blind.") && !text.contains("No pod is stuck") && !text.contains("GPUs held"));
}

#[test]
fn ten_thousand_pods_stay_readable_and_cluster_text_stays_text() {
    let plane = Plane::start();
    let id = "/u/\"'><img src=x onerror=alert(1)></script>\\ é&amp;/0:0";
    plane.plant(Pod::new(&"long-name-".repeat(25)[..249]).gpus(8).iris(id), 600);
    let template = Template::pod(&plane, Pod::new(&format!("worker-{SERIAL}")), true);
    template.write(&plane, 0..9999, 300);
    let exporter = Daemon::start(crate::EXPORTER, &plane.kubeconfig, &["--threshold", "0"]).ready();
    wait::equal(|| exporter.metrics().value("stuck_pods"), Some(10_000.0));
    let (page, text) = browse(&exporter, "/", "many");
    assert!(text.contains("of 10000 stuck pods") && text.contains(id));
    assert_eq!(page["copied"], id, "the GPU holder comes first");
}
