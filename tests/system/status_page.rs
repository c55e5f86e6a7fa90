//! The status page in Chromium.

use harness::daemon::Daemon;
use harness::load::{SERIAL, Template};
use harness::objects::Pod;
use harness::plane::{CONTEXT, Plane};
use harness::process::{Signal, command, run};
use harness::{cases, wait};
use serde_json::{Value, json};

use crate::tab::Tab;

pub fn exporter(plane: &Plane, flags: &[&str]) -> Daemon {
    Daemon::start(crate::EXPORTER, &plane.kubeconfig, flags).ready()
}

pub fn text(shown: &Value) -> &str {
    shown["text"].as_str().unwrap()
}

pub fn pods(shown: &Value) -> usize {
    shown["pods"].as_array().unwrap().len()
}

#[test]
fn an_open_tab_follows_changes_and_outages_and_keeps_the_readers_place() {
    let (mut plane, mut tab) = (Plane::start(), Tab::start(&[]));
    let mut exporter = exporter(&plane, &["--cluster-name", "demo"]);
    assert!(text(&tab.act(&["open", &exporter.url("/")])).contains("No pod is stuck"));
    cases::strand_realistic(&plane);
    tab.wait_for("text", "job_missing");
    let shown = tab.wait_for("text", "checkpoint-upload");
    let order = ["pretrain-70b-0", "finetune-1", "eval-7", "tokenize-x7k2p", "checkpoint-upload"];
    assert_eq!(shown["pods"], json!(order.map(|name| format!("training/{name}"))));
    assert!(text(&shown).contains("Job tokenize") && text(&shown).contains("Do not force-delete it."));
    tab.check_appearance("demo");

    tab.act(&["type", "[name=q]", "TRAINING"]);
    tab.wait_for("text", "5 of 5 stuck pods match");
    tab.act(&["focus", "article:has-text('tokenize') button"]);
    let before = tab.act(&["select", "h3:has-text('checkpoint-upload')"]);
    assert_eq!([&before["selection"], &before["url"]], ["training/checkpoint-upload", "/?q=TRAINING"]);
    // One pod arrives above the reader and one goes, and a third lifts the reader's node past gpu-03.
    plane.plant(Pod::new("new").namespace("training").node("gpu-01").gpus(1), 600);
    plane.etcd_delete(&Pod::new("finetune-1").namespace("training").etcd_key());
    plane.plant(Pod::new("lifts").namespace("training").node("cpu-01").gpus(3), 600);
    let after = tab.wait_for("text", "training/lifts");
    assert!(pods(&after) == 6 && !after["pods"].to_string().contains("finetune-1"), "{}", after["pods"]);
    for kept in ["search", "focus", "selection"] {
        assert_eq!(after[kept], before[kept], "{kept}");
    }
    tab.act(&["phone"]);
    tab.act(&["click", "h3:has-text('checkpoint-upload')"]);
    let scrolled = tab.act(&["select", "h3:has-text('checkpoint-upload')"]);
    plane.etcd_delete(&Pod::new("new").namespace("training").etcd_key());
    plane.plant(Pod::new("above-too").namespace("training").node("gpu-01"), 600);
    plane.plant(Pod::new("above").namespace("training").node("gpu-01").gpus(1), 600);
    let top = |shown: &Value| shown["selectionTop"].as_i64().unwrap();
    assert!((0..640).contains(&top(&scrolled)), "the reader has scrolled to it");
    let moved = top(&tab.wait_for("text", "training/above\n")) - top(&scrolled);
    assert!(moved.abs() <= 1, "the page jumped by {moved} from {}", top(&scrolled));

    exporter.process.signal(Signal::STOP);
    let banner = tab.wait_for("banner", "The exporter does not answer")["banner"].to_string();
    assert!(banner.contains("s old") && !banner.contains("current"), "{banner}");
    exporter.process.signal(Signal::CONT);
    tab.wait_for("title", "9 stuck");

    let verdicts = || json!(exporter.items().iter().map(|item| [&item["cause"], &item["gpus"]]).collect::<Vec<_>>());
    let last_known = verdicts();
    plane.api_server.kill();
    assert!(tab.wait_for("banner", "Blind.")["banner"].to_string().contains("s ago"));
    wait::eventually(|| !exporter.source_up("nodes"));
    let reloaded = tab.act(&["open", &exporter.url("/")]);
    assert!(text(&reloaded).contains("node_unreachable") && text(&reloaded).contains("GPUs held\n19\n"), "{reloaded}");
    assert_eq!(verdicts(), last_known);
    tab.check_appearance("stale");

    exporter.process.kill();
    assert_eq!(pods(&tab.wait_for("title", "No answer")), 7);
    let _restarted = Daemon::start_at(exporter.address.clone(), crate::EXPORTER, &plane.kubeconfig, &[]);
    let shown = tab.wait_for("banner", "has restarted");
    assert!(pods(&shown) == 7 && shown["banner"].to_string().contains("s old"), "{shown}");
    let shown = tab.act(&["open", &exporter.url("/")]);
    assert!(text(&shown).contains("nothing is known"));
    assert!(!text(&shown).contains("No pod is stuck") && !text(&shown).contains("GPUs held"));
}

