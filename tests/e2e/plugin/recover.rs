//! The node-level steps of `recover`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use harness::objects::*;
use harness::process::{Signal, run};
use harness::proxy::{Fault, Proxy};
use serde_json::json;

use super::recovering::*;
use super::*;
use crate::cluster;

#[test]
fn a_script_stops_at_each_step_that_is_not_approved_and_no_approval_replaces_proof() {
    let (plane, pod) = wedged();
    let proxy = Proxy::start(&plane);
    let through_proxy =
        |flags: &str| run(&mut plugin_as(&plane, &proxy.kubeconfig, &format!("recover wedged {flags}")));
    let plan = through_proxy(&format!("{EVERYTHING} --dry-run --full")).ok();
    assert_has(
        &plan,
        &["container_kill_failed", "What a reboot of node-1 would hit", "4. reboot (approved)", "Nothing was changed"],
    );
    assert_has(&through_proxy("--approve force-delete").failed(), &["step cordon is not approved"]);
    assert!(proxy.requests(|request| request.method != "GET").is_empty() && stand_ins::calls(&plane).is_empty());
    assert_has(
        &run(with_plugin(&plane, PLUGIN).args(["recover", "wedged", "--kubeconfig"]).arg(&plane.kubeconfig)).failed(),
        &["needs --context"],
    );
    assert_eq!(stuck(&plane, "recover wedged --approve all").code, Some(2));

    let common = "--retry-policy preempt-attempt --iris-cluster prod --timeout 8s --approve";
    for (approved, stops_at) in [
        ("cordon", "step quiesce"),
        ("quiesce", "step delete"),
        ("delete,force-delete", "step reboot"),
        ("delete,reboot,force-delete", "pass --rebooted"),
    ] {
        assert_has(&stuck(&plane, &format!("recover wedged {common} {approved}")).failed(), &[stops_at]);
        assert!(plane.exists(&pod.path()) && marks(&plane, "node-1") == (true, true));
    }
    assert_has(
        &stuck(&plane, &format!("recover wedged --rebooted OP-1 {common} force-delete")).failed(),
        &["step uncordon"],
    );
    assert!(!plane.exists(&pod.path()));
    let summary = stuck(&plane, "recover wedged --approve uncordon --operator second-shift --full").ok();
    assert_has(
        &summary,
        &[
            "first-shift began on node-1",
            "boot ID boot-1 became boot-2; provider's reference: OP-1",
            "second-shift: Uncordon node-1",
        ],
    );

    assert_eq!(marks(&plane, "node-1"), (false, false));
    assert_eq!(
        stand_ins::lines(&plane),
        [
            "iris --cluster=prod attempt preempt /user/job/0:3",
            "cwic node reboot --force --message stuck pod default/wedged node-1"
        ]
    );
    assert_eq!(
        steps(&plane, "done"),
        ["cordon", "quiesce", "delete", "delete", "reboot", "force-delete", "lift-taint", "uncordon"]
    );
    assert_eq!(steps(&plane, "intent"), steps(&plane, "done"));
}

#[test]
fn an_operator_on_a_terminal_is_asked_before_each_change_and_may_act_by_hand() {
    let (plane, pod) = wedged();
    let session = |typed: &str| {
        on_terminal(&plane, "recover wedged --iris-cluster prod --timeout 8s --full", &typed.replace(' ', "\n"))
    };
    assert_has(&session(" ").failed(), &["step cordon was declined"]);
    assert_eq!(marks(&plane, "node-1"), (false, false));
    // Cordon; stop the job, by hand; delete; reboot; and a slip at the prompt for the reference.
    assert_has(
        &session("y stop-job h y y y no n ").failed(),
        &["iris --cluster=prod job cancel /user/job", "proof also needs the provider's word"],
    );
    assert!(plane.exists(&pod.path()));
    assert_has(&session("OP-7 y y ").ok(), &["(by hand)", "provider's reference: OP-7", "Every pod is gone"]);
    assert_eq!((stand_ins::calls(&plane).len(), marks(&plane, "node-1")), (1, (false, false)));
}

