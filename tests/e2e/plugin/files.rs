use harness::cases;
use harness::objects::*;
use harness::plane::Plane;
use harness::process::{Output, command, repository, run, run_with_input};
use serde_json::{Value, json};

use super::{PLUGIN, assert_has, parse, stuck, with_plugin};

fn list(input: impl AsRef<[u8]> + Send) -> Output {
    run_with_input(command(PLUGIN).args(["list", "-o", "json", "-f", "-", "--now", "2030-01-01T01:00:00Z"]), input)
}

fn saved_pod(name: &str, deleted: Value) -> Value {
    Pod::new(name)
        .with(json!({"metadata": {"uid": name, "deletionTimestamp": deleted, "deletionGracePeriodSeconds": 30}}))
        .0
}

fn overdue_pod() -> Value {
    saved_pod("p", json!("2030-01-01T00:00:00Z"))
}

#[test]
fn what_kubectl_saves_gives_the_verdicts_of_the_live_cluster() {
    let plane = Plane::start();
    let expected = cases::strand_all(&plane);
    let kubectl =
        |arguments: &str| run(plane.tool("kubectl").current_dir(plane.path("")).args(arguments.split(' '))).ok();
    let everything = "get pods,nodes,namespaces,jobs,events -A -o";
    let (json, yaml) = (kubectl(&format!("{everything} json")), kubectl(&format!("{everything} yaml")));
    let typed =
        ["api/v1/pods", "api/v1/nodes", "api/v1/namespaces", "apis/batch/v1/jobs", "apis/events.k8s.io/v1/events"];
    let typed = typed.map(|path| kubectl(&format!("get --raw /{path}")));
    let documents = typed.each_ref().map(|list| format!("---\n{list}\n"));
    let windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    let powershell: Vec<u8> = format!("\u{feff}{json}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let no_jobs = plane.write_file("jobs.json", &typed[3]);
    kubectl("cluster-info dump --namespaces default,finalized --output-directory dump");
    std::fs::write(plane.path("dump/namespaces.json"), &typed[2]).unwrap();

    let printed = kubectl("cluster-info dump --namespaces default,finalized") + &typed[2];
    assert!(printed.contains("==== START logs"));

    let texts = [json, yaml, typed.concat(), documents.concat(), windows, printed].map(String::into_bytes);
    let files = texts
        .into_iter()
        .chain([powershell])
        .enumerate()
        .map(|(index, bytes)| plane.write_file(&format!("saved-{index}"), bytes));
    for file in files.chain([plane.path("dump").to_str().unwrap().into()]) {
        let plugin = |arguments: &[&str]| {
            run(command(PLUGIN).args(arguments).args(["--threshold", "0", "-f", &file, "-f", &no_jobs])).ok()
        };
        crate::causes::assert_verdicts(
            || parse(plugin(&["list", "-o", "json"]))["items"].as_array().unwrap().clone(),
            &expected,
        );
        let text = plugin(&["explain", "wedged"]);
        assert_has(&text, &["KillContainerError", "its boot ID is boot-1", "--context \"${CONTEXT:?}\""]);
        assert!(!text.contains(SECRET));
    }
    assert_eq!(stuck(&plane, "list --now 2030-01-01T00:00:00Z").code, Some(2), "--now is for files");
}

#[test]
fn the_documented_save_commands_find_a_missing_job_among_one_job_or_none() {
    let plane = crate::cluster();
    plane.namespace("ml");
    let pod = Pod::new("p").namespace("ml").grace(0).finalizers(&[JOB_TRACKING]).owner("Job", "deleted", "job-uid");
    plane.plant(pod.state("Failed", terminated(1, "Error")), 600);
    let manual = std::fs::read_to_string(repository("docs/plugin.md")).unwrap();
    let scripts = manual.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    let scripts: Vec<&str> = scripts.filter(|script| script.contains(">dump.json")).collect();
    assert_eq!(scripts.len(), 2);
    let cause = |script: &str| {
        let mut shell = with_plugin(&plane, "sh");
        run(shell.current_dir(plane.path("")).env("KUBECONFIG", &plane.kubeconfig).args(["-ec", script])).ok();
        let listed = run(command(PLUGIN).args(["list", "-o", "json", "-f"]).arg(plane.path("dump.json")));
        parse(listed.ok())["items"][0]["cause"].clone()
    };
    scripts.iter().for_each(|script| assert_eq!(cause(script), "job_missing", "{script}"));
    plane.job("only", &Pod::new("template"));
    for script in scripts.iter().chain(&["kubectl get pods,nodes,namespaces,events,jobs -A -o json >dump.json"]) {
        assert_eq!(cause(script), "job_missing", "{script}");
    }
}

#[test]
fn a_kind_that_is_absent_or_fetched_by_name_is_unknown_and_not_missing() {
    let other_node = json!({"kind": "Node", "metadata": {"name": "other"}});
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("pod.json"), overdue_pod().to_string()).unwrap();
    let namespace = json!({"kind": "Namespace", "metadata": {"name": "default"}});
    for (nodes, state, warns) in [
        (None, "unknown", true),
        (Some(format!("{other_node}{namespace}")), "unknown", true),
        (Some(json!({"kind": "List", "items": [other_node, namespace]}).to_string()), "unknown", true),
        (Some(json!({"kind": "List", "items": [other_node]}).to_string()), "missing", true),
        (Some(json!({"kind": "NodeList", "items": [other_node]}).to_string()), "missing", false),
    ] {
        nodes.iter().for_each(|nodes| std::fs::write(directory.path().join("nodes.json"), nodes).unwrap());
        let output = run(command(PLUGIN)
            .args(["list", "-o", "json", "--now", "2030-01-01T01:00:00Z", "-f"])
            .arg(directory.path()));
        assert_eq!(output.stderr.contains("could not see nodes"), warns);
        let item = &parse(output.ok())["items"][0];
        assert_eq!((&item["node_state"], &item["overdue_seconds"]), (&json!(state), &json!(3600)));
    }
}

