use super::*;
use crate::api::resource::Resource;

const HEALTHY: &str = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ok", "namespace": "a"}}"#;
const STUCK: &str = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bad", "namespace": "a", "deletionTimestamp": "2026-01-02T00:00:00Z"}}"#;

fn list(items: &str) -> String {
    format!(r#"{{"apiVersion": "v1", "items": [{items}], "kind": "List", "metadata": {{"name": "all"}}}}"#)
}

/// The gaps in a folder of these files, which must be as many in a tar file of them.
fn gaps(files: &[(&str, &str)]) -> Vec<String> {
    let (root, mut archive) = (tempfile::tempdir().unwrap(), tar::Builder::new(Vec::new()));
    for (name, text) in files {
        let path = root.path().join("folder").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        archive.append_path_with_name(path, name).unwrap();
    }
    std::fs::write(root.path().join("all.tar"), archive.into_inner().unwrap()).unwrap();
    let [unpacked, packed] = ["folder", "all.tar"]
        .map(|name| Saved::read(&[root.path().join(name)]).unwrap().inventory.gaps(Resource::PODS, Some("a")));
    assert_eq!(unpacked.len(), packed.len());
    unpacked
}

#[test]
fn a_file_that_may_hold_a_stuck_pod_and_gives_none_is_a_gap() {
    let (healthy, stuck) = (list(HEALTHY), list(STUCK));
    let (bundle, plain) = (("cluster-resources/pods/a.json", &*healthy), ("m.json", &*healthy));
    let (late, wide) = (format!("{}{STUCK}", " ".repeat(8100)), STUCK.replace("", "\0"));
    for (other, file, count) in [
        (bundle, ("mine.json", &stuck[..stuck.len() - 9]), 1),
        (bundle, ("mine.json", &stuck[..50]), 1),
        (bundle, ("mine.txt", STUCK), 1),
        (bundle, ("analysis.json", r#"[{"involvedObject": {"kind": "Pod"}}]"#), 0),
        (bundle, ("operator/output.txt", STUCK), 0),
        (plain, ("about.yaml", "collector: kit\ncreated: today\n"), 0),
        (plain, ("a.txt", STUCK), 1),
        (plain, ("z.txt", &*late), 1),
        (plain, ("z.txt", &*wide), 1),
        (plain, ("notes.txt", "Look at the deletionTimestamp."), 0),
        (plain, ("ml/operator/logs.txt", STUCK), 0),
    ] {
        for found in [gaps(&[other, file]), gaps(&[file, other])] {
            assert_eq!(found.len(), count, "{}: {found:?}", file.0);
            assert!(found.iter().all(|gap| gap.contains(file.0)), "{found:?}");
        }
    }
    assert!(gaps(&[("only.txt", STUCK)]).is_empty());
}

#[test]
fn a_text_that_would_lose_a_stuck_pod_is_refused() {
    let fenced = format!("```\n{HEALTHY}\n```\nand the other:\n");
    let yaml = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: bad\n";
    for (text, cause) in [
        (format!("{fenced}`{STUCK}`\n"), "line 5 has a deletionTimestamp"),
        (format!("{fenced}>   deletionTimestamp: 2026-01-02T00:00:00Z\n"), "line 5 has a deletionTimestamp"),
        (format!("{HEALTHY}\n$ cat b.json {STUCK}\n"), "line 2 has a deletionTimestamp"),
        (format!("{HEALTHY}\n$ cat b.json {}{STUCK}\n", " ".repeat(65_430)), "line 2 has a deletionTimestamp"),
        (list(&HEALTHY.replace("Pod", "Pods")), "does not spell"),
        (list(&HEALTHY.replace("Pod", "NoDe")), "does not spell"),
        (list(&STUCK.replace("Pod", "Pdo")), "does not spell"),
        (list(&list(STUCK)), "is a list"),
        (format!("{yaml}deletionTimestamp: 2026-01-02T00:00:00Z\n"), "belongs in metadata"),
        (format!("{yaml}spec:\n  deletionTimestamp: 2026-01-02T00:00:00Z\n"), "belongs in metadata"),
        (format!("{yaml}spec:\nnodeName: n\n"), "belongs in spec"),
    ] {
        let error = format!("{:#}", Saved::of_text(text.as_bytes(), "file").err().expect(cause));
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn what_only_resembles_a_lost_pod_is_read() {
    for text in [
        format!("$ kubectl get pods -o json | jq '.items[] | select(.metadata.deletionTimestamp)'\n{STUCK}"),
        STUCK.replace("Pod", "Secret"),
        STUCK.replace("Pod", "AccessList").replace("v1", "example.com/v1"),
    ] {
        assert_eq!(Saved::of_text(text.as_bytes(), "file").unwrap().objects.all().count(), 1);
    }
}

fn repeated(entry: &str, count: usize) -> String {
    format!("[{}]", vec![entry; count].join(","))
}

fn stuck_with(spec: &str) -> String {
    format!(r#"{}, "spec": {spec}}}"#, STUCK.strip_suffix('}').unwrap())
}

fn refusal(text: &str) -> Option<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Saved::read(&[file.path().into()]).err().map(|error| format!("{error:#}"))
}

#[test]
fn the_densest_objects_that_fit_in_etcd_are_read() {
    const ETCD_BYTES: usize = 1536 << 10;
    // With the bytes that one entry takes in protobuf.
    for (key, entry, bytes) in
        [("args", r#""""#, 2), ("env", r#"{"name":"a"}"#, 5), ("volumes", r#"{"name":"abcd","emptyDir":{}}"#, 14)]
    {
        let pod = stuck_with(&format!(r#"{{"{key}": {}}}"#, repeated(entry, ETCD_BYTES / bytes)));
        assert_eq!(refusal(&list(&pod)), None, "{key}");
    }
}

#[test]
fn what_would_exhaust_memory_is_refused() {
    let volumes = |count| stuck_with(&format!(r#"{{"volumes": {}}}"#, repeated("{}", count)));
    let medium = stuck_with(&format!(r#"{{"args": {}}}"#, repeated("0", 100_000)));
    let aliases = format!("- &a {}\n- &b {}\n", repeated("{}", 500), repeated("{volumes: *a}", 400));
    for (text, cause) in [
        (volumes(200_000), "than Kubernetes can store"),
        (list(&format!("{HEALTHY}, {}", volumes(200_000))), "than Kubernetes can store"),
        (format!("kind: Pod\ndata:\n{aliases}- {}\n", repeated("0", 700_000)), "than Kubernetes can store"),
        (format!("kind: Pod\nspec:\n  <<: {{a: '{}'}}\n", ",".repeat(700_000)), "line 3: one YAML value is too large"),
        (medium.repeat(20), "over 512 MiB of memory"),
    ] {
        let error = refusal(&text).expect(cause);
        assert!(error.contains(cause), "{error}");
    }

    let healthy = ("cluster-resources/pods/b.json", &*list(HEALTHY));
    let errors = repeated(r#"{"a":0}"#, 500_000);
    for file in [("cluster-resources/pods/a.json", &*volumes(200_000)), ("cluster-resources/pods-errors.json", &errors)]
    {
        let found = gaps(&[healthy, file]);
        assert!(found.len() == 1 && found[0].contains("than Kubernetes can store"), "{}", found[0]);
    }
}

#[test]
fn managed_fields_may_nest_deeper_than_the_parser_allows() {
    let deep = format!(r#""managedFields": [{}0{}], "name""#, r#"{"f:a":"#.repeat(500), "}".repeat(500));
    assert_eq!(refusal(&list(&STUCK.replace(r#""name""#, &deep))), None);
}
