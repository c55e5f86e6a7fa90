//! The plugin against an overloaded server.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use harness::load::{SERIAL, Template};
use harness::objects::Pod;
use harness::process::run;
use harness::proxy::{Fault, Proxy};

use super::{assert_has, plugin_as};
use crate::cluster;

#[test]
fn a_throttled_or_failed_read_is_repeated_and_a_lasting_failure_is_reported() {
    let plane = cluster();
    plane.plant(Pod::new("p"), 600);
    let (proxy, lists) = (Proxy::start(&plane), AtomicU32::new(0));
    let list = || run(&mut plugin_as(&plane, &proxy.kubeconfig, "list -A -o name"));
    proxy.set(move |request| match request.is_pod_list().then(|| lists.fetch_add(1, Ordering::SeqCst)) {
        Some(0) => Fault::Status(429, "retry-after: 2"),
        Some(1) => Fault::Status(503, "x: y"),
        _ => Fault::None,
    });
    let (start, output) = (Instant::now(), list());
    assert!(start.elapsed() >= Duration::from_secs(2));
    assert_has(&output.stderr, &["HTTP 429", "trying again in 2 s"]);
    assert_eq!(output.ok(), "pod/p\n");

    proxy.set(|_| Fault::Status(429, "retry-after: 0"));
    assert_has(&list().failed(), &["cannot list pods", "HTTP 429"]);
}

#[test]
fn a_long_list_that_breaks_off_goes_on_in_pages_and_names_each_pod_once() {
    let plane = cluster();
    Template::pod(&plane, Pod::new(&format!("p-{SERIAL}")), true).fill(&plane, 2500, 1);
    let proxy = Proxy::start(&plane);
    for from_cache in [Fault::None, Fault::Truncate(1_500_000)] {
        proxy.set(
            move |request| if request.url.contains("resourceVersion=") { from_cache.clone() } else { Fault::None },
        );
        let listed = run(&mut plugin_as(&plane, &proxy.kubeconfig, "list -A --threshold 0 -o name")).ok();
        let distinct: std::collections::HashSet<&str> = listed.lines().collect();
        assert_eq!((listed.lines().count(), distinct.len()), (2500, 2500));
    }
}
