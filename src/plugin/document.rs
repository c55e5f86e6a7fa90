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
    /// Each after its bullet or number.
    entries: Vec<(String, Entry)>,
}

#[derive(Debug)]
pub(crate) struct Document {
    title: String,
    /// A line below the title of the text, if it is not empty.
    pub lead: String,
    sections: Vec<Section>,
    /// A last line of the text, if it is not empty.
    pub footer: String,
}

impl Document {
    pub fn new(title: String) -> Self {
        Self { title, lead: String::new(), sections: Vec::new(), footer: String::new() }
    }

    /// A section without entries is left out.
    pub fn section(&mut self, title: &str, entries: impl IntoIterator<Item = impl Into<Entry>>) {
        self.add(title, entries.into_iter().map(|entry| ("-".into(), entry.into())));
    }

    pub fn numbered(&mut self, title: &str, entries: impl IntoIterator<Item = impl Into<Entry>>) {
        self.add(title, (1..).zip(entries).map(|(number, entry)| (format!("{number}."), entry.into())));
    }

    /// Each line comes with its depth.
    pub fn tree(&mut self, title: &str, lines: impl Iterator<Item = (usize, String)>) {
        self.add(title, lines.map(|(depth, line)| ("  ".repeat(depth) + "-", line.into())));
    }

    fn add(&mut self, title: &str, entries: impl Iterator<Item = (String, Entry)>) {
        let entries = Vec::from_iter(entries);
        if !entries.is_empty() {
            self.sections.push(Section { title: title.into(), entries });
        }
    }

    pub fn text(&self) -> String {
        self.wrapped(usize::MAX)
    }

    /// Breaks lines between words. A command stays one line, so that it can be pasted.
    pub fn wrapped(&self, columns: usize) -> String {
        let (bold, code) = (Style::new().bold(), AnsiColor::Cyan.on_default());
        let fill = |start: &str, text: &str| {
            let (indent, text) = (" ".repeat(start.len()), printable(text));
            if start.len() + text.chars().count() <= columns {
                return format!("{start}{text}");
            }
            let options = textwrap::Options::new(columns).word_splitter(textwrap::WordSplitter::NoHyphenation);
            textwrap::fill(&text, options.initial_indent(start).subsequent_indent(&indent))
        };
        let mut out = format!("{bold}{}{bold:#}\n", fill("", &self.title));
        out.extend((!self.lead.is_empty()).then(|| fill("", &self.lead) + "\n"));
        for section in &self.sections {
            out += &format!("\n{bold}{}{bold:#}\n", printable(&section.title));
            for (marker, entry) in &section.entries {
                out += &(fill(&format!("  {marker} "), &entry.text) + "\n");
                out.extend(
                    entry.commands.iter().map(|command| format!("       {code}{}{code:#}\n", printable(command))),
                );
            }
        }
        if self.footer.is_empty() { out } else { format!("{out}\n{}\n", fill("", &self.footer)) }
    }

    /// With no blank lines and no commands, and a section's only entry beside its title.
    pub fn compact(&self) -> String {
        let bold = Style::new().bold();
        let mut out = format!("{bold}{}{bold:#}\n", printable(&self.title));
        for Section { title, entries } in &self.sections {
            out += &format!("{bold}{}:{bold:#}", printable(title));
            match &entries[..] {
                [(marker, only)] if marker == "-" => out += &format!(" {}", printable(&only.text)),
                all => out.extend(all.iter().map(|(marker, entry)| format!("\n  {marker} {}", printable(&entry.text)))),
            }
            out.push('\n');
        }
        out
    }

    pub fn markdown(&self) -> String {
        let mut out = format!("## {}\n", literal(&self.title));
        for section in &self.sections {
            out += &format!("\n### {}\n\n", literal(&section.title));
            for (marker, entry) in &section.entries {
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
