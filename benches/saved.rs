//! The plugin's memory and time on saved lists just under the limit of 256 MiB, and on objects of many small maps.
//! It fails above 512 MiB.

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

/// Prints a row of the table, and returns whether the file was read, with the output.
fn measure(title: &str, text: &str) -> (bool, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();

    let mut list = command(env!("CARGO_BIN_EXE_kubectl-stuck"));
    list.args(["list", "-A", "--now=2030-01-02T00:00:00Z", "-f"]).arg(file.path());
    let (began, mut process, mut peak) = (Instant::now(), Process::start(&mut list), 0.0);
    while let Some(mib) = usage::peak_mib(&process) {
        peak = mib;
        std::thread::sleep(Duration::from_millis(5));
    }
    println!("| {title} | {peak:.0} MiB | {:.1} s |", began.elapsed().as_secs_f64());
    assert!(peak <= MAX_PEAK_MIB, "{peak} MiB for {title}");
    (process.exit_status().success(), process.log())
}

fn long_list(syntax: &str, [start, separator, end]: [&str; 3], write: fn(Value) -> String) {
    let (mut text, mut pods) = (format!("{start}{}", write(pod(0))), 1);
    while text.len() < FILE_BYTES {
        text.extend([separator, &write(pod(pods))]);
        pods += 1;
    }
    let (is_read, output) = measure(&format!("{pods} pods in {syntax}"), &(text + end));
    assert!(is_read, "{output}");
    assert_eq!(output.matches(" train-").count(), pods.div_ceil(PODS_PER_STUCK));
}

/// A stuck pod with so many environment variables, in JSON.
fn dense_pod(number: usize, variables: usize) -> String {
    let mut pod = pod(number * PODS_PER_STUCK);
    pod["spec"]["containers"][0]["env"] = "VARIABLES".into();
    pod.to_string().replace(r#""VARIABLES""#, &format!("[{}]", vec![r#"{"name":"a"}"#; variables].join(",")))
}

fn small_maps() {
    let (is_read, output) = measure("The densest pod that etcd can store", &dense_pod(0, 314_000));
    assert!(is_read && output.contains(" train-0"), "{output}");

    let huge = dense_pod(0, 2_400_000);
    for (title, text, cause) in [
        ("One pod of 30 MiB in JSON, refused", huge.clone(), "than Kubernetes can store"),
        ("The same in YAML, refused", format!("---\n{huge}"), "than Kubernetes can store"),
        ("120 pods of 250 KiB, refused", (0..120).map(|number| dense_pod(number, 20_000)).collect(), "over 512 MiB"),
    ] {
        let (is_read, output) = measure(title, &text);
        assert!(!is_read && output.contains(cause), "{output}");
    }
}

fn main() {
    println!("| File | Peak memory | Time |\n|---|---|---|");
    small_maps();
    let json = [r#"{"apiVersion":"v1","kind":"List","items":["#, ",", "]}"];
    long_list("compact JSON", json, |pod| pod.to_string());
    let yaml = ["apiVersion: v1\nkind: List\nitems:\n", "", ""];
    long_list("YAML", yaml, |pod| serde_saphyr::to_string(&[pod]).unwrap());
}
