//! From a real stuck pod, through Prometheus and Alertmanager, to a webhook.

use std::io::Write;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use harness::daemon::Daemon;
use harness::objects::*;
use harness::plane::Plane;
use harness::process::{Process, command, free_port, repository, run};
use harness::prometheus::Prometheus;
use harness::{http, wait};
use serde_json::{Value, json};

const ROUTE: &str = "deploy/prometheus/alertmanager.yaml";

fn shipped(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

/// The messages that a receiver got.
type Inbox = Arc<Mutex<Vec<Value>>>;

fn inbox() -> (String, Inbox) {
    let messages = Inbox::default();
    let received = messages.clone();
    let url = http::serve_json(None, move |message| {
        received.lock().unwrap().push(message);
        json!({"ok": true})
    });
    (url, messages)
}

/// Runs the example route, with `edit` applied. Returns its address.
fn alertmanager(directory: &std::path::Path, edit: impl FnOnce(String) -> String) -> (Process, String) {
    let config = shipped(ROUTE).replace("route:\n", "route:\n  group_wait: 1s\n  group_interval: 1s\n");
    std::fs::write(directory.join("alertmanager.yml"), edit(config)).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let flags = [
        "--config.file=alertmanager.yml",
        "--storage.path=data",
        "--cluster.listen-address=",
        "--web.listen-address",
        &address,
    ];
    let mut process = Process::start(command("prometheus-alertmanager").current_dir(directory).args(flags));
    process.wait_until(60, || http::get(&format!("http://{address}/-/ready")).status == 200);
    (process, address)
}

/// The chart's rules, with only the waits shortened.
fn chart_rules(values: &str) -> String {
    let mut helm = command("helm");
    helm.args(["template", "--kubeconfig", "/dev/null", "--show-only", "templates/monitoring.yaml", "--set", values]);
    let object = run(helm.args(["--set", "prometheusRule.enabled=true"]).arg(repository("deploy/chart"))).ok();
    let mut group = serde_saphyr::from_str::<Value>(&object).unwrap()["spec"]["groups"][0].take();
    group["interval"] = json!("1s");
    let rules = group["rules"].as_array_mut().unwrap().iter_mut();
    rules
        .filter(|rule| ["StuckGpu", "Outage"].iter().any(|name| rule["alert"].to_string().contains(name)))
        .for_each(|rule| rule["for"] = json!("3s"));
    json!({"groups": [group]}).to_string()
}

#[test]
fn a_wedged_gpu_pod_pages_once_through_a_restart_and_the_operators_matcher_and_reaches_its_team() {
    let plane = Plane::start();
    plane.node("node-1");
    let ((pager, pages), (slack, posts)) = (inbox(), inbox());
    let (_alertmanager, address) = alertmanager(&plane.path(""), |config| {
        config
            .replace("- name: pager", &format!("- name: pager\n    webhook_configs: [{{url: '{pager}'}}]"))
            .replace("/etc/alertmanager/slack-webhook-url", &plane.write_file("slack", slack))
            // What the operator adds to the route of an AlertmanagerConfig in `on-call`.
            .replacen(r#"['severity="critical"']"#, r#"['severity="critical"', 'namespace="on-call"']"#, 1)
            .replace(r#"'alertname="StuckGpuWorkload"'"#, r#"'alertname="StuckGpuWorkload"', 'label_team="vision"'"#)
    });
    let flags = ["--threshold=1s", "--pod-labels=team"];
    let start = || Daemon::start(crate::EXPORTER, &plane.kubeconfig, &flags).ready();
    let (mut first, mut second) = (start(), start());
    let config = json!({
        "rule_files": [plane.write_file("rules.yaml", chart_rules("prometheusRule.alertNamespace=on-call"))],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]},
    });
    let prometheus = Prometheus::start_with("prometheus", &[&first, &second], config);
    let statuses = || pages.lock().unwrap().iter().map(|message| message["status"].clone()).collect::<Vec<_>>();

    let pod = Pod::new("wedged").gpus(8).iris("/user/<!channel>/0:3").label("team", "vision").finalizers(&[KUEUE]);
    let pod = plane.strand(pod);
    wait::equal(statuses, ["firing"]);
    let page = pages.lock().unwrap()[0]["alerts"][0].clone();
    let labels = json!({"alertname": "StuckGpuPod", "namespace": "on-call", "node": "node-1", "severity": "critical"});
    assert_eq!(page["labels"], labels);
    let lines: Vec<&str> = page["annotations"]["description"].as_str().unwrap().lines().collect();
    let facts =
        r#"default/wedged of "IrisJob /user/<!channel>" (Iris "/user/<!channel>/0:3"): containers_running, 8 GPUs, "#;
    assert!(lines[0].starts_with(facts) && lines[0].ends_with("s overdue"), "{page}");
    let pasted = lines[1].replace("kubectl stuck", crate::PLUGIN);
    assert!(run(command("sh").env("KUBECONFIG", &plane.kubeconfig).args(["-c", &pasted])).ok().contains(pod.uid()));
    let post = wait::until(|| posts.lock().unwrap().first().cloned(), Option::is_some).unwrap().to_string();
    assert!(post.contains("StuckGpuWorkload in default") && post.contains("&lt;!channel&gt;") && !post.contains('<'));

    first.process.kill();
    second.process.kill();
    wait::until(|| prometheus.query("stuck:sighted"), Vec::is_empty);
    wait::throughout(6, || assert_eq!(statuses(), ["firing"]));
    let _restarted = Daemon::start_at(first.address.clone(), crate::EXPORTER, &plane.kubeconfig, &flags);
    wait::equal(|| prometheus.query("stuck:sighted").len(), 1);

    plane.set_status(&pod.clone().finished());
    wait::equal(statuses, ["firing", "resolved"]);
}

/// The exporter, Prometheus and Alertmanager, with the example route to a pager and to Slack.
pub struct Monitoring {
    pub exporter: Daemon,
    pub prometheus: Prometheus,
    pub pages: Inbox,
    posts: Inbox,
    _alertmanager: Process,
}

impl Monitoring {
    pub fn start(plane: &Plane) -> Self {
        let ((pager, pages), (slack, posts)) = (inbox(), inbox());
        let (_alertmanager, address) = alertmanager(&plane.path(""), |config| {
            config
                .replace("- name: pager", &format!("- name: pager\n    webhook_configs: [{{url: '{pager}'}}]"))
                .replace("/etc/alertmanager/slack-webhook-url", &plane.write_file("slack", slack))
        });
        let exporter = Daemon::start(crate::EXPORTER, &plane.kubeconfig, &[]).ready();
        let config = json!({
            "rule_files": [plane.write_file("rules.yaml", chart_rules("replicas=1"))],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]},
        });
        let prometheus = Prometheus::start_with("prometheus", &[&exporter], config);
        Self { exporter, prometheus, pages, posts, _alertmanager }
    }

    /// Each message to the pager, as its alert's name and status.
    pub fn paged(&self) -> Vec<String> {
        let words =
            |message: &Value| format!("{} {}", message["groupLabels"]["alertname"], message["status"]).replace('"', "");
        self.pages.lock().unwrap().iter().map(words).collect()
    }

    fn restart_exporter_around(&mut self, plane: &Plane, meanwhile: impl FnOnce()) {
        self.exporter.process.kill();
        wait::until(|| self.prometheus.query("stuck:sighted"), Vec::is_empty);
        meanwhile();
        self.exporter = Daemon::start_at(self.exporter.address.clone(), crate::EXPORTER, &plane.kubeconfig, &[]);
        wait::equal(|| self.prometheus.query("stuck:sighted").len(), 1);
    }
}

