//! A script of `tests/js` that stays running, and answers each line of JSON with another.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::Value;

use crate::process::{command, repository};

pub struct Script {
    node: Child,
    answers: RefCell<BufReader<ChildStdout>>,
}

impl Script {
    pub fn start(name: &str, arguments: &[&str]) -> Self {
        let mut node = command("node");
        node.arg(repository("tests/js").join(name)).args(arguments);
        let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(node.stdout.take().unwrap());
        Self { node, answers: answers.into() }
    }

    #[track_caller]
    pub fn ask(&self, words: &[&str]) -> Value {
        writeln!(self.node.stdin.as_ref().unwrap(), "{}", Value::from(words)).unwrap();
        let mut line = String::new();
        self.answers.borrow_mut().read_line(&mut line).unwrap();
        let Ok(answer) = serde_json::from_str(&line) else { panic!("the script failed at {words:?}") };
        answer
    }
}

impl Drop for Script {
    /// Waiting closes the script's input, at which it cleans up and ends.
    fn drop(&mut self) {
        let _ = self.node.wait();
    }
}
