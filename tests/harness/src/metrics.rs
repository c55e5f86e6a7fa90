//! Reads Prometheus' text format.

use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

pub struct Metrics {
    pub text: String,
    pub samples: Vec<Sample>,
}

impl std::fmt::Debug for Metrics {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.text.lines().filter(|line| !line.starts_with('#')).try_for_each(|line| writeln!(out, "{line}"))
    }
}

impl Metrics {
    pub fn parse(text: String) -> Self {
        let samples = text.split_terminator('\n').filter(|line| !line.starts_with('#')).map(sample).collect();
        Self { text, samples }
    }

    pub fn find(&self, name: &str, labels: &[(&str, &str)]) -> Vec<&Sample> {
        let matches =
            |sample: &&Sample| labels.iter().all(|(key, value)| sample.labels.get(*key).is_some_and(|v| v == value));
        self.samples.iter().filter(|sample| sample.name == name).filter(matches).collect()
    }

    /// The sum of the matching series, or `None` if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.find(name, labels).iter().map(|sample| sample.value).reduce(|a, b| a + b)
    }

    pub fn value(&self, name: &str) -> Option<f64> {
        self.sum(name, &[])
    }

    /// The values of one label, sorted.
    pub fn label_values(&self, name: &str, label: &str) -> Vec<String> {
        let mut values: Vec<String> = self.find(name, &[]).iter().map(|sample| sample.labels[label].clone()).collect();
        values.sort();
        values
    }
}

fn sample(line: &str) -> Sample {
    let (series, value) = line.rsplit_once(' ').unwrap();
    let (name, mut rest) = series.split_once('{').unwrap_or((series, ""));
    let mut labels = BTreeMap::new();
    while let Some((key, tail)) = rest.split_once("=\"") {
        let (mut text, mut characters) = (String::new(), tail.chars());
        loop {
            match characters.next().unwrap() {
                '"' => break,
                '\\' => text.push(characters.next().map(|c| if c == 'n' { '\n' } else { c }).unwrap()),
                other => text.push(other),
            }
        }
        labels.insert(key.trim_start_matches(',').into(), text);
        rest = characters.as_str();
    }
    Sample { name: name.into(), labels, value: value.parse().unwrap() }
}
