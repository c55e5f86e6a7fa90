//! A real Prometheus that scrapes every second.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::daemon::Daemon;
use crate::http::{self, Client};
use crate::objects::merge;
use crate::process::{Process, command, free_port, repository};

pub struct Prometheus {
    pub process: Process,
    pub url: String,
    _dir: TempDir,
}

impl Prometheus {
    /// Uses the shipped scrape configuration and rules. `program` is `prometheus` or `prometheus-3`.
    pub fn start(program: &str, exporters: &[&Daemon]) -> Self {
        Self::start_with(program, exporters, json!({}))
    }

    pub fn start_with(program: &str, exporters: &[&Daemon], overrides: Value) -> Self {
        let shipped = std::fs::read_to_string(repository("deploy/prometheus/scrape.yaml")).unwrap();
        let mut config: Value = serde_saphyr::from_str(&shipped).unwrap();
        let targets: Vec<&String> = exporters.iter().map(|exporter| &exporter.address).collect();
        config["scrape_configs"].as_array_mut().unwrap().truncate(1);
        let job = config["scrape_configs"][0].as_object_mut().unwrap();
        job.retain(|key, _| !["kubernetes_sd_configs", "relabel_configs", "scrape_interval"].contains(&key.as_str()));
        // The target's own labels, as service discovery would add them, must not replace those of a stuck pod.
        job.insert(
            "static_configs".into(),
            json!([{"targets": targets, "labels": {"namespace": "monitoring", "pod": "exporter", "node": "own"}}]),
        );
        config["global"] = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
        config["rule_files"] = json!([repository("deploy/prometheus/rules.yaml")]);
        merge(&mut config, overrides);

        let (dir, address) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", free_port()));
        std::fs::write(dir.path().join("prometheus.yml"), config.to_string()).unwrap();
        let flags = ["--config.file=prometheus.yml", "--rules.alert.resend-delay=1s", "--web.listen-address", &address];
        let (mut process, url) =
            (Process::start(command(program).current_dir(&dir).args(flags)), format!("http://{address}"));
        process.wait_until(60, || http::get(&format!("{url}/-/ready")).status == 200);
        Self { process, url, _dir: dir }
    }

    /// The result of an instant query.
    pub fn query(&self, expression: &str) -> Vec<Value> {
        let request = Client::new(None).0.post(format!("{}/api/v1/query", self.url));
        let answer: Value = request.send_form([("query", expression)]).unwrap().body_mut().read_json().unwrap();
        answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{expression}: {answer}")).clone()
    }
}
