//! Compares verdicts with the truth in the guest, and records what the API showed.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use harness::kubelet::mistakes;
use harness::objects::{Pod, ago};
use harness::process::{repository, run};
use serde_json::{Value, json};

use crate::cluster::{Cluster, progress};
use crate::guest::Thread;

/// Collects mistakes, so that one run shows them all.
pub struct Judge<'a> {
    cluster: &'a Cluster,
    mistakes: Arc<Mutex<BTreeSet<String>>>,
}

impl<'a> Judge<'a> {
    /// From now on, whatever the exporter calls not running is looked for in the guest.
    pub fn start(cluster: &'a Cluster) -> Self {
        let mistakes = Arc::<Mutex<BTreeSet<String>>>::default();
        let (found, url, shell) =
            (Arc::downgrade(&mistakes), cluster.exporter.url("/api/v1/stuck-pods"), cluster.shell);
        std::thread::spawn(move || {
            let mut cleared = BTreeSet::new();
            while let Some(found) = found.upgrade() {
                let answer: Value = serde_json::from_slice(&harness::http::get(&url).body).unwrap_or_default();
                let items = answer["items"].as_array().into_iter().flatten();
                for item in items.filter(|item| item["may_be_running"] == false) {
                    // The truth is read second: what is alive by then was alive at the verdict. No pod here restarts.
                    let uid = item["uid"].as_str().unwrap().to_owned();
                    let Some(Ok(threads)) = (!cleared.contains(&uid)).then(|| shell.threads(&uid)) else { continue };
                    let alive = threads.into_iter().filter(Thread::is_workload);
                    found
                        .lock()
                        .unwrap()
                        .extend(alive.map(|one| format!("{} read as not running, beside {one:?}", item["pod"])));
                    cleared.insert(uid);
                }
                std::thread::sleep(Duration::from_secs(1));
            }
        });
        Self { cluster, mistakes }
    }

    pub fn check(&self, pod: &Pod) {
        self.check_against(pod, || self.cluster.threads_of(pod));
    }

    /// Judges the API's evidence alone, as the exporter and a dump have it.
    pub fn check_against(&self, pod: &Pod, truth: impl FnOnce() -> Vec<Thread>) {
        let name = pod.field("name");
        let (explanation, mut recording) = (self.cluster.explain(pod, &["--agent-namespace=none"]), self.record(pod));
        let threads = truth().into_iter().filter(Thread::is_workload);
        recording["truth"] = threads.map(|thread| json!({"name": thread.name, "state": thread.state})).collect();
        let found = mistakes(&explanation, &recording);
        progress(&format!("{name}: {}, beside {} {}", explanation["cause"], recording["truth"], found.join("; ")));
        self.mistakes.lock().unwrap().extend(found);

        let directory = repository("target/recordings");
        std::fs::create_dir_all(&directory).unwrap();
        std::fs::write(directory.join(format!("{name}.json")), format!("{recording:#}\n")).unwrap();
    }

    fn record(&self, pod: &Pod) -> Value {
        let get = |arguments: &[&str]| -> Vec<Value> {
            let list = run(self.cluster.plane.tool("kubectl").args(["get", "-o", "json"]).args(arguments)).ok();
            serde_json::from_value(serde_json::from_str::<Value>(&list).unwrap()["items"].take()).unwrap()
        };
        let objects = get(&[&format!("pod/{}", pod.field("name")), "node/guest", "namespace/default"]);
        let events = get(&["events", &format!("--field-selector=involvedObject.uid={}", pod.uid())]);
        json!({"apiVersion": "v1", "kind": "List", "now": ago(0), "items": ([objects, events].concat())})
    }

    /// A failure is noted, and the other scenarios go on.
    pub fn run(&self, scenario: impl FnOnce()) {
        if let Err(panic) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(scenario)) {
            let message = panic.downcast_ref::<String>().map_or("see the panic above", String::as_str);
            self.mistakes.lock().unwrap().insert(format!("{message:.200}"));
            // The scenario may have left the guest paused.
            self.cluster.guest.control("cont");
        }
    }

    pub fn finish(self) {
        assert_eq!(*self.mistakes.lock().unwrap(), BTreeSet::new());
    }
}
