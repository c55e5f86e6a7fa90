//! Namespaces that will not go, and what forcing one out leaves behind.

use harness::objects::{Pod, SECRET, read_only};
use harness::plane::Plane;
use harness::process::{command, run, run_with_input};
use harness::proxy::{Fault, Proxy};
use harness::wait;
use serde_json::{Value, json};

use super::super::{PLUGIN, assert_has, plugin_as};
use super::{DEFINITIONS, HOLD, commands, define, explain, explain_text, links, paste, record, save, step_ids};
use crate::cluster;

const NAMESPACE: &str = "/api/v1/namespaces/ml";
const WIDGETS: &str = "/apis/example.com/v1/namespaces/ml/widgets";
const GUARDS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

fn widget(plane: &Plane) {
    let metadata = json!({"name": "w", "finalizers": [HOLD]});
    plane.post(WIDGETS, json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata}));
}

fn secret(plane: &Plane) {
    let metadata = json!({"name": "key", "annotations": {"copy": SECRET}});
    plane.post(&format!("{NAMESPACE}/secrets"), json!({"metadata": metadata, "stringData": {"key": SECRET}}));
}

fn await_condition(plane: &Plane, kind: &str) {
    let is_true = |condition: &Value| condition["type"] == kind && condition["status"] == "True";
    wait::until(
        || plane.get(NAMESPACE),
        |seen| seen["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(is_true)),
    );
}

/// Its Service is headless, so the API server has no address to call.
fn api_service_without_back_end(plane: &Plane) {
    let service = json!({"metadata": {"name": "adapter"}, "spec": {"clusterIP": "None", "ports": [{"port": 443}]}});
    plane.post("/api/v1/namespaces/default/services", service);
    let spec = json!({
        "group": "metrics.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "adapter"},
    });
    let services = "/apis/apiregistration.k8s.io/v1/apiservices";
    plane.post(services, json!({"metadata": {"name": "v1.metrics.example.com"}, "spec": spec}));
    wait::equal(
        || plane.get(&format!("{services}/v1.metrics.example.com"))["status"]["conditions"][0]["status"].clone(),
        "False",
    );
}

fn webhook_that_fails_closed(plane: &Plane) {
    let hook = |name: &str, resource: &str, policy: &str| {
        json!({
            "name": name, "failurePolicy": policy, "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": "default", "name": "uninstalled"}},
            "rules": [{"operations": ["DELETE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}],
        })
    };
    let hooks = [
        hook("guard.example.com", "secrets", "Fail"),
        hook("lenient.example.com", "secrets", "Ignore"),
        hook("elsewhere.example.com", "podtemplates", "Fail"),
    ];
    plane.post(GUARDS, json!({"metadata": {"name": "guard"}, "webhooks": hooks}));
    wait::equal(|| plane.request("DELETE", &format!("{NAMESPACE}/secrets/key?dryRun=All"), &json!({})).status, 500);
}

#[test]
fn a_namespace_is_followed_to_each_root_and_goes_once_they_are_repaired() {
    let plane = cluster();
    plane.namespace("ml");
    define(&plane, "Widget", "example.com", &["v1"]);
    widget(&plane);
    secret(&plane);
    webhook_that_fails_closed(&plane);
    api_service_without_back_end(&plane);
    let _controllers = plane.start_controller_manager("namespace");
    plane.delete(NAMESPACE);
    await_condition(&plane, "NamespaceDeletionDiscoveryFailure");
    await_condition(&plane, "NamespaceFinalizersRemaining");

    let text = explain_text(&plane, "namespace/ml");
    assert_has(
        &text,
        &[
            "Namespace ml is stuck",
            "Cause: discovery_failed",
            "Condition NamespaceDeletionDiscoveryFailure",
            "\n    - APIService v1.metrics.example.com is unavailable",
            "\n      - Service default/adapter has NO ready endpoints",
            "widgets.example.com: 1 remaining; finalizers: example.com/hold on 1",
            "Secret ml/key: not being deleted",
            "webhook guard.example.com, in guard, blocks DELETE secrets",
            "Service default/uninstalled does not exist",
            "That orphans",
        ],
    );
    for absent in [SECRET, "lenient", "elsewhere", "ml/finalize"] {
        assert!(!text.contains(absent), "{absent} in {text}");
    }
    let live = explain(&plane, "ns/ml");
    assert_eq!(
        step_ids(&live),
        [
            "repair-api-service",
            "repair-webhook",
            "repair-controller",
            "see-more",
            "delete-api-service",
            "remove-finalizer",
            "keep-namespace"
        ]
    );

    let file =
        save(&plane, "ns,pods,secrets,widgets,apiservices,services,endpointslices,validatingwebhookconfigurations");
    let saved = explain(&plane, &format!("ns/ml -f {file}"));
    assert_eq!(saved["cause"], live["cause"]);
    for kind in ["condition", "api_service", "resource", "webhook"] {
        let names = |explanation| {
            links(explanation, kind)
                .iter()
                .map(|link| (link["name"].clone(), link["count"].clone()))
                .collect::<Vec<_>>()
        };
        assert_eq!(names(&saved["tree"]), names(&live["tree"]), "{kind}");
    }

    assert_eq!(
        commands(&saved, "remove-finalizer"),
        [""; 0],
        "a failed delete leaves the controller's count of pods open"
    );

    let recorded = record(&plane);
    assert_eq!(explain(&plane, &format!("ns/ml -f {recorded}"))["tree"], live["tree"]);
    assert!(!std::fs::read_to_string(recorded).unwrap().contains(SECRET));

    let token = plane.user("tenant");
    plane.grant("tenant", None, read_only(&["namespaces", "pods", "secrets"]));
    let as_tenant = |arguments: &str| run(&mut plugin_as(&plane, &plane.kubeconfig_with_token(&token), arguments));
    let partial = wait::until(|| as_tenant("explain ns/ml"), |output| output.code == Some(0)).stdout;
    assert_has(
        &partial,
        &["Secret ml/key", "APIService v1.metrics.example.com", "Could not see", "widgets.example.com", "forbidden"],
    );
    assert!(!partial.contains(" patch "), "{partial}");

    let token = plane.user("sees-no-pods");
    let rule =
        json!({"apiGroups": ["", "example.com"], "resources": ["namespaces", "widgets"], "verbs": ["get", "list"]});
    plane.grant("sees-no-pods", None, json!([rule]));
    let kubeconfig = plane.kubeconfig_with_token(&token);
    let blind = wait::until(
        || run(&mut plugin_as(&plane, &kubeconfig, "explain ns/ml")).stdout,
        |text| text.contains("Widget ml/w"),
    );
    assert!(blind.contains("pods could not be read") && !blind.contains(" patch "), "{blind}");

    let slice = json!({
        "metadata": {"name": "adapter", "labels": {"kubernetes.io/service-name": "adapter"}},
        "addressType": "FQDN", "endpoints": [{"addresses": ["adapter.invalid"]}],
    });
    plane.post("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", slice);
    let installed = explain(&plane, "ns/ml");
    assert_eq!(step_ids(&installed)[0], "repair-api-service");
    assert_eq!(commands(&installed, "delete-api-service"), [""; 0], "its server has an endpoint");

    assert!(paste(&plane, commands(&live, "delete-api-service")[0]));
    plane.delete(&format!("{GUARDS}/guard"));
    let removal = commands(&live, "remove-finalizer")[0];
    let uid = plane.get(&format!("{WIDGETS}/w"))["metadata"]["uid"].as_str().unwrap().to_owned();
    assert!(!paste(&plane, &removal.replace(&uid, "the-uid-of-a-namesake")));
    assert!(paste(&plane, removal));
    // A change makes the controller try again before its back-off ends.
    plane.request("PATCH", NAMESPACE, &json!({"metadata": {"labels": {"again": "yes"}}}));
    wait::eventually(|| !plane.exists(NAMESPACE));
}

#[test]
fn a_pod_holds_its_namespace_while_every_condition_reads_false() {
    let plane = cluster();
    plane.namespace("ml");
    plane.create(Pod::new("train-0").namespace("ml").gpus(8));
    plane.post(&format!("{NAMESPACE}/configmaps"), json!({"metadata": {"name": "c", "finalizers": [HOLD]}}));
    plane.delete(&format!("{NAMESPACE}/configmaps/c"));
    let _controllers = plane.start_controller_manager("namespace");
    plane.delete(NAMESPACE);
    wait::until(|| plane.get(NAMESPACE), |seen| seen["status"]["conditions"].is_array());

    let explanation = wait::until(|| explain(&plane, "ns/ml"), |seen| links(&seen["tree"], "pod")[0]["stuck"] == true);
    assert_eq!(explanation["cause"], "pods_remaining");
    let verdict = &links(&explanation["tree"], "pod")[0]["verdict"];
    assert_eq!((&verdict["cause"], &verdict["may_be_running"]), (&json!("containers_running"), &json!(true)));
    assert_eq!(step_ids(&explanation), ["explain-pod", "repair-controller", "keep-namespace"]);
    assert!(paste(&plane, commands(&explanation, "explain-pod")[0]));
    assert_eq!(explain(&plane, "ml/train-0")["blocks"][0]["kind"], "Namespace");
}

#[test]
fn files_without_pods_give_a_last_resort_only_if_the_controller_counted_none() {
    for (remaining, offered) in [("widgets.example.com", true), ("pods.", false)] {
        let metadata = |name: &str| json!({"name": name, "uid": name, "deletionTimestamp": "2020-01-01T00:00:00Z"});
        let message = format!("Some resources are remaining: {remaining} has 1 resource instances");
        let status =
            json!({"conditions": [{"type": "NamespaceContentRemaining", "status": "True", "message": message}]});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata("ml"), "status": status});
        let mut widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata("w")});
        (widget["metadata"]["namespace"], widget["metadata"]["finalizers"]) = (json!("ml"), json!([HOLD]));
        let saved = json!({"apiVersion": "v1", "kind": "List", "items": [namespace, widget]}).to_string();
        let text = run_with_input(command(PLUGIN).args(["explain", "ns/ml", "-f", "-"]), saved).ok();
        assert_eq!(
            [" patch ", "on the cluster before removing"].map(|words| text.contains(words)),
            [offered; 2],
            "{text}"
        );
    }
}

