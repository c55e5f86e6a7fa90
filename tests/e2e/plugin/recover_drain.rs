//! What happens to the healthy pods of a node that is rebooted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use harness::objects::*;
use harness::proxy::{Fault, Proxy};

use super::recovering::*;
use super::*;

#[test]
fn a_real_budget_stops_the_node_and_the_recoverer_evicts_once_it_allows() {
    let (plane, pod) = wedged();
    let group = json!({"kind": "Group", "name": "on-call", "apiGroup": "rbac.authorization.k8s.io"});
    crate::deployment::helm_install(&plane, "ops", json!({"pluginRoles": {"recoverers": [group]}}));
    let _controllers = plane.start_controller_manager("disruption");
    let web = plane.create(healthy("web", "node-1"));
    let unguarded = plane.create(healthy("cache", "node-1").label("app", "cache"));
    let daemon = plane.create(healthy("logs", "node-1").label("app", "logs").owner("DaemonSet", "logs", "uid"));
    budget(&plane, 1);
    let status = || plane.get(&format!("{BUDGETS}/web"))["status"].take();
    wait::until(status, |status| status["currentHealthy"] == 1);
    let as_recoverer = |flags: &str| recover(&plane, &format!("--as me --as-group on-call {flags}"));

    let refusal = as_recoverer("").failed();
    assert_has(&refusal, &["Budget web allows no disruption", "the eviction of default/web", "pass --skip-drain"]);
    assert!(reboots(&plane) == 0 && !is_terminating(&plane, &web) && !is_terminating(&plane, &unguarded));

    plane.force_delete(&unguarded.path());
    plane.create(healthy("replica", "elsewhere"));
    wait::until(status, |status| status["disruptionsAllowed"] == 1);
    assert_has(&with_kubelets(&plane, || as_recoverer("")).failed(), &["proof also needs the provider's word"]);
    assert!(!plane.exists(&web.path()) && !is_terminating(&plane, &daemon));
    assert!(steps(&plane, "done").ends_with(&["drain".into(), "reboot".into()]));
    assert!(!as_recoverer("--rebooted OP-1").ok().contains("forbidden"));
    assert!(!plane.exists(&pod.path()) && marked(&plane).is_empty());
}

#[test]
fn the_drain_needs_its_approval_and_the_printed_way_on_skips_it() {
    let (plane, _) = wedged();
    let web = plane.create(healthy("web", "node-1"));
    budget(&plane, 1);
    let script = "recover wedged --approve cordon,delete,reboot --by-hand quiesce --timeout 0.2s";
    assert_has(&stuck(&plane, script).failed(), &["step drain is not approved"]);

    let refusal = recover(&plane, "").failed();
    let offered = refusal.lines().find_map(|line| line.strip_prefix("Or, with the flag that it asks for: ")).unwrap();
    assert_eq!(reboots(&plane), 0);
    let output = run(with_plugin(&plane, "sh").args(["-c", offered])).failed();
    assert_has(&output, &["Budget web allows no disruption, and the reboot of node-1 passes over it"]);
    assert!(reboots(&plane) == 1 && !is_terminating(&plane, &web));
}

#[test]
fn an_evicted_pod_gets_its_grace_period_and_shares_the_proof_if_it_wedges() {
    let (plane, _) = wedged();
    let web = plane.create(healthy("web", "node-1").grace(3));
    let ended_early = format!(
        "[ $(date +%s) -ge $(date +%s -d $(kubectl get pod web -o jsonpath={{.metadata.deletionTimestamp}})) ]\n{}",
        r#"[ $? = 0 ] && kubectl patch node node-1 --subresource=status -p '{"status":{"nodeInfo":{"bootID":"2"}}}'"#
    );
    stand_ins::install(&plane, "cwic", &ended_early);
    reboot_and_recover(&plane).ok();
    assert!(!plane.exists(&web.path()) && marked(&plane).is_empty() && reboots(&plane) == 1);
}

#[test]
fn a_pod_that_lands_after_the_plan_is_shown_and_asked_about_or_stops_the_node() {
    for flags in ["", "--skip-drain", "terminal"] {
        let plane = Arc::new(rack(0));
        plane.plant(Pod::new("wedged"), 600);
        let (proxy, cluster, landed) = (Proxy::start(&plane), Arc::downgrade(&plane), AtomicBool::new(false));
        proxy.set(move |request| {
            if request.method == "PATCH" && !landed.swap(true, Ordering::SeqCst) {
                cluster.upgrade().unwrap().create(healthy("late", "node-1").gpus(4));
            }
            Fault::None
        });
        let arguments = "recover wedged --approve cordon,delete,drain,reboot --timeout 0.2s";
        let output = match flags {
            "terminal" => on_terminal_as(&plane, &proxy.kubeconfig, arguments, "n\n"),
            _ => run(&mut plugin_as(&plane, &proxy.kubeconfig, format!("{arguments} {flags}").trim())),
        };
        assert_has(
            &output.failed(),
            &["Other pods that this ends", "default/late: NO OWNER, so nothing recreates it; 4 GPUs"],
        );
        assert!(reboots(&plane) == 0 && !is_terminating(&plane, &Pod::new("late")), "{flags}");
    }
}

