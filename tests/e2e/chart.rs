//! The chart's values for platform teams.

use harness::process::{Output, command, repository, run, run_with_input};
use harness::wait;
use serde_json::{Value, json};

use crate::cluster;
use crate::deployment::helm_install;

fn template(values: &str) -> Output {
    let arguments = "--kubeconfig /dev/null template ops --api-versions monitoring.coreos.com/v1 --values -";
    run_with_input(command("helm").args(arguments.split(' ')).arg(repository("deploy/chart")), values)
}

fn rendered(values: Value, kind: &str) -> Vec<Value> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(&template(&values.to_string()).ok()).unwrap();
    objects.into_iter().filter(|object| object["kind"] == kind).collect()
}

#[test]
fn pod_settings_reach_each_program_and_cannot_displace_its_selector() {
    let plane = cluster();
    let digest = format!("sha256:{}", "a".repeat(64));
    let term = json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["system"]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let own = |name: &str| json!({"extraArgs": [format!("--cluster-name={name}: #1")], "extraEnv": [{"name": "OF", "value": name}]});
    let mut values = json!({
        "image": {"digest": digest}, "affinity": affinity, "podAnnotations": {"scrape": true, "port": 12345678},
        "extraPodLabels": {"team": 7, "app.kubernetes.io/name": "other"}, "releaser": own("releaser"), "agent": own("agent"),
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
    });
    harness::objects::merge(&mut values, own("exporter"));
    harness::objects::merge(&mut values, json!({"releaser": {"enabled": true}, "agent": {"enabled": true}}));
    helm_install(&plane, "ops", values);
    for (plural, program) in [("deployments", "exporter"), ("deployments", "releaser"), ("daemonsets", "agent")] {
        let spec = &plane.get(&format!("/apis/apps/v1/namespaces/monitoring/{plural}/ops-stuck-pod-{program}"))["spec"];
        let (metadata, pod) = (&spec["template"]["metadata"], &spec["template"]["spec"]);
        assert_eq!(metadata["annotations"], json!({"scrape": "true", "port": "12345678"}));
        assert_eq!(metadata["labels"]["team"], "7");
        let last = |list: &str| pod["containers"][0][list].as_array().unwrap().last().unwrap().clone();
        assert_eq!(json!({"extraArgs": [last("args")], "extraEnv": [last("env")]}), own(program));
        assert_eq!(pod["containers"][0]["image"], format!("stuck-pod-exporter@{digest}"));
        if plural == "deployments" {
            assert_eq!(
                (&pod["affinity"], &pod["topologySpreadConstraints"][0]["labelSelector"]),
                (&affinity, &spec["selector"])
            );
        }
    }
}

#[test]
fn every_alert_takes_a_switch_a_duration_a_severity_and_labels() {
    let rules =
        |alerts: Value| rendered(json!({"prometheusRule": {"alerts": alerts}}), "PrometheusRule")[0]["spec"].clone();
    let alerts = |spec: &Value| -> Vec<Value> {
        let all = spec["groups"].as_array().unwrap().iter().flat_map(|group| group["rules"].as_array().unwrap());
        all.filter(|rule| rule["alert"].is_string()).cloned().collect()
    };
    let shipped = alerts(&rules(json!({})));
    let for_all = |settings: Value| {
        rules(shipped.iter().map(|rule| (rule["alert"].as_str().unwrap(), settings.clone())).collect())
    };

    let tuned = for_all(json!({"for": 90, "severity": "info", "labels": {"team": 7}}));
    run_with_input(command("promtool").args(["check", "rules", "/dev/stdin"]), tuned.to_string()).ok();
    assert_eq!(alerts(&tuned).len(), shipped.len());
    for rule in alerts(&tuned) {
        assert_eq!([&rule["for"], &rule["labels"]["severity"], &rule["labels"]["team"]], ["90s", "info", "7"]);
    }
    assert!(alerts(&for_all(json!({"enabled": false}))).is_empty());
    let others: Vec<Value> = shipped.iter().filter(|rule| rule["alert"] != "StuckPods").cloned().collect();
    assert_eq!(alerts(&rules(json!({"StuckPods": {"enabled": false}}))), others);
    assert!(template("prometheusRule: {alerts: {StuckPod: {}}}").failed().contains("there is no alert StuckPod,"));
}

