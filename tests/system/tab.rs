//! A tab in Chromium that stays open, driven through `tests/js/tab.js`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use harness::process::{command, repository};
use harness::wait;
use serde_json::{Value, json};

pub struct Tab {
    browser: Child,
    answers: BufReader<ChildStdout>,
}

impl Tab {
    pub fn start(flags: &[&str]) -> Self {
        let mut node = command("node");
        node.arg(repository("tests/js/tab.js")).args(flags).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut browser = node.spawn().unwrap();
        Self { answers: BufReader::new(browser.stdout.take().unwrap()), browser }
    }

    /// Returns what the tab then shows. Fails if the page has had an error, or asked another server for anything.
    #[track_caller]
    pub fn act(&mut self, action: &[&str]) -> Value {
        writeln!(self.browser.stdin.as_ref().unwrap(), "{}", json!(action)).unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        let shown: Value = serde_json::from_str(&line).unwrap_or_else(|_| panic!("the browser failed at {action:?}"));
        assert_eq!((&shown["errors"], shown["origins"].as_array().unwrap().len()), (&json!([]), 1), "{shown}");
        shown
    }

    /// Waits until `field` of what is shown contains `text`.
    #[track_caller]
    pub fn wait_for(&mut self, field: &str, text: &str) -> Value {
        wait::until(|| self.act(&["look"]), |shown| shown[field].as_str().unwrap().contains(text))
    }

    /// Saves screenshots in `target/tmp`: in light, in dark and 360 px wide.
    #[track_caller]
    pub fn check_appearance(&mut self, name: &str) {
        let shown = self.act(&["screenshots", &format!("{}/page-{name}", env!("CARGO_TARGET_TMPDIR"))]);
        let looks = shown["result"].as_array().unwrap();
        looks.iter().for_each(|look| assert_eq!(look["cut"], json!([]), "{name}"));
        assert_ne!(looks[0]["background"], looks[1]["background"], "light and dark differ");
    }
}

impl Drop for Tab {
    /// Waiting closes the script's input, at which it closes the browser.
    fn drop(&mut self) {
        let _ = self.browser.wait();
    }
}
