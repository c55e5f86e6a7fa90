//! Writing to the terminal, in which no character from the cluster may act.

use std::io::{ErrorKind, Write};

use serde::Serialize;

use crate::text::{is_unsafe, printable};

/// Colours are dropped unless the output is a terminal. A reader that leaves early, such as `head`, is no error.
pub(crate) fn print(text: &str) -> anyhow::Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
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

/// Every string is in double quotes, where YAML has JSON's escapes.
pub(crate) fn yaml(value: &impl Serialize) -> anyhow::Result<String> {
    use serde_json::Value;
    fn block(value: &Value, indent: &str) -> String {
        let lines: Vec<String> = match value {
            Value::Object(fields) if !fields.is_empty() => fields
                .iter()
                .map(|(key, value)| match value.as_array().filter(|items| !items.is_empty()) {
                    Some(_) => format!("{key}:\n{indent}{}", block(value, indent)),
                    None => format!("{key}: {value}"),
                })
                .collect(),
            Value::Array(items) if !items.is_empty() => {
                items.iter().map(|item| format!("- {}", block(item, &format!("{indent}  ")))).collect()
            }
            scalar => return scalar.to_string(),
        };
        lines.join(&format!("\n{indent}"))
    }
    Ok(escape_json(&block(&serde_json::to_value(value)?, "")) + "\n")
}