#[test]
fn a_page_goes_on_through_a_force_delete_seen_or_unseen_until_its_node_reboots() {
    let plane = Plane::start();
    let wedge = |name: &str, finalizers: &[&str], has_failed: bool| {
        plane.node(name);
        let pod = plane.plant(Pod::new(name).node(name).gpus(8).grace(30).finalizers(finalizers), 600);
        has_failed.then(|| plane.event(&pod, "FailedKillPod", KILL_CONTAINER));
        pod
    };
    let seen = [wedge("seen", &[], true), wedge("held", &[KUEUE], true), wedge("held-quietly", &[KUEUE], false)];
    let unseen = wedge("unseen", &[], true);
    let mut monitoring = Monitoring::start(&plane);
    let firing = ["StuckGpuPod firing"; 4];
    wait::equal(|| monitoring.paged(), firing);

    seen.iter().for_each(|pod| drop(plane.force_delete(&pod.path())));
    wait::throughout(5, || assert_eq!(monitoring.paged(), firing));
    monitoring.restart_exporter_around(&plane, || drop(plane.force_delete(&unseen.path())));
    wait::throughout(6, || assert_eq!(monitoring.paged(), firing));

    ["seen", "unseen"].iter().for_each(|node| plane.set_boot_id(node, "boot-2"));
    wait::equal(|| monitoring.paged()[4..].to_vec(), ["StuckGpuPod resolved"; 2]);
}

