//! A report as sections of plain text, rendered for a terminal or as Markdown. All escaping happens here.

use anstyle::{AnsiColor, Style};

use crate::text::printable;

#[derive(Debug, Default)]
pub(crate) struct Entry {
    pub text: String,
    /// Shell-quoted already.
    pub commands: Vec<String>,
}

impl<T: Into<String>> From<T> for Entry {
    fn from(text: T) -> Self {
        Self { text: text.into(), commands: Vec::new() }
    }
}

#[derive(Debug)]
struct Section {
    title: String,
    numbered: bool,
    entries: Vec<Entry>,
    /// Of each entry of a tree.
    depths: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Document {
    title: String,
    sections: Vec<Section>,
    /// A last line of the text, if it is not empty.
    pub footer: String,
}

impl Document {
    pub fn new(title: String) -> Self {
        Self { title, sections: Vec::new(), footer: String::new() }
    }

    /// A section without entries is left out.
    pub fn section(&mut self, title: &str, entries: impl IntoIterator<Item = impl Into<Entry>>) {
        self.add(title, false, entries);
    }

    pub fn numbered(&mut self, title: &str, entries: impl IntoIterator<Item = impl Into<Entry>>) {
        self.add(title, true, entries);
    }

    /// Each line comes with its depth.
    pub fn tree(&mut self, title: &str, lines: impl Iterator<Item = (usize, String)>) {
        let (depths, entries): (_, Vec<Entry>) = lines.map(|(depth, line)| (depth, line.into())).unzip();
        self.sections.extend((!entries.is_empty()).then(|| Section {
            title: title.into(),
            numbered: false,
            entries,
            depths,
        }));
    }

    fn add(&mut self, title: &str, numbered: bool, entries: impl IntoIterator<Item = impl Into<Entry>>) {
        let entries: Vec<Entry> = entries.into_iter().map(Into::into).collect();
        self.sections.extend((!entries.is_empty()).then(|| Section {
            title: title.into(),
            numbered,
            entries,
            depths: Vec::new(),
        }));
    }

    pub fn text(&self) -> String {
        let (bold, code) = (Style::new().bold(), AnsiColor::Cyan.on_default());
        let mut out = format!("{bold}{}{bold:#}\n", printable(&self.title));
        for section in &self.sections {
            out += &format!("\n{bold}{}{bold:#}\n", printable(&section.title));
            for (marker, entry) in section.marked() {
                out += &format!("  {marker} {}\n", printable(&entry.text));
                out.extend(
                    entry.commands.iter().map(|command| format!("       {code}{}{code:#}\n", printable(command))),
                );
            }
        }
        if self.footer.is_empty() { out } else { format!("{out}\n{}\n", printable(&self.footer)) }
    }

    pub fn markdown(&self) -> String {
        let mut out = format!("## {}\n", literal(&self.title));
        for section in &self.sections {
            out += &format!("\n### {}\n\n", literal(&section.title));
            for (marker, entry) in section.marked() {
                out += &format!("{marker} {}\n", literal(&entry.text));
                if !entry.commands.is_empty() {
                    // A command is one line that starts with a program, so it cannot close the fence.
                    let lines =
                        ["```sh"].into_iter().chain(entry.commands.iter().map(|command| &**command)).chain(["```"]);
                    out.extend(lines.map(|line| format!("{} {}\n", " ".repeat(marker.len()), printable(line))));
                }
            }
        }
        out
    }
}

impl Section {
    fn marked(&self) -> impl Iterator<Item = (String, &Entry)> {
        self.entries.iter().enumerate().map(|(index, entry)| {
            let indent = "  ".repeat(self.depths.get(index).copied().unwrap_or(0));
            (if self.numbered { format!("{}.", index + 1) } else { indent + "-" }, entry)
        })
    }
}

/// Text that Markdown shows as it is.
fn literal(text: &str) -> String {
    let characters: Vec<char> = printable(text).trim_start().chars().collect();
    let is_word =
        |index: Option<usize>| index.and_then(|index| characters.get(index)).is_some_and(|c| c.is_alphanumeric());
    let escape = |(index, &c): (usize, &char)| {
        let inside_word = c == '_' && is_word(index.checked_sub(1)) && is_word(Some(index + 1));
        let special = "\\`*_[]<>&|~#@$".contains(c) && !inside_word || index == 0 && c.is_ascii_punctuation();
        if special { format!("\\{c}") } else { c.into() }
    };
    characters.iter().enumerate().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser};

    use super::*;

    #[test]
    fn markup_in_cluster_text_stays_text() {
        let text = "- a_b _c_ **d** [e](f) ![g](h) <img src=x> `i` ~~j~~ &amp; $k$ \\* | #";
        let markdown = literal(text);
        let events: Vec<Event> =
            Parser::new_ext(&markdown, Options::all() - Options::ENABLE_SMART_PUNCTUATION).collect();
        let inner = events[1..events.len() - 1]
            .iter()
            .map(|event| if let Event::Text(text) = event { &**text } else { "MARKUP" });
        assert_eq!(inner.collect::<String>(), text);
    }
}
