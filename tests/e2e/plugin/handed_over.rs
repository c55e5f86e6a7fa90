//! Pastes, bundles and archives, which need no cluster.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use harness::objects::{JOB_TRACKING, KILL_CONTAINER, Pod, merge, terminated};
use harness::process::{Output, command, run, run_with_input};
use serde_json::{Value, json};

use super::{PLUGIN, assert_has, parse};

const ARGUMENTS: [&str; 5] = ["list", "-o", "json", "--now=2030-01-01T01:00:00Z", "-f"];
const WEDGED: [&str; 1] = ["container_kill_failed"];

fn deleted(pod: Pod) -> Value {
    let uid = pod.field("name").to_owned();
    pod.with(json!({"metadata": {"uid": uid, "deletionTimestamp": "2030-01-01T00:00:00Z", "deletionGracePeriodSeconds": 30}})).0
}

/// A wedged pod, its event, its node and its namespace.
fn objects() -> [Value; 4] {
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "e", "namespace": "ml"},
        "involvedObject": {"uid": "p"}, "reason": "FailedKillPod", "message": KILL_CONTAINER,
    });
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-1"}, "status": status});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}});
    [deleted(Pod::new("p").namespace("ml")), event, node, namespace]
}

fn list_of(kind: &str, items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": format!("{kind}List"), "items": items})
}

fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

fn piped(input: impl AsRef<[u8]> + Send) -> Output {
    run_with_input(command(PLUGIN).args(ARGUMENTS).arg("-"), input)
}

fn at(path: &Path) -> Output {
    run(command(PLUGIN).args(ARGUMENTS).arg(path))
}

#[track_caller]
fn causes(json: String) -> Vec<Value> {
    parse(json)["items"].as_array().unwrap().iter().map(|item| item["cause"].clone()).collect()
}

#[test]
fn what_surrounds_a_paste_is_passed_over() {
    let [pod, event, rest @ ..] = objects();
    let parts = [list_of("", &[&[pod][..], &rest].concat()), list_of("", &[event])];
    for write in [yaml, |value: &Value| format!("{value:#}\n"), |value: &Value| format!("{value}\n")] {
        for frame in [
            "$ kubectl get pods -o yaml\n<1>$ k get events\n<2>$ ",
            "[me@jump ~]$ oc get pods\n<1>me@jump:~/work (main)$ kubectl get events\n<2>me@jump:~$\n",
            "PS C:\\Users\\me> kubectl get pods\r\n<1>❯ kubectl get events\n<2>",
            "Here it is:\n\n```yaml\n<1>```\n- and the events\n~~~\n<2>~~~\nThanks!",
            "Warning: v1 Endpoints is deprecated\nE0101 00:00:00.1 7 memcache.go:1] no list\n<1>➜  ~ cat events\n<2>Cluster info dumped to standard output\n",
        ] {
            let text = frame.replace("<1>", &write(&parts[0])).replace("<2>", &write(&parts[1]));
            assert_eq!(causes(piped(&text).ok()), WEDGED, "{text}");
        }
        let fenced = format!("```\n{}```\n", write(&list_of("", &objects())));
        let indented: String = fenced.lines().map(|line| format!("\u{a0} \u{a0}{line}\n")).collect();
        assert_eq!(causes(piped(indented).ok()), WEDGED);
    }
}

