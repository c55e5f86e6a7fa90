//! What `list` found, of pods or of other objects, in one cluster or several.

use std::process::ExitCode;

use anyhow::Context;
use serde::Serialize;

use crate::plugin::output;
use crate::report::recovery::ghosts::Ghost;

const FOUND_STUCK: u8 = 3;

#[derive(Serialize)]
pub(super) struct Listing<T> {
    pub items: Vec<T>,
    /// Pods that have left the API, and may still run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ghosts: Vec<ListedGhost>,
    /// Why something may be missing from `items`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// Only with `--kind all`, which counts them without listing them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stuck_pods: Option<usize>,
    /// The rest is for standard error.
    #[serde(skip)]
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct ListedGhost {
    /// Only with several contexts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    #[serde(flatten)]
    pub ghost: Ghost,
}

impl ListedGhost {
    pub fn line(&self) -> String {
        format!("{}Ghost. {}", prefix(self.context.as_deref()), self.ghost.line())
    }
}

impl<T> Listing<T> {
    pub fn new(items: Vec<T>, errors: Vec<String>) -> Self {
        Self { items, ghosts: Vec::new(), errors, stuck_pods: None, warnings: Vec::new(), notes: Vec::new() }
    }

    /// Warns of what could not be seen.
    pub fn without(self, unseen: &[String]) -> Self {
        Self { warnings: unseen.iter().map(|what| format!("could not see {what}")).collect(), ..self }
    }

    /// Searches every context at once, and tells of the problems. Also returns where the first search looked.
    ///
    /// Among several, a cluster that cannot be read hides no other.
    pub async fn gather<'a, P>(
        contexts: &[Option<&'a str>],
        search: impl AsyncFn(Option<&'a str>) -> anyhow::Result<(Self, P)>,
    ) -> anyhow::Result<(Self, P)> {
        let several = contexts.len() > 1;
        let searches = futures::future::join_all(contexts.iter().map(|&context| search(context))).await;
        let (mut all, mut first_place) = (Self::new(Vec::new(), Vec::new()), None);
        for (context, found) in contexts.iter().zip(searches) {
            let prefix = prefix(context.filter(|_| several));
            match found {
                Ok((found, place)) => {
                    all.add(found, &prefix);
                    first_place.get_or_insert(place);
                }
                Err(error) if several => all.errors.push(format!("{prefix}{error:#}")),
                Err(error) => return Err(error),
            }
        }
        all.problems("").iter().for_each(|problem| output::notice(problem));
        // An empty list would read as "nothing is stuck".
        Ok((all, first_place.context("no cluster could be read")?))
    }

    fn add(&mut self, other: Self, prefix: &str) {
        let prefixed = |line: &String| format!("{prefix}{line}");
        self.items.extend(other.items);
        self.ghosts.extend(other.ghosts);
        self.errors.extend(other.errors.iter().map(prefixed));
        self.warnings.extend(other.warnings.iter().map(prefixed));
        self.notes.extend(other.notes.iter().map(prefixed));
        self.stuck_pods = self.stuck_pods.into_iter().chain(other.stuck_pods).reduce(|a, b| a + b);
    }

    pub fn problems(&self, prefix: &str) -> Vec<String> {
        let warnings = self.warnings.iter().map(|warning| format!("warning: {prefix}{warning}"));
        warnings.chain(self.errors.iter().map(|error| format!("error: {prefix}{error}"))).collect()
    }

    /// `is_asked` is `--exit-code`.
    pub fn exit_code(&self, is_asked: bool, is_stuck: impl Fn(&T) -> bool) -> ExitCode {
        let has_a_ghost = self.ghosts.iter().any(|listed| listed.ghost.active);
        if !self.errors.is_empty() {
            ExitCode::FAILURE
        } else if is_asked && (has_a_ghost || self.stuck_pods > Some(0) || self.items.iter().any(is_stuck)) {
            FOUND_STUCK.into()
        } else {
            ExitCode::SUCCESS
        }
    }
}

/// Says which of several clusters a message is about.
pub(super) fn prefix(context: Option<&str>) -> String {
    context.map(|name| format!("context {name}: ")).unwrap_or_default()
}
