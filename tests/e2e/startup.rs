//! Flags, configuration errors, and the time before the first view.

use std::net::TcpListener;

use harness::objects::Pod;
use harness::process::{Process, Signal, command, free_port, run};
use harness::proxy::{Fault, Proxy};
use harness::{http, wait};

use crate::{EXPORTER, cluster, start_exporter};

/// A kubeconfig for a loopback port on which nothing listens.
pub fn dead_kubeconfig(directory: &tempfile::TempDir, user: &str) -> String {
    let text = format!(
        "current-context: dead\nclusters: [{{name: c, cluster: {{server: 'http://127.0.0.1:{}'}}}}]\n\
         users: [{{name: u, user: {user}}}]\ncontexts: [{{name: dead, context: {{cluster: c, user: u}}}}]\n",
        free_port()
    );
    let path = directory.path().join(format!("kubeconfig-{}", user.len()));
    std::fs::write(&path, text).unwrap();
    path.to_str().unwrap().into()
}

#[test]
fn a_bad_flag_kubeconfig_context_or_port_gives_one_clear_line() {
    let directory = tempfile::tempdir().unwrap();
    let good = dead_kubeconfig(&directory, "{}");
    let malformed = dead_kubeconfig(&directory, "{token: [s3cret-token");
    let plugin =
        "{exec: {apiVersion: client.authentication.k8s.io/v1, command: sh, args: [-c, 'echo s3cret-token; exit 1']}}";
    let failing_plugin = dead_kubeconfig(&directory, plugin);
    let proxied = directory.path().join("proxied").to_str().unwrap().to_owned();
    let with_proxy = std::fs::read_to_string(&good)
        .unwrap()
        .replace("{server:", "{proxy-url: 'socks4://u:s3cret@127.0.0.1:1', server:");
    std::fs::write(&proxied, with_proxy).unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (kubeconfig, flags, expected) in [
        (&*good, &["--threshold", "soon"][..], "expected a duration"),
        (&good, &["--treshold", "2m"], "--threshold"),
        (&good, &["--max-pods", "many"], "--max-pods"),
        (&good, &["--namespaces", "ml-*"], "not a namespace name"),
        (&good, &["--namespaces", "ml", "--namespaces-denylist", "m*"], "excludes all"),
        (&good, &["--pod-labels", "a.b,a/b"], "would both become label_a_b"),
        (&good, &["--listen-address", "127.0.0.1:99999"], "expected a host and port"),
        (&good, &["--listen-address", &taken], "cannot listen on"),
        (&good, &["--context", "prod"], "no context \"prod\""),
        (&good, &["--tls-cert-file", &good], "--tls-key-file"),
        (&good, &["--tls-cert-file", &good, "--tls-key-file", &good], "no PEM certificate"),
        ("/no/such/file", &[], "cannot read kubeconfig /no/such/file"),
        (&malformed, &[], "not a valid kubeconfig at line"),
        (&proxied, &[], "the proxy's scheme"),
        (&failing_plugin, &[], "cannot get credentials"),
    ] {
        let mut exporter = command(EXPORTER);
        let output =
            run(exporter.env("STUCK_POD_LISTEN_ADDRESS", "127.0.0.1:0").args(["--kubeconfig", kubeconfig]).args(flags))
                .failed();
        assert!(
            output.contains(expected) && output.lines().count() == 1 && !output.contains("s3cret"),
            "{flags:?}: {output}"
        );
    }
}