#[test]
fn files_that_may_lack_a_stuck_pod_never_read_as_nothing_stuck() {
    let healthy = Pod::new("p").with(json!({"metadata": {"uid": "other", "resourceVersion": "9"}})).0;
    let page = json!({"kind": "PodList", "metadata": {"continue": "next"}, "items": [healthy]});
    for (input, flags, cause) in [
        (r#"{"kind": "NodeList", "items": []}"#.into(), "-A", "none are in the files"),
        (r#"{"kind": "List", "items": []}"#.into(), "-A", "none are in the files"),
        (format!(r#"{{"kind": "PodList", "items": []}} {healthy}"#), "-n=training", "none are in the files"),
        (page.to_string(), "-A", "one page of a longer list"),
        (format!("apiVersion: v1\nitems:\n- {healthy}\n"), "-A", "cut short"),
        (format!("{healthy}\n==== START logs for container c of pod a/b ====\n"), "-A", "cut short"),
        (format!("{} {healthy}", overdue_pod()), "-A", "has another UID"),
        (overdue_pod().to_string(), "--cause=node_unreachable", "--cause may miss pods"),
    ] {
        let arguments = ["list", "-f", "-", "--now", "2030-01-01T01:00:00Z", flags];
        assert_has(&run_with_input(command(PLUGIN).args(arguments), input).failed(), &[cause]);
    }
    assert_has(&list(healthy.to_string()).stderr, &["No stuck pods found in the files, whose pods are in", "default"]);
}

#[test]
fn a_malformed_timestamp_or_pod_affects_that_pod_only() {
    let malformed = [json!("2030-01-01T00:00:00"), json!("yesterday"), json!(1893456000), json!("")];
    let mut pods: Vec<Value> =
        malformed.into_iter().enumerate().map(|(n, time)| saved_pod(&format!("q{n}"), time)).collect();
    pods.extend([overdue_pod(), Pod(saved_pod("broken", json!("x"))).with(json!({"spec": {"containers": SECRET}})).0]);
    let output = list(json!({"kind": "List", "items": pods}).to_string());
    assert_has(&output.stderr, &["skipped Pod broken in standard input: spec: containers: expected a list"]);
    assert!(output.code == Some(1) && !output.stderr.contains(SECRET));
    let classes: Vec<Value> =
        parse(output.stdout)["items"].as_array().unwrap().iter().map(|item| item["classification"].clone()).collect();
    assert_eq!(classes, [vec!["node_cleanup"], vec!["invalid_timestamp"; 4]].concat());
}

#[test]
fn an_unreadable_file_gives_its_name_the_place_and_the_reason() {
    let cut = format!("{:#}", overdue_pod());
    for (input, parts) in [
        (cut.as_bytes()[..cut.len() - 9].to_vec(), ["invalid JSON", "line"]),
        (format!("kind: Pod\nspec:\n  value: \"{SECRET}\n other: [").into(), ["invalid YAML", "line"]),
        (b"NAME   READY   STATUS\np      1/1     Terminating\n".to_vec(), ["a table", "-o json"]),
        (b"kind: Pod\nname: caf\xe9\n".to_vec(), ["line 2", "not UTF-8"]),
        (b"kind: Pod\nkind: Pod\n".to_vec(), ["line 2", "---"]),
        (cut.replace("\"Pod\"", "\"pod\"").into(), ["object 1", "does not spell"]),
        (cut.replace("\"Pod\"", "\"Pod.\"").into(), ["object 1", "does not spell"]),
        (b"\xfd7zXZ\0".to_vec(), ["xz", "unpack"]),
        (Vec::new(), ["it is empty", "error"]),
    ] {
        let message = list(input).failed();
        assert_has(&message, &[&["cannot read standard input"], &parts[..]].concat());
        assert!(!message.contains(SECRET) && message.lines().count() == 1, "{message}");
    }
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(257 << 20).unwrap();
    assert_has(&run(command(PLUGIN).args(["list", "-f"]).arg(huge.path())).failed(), &["over 256 MiB"]);
    assert_has(
        &run(command(PLUGIN).args(["list", "-f", "/no/such.json"])).failed(),
        &["/no/such.json", "No such file"],
    );
}

#[test]
fn the_readme_shows_what_the_example_dump_gives() {
    let readme = std::fs::read_to_string(repository("README.md")).unwrap();
    let (line, shown) =
        readme.split_once("$ kubectl stuck ").unwrap().1.split_once("```").unwrap().0.split_once('\n').unwrap();
    assert_eq!(run(command(PLUGIN).current_dir(repository("")).args(line.split(' '))).ok(), shown);
}
