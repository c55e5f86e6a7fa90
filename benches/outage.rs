//! `cargo bench --bench outage`: what a zone's failure with 10,000 stuck pods costs Prometheus and the dashboard.

use std::time::{Duration, Instant};

use harness::daemon::Daemon;
use harness::http;
use harness::load::{SERIAL, Template};
use harness::metrics::Metrics;
use harness::objects::Pod;
use harness::plane::Plane;
use harness::process::repository;
use harness::prometheus::Prometheus;
use harness::script::Script;
use serde_json::{Value, json};

const PODS: usize = 10_000;
const NODES: usize = 1250;
/// The last evaluations, over which the times are averaged.
const STEADY: usize = 4;

fn main() {
    let plane = Plane::start();
    let silent = json!({"conditions": [{"type": "Ready", "status": "Unknown"}]});
    Template::node(&plane, silent).write_in_batches(&plane, 0..NODES, NODES);
    let exporter =
        Daemon::start(env!("CARGO_BIN_EXE_stuck-pod-exporter"), &plane.kubeconfig, &["--threshold=0"]).ready();

    // Six times as fast as shipped, with one scrape for each evaluation.
    let rules = std::fs::read_to_string(repository("deploy/prometheus/rules.yaml")).unwrap();
    let rules =
        rules.replace("interval: 30s", "interval: 5s").replace("for: 2m", "for: 10s").replace("for: 5m", "for: 15s");
    let config = json!({"global": {"scrape_interval": "5s"}, "rule_files": [plane.write_file("rules.yaml", rules)]});
    let prometheus = Prometheus::start_with("prometheus", &[&exporter], config);
    let own = |name: &str| {
        let text = http::get(&format!("{}/metrics", prometheus.url)).text();
        let lines = Vec::from_iter(text.lines().filter(|line| line.starts_with(name)));
        Metrics::parse(lines.join("\n")).value(name.split('{').next().unwrap()).unwrap_or(0.)
    };
    let sample_after = |evaluations: f64| {
        while own("prometheus_rule_group_duration_seconds_count") < evaluations {
            std::thread::sleep(Duration::from_millis(500));
        }
        let queries = r#"prometheus_engine_query_duration_seconds_count{slice="inner_eval"}"#;
        [queries, "process_cpu_seconds_total", "prometheus_rule_group_duration_seconds_sum"].map(own)
    };
    let mut samples = vec![sample_after(3.)];
    let pod = Pod::new(&format!("train-{SERIAL}")).gpus(1).iris(&format!("/user/job-{SERIAL}/0:0"));
    std::thread::scope(|scope| {
        scope.spawn(|| Template::pod(&plane, pod, true).fill(&plane, PODS, NODES));
        samples.extend((4..16).map(|evaluations| sample_after(evaluations.into())));
    });
    assert_eq!(exporter.metrics().value("stuck_pod_outage_nodes"), Some(NODES as f64));
    let most_queries = samples.windows(2).map(|pair| pair[1][0] - pair[0][0]).fold(0., f64::max);
    let [before, after] = [samples.len() - 1 - STEADY, samples.len() - 1].map(|index| samples[index]);
    let [cpu, seconds] = [1, 2].map(|index| (after[index] - before[index]) / STEADY as f64);
    println!("| {PODS} stuck pods on {NODES} nodes | |\n|---|---|");
    println!("| Alerts | {} |", prometheus.query("ALERTS").len());
    println!("| Most queries in one evaluation | {most_queries:.0} |");
    println!("| Time of an evaluation | {seconds:.2} s |\n| CPU of an evaluation and a scrape | {cpu:.2} s |");
    println!("| Prometheus' RSS | {:.0} MiB |", own("process_resident_memory_bytes") / f64::from(1 << 20));

    let file = repository("dashboards/stuck-pods.json");
    let dashboard = Script::start("dashboard-render.js", &[file.to_str().unwrap(), &prometheus.url]);
    dashboard.ask(&["namespace=none"]);
    let (start, shown) = (Instant::now(), dashboard.ask(&[]));
    let panels = shown["milliseconds"].as_object().unwrap();
    let total: f64 = panels.values().filter_map(Value::as_f64).sum();
    eprintln!("{panels:?} in {:?}", start.elapsed());
    println!("| All the dashboard's panels, one after another | {:.1} s |", total / 1e3);
}
