//! Writing to the terminal, in which no character from the cluster may act.

use std::io::{ErrorKind, Write};

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::text::{is_unsafe, printable};

/// Colours are dropped unless the output is a terminal. A reader that leaves early, such as `head`, is no error.
pub(crate) fn print(text: &str) -> anyhow::Result<()> {
    try_print(text).map(drop)
}

/// Returns false if the reader has left.
pub(crate) fn try_print(text: &str) -> anyhow::Result<bool> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

pub(crate) fn notice(text: &str) {
    eprintln!("{}", printable(text));
}

/// JSON allows DEL, the C1 controls and bidi overrides unescaped, and a terminal acts on them.
pub(crate) fn escape_json(json: &str) -> String {
    let escape = |c: char| if c != '\n' && is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    if json.contains(|c| c != '\n' && is_unsafe(c)) { json.chars().map(escape).collect() } else { json.into() }
}

pub(crate) fn json(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(escape_json(&serde_json::to_string_pretty(value)?) + "\n")
}

pub(crate) fn yaml(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(escape_json(&serde_saphyr::to_string(&Quoted(&serde_json::to_value(value)?))?))
}

/// Puts every string in double quotes, the one style in which YAML has JSON's escapes.
struct Quoted<'a>(&'a Value);

impl Serialize for Quoted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) => serde_saphyr::DoubleQuoted(text).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Quoted)),
            Value::Object(fields) => serializer.collect_map(fields.iter().map(|(key, value)| (key, Quoted(value)))),
            scalar => scalar.serialize(serializer),
        }
    }
}
