//! Series in Prometheus' text format, for the large families. The metrics library takes several times as long.

use std::io::{self, Write};

/// A gauge's name and help.
pub(super) type Family = (&'static str, &'static str);

pub(super) fn header(out: &mut dyn Write, (name, help): Family) -> io::Result<()> {
    writeln!(out, "# HELP {name} {help}\n# TYPE {name} gauge")
}

/// Labels that are ready to be written.
pub(super) struct Labels(Box<str>);

impl Labels {
    pub fn new<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut text = String::new();
        push_labels(&mut text, labels);
        Self(text.as_str().into())
    }
}

/// Empty values are written too: an omitted label would inherit the exporter's own.
fn push_labels<'a>(text: &mut String, labels: impl IntoIterator<Item = (&'a str, &'a str)>) {
    for (name, value) in labels {
        text.push_str(name);
        text.push_str("=\"");
        if memchr::memchr3(b'\\', b'"', b'\n', value.as_bytes()).is_some() {
            text.push_str(&value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
        } else {
            text.push_str(value);
        }
        text.push_str("\",");
    }
}

/// Writes the series of one family.
pub(super) struct Lines<'a> {
    out: &'a mut dyn Write,
    line: String,
    /// The length of what every line starts with.
    start: usize,
}

impl<'a> Lines<'a> {
    pub fn new(out: &'a mut dyn Write, (name, _): Family, cluster: Option<&str>) -> Self {
        let mut lines = Self { out, line: format!("{name}{{"), start: 0 };
        lines.labels(cluster.map(|name| ("cluster", name)));
        Self { start: lines.line.len(), ..lines }
    }

    pub fn labels<'b>(&mut self, labels: impl IntoIterator<Item = (&'b str, &'b str)>) -> &mut Self {
        push_labels(&mut self.line, labels);
        self
    }

    pub fn kept(&mut self, labels: &Labels) -> &mut Self {
        self.line.push_str(&labels.0);
        self
    }

    /// Ends a series that has at least one label.
    pub fn value(&mut self, value: impl std::fmt::Display) -> io::Result<()> {
        self.out.write_all(&self.line.as_bytes()[..self.line.len() - 1])?;
        self.line.truncate(self.start);
        writeln!(self.out, "}} {value}")
    }
}
