//! After each fault the view must equal the server's, with no restart and no false zero on the way.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use harness::daemon::Daemon;
use harness::load::{SERIAL, Template};
use harness::objects::{KILL_CONTAINER, Pod};
use harness::plane::Plane;
use harness::process::Signal;
use harness::proxy::{Fault, Proxy};
use harness::wait;

use crate::{cluster, exporter, start_exporter};

/// A cluster with the stuck pods `goes` and `stays`.
fn stocked(plane: Plane) -> Plane {
    plane.plant(Pod::new("goes"), 600);
    plane.plant(Pod::new("stays"), 600);
    plane
}

fn behind_proxy() -> (Plane, Proxy, Daemon) {
    let plane = stocked(cluster());
    let proxy = Proxy::start(&plane);
    let exporter = start_exporter(&proxy.kubeconfig, &[]).ready();
    (plane, proxy, exporter)
}

fn change(plane: &Plane) {
    plane.force_delete(&Pod::new("goes").path());
    plane.plant(Pod::new("comes"), 600);
}

/// Whether it is synced, and its pods. Fails on a view that is neither the old one nor the new.
fn observe(exporter: &Daemon) -> (bool, Vec<String>) {
    let metrics = exporter.metrics();
    let pods = metrics.label_values("stuck_pod_info", "pod");
    assert!(pods.contains(&"stays".into()) && metrics.value("stuck_pods") == Some(pods.len() as f64), "{metrics:?}");
    (metrics.value("stuck_pod_exporter_synced") == Some(1.0), pods)
}

fn goes_blind_within(seconds: u64, exporter: &Daemon) {
    let (_, pods) = wait::within(seconds, || observe(exporter), |(synced, _)| !synced);
    assert_eq!(pods, ["goes", "stays"], "the last known pods stay");
}

fn recovers(exporter: &Daemon) {
    wait::within(60, || observe(exporter), |(synced, pods)| *synced && *pods == ["comes", "stays"]);
    assert!(exporter.process.log().lines().count() < 40, "the log floods:\n{}", exporter.process.log());
}

fn survives_a_killed_server(plane: Plane) {
    let mut plane = stocked(plane);
    let (exporter, comes) = (exporter(&plane, &[]), plane.plant(Pod::new("comes"), 600));
    plane.etcd_delete(&comes.etcd_key());
    plane.plant(Pod::new("marker"), 600);
    wait::equal(|| exporter.pods(), ["goes", "marker", "stays"]);
    plane.force_delete(&Pod::new("marker").path());
    wait::equal(|| exporter.pods(), ["goes", "stays"]);

    plane.api_server.kill();
    goes_blind_within(15, &exporter);
    assert_eq!(exporter.get("/api/v1/stuck-pods").json()["synced"], false);
    plane.etcd_delete(&Pod::new("goes").etcd_key());
    plane.etcd_put(&[(comes.etcd_key(), comes.0.to_string().into())]);
    plane.restart_api_server();
    recovers(&exporter);
}

#[test]
fn pods_that_come_and_go_while_the_server_is_down_are_caught_up() {
    survives_a_killed_server(cluster());
}

#[test]
fn the_oldest_kubernetes_is_caught_up_too() {
    survives_a_killed_server(Plane::start_with("kube-apiserver-oldest"));
}

#[test]
fn a_restore_to_an_earlier_revision_is_noticed() {
    let mut plane = cluster();
    (0..400).for_each(|_| plane.etcd_put(&[("/padding".into(), vec![1])]));
    plane.plant(Pod::new("before"), 600);
    let exporter = exporter(&plane, &[]);
    plane.restart_empty();
    plane.plant(Pod::new("after"), 600);
    wait::within(60, || (exporter.synced(), exporter.pods()), |(synced, pods)| *synced && *pods == ["after"]);
}

#[test]
fn a_compacted_history_leads_to_a_relist() {
    let (mut plane, mut proxy, exporter) = behind_proxy();
    proxy.refuse();
    goes_blind_within(15, &exporter);
    change(&plane);
    plane.compact();
    plane.restart_api_server();
    proxy.listen();
    recovers(&exporter);
    assert!(
        exporter
            .metrics()
            .sum("stuck_pod_exporter_api_requests_total", &[("resource", "pods"), ("outcome", "expired")])
            .is_some()
    );
    let relist = proxy.requests(|request| request.is_pod_list()).pop().unwrap();
    assert!(!relist.url.contains("resourceVersion=0"), "a relist may not step back: {}", relist.url);
}