#[test]
fn an_unreachable_server_is_retried_and_never_looks_healthy() {
    let directory = tempfile::tempdir().unwrap();
    let mut exporter = start_exporter(dead_kubeconfig(&directory, "{}").as_ref(), &[]);
    let attempts = || exporter.metrics().sum("stuck_pod_exporter_api_requests_total", &[("resource", "pods")]);
    wait::until(attempts, |attempts| *attempts >= Some(4.0));

    let metrics = exporter.metrics();
    assert_eq!((metrics.value("stuck_pods"), metrics.value("stuck_pod_exporter_source_up")), (None, Some(0.0)));
    assert!(!exporter.synced());
    assert_eq!(
        ["/livez", "/readyz", "/api/v1/stuck-pods", "/"].map(|path| exporter.get(path).status),
        [200, 503, 503, 200]
    );
    assert!(!exporter.get("/api/v1/stuck-pods").text().contains("items"));
    assert_eq!(exporter.process.log().matches("cannot read pods").count(), 1);

    exporter.process.signal(Signal::TERM);
    assert!(exporter.process.exit_status().success());
}

#[test]
fn flags_can_come_from_the_environment() {
    let plane = cluster();
    plane.plant(Pod::new("old"), 6000);
    plane.plant(Pod::new("recent"), 600);
    let address = format!("127.0.0.1:{}", free_port());
    let variables = [
        ("LISTEN_ADDRESS", &*address),
        ("THRESHOLD", "1h30m"),
        ("CLUSTER_NAME", "east"),
        ("AUTH_FILTER", "false"),
        ("NAMESPACES", ""),
    ];
    let variables = variables.map(|(name, value)| (format!("STUCK_POD_{name}"), value));
    let _exporter = Process::start(command(EXPORTER).env("STUCK_POD_KUBECONFIG", &plane.kubeconfig).envs(variables));
    let text =
        wait::until(|| http::get(&format!("http://{address}/metrics")).text(), |text| text.contains("pod=\"old\""));
    assert!(text.contains("cluster=\"east\"") && !text.contains("recent"));

    let help = run(command(EXPORTER).arg("--help")).ok();
    let flags = help.lines().filter(|line| line.trim_start().starts_with("--")).count();
    assert_eq!(help.matches("STUCK_POD_").count(), flags, "every flag has a variable");
}

#[test]
fn pods_are_served_while_other_sources_still_list() {
    let plane = cluster();
    plane.plant(Pod::new("p"), 600);
    let proxy = Proxy::start(&plane);
    let is_slow = |url: &str| url.contains("/nodes") || url.contains("/events");
    proxy.set(move |request| if is_slow(&request.url) { Fault::Stall(0) } else { Fault::None });
    let exporter = start_exporter(&proxy.kubeconfig, &[]);
    wait::equal_within(10, || (exporter.get("/readyz").status, exporter.synced()), (200, true));
    let item = exporter.item("p");
    assert_eq!([&item["cause"], &item["node_state"]], ["containers_running", "unknown"]);
    assert!(!exporter.source_up("nodes") && !exporter.source_up("events"));
}

#[test]
fn a_credential_plugin_that_hangs_does_not_block_sigterm() {
    let directory = tempfile::tempdir().unwrap();
    let flag = directory.path().join("running");
    let script = format!("touch {0}; while [ -e {0} ]; do sleep 0.1; done", flag.display());
    let plugin =
        format!("{{exec: {{apiVersion: client.authentication.k8s.io/v1, command: sh, args: [-c, '{script}']}}}}");
    let mut exporter = Process::start(command(EXPORTER).args(["--kubeconfig", &dead_kubeconfig(&directory, &plugin)]));
    wait::eventually(|| flag.exists());
    exporter.signal(Signal::TERM);
    assert!(exporter.exit_status().success());
}

#[test]
fn it_listens_on_loopback_unless_it_is_told_otherwise() {
    let directory = tempfile::tempdir().unwrap();
    let exporter = Process::start(command(EXPORTER).args(["--kubeconfig", &dead_kubeconfig(&directory, "{}")]));
    // It names the address whether or not the port is free.
    let log = wait::until(|| exporter.log(), |log| log.contains(":8080"));
    assert!(log.contains("127.0.0.1:8080"), "{log}");

    let manifests = std::fs::read_to_string(harness::process::repository("deploy/manifests.yaml")).unwrap();
    assert!(manifests.contains("0.0.0.0:8080"), "a pod must be reachable");
}