#[test]
fn a_kueue_gang_is_cordoned_whole_before_iris_is_touched_and_each_node_needs_its_own_proof() {
    let plane = cluster();
    plane.node("node-2");
    stand_ins::install_working(&plane);
    stand_ins::install(
        &plane,
        "uv",
        "[ \"$(kubectl get nodes -o jsonpath='{.items[*].spec.unschedulable}')\" = 'true true' ]",
    );
    let member = |name: &str, index: u8| {
        let pod = Pod::new(name)
            .node(&format!("node-{index}"))
            .gpus(8)
            .iris(&format!("/user/gang/{index}:0"))
            .finalizers(&[KUEUE]);
        plane.plant(pod.label("kueue.x-k8s.io/pod-group-name", "gang"), 600)
    };
    let pods = [member("wedged", 1), member("peer", 2), plane.plant(Pod::new("same-node").node("node-2"), 600)];
    let unrelated = plane.plant(Pod::new("finished").grace(0).finalizers(&[KUEUE]).finished(), 600);
    let recover = |flags: &str| {
        let arguments = format!("recover wedged {EVERYTHING} --older-iris {flags}");
        run(plugin_as(&plane, &plane.kubeconfig, &arguments).args(["--iris-command", "uv run iris"]))
    };
    assert_has(&recover("--rebooted node-3=OP").failed(), &["this recovery covers"]);
    assert_has(
        &recover("--operator a").failed(),
        &["may still be running, so node-1 may need a reboot", "pass --rebooted node-1="],
    );
    assert_has(&recover("--rebooted OP-1").failed(), &["as NODE=REFERENCE"]);
    assert_has(&recover("--rebooted node-1=OP-1").failed(), &["pass --rebooted node-2="]);
    assert_eq!(pods.each_ref().map(|pod| plane.exists(&pod.path())), [false, true, true]);
    recover("--rebooted node-2=OP-2").ok();

    assert!(pods.iter().all(|pod| !plane.exists(&pod.path())) && plane.exists(&unrelated.path()));
    assert_eq!([marks(&plane, "node-1"), marks(&plane, "node-2")], [(false, false); 2]);
    let calls = stand_ins::lines(&plane);
    assert_eq!(
        (calls[0].as_str(), calls.len()),
        ("uv run iris --cluster=prod job stop /user/gang --no-include-children", 3)
    );
}

#[test]
fn a_machine_that_is_off_needs_the_providers_word_and_stays_cordoned_until_it_returns() {
    let (plane, pod) = wedged();
    assert_has(&recover(&plane, "--machine-off TICKET-9").failed(), &["node-1 is Ready, so it is not off"]);
    assert_eq!(run(plugin_as(&plane, &plane.kubeconfig, "recover wedged").args(["--machine-off", " "])).code, Some(2));
    plane.make_unreachable("node-1");
    assert_has(
        &recover(&plane, "--machine-off TICKET-9 --full").ok(),
        &["is off (provider's reference: TICKET-9)", "stays cordoned"],
    );
    assert!(
        !plane.exists(&pod.path()) && marks(&plane, "node-1") == (true, true) && stand_ins::calls(&plane).len() == 1
    );

    plane.set_ready("node-1", "True");
    plane.set_taints("node-1", &["out-of-service"]);
    assert_has(&recover(&plane, "").failed(), &["out-of-service), and that must come off"]);
    plane.set_taints("node-1", &[]);
    recover(&plane, "").ok();
    assert_eq!(marks(&plane, "node-1"), (false, false));
}

#[test]
fn a_deleted_node_is_no_proof() {
    let (plane, pod) = wedged();
    plane.delete(&node_path("node-1"));
    assert_has(&recover(&plane, "--rebooted OP-1").failed(), &["Node node-1 is gone, which is no proof"]);
    assert!(plane.exists(&pod.path()));
    recover(&plane, "--machine-off DESTROYED-4").ok();
    assert!(!plane.exists(&pod.path()));
}

#[test]
fn a_flap_with_an_unchanged_boot_id_or_a_failing_provider_is_refused() {
    let (plane, pod) = wedged();
    assert_has(
        &recover(&plane, "--reboot-command no-such-tool\t{node}").failed(),
        &["no-such-tool is not installed", "nothing was changed"],
    );
    assert_eq!(marks(&plane, "node-1"), (false, false));
    stand_ins::install(&plane, "cwic", "exit 7");
    assert_has(&recover(&plane, "").failed(), &["exit status: 7", "no substitute", "asks for it again"]);

    let set = |status| {
        format!(
            r#"kubectl patch node node-1 --subresource=status -p '{{"status":{{"conditions":[{{"type":"Ready","status":"{status}"}}]}}}}'"#
        )
    };
    stand_ins::install(&plane, "cwic", &format!("{}\n{}", set("False"), set("True")));
    for flags in ["", "--rebooted OP-1"] {
        assert_has(
            &recover(&plane, flags).failed(),
            &["boot ID other than boot-1", "NotReady followed by Ready is no proof"],
        );
    }
    assert_eq!(reboots(&plane), 2, "a resumed run does not reboot again");
    assert_eq!(plane.get(&pod.path())["metadata"]["deletionGracePeriodSeconds"], 30);
}