#[test]
fn a_running_pod_that_is_force_deleted_warns_at_its_first_failed_kill_and_pages_at_its_second() {
    let plane = Plane::start();
    plane.node("node-1");
    let monitoring = Monitoring::start(&plane);
    let pod = Pod(plane.force_delete(&plane.create(Pod::new("running").gpus(8)).path()));
    let event = plane.event(&pod, "Killing", KILL_CONTAINER);
    plane.patch(
        &event,
        json!({"reason": "FailedKillPod", "count": 1, "firstTimestamp": ago(0), "lastTimestamp": ago(0)}),
    );
    let warning = r#"ALERTS{alertname="StuckPodGhost", severity="warning", alertstate="firing"}"#;
    wait::equal(|| monitoring.prometheus.query(warning).len(), 1);
    assert_eq!(monitoring.paged(), [""; 0]);
    plane.patch(&event, json!({"count": 2, "lastTimestamp": ago(0)}));
    wait::equal(|| monitoring.paged(), ["StuckPodGhost firing"]);
}

#[test]
fn an_outage_is_one_page_and_one_message_for_each_team() {
    let plane = Plane::start();
    plane.namespace("vision");
    for node in (0..6).map(|index| format!("node-{index}")) {
        plane.node(&node);
        plane.make_unreachable(&node);
        for namespace in ["default", "vision"] {
            plane.plant(Pod::new(&node).namespace(namespace).node(&node).gpus(4).iris(&format!("/u/{node}/0:0")), 600);
        }
    }
    let monitoring = Monitoring::start(&plane);
    let heard = || (monitoring.paged(), monitoring.posts.lock().unwrap().len());
    let once = (vec!["StuckPodNodeOutage firing".to_owned()], 2);
    wait::equal(heard, once.clone());
    wait::throughout(5, || assert_eq!(heard(), once));
    assert_eq!(monitoring.prometheus.query("ALERTS").len(), 3);
    let page = monitoring.pages.lock().unwrap()[0]["commonAnnotations"].to_string();
    assert!(
        ["6 nodes in zone-a", "node-5", "and 3 more", "GPUs held: 48"].iter().all(|part| page.contains(part)),
        "{page}"
    );
}

#[test]
fn a_drill_pages_and_resolves_and_a_tenant_s_copy_of_its_pod_pages_nobody() {
    let plane = Plane::start();
    plane.namespace("stuck-pod-exporter");
    let monitoring = Monitoring::start(&plane);
    let drill = |flags: &[&str]| {
        let mut drill = command(crate::PLUGIN);
        Process::start(drill.arg("drill").args(flags).env("KUBECONFIG", &plane.kubeconfig).stdin(Stdio::piped()))
    };
    let copy = drill(&["--drill-namespace", "default"]);
    wait::eventually(|| copy.log().contains("Did the page arrive?"));
    wait::throughout(5, || assert_eq!(monitoring.paged(), [""; 0]));

    let mut real = drill(&[]);
    wait::equal(|| monitoring.paged(), ["StuckPodDrill firing"]);
    assert!(monitoring.pages.lock().unwrap()[0]["commonAnnotations"].to_string().contains("This is a drill"));
    writeln!(real.child.stdin.take().unwrap(), "y").unwrap();
    assert!(real.exit_status().success(), "{}", real.log());
    wait::equal(|| monitoring.paged(), ["StuckPodDrill firing", "StuckPodDrill resolved"]);
}

#[test]
fn the_example_route_pages_for_critical_alerts_and_inhibits_only_lesser_ones() {
    let config = repository(ROUTE);
    run(command("amtool").arg("check-config").arg(&config)).ok();
    for (severity, receiver) in [("severity=critical", "pager\n"), ("severity=warning", "tickets\n")] {
        assert_eq!(
            run(command("amtool").args(["config", "routes", "test", severity, "--config.file"]).arg(&config)).ok(),
            receiver
        );
    }

    let directory = tempfile::tempdir().unwrap();
    let (_alertmanager, address) = alertmanager(directory.path(), |config| config);
    let amtool = |arguments: &str| {
        run(command("amtool").arg(format!("--alertmanager.url=http://{address}")).args(arguments.split(' '))).ok()
    };
    amtool("alert add StuckPodExporterBlind cluster=east severity=critical");
    amtool("alert add StuckPodExporterDown cluster=east severity=warning");
    amtool("alert add StuckPodExporterDown cluster=west severity=warning");
    amtool("alert add StuckGpuPod cluster=east severity=critical node=a");
    let inhibited = || {
        let alerts: Vec<Value> = serde_json::from_str(&amtool("alert query --inhibited -o json")).unwrap();
        alerts.iter().map(|alert| alert["labels"].clone()).collect::<Vec<_>>()
    };
    wait::equal(inhibited, [json!({"alertname": "StuckPodExporterDown", "cluster": "east", "severity": "warning"})]);
}
