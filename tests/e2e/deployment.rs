//! The manifests, the chart and the rules.

use harness::objects::*;
use harness::plane::Plane;
use harness::process::{command, repository, run, run_with_input};
use harness::wait;
use serde_json::{Value, json};

use crate::{cluster, start_exporter};

const NAME: &str = "stuck-pod-exporter";

pub fn helm_install(plane: &Plane, release: &str, values: Value) {
    let values = plane.write_file("values.json", values.to_string());
    let arguments = [
        "upgrade",
        "--install",
        release,
        "deploy/chart",
        "--namespace",
        "monitoring",
        "--create-namespace",
        "--values",
        &values,
    ];
    run(plane.tool("helm").current_dir(repository("")).args(arguments)).ok();
}

fn pod_template(plane: &Plane, namespace: &str, name: &str) -> Value {
    plane.get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}"))["spec"]["template"].clone()
}

/// The Deployment's arguments, and a kubeconfig with its service account's token.
pub fn as_deployed(plane: &Plane, namespace: &str, name: &str) -> (std::path::PathBuf, Vec<String>) {
    let spec = &pod_template(plane, namespace, name)["spec"];
    let token = plane.token_of(namespace, spec["serviceAccountName"].as_str().unwrap());
    (plane.kubeconfig_with_token(&token), serde_json::from_value(spec["containers"][0]["args"].clone()).unwrap())
}

fn assert_restricted(plane: &Plane, namespace: &str, name: &str) {
    let path = format!("/api/v1/namespaces/{namespace}");
    plane.patch(&path, json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}));
    let create = |spec: &Value| {
        plane.request("POST", &format!("{path}/pods?dryRun=All"), &json!({"metadata": {"name": "p"}, "spec": spec}))
    };
    wait::equal(|| create(&Pod::new("p").0["spec"]).status, 403);
    create(&pod_template(plane, namespace, name)["spec"]).json();
}

#[test]
fn kustomize_installs_on_a_bare_cluster_with_just_enough_permissions() {
    let plane = cluster();
    plane.plant(Pod::new("p"), 600);
    let applied = run(plane.tool("kubectl").arg("apply").arg("-k").arg(repository("deploy")));
    assert_eq!((applied.code, applied.stderr.as_str()), (Some(0), ""), "no warning either");
    assert_restricted(&plane, NAME, NAME);

    let (kubeconfig, arguments) = as_deployed(&plane, NAME, NAME);
    let exporter = harness::daemon::Daemon::start(
        crate::EXPORTER,
        &kubeconfig,
        &arguments.iter().map(|a| &**a).collect::<Vec<_>>(),
    );
    wait::equal(|| exporter.metrics().value("stuck_pod_exporter_source_up"), Some(5.0));
    assert_eq!(exporter.pods(), ["p"]);
    for denied in ["delete pods", "patch pods", "patch nodes", "get secrets", "create events", "list jobs"] {
        let answer = run(plane
            .tool("kubectl")
            .args(["auth", "can-i"])
            .args(denied.split(' '))
            .arg(format!("--as=system:serviceaccount:{NAME}:{NAME}")));
        assert_eq!(answer.stdout, "no\n", "{denied}");
    }
}