#[test]
fn a_wedged_pod_that_is_force_deleted_before_a_relist_is_a_ghost_at_once() {
    let (mut plane, mut proxy, exporter) = behind_proxy();
    let wedged = plane.plant(Pod::new("wedged").gpus(8), 600);
    plane.event(&wedged, "FailedKillPod", KILL_CONTAINER);
    wait::equal(|| exporter.item("wedged")["cause"].clone(), "container_kill_failed");
    proxy.refuse();
    wait::eventually(|| !exporter.synced());
    plane.force_delete(&wedged.path());
    plane.compact();
    plane.restart_api_server();
    proxy.listen();
    wait::equal(|| exporter.metrics().sum("stuck_pod_summary_gpus", &[("of", "removed")]), Some(8.));
}

#[test]
fn a_compaction_in_the_middle_of_a_paged_list_never_serves_the_partial_result() {
    // A newer server can serve later pages from its cache, where no compaction reaches them.
    let plane = Arc::new(Plane::start_with("kube-apiserver-oldest"));
    Template::pod(&plane, Pod::new(&format!("p-{SERIAL}")), true).fill(&plane, 5600, 1);
    let proxy = Proxy::start(&plane);
    let (compacted, compacting) = (AtomicBool::new(false), Arc::downgrade(&plane));
    proxy.set(move |request| {
        if request.is_pod_list() && request.url.contains("continue=") && !compacted.swap(true, Ordering::SeqCst) {
            compacting.upgrade().unwrap().compact();
        }
        if request.is_pod_list() && !request.url.contains("limit=") { Fault::Status(504, "x: y") } else { Fault::None }
    });
    let exporter = start_exporter(&proxy.kubeconfig, &[]);
    let metrics = wait::until(|| exporter.metrics(), |metrics| metrics.value("stuck_pods").is_some());
    wait::eventually(|| exporter.synced());
    assert_eq!(metrics.value("stuck_pods"), Some(5600.0), "all twelve pages");
    assert_eq!(
        metrics.sum("stuck_pod_exporter_api_requests_total", &[("resource", "pods"), ("outcome", "expired")]),
        Some(1.0)
    );
}

#[test]
fn server_errors_and_truncated_bodies_are_retried() {
    for fault in [Fault::Status(500, "x: y"), Fault::Status(404, "x: y"), Fault::Truncate(0), Fault::Truncate(30)] {
        let (plane, proxy, exporter) = behind_proxy();
        proxy.set(move |_| fault.clone());
        proxy.cut();
        goes_blind_within(15, &exporter);
        change(&plane);
        wait::throughout(4, || assert!(!observe(&exporter).0));
        proxy.heal();
        recovers(&exporter);
    }
}

#[test]
fn a_relist_that_is_cut_between_pods_replaces_nothing() {
    let (plane, proxy, exporter) = behind_proxy();
    proxy.set(|request| match request {
        _ if request.is_pod_list() => Fault::Truncate(900),
        _ if request.is_watch() => Fault::Status(410, "x: y"),
        _ => Fault::None,
    });
    proxy.cut();
    change(&plane);
    wait::until(|| proxy.requests(|request| request.is_pod_list()).len(), |lists| *lists >= 3);
    goes_blind_within(0, &exporter);
    proxy.heal();
    recovers(&exporter);
}

#[test]
#[ignore = "waits out real time; make test-slow runs it"]
fn a_watch_that_is_slower_than_the_cluster_is_not_current_and_gives_way_to_a_list() {
    let (plane, mut proxy, exporter) = behind_proxy();
    let template = Template::pod(&plane, Pod::new(&format!("p-{SERIAL}")), false);
    proxy.refuse();
    goes_blind_within(15, &exporter);
    template.write(&plane, 0..90, 1);
    change(&plane);
    proxy.set(|request| if request.is_watch() { Fault::Trickle(100) } else { Fault::None });
    proxy.listen();
    let (_, pods) = wait::within(60, || observe(&exporter), |(synced, _)| *synced);
    assert_eq!(pods, ["comes", "stays"], "the first view that claims to be current");
    assert_eq!(proxy.requests(|request| request.is_pod_list()).len(), 2);
}

