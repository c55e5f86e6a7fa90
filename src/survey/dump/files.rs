//! From paths to JSON values.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;

pub(super) const MAX_MIB: u64 = 256;
pub(super) const HOW_TO_SAVE: &str = "save with kubectl get -o json or -o yaml";

/// `kubectl cluster-info dump` also writes logs, which are passed over.
pub(super) fn within(directory: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = walkdir::WalkDir::new(directory)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;
    let is_data = |path: &PathBuf| {
        let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let extension = path.extension().unwrap_or_default();
        path.is_file() && !hidden && ["json", "yaml", "yml"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    let files: Vec<PathBuf> = entries.into_iter().map(walkdir::DirEntry::into_path).filter(is_data).collect();
    ensure!(!files.is_empty(), "{} holds no .json or .yaml file", directory.display());
    Ok(files)
}

pub(super) fn bytes(file: &Path, budget: &mut u64) -> anyhow::Result<Vec<u8>> {
    let too_large = || anyhow!("the input is over {MAX_MIB} MiB in all; save one namespace, or list from the cluster");
    let source: Box<dyn Read> = if file == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        ensure!(std::fs::metadata(file)?.len() <= *budget, too_large());
        Box::new(std::fs::File::open(file)?)
    };
    let mut bytes = Vec::new();
    let length = source.take(*budget + 1).read_to_end(&mut bytes)?;
    *budget = budget.checked_sub(length as u64).ok_or_else(too_large)?;
    Ok(bytes)
}

/// The JSON values or YAML documents in a file.
pub(crate) fn documents(bytes: &[u8]) -> anyhow::Result<Vec<Value>> {
    ensure!(!bytes.starts_with(b"\x1f\x8b"), "it is compressed; use zcat FILE | kubectl stuck ... -f -");
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = without_logs(text)?;
    // A replacement character in an Iris ID would aim a command at the wrong job.
    if let Some(at) = text.find('\u{fffd}').filter(|_| malformed) {
        bail!("line {} is not UTF-8; save the file as UTF-8", text[..at].matches('\n').count() + 1);
    }
    if text.trim_start().starts_with(['{', '[']) {
        return serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>().context("invalid JSON");
    }
    // The input's size bounds the counts of nodes; the limits on aliases stay.
    let budget = serde_saphyr::budget! {
        max_events: usize::MAX, max_nodes: usize::MAX, max_documents: usize::MAX, max_total_scalar_bytes: (MAX_MIB << 20) as usize,
    };
    let options = serde_saphyr::options! { budget: budget, strict_booleans: true, non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString };
    // The snippet would show lines of the file, and with them environment values.
    serde_saphyr::from_multiple_with_options(&text, options).map_err(|error| match error.without_snippet() {
        serde_saphyr::Error::DuplicateMappingKey { location, .. } => {
            anyhow!("line {} repeats a key; put a line of --- between YAML documents", location.line())
        }
        other => anyhow!("invalid YAML: {other}; {HOW_TO_SAVE}"),
    })
}

/// Blanks the containers' logs, which `kubectl cluster-info dump` prints between its lists. Line numbers stay.
fn without_logs(text: Cow<str>) -> anyhow::Result<Cow<str>> {
    const START: &str = "==== START logs for ";
    if !text.lines().any(|line| line.starts_with(START)) {
        return Ok(text);
    }
    let (mut kept, mut end) = (String::new(), None::<String>);
    for line in text.lines() {
        match &end {
            // A log need not end in a newline.
            Some(marker) if line.ends_with(marker) => end = None,
            Some(_) => {}
            None if line.starts_with(START) => end = Some(line.replacen("START", "END", 1)),
            None => kept.push_str(line),
        }
        kept.push('\n');
    }
    ensure!(end.is_none(), "it ends inside a container's log, so it was cut short");
    Ok(kept.into())
}
