//! The chart's force-delete guard.

use harness::daemon::Daemon;
use harness::objects::*;
use harness::plane::Plane;
use harness::process::{Output, command, repository, run, run_with_input};
use harness::servers::Programs;
use harness::wait;
use serde_json::{Value, json};

use crate::cluster;
use crate::deployment::{as_deployed, helm_install};
use crate::plugin::{assert_has, stuck};

const ANNOTATION: &str = "stuck-pod-exporter/force-delete";

fn gpu_pod(name: &str) -> Pod {
    Pod::new(name).gpus(8).grace(30)
}

fn annotated(name: &str, key: &str, value: &str) -> Pod {
    gpu_pod(name).with(json!({"metadata": {"annotations": {key: value}}}))
}

fn force_delete(plane: &Plane, arguments: &str) -> Output {
    run(plane.tool("kubectl").args(["delete", "pod", "--force", "--wait=false"]).args(arguments.split(' ')))
}

/// Returns once the API server applies the policy.
fn install(plane: &Plane, values: Value) {
    helm_install(plane, "ops", values);
    let probe = plane.create(gpu_pod("probe").node("elsewhere"));
    wait::eventually(|| force_delete(plane, "probe --dry-run=server").stderr.contains("kubectl stuck explain"));
    plane.set_status(&probe.clone().finished());
    plane.delete(&probe.path());
}

#[test]
fn it_refuses_only_the_force_delete_of_a_gpu_pod_that_may_be_running() {
    let plane = cluster();
    install(&plane, json!({"forceDeleteGuard": {"mode": "deny"}}));
    let limited = |name: &str, resource: &str| {
        Pod::new(name).with(json!({"spec": {"initContainers": [{"name": "i", "image": "i", "resources": {"limits": {resource: "1"}}}]}}))
    };
    let help = run(command(crate::EXPORTER).arg("--help")).ok().replace([' ', '\n'], "");
    let defaults = help.split("[default:nvidia.com/gpu,").nth(1).unwrap().split(']').next().unwrap().split(',');
    let mut refused = Vec::from_iter(
        defaults.enumerate().map(|(index, glob)| limited(&format!("kind-{index}"), &glob.replace(['*', '?'], "c"))),
    );
    refused.extend([
        gpu_pod("running"),
        gpu_pod("starting").state("Pending", json!({"waiting": {}})),
        Pod::new("claimed").with(json!({"spec": {"resourceClaims": [{"name": "a", "resourceClaimName": "a"}]}})),
        annotated("empty-reference", ANNOTATION, " "),
        annotated("opted-out", "kueue.x-k8s.io/safe-to-forcefully-delete", "false"),
        gpu_pod("bare").with(json!({"metadata": {"annotations": null}})),
    ]);
    let allowed = [
        Pod::new("no-gpus"),
        Pod::new("zero-gpus").gpus(0),
        limited("other-device", "nvidiaxcom/gpu"),
        gpu_pod("finished").finished(),
        gpu_pod("unbound").unbound(),
        gpu_pod("no-grace").grace(0),
        annotated("proven", ANNOTATION, "T-1"),
        annotated("opted-in", "kueue.x-k8s.io/safe-to-forcefully-delete", "true"),
    ];
    for (pod, stays) in refused.iter().map(|pod| (pod, true)).chain(allowed.iter().map(|pod| (pod, false))) {
        let reply = plane.request("DELETE", &plane.create(pod.clone()).path(), &json!({"gracePeriodSeconds": 0}));
        assert_eq!((reply.status == 403, plane.exists(&pod.path())), (stays, stays), "{}", pod.field("name"));
    }
    assert_has(&force_delete(&plane, "running").failed(), &["kubectl stuck explain running -n default"]);

    let pods = || plane.get("/api/v1/pods")["items"].as_array().unwrap().len();
    let all = "/api/v1/namespaces/default/pods";
    assert_eq!((plane.request("DELETE", all, &json!({"gracePeriodSeconds": 0})).status, pods()), (403, refused.len()));
    plane.delete(all);
    plane.delete(&gpu_pod("running").path());
    force_delete(&plane, "running --grace-period=0").failed();
    assert_eq!(pods(), refused.len());
}

