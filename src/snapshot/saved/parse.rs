//! From a text to its JSON values or YAML documents, one at a time.

use std::io::{BufReader, Read};

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::document::BoundedValue;
use super::text::{HOW_TO_SAVE, Syntax, Text};

/// Every value in a small file.
pub(crate) fn documents(bytes: &[u8]) -> anyhow::Result<Vec<Value>> {
    let mut all = Vec::new();
    each_value(bytes, |document| {
        all.push(document);
        Ok(())
    })?;
    Ok(all)
}

pub(super) fn each_value(bytes: impl Read, mut take: impl FnMut(Value) -> anyhow::Result<()>) -> anyhow::Result<()> {
    each_document(bytes, |BoundedValue(value)| take(value)).map(drop)
}

/// Returns how many there were. Empty documents are passed over.
pub(super) fn each_document<T: DeserializeOwned>(
    bytes: impl Read,
    mut take: impl FnMut(T) -> anyhow::Result<()>,
) -> anyhow::Result<usize> {
    let mut text = Text::new(bytes);
    let parsed: Box<dyn Iterator<Item = anyhow::Result<Option<T>>>> = match text.syntax()? {
        None => return Ok(0),
        Some(Syntax::Json) => {
            let values = serde_json::Deserializer::from_reader(BufReader::new(&mut text)).into_iter();
            Box::new(values.map(|value| value.map_err(invalid_json)))
        }
        Some(Syntax::Yaml) => Box::new(
            serde_saphyr::read_with_options(&mut text, yaml_options()).map(|value| value.map_err(invalid_yaml)),
        ),
    };
    let count = parsed.filter_map(Result::transpose).try_fold(0, |count, document| {
        take(document?).with_context(|| format!("document {}", count + 1)).map(|()| count + 1)
    });
    text.failure.map_or(count, Err)
}

fn yaml_options() -> serde_saphyr::Options {
    // `memory` bounds the counts of nodes; the limits on aliases stay.
    let budget = serde_saphyr::budget! {
        max_reader_input_bytes: None, max_events: usize::MAX, max_nodes: usize::MAX, max_documents: usize::MAX,
        max_total_scalar_bytes: (super::sources::MAX_MIB << 20) as usize,
    };
    serde_saphyr::options! { budget: budget, strict_booleans: true, non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString }
}

fn invalid_json(error: serde_json::Error) -> anyhow::Error {
    match error.classify() {
        serde_json::error::Category::Data => error.into(),
        serde_json::error::Category::Eof => anyhow!("invalid JSON: {error}, so it was cut short"),
        _ => anyhow!("invalid JSON: {error}; if a fence or a prompt is there, put it on a line of its own"),
    }
}

/// The snippet would show lines of the file, and with them environment values.
fn invalid_yaml(error: serde_saphyr::Error) -> anyhow::Error {
    match error.without_snippet() {
        serde_saphyr::Error::DuplicateMappingKey { location, .. } => {
            anyhow!("line {} repeats a key; put a line of --- between YAML documents", location.line())
        }
        ours @ serde_saphyr::Error::Message { .. } => anyhow!("{ours}"),
        other => anyhow!("invalid YAML: {other}; {HOW_TO_SAVE}"),
    }
}
