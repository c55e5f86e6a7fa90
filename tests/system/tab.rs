//! A tab in Chromium that stays open, driven through `tests/js/tab.js`.

use harness::script::Script;
use harness::wait;
use serde_json::{Value, json};

pub struct Tab(Script);

impl Tab {
    pub fn start(flags: &[&str]) -> Self {
        Self(Script::start("tab.js", flags))
    }

    /// Returns what the tab then shows. Fails if the page has had an error, or asked another server for anything.
    #[track_caller]
    pub fn act(&mut self, action: &[&str]) -> Value {
        let shown = self.0.ask(action);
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