#[test]
fn a_text_that_is_not_understood_is_named_for_what_it_is() {
    let saved = list_of("Pod", &objects()[..1]).to_string();
    let python = saved.replace("apiVersion", "api_version").replace("deletionTimestamp", "deletion_timestamp");
    for (input, parts) in [
        (python.clone(), ["to_dict()", "sanitize_for_serialization"]),
        (saved.replace("nodeName", "node_name"), ["snake_case", "nodeName"]),
        (python.replace('"', "'"), ["line 1", "Python"]),
        (saved.replace("deletionTimestamp", "DeletionTimestamp"), ["spells", "line 1"]),
        (
            "$ kubectl describe pod p\nName:   p\nStatus: Terminating\n".into(),
            ["line 2 is the output of kubectl describe", "-o json"],
        ),
        ("NAMESPACE   NAME   READY\nml   p   1/1\n".into(), ["line 1 is a table", "kubectl stuck dump"]),
        ("ml   p   1/1   Terminating   0   2d\n".into(), ["line 1 is a table", "-o json"]),
        (r#"{"kind": "Table", "rows": []}"#.into(), ["a table", "-o json"]),
        (format!("{saved}\nError from server (Forbidden): pods is forbidden\n"), ["line 2", "objects may be missing"]),
        (format!("{saved}```\n"), ["line 1", "a fence or a prompt"]),
        (format!("{saved}me@jump:~$ "), ["line 1", "a fence or a prompt"]),
        (
            format!("{saved}\n{}", list_of("PartialObjectMetadata", &[json!({"metadata": {"name": "q"}})])),
            ["document 2", "only metadata"],
        ),
        (format!("\nSee below\n{saved}"), ["line 2", "neither JSON nor YAML"]),
    ] {
        assert_has(&piped(input).failed(), &parts);
    }
}

fn write(root: &Path, files: &[(&str, String)]) -> PathBuf {
    for (path, text) in files {
        std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        std::fs::write(root.join(path), text).unwrap();
    }
    root.into()
}

fn must_gather(root: &Path) -> PathBuf {
    let [pod, event, node, namespace] = objects();
    let mut replacement = Pod::new("p").namespace("ml").0;
    replacement["metadata"]["uid"] = "later".into();
    write(
        &root.join("must-gather"),
        &[
            ("a-plugin/status.json", "{\"ok\": true}".into()),
            ("image/cluster-scoped-resources/core/nodes/node-1.yaml", yaml(&node)),
            ("image/cluster-scoped-resources/config.openshift.io/nodes/cluster.yaml", "not: [read".into()),
            ("image/etcd_info/members.json", "not JSON".into()),
            ("image/namespaces/ml/core/events.yaml", yaml(&list_of("Event", &[event]))),
            ("image/namespaces/ml/core/pods.yaml", format!("---\n{}", yaml(&list_of("Pod", &[pod])))),
            ("image/namespaces/ml/ml.yaml", yaml(&namespace)),
            ("image/namespaces/ml/pods/p/p.yaml", yaml(&replacement)),
            ("image/namespaces/ml/pods/p/task/task/logs/current.log", "step 1".into()),
            ("timestamp", "2030-01-01 00:09:00.5 +0000 UTC m=+0.1\n2030-01-01 01:10:00.25 +0100 CET m=+60.1\n".into()),
        ],
    )
}

/// As a collector saves it that was told its namespaces.
fn support_bundle(root: &Path) -> PathBuf {
    let [pod, event, node, _] = objects();
    write(
        &root.join("bundle"),
        &[
            ("analysis.json", "[{\"name\": \"check\"}]".into()),
            ("cluster-info/cluster_version.json", "{\"string\": \"v1.34.3\"}".into()),
            ("cluster-resources/events/ml.json", list_of("Event", &[event]).to_string()),
            ("cluster-resources/groups.json", "[{\"name\": \"apps\"}]".into()),
            ("cluster-resources/namespaces.json", "[{\"metadata\": {\"name\": \"ml\"}}]".into()),
            ("cluster-resources/nodes.json", list_of("Node", &[node]).to_string()),
            ("cluster-resources/pods-errors.json", "null".into()),
            ("cluster-resources/pods/ml.json", list_of("Pod", &[pod]).to_string()),
            ("version.yaml", "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\n".into()),
        ],
    )
}

/// By the real tar, with the files in this order.
fn tar(root: &Path, files: &[PathBuf]) -> Vec<u8> {
    command("tar").current_dir(root).arg("-c").args(files).output().unwrap().stdout
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(root: &Path, files: &[PathBuf]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for file in files {
        archive.start_file(file.display(), zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&std::fs::read(root.join(file)).unwrap()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn bundles_and_dumps_are_read_from_folders_and_archives() {
    let directory = tempfile::tempdir().unwrap();
    let (root, saved) = (directory.path(), list_of("", &objects()).to_string());
    let plain = write(
        &root.join("plain"),
        &[("all.json", saved.clone()), ("._all.json", "\0\u{5}".into()), ("logs.txt", "x".into())],
    );
    let unnamed = write(&root.join("unnamed"), &[("cluster-info.txt", saved.clone())]);
    for folder in [must_gather(root), support_bundle(root), plain, unnamed] {
        assert_eq!(causes(at(&folder).ok()), WEDGED, "{folder:?}");
        let walk = walkdir::WalkDir::new(&folder).sort_by_file_name().into_iter().flatten();
        let files = walk.filter(|entry| entry.file_type().is_file());
        let mut files: Vec<PathBuf> = files.map(|entry| entry.path().strip_prefix(root).unwrap().into()).collect();
        let (forward, zipped) = (tar(root, &files), zip(root, &files));
        files.reverse();
        for archive in [gzip(&forward), tar(root, &files), zipped] {
            std::fs::write(root.join("archive"), &archive).unwrap();
            for output in [at(&root.join("archive")), piped(&archive)] {
                assert_eq!(causes(output.ok()), WEDGED, "{folder:?}");
            }
            piped(&archive[..archive.len().min(2048) / 2]).failed();
        }
    }
    assert_eq!(causes(piped(gzip(saved.as_bytes())).ok()), WEDGED);

    let as_of_then = run(command(PLUGIN).args(["list", "-o", "json", "-f"]).arg(root.join("must-gather")));
    assert_eq!(parse(as_of_then.ok())["items"][0]["overdue_seconds"], 600);
}

#[test]
fn a_bundle_says_only_what_its_collector_saw() {
    let directory = tempfile::tempdir().unwrap();
    let bundle = support_bundle(directory.path()).join("cluster-resources");
    let tracked = Pod::new("p").namespace("ml").finalizers(&[JOB_TRACKING]).owner("Job", "gone", "uid");
    let mut tracked = deleted(tracked.state("Failed", terminated(1, "Error")));
    merge(&mut tracked, json!({"metadata": {"deletionGracePeriodSeconds": 0, "uid": "without-a-failed-kill"}}));
    let no_jobs = json!({"apiVersion": "batch/v1", "kind": "JobList", "items": null}).to_string();
    write(&bundle, &[("pods/ml.json", list_of("Pod", &[tracked]).to_string()), ("jobs/other.json", no_jobs.clone())]);
    assert_ne!(causes(at(&bundle).ok()), ["job_missing"]);
    write(&bundle, &[("jobs/ml.json", no_jobs)]);
    assert_eq!(causes(at(&bundle).ok()), ["job_missing"]);

    for (file, text, cause) in
        [("pods-errors.json", "{\"web\": \"forbidden\"}", "forbidden"), ("pods/cut.json", "{\"items\": [", "cut short")]
    {
        let output = at(&write(&bundle, &[(file, text.into())]));
        assert_has(&output.stderr, &[file, cause]);
        assert_eq!((output.code, causes(output.stdout).len()), (Some(1), 1));
    }
}

#[test]
fn the_limit_is_on_the_unpacked_size_and_spares_a_bundle_s_logs() {
    let directory = tempfile::tempdir().unwrap();
    let bundle = support_bundle(directory.path());
    let huge = |name: &str| std::fs::File::create(bundle.join(name)).unwrap().set_len(257 << 20).unwrap();
    huge("node.log");
    assert_eq!(causes(at(&bundle).ok()), WEDGED);
    huge("cluster-resources/pods/huge.json");
    assert_has(&at(&bundle).failed(), &["huge.json", "over 256 MiB"]);

    let mut header = tar::Header::new_gnu();
    header.set_path("pods.json").unwrap();
    header.set_size(257 << 20);
    header.set_cksum();
    assert_has(&piped(gzip(header.as_bytes())).failed(), &["over 256 MiB"]);
    // A gzip file can be many in a row, and does not say its size.
    assert_has(&piped(gzip(&vec![0; 1 << 20]).repeat(257)).failed(), &["over 256 MiB"]);
}
