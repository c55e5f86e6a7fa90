//! Samples, and their medians and spread as Markdown.

use std::fmt::Write;

/// The column for a bare download of the pod list, or for churn that nobody watches.
pub const BASELINE: &str = "baseline";
pub const PEAK: &str = "Peak RSS with a relist (MiB)";

struct Sample {
    pods: usize,
    measure: &'static str,
    program: &'static str,
    value: f64,
}

#[derive(Default)]
pub struct Results(Vec<Sample>);

impl Results {
    pub fn add(&mut self, pods: usize, measure: &'static str, program: &'static str, value: f64) {
        self.0.push(Sample { pods, measure, program, value });
    }

    /// In order of first appearance.
    fn distinct<T: PartialEq>(&self, key: impl Fn(&Sample) -> Option<T>) -> Vec<T> {
        self.0.iter().filter_map(key).fold(Vec::new(), |mut seen, key| {
            seen.extend((!seen.contains(&key)).then_some(key));
            seen
        })
    }

    pub fn programs(&self) -> Vec<&'static str> {
        self.distinct(|sample| Some(sample.program))
    }

    /// The least, the median and the greatest.
    pub fn spread(&self, pods: usize, measure: &str, program: &str) -> Option<[f64; 3]> {
        let samples = self.0.iter().filter(|s| (s.pods, s.measure, s.program) == (pods, measure, program));
        let mut values: Vec<f64> = samples.map(|sample| sample.value).collect();
        values.sort_by(f64::total_cmp);
        Some([*values.first()?, values[values.len() / 2], *values.last()?])
    }

    pub fn tables(&self) -> String {
        let (mut out, programs) = (String::new(), self.programs());
        for pods in self.distinct(|sample| Some(sample.pods)) {
            writeln!(out, "| {pods} pods | {} |\n|---|{}", programs.join(" | "), "---|".repeat(programs.len()))
                .unwrap();
            for measure in self.distinct(|sample| (sample.pods == pods).then_some(sample.measure)) {
                let cells: Vec<String> = programs
                    .iter()
                    .map(|program| self.spread(pods, measure, program).map_or("".into(), cell))
                    .collect();
                writeln!(out, "| {measure} | {} |", cells.join(" | ")).unwrap();
            }
            out.push('\n');
        }
        out
    }
}

fn cell([least, median, greatest]: [f64; 3]) -> String {
    let digits = [100.0, 10.0, 0.1].iter().filter(|&&limit| median < limit).count();
    let [least, median, greatest] = [least, median, greatest].map(|value| format!("{value:.digits$}"));
    if least == greatest { median } else { format!("{median} ({least}–{greatest})") }
}
