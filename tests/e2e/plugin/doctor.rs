//! `doctor` on an install that is broken in each way that it checks. No operator runs, so its objects are only stored.

use harness::daemon::Daemon;
use harness::objects::*;
use harness::process::{free_port, repository};
use harness::prometheus::Prometheus;

use super::*;
use crate::agent::deployed::{DAEMON_SET, Network, pod_of};
use crate::deployment::{as_deployed, helm_install, install_monitoring_crds};

const NAME: &str = "stuck-pod-exporter";
const OPERATOR: &str = "/apis/monitoring.coreos.com/v1/namespaces/monitoring";

/// The checks that did not pass, each as its status and name, and all that was said of them.
fn faults_as(plane: &Plane, kubeconfig: &Path, flags: &str) -> (String, String) {
    let output = run(&mut plugin_as(plane, kubeconfig, format!("doctor -o json {flags}").trim()));
    let answer = parse(output.stdout);
    let faults = Vec::from_iter(answer["checks"].as_array().unwrap().iter().filter(|check| check["status"] != "ok"));
    let has_failed = faults.iter().any(|check| check["status"] == "fail");
    assert_eq!((output.code, &answer["ok"]), (Some(has_failed.into()), &json!(!has_failed)));
    assert!(faults.iter().all(|check| check["fix"] != ""), "{answer}");
    let names =
        Vec::from_iter(faults.iter().map(|check| format!("{} {}", check["status"], check["name"]).replace('"', "")));
    (names.join(", "), json!(faults).to_string())
}

#[track_caller]
fn expect(plane: &Plane, flags: &str, faults: &str, words: &str) {
    wait::until(|| faults_as(plane, &plane.kubeconfig, flags), |(found, text)| found == faults && text.contains(words));
}

fn ready(pod: Pod) -> Pod {
    pod.with(json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}))
}

fn run_exporter(network: &Network) -> (Daemon, Pod) {
    let plane = &network.plane;
    let (kubeconfig, arguments) = as_deployed(plane, "monitoring", NAME);
    let exporter =
        Daemon::start(crate::EXPORTER, &kubeconfig, &Vec::from_iter(arguments.iter().map(|word| &**word))).ready();
    let pod = pod_of(&plane.get(&format!("/apis/apps/v1/namespaces/monitoring/deployments/{NAME}")), "exporter");
    let pod = network.run(ready(pod), &exporter.address);
    (exporter, pod)
}

#[test]
fn each_fault_in_the_cluster_is_named_with_its_fix() {
    let network = Network::start();
    let plane = &network.plane;
    stand_ins::install_working(plane);
    expect(plane, "", "fail exporter", "No stuck-pod-exporter is installed");
    network.install_chart();
    expect(plane, "", "fail exporter, warn monitor, warn rules, fail agent", "0 of 1 replicas");
    let (mut exporter, pod) = run_exporter(&network);
    plane.create(ready(pod_of(&plane.get(DAEMON_SET), "agent")));
    install_monitoring_crds(plane);
    expect(plane, "", "fail monitor, fail rules", "serviceMonitor.enabled");

    let (selector, server) = (json!({"matchLabels": {"release": "kps"}}), format!("{OPERATOR}/prometheuses/kps"));
    let spec = json!({"serviceMonitorSelector": selector, "ruleSelector": selector});
    let object = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "metadata": {"name": "kps"}, "spec": spec});
    plane.post(&format!("{OPERATOR}/prometheuses"), object.clone());
    let reader = json!({"kind": "ServiceAccount", "namespace": "default", "name": "reader"});
    helm_install(plane, NAME, json!({"agent": {"enabled": true}, "pluginRoles": {"readers": [reader]}}));
    expect(plane, "", "", "");
    assert_has(&stuck(plane, "doctor").ok(), &["ok    view ", "would reboot with cwic"]);

    let with = |path: &str, patch: Value, faults: &str, words: &str| {
        let mut before = plane.get(path);
        before["metadata"]["resourceVersion"] = plane.patch(path, patch)["metadata"]["resourceVersion"].take();
        expect(plane, "", faults, words);
        plane.request("PUT", path, &before).json();
    };
    let waits = |reason| json!({"status": {"containerStatuses": [container_status("exporter", json!({"waiting": {"reason": reason}}))]}});
    let status = format!("{}/status", pod.path());
    with(&status, waits("ImagePullBackOff"), "fail exporter", "image.repository");
    with(&status, waits("CrashLoopBackOff"), "fail exporter", "logs deployment/");
    with(
        &server,
        json!({"spec": {"ruleSelector": {"matchLabels": {"release": "other"}}}}),
        "fail rules",
        "monitoringLabels",
    );
    with(&server, json!({"spec": {"serviceMonitorNamespaceSelector": selector}}), "fail monitor", "NamespaceSelector");
    with(
        &format!("{OPERATOR}/servicemonitors/{NAME}"),
        json!({"spec": {"endpoints": [{"port": "http"}]}}),
        "fail monitor",
        "honorLabels",
    );
    with(&server, json!({"spec": {"replicas": 0}}), "fail monitor, fail rules", "No running Prometheus");
    let relabelled = json!({"metadata": {"labels": {"app.kubernetes.io/instance": "other"}}});
    with(&format!("/api/v1/namespaces/monitoring/services/{NAME}"), relabelled, "fail monitor", "exporter's Service");
    let mut second = object;
    (second["metadata"]["name"], second["spec"]) = (json!("second"), json!({"ruleSelector": selector}));
    plane.post(&format!("{OPERATOR}/prometheuses"), second);
    with(&server, json!({"spec": {"ruleSelector": null}}), "warn rules", "second has the rules");
    let draining = json!({"metadata": {"annotations": {"weave.works/kured-reboot-in-progress": "now"}}});
    with(&node_path("node-1"), draining, "warn controllers", "kured");
    with(&node_path("node-1"), json!({"metadata": {"labels": {PROVIDERS_STATE: null}}}), "warn provider", "--provider");
    expect(plane, "--reboot-command no-such-tool\t{node}", "fail provider", "no-such-tool is not installed");
    plane.node("node-2");
    expect(plane, "", "fail agent", "node-2");
    plane.delete(&node_path("node-2"));

    let [reads, strange] = ["reader", "stranger"].map(|name| plane.kubeconfig_with_token(&plane.user(name)));
    let faults = |kubeconfig| faults_as(plane, kubeconfig, "").0;
    assert_eq!([faults(&reads), faults(&strange)], ["warn rights", "fail exporter, fail rights, fail nodes"]);

    helm_install(plane, NAME, json!({"quarantine": {"enabled": true}, "pluginRoles": {"readers": [reader]}}));
    assert_eq!(faults(&reads), "fail view, fail quarantine, warn rights, warn agent");
    plane.delete("/apis/apps/v1/namespaces/monitoring/deployments/stuck-pod-quarantine");

    for (role, words) in [("evidence", "less exact"), ("pods", "no view of the pods")] {
        plane.delete(&format!("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/monitoring:{NAME}:{role}"));
        exporter.process.kill();
        exporter =
            Daemon::start_at(exporter.address.clone(), crate::EXPORTER, &as_deployed(plane, "monitoring", NAME).0, &[]);
        expect(plane, "", "fail view", words);
    }
}