#[test]
#[ignore = "waits out real time; make test-slow runs it"]
fn watches_that_open_and_never_deliver_give_way_to_a_list() {
    let (plane, proxy, exporter) = behind_proxy();
    proxy.set(|request| if request.is_watch() { Fault::Stall(0) } else { Fault::None });
    proxy.cut();
    change(&plane);
    goes_blind_within(15, &exporter);
    let (_, pods) = wait::within(90, || observe(&exporter), |(synced, _)| *synced);
    assert_eq!(pods, ["comes", "stays"], "the first view that claims to be current");
}

#[test]
#[ignore = "waits out real time; make test-slow runs it"]
fn watches_that_end_empty_are_no_evidence_and_lists_catch_up_at_a_measured_pace() {
    let (plane, proxy, exporter) = behind_proxy();
    proxy.set(|request| if request.is_watch() { Fault::Truncate(0) } else { Fault::None });
    proxy.cut();
    goes_blind_within(15, &exporter);
    change(&plane);
    let current = |(synced, pods): &(bool, Vec<String>)| {
        assert!(!synced);
        *pods == ["comes", "stays"]
    };
    wait::within(90, || observe(&exporter), current);
    assert_eq!(proxy.requests(|request| request.is_pod_list()).len(), 2);
    proxy.heal();
    recovers(&exporter);
}

#[test]
fn a_brief_failure_of_nodes_or_a_whole_outage_changes_no_verdict() {
    let (plane, mut proxy, exporter) = behind_proxy();
    plane.plant(Pod::new("orphan").node("gone"), 600);
    plane.make_unreachable("node-1");
    let causes = || ["stays", "orphan"].map(|pod| exporter.item(pod)["cause"].clone());
    let expected = ["node_unreachable", "node_missing"];
    wait::equal(causes, expected);
    wait::throughout(1, || assert_eq!(causes(), expected));

    proxy.set(|request| if request.url.contains("/nodes") { Fault::Status(429, "x: y") } else { Fault::None });
    proxy.cut();
    plane.node("new");
    plane.plant(Pod::new("newcomer").node("new"), 600);
    wait::eventually(|| exporter.synced() && !exporter.source_up("nodes") && !exporter.item("newcomer").is_null());
    assert_eq!(causes(), expected);
    assert_eq!(exporter.item("newcomer")["node_state"], "unknown", "a node that is new is not missing");

    proxy.refuse();
    wait::eventually(|| !exporter.synced());
    wait::throughout(2, || assert_eq!(causes(), expected));
}

#[test]
fn retry_after_is_honoured() {
    let (plane, proxy, exporter) = behind_proxy();
    let times = Arc::new(Mutex::new(Vec::new()));
    let recorded = times.clone();
    proxy.set(move |request| {
        recorded.lock().unwrap().extend(request.url.contains("/pods").then(Instant::now));
        Fault::Status(429, "retry-after: 5")
    });
    proxy.cut();
    goes_blind_within(15, &exporter);
    change(&plane);
    let times = wait::until(|| times.lock().unwrap().clone(), |times| times.len() >= 2);
    assert!(times[1] - times[0] >= Duration::from_secs(5));
    proxy.heal();
    recovers(&exporter);
}

#[test]
#[ignore = "waits out real time; make test-slow runs it"]
fn a_watch_dropped_without_a_reset_is_noticed_and_replaced() {
    let (plane, proxy, exporter) = behind_proxy();
    proxy.black_hole();
    change(&plane);
    goes_blind_within(90, &exporter);
    recovers(&exporter);
    assert!(exporter.process.log().contains("no answer from the API server"));
}

#[test]
#[ignore = "waits out real time; make test-slow runs it"]
fn a_list_that_goes_silent_is_given_up() {
    let plane = stocked(cluster());
    let proxy = Proxy::start(&plane);
    proxy.set(|request| if request.is_pod_list() { Fault::Stall(900) } else { Fault::None });
    let exporter = start_exporter(&proxy.kubeconfig, &[]);
    wait::eventually(|| exporter.source_up("nodes") && proxy.requests(|request| request.is_pod_list()).len() == 1);
    assert_eq!((exporter.metrics().value("stuck_pods"), exporter.synced()), (None, false));
    change(&plane);
    proxy.heal();
    wait::within(60, || (exporter.synced(), exporter.pods()), |(synced, pods)| *synced && *pods == ["comes", "stays"]);
}

