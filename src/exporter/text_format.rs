//! Series in Prometheus' text format, for the large families. The metrics library takes several times as long.

use std::io::{self, Write};

/// A gauge's name and help.
pub(super) type Family = (&'static str, &'static str);

pub(super) fn header(out: &mut dyn Write, (name, help): Family) -> io::Result<()> {
    writeln!(out, "# HELP {name} {help}\n# TYPE {name} gauge")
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

    /// Empty values are written too: an omitted label would inherit the exporter's own.
    pub fn labels<'b>(&mut self, labels: impl IntoIterator<Item = (&'b str, &'b str)>) -> &mut Self {
        for (name, value) in labels {
            self.line.push_str(name);
            self.line.push_str("=\"");
            if memchr::memchr3(b'\\', b'"', b'\n', value.as_bytes()).is_some() {
                self.line.push_str(&value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
            } else {
                self.line.push_str(value);
            }
            self.line.push_str("\",");
        }
        self
    }

    /// Ends a series that has at least one label.
    pub fn value(&mut self, value: impl std::fmt::Display) -> io::Result<()> {
        self.out.write_all(&self.line.as_bytes()[..self.line.len() - 1])?;
        self.line.truncate(self.start);
        writeln!(self.out, "}} {value}")
    }
}
