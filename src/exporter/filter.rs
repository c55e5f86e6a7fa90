//! The status page's search and filters, which live in its URL.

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
    /// From 1.
    pub page: usize,
    /// Those of `search`, in lower case.
    words: Vec<String>,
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

    /// For what is not a pod with a verdict: each word of the search must stand in one of `texts`.
    pub fn finds<'a>(&self, namespace: &str, node: &str, texts: impl IntoIterator<Item = &'a str>) -> bool {
        allows(&self.namespace, namespace) && allows(&self.node, node) && {
            let text = texts.into_iter().fold(node.to_owned(), |all, text| all + "\n" + text).to_lowercase();
            self.words.iter().all(|word| text.contains(word))
        }
    }

    pub fn matches(&self, item: &Item) -> bool {
        if !self.narrows() {
            return true;
        }
        let pod = item.fields();
        let (cause, classification) = (pod.cause.into(), pod.classification.into());
        let (name, workload) = (format!("{}/{}", pod.namespace, pod.pod), pod.workload());
        let attempt = item.pod.task.as_ref().map(Task::for_pasting).unwrap_or_default();
        let texts = [
            &*name,
            pod.uid,
            &workload,
            pod.workload_name,
            pod.queue,
            pod.owner_name,
            &attempt,
            cause,
            classification,
            pod.zone,
        ];
        let more = pod.finalizers.iter().chain(&item.pod.labels).map(|text| &**text);
        allows(&self.cause, cause)
            && allows(&self.classification, classification)
            && (item.may_hold_gpus() || !self.gpus_only)
            && self.finds(pod.namespace, pod.node, texts.into_iter().chain(more))
    }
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