#[test]
fn what_is_copied_can_be_pasted_and_the_runbook_leads_back() {
    let (plane, mut tab) = (Plane::start(), Tab::start(&[]));
    plane.plant(Pod::new("older-iris").gpus(8).iris("/u/job/7"), 600);
    let exporter = exporter(&plane, &["--cluster-name", CONTEXT]);
    tab.act(&["open", &exporter.url("/?q=older")]);
    assert_eq!(tab.act(&["click", ".attempt button"])["copied"], 1);
    assert_eq!(tab.act(&["clipboard"])["result"], "/u/job/7:0");
    assert_eq!(tab.act(&["click", ".command button"])["copied"], 1, "only the latest says so");
    let pasted = tab.act(&["clipboard"])["result"].as_str().unwrap().replace("kubectl stuck", crate::PLUGIN);
    let explained = run(command("sh").env("KUBECONFIG", &plane.kubeconfig).args(["-c", &pasted])).ok();
    assert!(pasted.ends_with(CONTEXT) && explained.contains("/u/job/7:0"), "{pasted}: {explained}");
    wait::equal(|| tab.act(&["look"])["copied"].clone(), 0);

    assert_eq!(tab.act(&["click", "a:has(.cause)"])["url"], "/runbook?q=older&page=1#node_missing");
    tab.check_appearance("runbook");
    tab.act(&["click", "text=Contents"]);
    assert_eq!(tab.act(&["click", "#contents >> text=Proof"])["url"], "/runbook?q=older&page=1#proof");
    let back = tab.act(&["click", "text=← Stuck pods"]);
    assert_eq!((pods(&back), &back["search"]), (1, &json!("older")));
}

#[test]
fn any_of_ten_thousand_pods_can_be_found_and_cluster_text_stays_text() {
    let plane = Plane::start();
    plane.node("node-1");
    let id = "/u/\"'><img src=x onerror=alert(1)></script>\\ é&amp;/0:0";
    plane.plant(Pod::new(&"long-name-".repeat(25)[..249]).gpus(8).iris(id), 600);
    let removed: Vec<Pod> =
        (0..61).map(|n| plane.plant(Pod::new(&format!("gone-{n}")).gpus(u32::from(n == 0)), 600)).collect();
    Template::pod(&plane, Pod::new(&format!("worker-{SERIAL}")), true).fill(&plane, 9999, 300);
    let exporter = exporter(&plane, &["--threshold", "0", "--max-pods", "5000"]);
    removed.iter().for_each(|pod| drop(plane.force_delete(&pod.path())));
    wait::equal(|| exporter.metrics().value("stuck_pods"), Some(10_000.0));
    assert!(exporter.get("/").body.len() < 300_000);

    for flags in [&[][..], &["--no-javascript"]] {
        let mut tab = Tab::start(flags);
        let shown = tab.act(&["open", &exporter.url("/")]);
        assert!(text(&shown).contains("1 to 200 of 10000 stuck pods") && text(&shown).contains(id));
        assert!(text(&shown).contains("What to do\ndefault/gone-0 on node-1, with 1 GPU"), "{}", text(&shown));
        if flags.is_empty() {
            tab.check_appearance("many");
            tab.act(&["click", ".attempt button"]);
            assert_eq!(tab.act(&["clipboard"])["result"], id);
        }
        assert!(text(&tab.act(&["click", "#next"])).contains("201 to 400 of"));

        tab.act(&["type", "[name=q]", "worker-0009998"]);
        tab.act(&["choose", "[name=cause]", "node_missing"]);
        tab.act(&["click", "[type=submit]"]);
        let url = tab.wait_for("text", "1 of 10000 stuck pods match")["url"].clone();
        let shared = tab.act(&["open", &exporter.url(url.as_str().unwrap())]);
        assert_eq!([&shared["pods"][0], &shared["search"]], ["default/worker-0009998", "worker-0009998"]);
        let hostile = tab.act(&["open", &exporter.url("/?q=%22%3E%3Cimg+src=x%3E&node=%3Cimg+src=x%3E")]);
        assert_eq!((pods(&hostile), &hostile["search"]), (0, &json!("\"><img src=x>")));
    }
}
