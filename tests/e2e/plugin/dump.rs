//! `kubectl stuck dump` gives the cluster's answers, and none of its secrets.

use std::path::Path;

use harness::cases;
use harness::objects::*;
use harness::plane::Plane;
use harness::process::{command, repository, run, run_with_input};
use serde_json::{Value, json};

use super::{PLUGIN, assert_has, parse, plugin_as, stuck};

/// Without the clock, and with commands that name their cluster alike.
pub(super) fn comparable(mut answer: Value) -> Value {
    fn strip(value: &mut Value, cluster: &regex::Regex) {
        match value {
            Value::Object(members) => {
                members.retain(|key, _| !["overdue_seconds", "observed_at", "context"].contains(&key.as_str()));
                members.values_mut().for_each(|member| strip(member, cluster));
            }
            Value::Array(entries) => entries.iter_mut().for_each(|entry| strip(entry, cluster)),
            Value::String(text) => *text = cluster.replace_all(text, "").into(),
            _ => {}
        }
    }
    strip(
        &mut answer,
        &regex::Regex::new(r"KUBECONFIG=\S+ | --(kubeconfig|context) \S+|\d+[dhms]( \d+[hms])?\b").unwrap(),
    );
    answer
}

/// Saves a dump, and asks it and the cluster each question. Returns the dump.
#[track_caller]
pub fn assert_same_answers(plane: &Plane, kubeconfig: &Path, flags: &str, questions: &[String]) -> String {
    let saved = run(&mut plugin_as(plane, kubeconfig, format!("dump {flags}").trim())).ok();
    for question in questions.iter().map(|question| format!("{question} --threshold 0 --object-threshold 0 -o json")) {
        let live = run(&mut plugin_as(plane, kubeconfig, &question));
        let replayed = run_with_input(command(PLUGIN).args(question.split(' ')).args(["-f", "-"]), &saved);
        assert_eq!(replayed.code, live.code, "{question}: {}", replayed.stderr);
        assert_eq!(comparable(parse(replayed.stdout)), comparable(parse(live.ok())), "{question}");
    }
    saved
}

/// A pod with the secret in every place that takes free text, and a volume that has it too.
fn strand_careless_pod(plane: &Plane) {
    let handler = json!({"exec": {"command": ["login", SECRET]}});
    let csi = json!({"driver": "disk.example", "volumeAttributes": {"key": SECRET}});
    let container = json!({
        "name": "task", "image": "i", "command": [SECRET], "args": [SECRET], "env": [{"name": "KEY", "value": SECRET}],
        "lifecycle": {"preStop": handler}, "livenessProbe": {"httpGet": {"port": 1, "httpHeaders": [{"name": "a", "value": SECRET}]}},
    });
    let volumes =
        json!([{"name": "inline", "csi": csi}, {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let pod = Pod::new("careless").state("Failed", json!({"terminated": {"exitCode": 1, "message": SECRET}}));
    let pod = plane.strand(pod.with(json!({"spec": {"containers": [container], "volumes": volumes}})));
    plane.event(&pod, "FailedPreStopHook", &format!("the hook failed with KEY={SECRET}"));
    let healthy = plane.create(Pod::new("neighbour").env("OTHER", "another-s3cret").iris("/user/job/1:0"));
    plane.event(&healthy, "FailedKillPod", "another-s3cret");
    plane.node("elsewhere");
    plane.namespace("quiet");
    plane.create(Pod::new("unrelated").namespace("quiet").node("elsewhere"));

    let metadata = json!({"name": "data", "annotations": {"note": SECRET}, "finalizers": ["example.com/hold"]});
    let (modes, size) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}));
    let mut volume = json!({"accessModes": modes, "capacity": size, "csi": csi, "mountOptions": [SECRET]});
    volume["csi"]["volumeHandle"] = "handle".into();
    plane.post("/api/v1/persistentvolumes", json!({"metadata": metadata, "spec": volume}));
    let claim = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": "data"});
    plane.post("/api/v1/namespaces/default/persistentvolumeclaims", json!({"metadata": metadata, "spec": claim}));
    plane.namespace("doomed");
    plane.post("/api/v1/namespaces/doomed/secrets", json!({"metadata": metadata, "stringData": {"key": SECRET}}));
    for path in ["persistentvolumes/data", "namespaces/default/persistentvolumeclaims/data", "namespaces/doomed"] {
        plane.delete(&format!("/api/v1/{path}"));
    }
    let template = Pod::new("of-job").env("KEY", SECRET);
    let uid = plane.job("living", &template);
    plane.strand(template.owner("Job", "living", &uid));
    let hook = super::webhook("hook.example.com", json!({"url": format!("https://127.0.0.1:1/{SECRET}")}), "UPDATE");
    plane.post(super::WEBHOOKS, json!({"metadata": {"name": "hook"}, "webhooks": [hook]}));
}

