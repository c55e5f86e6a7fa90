//! The operator's answers at the terminal. Without one, the answer is to stop.

use std::collections::{BTreeSet, VecDeque};
use std::io::IsTerminal;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

use crate::text::printable;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Yes,
    /// The operator has run the outside commands.
    ByHand,
    LeaveOut(Vec<String>),
    No,
}

/// What was typed while no question was open.
struct Unasked {
    lines: VecDeque<String>,
    /// A read cannot be called off, so the next question takes it over.
    reading: Option<JoinHandle<Option<String>>>,
    has_ended: bool,
}

static UNASKED: Mutex<Unasked> = Mutex::new(Unasked { lines: VecDeque::new(), reading: None, has_ended: false });

fn read_line() -> Option<String> {
    std::io::stdin().lines().next()?.ok()
}

/// Waits for a line that begins with `word`, and returns its rest. Any other line is kept for the next question.
pub(super) async fn interjection(word: &str) -> String {
    loop {
        if let Some(rest) = UNASKED.lock().listen(word) {
            return rest;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

impl Unasked {
    fn listen(&mut self, word: &str) -> Option<String> {
        if self.has_ended || !self.reading.get_or_insert_with(|| std::thread::spawn(read_line)).is_finished() {
            return None;
        }
        let line = self.reading.take()?.join().ok().flatten();
        self.has_ended = line.is_none();
        let line = line?;
        let rest = line.trim().split_once(' ').filter(|(first, _)| first.eq_ignore_ascii_case(word));
        let rest = rest.map(|(_, rest)| rest.to_owned());
        self.lines.extend(rest.is_none().then_some(line));
        rest
    }

    fn next_line(&mut self) -> Option<String> {
        self.lines.pop_front().or_else(|| match self.reading.take() {
            Some(reading) => reading.join().ok().flatten(),
            None => (!self.has_ended).then(read_line).flatten(),
        })
    }
}

pub(super) fn is_present() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// `None` without a terminal, or for an empty answer.
pub(super) fn ask(question: &str) -> Option<String> {
    is_present().then(|| eprint!("{} ", printable(question)))?;
    let answer = UNASKED.lock().next_line()?;
    Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty())
}

pub(super) fn agrees(question: &str) -> bool {
    ask(&format!("{question} [y/N]")).is_some_and(|answer| read(&answer, &BTreeSet::new()) == Answer::Yes)
}

/// The operator may leave out any of `nodes`, if there are several.
pub(super) fn decide(question: &str, nodes: &BTreeSet<&str>) -> Answer {
    let hint = if nodes.len() > 1 { " To leave out nodes, enter -NODE for each." } else { "" };
    ask(&format!("{question}{hint}")).map_or(Answer::No, |answer| read(&answer, nodes))
}

/// Whatever is not understood in full is a no.
pub(super) fn read(answer: &str, nodes: &BTreeSet<&str>) -> Answer {
    let answer = answer.to_lowercase();
    let words = Vec::from_iter(answer.split([' ', ',']).filter(|word| !word.is_empty()));
    let left_out = match words[..] {
        ["y" | "yes"] => return Answer::Yes,
        ["h"] => return Answer::ByHand,
        ["skip" | "except" | "without", ref names @ ..] => Some(names.to_vec()),
        _ => words.iter().map(|word| word.strip_prefix('-')).collect(),
    };
    let left_out = left_out.filter(|names| !names.is_empty() && names.iter().all(|name| nodes.contains(name)));
    left_out.map_or(Answer::No, |names| Answer::LeaveOut(names.into_iter().map(Into::into).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubtful_answer_is_no() {
        let read = |answer| read(answer, &["a", "b", "y"].into());
        assert_eq!([read("Y"), read("yes"), read("H")], [Answer::Yes, Answer::Yes, Answer::ByHand]);
        for answer in ["-a -b", "-A, -b", "skip a,b"] {
            assert_eq!(read(answer), Answer::LeaveOut(vec!["a".into(), "b".into()]));
        }
        for answer in ["n", "a", "y -c", "yes but wait", "-a b", "-c", "skip", ","] {
            assert_eq!(read(answer), Answer::No, "{answer}");
        }
    }
}
