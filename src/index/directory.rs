//! The objects of one cluster-wide resource, by name, and what is still known of them when their watch fails.

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};

use super::sources::Sources;
use crate::api::resource::Resource;
use crate::diagnosis::facts::Lookup;

#[derive(Debug)]
pub(super) struct Directory<T> {
    resource: Resource,
    pub entries: HashMap<CompactString, Lookup<T>>,
    /// If not, a name that is absent may belong to an object that did not decode.
    pub complete: bool,
    /// The names that were asked for and absent when the directory was last current. Any other may have been created since.
    known_missing: HashSet<String>,
}

impl<T: Clone> Directory<T> {
    pub fn new(resource: Resource) -> Self {
        Self { resource, entries: HashMap::default(), complete: false, known_missing: HashSet::default() }
    }

    pub fn replace(&mut self, entries: HashMap<CompactString, Lookup<T>>, complete: bool) {
        self.entries = entries;
        self.complete = complete;
    }

    /// A brief failure keeps the last facts, so that verdicts and their labels do not flap.
    pub fn get(&self, name: &str, sources: &Sources) -> Lookup<T> {
        match self.entries.get(name) {
            _ if !sources.remembers(self.resource) => Lookup::Unknown,
            Some(entry) => entry.clone(),
            None if self.complete && (sources.is_up(self.resource) || self.known_missing.contains(name)) => {
                Lookup::Missing
            }
            None => Lookup::Unknown,
        }
    }

    pub fn get_if_current(&self, name: &str, sources: &Sources) -> Lookup<T> {
        if sources.is_up(self.resource) { self.get(name, sources) } else { Lookup::Unknown }
    }

    pub fn note_missing<'a>(&mut self, wanted: impl Iterator<Item = &'a str>, sources: &Sources) {
        if sources.is_up(self.resource) {
            self.known_missing = wanted.filter(|name| !self.entries.contains_key(*name)).map(Into::into).collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::api::error::ApiError;
    use crate::api::wire::model::Status;

    #[test]
    fn the_last_facts_outlast_a_brief_failure_or_a_whole_outage_but_nothing_new_is_taken_as_missing() {
        let (kept, forgotten) = ([Lookup::Found(()), Lookup::Missing, Lookup::Unknown], [Lookup::Unknown; 3]);
        for (code, pods_are_blind, seconds, expected) in [
            (429, false, 290, kept),
            (429, false, 300, forgotten),
            (503, true, 86400, kept),
            (403, false, 5, kept),
            (403, false, 10, forgotten),
        ] {
            let (mut sources, mut nodes) = (Sources::default(), Directory::new(Resource::NODES));
            let ids = [Resource::NODES, Resource::PODS].map(|resource| sources.add(resource.within(None)));
            ids.into_iter().for_each(|id| sources.answered(id));
            nodes.replace(HashMap::from_iter([("there".into(), Lookup::Found(()))]), true);
            nodes.note_missing(["there", "gone"].into_iter(), &sources);

            let error = ApiError::from(Status { code, ..Status::default() });
            ids[..=usize::from(pods_are_blind)].iter().for_each(|&id| sources.failed(id, &error));
            sources.age(Duration::from_secs(seconds));
            nodes.note_missing(["new"].into_iter(), &sources);
            assert_eq!(["there", "gone", "new"].map(|name| nodes.get(name, &sources)), expected, "{code} {seconds}");
        }
    }
}
