//! The operator's answers at the terminal. Without one, the answer is to stop.

use std::collections::BTreeSet;
use std::io::IsTerminal;

use crate::text::printable;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Yes,
    /// The operator has run the outside commands.
    ByHand,
    LeaveOut(Vec<String>),
    No,
}

pub(super) fn is_present() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// `None` without a terminal, or for an empty answer.
pub(super) fn ask(question: &str) -> Option<String> {
    is_present().then(|| eprint!("{} ", printable(question)))?;
    let answer = std::io::stdin().lines().next()?.ok()?;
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
