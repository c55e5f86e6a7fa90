//! The status page in Chromium, in an outage and after a force delete.

use harness::load::{SERIAL, Template, node_name};
use harness::objects::*;
use harness::plane::Plane;
use harness::wait;
use serde_json::{Value, json};

use crate::status_page::{exporter, pods, text};
use crate::tab::Tab;

#[track_caller]
fn assert_shows(shown: &Value, has: &[&str], lacks: &[&str]) {
    let text = text(shown);
    assert!(
        has.iter().all(|part| text.contains(part)) && !lacks.iter().any(|part| text.contains(part)),
        "{text:.3000}"
    );
}

#[test]
fn among_600_pods_an_outage_is_one_block_and_the_reader_keeps_a_place() {
    let (plane, mut tab) = (Plane::start(), Tab::start(&[]));
    let pod = Pod::new(&format!("a-worker-1{SERIAL}")).gpus(1).iris(&format!("/team1/job1{SERIAL}/0:0"));
    let many = Template::pod(&plane, pod, true);
    many.fill(&plane, 600, 100);
    (0..100).for_each(|number| plane.node(&node_name(number)));
    plane.plant(Pod::new("worker-1").node(&node_name(99)), 60);
    plane.plant(Pod::new("of-job1").node(&node_name(98)).iris("/team1/job1/0:0"), 60);
    for name in (0..16).map(|number| format!("b-{number}")) {
        plane.node(&name);
        plane.patch(&node_path(&name), json!({"metadata": {"labels": {"topology.kubernetes.io/zone": "zone-b"}}}));
        plane.make_unreachable(&name);
        (0..2).for_each(|index| {
            drop(plane.plant(Pod::new(&format!("{name}-{index}")).node(&name).gpus(1).iris("/u/llama/0:0"), 60))
        });
    }
    let mut exporter = exporter(&plane, &["--threshold", "0"]);
    let shown = tab.act(&["open", &exporter.url("/")]);
    assert!(shown["firstScreen"].to_string().contains("16 nodes in zone-b are down"), "{}", shown["firstScreen"]);
    assert_shows(&shown, &["Stuck pods: 32. GPUs held: 32.", "IrisJob /u/llama", "of 602 stuck pods"], &["default/b-"]);
    tab.check_appearance("outage");

    // With one pod fewer, the reader's node sinks to the last page.
    let reading = shown["pods"][100].as_str().unwrap();
    let (selector, neighbour) =
        (format!("h3:text-is('{}')", &reading[8..]), reading[reading.len() - 7..].parse::<usize>().unwrap());
    tab.act(&["scroll", &selector]);
    let before = tab.act(&["select", &selector]);
    plane.etcd_delete(&many.key((neighbour + 100) % 600));
    let after = tab.wait_for("text", "of 601 stuck pods");
    let top = |shown: &Value| shown["selectionTop"].as_i64().unwrap();
    assert!(after["selection"] == reading && top(&after).abs_diff(top(&before)) <= 1, "{after}");

    // The selection is now far above what the reader sees.
    let before = tab.act(&["scroll", &format!("h3:text-is('{}')", &after["pods"][130].as_str().unwrap()[8..])]);
    plane.plant(Pod::new("passing").node(&node_name(97)), 60);
    let after = tab.wait_for("text", "of 602 stuck pods");
    assert_eq!([&after["selection"], &after["firstScreen"]], [&json!(reading), &before["firstScreen"]]);

    tab.act(&["open", &exporter.url("/")]);
    let menu = tab.act(&["focus", "[name=cause]"])["menu"].clone();
    plane.plant(Pod::new("another-cause").node("nowhere"), 60);
    assert_eq!(tab.wait_for("text", "of 603 stuck pods")["menu"], menu);

    for (search, first) in
        [("worker-1", "default/worker-1"), ("/team1/job1", "default/of-job1"), ("unreachable b-3-1", "default/b-3-1")]
    {
        assert_eq!(tab.act(&["open", &exporter.url(&format!("/?q={search}"))])["pods"][0], first);
    }
    assert_eq!(pods(&tab.act(&["click", "text=Show their 32 stuck pods"])), 32);

    exporter.process.kill();
    tab.act(&["type", "[name=q]", "b-1"]);
    let shown = tab.wait_for("banner", "Your search was not run");
    assert!(pods(&shown) == 32 && !text(&shown).contains("match"), "{shown}");
}

#[test]
fn a_force_deleted_pod_is_one_entry_that_counts_and_that_no_filter_hides_in_silence() {
    let (plane, mut tab) = (Plane::start(), Tab::start(&[]));
    plane.node("node-1");
    let mut exporter = exporter(&plane, &["--cluster-name", "a-cluster-with-hyphens"]);
    assert_shows(&tab.act(&["open", &exporter.url("/")]), &["GPU-hours lost\n0\n", "No pod is stuck"], &[]);
    let haunt = |name: &str| {
        let pod = plane.plant(Pod::new(name).gpus(8).iris("/u/job/0:3"), 600);
        plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
        wait::equal(|| exporter.item(name)["cause"].clone(), "container_kill_failed");
        Pod(plane.force_delete(&pod.path()))
    };
    let pod = haunt("wedged");
    let shown = tab.wait_for("title", "1 stuck (1 ghost)");
    assert_shows(&shown, &["GPUs held\n8\n", "attempt /u/job/0:3", pod.uid()], &["No pod is stuck"]);
    assert_eq!(text(&shown).matches("default/wedged").count(), 1);
    assert_shows(&tab.act(&["open", &exporter.url("/?q=other")]), &["hides 1 ghost", "Show all"], &["No pod is stuck"]);
    assert_shows(&tab.act(&["open", &exporter.url("/?q=ghost")]), &["default/wedged"], &["hides"]);

    let ghosts = [pod, haunt("second"), haunt("third")];
    let paged = plane.plant(Pod::new("paged").gpus(8), 600);
    tab.act(&["phone"]);
    tab.act(&["open", &exporter.url("/")]);
    let shown = tab.wait_for("title", "4 stuck (3 ghosts)");
    let first_screen = shown["firstScreen"].to_string();
    assert!(first_screen.contains("default/paged") && first_screen.contains("3 pods left the API"), "{first_screen}");
    let opened = tab.act(&["click", "#ghosts .show"]);
    assert!(text(&opened).contains(ghosts[2].uid()) && opened["brokenWords"] == json!([]), "{opened}");
    tab.check_appearance("ghosts");

    plane.set_status(&paged.clone().finished());
    plane.force_delete(&paged.path());
    plane.set_boot_id("node-1", "boot-2");
    tab.act(&["open", &exporter.url("/")]);
    tab.wait_for("text", "No pod is stuck");
    exporter.process.kill();
    assert_shows(&tab.wait_for("title", "No answer"), &[], &["No pod is stuck"]);
}
