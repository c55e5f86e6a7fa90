use harness::cases;
use harness::objects::*;
use harness::plane::Plane;
use harness::process::{Output, run};
use harness::proxy::Proxy;
use serde_json::{Value, json};

use super::*;
use crate::cluster;

fn explain(plane: &Plane, arguments: &str) -> Value {
    parse(stuck(plane, &format!("explain -o json {arguments}")).ok())
}

fn step_ids(explanation: &Value) -> Vec<&str> {
    explanation["next_steps"].as_array().unwrap().iter().map(|step| step["id"].as_str().unwrap()).collect()
}

fn commands<'a>(explanation: &'a Value, id: &str) -> Vec<&'a str> {
    let steps = explanation["next_steps"].as_array().unwrap().iter().filter(|step| step["id"] == id);
    steps.flat_map(|step| step["commands"].as_array().unwrap()).map(|command| command.as_str().unwrap()).collect()
}

fn paste(plane: &Plane, shell: &str, line: &str) -> Output {
    run(with_plugin(plane, shell).current_dir(plane.path("")).args(["-c", line]))
}

#[test]
fn for_every_case_proof_comes_before_any_removal_and_the_looks_run() {
    let plane = Plane::start();
    let expected = cases::strand_all(&plane);
    stand_ins::install_working(&plane);
    harness::wait::equal(|| stuck(&plane, "list -A -o name --threshold 0").ok().lines().count(), expected.len());
    for (name, (_, cause, may_be_running)) in expected {
        let explanation = explain(&plane, &format!("pod/{name} -A --threshold 0"));
        assert_eq!(explanation["cause"], cause);
        let ids = step_ids(&explanation);
        let before_proof = ids.split(|id| *id == "proof").next().unwrap();
        let removes = |ids: &[&str]| ids.contains(&"force-delete") || ids.contains(&"remove-finalizer");
        let is_on_a_node = explanation["node"] != "" && explanation["deletion_grace_period_seconds"] != 0;
        assert!(!(may_be_running || is_on_a_node) || !removes(before_proof), "{name}: {ids:?}");
        assert!(may_be_running || is_on_a_node || !ids.contains(&"reboot"), "{name}: {ids:?}");
        let needs_repair =
            ["startup_pending", "sandbox_teardown_failed", "bad_timestamp", "kubelet_cleanup_pending"].contains(&cause);
        assert_eq!((removes(&ids), ids.contains(&"escalate")), (!needs_repair, needs_repair), "{name}: {ids:?}");
        assert!(!explanation.to_string().contains(SECRET));
        commands(&explanation, "look").iter().for_each(|line| drop(paste(&plane, "sh", line).ok()));
    }
    assert_eq!(step_ids(&explain(&plane, "within-long-grace")), ["wait"]);
}

