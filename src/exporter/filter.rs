//! The status page's search and filters, which live in its URL.

use crate::diagnosis::facts::NodeState;
use crate::diagnosis::item::Item;
use crate::diagnosis::workload::task::Task;

#[derive(Debug, Default)]
pub(super) struct Filter {
    pub search: String,
    pub namespace: String,
    pub node: String,
    pub cause: String,
    pub classification: String,
    pub gpus_only: bool,
    /// Only the pods on nodes that are down.
    pub down_only: bool,
    /// From 1.
    pub page: usize,
    /// Those of `search`, in lower case.
    words: Vec<String>,
}

/// How a word of the search stands in a text, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Exact,
    Word,
    Inside,
}

/// Each word costs a pass over every pod.
const MAX_WORDS: usize = 16;

impl Filter {
    pub fn parse(query: &str) -> Self {
        let mut filter = Self { page: 1, ..Self::default() };
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*name {
                "q" => filter.search = value.into(),
                "namespace" => filter.namespace = value.trim().into(),
                "node" => filter.node = value.trim().into(),
                "cause" => filter.cause = value.trim().into(),
                "classification" => filter.classification = value.trim().into(),
                "gpus" => filter.gpus_only = value == "held",
                "nodes" => filter.down_only = value == "down",
                "page" => filter.page = value.parse().unwrap_or(1).max(1),
                _ => {}
            }
        }
        filter.words = filter.search.split_whitespace().take(MAX_WORDS).map(str::to_lowercase).collect();
        filter
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = [
            ("q", self.search.trim()),
            ("namespace", &self.namespace),
            ("node", &self.node),
            ("cause", &self.cause),
            ("classification", &self.classification),
            ("gpus", if self.gpus_only { "held" } else { "" }),
            ("nodes", if self.down_only { "down" } else { "" }),
        ];
        pairs.into_iter().filter(|(_, value)| !value.is_empty())
    }

    pub fn narrows(&self) -> bool {
        self.pairs().next().is_some()
    }

    /// A link to another page of the same search.
    pub fn link(&self, page: usize) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("?{}", query.extend_pairs(self.pairs()).append_pair("page", &page.to_string()).finish())
    }

    /// Empty, or the search as a query, with its `?`.
    pub fn query(&self) -> String {
        if self.narrows() || self.page > 1 { self.link(self.page) } else { String::new() }
    }

    pub fn has_a_verdict(&self) -> bool {
        !self.cause.is_empty() || !self.classification.is_empty()
    }

    /// For what is not a pod with a verdict.
    pub fn finds<'a>(&self, namespace: &str, node: &str, texts: impl IntoIterator<Item = &'a str>) -> bool {
        self.fit(namespace, node, texts).is_some()
    }

    /// Each word of the search must stand in one of `texts`. The one that fits worst counts.
    fn fit<'a>(&self, namespace: &str, node: &str, texts: impl IntoIterator<Item = &'a str>) -> Option<Fit> {
        (allows(&self.namespace, namespace) && allows(&self.node, node)).then_some(())?;
        let text = texts.into_iter().fold(node.to_owned(), |all, text| all + "\n" + text).to_lowercase();
        let edge = |beside: Option<char>| match beside {
            None | Some('\n') => Fit::Exact,
            Some(other) if other.is_alphanumeric() => Fit::Inside,
            Some(_) => Fit::Word,
        };
        self.words.iter().try_fold(Fit::Exact, |worst, word| {
            let places = text.match_indices(word).map(|(at, _)| (&text[..at], &text[at + word.len()..]));
            let best =
                places.map(|(before, after)| edge(before.chars().next_back()).max(edge(after.chars().next()))).min()?;
            Some(worst.max(best))
        })
    }

    pub fn matches(&self, item: &Item) -> Option<Fit> {
        if !self.narrows() {
            return Some(Fit::Exact);
        }
        let pod = item.fields();
        let (cause, classification) = (pod.cause.into(), pod.classification.into());
        let (name, workload) = (format!("{}/{}", pod.namespace, pod.pod), pod.workload());
        let attempt = item.pod.task.as_ref().map(Task::for_pasting).unwrap_or_default();
        let runs = if pod.may_be_running { "may be running" } else { "not running" };
        let names = [pod.pod, &name, pod.uid, &workload, pod.workload_name, pod.queue, pod.owner_name, &attempt];
        let states = [cause, classification, runs, pod.zone, pod.node_state];
        let more = pod.finalizers.iter().chain(&item.pod.labels).map(|text| &**text);
        let is_allowed = allows(&self.cause, cause)
            && allows(&self.classification, classification)
            && (item.may_hold_gpus() || !self.gpus_only)
            && (is_on_a_down_node(item) || !self.down_only);
        is_allowed.then(|| self.fit(pod.namespace, pod.node, names.into_iter().chain(states).chain(more)))?
    }
}

pub(super) fn is_on_a_down_node(item: &Item) -> bool {
    matches!(item.verdict.node_state, Some(NodeState::Unreachable | NodeState::NotReady))
}

fn allows(wanted: &str, value: &str) -> bool {
    wanted.is_empty() || wanted == value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_to_the_next_page_keeps_the_search() {
        let next = Filter::parse(&Filter::parse("q=a%26b+%C3%A9&node=n&gpus=held&page=x").link(2)[1..]);
        assert_eq!((&*next.search, &*next.node, next.gpus_only, next.page), ("a&b é", "n", true, 2));
    }

    #[test]
    fn every_word_must_be_found_in_any_case_and_a_filter_is_exact() {
        let finds = |query| Filter::parse(query).finds("ml", "node-10", ["ml/Train-0"]);
        let queries = ["q=+TRAIN+node-1", "q=ml/train", "q=train+eval", "node=node-1", "namespace=ml"];
        assert_eq!(queries.map(finds), [true, true, false, false, true]);
    }
}