#[test]
fn the_monitor_takes_relabelings_and_the_dashboard_can_go_to_the_grafana_operator() {
    let rule = json!({"action": "labeldrop", "regex": "queue"});
    let values = json!({
        "clusterName": "east", "serviceMonitor": {"relabelings": [rule], "metricRelabelings": [rule]},
        "grafanaDashboard": {"enabled": true, "instanceLabels": {"dashboards": "grafana"}, "folder": "GPUs"},
    });
    let endpoint = &rendered(values.clone(), "ServiceMonitor")[0]["spec"]["endpoints"][0];
    assert_eq!([&endpoint["relabelings"][1], &endpoint["metricRelabelings"][0]], [&rule; 2]);
    assert_eq!(endpoint["relabelings"][0]["replacement"], "east");
    let dashboard = &rendered(values.clone(), "GrafanaDashboard")[0]["spec"];
    assert_eq!(dashboard["instanceSelector"], json!({"matchLabels": {"dashboards": "grafana"}}));
    let parse = |text: &Value| serde_json::from_str::<Value>(text.as_str().unwrap()).unwrap();
    assert_eq!(parse(&dashboard["json"]), parse(&rendered(values, "ConfigMap")[0]["data"]["stuck-pods.json"]));
}

#[test]
fn the_monitor_s_token_is_filled_in_and_may_only_get_the_metrics() {
    let plane = cluster();
    let values = json!({"tls": {"secretName": "tls"}, "authFilter": {"enabled": true}});
    let endpoint = &rendered(values.clone(), "ServiceMonitor")[0]["spec"]["endpoints"][0];
    assert!(endpoint["bearerTokenFile"].is_null());
    crate::deployment::install_monitoring_crds(&plane);
    helm_install(&plane, "ops", values);

    let mut controller = command("kube-controller-manager");
    controller.args(["--controllers=serviceaccount-token", "--secure-port=0", "--leader-elect=false", "--kubeconfig"]);
    controller.arg(&plane.kubeconfig).arg("--service-account-private-key-file").arg(plane.path("tls.key"));
    let _controller = harness::process::Process::start(&mut controller);
    let [name, key] = ["name", "key"].map(|field| endpoint["authorization"]["credentials"][field].as_str().unwrap());
    let format = format!("go-template={{{{with .data}}}}{{{{.{key} | base64decode}}}}{{{{end}}}}");
    let read = || run(plane.tool("kubectl").args(["-n", "monitoring", "get", "secret", name, "-o", &format])).ok();
    let token = format!("Bearer {}", wait::until(read, |token| !token.is_empty()));
    let status =
        |path| plane.client.send("GET", &format!("{}{path}", plane.url), &[("authorization", &token)], &[]).status;
    assert_eq!(["/metrics", "/api/v1/pods"].map(status), [200, 403]);
}

#[test]
fn an_install_says_when_it_has_no_image_to_pull_or_would_page_nobody() {
    let plane = cluster();
    let helm =
        |arguments: &str| run(plane.tool("helm").args(arguments.split(' ')).arg(repository("deploy/chart"))).ok();
    assert!(helm("install bare").contains("cannot be pulled"));
    assert!(!helm("install named --set image.repository=example.com/image").contains("cannot be pulled"));
    let hint = "set serviceMonitor.enabled=true and prometheusRule.enabled=true, or pass --api-versions monitoring.coreos.com/v1";
    assert!(helm("template").contains(hint));
    for way in
        ["--set serviceMonitor.enabled=true,prometheusRule.enabled=true", "--api-versions monitoring.coreos.com/v1"]
    {
        let output = helm(&format!("template {way}"));
        assert!(output.contains("kind: PrometheusRule") && !output.contains("Nobody will be paged"), "{way}");
    }
}
