//! What kubectl's users expect of a plugin: completion, `--no-headers`, `--watch` and an archive for krew.

use harness::objects::*;
use harness::plane::{CONTEXT, Plane};
use harness::process::{Process, command, repository, run};
use harness::proxy::{Fault, Proxy};
use harness::{cases, wait};
use serde_json::{Value, json};

use super::{PLUGIN, assert_has, parse, plugin_as, stuck, with_plugin};

#[test]
fn completion_works_for_the_program_and_through_kubectl() {
    let script = run(command(PLUGIN).args(["completion", "bash"])).ok();
    let complete = "COMP_WORDS=(kubectl-stuck ex); COMP_CWORD=1; $(complete -p kubectl-stuck | grep -o '_kubectl[^ ]*') kubectl-stuck ex kubectl-stuck; echo $COMPREPLY";
    assert_eq!(run(command("bash").args(["-c", &format!("{script}\n{complete}")])).ok(), "explain\n");

    let plane = Plane::start();
    cases::strand_realistic(&plane);
    plane.strand(Pod::new("evicted-just-now").namespace("training").grace(600));
    std::os::unix::fs::symlink(PLUGIN, plane.path("kubectl_complete-stuck")).unwrap();
    let dead = plane.kubeconfig_for("https://127.0.0.1:1", json!({}));
    for (typed, expected) in [
        ("list --cause node_n", "node_not_ready\n:4\n"),
        ("list --context ", &format!("{CONTEXT}\n:4\n")),
        ("list -n tr", "training\n:4\n"),
        ("list --namespace=tr", "training\n:4\n"),
        ("list --node cpu", "cpu-01\n:4\n"),
        ("list -f ", ":0\n"),
        ("explain -o json -ntraining e", "eval-7\n:4\n"),
        ("explain e", ":4\n"),
        ("explain -A e", "eval-7\n:4\n"),
        ("recover --dry-run -n training p", "pretrain-70b-0\n:4\n"),
        (&format!("explain -A --kubeconfig {} e", dead.display()), ":4\n"),
    ] {
        let mut kubectl = with_plugin(&plane, "kubectl");
        kubectl.env("KUBECONFIG", &plane.kubeconfig).args(["__complete", "stuck"]).args(typed.split(' '));
        assert_eq!(run(&mut kubectl).ok(), expected, "{typed}");
    }
}

#[test]
fn no_headers_leaves_only_the_rows() {
    for flags in ["-o=wide", "--group-by=node"] {
        let list = || {
            let mut plugin = command(PLUGIN);
            plugin.args(["list", flags, "--now=2030-01-01T00:00:00Z", "-f"]).arg(repository("examples/dump.yaml"));
            plugin
        };
        let whole = run(list().arg("--no-headers=false")).ok();
        for switch in ["--no-headers", "--no-headers=true"] {
            assert_eq!(run(list().arg(switch)).ok(), whole.split_once('\n').unwrap().1);
        }
    }
}

#[test]
fn watch_prints_each_change_once_and_says_when_it_is_blind() {
    let plane = crate::cluster();
    let (first, proxy) = (plane.plant(Pod::new("first"), 600), Proxy::start(&plane));
    let table = Process::start(&mut plugin_as(&plane, &plane.kubeconfig, "list -w --threshold 1"));
    let json = Process::start(&mut plugin_as(&plane, &proxy.kubeconfig, "list --watch --threshold 1 -o json"));
    let mut expected = Vec::new();
    let mut expect = |event: [&str; 3]| {
        expected.push(json!(event));
        let summary = |row: Value| json!([row["event"], row["pod"], row["cause"]]);
        let events = || {
            Vec::from_iter(
                json.log().lines().filter(|line| line.starts_with('{')).map(|line| summary(parse(line.into()))),
            )
        };
        wait::equal(events, expected.clone());
    };
    expect(["ADDED", "first", "containers_running"]);
    // It turns stuck with no word from the server.
    plane.strand(Pod::new("second").grace(1).finished());
    expect(["ADDED", "second", "kubelet_cleanup_pending"]);
    plane.event(&first, "FailedKillPod", KILL_CONTAINER);
    expect(["MODIFIED", "first", "container_kill_failed"]);

    proxy.set(|_| Fault::Status(403, "x: y"));
    proxy.cut();
    wait::eventually(|| json.log().contains("the rows may be out of date"));
    plane.force_delete(&first.path());
    proxy.set(|_| Fault::None);
    expect(["DELETED", "first", "container_kill_failed"]);

    let rows = wait::until(|| table.log(), |rows| rows.contains("DELETED"));
    assert!(rows.starts_with("EVENT ") && rows.matches("EVENT").count() == 1, "{rows}");
    assert_has(&stuck(&plane, "list -w -n typo").failed(), &["there is no namespace typo"]);
}

#[test]
fn the_archive_for_krew_matches_its_checksum_and_manifest() {
    let out = tempfile::tempdir().unwrap();
    // The debug build would take long to compress.
    let program = out.path().join("program");
    std::fs::write(&program, format!("#!/bin/sh\nexec {PLUGIN} \"$@\"\n")).unwrap();
    std::fs::set_permissions(&program, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    run(command(repository("scripts/dist.sh")).env("DIST_URL", "https://example.org/v/").arg(program).arg(out.path()))
        .ok();
    let manifest: Value = serde_saphyr::from_slice(&std::fs::read(out.path().join("stuck.yaml")).unwrap()).unwrap();
    assert_eq!(manifest["spec"]["version"], concat!("v", env!("CARGO_PKG_VERSION")));
    let [uri, sum, bin] =
        ["uri", "sha256", "bin"].map(|field| manifest["spec"]["platforms"][0][field].as_str().unwrap());
    let archive = uri.strip_prefix("https://example.org/v/").unwrap();
    let script =
        format!("sha256sum -c {archive}.sha256; sha256sum {archive}; tar -xf {archive}; ls LICENSE; ./{bin} --version");
    assert_has(&run(command("sh").current_dir(&out).args(["-ec", &script])).ok(), &[sum, "kubectl-stuck "]);
}