#[test]
#[ignore = "waits out real time; make test-slow runs it"]
fn a_frozen_api_server_or_etcd_is_blindness() {
    std::thread::scope(|scope| {
        for freeze_etcd in [false, true] {
            scope.spawn(move || {
                let plane = stocked(cluster());
                let (exporter, frozen) =
                    (exporter(&plane, &[]), if freeze_etcd { &plane.etcd } else { &plane.api_server });
                frozen.signal(Signal::STOP);
                goes_blind_within(90, &exporter);
                frozen.signal(Signal::CONT);
                change(&plane);
                recovers(&exporter);
            });
        }
    });
}

#[test]
fn a_cache_that_answers_while_etcd_does_not_never_looks_current() {
    let (plane, proxy, exporter) = behind_proxy();
    proxy
        .set(|request| if request.url.contains("resourceVersion=") { Fault::None } else { Fault::Status(504, "x: y") });
    proxy.cut();
    goes_blind_within(15, &exporter);
    wait::throughout(6, || assert!(!exporter.synced()));
    change(&plane);
    proxy.heal();
    recovers(&exporter);
}

#[test]
#[ignore = "waits out real time; make test-slow runs it"]
fn a_quiet_cluster_never_reads_as_blind() {
    let (plane, proxy, exporter) = behind_proxy();
    // Pods elsewhere move the server's version on, and only a bookmark tells this exporter so.
    let (scoped_proxy, elsewhere) = (Proxy::start(&plane), Pod::new("p").namespace("elsewhere"));
    let scoped = start_exporter(&scoped_proxy.kubeconfig, &["--namespaces", "default"]).ready();
    plane.namespace("elsewhere");
    plane.create(elsewhere);
    wait::throughout(100, || {
        for exporter in [&exporter, &scoped] {
            let metrics = exporter.metrics();
            let health = ["source_up", "synced"].map(|name| metrics.value(&format!("stuck_pod_exporter_{name}")));
            assert_eq!(health, [Some(5.0), Some(1.0)], "{}", exporter.process.log());
        }
        std::thread::sleep(Duration::from_millis(400));
    });
    for proxy in [&proxy, &scoped_proxy] {
        let lists = proxy.requests(|request| request.url.contains("/pods?resourceVersion=") && !request.is_watch());
        let watches = proxy.requests(|request| request.is_watch() && request.url.contains("/events"));
        assert!(watches.len() >= 4 && lists.len() == 1, "{lists:?}");
    }
    plane.event(&Pod(plane.get(&Pod::new("stays").path())), "FailedKillPod", "still heard");
    wait::equal_within(2, || exporter.item("stays")["cause"].clone(), "container_kill_failed");
}

#[test]
fn an_object_that_does_not_decode_is_counted_and_skipped() {
    let plane = stocked(cluster());
    plane.plant(Pod::new("listed-odd").grace(777), 600);
    let proxy = Proxy::start(&plane);
    proxy.set(|request| match request.url.contains("/nodes") {
        true => Fault::Replace("\"conditions\":[", "\"conditions\":[7,"),
        false => Fault::Replace("\"deletionGracePeriodSeconds\":777", "\"deletionGracePeriodSeconds\":\"odd\""),
    });
    let exporter = start_exporter(&proxy.kubeconfig, &[]).ready();
    assert_eq!(exporter.item("stays")["node_state"], "unknown", "a node that does not decode is not missing");
    plane.plant(Pod::new("watched-odd").grace(777), 600);
    change(&plane);
    recovers(&exporter);
    assert_eq!(exporter.metrics().value("stuck_pod_exporter_undecodable_objects_total"), Some(3.0));
}

#[test]
fn clock_skew_is_measured_against_the_date_header() {
    let plane = cluster();
    let skew = |exporter: &Daemon| {
        wait::until(|| exporter.metrics().value("stuck_pod_exporter_clock_skew_seconds"), Option::is_some).unwrap()
    };
    assert!(skew(&exporter(&plane, &[])).abs() <= 3.0);
    let proxy = Proxy::start(&plane);
    proxy.set(|_| Fault::Date("Thu, 01 Jan 1970 00:16:40 GMT"));
    let skewed = start_exporter(&proxy.kubeconfig, &[]).ready();
    let measured = skew(&skewed);
    wait::eventually(|| skewed.synced());
    assert!((measured - (jiff::Timestamp::now().as_second() - 1000) as f64).abs() < 60.0, "{measured}");
}
