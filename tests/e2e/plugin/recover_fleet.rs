//! `recover` and `explain` over many pods and nodes.

use harness::objects::*;
use harness::proxy::Proxy;

use super::recovering::*;
use super::*;

#[test]
fn a_gang_of_sixteen_with_healthy_neighbours_takes_ten_questions() {
    let plane = rack(16);
    (1..=16).for_each(|index| drop(plane.create(healthy(&format!("web-{index}"), &format!("node-{index}")))));
    let (proxy, arguments) = (Proxy::start(&plane), "recover train-1 --iris-cluster prod --timeout 20s");
    let typed = "y s y y y y OP-1 y y y ".replace(' ', "\n");
    let output = with_kubelets(&plane, || on_terminal_as(&plane, &proxy.kubeconfig, arguments, &typed)).ok();
    assert_has(
        &output,
        &["default/web-16 on node-16", "[progress] cordon: node-1, node-10", "[progress] done: node-1,"],
    );
    assert_eq!((remaining(&plane).len(), marked(&plane).len(), reboots(&plane)), (0, 0, 16));
    let requests = proxy.requests(|_| true).len();
    assert!(requests <= 1100, "{requests}");
}

#[test]
fn every_selector_gives_explain_and_recover_the_same_pods() {
    let plane = rack(0);
    plane.namespace("ml");
    plane.node("node-2");
    plane.patch(&node_path("node-2"), json!({"metadata": {"labels": {"rack": "b"}}}));
    let held = |name: &str| Pod::new(name).grace(0).finalizers(&[KUEUE]).finished();
    for pod in [
        held("a").label("team", "x"),
        held("b").node("node-2"),
        held("c").namespace("ml"),
        Pod::new("d").node("node-2"),
    ] {
        plane.plant(pod, 600);
    }
    for (selection, pods) in [
        ("a ml/c", "default/a ml/c"),
        ("-l team=x", "default/a"),
        ("--node node-1", "default/a"),
        ("--node NODE-1 -A", "default/a ml/c"),
        ("--node-selector rack=b", "default/b default/d"),
        ("--cause finalizer_pending --node node-2", "default/b"),
        ("-A", "default/a default/b default/d ml/c"),
    ] {
        let explained = parse(stuck(&plane, &format!("explain {selection} -o json")).ok());
        assert_eq!(explained["scope"]["pods"], json!(Vec::from_iter(pods.split(' '))), "{selection}");
        let recover = explained["next_steps"].as_array().unwrap().iter().find(|step| step["id"] == "recover").unwrap();
        let line = format!("{} --dry-run --full", recover["commands"][0].as_str().unwrap());
        let plan = run(with_plugin(&plane, "sh").args(["-c", &line])).ok();
        let listed =
            plan.lines().filter(|line| line.contains("), selected: ")).map(|line| line.split(' ').nth(3).unwrap());
        assert_eq!(Vec::from_iter(std::collections::BTreeSet::from_iter(listed)).join(" "), pods, "{line}");
    }
    for refused in ["recover", "recover --selector=", "recover -A --parallel 0"] {
        assert_eq!(stuck(&plane, refused).code, Some(2), "{refused}");
    }
    assert_has(&stuck(&plane, &format!("recover a typo {EVERYTHING}")).failed(), &["there is no pod default/typo"]);
    stuck(&plane, "recover -A --cause finalizer_pending --approve remove-finalizer --timeout 1s").ok();
    assert_eq!((remaining(&plane), marked(&plane).len()), (vec!["d".into()], 0));
}

