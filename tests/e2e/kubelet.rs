//! Replays what the API showed in `make test-node`.

use harness::kubelet::mistakes;
use harness::process::{command, repository, run};
use serde_json::Value;

#[test]
fn what_a_real_kubelet_wrote_gets_the_right_verdict() {
    let replay = |name: &str| {
        let file = repository(&format!("tests/fixtures/kubelet/{name}.json"));
        let recording: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let mut plugin = command(env!("CARGO_BIN_EXE_kubectl-stuck"));
        plugin.args(["explain", name, "--threshold=0", "-o", "json", "--now", recording["now"].as_str().unwrap()]);
        mistakes(&serde_json::from_str(&run(plugin.arg("-f").arg(file)).ok()).unwrap(), &recording)
    };
    let files = std::fs::read_dir(repository("tests/fixtures/kubelet")).unwrap().map(|file| file.unwrap().path());
    let names = Vec::from_iter(files.map(|file| file.file_stem().unwrap().to_str().unwrap().to_owned()));
    assert!(!names.is_empty());
    assert_eq!(Vec::from_iter(names.iter().flat_map(|name| replay(name))), [""; 0]);
}
