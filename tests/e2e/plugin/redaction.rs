//! What is hidden of the text that an event quotes, and what stays.

use harness::objects::*;
use harness::process::run_with_input;

use super::recovering::*;
use super::*;

/// A pod with a marker of its own in each field that can hold a secret. Each marker begins with `MARK`.
fn marked_pod() -> Pod {
    let container = |name: &str| {
        let mark = |field: &str| format!("MARK-{name}-{field}");
        let exec = |field: &str| json!({"exec": {"command": ["sh", "-c", format!("login {} now", mark(field))]}});
        let http = |field: &str| {
            let header = json!({"name": "Authorization", "value": mark(&format!("{field}-header"))});
            json!({"httpGet": {"port": 80, "path": format!("/?key={}", mark(field)), "httpHeaders": [header]}})
        };
        json!({
            "name": name, "image": "trainer", "workingDir": format!("/{}", mark("directory")),
            "command": [mark("command")], "args": [format!("--api-key={}", mark("flag")), "--token", mark("argument")],
            "env": [
                {"name": "KEY", "value": mark("variable")},
                {"name": "FROM_SECRET", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}},
            ],
            "livenessProbe": exec("liveness"), "readinessProbe": http("readiness"), "startupProbe": exec("startup"),
            "lifecycle": {"postStart": http("start"), "preStop": exec("stop")},
        })
    };
    let mut sidecar = container("sidecar");
    sidecar["restartPolicy"] = "Always".into();
    let volumes = json!([
        {"name": "a", "csi": {"driver": "disk.example", "volumeAttributes": {"key": "MARK-attribute"}}},
        {"name": "b", "flexVolume": {"driver": "example/flex", "options": {"key": "MARK-option"}}},
        {"name": "c", "gitRepo": {"repository": "https://me:MARK-repository@git.example/x"}},
    ]);
    let end = json!({"terminated": {"exitCode": 137, "reason": "Error", "message": "MARK-last-words"}});
    Pod::new("wedged").state("Running", end).with(json!({
        "metadata": {"annotations": {"example.com/note": "MARK-annotation"}},
        "spec": {"containers": [container("task")], "initContainers": [sidecar], "volumes": volumes},
    }))
}

#[test]
fn no_secret_that_an_event_quotes_reaches_any_output() {
    let plane = rack(0);
    let pod = plane.plant(marked_pod(), 600);
    let (text, pattern) = (marked_pod().0.to_string(), regex::Regex::new("MARK[a-z-]+").unwrap());
    let of_the_pod =
        Vec::from_iter(pattern.find_iter(&text).map(|mark| format!("the value {} was refused", mark.as_str())));
    assert_eq!(of_the_pod.len(), 29);
    let of_elsewhere = [
        "mount failed: mount -t cifs -o username=me,password=MARK-mount //files/x",
        r#"invalid environment variable "FROM_SECRET=MARK-secret and more""#,
        "FROM_SECRET: MARK-secret is malformed",
        "pull from https://robot:MARK-login@images.example/v2 failed",
    ];
    let mut seen = String::new();
    for (index, message) in of_the_pod.iter().map(String::as_str).chain(of_elsewhere).enumerate() {
        plane.event(&pod, &format!("Reason{index}"), message);
        // Only the latest events are printed.
        if index % 5 == 0 {
            seen += &stuck(&plane, "explain wedged -o json").ok();
        }
    }
    plane.event(&pod, "FailedKillPod", &format!("{KILL_CONTAINER} {} {}", of_elsewhere[0], of_the_pod[..9].join(" ")));
    let fault = json!({"type": "MountError", "status": "True", "message": of_elsewhere[0]});
    plane.patch(
        "/api/v1/nodes/node-1/status",
        json!({"status": {"conditions": [{"type": "Ready", "status": "True"}, fault]}}),
    );

    for command in ["explain wedged", "explain wedged -o markdown", "explain -A -o json", "list -o yaml", "dump"] {
        seen += &stuck(&plane, command).ok();
    }
    seen += &on_terminal(&plane, "explain wedged", "").ok();
    seen += &stuck(&plane, "recover wedged --approve cordon --escalate").failed();
    seen += &std::fs::read_to_string(plane.path(".local/state/kubectl-stuck/journal.jsonl")).unwrap();
    seen += &plane.get(&node_path("node-1"))["metadata"].to_string();
    let exporter = crate::exporter(&plane, &[]);
    wait::equal(|| exporter.item("wedged")["cause"].clone(), "container_kill_failed");
    seen.extend(["/", "/metrics", "/api/v1/stuck-pods"].map(|path| exporter.get(path).text()));
    seen += &exporter.process.log();

    assert_eq!(Vec::from_iter(pattern.find_iter(&seen).map(|mark| mark.as_str())), [""; 0]);
    assert_has(&seen, &["the value [redacted] was refused", "password=[redacted] //files/x"]);
}

#[test]
fn the_evidence_survives_in_the_cluster_and_in_a_dump() {
    let plane = rack(0);
    let keys = json!({"spec": {"volumes": [{"name": "fit-keys", "secret": {"secretName": "fit-keys"}}]}});
    let named = json!({"metadata": {"annotations": {"volcano.sh/job-name": "fit-", "example.com/job": "keys"}}});
    let starting = Pod::new("starting").state("Pending", json!({"waiting": {}})).with(keys).with(named);
    let missing = r#"MountVolume.SetUp failed for volume "fit-keys" : secret "fit-keys" not found"#;
    plane.event(&plane.plant(starting, 600), "FailedMount", missing);
    let gone =
        "Liveness probe errored: rpc error: code = NotFound desc = checking PID failed: container process not found";
    plane.event(&plane.plant(Pod::new("probed"), 600), "Unhealthy", gone);

    let saved = stuck(&plane, "dump").ok();
    let answers = |name: &str| {
        let replayed = run_with_input(command(PLUGIN).args(["explain", name, "-o", "json", "-f", "-"]), &saved);
        [stuck(&plane, &format!("explain {name} -o json")), replayed].map(|output| parse(output.ok()))
    };
    for answer in answers("starting") {
        let suspect = answer["suspects"][0].to_string();
        assert!(
            suspect.contains("fit-keys") && !suspect.contains("redacted") && !suspect.contains("driver"),
            "{suspect}"
        );
    }
    answers("probed").iter().for_each(|answer| assert_eq!(answer["events"][0]["message"], gone));
}
