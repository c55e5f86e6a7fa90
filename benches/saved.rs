//! The plugin's memory and time on saved lists just under the limit of 256 MiB. It fails above 512 MiB.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "footprint/usage.rs"]
mod usage;

use std::time::{Duration, Instant};

use harness::objects::Pod;
use harness::process::{Process, command};
use serde_json::{Value, json};

const FILE_BYTES: usize = 255 << 20;
const MAX_PEAK_MIB: f64 = 512.0;
const PODS_PER_STUCK: usize = 1000;

fn pod(number: usize) -> Value {
    let name = format!("train-{number}");
    let labels = Value::from_iter((0..20).map(|key| (format!("example.com/label-{key}"), name.clone())));
    let deleted = number.is_multiple_of(PODS_PER_STUCK).then_some("2030-01-01T00:00:00Z");
    let metadata = json!({"uid": name, "labels": labels, "deletionTimestamp": deleted});
    Pod::new(&name).gpus(8).iris(&format!("/u/job/{number}:0")).with(json!({"metadata": metadata})).0
}

/// Returns a row of the table.
fn measure(syntax: &str, [start, separator, end]: [&str; 3], write: fn(Value) -> String) -> String {
    let (mut text, mut pods) = (format!("{start}{}", write(pod(0))), 1);
    while text.len() < FILE_BYTES {
        text.extend([separator, &write(pod(pods))]);
        pods += 1;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text + end).unwrap();

    let mut list = command(env!("CARGO_BIN_EXE_kubectl-stuck"));
    list.args(["list", "-A", "--now=2030-01-02T00:00:00Z", "-f"]).arg(file.path());
    let (began, mut process, mut peak) = (Instant::now(), Process::start(&mut list), 0.0);
    while let Some(mib) = usage::peak_mib(&process) {
        peak = mib;
        std::thread::sleep(Duration::from_millis(5));
    }
    let seconds = began.elapsed().as_secs_f64();
    assert!(process.exit_status().success(), "{}", process.log());
    assert_eq!(process.log().matches(" train-").count(), pods.div_ceil(PODS_PER_STUCK));
    assert!(peak <= MAX_PEAK_MIB, "{peak} MiB for {syntax}");
    format!("| {pods} pods in {syntax} | {peak:.0} MiB | {seconds:.1} s |")
}

fn main() {
    println!("| File | Peak memory | Time |\n|---|---|---|");
    let json = [r#"{"apiVersion":"v1","kind":"List","items":["#, ",", "]}"];
    println!("{}", measure("compact JSON", json, |pod| pod.to_string()));
    let yaml = ["apiVersion: v1\nkind: List\nitems:\n", "", ""];
    println!("{}", measure("YAML", yaml, |pod| serde_saphyr::to_string(&[pod]).unwrap()));
}
