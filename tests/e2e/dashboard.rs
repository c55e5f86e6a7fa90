//! The dashboard, checked without a Grafana server: see `tests/js`.

use harness::objects::*;
use harness::plane::Plane;
use harness::process::{Output, command, repository, run};
use harness::prometheus::Prometheus;
use harness::proxy::Proxy;
use harness::script::Script;
use harness::{cases, wait};
use serde_json::{Value, json};

use crate::{cluster, exporter, start_exporter};

const TABLE: &str = "Stuck pods, most overdue first";

fn check_schema(dashboard: &std::path::Path) -> Output {
    run(command("node").arg(repository("tests/js/dashboard-schema.js")).arg(dashboard))
}

/// Answers a list of `VARIABLE=VALUE` with what the panels would show now.
pub fn open_dashboard(prometheus: &Prometheus) -> Script {
    let dashboard = repository("dashboards/stuck-pods.json");
    Script::start("dashboard-render.js", &[dashboard.to_str().unwrap(), &prometheus.url])
}

/// Writes the shipped rules, evaluated each second, and returns a configuration that loads them.
fn quick_rules(path: &std::path::Path) -> Value {
    let rules = std::fs::read_to_string(repository("deploy/prometheus/rules.yaml")).unwrap();
    std::fs::write(path, rules.replace("interval: 30s", "interval: 1s")).unwrap();
    json!({"rule_files": [path]})
}

fn column(shown: &Value, name: &str) -> Value {
    shown[TABLE]["rows"].as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn the_dashboard_fits_grafanas_schema_and_a_wrong_one_does_not() {
    let dashboard = repository("dashboards/stuck-pods.json");
    check_schema(&dashboard).ok();
    let wrong = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&wrong, std::fs::read_to_string(dashboard).unwrap().replace("color-background", "colour")).unwrap();
    assert!(check_schema(wrong.path()).failed().contains("colour"));
}

