//! Framing. `tests/e2e/wire.rs` checks the field tags against the real API server.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

use super::exercise::{FRAMINGS, pods};
use super::*;
use crate::diagnosis::samples::seeded;

fn field(tag: u32, body: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::bytes::encode(tag, &body.to_vec(), &mut out);
    out
}

fn envelope(object: &[u8]) -> Vec<u8> {
    [b"k8s\0".to_vec(), field(1, b""), field(2, object), field(3, b""), field(4, b"")].concat()
}

/// A body that holds one pod for each name.
fn body(framing: (Encoding, Shape), names: &[String]) -> Vec<u8> {
    let protobuf = names.iter().map(|name| field(1, &field(1, name.as_bytes())));
    let json = names.iter().map(|name| json!({"metadata": {"name": name}}));
    match framing {
        (Encoding::Protobuf, Shape::List) => {
            envelope(&[field(1, &field(2, b"7")), protobuf.flat_map(|pod| field(2, &pod)).collect()].concat())
        }
        (Encoding::Protobuf, Shape::Watch) => protobuf
            .map(|pod| [field(1, b"ADDED"), field(2, &field(1, &envelope(&pod)))].concat())
            .flat_map(|event| [(event.len() as u32).to_be_bytes().to_vec(), event].concat())
            .collect(),
        (Encoding::Json, Shape::List) => {
            format!("{:#}\n", json!({"kind": "PodList", "metadata": {}, "items": json.collect::<Vec<_>>()})).into()
        }
        (Encoding::Json, Shape::Watch) => {
            json.flat_map(|pod| format!("{}\n", json!({"type": "ADDED", "object": pod})).into_bytes()).collect()
        }
    }
}

fn names(size: std::ops::Range<usize>) -> impl Strategy<Value = Vec<String>> {
    let name =
        ("[a-z\"\\\\{}\\[\\],:\n é]{0,8}", select(vec![1, 1, 1, 2000])).prop_map(|(text, times)| text.repeat(times));
    prop::collection::vec(name, size)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn every_framing_gives_the_same_pods_in_any_chunks(names in names(0..6), size in select(vec![1, 3, 64, 5000, 1 << 20])) {
        for framing in FRAMINGS {
            let read = pods(framing, &body(framing, &names), size).unwrap();
            prop_assert_eq!(&read.into_iter().map(|pod| pod.unwrap().metadata.name).collect::<Vec<_>>(), &names);
        }
    }

    #[test]
    fn a_truncated_list_is_refused_or_whole(names in names(1..4), cut in any::<Index>()) {
        for framing in [(Encoding::Protobuf, Shape::List), (Encoding::Json, Shape::List)] {
            let body = body(framing, &names);
            prop_assert!(pods(framing, &body[..cut.index(body.len())], 64).is_none_or(|pods| pods.len() == names.len()));
        }
    }

    #[test]
    fn a_corrupted_body_never_panics_and_reads_alike_in_any_chunks(
        names in names(1..4),
        edits in prop::collection::vec(any::<(Index, u8)>(), 1..4),
    ) {
        for framing in FRAMINGS {
            let mut body = body(framing, &names);
            edits.iter().for_each(|(at, byte)| *at.get_mut(&mut body) = *byte);
            prop_assert_eq!(pods(framing, &body, 7), pods(framing, &body, usize::MAX));
        }
    }
}

#[test]
fn json_without_items_is_not_an_empty_list() {
    let read = |body: &str| pods((Encoding::Json, Shape::List), body.as_bytes(), 2).map(|pods| pods.len());
    assert_eq!(
        [r#"{"items":null}"#, r#"{"items":[]}"#, r#"{"kind":"Status"}"#, "<html>", ""].map(read),
        [Some(0), Some(0), None, None, None]
    );
}

#[test]
fn an_oversized_frame_is_refused_before_it_is_buffered() {
    let mut decoder = Decoder::new(Encoding::Protobuf, Shape::Watch);
    let error = decoder.push(&[0xff; 4], &mut |_| Ok::<(), DecodeError>(())).unwrap_err();
    assert_eq!(error.to_string(), "an object is larger than 32 MiB");
}

#[test]
fn deeply_nested_managed_fields_do_not_hide_a_pod() {
    let nested = format!("{}1{}", r#"{"f:a":"#.repeat(5000), "}".repeat(5000));
    let text = format!(r#"{{"metadata":{{"name":"p","managedFields":[{nested}]}},"spec":{{"nodeName":"n"}}}}"#);
    let raw = Raw::Json(text.as_bytes());
    assert_eq!(raw.header().unwrap().name, "p");
    assert_eq!(raw.decode::<model::Pod>().unwrap().spec.node, "n");
}

#[test]
fn an_error_names_the_field_and_not_its_value() {
    let pod = json!({"spec": {"containers": [{"env": [{"value": ["secret"]}]}]}});
    let error = Raw::Parsed(&pod).decode::<model::Pod>().unwrap_err();
    assert_eq!(error.to_string(), "spec: containers: env: value: expected a string");
}