#[test]
fn a_dump_gives_the_answers_of_its_cluster_and_holds_no_secret() {
    let plane = Plane::start();
    cases::strand_all(&plane);
    strand_careless_pod(&plane);
    let varied = ["wedged-in-gang", "on-deleted-node", "network-plugin", "storage-driver", "job-deleted", "orphaned"];
    let targets = varied.into_iter().chain(["careless", "of-job", "pv/data", "pvc/data", "ns/doomed"]);
    let lists = [
        "list -A",
        "list -A --all",
        "list -n finalized",
        "list -A -l a=b",
        "explain -n default --node powered-off",
        "explain -n default --cause node_unreachable",
        "explain -A -n default --node-selector !absent",
        "explain -A -n default",
        "list -A --kind all",
        "explain default/wedged",
    ]
    .map(String::from);
    let questions: Vec<String> = targets.map(|name| format!("explain -A {name}")).chain(lists).collect();
    let saved = assert_same_answers(&plane, &plane.kubeconfig, "-A", &questions);
    for absent in [SECRET, "another-s3cret", "unrelated", "\"data\":", "managedFields"] {
        assert!(!saved.contains(absent), "{absent}");
    }
    let healthy = run_with_input(command(PLUGIN).args(["explain", "quiet/unrelated", "-f", "-"]), saved);
    assert_has(&healthy.failed(), &["not in the dump"]);
}

#[test]
fn the_chart_s_reader_sees_all_that_explain_reads_and_can_change_nothing() {
    let plane = crate::cluster();
    strand_careless_pod(&plane);
    let reader = json!({"kind": "User", "name": "support", "apiGroup": "rbac.authorization.k8s.io"});
    crate::deployment::helm_install(
        &plane,
        "ops",
        json!({"pluginRoles": {"readers": [reader]}, "agent": {"enabled": true}}),
    );
    for target in ["careless", "of-job", "pv/data"] {
        let explain =
            |identity: &str| comparable(parse(stuck(&plane, &format!("explain {target} -o json{identity}")).ok()));
        let [as_reader, as_admin] =
            [" --as support", ""].map(|identity| explain(identity).to_string().replace(" --as support", ""));
        assert_eq!(as_reader, as_admin);
    }
    for denied in
        ["patch pods", "delete pods", "patch nodes", "list secrets", "get pods --subresource proxy", "get leases"]
    {
        let answer = run(plane.tool("kubectl").args(["auth", "can-i", "--as=support"]).args(denied.split(' ')));
        assert_eq!(answer.stdout, "no\n", "{denied}");
    }
}

#[test]
fn what_a_dump_could_not_read_stays_unknown() {
    let plane = crate::cluster();
    let pod = Pod::new("p").grace(0).finalizers(&[JOB_TRACKING]).owner("Job", "deleted", "job-uid");
    plane.plant(pod.state("Failed", terminated(1, "Error")), 600);
    let kubeconfig = plane.kubeconfig_with_token(&plane.user("narrow"));
    assert_has(&run(&mut plugin_as(&plane, &kubeconfig, "dump")).failed(), &["cannot list pods", "forbidden"]);
    assert_has(&stuck(&plane, "dump -n typo").failed(), &["there is no namespace typo"]);

    plane.grant("narrow", Some("default"), read_only(&["pods"]));
    harness::wait::equal(|| run(&mut plugin_as(&plane, &kubeconfig, "list")).code, Some(0));
    let saved = assert_same_answers(&plane, &kubeconfig, "", &["list".into(), "explain p".into()]);
    let reads = parse(saved.clone())["reads"].as_array().unwrap().clone();
    let status = |kind: &str| {
        let is_it = |read: &&Value| read["kind"] == kind && read["namespace"] == "default";
        reads.iter().find(is_it).unwrap()["error"]["code"].clone()
    };
    assert_eq!(["Pod", "Job"].map(status), [Value::Null, json!(403)]);
    let elsewhere = run_with_input(command(PLUGIN).args(["list", "-n", "other", "-f", "-"]), saved);
    assert_has(&elsewhere.failed(), &["in the default namespace"]);
}

#[test]
fn a_dump_of_version_1_still_opens_and_a_later_one_is_refused() {
    let saved = std::fs::read_to_string(repository("tests/fixtures/dump-v1.json")).unwrap();
    let list = |saved: &str| run_with_input(command(PLUGIN).args(["list", "-o", "json", "-f", "-"]), saved);
    let items = parse(list(&saved).ok())["items"].as_array().unwrap().clone();
    let causes: Vec<&Value> = items.iter().map(|item| &item["cause"]).collect();
    assert_eq!(causes[..2], ["container_kill_failed", "job_missing"]);
    assert_eq!(items[0]["overdue_seconds"].as_i64().unwrap() / 3600, 50, "as of when it was saved");
    assert_has(&list(&saved.replace("\"version\": 1", "\"version\": 3")).failed(), &["version 3", "upgrade"]);
    assert_has(&list(&saved.repeat(2)).failed(), &["read alone"]);
}

#[test]
fn a_dump_that_has_lost_an_object_is_refused() {
    let plane = crate::cluster();
    plane.plant(Pod::new("p"), 600);
    let saved = stuck(&plane, "dump").ok();
    let cut: String = saved.split_inclusive('\n').filter(|line| !line.contains("\"nodeInfo\"")).collect();
    assert_eq!(cut.lines().count() + 1, saved.lines().count());
    assert_has(&run_with_input(command(PLUGIN).args(["list", "-f", "-"]), cut).failed(), &["damaged dump"]);
}
