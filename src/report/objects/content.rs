//! What remains of one resource in a namespace: how many objects, their finalizers, and a few examples.

use std::collections::BTreeMap;

use super::chain::remnant;
use crate::api::wire::{Time, model};
use crate::diagnosis::objects::chain::Remnant;
use crate::snapshot::content::ResourceType;

pub(super) const MAX_EXAMPLES: usize = 5;
const MAX_FINALIZER_NAMES: usize = 32;

#[derive(Default)]
pub(super) struct Tally {
    pub count: usize,
    pub finalizers: BTreeMap<String, usize>,
    /// By rank and name.
    examples: BTreeMap<(u8, String), Remnant>,
}

impl Tally {
    pub fn add(&mut self, served: &ResourceType, object: &model::Metadata) {
        self.count += 1;
        let known = self.finalizers.len();
        for name in &object.finalizers {
            if self.finalizers.len() < MAX_FINALIZER_NAMES || self.finalizers.contains_key(name) {
                *self.finalizers.entry(name.clone()).or_default() += 1;
            }
        }
        // The first with each finalizer ranks highest, so that a thousand of one sort do not hide another.
        let marks = [self.finalizers.len() > known, !object.finalizers.is_empty(), object.deleted != Time::Absent];
        let rank = marks.iter().fold(0, |rank, mark| 2 * rank + u8::from(!mark));
        self.examples.insert((rank, object.name.clone()), remnant(&served.kind, &served.name(), object));
        if self.examples.len() > MAX_EXAMPLES {
            self.examples.pop_last();
        }
    }

    pub fn examples(&self) -> impl Iterator<Item = &Remnant> {
        self.examples.values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fifty_thousand_objects_keep_a_few_examples_among_which_is_the_odd_one() {
        let mut tally = Tally::default();
        for number in 0..50_000 {
            let finalizer = if number == 49_999 { "example.com/odd" } else { "example.com/usual" };
            let (name, finalizers) = (format!("o{number:05}"), vec![finalizer.into()]);
            tally.add(&ResourceType::default(), &model::Metadata { name, finalizers, ..Default::default() });
        }
        assert_eq!((tally.count, tally.finalizers["example.com/usual"]), (50_000, 49_999));
        let names: Vec<&str> = tally.examples().map(|example| &*example.name).collect();
        assert_eq!(names, ["o00000", "o49999", "o00001", "o00002", "o00003"]);
    }
}