/// Stand-ins for the operator's CRDs, which accept any spec.
pub fn install_monitoring_crds(plane: &Plane) {
    for (plural, kind) in
        [("servicemonitors", "ServiceMonitor"), ("prometheusrules", "PrometheusRule"), ("prometheuses", "Prometheus")]
    {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let spec = json!({
            "group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"plural": plural, "kind": kind},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        });
        let definition = json!({"metadata": {"name": format!("{plural}.monitoring.coreos.com")}, "spec": spec});
        plane.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition);
        wait::eventually(|| plane.exists(&format!("/apis/monitoring.coreos.com/v1/{plural}")));
    }
}

#[test]
fn the_chart_adds_monitoring_objects_where_the_operator_is_installed() {
    let plane = cluster();
    helm_install(&plane, NAME, json!({}));
    let dashboard = format!("/api/v1/namespaces/monitoring/configmaps/{NAME}");
    assert!(
        !plane.exists(&dashboard)
            && !plane.exists("/apis/apps/v1/namespaces/monitoring/deployments/stuck-pod-releaser")
    );

    install_monitoring_crds(&plane);
    let selector = json!({"matchLabels": {"release": "kps"}});
    let prometheus = json!({
        "apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "metadata": {"name": "kps"},
        "spec": {"serviceMonitorSelector": selector, "ruleSelector": selector},
    });
    plane.post("/apis/monitoring.coreos.com/v1/namespaces/default/prometheuses", prometheus);
    helm_install(
        &plane,
        NAME,
        json!({"runbookUrl": "https://example.com/runbook.md", "prometheusRule": {"expectedClusters": ["east", "west"]}}),
    );
    let custom =
        |plural: &str| plane.get(&format!("/apis/monitoring.coreos.com/v1/namespaces/monitoring/{plural}/{NAME}"));
    let monitor = custom("servicemonitors");
    assert_eq!(
        [&monitor, &custom("prometheusrules")].map(|object| &object["metadata"]["labels"]["release"]),
        ["kps", "kps"]
    );
    assert_eq!(monitor["spec"]["endpoints"][0]["honorLabels"], true);
    assert_eq!(
        monitor["spec"]["selector"]["matchLabels"],
        pod_template(&plane, "monitoring", NAME)["metadata"]["labels"]
    );

    let rules = custom("prometheusrules")["spec"].to_string();
    run(command("promtool").args(["check", "rules", "--lint-fatal", &plane.write_file("rules.json", &rules)])).ok();
    assert!(rules.contains("https://example.com/runbook.md#stuckgpupod") && rules.contains(r#""cluster":"west""#));
    let shipped = std::fs::read_to_string(repository("dashboards/stuck-pods.json")).unwrap();
    let linked = shipped.replace(&format!("http://{NAME}.{NAME}.svc:8080/runbook"), "https://example.com/runbook.md");
    assert_eq!(plane.get(&dashboard)["data"]["stuck-pods.json"].as_str().unwrap().trim(), linked.trim());
}

#[test]
fn the_chart_works_with_every_option_on() {
    let plane = cluster();
    plane.namespace("ml");
    plane.plant(Pod::new("p").namespace("ml").label("team", "a"), 600);
    install_monitoring_crds(&plane);
    let reader = plane.user("reader");
    let values = json!({
        "replicas": 2, "namespaces": ["ml", "default"], "clusterName": "east", "podLabels": ["team"], "maxPods": 2_000_000,
        "tls": {"secretName": "certificate"}, "networkPolicy": {"enabled": true}, "releaser": {"enabled": true, "apply": true},
        "quarantine": {"enabled": true, "apply": true, "maxNodes": 5, "replicas": 2}, "forceDeleteGuard": {"mode": "warn"},
        "authFilter": {"enabled": true, "readers": [{"kind": "ServiceAccount", "namespace": "default", "name": "reader"}]},
        "tolerations": [{"operator": "Exists"}], "image": {"pullSecrets": [{"name": "pull"}]},
    });
    helm_install(&plane, "ops", values);
    let name = "ops-stuck-pod-exporter";
    assert_restricted(&plane, "monitoring", name);
    assert_restricted(&plane, "monitoring", "ops-stuck-pod-releaser");
    assert_restricted(&plane, "monitoring", "ops-stuck-pod-quarantine");
    assert!(plane.exists(&format!("/apis/networking.k8s.io/v1/namespaces/monitoring/networkpolicies/{name}")));
    assert!(plane.exists(&format!("/apis/policy/v1/namespaces/monitoring/poddisruptionbudgets/{name}")));

    let (kubeconfig, arguments) = as_deployed(&plane, "monitoring", name);
    let arguments: Vec<String> =
        arguments.iter().map(|flag| flag.replace("/tls/", plane.path("").to_str().unwrap())).collect();
    let exporter = harness::daemon::Daemon::start(
        crate::EXPORTER,
        &kubeconfig,
        &arguments.iter().map(|a| &**a).collect::<Vec<_>>(),
    );
    let (url, token) = (format!("https://{}/metrics", exporter.address), format!("Bearer {reader}"));
    let scrape = || plane.client.send("GET", &url, &[("authorization", &token)], &[]).text();
    let text = wait::until(scrape, |text| text.contains("label_team=\"a\""));
    assert!(text.contains("stuck_pod_exporter_source_up{cluster=\"east\",resource=\"nodes\"} 0"), "{text}");
}

#[test]
fn the_chart_refuses_mistaken_values() {
    for (value, expected) in [
        ("treshold=2m", "treshold"),
        ("threshold=soon", "threshold"),
        ("authFilter.enabled=true", "needs tls.secretName"),
    ] {
        let mut helm = command("helm");
        let output =
            run(helm.args(["--kubeconfig", "/dev/null", "template", "--set", value]).arg(repository("deploy/chart")))
                .failed();
        assert!(output.contains(expected), "{output}");
    }
}

#[test]
fn generated_files_match_their_sources() {
    let fresh = tempfile::tempdir().unwrap();
    run(command(repository("scripts/generate.sh")).arg(fresh.path())).ok();
    for file in ["chart/Chart.yaml", "manifests.yaml", "chart/files/rules.yaml", "chart/files/stuck-pods.json"] {
        let read = |root: &std::path::Path| std::fs::read_to_string(root.join(file)).unwrap();
        assert!(read(fresh.path()) == read(&repository("deploy")), "{file} is stale: run make generate");
    }
    let changes = std::fs::read_to_string(repository("CHANGELOG.md")).unwrap();
    assert!(changes.contains(concat!("\n## ", env!("CARGO_PKG_VERSION"), "\n")));
}

#[test]
fn the_rules_pass_their_scenarios() {
    let scenarios = [
        "rules-test.yaml",
        "rules-text-test.yaml",
        "rules-flapping-test.yaml",
        "rules-objects-test.yaml",
        "rules-quarantine-test.yaml",
    ];
    run(command("promtool").current_dir(repository("tests/fixtures")).args(["test", "rules"]).args(scenarios)).ok();
    let scrape = std::fs::read_to_string(repository("deploy/prometheus/scrape.yaml")).unwrap();
    run_with_input(command("promtool").args(["check", "config", "--syntax-only", "/dev/stdin"]), scrape).ok();
}

#[test]
fn the_rules_hold_when_each_sees_the_others_results_one_evaluation_late() {
    let read = |path: &str| std::fs::read_to_string(repository(path)).unwrap();
    let mut rules: Value = serde_saphyr::from_str(&read("deploy/prometheus/rules.yaml")).unwrap();
    rules["groups"][0]["rules"].as_array_mut().unwrap().reverse();
    let directory = tempfile::tempdir().unwrap();
    let scenarios = read("tests/fixtures/rules-flapping-test.yaml").replace("../../deploy/prometheus/", "");
    std::fs::write(directory.path().join("rules.yaml"), rules.to_string()).unwrap();
    std::fs::write(directory.path().join("test.yaml"), scenarios).unwrap();
    run(command("promtool").current_dir(&directory).args(["test", "rules", "test.yaml"])).ok();
}

#[test]
fn every_alert_links_to_a_section_of_the_served_runbook() {
    let directory = tempfile::tempdir().unwrap();
    let runbook =
        start_exporter(crate::startup::dead_kubeconfig(&directory, "{}").as_ref(), &[]).get("/runbook").text();
    let rules = std::fs::read_to_string(repository("deploy/prometheus/rules.yaml")).unwrap();
    let anchors: Vec<&str> = rules.lines().filter_map(|line| Some(line.split_once("/runbook#")?.1)).collect();
    assert_eq!(anchors.len(), rules.matches("- alert:").count());
    let own_links = runbook.split("href=\"#").skip(1).map(|rest| rest.split('"').next().unwrap());
    anchors
        .into_iter()
        .chain(own_links)
        .for_each(|anchor| assert!(runbook.contains(&format!("id=\"{anchor}\"")), "{anchor}"));
}
