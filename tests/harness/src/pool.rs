//! Passes a control plane from one test to the next, since starting one costs more than most tests do.
//!
//! In between, etcd is put back as it was at the start. Servers that this cannot make as good as new are ended.

use std::collections::BTreeMap;
use std::process::{Child, Stdio};
use std::sync::Mutex;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::plane::ADMIN_TOKEN;
use crate::process::command;
use crate::servers::{Programs, Servers};

/// The API server's own bookkeeping, which it writes at any time.
const LEFT_ALONE: [&str; 3] = ["/registry/leases/kube-system/apiserver-", "/registry/ranges/", "compact_rev_key"];
/// The API server would remember a new API or a compaction beyond its record.
const LASTING: [&str; 3] = ["/registry/apiextensions.k8s.io/", "/registry/apiregistration.k8s.io/", "/compaction"];
/// Undoing more would cost as much as a start.
const MOST_RECORDS: usize = 1000;

static IDLE: Mutex<Vec<Idle>> = Mutex::new(Vec::new());

/// The records of a fresh control plane.
pub(crate) struct Baseline(BTreeMap<String, Vec<u8>>);

struct Idle {
    servers: Servers,
    baseline: Baseline,
    reaper: Child,
}

pub(crate) fn take() -> (Servers, Baseline) {
    let idle = IDLE.lock().unwrap().pop();
    let Some(Idle { servers, baseline, mut reaper }) = idle else {
        let servers = Servers::start(Programs::default());
        let baseline = Baseline(records(&servers).unwrap());
        return (servers, baseline);
    };
    reaper.kill().and_then(|()| reaper.wait()).unwrap();
    for resource in ["pods", "nodes"] {
        let (url, token) =
            (format!("{}/api/v1/{resource}?resourceVersion=0", servers.url), format!("Bearer {ADMIN_TOKEN}"));
        let cached = || servers.client.send("GET", &url, &[("authorization", &token)], &[]).json()["items"].take();
        crate::wait::equal(cached, json!([]));
    }
    (servers, baseline)
}

pub(crate) fn give_back(mut servers: Servers, baseline: Baseline) {
    let undisturbed = !servers.restarted && servers.api_server.is_undisturbed() && servers.etcd.is_undisturbed();
    if !std::thread::panicking() && undisturbed && restore(&servers, &baseline).is_some() {
        let reaper = reaper(&servers);
        IDLE.lock().unwrap().push(Idle { servers, baseline, reaper });
    }
}

/// `None` if there are too many.
fn records(servers: &Servers) -> Option<BTreeMap<String, Vec<u8>>> {
    let everything = servers.etcd_call("range", json!({"key": "AA==", "range_end": "AA==", "limit": MOST_RECORDS}));
    let bytes = |text: &Value| BASE64_STANDARD.decode(text.as_str().unwrap_or_default()).unwrap();
    let records = everything["kvs"].as_array().filter(|_| everything["more"] != true)?.iter();
    let records = records.map(|record| (String::from_utf8(bytes(&record["key"])).unwrap(), bytes(&record["value"])));
    Some(records.filter(|(key, _)| !is_under(key, &LEFT_ALONE)).collect())
}

fn restore(servers: &Servers, Baseline(before): &Baseline) -> Option<()> {
    let now = records(servers)?;
    let added: Vec<&String> = now.keys().filter(|key| !before.contains_key(*key)).collect();
    if added.iter().any(|key| is_under(key, &LASTING)) {
        return None;
    }
    added.into_iter().for_each(|key| servers.etcd_delete(key));
    for (key, value) in before.iter().filter(|(key, value)| now.get(*key) != Some(value)) {
        servers.etcd_put(&[(key.clone(), value.clone())]);
    }
    Some(())
}

fn is_under(key: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| key.starts_with(prefix))
}

/// Nothing drops a static, so this shell ends idle servers when its input closes, which is when the tests exit.
fn reaper(servers: &Servers) -> Child {
    let mut shell = command("sh");
    shell.args(["-c", r#"read -r _; kill -9 "$1" "$2"; rm -rf "$3""#, "reaper"]);
    shell.args([&servers.api_server, &servers.etcd].map(|process| process.child.id().to_string()));
    shell.arg(servers.directory()).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}