#[test]
fn pasted_commands_carry_a_hostile_id_intact_and_touch_only_that_uid() {
    let plane = cluster();
    stand_ins::install_working(&plane);
    let job = "/u/it's \"a\" $(touch pwned) `touch pwned`;\\ !x *\n\u{1b}[2J\u{9b}\u{202e}é";
    let hostile = || Pod::new("p").iris(&format!("{job}/7")).finalizers(&[KUEUE, "example.com/b"]);
    plane.plant(hostile(), 600);
    for format in [
        "explain p -o text",
        "explain p -o markdown",
        "explain p -o json",
        "list -o wide",
        "list -o json",
        "list -o yaml",
    ] {
        let output = stuck(&plane, format).ok();
        assert!(!output.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'), "{format}: {output:?}");
    }
    let yaml: Value = serde_saphyr::from_str(&stuck(&plane, "list -o yaml").ok()).unwrap();
    assert_eq!((&yaml["items"][0]["iris_job"], &yaml["items"][0]["finalizers"][1]), (&json!(job), &json!(KUEUE)));

    let (old, attempt) = (explain(&plane, "p --iris-cluster prod"), format!("{job}/7:0"));
    let text = stuck(&plane, "explain p --iris-cluster prod").ok();
    let paste_all = |explanation: &Value, id: &str, shell: &str| -> Vec<Option<i32>> {
        commands(explanation, id).iter().map(|line| paste(&plane, shell, line).code).collect()
    };
    for (id, shell) in [("stop-job", "sh"), ("preempt-attempt", "bash")] {
        assert_has(&text, &commands(&old, id));
        paste_all(&old, id, shell);
    }
    let expected = [vec!["job", "cancel", job], vec!["attempt", "preempt", &attempt]];
    assert_eq!(stand_ins::calls(&plane), expected.map(|call| [vec!["iris", "--cluster=prod"], call].concat()));
    assert!(!plane.path("pwned").exists());
    assert_ne!(
        paste_all(&explain(&plane, "p"), "stop-job", "sh")[0],
        Some(0),
        "the shell refuses until the cluster is named"
    );

    plane.etcd_delete(&hostile().etcd_key());
    let replacement = plane.plant(hostile(), 600);
    let before = plane.get(&replacement.path());
    for id in ["delete", "force-delete", "remove-finalizer"] {
        assert!(paste_all(&old, id, "sh").iter().all(|code| *code == Some(1)), "{id}");
    }
    assert_eq!(plane.get(&replacement.path()), before);

    let new = explain(&plane, "p");
    for id in ["cordon", "delete", "reboot", "proof", "force-delete", "remove-finalizer", "verify", "uncordon"] {
        assert_eq!(plane.exists(&replacement.path()), !["verify", "uncordon"].contains(&id), "before {id}");
        let outputs: Vec<String> = commands(&new, id).iter().map(|line| paste(&plane, "sh", line).ok()).collect();
        assert!(!outputs.is_empty() && !outputs.concat().contains(SECRET), "{id}");
    }
}

#[test]
fn the_probe_names_a_real_webhook_that_injects_on_update_and_changes_nothing() {
    let plane = cluster();
    let pod = job_pod_behind_injector(&plane);
    let service = json!({"service": {"namespace": "default", "name": "policy"}});
    let mut hooks = ["dead", "elsewhere", "on-create"].map(|name| {
        webhook(&format!("{name}.example.com"), service.clone(), if name == "on-create" { "CREATE" } else { "*" })
    });
    hooks.iter_mut().for_each(|hook| hook["failurePolicy"] = "Ignore".into());
    hooks[1]["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": "other"}});
    // Validating webhooks come after the refusal, so the server never calls this Service.
    plane.post(&WEBHOOKS.replace("mutating", "validating"), json!({"metadata": {"name": "policy"}, "webhooks": hooks}));

    let (before, proxy) = (plane.get(&pod.path()), Proxy::start(&plane));
    run(&mut plugin_as(&plane, &proxy.kubeconfig, "explain tracked")).ok();
    assert!(proxy.requests(|request| request.method != "GET").is_empty());
    let text = stuck(&plane, "explain tracked --probe").ok();
    assert_has(
        &text,
        &[
            "job_missing",
            "owned by the Job controller",
            "REFUSED",
            "may not add or remove containers",
            "Suspect: inject.example.com.",
        ],
    );
    assert_has(
        &text,
        &[
            "dead.example.com (validating, in policy, failure policy Ignore): Service default/policy has NO ready endpoints",
        ],
    );
    assert!(!text.contains("elsewhere.example.com") && !text.contains("on-create.example.com"));
    assert_eq!(plane.get(&pod.path()), before);

    let endpoints = json!([{"addresses": ["192.0.2.1"]}, {"addresses": ["192.0.2.2"], "conditions": {"ready": false}}]);
    let slice = json!({"metadata": {"name": "s", "labels": {"kubernetes.io/service-name": "policy"}}, "addressType": "IPv4", "endpoints": endpoints});
    plane.post("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", slice);
    assert_eq!(explain(&plane, "tracked")["webhooks"][1]["ready_endpoints"], 1);
}

#[test]
fn the_printed_recover_command_keeps_the_flags_of_explain() {
    let plane = cluster();
    ["iris", "cloud"].iter().for_each(|name| stand_ins::install(&plane, name, ""));
    plane.plant(Pod::new("p").iris("/u/job/0:0"), 10);
    let explanation =
        explain(&plane, "p --threshold 1.5 --iris-cluster prod --older-iris --reboot-command cloud\t{node}");
    let approvals = "--approve cordon,quiesce,delete,reboot --retry-policy stop-job --timeout 8s";
    paste(&plane, "sh", &format!("{} {approvals}", commands(&explanation, "recover")[0])).failed();
    assert_eq!(stand_ins::lines(&plane), ["iris --cluster=prod job stop /u/job --no-include-children", "cloud node-1"]);
}