#[test]
fn a_reboot_waits_until_the_pods_and_budgets_can_be_read_after_the_cordon() {
    let (plane, _) = wedged();
    let proxy = Proxy::start(&plane);
    for part in ["spec.nodeName", "poddisruptionbudgets"] {
        let has_written = AtomicBool::new(false);
        proxy.set(move |request| {
            let is_late = has_written.fetch_or(request.method != "GET", Ordering::SeqCst);
            if is_late && request.url.contains(part) { Fault::Status(500, "retry-after: 0") } else { Fault::None }
        });
        let arguments = "recover wedged --approve cordon,delete,reboot --by-hand quiesce --skip-drain --timeout 0.2s";
        let refusal = run(&mut plugin_as(&plane, &proxy.kubeconfig, arguments)).failed();
        assert_has(&refusal, &["what a reboot of node-1 would hit is not known", "HTTP 500"]);
    }
    assert_eq!(reboots(&plane), 0);
}

#[test]
fn each_printed_reboot_comes_with_what_it_hits_and_its_evictions_are_tied_to_a_uid() {
    let plane = rack(2);
    plane.node("node-3");
    let ghost = Pod::new("ghost").node("node-3").with(json!({"metadata": {"uid": "uid-of-a-ghost"}}));
    plane.event(&ghost, "FailedKillPod", KILL_CONTAINER);
    let volumes = json!([{"name": "v", "hostPath": {"path": "/mnt/scratch"}}]);
    let [web, _] = ["node-2", "node-3"].map(|node| {
        plane.create(healthy(&format!("logs-{node}"), node).owner("DaemonSet", "logs", "uid"));
        plane.create(healthy(&format!("web-{node}"), node).with(json!({"spec": {"volumes": volumes}})))
    });
    let step = |selection: &str, id: &str, node: &str| {
        let steps = parse(stuck(&plane, &format!("explain {selection} -o json")).ok())["next_steps"].take();
        let is_it = |step: &&Value| step["id"] == id && step["commands"][0].as_str().unwrap().contains(node);
        steps.as_array().unwrap().iter().find(is_it).unwrap().clone()
    };
    for (selection, node) in [("train-1", "node-2"), ("--node node-3", "node-3")] {
        let [drain, reboot] = ["drain", "reboot"].map(|id| step(selection, id, node)["text"].to_string());
        assert_has(&drain, &[&format!("default/web-{node}"), "hostPath /mnt/scratch"]);
        assert_has(&reboot, &[&format!("default/logs-{node}")]);
    }

    let paste = |step: &Value| run(with_plugin(&plane, "sh").args(["-c", step["commands"][0].as_str().unwrap()]));
    let outdated = step("train-1", "drain", "node-2");
    plane.force_delete(&web.path());
    plane.create(healthy("web-node-2", "node-2"));
    paste(&outdated).failed();
    assert!(!is_terminating(&plane, &web));
    paste(&step("train-1", "drain", "node-2")).ok();
    assert!(is_terminating(&plane, &web));
    assert_has(&stuck(&plane, "explain train-1").ok(), &["have had their grace period: default/web-node-2"]);
}

#[test]
fn the_plan_says_when_a_job_will_fail_and_end_its_healthy_pods() {
    let plane = rack(0);
    let uid = plane.job("train", &Pod::new("template"));
    let of_job = |pod: Pod| pod.owner("Job", "train", &uid).label("batch.kubernetes.io/controller-uid", &uid);
    plane.plant(of_job(Pod::new("wedged")), 600);
    ["a", "b", "c"].iter().for_each(|name| drop(plane.create(of_job(healthy(name, "elsewhere")))));
    let warning = "so it fails with the loss of wedged. Kubernetes then ends its healthy pods too: a, b, c.";
    for (limit, is_said) in [(6, false), (0, true)] {
        plane.patch("/apis/batch/v1/namespaces/default/jobs/train", json!({"spec": {"backoffLimit": limit}}));
        for command in ["recover wedged --dry-run", "explain wedged"] {
            assert_eq!(stuck(&plane, command).ok().contains(warning), is_said, "{command}");
        }
    }
}