#[test]
fn each_fault_in_prometheus_is_named_with_its_fix() {
    let network = Network::start();
    let plane = &network.plane;
    stand_ins::install_working(plane);
    helm_install(plane, NAME, json!({}));
    let (exporter, _) = run_exporter(&network);
    let paging = json!({"alertmanagers": [{"static_configs": [{"targets": [format!("127.0.0.1:{}", free_port())]}]}]});
    let plain =
        json!([{"job_name": NAME, "static_configs": [{"targets": [exporter.address], "labels": {"pod": "own"}}]}]);
    let shipped = std::fs::read_to_string(repository("deploy/prometheus/rules.yaml")).unwrap();
    let older = plane.write_file("rules.yaml", shipped.replace("StuckPodDrill", "Other"));
    let clashing =
        r#"label_replace(stuck_pods, "classification", "", "classification", ".*") or sum by (cluster, node) (max by"#;
    let broken = plane.write_file("broken.yaml", shipped.replace("sum by (cluster, node) (max by", clashing));
    let filter = json!([{"source_labels": ["__name__"], "regex": "stuck_pod_summary_.*", "action": "drop"}]);
    let mut filtered = plain.clone();
    (filtered[0]["honor_labels"], filtered[0]["metric_relabel_configs"]) = (json!(true), filter);
    let cases = [
        (json!({"alerting": paging, "rule_files": [broken]}), ", fail loaded_rules", "stuck:node fails"),
        (json!({"alerting": paging, "scrape_configs": filtered}), ", fail scrape", "summaries"),
        (json!({"alerting": paging}), "", ""),
        (json!({}), ", warn alertmanager", "page nobody"),
        (json!({"alerting": paging, "scrape_configs": []}), ", fail scrape", "no series"),
        (json!({"alerting": paging, "scrape_configs": plain}), ", fail honor_labels", "honor_labels to true"),
        (json!({"alerting": paging, "rule_files": [older]}), ", fail loaded_rules", "StuckPodDrill"),
    ];
    let started = cases
        .map(|(config, faults, words)| (Prometheus::start_with("prometheus", &[&exporter], config), faults, words));
    for (prometheus, faults, words) in &started {
        expect(
            plane,
            &format!("--prometheus-url {}/", prometheus.url),
            &format!("warn monitor, warn rules{faults}"),
            words,
        );
    }
    let closed = format!("--prometheus-url 127.0.0.1:{}", free_port());
    expect(plane, &closed, "warn monitor, warn rules, fail scrape", "Cannot ask");
}