#[test]
fn it_shows_every_blocker_both_event_formats_the_jobs_other_pods_and_what_a_reboot_hits() {
    let plane = cluster();
    plane.node("node-2");
    plane.patch(&node_path("node-1"), json!({"spec": {"unschedulable": true}}));
    plane.set_ready("node-1", "False");
    let member = |name: &str, index: u8| {
        Pod::new(name).iris(&format!("/u/job/{index}:2")).finalizers(&[KUEUE]).owner("Job", "deleted", "job-uid")
    };
    let pod = plane.plant(member("p", 0), 600);
    plane.plant(member("sibling", 1).node("node-2"), 600);
    let volumes = json!([{"name": "scratch", "emptyDir": {}}, {"name": "data", "persistentVolumeClaim": {"claimName": "checkpoints"}}]);
    plane.create(
        Pod::new("neighbour")
            .gpus(4)
            .iris("/v/other/3:1")
            .label("app", "db")
            .with(json!({"spec": {"volumes": volumes}})),
    );
    let budget =
        json!({"metadata": {"name": "db"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}});
    plane.post("/apis/policy/v1/namespaces/default/poddisruptionbudgets", budget);
    plane.event(&pod, "FailedPreStopHook", &format!("hook [login {SECRET}] failed"));
    plane.event(&pod.clone().with(json!({"metadata": {"uid": "earlier"}})), "FailedKillPod", "about an earlier pod");
    let new_format = json!({
        "metadata": {"name": "new"}, "eventTime": "2026-01-01T00:00:00.000000Z", "type": "Warning", "action": "Kill",
        "reason": "ExceededGracePeriod", "note": "did not stop in time", "reportingController": "kubelet", "reportingInstance": "node-1",
        "series": {"count": 7, "lastObservedTime": "2026-01-02T00:00:00.000000Z"},
        "regarding": {"kind": "Pod", "namespace": "default", "name": "p", "uid": pod.uid()},
    });
    plane.post("/apis/events.k8s.io/v1/namespaces/default/events", new_format);

    let explanation = explain(&plane, "p");
    let blockers: Vec<&Value> =
        explanation["blockers"].as_array().unwrap().iter().map(|blocker| &blocker["kind"]).collect();
    assert_eq!(blockers, ["node_lock", "node", "finalizer_lock", "owner"]);
    for id in ["cordon", "uncordon"] {
        let mut all = commands(&explanation, id);
        all.retain(|command| !command.contains(" taint node "));
        assert!(matches!(all[..], [only] if only.ends_with(&format!(" {id} node-2"))));
    }
    assert_has(&paste(&plane, "sh", commands(&explanation, "gang")[0]).ok(), &["Pod default/sibling is stuck"]);
    let text = stuck(&plane, "explain p").ok();
    assert_has(
        &text,
        &[
            "2026-01-02T00:00:00Z ExceededGracePeriod (x7): did not stop in time",
            "FailedPreStopHook (x3): hook [login [redacted]] failed",
            "Attempt: /u/job/0:2",
            "Also stuck, in its gang: sibling on node-2",
            "The node is already cordoned. It has 8 allocatable GPUs, and its boot ID is boot-1.",
            "default/neighbour: NO OWNER, so nothing recreates it; 4 GPUs; Iris /v/other/3:1; volume claims checkpoints; emptyDir data in scratch; disruption budget db",
        ],
    );
    assert!(!text.contains("about an earlier pod"));
    assert_has(&stuck(&plane, "explain p -o markdown").ok(), &["## Pod default/p is stuck", "### Next steps", "```sh"]);
    assert_has(&stuck(&plane, "explain neighbour").ok(), &["not being deleted"]);
}

#[test]
fn an_iris_config_gives_the_connection_and_cluster_and_a_long_id_is_printed_whole() {
    let plane = cluster();
    plane.namespace("iris");
    let id = format!("/u/{}/0:1", "j".repeat(2000));
    plane.plant(Pod::new("p").namespace("iris").iris(&id), 600);
    let file = plane.kubeconfig.file_name().unwrap().display();
    let config = format!(
        "\u{feff}platform:\r\n  coreweave:\r\n    kubeconfig_path: ~/{file}\r\n    kube_context: loopback\r\n    namespace: iris\r\n"
    );
    let config = plane.write_file("cw-east.yaml", config);
    let explain =
        |extra: &[&str]| run(with_plugin(&plane, PLUGIN).args(["explain", "p", "--iris-config", &config]).args(extra));
    let cordon =
        format!("kubectl --kubeconfig {} --context loopback -n iris cordon node-1", plane.kubeconfig.display());
    assert_has(&explain(&[]).ok(), &[&format!("iris --config {config} attempt preempt {id}"), &cordon]);
    assert_has(&explain(&["--context", "other"]).failed(), &["the Iris config is for \"loopback\""]);
}