#[test]
fn a_dead_conversion_webhook_is_named_and_hides_no_object() {
    let plane = cluster();
    plane.namespace("ml");
    define(&plane, "Widget", "example.com", &["v1", "v2"]);
    widget(&plane);
    let client = json!({"service": {"namespace": "default", "name": "converter"}});
    let conversion =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    plane.patch(&format!("{DEFINITIONS}/widgets.example.com"), json!({"spec": {"conversion": conversion}}));
    wait::eventually(|| plane.send("GET", &format!("{}/w", WIDGETS.replace("v1", "v2")), &[], &[]).status == 500);
    plane.delete(NAMESPACE);

    let text = explain_text(&plane, "ns/ml");
    assert_has(
        &text,
        &["conversion webhook of widgets.example.com does not answer", "default/converter", "Widget ml/w"],
    );
}

#[test]
fn a_longer_request_timeout_waits_for_a_slow_api_group() {
    let plane = cluster();
    plane.namespace("ml");
    secret(&plane);
    plane.delete(NAMESPACE);
    let slow = Proxy::start(&plane);
    slow.set(|request| if request.url == "/api/v1" { Fault::Delay(11_000) } else { Fault::None });
    let explained = |flags: &str| run(&mut plugin_as(&plane, &slow.kubeconfig, &format!("explain ns/ml {flags}")));
    std::thread::scope(|scope| {
        scope.spawn(|| assert_has(&explained("--object-threshold 0").stdout, &["Could not see", "for 10 s"]));
        assert_has(&explained("--object-threshold 0 --request-timeout 1m").ok(), &["Secret ml/key"]);
    });
}