#[test]
fn two_replicas_without_a_cluster_label_give_one_full_row_for_each_pod() {
    let plane = Plane::start();
    cases::strand_realistic(&plane);
    plane.strand(Pod::new("overflowed").node("cpu-01").grace(9_999_999_999).label("kueue.x-k8s.io/queue-name", "cpu"));
    plane.note_recovery("gpu-02", 7200, &[]);
    let (mut proxy, started) = (Proxy::start(&plane), std::time::Instant::now());
    let (first, second) = (exporter(&plane, &[]), start_exporter(&proxy.kubeconfig, &[]).ready());
    let prometheus = Prometheus::start("prometheus", &[&first, &second]);
    let dashboard = open_dashboard(&prometheus);
    wait::equal(|| prometheus.query("stuck_pod_info").len(), 12);

    let shown = dashboard.ask(&[]);
    let columns = "Namespace,Pod,Kind,Workload,Node,Classification,Cause,May be running,Overdue,GPUs,Iris task ID,Phase,Finalizers,Queue,Priority class,Grace period";
    assert_eq!(shown[TABLE]["columns"], json!(columns.split(',').collect::<Vec<_>>()));
    assert_eq!(
        column(&shown, "Pod"),
        json!(["pretrain-70b-0", "tokenize-x7k2p", "finetune-1", "eval-7", "checkpoint-upload", "overflowed"])
    );
    let first_row = json!({
        "Namespace": "training", "Pod": "pretrain-70b-0", "Node": "gpu-01", "Classification": "node_cleanup",
        "Cause": "container_kill_failed", "May be running": "yes", "Overdue": "2 days, 2 hours", "GPUs": "8",
        "Iris task ID": "/research/pretrain-70b/0:3", "Phase": "Running", "Finalizers": "", "Priority class": "production",
        "Grace period": "30 s", "Kind": "IrisJob", "Workload": "/research/pretrain-70b", "Queue": "",
    });
    assert_eq!(shown[TABLE]["rows"][0], first_row);
    assert_eq!([&column(&shown, "Classification")[5], &column(&shown, "Overdue")[5]], ["invalid_timestamp", "invalid"]);
    assert_eq!([&shown["Can the exporter see?"], &shown["Stuck pods"], &shown["GPUs held"]], ["Current", "6", "14"]);
    assert_eq!(shown["GPUs held by node"], json!({"gpu-01": "8", "gpu-02": "4", "gpu-03": "2"}));
    assert_eq!(shown["History by classification"]["finalizer"], "2");
    assert_eq!(shown["$node"], json!(["cpu-01", "gpu-01", "gpu-02", "gpu-03"]));
    assert_eq!(
        column(&dashboard.ask(&["node=cpu-01", "classification=terminal"]), "Pod"),
        json!(["checkpoint-upload"])
    );

    let narrowed = dashboard.ask(&["workload=/evals/nightly"]);
    assert_eq!((column(&narrowed, "Pod"), &narrowed["GPUs held"]), (json!(["eval-7"]), &json!("2")));
    assert_eq!(column(&dashboard.ask(&["queue=cpu"]), "Pod"), json!(["overflowed"]));
    assert_eq!(shown["Open recoveries"]["rows"], json!([{"Node": "gpu-02", "Started": "2 hours ago"}]));
    let repeated = json!([{"Node": "cpu-01", "Incidents": "2", "Pods": "3"}]);
    assert_eq!(shown["Nodes that get stuck pods again and again"]["rows"], repeated);

    proxy.refuse();
    let evaluation = Pod(plane.force_delete(&Pod::new("eval-7").namespace("training").path()));
    plane.event(&evaluation, "FailedKillPod", KILL_CONTAINER);
    wait::eventually(|| !prometheus.query("stuck_pod_ghost_gpus and on () stuck_pod_exporter_synced == 0").is_empty());
    let shown = dashboard.ask(&[]);
    assert!(
        !column(&shown, "Pod").to_string().contains("eval-7"),
        "a frozen replica's rows give way to a current one's"
    );
    let removal = &shown["Unconfirmed removals"]["rows"][0];
    assert_eq!([&removal["Pod"], &removal["GPUs"], &removal["Iris task ID"]], ["eval-7", "2", "/evals/nightly/7:1"]);
    let ghost = &shown["Ghosts"]["rows"][0];
    assert_eq!([&ghost["Node"], &ghost["Pod"], &ghost["GPUs"]], ["gpu-03", "eval-7", "2"]);
    assert_ne!(shown["Deletion lateness"]["median"], "NaN");
    let lost = || dashboard.ask(&[])["GPU-hours lost by namespace"]["training"].as_str()?.parse::<f64>().ok();
    let hours = wait::until(lost, |hours| *hours > Some(0.)).unwrap();
    let most = 14. * started.elapsed().as_secs_f64().max(60.) / 3600.;
    assert!(hours <= most, "{hours} of at most {most}");
    for (panel, name) in [("workload", "training IrisJob /evals/nightly"), ("node", "gpu-03")] {
        wait::eventually(|| dashboard.ask(&[])[format!("GPU-hours lost by {panel}")][name].is_string());
    }
    let mut history: Value = serde_json::from_str(include_str!("../fixtures/node-history-v1.json")).unwrap();
    merge(&mut history["recoveries"][0], json!({"finished": ago(0), "deadline": ago(7200)}));
    let annotations = json!({"stuck-pod-exporter/history": history.to_string()});
    plane.patch(&node_path("cpu-01"), json!({"metadata": {"annotations": annotations}}));
    let recovered = || dashboard.ask(&[])["Time to recover"]["rows"][0].clone();
    let row = wait::until(recovered, Value::is_object);
    assert!(row["Node"] == "cpu-01" && row["Took"].to_string().contains("hour"), "{row}");
}

