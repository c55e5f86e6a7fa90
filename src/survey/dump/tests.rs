use super::*;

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
        .map(|name| Dump::read(&[root.path().join(name)]).unwrap().gaps(Resource::PODS, Some("a")).collect::<Vec<_>>());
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
        let error = format!("{:#}", Dump::of_text(text.as_bytes(), "file").err().expect(cause));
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
        assert_eq!(Dump::of_text(text.as_bytes(), "file").unwrap().count, 1);
    }
}
