//! TLS, the auth filter, and clients that misbehave.

use std::io::{Read, Write};
use std::net::TcpStream;

use harness::daemon::Daemon;
use harness::http::{Client, Identity};
use harness::load::{SERIAL, Template};
use harness::objects::*;
use harness::plane::Plane;
use harness::process::{Process, Signal, command, free_port};
use harness::prometheus::Prometheus;
use harness::proxy::Proxy;
use harness::wait;
use serde_json::json;

use crate::{EXPORTER, cluster, exporter, start_exporter};

fn status(exporter: &Daemon, path: &str, token: &str) -> u16 {
    Client::new(None).send("GET", &exporter.url(path), &[("authorization", &format!("Bearer {token}"))], &[]).status
}

#[test]
fn prometheus_scrapes_over_tls_with_a_token_and_a_rotated_certificate_is_loaded() {
    let plane = cluster();
    plane.plant(Pod::new("p"), 600);
    let token = plane.user("prometheus");
    plane.grant("prometheus", None, json!([{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]));
    let (old, new) = (Identity::generate(), Identity::generate());
    let (certificate, key) = (plane.write_file("own.crt", old.certificate()), plane.write_file("own.key", old.key()));
    let exporter =
        start_exporter(&plane.kubeconfig, &["--tls-cert-file", &certificate, "--tls-key-file", &key, "--auth-filter"]);
    let trusting = |identity| {
        Client::new(Some(identity)).send("GET", &format!("https://{}/readyz", exporter.address), &[], &[]).status
    };
    wait::equal(|| trusting(&old), 200);
    assert_eq!(exporter.get("/livez").status, 0, "plain HTTP is not served");

    plane.write_file("own.crt", new.certificate());
    wait::eventually(|| exporter.process.log().contains("keeping the old TLS certificate"));
    assert_eq!(trusting(&old), 200, "half a rotation changes nothing");
    plane.write_file("own.key", new.key());
    wait::equal(|| (trusting(&old), trusting(&new)), (0, 200));

    let job = json!({
        "job_name": "secured", "honor_labels": true, "scheme": "https", "static_configs": [{"targets": [exporter.address]}],
        "tls_config": {"ca_file": certificate}, "authorization": {"credentials": token},
    });
    let prometheus = Prometheus::start_with("prometheus-3", &[], json!({"scrape_configs": [job]}));
    wait::equal(|| prometheus.query("stuck_pod_info{pod='p'}").len(), 1);
}

/// With `expires_within`, it also waits that many seconds at most for the cached decision to end.
fn check_auth_filter(expires_within: Option<u64>) {
    let plane = cluster();
    let (scraper, stranger) = (plane.user("scraper"), plane.user("stranger"));
    plane.grant("scraper", None, json!([{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]));
    let mut proxy = Proxy::start(&plane);
    let exporter = start_exporter(&proxy.kubeconfig, &["--auth-filter", "--log-level", "trace"]).ready();
    for path in ["/metrics", "/api/v1/stuck-pods", "/"] {
        assert_eq!(
            [exporter.get(path).status, status(&exporter, path, "made-up-token"), status(&exporter, path, &stranger)],
            [401, 401, 403]
        );
        assert_eq!(status(&exporter, path, &scraper), 200);
    }

    proxy.refuse();
    assert_eq!(status(&exporter, "/metrics", &scraper), 200, "the decision is cached");
    assert_eq!(status(&exporter, "/metrics", "another-made-up-token"), 503);
    if let Some(seconds) = expires_within {
        wait::equal_within(seconds, || status(&exporter, "/metrics", &scraper), 503);
    }
    assert_eq!(["/livez", "/readyz", "/runbook"].map(|path| exporter.get(path).status), [200; 3]);
    let log = wait::until(|| exporter.process.log(), |log| log.contains("cannot check tokens"));
    assert!([&scraper, &stranger, "made-up"].iter().all(|token| !log.contains(token)));
}

#[test]
fn the_auth_filter_guards_each_route_caches_and_fails_closed() {
    check_auth_filter(None);
}

#[test]
#[ignore = "waits out real time; make test-slow runs it"]
fn the_auth_filter_caches_only_briefly() {
    check_auth_filter(Some(35));
}

#[test]
fn slow_and_very_many_clients_cannot_starve_a_scrape_or_the_probes() {
    let plane = cluster();
    Template::pod(&plane, Pod::new(&format!("p-{SERIAL}")), true).fill(&plane, 3000, 100);
    let exporter = exporter(&plane, &[]);
    wait::equal(|| exporter.metrics().value("stuck_pods"), Some(3000.0));

    let openings = [
        "",
        "GET /metrics HTTP/1.1\r\nhost",
        "GET /metrics HTTP/1.1\r\nhost: x\r\n\r\n",
        "GET / HTTP/1.1\r\nhost: x\r\n\r\n",
    ];
    let mut clients = Vec::new();
    for opening in openings.repeat(2) {
        for _ in 0..80 {
            let mut client = TcpStream::connect(&exporter.address).unwrap();
            let _ = client.write_all(opening.as_bytes());
            clients.push(client);
        }
        assert_eq!(["/livez", "/readyz"].map(|path| exporter.get(path).status), [200, 200]);
        let metrics = exporter.metrics();
        assert_eq!(metrics.value("stuck_pod_info"), Some(3000.0));
        assert!(metrics.value("process_open_fds").unwrap() < 300.0);
    }
    let request = b"GET /livez HTTP/1.1\r\nhost: x\r\n\r\n";
    let answered = |mut client: TcpStream| {
        let mut start = [0; 12];
        client.write_all(request).and_then(|()| client.read_exact(&mut start)).unwrap();
        assert_eq!(&start, b"HTTP/1.1 200");
        client
    };
    let connect = || TcpStream::connect(&exporter.address).unwrap();
    clients = (0..300).map(|_| answered(connect())).collect();
    let hesitant = connect();
    clients.extend((0..50).map(|_| answered(connect())));
    answered(hesitant);

    let mut idle = TcpStream::connect(&exporter.address).unwrap();
    idle.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    idle.read_to_end(&mut Vec::new()).expect("a client that says nothing is disconnected");
}

/// A cluster whose stuck pods make a large scrape.
fn with_long_series(pods: usize) -> Plane {
    let plane = cluster();
    let long_id = format!("/{}/{SERIAL}:0", "x".repeat(900));
    Template::pod(&plane, Pod::new(&format!("p-{SERIAL}")).iris(&long_id), true).fill(&plane, pods, 100);
    plane
}

#[test]
fn clients_that_stall_in_the_middle_of_a_response_keep_no_scrape_waiting() {
    let plane = with_long_series(1500);
    let exporter = exporter(&plane, &[]);
    wait::equal(|| exporter.metrics().value("stuck_pod_info"), Some(1500.0));
    assert!(exporter.get("/metrics").body.len() > 8 << 20, "more than the sockets' buffers take");

    let mut stalled = Vec::new();
    for path in ["/metrics", "/api/v1/stuck-pods", "/", "/metrics"] {
        // A second request waits on each connection behind the response that is not read.
        let requests = format!("GET {path} HTTP/1.1\r\nhost: x\r\n\r\n").repeat(2);
        let mut clients: Vec<_> = (0..5).map(|_| TcpStream::connect(&exporter.address).unwrap()).collect();
        clients.iter_mut().for_each(|client| client.write_all(requests.as_bytes()).unwrap());
        clients.iter_mut().for_each(|client| client.read_exact(&mut [0; 1000]).unwrap());
        stalled.extend(clients);
        assert_eq!(exporter.metrics().value("stuck_pod_info"), Some(1500.0));
        assert!(exporter.synced());
    }
}

#[test]
fn a_log_that_nobody_reads_loses_lines_and_stops_nothing() {
    let plane = cluster();
    Template::pod(&plane, Pod::new(&format!("p-{SERIAL}")), true).fill(&plane, 4600, 100);
    let address = format!("127.0.0.1:{}", free_port());
    let mut launch = command(EXPORTER);
    launch.args(["--threshold=0", "--log-format=json", "--listen-address", &address, "--kubeconfig"]);
    let mut exporter = Daemon { process: Process::start_unread(launch.arg(&plane.kubeconfig)), address };
    wait::eventually(|| exporter.get("/readyz").status == 200);
    wait::eventually(|| exporter.metrics().value("stuck_pod_exporter_log_lines_dropped_total") > Some(0.0));

    plane.plant(Pod::new("later"), 600);
    wait::eventually(|| exporter.synced() && exporter.pods().contains(&"later".into()));
    exporter.process.signal(Signal::TERM);
    assert!(exporter.process.exit_status().success());
}

#[test]
fn a_reader_that_makes_progress_outlasts_hundreds_of_younger_ones_that_stall() {
    let plane = with_long_series(3000);
    let exporter = exporter(&plane, &[]);
    wait::equal(|| exporter.metrics().value("stuck_pods"), Some(3000.0));
    let request = || {
        let mut client = TcpStream::connect(&exporter.address).unwrap();
        client.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        client
    };
    let (mut reader, mut text, mut stalled) = (request(), Vec::new(), Vec::new());
    while (&mut reader).take(128 << 10).read_to_end(&mut text).unwrap() > 0 {
        stalled.extend((0..5).map(|_| TcpStream::connect(&exporter.address).unwrap()));
        stalled.push(request());
    }
    assert!(stalled.len() > 300, "only {} after {} bytes", stalled.len(), text.len());
    assert!(String::from_utf8(text).unwrap().contains("process_max_fds"));
}