#[test]
fn a_pod_with_only_unresolved_claims_is_shown_and_alerts_while_stuck_and_after_a_force_delete() {
    let plane = cluster();
    let claims = json!({"spec": {"resourceClaims": [{"name": "a", "resourceClaimName": "unreadable"}]}});
    let pod = plane.plant(Pod::new("claimed").iris("/u/two\nlines/0:0").with(claims), 600);
    let exporter = exporter(&plane, &[]);
    let prometheus = Prometheus::start_with("prometheus", &[&exporter], quick_rules(&plane.path("rules.yaml")));
    let dashboard = open_dashboard(&prometheus);
    let check = |panel: &str, alert: &str, severity: &str| {
        let alerts = format!(r#"ALERTS{{alertname="{alert}", severity="{severity}"}}"#);
        wait::equal(|| prometheus.query(&alerts).len(), 1);
        let row = &dashboard.ask(&[])[panel]["rows"][0];
        assert_eq!([&row["Pod"], &row["GPUs"], &row["Unresolved claims"]], ["claimed", "0", "1"], "{panel}");
    };
    check(TABLE, "StuckGpuPod", "critical");
    plane.force_delete(&pod.path());
    check("Unconfirmed removals", "StuckPodUnconfirmedGpuRemoval", "warning");
    plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
    check("Ghosts", "StuckPodGhost", "critical");

    let page = exporter.get("/").text();
    assert_eq!(page.matches("with 0 GPUs and 1 unresolved claim,").count(), 1, "{page}");
    let offered = page.split("data-copy=\"&#34;kubectl stuck ").nth(1).and_then(|rest| rest.split('&').next()).unwrap();
    let steps =
        run(command(env!("CARGO_BIN_EXE_kubectl-stuck")).env("KUBECONFIG", &plane.kubeconfig).args(offered.split(' ')))
            .ok();
    assert!(steps.contains("cordon") && steps.contains("node-1"), "{offered}: {steps}");
}

#[test]
fn a_scrape_without_honor_labels_is_noticed_while_nothing_is_stuck() {
    let directory = tempfile::tempdir().unwrap();
    let exporter = start_exporter(crate::startup::dead_kubeconfig(&directory, "{}").as_ref(), &[]);
    let target = json!({"targets": [exporter.address], "labels": {"namespace": "monitoring"}});
    let mut config = quick_rules(&directory.path().join("rules.yaml"));
    config["scrape_configs"] = json!([{"job_name": "stuck-pod-exporter", "static_configs": [target]}]);
    let prometheus = Prometheus::start_with("prometheus", &[], config);
    wait::equal(|| prometheus.query(r#"ALERTS{alertname="StuckPodExporterLabelsOverwritten"}"#).len(), 1);
}

#[test]
fn clusters_stay_apart_and_nothing_stuck_differs_from_no_data_and_from_blind() {
    let plane = cluster();
    let mut proxy = Proxy::start(&plane);
    let east = exporter(&plane, &["--cluster-name", "east"]);
    let west = start_exporter(&proxy.kubeconfig, &["--cluster-name", "west"]).ready();
    let prometheus = Prometheus::start("prometheus-3", &[&east, &west]);
    let dashboard = open_dashboard(&prometheus);
    let tiles = |variables: &[&str]| {
        let shown = dashboard.ask(variables);
        ["Can the exporter see?", "Stuck pods", "GPUs held"].map(|title| shown[title].clone())
    };
    wait::equal(|| prometheus.query("stuck_pod_exporter_synced == 1").len(), 2);
    assert_eq!(tiles(&[]), ["Current", "Nothing stuck", "0"]);
    assert_eq!(tiles(&["cluster=north"]), ["No data"; 3]);

    let pod = plane.strand(Pod::new("p").grace(9_999_999_999));
    wait::equal(|| prometheus.query("stuck_pod_info").len(), 2);
    let shown = dashboard.ask(&[]);
    assert_eq!(
        (&shown["$cluster"], column(&shown, "Overdue")),
        (&json!(["east", "west"]), json!(["invalid", "invalid"]))
    );
    assert_eq!(column(&dashboard.ask(&["cluster=west"]), "Cluster"), json!(["west"]));

    plane.force_delete(&pod.path());
    wait::until(|| prometheus.query("stuck_pod_info"), Vec::is_empty);
    proxy.refuse();
    wait::equal(|| prometheus.query("stuck_pod_exporter_synced == 0").len(), 1);
    assert_eq!(tiles(&[]), ["BLIND", "No data", "No data"]);
}

#[test]
fn other_stuck_objects_have_one_row_each_and_alert_unless_a_stuck_pod_holds_them() {
    let plane = cluster();
    ["empty", "held"].iter().for_each(|name| plane.namespace(name));
    plane.plant(Pod::new("p").namespace("held"), 600);
    ["empty", "held"].iter().for_each(|name| drop(plane.delete(&format!("/api/v1/namespaces/{name}"))));
    let replicas = [(); 2].map(|()| exporter(&plane, &["--object-threshold", "0"]));
    let prometheus =
        Prometheus::start_with("prometheus", &[&replicas[0], &replicas[1]], quick_rules(&plane.path("rules.yaml")));
    let dashboard = open_dashboard(&prometheus);
    wait::equal(|| prometheus.query("stuck_object_stuck_pods").len(), 2);

    let rows = |variables: &[&str]| {
        let shown = dashboard.ask(variables);
        let rows = shown["Other stuck objects"]["rows"].as_array().unwrap().iter();
        let mut rows: Vec<String> =
            rows.map(|row| format!("{} {} {}", row["Kind"], row["Name"], row["Cause"]).replace('"', "")).collect();
        rows.sort();
        rows
    };
    assert_eq!(rows(&[]), ["Namespace empty finalizer_pending", "Namespace held pods_remaining"]);
    assert_eq!(rows(&["namespace=held"]), ["Namespace held pods_remaining"]);
    let alerts = |labels: &str| prometheus.query(&format!(r#"ALERTS{{alertname="StuckObject"{labels}}}"#)).len();
    wait::equal(|| (alerts(""), alerts(r#", namespace="empty", name="empty""#)), (1, 1));
}
