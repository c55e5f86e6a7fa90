//! Text for people. What comes from the cluster is kept small, and from acting on a terminal.

use std::borrow::Cow;

/// Kubernetes' longest object name.
const MAX_NAME_BYTES: usize = 253;

/// Cuts a field that the API server does not bound.
pub(crate) fn bounded(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_NAME_BYTES)].to_owned()
}

/// At most `limit` characters. An error names its innermost cause last, so the middle goes.
pub(crate) fn without_middle(text: &str, limit: usize) -> String {
    const GAP: &str = " ... ";
    const SHORT_WORD: usize = 16;
    let length = text.chars().count();
    if length <= limit {
        return text.into();
    }
    let room = limit.saturating_sub(GAP.len());
    let head = String::from_iter(text.chars().take(room / 3 + 1));
    let tail = String::from_iter(text.chars().skip(length - (room - room / 3)).skip(1));
    // A word that is cut goes whole, unless it is long.
    let head = head.rsplit_once(' ').filter(|(_, part)| part.len() < SHORT_WORD).map_or(&*head, |(whole, _)| whole);
    let tail = tail.split_once(' ').filter(|(part, _)| part.len() < SHORT_WORD).map_or(&*tail, |(_, whole)| whole);
    [head, GAP, tail].concat()
}

/// Control characters, and the invisible ones that reorder or break a line.
pub(crate) fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, with each unsafe character written as an escape.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Such as `1 pod` or `3 pods`.
pub(crate) fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// The first five, and how many are left out: `a, b, c, d, e, 2 more`.
pub(crate) fn first_names<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    const MAX_NAMED: usize = 5;
    let more = (names.len() > MAX_NAMED).then(|| format!("{} more", names.len() - MAX_NAMED));
    Vec::from_iter(names.take(MAX_NAMED).cloned().chain(more)).join(", ")
}

/// Such as `3d 4h` or `12m 5s`.
pub(crate) fn span(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        3600..86400 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{}d {}h", seconds / 86400, seconds % 86400 / 3600),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_error_keeps_its_start_and_its_innermost_cause() {
        assert_eq!(without_middle("é: short", 8), "é: short");
        assert_eq!(without_middle(&format!("kill: {}: disk is busy", "é".repeat(99)), 29), "kill: ... disk is busy");
    }

    #[test]
    fn escapes_and_bidi_overrides_become_visible() {
        assert_eq!(printable("é\x1b[2J\n\u{9b}\u{202e}"), r"é\u{1b}[2J\n\u{9b}\u{202e}");
    }
}
