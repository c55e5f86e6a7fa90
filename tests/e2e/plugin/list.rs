use harness::load::{SERIAL, Template};
use harness::objects::*;
use harness::plane::Plane;
use harness::process::{command, free_port, run};
use harness::{cases, wait};
use serde_json::{Value, json};

use super::{PLUGIN, assert_has, on_terminal, parse, plugin_as, stuck};
use crate::{cluster, exporter};

#[test]
fn the_plugin_and_the_exporter_give_the_same_items() {
    let plane = Plane::start();
    let expected = cases::strand_all(&plane);
    let listed = || parse(stuck(&plane, "list -A -o json --threshold 0").ok())["items"].as_array().unwrap().clone();
    crate::causes::assert_verdicts(listed, &expected);
    let timeless = |mut items: Vec<Value>| {
        items.iter_mut().for_each(|item| drop(item["overdue_seconds"].take()));
        items
    };
    let exporter = exporter(&plane, &[]);
    wait::equal_within(5, || timeless(exporter.items()), timeless(listed()));
}

#[test]
fn filters_formats_and_exit_codes_follow_kubectl() {
    let plane = Plane::start();
    cases::strand_realistic(&plane);
    plane.strand(Pod::new("shutting-down").namespace("training").grace(600));
    let names =
        |flags: &str| stuck(&plane, &format!("list -o name {flags}")).ok().replace("pod/", "").replace('\n', " ");
    assert_eq!(names("-A"), "pretrain-70b-0 tokenize-x7k2p finetune-1 eval-7 checkpoint-upload ");
    assert_eq!(names("-n default"), "");
    assert_has(&stuck(&plane, "list -n trainng").failed(), &["there is no namespace trainng"]);
    assert_has(&stuck(&plane, "list -A --node typo").stderr, &["No stuck pods match the filters"]);
    assert_eq!(names("-A --node cpu-01 --classification finalizer,unbound"), "tokenize-x7k2p ");
    assert_eq!(names("-A --cause node_unreachable"), "eval-7 ");
    assert_eq!(names("-A -l kueue.x-k8s.io/pod-group-name=finetune"), "finetune-1 ");
    assert_eq!(names("-A --threshold 1d"), "pretrain-70b-0 ");
    assert!(names("-n training --all").ends_with("shutting-down "));
    assert_eq!(
        ["-A", "-n default", "-A --all --node node-1"]
            .map(|flags| stuck(&plane, &format!("list --exit-code {flags}")).code),
        [3, 0, 0].map(Some)
    );

    let table = stuck(&plane, "list -n training -o wide").ok();
    assert_has(&table, &["FINALIZERS", "2d 2h", "Job/tokenize", "/research/pretrain-70b/0:3"]);
    assert!(table.starts_with("NAME ") && !table.contains('\u{1b}'));
    assert!(on_terminal(&plane, "list -A", "").ok().contains("\u{1b}[31m"), "colour only on a terminal");
}

#[test]
fn rows_can_be_grouped_sorted_and_given_labels_and_a_terminal_gets_a_total() {
    let plane = Plane::start();
    plane.namespace("other");
    let member = |name: &str, node: &str| {
        Pod::new(name).node(node).gpus(8).owner("StatefulSet", "llama", "uid").label("example.com/team", "vision")
    };
    plane.plant(member("llama-0", "a"), 3600);
    plane.plant(member("llama-1", "b"), 7200);
    plane.plant(member("namesake", "b").namespace("other").gpus(1), 36000);
    plane.plant(Pod::new("done").node("c").gpus(4).grace(0).finalizers(&[KUEUE]).finished(), 72000);
    let rows = |flags: &str| -> Vec<String> {
        let table = stuck(&plane, &format!("list -A {flags}")).ok();
        table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    };
    let titles = "NAMESPACE NAME NODE OVERDUE CLASSIFICATION CAUSE MAY-BE-RUNNING GPUS IRIS-TASK-ID";
    assert_eq!((&*rows("-o table")[0], rows("-o table").len()), (titles, 5), "piped, there is no total");
    let labelled = rows("-L example.com/team,absent");
    assert!(labelled[0].ends_with("ID TEAM ABSENT") && labelled[2].ends_with(" vision <none>"), "{labelled:?}");
    assert_eq!(rows("-o name --sort-by gpus"), ["pod/llama-1", "pod/llama-0", "pod/done", "pod/namesake"]);
    assert_eq!(rows("-o name --sort-by .spec.nodeName")[..2], ["pod/llama-0", "pod/namesake"]);

    let groups = rows("--group-by workload --sort-by gpu-hours -L example.com/team");
    assert_eq!(groups[0], "NAMESPACE WORKLOAD PODS NODES GPUS GPU-HOURS OVERDUE CAUSES TEAM");
    let starts =
        ["default StatefulSet/llama 2 2 16 24.", "other StatefulSet/llama 1 1 1 10.0", "default <none> 1 1 0 0.0"];
    assert!(
        groups.len() == 4 && groups[1..].iter().zip(starts).all(|(row, start)| row.starts_with(start)),
        "{groups:?}"
    );
    for (key, expected) in [("node", "b"), ("cause", "node_missing"), ("namespace", "default")] {
        let answer = parse(stuck(&plane, &format!("list -A -o json --group-by {key} --sort-by pods")).ok());
        assert_eq!((&answer["groups"][0][key], answer["items"].as_array().unwrap().len()), (&json!(expected), 4));
    }
    assert_has(&stuck(&plane, "list --group-by node -o name").failed(), &["leave out --group-by"]);
    let shown = on_terminal(&plane, "list -A", "").ok();
    assert_has(&shown, &["WORKLOAD", "Total: 4 pods on 3 nodes, 17 GPUs held, 34."]);
}

