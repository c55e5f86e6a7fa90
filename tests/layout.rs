//! Data moves one way through `src/`: a folder imports only the folders before it.

use std::path::{Path, PathBuf};

/// Those that share a row are programs, of which none imports another.
const ORDER: [&[&str]; 10] = [
    &["text"],
    &["diagnosis"],
    &["procedure"],
    &["api"],
    &["index"],
    &["snapshot"],
    &["report"],
    &["flags"],
    &["daemon"],
    &["exporter", "releaser", "quarantine", "agent", "plugin"],
];
const PURE: [&str; 2] = ["diagnosis", "procedure"];
const IMPURE: [&str; 11] = [
    "clap::",
    "kube::",
    "k8s_openapi::",
    "tokio::",
    "tracing::",
    "std::fs",
    "std::io",
    "std::net",
    "std::env",
    "std::process",
    "::now()",
];

/// A report gets everything from its snapshot.
const READS: [&str; 5] = ["async ", "api::client", "api::list", "std::fs", "::now()"];

fn rank(folder: &str) -> usize {
    ORDER.iter().position(|row| row.contains(&folder)).unwrap_or_else(|| panic!("{folder} has no place in the layout"))
}

/// The first segment of each path that starts at the crate's root, in a module that is `depth` below it.
fn imports(source: &str, depth: usize) -> Vec<String> {
    let head = |path: &str| path.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let mut found: Vec<String> = Vec::new();
    let outside_tests = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let upward = "super::".repeat(depth);
    for rest in source.split("crate::").skip(1).chain(outside_tests.split(&upward).skip(1)) {
        let Some(group) = rest.strip_prefix('{') else {
            found.push(head(rest));
            continue;
        };
        let mut open = 0;
        let members = group.split(';').next().unwrap().split(|c| {
            open += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && open == 0
        });
        found.extend(members.map(head));
    }
    found.retain(|name| !name.is_empty());
    found
}

fn violations(file: &Path, source: &str) -> Vec<String> {
    let module = file.with_extension("");
    let folder = module.iter().next().unwrap().to_str().unwrap();
    let depth = module.iter().filter(|part| *part != "mod").count();
    let backward = imports(source, depth).into_iter().filter(|other| other != folder && rank(other) >= rank(folder));
    let impure = IMPURE.iter().filter(|mark| PURE.contains(&folder) && source.contains(*mark));
    let reads = READS.iter().filter(|mark| folder == "report" && source.contains(*mark));
    backward
        .chain(impure.chain(reads).map(ToString::to_string))
        .map(|what| format!("{} uses {what}", file.display()))
        .collect()
}

/// The library's files, by their paths in `src/`.
fn sources() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: PathBuf| (path.strip_prefix(&root).unwrap().to_owned(), std::fs::read_to_string(&path).unwrap());
    let mut sources = Vec::from_iter(files.filter(|path| path.is_file()).map(read));
    sources.retain(|(file, _)| !file.starts_with("bin") && !file.starts_with("lib.rs"));
    assert!(sources.len() > 50);
    sources
}

#[test]
fn no_import_goes_against_the_layout() {
    let found = sources().into_iter().flat_map(|(file, source)| violations(&file, &source));
    assert_eq!(found.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_scheduler_or_a_provider_is_named_only_in_its_own_files() {
    // The released labels and fields carry Iris' name, and `iris::own` fills them.
    let released = regex::Regex::new(r"iris_task_id|iris_job|IRIS-TASK-ID|iris: |iris::own|workload::iris;").unwrap();
    for (name, homes) in [
        (
            "iris",
            &[
                "diagnosis/workload/iris.rs",
                "diagnosis/workload/mod.rs",
                "diagnosis/controllers.rs",
                "plugin/scheduler",
            ][..],
        ),
        ("kueue.x-k8s.io", &["diagnosis/workload/kueue.rs"]),
        ("cwic", &["procedure/provider/coreweave.rs"]),
    ] {
        let mut files = sources();
        files.retain(|(file, source)| {
            let is_a_test = file.ends_with("tests.rs") || file.iter().any(|part| part == "field_cases");
            let code = released.replace_all(source.split("#[cfg(test)]\nmod tests {").next().unwrap(), "");
            !is_a_test && code.to_lowercase().contains(name)
        });
        assert!(!files.is_empty(), "{name}");
        let elsewhere =
            files.iter().map(|(file, _)| file).filter(|file| !homes.iter().any(|home| file.starts_with(home)));
        assert_eq!(Vec::from_iter(elsewhere), Vec::<&PathBuf>::new(), "{name}");
    }
}

#[test]
fn every_way_to_write_a_backward_import_is_caught() {
    for (file, source, expected) in [
        ("api/list.rs", "use crate::index::view::View;", 1),
        ("api/list.rs", "use crate::{diagnosis::{a, b}, plugin, text};", 1),
        ("api/list.rs", "fn f() { crate::daemon::runtime() }", 1),
        ("api/list.rs", "use super::super::snapshot;", 1),
        ("api/mod.rs", "use super::snapshot;", 1),
        ("exporter/page.rs", "use crate::plugin::output;", 1),
        ("procedure/plan.rs", "let now = Timestamp::now();", 1),
        ("report/impact.rs", "async fn of() {}", 1),
        ("api/list.rs", "use super::client;\nuse crate::diagnosis::facts;", 0),
    ] {
        assert_eq!(violations(Path::new(file), source).len(), expected, "{source}");
    }
}