#[test]
fn the_operator_bounds_the_scope_and_leaves_nodes_out() {
    let plane = rack(4);
    let refused = stuck(&plane, &format!("recover train-1 {EVERYTHING} --max-nodes 3")).failed();
    assert_has(&refused, &["steps on 4 nodes, and --max-nodes is 3"]);
    assert!(marked(&plane).is_empty());

    let arguments = "recover train-1 --by-hand quiesce --leave-out node-4 --max-nodes 3";
    on_terminal(&plane, arguments, "-node-2\ny\nn\n").failed();
    assert_eq!(marked(&plane), ["node-1", "node-3"]);
    stuck(&plane, &format!("recover train-1 {EVERYTHING}")).failed();
    stuck(&plane, &format!("recover train-1 {EVERYTHING} {}", rebooted([1, 3]))).ok();
    assert_eq!((remaining(&plane), reboots(&plane)), (vec!["train-2".into(), "train-4".into()], 2));
}

#[test]
fn reboots_overlap_up_to_the_bound_and_a_node_that_fails_holds_up_no_other() {
    let plane = rack(5);
    let (log, booted) = (plane.path("overlap"), r#"'{"status":{"nodeInfo":{"bootID":"boot-2"}}}'"#);
    // Each waits until two have begun, so that commands which run one after another never end.
    let script = format!(
        "for node; do :; done; [ $node = node-1 ] && exit 9; echo + >>{log}
         until [ $(grep -c + {log}) -ge 2 ]; do sleep 0.1; done
         echo - >>{log}; kubectl patch node $node --subresource=status -p {booted}",
        log = log.display()
    );
    stand_ins::install(&plane, "cwic", &script);
    let arguments = "recover --node-selector rack=a --approve cordon,delete,reboot --by-hand quiesce --parallel 2";
    stuck(&plane, "recover --node-selector rack=a --approve cordon").failed();
    assert_has(
        &stuck(&plane, &format!("{arguments} --timeout 20s")).failed(),
        &["exit status: 9", "pass --rebooted node-5="],
    );
    let changes =
        Vec::from_iter(std::fs::read_to_string(log).unwrap().lines().map(|line| if line == "+" { 1 } else { -1 }));
    assert_eq!((1..=changes.len()).map(|end| changes[..end].iter().sum::<i32>()).max(), Some(2));

    let finish = format!(
        "recover --node-selector rack=a --approve force-delete,remove-finalizer,uncordon --timeout 1s {}",
        rebooted(2..=5)
    );
    assert_has(&stuck(&plane, &finish).failed(), &["step delete is not approved"]);
    assert_eq!((remaining(&plane), marked(&plane)), (vec!["train-1".into()], vec!["node-1".into()]));
}

#[test]
fn a_node_whose_pod_was_force_deleted_is_recovered_once_and_only_on_evidence() {
    let (plane, pod) = wedged();
    let by_node = |flags: &str| stuck(&plane, format!("recover --node node-1 {EVERYTHING} {flags}").trim());
    plane.force_delete(&pod.path());
    plane.delete("/api/v1/namespaces/default/events");
    plane.event(&pod, "FailedKillPod", KILL_SANDBOX);
    assert_has(&by_node("").stderr, &["If a process outlived its pod there, pass --escalate"]);
    assert!(marked(&plane).is_empty());

    plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
    assert_has(&by_node("").ok(), &["default/wedged", "which has left the API"]);
    by_node("").ok();
    assert_eq!(
        (steps(&plane, "done"), marked(&plane).len()),
        (vec!["cordon".into(), "reboot".into(), "lift-taint".into(), "uncordon".into()], 0)
    );
    assert_has(&by_node("--escalate --dry-run").ok(), &["reboot (approved)"]);
    assert_has(&stuck(&plane, "recover --node node-9").failed(), &["there is no node node-9"]);
}

#[test]
fn a_node_that_is_left_out_at_the_prompt_for_a_reference_gets_none() {
    let plane = rack(3);
    (1..=3).for_each(|index| plane.make_unreachable(&format!("node-{index}")));
    let arguments =
        "recover train-1 --by-hand quiesce --approve cordon,delete,force-delete,remove-finalizer --timeout 1s";
    let output = on_terminal(&plane, arguments, "-node-2\nT-1\ny\n").ok();
    assert_has(&output, &["Record \"T-1\" as the provider's word that node-1, node-3 is off?"]);
    assert_eq!(remaining(&plane), ["train-2"]);
}