#[test]
fn an_unreachable_cluster_is_reported_and_hides_no_other() {
    let plane = cluster();
    plane.plant(Pod::new("p"), 600);
    let mut config = parse(std::fs::read_to_string(&plane.kubeconfig).unwrap());
    let dead = json!({"name": "dead", "cluster": {"server": format!("http://127.0.0.1:{}", free_port())}});
    config["clusters"].as_array_mut().unwrap().push(dead);
    let contexts = [("dead", "dead"), ("twin", "c")]
        .map(|(name, cluster)| json!({"name": name, "context": {"cluster": cluster, "user": "u"}}));
    config["contexts"].as_array_mut().unwrap().extend(contexts);
    let kubeconfig = plane.write_file("three", config.to_string());

    let output = run(&mut plugin_as(&plane, kubeconfig.as_ref(), "list -o json --context dead --context twin"));
    let answer = parse(output.stdout);
    assert_eq!(
        (output.code, [0, 1].map(|index| answer["items"][index]["context"].clone())),
        (Some(1), [json!("loopback"), json!("twin")])
    );
    assert!(
        output.stderr.contains("context dead: cannot list pods") && answer["errors"].as_array().unwrap().len() == 1
    );

    let alone = run(command(PLUGIN).args(["list", "-o", "json", "--kubeconfig", &kubeconfig, "--context", "dead"]));
    assert_eq!((alone.code, alone.stdout.as_str()), (Some(1), ""), "blind is not an empty list");
}

#[test]
fn partial_permissions_give_an_answer_that_says_what_it_lacks() {
    let plane = cluster();
    plane.plant(Pod::new("p").node("gone").finalizers(&[KUEUE]), 600);
    let kubeconfig = plane.kubeconfig_with_token(&plane.user("tenant"));
    plane.grant("tenant", Some("default"), read_only(&["pods"]));
    let tenant = |arguments: &str| run(&mut plugin_as(&plane, &kubeconfig, arguments));
    let listed = wait::until(|| tenant("list"), |output| output.code == Some(0));
    assert_has(&listed.stdout, &["containers_running"]);
    assert_has(&listed.stderr, &["could not see nodes", "could not see events"]);
    assert_has(&tenant("list -A").failed(), &["forbidden"]);
    assert_has(&tenant("list --cause node_missing").failed(), &["--cause may miss pods"]);
    let explained = tenant("explain p --probe").ok();
    assert_has(&explained, &["Could not see", "mutatingwebhookconfigurations", "there may be more", "a dry run of"]);
    assert!(!explained.contains("REFUSED"));
}

#[test]
fn a_listing_of_many_pages_is_whole_and_shows_progress() {
    let plane = cluster();
    plane.node(&harness::load::node_name(0));
    Template::pod(&plane, Pod::new(&format!("p-{SERIAL}")), true).fill(&plane, 4100, 41);
    let list = |cause: &str| stuck(&plane, &format!("list --threshold 0 -o name --cause {cause}")).ok().lines().count();
    wait::equal(|| (list("containers_running"), list("node_missing")), (100, 4000));
    assert_has(&on_terminal(&plane, "list --node none", "").ok(), &["Read 4000 pods"]);
}