#[test]
fn it_lets_through_those_who_know_and_no_namesake_of_theirs() {
    let plane = cluster();
    let guard = json!({"mode": "deny", "exemptUsers": ["drainer\"\\"], "exemptGroups": ["oncall"]});
    install(&plane, json!({"forceDeleteGuard": guard, "releaser": {"enabled": true, "apply": true}}));
    let fencer = |namespace| format!("system:serviceaccount:{namespace}:self-node-remediation-controller-manager");
    for (user, group, may) in [
        ("system:node:node-1", "system:nodes", true),
        ("system:serviceaccount:kube-system:pod-garbage-collector", "none", true),
        ("system:kube-controller-manager", "none", true),
        (&fencer("openshift-workload-availability"), "none", true),
        ("drainer\"\\", "none", true),
        ("someone", "oncall", true),
        (&fencer("default"), "none", false),
        ("system:serviceaccount:default:pod-garbage-collector", "none", false),
    ] {
        let pod = plane.create(gpu_pod("p"));
        let groups = [("impersonate-group", group), ("impersonate-group", "system:masters")];
        let headers = [&[("impersonate-user", user), ("content-type", "application/json")], &groups[..]].concat();
        plane.send("DELETE", "/api/v1/namespaces/default/pods", &headers, br#"{"gracePeriodSeconds": 0}"#);
        assert_eq!(plane.exists(&pod.path()), !may, "{user}");
        plane.request("PATCH", &pod.path(), &json!({"metadata": {"annotations": {ANNOTATION: "done"}}}));
        plane.request("DELETE", &pod.path(), &json!({"gracePeriodSeconds": 0}));
    }

    plane.make_unreachable("node-1");
    plane.set_taints("node-1", &["unreachable", "out-of-service"]);
    let released = plane.plant(annotated("released", "kueue.x-k8s.io/safe-to-forcefully-delete", "true"), 600);
    let (kubeconfig, arguments) = as_deployed(&plane, "monitoring", "ops-stuck-pod-releaser");
    let arguments = Vec::from_iter(arguments.iter().map(|word| &**word));
    let _releaser = Daemon::start(env!("CARGO_BIN_EXE_stuck-pod-releaser"), &kubeconfig, &arguments);
    wait::eventually(|| !plane.exists(&released.path()));

    let [proven, plain] = [gpu_pod("proven"), Pod::new("plain")].map(|pod| plane.plant(pod.finalizers(&[KUEUE]), 600));
    stuck(&plane, "recover proven plain --approve force-delete --timeout 0.2s").failed();
    assert!(plane.get(&proven.path())["metadata"]["annotations"][ANNOTATION].is_null());
    stuck(&plane, "recover proven plain --approve force-delete --machine-off T-1 --timeout 0.2s").failed();
    for (pod, reference) in [(proven, json!("T-1")), (plain, Value::Null)] {
        let metadata = plane.get(&pod.path())["metadata"].take();
        assert_eq!(
            (&metadata["annotations"][ANNOTATION], &metadata["deletionGracePeriodSeconds"]),
            (&reference, &json!(0))
        );
    }
}

#[test]
fn warn_lets_it_through_and_tells_the_user_and_the_audit_log() {
    let directory = tempfile::tempdir().unwrap();
    let [policy, log] = ["policy", "log"].map(|name| directory.path().join(name));
    let rules = json!([{"level": "Metadata", "verbs": ["delete"]}]);
    std::fs::write(&policy, json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}).to_string())
        .unwrap();
    let flags =
        vec![format!("--audit-policy-file={}", policy.display()), format!("--audit-log-path={}", log.display())];
    let plane = Plane::start_new(Programs { flags: flags.leak(), ..Programs::default() });
    install(&plane, json!({"forceDeleteGuard": {"mode": "warn"}}));
    let pod = plane.create(gpu_pod("careless"));
    assert_has(&force_delete(&plane, "careless").stderr, &["Warning", "kubectl stuck explain careless"]);
    assert!(!plane.exists(&pod.path()));
    let recorded = r#""monitoring.ops-stuck-pod-force-delete-guard/pod":"default/careless""#;
    wait::eventually(|| std::fs::read_to_string(&log).unwrap().contains(recorded));
}

#[test]
fn it_is_off_by_default_and_refuses_a_cluster_without_the_policy_api() {
    let template = |flags: &str, values: &str| {
        let arguments = format!("--kubeconfig /dev/null template ops --values - {flags}");
        run_with_input(command("helm").args(arguments.split_whitespace()).arg(repository("deploy/chart")), values)
    };
    for (values, is_on) in
        [("", false), ("forceDeleteGuard: {mode: off}", false), ("forceDeleteGuard: {mode: warn}", true)]
    {
        assert_eq!(template("", values).ok().contains("ValidatingAdmissionPolicy"), is_on, "{values}");
    }
    for flags in [
        "--kube-version v1.29.9-eks-1",
        "--api-versions admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration",
    ] {
        assert_has(&template(flags, "forceDeleteGuard: {mode: deny}").failed(), &["Kubernetes 1.30 or later"]);
    }
}