#[test]
fn a_pod_replaced_under_the_same_name_at_the_last_moment_is_untouched() {
    let (plane, pod) = wedged();
    recover(&plane, "").failed();
    let plane = Arc::new(plane);
    let (proxy, replaced, cluster) = (Proxy::start(&plane), AtomicBool::new(false), Arc::downgrade(&plane));
    proxy.set(move |request| {
        if String::from_utf8_lossy(&request.body).contains("gracePeriodSeconds")
            && !replaced.swap(true, Ordering::SeqCst)
        {
            let plane = cluster.upgrade().unwrap();
            plane.force_delete(&Pod::new("wedged").path());
            plane.create(Pod::new("wedged").iris("/user/job/0:4"));
        }
        Fault::None
    });
    let arguments = format!("recover wedged {EVERYTHING} --rebooted OP-1");
    assert_has(&run(&mut plugin_as(&plane, &proxy.kubeconfig, &arguments)).ok(), &["nothing was done"]);
    let replacement = plane.get(&pod.path());
    assert!(replacement["metadata"]["uid"] != pod.uid() && replacement["metadata"]["deletionTimestamp"].is_null());
    assert_has(&recover(&plane, "").failed(), &["is not stuck"]);
}

#[test]
fn after_ctrl_c_a_console_reboot_counts_and_unhealthy_nodes_stay_cordoned() {
    let (plane, _) = wedged();
    let mut first = recover_until(
        &plane,
        "wedged --approve cordon,delete --by-hand quiesce",
        "Waiting up to 1m for the pods to go",
    );
    first.signal(Signal::INT);
    assert!(!first.exit_status().success());

    plane.set_boot_id("node-1", "boot-from-console");
    let set_gpus = |count: &str| {
        plane.patch("/api/v1/nodes/node-1/status", json!({"status": {"allocatable": {"nvidia.com/gpu": count}}}))
    };
    set_gpus("7");
    let daemon = plane.create(Pod::new("driver").owner("DaemonSet", "driver", "uid"));
    let twin = plane.create(Pod::new("twin").node("elsewhere").iris("/user/job/0:3"));
    assert_has(&recover(&plane, "--rebooted CONSOLE-1").failed(), &["7 of 8 GPUs are allocatable"]);
    set_gpus("8");
    assert_has(
        &recover(&plane, "").failed(),
        &["DaemonSet pod default/driver is not ready", "default/twin runs the same Iris attempt"],
    );
    assert_eq!(marks(&plane, "node-1"), (true, true));

    plane.set_status(&daemon.with(json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})));
    plane.force_delete(&twin.path());
    recover(&plane, "").ok();
    assert!(marks(&plane, "node-1") == (false, false) && stand_ins::calls(&plane).is_empty());
}

#[test]
fn someone_elses_cordon_is_never_lifted() {
    for cordoned_first in [true, false] {
        let (plane, _) = wedged();
        let kubectl = |verb: &str| run(plane.tool("kubectl").args([verb, "node-1"])).ok();
        if !cordoned_first {
            stuck(&plane, "recover wedged --approve cordon").failed();
            kubectl("uncordon");
        }
        kubectl("cordon");
        assert_has(
            &reboot_and_recover(&plane).ok(),
            &["node-1 stays cordoned, since its cordon is not known to be this procedure's"],
        );
        assert_eq!(marks(&plane, "node-1"), (true, false));
    }
}

#[test]
fn a_pod_that_goes_after_an_ordinary_deletion_needs_no_reboot() {
    let (plane, pod) = wedged();
    let mut recovery =
        recover_until(&plane, "wedged --approve cordon,delete,uncordon --by-hand quiesce", "for the pods to go");
    plane.set_status(&pod.clone().finished());
    plane.force_delete(&pod.path());
    assert!(recovery.exit_status().success(), "{}", recovery.log());
    assert_eq!(steps(&plane, "done"), ["cordon", "quiesce", "delete", "lift-taint", "uncordon"]);
}

#[test]
fn one_pods_recovery_is_short_and_leaves_uids_and_kubectl_to_the_journal() {
    let (plane, pod) = wedged();
    let typed = "y stop-job y y y OP-7 y y ".replace(' ', "\n");
    let output = on_terminal(&plane, "recover wedged --iris-cluster prod --timeout 8s", &typed).ok();
    // The terminal echoes what was typed ahead, and then no answer ends its question's line.
    let shown = &output[output.find("Recovery of").unwrap()..];
    assert!(shown.lines().count() + typed.lines().count() <= 48, "{shown}");
    assert_has(shown, &["container_kill_failed", "8 GPUs", "could not kill container", "had boot-1, then boot-2"]);
    assert!(!shown.contains(pod.uid()) && !shown.contains("kubectl --"), "{shown}");
    assert_has(&json!(journal(&plane)).to_string(), &[pod.uid(), "cordon node-1"]);
}
