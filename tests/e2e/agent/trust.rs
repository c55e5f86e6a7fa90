//! `explain` shows the report of the chart's own agent, and of nothing else.

use std::path::Path;

use harness::machine::Machine;
use harness::objects::{Pod, read_only};
use harness::process::{command, run};
use harness::proxy::{Fault, Proxy};
use harness::wait;
use serde_json::{Value, json};

use super::agent;
use super::deployed::{DAEMON_SET, Network, pod_of};

fn explain(kubeconfig: &Path, flags: &[&str]) -> String {
    let mut plugin = command(env!("CARGO_BIN_EXE_kubectl-stuck"));
    run(plugin.args(["explain", "wedged", "--kubeconfig"]).arg(kubeconfig).args(flags)).ok()
}

/// The first process's PID, or why there is no report.
fn outcome(kubeconfig: &Path, flags: &[&str]) -> Value {
    let answer: Value = serde_json::from_str(&explain(kubeconfig, &[flags, &["-o", "json"]].concat())).unwrap();
    match &answer["node_report"] {
        Value::Null => answer["node_report_missing"]["reason"].clone(),
        report => report["processes"][0]["pid"].clone(),
    }
}

#[test]
fn explain_believes_only_the_daemon_sets_own_pod_and_goes_on_without_it() {
    let (network, machine, empty) = (Network::start(), Machine::default(), Machine::default());
    let (plane, admin) = (&network.plane, &network.plane.kubeconfig);
    let wedged = plane.plant(Pod::new("wedged").finished(), 600);
    for pid in [10, 11] {
        machine.process(wedged.uid(), pid, "train\x1b[2J", 'D');
        (0..8).for_each(|gpu| machine.open(pid, gpu, &format!("/dev/nvidia{gpu}")));
    }
    assert_eq!(outcome(admin, &[]), "no_agent");
    assert!(explain(admin, &[]).contains("No report from the node; no agent"));

    network.install_chart();
    let (set, liar) = (plane.get(DAEMON_SET), agent(plane, &empty));
    let copy =
        json!({"metadata": {"name": "stuck-pod-agent", "labels": set["metadata"]["labels"]}, "spec": set["spec"]});
    let tenants = plane.post("/apis/apps/v1/namespaces/default/daemonsets", copy);
    let changed = |name, field: &str, value| {
        let mut pod = pod_of(&set, name);
        pod.0["spec"]["containers"][0][field] = value;
        pod
    };
    for impostor in [
        pod_of(&tenants, "own-daemon-set"),
        pod_of(&set, "copied-owner").namespace("default"),
        pod_of(&set, "copied-label").with(json!({"metadata": {"ownerReferences": []}})),
        pod_of(&set, "other-node").node("node-2"),
        changed("other-image", "image", json!("liar")),
        changed("other-tree", "args", json!(["--cgroup-root=/made-up"])),
        changed("other-proc", "env", json!([{"name": "STUCK_POD_PROC_ROOT", "value": "/made-up"}])),
    ] {
        let impostor = network.run(impostor, &liar.address);
        assert_eq!(outcome(admin, &[]), "no_agent", "{}", impostor.field("name"));
    }

    let mut real = network.start_agent("node-1", &machine);
    assert_eq!(outcome(admin, &[]), 10, "though the kubelet says that the pod has finished");
    let text = explain(admin, &[]);
    assert!(text.contains("2 processes in state D, waiting in `nvidia_close`, holding /dev/nvidia0-7"), "{text}");
    assert!(!text.contains('\x1b') && text.contains("May be running: YES"), "{text}");

    let (operator, named) = (plane.kubeconfig_with_token(&plane.user("operator")), ["--agent-namespace", "monitoring"]);
    plane.grant("operator", None, read_only(&["pods", "nodes", "events", "namespaces"]));
    wait::eventually(|| {
        run(plane.tool("kubectl").args(["auth", "can-i", "get", "pods", "--as=system:serviceaccount:default:operator"]))
            .code
            == Some(0)
    });
    assert_eq!(outcome(&operator, &named), "no_permission");
    let readers = json!([{"kind": "ServiceAccount", "namespace": "default", "name": "operator"}]);
    crate::deployment::helm_install(
        plane,
        "stuck-pod-exporter",
        json!({"agent": {"enabled": true}, "pluginRoles": {"readers": readers}}),
    );
    wait::equal(|| outcome(&operator, &[]), 10);

    real.process.kill();
    assert_eq!(outcome(admin, &[]), "no_answer");
}

#[test]
fn a_longer_request_timeout_waits_for_a_slow_report() {
    let (network, machine) = (Network::start(), Machine::default());
    machine.process(network.plane.plant(Pod::new("wedged").finished(), 600).uid(), 10, "train", 'D');
    network.install_chart();
    let _agent = network.start_agent("node-1", &machine);
    let slow = Proxy::start(&network.plane);
    slow.set(|request| if request.url.contains("/proxy/") { Fault::Delay(11_000) } else { Fault::None });
    let kubeconfig = &slow.kubeconfig;
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(outcome(kubeconfig, &[]), "no_answer"));
        assert_eq!(outcome(kubeconfig, &["--request-timeout=1m"]), 10);
    });
}
